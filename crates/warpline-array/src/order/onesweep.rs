//! Sorts long rows on a GPU, by Adinets and Merrill's "Onesweep: a faster least significant digit radix
//! sort for GPUs" (2022).
//!
//! One launch counts every digit of every key. Then there is a launch for each digit, which reads and
//! writes the keys once. A block orders a tile of a row in shared memory, and learns where each digit's
//! run goes by looking back at what the row's earlier tiles have published.

use warpline_lang::atomic::UnsignedWord;
use warpline_lang::{Integer, Number, atomic, block, warp};
use warpline_macros::{DeviceType, device, kernel};
use warpline_runtime::{Grid, Result};

use super::key::{DIGIT_BITS, DIGITS, Order};
use super::memory::{Job, Memory};
use super::rank::{count, sum_before, take_place};

/// The shared memory that a block can have on every GPU.
pub(super) const SHARED_BYTES: usize = 48 << 10;

/// The top bits of a published count, which say what it is.
const STATE_BITS: u32 = 2;

/// Rows must be shorter than this for counts of 32 bits, which include the last tile's padding.
pub(super) const NARROW_LIMIT: usize = (1 << (32 - STATE_BITS)) - (1 << 16);

/// The threads in a block. Each also looks after one digit.
const THREADS: usize = DIGITS;
const WARPS: usize = THREADS / warp::SIZE;

/// The registers in which a thread holds its keys and their payload. Larger tiles write longer runs and look
/// back less often; these fill a block's shared memory.
const MOST_ITEMS: usize = 36;

/// A thread's keys where there is little work.
const FEW_ITEMS: usize = 8;

/// The keys that a thread loads at once while counting.
const COUNTED_AT_ONCE: usize = 8;

/// How many keys each thread takes.
fn items_each(item_bytes: usize, row_len: usize, rows: usize, multiprocessors: usize) -> usize {
    let most = MOST_ITEMS * size_of::<u32>() / item_bytes;
    // Small tiles cost more for each key, but spread little work wider and have less padding.
    let tile = most * THREADS;
    let is_padded = row_len.next_multiple_of(tile) > row_len + row_len / 2;
    if is_padded || rows * row_len < multiprocessors * tile { most.min(FEW_ITEMS) } else { most }
}

/// Where things are in the words through which blocks communicate, all of which start as zero.
#[derive(Clone, Copy, DeviceType)]
struct Plan {
    row_len: usize,
    /// In a row.
    tiles: u32,
    /// For each row, pass and digit, the number of keys. Before these, each pass has its count of tickets.
    totals: usize,
    /// For each tile and digit, the count that it has published.
    statuses: usize,
}

