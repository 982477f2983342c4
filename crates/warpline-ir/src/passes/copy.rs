//! Duplicates blocks, and then repairs the uses that a value's copies can now reach.

use rustc_hash::FxHashMap;

use super::edit::remove_unreachable;
use super::ssa::Variables;
use crate::flow::Flow;
use crate::{Block, BlockId, Function, Table, Value};

/// The copies made since the function was last in SSA form. None may be a copy of a copy.
#[derive(Default)]
pub(super) struct Copies {
    /// Each copied value, with its original.
    values: Vec<(Value, Value)>,
}

/// One copy of a set of blocks.
pub(super) struct Copy {
    blocks: FxHashMap<BlockId, BlockId>,
    values: FxHashMap<Value, Value>,
}

impl Copy {
    /// The copy of a block, or the block itself if it lies outside.
    pub fn block(&self, block: BlockId) -> BlockId {
        self.blocks.get(&block).copied().unwrap_or(block)
    }

    /// The copy of a value, or the value itself if it is defined outside.
    pub fn value(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }
}

impl Copies {
    /// Copies blocks that are entered only through the first, and are listed after their dominators.
    /// Edges among them lead to the copies.
    pub fn copy(&mut self, function: &mut Function, blocks: &[BlockId]) -> Copy {
        let numbers = (function.blocks.len()..).map(BlockId::from);
        let mut copy =
            Copy { blocks: blocks.iter().copied().zip(numbers).collect(), values: FxHashMap::default() };
        for &original in blocks {
            let mut block: Block = function.blocks[original].clone();
            let results = block.instructions.iter_mut().flat_map(|instruction| &mut instruction.results);
            for value in block.parameters.iter_mut().chain(results) {
                let original = std::mem::replace(value, function.new_value(function.type_of(*value)));
                copy.values.insert(original, *value);
                self.values.push((*value, original));
            }
            for value in block.instructions.iter_mut().flat_map(|instruction| &mut instruction.arguments) {
                *value = copy.value(*value);
            }
            block.terminator.map_uses(|value| copy.value(value));
            block.terminator.edges_mut().iter_mut().for_each(|edge| edge.block = copy.block(edge.block));
            function.blocks.push(block);
        }
        copy
    }

    /// Treats each original and its copies as writes of one variable, which uses of the original read.
    pub fn repair(self, function: &mut Function) {
        remove_unreachable(function);
        let mut variables = Variables::default();
        let mut reads: Table<Value, Option<usize>> = vec![None; function.value_count()].into();
        let mut writes = reads.clone();
        for (copy, original) in self.values {
            let variable = *reads[original].get_or_insert_with(|| variables.add(function.type_of(original)));
            (writes[original], writes[copy]) = (Some(variable), Some(variable));
        }
        for (id, block) in function.blocks.iter() {
            // A block defines a value before it uses it, so the order within the block is known.
            defined(block)
                .filter_map(|value| writes[value])
                .for_each(|write| variables.note_write(write, id));
            block.uses().filter_map(|value| reads[value]).for_each(|read| variables.note_read(read, id));
        }
        let flow = Flow::new(function);
        let mut renamer = variables.place(function, &flow);
        for id in flow.dominator_preorder() {
            renamer.enter(&flow, id);
            let mut block = std::mem::take(&mut function.blocks[id]);
            for value in defined(&block) {
                if let Some(&Some(variable)) = writes.get(value) {
                    renamer.write(variable, value);
                }
            }
            let mut read = |value| reads[value].map_or(value, |variable| renamer.read(function, variable));
            for value in block.instructions.iter_mut().flat_map(|instruction| &mut instruction.arguments) {
                *value = read(*value);
            }
            block.terminator.map_uses(read);
            function.blocks[id] = block;
            renamer.leave(function, id);
        }
    }
}

/// A block's parameters and the results of its instructions.
pub(super) fn defined(block: &Block) -> impl Iterator<Item = Value> {
    block
        .parameters
        .iter()
        .chain(block.instructions.iter().flat_map(|instruction| &instruction.results))
        .copied()
}
