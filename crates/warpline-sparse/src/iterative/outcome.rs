//! What an iterative solver gives back, and what it says when it fails.

use std::fmt;

use warpline_array::Array;
use warpline_runtime::backend::error;
use warpline_runtime::{Error, ErrorKind};

/// An iterate, and how good it is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<T> {
    /// The unknowns, in the shape of the right-hand side.
    pub x: Array<T>,
    /// The number of iterations; of several right-hand sides, the most.
    pub iterations: usize,
    /// `|b - A x| / |b|`; of several right-hand sides, the largest. It is NaN if it could not be computed.
    pub residual: f64,
}

/// The failure of an iterative solver, with the work that it had done. `?` turns it into an [`Error`].
#[derive(Clone)]
#[non_exhaustive]
pub struct Unsolved<T> {
    /// What went wrong.
    pub error: Error,
    /// The last iterate before that, from which another solve can [`start`](super::Iterative::start).
    pub last: Box<Solution<T>>,
}

impl<T> From<Unsolved<T>> for Error {
    fn from(unsolved: Unsolved<T>) -> Self {
        unsolved.error
    }
}

impl<T> fmt::Display for Unsolved<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<T> fmt::Debug for Unsolved<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<T> std::error::Error for Unsolved<T> {}

/// Why a solver gives up.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    Limit,
    Stalled,
    BadSide,
    NotFinite,
    IndefiniteOperator,
    IndefinitePreconditioner,
    Singular,
}

impl Stop {
    pub fn error<T>(self, name: &str, column: Option<usize>, last: &Solution<T>, tolerance: f64) -> Error {
        let (verb, why, help) = match self {
            Self::Limit if name == "cg" => (
                "did not converge",
                "it reached its limit of iterations",
                "raise `max_iterations` or add a preconditioner; if the matrix is not Hermitian, use `gmres`",
            ),
            Self::Limit => (
                "did not converge",
                "it reached its limit of iterations",
                "raise `max_iterations` or `restart`, or add a preconditioner",
            ),
            Self::Stalled => (
                "stalled",
                "starting again from the last iterate no longer shrinks the residual",
                "if rounding is the limit, raise the tolerance or use double precision; else add a \
                 preconditioner, or raise the `restart` of `gmres`",
            ),
            Self::BadSide => (
                "stopped",
                "the right-hand side has an element that is not finite",
                "find it with `is_finite`",
            ),
            Self::NotFinite => (
                "broke down",
                "a product or the iterate has a number that is not finite",
                "look for NaN or infinity in the matrix, the preconditioner and the start, or rescale them",
            ),
            Self::IndefiniteOperator => {
                ("broke down", "the matrix is singular or not definite", "use `gmres`, or the direct `solve`")
            }
            Self::IndefinitePreconditioner => (
                "broke down",
                "the preconditioner is singular or not definite",
                "use `gmres`, or another preconditioner",
            ),
            Self::Singular => (
                "broke down",
                "the matrix or the preconditioner is singular to working precision",
                "look for a missing boundary condition, or equations that depend on each other",
            ),
        };
        let side = column.map_or(String::new(), |column| format!(" for right-hand side {column}"));
        let headline = format!(
            "`{name}` {verb}{side} after {} iterations, at a relative residual of {:.2e} for a tolerance of \
             {tolerance:e}",
            last.iterations, last.residual
        );
        let kept = "the `Unsolved` has the last iterate, as `last.x`";
        error(ErrorKind::Numerical, headline, &[("why", why), ("note", kept), ("help", help)])
    }
}
