//! A sum in three levels: each thread strides through the array, each block combines its threads'
//! sums with shuffles, and the blocks meet in one atomic addition each.

use warpline::prelude::*;

const THREADS: usize = 256;
/// Enough blocks to fill a large GPU several times over, and few enough that the last level is free.
const MOST_BLOCKS: usize = 4096;

#[kernel]
fn add_up(values: &[f32], total: &mut [f32]) {
    // Four numbers to a load keep enough bytes in flight to use all of the memory's bandwidth.
    let vectors = Vector::<f32, 4>::slice(values);
    let mut sums = Vector::splat(0.0);
    for i in (grid::index()..vectors.len()).step_by(grid::threads()) {
        sums += vectors[i];
    }
    let mut sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    if let Some(left_over) = values.get(4 * vectors.len() + grid::index()) {
        sum += *left_over;
    }

    let sum = block::reduce(sum, |a, b| a + b);
    if block::thread_index() == 0 {
        atomic::add(&mut total[0], sum);
    }
}

/// Adds all the values to the one element of `total`. The blocks finish in any order, so the last
/// bits vary from run to run; those of `Array::sum` do not.
pub fn accumulate(values: &Array<f32>, total: &mut Array<f32>) -> warpline::Result<()> {
    let blocks = values.len().div_ceil(4 * THREADS).min(MOST_BLOCKS);
    add_up(values, total).launch(Grid::new(blocks, THREADS))
}
