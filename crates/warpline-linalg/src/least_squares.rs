//! What follows from singular values: least squares, pseudo-inverses, ranks and condition numbers.

use warpline_array::Array;
use warpline_array::extension::Field;
use warpline_runtime::Result;
use warpline_runtime::profile::at_caller;

use crate::failure::Site;
use crate::matrices::{RightSide, epsilon, leading, real, split_shape};
use crate::svd::{Svd, Vectors, decompose};

/// The most that a solver's default tolerance grows to. NumPy's rule, `max(m, n)` roundings, would drop a singular value
/// of a tenth of the largest from a million rows of `f32`.
const MOST_DEFAULT_TOLERANCE: f64 = 1e-5;

/// What [`lstsq`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LeastSquares<T: Field> {
    /// Of those `x` that make the norm of `A x - b` least, the one of least norm.
    pub solution: Array<T>,
    /// The square of that norm, for each column of `b`. It is computed if it is read.
    pub residuals: Array<T::Real>,
    /// How many singular values of each matrix were used.
    pub rank: Array<usize>,
    /// All of them, from the largest down.
    pub singular_values: Array<T::Real>,
}

/// Whether each singular value counts: it is over the tolerance times its matrix's largest.
fn is_significant<T: Field>(s: &Array<T::Real>, tolerance: f64) -> Array<bool> {
    s.greater(leading(s, s.dim(-1).min(1), -1) * real::<T>(tolerance))
}

/// The caller's tolerance, or `max(m, n)` roundings up to `most`.
#[track_caller]
fn tolerance_for(name: &str, shape: &[usize], chosen: Option<f64>, epsilon: f64, most: f64) -> f64 {
    let (_, [rows, columns]) = split_shape(name, shape);
    let tolerance = chosen.unwrap_or((rows.max(columns) as f64 * epsilon).min(most));
    assert!(tolerance >= 0.0, "`{name}` needs a tolerance of at least 0, and got {tolerance}");
    tolerance
}

/// A decomposition, which of its values count, and `V` with its columns divided by those, or zero for the others.
#[track_caller]
fn inverted<T: Field>(
    site: Site,
    a: &Array<T>,
    tolerance: Option<f64>,
) -> Result<(Svd<T>, Array<bool>, Array<T>)> {
    let tolerance =
        tolerance_for(site.name, a.shape(), tolerance, epsilon(T::PRECISION), MOST_DEFAULT_TOLERANCE);
    let svd = decompose(site, a, Vectors::Thin)?;
    let is_kept = is_significant::<T>(&svd.s, tolerance);
    let right = svd.vh.adjoint() * is_kept.if_else(svd.s.recip(), real::<T>(0.0)).cast::<T>().insert_axis(-2);
    Ok((svd, is_kept, right))
}

/// Solves `A x = b` as nearly as can be, for matrices of any shape and rank. `b` is as for [`solve`](crate::solve()).
///
/// Singular values up to `tolerance` times the largest count as zero. For `None`, that is `max(m, n)` times the type's
/// epsilon, and at most 1e-5.
///
/// ```
/// use warpline::{linalg, prelude::*};
///
/// // The line through (0, 1), (1, 3) and (2, 5).
/// let device = Device::auto()?;
/// let a = Array::from_slice(&[0.0, 1.0, 1.0, 1.0, 2.0, 1.0], [3, 2], &device)?;
/// let fit = linalg::lstsq(&a, &Array::from_slice(&[1.0, 3.0, 5.0], [3], &device)?, None)?;
/// assert_eq!((fit.solution.round().to_vec()?, fit.rank.item()?), (vec![2.0, 1.0], 2));
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
///
/// As for [`svd`](crate::svd()).
///
/// # Panics
///
/// If `b` does not fit `a`, or the tolerance is negative or NaN.
#[doc(alias("least_squares", "gelsd"))]
#[track_caller]
pub fn lstsq<T: Field>(a: &Array<T>, b: &Array<T>, tolerance: Option<f64>) -> Result<LeastSquares<T>> {
    let _line = at_caller();
    let b = RightSide::new("lstsq", a, b);
    let (svd, is_kept, right) = inverted(Site::new("lstsq"), a, tolerance)?;
    let solution = right.matmul(&svd.u.adjoint().matmul(&b.columns)).eval()?;
    let residuals = b.shaped((a.matmul(&solution) - &b.columns).abs().square().sum_axis(-2));
    Ok(LeastSquares {
        solution: b.shaped(solution),
        residuals,
        rank: is_kept.count_axis(-1),
        singular_values: svd.s,
    })
}

/// The Moore-Penrose pseudo-inverses. The tolerance is as for [`lstsq`].
///
/// # Errors
///
/// As for [`svd`](crate::svd()).
///
/// # Panics
///
/// If there are fewer than two axes, or the tolerance is negative or NaN.
#[doc(alias = "pseudo_inverse")]
#[track_caller]
pub fn pinv<T: Field>(a: &Array<T>, tolerance: Option<f64>) -> Result<Array<T>> {
    let _line = at_caller();
    let (svd, _, right) = inverted(Site::new("pinv"), a, tolerance)?;
    right.matmul(&svd.u.adjoint()).eval()
}

/// How many singular values of each matrix are over `tolerance` times its largest. For `None`, that is `max(m, n)` times
/// the type's epsilon.
///
/// # Errors
///
/// As for [`svd`](crate::svd()).
///
/// # Panics
///
/// If there are fewer than two axes, or the tolerance is negative or NaN.
#[doc(alias = "rank")]
#[track_caller]
pub fn matrix_rank<T: Field>(a: &Array<T>, tolerance: Option<f64>) -> Result<Array<usize>> {
    let _line = at_caller();
    let tolerance = tolerance_for("matrix_rank", a.shape(), tolerance, epsilon(T::PRECISION), f64::INFINITY);
    is_significant::<T>(&decompose(Site::new("matrix_rank"), a, Vectors::None)?.s, tolerance)
        .count_axis(-1)
        .eval()
}

/// The condition numbers in the 2-norm: the largest singular value over the least, or infinity if that is zero.
///
/// # Errors
///
/// As for [`svd`](crate::svd()).
///
/// # Panics
///
/// If there are fewer than two axes, or either of the last two is empty.
#[doc(alias = "condition_number")]
#[track_caller]
pub fn cond<T: Field>(a: &Array<T>) -> Result<Array<T::Real>> {
    let _line = at_caller();
    let (_, matrix) = split_shape("cond", a.shape());
    assert!(!matrix.contains(&0), "`cond` needs matrices with elements, and got the shape {:?}", a.shape());
    let s = decompose(Site::new("cond"), a, Vectors::None)?.s;
    let (largest, least) = (s.slice_axis(0, -1), s.slice_axis(-1, -1));
    least.equal(real::<T>(0.0)).if_else(real::<T>(f64::INFINITY), largest / &least).eval()
}
