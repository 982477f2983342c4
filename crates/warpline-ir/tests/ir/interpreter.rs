//! Runs one thread of a kernel, slowly and literally, as the oracle for the optimiser.

use std::collections::BTreeMap;

use warpline_ir::{
    Access, Axis, Function, FunctionId, GlobalId, Instruction, MessageId, Module, Op, Space, Special, Table,
    Terminator, Type, Value, evaluate,
};

/// The `Global` addresses of the two buffers. A kernel never writes the first.
pub const INPUT: u64 = 0x7000_0000_0000;
pub const OUTPUT: u64 = INPUT + GAP;
pub const BUFFER_BYTES: usize = 256;
/// The distance between objects, so that an access out of bounds hits none.
const GAP: u64 = 1 << 20;
/// What a division by zero gives.
const JUNK: u64 = 0xdead_beef_dead_beef;

#[derive(Clone, Debug)]
pub struct Launch {
    /// Which of the module's kernels, from 0.
    pub kernel: usize,
    pub arguments: Vec<u64>,
    /// The first contents of both buffers.
    pub data: Vec<u8>,
    /// The thread's index and the block's size, then the block's index and the grid's size.
    pub position: [u64; 4],
}

#[derive(Debug, PartialEq, Eq)]
pub enum End {
    Exit,
    Fail(MessageId, Vec<u64>),
    Unreachable,
    OutOfSteps,
    Fault(String),
}

/// All that can be observed of a run.
#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    pub end: End,
    /// Each print, barrier and volatile or atomic access, with its values.
    pub events: Vec<Vec<u64>>,
    pub output: Vec<u8>,
}

/// Runs the kernel that the launch names for at most this many steps.
pub fn run(module: &Module, launch: &Launch, steps: usize) -> Outcome {
    let mut objects = BTreeMap::new();
    for address in [INPUT, OUTPUT] {
        objects.insert(generic(Space::Global, address), launch.data.clone());
    }
    for (id, global) in module.globals.iter() {
        let mut bytes = global.data.clone();
        bytes.resize(global.size.map_or(BUFFER_BYTES, |size| size as usize), 0);
        objects.insert(generic(global.space, place(module, id)), bytes);
    }
    let mut machine = Machine { module, launch, objects, events: Vec::new(), steps, slots: 0 };
    let kernel = module.kernels().nth(launch.kernel).expect("the module has that kernel");
    let end = machine.call(kernel, &launch.arguments).err().unwrap_or(End::Exit);
    let output = machine.objects[&generic(Space::Global, OUTPUT)].clone();
    Outcome { end, events: machine.events, output }
}

/// The address of a variable. All dynamic ones share the first.
fn place(module: &Module, global: GlobalId) -> u64 {
    module.globals[global].size.map_or(GAP, |_| GAP * u64::from(global.0 + 2))
}

/// Each space has its own window, so an address used in the wrong space faults.
fn generic(space: Space, address: u64) -> u64 {
    address.wrapping_add((space as u64) << 56)
}

struct Machine<'a> {
    module: &'a Module,
    launch: &'a Launch,
    /// The bytes of each object, by its generic address.
    objects: BTreeMap<u64, Vec<u8>>,
    events: Vec<Vec<u64>>,
    steps: usize,
    slots: u64,
}

