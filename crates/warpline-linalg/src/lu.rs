//! The LU factorisation, kept for solving and for determinants.

use std::sync::OnceLock;

use warpline_array::extension::Field;
use warpline_array::{Array, Triangle};
use warpline_lang::Complex;
use warpline_macros::{device, device_fn};
use warpline_runtime::Result;
use warpline_runtime::backend::current_capture;
use warpline_runtime::profile::at_caller;

use crate::batch::Batch;
use crate::failure::{Breakdown, Site};
use crate::matrices::{
    RightSide, identities, is_not_finite, is_single, join, leading, real, split_shape, split_square,
    transposed,
};
use crate::{cusolver, host};

/// The rounding errors leave a pivot that should be zero under this share of its sum, with few exceptions.
const LOST_IN_DOUBLE: f64 = 256.0 * f64::EPSILON;
/// The same for single precision. Large regular matrices have such pivots too, so a GPU tries those in double, which is
/// what the CPU always computes in.
const SUSPECT_IN_SINGLE: f64 = 512.0 * f32::EPSILON as f64;
/// A pivot under this share is lost in the rounding of the matrix itself.
const LOST_IN_SINGLE: f64 = 4.0 * f32::EPSILON as f64;

/// The factors of matrices whose rows, in the order of the [`permutation`](Self::permutation), are `L U`.
///
/// ```
/// use warpline::{linalg, prelude::*};
///
/// let device = Device::auto()?;
/// let lu = linalg::lu(&Array::from_slice(&[0.0, 2.0, 4.0, 1.0], [2, 2], &device)?)?;
/// assert_eq!(lu.permutation().to_vec()?, [1, 0]);
/// assert_eq!(lu.solve(&Array::from_slice(&[4.0, 6.0], [2], &device)?)?.to_vec()?, [1.0, 2.0]);
/// assert_eq!(lu.det().item()?, -8.0);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Lu<T> {
    /// `U`, and below its diagonal `L`.
    packed: Array<T>,
    /// At step `k`, row `k` changed places with row `swaps[k] - 1`.
    swaps: Array<i32>,
    /// Whether a graph computes the factors, and so may change them.
    is_in_graph: bool,
    permutation: OnceLock<Array<usize>>,
    /// Set once no pivot has been found to be zero.
    is_regular: OnceLock<()>,
}

/// A determinant as `sign * exp(ln_abs)`, which does not overflow.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogDeterminant<T: Field> {
    /// A number of magnitude 1, or 0 for a singular matrix.
    pub sign: Array<T>,
    /// The natural logarithm of the magnitude, which is minus infinity for a singular matrix.
    pub ln_abs: Array<T::Real>,
}

/// The LU factorisation with partial pivoting, of matrices of any shape. Singular ones have one too.
///
/// # Errors
///
/// If a matrix is not finite, or its factors overflow.
///
/// # Panics
///
/// If there are fewer than two axes.
#[doc(alias("getrf", "lu_factor"))]
#[track_caller]
pub fn lu<T: Field>(a: &Array<T>) -> Result<Lu<T>> {
    let _line = at_caller();
    let site = Site::new("lu");
    split_shape(site.name, a.shape());
    let lu = Lu::finite(site, &a.stop_gradient())?;
    Ok(Lu { packed: site.without_rule(a, lu.packed), ..lu })
}

/// The row that the swaps bring to a place. Going back through them lets each place have a thread.
#[device]
#[allow(dead_code)]
fn origin(swaps: &[i32], mut row: usize) -> usize {
    for step in (0..swaps.len().min(row + 1)).rev() {
        let other = swaps[step] as usize - 1;
        row = if row == step {
            other
        } else if row == other {
            step
        } else {
            row
        };
    }
    row
}

fn permutation(swaps: &Array<i32>, rows: usize) -> Array<usize> {
    let (&steps, batch) = swaps.shape().split_last().expect("swaps have an axis");
    let (all, count) = (swaps.clone(), batch.iter().product());
    let trace = device_fn!(|matrix: usize, row: usize| origin(&all[matrix * steps..][..steps], row));
    Array::from_fn([count, rows], trace, swaps.device()).reshape(join(batch, &[rows]))
}

/// Whether each pivot is lost when the matrices at these row-major positions are factored in more precision.
fn is_lost_in<T: Field, Double: Field>(a: &Array<T>, suspects: &Array<usize>) -> Result<Array<bool>> {
    let (batch, len) = split_square("lu", a.shape());
    let count = batch.iter().product();
    let lu = Lu::unchecked(&a.reshape([count, len, len]).take_axis(suspects, 0).cast::<Double>())?;
    let none = Array::full([count, len], false, a.device());
    Ok(none.scatter([suspects], lu.is_within(LOST_IN_SINGLE)).reshape(join(batch, &[len])))
}

