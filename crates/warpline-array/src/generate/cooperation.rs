//! How threads combine their totals, in the kernel language.
//!
//! A total's type is known only when its kernel is generated. The language passes a closure along whatever its
//! type, so that is what a total `A` is declared as. Each function combines in the threads' order, and in a way
//! that depends on nothing but their number, so results have the same bits from run to run.

#![allow(dead_code, reason = "only the functions' twins are used")]

use warpline_ir::{ShuffleMode, Type};
use warpline_lang::definition::Callee;
use warpline_lang::lower::{Lowered, Lowering, Value};
use warpline_lang::{atomic, block, grid, warp};
use warpline_macros::device;

use crate::strategy::SCAN_THREADS;

const WARP: u32 = warp::SIZE as u32;
const SCAN_WARPS: u32 = SCAN_THREADS as u32 / WARP;

/// The totals that [`look_back`] keeps in shared memory.
pub(super) const LOOK_BACK_TOTALS: usize = 2 * SCAN_WARPS as usize;

type Total = fn();
type Combine = fn(Total, Total) -> Total;
type Get = fn(u32) -> Total;
type Put = fn(u32, Total);

fn shuffle(lowering: &mut Lowering, mode: ShuffleMode, arguments: &[Value]) -> Lowered<Value> {
    let lanes = lowering.builder.constant(Type::I32, u32::MAX.into());
    Ok(lowering.shuffle(mode, lanes, &arguments[0], arguments[1].part()))
}

#[device]
#[intrinsic(|lowering, arguments, _| shuffle(lowering, ShuffleMode::Index, arguments))]
fn from_lane<A: Copy + Fn()>(total: A, _lane: u32) -> A {
    total
}

#[device]
#[intrinsic(|lowering, arguments, _| shuffle(lowering, ShuffleMode::Up, arguments))]
fn from_below<A: Copy + Fn()>(total: A, _distance: u32) -> A {
    total
}

#[device]
#[intrinsic(|lowering, arguments, _| shuffle(lowering, ShuffleMode::Xor, arguments))]
fn from_partner<A: Copy + Fn()>(total: A, _bits: u32) -> A {
    total
}

/// Combines the totals of each `lanes` consecutive threads, a power of two, and gives the result to them all.
/// The shared memory has a total for each warp.
///
/// It runs once for a row, so it is written to be quick to compile: rolled loops, and two rounds through one tree.
#[device]
fn along<A: Copy + Fn(), C: Fn(A, A) -> A, G: Fn(u32) -> A, P: Fn(u32, A)>(
    mut total: A,
    mut lanes: u32,
    combine: C,
    get: G,
    put: P,
) -> A {
    let thread = block::thread_index() as u32;
    #[unroll(1)]
    loop {
        let mut distance = 1;
        #[unroll(1)]
        while distance < lanes.min(WARP) {
            let (other, is_first) = (from_partner(total, distance), thread & distance == 0);
            total = combine(if is_first { total } else { other }, if is_first { other } else { total });
            distance *= 2;
        }
        if lanes <= WARP {
            return total;
        }
        lanes /= WARP;
        if thread.is_multiple_of(WARP) {
            put(thread / WARP, total);
        }
        block::sync();
        total = get((thread / WARP) & !(lanes - 1) | thread & (lanes - 1));
        block::sync();
    }
}

pub(super) fn along_callee() -> Callee {
    Callee::of(along::twin::<Total, Combine, Get, Put>)
}

/// Combines the totals of the `lanes` threads that are `slots` apart, and gives the result to them all. The
/// shared memory has a total for each thread.
#[device]
fn across<A: Copy + Fn(), C: Fn(A, A) -> A, G: Fn(u32) -> A, P: Fn(u32, A)>(
    mut total: A,
    [lane, lanes, slots]: [u32; 3],
    combine: C,
    get: G,
    put: P,
) -> A {
    let (thread, mut distance) = (block::thread_index() as u32, 1);
    if lanes == 1 {
        return total;
    }
    put(thread, total);
    block::sync();
    #[unroll(1)]
    while distance < lanes {
        if lane & (2 * distance - 1) == 0 && lane + distance < lanes {
            total = combine(total, get(thread + distance * slots));
            put(thread, total);
        }
        block::sync();
        distance *= 2;
    }
    total = get(thread - lane * slots);
    block::sync();
    total
}

