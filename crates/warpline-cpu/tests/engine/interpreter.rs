//! The oracle for whole programs: runs one thread, one instruction at a time, with memory of its own.

use std::collections::HashMap;

use warpline_ir::{Function, FunctionId, Module, Op, Space, Special, Terminator, Value, evaluate};

/// A thread that shares no memory with any other.
pub struct Thread<'a> {
    pub module: &'a Module,
    pub special: &'a dyn Fn(Special) -> u32,
    /// Bytes by generic address.
    pub memory: HashMap<u64, u8>,
    pub stack_end: u64,
}

fn generic_base(space: Space) -> u64 {
    match space {
        Space::Generic | Space::Global => 0,
        _ => (space as u64) << 60,
    }
}

impl Thread<'_> {
    pub fn load(&self, address: u64, size: u32) -> Option<u64> {
        (0..u64::from(size))
            .try_rfold(0, |bits, index| Some(bits << 8 | u64::from(*self.memory.get(&(address + index))?)))
    }

    fn store(&mut self, address: u64, size: u32, bits: u64) {
        self.memory.extend((0..u64::from(size)).map(|index| (address + index, (bits >> (8 * index)) as u8)));
    }

    /// A function's results, or `None` if the thread exits.
    pub fn call(&mut self, id: FunctionId, mut arguments: Vec<u64>) -> Option<Vec<u64>> {
        let function = &self.module.functions[id];
        let frame = self.stack_end;
        self.stack_end += function.slots.len() as u64 * 1024;
        let mut values = vec![0; function.value_count()];
        let read = |values: &[u64], list: &[Value]| -> Vec<u64> {
            list.iter()
                .map(|&value| function.as_constant(value).unwrap_or(values[usize::from(value)]))
                .collect()
        };
        let mut block = &function.blocks[Function::ENTRY];
        loop {
            block
                .parameters
                .iter()
                .zip(&arguments)
                .for_each(|(&value, &bits)| values[usize::from(value)] = bits);
            for instruction in &block.instructions {
                let inputs = read(&values, &instruction.arguments);
                let type_of = |list: &[Value], index: usize| function.type_of(list[index]);
                let results = match instruction.op {
                    Op::Special(fact) => vec![(self.special)(fact).into()],
                    Op::SlotAddress(slot) => vec![frame + u64::from(slot.0) * 1024],
                    Op::GlobalAddress(global) => vec![u64::from(global.0) << 32],
                    Op::ToGeneric(space) => vec![inputs[0] + generic_base(space)],
                    Op::Barrier => Vec::new(),
                    Op::Call(callee) => self.call(callee, inputs)?,
                    Op::Load(space, _) => {
                        let size = type_of(&instruction.results, 0).size();
                        vec![
                            self.load(inputs[0] + generic_base(space), size)
                                .expect("memory is written first"),
                        ]
                    }
                    Op::Store(space, _) => {
                        self.store(
                            inputs[0] + generic_base(space),
                            type_of(&instruction.arguments, 1).size(),
                            inputs[1],
                        );
                        Vec::new()
                    }
                    ref op => {
                        let (input, output) =
                            (type_of(&instruction.arguments, 0), type_of(&instruction.results, 0));
                        vec![
                            evaluate::instruction(op, input, output, &inputs).expect("results are specified"),
                        ]
                    }
                };
                instruction
                    .results
                    .iter()
                    .zip(results)
                    .for_each(|(&value, bits)| values[usize::from(value)] = bits);
            }
            let edge = match &block.terminator {
                Terminator::Jump(edge) => edge,
                Terminator::Branch(condition, edges) => {
                    &edges[usize::from(read(&values, &[*condition]) == [0])]
                }
                Terminator::Return(results) => return Some(read(&values, results)),
                _ => return None,
            };
            (block, arguments) = (&function.blocks[edge.block], read(&values, &edge.arguments));
        }
    }
}
