//! A histogram of bytes. Each block counts in shared memory, where atomics are cheap, and adds its
//! counts to the result at the end.

use warpline::prelude::*;

/// One bin for each value of a byte, and one thread of a block for each bin.
pub const BINS: usize = 256;
/// The bytes that a thread loads at once.
const WIDTH: usize = 16;
/// Enough blocks to fill a large GPU several times over, and few enough that merging is cheap.
const MOST_BLOCKS: usize = 4096;

#[kernel]
fn count_bytes(bytes: &[u8], bins: &mut [u32]) {
    let mut counts = block::shared::<u32, BINS>();
    let bin = block::thread_index();
    counts[bin] = 0;
    block::sync();

    let vectors = Vector::<u8, WIDTH>::slice(bytes);
    for i in (grid::index()..vectors.len()).step_by(grid::threads()) {
        for byte in vectors[i].to_array() {
            atomic::add(&mut counts[usize::from(byte)], 1);
        }
    }
    if let Some(&left_over) = bytes.get(WIDTH * vectors.len() + grid::index()) {
        atomic::add(&mut counts[usize::from(left_over)], 1);
    }
    block::sync();

    atomic::add(&mut bins[bin], counts[bin]);
}

/// Adds to each of the [`BINS`] elements of `bins` the number of bytes that equal its index.
pub fn histogram(bytes: &Array<u8>, bins: &mut Array<u32>) -> warpline::Result<()> {
    assert_eq!(bins.len(), BINS, "there must be a bin for each value of a byte");
    let blocks = bytes.len().div_ceil(WIDTH * BINS).min(MOST_BLOCKS);
    count_bytes(bytes, bins).launch(Grid::new(blocks, BINS))
}
