//! The kernels around a fused expression, and how many blocks each is given.
//!
//! They get the expression as two closures of a position: `packet` for the `width` adjacent elements
//! that start there, and `single` for one. Positions have the type `I`, which is 32 bits if that will do.

use warpline_lang::definition::Callee;
use warpline_lang::{Element, Integer, Number, atomic, block, grid};
use warpline_macros::device;
use warpline_runtime::Device;

/// The threads in a block.
pub(crate) const BLOCK: usize = 256;

/// The bytes of a GPU's widest load.
const PACKET_BYTES: usize = 16;

/// Where the blocks' results start in a reduction's scratch memory, after the count of finished blocks.
const PARTIALS_OFFSET: usize = 256;

/// The most values that a thread combines one after another, in a reduction of up to 2^36 packets.
const LONGEST_RUN: usize = 1024;

/// What the strategies need to know of a device.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Machine {
    /// The lane engine vectorises across threads, so it wants one element in each.
    Cpu,
    Gpu {
        multiprocessors: usize,
    },
}

impl Machine {
    /// A GPU for when only the code matters, which is the same for all.
    pub const ANY_GPU: Self = Self::Gpu { multiprocessors: 1 };

    pub fn of(device: &Device) -> Self {
        let hints = device.shape_hints();
        if hints.is_cpu { Self::Cpu } else { Self::Gpu { multiprocessors: hints.multiprocessors as usize } }
    }

    /// How many elements of this size fill the widest load. It is a power of two.
    pub(crate) fn packet_width(self, size: usize) -> usize {
        if matches!(self, Self::Cpu) { 1 } else { (PACKET_BYTES >> size.next_power_of_two().ilog2()).max(1) }
    }

    /// The blocks for a reduction, and how many tiles each takes. The result's bits depend on these,
    /// so they follow from the length and the kind of device alone.
    pub(crate) fn reduce_blocks(self, len: usize, width: usize) -> (usize, usize) {
        // Several waves of blocks, so that a slow multiprocessor holds up only a small part. On the
        // CPU, a block's final combination costs as much as many tiles.
        let (most_blocks, fewest_tiles) = match self {
            Self::Cpu => (1 << 16, 256),
            Self::Gpu { multiprocessors } => (multiprocessors * 8, 4),
        };
        let tiles = len / (BLOCK * width);
        // Rounding errors grow with what one thread adds up in a row: its tiles, and at last the blocks' results.
        let most_tiles = (tiles / BLOCK).isqrt().max(LONGEST_RUN);
        let each = tiles.div_ceil(most_blocks).clamp(fewest_tiles, most_tiles);
        (tiles.div_ceil(each).max(1), each)
    }
}

/// The scratch memory for a reduction of elements of this size. One block needs none.
pub(crate) fn reduce_scratch_bytes(blocks: usize, size: usize) -> usize {
    if blocks > 1 { PARTIALS_OFFSET + blocks * size } else { 0 }
}

/// One thread for each packet, and one for each element after the last packet.
pub(crate) fn store_blocks(len: usize, width: usize) -> usize {
    (len / width + len % width).div_ceil(BLOCK)
}

pub(crate) fn store_callee(is_wide: bool) -> Callee {
    if is_wide {
        Callee::of(store::twin::<u64, fn(u64), fn(u64)>)
    } else {
        Callee::of(store::twin::<u32, fn(u32), fn(u32)>)
    }
}

#[device]
#[allow(dead_code)]
fn store<I: Integer, P: Fn(I), S: Fn(I)>(len: I, width: I, packet: P, single: S) {
    let thread = block::index().cast::<I>() * BLOCK.cast() + block::thread_index().cast();
    let packets = len / width;
    if thread < packets {
        packet(thread * width);
    } else if thread - packets < len % width {
        single(packets * width + (thread - packets));
    }
}

/// An associative and commutative operation on `T`.
#[device]
pub(crate) trait Combine<T>: Sized {
    fn combine(left: T, right: T) -> T;
}

/// A [`Combine`], with the kernels that reduce by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reducer {
    pub(crate) combine: Callee,
    /// For narrow and for wide positions.
    pub(crate) kernels: [Callee; 2],
}

