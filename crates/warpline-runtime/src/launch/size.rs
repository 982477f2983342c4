//! The size of a launch: as the user gives it, and as the grid and block that a device takes.
//!
//! Users write axes in row-major order, so that the last varies fastest. Here they are x, y, z.

use warpline_ir::WARP_SIZE;
use warpline_lang::data::{DeviceType, Encoder};
use warpline_lang::lower::Value;
use warpline_lang::ty::{Role, Ty};
use warpline_macros::device;

use crate::Result;
use crate::compile::Compiled;
use crate::device::Capacity;

/// The block sizes to choose from. Of those with the best occupancy, the first is taken.
const BLOCK_SIZES: [u32; 6] = [256, 512, 128, 1024, 64, 32];

mod sealed {
    pub trait Extent: super::DeviceType {
        /// The sizes in x, y and z, and how many of them were given.
        fn axes(self) -> ([usize; 3], usize);
    }

    pub trait LaunchSize: super::DeviceType {
        fn into_request(self) -> super::Request;
    }
}

/// A size in one, two or three dimensions: `usize`, `[usize; 2]` or `[usize; 3]`.
///
/// The last axis varies fastest across a warp, as it does in an array's memory.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a size in one, two or three dimensions",
    note = "give a `usize`, a `[usize; 2]` or a `[usize; 3]`"
)]
pub trait Extent: sealed::Extent {}

/// What [`Launch::launch`](crate::Launch::launch) takes: an [`Extent`] of threads, or a [`Grid`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the size of a launch",
    note = "give a count of threads as a `usize`, a `[usize; 2]` or a `[usize; 3]`, or `Grid::new(blocks, threads)`"
)]
pub trait LaunchSize: sealed::LaunchSize {}

macro_rules! extents {
    ($($ty:ty: $pattern:pat => $axes:expr;)*) => {$(
        impl sealed::Extent for $ty {
            fn axes(self) -> ([usize; 3], usize) {
                let $pattern = self;
                $axes
            }
        }

        impl sealed::LaunchSize for $ty {
            fn into_request(self) -> Request {
                let (counts, rank) = sealed::Extent::axes(self);
                Request::Threads { counts, rank }
            }
        }

        impl Extent for $ty {}
        impl LaunchSize for $ty {}
    )*};
}

extents! {
    usize: x => ([x, 1, 1], 1);
    [usize; 2]: [y, x] => ([x, y, 1], 2);
    [usize; 3]: [z, y, x] => ([x, y, z], 3);
}

/// A launch whose blocks have a size that you choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    blocks: [usize; 3],
    threads: [usize; 3],
    rank: usize,
}

/// The words of a [`Grid`] on a device. Any other size has one for each axis.
pub(super) const MOST_WORDS: usize = 7;

// SAFETY: the description lists the fields.
unsafe impl DeviceType for Grid {
    fn ty() -> Ty {
        let axes = <[usize; 3]>::ty();
        Ty::record(Role::Struct("Grid"), [("blocks", axes.clone()), ("threads", axes), ("rank", usize::ty())])
    }

    fn encode(&self, encoder: &mut Encoder) {
        (self.blocks, self.threads, self.rank).encode(encoder);
    }
}

#[device(crate = crate)]
impl Grid {
    /// This many blocks, with this many threads in each. If one has fewer axes, those are the last ones.
    #[intrinsic(|lowering, extents, result| {
        let (one, rank) = (lowering.index(1).part(), extents[0].parts.len().max(extents[1].parts.len()));
        let axes = extents.iter().flat_map(|extent| extent.parts.iter().rev().copied().chain([one; 2]).take(3));
        Ok(Value { ty: result.clone(), parts: axes.chain([lowering.index(rank).part()]).collect() })
    })]
    pub fn new(blocks: impl Extent, threads: impl Extent) -> Self {
        let ((blocks, grid_rank), (threads, block_rank)) = (blocks.axes(), threads.axes());
        Self { blocks, threads, rank: grid_rank.max(block_rank) }
    }

    /// The blocks, and the threads in each, in x, y and z.
    #[cfg(feature = "ptx")]
    pub(crate) fn extents(self) -> ([usize; 3], [usize; 3]) {
        (self.blocks, self.threads)
    }
}