/// Does a job whose rows are shorter than [`NARROW_LIMIT`], unless `W` has 64 bits.
pub(super) fn sort<K: Integer, W: UnsignedWord>(job: Job<K, W>, order: Order) -> Result<()> {
    let (rows, has_payload, passes) = (job.rows(), job.has_payload(), size_of::<K>());
    let Job { mut keys, row_len, sorted, mut values, moved, positions } = job;
    let (device, len) = (&keys.device().clone(), keys.len());
    let multiprocessors = device.shape_hints().multiprocessors as usize;
    let payload_bytes = if has_payload { size_of::<W>() } else { 0 };
    let items = items_each(size_of::<K>().max(4) + payload_bytes, row_len, rows, multiprocessors);
    let tiles = row_len.div_ceil(items * THREADS);
    let statuses = DIGITS + rows * passes * DIGITS;
    let plan = Plan { row_len, tiles: tiles as u32, totals: DIGITS, statuses };
    let mut words = Memory::<W>::zeros(statuses + rows * tiles * DIGITS, device)?;

    // The passes alternate between two sides, and the last writes the first side.
    let spare = |side: usize| if passes > 2 - side { len } else { 0 };
    let payload = |side: usize| if has_payload { spare(side) } else { 0 };
    let key_sides = [
        if sorted.is_empty() { Memory::scratch(spare(0), device)? } else { sorted.clone() },
        Memory::scratch(spare(1), device)?,
    ];
    let value_sides = [
        if moved.is_empty() { Memory::scratch(payload(0), device)? } else { moved.clone() },
        Memory::scratch(payload(1), device)?,
    ];
    let no_positions = Memory::scratch(0, device)?;

    let (stretch, stretches) = counting_stretches(row_len, rows, multiprocessors);
    // SAFETY: there is a block for each stretch of each row, and `words` is as `plan` says.
    unsafe { count_digits(order, plan, stretch, stretches as u32, &keys, &mut words) }
        .shared_bytes(passes * DIGITS * size_of::<u32>())
        .launch(Grid::new(rows * stretches, THREADS))?;

    let staged_bytes = items * THREADS * (size_of::<K>() + payload_bytes);
    let shared_bytes = WARPS * DIGITS * size_of::<u32>() + DIGITS * size_of::<W>() + staged_bytes;
    for pass in 0..passes {
        let side = (passes - 1 - pass) % 2;
        let (mut keys_to, mut values_to, mut positions_to) = if pass == passes - 1 {
            (sorted.clone(), moved.clone(), positions.clone())
        } else {
            (key_sides[side].clone(), value_sides[side].clone(), no_positions.clone())
        };
        let (to, payload_to, positions_to) = (&mut keys_to, &mut values_to, &mut positions_to);
        // SAFETY: there is a block for each tile, with its shared memory. Each array is whole or empty,
        // and `words` holds the counts of these keys, and what the earlier passes left.
        unsafe {
            let pass = pass as u32;
            sweep(
                order,
                items,
                has_payload,
                plan,
                pass,
                &keys,
                &values,
                to,
                payload_to,
                positions_to,
                &mut words,
            )
        }
        .shared_bytes(shared_bytes)
        .launch(Grid::new(rows * tiles, THREADS))?;
        (keys, values) = (keys_to, values_to);
    }
    Ok(())
}

/// How many keys each block counts, and how many blocks a row has.
fn counting_stretches(row_len: usize, rows: usize, multiprocessors: usize) -> (usize, usize) {
    let stretch = (rows * row_len).div_ceil(multiprocessors * 16);
    let stretch = stretch.min(1 << 30).next_multiple_of(THREADS * COUNTED_AT_ONCE);
    (stretch, row_len.div_ceil(stretch))
}

/// Adds the digits of a stretch of a row to the row's totals.
///
/// # Safety
///
/// As [`sort`] launches it.
#[kernel(max_threads = THREADS as u32)]
unsafe fn count_digits<K: Integer, W: UnsignedWord>(
    #[specialize] order: Order,
    plan: Plan,
    stretch: usize,
    stretches: u32,
    keys: &[K],
    words: &mut [W],
) {
    let (thread, passes) = (block::thread_index(), (K::BITS / DIGIT_BITS) as usize);
    let row = (block::index() as u32 / stretches.max(1)) as usize;
    let start = (block::index() - row * stretches as usize) * stretch;
    let (mut at, end) = (row * plan.row_len + start, row * plan.row_len + plan.row_len.min(start + stretch));
    let counts = block::dynamic_shared::<u32>().as_mut_ptr();
    // SAFETY: `at..end` is in the row, and shared memory has counters for each pass.
    unsafe {
        let count_key = |bits: K| {
            #[unroll]
            for pass in 0..passes {
                count(counts.add(pass * DIGITS), order.digit(bits, pass as u32 * DIGIT_BITS));
            }
        };
        #[unroll]
        for pass in 0..passes {
            *counts.add(pass * DIGITS + thread) = 0;
        }
        block::sync();
        #[unroll(1)]
        while at + THREADS * COUNTED_AT_ONCE <= end {
            let mut loaded = [K::ZERO; COUNTED_AT_ONCE];
            #[unroll]
            for item in 0..COUNTED_AT_ONCE {
                loaded[item] = *keys.get_unchecked(at + thread + item * THREADS);
            }
            #[unroll]
            for item in 0..COUNTED_AT_ONCE {
                count_key(loaded[item]);
            }
            at += THREADS * COUNTED_AT_ONCE;
        }
        #[unroll(1)]
        while at + thread < end {
            count_key(*keys.get_unchecked(at + thread));
            at += THREADS;
        }
        block::sync();
        #[unroll]
        for pass in 0..passes {
            let found = *counts.add(pass * DIGITS + thread);
            if found != 0 {
                let total = plan.totals + (row * passes + pass) * DIGITS + thread;
                atomic::add(words.get_unchecked_mut(total), found.cast());
            }
        }
    }
}

