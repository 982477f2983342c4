//! What the iterative solvers multiply by.

use warpline_array::Array;
use warpline_array::extension::Field;
use warpline_runtime::backend::error;
use warpline_runtime::profile::at_caller;
use warpline_runtime::{Device, ErrorKind, Result};

use crate::SparseMatrix;
use crate::validate::{expect_square, first_unusable};

/// A linear map of vectors: a matrix, a preconditioner, or a closure `|x: &Array<T>| Ok(..)` that needs no matrix.
#[doc(alias = "LinearOperator")]
pub trait Operator<T> {
    /// The image of a vector.
    ///
    /// # Errors
    ///
    /// An error ends the solve.
    fn apply(&self, vector: &Array<T>) -> Result<Array<T>>;

    /// The shape of the map's matrix if that is known, so that a solver can report a mismatch at its caller.
    fn shape(&self) -> Option<[usize; 2]> {
        None
    }

    /// Likewise, the device that it works on.
    fn device(&self) -> Option<&Device> {
        None
    }
}

impl<T, F: Fn(&Array<T>) -> Result<Array<T>>> Operator<T> for F {
    fn apply(&self, vector: &Array<T>) -> Result<Array<T>> {
        self(vector)
    }
}

impl<T: Field> Operator<T> for SparseMatrix<T> {
    fn apply(&self, vector: &Array<T>) -> Result<Array<T>> {
        Ok(self.matmul(vector))
    }

    fn shape(&self) -> Option<[usize; 2]> {
        Some(self.shape())
    }

    fn device(&self) -> Option<&Device> {
        Some(self.device())
    }
}

/// The preconditioner that divides by a matrix's diagonal. It is made by [`SparseMatrix::jacobi`].
#[derive(Clone, Debug)]
pub struct Jacobi<T> {
    inverse: Array<T>,
}

impl<T: Field> SparseMatrix<T> {
    /// The diagonal preconditioner.
    ///
    /// # Errors
    ///
    /// If an element of the diagonal is zero or not finite.
    ///
    /// # Panics
    ///
    /// Unless the matrix is square.
    #[track_caller]
    pub fn jacobi(&self) -> Result<Jacobi<T>> {
        let _line = at_caller();
        expect_square("jacobi", self.shape());
        let diagonal = self.diagonal(0)?;
        if let Some((row, value)) = first_unusable(&diagonal)? {
            let headline =
                format!("`jacobi` cannot divide by {value}, which is on the diagonal in row {row}");
            return Err(error(
                ErrorKind::Numerical,
                headline,
                &[("help", "reorder the rows, or use the direct `solve`")],
            ));
        }
        // The plain reciprocal of a complex number would square it, which can overflow.
        let shrink = diagonal.abs().recip().cast::<T>();
        Ok(Jacobi { inverse: ((diagonal * &shrink).recip() * shrink).eval()? })
    }
}

impl<T: Field> Operator<T> for Jacobi<T> {
    fn apply(&self, vector: &Array<T>) -> Result<Array<T>> {
        Ok(vector * &self.inverse)
    }

    fn shape(&self) -> Option<[usize; 2]> {
        Some([self.inverse.len(); 2])
    }

    fn device(&self) -> Option<&Device> {
        Some(self.inverse.device())
    }
}
