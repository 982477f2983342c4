//! Conversions and mathematical functions of each element.

#![allow(dead_code, reason = "only the device functions' twins are used")]

use std::any::TypeId;

use warpline_lang::definition::Callee;
use warpline_lang::{
    Arithmetic, Complex, Float, Inexact, Integer, Number, Real, Scalar, convert_scalar, math,
};
use warpline_macros::device;

use super::elementwise::{apply, costly, input, library, methods};
use super::operators::division;
use super::{Array, Operand};

#[device]
#[intrinsic(convert_scalar)]
pub(crate) fn convert<T: Scalar, U: Scalar>(_value: T) -> U {
    unreachable!("only a device converts")
}

#[device]
fn square<T: Arithmetic>(value: T) -> T {
    value.__product(value)
}

#[device]
#[derivative(level::twin::<T>)]
fn sign<T: Number>(value: T) -> T {
    match value {
        _ if value > T::ZERO => T::ONE,
        _ if value < T::ZERO => T::ZERO - T::ONE,
        _ => convert(convert::<T, T::__Value>(value + T::ZERO)),
    }
}

#[device]
fn level<T: Number>(_: T, _: T) -> T {
    T::ZERO
}

#[device]
fn mod_floor_slopes<T: Number>(value: T, divisor: T, remainder: T) -> [T; 2] {
    [T::ONE, (remainder - value) / divisor]
}

#[device]
fn clamp<T: Number>(value: T, least: T, greatest: T) -> T {
    math::minimum(math::maximum(value, least), greatest)
}

/// Whether a truncated division's remainder is on the other side of zero than the divisor.
#[device]
fn is_overshot<T: Number>(remainder: T, divisor: T) -> bool {
    remainder != T::ZERO && (remainder < T::ZERO) != (divisor < T::ZERO)
}

#[device]
#[track_caller]
#[derivative(mod_floor_slopes::twin::<T>)]
fn mod_floor<T: Number>(value: T, divisor: T) -> T {
    let remainder = value % divisor;
    match remainder {
        _ if is_overshot(remainder, divisor) => remainder + divisor,
        // A float's zero takes the divisor's sign.
        _ if remainder == T::ZERO => {
            let zero = T::ZERO * if divisor < T::ZERO { T::ZERO - T::ONE } else { T::ONE };
            if T::__HAS_PARTIALS { zero - (T::ZERO - remainder) } else { zero }
        }
        _ => remainder,
    }
}

#[device]
#[track_caller]
fn div_floor<T: Number>(value: T, divisor: T) -> T {
    // In 16 bits, taking the remainder off would round by more than the divisor.
    floored_quotient(value.cast::<T::__Wide>(), divisor.cast()).cast()
}

#[device]
#[track_caller]
fn floored_quotient<T: Number>(value: T, divisor: T) -> T {
    let (quotient, remainder) = (value / divisor, value % divisor);
    let back = if is_overshot(remainder, divisor) { T::ONE } else { T::ZERO };
    if 0.5f32.cast::<T>() == T::ZERO || divisor == T::ZERO {
        return quotient - back;
    }
    // For floats, this is an integer but for its rounding.
    let whole = (((value - remainder) / divisor - back).cast::<f64>()).round_ties_even();
    if whole == 0.0 { 0f64.copysign(quotient.cast()).cast() } else { whole.cast() }
}

#[device]
fn complex<T: Real>(re: T, im: T) -> Complex<T> {
    Complex { re, im }
}

#[device]
fn argument<T: Real>(value: Complex<T>) -> T {
    value.im.atan2(value.re)
}

/// Declares the methods that are a function of [`math`].
macro_rules! math_methods {
    ($kind:ident: $($name:ident($($parameter:ident),*))*) => {
        methods! {$(
            #[doc = concat!("[`math::", stringify!($name), "()`] of each element.")]
            fn $name($($parameter),*) -> T = $kind(math::$name::twin::<T>);
        )*}
    };
}