impl<T: Field> Lu<T> {
    fn unchecked(a: &Array<T>) -> Result<Self> {
        let (packed, swaps) = if a.is_empty() {
            (a.clone(), Array::zeros(a.diagonal(0).shape(), a.device()))
        } else {
            let batch = Batch::of_transposed(&transposed(a))?;
            let swaps = if a.device().is_gpu() { cusolver::lu(&batch) } else { host::lu(&batch) }?;
            (transposed(&batch.into_transposed()), swaps)
        };
        let is_in_graph = current_capture(a.device()).is_some();
        Ok(Self { packed, swaps, is_in_graph, permutation: OnceLock::new(), is_regular: OnceLock::new() })
    }

    /// The factors of finite matrices, if those are finite too. cuSOLVER can lose a NaN, so both are looked at.
    pub(crate) fn finite(site: Site, a: &Array<T>) -> Result<Self> {
        let a = &a.eval()?;
        let lu = Self::unchecked(a)?;
        let is_bad = is_not_finite(a).any_axis(-2) | is_not_finite(&transposed(&lu.packed)).any_axis(-1);
        if let Some(position) = site.first_bad_pivot(&is_bad, Breakdown::Overflow)? {
            site.expect_finite(a)?;
            return Err(site.breakdown(Breakdown::Overflow, position, is_bad.shape()));
        }
        Ok(lu)
    }

    /// Whether each pivot of square matrices is at most this share of the magnitudes that were added up for it, or
    /// comes from elements that are not finite.
    ///
    /// Unlike a comparison with the largest pivot, that does not depend on the scales of rows and columns.
    fn is_within(&self, share: f64) -> Array<bool> {
        let (magnitudes, pivots) = (self.packed.abs(), self.packed.diagonal(0).abs());
        let cancelled = (transposed(&magnitudes) * &magnitudes).tril(-1).sum_axis(-1);
        !pivots.greater((cancelled + &pivots) * real::<T>(share))
    }

    /// Factors of square matrices, each of whose pivots is more than the rounding errors of the sum that gave it.
    pub(crate) fn regular(site: Site, a: &Array<T>) -> Result<Self> {
        let lu = Self::unchecked(a)?;
        let is_bad_within = |share| lu.is_within(share) | is_not_finite(a).any_axis(-2);
        let is_bad = if is_single::<T>() && a.device().is_gpu() && !lu.is_in_graph {
            let suspects = is_bad_within(SUSPECT_IN_SINGLE).any_axis(-1);
            if suspects.find_first()?.is_none() {
                return Ok(lu);
            }
            let settle =
                if T::PRECISION.is_complex() { is_lost_in::<T, Complex<f64>> } else { is_lost_in::<T, f64> };
            is_bad_within(LOST_IN_SINGLE) | settle(a, &suspects.flat_nonzero()?)?
        } else {
            is_bad_within(if is_single::<T>() { LOST_IN_SINGLE } else { LOST_IN_DOUBLE })
        };
        let Some(position) = site.first_bad_pivot(&is_bad, Breakdown::Singular)? else { return Ok(lu) };
        site.expect_finite(a)?;
        let pivot =
            lu.packed.diagonal(0).abs().flatten().slice_axis(position..=position, 0).cast::<f64>().item()?;
        let breakdown = match pivot {
            0.0 => Breakdown::Singular,
            _ if pivot.is_finite() => Breakdown::NearlySingular,
            _ => Breakdown::Overflow,
        };
        Err(site.breakdown(breakdown, position, is_bad.shape()))
    }

    /// The lower triangular factors, with ones on their diagonals: `m` by `min(m, n)`, for matrices of `m` by `n`.
    #[must_use]
    pub fn l(&self) -> Array<T> {
        let (_, [rows, columns]) = split_shape("l", self.packed.shape());
        let len = rows.min(columns);
        leading(&self.packed, len, -1).tril(-1) + identities(&[], [rows, len], &self.packed)
    }

    /// The upper triangular factors: `min(m, n)` by `n`.
    #[must_use]
    pub fn u(&self) -> Array<T> {
        leading(&self.packed, self.swaps.dim(-1), -2).triu(0)
    }

    /// For each row of `L U`, the row of the matrix that it is.
    #[must_use]
    pub fn permutation(&self) -> Array<usize> {
        let compute = || permutation(&self.swaps, self.packed.dim(-2));
        if self.can_remember() { self.permutation.get_or_init(compute).clone() } else { compute() }
    }

    /// Whether what is found out now stays true. In a capture, nothing has a value yet.
    fn can_remember(&self) -> bool {
        !self.is_in_graph && current_capture(self.packed.device()).is_none()
    }

