//! Operations that combine an array's elements.

#![allow(dead_code, reason = "only the device functions' twins are used")]

use warpline_lang::__private::{DeviceBitAnd, DeviceBitOr};
use warpline_lang::data::Encoder;
use warpline_lang::definition::Callee;
use warpline_lang::{Arithmetic, Element, Integer, Number, Scalar, math};
use warpline_macros::{DeviceType, device};
use warpline_runtime::DeviceFn;

use super::axes::Over;
use super::elementwise::{apply, input, library, user};
use super::exponentials::sum_in_one_pass;
use super::shape::shape_error;
use super::{Array, Axes};
use crate::graph::{Combination, ElementType, Operation, Operator, Reduction};
use crate::layout::{Layout, Shape};
use crate::schedule::{Handle, Input};

/// The shortest row in which the CPU looks for an extreme element by itself, and not with many rows in step.
const LONG_ROW: usize = 4096;

/// One of our functions, which commutes and has this identity.
pub(super) fn operator<T: Element>(callee: Callee, identity: T) -> Operator {
    Operator {
        function: library(callee),
        identity: Some(Encoder::words_of(&identity)),
        combination: Combination::Other,
    }
}

/// Addition, with this zero.
pub(super) fn sum<T: Arithmetic>(zero: T) -> Operator {
    Operator { combination: Combination::Sum, ..operator(Callee::of(T::__sum__needs_device_attribute), zero) }
}

/// `math::maximum` if `is_max`, and else `minimum`.
pub(super) fn extreme<T: Number>(is_max: bool) -> Operator {
    let operator = match is_max {
        true => operator(Callee::of(math::maximum::twin::<T>), f64::NEG_INFINITY.cast::<T>()),
        false => operator(Callee::of(math::minimum::twin::<T>), f64::INFINITY.cast::<T>()),
    };
    Operator { combination: Combination::Extreme { is_max }, ..operator }
}

/// Where there is nothing to combine, the operator must have an identity.
pub(crate) fn reduce(input: &Handle, element: ElementType, over: &Over, operator: Operator) -> Handle {
    let (scheduler, own) = (input.scheduler(), input.shape());
    let (shape, len) = (Shape::from(&over.shape(own)[..]), over.count(own));
    if len == 0 {
        let identity = operator.identity.expect("the caller has dealt with empty rows");
        return scheduler.record(over.name, element, shape, Operation::Constant(identity), &mut []);
    }
    let order: Vec<_> =
        (0..own.len()).filter(|axis| !over.axes.contains(axis)).chain(over.axes.iter().copied()).collect();
    let layout = Layout::contiguous(own).permuted(&order);
    let permuted = (!layout.is_identity()).then(|| {
        scheduler.record(
            "",
            element,
            Shape::from(&layout.shape[..]),
            Operation::View(layout.clone().into()),
            &mut [Input::Borrowed(input)],
        )
    });
    let operation = Operation::Reduce(Box::new(Reduction { operator, rows: over.rows(own) }));
    scheduler.record(
        over.name,
        element,
        shape,
        operation,
        &mut [Input::Borrowed(permuted.as_ref().unwrap_or(input))],
    )
}