impl sealed::LaunchSize for Grid {
    fn into_request(self) -> Request {
        Request::Grid(self)
    }
}

impl LaunchSize for Grid {}

#[derive(Clone, Copy)]
pub enum Request {
    Threads { counts: [usize; 3], rank: usize },
    Grid(Grid),
}

impl Request {
    /// The request for a [`LaunchSize`] that a device has sent.
    pub(super) fn from_words(words: &[u64]) -> Self {
        use sealed::LaunchSize as _;
        let word = |index: usize| words[index] as usize;
        match words.len() {
            1 => word(0).into_request(),
            2 => [0, 1].map(word).into_request(),
            3 => [0, 1, 2].map(word).into_request(),
            _ => {
                Self::Grid(Grid { blocks: [0, 1, 2].map(word), threads: [3, 4, 5].map(word), rank: word(6) })
            }
        }
    }

    pub(super) fn rank(&self) -> usize {
        match *self {
            Self::Threads { rank, .. } | Self::Grid(Grid { rank, .. }) => rank,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Threads { counts, .. } => counts.contains(&0),
            Self::Grid(grid) => grid.blocks.contains(&0) || grid.threads.contains(&0),
        }
    }

    pub(super) fn geometry(&self, kernel: &Compiled, shared_bytes: usize) -> Result<Geometry> {
        let narrow_shared = u32::try_from(shared_bytes).ok();
        let (grid, block, asked) = match *self {
            Self::Grid(Grid { blocks, threads, .. }) => (blocks, threads, None),
            Self::Threads { counts, .. } => {
                let threads = best_block_size(kernel, narrow_shared.unwrap_or(u32::MAX))?;
                let block = shape_block(
                    counts,
                    threads as usize,
                    kernel.max_threads() as usize,
                    kernel.device().capacity(),
                );
                (std::array::from_fn(|axis| counts[axis].div_ceil(block[axis])), block, Some(counts))
            }
        };
        let narrow =
            |[x, y, z]: [usize; 3]| Some([x.try_into().ok()?, y.try_into().ok()?, z.try_into().ok()?]);
        let (Some(narrow_grid), Some(narrow_block), Some(narrow_shared)) =
            (narrow(grid), narrow(block), narrow_shared)
        else {
            return Err(kernel.refuse(grid, block, shared_bytes, self.rank()));
        };
        let spare = |axis: usize| {
            asked.map_or(0, |counts| (block[axis] - 1 - (counts[axis] - 1) % block[axis]) as u16)
        };
        let (spare, rank) = (std::array::from_fn(spare), self.rank() as u8);
        Ok(Geometry { grid: narrow_grid, block: narrow_block, shared_bytes: narrow_shared, spare, rank })
    }
}

pub(super) fn best_block_size(kernel: &Compiled, shared_bytes: u32) -> Result<u32> {
    let (mut best, mut most_resident) = (kernel.max_threads().min(WARP_SIZE), 0);
    for threads in BLOCK_SIZES {
        let resident = kernel.resident_blocks(threads, shared_bytes)?.saturating_mul(threads);
        if resident > most_resident {
            (best, most_resident) = (threads, resident);
        }
        if most_resident >= kernel.device().capacity().threads_per_multiprocessor {
            break;
        }
    }
    Ok(best)
}

/// A block of about `threads` threads, and at most `most`, for these counts, none of which is zero.
fn shape_block(counts: [usize; 3], threads: usize, most: usize, capacity: &Capacity) -> [usize; 3] {
    let limits = capacity.block.map(|limit| limit as usize);
    let size = |block: [usize; 3]| block.into_iter().fold(1, usize::saturating_mul);
    // The least with which the grid is within its limits. If even that is too much, the grid is refused.
    let least: [usize; 3] = std::array::from_fn(|axis| counts[axis].div_ceil(capacity.grid[axis] as usize));
    let is_valid = |block: [usize; 3]| size(block) <= most && (0..3).all(|axis| block[axis] <= limits[axis]);
    let rounded = least.map(|least| least.checked_next_power_of_two().unwrap_or(least));
    let mut block = [rounded, least].into_iter().find(|&block| is_valid(block)).unwrap_or([1; 3]);

    // A warp's worth along x, for coalescing. Then the other axes, for locality. Then x again. Last, a
    // small block is filled up to one warp.
    let warp = WARP_SIZE as usize;
    let steps = [
        (0, counts[0].min(warp), threads),
        (1, counts[1], threads),
        (2, counts[2], threads),
        (0, counts[0], threads),
    ];
    for (axis, extent, budget) in steps.into_iter().chain([(0, warp, warp.min(threads))]) {
        while block[axis] < extent && block[axis] * 2 <= limits[axis] && size(block) * 2 <= budget {
            block[axis] *= 2;
        }
    }
    block
}

