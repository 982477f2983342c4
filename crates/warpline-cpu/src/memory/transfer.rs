//! Loads and stores between vectors and host addresses.
//!
//! Lanes go a piece at a time. A piece whose lanes are all active, at adjacent addresses, is one wide
//! copy: affine addresses say so in their stride, and others are inspected. Otherwise each active
//! lane goes alone. Memory that no active lane names is never touched.

use std::mem::MaybeUninit;

use warpline_ir::Type;

use super::racy::{self, prefetch};
use crate::InstructionSet;
use crate::lanes::{Affine, CHUNK, Mask, PIECE, Register, Rows, Shape, Vector, set_bits};
use crate::simd::{Element, versions};

const WHOLE_PIECE: u32 = (1 << PIECE) - 1;

/// Moves the lanes of the mask between their addresses and the first vectors, which a load writes.
type Move = unsafe fn(vectors: &[*mut u8; 4], places: &Places<'_>);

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
                let bits = unsafe { load_one(address + index as u64 * u64::from(self.ty.size()), self.ty) };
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

    /// Stores the values that `value` gives for each index. Of lanes with one address, the last wins.
    ///
    /// # Safety
    ///
    /// This is a store, and each lane of the mask, which has some, holds a host address valid for it.
    #[inline(always)]
    pub unsafe fn store(&self, to: Places<'_>, value: impl Fn(usize) -> Vector) {
        let mut values = [const { None }; 4];
        let mut vectors = [std::ptr::null_mut(); 4];
        for index in 0..self.count {
            vectors[index] = values[index].insert(value(index)).bytes();
        }
        // SAFETY: the caller vouches for the addresses, and a store only reads the vectors.
        unsafe { (self.lanes)(&vectors, &to) };
    }
}

/// # Safety
///
/// The address is valid for the load.
#[inline(always)]
unsafe fn load_one(address: u64, ty: Type) -> u64 {
    // SAFETY: the contract is the caller's.
    unsafe {
        match ty.size() {
            1 => racy::load::<u8>(address).into(),
            2 => racy::load::<u16>(address).into(),
            4 => racy::load::<u32>(address).into(),
            _ => racy::load::<u64>(address),
        }
    }
}

/// Whether an access of so many values of this size gains enough from wide registers, often enough.
const fn is_common(size: usize, count: usize) -> bool {
    size == 4 || (size > 1 && count == 1)
}

versions! {
    fn mover[T: Element, const N: usize, const LOAD: bool][T, N, LOAD]
    (vectors: &[*mut u8; 4], places: &Places<'_>) as Move, wide if is_common(size_of::<T>(), N), WIDTH => {
        let Places { addresses, mask, shape, ahead } = *places;
        let [a, b, c, d] = *vectors;
        let mover = Mover::<T, N, LOAD, WIDTH> { vectors: [a.cast(), b.cast(), c.cast(), d.cast()] };
        match addresses {
            Register::Uniform(address) => mover.lane(mask.span().end - 1, *address),
            Register::Affine(addresses) => mover.affine(addresses, mask, shape, ahead),
            Register::Vector(addresses) => mover.scattered(addresses.bytes().cast(), mask),
        }
    }
}

/// Moves `N` values of type `T` for each lane, with registers of `WIDTH` bytes. Each method needs
/// valid addresses for the lanes that it moves, and lanes within the batch.
struct Mover<T, const N: usize, const LOAD: bool, const WIDTH: usize> {
    vectors: [*mut T; 4],
}

impl<T: Element, const N: usize, const LOAD: bool, const WIDTH: usize> Mover<T, N, LOAD, WIDTH> {
    const BYTES: usize = N * size_of::<T>();