/// Declares a reduction over all the elements, and one over some axes.
macro_rules! reductions {
    ($(
        $(#[$attribute:meta])*
        fn $all:ident, $some:ident($($parameter:ident: $ty:ty),*) -> $result:ty =
            |$array:ident, $over:ident| $body:expr;
    )*) => {$(
        $(#[$attribute])*
        #[must_use]
        #[track_caller]
        pub fn $all(&self $(, $parameter: $ty)*) -> $result {
            let _line = warpline_runtime::profile::at_caller();
            let ($array, $over) = (self, &Over::all(stringify!($all), self.shape()));
            $body
        }

        #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") over some [`Axes`] only.")]
        #[must_use]
        #[track_caller]
        pub fn $some(&self, axes: impl Axes $(, $parameter: $ty)*) -> $result {
            let _line = warpline_runtime::profile::at_caller();
            let ($array, $over) = (self, &Over::some(stringify!($all), axes, self.shape()));
            $body
        }
    )*};
}
pub(super) use reductions;

impl<T: Element> Array<T> {
    pub(super) fn reduced(&self, over: &Over, operator: Operator) -> Self {
        Self::new(reduce(self.checked_handle(), ElementType::of::<T>(), over, operator))
    }

    /// The result of a reduction that needs an element, unless it has none.
    fn unless_empty<U: Element>(&self, over: &Over, reduce: impl FnOnce() -> Array<U>) -> Array<U> {
        if over.count(self.shape()) > 0 {
            return reduce();
        }
        let headline = format!(
            "`{}` over the axes {:?} of the shape {:?} has no elements to choose from",
            over.name,
            over.axes,
            self.shape()
        );
        self.failed(
            &over.shape(self.shape()),
            shape_error(headline, "check `is_empty` first, or use `reduce`, which has an initial value"),
        )
    }

    #[track_caller]
    fn fold(&self, over: &Over, mut initial: T, function: DeviceFn<(T, T), T>) -> Self {
        let shape = over.shape(self.shape());
        match user(over.name, function.into_closure(), self.device()) {
            Ok(_) if over.count(self.shape()) == 0 => Self::full(shape, initial, self.device()),
            Ok(function) => {
                let mut total = self.reduced(over, Operator::ordered(function.clone()));
                apply("", function, &mut [input::<T>(&mut initial), input::<T>(&mut total)])
            }
            Err(error) => self.failed(&shape, error),
        }
    }

    reductions! {
        /// `initial` and then all the elements in row-major order, combined by a closure, as an array of rank 0.
        ///
        /// The closure must be associative, and need not commute. `initial` is used once, so it need be no identity.
        ///
        /// ```
        /// use warpline::prelude::*;
        ///
        /// let x = Array::from_slice(&[0, 7, 0, 5, 0], [5], &Device::auto()?)?;
        /// let last_nonzero = x.reduce(-1, device_fn!(|a: i32, b: i32| if b != 0 { b } else { a }));
        /// assert_eq!(last_nonzero.item()?, 5);
        /// # Ok::<(), warpline::Error>(())
        /// ```
        #[doc(alias("fold", "mapreduce"))]
        fn reduce, reduce_axis(initial: T, function: DeviceFn<(T, T), T>) -> Self = |array, over| array.fold(over, initial, function);
    }
}

impl<T: Arithmetic> Array<T> {
    /// The sum, before it is rounded to `T`.
    pub(super) fn total(&self, over: &Over) -> Array<T::__Total> {
        let terms = self.cast::<T::__Total>();
        if let Some(sum) = sum_in_one_pass(&terms.handle, ElementType::of::<T::__Total>(), over) {
            return Array::new(sum);
        }
        terms.reduced(over, sum(<T::__Total>::ZERO))
    }

    reductions! {
        /// The sum of all the elements, as an array of rank 0; zero if there are none.
        ///
        /// Integers wrap, so [`cast`](Self::cast) narrow ones first, which costs no extra pass. `f16` and
        /// `bf16` are added up in `f32`. The order of the additions depends on the kind of device, and the
        /// result has the same bits from run to run on one.
        fn sum, sum_axis() -> Self = |array, over| array.total(over).cast();
        /// The product of all the elements, as for [`sum`](Self::sum); one if there are none.
        #[doc(alias = "prod")]
        fn product, product_axis() -> Self = |array, over| {
            let operator = operator(Callee::of(<T::__Total>::__product__needs_device_attribute), <T::__Total>::ONE);
            array.cast::<T::__Total>().reduced(over, operator).cast()
        };
    }
}

/// An element and its index.
#[derive(Clone, Copy, DeviceType)]
struct Found<T, I> {
    value: T,
    index: I,
}

#[device]
fn found<T: Number, I: Integer>(value: T, index: usize) -> Found<T, I> {
    Found { value, index: index.cast() }
}

/// The one that is NaN, or else greater if `IS_MAX` and less if not, or else first.
#[device]
#[allow(clippy::eq_op)]
fn better<T: Number, I: Integer, const IS_MAX: bool>(left: Found<T, I>, right: Found<T, I>) -> Found<T, I> {
    let (is_first, a, b) = (left.index < right.index, left.value, right.value);
    let (is_left_as_good, is_right_as_good) = if IS_MAX { (a >= b, b >= a) } else { (a <= b, b <= a) };
    let holds = ((a != a) | is_left_as_good) & (is_first | !((b != b) | is_right_as_good));
    if holds { left } else { right }
}

#[device]
fn value_of<T: Number, I: Integer>(found: Found<T, I>) -> T {
    found.value
}

#[device]
fn index_of<T: Number, I: Integer>(found: Found<T, I>) -> usize {
    found.index.cast()
}

impl<T: Number> Array<T> {
    /// The extreme elements and their indices among the axes that are reduced.
    fn find<const IS_MAX: bool>(&self, over: &Over) -> (Self, Array<usize>) {
        if self.is_traced() {
            let values = self.unless_empty(over, || self.reduced(over, extreme::<T>(IS_MAX)));
            (values, self.stop_gradient().find::<IS_MAX>(over).1)
        } else if over.count(self.shape()) <= u32::MAX as usize {
            self.find_with::<u32, IS_MAX>(over)
        } else {
            self.find_with::<u64, IS_MAX>(over)
        }
    }

    fn find_with<I: Integer, const IS_MAX: bool>(&self, over: &Over) -> (Self, Array<usize>) {
        let best = self.unless_empty(over, || {
            let len = over.count(self.shape());
            let is_trailing = over.axes.first().is_none_or(|&first| first + over.axes.len() == self.ndim());
            if is_trailing && len >= LONG_ROW && self.handle.is_at_hand() {
                return self.deferred(over.name, &over.shape(self.shape()), move |array| {
                    let found = |(value, index): (T, usize)| Found { value, index: index.cast::<I>() };
                    let best: Vec<_> =
                        array.extremes_on_host::<IS_MAX>(len)?.into_iter().map(found).collect();
                    Array::from_slice(&best, [best.len()], array.device())
                });
            }
            let reduced = self
                .shape()
                .iter()
                .enumerate()
                .map(|(axis, &len)| if over.axes.contains(&axis) { len } else { 1 });
            let mut indices = Array::positions(reduced.collect::<Vec<_>>(), self.device());
            let all: Array<Found<T, I>> = apply(
                "",
                library(Callee::of(found::twin::<T, I>)),
                &mut [input(&mut &*self), input::<usize>(&mut indices)],
            );
            let worst = Found {
                value: if IS_MAX { f64::NEG_INFINITY } else { f64::INFINITY }.cast::<T>(),
                index: I::MAX,
            };
            all.reduced(over, operator(Callee::of(better::twin::<T, I, IS_MAX>), worst))
        });
        let values = apply(
            over.name,
            library(Callee::of(value_of::twin::<T, I>)),
            &mut [input::<Found<T, I>>(&mut &best)],
        );
        (
            values,
            apply(
                over.name,
                library(Callee::of(index_of::twin::<T, I>)),
                &mut [input::<Found<T, I>>(&mut &best)],
            ),
        )
    }

    reductions! {
        /// The greatest element, as an array of rank 0. It is NaN if any is, and an error if there are none.
        fn max, max_axis() -> Self = |array, over| array.unless_empty(over, || array.reduced(over, extreme::<T>(true)));
        /// The least element, as for [`max`](Self::max).
        fn min, min_axis() -> Self = |array, over| array.unless_empty(over, || array.reduced(over, extreme::<T>(false)));
        /// The row-major position of the [`max`](Self::max): the first if there are several, or the first NaN.
        fn argmax, argmax_axis() -> Array<usize> = |array, over| array.find::<true>(over).1;
        /// The position of the [`min`](Self::min), as for [`argmax`](Self::argmax).
        fn argmin, argmin_axis() -> Array<usize> = |array, over| array.find::<false>(over).1;
        /// Both [`max`](Self::max) and [`argmax`](Self::argmax), from one pass.
        #[doc(alias = "findmax")]
        fn max_with_index, max_with_index_axis() -> (Self, Array<usize>) = |array, over| array.find::<true>(over);
        /// Both [`min`](Self::min) and [`argmin`](Self::argmin), from one pass.
        #[doc(alias = "findmin")]
        fn min_with_index, min_with_index_axis() -> (Self, Array<usize>) = |array, over| array.find::<false>(over);
    }
}

impl<T: Scalar> Array<T> {
    fn counted(&self, over: &Over) -> Array<usize> {
        let flags = self.cast::<bool>();
        if over.count(self.shape()) <= u32::MAX as usize {
            flags.cast::<u32>().total(over).cast()
        } else {
            flags.cast::<usize>().total(over)
        }
    }

    reductions! {
        /// Whether any element is true, or not zero, as an array of rank 0.
        fn any, any_axis() -> Array<bool> = |array, over| {
            array.cast::<bool>().reduced(over, operator(Callee::of(<bool as DeviceBitOr>::__operator_bitor), false))
        };
        /// Whether all the elements are true, or not zero, as an array of rank 0.
        fn all, all_axis() -> Array<bool> = |array, over| {
            array.cast::<bool>().reduced(over, operator(Callee::of(<bool as DeviceBitAnd>::__operator_bitand), true))
        };
        /// How many elements are true, or not zero, as an array of rank 0.
        #[doc(alias = "count_nonzero")]
        fn count, count_axis() -> Array<usize> = |array, over| array.counted(over);
    }
}
