//! The four types of number that linear algebra is done in.

use std::ops::{Add, Div, Mul, Neg, Sub};

use warpline_cuda::foreign::Precision;
use warpline_lang::{Complex, Inexact, Real};
use warpline_macros::device;

use crate::Array;

/// `f32`, `f64`, or a [`Complex`] of one: the numbers that matrices are solved and transformed in.
#[diagnostic::on_unimplemented(
    message = "this operation needs `f32`, `f64`, `Complex<f32>` or `Complex<f64>`, not `{Self}`",
    note = "convert the array first, as in `x.cast::<f32>()`"
)]
#[device]
pub trait Field:
    Inexact<Magnitude = <Self as Field>::Real>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The type of its real part: itself, unless it is complex.
    type Real: Real + Field<Real = Self::Real, Complex = Self::Complex>;
    /// The complex type with the same real part.
    type Complex: Field<Real = Self::Real, Complex = Self::Complex>;

    #[doc(hidden)]
    const PRECISION: Precision;
}

// `Inexact` is sealed, and only this crate can implement a trait of its own for those types.
macro_rules! fields {
    ($($number:ty, $real:ty, $precision:ident;)*) => {$(
        #[device]
        impl Field for $number {
            type Real = $real;
            type Complex = Complex<$real>;
            const PRECISION: Precision = Precision::$precision;
        }
    )*};
}

fields! {
    f32, f32, F32;
    f64, f64, F64;
    Complex<f32>, f32, C32;
    Complex<f64>, f64, C64;
}

/// The complex conjugates. Real numbers are their own, so a view of them stays a view.
pub fn conjugate<T: Field>(array: &Array<T>) -> Array<T> {
    if T::PRECISION.is_complex() { array.conj() } else { array.clone() }
}
