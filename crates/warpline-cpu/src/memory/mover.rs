//! The loops that move lanes' values between vectors and host addresses.
//!
//! Affine addresses go a row of lanes at a time: as a copy if they are adjacent, through transposed squares if the
//! next row's are, and otherwise one by one. Other addresses go a piece at a time, and are inspected for adjacency.
//! Memory that no active lane names is never touched, and none is written twice.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::Places;
use super::racy::{self, prefetch};
use crate::lanes::{Affine, CHUNK, Mask, PIECE, Register, Rows, Shape, set_bits};
use crate::simd::{Element, SQUARE_BYTES, transpose, versions};

const WHOLE_PIECE: u32 = (1 << PIECE) - 1;

/// Rows of up to so many lanes are too short to be worth a loop each.
const SHORT_ROW: usize = 5;

/// The bytes in a cache line.
const LINE: usize = 64;

/// Moves the lanes of the mask between their addresses and the first vectors, which a load writes.
pub type Move = unsafe fn(vectors: &[*mut u8; 4], places: &Places<'_>);

/// Whether an access of so many values of this size gains enough from wide registers, often enough.
const fn is_common(size: usize, count: usize) -> bool {
    size == 4 || count == 1
}

versions! {
    pub fn mover[T: Element, const N: usize, const LOAD: bool][T, N, LOAD]
    (vectors: &[*mut u8; 4], places: &Places<'_>) as Move, wide if is_common(size_of::<T>(), N), WIDTH => {
        let Places { addresses, mask, shape, ahead } = *places;
        let [a, b, c, d] = *vectors;
        let mover = Mover::<T, N, LOAD> { vectors: [a.cast(), b.cast(), c.cast(), d.cast()] };
        match addresses {
            Register::Uniform(address) => mover.lane(mask.span().end - 1, *address),
            Register::Affine(addresses) => mover.affine::<WIDTH>(addresses, mask, shape, ahead),
            Register::Scaled(scaled) => {
                mover.indexed::<u32>(scaled.base, scaled.factor.into(), scaled.numbers.bytes().cast(), mask)
            }
            Register::Borrowed(addresses) => mover.indexed::<u64>(0, 1, addresses.cast(), mask),
            Register::Vector(addresses) => mover.indexed::<u64>(0, 1, addresses.bytes().cast(), mask),
        }
    }
}

/// Moves `N` values of type `T` for each lane. Each method needs valid addresses for the lanes that it moves, lanes
/// within the batch, and a machine with registers of any `WIDTH` that it is given. Those with none are compiled once.
struct Mover<T, const N: usize, const LOAD: bool> {
    vectors: [*mut T; 4],
}

impl<T: Element, const N: usize, const LOAD: bool> Mover<T, N, LOAD> {
    const BYTES: usize = N * size_of::<T>();

    /// The lanes on a side of a square.
    const SIDE: usize = SQUARE_BYTES / size_of::<T>();

    #[inline(always)]
    unsafe fn affine<const WIDTH: usize>(&self, addresses: &Affine, mask: &Mask, shape: &Shape, ahead: u64) {
        let (rows, is_dense) = (Rows::new(addresses, shape), mask.covers(mask.span()));
        let (is_adjacent, is_full) =
            (rows.stride == Self::BYTES as i64, is_dense && mask.span().len() == shape.lanes());
        // The hardware follows a few long rows better by itself.
        let ahead = if rows.outer[0].0 > 1 && rows.length * Self::BYTES >= 4 * LINE { 0 } else { ahead };
        // SAFETY: only the addresses of active lanes are used.
        unsafe {
            if is_full && rows.length <= SHORT_ROW && (LOAD || rows.are_apart(Self::BYTES)) {
                return self.columns(&rows);
            } else if !(is_adjacent || (LOAD && rows.stride == 0)) {
                return self.apart(&rows, mask, is_full, ahead);
            }
            rows.for_each(
                mask,
                #[inline(always)]
                |mut lanes, mut address| {
                    if !is_dense && !mask.covers(lanes.clone()) {
                        // At the edge of an array, the active lanes of a row are still together.
                        let active = mask.span_within(lanes.clone());
                        address =
                            address.wrapping_add_signed((active.start - lanes.start) as i64 * rows.stride);
                        lanes = active;
                        if !mask.covers(lanes.clone()) {
                            return self.sparse(lanes, address, rows.stride, mask);
                        }
                    }
                    if is_adjacent {
                        self.adjacent::<WIDTH>(lanes, address, ahead)
                    } else {
                        self.broadcast(lanes, address)
                    }
                },
            );
        }
    }

    /// Moves a whole batch of short rows, a column at a time.
    #[inline(never)]
    unsafe fn columns(&self, rows: &Rows) {
        let (length, stride, (height, step)) = (rows.length, rows.stride, rows.outer[0]);
        rows.for_each_plane(|first, start| {
            for column in 0..length {
                let (mut lane, mut address) =
                    (first + column, start.wrapping_add_signed(column as i64 * stride));
                for _ in 0..height {
                    // SAFETY: every lane is active.
                    unsafe { self.lane(lane, address) };
                    (lane, address) = (lane + length, address.wrapping_add_signed(step));
                }
            }
        });
    }

    /// Moves rows whose lanes are not side by side. `is_full` says that the mask has the whole batch.
    #[inline(never)]
    unsafe fn apart(&self, rows: &Rows, mask: &Mask, is_full: bool, ahead: u64) {
        let (length, stride, (height, step)) = (rows.length, rows.stride, rows.outer[0]);
        // SAFETY: only the addresses of active lanes are used.
        unsafe {
            if LOAD && N == 1 && is_full && step == Self::BYTES as i64 {
                return rows.for_each_plane(|lane, address| {
                    self.transposed(lane, address, [length, height], stride, ahead)
                });
            }
            rows.for_each(mask, |lanes, address| {
                if !is_full && !mask.covers(lanes.clone()) {
                    return self.sparse(lanes, address, stride, mask);
                }
                let (mut lane, mut address) = (lanes.start, address);
                while lane + 4 <= lanes.end {
                    let addresses = [0, 1, 2, 3].map(|index| address.wrapping_add_signed(index * stride));
                    // Lanes that walk along their own stretches each need their next line.
                    if Self::BYTES == SQUARE_BYTES && stride.unsigned_abs() > LINE as u64 {
                        addresses
                            .into_iter()
                            .for_each(|address| prefetch(address.wrapping_add(2 * LINE as u64)));
                    } else {
                        prefetch(address.wrapping_add(ahead));
                    }
                    self.four(lane, addresses);
                    (lane, address) = (lane + 4, address.wrapping_add_signed(4 * stride));
                }
                for lane in lane..lanes.end {
                    self.lane(lane, address);
                    address = address.wrapping_add_signed(stride);
                }
            });
        }
    }

    /// Loads `height` rows of `length` lanes, where it is the lanes of a column that lie side by side.
    #[inline(always)]
    unsafe fn transposed(
        &self,
        first: usize,
        address: u64,
        [length, height]: [usize; 2],
        stride: i64,
        ahead: u64,
    ) {
        let at = |column: usize, row: usize| {
            address.wrapping_add_signed(column as i64 * stride).wrapping_add((row * Self::BYTES) as u64)
        };
        for column in 0..if ahead == 0 || stride.unsigned_abs() < LINE as u64 { 0 } else { length } {
            for row in (0..height).step_by(LINE / Self::BYTES) {
                prefetch(at(column, row).wrapping_add(ahead));
            }
        }
        // SAFETY: every lane is active, and a square lies within the rows and the columns.
        unsafe {
            let single = |column, row| self.lane(first + row * length + column, at(column, row));
            if length.min(height) < Self::SIDE {
                return (0..height).for_each(|row| (0..length).for_each(|column| single(column, row)));
            }
            // The last squares overlap those before them.
            for column in (0..length).step_by(Self::SIDE).map(|column| column.min(length - Self::SIDE)) {
                for row in (0..height).step_by(Self::SIDE).map(|row| row.min(height - Self::SIDE)) {
                    transpose::<T>(
                        |index, to| racy::load_wide::<16>(at(column + index, row), to, SQUARE_BYTES),
                        |index, from| {
                            let to = self.vectors[0].wrapping_add(first + (row + index) * length + column);
                            from.copy_to_nonoverlapping(to.cast(), SQUARE_BYTES)
                        },
                    );
                }
            }
        }
    }

    /// Moves the active ones among some lanes of a row.
    #[inline(never)]
    unsafe fn sparse(&self, lanes: Range<usize>, mut address: u64, stride: i64, mask: &Mask) {
        for lane in lanes.clone().step_by(PIECE) {
            let active = mask.window(lane, PIECE.min(lanes.end - lane));
            // SAFETY: only the addresses of active lanes are used.
            unsafe {
                if active == WHOLE_PIECE && stride == Self::BYTES as i64 {
                    self.piece::<16>(lane, address);
                } else {
                    for index in set_bits(active) {
                        self.lane(lane + index, address.wrapping_add_signed(index as i64 * stride));
                    }
                }
            }
            address = address.wrapping_add_signed(PIECE as i64 * stride);
        }
    }

    /// Moves lanes whose addresses are `base + factor · number`.
    #[inline(never)]
    unsafe fn indexed<I: Element>(&self, base: u64, factor: u64, numbers: *const [I; PIECE], mask: &Mask) {
        let address = |number: I| base.wrapping_add(number.bits().wrapping_mul(factor));
        // The step between the numbers of lanes that lie side by side.
        let step =
            (Self::BYTES as u64).checked_div(factor).filter(|step| step * factor == Self::BYTES as u64);
        for chunk in set_bits(mask.chunks()) {
            for lane in [chunk * CHUNK, chunk * CHUNK + PIECE] {
                // SAFETY: the piece is within the vector, and only the addresses of active lanes are used.
                unsafe {
                    let (piece, active) = (&*numbers.wrapping_add(lane / PIECE), mask.window(lane, PIECE));
                    if active != WHOLE_PIECE {
                        set_bits(active)
                            .for_each(|index| self.lane(lane + index, address(piece[index % PIECE])));
                    } else if step.is_some_and(|step| has_step(piece, step)) {
                        self.piece::<16>(lane, address(piece[0]));
                    } else if LOAD && has_step(piece, 0) {
                        self.broadcast(lane..lane + PIECE, address(piece[0]));
                    } else {
                        for (number, four) in piece.as_chunks().0.iter().enumerate() {
                            self.four(lane + 4 * number, four.map(address));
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
                    (self.vectors[index].wrapping_add(lane), address + (index * size_of::<T>()) as u64);
                if LOAD { value.write(racy::load(address)) } else { racy::store(address, value.read()) }
            }
        }
    }

    /// Moves four lanes, in their order.
    #[inline(always)]
    unsafe fn four(&self, first: usize, addresses: [u64; 4]) {
        // SAFETY: the caller vouches for the addresses and the lanes. In a square, each lane has one row of memory.
        unsafe {
            if Self::BYTES != SQUARE_BYTES {
                return (0..4).for_each(|lane| self.lane(first + lane, addresses[lane]));
            }
            for lane in (0..4 / N).map(|square| square * N) {
                let values = |index: usize| self.vectors[index].wrapping_add(first + lane).cast::<u8>();
                if LOAD {
                    transpose::<T>(
                        |index, to| racy::load_wide::<16>(addresses[lane + index], to, SQUARE_BYTES),
                        |index, from| from.copy_to_nonoverlapping(values(index), SQUARE_BYTES),
                    );
                } else {
                    transpose::<T>(
                        |index, to| to.copy_from_nonoverlapping(values(index), SQUARE_BYTES),
                        |index, from| racy::store_wide::<16>(addresses[lane + index], from, SQUARE_BYTES),
                    );
                }
            }
        }
    }

    /// Loads lanes, if there are any, from one address. It may overhang into lanes that are loaded later.
    #[inline(always)]
    unsafe fn broadcast(&self, lanes: Range<usize>, address: u64) {
        for index in 0..if lanes.is_empty() { 0 } else { N } {
            // SAFETY: the caller vouches for the address, and a vector has room for the overhang.
            unsafe {
                let (value, mut lane) =
                    (racy::load::<T>(address + (index * size_of::<T>()) as u64), lanes.start);
                while lane < lanes.end {
                    // Without this the compiler unrolls the loop, which short rows pay for.
                    std::hint::black_box(());
                    self.vectors[index].wrapping_add(lane).cast::<[T; PIECE]>().write([value; PIECE]);
                    lane += PIECE;
                }
            }
        }
    }

    /// Moves lanes that lie side by side.
    #[inline(always)]
    unsafe fn adjacent<const WIDTH: usize>(&self, lanes: Range<usize>, mut address: u64, ahead: u64) {
        let mut lane = lanes.start;
        // SAFETY: the caller vouches for the addresses and the lanes.
        unsafe {
            if N == 1 {
                return copy::<LOAD, WIDTH>(
                    address,
                    self.vectors[0].wrapping_add(lane).cast(),
                    lanes.len() * Self::BYTES,
                    ahead,
                );
            }
            while lane + PIECE <= lanes.end {
                for line in 0..(PIECE * Self::BYTES).div_ceil(LINE) {
                    prefetch(address.wrapping_add(ahead).wrapping_add((LINE * line) as u64));
                }
                self.piece::<WIDTH>(lane, address);
                (lane, address) = (lane + PIECE, address + (PIECE * Self::BYTES) as u64);
            }
            for lane in lane..lanes.end {
                self.lane(lane, address);
                address += Self::BYTES as u64;
            }
        }
    }

    /// Moves a whole piece whose lanes lie side by side.
    #[inline(always)]
    unsafe fn piece<const WIDTH: usize>(&self, lane: usize, address: u64) {
        let mut packed = MaybeUninit::<[[T; N]; PIECE]>::uninit();
        // SAFETY: the caller vouches for the piece's addresses and lanes. Each local is as large as its
        // copy, and wholly written before it is read.
        unsafe {
            let piece = |index: usize| self.vectors[index].wrapping_add(lane).cast::<[T; PIECE]>();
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

/// Copies bytes to or from private memory, in ever smaller parts, so that no value is split.
///
/// # Safety
///
/// Both places are valid, and the machine has registers of this width.
#[inline(always)]
unsafe fn copy<const LOAD: bool, const WIDTH: usize>(
    address: u64,
    private: *mut u8,
    bytes: usize,
    ahead: u64,
) {
    let mut done = 0;
    macro_rules! parts {
        ([$($keyword:ident $size:expr),*] [$($word:ty),*]) => {
            $($keyword bytes - done >= $size {
                let (address, private) = (address + done as u64, private.wrapping_add(done));
                prefetch(address.wrapping_add(ahead));
                // SAFETY: the part is within both places.
                unsafe {
                    match LOAD {
                        true => racy::load_wide::<WIDTH>(address, private, $size),
                        false => racy::store_wide::<WIDTH>(address, private, $size),
                    }
                }
                done += $size;
            })*
            if bytes == done {
                return;
            }
            $(if bytes - done >= size_of::<$word>() {
                let (address, private) = (address + done as u64, private.wrapping_add(done).cast::<$word>());
                // SAFETY: the part is within both places.
                unsafe {
                    match LOAD {
                        true => private.write_unaligned(racy::load(address)),
                        false => racy::store(address, private.read_unaligned()),
                    }
                }
                done += size_of::<$word>();
            })*
        };
    }
    parts!([while LINE, if 32, if 16] [u64, u32, u16, u8]);
    debug_assert_eq!(done, bytes);
}

#[inline(always)]
fn unpack<T: Copy, const N: usize>(piece: &mut [T; PIECE], packed: &[[T; N]; PIECE], index: usize) {
    for lane in 0..PIECE {
        piece[lane] = packed[lane][index];
    }
}

/// Whether each number is so much more than the one before.
#[inline(always)]
fn has_step<I: Element>(numbers: &[I; PIECE], step: u64) -> bool {
    let expected = |lane: usize| numbers[0].bits().wrapping_add(lane as u64 * step);
    // The ends rule out most pieces at once, and any that would wrap around.
    if numbers[PIECE - 1].bits() != expected(PIECE - 1) {
        return false;
    }
    let mut is_wrong = false;
    for (lane, number) in numbers.iter().enumerate() {
        is_wrong |= number.bits() != I::from_bits(expected(lane)).bits();
    }
    !is_wrong
}
