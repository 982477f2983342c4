//! Products on the CPU, whose threads take bands of rows.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use warpline_array::extension::{Field, error, for_each_index};
use warpline_runtime::{ErrorKind, Result};

/// The offsets, the columns and the values.
type Matrix<'a, T> = (&'a [u32], &'a [u32], &'a [T]);

/// The multiplications that are worth waking a thread for.
const GRAIN: usize = 1 << 15;
const MOST_BANDS: usize = 256;
const MOST_SLOTS: usize = 1 << 16;

fn row<'a, T: Copy>(
    (offsets, columns, values): Matrix<'a, T>,
    row: usize,
) -> impl Iterator<Item = (usize, T)> {
    let entries = offsets[row] as usize..offsets[row + 1] as usize;
    columns[entries.clone()].iter().zip(&values[entries]).map(|(&column, &value)| (column as usize, value))
}

/// Bands of about equal numbers of entries, each of which takes `cost` multiplications.
fn bands(offsets: &[u32], cost: usize) -> Vec<Range<usize>> {
    let (rows, entries) = (offsets.len() - 1, offsets[offsets.len() - 1] as usize);
    let count = (entries.saturating_mul(cost) / GRAIN).clamp(1, MOST_BANDS);
    let start = |band| match band == count {
        true => rows,
        false => offsets.partition_point(|&offset| (offset as usize) < entries * band / count),
    };
    (0..count).map(|band| start(band)..start(band + 1)).collect()
}

pub(super) fn times_dense<T: Field>(matrix: Matrix<'_, T>, dense: &[T], width: usize, mut product: &mut [T]) {
    let bands = bands(matrix.0, width);
    let mut share =
        |rows: &Range<usize>| product.split_off_mut(..rows.len() * width).expect("bands cover the rows");
    let shares: Vec<_> = bands.iter().map(|rows| Mutex::new(share(rows))).collect();
    for_each_index(bands.len(), &|band| {
        let mut share = shares[band].lock().expect("only this thread takes it");
        for (index, sums) in bands[band].clone().zip(share.chunks_exact_mut(width)) {
            if let [sum] = sums {
                *sum = row(matrix, index).fold(T::ZERO, |sum, (column, value)| sum + value * dense[column]);
                continue;
            }
            sums.fill(T::ZERO);
            for (column, value) in row(matrix, index) {
                sums.iter_mut()
                    .zip(&dense[column * width..])
                    .for_each(|(sum, &other)| *sum = *sum + value * other);
            }
        }
    });
}

#[derive(Default)]
pub(super) struct Product<T> {
    pub offsets: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<T>,
}

/// Gustavson's algorithm for a band, whose offsets are the ends of its rows. It gives nothing if memory runs out.
fn band_product<T: Field>(
    left: Matrix<'_, T>,
    right: Matrix<'_, T>,
    rows: Range<usize>,
    width: usize,
) -> Option<Product<T>> {
    // A slot counts only if it points at the column in hand, so the table is never cleared. Columns that share
    // a slot may get several sums, which the sort brings together.
    let mask = width.min(MOST_SLOTS).next_power_of_two() - 1;
    let (mut slots, mut sums) = (vec![0u32; mask + 1], Vec::<(u32, T)>::new());
    let mut band = Product::default();
    for index in rows {
        for (middle, factor) in row(left, index) {
            for (column, value) in row(right, middle) {
                match sums.get_mut(slots[column & mask] as usize).filter(|(own, _)| *own as usize == column) {
                    Some((_, sum)) => *sum = *sum + factor * value,
                    None => {
                        slots[column & mask] = sums.len() as u32;
                        sums.push((column as u32, factor * value));
                    }
                }
            }
        }
        sums.sort_by_key(|&(column, _)| column);
        sums.dedup_by(|later, kept| {
            let is_same = later.0 == kept.0;
            if is_same {
                kept.1 = kept.1 + later.1;
            }
            is_same
        });
        band.columns.try_reserve(sums.len()).and(band.values.try_reserve(sums.len())).ok()?;
        band.columns.extend(sums.iter().map(|&(column, _)| column));
        band.values.extend(sums.drain(..).map(|(_, sum)| sum));
        band.offsets.push(band.columns.len() as u32);
    }
    Some(band)
}

/// The offsets mean nothing if there are too many entries for them, which the caller has to check.
pub(super) fn times_sparse<T: Field>(
    left: Matrix<'_, T>,
    right: Matrix<'_, T>,
    shape: [usize; 2],
) -> Result<Product<T>> {
    let bands = bands(left.0, right.1.len().div_ceil(right.0.len()));
    let results: Vec<_> = bands.iter().map(|_| OnceLock::new()).collect();
    for_each_index(bands.len(), &|band| {
        _ = results[band].set(band_product(left, right, bands[band].clone(), shape[1]))
    });
    let mut whole = Product { offsets: vec![0], ..Product::default() };
    let join = |band: OnceLock<Option<Product<T>>>| {
        let (band, start) = (band.into_inner()??, whole.columns.len() as u32);
        whole
            .columns
            .try_reserve(band.columns.len())
            .and(whole.values.try_reserve(band.values.len()))
            .ok()?;
        whole.offsets.extend(band.offsets.iter().map(|end| start.wrapping_add(*end)));
        whole.columns.extend(band.columns);
        whole.values.extend(band.values);
        Some(())
    };
    results.into_iter().try_for_each(join).map(|()| whole).ok_or_else(|| {
        let headline = format!("the host has no memory for a sparse product of shape {shape:?}");
        error(ErrorKind::OutOfMemory, headline, &[("help", "multiply a vector by each matrix in turn")])
    })
}
