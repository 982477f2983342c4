//! Removes the instructions and block parameters that nothing observable depends on.

use super::edit::retain_parameters;
use crate::{Access, Function, Instruction, Op, Table, Terminator, Value};

/// Whether an instruction matters only for its results.
pub(super) fn is_removable(instruction: &Instruction) -> bool {
    instruction.op.is_pure() || matches!(instruction.op, Op::Load(_, Access::Plain | Access::ReadOnly))
}

pub(super) fn remove(function: &mut Function) {
    remove_among(function, is_removable);
}

/// Removes only instructions that `is_removable` accepts.
pub(super) fn remove_among(function: &mut Function, is_removable: impl Fn(&Instruction) -> bool) {
    let mut live: Table<Value, bool> = vec![false; function.value_count()].into();
    let is_needed = |live: &Table<Value, bool>, instruction: &Instruction| {
        instruction.results.iter().any(|&result| live[result]) || !is_removable(instruction)
    };
    // Going backward meets each use before its definition, except along a back edge.
    let mut again = true;
    while std::mem::take(&mut again) {
        let mut back_edges = Vec::new();
        for (id, block) in function.blocks.iter().rev() {
            match &block.terminator {
                Terminator::Branch(condition, _) => live[*condition] = true,
                Terminator::Jump(_) => {}
                other => other.uses().for_each(|value| live[value] = true),
            }
            for edge in block.terminator.edges() {
                for (&parameter, &argument) in
                    function.blocks[edge.block].parameters.iter().zip(&edge.arguments)
                {
                    if live[parameter] {
                        live[argument] = true;
                    } else if edge.block <= id {
                        back_edges.push((parameter, argument));
                    }
                }
            }
            for instruction in block.instructions.iter().rev() {
                if is_needed(&live, instruction) {
                    instruction.arguments.iter().for_each(|&value| live[value] = true);
                }
            }
        }
        for (parameter, argument) in back_edges {
            if live[parameter] && !live[argument] {
                (live[argument], again) = (true, true);
            }
        }
    }
    for block in function.blocks.values_mut() {
        block.instructions.retain(|instruction| is_needed(&live, instruction));
    }
    retain_parameters(function, |parameter| live[parameter]);
}
