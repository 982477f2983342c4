//! Jump threading: an edge whose constant arguments decide the next branch skips that branch.
//!
//! This is what takes apart the `bool` of `a && b` and the `Option` of an inlined call.

use smallvec::SmallVec;

use super::copy::Copies;
use crate::{Block, BlockId, Edge, Function, Op, Table, Terminator, Type, Value, evaluate};

/// The most instructions that are duplicated to skip one branch.
const LARGEST_BLOCK: usize = 12;

/// An edge, as its source and its index there.
type Source = (BlockId, usize);

/// Returns whether any edge was threaded.
pub(super) fn jumps(function: &mut Function) -> bool {
    let is_candidate = |block: &Block| {
        !block.parameters.is_empty()
            && matches!(block.terminator, Terminator::Branch(..))
            && block.instructions.len() <= LARGEST_BLOCK
            && block.instructions.iter().all(|it| !it.op.is_collective() && !matches!(it.op, Op::Call(_)))
    };
    if !function.blocks.values().skip(1).any(is_candidate) {
        return false;
    }
    let mut incoming: Table<BlockId, SmallVec<[Source; 2]>> =
        vec![SmallVec::new(); function.blocks.len()].into();
    let mut is_header: Table<BlockId, bool> = vec![false; function.blocks.len()].into();
    for (id, block) in function.blocks.iter() {
        for (index, edge) in block.terminator.edges().iter().enumerate() {
            incoming[edge.block].push((id, index));
            is_header[edge.block] |= edge.block <= id;
        }
    }
    let mut copies = None;
    for id in function.blocks.keys() {
        // Threading a loop's header would give the loop a second entry.
        if is_header[id] || !is_candidate(&function.blocks[id]) {
            continue;
        }
        let mut shortcuts = [None, None];
        for (source, index) in std::mem::take(&mut incoming[id]) {
            let edge = &function.blocks[source].terminator.edges()[index];
            let Some(outcome) = outcome(function, edge) else { continue };
            let shortcut = *shortcuts[usize::from(outcome)].get_or_insert_with(|| {
                let shortcut = specialise(function, copies.get_or_insert_default(), id, outcome);
                incoming[function.blocks[shortcut].terminator.edges()[0].block].push((shortcut, 0));
                shortcut
            });
            function.blocks[source].terminator.edges_mut()[index].block = shortcut;
        }
    }
    copies.map(|copies| copies.repair(function)).is_some()
}

/// The condition of the branch that ends the edge's target, if the edge decides it.
fn outcome(function: &Function, edge: &Edge) -> Option<bool> {
    let block = &function.blocks[edge.block];
    let Terminator::Branch(condition, _) = block.terminator else { return None };
    let passed = block.parameters.iter().zip(&edge.arguments);
    let mut known: SmallVec<[(Value, u64); 8]> = passed
        .filter_map(|(&parameter, &argument)| Some((parameter, function.as_constant(argument)?)))
        .collect();
    let find = |known: &[(Value, u64)], value| {
        known.iter().find(|(other, _)| *other == value).map(|&(_, bits)| bits).or(function.as_constant(value))
    };
    for instruction in &block.instructions {
        if let Some(bits) = evaluate::with_known(function, instruction, |value| find(&known, value)) {
            known.push((instruction.results[0], bits));
        }
    }
    find(&known, condition).map(|bits| bits != 0)
}

/// A copy of a block in which its branch has this outcome.
fn specialise(function: &mut Function, copies: &mut Copies, block: BlockId, outcome: bool) -> BlockId {
    let copy = copies.copy(function, &[block]).block(block);
    let constant = function.constant(Type::Bool, outcome.into());
    let terminator = &mut function.blocks[copy].terminator;
    if let Terminator::Branch(condition, edges) = terminator {
        let (condition, edge) = (*condition, edges[usize::from(!outcome)].clone());
        *terminator = Terminator::Jump(edge);
        terminator.map_uses(|value| if value == condition { constant } else { value });
    }
    copy
}
