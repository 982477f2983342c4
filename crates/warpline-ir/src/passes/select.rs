//! If-conversion: short pure arms of a branch run unconditionally, and selects pick their results.
//!
//! It runs late, since it hides what each arm knew from range analysis and jump threading.

use super::edit::{count_edges, remove_unreachable};
use super::expression::Expression;
use crate::{BinaryOp, Block, BlockId, Edge, Function, Instruction, Op, Table, Terminator, UnaryOp, Value};

/// The most instructions in an arm, and the most selects after it.
const LONGEST_ARM: usize = 8;

/// Removes the branches whose sides meet again at once. Returns whether there were any.
pub(super) fn flatten(function: &mut Function) -> bool {
    convert(function, |branch| branch.flatten())
}

/// Also combines branches in a row, after which a loop's test may no longer be recognised.
pub(super) fn flatten_and_combine(function: &mut Function) -> bool {
    convert(function, |branch| branch.flatten().or_else(|| branch.combine()))
}

fn convert(function: &mut Function, rule: fn(&mut Branch<'_>) -> Option<()>) -> bool {
    let mut counts = count_edges(function);
    let mut changed = false;
    for id in function.blocks.keys().rev() {
        if let Terminator::Branch(condition, edges) = function.blocks[id].terminator.clone() {
            let mut branch = Branch { function, counts: &mut counts, id, condition, edges };
            changed |= rule(&mut branch).is_some();
        }
    }
    if changed {
        remove_unreachable(function);
    }
    changed
}

fn is_cheap(instruction: &Instruction) -> bool {
    use BinaryOp::*;
    let is_slow = matches!(
        instruction.op,
        Op::Binary(DivSigned | DivUnsigned | RemSigned | RemUnsigned | DivFloat) | Op::Unary(UnaryOp::Sqrt)
    );
    instruction.op.is_pure() && !is_slow
}

struct Branch<'a> {
    function: &'a mut Function,
    counts: &'a mut Table<BlockId, u32>,
    id: BlockId,
    condition: Value,
    edges: [Edge; 2],
}

impl Branch<'_> {
    /// The block on this side, if only the branch leads to it and it may run regardless.
    fn arm(&self, side: usize) -> Option<&Block> {
        let id = self.edges[side].block;
        let block = &self.function.blocks[id];
        let is_short = block.instructions.len() <= LONGEST_ARM && block.instructions.iter().all(is_cheap);
        (self.counts[id] == 1 && block.parameters.is_empty() && is_short).then_some(block)
    }

    fn absorb(&mut self, side: usize) {
        let arm = std::mem::take(&mut self.function.blocks[self.edges[side].block]);
        self.function.blocks[self.id].instructions.extend(arm.instructions);
    }

    fn emit(&mut self, expression: Expression) -> Value {
        expression.append(self.function, self.id)
    }

    /// Removes a branch whose sides meet at once, or after an arm.
    fn flatten(&mut self) -> Option<()> {
        let onward = |side: usize, through_arm: bool| match through_arm.then(|| self.arm(side)) {
            None => Some(&self.edges[side]),
            Some(Some(Block { terminator: Terminator::Jump(edge), .. })) => Some(edge),
            Some(_) => None,
        };
        let (through, first, second) = [[false, false], [true, false], [false, true], [true, true]]
            .into_iter()
            .filter_map(|through| Some((through, onward(0, through[0])?, onward(1, through[1])?)))
            .find(|(_, first, second)| first.block == second.block)?;
        if first.arguments.iter().zip(&second.arguments).filter(|(a, b)| a != b).count() > LONGEST_ARM {
            return None;
        }
        let (mut edge, second) = (first.clone(), second.clone());
        (0..2).filter(|&side| through[side]).for_each(|side| self.absorb(side));
        for (argument, other) in edge.arguments.iter_mut().zip(second.arguments).filter(|(a, b)| *a != b) {
            *argument = self.emit(Expression::Select(self.condition, *argument, other));
        }
        self.counts[edge.block] -= 1;
        self.function.blocks[self.id].terminator = Terminator::Jump(edge);
        Some(())
    }

    /// Makes one branch of two in a row that share an edge, as those of `a && b` do.
    fn combine(&mut self) -> Option<()> {
        let (side, inner, shared, edges) = (0..2).find_map(|side| {
            let Terminator::Branch(inner, edges) = &self.arm(side)?.terminator else { return None };
            let shared = edges.iter().position(|edge| *edge == self.edges[1 - side])?;
            Some((side, *inner, shared, [edges[1 - shared].clone(), edges[shared].clone()]))
        })?;
        self.absorb(side);
        let [outer, inner] =
            [(self.condition, side == 0), (inner, shared == 1)].map(|(condition, wanted)| {
                if wanted { condition } else { self.emit(Expression::Unary(UnaryOp::Not, condition)) }
            });
        let both = self.emit(Expression::Binary(BinaryOp::And, outer, inner));
        self.counts[edges[1].block] -= 1;
        self.function.blocks[self.id].terminator = Terminator::Branch(both, edges);
        Some(())
    }
}