    /// The `x` with `A x = b`, where `b` is as for [`solve`](crate::solve()). Unlike that, it takes matrices that are
    /// all but singular, and it waits for the device only the first time.
    ///
    /// # Errors
    ///
    /// If a pivot is zero.
    ///
    /// # Panics
    ///
    /// If the matrices are not square, or `b` does not fit them.
    #[doc(alias("getrs", "lu_solve"))]
    #[track_caller]
    pub fn solve(&self, b: &Array<T>) -> Result<Array<T>> {
        let _line = at_caller();
        let b = self.prepare(Site::new("Lu::solve"), b)?;
        Ok(b.shaped(self.substitute(&b.columns).eval()?))
    }

    /// The `x` with `Aᴴ x = b`.
    ///
    /// # Errors
    ///
    /// As for [`solve`](Self::solve).
    ///
    /// # Panics
    ///
    /// As for [`solve`](Self::solve).
    #[track_caller]
    pub fn solve_adjoint(&self, b: &Array<T>) -> Result<Array<T>> {
        let _line = at_caller();
        let (b, adjoint) = (self.prepare(Site::new("Lu::solve_adjoint"), b)?, self.packed.adjoint());
        let halfway = adjoint.solve_triangular(&b.columns, Triangle::Lower);
        let permuted = adjoint.solve_triangular(&halfway, Triangle::UnitUpper);
        Ok(b.shaped(
            permuted.zeros_like().scatter_along_axis(&self.row_indices(&permuted), &permuted, -2).eval()?,
        ))
    }

    #[track_caller]
    fn prepare(&self, site: Site, b: &Array<T>) -> Result<RightSide<T>> {
        split_square(site.name, self.packed.shape());
        let b = RightSide::new(site.name, &self.packed, b);
        // A recording does the same work whatever has been found out since the last.
        if self.is_regular.get().is_none() || !self.can_remember() {
            let is_zero = !self.packed.diagonal(0).cast::<bool>();
            if let Some(position) = site.first_bad_pivot(&is_zero, Breakdown::Singular)? {
                return Err(site.breakdown(Breakdown::Singular, position, is_zero.shape()));
            } else if self.can_remember() {
                self.is_regular.get_or_init(|| ());
            }
        }
        Ok(b)
    }

    fn row_indices(&self, columns: &Array<T>) -> Array<usize> {
        self.permutation().insert_axis(-1).broadcast_to(columns.shape())
    }

    /// Solves for matrices whose leading axes the factors' broadcast to.
    pub(crate) fn substitute(&self, columns: &Array<T>) -> Array<T> {
        let permuted = columns.take_along_axis(&self.row_indices(columns), -2);
        self.packed
            .solve_triangular(&self.packed.solve_triangular(&permuted, Triangle::UnitLower), Triangle::Upper)
    }

    /// The pivots, with the sign changed of each that came from another row.
    #[track_caller]
    fn signed_pivots(&self, name: &str) -> Array<T> {
        let (_, len) = split_square(name, self.packed.shape());
        let pivots = self.packed.diagonal(0);
        (&self.swaps - 1).equal(Array::arange(0, len as i32, 1, pivots.device())).if_else(&pivots, -&pivots)
    }

    /// The determinants.
    ///
    /// # Panics
    ///
    /// If the matrices are not square.
    #[must_use]
    #[track_caller]
    pub fn det(&self) -> Array<T> {
        /// No product of numbers whose logarithms' magnitudes add up to less leaves the range of an `f32`.
        const MOST_SAFE: f64 = 80.0;
        let (pivots, LogDeterminant { sign, ln_abs }) = (self.signed_pivots("det"), self.slogdet());
        let is_safe = pivots.abs().ln().abs().sum_axis(-1).less(real::<T>(MOST_SAFE));
        // A part of a complex sign that is zero must not be multiplied by infinity.
        let half = (ln_abs * real::<T>(0.5)).exp().minimum(real::<T>(largest::<T>())).cast::<T>();
        is_safe.if_else(pivots.product_axis(-1), sign * &half * &half)
    }

    /// The signs and logarithms of the determinants.
    ///
    /// # Panics
    ///
    /// If the matrices are not square.
    #[must_use]
    #[track_caller]
    pub fn slogdet(&self) -> LogDeterminant<T> {
        let pivots = self.signed_pivots("slogdet");
        let phases = pivots.map(device_fn!(|pivot: T| pivot.__unscaled(pivot.__magnitude())));
        LogDeterminant {
            sign: pivots.cast::<bool>().if_else(phases, T::ZERO).product_axis(-1),
            ln_abs: pivots.abs().ln().sum_axis(-1),
        }
    }
}

fn largest<T: Field>() -> f64 {
    if is_single::<T>() { f32::MAX.into() } else { f64::MAX }
}