pub(super) fn across_callee() -> Callee {
    Callee::of(across::twin::<Total, Combine, Get, Put>)
}

/// Counts this block as one of the `splits` that share some rows, and tells all its threads whether it is the
/// last. That one then sees what the others wrote before they were counted.
///
/// # Safety
///
/// The counter must be valid, and start as zero.
#[device]
unsafe fn arrive(counter: *mut u32, splits: u32) -> bool {
    let mut is_last = block::shared::<bool, 1>();
    block::sync();
    if block::thread_index() == 0 {
        atomic::fence();
        // SAFETY: the caller vouches for it.
        is_last[0] = atomic::add(unsafe { &mut *counter }, 1) == splits - 1;
        atomic::fence();
    }
    block::sync();
    is_last[0]
}

pub(super) fn arrive_callee() -> Callee {
    Callee::of(arrive::twin)
}

/// Combines this lane's total with those of up to `span` lanes before it.
#[device]
fn scan_warp<A: Copy + Fn(), C: Copy + Fn(A, A) -> A>(mut total: A, span: u32, combine: C) -> A {
    let span = span.min(block::thread_index() as u32 % WARP);
    #[unroll]
    for step in 0..WARP.ilog2() {
        let before = from_below(total, 1 << step);
        if span >= 1 << step {
            total = combine(before, total);
        }
    }
    total
}

/// The running total before this lane, and that after the whole warp, when `carry` comes before them all. The row
/// that this lane ends in goes back over `span` others.
#[device]
fn scan_cell<A: Copy + Fn(), C: Copy + Fn(A, A) -> A>(total: A, carry: A, span: u32, combine: C) -> (A, A) {
    let (lane, mut through) = (block::thread_index() as u32 % WARP, scan_warp(total, span, combine));
    if span > lane {
        through = combine(carry, through);
    }
    let before = from_below(through, 1);
    (if lane == 0 { carry } else { before }, from_lane(through, WARP - 1))
}

pub(super) fn scan_cell_callee() -> Callee {
    Callee::of(scan_cell::twin::<Total, Combine>)
}

/// The running total before this warp, over this block and those before it. `span` takes the number of a warp
/// in the grid, and gives over how many before it goes the row that it ends in.
///
/// Blocks publish their totals as the leaves of a tree with 32 children to a node, and the last block under a
/// node publishes that too. What comes before a block is then at most 31 nodes on each level, which one warp
/// each waits for. Unlike a look-back along a chain (Merrill and Garland, "Single-pass parallel prefix scan with
/// decoupled look-back"), no node waits for more than its own children, and the order of the combinations does
/// not depend on timing. Like it, this relies on blocks being started in order.
#[device]
#[allow(clippy::too_many_arguments)]
fn look_back<A, C, S, G, P, W, U>(
    total: A,
    identity: A,
    combine: C,
    span: S,
    get: G,
    put: P,
    wait: W,
    publish: U,
) -> A
where
    A: Copy + Fn(),
    C: Copy + Fn(A, A) -> A,
    S: Fn(u32) -> u32,
    G: Fn(u32) -> A,
    P: Fn(u32, A),
    W: Fn(u32) -> A,
    U: Fn(u32, A),
{
    let (lane, warp) = (block::thread_index() as u32 % WARP, block::thread_index() as u32 / WARP);
    let (this_block, is_publisher) = (block::index() as u32, warp == SCAN_WARPS - 1);
    if lane == 0 {
        put(warp, total);
    }
    block::sync();
    let totals = if lane < SCAN_WARPS { get(lane) } else { identity };
    let warps = scan_warp(totals, span(this_block * SCAN_WARPS + lane), combine);
    let (mut own, within) = (from_lane(warps, SCAN_WARPS - 1), from_lane(warps, warp.wrapping_sub(1) % WARP));

    // The last warp publishes up to this block's end. Each other reads up to its start, on the level of its number.
    let end = this_block + is_publisher as u32;
    let blocks_back = span((end * SCAN_WARPS).wrapping_sub(1)) / SCAN_WARPS;
    let (mut node, mut start, mut count, mut level) = (this_block, 0, grid::blocks() as u32, 0);
    #[unroll(1)]
    loop {
        let siblings = node % WARP;
        if is_publisher && lane == 0 {
            publish(start + node, own);
        }
        if is_publisher && siblings < WARP - 1 {
            break;
        }
        if is_publisher || level == warp {
            let (mut part, sibling) =
                (if is_publisher && lane == siblings { own } else { identity }, node - siblings + lane);
            if siblings > 0 {
                if lane < siblings && end - ((sibling + 1) << (WARP.ilog2() * level)) <= blocks_back {
                    part = wait(start + sibling);
                }
                part = from_lane(scan_warp(part, WARP, combine), WARP - 1);
            }
            own = part;
            if !is_publisher {
                break;
            }
        }
        (node, start, count, level) = (node / WARP, start + count, count / WARP, level + 1);
    }
    if lane == 0 {
        put(SCAN_WARPS + warp, own);
    }
    block::sync();
    let mut before = if warp == 0 { identity } else { within };
    if warp == 0 || span(this_block * SCAN_WARPS + warp - 1) >= warp {
        #[unroll(1)]
        for level in 0..(u32::BITS - this_block.leading_zeros()).div_ceil(WARP.ilog2()) {
            before = combine(get(SCAN_WARPS + level), before);
        }
    }
    before
}

