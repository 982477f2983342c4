//! How many bytes a launch of a `#[kernel]` reads and writes.
//!
//! It is taken to reach each element of its arrays. Its code says whether it reads an array, writes it, or both.

use warpline_ir::{Function, Op, Type};
use warpline_lang::program::Input;

const READS: u8 = 1;
const WRITES: u8 = 2;

/// For each of a kernel's parameters, how many times the memory that it points to crosses the bus: 1 or 2.
pub(crate) fn passes(kernel: &Function) -> Box<[u8]> {
    // The parameter that each address comes from. One that may come from several is ascribed to the first.
    let mut origins = vec![None; kernel.value_count()];
    for (position, &parameter) in kernel.parameters().iter().enumerate() {
        origins[usize::from(parameter)] = Some(position);
    }
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        let mut flow = |from, to| {
            if let (Some(origin), None) = (origins[usize::from(from)], origins[usize::from(to)])
                && kernel.type_of(to) == Type::I64
            {
                (origins[usize::from(to)], has_changed) = (Some(origin), true);
            }
        };
        for block in kernel.blocks.values() {
            for instruction in &block.instructions {
                let sources = match instruction.op {
                    Op::Offset | Op::ToGeneric(_) | Op::FromGeneric(_) => &instruction.arguments[..1],
                    Op::Select => &instruction.arguments[1..],
                    _ => continue,
                };
                sources.iter().for_each(|&source| flow(source, instruction.results[0]));
            }
            for edge in block.terminator.edges() {
                let parameters = &kernel.blocks[edge.block].parameters;
                edge.arguments.iter().zip(parameters).for_each(|(&from, &to)| flow(from, to));
            }
        }
    }
    let mut accesses = vec![0_u8; kernel.parameters().len()];
    for instruction in kernel.instructions() {
        let access = match instruction.op {
            Op::Load(..) => READS,
            Op::Store(..) => WRITES,
            Op::Atomic(..) => READS | WRITES,
            _ => continue,
        };
        origins[usize::from(instruction.arguments[0])].inspect(|&origin| accesses[origin] |= access);
    }
    // An array with no access in sight may have gone to a function that was not inlined.
    accesses.into_iter().map(|access| if access == READS | WRITES { 2 } else { 1 }).collect()
}

/// The bytes of a launch with these inputs and words, given its kernel's [`passes`].
pub(crate) fn of_launch(inputs: &[Input], words: &[u64], passes: &[u8]) -> u64 {
    sum(inputs, words, passes, &mut 0)
}

fn sum(inputs: &[Input], words: &[u64], passes: &[u8], position: &mut usize) -> u64 {
    let mut bytes = 0_u64;
    for input in inputs {
        let (first, own) = (*position, &words[*position..]);
        let (element, count, len) = match *input {
            Input::Value(ty) => (None, ty.ty().part_count(), 0),
            Input::Constant(..) => continue,
            Input::Slice { element, .. } => (Some(element), 2, own[1]),
            Input::View { element, rank, .. } => {
                // A broadcast axis repeats the same elements.
                let side = |axis: usize| if own[rank + axis] == 0 { own[axis].min(1) } else { own[axis] };
                (Some(element), 1 + 2 * rank, (1..=rank).map(side).fold(1, u64::saturating_mul))
            }
            Input::Function(_, ref captures) => {
                bytes = bytes.saturating_add(sum(captures, words, passes, position));
                continue;
            }
        };
        *position += count;
        let size = element.map_or(0, |element| element.ty().layout().size as u64 * u64::from(passes[first]));
        bytes = bytes.saturating_add(len.saturating_mul(size));
    }
    bytes
}
