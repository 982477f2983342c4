//! A matrix product in tiles. A block stages slabs of both factors in shared memory, and each of its
//! threads keeps a patch of the result in registers.

#![allow(clippy::needless_range_loop, reason = "the indices are those of the product's formula")]

use std::array;

use warpline::prelude::*;

/// The side of the square of the result that a block computes.
const TILE: usize = 64;
/// The side of the square that a thread computes.
const PATCH: usize = 4;
/// The side of a block, in threads.
const SIDE: usize = TILE / PATCH;
/// How far a slab reaches along the shared axis: one column of `a` or row of `b` for each thread.
const DEPTH: usize = SIDE;

/// The element, or zero past the edge, so that partial tiles need no other care.
#[device]
fn padded(matrix: View<f32, 2>, index: [usize; 2]) -> f32 {
    matrix.get(index).copied().unwrap_or(0.0)
}

#[kernel(max_threads = 256)]
fn multiply_tiles(a: View<f32, 2>, b: View<f32, 2>, mut c: ViewMut<f32, 2>) {
    let mut a_slab = block::shared::<[f32; DEPTH], TILE>();
    let mut b_slab = block::shared::<[f32; TILE], DEPTH>();
    let [top, left] = block::index_2d().map(|index| index * TILE);
    let [y, x] = block::thread_index_2d();

    let mut sums = [[0.0f32; PATCH]; PATCH];
    for start in (0..a.dim(1)).step_by(DEPTH) {
        for part in 0..PATCH {
            let (row, column) = (part * SIDE + y, part * SIDE + x);
            a_slab[row][x] = padded(a, [top + row, start + x]);
            b_slab[y][column] = padded(b, [start + y, left + column]);
        }
        block::sync();
        #[unroll]
        for k in 0..DEPTH {
            let from_a: [f32; PATCH] = array::from_fn(|i| a_slab[y * PATCH + i][k]);
            let from_b: [f32; PATCH] = array::from_fn(|j| b_slab[k][x * PATCH + j]);
            for i in 0..PATCH {
                for j in 0..PATCH {
                    sums[i][j] = from_a[i].mul_add(from_b[j], sums[i][j]);
                }
            }
        }
        block::sync();
    }

    for i in 0..PATCH {
        for j in 0..PATCH {
            if let Some(element) = c.get_mut([top + y * PATCH + i, left + x * PATCH + j]) {
                *element = sums[i][j];
            }
        }
    }
}

/// Sets `c` to the product of the matrices `a` and `b`.
pub fn matmul(a: &Array<f32>, b: &Array<f32>, c: &mut Array<f32>) -> warpline::Result<()> {
    let (&[m, k], &[_, n]) = (a.shape(), b.shape()) else { panic!("the factors must be matrices") };
    assert_eq!([b.shape(), c.shape()], [[k, n], [m, n]], "the shapes must be m × k, k × n and m × n");
    multiply_tiles(a, b, c).launch(Grid::new([m.div_ceil(TILE), n.div_ceil(TILE)], [SIDE, SIDE]))
}