pub(super) fn look_back_callee() -> Callee {
    Callee::of(look_back::twin::<Total, Combine, fn(u32) -> u32, Get, Put, Get, Put>)
}

/// For four cells at once, each with a byte of `counts`: how many points the lanes before this one have chosen,
/// and how many the whole warp has. No byte's sum may pass 255.
#[device]
fn rank(counts: u32) -> [u32; 2] {
    let (lane, mut through) = (block::thread_index() % WARP as usize, counts);
    #[unroll]
    for step in 0..WARP.ilog2() {
        let before = warp::shuffle_up(through, 1 << step);
        if lane >= 1 << step {
            through += before;
        }
    }
    [through - counts, warp::shuffle(through, WARP as usize - 1)]
}

pub(super) fn rank_callee() -> Callee {
    Callee::of(rank::twin)
}

/// Writes a word together with a flag, so that a reader needs no fence.
///
/// # Safety
///
/// The entry must be valid.
#[device]
unsafe fn publish_word(entry: *mut u64, word: u32) {
    // SAFETY: the caller vouches for it.
    atomic::store(unsafe { &mut *entry }, 1 << 32 | word as u64);
}

/// # Safety
///
/// The entry must be valid, and zero until it is published.
#[device]
unsafe fn wait_for_word(entry: *mut u64) -> u32 {
    loop {
        // SAFETY: the caller vouches for it.
        let seen = atomic::load(unsafe { &*entry });
        if seen >> 32 != 0 {
            return seen as u32;
        }
    }
}

/// The `wait` and `publish` of [`look_back`], for totals like this one, in scratch memory.
pub(super) fn board(scratch: &Value, model: &Value) -> [Value; 2] {
    fn entries(lowering: &mut Lowering, scratch: &Value, node: &Value, words: usize) -> Vec<Value> {
        let builder = &mut lowering.builder;
        let node = builder.resize(node.part(), Type::I64, false);
        let bytes =
            builder.binary_constant(warpline_ir::BinaryOp::Mul, node, (words * size_of::<u64>()) as u64);
        let (first, ty) = (builder.offset(scratch.part(), bytes), warpline_lang::ty::Ty::INDEX.pointer());
        (0..words)
            .map(|word| {
                Value::single(ty.clone(), builder.offset_constant(first, (word * size_of::<u64>()) as u64))
            })
            .collect()
    }
    let captures = [scratch.clone(), model.clone()];
    let wait = Value::generated_closure(&captures, |lowering, captures, arguments| {
        let (count, mut words) = (lowering.split_into_words(&captures[1]).len(), Vec::new());
        for entry in entries(lowering, &captures[0], &arguments[0], count) {
            words.push(lowering.call(Callee::of(wait_for_word::twin), &[entry])?.part());
        }
        Ok(lowering.join_words(&captures[1], &words))
    });
    let publish = Value::generated_closure(&captures, |lowering, captures, arguments| {
        let words = lowering.split_into_words(&arguments[1]);
        for (entry, word) in
            entries(lowering, &captures[0], &arguments[0], words.len()).into_iter().zip(words)
        {
            lowering.call(
                Callee::of(publish_word::twin),
                &[entry, Value::single(warpline_lang::ty::Scalar::U32, word)],
            )?;
        }
        Ok(Value::unit())
    });
    [wait, publish]
}