impl Machine<'_> {
    fn call(&mut self, id: FunctionId, arguments: &[u64]) -> Result<Vec<u64>, End> {
        let function = &self.module.functions[id];
        let frame = self.slots;
        for slot in function.slots.values() {
            self.slots += 1;
            self.objects.insert(generic(Space::Local, GAP * self.slots), vec![0xa5; slot.size as usize]);
        }
        let constant = |index: usize| function.as_constant(index.into()).unwrap_or(JUNK);
        let mut values: Table<Value, u64> = (0..function.value_count()).map(constant).collect();
        let read = |values: &Table<Value, u64>, list: &[Value]| {
            list.iter().map(|&it| values[it]).collect::<Vec<_>>()
        };
        let (mut block, mut arguments) = (&function.blocks[Function::ENTRY], arguments.to_vec());
        loop {
            self.take_step()?;
            for (&parameter, &bits) in block.parameters.iter().zip(&arguments) {
                values[parameter] = bits & function.type_of(parameter).mask();
            }
            for instruction in &block.instructions {
                self.take_step()?;
                let results =
                    self.execute(function, frame, instruction, read(&values, &instruction.arguments))?;
                for (&result, bits) in instruction.results.iter().zip(results) {
                    values[result] = bits & function.type_of(result).mask();
                }
            }
            let edge = match &block.terminator {
                Terminator::Jump(edge) => edge,
                Terminator::Branch(condition, edges) => &edges[usize::from(values[*condition] == 0)],
                Terminator::Return(results) => return Ok(read(&values, results)),
                Terminator::Exit => return Err(End::Exit),
                Terminator::Fail(message, reported) => {
                    return Err(End::Fail(*message, read(&values, reported)));
                }
                Terminator::Unreachable => return Err(End::Unreachable),
            };
            (block, arguments) = (&function.blocks[edge.block], read(&values, &edge.arguments));
        }
    }

    fn take_step(&mut self) -> Result<(), End> {
        self.steps = self.steps.checked_sub(1).ok_or(End::OutOfSteps)?;
        Ok(())
    }

    fn execute(
        &mut self,
        function: &Function,
        frame: u64,
        instruction: &Instruction,
        bits: Vec<u64>,
    ) -> Result<Vec<u64>, End> {
        let Instruction { op, arguments, results, .. } = instruction;
        let [thread, threads, block, blocks] = self.launch.position;
        let mut results_bits = Vec::new();
        let result = match *op {
            Op::Special(Special::ThreadIndex(Axis::X)) => thread,
            Op::Special(Special::BlockSize(Axis::X)) => threads,
            Op::Special(Special::BlockIndex(Axis::X)) => block,
            Op::Special(Special::GridSize(Axis::X)) => blocks,
            Op::Special(Special::Lane) => thread % 32,
            Op::Special(special) => matches!(special, Special::BlockSize(_) | Special::GridSize(_)).into(),
            Op::SlotAddress(slot) => GAP * (frame + u64::from(slot.0) + 1),
            Op::GlobalAddress(global) => place(self.module, global),
            Op::ToGeneric(space) => generic(space, bits[0]),
            Op::FromGeneric(space) => bits[0].wrapping_sub(generic(space, 0)),
            Op::Call(callee) => return self.call(callee, &bits),
            Op::Load(space, access) => {
                let (address, ty) = (generic(space, bits[0]), function.type_of(results[0]));
                if access == Access::ReadOnly && address / GAP != generic(Space::Global, INPUT) / GAP {
                    return Err(End::Fault(format!("{address:#x} is not read-only")));
                }
                for index in 0..results.len() as u64 {
                    results_bits.push(self.exchange(address + index * u64::from(ty.size()), ty, |old| old)?);
                }
                self.events.extend((access == Access::Volatile).then(|| results_bits.clone()));
                return Ok(results_bits);
            }
            Op::Store(space, _) => {
                let (address, ty) = (generic(space, bits[0]), function.type_of(arguments[1]));
                for (index, &new) in (0..).zip(&bits[1..]) {
                    self.exchange(address + index * u64::from(ty.size()), ty, |_| new)?;
                }
                return Ok(Vec::new());
            }
            Op::Atomic(op, space, _) => {
                let ty = function.type_of(results[0]);
                let old = self
                    .exchange(generic(space, bits[0]), ty, |old| evaluate::atomic(op, ty, old, &bits[1..]))?;
                self.events.push(vec![old]);
                old
            }
            Op::Print(_) | Op::Barrier => {
                self.events.push(bits);
                return Ok(Vec::new());
            }
            _ if op.is_pure() => {
                let (input, output) = (function.type_of(arguments[0]), function.type_of(results[0]));
                evaluate::instruction(op, input, output, &bits).unwrap_or(JUNK)
            }
            _ => panic!("one thread cannot run {op:?}"),
        };
        Ok(vec![result])
    }

    /// Updates the value at a generic address, and gives the old one.
    fn exchange(&mut self, address: u64, ty: Type, update: impl FnOnce(u64) -> u64) -> Result<u64, End> {
        let (offset, size) = ((address % GAP) as usize, ty.size() as usize);
        let object = self.objects.get_mut(&(address / GAP * GAP));
        let bytes = object.and_then(|bytes| bytes.get_mut(offset..offset + size));
        let bytes = bytes.ok_or_else(|| End::Fault(format!("nothing is at {address:#x}")))?;
        let old = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        bytes.copy_from_slice(&update(old).to_le_bytes()[..size]);
        Ok(old)
    }
}
