//! Loads and stores between vectors and host addresses.

use warpline_ir::Type;

use super::mover::{Move, mover};
use super::racy;
use crate::InstructionSet;
use crate::lanes::{CHUNK, Mask, Register, Shape};

/// The host addresses that some lanes access.
#[derive(Clone, Copy)]
pub struct Places<'a> {
    pub addresses: &'a Register,
    pub mask: &'a Mask,
    pub shape: &'a Shape,
    /// A guess at the distance to the addresses that this access will use next, or zero. The engine
    /// takes a batch's data in bursts, which hide the pattern from the hardware's prefetcher.
    pub ahead: u64,
}

/// A load or a store of one, two or four adjacent values in each lane.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub ty: Type,
    pub count: usize,
    lanes: Move,
}

impl Transfer {
    /// A load, or else a store, of values that take 16 bytes at most.
    pub fn new(load: bool, ty: Type, count: usize, set: InstructionSet) -> Self {
        macro_rules! choose {
            ($($element:ty: $($count:literal)*;)*) => {
                match (ty.size() as usize, count) {
                    $($((size, $count) if size == size_of::<$element>() => match load {
                        true => mover::<$element, $count, true>(set),
                        false => mover::<$element, $count, false>(set),
                    },)*)*
                    _ => unreachable!("no access moves {count} of {ty:?}"),
                }
            };
        }
        Self { ty, count, lanes: choose!(u8: 1 2 4; u16: 1 2 4; u32: 1 2 4; u64: 1 2;) }
    }

    /// The bytes that each lane accesses.
    pub fn bytes(&self) -> u32 {
        self.ty.size() * self.count as u32
    }

    /// Loads each value into its slot among the registers.
    ///
    /// # Safety
    ///
    /// This is a load, and each lane of the mask, which has some, holds a host address valid for it.
    #[inline(always)]
    pub unsafe fn load(&self, from: Places<'_>, registers: &mut [Register], slots: &[u32; 4]) {
        if let Register::Uniform(address) = *from.addresses {
            for (index, &slot) in slots.iter().enumerate().take(self.count) {
                // SAFETY: the caller vouches for the address.
                let bits = unsafe {
                    racy::load_any(
                        address + index as u64 * u64::from(self.ty.size()),
                        self.ty.size() as usize,
                    )
                };
                registers[slot as usize] = Register::Uniform(bits);
            }
            return;
        }
        let mut vectors = [std::ptr::null_mut(); 4];
        for (vector, &slot) in vectors.iter_mut().zip(slots).take(self.count) {
            *vector = registers[slot as usize].overwrite();
        }
        // SAFETY: the caller vouches for the addresses, and nothing shares the vectors.
        unsafe { (self.lanes)(&vectors, &from) };
    }

    /// What a load gives, if it can be used where it is.
    #[inline(always)]
    pub fn borrow(&self, addresses: &Register, mask: &Mask, shape: &Shape) -> Option<Register> {
        let (Register::Affine(addresses), size, span) = (addresses, self.ty.size(), mask.span()) else {
            return None;
        };
        let is_whole = *addresses == shape.linear(addresses.base, size as i32)
            && addresses.base & u64::from(size - 1) == 0
            && (span.start | span.end).is_multiple_of(CHUNK)
            && mask.covers(span);
        is_whole.then(|| Register::Borrowed(std::ptr::with_exposed_provenance(addresses.base as usize)))
    }

    /// Stores what `value` gives for each index, which has [bytes](Register::bytes). Of lanes with one address, the last
    /// wins.
    ///
    /// # Safety
    ///
    /// This is a store, and each lane of the mask, which has some, holds a host address valid for it.
    #[inline(always)]
    pub unsafe fn store(&self, to: Places<'_>, value: impl Fn(usize) -> Register) {
        let mut values = [const { None }; 4];
        let mut vectors = [std::ptr::null_mut(); 4];
        for index in 0..self.count {
            vectors[index] = values[index].insert(value(index)).bytes().expect("it has lanes").cast_mut();
        }
        // SAFETY: the caller vouches for the addresses, and a store only reads the vectors.
        unsafe { (self.lanes)(&vectors, &to) };
    }
}
