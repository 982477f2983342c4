//! A product of `f16` matrices on tensor cores, summed in `f32`.
//!
//! A block computes one tile of the result, and each of its warps a 64 × 64 part of that tile. The
//! factors reach the tensor cores through a pipeline, so that nothing waits for memory:
//!
//! 1. Slabs of both are copied asynchronously into a ring of stages in shared memory, some slabs ahead.
//! 2. Fragments are loaded from a stage into registers, one step ahead.
//! 3. The tensor cores multiply the fragments.

#![allow(clippy::needless_range_loop, reason = "the indices are those of the product's formula")]

use std::array;

use warpline::block::Shared;
use warpline::prelude::*;
use warpline::tensor;

/// The unit of a copy, and a row of one of the 8 × 8 matrices that fragments are loaded from.
type Chunk = Vector<f16, 8>;

/// The rows and the columns of a tile.
const M: usize = 128;
const N: usize = 256;
/// The slabs of each factor that shared memory holds at once.
const STAGES: usize = 3;
/// The side of a warp's part of the tile.
const PART: usize = 64;
/// How far a slab reaches along the shared axis, in numbers and in steps of the tensor cores.
const DEPTH: usize = 64;
const STEPS: usize = DEPTH / 16;
/// Consecutive blocks go down this many tiles before they move right, so that those that run at the
/// same time share most of their slabs in the L2 cache.
const BAND: usize = 16;

/// Where a slab of `rows` rows of `chunks` chunks lies in shared memory.
#[derive(Clone, Copy, DeviceType)]
struct Slab {
    start: usize,
    rows: usize,
    chunks: usize,
}

#[device]
impl Slab {
    /// Each row's chunks are permuted, so that a column of eight lies in eight different banks.
    fn index(self, row: usize, chunk: usize) -> usize {
        self.start + row * self.chunks + (chunk ^ (row % 8))
    }

    /// Starts this thread's copies for one of the steps that have some. The last step has none, as
    /// it waits for copies.
    fn fill(
        self,
        shared: &mut Shared<Chunk>,
        from: View<Chunk, 4>,
        [i, j]: [usize; 2],
        step: usize,
        threads: usize,
    ) {
        let rows_at_once = threads / self.chunks;
        let thread = block::thread_index() % threads;
        let passes = self.rows / rows_at_once;
        #[unroll]
        for pass in passes * step / (STEPS - 1)..passes * (step + 1) / (STEPS - 1) {
            let (row, chunk) = (pass * rows_at_once + thread / self.chunks, thread % self.chunks);
            // SAFETY: the view is of one of the kernel's arrays.
            unsafe { tensor::copy_async(shared, self.index(row, chunk), &from[[i, row, j, chunk]]) };
        }
    }
}

#[device]
fn stage(index: usize) -> [Slab; 2] {
    let start = index * (M + N) * DEPTH / 8;
    [
        Slab { start, rows: M, chunks: DEPTH / 8 },
        Slab { start: start + M * DEPTH / 8, rows: DEPTH, chunks: N / 8 },
    ]
}

/// A warp's share of one step: 16 × 16 matrices down its part of `a`, and across its part of `b`.
#[derive(Clone, Copy, DeviceType)]
struct Fragments {
    a: [[u32; 4]; PART / 16],
    b: [[u32; 4]; PART / 16],
}

#[device]
impl Fragments {
    fn load(shared: &Shared<Chunk>, [a, b]: [Slab; 2], [top, left]: [usize; 2], step: usize) -> Self {
        let (row, chunk) = (warp::lane() % 16, warp::lane() / 16);
        Self {
            a: array::from_fn(|i| {
                tensor::load_matrices(shared, a.index(top + 16 * i + row, 2 * step + chunk))
            }),
            b: array::from_fn(|j| {
                tensor::load_matrices_transposed(shared, b.index(16 * step + row, left / 8 + 2 * j + chunk))
            }),
        }
    }

    fn multiply_into(self, sums: &mut [[[f32; 4]; PART / 8]; PART / 16]) {
        #[unroll]
        for i in 0..PART / 16 {
            #[unroll]
            for j in 0..PART / 8 {
                let (b, half) = (self.b[j / 2], j % 2 * 2);
                sums[i][j] = tensor::mma_f16(self.a[i], [b[half], b[half + 1]], sums[i][j]);
            }
        }
    }
}

