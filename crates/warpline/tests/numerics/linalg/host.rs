//! Batches of matrices in plain Rust, to judge the factors by.
//!
//! Two sides of an equation are compared on a few random vectors, which takes no product of two large matrices.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpline::prelude::*;

use super::C64;
use crate::support::wide;

#[derive(Clone)]
pub struct Host {
    pub rows: usize,
    pub columns: usize,
    /// Each in row-major order.
    pub matrices: Vec<Vec<C64>>,
}

fn norm(values: impl Iterator<Item = C64>) -> f64 {
    values.map(|value| value.norm_sqr()).sum::<f64>().sqrt()
}

impl Host {
    #[track_caller]
    pub fn of<T: Scalar>(array: &Array<T>) -> Self {
        Self::new(array.shape(), &wide(array))
    }

    /// Matrices of one column.
    pub fn of_vectors<T: Scalar>(array: &Array<T>) -> Self {
        Self::new(&[array.shape(), &[1]].concat(), &wide(array))
    }

    fn new(shape: &[usize], values: &[C64]) -> Self {
        let (batch, &[rows, columns]) = shape.split_last_chunk().unwrap();
        let matrices = (0..batch.iter().product())
            .map(|k: usize| values[k * rows * columns..][..rows * columns].to_vec());
        Self { rows, columns, matrices: matrices.collect() }
    }

    fn from_fn(
        count: usize,
        [rows, columns]: [usize; 2],
        element: &mut dyn FnMut(usize, usize, usize) -> C64,
    ) -> Self {
        let matrix = |k| (0..rows * columns).map(|at| element(k, at / columns, at % columns)).collect();
        Self { rows, columns, matrices: (0..count).map(matrix).collect() }
    }

    pub fn at(&self, matrix: usize, row: usize, column: usize) -> C64 {
        self.matrices[matrix][row * self.columns + column]
    }

    /// Random vectors that these matrices can multiply.
    pub fn probes(&self) -> Self {
        let mut generator = SmallRng::seed_from_u64(1);
        Self::from_fn(self.matrices.len(), [self.columns, 2], &mut |_, _, _| {
            generator.random_range(-1.0..1.0).into()
        })
    }

    pub fn times(&self, other: &Self) -> Self {
        assert_eq!((self.columns, self.matrices.len()), (other.rows, other.matrices.len()));
        Self::from_fn(self.matrices.len(), [self.rows, other.columns], &mut |k, row, column| {
            let (left, right, mut sum) =
                (&self.matrices[k][row * self.columns..], &other.matrices[k][..], C64::ZERO);
            for j in 0..self.columns {
                sum += left[j] * right[j * other.columns + column];
            }
            sum
        })
    }

    pub fn adjoint(&self) -> Self {
        Self::from_fn(self.matrices.len(), [self.columns, self.rows], &mut |k, row, column| {
            self.at(k, column, row).conj()
        })
    }

    /// The product with matrices of so many rows that have these vectors on their diagonals.
    pub fn scaled_by(&self, diagonals: &Self, rows: usize) -> Self {
        Self::from_fn(self.matrices.len(), [rows, self.columns], &mut |k, row, column| {
            if row < diagonals.rows { diagonals.at(k, row, 0) * self.at(k, row, column) } else { C64::ZERO }
        })
    }

    /// The rows with these indices.
    pub fn rows_at(&self, indices: &Self) -> Self {
        Self::from_fn(self.matrices.len(), [indices.rows, self.columns], &mut |k, row, column| {
            self.at(k, indices.at(k, row, 0).re as usize, column)
        })
    }

    /// Whether the row, the column and the value of each element pass a test.
    pub fn all(&self, test: &dyn Fn(usize, usize, C64) -> bool) -> bool {
        let passes = |(at, &value): (usize, &C64)| test(at / self.columns, at % self.columns, value);
        self.matrices.iter().all(|matrix| matrix.iter().enumerate().all(passes))
    }

    /// Each matrix differs from the expected one by at most this share of the product of the norms of `sizes`.
    #[track_caller]
    pub fn assert_near(&self, label: &str, expected: &Self, share: f64, sizes: &[&Self]) {
        let shape = |host: &Self| [host.matrices.len(), host.rows, host.columns];
        assert_eq!(shape(self), shape(expected), "{label}");
        for (k, (ours, theirs)) in self.matrices.iter().zip(&expected.matrices).enumerate() {
            let error = norm(ours.iter().zip(theirs).map(|(ours, theirs)| ours - theirs));
            let bound =
                share * sizes.iter().map(|size| norm(size.matrices[k].iter().copied())).product::<f64>();
            assert!(error <= bound, "{label}: matrix {k} is off by {error:e}, and may be by {bound:e}");
        }
    }

    #[track_caller]
    pub fn assert_orthonormal_columns(&self, label: &str, share: f64) {
        let (x, share) = (self.probes(), share * (self.rows as f64).sqrt());
        self.adjoint().times(&self.times(&x)).assert_near(
            &format!("{label} is not orthonormal"),
            &x,
            share,
            &[&x],
        );
    }
}
