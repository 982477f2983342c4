//! Calls of closures that work on an array's elements, and so must not depend on which thread runs them.
//!
//! How an array's kernel shares its elements among threads follows from what else is fused into it.

use warpline_ir::{Instruction, Op, Space};

use super::{Lowered, Lowering, Operand, Value};

impl Lowering {
    /// [`invoke`](Self::invoke), which refuses a closure that asks for its thread's place or works with other threads.
    pub fn invoke_on_elements(&mut self, function: Operand, arguments: &[Value]) -> Lowered<Value> {
        let block = self.builder.block;
        let start = self.builder.function.blocks[block].instructions.len();
        let value = self.invoke(function, arguments)?;
        // A child's launch notes its thread, only to be put in order.
        if !self.children.is_empty() {
            return Ok(value);
        }
        let calls = self.builder.function.blocks[block].instructions[start..].to_vec();
        let Some(culprit) = calls.iter().find_map(|call| self.use_of_threads(call)) else { return Ok(value) };
        self.builder.location = culprit.location;
        self.refuse(
            "an array's closure has no thread of its own, so it cannot use `grid`, `block` or `warp`: \
             for an element's position, use `Array::from_fn`, and for the rest, a `#[kernel]`",
        )
    }

    /// If this calls a function that needs its thread, the first instruction there that leads to the need.
    fn use_of_threads(&mut self, call: &Instruction) -> Option<Instruction> {
        let Op::Call(function) = call.op else { return None };
        if !self.elemental.insert(function) {
            return None;
        }
        let suspects = self.module.functions[function].blocks.values().flat_map(|block| &block.instructions);
        let suspects = suspects.filter(|instruction| match instruction.op {
            Op::Special(_) | Op::Call(_) => true,
            Op::GlobalAddress(global) => self.module.globals[global].space == Space::Shared,
            // Its author vouches for it.
            Op::Assembly(_) => false,
            ref op => op.is_collective(),
        });
        let suspects: Vec<_> = suspects.cloned().collect();
        suspects
            .into_iter()
            .find(|suspect| !matches!(suspect.op, Op::Call(_)) || self.use_of_threads(suspect).is_some())
    }
}
