//! Loads, stores, atomics, fences and asynchronous copies.

use warpline_ir::{Access, AtomicOp, Instruction, Scope, Space, Type, Value};

use super::function::{Operands, Writer};
use super::selection::Use;
use super::space;
use super::text::{Operand, bitwise, exact, stored};
use crate::feature::Feature;
use crate::lower::atomic_feature;

fn vector(length: usize) -> &'static str {
    match length {
        2 => "v2",
        4 => "v4",
        _ => "",
    }
}

/// `volatile` is a relaxed access at the system's scope. Memory that no other thread writes refuses it.
fn volatility(space: Space, access: Access) -> &'static str {
    let private = matches!(space, Space::Local | Space::Constant);
    if access == Access::Volatile && !private { "volatile" } else { "" }
}

impl Writer<'_, '_> {
    /// The base and the offset of an address.
    pub fn address(&mut self, address: Value) -> (Operand<'static>, i32) {
        let (base, offset) = self.selection.address(address);
        (self.register(base), offset)
    }

    pub fn convert_address(&mut self, opcode: &str, from_or_to: Space, instruction: &Instruction) {
        let operands = [instruction.results[0], instruction.arguments[0]].map(|value| self.register(value));
        match from_or_to {
            Space::Generic => self.put(&["mov.b64"], &operands),
            _ => self.put(&[opcode, space(from_or_to), "u64"], &operands),
        }
    }

    pub fn load(&mut self, from: Space, access: Access, instruction: &Instruction) {
        let (base, offset) = self.address(instruction.arguments[0]);
        let values = self.registers(&instruction.results);
        let cached =
            access == Access::ReadOnly && from == Space::Global && self.context.uses(Feature::ReadOnlyLoad);
        let ty = stored(self.type_of(instruction.results[0]));
        self.put(
            &[
                "ld",
                volatility(from, access),
                space(from),
                if cached { "nc" } else { "" },
                vector(values.len()),
                ty,
            ],
            &[Operand::Vector(&values), Operand::Address(&base, offset)],
        );
    }

    pub fn store(&mut self, to: Space, access: Access, instruction: &Instruction) {
        let (base, offset) = self.address(instruction.arguments[0]);
        let values: Operands = match instruction.arguments[1..] {
            [value] if self.type_of(value) != Type::I8 => Operands::from_elem(self.operand(value), 1),
            ref values => self.registers(values),
        };
        let ty = stored(self.type_of(instruction.arguments[1]));
        self.put(
            &["st", volatility(to, access), space(to), vector(values.len()), ty],
            &[Operand::Address(&base, offset), Operand::Vector(&values)],
        );
    }

    pub fn atomic(&mut self, op: AtomicOp, at: Space, scope: Scope, instruction: &Instruction) {
        let result = instruction.results[0];
        let ty = self.type_of(result);
        if let Some(feature) = atomic_feature(op, ty) {
            self.context.require(feature);
        }
        let (signed, unsigned, bits) = (exact(ty, true), exact(ty, false), bitwise(ty));
        let (operation, ty) = match op {
            AtomicOp::Add => (if ty.size() == 2 { "add.noftz" } else { "add" }, unsigned),
            AtomicOp::And => ("and", bits),
            AtomicOp::Or => ("or", bits),
            AtomicOp::Xor => ("xor", bits),
            AtomicOp::MinSigned => ("min", signed),
            AtomicOp::MinUnsigned => ("min", unsigned),
            AtomicOp::MaxSigned => ("max", signed),
            AtomicOp::MaxUnsigned => ("max", unsigned),
            AtomicOp::Increment => ("inc", unsigned),
            AtomicOp::Decrement => ("dec", unsigned),
            AtomicOp::Swap => ("exch", bits),
            AtomicOp::CompareSwap => ("cas", bits),
            AtomicOp::MinFloat | AtomicOp::MaxFloat => unreachable!("no target has these"),
        };
        // The default is the device's scope, which also serves for a block's.
        let scope = match scope {
            _ if at == Space::Shared => "",
            Scope::Block if self.context.uses(Feature::AtomicScopes) => "cta",
            Scope::Block | Scope::Device => "",
            Scope::System => {
                self.context.require(Feature::AtomicScopes);
                "sys"
            }
        };
        let reduces =
            self.selection.uses[result] == Use::None && !matches!(op, AtomicOp::Swap | AtomicOp::CompareSwap);
        let (base, offset) = self.address(instruction.arguments[0]);
        let mut operands = Vec::with_capacity(4);
        operands.extend((!reduces).then(|| self.register(result)));
        operands.push(Operand::Address(&base, offset));
        operands.extend(instruction.arguments[1..].iter().map(|&value| self.operand(value)));
        self.put(&[if reduces { "red" } else { "atom" }, scope, space(at), operation, ty], &operands);
    }

    /// From sm_70 on, `membar` is another name for `fence.sc`.
    pub fn fence(&mut self, scope: Scope) {
        let level = match scope {
            Scope::Block => "cta",
            Scope::Device => "gl",
            Scope::System => "sys",
        };
        self.put(&["membar", level], &[]);
    }

    pub fn copy_async(&mut self, bytes: u8, instruction: &Instruction) {
        let [to, from] = [0, 1].map(|index| self.address(instruction.arguments[index]));
        let operands = [
            Operand::Address(&to.0, to.1),
            Operand::Address(&from.0, from.1),
            Operand::Integer(bytes.into()),
        ];
        // Only 16-byte copies can go around the L1 cache, which shared memory makes redundant.
        self.copy_group(
            if bytes == 16 { "cp.async.cg.shared.global" } else { "cp.async.ca.shared.global" },
            &operands,
        );
    }

    pub fn copy_group(&mut self, opcode: &str, operands: &[Operand]) {
        self.context.require(Feature::CopyAsync);
        self.put(&[opcode], operands);
    }
}
