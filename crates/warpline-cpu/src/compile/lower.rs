//! Turns one function's instructions into steps.

use warpline_ir::flow::{Flow, Loops};
use warpline_ir::{
    Access, BinaryOp, BlockId, Conversion, Function, Instruction, LocationId, Op, Scope, Space, Special,
    Table, Terminator, Type, Value, WARP_SIZE,
};

use super::Compiler;
use super::code::{Compute, Edge, Identity, NativeStep, Operand, Routine, Site, Slot, Step, Typed, WarpStep};
use super::idioms;
use super::notes::{self, Note};
use super::registers::{self, Live, Registers};
use super::variables::Frame;
use crate::Unsupported;
use crate::memory::{Transfer, Update, generic_base};
use crate::simd::{Idiom, Operation};

/// Appends a function's steps and its routine to the code.
pub(super) fn function(compiler: &mut Compiler, function: &Function) -> Result<(), Unsupported> {
    // The sanitizer follows each instruction.
    let folded = (!compiler.for_sanitizer).then(|| idioms::fold(function));
    let (function, idioms) =
        folded.as_ref().map_or((function, None), |(function, idioms)| (function, Some(idioms)));
    let flow = Flow::new(function);
    let order = Loops::new(function, &flow).contiguous_order(&flow);
    let fixed = fixed_values(compiler, function, &order);
    let mut registers = registers::allocate(function, &flow, &order, &fixed);
    let mut live = std::mem::take(&mut registers.live);
    let mut used: Table<Value, bool> = vec![false; function.value_count()].into();
    for block in order.iter().map(|&id| &function.blocks[id]) {
        block.uses().for_each(|value| used[value] = true);
    }
    let entry = compiler.code.steps.len();
    let earlier_slots = compiler.code.routines.iter().map(|routine| routine.slots.len());
    let frame = Frame::new(function, compiler.for_sanitizer.then(|| earlier_slots.sum()));
    let steering = compiler.for_sanitizer.then(|| notes::steering(function, &order));
    let mut lowering =
        Lowering { compiler, function, idioms, fixed, registers, frame, used, site: Site::default() };

    let mut starts: Table<BlockId, u32> = vec![0; function.blocks.len()].into();
    for &id in &order {
        let block = &function.blocks[id];
        starts[id] = lowering.compiler.code.steps.len() as u32;
        let mut live = std::mem::take(&mut live[id]).into_iter();
        let mut next_live = || -> Live { live.next().expect("the allocator lists each place to merge") };
        lowering.site.live = next_live();
        for instruction in &block.instructions {
            match lowering.instruction(instruction)? {
                Some(step) if instruction.results.iter().any(|&value| lowering.fixed[value].is_some()) => {
                    lowering.compiler.code.prologue.push(step);
                }
                Some(step) => {
                    lowering.site.note =
                        steering.as_ref().map(|steering| lowering.note(instruction, steering));
                    lowering.push(step, instruction.location);
                }
                None => {}
            }
            if registers::suspends(&instruction.op) {
                lowering.site.live = next_live();
            }
        }
        let step = lowering.terminator(&block.terminator);
        lowering.push(step, block.location);
    }

    let Lowering { compiler: Compiler { code, .. }, registers, frame, .. } = lowering;
    for (index, step) in code.steps.iter_mut().enumerate().skip(entry) {
        let edges = match step {
            Step::Jump(edge) => std::slice::from_mut(edge),
            Step::Branch(_, edges) => &mut edges[..],
            _ => &mut [],
        };
        for edge in edges {
            edge.target = starts[BlockId(edge.target)];
            code.repeats |= edge.target as usize <= index;
        }
    }
    code.routines.push(Routine {
        entry: entry as u32,
        registers: registers.count,
        parameters: function.parameters().iter().map(|&value| registers.of[value]).collect(),
        frame_size: frame.size,
        frame_align: frame.align,
        slots: frame.slots,
    });
    Ok(())
}

