//! State spaces, and the addresses of variables and of memory operands.
//!
//! `.global` and `.const` addresses are the host's. A parameter whose address is taken lives in local memory.

use warpline_ir::{self as ir, Op, Slot, SlotId, Type};
use warpline_ptx_syntax::Span;
use warpline_ptx_syntax::tree::{self, Operand, OperandKind};

use super::{Binding, Lifter};
use crate::code::Term;
use crate::error::{Outcome, Problem};
use crate::link::{Home, extent};
use crate::mnemonic::{Class, Scalar};

/// The state space that an instruction names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Generic,
    Global,
    Constant,
    Shared,
    Local,
    Parameter,
}

impl Space {
    /// Each cluster is one block, so its shared memory is that block's.
    pub fn named(word: &str) -> Option<Self> {
        Some(match word {
            "global" => Self::Global,
            "const" => Self::Constant,
            "shared" | "shared::cta" | "shared::cluster" => Self::Shared,
            "local" => Self::Local,
            "param" | "param::entry" | "param::func" => Self::Parameter,
            _ => return None,
        })
    }

    pub fn in_ir(self) -> ir::Space {
        match self {
            Self::Generic => ir::Space::Generic,
            Self::Global | Self::Constant => ir::Space::Global,
            Self::Shared => ir::Space::Shared,
            Self::Local | Self::Parameter => ir::Space::Local,
        }
    }
}

/// An address with its space.
#[derive(Clone, Copy)]
pub struct Pointer<'a> {
    pub space: ir::Space,
    pub address: Term<'a>,
}

impl<'a> Pointer<'a> {
    pub fn offset(self, bytes: impl crate::code::Argument<'a>) -> Self {
        Self { address: self.address.offset(bytes), ..self }
    }
}

impl<'a> Lifter<'a, '_> {
    /// Takes the instruction's next state space.
    pub fn space(&mut self) -> Space {
        self.mnemonic.take(Space::named).unwrap_or(Space::Generic)
    }

    pub fn add_slot(&mut self, size: u32, align: u32) -> SlotId {
        self.code.builder().function.slots.push(Slot { size, align })
    }

    pub(super) fn variable_address(&mut self, index: usize, number: u32) -> Outcome<Pointer<'a>> {
        let (variable, code) = (&self.tree.variables[index], self.code);
        let (name, (size, align)) = (self.tree.text(variable.name), extent(self.tree, variable)?);
        let names = &self.unit.linked.modules[self.symbol.module];
        let (space, address) = match (names.homes.get(&index), variable.space) {
            (Some(&Home::Stored(place)), _) if variable.count.is_none() => (
                ir::Space::Global,
                code.constant(Type::I64, self.unit.addresses[place.segment] + place.offset),
            ),
            (Some(&Home::Shared(symbol)), _) if variable.count.is_none() => {
                (ir::Space::Shared, code.value(Op::GlobalAddress(self.unit.shared(symbol)?), &[], Type::I64))
            }
            (None, tree::Space::Global | tree::Space::Const) => return Err(Problem::undefined(name)),
            (_, tree::Space::Local | tree::Space::Param) if names.variables.get(name) != Some(&index) => {
                let size = if variable.space == tree::Space::Param { size.next_multiple_of(4) } else { size };
                let known = self.slots.get(&(index, number)).copied();
                let slot = known.unwrap_or_else(|| {
                    self.add_slot(size, align.max(if variable.space == tree::Space::Param { 8 } else { 1 }))
                });
                self.slots.insert((index, number), slot);
                (ir::Space::Local, code.value(Op::SlotAddress(slot), &[], Type::I64))
            }
            _ => {
                return Err(Problem::unsupported(format_args!(
                    "this use of the `{}` variable `{name}`",
                    variable.space
                )));
            }
        };
        Ok(Pointer { space, address })
    }

    /// The index and the number of the variable in memory that a name stands for.
    pub(super) fn variable(&self, name: Span) -> Option<(usize, u32)> {
        match self.find(self.tree.text(name))? {
            (Binding::Variable(index), number) if self.tree.variables[index].space != tree::Space::Reg => {
                Some((index, number))
            }
            _ => None,
        }
    }

    /// `array[index]`
    pub(super) fn element_address(&mut self, operand: &Operand) -> Outcome<Pointer<'a>> {
        let OperandKind::Element { name, index } = operand.kind else { return Err(self.misplaced(operand)) };
        let (array, number) = self.variable(name).ok_or_else(|| self.misplaced(operand))?;
        let variable = &self.tree.variables[array];
        let size = variable.ty.bits().unwrap_or(0) / 8 * u32::from(variable.lanes);
        let index = self.read(&self.tree[index], Scalar::new(Class::Signed, 64))?;
        Ok(self.variable_address(array, number)?.offset(index * u64::from(size)))
    }

    /// An address in a space, from a register that may be too narrow for it.
    pub fn widen_address(&self, address: Term<'a>, space: Space) -> Term<'a> {
        match self.unit.linked.constants {
            Some(segment) if space == Space::Constant && address.ty() == Type::I32 => {
                let start = self.unit.addresses[segment];
                (address - start).cast(Type::I64) + start
            }
            _ => address.cast(Type::I64),
        }
    }

    /// The memory operand at an index. A variable is in its own space, whichever the instruction names.
    pub fn pointer(&mut self, index: usize, space: Space) -> Outcome<Pointer<'a>> {
        let operand = self.operand(index)?;
        let OperandKind::Address { base, offset } = operand.kind else {
            return self.element_address(operand);
        };
        if let Some((variable, number)) = self.variable(base) {
            return Ok(self.variable_address(variable, number)?.offset(offset as u64));
        }
        let base =
            if base.start == base.end { self.code.constant(Type::I64, 0) } else { self.named(base)?.bits() };
        Ok(Pointer { space: space.in_ir(), address: self.widen_address(base + offset as u64, space) })
    }

    /// The address of a memory operand that must point into shared memory, whichever space it is given in.
    pub fn shared_address(&mut self, index: usize, space: Space) -> Outcome<Term<'a>> {
        let Pointer { space, address } = self.pointer(index, space)?;
        Ok(if space == ir::Space::Generic {
            self.code.value(Op::FromGeneric(ir::Space::Shared), &[address], Type::I64)
        } else {
            address
        })
    }
}