/// A count as it is published in a pass: the tile's own, or if `is_running` where its run of a digit ends.
///
/// Each pass leaves only running counts behind, and the next uses other states, so nothing is cleared between
/// them. The state is in the word that it describes, so no fence is needed.
#[device]
fn status<W: UnsignedWord>(pass: u32, is_running: bool, count: W) -> W {
    let state = (2 * pass + 1 + is_running as u32).cast::<W>();
    (state << (W::BITS - STATE_BITS)) | (count & (W::MAX >> STATE_BITS))
}

/// Where a tile's run of a digit starts in the row, from the statuses before `own`.
///
/// # Safety
///
/// The tile must not be its row's first, and the blocks of those before it must have started.
#[device]
unsafe fn look_back<W: UnsignedWord>(own: *mut W, pass: u32) -> W {
    let (count_mask, mut start) = (W::MAX >> STATE_BITS, W::ZERO);
    // SAFETY: the row's first tile publishes only a running count, so the walk ends there at the latest.
    unsafe {
        let mut earlier = own.sub(DIGITS);
        loop {
            let seen = atomic::load(&*earlier);
            if seen & !count_mask == status(pass, true, W::ZERO) {
                return start + (seen & count_mask);
            }
            if seen & !count_mask == status(pass, false, W::ZERO) {
                start += seen & count_mask;
                earlier = earlier.sub(DIGITS);
            }
        }
    }
}

/// Loads `items` elements, a warp's width apart from `from`. Unless `is_full`, only `left` are there.
///
/// # Safety
///
/// Those elements must be in `source`.
#[device]
unsafe fn load<T: Integer>(
    held: &mut [T; MOST_ITEMS],
    source: &[T],
    from: usize,
    items: usize,
    is_full: bool,
    left: i32,
) {
    // SAFETY: the contract is the caller's.
    let element = |item: usize| *unsafe { source.get_unchecked(from + item * warp::SIZE) };
    if is_full {
        #[unroll]
        for item in 0..items {
            held[item] = element(item);
        }
    } else {
        #[unroll]
        for item in 0..items {
            if ((item * warp::SIZE) as i32) < left {
                held[item] = element(item);
            }
        }
    }
}

