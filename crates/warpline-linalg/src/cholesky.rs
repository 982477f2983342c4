//! Cholesky's factorisation, and solving with it.

use warpline_array::extension::{Field, lazy_strided};
use warpline_array::{Array, Triangle};
use warpline_runtime::Result;
use warpline_runtime::profile::at_caller;

use crate::batch::Batch;
use crate::failure::{Breakdown, Site};
use crate::matrices::{RightSide, is_not_finite, split_square, transposed};
use crate::rules::as_cholesky;
use crate::{cusolver, host};

/// The lower triangular `L` with `A = L Lᴴ`, for Hermitian positive definite matrices. Only their lower triangles are
/// read.
///
/// ```
/// use warpline::{linalg, prelude::*};
///
/// let a = Array::from_slice(&[4.0, 2.0, 2.0, 10.0], [2, 2], &Device::auto()?)?;
/// assert_eq!(linalg::cholesky(&a)?.to_vec()?, [2.0, 0.0, 1.0, 3.0]);
/// assert_eq!(linalg::cholesky(&-&a).unwrap_err().kind(), warpline::ErrorKind::Numerical);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
///
/// If a matrix is not positive definite, or not finite.
///
/// # Panics
///
/// If the last two axes are not square.
#[doc(alias("potrf", "cho_factor"))]
#[track_caller]
pub fn cholesky<T: Field>(a: &Array<T>) -> Result<Array<T>> {
    let _line = at_caller();
    let site = Site::new("cholesky");
    split_square(site.name, a.shape());
    let upper = lazy_strided(site.name, a.shape(), &[a], move |inputs| factor::<T>(site, &inputs.array(0)));
    Ok(as_cholesky(transposed(&upper.eval()?), a))
}

/// Gives the transposes of the factors.
fn factor<T: Field>(site: Site, a: &Array<T>) -> Result<Array<T>> {
    // Rows taken for columns would save the transposition, but the copy is made anyway, and cuSOLVER is faster on lower
    // triangles.
    let batch = Batch::of_transposed(&transposed(a).triu(0))?;
    let (statuses, has_litter) =
        if a.device().is_gpu() { cusolver::cholesky(&batch)? } else { (host::cholesky(&batch)?, false) };
    let steps = Array::arange(0, batch.rows as i32, 1, a.device());
    let mut factors = batch.into_transposed::<T>();
    // SAFETY: the statuses have been written, with this type.
    let first_bad = unsafe { statuses.into_array::<i32>() }.insert_axis(-1) - 1;
    // An element that is not finite spoils the pivot of its row, and no library reports each such pivot.
    let is_bad = (steps.equal(first_bad) | is_not_finite(&factors.diagonal(0))).eval()?;
    // This is queued before the wait, and in place.
    if has_litter {
        factors = factors.triu(0);
        factors = factors.eval()?;
    }
    if let Some(position) = site.first_bad_pivot(&is_bad, Breakdown::Indefinite)? {
        site.expect_finite(&a.tril(0))?;
        return Err(site.breakdown(Breakdown::Indefinite, position, is_bad.shape()));
    }
    Ok(factors)
}

/// The `x` with `L Lᴴ x = b`, for the factors that [`cholesky`] gave. `b` is as for [`solve`](crate::solve()).
///
/// # Errors
///
/// As for [`Array::eval`].
///
/// # Panics
///
/// If the factors are not square, or `b` does not fit them.
#[doc(alias("potrs", "cho_solve"))]
#[track_caller]
pub fn cholesky_solve<T: Field>(l: &Array<T>, b: &Array<T>) -> Result<Array<T>> {
    let _line = at_caller();
    split_square("cholesky_solve", l.shape());
    let b = RightSide::new("cholesky_solve", l, b);
    let halfway = l.solve_triangular(&b.columns, Triangle::Lower);
    Ok(b.shaped(l.adjoint().solve_triangular(&halfway, Triangle::Upper).eval()?))
}
