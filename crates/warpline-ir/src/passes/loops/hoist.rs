//! Moves pure instructions whose arguments a loop does not change to just before that loop.

use super::Nest;
use crate::{BinaryOp, Function, Instruction, Op};

pub(in crate::passes) fn invariants(function: &mut Function) {
    let Some(mut nest) = Nest::new(function) else { return };
    let mut homes = std::mem::take(&mut nest.homes);
    for view in nest.iter() {
        for &block in view.shape.blocks.iter().filter(|&&block| view.owns(block)) {
            let always_runs = view.always_runs(block);
            let mut instructions = std::mem::take(&mut function.blocks[block].instructions);
            let hoisted: Vec<Instruction> = instructions
                .extract_if(.., |instruction| {
                    let moves = instruction.op.is_pure()
                        && instruction.arguments.iter().all(|&argument| !view.contains(homes[argument]))
                        && is_worth_hoisting(function, instruction, always_runs);
                    if moves {
                        homes[instruction.results[0]] = view.preheader;
                    }
                    moves
                })
                .collect();
            function.blocks[block].instructions = instructions;
            function.blocks[view.preheader].instructions.extend(hoisted);
        }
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