impl<T: Scalar> Array<T> {
    /// Each element converted as by `as`: floats saturate, and NaN becomes the integer 0. As in NumPy, any number
    /// but zero is `true`, and a complex number becomes real by losing its imaginary part. A [`Dual`](crate::Dual)
    /// keeps the partials that `U` has room for.
    #[doc(alias = "astype")]
    #[must_use]
    #[track_caller]
    pub fn cast<U: Scalar>(&self) -> Array<U> {
        if TypeId::of::<T>() == TypeId::of::<U>() {
            return Array::new(self.handle.clone());
        }
        apply("cast", library(Callee::of(convert::twin::<T, U>)), &mut [input(&mut &*self)])
    }
}

impl<T: Arithmetic> Array<T> {
    methods! {
        /// The magnitude of each element. That of the least signed integer wraps to itself.
        fn abs() -> T::Magnitude = library(T::__magnitude__needs_device_attribute);
        /// The complex conjugate of each element, which a real number is itself.
        fn conj() -> T = library(T::__conjugate__needs_device_attribute);
        /// Each element times itself.
        fn square() -> T = library(square::twin::<T>);
    }
}

impl<T: Number> Array<T> {
    math_methods!(library: maximum(other) minimum(other));

    methods! {
        /// 1, -1 or 0 by each element's sign, and NaN for NaN.
        fn sign() -> T = library(sign::twin::<T>);
        /// Each element moved into a range. Any NaN gives NaN, and `max` wins if it is less than `min`.
        #[doc(alias = "clip")]
        fn clamp(min, max) -> T = library(clamp::twin::<T>);
        /// The quotient rounded down, as NumPy's `//`. Rust's `/` on integers rounds toward zero.
        #[doc(alias = "floor_divide")]
        fn div_floor(divisor) -> T = division::<T>(div_floor::twin::<T>);
        /// The remainder with the divisor's sign, as NumPy's `%`. Rust's has the dividend's.
        #[doc(alias("mod", "remainder"))]
        fn mod_floor(divisor) -> T = division::<T>(mod_floor::twin::<T>);
    }
}

impl<T: Integer> Array<T> {
    methods! {
        /// The number of bits that are set in each element.
        fn count_ones() -> u32 = library(T::count_ones__needs_device_attribute);
        /// The number of bits above the highest that is set in each element.
        fn leading_zeros() -> u32 = library(T::leading_zeros__needs_device_attribute);
        /// The number of bits below the lowest that is set in each element.
        fn trailing_zeros() -> u32 = library(T::trailing_zeros__needs_device_attribute);
    }

    /// Each element to a power, which wraps.
    #[must_use]
    #[track_caller]
    pub fn pow(&self, exponent: impl Operand<u32>) -> Self {
        apply(
            "pow",
            costly(Callee::of(T::wrapping_pow__needs_device_attribute)),
            &mut [input(&mut &*self), input(&mut { exponent })],
        )
    }
}

macro_rules! inexact_methods {
    ($($name:ident = $twin:ident)*) => {
        methods! {$(
            #[doc = concat!("[`math::", stringify!($name), "()`] of each element, or its principal value for a [`Complex`].")]
            fn $name() -> T = costly(T::$twin);
        )*}
    };
}

impl<T: Inexact> Array<T> {
    methods! {
        /// The square root of each element. That of a real number is correctly rounded.
        fn sqrt() -> T = costly(T::__sqrt__needs_device_attribute);
        /// `1 / x` for each element.
        #[doc(alias = "reciprocal")]
        fn recip() -> T = costly(T::__reciprocal__needs_device_attribute);
        /// Each element to a power.
        #[doc(alias = "power")]
        fn powf(exponent) -> T = costly(T::__power__needs_device_attribute);
    }

