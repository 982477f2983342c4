//! What follows from one LU factorisation: solutions, inverses and determinants.

use warpline_array::extension::{Field, lazy_strided};
use warpline_array::{Array, Together};
use warpline_runtime::Result;
use warpline_runtime::profile::at_caller;

use crate::failure::Site;
use crate::lu::{LogDeterminant, Lu};
use crate::matrices::{RightSide, identities, join, split_square};
use crate::rules::{as_determinant, as_log_determinant, as_solution};

/// The `x` with `A x = b`.
///
/// As in NumPy, `b` is a vector if it has one axis, and otherwise matrices, whose leading axes broadcast with `a`'s. To
/// solve with the same matrices again, keep their [`lu`](crate::lu()) or [`cholesky`](crate::cholesky()) factors.
///
/// ```
/// use warpline::{linalg, prelude::*};
///
/// let device = Device::auto()?;
/// let a = Array::from_slice(&[2.0f32, 1.0, 1.0, 2.5], [2, 2], &device)?;
/// let b = Array::from_slice(&[4.0, 6.0], [2], &device)?;
/// assert_eq!(linalg::solve(&a, &b)?.to_vec()?, [1.0, 2.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
///
/// If a matrix of `a` is not finite, or is singular to working precision.
///
/// # Panics
///
/// If the matrices of `a` are not square, or `b` does not fit them.
#[doc(alias = "gesv")]
#[track_caller]
pub fn solve<T: Field>(a: &Array<T>, b: &Array<T>) -> Result<Array<T>> {
    let _line = at_caller();
    split_square("solve", a.shape());
    let b = RightSide::new("solve", a, b);
    let site = Site::new("solve");
    // An empty result is never computed.
    if b.columns.is_empty() {
        Lu::regular(site, &a.eval()?)?;
    }
    Ok(b.shaped(solution(site, a, &b.columns).eval()?))
}

fn solution<T: Field>(site: Site, a: &Array<T>, columns: &Array<T>) -> Array<T> {
    let x = lazy_strided(site.name, columns.shape(), &[a, columns], move |inputs| {
        Ok(Lu::<T>::regular(site, &inputs.array(0))?.substitute(&inputs.array(1)))
    });
    as_solution(x, a, columns)
}

/// The inverses. To multiply by one, [`solve`] is faster and more accurate.
///
/// # Errors
///
/// If a matrix is not finite, or is singular to working precision.
///
/// # Panics
///
/// If the matrices are not square.
#[doc(alias("inverse", "getri"))]
#[track_caller]
pub fn inv<T: Field>(a: &Array<T>) -> Result<Array<T>> {
    let _line = at_caller();
    inverse(Site::new("inv"), a)
}

#[track_caller]
fn inverse<T: Field>(site: Site, a: &Array<T>) -> Result<Array<T>> {
    let (batch, len) = split_square(site.name, a.shape());
    solution(site, a, &identities(&[], [len; 2], a).eval()?.broadcast_to(join(batch, &[len; 2]))).eval()
}

/// The determinants. Those of large matrices soon overflow or underflow, which [`slogdet`] does not.
///
/// # Errors
///
/// If a matrix is not finite.
///
/// # Panics
///
/// If the matrices are not square.
#[doc(alias = "determinant")]
#[track_caller]
pub fn det<T: Field>(a: &Array<T>) -> Result<Array<T>> {
    let _line = at_caller();
    split_square("det", a.shape());
    Ok(as_determinant(Lu::finite(Site::new("det"), &a.stop_gradient())?.det().eval()?, a))
}

/// The signs of the determinants, and the logarithms of their magnitudes.
///
/// # Errors
///
/// If a matrix is not finite.
///
/// # Panics
///
/// If the matrices are not square.
#[doc(alias("logdet", "logabsdet"))]
#[track_caller]
pub fn slogdet<T: Field>(a: &Array<T>) -> Result<LogDeterminant<T>> {
    let _line = at_caller();
    split_square("slogdet", a.shape());
    let determinant = Lu::finite(Site::new("slogdet"), &a.stop_gradient())?.slogdet();
    (&determinant.sign, &determinant.ln_abs).eval()?;
    Ok(as_log_determinant(determinant, a))
}

/// The product of so many of each matrix, or of its inverse if `exponent` is negative, by repeated squaring.
///
/// # Errors
///
/// As for [`inv`], if `exponent` is negative.
///
/// # Panics
///
/// If the matrices are not square.
#[track_caller]
pub fn matrix_power<T: Field>(a: &Array<T>, exponent: i64) -> Result<Array<T>> {
    let _line = at_caller();
    let (batch, len) = split_square("matrix_power", a.shape());
    let base = match exponent {
        0 => return Ok(identities(batch, [len; 2], a)),
        ..0 => inverse(Site::new("matrix_power"), a)?,
        _ => a.eval()?,
    };
    let (bits, mut power) = (exponent.unsigned_abs(), base.clone());
    for bit in (0..bits.ilog2()).rev() {
        power = power.matmul(&power);
        power = if bits >> bit & 1 == 1 { power.matmul(&base) } else { power }.eval()?;
    }
    Ok(power)
}
