//! Factorisations of dense matrices, and the equations that they solve.
//!
//! Each of `cholesky`, `lu`, `qr`, `svd` and `eigen` copies its matrices into a column-major `batch`, has `cusolver` or
//! `host` overwrite that, and turns what went wrong into a `failure`. Only those two layers differ between devices, and
//! neither is generic. `solve` and `least_squares` are array operations on the factors, and `rules` has derivatives.
//!
//! This crate is an implementation detail of `warpline`, which re-exports its user-facing parts.

// The macros' output names `::warpline`.
extern crate self as warpline;

mod batch;
mod cholesky;
mod cusolver;
mod eigen;
mod failure;
mod host;
mod least_squares;
mod lu;
mod matrices;
mod qr;
mod rules;
mod solve;
mod svd;

pub use cholesky::{cholesky, cholesky_solve};
pub use eigen::{Eig, Eigh, eig, eigh, eigvals, eigvalsh};
pub use least_squares::{LeastSquares, cond, lstsq, matrix_rank, pinv};
pub use lu::{LogDeterminant, Lu, lu};
pub use qr::{Qr, qr, qr_complete};
pub use solve::{det, inv, matrix_power, slogdet, solve};
pub use svd::{Svd, svd, svd_full, svdvals};
#[doc(hidden)]
pub use warpline_runtime::__private;
