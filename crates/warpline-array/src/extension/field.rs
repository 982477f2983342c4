//! The four types of number that linear algebra is done in.

use warpline_cuda::foreign::Precision;
use warpline_lang::{Complex, Inexact, Real};

use crate::Array;

/// `f32`, `f64`, or a [`Complex`] of one: the numbers that matrices are solved and transformed in.
#[diagnostic::on_unimplemented(
    message = "this operation needs `f32`, `f64`, `Complex<f32>` or `Complex<f64>`, not `{Self}`",
    note = "convert the array first, as in `x.cast::<f32>()`"
)]
pub trait Field: Inexact<Magnitude = <Self as Field>::Real> {
    /// The type of its real part: itself, unless it is complex.
    type Real: Real + Field<Real = Self::Real, Complex = Self::Complex>;
    /// The complex type with the same real part.
    type Complex: Field<Real = Self::Real, Complex = Self::Complex>;

    #[doc(hidden)]
    const PRECISION: Precision;

    #[doc(hidden)]
    fn __conjugate(array: &Array<Self>) -> Array<Self>;
}

// `Inexact` is sealed, and only this crate can implement a trait of its own for those types.
macro_rules! fields {
    ($($number:ty, $real:ty, $precision:ident, $conjugate:ident;)*) => {$(
        impl Field for $number {
            type Real = $real;
            type Complex = Complex<$real>;
            const PRECISION: Precision = Precision::$precision;

            #[inline]
            fn __conjugate(array: &Array<Self>) -> Array<Self> {
                array.$conjugate()
            }
        }
    )*};
}

fields! {
    f32, f32, F32, clone;
    f64, f64, F64, clone;
    Complex<f32>, f32, C32, conj;
    Complex<f64>, f64, C64, conj;
}

/// The complex conjugates, which real numbers are themselves.
pub fn conjugate<T: Field>(array: &Array<T>) -> Array<T> {
    T::__conjugate(array)
}
