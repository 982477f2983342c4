//! Sorts rows that fit in a GPU's shared memory, in one launch.

use warpline_lang::atomic::UnsignedWord;
use warpline_lang::{Integer, block, warp};
use warpline_macros::{device, kernel};
use warpline_runtime::{Grid, Result};

use super::key::{DIGIT_BITS, DIGITS, Order};
use super::memory::Job;
use super::onesweep::SHARED_BYTES;
use super::rank::{count, sum_before, take_place};

/// The most threads in a block.
const THREADS: usize = 256;
/// The keys of each thread, where a block has many rows.
const ITEMS: usize = 4;
/// The counters that each thread scans: a warp scans as many as it has.
const SCANNED: usize = DIGITS / warp::SIZE;

/// The shared memory of [`sort_by_digits`].
fn shared_bytes(row_len: usize, key_bytes: usize, has_payload: bool, threads: usize) -> usize {
    let item_bytes = key_bytes + if has_payload { size_of::<u16>() } else { 0 };
    threads * SCANNED * size_of::<u32>() + 2 * row_len.next_multiple_of(warp::SIZE) * item_bytes
}

/// Whether [`sort`] can do a job.
pub(super) fn fits(row_len: usize, key_bytes: usize, has_payload: bool) -> bool {
    // The rest is for the kernel's static variable.
    shared_bytes(row_len, key_bytes, has_payload, THREADS) <= SHARED_BYTES - 256
}

/// Does a job that [`fits`].
pub(super) fn sort<K: Integer, W: UnsignedWord>(job: Job<K, W>, order: Order) -> Result<()> {
    let (rows, has_payload, row_len) = (job.rows(), job.has_payload(), job.row_len);
    let Job { keys, values, sorted, moved, positions, .. } = &mut { job };
    // A pass over a digit costs a key about as much as this many comparisons.
    if row_len <= (32 * size_of::<K>()).min(192) {
        let rows_each = THREADS * ITEMS / row_len;
        let (row_len, each) = (row_len as u32, rows_each * row_len);
        // SAFETY: the blocks take whole rows, and cover them. Each array is whole or empty.
        return unsafe { sort_by_counting(order, row_len, each, &*keys, &*values, sorted, moved, positions) }
            .launch(Grid::new(rows.div_ceil(rows_each), THREADS));
    }
    // Each warp adds a scan to each pass, so there are many only where the GPU would be idle otherwise.
    let is_idle = rows <= 4 * keys.device().shape_hints().multiprocessors as usize;
    let threads = (row_len / if is_idle { 2 } else { 8 }).next_power_of_two().clamp(warp::SIZE, THREADS);
    let shared_bytes = shared_bytes(row_len, size_of::<K>(), has_payload, threads);
    // SAFETY: there is a block for each row, with its shared memory. Each array is whole or empty.
    unsafe { sort_by_digits(order, has_payload, row_len as u32, &*keys, &*values, sorted, moved, positions) }
        .shared_bytes(shared_bytes)
        .launch(Grid::new(rows, threads))
}

/// Writes the payload of the key that goes from position `from` of a row to the array's element `to`.
///
/// # Safety
///
/// The arrays must be those of a [`Job`], and both places in them.
#[device]
unsafe fn write_payload<W: UnsignedWord>(
    (row_start, from): (usize, usize),
    to: usize,
    values: &[W],
    moved: &mut [W],
    positions: &mut [usize],
) {
    // SAFETY: the contract is the caller's.
    unsafe {
        if !moved.is_empty() {
            *moved.get_unchecked_mut(to) = *values.get_unchecked(row_start + from);
        } else if !positions.is_empty() {
            *positions.get_unchecked_mut(to) = from;
        }
    }
}

/// Sorts `each` elements in each block. A key's place is the number of its row's keys that come before it.
///
/// # Safety
///
/// As [`sort`] launches it.
#[kernel(max_threads = THREADS as u32)]
#[allow(clippy::too_many_arguments)]
unsafe fn sort_by_counting<K: Integer, W: UnsignedWord>(
    #[specialize] order: Order,
    row_len: u32,
    each: usize,
    keys: &[K],
    values: &[W],
    sorted: &mut [K],
    moved: &mut [W],
    positions: &mut [usize],
) {
    let (thread, start) = (block::thread_index() as u32, block::index() * each);
    let len = each.min(keys.len() - start) as u32;
    let staged = block::shared::<K, { THREADS * ITEMS }>().as_mut_ptr();
    let mut items = [K::ZERO; ITEMS];
    // SAFETY: the block has `len` elements, which are whole rows and fit in `staged`.
    unsafe {
        #[unroll]
        for item in 0..ITEMS {
            let at = thread + (item * THREADS) as u32;
            if at < len {
                items[item] = *keys.get_unchecked(start + at as usize);
            }
        }
        #[unroll]
        for item in 0..ITEMS {
            *staged.add(thread as usize + item * THREADS) = order.key(items[item]);
        }
        block::sync();
        #[unroll]
        for item in 0..ITEMS {
            let at = thread + (item * THREADS) as u32;
            if at < len {
                let (key, own) = (order.key(items[item]), at % row_len.max(1));
                let (row, mut place) = (staged.add((at - own) as usize), 0u32);
                #[unroll(4)]
                for position in 0..row_len {
                    let other = *row.add(position as usize);
                    place += ((other < key) | ((other == key) & (position < own))) as u32;
                }
                let row_start = start + (at - own) as usize;
                let to = row_start + place as usize;
                if !sorted.is_empty() {
                    *sorted.get_unchecked_mut(to) = items[item];
                }
                write_payload((row_start, own as usize), to, values, moved, positions);
            }
        }
    }
}

