//! Tidies the control-flow graph: redundant parameters, empty blocks, and jumps that can be joins.

use rustc_hash::FxHashMap;

use super::edit::{Substitution, count_edges, remove_unreachable, retain_parameters};
use crate::{BlockId, Edge, Function, Table, Terminator, Value, Values};

/// Returns whether a parameter turned out to be another value, which may let more be simplified.
pub(super) fn tidy(function: &mut Function) -> bool {
    if function.blocks.len() == 1 {
        return false;
    }
    let mut found = remove_redundant_parameters(function);
    if skip_empty_blocks(function) {
        remove_unreachable(function);
        found |= remove_redundant_parameters(function);
    }
    if merge_blocks(function) {
        remove_unreachable(function);
    }
    found
}

/// Replaces each parameter that only ever receives itself and one other value, or just what another does.
fn remove_redundant_parameters(function: &mut Function) -> bool {
    let mut incoming: Vec<&Edge> = Vec::new();
    for block in function.blocks.values() {
        for edge in block.terminator.edges() {
            if !edge.arguments.is_empty() {
                incoming.push(edge);
            }
        }
    }
    crate::sort_by_key(&mut incoming, |edge| [edge.block.0.into()]);
    let mut substitution = Substitution::default();
    let (mut removed, mut by_arguments) = (Vec::new(), FxHashMap::default());
    let mut again = true;
    while std::mem::take(&mut again) {
        for edges in incoming.chunk_by(|a, b| a.block == b.block) {
            let parameters = &function.blocks[edges[0].block].parameters;
            by_arguments.clear();
            for (index, &parameter) in parameters.iter().enumerate() {
                if substitution.resolve(parameter) != parameter {
                    continue;
                }
                let arguments: Values =
                    edges.iter().map(|edge| substitution.resolve(edge.arguments[index])).collect();
                let mut others = arguments.iter().copied().filter(|&argument| argument != parameter);
                let only = others.next().filter(|&first| others.all(|other| other == first));
                let only = only.unwrap_or_else(|| *by_arguments.entry(arguments).or_insert(parameter));
                if only != parameter {
                    substitution.replace(parameter, only);
                    removed.resize(function.value_count(), false);
                    (removed[usize::from(parameter)], again) = (true, true);
                }
            }
        }
    }
    if !removed.is_empty() {
        retain_parameters(function, |parameter| !removed[usize::from(parameter)]);
        substitution.apply(function);
    }
    !removed.is_empty()
}

/// Leads edges past blocks that only jump on. Loop headers stay, and so do blocks that gather a
/// loop's paths before its back edge, since that is where divergent lanes meet again.
fn skip_empty_blocks(function: &mut Function) -> bool {
    let counts = count_edges(function);
    let mut pinned = blocks_with_used_parameters(function);
    for (id, block) in function.blocks.iter() {
        block
            .terminator
            .edges()
            .iter()
            .filter(|edge| edge.block <= id)
            .for_each(|edge| pinned[edge.block] = true);
    }
    let mut changed = false;
    for id in function.blocks.keys().rev() {
        let mut terminator = std::mem::take(&mut function.blocks[id].terminator);
        for edge in terminator.edges_mut() {
            let target = &function.blocks[edge.block];
            let Terminator::Jump(onward) = &target.terminator else { continue };
            let gathers = onward.block <= edge.block && counts[edge.block] > 1;
            if target.instructions.is_empty() && !pinned[edge.block] && !gathers {
                let passed = |&value: &Value| {
                    let index = target.parameters.iter().position(|&parameter| parameter == value);
                    index.map_or(value, |index| edge.arguments[index])
                };
                *edge =
                    Edge { block: onward.block, arguments: onward.arguments.iter().map(passed).collect() };
                changed = true;
            }
        }
        function.blocks[id].terminator = match terminator {
            Terminator::Branch(_, [first, second]) if first == second => {
                changed = true;
                Terminator::Jump(first)
            }
            other => other,
        };
    }
    changed
}

/// Marks the empty blocks whose parameters other blocks use.
fn blocks_with_used_parameters(function: &Function) -> Table<BlockId, bool> {
    let mut marks: Table<BlockId, bool> = vec![false; function.blocks.len()].into();
    let mut homes = Vec::new();
    for (id, block) in function.blocks.iter().skip(1).filter(|(_, block)| block.instructions.is_empty()) {
        if let Terminator::Jump(_) | Terminator::Branch(..) = block.terminator {
            for &parameter in &block.parameters {
                homes.resize(function.value_count(), Function::ENTRY);
                homes[usize::from(parameter)] = id;
            }
        }
    }
    for (id, block) in function.blocks.iter().filter(|_| !homes.is_empty()) {
        block.uses().for_each(|value| {
            let home = homes[usize::from(value)];
            marks[home] |= home != id;
        });
    }
    marks
}

/// Joins each block to its only predecessor, if that has no other successor.
fn merge_blocks(function: &mut Function) -> bool {
    let counts = count_edges(function);
    let mut substitution = Substitution::default();
    let mut changed = false;
    for id in function.blocks.keys() {
        while let Terminator::Jump(edge) = &function.blocks[id].terminator
            && counts[edge.block] == 1
        {
            let edge = edge.clone();
            let mut next = std::mem::take(&mut function.blocks[edge.block]);
            for (parameter, argument) in next.parameters.into_iter().zip(edge.arguments) {
                substitution.replace(parameter, argument);
            }
            let block = &mut function.blocks[id];
            block.instructions.append(&mut next.instructions);
            (block.terminator, block.location) = (next.terminator, next.location);
            changed = true;
        }
    }
    substitution.apply(function);
    changed
}