    inexact_methods! {
        cbrt = __cbrt__needs_device_attribute
        exp = __exp__needs_device_attribute
        exp2 = __exp2__needs_device_attribute
        ln = __ln__needs_device_attribute
        log2 = __log2__needs_device_attribute
        log10 = __log10__needs_device_attribute
        sin = __sin__needs_device_attribute
        cos = __cos__needs_device_attribute
        tan = __tan__needs_device_attribute
        asin = __asin__needs_device_attribute
        acos = __acos__needs_device_attribute
        atan = __atan__needs_device_attribute
        sinh = __sinh__needs_device_attribute
        cosh = __cosh__needs_device_attribute
        tanh = __tanh__needs_device_attribute
        asinh = __asinh__needs_device_attribute
        acosh = __acosh__needs_device_attribute
        atanh = __atanh__needs_device_attribute
    }

    /// Each element to an integer power. [`square`](Self::square) is quicker for 2.
    #[must_use]
    #[track_caller]
    pub fn powi(&self, exponent: impl Operand<i32>) -> Self {
        apply(
            "powi",
            costly(Callee::of(T::__integer_power__needs_device_attribute)),
            &mut [input(&mut &*self), input(&mut { exponent })],
        )
    }
}

impl<T: Float> Array<T> {
    methods! {
        /// Each element rounded down.
        fn floor() -> T = library(T::floor__needs_device_attribute);
        /// Each element rounded up.
        fn ceil() -> T = library(T::ceil__needs_device_attribute);
        /// Each element rounded toward zero.
        fn trunc() -> T = library(T::trunc__needs_device_attribute);
        /// What [`trunc`](Self::trunc) takes off each element.
        fn fract() -> T = library(T::fract__needs_device_attribute);
        /// Each element rounded to the nearest integer, ties away from zero, as in `std`.
        fn round() -> T = library(T::round__needs_device_attribute);
        /// Each element rounded to the nearest integer, ties to even, as NumPy's `round`.
        #[doc(alias = "rint")]
        fn round_ties_even() -> T = library(T::round_ties_even__needs_device_attribute);
        /// `self * factor + addend`, with one rounding. Written with operators, it has two.
        fn mul_add(factor, addend) -> T = library(T::mul_add__needs_device_attribute);
        /// Each element's magnitude with the sign of `sign`.
        fn copysign(sign) -> T = library(T::copysign__needs_device_attribute);
        /// Each element from radians to degrees.
        fn to_degrees() -> T = library(T::to_degrees__needs_device_attribute);
        /// Each element from degrees to radians.
        fn to_radians() -> T = library(T::to_radians__needs_device_attribute);
        /// The bits of each element.
        fn to_bits() -> T::Bits = library(T::to_bits__needs_device_attribute);
    }

    math_methods! {
        costly: exp10() exp_m1() ln_1p() log(base) rsqrt() hypot(other) atan2(denominator) erf() erfc() erfinv() gamma() ln_gamma()
    }
}

impl<T: Real> Array<Complex<T>> {
    /// The complex numbers with these parts, which are broadcast together.
    #[must_use]
    #[track_caller]
    pub fn from_parts(re: &Array<T>, im: impl Operand<T>) -> Self {
        apply(
            "from_parts",
            library(Callee::of(complex::twin::<T>)),
            &mut [input::<T>(&mut { re }), input(&mut { im })],
        )
    }

    /// The real part of each element.
    #[doc(alias = "real")]
    #[must_use]
    #[track_caller]
    pub fn re(&self) -> Array<T> {
        self.cast()
    }

    /// The imaginary part of each element.
    #[doc(alias = "imag")]
    #[must_use]
    #[track_caller]
    pub fn im(&self) -> Array<T> {
        self.imaginary()
    }

    /// The angle of each element, from -π to π.
    #[doc(alias = "angle")]
    #[must_use]
    #[track_caller]
    pub fn arg(&self) -> Array<T> {
        apply("arg", costly(Callee::of(argument::twin::<T>)), &mut [input::<Complex<T>>(&mut &*self)])
    }
}

impl<T: Arithmetic> Array<T> {
    pub(super) fn imaginary(&self) -> Array<T::Magnitude> {
        apply("im", library(Callee::of(T::__imaginary__needs_device_attribute)), &mut [input(&mut &*self)])
    }
}
