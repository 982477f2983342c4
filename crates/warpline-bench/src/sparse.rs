//! Sparse products with a vector, on the matrices of `bench/numerics_sparse.py`.

use warpline::Field;
use warpline::prelude::*;
use warpline::sparse::SparseMatrix;

use crate::data::normal;
use crate::workload::{Bench, Outcome, Workload, expect_close};

pub const WORKLOADS: &[Workload] = &[
    ("spmv", |bench| product::<f32>(bench, &grid(bench))),
    ("spmv_f64", |bench| product::<f64>(bench, &grid(bench))),
    ("spmv_scattered", |bench| product::<f32>(bench, &scattered(bench))),
];

/// Stands for an empty place in a table of each row's columns.
const NONE: usize = usize::MAX;

/// A five-point stencil.
fn grid(bench: &Bench<'_>) -> Array<usize> {
    let side = bench.size(4096, 2);
    let column = device_fn!(|point: usize, slot: usize| match slot {
        0 if point >= side => point - side,
        1 if point % side > 0 => point - 1,
        2 => point,
        3 if point % side < side - 1 => point + 1,
        4 if point < side * (side - 1) => point + side,
        _ => NONE,
    });
    Array::from_fn([side * side, 5], column, bench.device)
}

/// Rows of 1 to 32 entries, each at a hashed place in its own 32nd of the columns.
fn scattered(bench: &Bench<'_>) -> Array<usize> {
    let band = bench.size(1 << 16, 1);
    let column = device_fn!(|row: usize, slot: usize| match slot <= ((row * 2_654_435_761) >> 16) % 32 {
        true => slot * band + (((row * 32 + slot) * 2_654_435_761) >> 12) % band,
        false => NONE,
    });
    Array::from_fn([32 * band, 32], column, bench.device)
}

fn product<T: Field>(bench: &Bench<'_>, table: &Array<usize>) -> Outcome {
    let ([len, _], is_entry) = (table.dims(), table.not_equal(NONE));
    let (columns, ends) = (table.select(&is_entry)?, is_entry.count_axis(1).cumsum(0));
    let offsets = ends.pad([[1, 0]], Padding::Constant(0));
    let (values, x) = (normal(columns.shape(), 1, bench.device)?, normal(&[len], 2, bench.device)?);
    let (matrix, vector) =
        (SparseMatrix::from_csr(&offsets, &columns, &values.cast::<T>(), [len, len])?, x.cast().eval()?);
    let bytes = columns.len() * (4 + size_of::<T>()) + len * (4 + 2 * size_of::<T>());
    bench.measure(
        Some(bytes),
        || matrix.matmul(&vector).eval(),
        |product| {
            let (offsets, columns, values, x) =
                (offsets.to_vec()?, columns.to_vec()?, values.to_vec()?, x.to_vec()?);
            expect_close(&product.cast().to_vec()?, 1e-5, |row| {
                (offsets[row]..offsets[row + 1])
                    .map(|at| f64::from(values[at]) * f64::from(x[columns[at]]))
                    .sum()
            })
        },
    )
}
