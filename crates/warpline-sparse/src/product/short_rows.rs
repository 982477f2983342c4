//! The product with a vector on a GPU, for matrices without long rows (CSR-Stream, by Greathouse and Daga).
//!
//! A block takes whole rows. It streams their terms to shared memory, where one thread adds up each row. cuSPARSE
//! balances rows of any length, for which it searches the offsets and clears the result in passes of their own.

use warpline_array::extension::{Field, Memory, unwritten};
use warpline_lang::{block, warp};
use warpline_macros::{device, kernel};
use warpline_runtime::{Grid, Result};

use super::Compressed;
use crate::pattern::Pattern;

/// The longest row that one thread adds up in less time than the other blocks take to load theirs.
const LONGEST: usize = 128;
const THREADS: u32 = 256;
/// The entries that each thread loads at a time.
const ITEMS: usize = 8;
const CHUNK: u32 = THREADS * ITEMS as u32;

/// Whether this kernel is the faster. With scattered columns, cuSPARSE was up to a fifth ahead on an H100.
pub(super) fn suits(pattern: &Pattern) -> Result<bool> {
    if pattern.device().shape_hints().is_cpu {
        return Ok(false);
    }
    pattern.profile().map(|profile| profile.longest_row <= LONGEST && !profile.is_scattered)
}

/// The product with a contiguous column, for a matrix that has entries.
pub(super) fn times_vector(matrix: &Compressed, vector: &Memory) -> Result<Memory> {
    let (rows, device, [offsets, columns, values]) = (matrix.shape[0], vector.device(), matrix.parts.clone());
    // Most blocks are to need one chunk, and a small matrix is still to be spread over the GPU.
    let spread = rows.div_ceil(4 * device.shape_hints().multiprocessors as usize).max(warp::SIZE);
    let each = (CHUNK as usize * 7 / 8 * rows / matrix.entries).clamp(1, CHUNK as usize).min(spread);
    // SAFETY: each is the memory of an array of this type. The pattern is valid, and the blocks cover the rows.
    unsafe {
        let (offsets, columns) = (offsets.into_array::<u32>(), columns.into_array::<u32>());
        with_type!(matrix.precision, T => {
            let (values, vector) = (values.into_array::<T>(), vector.clone().into_array::<T>());
            let mut product = unwritten([rows, 1], device);
            let kernel = stream_rows(each as u32, &offsets, &columns, &values, &vector, &mut product);
            kernel.computing().launch(Grid::new(rows.div_ceil(each), THREADS as usize))?;
            Memory::contiguous(&product)
        })
    }
}

/// A term's place in shared memory, with gaps that keep rows of 8, 16 or 32 entries out of each other's banks.
#[device]
const fn padded(term: u32) -> usize {
    (term + term / 32) as usize
}

/// # Safety
///
/// The arrays must be a valid matrix and operands of its shape, with a block for every `each` rows.
#[kernel(max_threads = THREADS)]
#[allow(clippy::needless_range_loop, reason = "only constant indices keep an array in registers")]
unsafe fn stream_rows<T: Field>(
    each: u32,
    offsets: &[u32],
    columns: &[u32],
    values: &[T],
    vector: &[T],
    product: &mut [T],
) {
    let (thread, first) = (block::thread_index() as u32, block::index() as u32 * each);
    let last = (first + each).min(product.len() as u32);
    let terms = block::shared::<T, { padded(CHUNK) }>().as_mut_ptr();
    // SAFETY: the rows exist, each entry is between their offsets, and each term is within the chunk.
    unsafe {
        let offset = |row: u32| *offsets.get_unchecked(row as usize);
        let (start, end) = (offset(first), offset(last));
        let mut chunk = start;
        loop {
            let (mut indices, mut factors) = ([0u32; ITEMS], [T::ZERO; ITEMS]);
            #[unroll]
            for item in 0..ITEMS {
                let entry = chunk + thread + item as u32 * THREADS;
                if entry < end {
                    indices[item] = *columns.get_unchecked(entry as usize);
                    factors[item] = *values.get_unchecked(entry as usize);
                }
            }
            // Past the end, this makes terms of the first column that nothing reads.
            #[unroll]
            for item in 0..ITEMS {
                let term = factors[item] * *vector.get_unchecked(indices[item] as usize);
                *terms.add(padded(thread + item as u32 * THREADS)) = term;
            }
            block::sync();
            let mut row = first + thread;
            while row < last {
                let (from, to) = (offset(row).max(chunk), offset(row + 1).min(chunk + CHUNK));
                if chunk == start || from < to {
                    let result = product.get_unchecked_mut(row as usize);
                    let mut sum = if chunk == start { T::ZERO } else { *result };
                    for entry in from..to {
                        sum = sum + *terms.add(padded(entry - chunk));
                    }
                    *result = sum;
                }
                row += THREADS;
            }
            chunk += CHUNK;
            if chunk >= end {
                break;
            }
            block::sync();
        }
    }
}