impl Reducer {
    pub fn of<T: Element, C: Combine<T>>() -> Self {
        type Source<I, T> = fn(I) -> T;
        Self {
            combine: Callee::of(C::combine__needs_device_attribute),
            kernels: [
                Callee::of(reduce::twin::<u32, T, C, Source<u32, T>, Source<u32, T>>),
                Callee::of(reduce::twin::<u64, T, C, Source<u64, T>, Source<u64, T>>),
            ],
        }
    }
}

/// Each block reduces a stretch of whole tiles. The block that finishes last then combines the
/// blocks' results, always in the same order, so one launch gives the same bits every time.
///
/// # Safety
///
/// If there are several blocks, `scratch` must be zero, with room for one `T` from each after
/// [`PARTIALS_OFFSET`]. `output` must have room for a `T`.
#[device]
#[allow(dead_code, clippy::too_many_arguments)]
unsafe fn reduce<I: Integer, T: Element, C: Combine<T>, P: Fn(I) -> T, S: Fn(I) -> T>(
    len: I,
    width: I,
    tiles_each: I,
    packet: P,
    single: S,
    identity: T,
    scratch: *mut u8,
    output: *mut T,
) {
    let (thread, threads) = (block::thread_index().cast::<I>(), BLOCK.cast::<I>());
    let (this_block, blocks) = (block::index().cast::<I>(), grid::blocks().cast::<I>());
    let tile = threads * width;
    let tiles = len / tile;

    let mut total = identity;
    let mut position = this_block * tiles_each * tile + thread * width;
    let end = ((this_block + I::ONE) * tiles_each).min(tiles) * tile;
    #[unroll(1)]
    while position < end {
        total = C::combine(total, packet(position));
        position += tile;
    }
    let mut position = tiles * tile + this_block * threads + thread;
    #[unroll(1)]
    while position < len {
        total = C::combine(total, single(position));
        position += blocks * threads;
    }

    let (mut totals, mut is_last) = (block::shared::<T, BLOCK>(), block::shared::<bool, 1>());
    let (thread, mut is_final) = (block::thread_index() % BLOCK, blocks == I::ONE);
    // What follows runs once for each block, so it is written to be quick to compile: rolled loops, and
    // two rounds through one copy of the tree.
    #[unroll(1)]
    loop {
        let mut half = BLOCK / 2;
        #[unroll(1)]
        while half > 0 {
            totals[thread] = total;
            block::sync();
            total = C::combine(total, totals[(thread ^ half) % BLOCK]);
            block::sync();
            half /= 2;
        }
        // SAFETY: the caller vouches for the memory.
        unsafe {
            if is_final {
                if thread == 0 {
                    *output = total;
                }
                return;
            }
            let partials = scratch.add(PARTIALS_OFFSET).cast::<T>();
            if thread == 0 {
                *partials.add(block::index()) = total;
                atomic::fence();
                is_last[0] = atomic::add(&mut *scratch.cast::<u32>(), 1) as usize == grid::blocks() - 1;
                atomic::fence();
            }
            block::sync();
            if !is_last[0] {
                return;
            }
            (total, is_final) = (identity, true);
            #[unroll(1)]
            for other in (thread..grid::blocks()).step_by(BLOCK) {
                total = C::combine(total, *partials.add(other));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_sum_stays_accurate_on_any_machine() {
        let in_a_row = |term: f32, count: usize| (0..count).fold(0.0, |sum, _| sum + term);
        for machine in
            [Machine::Cpu, Machine::Gpu { multiprocessors: 2 }, Machine::Gpu { multiprocessors: 132 }]
        {
            for len in [1 << 24, 1 << 30, 1 << 36] {
                // One thread's additions, for equal elements. The trees between them are exact.
                let (blocks, tiles) = machine.reduce_blocks(len, 1);
                let rounds = blocks.div_ceil(BLOCK);
                let mean = f64::from(in_a_row(in_a_row(0.1, tiles), rounds)) / (tiles * rounds) as f64;
                assert!((mean / 0.1 - 1.0).abs() < 3e-5, "{mean} for {len} on {machine:?}");
                assert!(blocks * tiles * BLOCK >= len);
            }
        }
    }
}
