//! Operations on each element by itself.

use std::panic::Location;
use std::sync::Arc;

use warpline_lang::data::Encoder;
use warpline_lang::definition::Callee;
use warpline_lang::{Element, Float, Number, math};
use warpline_macros::device;
use warpline_runtime::{Device, DeviceFn};

use super::Array;
use super::shape::expect_shape;
use crate::graph::{ElementType, Operation};
use crate::layout::{self, Shape};
use crate::schedule::{Handle, Input};

/// What can stand beside an array in an element-wise operation: an array of the same element type,
/// owned or borrowed, or one value of that type.
#[diagnostic::on_unimplemented(
    message = "an `Array<{T}>` cannot be combined with `{Self}`",
    label = "expected an `Array<{T}>`, a reference to one, or a single `{T}`",
    note = "element types are never converted unasked: use `.cast::<{T}>()`"
)]
pub trait Operand<T>: sealed::Operand<T> {}

mod sealed {
    pub struct Input<'a>(pub(super) super::Input<'a>);

    pub trait Operand<T> {
        /// After this, the operand may only be dropped.
        fn give_up(&mut self) -> Input<'_>;
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element> Operand<T> for T {}
impl<T: Element> sealed::Operand<T> for T {
    #[inline]
    fn give_up(&mut self) -> sealed::Input<'_> {
        sealed::Input(Input::Scalar(ElementType::of::<T>(), Encoder::words_of(self)))
    }
}

impl<T: Element> Operand<T> for &Array<T> {}
impl<T: Element> sealed::Operand<T> for &Array<T> {
    #[inline]
    fn give_up(&mut self) -> sealed::Input<'_> {
        sealed::Input(Input::Borrowed(&self.handle))
    }
}

impl<T: Element> Operand<T> for Array<T> {}
impl<T: Element> sealed::Operand<T> for Array<T> {
    #[inline]
    fn give_up(&mut self) -> sealed::Input<'_> {
        sealed::Input(Input::Owned(&mut self.handle))
    }
}

/// An operand as the input of one operation.
#[inline]
pub(super) fn input<T>(operand: &mut impl Operand<T>) -> Input<'_> {
    operand.give_up().0
}