/// Moves one tile's keys, and their payload, to their places in the order of one digit.
///
/// # Safety
///
/// As [`sort`] launches it. The arrays are those of a [`Job`].
#[kernel(max_threads = THREADS as u32, min_blocks = 3)]
#[allow(clippy::too_many_arguments)]
unsafe fn sweep<K: Integer, W: UnsignedWord>(
    #[specialize] order: Order,
    #[specialize] items: usize,
    #[specialize] has_payload: bool,
    plan: Plan,
    pass: u32,
    keys: &[K],
    values: &[W],
    sorted: &mut [K],
    moved: &mut [W],
    positions: &mut [usize],
    words: &mut [W],
) {
    let (thread, shift) = (block::thread_index(), pass * DIGIT_BITS % K::BITS);
    let (tile_len, passes) = (items * THREADS, (K::BITS / DIGIT_BITS) as usize);
    let mut ticket = block::shared::<u32, 1>();
    let (mut row_sums, mut tile_sums) = (block::shared::<W, WARPS>(), block::shared::<u32, WARPS>());
    // SAFETY: the launch gave shared memory for these four arrays. Places are below the tile's length,
    // since they count its keys. Each tile of the row has a status for each digit.
    unsafe {
        let counters = block::dynamic_shared::<u32>().as_mut_ptr();
        let offsets = counters.add(WARPS * DIGITS).cast::<W>();
        let staged = offsets.add(DIGITS).cast::<K>();
        let staged_values = staged.add(tile_len).cast::<W>();
        let own_counters = counters.add(warp::index() * DIGITS);

        // Tiles go to blocks in the order in which those start, so none waits for one that is not running.
        if thread == 0 {
            ticket[0] = atomic::add(words.get_unchecked_mut(pass as usize), W::ONE).cast();
        }
        #[unroll]
        for round in 0..WARPS {
            *counters.add(round * THREADS + thread) = 0;
        }
        block::sync();
        let ticket = ticket[0];
        let row = ticket / plan.tiles.max(1);
        let tile = ticket - row * plan.tiles;
        let (row_start, tile_start) = (row as usize * plan.row_len, tile as usize * tile_len);
        let len = tile_len.min(plan.row_len - tile_start) as u32;
        let is_full = len as usize == tile_len;

        let first = warp::index() * items * warp::SIZE + warp::lane();
        let (from, left) = (row_start + tile_start + first, len as i32 - first as i32);
        let mut held = [order.last::<K>(); MOST_ITEMS];
        load(&mut held, keys, from, items, is_full, left);
        // Four digits share a register.
        let mut digits = [0u32; MOST_ITEMS / 4];
        #[unroll]
        for item in 0..items {
            let digit = order.digit(held[item], shift);
            count(own_counters, digit);
            digits[item / 4] += digit << (item % 4 * 8);
        }
        let mut payload = [W::ZERO; MOST_ITEMS];
        if has_payload && values.is_empty() {
            #[unroll]
            for item in 0..items {
                payload[item] = (tile_start + first + item * warp::SIZE).cast();
            }
        } else if has_payload {
            load(&mut payload, values, from, items, is_full, left);
        }
        block::sync();

        // The tile's count of this thread's digit is published before the slow work.
        let own_status = words.as_mut_ptr().add(plan.statuses + ticket as usize * DIGITS + thread);
        let (mut in_tile, mut in_row) = (0u32, W::ZERO);
        #[unroll]
        for other in 0..WARPS {
            in_tile += *counters.add(other * DIGITS + thread);
        }
        if tile == 0 {
            let total = plan.totals + (row as usize * passes + pass as usize) * DIGITS + thread;
            in_row = sum_before(*words.get_unchecked(total), row_sums.as_mut_ptr());
        }
        atomic::store(&mut *own_status, status(pass, tile == 0, in_row + in_tile.cast()));
        let run_start = sum_before(in_tile, tile_sums.as_mut_ptr());
        let mut place = run_start;
        #[unroll]
        for other in 0..WARPS {
            place += std::mem::replace(&mut *counters.add(other * DIGITS + thread), place);
        }
        block::sync();

        #[unroll]
        for item in 0..items {
            let place = take_place(own_counters, (digits[item / 4] >> (item % 4 * 8)) & 0xff) as usize;
            *staged.add(place) = held[item];
            if has_payload {
                *staged_values.add(place) = payload[item];
            }
        }

        if tile != 0 {
            in_row = look_back(own_status, pass);
            atomic::store(&mut *own_status, status(pass, true, in_row + in_tile.cast()));
        }
        *offsets.add(thread) = in_row.wrapping_sub(run_start.cast());
        block::sync();

        // Adjacent threads write adjacent keys of a run.
        let (sorted_row, has_keys) = (sorted.as_mut_ptr().wrapping_add(row_start), !sorted.is_empty());
        let (moved_row, is_moved) = (moved.as_mut_ptr().wrapping_add(row_start), !moved.is_empty());
        let positions_row = positions.as_mut_ptr().wrapping_add(row_start);
        let write = |place: usize| {
            let bits = *staged.add(place);
            let offset = *offsets.add(order.digit(bits, shift) as usize);
            // The totals keep it in the row, unless another thread's graph rewrote the keys since the count.
            let to = offset.wrapping_add(place.cast()).min((plan.row_len - 1).cast()).cast::<usize>();
            if !has_payload || has_keys {
                *sorted_row.add(to) = bits;
            }
            if has_payload {
                let value = *staged_values.add(place);
                if is_moved {
                    *moved_row.add(to) = value;
                } else {
                    *positions_row.add(to) = value.cast();
                }
            }
        };
        if is_full {
            #[unroll]
            for item in 0..items {
                write(item * THREADS + thread);
            }
        } else {
            let mut place = thread;
            #[unroll(1)]
            while place < len as usize {
                write(place);
                place += THREADS;
            }
        }
    }
}
