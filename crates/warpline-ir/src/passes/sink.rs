//! Moves loads and arithmetic below the checks that follow them.
//!
//! `a[i] + a[j] + a[k]` alternates checks and loads, and the driver's compiler starts no load above
//! an exit, so each would wait for the last. With the checks first, the loads are in flight together.
//! The checks keep their order. Stores and copies to a shared tile or a local array move too, as
//! [`crate::Terminator::Fail`] allows, and nothing moves past any other effect.

use super::dead::is_removable;
use super::edit::{can_fail, check, count_edges};
use crate::{Access, BlockId, Function, Instruction, Op, Space, Table, Value};

/// The most checks that an instruction moves past, since their indices wait in registers.
const LONGEST_RUN: usize = 16;

pub(super) fn below_checks(function: &mut Function) {
    if !can_fail(function) {
        return;
    }
    let counts = count_edges(function);
    let mut is_done: Table<BlockId, bool> = vec![false; function.blocks.len()].into();
    let mut is_needed: Table<Value, bool> = vec![false; function.value_count()].into();
    for first in function.blocks.keys() {
        let (mut run, mut last) = (Vec::new(), first);
        while !std::mem::replace(&mut is_done[last], true)
            && run.len() < LONGEST_RUN
            && let Some((next, failure)) = targets(function, last).filter(|&(next, _)| counts[next] == 1)
        {
            run.push((std::mem::replace(&mut last, next), failure));
            if !function.blocks[next].instructions.iter().all(|it| is_removable(it) || is_private_store(it)) {
                break;
            }
        }
        let mut sunk = take_unneeded(function, &run, &mut is_needed);
        sunk.reverse();
        function.blocks[last].insert(0, sunk);
    }
}

/// Where a block goes on and where it fails, if it ends with a check.
fn targets(function: &Function, block: BlockId) -> Option<(BlockId, BlockId)> {
    let (stay, edges) = (check(function, block)?, function.blocks[block].terminator.edges());
    Some((edges[stay].block, edges[1 - stay].block))
}

pub(super) fn is_private_store(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Store(Space::Shared | Space::Local, Access::Plain) | Op::CopyAsync(_))
}

pub(super) fn may_read_private(instruction: &Instruction) -> bool {
    !instruction.op.is_pure() && !matches!(instruction.op, Op::Load(Space::Global | Space::Constant, _))
}

/// Takes out, last first, what a run of checks does not depend on. Each comes with its failing block.
fn take_unneeded(
    function: &mut Function,
    run: &[(BlockId, BlockId)],
    is_needed: &mut Table<Value, bool>,
) -> Vec<Instruction> {
    let (mut sunk, mut needs_stores) = (Vec::new(), false);
    for &(id, failure) in run.iter().rev() {
        let failure = &function.blocks[failure];
        failure.uses().for_each(|value| is_needed[value] = true);
        function.blocks[id].terminator.uses().for_each(|value| is_needed[value] = true);
        needs_stores |= failure.instructions.iter().any(may_read_private);
        let instructions = &mut function.blocks[id].instructions;
        let mut kept = Vec::new();
        while let Some(instruction) =
            instructions.pop_if(|it| is_removable(it) || is_private_store(it) && !needs_stores)
        {
            if instruction.results.iter().any(|&result| is_needed[result]) {
                instruction.arguments.iter().for_each(|&argument| is_needed[argument] = true);
                needs_stores |= may_read_private(&instruction);
                kept.push(instruction);
            } else {
                sunk.push(instruction);
            }
        }
        let is_blocked = !instructions.is_empty();
        instructions.extend(kept.into_iter().rev());
        if is_blocked {
            break;
        }
    }
    sunk
}