#[kernel(max_threads = 256)]
fn multiply_tiles(a: &[f16], b: &[f16], c: &mut [f16], [down, across]: [usize; 2], slabs: usize) {
    // With an axis for the tile and one within it, the compiler can see that indices are in bounds.
    let a = View::new(Chunk::slice(a), [down, M, slabs, DEPTH / 8]);
    let b = View::new(Chunk::slice(b), [slabs, DEPTH, across, N / 8]);
    let mut c = ViewMut::new(Vector::<f16, 2>::slice_mut(c), [down, M, across, N / 2]);
    let mut shared = block::dynamic_shared::<Chunk>();
    assert!(shared.len() >= STAGES * (M + N) * DEPTH / 8);
    let threads = M / PART * (N / PART) * warp::SIZE;

    let [band, tile_column, in_band] = block::index_3d();
    let tile_row = band * BAND + in_band;
    if tile_row >= down {
        return;
    }
    let warp = block::thread_index() % threads / warp::SIZE;
    let part = [warp / (N / PART) * PART, warp % (N / PART) * PART];

    #[unroll]
    for index in 0..STAGES - 1 {
        let slab = index.min(slabs - 1);
        let [to_a, to_b] = stage(index);
        #[unroll]
        for step in 0..STEPS - 1 {
            to_a.fill(&mut shared, a, [tile_row, slab], step, threads);
            to_b.fill(&mut shared, b, [slab, tile_column], step, threads);
        }
        tensor::commit_copies();
    }
    tensor::wait_copies::<{ STAGES - 2 }>();
    block::sync();

    let mut sums = [[[0.0f32; 4]; PART / 8]; PART / 16];
    let mut fragments = Fragments::load(&shared, stage(0), part, 0);
    let (mut reading, mut writing) = (0, STAGES - 1);
    for slab in 0..slabs {
        // Past the end, copying the last slab again costs less than a branch would.
        let ahead = (slab + STAGES - 1).min(slabs - 1);
        #[unroll]
        for step in 0..STEPS {
            if step == STEPS - 1 {
                tensor::commit_copies();
                tensor::wait_copies::<{ STAGES - 2 }>();
                block::sync();
                (writing, reading) = (reading, if reading < STAGES - 1 { reading + 1 } else { 0 });
            }
            let next = Fragments::load(&shared, stage(reading), part, (step + 1) % STEPS);
            if step < STEPS - 1 {
                let [to_a, to_b] = stage(writing);
                to_a.fill(&mut shared, a, [tile_row, ahead], step, threads);
                to_b.fill(&mut shared, b, [ahead, tile_column], step, threads);
            }
            fragments.multiply_into(&mut sums);
            fragments = next;
        }
    }
    tensor::wait_copies::<0>();

    let (top, left) = (part[0] + warp::lane() / 4, part[1] / 2 + warp::lane() % 4);
    #[unroll]
    for i in 0..PART / 8 {
        #[unroll]
        for j in 0..PART / 8 {
            let pair = array::from_fn(|k| f16::from_f32(sums[i / 2][j][i % 2 * 2 + k]));
            c[[tile_row, top + 8 * i, tile_column, left + 4 * j]] = Vector::new(pair);
        }
    }
}

/// Sets `c` to the product of `a`, which is m × k, and `b`, which is k × n.
pub fn matmul(a: &Array<f16>, b: &Array<f16>, c: &mut Array<f16>) -> warpline::Result<()> {
    let (&[m, k], &[_, n]) = (a.shape(), b.shape()) else { panic!("the factors must be matrices") };
    assert_eq!([b.shape(), c.shape()], [[k, n], [m, n]], "the shapes must be m × k, k × n and m × n");
    assert!(
        m % M == 0 && n % N == 0 && k % DEPTH == 0 && k > 0,
        "m, n and k must be multiples of {M}, {N} and {DEPTH}, with k > 0, but they are {m}, {n} and {k}"
    );
    let (down, across) = (m / M, n / N);
    multiply_tiles(a, b, c, [down, across], k / DEPTH)
        .shared_bytes(STAGES * (M + N) * DEPTH * size_of::<f16>())
        .launch(Grid::new([down.div_ceil(BAND), across, BAND], M / PART * (N / PART) * warp::SIZE))
}
