//! Signatures, parameters, calls and returns.
//!
//! A kernel's parameters have their own sizes. Between functions, each value takes at least 32 bits,
//! as PTX's calling convention demands, and the results share one block of bytes, since it allows only one.

use warpline_ir::{Function, FunctionId, Instruction, LaunchBounds, Type, Value};

use super::Context;
use super::function::Writer;
use super::selection::Use;
use super::text::{Class, Operand, Text, stored};

const PARAMETER: &str = "parameter$";
const RESULTS: &str = "results$";
const ARGUMENT: &str = "argument$";
const RETURNED: &str = "returned$";

/// The type that a value has on its way between functions.
fn passed(ty: Type) -> Type {
    if ty.size() < 4 { Type::I32 } else { ty }
}

/// Where each result starts in the block of results.
fn offsets(types: &[Type]) -> impl Iterator<Item = u32> {
    types.iter().scan(0, |end: &mut u32, &ty| {
        let size = passed(ty).size();
        *end = end.next_multiple_of(size) + size;
        Some(*end - size)
    })
}

fn declare_results(text: &mut Text, name: &str, types: &[Type]) {
    let end = offsets(types).zip(types).last().map_or(0, |(offset, &ty)| offset + passed(ty).size());
    text.push(".param .align 8 .b8 ").push(name).push("[").number(end.next_multiple_of(8).into()).push("]");
}

fn parameter_type(function: &Function, parameter: Value) -> Type {
    let ty = function.type_of(parameter);
    if function.kernel.is_some() { ty } else { passed(ty) }
}

/// Writes a function's declaration, up to its body or semicolon.
pub fn signature(text: &mut Text, context: &Context, id: FunctionId) {
    let function = &context.lowered.functions[id];
    text.push(if function.kernel.is_some() { ".visible .entry " } else { ".func " });
    if !function.results.is_empty() {
        declare_results(text.push("("), RESULTS, &function.results);
        text.push(") ");
    }
    text.push(&context.functions[id]).push("(");
    for (index, &parameter) in (0..).zip(function.parameters()) {
        text.push(if index == 0 { "\n" } else { ",\n" });
        text.push("\t.param .").push(stored(parameter_type(function, parameter)));
        text.push(" ").push(PARAMETER).number(index);
    }
    text.push(if function.parameters().is_empty() { ")" } else { "\n)" });

    let LaunchBounds { max_threads, min_blocks, max_registers } = function.kernel.unwrap_or_default();
    // A number of blocks says nothing without their size.
    let min_blocks = max_threads.and(min_blocks);
    for (directive, bound) in
        [(".maxntid", max_threads), (".minnctapersm", min_blocks), (".maxnreg", max_registers)]
    {
        if let Some(bound) = bound {
            text.push("\n").push(directive).push(" ").number(bound.into());
        }
    }
}

impl Writer<'_, '_> {
    pub fn receive_parameters(&mut self) {
        for (index, &parameter) in (0..).zip(self.function.parameters()) {
            let held_as = parameter_type(self.function, parameter);
            self.receive(parameter, held_as, Operand::Address(&Operand::Numbered(PARAMETER, index), 0));
        }
    }

    fn receive(&mut self, value: Value, held_as: Type, from: Operand) {
        if self.selection.uses[value] == Use::None {
            return;
        }
        let (ty, register) = (self.type_of(value), self.register(value));
        if ty == held_as && ty != Type::Bool {
            return self.put(&["ld.param", stored(ty)], &[register, from]);
        }
        let word = self.temporary(Type::I32);
        self.put(&["ld.param", stored(held_as)], &[word, from]);
        match ty {
            Type::Bool => self.put(&["setp.ne.s32"], &[register, word, Operand::Integer(0)]),
            _ => self.put(&["cvt.u16.u32"], &[register, word]),
        }
    }

    fn send(&mut self, value: Value, to: Operand) {
        let (ty, mut operand) = (self.type_of(value), self.operand(value));
        if ty != passed(ty) {
            let narrow = std::mem::replace(&mut operand, self.temporary(Type::I32));
            match Class::of(ty) {
                Class::Predicate => {
                    self.put(&["selp.u32"], &[operand, Operand::Integer(1), Operand::Integer(0), narrow])
                }
                _ => self.put(&["cvt.u32.u16"], &[operand, narrow]),
            }
        }
        self.put(&["st.param", stored(passed(ty))], &[to, operand]);
    }

    pub fn call(&mut self, callee: FunctionId, instruction: &Instruction) {
        let types = &self.context.lowered.functions[callee].results;
        let arguments: Vec<_> =
            (0..instruction.arguments.len() as u32).map(|index| Operand::Numbered(ARGUMENT, index)).collect();
        self.text.push("\t{\n");
        for (name, &value) in arguments.iter().zip(&instruction.arguments) {
            let ty = stored(passed(self.type_of(value)));
            self.text.push("\t.param .").push(ty).push(" ").operand(name).push(";\n");
            self.send(value, Operand::Address(name, 0));
        }
        let returned = Operand::Name(RETURNED);
        if !types.is_empty() {
            declare_results(self.text.push("\t"), RETURNED, types);
            self.text.push(";\n");
        }
        // Not `call.uni`, which would promise that the whole warp is here.
        let name = Operand::Name(&self.context.functions[callee]);
        let operands = [Operand::List(std::slice::from_ref(&returned)), name, Operand::List(&arguments)];
        self.text.instruction(&["call"], &operands[usize::from(types.is_empty())..]);
        for (&result, offset) in instruction.results.iter().zip(offsets(types)) {
            self.receive(result, passed(self.type_of(result)), Operand::Address(&returned, offset as i32));
        }
        self.text.push("\t}\n");
    }

    pub fn return_values(&mut self, values: &[Value]) {
        for (&value, offset) in values.iter().zip(offsets(&self.function.results)) {
            self.send(value, Operand::Address(&Operand::Name(RESULTS), offset as i32));
        }
        self.put(&["ret"], &[]);
    }
}
