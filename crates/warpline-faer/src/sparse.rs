//! The sparse LU factorisation, with partial pivoting, and COLAMD's order of a matrix's columns.
//!
//! There is one instance, for `f64`: the other types are widened to it, since each would add as much to the build.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::solvers::SolveCore;
use faer::sparse::linalg::solvers::{self, SymbolicLu};
use faer::sparse::linalg::{LuError, colamd};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};
use faer::{Conj, MatMut};

use crate::threads::with_threads;

/// Why a matrix has no factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// No values in these places would make the matrix regular.
    Singular,
    /// The factors do not fit in memory.
    OutOfMemory,
}

/// The places of a square matrix of compressed columns, each with increasing rows.
fn pattern<'a>(offsets: &'a [usize], rows: &'a [usize]) -> SymbolicSparseColMatRef<'a, usize> {
    SymbolicSparseColMatRef::new_checked(offsets.len() - 1, offsets.len() - 1, offsets, None, rows)
}

/// An order of the columns of a square matrix, given as for [`Lu::new`], that keeps its QR factors sparse.
pub fn column_order(offsets: &[usize], rows: &[usize]) -> Result<Vec<usize>, Failure> {
    let len = offsets.len() - 1;
    let (mut order, mut inverse) = (vec![0; len], vec![0; len]);
    let scratch = MemBuffer::try_new(colamd::order_scratch::<usize>(len, len, rows.len()));
    let mut scratch = scratch.map_err(|_| Failure::OutOfMemory)?;
    colamd::order(
        &mut order,
        &mut inverse,
        pattern(offsets, rows),
        Default::default(),
        MemStack::new(&mut scratch),
    )
    .map_err(|_| Failure::OutOfMemory)?;
    Ok(order)
}

/// The factors of a square matrix. A zero pivot is not detected here: it gives solutions that are not finite.
pub struct Lu(solvers::Lu<usize, f64>);

impl Lu {
    /// Factors a matrix of compressed columns, each with increasing rows.
    pub fn new(offsets: &[usize], rows: &[usize], values: &[f64]) -> Result<Self, Failure> {
        let pattern = pattern(offsets, rows);
        let symbolic = SymbolicLu::try_new(pattern).map_err(|_| Failure::OutOfMemory)?;
        match with_threads(|| {
            solvers::Lu::try_new_with_symbolic(symbolic, SparseColMatRef::new(pattern, values))
        }) {
            Ok(factors) => Ok(Self(factors)),
            Err(LuError::SymbolicSingular { .. }) => Err(Failure::Singular),
            Err(LuError::Generic(_)) => Err(Failure::OutOfMemory),
        }
    }

    /// Replaces `count` right-hand sides, which lie one after another, with their solutions.
    pub fn solve(&self, sides: &mut [f64], count: usize) {
        let len = sides.len() / count;
        let sides = MatMut::from_column_major_slice_mut(sides, len, count);
        with_threads(|| self.0.solve_in_place_with_conj(Conj::No, sides));
    }
}