    #[inline(always)]
    unsafe fn affine(&self, addresses: &Affine, mask: &Mask, shape: &Shape, ahead: u64) {
        let rows = Rows::new(addresses, shape);
        let stride = rows.stride;
        if rows.are_whole(mask, shape) {
            if stride == Self::BYTES as i64 {
                return rows.for_each_piece(
                    #[inline(always)]
                    |lane, address| {
                        if ahead != 0 {
                            for line in 0..(PIECE * Self::BYTES).div_ceil(64) {
                                prefetch(address.wrapping_add(ahead).wrapping_add(64 * line as u64));
                            }
                        }
                        // SAFETY: every lane is active.
                        unsafe { self.adjacent(lane, address) }
                    },
                );
            } else if LOAD && stride == 0 {
                // SAFETY: every lane is active.
                return rows.for_each_piece(
                    #[inline(always)]
                    |lane, address| unsafe { self.broadcast(lane, address) },
                );
            }
        }
        rows.for_each(
            mask,
            #[inline(always)]
            |lanes, mut address| {
                let mut lane = lanes.start;
                while lane < lanes.end {
                    let active = mask.window(lane, PIECE.min(lanes.end - lane));
                    // SAFETY: only the addresses of active lanes are used.
                    unsafe {
                        if active == WHOLE_PIECE && stride == Self::BYTES as i64 {
                            self.adjacent(lane, address);
                        } else if LOAD && stride == 0 && active != 0 {
                            self.broadcast(lane, address);
                        } else {
                            for index in set_bits(active) {
                                self.lane(lane + index, address.wrapping_add_signed(index as i64 * stride));
                            }
                        }
                    }
                    lane += PIECE;
                    address = address.wrapping_add_signed(PIECE as i64 * stride);
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn scattered(&self, addresses: *const [u64; PIECE], mask: &Mask) {
        for chunk in set_bits(mask.chunks()) {
            for lane in [chunk * CHUNK, chunk * CHUNK + PIECE] {
                // SAFETY: the piece is within the vector, and only the addresses of active lanes are used.
                unsafe {
                    let (piece, active) = (&*addresses.add(lane / PIECE), mask.window(lane, PIECE));
                    if active == WHOLE_PIECE && has_stride(piece, Self::BYTES as u64) {
                        self.adjacent(lane, piece[0]);
                    } else if LOAD && active != 0 && has_stride(piece, 0) {
                        self.broadcast(lane, piece[0]);
                    } else {
                        for index in set_bits(active) {
                            self.lane(lane + index, piece[index % PIECE]);
                        }
                    }
                }
            }
        }
    }

    /// Moves one lane.
    #[inline(always)]
    unsafe fn lane(&self, lane: usize, address: u64) {
        for index in 0..N {
            // SAFETY: the caller vouches for the address and the lane.
            unsafe {
                let (value, address) =
                    (self.vectors[index].add(lane), address + (index * size_of::<T>()) as u64);
                if LOAD { value.write(racy::load(address)) } else { racy::store(address, value.read()) }
            }
        }
    }

    /// Loads a whole piece from one address. It may overhang into lanes that are loaded later.
    #[inline(always)]
    unsafe fn broadcast(&self, lane: usize, address: u64) {
        for index in 0..N {
            // SAFETY: the caller vouches for the address, and a vector has room for the overhang.
            unsafe {
                let value: T = racy::load(address + (index * size_of::<T>()) as u64);
                self.vectors[index].add(lane).cast::<[T; PIECE]>().write([value; PIECE]);
            }
        }
    }

    /// Moves a whole piece whose lanes lie side by side.
    #[inline(always)]
    unsafe fn adjacent(&self, lane: usize, address: u64) {
        let mut packed = MaybeUninit::<[[T; N]; PIECE]>::uninit();
        // SAFETY: the caller vouches for the piece's addresses and lanes. Each local is as large as its
        // copy, and wholly written before it is read.
        unsafe {
            let piece = |index: usize| self.vectors[index].add(lane).cast::<[T; PIECE]>();
            if LOAD {
                racy::load_wide::<WIDTH>(address, packed.as_mut_ptr().cast(), PIECE * Self::BYTES);
                for index in 0..N {
                    unpack(&mut *piece(index), packed.assume_init_ref(), index);
                }
            } else {
                for index in 0..N {
                    // Through an ordinary read, the compiler would fetch the values one by one.
                    let mut values = MaybeUninit::<[T; PIECE]>::uninit();
                    let from = piece(index).expose_provenance() as u64;
                    racy::load_wide::<WIDTH>(from, values.as_mut_ptr().cast(), PIECE * size_of::<T>());
                    for (offset, value) in values.assume_init_ref().iter().enumerate() {
                        packed.as_mut_ptr().cast::<T>().add(offset * N + index).write(*value);
                    }
                }
                racy::store_wide::<WIDTH>(address, packed.as_ptr().cast(), PIECE * Self::BYTES);
            }
        }
    }
}

#[inline(always)]
fn unpack<T: Copy, const N: usize>(piece: &mut [T; PIECE], packed: &[[T; N]; PIECE], index: usize) {
    for lane in 0..PIECE {
        piece[lane] = packed[lane][index];
    }
}

#[inline(always)]
fn has_stride(addresses: &[u64; PIECE], stride: u64) -> bool {
    let expected = |lane: usize| addresses[0].wrapping_add(lane as u64 * stride);
    // The ends rule out most pieces at once.
    if addresses[PIECE - 1] != expected(PIECE - 1) {
        return false;
    }
    let mut wrong = 0;
    for (lane, address) in addresses.iter().enumerate() {
        wrong |= address ^ expected(lane);
    }
    wrong == 0
}
