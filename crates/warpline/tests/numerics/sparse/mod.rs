//! Sparse matrices, against SciPy's recorded results and against residuals that the host works out.

mod files;
mod gpu;
mod matrices;
mod recorded;
mod solvers;

use std::fmt::Debug;

use warpline::prelude::*;
use warpline::sparse::SparseMatrix;
use warpline::{Error, ErrorKind, Field};

use crate::support::{Recorded, device, wide};

fn recorded() -> Recorded {
    Recorded::new(include_bytes!("../recorded/sparse.npz"))
}

fn list<T: Element>(elements: &[T]) -> Array<T> {
    Array::from_slice(elements, [elements.len()], &device()).unwrap()
}

fn matrix<const N: usize>(rows: &[[f64; N]]) -> SparseMatrix<f64> {
    SparseMatrix::from_dense(&list(rows.as_flattened()).reshape([rows.len(), N])).unwrap()
}

fn formats<T: Field>(matrix: &SparseMatrix<T>) -> [SparseMatrix<T>; 4] {
    let by_columns = matrix.t().to_coo().unwrap().t();
    [matrix.to_csr().unwrap(), matrix.to_csc().unwrap(), matrix.to_coo().unwrap(), by_columns]
}

/// The five-point Laplacian, plus `drift` times a difference that makes it unsymmetric.
fn laplacian(side: usize, drift: f64) -> SparseMatrix<f64> {
    let diagonals =
        [(-1, -1.0 - drift), (0, 2.0 + drift), (1, -1.0)].map(|(at, it)| (at, list(&[it]).reshape([])));
    let line = SparseMatrix::from_diagonals(&diagonals, [side, side]).unwrap();
    let same = SparseMatrix::eye(side, &device()).unwrap();
    (line.kron(&same).unwrap() + same.kron(&line).unwrap()).unwrap()
}

/// `|b - A x| / |b|` for vectors, on the host.
fn residual<T: Field>(a: &SparseMatrix<T>, x: &Array<T>, b: &Array<T>) -> f64 {
    let (x, mut rest) = (wide(x), wide(b));
    let norm = |vector: &[Complex<f64>]| vector.iter().fold(0.0, |norm: f64, it| norm.hypot(it.norm()));
    let (whole, rows, columns) =
        (norm(&rest), a.row_indices().to_vec().unwrap(), a.column_indices().to_vec().unwrap());
    for (entry, value) in wide(a.values()).into_iter().enumerate() {
        rest[rows[entry]] -= value * x[columns[entry]];
    }
    norm(&rest) / whole
}

#[track_caller]
fn assert_fails(result: Result<impl Debug, impl Into<Error>>, kind: ErrorKind, text: &str) {
    let error: Error = match result {
        Ok(value) => panic!("expected `{text}`, and got {value:?}"),
        Err(error) => error.into(),
    };
    assert!(error.kind() == kind && error.to_string().contains(text), "expected `{text}`, and got: {error}");
}
