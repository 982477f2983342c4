//! Atomic read-modify-writes.

use warpline_ir::{AtomicOp, Type, evaluate};

use super::racy;
use crate::lanes::{Mask, Register, Shape, Vector};
use crate::simd::Element;

/// An atomic operation on one type.
#[derive(Clone, Copy)]
pub struct Update {
    pub op: AtomicOp,
    pub ty: Type,
    /// Whether other host threads can see the memory.
    pub contended: bool,
}

impl Update {
    /// Applies the operation for each lane, lowest first, and gives the old values. Affine addresses
    /// and operands should have been expanded, for speed.
    ///
    /// # Safety
    ///
    /// Each lane of the mask holds an aligned host address that is valid for the operation.
    pub unsafe fn apply(
        &self,
        addresses: &Register,
        operands: &[Register; 2],
        mask: &Mask,
        shape: &Shape,
    ) -> Vector {
        let Self { op, ty, contended } = *self;
        let access = Access { addresses, operands, mask, shape, contended };
        let any = |old, operands: [u64; 2]| evaluate::atomic(op, ty, old, &operands);
        // SAFETY: the contract is the caller's, and each element has the size of the type.
        unsafe {
            match (op, ty) {
                (AtomicOp::Add, Type::I32) => access.run(|old: u32, [value, _]| old.wrapping_add(value)),
                (AtomicOp::Add, Type::I64) => access.run(|old: u64, [value, _]| old.wrapping_add(value)),
                // A GPU flushes subnormals in global memory, but not in shared memory.
                (AtomicOp::Add, Type::F32) if contended => {
                    let flush = |value: f32| if value.is_subnormal() { 0f32.copysign(value) } else { value };
                    access.run(|old: f32, [value, _]| flush(flush(old) + flush(value)))
                }
                (AtomicOp::Add, Type::F32) => access.run(|old: f32, [value, _]| old + value),
                (AtomicOp::Add, Type::F64) => access.run(|old: f64, [value, _]| old + value),
                (_, Type::I16 | Type::F16 | Type::BF16) => {
                    access.run(|old: u16, new| any(old.into(), new.map(u64::from)) as u16)
                }
                (_, Type::I32 | Type::F32) => {
                    access.run(|old: u32, new| any(old.into(), new.map(u64::from)) as u32)
                }
                _ => access.run(any),
            }
        }
    }
}

struct Access<'a> {
    addresses: &'a Register,
    operands: &'a [Register; 2],
    mask: &'a Mask,
    shape: &'a Shape,
    contended: bool,
}

impl Access<'_> {
    /// # Safety
    ///
    /// As for [`Update::apply`], with values of type `T`.
    unsafe fn run<T: Element>(&self, combine: impl Fn(T, [T; 2]) -> T) -> Vector {
        let ty = [Type::I16, Type::I32, Type::I64][size_of::<T>().ilog2() as usize - 1];
        let mut olds = Vector::stale();
        let mut step = |old: T, lane: usize| {
            olds.set(lane, ty.size(), old.bits());
            let operand = |index: usize| T::from_bits(self.operands[index].lane(lane, ty, self.shape));
            combine(old, [operand(0), operand(1)])
        };
        // SAFETY: only the addresses of active lanes are used.
        unsafe {
            if let Register::Uniform(address) = *self.addresses {
                // The lanes take their turns back to back, which to other threads is one update.
                self.replace(address, |old| self.mask.lanes().fold(old, &mut step));
            } else {
                for lane in self.mask.lanes() {
                    self.replace(self.addresses.lane(lane, Type::I64, self.shape), |old| step(old, lane));
                }
            }
        }
        olds
    }

    /// # Safety
    ///
    /// The address is aligned and valid for reads and writes of a `T`.
    #[inline(always)]
    unsafe fn replace<T: Element>(&self, address: u64, mut update: impl FnMut(T) -> T) {
        // SAFETY: the contract is the caller's.
        unsafe {
            let mut old: T = racy::load(address);
            loop {
                let new = update(old);
                if !self.contended {
                    return racy::store(address, new);
                }
                // A relaxed update that changes nothing is just its load, and spares the lock's holder.
                if new.bits() == old.bits() {
                    return;
                }
                let found = racy::compare_swap(address, old, new);
                if found.bits() == old.bits() {
                    return;
                }
                old = found;
            }
        }
    }
}
