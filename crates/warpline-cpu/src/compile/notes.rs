//! What the sanitizer is told about each instruction, beyond what the engine needs to run it.

use warpline_ir::{Access, BlockId, Function, Op, Space, Table, Terminator, Type, Value};

use super::code::{Slot, Typed};

/// An instruction, in terms of the engine's registers.
pub struct Note {
    pub op: Op,
    pub arguments: Typed,
    pub results: Box<[(Slot, Type)]>,
    /// Whether a branch may depend on a result, as it does on a flag and does not on plain data.
    pub steers: bool,
}

/// The values that may decide a branch. Those that go to another function or to a frame are taken to.
pub fn steering(function: &Function, order: &[BlockId]) -> Table<Value, bool> {
    let mut sources: Table<Value, Vec<Value>> = vec![Vec::new(); function.value_count()].into();
    let mut pending = Vec::new();
    for block in order.iter().map(|&id| &function.blocks[id]) {
        for instruction in &block.instructions {
            match instruction.op {
                Op::Call(_) => pending.extend(&instruction.arguments),
                Op::Store(Space::Local | Space::Generic, Access::Plain) => {
                    pending.extend(&instruction.arguments[1..])
                }
                _ => instruction
                    .results
                    .iter()
                    .for_each(|&result| sources[result].extend(&instruction.arguments)),
            }
        }
        match &block.terminator {
            Terminator::Branch(condition, _) => pending.push(*condition),
            Terminator::Return(values) => pending.extend(values),
            _ => {}
        }
        for edge in block.terminator.edges() {
            let parameters = &function.blocks[edge.block].parameters;
            parameters.iter().zip(&edge.arguments).for_each(|(&to, &from)| sources[to].push(from));
        }
    }
    let mut steers: Table<Value, bool> = vec![false; function.value_count()].into();
    while let Some(value) = pending.pop() {
        steers[value] = true;
        pending.append(&mut sources[value]);
    }
    steers
}
