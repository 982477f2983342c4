//! `atom` and `red`. A vector or a packed value is updated one element at a time, as on a GPU.

use warpline_ir::{Access, AtomicOp, BinaryOp, Op, Scope, Type};

use super::float::{narrow, widen};
use crate::code::{Code, Term};
use crate::error::Outcome;
use crate::function::{Lifter, Pointer};
use crate::host::float::Format;
use crate::mnemonic::Scalar;

/// Replaces a value in memory with a function of it, in one step, and gives the old one.
pub(super) fn update<'a>(
    code: &'a Code,
    place: Pointer<'a>,
    scope: Scope,
    ty: Type,
    function: impl FnOnce(Term<'a>) -> Term<'a>,
) -> Term<'a> {
    let first = code.value(Op::Load(place.space, Access::Relaxed(scope)), &[place.address], ty);
    code.repeat(first, |old, done| {
        let found = code.value(
            Op::Atomic(AtomicOp::CompareSwap, place.space, scope),
            &[place.address, old, function(old)],
            ty,
        );
        code.leave_if(found.equals(old), done);
        found
    })
}

impl<'a> Lifter<'a, '_> {
    pub(super) fn atomic(&mut self) -> Outcome {
        self.skip_cache_hints();
        self.mnemonic.ignore(&["noftz"]);
        let (space, ordering, ty, count) =
            (self.space(), self.ordering(Scope::Device), self.mnemonic.scalar()?, self.mnemonic.vector());
        let op = self.atomic_operation(ty)?;
        let first = usize::from(self.mnemonic.opcode == "atom");
        let place = self.pointer(first, space)?;
        let operands = self.read_vector(self.operand(first + 1)?, ty, count)?;
        let new = if op == AtomicOp::CompareSwap { Some(self.input(first + 2, ty)?) } else { None };

        self.fence_if(ordering.releases, ordering.scope);
        let (element, mut olds) = (ty.lane().storage(), Vec::new());
        for (index, operand) in (0..).zip(operands) {
            let lane = |lane: u32| {
                let place = place.offset(u64::from((index * ty.lanes + lane) * element.size()));
                self.update_element(op, place, ordering.scope, ty, operand.piece(lane, element), new)
            };
            let lanes: Vec<_> = (0..ty.lanes).map(lane).collect();
            olds.push(self.code.pack(&lanes, ty.storage()));
        }
        self.fence_if(ordering.acquires, ordering.scope);
        if first == 0 { Ok(()) } else { self.write_vector(self.operand(0)?, ty, &olds) }
    }

    fn atomic_operation(&mut self, ty: Scalar) -> Outcome<AtomicOp> {
        use AtomicOp::*;
        let [min, max] = match (ty.format(), ty.is_signed()) {
            (Some(_), _) => [MinFloat, MaxFloat],
            (_, true) => [MinSigned, MaxSigned],
            _ => [MinUnsigned, MaxUnsigned],
        };
        let operations = [
            ("add", Add),
            ("and", And),
            ("or", Or),
            ("xor", Xor),
            ("min", min),
            ("max", max),
            ("inc", Increment),
            ("dec", Decrement),
            ("exch", Swap),
            ("cas", CompareSwap),
        ];
        self.mnemonic.choice(&operations).filter(|_| ty.bits <= 64).ok_or_else(|| self.mnemonic.unsupported())
    }

    fn update_element(
        &self,
        op: AtomicOp,
        place: Pointer<'a>,
        scope: Scope,
        ty: Scalar,
        operand: Term<'a>,
        new: Option<Term<'a>>,
    ) -> Term<'a> {
        let operand = match (ty.format(), op) {
            (Some(format @ (Format::F16 | Format::BF16)), AtomicOp::MinFloat | AtomicOp::MaxFloat) => {
                let op = if op == AtomicOp::MinFloat { BinaryOp::MinFloat } else { BinaryOp::MaxFloat };
                return update(self.code, place, scope, Type::I16, |old| {
                    narrow(widen(old, format).binary(op, widen(operand, format)), format)
                });
            }
            (Some(Format::F16), _) => operand.cast(Type::F16),
            (Some(Format::BF16), _) => operand.cast(Type::BF16),
            _ => operand,
        };
        let arguments: Vec<_> = [place.address, operand].into_iter().chain(new).collect();
        self.code.value(Op::Atomic(op, place.space, scope), &arguments, operand.ty())
    }
}
