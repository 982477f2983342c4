//! Incomplete LU and Cholesky factorisations with no fill. The second is the first of a Hermitian matrix, with
//! the pivots shared between the factors.

use std::fmt;

use warpline_array::extension::{Call, Field, Memory, Precision, error};
use warpline_array::{Array, Triangle};
use warpline_runtime::profile::at_caller;
use warpline_runtime::{Device, ErrorKind, Result};

use super::{Schedule, Triangular, counter, crew, rows, threads_ahead, wavefront};
use crate::pattern::{ABSENT, Pattern};
use crate::validate::{expect_square, first_unusable, shown};
use crate::{Operator, SparseMatrix};

/// Triangular factors whose product equals a matrix in the places of its entries. As an [`Operator`] they apply
/// the inverse of that product, and so are a preconditioner.
#[derive(Clone)]
pub struct IncompleteFactors<T> {
    lower: Triangular<T>,
    upper: Triangular<T>,
}

/// Replaces values, of which this is the only owner, with both factors. The lower one's diagonal is left out.
fn factor(name: &str, pattern: &Pattern, precision: Precision, values: Memory) -> Result<Memory> {
    let (device, diagonal) = (pattern.device(), pattern.diagonal(0)?.eval()?);
    if let Some(row) = diagonal.equal(ABSENT).find_first()? {
        let headline = format!("`{name}` needs every element of the diagonal, and row {row} has none");
        let help = "add a small multiple of `SparseMatrix::eye`, or reorder the rows";
        return Err(error(ErrorKind::Numerical, headline, &[("help", help)]));
    }
    let (offsets, columns) = (pattern.offsets()?, pattern.columns());
    if diagonal.is_empty() {
        return Ok(values);
    } else if device.shape_hints().is_cpu {
        let indices =
            [Memory::contiguous(offsets)?, Memory::contiguous(columns)?, Memory::contiguous(&diagonal)?];
        let call = indices.iter().fold(Call::new(name, device), Call::reads).writes(&values);
        // SAFETY: the work uses these buffers as their own types.
        unsafe {
            call.host_now(|| {
                let [offsets, columns, diagonal] = indices.each_ref().map(|list| list.place().slice());
                with_type!(precision, T => {
                    rows::factor_all::<T>(offsets, columns, diagonal, values.place().slice_mut())
                });
                Ok(())
            })?;
        }
        return Ok(values);
    }
    let Schedule { order, breadth } =
        Schedule::new(&pattern.filtered(&pattern.distances().less_equal(0))?.0, false)?;
    let (mut counter, mut done) = (counter(device), order.zeros_like());
    with_type!(precision, T => {
        // SAFETY: it is the memory of an array of this type.
        let mut values = unsafe { values.into_array::<T>() };
        wavefront::factor_rows(offsets, columns, &diagonal, &order, &mut counter, &mut done, &mut values)
            .launch(crew(threads_ahead(breadth).min(order.len()), device))?;
        Memory::contiguous(&values)
    })
}

impl<T: Field> SparseMatrix<T> {
    fn incomplete(&self, name: &str) -> Result<Self> {
        let matrix = self.to_csr()?;
        let values = Memory::writing(&mut matrix.values().copy())?;
        let factors = factor(name, &matrix.stored.pattern, T::PRECISION, values)?;
        // SAFETY: they still have this type.
        Ok(matrix.revalued(unsafe { factors.into_array() }))
    }

    /// ILU(0): a unit lower and an upper factor in the places of the matrix's own entries, without pivoting.
    ///
    /// # Errors
    ///
    /// If a pivot is missing, zero or not finite, with its row; or if memory runs out.
    ///
    /// # Panics
    ///
    /// Unless the matrix is square.
    #[track_caller]
    #[doc(alias("ilu", "ilu0", "spilu"))]
    pub fn incomplete_lu(&self) -> Result<IncompleteFactors<T>> {
        let _line = at_caller();
        expect_square("incomplete_lu", self.shape());
        let factors = self.incomplete("incomplete_lu")?;
        if let Some((row, pivot)) = first_unusable(&factors.diagonal(0)?)? {
            let headline = format!("`incomplete_lu` broke down in row {row}, whose pivot is {pivot}");
            let why = "the matrix is singular or not finite, or needs pivoting";
            return Err(error(ErrorKind::Numerical, headline, &[("why", why), ("help", SHIFT)]));
        }
        Ok(IncompleteFactors {
            lower: factors.triangular(Triangle::UnitLower)?,
            upper: factors.triangular(Triangle::Upper)?,
        })
    }

    /// IC(0): a lower factor in the places of the matrix's lower triangle, and its adjoint. The matrix is taken to
    /// be Hermitian, so its upper triangle is ignored.
    ///
    /// # Errors
    ///
    /// If a pivot is missing or not positive, with its row; or if memory runs out.
    ///
    /// # Panics
    ///
    /// Unless the matrix is square.
    #[track_caller]
    #[doc(alias("ichol", "ic0"))]
    pub fn incomplete_cholesky(&self) -> Result<IncompleteFactors<T>> {
        let _line = at_caller();
        expect_square("incomplete_cholesky", self.shape());
        let factors = (self.tril(0)? + self.tril(-1)?.adjoint())?.incomplete("incomplete_cholesky")?;
        let pivots = factors.diagonal(0)?.cast::<f64>().eval()?;
        if let Some(row) = (!(pivots.greater(0.0) & pivots.is_finite())).find_first()? {
            let pivot = shown(&pivots, row)?;
            let headline = format!("`incomplete_cholesky` broke down in row {row}, whose pivot is {pivot}");
            let why = "the matrix is not positive definite, or is too far from having a dominant diagonal";
            return Err(error(ErrorKind::Numerical, headline, &[("why", why), ("help", SHIFT)]));
        }
        let unit = (Self::eye(pivots.len(), self.device())? + factors.tril(-1)?)?;
        let lower = unit.revalued(unit.values() * pivots.sqrt().cast::<T>().take(&unit.column_indices()));
        Ok(IncompleteFactors {
            lower: lower.triangular(Triangle::Lower)?,
            upper: lower.adjoint().triangular(Triangle::Upper)?,
        })
    }
}

const SHIFT: &str = "factor a copy with a larger diagonal, or precondition with `jacobi`";

impl<T: Field> IncompleteFactors<T> {
    /// The lower factor.
    pub fn lower(&self) -> &Triangular<T> {
        &self.lower
    }

    /// The upper factor.
    pub fn upper(&self) -> &Triangular<T> {
        &self.upper
    }

    /// [`Triangular::solve`] with the lower factor and then the upper.
    #[must_use]
    #[track_caller]
    pub fn solve(&self, b: &Array<T>) -> Array<T> {
        self.upper.solve(&self.lower.solve(b))
    }
}

impl<T: Field> Operator<T> for IncompleteFactors<T> {
    fn apply(&self, vector: &Array<T>) -> Result<Array<T>> {
        Ok(self.solve(vector))
    }

    fn shape(&self) -> Option<[usize; 2]> {
        self.lower.shape()
    }

    fn device(&self) -> Option<&Device> {
        self.lower.device()
    }
}

impl<T: Field> fmt::Debug for IncompleteFactors<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IncompleteFactors").field("lower", &self.lower).field("upper", &self.upper).finish()
    }
}