/// An operation on the inputs' elements. At least one input is an array.
#[inline]
#[track_caller]
pub(super) fn apply<U: Element>(name: &str, operation: Operation, inputs: &mut [Input<'_>]) -> Array<U> {
    Array::new(record(name, ElementType::of::<U>(), operation, inputs))
}

#[track_caller]
fn expect_one_device(name: &str, here: &Device, there: &Device) {
    assert!(
        here == there,
        "`{name}` has one array on {here} and another on {there}: move one with `to_device`"
    );
}

#[track_caller]
fn record(name: &str, element: ElementType, operation: Operation, inputs: &mut [Input<'_>]) -> Handle {
    let mut arrays = inputs.iter().filter_map(Input::handle);
    let first = arrays.next().expect("an element-wise operation has an array among its inputs");
    let mut shape = first.shape().clone();
    for other in arrays {
        expect_one_device(name, first.device(), other.device());
        if !other.shape().iter().eq(&*shape) {
            shape = common_shape(name, &shape, other.shape());
        }
    }
    first.scheduler().record(element, shape, operation, inputs)
}

#[track_caller]
fn common_shape(name: &str, left: &[usize], right: &[usize]) -> Shape {
    let Some(common) = layout::broadcast(left, right) else {
        let why = "counting from the last, each pair of lengths must be equal or have a 1";
        panic!("`{name}` cannot broadcast the shapes {left:?} and {right:?} together\n  help: {why}");
    };
    expect_shape(&common)
}

/// One of our functions, which never panics.
pub(super) fn library(callee: Callee) -> Operation {
    Operation::Library(callee, None)
}

/// One of our functions, which can panic at the caller's line.
#[track_caller]
pub(super) fn fallible(callee: Callee) -> Operation {
    Operation::Library(callee, Some(Location::caller()))
}

impl<T: Element> Array<T> {
    /// A closure applied to each element. It fuses with the operations around it. The arrays that it
    /// captures are evaluated now.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let x = Array::from_slice(&[1u32, 2, 3], [3], &Device::auto()?)?;
    /// let limit = 2;
    /// let y = x.map(device_fn!(|v: u32| if v > limit { 0.0 } else { v as f32 / 2.0 }));
    /// assert_eq!(y.to_vec()?, [0.5, 1.0, 0.0]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn map<U: Element>(&self, function: DeviceFn<(T,), U>) -> Array<U> {
        let closure = function.into_closure();
        for captured in closure.arrays() {
            expect_one_device("map", self.device(), captured.device());
        }
        // A captured array is no input of the node, so it would escape the limit on a chain's length.
        match closure.arrays().map(|captured| Ok(captured.read(false)?.buffer)).collect() {
            Ok(buffers) => {
                apply("map", Operation::User(Arc::new(closure), buffers), &mut [input(&mut &*self)])
            }
            Err(error) => {
                Array::new(self.handle.scheduler().failed(ElementType::of::<U>(), self.shape(), error))
            }
        }
    }
}

#[device]
#[allow(dead_code)]
fn magnitude<T: Number>(value: T) -> T {
    // `<=`, and a subtraction rather than a negation, turn -0 into +0.
    if value <= T::ZERO { T::ZERO - value } else { value }
}

/// Declares methods that apply a function to the array and to any further operands.
macro_rules! methods {
    ($($(#[doc = $doc:literal])* fn $name:ident($($parameter:ident),*) = $twin:expr;)*) => {$(
        $(#[doc = $doc])*
        #[must_use]
        #[track_caller]
        pub fn $name(&self $(, $parameter: impl Operand<T>)*) -> Self {
            apply(stringify!($name), library(Callee::of($twin)), &mut [input(&mut &*self) $(, input(&mut { $parameter }))*])
        }
    )*};
}

/// Declares the methods that are a function of [`math`].
macro_rules! math_methods {
    ($($name:ident($($parameter:ident),*))*) => {$(
        #[doc = concat!("[`math::", stringify!($name), "()`] of each element.")]
        #[must_use]
        #[track_caller]
        pub fn $name(&self $(, $parameter: impl Operand<T>)*) -> Self {
            let function = library(Callee::of(math::$name::twin::<T>));
            apply(stringify!($name), function, &mut [input(&mut &*self) $(, input(&mut { $parameter }))*])
        }
    )*};
}

impl<T: Number> Array<T> {
    /// Each element converted as by `as`: floats saturate, and NaN becomes the integer 0.
    #[must_use]
    pub fn cast<U: Number>(&self) -> Array<U> {
        apply("cast", library(Callee::of(T::cast__needs_device_attribute::<U>)), &mut [input(&mut &*self)])
    }

    methods! {
        /// The magnitude of each element. That of the least signed integer wraps to itself.
        fn abs() = magnitude::twin::<T>;
    }

    math_methods!(maximum(other) minimum(other));
}

impl<T: Float> Array<T> {
    methods! {
        /// The correctly rounded square root of each element.
        fn sqrt() = T::sqrt__needs_device_attribute;
        /// `1 / x` for each element.
        fn recip() = T::recip__needs_device_attribute;
        /// Each element rounded down.
        fn floor() = T::floor__needs_device_attribute;
        /// Each element rounded up.
        fn ceil() = T::ceil__needs_device_attribute;
        /// Each element rounded toward zero.
        fn trunc() = T::trunc__needs_device_attribute;
        /// Each element rounded to the nearest integer, ties away from zero, as in `std`.
        fn round() = T::round__needs_device_attribute;
        /// Each element rounded to the nearest integer, ties to even, as NumPy's `round`.
        fn round_ties_even() = T::round_ties_even__needs_device_attribute;
        /// `self * factor + addend`, with one rounding. Written with operators, it has two.
        fn mul_add(factor, addend) = T::mul_add__needs_device_attribute;
        /// Each element's magnitude with the sign of `sign`.
        fn copysign(sign) = T::copysign__needs_device_attribute;
    }

    math_methods! {
        exp() exp2() exp10() exp_m1() ln() log2() log10() ln_1p() powf(exponent) cbrt() rsqrt() hypot(other)
        sin() cos() tan() asin() acos() atan() atan2(denominator) sinh() cosh() tanh() asinh() acosh() atanh()
        erf() erfc() erfinv() gamma() ln_gamma()
    }

    /// [`math::powi()`] of each element.
    #[must_use]
    pub fn powi(&self, exponent: i32) -> Self {
        apply(
            "powi",
            library(Callee::of(math::powi::twin::<T>)),
            &mut [input(&mut &*self), input::<i32>(&mut { exponent })],
        )
    }
}
