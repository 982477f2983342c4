//! Moves the invariant checks that open a loop's body to before the loop.
//!
//! Unlike a second version of the loop, this also suits one with barriers: a thread that would fail
//! runs a copy of just the pure code up to the check.

use super::{Nest, View, redirect};
use crate::passes::copy::Copies;
use crate::passes::edit::{always_take, can_fail};
use crate::passes::expression::Expression;
use crate::passes::recompute::doomed;
use crate::{BinaryOp, Block, BlockId, Function, Table, Terminator, Type, UnaryOp, Value};

/// Returns whether it moved any.
pub(in crate::passes) fn check_before(function: &mut Function) -> bool {
    let Some(nest) = can_fail(function).then(|| Nest::new(function)).flatten() else { return false };
    let doomed = doomed(function);
    let mut copies = None;
    let openings: Vec<_> = nest.iter().map(|view| opening(function, view, &doomed)).collect();
    for (view, opening) in nest.iter().zip(openings) {
        let is_hoisted = |step: &&Step| step.block != view.header && view.is_invariant(step.condition);
        let Some(last) = opening.iter().rposition(|step| is_hoisted(&step)) else { continue };
        // Between barriers it is the last exit's going that pays. Short of that, the move only costs registers.
        let keeps_exit = !opening[1..].iter().all(|step| is_hoisted(&step));
        if keeps_exit && view.instructions(function).any(|instruction| instruction.op.is_collective()) {
            continue;
        }

        let blocks: Vec<BlockId> = opening[..=last].iter().map(|step| step.block).collect();
        let copy = copies.get_or_insert_with(Copies::default).copy(function, &blocks);
        always_take(function, copy.block(blocks[last]), 1 - opening[last].stay);
        // A thread that has no iteration to run leaves by the original header.
        let entry = view.edge_from(function, view.preheader).clone();
        let jump = Block { terminator: Terminator::Jump(entry.clone()), ..Block::default() };
        let enter = function.blocks.push(jump);
        function.blocks[copy.block(view.header)].terminator.edges_mut()[1 - opening[0].stay] = enter.into();

        let mut passes = function.constant(Type::Bool, 1);
        for step in opening.iter().filter(is_hoisted) {
            always_take(function, step.block, step.stay);
            let mut emit = |expression: Expression| expression.append(function, view.preheader);
            let holds = if step.stay == 0 {
                step.condition
            } else {
                emit(Expression::Unary(UnaryOp::Not, step.condition))
            };
            passes = emit(Expression::Binary(BinaryOp::And, passes, holds));
        }
        function.blocks[view.preheader].terminator = Terminator::Branch(passes, [enter.into(), entry]);
        redirect(function, view.preheader, view.header, copy.block(view.header));
    }
    copies.map(|copies| copies.repair(function)).is_some()
}

/// A block of pure instructions whose branch has one edge that stays in the loop.
struct Step {
    block: BlockId,
    condition: Value,
    stay: usize,
}

/// The header, and the checks that follow it before anything else happens.
fn opening(function: &Function, view: View<'_>, doomed: &Table<BlockId, bool>) -> Vec<Step> {
    let (mut steps, mut id) = (Vec::new(), view.header);
    while let Block { instructions, terminator: Terminator::Branch(condition, edges), .. } =
        &function.blocks[id]
        && instructions.iter().all(|instruction| instruction.op.is_pure())
        && let Some(exit) = edges.iter().position(|edge| !view.contains(edge.block))
        && (id == view.header || doomed[edges[exit].block] && view.nest.flow.predecessors(id).len() == 1)
    {
        steps.push(Step { block: id, condition: *condition, stay: 1 - exit });
        id = edges[1 - exit].block;
        if id == view.header {
            break;
        }
    }
    steps
}