/// Sorts one row in each block, whose warps are a power of two, by a radix sort in shared memory.
///
/// # Safety
///
/// As [`sort`] launches it.
#[kernel(max_threads = THREADS as u32)]
#[allow(clippy::too_many_arguments)]
unsafe fn sort_by_digits<K: Integer, W: UnsignedWord>(
    #[specialize] order: Order,
    #[specialize] has_payload: bool,
    row_len: u32,
    keys: &[K],
    values: &[W],
    sorted: &mut [K],
    moved: &mut [W],
    positions: &mut [usize],
) {
    const LANES: u32 = warp::SIZE as u32;
    let (thread, threads) = (block::thread_index() as u32, block::threads() as u32);
    let (row_start, groups) = (block::index() * row_len as usize, row_len.div_ceil(LANES));
    let (padded, warp_bits) = ((groups * LANES) as usize, (threads / LANES).trailing_zeros());
    // This warp's stretch, in groups of one key for each lane.
    let (first, end) = ((thread / LANES * groups) >> warp_bits, ((thread / LANES + 1) * groups) >> warp_bits);
    let warp_totals = block::shared::<u32, { THREADS / warp::SIZE }>().as_mut_ptr();
    // SAFETY: the launch gave shared memory for the counters, and for two copies of the padded row with
    // its positions. Places are below `padded`, since they count that many keys, and the padding stays last.
    unsafe {
        let counters = block::dynamic_shared::<u32>().as_mut_ptr();
        let own_counters = counters.add(warp::index() * DIGITS);
        let staged = counters.add(threads as usize * SCANNED).cast::<K>();
        let origins = staged.add(2 * padded).cast::<u16>();
        #[unroll(4)]
        for group in first..end {
            let at = group * LANES + thread % LANES;
            *staged.add(at as usize) =
                if at < row_len { *keys.get_unchecked(row_start + at as usize) } else { order.last() };
            if has_payload {
                *origins.add(at as usize) = at as u16;
            }
        }
        let (mut from, mut to) = (0, padded);
        #[unroll(1)]
        for pass in 0..K::BITS / DIGIT_BITS {
            let shift = pass * DIGIT_BITS;
            #[unroll]
            for round in 0..SCANNED {
                *own_counters.add(round * warp::SIZE + warp::lane()) = 0;
            }
            warp::sync();
            #[unroll(4)]
            for group in first..end {
                let at = from + (group * LANES + thread % LANES) as usize;
                count(own_counters, order.digit(*staged.add(at), shift));
            }
            block::sync();

            // The scan runs over digits, and within each over warps.
            let counter = |step: usize| {
                let entry = thread * SCANNED as u32 + step as u32;
                let (digit, owner) = (entry >> warp_bits, entry & ((1 << warp_bits) - 1));
                counters.add((owner * DIGITS as u32 + digit) as usize)
            };
            let (mut before, mut total) = ([0u32; SCANNED], 0u32);
            #[unroll]
            for step in 0..SCANNED {
                before[step] = total;
                total += *counter(step);
            }
            let start = sum_before(total, warp_totals);
            #[unroll]
            for step in 0..SCANNED {
                *counter(step) = start + before[step];
            }
            block::sync();

            #[unroll(1)]
            for group in first..end {
                let at = from + (group * LANES + thread % LANES) as usize;
                let bits = *staged.add(at);
                let place = to + take_place(own_counters, order.digit(bits, shift)) as usize;
                *staged.add(place) = bits;
                if has_payload {
                    *origins.add(place) = *origins.add(at);
                }
            }
            block::sync();
            (from, to) = (to, from);
        }
        let mut at = thread as usize;
        #[unroll(1)]
        while at < row_len as usize {
            if !sorted.is_empty() {
                *sorted.get_unchecked_mut(row_start + at) = *staged.add(from + at);
            }
            if has_payload {
                let origin = *origins.add(from + at) as usize;
                write_payload((row_start, origin), row_start + at, values, moved, positions);
            }
            at += threads as usize;
        }
    }
}
