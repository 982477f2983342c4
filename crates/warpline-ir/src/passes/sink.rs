//! Moves loads and arithmetic below the checks that follow them.
//!
//! `a[i] + a[j] + a[k]` alternates checks and loads, and the driver's compiler starts no load above
//! an exit, so each would wait for the last. With the checks first, the loads are in flight together.
//! The checks keep their order, and nothing moves past an effect.

use super::dead::is_removable;
use super::edit::count_edges;
use crate::{BlockId, Function, Table, Terminator, Value};

/// The most checks that an instruction moves past, since their indices wait in registers.
const LONGEST_RUN: usize = 16;

pub(super) fn below_checks(function: &mut Function) {
    if !function.blocks.values().any(|block| matches!(block.terminator, Terminator::Fail(..))) {
        return;
    }
    let counts = count_edges(function);
    let mut is_done: Table<BlockId, bool> = vec![false; function.blocks.len()].into();
    let mut is_needed: Table<Value, bool> = vec![false; function.value_count()].into();
    for first in function.blocks.keys() {
        // Each check's block, and the block where it fails.
        let (mut run, mut last) = (Vec::new(), first);
        while !std::mem::replace(&mut is_done[last], true)
            && run.len() < LONGEST_RUN
            && let Some((next, failure)) = check(function, last).filter(|&(next, _)| counts[next] == 1)
        {
            run.push((std::mem::replace(&mut last, next), failure));
            if !function.blocks[next].instructions.iter().all(is_removable) {
                break;
            }
        }
        let mut sunk = Vec::new();
        for (id, failure) in run.into_iter().rev() {
            let failure = &function.blocks[failure];
            let reported =
                failure.instructions.iter().flat_map(|instruction| &instruction.arguments).copied();
            let uses = reported.chain(failure.terminator.uses()).chain(function.blocks[id].terminator.uses());
            uses.for_each(|value| is_needed[value] = true);
            let instructions = &mut function.blocks[id].instructions;
            let movable =
                instructions.iter().rposition(|it| !is_removable(it)).map_or(0, |effect| effect + 1);
            for instruction in instructions.split_off(movable).into_iter().rev() {
                if instruction.results.iter().any(|&result| is_needed[result]) {
                    instruction.arguments.iter().for_each(|&argument| is_needed[argument] = true);
                    instructions.push(instruction);
                } else {
                    sunk.push(instruction);
                }
            }
            instructions[movable..].reverse();
        }
        function.blocks[last].instructions.splice(..0, sunk.into_iter().rev());
    }
}

/// Where a block goes on and where it fails, if it ends with a check.
fn check(function: &Function, block: BlockId) -> Option<(BlockId, BlockId)> {
    let Terminator::Branch(_, edges) = &function.blocks[block].terminator else { return None };
    let failing = edges
        .iter()
        .position(|edge| matches!(function.blocks[edge.block].terminator, Terminator::Fail(..)))?;
    Some((edges[1 - failing].block, edges[failing].block))
}