/// A launch as a device takes it, with what an error needs in order to speak the user's terms.
#[derive(Clone, Copy)]
pub(crate) struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    /// The threads that rounding up to whole blocks added.
    spare: [u16; 3],
    rank: u8,
}

impl Geometry {
    #[inline]
    pub fn exact(grid: [u32; 3], block: [u32; 3], shared_bytes: u32) -> Self {
        let rank = (1..3).rfind(|&axis| grid[axis] > 1 || block[axis] > 1).map_or(1, |axis| axis as u8 + 1);
        Self { grid, block, shared_bytes, spare: [0; 3], rank }
    }

    #[inline]
    pub fn config(&self) -> warpline_cuda::LaunchConfig {
        warpline_cuda::LaunchConfig { grid: self.grid, block: self.block, shared_bytes: self.shared_bytes }
    }

    pub fn rank(&self) -> usize {
        self.rank.into()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.grid.contains(&0) || self.block.contains(&0)
    }

    /// The threads in a block.
    #[inline]
    pub fn threads(&self) -> u64 {
        self.block.into_iter().map(u64::from).fold(1, u64::saturating_mul)
    }

    pub fn in_launch_order(&self, values: [u32; 3]) -> Vec<usize> {
        values[..self.rank()].iter().rev().map(|&value| value as usize).collect()
    }

    /// The counts of threads that the user asked for, in launch order, if the launch has more.
    pub fn asked(&self) -> Option<Vec<usize>> {
        let count = |axis: usize| {
            self.grid[axis] as usize * self.block[axis] as usize - usize::from(self.spare[axis])
        };
        (self.spare != [0; 3]).then(|| (0..self.rank()).rev().map(count).collect())
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn blocks_follow_the_extents() {
        for (counts, block) in [
            ([1_000_000, 1, 1], [256, 1, 1]),
            ([5, 1, 1], [32, 1, 1]),
            ([1000, 1000, 1], [32, 8, 1]),
            ([3, 1000, 1], [4, 64, 1]),
            ([1000, 2, 1], [128, 2, 1]),
            ([4, 4, 1000], [4, 4, 16]),
            ([1, 1, 1000], [1, 1, 64]),
            ([1000, 4_000_000, 1], [4, 64, 1]),
            ([1000, 60_000_000, 1], [1, 1024, 1]),
        ] {
            assert_eq!(shape_block(counts, 256, 1024, &Capacity::CPU), block, "{counts:?}");
        }
    }

    #[test]
    fn the_grid_fits_whenever_some_block_makes_it_fit() {
        let (mut random, capacity) = (SmallRng::seed_from_u64(2), Capacity::CPU);
        for _ in 0..2000 {
            let counts: [usize; 3] =
                std::array::from_fn(|_| 1 + (random.random::<u32>() >> random.random_range(4..32)) as usize);
            let most = random.random_range(1..=1024_usize);
            let covers = |block: [usize; 3]| {
                (0..3).all(|axis| counts[axis].div_ceil(block[axis]) <= capacity.grid[axis] as usize)
            };
            let is_possible = (1..=64).any(|z| (1..=most / z).any(|y| covers([1, y, z])));
            let block = shape_block(counts, most.min(256), most, &capacity);
            assert!(block.iter().product::<usize>() <= most && block[2] <= 64, "{counts:?} {block:?}");
            assert_eq!(covers(block), is_possible, "{counts:?} within {most}: {block:?}");
        }
    }
}
