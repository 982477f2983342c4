//! Cuts a grid into batches.

use warpline_ir::{Axis, WARP_SIZE};

use crate::Launch;
use crate::compile::Code;
use crate::lanes::{MAX_LANES, Shape};

/// The shared and local memory of a batch of several blocks stays within this, and so in the cache.
const MEMORY_BUDGET: u64 = 64 * 1024;

/// With fewer lanes than this, choosing each step costs more than doing it.
const FEW_LANES: u32 = 64;

/// The batches of a launch, numbered in the order of their blocks.
pub struct Plan {
    pub batches: u64,
    /// The grid's first axis with more than one block. A batch lies along it, so that the block's
    /// index is affine.
    pub axis: Axis,
    grid: [u32; 3],
    /// The number of batches along each axis.
    counts: [u32; 3],
    /// The shape of a batch that the grid's edge does not cut short.
    pub shape: Shape,
}

impl Plan {
    /// `None` if the launch has no threads. `workers` gives the number of host threads that may run it.
    pub fn new(code: &Code, launch: &Launch<'_>, workers: fn() -> usize) -> Option<Self> {
        let (grid, [x, y, z]) = (launch.grid, launch.block);
        if grid.contains(&0) || launch.block.contains(&0) {
            return None;
        }
        let threads = x.saturating_mul(y).saturating_mul(z);
        assert!(threads as usize <= MAX_LANES, "a block of {x} x {y} x {z} has over {MAX_LANES} threads");
        let axis = Axis::ALL.into_iter().find(|&axis| grid[axis as usize] > 1).unwrap_or(Axis::X);
        let product = |counts: [u32; 3]| {
            counts
                .into_iter()
                .try_fold(1u64, |product, count| product.checked_mul(count.into()))
                .filter(|&product| product < 1 << 63)
        };
        let total = product(grid).expect("a grid has fewer than 2^63 blocks");

        let shared = u64::from(code.static_shared_bytes) + u64::from(launch.dynamic_shared_bytes);
        let memory = shared + code.routines[0].frame_size.saturating_mul(threads.into()).min(MEMORY_BUDGET);
        let mut blocks = u64::from(MAX_LANES as u32 / threads).min(MEMORY_BUDGET / memory.max(1));
        if code.repeats && total > 1 {
            // A few blocks may be a lot of work, so leave some for every core.
            blocks = blocks.min((total / workers() as u64).max((FEW_LANES / threads).into()));
        }
        let blocks = (blocks as u32).clamp(1, grid[axis as usize]);
        let mut counts = grid;
        counts[axis as usize] = grid[axis as usize].div_ceil(blocks);
        // With warps as an axis, a thread's lane and its warp's number are both affine.
        let by_warps = threads == x && x % WARP_SIZE == 0;
        let extents = if by_warps { [WARP_SIZE, x / WARP_SIZE, 1, blocks] } else { [x, y, z, blocks] };
        Some(Self { batches: product(counts)?, axis, grid, counts, shape: Shape { extents } })
    }

    /// A batch's shape and its first block.
    pub fn batch(&self, index: u64) -> (Shape, [u32; 3]) {
        let [x, y, _] = self.counts.map(u64::from);
        let place = if index < x { [index, 0, 0] } else { [index % x, index / x % y, index / x / y] };
        let (mut shape, mut first, axis) = (self.shape, place.map(|place| place as u32), self.axis as usize);
        first[axis] *= shape.extents[3];
        shape.extents[3] = shape.extents[3].min(self.grid[axis] - first[axis]);
        (shape, first)
    }
}
