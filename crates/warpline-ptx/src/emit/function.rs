//! Writes one function: its registers and frame, and the case for each instruction.

use smallvec::SmallVec;
use warpline_ir::{Axis, BlockId, Function, FunctionId, Instruction, Op, Special, Table, Type, Value};

use super::selection::Selection;
use super::text::{Class, Operand, Register, Text};
use super::{Context, call};
use crate::feature::Feature;

/// The prefix of the names of a frame's slots.
pub const SLOT: &str = "slot$";

pub type Operands = SmallVec<[Operand<'static>; 4]>;

/// A function's body under construction.
pub struct Writer<'a, 'm> {
    pub context: &'a mut Context<'m>,
    pub function: &'m Function,
    pub selection: Selection<'m>,
    pub text: &'a mut Text,
    registers: Table<Value, Option<Register>>,
    counts: [u32; Class::ALL.len()],
}

pub fn write(text: &mut Text, context: &mut Context, id: FunctionId, order: &[BlockId]) {
    let function = &context.lowered.functions[id];
    call::signature(text, context, id);
    text.push("\n{\n");
    for (id, slot) in function.slots.iter() {
        text.push("\t.local .align ").number(slot.align.into()).push(" .b8 ").push(SLOT).number(id.0.into());
        text.push("[").number(slot.size.max(1).into()).push("];\n");
    }
    let before_code = text.end();

    context.lines.forget();
    let mut writer = Writer {
        context,
        function,
        selection: Selection::new(function, order),
        text: text.push("\n"),
        registers: vec![None; function.value_count()].into(),
        counts: Default::default(),
    };
    writer.receive_parameters();
    writer.blocks(order);

    let mut registers = Text::default();
    for (class, count) in Class::ALL.into_iter().zip(writer.counts).filter(|&(_, count)| count > 0) {
        registers.declare(class, count);
    }
    text.push("}\n").insert(before_code, &registers);
}

impl Writer<'_, '_> {
    pub fn put(&mut self, opcode: &[&str], operands: &[Operand]) {
        self.text.instruction(opcode, operands);
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.function.type_of(value)
    }

    fn new_register(&mut self, ty: Type) -> Register {
        let class = Class::of(ty);
        self.counts[class as usize] += 1;
        Register(class, self.counts[class as usize] - 1)
    }

    pub fn temporary(&mut self, ty: Type) -> Operand<'static> {
        Operand::Register(self.new_register(ty))
    }

    /// A value as a register or a literal, fit for `mov`.
    pub fn source(&mut self, value: Value) -> Operand<'static> {
        if let Some(register) = self.registers[value] {
            return Operand::Register(register);
        }
        let ty = self.type_of(value);
        if let Some(bits) = self.function.as_constant(value) {
            return Operand::constant(ty, bits);
        }
        let register = self.new_register(ty);
        self.registers[value] = Some(register);
        Operand::Register(register)
    }

    /// A value as an operand of arithmetic, which takes no literal predicates or 16-bit floats.
    pub fn operand(&mut self, value: Value) -> Operand<'static> {
        match self.source(value) {
            Operand::Integer(_) if !self.type_of(value).is_integer() => self.register(value),
            operand => operand,
        }
    }

    /// A value in a register, even if it is a constant.
    pub fn register(&mut self, value: Value) -> Operand<'static> {
        match self.source(value) {
            register @ Operand::Register(_) => register,
            literal => {
                let ty = self.type_of(value);
                let register = self.temporary(ty);
                self.put(&["mov", Class::of(ty).ty()], &[register, literal]);
                register
            }
        }
    }

    pub fn registers(&mut self, values: &[Value]) -> Operands {
        values.iter().map(|&value| self.register(value)).collect()
    }

    /// Writes an instruction whose operands are the IR's results and then its arguments.
    pub fn direct(&mut self, opcode: &[&str], instruction: &Instruction) {
        let values = instruction.results.iter().chain(&instruction.arguments);
        let (mut operands, mut count) = ([Operand::Integer(0); 4], 0);
        for &value in values {
            operands[count] = self.operand(value);
            count += 1;
        }
        self.put(opcode, &operands[..count]);
    }

    pub fn instruction(&mut self, instruction: &Instruction) {
        if let Some(product) = self.selection.wide_product(instruction) {
            return self.wide_product(instruction.results[0], product);
        }
        match instruction.op {
            Op::Unary(op) => self.unary(op, instruction),
            Op::Binary(op) => self.binary(op, instruction),
            Op::MulAdd => {
                self.direct(&["fma.rn", Class::of(self.type_of(instruction.results[0])).ty()], instruction)
            }
            Op::Approximate(function) => self.approximate(function, instruction),
            Op::Compare(comparison) => self.compare(comparison, instruction),
            Op::Select => self.select(instruction),
            Op::Convert(conversion) => self.convert(conversion, instruction),

            Op::Special(special) => {
                self.read("mov.u32", instruction, Operand::Name(special_register(special)))
            }
            Op::SlotAddress(slot) => self.read("mov.u64", instruction, Operand::Numbered(SLOT, slot.0)),
            Op::GlobalAddress(global) => {
                let result = self.register(instruction.results[0]);
                self.text.instruction(&["mov.u64"], &[result, Operand::Name(&self.context.globals[global])]);
            }
            Op::Offset => self.direct(&["add.s64"], instruction),
            Op::ToGeneric(space) => self.convert_address("cvta", space, instruction),
            Op::FromGeneric(space) => self.convert_address("cvta.to", space, instruction),

            Op::Load(space, access) => self.load(space, access, instruction),
            Op::Store(space, access) => self.store(space, access, instruction),
            Op::Atomic(op, space, scope) => self.atomic(op, space, scope, instruction),
            Op::Fence(scope) => self.fence(scope),
            Op::CopyAsync(bytes) => self.copy_async(bytes, instruction),
            Op::CommitCopies => self.copy_group("cp.async.commit_group", &[]),
            Op::WaitCopies(groups) => {
                self.copy_group("cp.async.wait_group", &[Operand::Integer(groups.into())])
            }

            Op::Barrier => self.barrier(),
            Op::WarpBarrier => self.direct(&["bar.warp.sync"], instruction),
            Op::ActiveMask => self.active_mask(instruction),
            Op::Shuffle(mode) => self.shuffle(mode, instruction),
            Op::Vote(mode) => self.vote(mode, instruction),
            Op::Match => self.match_any(instruction),
            Op::WarpReduce(op) => self.warp_reduce(op, instruction),
            Op::MatrixMultiply(input) => self.matrix_multiply(input, instruction),
            Op::LoadMatrix { transpose } => self.load_matrix(transpose, instruction),

            Op::Clock => self.read("mov.u64", instruction, Operand::Name("%clock64")),
            Op::Sleep => {
                self.context.require(Feature::Sleep);
                self.direct(&["nanosleep.u32"], instruction);
            }
            Op::Call(callee) => self.call(callee, instruction),
            Op::Assembly(ref assembly) => self.assembly(&assembly.template, instruction),
            Op::Print(_) => unreachable!("prints are lowered"),
            Op::UnalignedBarrier | Op::Native(_) => {
                unreachable!("only lifted PTX has this, and it runs on the CPU")
            }
        }
    }

    fn read(&mut self, opcode: &str, instruction: &Instruction, source: Operand) {
        let result = self.register(instruction.results[0]);
        self.put(&[opcode], &[result, source]);
    }

    fn assembly(&mut self, template: &str, instruction: &Instruction) {
        let mut operands = self.registers(&instruction.results);
        operands.extend(self.registers(&instruction.arguments));
        // The braces keep its labels and registers apart from those of other copies.
        self.text.push("\t{\n\t");
        let mut rest = template;
        while let Some(character) = rest.chars().next() {
            let placeholder = rest.strip_prefix('{').and_then(|inner| {
                let (index, after) = inner.split_once('}')?;
                Some((operands.get(index.parse::<usize>().ok()?)?, after))
            });
            if let Some((operand, after)) = placeholder {
                self.text.operand(operand);
                rest = after;
                continue;
            }
            // `ptxas` refuses other characters, even in comments.
            self.text.push(if character.is_ascii() && character != '\0' { &rest[..1] } else { "?" });
            let escaped = rest.starts_with("{{") || rest.starts_with("}}");
            rest = &rest[character.len_utf8() + usize::from(escaped)..];
        }
        self.text.push("\n\t}\n");
    }
}

fn special_register(special: Special) -> &'static str {
    let along = |axis: Axis, names: [&'static str; 3]| names[axis as usize];
    match special {
        Special::ThreadIndex(axis) => along(axis, ["%tid.x", "%tid.y", "%tid.z"]),
        Special::BlockSize(axis) => along(axis, ["%ntid.x", "%ntid.y", "%ntid.z"]),
        Special::BlockIndex(axis) => along(axis, ["%ctaid.x", "%ctaid.y", "%ctaid.z"]),
        Special::GridSize(axis) => along(axis, ["%nctaid.x", "%nctaid.y", "%nctaid.z"]),
        Special::Lane => "%laneid",
        Special::DynamicSharedSize => "%dynamic_smem_size",
    }
}
