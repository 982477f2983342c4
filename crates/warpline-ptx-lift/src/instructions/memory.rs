//! Moves, loads, stores, fences, address conversions and the stack.
//!
//! An access that acquires or releases is a relaxed one with a fence after or before it.

use warpline_ir::{self as ir, Access, Op, Scope, Type};

use crate::code::Term;
use crate::error::Outcome;
use crate::function::{Lifter, Pointer, Space};
use crate::mnemonic::Scalar;

/// The bytes that `alloca` can take in one call of a function. A GPU's whole stack is 1,024 by default.
const STACK_BYTES: u32 = 8192;

/// How an access is ordered with others.
#[derive(Clone, Copy)]
pub(super) struct Ordering {
    pub scope: Scope,
    pub acquires: bool,
    pub releases: bool,
    /// Whether a modifier said so.
    pub is_explicit: bool,
}

impl<'a> Lifter<'a, '_> {
    pub(super) fn ordering(&mut self, default: Scope) -> Ordering {
        let scopes = [
            ("cta", Scope::Block),
            ("cluster", Scope::Block),
            ("gpu", Scope::Device),
            ("gl", Scope::Device),
            ("sys", Scope::System),
        ];
        let semantics = self.mnemonic.word(&["relaxed", "acquire", "release", "acq_rel", "sc"]);
        Ordering {
            scope: self.mnemonic.choice(&scopes).unwrap_or(default),
            acquires: matches!(semantics, Some("acquire" | "acq_rel")),
            releases: matches!(semantics, Some("release" | "acq_rel")),
            is_explicit: semantics.is_some(),
        }
    }

    pub(super) fn fence_if(&self, condition: bool, scope: Scope) {
        if condition {
            self.code.effect(Op::Fence(scope), &[]);
        }
    }

    /// Takes the modifiers that only steer caches, and leaves the operands before any cache policy.
    pub(super) fn skip_cache_hints(&mut self) {
        if self.mnemonic.flag("L2::cache_hint") {
            self.operands = &self.operands[..self.operands.len().saturating_sub(1)];
        }
        self.mnemonic.ignore(&["ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc"]);
        self.mnemonic.rest.retain(|word| !word.starts_with("L1::") && !word.starts_with("L2::"));
    }

    /// The type and the number of the values of a load or a store, and its ordering.
    fn transfer(&mut self) -> Outcome<(Scalar, usize, Access, Ordering)> {
        self.skip_cache_hints();
        self.mnemonic.ignore(&["weak", "mmio"]);
        let (mut ty, mut count, ordering) =
            (self.mnemonic.scalar()?, self.mnemonic.vector(), self.ordering(Scope::System));
        if ty.bits == 128 {
            (ty, count) = (Scalar::U64, 2 * count);
        }
        let access = match (self.mnemonic.flag("volatile"), ordering.is_explicit) {
            (true, _) if count == 1 => Access::Volatile,
            (false, false) => Access::Plain,
            _ => Access::Relaxed(ordering.scope),
        };
        Ok((ty, count, access, ordering))
    }

    pub(super) fn load(&mut self) -> Outcome {
        let (space, (ty, count, access, ordering)) = (self.space(), self.transfer()?);
        let values = match self.load_parameter(ty.storage(), count)? {
            Some(values) => values,
            None => {
                let (Pointer { space, address }, types) =
                    (self.pointer(1, space)?, vec![ty.storage(); count]);
                let load = |(offset, types)| {
                    self.code.emit(Op::Load(space, access), &[address.offset(offset)], types)
                };
                pieces(&types, ty).flat_map(load).collect()
            }
        };
        self.fence_if(ordering.acquires, ordering.scope);
        self.write_vector(self.operand(0)?, ty, &values)
    }

    pub(super) fn store(&mut self) -> Outcome {
        let (space, (ty, count, access, ordering)) = (self.space(), self.transfer()?);
        let values = self.read_vector(self.operand(1)?, ty, count)?;
        if !self.store_parameter(&values)? {
            let Pointer { space, address } = self.pointer(0, space)?;
            self.fence_if(ordering.releases, ordering.scope);
            for (offset, values) in pieces(&values, ty) {
                self.code.effect(Op::Store(space, access), &[&[address.offset(offset)], values].concat());
            }
        }
        Ok(())
    }

    pub(super) fn fence(&mut self) -> Outcome {
        // The CPU has one way to memory, so the other ways' fences have nothing to order.
        if self.mnemonic.flag("proxy") {
            return self.hint();
        }
        self.mnemonic.rest.retain(|word| *word != "mbarrier_init" && !word.starts_with("sync_restrict::"));
        let scope = self.ordering(Scope::Device).scope;
        self.fence_if(true, scope);
        Ok(())
    }

    pub(super) fn hint(&mut self) -> Outcome {
        self.mnemonic.rest.clear();
        Ok(())
    }

    pub(super) fn create_policy(&mut self) -> Outcome {
        self.hint()?;
        self.output(Scalar::U64, self.code.constant(Type::I64, 0))
    }

    /// `mov`, which also packs and unpacks.
    pub(super) fn copy_register(&mut self) -> Outcome {
        let (ty, count) = (self.mnemonic.scalar()?, self.mnemonic.vector());
        let (to, from) = (self.operand(0)?, self.operand(1)?);
        if count > 1 {
            let values = self.read_vector(from, ty, count)?;
            return self.write_vector(to, ty, &values);
        }
        let (wanted, given) = (self.width(to), self.width(from));
        let (piece, source) = (self.piece_of(to, ty)?, self.piece_of(from, ty)?);
        let parts = self.read_vector(from, source, given)?;
        let pieces: Vec<_> = if given > wanted {
            parts.chunks(given / wanted).map(|parts| self.code.pack(parts, piece.storage())).collect()
        } else {
            let split = |part: Term<'a>| {
                (0..(wanted / given) as u32).map(move |index| part.piece(index, piece.storage()))
            };
            parts.into_iter().flat_map(split).collect()
        };
        self.write_vector(to, piece, &pieces)
    }

    pub(super) fn convert_address(&mut self) -> Outcome {
        let (from_generic, space, ty) = (self.mnemonic.flag("to"), self.space(), self.mnemonic.integer()?);
        let address = self.input(1, ty)?;
        let address = self.widen_address(address, space);
        let op = if from_generic { Op::FromGeneric } else { Op::ToGeneric };
        let converted = match space.in_ir() {
            ir::Space::Global => address,
            space => self.code.value(op(space), &[address], Type::I64),
        };
        self.output(ty, converted.cast(ty.storage()))
    }

    /// Whether a generic address points into a space. Parameters count as local memory.
    fn points_into(&self, address: Term<'a>, space: Space) -> Term<'a> {
        match (space, self.unit.linked.constants) {
            (Space::Generic | Space::Global, _) => {
                let [shared, local, constant] = [Space::Shared, Space::Local, Space::Constant]
                    .map(|other| self.points_into(address, other));
                !(shared | local | constant)
            }
            (Space::Constant, None) => self.code.constant(Type::Bool, 0),
            (Space::Constant, Some(segment)) => {
                (address - self.unit.addresses[segment]).below(self.unit.linked.segments()[segment].size)
            }
            _ => self.code.value(Op::FromGeneric(space.in_ir()), &[address], Type::I64).below(1 << 32),
        }
    }

    pub(super) fn test_space(&mut self) -> Outcome {
        let (space, address) = (self.space(), self.input(1, Scalar::U64)?);
        self.output(Scalar::PREDICATE, self.points_into(address, space))
    }

    /// `mapa` and `getctarank`, in a cluster of one block.
    pub(super) fn map_in_cluster(&mut self) -> Outcome {
        let (_, ty) = (self.space(), self.mnemonic.integer()?);
        let result = if self.mnemonic.opcode == "mapa" { self.input(1, ty)? } else { self.code.word(0) };
        self.output(ty, result)
    }

    pub(super) fn stack(&mut self) -> Outcome {
        let ty = self.mnemonic.integer()?;
        let (slot, top) = self
            .hidden
            .stack
            .unwrap_or_else(|| (self.add_slot(STACK_BYTES, 128), self.registers.add(Type::I64)));
        self.hidden.stack = Some((slot, top));
        let start = self.code.value(Op::SlotAddress(slot), &[], Type::I64);
        let mut address = start.offset(self.get(top));
        match self.mnemonic.opcode {
            "stackrestore" => {
                let saved = self.input(0, ty)?.cast(Type::I64);
                self.set(top, saved - start, false);
                return Ok(());
            }
            "alloca" => {
                let size = self.input(1, ty)?.cast(Type::I64);
                let align = if self.operands.len() > 2 {
                    self.input(2, Scalar::U64)?.max(8, false)
                } else {
                    self.code.constant(Type::I64, 8)
                };
                address = (address + align - 1) & -align;
                let taken = address - start + size;
                let message = self.unit.message(format!(
                    "`alloca` needs more than the {STACK_BYTES} bytes that a call has for it on the CPU"
                ));
                self.code.fail_if(!taken.max(size, false).below(u64::from(STACK_BYTES) + 1), message);
                self.set(top, taken, false);
            }
            _ => {}
        }
        self.output(ty, address.cast(ty.storage()))
    }
}

/// Cuts a vector into accesses that the IR has, each with its offset in bytes.
fn pieces<T>(values: &[T], ty: Scalar) -> impl Iterator<Item = (u64, &[T])> {
    let size = ty.storage().size() as usize;
    let count = (16 / size).min(4);
    (0..).step_by(count * size).zip(values.chunks(count))
}