/// The index of each value, other than a constant, that every batch shares.
fn fixed_values(
    compiler: &mut Compiler,
    function: &Function,
    order: &[BlockId],
) -> Table<Value, Option<u32>> {
    let mut fixed: Table<Value, _> = vec![None; function.value_count()].into();
    if function.kernel.is_some() {
        function.parameters().iter().zip(0..).for_each(|(&value, index)| fixed[value] = Some(index));
    }
    for Instruction { op, arguments, results, .. } in
        order.iter().flat_map(|&id| &function.blocks[id].instructions)
    {
        if op.is_pure()
            && !matches!(op, Op::Special(Special::BlockIndex(_)) | Op::SlotAddress(_))
            && arguments.iter().all(|&value| fixed[value].is_some() || function.as_constant(value).is_some())
        {
            fixed[results[0]] = Some(compiler.fixed(0));
        }
    }
    fixed
}

struct Lowering<'a> {
    compiler: &'a mut Compiler,
    function: &'a Function,
    idioms: Option<&'a Table<Value, Option<Idiom>>>,
    fixed: Table<Value, Option<u32>>,
    registers: Registers,
    frame: Frame,
    used: Table<Value, bool>,
    /// The site of the next step.
    site: Site,
}

impl Lowering<'_> {
    fn push(&mut self, step: Step, location: Option<LocationId>) {
        let code = &mut self.compiler.code;
        code.polls |=
            matches!(step, Step::Load { polls: true, .. } | Step::Atomic { polls: true, .. } | Step::Sleep);
        code.steps.push(step);
        code.sites.push(Site { location, ..std::mem::take(&mut self.site) });
    }

    fn operand(&mut self, value: Value) -> Operand {
        if let Some(bits) = self.function.as_constant(value) {
            return self.compiler.constant(bits);
        }
        let register =
            || Operand::Register(self.registers.of[value].expect("a value that is used has a register"));
        self.fixed[value].map_or_else(register, Operand::Fixed)
    }

    /// The operands for some values, padded with zeros.
    fn padded<const N: usize>(&mut self, values: &[Value]) -> [Operand; N] {
        std::array::from_fn(|index| match values.get(index) {
            Some(&value) => self.operand(value),
            None => self.compiler.constant(0),
        })
    }

    fn operands(&mut self, values: &[Value]) -> Box<[Operand]> {
        values.iter().map(|&value| self.operand(value)).collect()
    }

    fn typed(&mut self, values: &[Value]) -> Typed {
        values.iter().map(|&value| (self.operand(value), self.function.type_of(value))).collect()
    }

    fn note(&mut self, instruction: &Instruction, steering: &Table<Value, bool>) -> Box<Note> {
        let result = |&value: &Value| Some((self.registers.of[value]?, self.function.type_of(value)));
        let results = instruction.results.iter().filter_map(result).collect();
        let steers = instruction.results.iter().any(|&value| steering[value]);
        Box::new(Note {
            op: instruction.op.clone(),
            arguments: self.typed(&instruction.arguments),
            results,
            steers,
        })
    }

    /// `result = op(left, bits)`
    fn with_constant(&mut self, op: BinaryOp, ty: Type, left: Operand, bits: u64, result: Slot) -> Step {
        let operation = Operation::new(&Op::Binary(op), ty, ty, self.compiler.set);
        let arguments = [left, self.compiler.constant(bits), self.compiler.constant(0)];
        Step::Compute(Compute { operation, arguments, result, resizes: false })
    }

    /// The last step of an instruction, if it needs any.
    fn instruction(&mut self, instruction: &Instruction) -> Result<Option<Step>, Unsupported> {
        let Instruction { op, arguments, results: values, location } = instruction;
        let (function, set) = (self.function, self.compiler.set);
        let slot = |&value: &Value| {
            self.fixed[value].or(self.registers.of[value]).expect("every result has a place")
        };
        let results: Box<[Slot]> = values.iter().map(slot).collect();
        let input = || function.type_of(arguments[0]);
        let output = || function.type_of(values[0]);
        Ok(Some(match *op {
            Op::Convert(Conversion::Bitcast | Conversion::ZeroExtend)
                if input().size() == output().size() =>
            {
                Step::Copy { from: self.operand(arguments[0]), result: results[0] }
            }
            Op::Unary(_)
            | Op::Binary(_)
            | Op::MulAdd
            | Op::Approximate(_)
            | Op::Compare(_)
            | Op::Select
            | Op::Convert(_)
            | Op::Offset => {
                let operation = if let Some(idiom) = self.idioms.and_then(|idioms| idioms[values[0]]) {
                    Operation::of_idiom(idiom, input(), set)
                } else if *op == Op::Offset {
                    self.compiler.code.add
                } else {
                    Operation::new(op, input(), output(), set)
                };
                let resizes = arguments.iter().any(|&value| {
                    self.registers.of[value] == Some(results[0])
                        && function.type_of(value).size() != output().size()
                });
                Step::Compute(Compute {
                    operation,
                    arguments: self.padded(arguments),
                    result: results[0],
                    resizes,
                })
            }
            Op::ToGeneric(space) | Op::FromGeneric(space) => {
                let from = self.operand(arguments[0]);
                let op = if matches!(op, Op::ToGeneric(_)) { BinaryOp::Add } else { BinaryOp::Sub };
                match generic_base(space) {
                    0 => Step::Copy { from, result: results[0] },
                    base => self.with_constant(op, Type::I64, from, base, results[0]),
                }
            }
            Op::Special(special) => self.special(special, results[0]),
            Op::SlotAddress(id) => {
                Step::SlotAddress { offset: self.frame.slots[usize::from(id)].address, result: results[0] }
            }
            Op::GlobalAddress(id) => {
                Step::Copy { from: self.compiler.constant(self.compiler.addresses[id]), result: results[0] }
            }
            Op::Load(space, access) => Step::Load {
                transfer: Transfer::new(true, output(), results.len(), set),
                space,
                address: self.operand(arguments[0]),
                results: std::array::from_fn(|index| results.get(index).copied().unwrap_or(0)),
                polls: matches!(access, Access::Volatile | Access::Relaxed(_)),
                can_borrow: space == Space::Global && access == Access::ReadOnly && results.len() == 1,
            },
            Op::Store(space, access) => Step::Store {
                is_atomic: matches!(access, Access::Volatile | Access::Relaxed(_)),
                transfer: Transfer::new(false, function.type_of(arguments[1]), arguments.len() - 1, set),
                space,
                address: self.operand(arguments[0]),
                values: self.padded(&arguments[1..]),
            },
            Op::CopyAsync(bytes) => Step::CopyAsync {
                transfers: Box::new(
                    [true, false].map(|load| Transfer::new(load, Type::I32, usize::from(bytes / 4), set)),
                ),
                to: self.operand(arguments[0]),
                from: self.operand(arguments[1]),
            },
            Op::Atomic(op, space, _) => Step::Atomic {
                update: Update {
                    op,
                    ty: output(),
                    contended: matches!(space, Space::Global | Space::Generic),
                },
                space,
                address: self.operand(arguments[0]),
                operands: self.padded(&arguments[1..]),
                result: results[0],
                polls: self.used[values[0]],
            },
            // Copies finish at once, and one host thread runs a whole block. The sanitizer
            // needs some step to put its note on.
            Op::CommitCopies | Op::WaitCopies(_) | Op::Fence(Scope::Block) => {
                return Ok(self.compiler.for_sanitizer.then_some(Step::Fence));
            }
            Op::Fence(_) => Step::Fence,
            Op::Barrier | Op::UnalignedBarrier => Step::Barrier,
            Op::ActiveMask => Step::ActiveMask { result: results[0] },
            Op::WarpBarrier | Op::Shuffle(_) | Op::Vote(_) | Op::Match | Op::WarpReduce(_) => {
                let (members, arguments) = (Some(self.operand(arguments[0])), self.typed(&arguments[1..]));
                Step::Warp(Box::new(WarpStep {
                    op: op.clone(),
                    members,
                    arguments,
                    results,
                    row: None,
                    native: None,
                }))
            }
            Op::MatrixMultiply(_) | Op::LoadMatrix { .. } => {
                let row = matches!(op, Op::LoadMatrix { .. }).then(|| Transfer::new(true, Type::I32, 4, set));
                let arguments = self.typed(arguments);
                Step::Warp(Box::new(WarpStep {
                    op: op.clone(),
                    members: None,
                    arguments,
                    results,
                    row,
                    native: None,
                }))
            }
            Op::Native(ref native) => {
                let types = values.iter().map(|&value| function.type_of(value)).collect();
                let (step, arguments) =
                    (NativeStep { native: native.clone(), results: types }, self.typed(arguments));
                if op.is_collective() {
                    let (op, native) = (op.clone(), Some(step));
                    Step::Warp(Box::new(WarpStep {
                        op,
                        members: None,
                        arguments,
                        results,
                        row: None,
                        native,
                    }))
                } else {
                    Step::Native { step: Box::new(step), arguments, results }
                }
            }
            Op::Clock => Step::Clock { result: results[0] },
            Op::Sleep => Step::Sleep,
            Op::Print(message) => Step::Print(message, self.typed(arguments)),
            Op::Call(callee) => Step::Call {
                routine: self.compiler.routines[&callee],
                arguments: self.operands(arguments),
                results,
            },
            Op::Assembly(_) => return Err(Unsupported { what: "inline PTX".into(), location: *location }),
        }))
    }

    fn special(&mut self, special: Special, result: Slot) -> Step {
        let fact = match special {
            Special::ThreadIndex(axis) => Identity::ThreadIndex(axis),
            Special::BlockSize(axis) => Identity::BlockSize(axis),
            Special::BlockIndex(axis) => return Step::BlockIndex { axis, result },
            Special::GridSize(axis) => Identity::GridSize(axis),
            Special::DynamicSharedSize => Identity::DynamicSharedSize,
            Special::Lane => {
                self.compiler.code.prologue.push(Step::Identity { fact: Identity::ThreadRank, result });
                let low_bits = u64::from(WARP_SIZE - 1);
                return self.with_constant(
                    BinaryOp::And,
                    Type::I32,
                    Operand::Fixed(result),
                    low_bits,
                    result,
                );
            }
        };
        Step::Identity { fact, result }
    }

    fn terminator(&mut self, terminator: &Terminator) -> Step {
        match terminator {
            Terminator::Jump(edge) => Step::Jump(self.edge(edge)),
            Terminator::Branch(condition, edges) => {
                Step::Branch(self.operand(*condition), Box::new(edges.each_ref().map(|edge| self.edge(edge))))
            }
            Terminator::Return(values) if self.function.kernel.is_none() => {
                Step::Return(self.operands(values))
            }
            Terminator::Return(_) | Terminator::Exit | Terminator::Unreachable => Step::Exit,
            Terminator::Fail(message, values) => Step::Fail(*message, self.typed(values)),
        }
    }

    /// An edge whose target is still the number of a block.
    fn edge(&mut self, edge: &warpline_ir::Edge) -> Edge {
        let block = &self.function.blocks[edge.block];
        let moves = edge.arguments.iter().zip(&block.parameters).filter_map(|(&argument, &parameter)| {
            let (to, from) = (self.registers.of[parameter]?, self.operand(argument));
            (from != Operand::Register(to)).then_some((from, to))
        });
        Edge {
            target: edge.block.0,
            moves: moves.collect(),
            fails: matches!(block.terminator, Terminator::Fail(..)),
        }
    }
}
