//! Tiles of a head's rows in shared memory, and their products on tensor cores.
//!
//! A block has [`OWN`] rows of one side, and each of its warps 16 of them. It goes through the other side's rows in steps
//! of [`STEP`]. Columns come in `groups` of 32, filled up with zeros; a kernel is compiled for their number, so the loops
//! here unroll, and what is beyond it takes no registers.

#![allow(clippy::needless_range_loop, reason = "the indices are those of the products' formulas")]

use std::array;

use warpline_lang::block::Shared;
use warpline_lang::{Vector, View, block, tensor, warp};
use warpline_macros::{DeviceType, device};

pub type Quad = Vector<f32, 4>;

pub const OWN: usize = 64;
pub const STEP: usize = 32;
pub const THREADS: usize = OWN / 16 * warp::SIZE;
pub const GROUP: usize = 32;
pub const MOST_GROUPS: usize = 4;

/// A lane's share of a number for each pair of its warp's rows and a step's. See [`pair`].
pub type Pairs = [[f32; 4]; STEP / 8];

/// A lane's share of a result for its warp's rows. See [`Target::write`].
pub type Sums = [[[f32; 4]; 4]; MOST_GROUPS];

/// A thread's share of a step's rows, on their way to a tile.
pub type Fetched = [[Quad; 2]; MOST_GROUPS];

/// The first of this warp's rows, among the block's.
#[device]
fn warp_top() -> usize {
    block::thread_index() % THREADS / warp::SIZE * 16
}

/// The first or the second of this lane's rows, among the block's.
#[device]
pub fn own_row(half: usize) -> usize {
    warp_top() + warp::lane() / 4 + 8 * half
}

/// The block's row and the step's that `[n][i]` of some [`Pairs`] is for.
#[device]
pub fn pair(n: usize, i: usize) -> [usize; 2] {
    [own_row(i / 2), 8 * n + warp::lane() % 4 * 2 + i % 2]
}

/// Adds half a unit in the last place of TF32, so that the tensor cores round where they would truncate.
#[device]
fn rounded(x: f32) -> f32 {
    f32::from_bits(x.to_bits() & 0xff80_0000).mul_add(1.0 / 2048.0, x)
}

/// One head's rows in an operand. A `View` would multiply and check four indices for each load.
#[derive(Clone, Copy, DeviceType)]
pub struct Rows {
    first: *const Quad,
    stride: isize,
    length: u32,
    depth: usize,
}

#[device]
impl Rows {
    /// # Safety
    ///
    /// The view's rows must be whole, aligned quads, with `depth` numbers, and fewer than 2³¹.
    pub unsafe fn of(view: View<f32, 4>, [member, head]: [usize; 2], depth: usize) -> Self {
        let start = |row: usize| &view[[member, head, row, 0]] as *const f32 as *const Quad;
        let bytes = start(usize::from(view.dim(2) > 1)).addr().wrapping_sub(start(0).addr()) as isize;
        let stride = bytes / size_of::<Quad>() as isize;
        Self { first: start(0), stride, length: view.dim(2) as u32, depth }
    }

    /// Starts reading a step's rows. The last row stands in for those past it, whose weights are zero: after a branch, the
    /// registers would be moved, and so waited for.
    pub fn fetch(self, top: u32, groups: usize) -> Fetched {
        let thread = block::thread_index() % THREADS;
        let mut fetched = [[Quad::splat(0.0); 2]; MOST_GROUPS];
        #[unroll]
        for half in 0..2 {
            let row = (top + (16 * half + thread / 8) as u32).min(self.length - 1);
            let offset = row as isize * self.stride + (thread % 8) as isize;
            #[unroll]
            for group in 0..MOST_GROUPS {
                let is_whole = GROUP * (group + 1) <= self.depth;
                if is_whole || group < groups && GROUP * group + thread % 8 * 4 < self.depth {
                    // SAFETY: the row and the column are within the view.
                    fetched[group][half] = unsafe { *self.first.offset(offset).add(8 * group) };
                }
            }
        }
        fetched
    }
}

/// Where some rows lie in shared memory.
#[derive(Clone, Copy, DeviceType)]
pub struct Tile {
    pub start: usize,
    pub groups: usize,
}

#[device]
impl Tile {
    /// Each row has a spare quad, which spreads both ways of reading it over all the banks.
    pub fn index(self, row: usize, quad: usize) -> usize {
        self.start + row * (GROUP / 4 * self.groups + 1) + quad
    }

