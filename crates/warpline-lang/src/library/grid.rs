//! All the threads of a launch.
//!
//! Axes are in the order of an array's: the last varies fastest across a warp, so `a[[i, j]]` with
//! `let [i, j] = grid::index_2d()` reads adjacent elements. These functions panic on the host.

use warpline_ir::Space;

use super::geometry::{self, per_axis};
use super::{atomic, block, only_in_kernel};
use crate::device;
use crate::lower::Value;

/// This thread's number among all of the launch's, from 0 to [`threads()`].
///
/// A launch is rounded up to whole blocks, so check the number against the length of your data.
#[device]
pub fn index() -> usize {
    block::index() * block::threads() + block::thread_index()
}

/// The number of threads in the launch: the step of a grid-stride loop.
#[device]
pub fn threads() -> usize {
    blocks() * block::threads()
}

/// The number of blocks in the launch.
#[device]
pub fn blocks() -> usize {
    geometry::volume(geometry::grid_size())
}

/// `blocks * block_size + offsets`, along each axis.
#[device]
fn in_threads([z, y, x]: [usize; 3], offsets: [usize; 3]) -> [usize; 3] {
    let ([depth, height, width], [k, j, i]) = (geometry::block_size(), offsets);
    [z * depth + k, y * height + j, x * width + i]
}

per_axis!(index, index_2d, index_3d = in_threads(geometry::block_index(), geometry::thread_index()));
per_axis!(threads, threads_2d, threads_3d = in_threads(geometry::grid_size(), [0; 3]));
per_axis!(blocks, blocks_2d, blocks_3d = geometry::grid_size());

/// The bit of [`arrivals`] which says that some block has ended.
const DEPARTED: usize = 1 << 63;

/// How many times a block has reached [`sync`] in this launch, and [`DEPARTED`].
#[device]
#[intrinsic(|lowering, _, result| {
    lowering.uses_grid_barrier = true;
    Ok(Value::single(result.clone(), lowering.builder.generic(Space::Global, lowering.context.barrier)))
})]
fn arrivals() -> &'static mut usize {
    only_in_kernel("grid::sync")
}

/// Waits for every thread of the launch, and makes their earlier writes visible.
///
/// Every thread must call it, the same number of times. A kernel that uses it is launched
/// cooperatively, so all its blocks must fit on the device at once. It takes a word of shared memory.
///
/// # Panics
///
/// If a block, or its first thread, returns instead. The others would otherwise wait for ever, or not at all.
#[device]
#[track_caller]
pub fn sync() {
    // The first thread waits for the block, and the others check that it was there to do so.
    let mut has_waited = block::shared::<u32, 1>();
    block::sync();
    atomic::store(&mut has_waited[0], 0);
    block::sync();
    if block::thread_index() == 0 {
        has_waited[0] = 1;
        atomic::fence();
        let mut seen = atomic::add(arrivals(), 1) + 1;
        let everyone = (seen & !DEPARTED).next_multiple_of(blocks());
        // A block that ends after this barrier does so when the count is complete.
        while seen & !DEPARTED < everyone {
            assert!(seen < DEPARTED, "another block returned without reaching this `grid::sync`");
            seen = atomic::load(arrivals());
        }
        atomic::fence();
    }
    block::sync();
    assert!(has_waited[0] == 1, "this block's first thread returned without reaching this `grid::sync`");
}

/// What each thread does last in a kernel that has a [`sync`].
#[device]
#[allow(dead_code, reason = "only its twin is called")]
pub(crate) fn depart() {
    if block::thread_index() == 0 {
        atomic::or(arrivals(), DEPARTED);
    }
}
