//! The edits that every pass makes: replacing values, and dropping or renumbering blocks and values.

use rustc_hash::FxHashMap;

use super::expression::Expression;
use crate::flow::reverse_postorder;
use crate::{Block, BlockId, Edge, Function, Table, Terminator, Value};

/// Values that stand for other values.
#[derive(Default)]
pub(super) struct Substitution {
    /// Values beyond the end stand for themselves.
    targets: Vec<Value>,
}

impl Substitution {
    pub fn replace(&mut self, from: Value, to: Value) {
        let index = usize::from(from);
        if index >= self.targets.len() {
            self.targets.extend((self.targets.len()..(2 * index).max(64)).map(Value::from));
        }
        self.targets[index] = self.resolve(to);
    }

    /// The end of the chain of replacements that starts at `value`.
    pub fn resolve(&mut self, mut value: Value) -> Value {
        let step =
            |targets: &[Value], value: Value| targets.get(usize::from(value)).copied().unwrap_or(value);
        loop {
            let next = step(&self.targets, value);
            if next == value {
                return value;
            }
            let after = step(&self.targets, next);
            self.targets[usize::from(value)] = after;
            value = after;
        }
    }

    pub fn resolve_all(&mut self, values: &mut [Value]) {
        values.iter_mut().for_each(|value| *value = self.resolve(*value));
    }

    /// Rewrites every use in the function.
    pub fn apply(&mut self, function: &mut Function) {
        if self.targets.is_empty() {
            return;
        }
        for block in function.blocks.values_mut() {
            block
                .instructions
                .iter_mut()
                .for_each(|instruction| self.resolve_all(&mut instruction.arguments));
            block.terminator.map_uses(|value| self.resolve(value));
        }
    }
}

/// Keeps only these blocks, in this order. No edge may lead from them to any other.
pub(super) fn reorder_blocks(function: &mut Function, order: &[BlockId]) {
    if function.blocks.keys().eq(order.iter().copied()) {
        return;
    }
    let mut numbers: Table<BlockId, BlockId> = vec![Function::ENTRY; function.blocks.len()].into();
    for (index, &block) in order.iter().enumerate() {
        numbers[block] = index.into();
    }
    function.blocks = order.iter().map(|&block| std::mem::take(&mut function.blocks[block])).collect();
    for edge in function.blocks.values_mut().flat_map(|block| block.terminator.edges_mut()) {
        edge.block = numbers[edge.block];
    }
}

/// Drops the unreachable blocks, and puts the rest in reverse postorder.
pub(super) fn remove_unreachable(function: &mut Function) {
    if function.blocks.len() > 1 {
        reorder_blocks(function, &reverse_postorder(function));
    }
}

/// Numbers the values densely, so that tables indexed by them are small.
pub(super) fn compact_values(function: &mut Function) {
    let old = function.take_values();
    let mut numbers: Table<Value, Option<Value>> = vec![None; old.len()].into();
    let (mut blocks, mut read_only) =
        (std::mem::take(&mut function.blocks), std::mem::take(&mut function.read_only));
    let mut renumber = |value: Value| {
        *numbers[value].get_or_insert_with(|| match old[value] {
            (ty, Some(bits)) => function.constant(ty, bits),
            (ty, None) => function.new_value(ty),
        })
    };
    for block in blocks.values_mut() {
        block.parameters.iter_mut().for_each(|value| *value = renumber(*value));
        for instruction in &mut block.instructions {
            instruction.arguments.iter_mut().for_each(|value| *value = renumber(*value));
            instruction.results.iter_mut().for_each(|value| *value = renumber(*value));
        }
        block.terminator.map_uses(&mut renumber);
    }
    read_only.iter_mut().for_each(|value| *value = renumber(*value));
    (function.blocks, function.read_only) = (blocks, read_only);
}

/// Whether any edge leads backward, as one in each cycle must.
pub(super) fn has_cycle(function: &Function) -> bool {
    function.blocks.iter().any(|(id, block)| block.terminator.edges().iter().any(|edge| edge.block <= id))
}

/// The number of edges into each block.
pub(super) fn count_edges(function: &Function) -> Table<BlockId, u32> {
    let mut counts: Table<BlockId, u32> = vec![0; function.blocks.len()].into();
    for edge in function.blocks.values().flat_map(|block| block.terminator.edges()) {
        counts[edge.block] += 1;
    }
    counts
}

/// Whether a thread that enters the block ends there.
pub(super) fn is_dead_end(block: &Block) -> bool {
    matches!(block.terminator, Terminator::Fail(..) | Terminator::Exit | Terminator::Unreachable)
}

pub(super) fn can_fail(function: &Function) -> bool {
    function.blocks.values().any(|block| matches!(block.terminator, Terminator::Fail(..)))
}

/// If a block ends with a check, the index of the edge that does not fail.
pub(super) fn check(function: &Function, block: BlockId) -> Option<usize> {
    let Terminator::Branch(_, edges) = &function.blocks[block].terminator else { return None };
    let fails = |edge: &Edge| matches!(function.blocks[edge.block].terminator, Terminator::Fail(..));
    Some(1 - edges.iter().position(fails)?)
}

/// Replaces a block's branch with a jump along one of its edges.
pub(super) fn always_take(function: &mut Function, block: BlockId, index: usize) {
    let terminator = &mut function.blocks[block].terminator;
    *terminator = Terminator::Jump(terminator.edges()[index].clone());
}

/// Drops the block parameters that `keep` refuses, with their arguments. The function's own stay.
pub(super) fn retain_parameters(function: &mut Function, keep: impl Fn(Value) -> bool) {
    for source in function.blocks.keys() {
        for index in 0..function.blocks[source].terminator.edges().len() {
            let edge = &function.blocks[source].terminator.edges()[index];
            let parameters = &function.blocks[edge.block].parameters;
            if !parameters.iter().all(|&parameter| keep(parameter)) {
                let pairs = parameters.iter().zip(&edge.arguments);
                let kept =
                    pairs.filter(|&(&parameter, _)| keep(parameter)).map(|(_, &argument)| argument).collect();
                function.blocks[source].terminator.edges_mut()[index].arguments = kept;
            }
        }
    }
    for block in function.blocks.values_mut().skip(1) {
        block.parameters.retain(|&parameter| keep(parameter));
    }
}

/// Passes some block parameters in another form. `replacements` gives each one's new parameter;
/// `encode` and `decode` take the old parameter and a value, and convert that value there and back.
pub(super) fn recode_parameters(
    function: &mut Function,
    replacements: &FxHashMap<Value, Value>,
    encode: impl Fn(Value, Value) -> Expression,
    decode: impl Fn(Value, Value) -> Expression,
) {
    for source in function.blocks.keys() {
        let mut terminator = std::mem::take(&mut function.blocks[source].terminator);
        for edge in terminator.edges_mut() {
            for (index, argument) in edge.arguments.iter_mut().enumerate() {
                let parameter = function.blocks[edge.block].parameters[index];
                if replacements.contains_key(&parameter) {
                    *argument = encode(parameter, *argument).append(function, source);
                }
            }
        }
        function.blocks[source].terminator = terminator;
    }
    for block in function.blocks.values_mut() {
        let decoded = block.parameters.iter_mut().filter_map(|parameter| {
            let old = std::mem::replace(parameter, *replacements.get(parameter)?);
            Some(decode(old, *parameter).instruction(old, block.location))
        });
        let decoded = decoded.collect();
        block.insert(0, decoded);
    }
}
