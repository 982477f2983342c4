//! Our own kernel for products: of integers, and of all types where there is no cuBLAS.
//!
//! A block stages slabs of both factors in shared memory, and each of its threads keeps a patch of the result
//! in registers.

#![allow(clippy::needless_range_loop, reason = "the indices are those of the product's formula")]

use std::array;

use warpline_lang::{Arithmetic, Scalar, View, block};
use warpline_macros::{device, kernel};
use warpline_runtime::{Grid, Result};

use super::job::{Job, matrix};
use crate::Array;
use crate::array::convert;

/// The side of the square of the result that a block computes.
const TILE: usize = 64;
/// The side of the square that a thread computes.
const PATCH: usize = 4;
/// The side of a block, in threads, and how far a slab reaches along the shared axis.
const SIDE: usize = TILE / PATCH;
/// The length of a slab's rows. The spare elements spread a column over the banks.
const PADDED: usize = TILE + PATCH;

/// Copies a thread's share of a slab. The factor's last axes are the result's and the shared one. Past their ends
/// it gives zeros, so that partial tiles need no other care.
#[device]
fn stage<T: Arithmetic>(
    slab: &mut [[T::__Total; PADDED]],
    factor: View<T, 4>,
    [outer, inner, first, start]: [usize; 4],
    is_by_depth: bool,
) {
    let [y, x] = block::thread_index_2d();
    // Neighbouring threads read neighbouring elements.
    let [place, step] = if is_by_depth { [y, x] } else { [x, y] };
    #[unroll]
    for part in 0..PATCH {
        let place = part * SIDE + place;
        let element = factor.get([outer, inner, first + place, start + step]).copied().unwrap_or(T::ZERO);
        slab[step][place] = convert::<T, T::__Total>(element);
    }
}

/// `right` is transposed.
#[kernel(max_threads = 256)]
fn multiply_tiles<T: Arithmetic>(
    left: View<T, 4>,
    right: View<T, 4>,
    are_by_depth: [bool; 2],
    result: &mut [T::__Total],
) {
    let mut left_slab = block::shared::<[T::__Total; PADDED], SIDE>();
    let mut right_slab = block::shared::<[T::__Total; PADDED], SIDE>();
    let ([_, batch, rows, depth], columns) = (left.shape(), right.dim(2));
    let (down, across) = (rows.div_ceil(TILE), columns.div_ceil(TILE));
    let (member, tile) = (block::index() / (down * across), block::index() % (down * across));
    let [outer, inner, top, first] =
        [member / batch, member % batch, tile / across * TILE, tile % across * TILE];
    let [y, x] = block::thread_index_2d();

    let mut sums = [[<T::__Total>::ZERO; PATCH]; PATCH];
    for start in (0..depth).step_by(SIDE) {
        stage(&mut left_slab, left, [outer, inner, top, start], are_by_depth[0]);
        stage(&mut right_slab, right, [outer, inner, first, start], are_by_depth[1]);
        block::sync();
        #[unroll]
        for step in 0..SIDE {
            let from_left: [T::__Total; PATCH] = array::from_fn(|i| left_slab[step][y * PATCH + i]);
            let from_right: [T::__Total; PATCH] = array::from_fn(|j| right_slab[step][x * PATCH + j]);
            for i in 0..PATCH {
                for j in 0..PATCH {
                    sums[i][j] = from_left[i].__multiply_add(from_right[j], sums[i][j]);
                }
            }
        }
        block::sync();
    }

    #[unroll]
    for i in 0..PATCH {
        #[unroll]
        for j in 0..PATCH {
            let [row, column] = [top + y * PATCH + i, first + x * PATCH + j];
            if row < rows && column < columns {
                result[(member * rows + row) * columns + column] = sums[i][j];
            }
        }
    }
}

/// The elements of a job's product in row-major order, before any rounding to 16 bits.
pub(super) fn multiply<T: Arithmetic>(job: Job) -> Result<Array<T::__Total>> {
    let job = job.into_rank_four()?;
    let ([left, right], [rows, columns, _]) = (job.arrays::<T>(), job.sizes());
    let [[down, left_step], [right_step, across]] =
        job.factors.each_ref().map(|factor| matrix(factor).1.map(isize::unsigned_abs));
    let blocks = job.count() * rows.div_ceil(TILE) * columns.div_ceil(TILE);
    // SAFETY: the blocks cover it.
    let mut result = unsafe { Array::unwritten(job.result_shape(), job.device()) };
    multiply_tiles::<T>(
        &left,
        &right.matrix_transpose(),
        [left_step <= down, right_step <= across],
        &mut result,
    )
    .computing()
    .launch(Grid::new(blocks, [SIDE, SIDE]))?;
    Ok(result)
}
