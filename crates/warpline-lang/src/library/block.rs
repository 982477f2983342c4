//! The threads of one block, which share memory and can wait for each other.
//!
//! These functions panic on the host.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use warpline_ir::Op;

use super::geometry::{self, per_axis};
use super::{atomic, instruction, only_in_kernel, warp};
use crate::data::Encoder;
use crate::lower::Place;
use crate::ty::Ty;
use crate::{Data, DeviceType, Element, device};

/// This block's number among the launch's blocks.
#[device]
pub fn index() -> usize {
    geometry::flatten(geometry::block_index(), geometry::grid_size())
}

/// This thread's number within its block, from 0 to [`threads()`].
#[device]
pub fn thread_index() -> usize {
    geometry::flatten(geometry::thread_index(), geometry::block_size())
}

/// The number of threads in a block.
#[device]
pub fn threads() -> usize {
    geometry::volume(geometry::block_size())
}

per_axis!(index, index_2d, index_3d = geometry::block_index());
per_axis!(thread_index, thread_index_2d, thread_index_3d = geometry::thread_index());
per_axis!(threads, threads_2d, threads_3d = geometry::block_size());

/// Waits for every thread of the block that has not returned, and makes their earlier writes visible.
#[device]
#[intrinsic(|lowering, _, result| instruction(lowering, Op::Barrier, &[], result))]
pub fn sync() {
    only_in_kernel("block::sync")
}

/// Memory that all the threads of a block see. It is used as a slice.
///
/// Its elements start with unspecified values. A write is visible to other threads after [`sync`].
#[derive(Debug)]
pub struct Shared<T> {
    elements: PhantomData<*mut [T]>,
}

impl<T> Deref for Shared<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        only_in_kernel("Shared")
    }
}

impl<T> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        only_in_kernel("Shared")
    }
}

// SAFETY: on a device it is a pointer to a slice, which is what its `Deref` says.
unsafe impl<T: DeviceType> DeviceType for Shared<T> {
    fn ty() -> Ty {
        <&[T]>::ty()
    }

    fn encode(&self, _: &mut Encoder) {
        only_in_kernel("Shared")
    }
}

/// `N` elements of shared memory. Each call in the source has memory of its own.
///
/// A kernel can have 48 KB in all; for more, use [`dynamic_shared`].
#[device]
#[intrinsic(|lowering, _, result| {
    let array = lowering.shared(&<[T; N]>::ty());
    lowering.read_as(array.pointer().into(), result)
})]
pub fn shared<T: Element, const N: usize>() -> Shared<T> {
    only_in_kernel("block::shared")
}

/// As many elements as fit in the bytes that the launch asked for with `shared_bytes`.
///
/// Every call gives the same memory, whatever its `T`. To hold several arrays, give each a range of it.
#[device]
#[intrinsic(|lowering, _, _| Ok(lowering.shared(&T::ty().slice()).pointer()))]
pub fn dynamic_shared<T: Element>() -> Shared<T> {
    only_in_kernel("block::dynamic_shared")
}

/// Shared memory for one value from each warp.
#[device]
#[intrinsic(|lowering, _, _| Ok(lowering.shared(&<[T; warp::MOST_IN_BLOCK]>::ty()).pointer()))]
fn warp_totals<'a, T: Data>() -> &'a mut [T; warp::MOST_IN_BLOCK] {
    only_in_kernel("block::reduce")
}

/// Reads a warp's total, which is any bits if threads have come from different calls.
#[device]
#[intrinsic(|lowering, arguments, result| {
    let mut total = lowering.load(&Place::behind(&arguments[0]));
    warp::mend_tags(lowering, result, &mut total.parts);
    Ok(total)
})]
fn read_total<T: Data + Copy>(total: &T) -> T {
    *total
}

/// Combines the totals of those of the first `count` warps that have not returned, if there are any.
/// `total` is that of this thread's warp, and need be right only in the last lane that is left of it.
#[device]
#[track_caller]
fn combine_warps<T: Data + Copy>(total: T, count: usize, combine: impl Fn(T, T) -> T) -> Option<T> {
    let (totals, mut roll) = (warp_totals::<T>(), shared::<u32, 1>());
    let (own, is_last) = (warp::index() % warp::MOST_IN_BLOCK, warp::ballot(true) >> warp::lane() == 1);
    // No warp can count on another to be there, so each clears the roll before any signs it.
    if is_last {
        totals[own] = total;
        atomic::swap(&mut roll[0], 0);
    }
    sync();
    if is_last {
        atomic::or(&mut roll[0], 1 << own);
    }
    sync();
    let (present, mut combined) = (roll[0], None);
    for (index, total) in totals.iter().enumerate().take(count) {
        if present >> index & 1 == 1 {
            let total = read_total(total);
            combined = Some(combined.map_or(total, |before| combine(before, total)));
        }
    }
    // Nobody may write for a later call until everybody has read.
    sync();
    combined
}

/// Combines one value from each thread, in the threads' order, and gives the result to all.
///
/// `combine` must be associative. Every thread of the block that has not returned must call this.
#[device]
#[track_caller]
pub fn reduce<T: Data + Copy>(value: T, combine: impl Fn(T, T) -> T) -> T {
    let total = warp::reduce(value, &combine);
    combine_warps(total, threads().div_ceil(warp::SIZE), combine).unwrap_or(total)
}

/// Combines the values of the threads up to and including this one.
///
/// `combine` must be associative. Every thread of the block that has not returned must call this.
#[device]
#[track_caller]
pub fn scan<T: Data + Copy>(value: T, combine: impl Fn(T, T) -> T) -> T {
    let own = warp::scan(value, &combine);
    combine_warps(own, warp::index(), &combine).map_or(own, |before| combine(before, own))
}

/// Combines `first` with the values of the threads before this one.
///
/// `combine` must be associative. Every thread of the block that has not returned must call this.
#[device]
#[track_caller]
pub fn exclusive_scan<T: Data + Copy>(value: T, first: T, combine: impl Fn(T, T) -> T) -> T {
    let own = warp::scan(value, &combine);
    let neighbour = warp::highest(warp::ballot(true) & ((1 << warp::lane()) - 1)) as usize;
    let in_warp = warp::shuffle(own, if neighbour < warp::SIZE { neighbour } else { warp::lane() });
    let before = combine_warps(own, warp::index(), &combine).map_or(first, |before| combine(first, before));
    if neighbour < warp::SIZE { combine(before, in_warp) } else { before }
}

/// The number of threads in which the condition holds, after waiting for them as [`sync`] does.
///
/// Every thread of the block that has not returned must call this.
#[device]
#[track_caller]
pub fn count(condition: bool) -> usize {
    let in_warp = warp::ballot(condition).count_ones();
    combine_warps(in_warp, threads().div_ceil(warp::SIZE), |a, b| a + b).unwrap_or(in_warp) as usize
}

/// Whether the condition holds in some thread. It waits as [`count`] does.
#[device]
#[track_caller]
pub fn any(condition: bool) -> bool {
    count(condition) > 0
}

/// Whether the condition holds in every thread. It waits as [`count`] does.
#[device]
#[track_caller]
pub fn all(condition: bool) -> bool {
    !any(!condition)
}
