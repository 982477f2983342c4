//! Moves pure instructions whose arguments a loop does not change to just before that loop.

use super::{Nest, View};
use crate::passes::expression::Expression;
use crate::{BinaryOp, BlockId, Function, Instruction, Op, Table, Value};

pub(in crate::passes) fn invariants(function: &mut Function) {
    let Some(mut nest) = Nest::new(function) else { return };
    let (homes, expressions) = (std::mem::take(&mut nest.homes), std::mem::take(&mut nest.expressions));
    let mut hoister = Hoister { function, homes, expressions };
    for view in nest.iter() {
        for &block in view.shape.blocks.iter().filter(|&&block| view.owns(block)) {
            let always_runs = view.always_runs(block);
            let mut instructions = std::mem::take(&mut hoister.function.blocks[block].instructions);
            instructions.retain_mut(|instruction| !hoister.hoist(view, instruction, always_runs));
            hoister.function.blocks[block].instructions = instructions;
        }
    }
}

/// Keeps the nest's tables up to date as instructions move.
struct Hoister<'a> {
    function: &'a mut Function,
    homes: Table<Value, BlockId>,
    expressions: Table<Value, Expression>,
}

impl Hoister<'_> {
    /// Returns whether the instruction now also stands before the loop.
    fn hoist(&mut self, view: View<'_>, instruction: &mut Instruction, always_runs: bool) -> bool {
        if !instruction.op.is_pure() {
            return false;
        } else if instruction.arguments.iter().any(|&argument| view.contains(self.homes[argument])) {
            self.regroup(view, instruction);
            return false;
        }
        let moves = is_worth_hoisting(self.function, instruction, always_runs);
        if moves {
            self.homes[instruction.results[0]] = view.preheader;
            self.function.blocks[view.preheader].instructions.push(instruction.clone());
        }
        moves
    }

    /// Turns `(varying + a) + b` into `varying + (a + b)`. A constant stays apart, for an address to absorb.
    fn regroup(&mut self, view: View<'_>, instruction: &mut Instruction) -> Option<()> {
        let split = |value: Value| {
            let Expression::Binary(BinaryOp::Add, a, b) = self.expressions[value] else { return None };
            let is_fixed = |it| !view.contains(self.homes[it]) && self.function.as_constant(it).is_none();
            let pair = [(a, b), (b, a)].into_iter().find(|&(_, fixed)| is_fixed(fixed));
            pair.filter(|_| self.function.type_of(value).is_integer())
        };
        let result = instruction.results[0];
        let (inner, b) = split(result)?;
        let (varying, a) = split(inner)?;
        let sum = Expression::Binary(BinaryOp::Add, a, b);
        let fixed = sum.append(self.function, view.preheader);
        self.homes.push(view.preheader);
        self.expressions.push(sum);
        self.expressions[result] = Expression::Binary(BinaryOp::Add, varying, fixed);
        *instruction = self.expressions[result].instruction(result, instruction.location);
        Some(())
    }
}

fn is_worth_hoisting(function: &Function, instruction: &Instruction, always_runs: bool) -> bool {
    use BinaryOp::*;
    match instruction.op {
        // It costs nothing where it is, and a register anywhere else.
        Op::Offset if function.as_constant(instruction.arguments[1]).is_some() => false,
        // A path that is seldom taken, like a math function's slow one, should not cost every thread.
        Op::Binary(DivSigned | DivUnsigned | RemSigned | RemUnsigned) => always_runs,
        _ => always_runs || !function.type_of(instruction.results[0]).is_float(),
    }
}
