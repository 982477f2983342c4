//! Tests of each element, and choices by their results.

#![allow(dead_code, reason = "only the device functions' twins are used")]

use warpline_lang::definition::Callee;
use warpline_lang::{Arithmetic, Element, Float, Inexact, Number};
use warpline_macros::device;
use warpline_runtime::Result;

use super::elementwise::{apply, input, library, methods};
use super::math::convert;
use super::{Array, Operand};

macro_rules! comparisons {
    ($bound:ident $mirror:ident: $($name:ident $symbol:tt),*) => {
        $(
            #[device]
            fn $name<T: Element + $bound>(left: T, right: T) -> bool {
                left $symbol right
            }
        )*

        impl<T: Element + warpline_lang::__private::$mirror> Array<T> {
            methods! {$(
                #[doc = concat!("`self ", stringify!($symbol), " other`, for each element.")]
                fn $name(other) -> bool = library($name::twin::<T>);
            )*}
        }
    };
}

comparisons!(PartialEq DevicePartialEq: equal ==, not_equal !=);
comparisons!(PartialOrd DevicePartialOrd: less <, less_equal <=, greater >, greater_equal >=);

/// The real and the imaginary part.
#[device]
fn parts<T: Inexact>(value: T) -> [T::__Working; 2] {
    [convert(value), value.__imaginary().cast()]
}

#[device]
fn is_nan<T: Inexact>(value: T) -> bool {
    let [re, im] = parts(value);
    re.is_nan() | im.is_nan()
}

#[device]
fn is_infinite<T: Inexact>(value: T) -> bool {
    let [re, im] = parts(value);
    re.is_infinite() | im.is_infinite()
}

#[device]
fn is_finite<T: Inexact>(value: T) -> bool {
    let [re, im] = parts(value);
    re.is_finite() & im.is_finite()
}

#[device]
fn is_close<T: Inexact>(left: T, right: T, relative: T::__Working, absolute: T::__Working) -> bool {
    let is_equal = parts(left) == parts(right);
    let [left, right]: [T::__Total; 2] = [convert(left), convert(right)];
    let distance = left.__difference(right).__magnitude().cast::<T::__Working>();
    let size = right.__magnitude().cast::<T::__Working>();
    is_equal || (size.is_finite() && distance <= absolute + relative * size)
}

#[device]
fn choose<T: Element>(condition: bool, if_true: T, if_false: T) -> T {
    if condition { if_true } else { if_false }
}

impl<T: Inexact> Array<T> {
    methods! {
        /// Whether each element is NaN, or has a part that is.
        #[doc(alias = "isnan")]
        fn is_nan() -> bool = library(is_nan::twin::<T>);
        /// Whether each element is infinite, or has a part that is.
        #[doc(alias = "isinf")]
        fn is_infinite() -> bool = library(is_infinite::twin::<T>);
        /// Whether each element is neither infinite nor NaN.
        #[doc(alias = "isfinite")]
        fn is_finite() -> bool = library(is_finite::twin::<T>);
    }

    /// Whether `|self - other| <= absolute + relative * |other|`, for each element. An infinity is close to itself
    /// alone, and NaN to nothing. NumPy's tolerances are `1e-5` and `1e-8`.
    #[doc(alias = "isclose")]
    #[must_use]
    #[track_caller]
    pub fn is_close(&self, other: impl Operand<T>, relative: f64, absolute: f64) -> Array<bool> {
        let [mut relative, mut absolute] = [relative, absolute].map(Number::cast::<T::__Working>);
        let (mut own, mut other) = (self, other);
        let inputs = &mut [
            input(&mut own),
            input(&mut other),
            input::<T::__Working>(&mut relative),
            input::<T::__Working>(&mut absolute),
        ];
        apply("is_close", library(Callee::of(is_close::twin::<T>)), inputs)
    }

    /// Whether [`is_close`](Self::is_close) holds for all the elements. It waits for the answer.
    ///
    /// # Errors
    ///
    /// As for [`to_vec`](Self::to_vec).
    #[track_caller]
    pub fn allclose(&self, other: impl Operand<T>, relative: f64, absolute: f64) -> Result<bool> {
        self.is_close(other, relative, absolute).all().item()
    }
}

impl<T: Float> Array<T> {
    methods! {
        /// Whether each element has its sign bit set, as -0 has.
        #[doc(alias = "signbit")]
        fn is_sign_negative() -> bool = library(T::is_sign_negative__needs_device_attribute);
    }
}

impl Array<bool> {
    /// The elements of `if_true` where this array is true, and those of `if_false` elsewhere, as NumPy's `where`.
    /// Both are computed everywhere.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let x = Array::from_slice(&[-2.0f32, 3.0], [2], &Device::auto()?)?;
    /// assert_eq!(x.greater(0.0).if_else(&x, &x * 0.5).to_vec()?, [-1.0, 3.0]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    #[doc(alias = "where")]
    #[must_use]
    #[track_caller]
    pub fn if_else<T: Element>(&self, if_true: impl Operand<T>, if_false: impl Operand<T>) -> Array<T> {
        apply(
            "if_else",
            library(Callee::of(choose::twin::<T>)),
            &mut [input::<bool>(&mut &*self), input(&mut { if_true }), input(&mut { if_false })],
        )
    }
}
