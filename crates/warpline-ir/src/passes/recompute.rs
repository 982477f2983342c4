//! Computes a pure value again in another place, and uses that to keep failures' values out of registers.

use rustc_hash::FxHashMap;

use super::copy::defined;
use super::edit::can_fail;
use super::expression::Expression;
use crate::flow::Flow;
use crate::{BinaryOp, BlockId, Function, Instruction, Table, Terminator, Value};

/// The most instructions that are repeated for one value.
const MOST_STEPS: u32 = 24;

/// How and where each value is defined.
pub(super) struct Definitions {
    pub expressions: Table<Value, Expression>,
    /// The entry for a constant.
    pub homes: Table<Value, BlockId>,
}

/// Instructions that are to stand in one place.
#[derive(Default)]
pub(super) struct Sequence {
    pub instructions: Vec<Instruction>,
    repeated: FxHashMap<Value, Value>,
}

impl Sequence {
    pub fn push(&mut self, function: &mut Function, expression: Expression) -> Value {
        let result = function.new_value(expression.result_type(function));
        self.instructions.push(expression.instruction(result, None));
        result
    }
}

impl Definitions {
    pub fn new(function: &Function) -> Self {
        let mut homes: Table<Value, BlockId> = vec![Function::ENTRY; function.value_count()].into();
        for (id, block) in function.blocks.iter() {
            defined(block).for_each(|value| homes[value] = id);
        }
        Self { expressions: Expression::table(function), homes }
    }

    /// Whether a few quick instructions make the value from those that are at hand.
    pub fn can_repeat(&self, value: Value, is_at_hand: &dyn Fn(Value) -> bool) -> bool {
        use BinaryOp::*;
        let (mut pending, mut steps) = (vec![value], 0);
        while let Some(value) = pending.pop() {
            match self.expressions[value] {
                _ if is_at_hand(value) => {}
                Expression::Opaque => return false,
                Expression::Binary(DivSigned | DivUnsigned | RemSigned | RemUnsigned | DivFloat, ..) => {
                    return false;
                }
                _ if steps == MOST_STEPS => return false,
                expression => {
                    steps += 1;
                    pending.extend(expression.instruction(value, None).arguments);
                }
            }
        }
        true
    }

    /// Makes a value that [`Definitions::can_repeat`] accepts.
    pub fn repeat(
        &self,
        function: &mut Function,
        value: Value,
        is_at_hand: &dyn Fn(Value) -> bool,
        sequence: &mut Sequence,
    ) -> Value {
        if is_at_hand(value) {
            return value;
        } else if let Some(&repeated) = sequence.repeated.get(&value) {
            return repeated;
        }
        let result = function.new_value(function.type_of(value));
        let mut instruction = self.expressions[value].instruction(result, None);
        for argument in &mut instruction.arguments {
            *argument = self.repeat(function, *argument, is_at_hand, sequence);
        }
        sequence.instructions.push(instruction);
        sequence.repeated.insert(value, result);
        result
    }
}

/// The blocks from which every path fails, without a loop on the way.
pub(super) fn doomed(function: &Function) -> Table<BlockId, bool> {
    let mut doomed: Table<BlockId, bool> = vec![false; function.blocks.len()].into();
    for id in function.blocks.keys().rev() {
        doomed[id] = match &function.blocks[id].terminator {
            Terminator::Fail(..) | Terminator::Unreachable => true,
            other => !other.edges().is_empty() && other.edges().iter().all(|edge| doomed[edge.block]),
        };
    }
    doomed
}

/// Computes what only a failing thread needs on its way to the failure, leaving dead code behind.
///
/// Otherwise an index that is known before a loop would hold registers throughout it, just to be reported.
pub(super) fn on_failure(function: &mut Function) {
    if !can_fail(function) {
        return;
    }
    let (doomed, definitions) = (doomed(function), Definitions::new(function));
    let is_needed = needed_to_succeed(function, &doomed, &definitions);
    // A GPU has only seven registers for conditions, so none is kept for a failure's sake.
    let is_condition = |value| matches!(definitions.expressions[value], Expression::Compare(..));
    let is_at_hand = |value| is_needed[value] && !is_condition(value) || doomed[definitions.homes[value]];
    let flow = Flow::new(function);
    let mut made: FxHashMap<Value, (Value, BlockId)> = FxHashMap::default();
    for id in function.blocks.keys().filter(|&id| doomed[id]) {
        let (mut block, mut sequence) = (std::mem::take(&mut function.blocks[id]), Sequence::default());
        let mut localise = |value| match made.get(&value) {
            Some(&(repeated, home)) if flow.dominates(home, id) => repeated,
            _ if is_at_hand(value) || !definitions.can_repeat(value, &is_at_hand) => value,
            _ => {
                let repeated = definitions.repeat(function, value, &is_at_hand, &mut sequence);
                made.insert(value, (repeated, id));
                repeated
            }
        };
        for value in block.instructions.iter_mut().flat_map(|instruction| &mut instruction.arguments) {
            *value = localise(*value);
        }
        block.terminator.map_uses(localise);
        block.insert(0, sequence.instructions);
        function.blocks[id] = block;
    }
}

/// The values that exist anyway: those that are not pure, and what a thread that does not fail computes.
fn needed_to_succeed(
    function: &Function,
    doomed: &Table<BlockId, bool>,
    definitions: &Definitions,
) -> Table<Value, bool> {
    let mut is_needed: Table<Value, bool> =
        definitions.expressions.values().map(|&expression| expression == Expression::Opaque).collect();
    for id in function.blocks.keys().rev().filter(|&id| !doomed[id]) {
        let block = &function.blocks[id];
        block.terminator.uses().for_each(|value| is_needed[value] = true);
        for Instruction { op, arguments, results, .. } in block.instructions.iter().rev() {
            if !op.is_pure() || is_needed[results[0]] {
                arguments.iter().for_each(|&argument| is_needed[argument] = true);
            }
        }
    }
    is_needed
}