    /// The tile that starts so many rows further on.
    pub fn after(self, rows: usize) -> Self {
        Self { start: self.index(rows, 0), groups: self.groups }
    }

    pub fn store(self, shared: &mut Shared<Quad>, fetched: Fetched) {
        let thread = block::thread_index() % THREADS;
        #[unroll]
        for group in 0..self.groups {
            #[unroll]
            for half in 0..2 {
                let values = fetched[group][half].to_array();
                shared[self.index(16 * half + thread / 8, 8 * group + thread % 8)] =
                    Quad::new(array::from_fn(|i| rounded(values[i])));
            }
        }
    }

    /// Fills it with a block's own rows.
    pub fn fill(self, shared: &mut Shared<Quad>, from: Rows, top: u32) {
        let parts: [Fetched; OWN / STEP] =
            array::from_fn(|part| from.fetch(top + (part * STEP) as u32, self.groups));
        #[unroll]
        for part in 0..OWN / STEP {
            self.after(part * STEP).store(shared, parts[part]);
        }
    }

    /// The dot products of this warp's rows of it with a step's rows.
    pub fn dot_products(self, shared: &Shared<Quad>, step: Self) -> Pairs {
        // Each factor's four matrices are in the order in which the product takes its registers.
        let (row, side) = (warp::lane() % 16, warp::lane() / 16);
        let (step_row, step_side) = (8 * side + row % 8, row / 8);
        let mut sums = [[0.0f32; 4]; STEP / 8];
        #[unroll]
        for k in 0..GROUP / 8 * self.groups {
            let a: [u32; 4] = tensor::load_matrices(shared, self.index(warp_top() + row, 2 * k + side));
            #[unroll]
            for n in 0..STEP / 16 {
                let b: [u32; 4] =
                    tensor::load_matrices(shared, step.index(16 * n + step_row, 2 * k + step_side));
                sums[2 * n] = tensor::mma_tf32(a, [b[0], b[1]], sums[2 * n]);
                sums[2 * n + 1] = tensor::mma_tf32(a, [b[2], b[3]], sums[2 * n + 1]);
            }
        }
        sums
    }

    /// Adds a step's rows, which it holds, to each of this warp's, with a weight for each pair.
    ///
    /// The order of the shared axis is free, so it is the one in which lanes already hold the weights. So is that of the
    /// columns, in which one quad feeds four products.
    pub fn add_weighted(self, shared: &Shared<Quad>, weights: Pairs, sums: &mut Sums) {
        #[unroll]
        for n in 0..STEP / 8 {
            let bits: [u32; 4] = array::from_fn(|i| rounded(weights[n][i]).to_bits());
            let (a, row) = ([bits[0], bits[2], bits[1], bits[3]], 8 * n + warp::lane() % 4 * 2);
            #[unroll]
            for group in 0..self.groups {
                let quad = 8 * group + warp::lane() / 4;
                let even = shared[self.index(row, quad)].to_array();
                let odd = shared[self.index(row + 1, quad)].to_array();
                #[unroll]
                for j in 0..4 {
                    sums[group][j] =
                        tensor::mma_tf32(a, [even[j].to_bits(), odd[j].to_bits()], sums[group][j]);
                }
            }
        }
    }
}

/// Where a result of shape `[batch, length, heads, depth]` lies in an array, in quads.
#[derive(Clone, Copy, DeviceType)]
pub struct Target {
    pub start: usize,
    pub length: usize,
    pub row_stride: usize,
    pub depth: usize,
}

#[device]
impl Target {
    /// Writes this lane's share of a block's rows, with a factor for each of its two.
    pub fn write(
        self,
        to: &mut [f32],
        [member, head, top]: [usize; 3],
        sums: Sums,
        factors: [f32; 2],
        groups: usize,
    ) {
        let to = Quad::slice_mut(to);
        #[unroll]
        for half in 0..2 {
            let row = top + own_row(half);
            let first = self.start + (member * self.length + row) * self.row_stride + head * self.depth;
            #[unroll]
            for part in 0..2 * MOST_GROUPS {
                let (group, side) = (part / 2, part % 2);
                let quad = 8 * group + warp::lane() % 4 * 2 + side;
                if group < groups && row < self.length && quad < self.depth {
                    to[first + quad] =
                        Quad::new(array::from_fn(|j| sums[group][j][2 * half + side] * factors[half]));
                }
            }
        }
    }
}
