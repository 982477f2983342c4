//! The sum of a softmax's exponentials, in the same pass that finds their maximum.
//!
//! A row that is too long for registers is read again for each reduction that waits for another. But the sum of
//! `exp(x - m)` need not wait for `m`: it can be taken relative to the greatest element so far, and rescaled when
//! that changes (Milakov and Gimelshein, "Online normalizer calculation for softmax").

#![allow(dead_code, reason = "only the device functions' twins are used")]

use warpline_lang::definition::Callee;
use warpline_lang::math::approx;
use warpline_lang::ty::{Scalar, Ty};
use warpline_lang::{Float, Number};
use warpline_macros::{DeviceType, device};

use super::Array;
use super::axes::Over;
use super::elementwise::{apply, costly, input, library};
use super::reduce::operator;
use crate::graph::ElementType;
use crate::schedule::Handle;

/// The sum of `exp(x - greatest)` over some `x`.
#[derive(Clone, Copy, DeviceType)]
struct Exponentials<T> {
    greatest: T,
    sum: T,
}

#[device]
fn single<T: Float>(greatest: T) -> Exponentials<T> {
    Exponentials { greatest, sum: T::ONE }
}

/// A NaN on either side makes the sum NaN.
#[device]
fn merged<T: Float>(left: Exponentials<T>, right: Exponentials<T>) -> Exponentials<T> {
    let (high, low) = if left.greatest >= right.greatest { (left, right) } else { (right, left) };
    // Equal infinities have no difference.
    let distance = if low.greatest == high.greatest { T::ZERO } else { low.greatest - high.greatest };
    Exponentials { greatest: high.greatest, sum: low.sum.mul_add(weight(distance), high.sum) }
}

/// `exp` of a distance that is not positive. Where the result counts in a sum, the hardware's is as close as that.
#[device]
fn weight<T: Float>(distance: T) -> T {
    if size_of::<T>() == size_of::<f32>() { approx::exp(distance.cast()).cast() } else { distance.exp() }
}

#[device]
fn relative_to<T: Float>(exponentials: Exponentials<T>, maximum: T) -> T {
    exponentials.sum * (exponentials.greatest - maximum).exp()
}

fn sum<T: Float>(values: Handle, maxima: Handle, over: &Over) -> Handle {
    let singles: Array<Exponentials<T>> =
        apply("exp", library(Callee::of(single::twin::<T>)), &mut [input::<T>(&mut Array::new(values))]);
    let none = Exponentials { greatest: f64::NEG_INFINITY.cast::<T>(), sum: T::ZERO };
    let mut merging = operator(Callee::of(merged::twin::<T>), none);
    merging.function = costly(Callee::of(merged::twin::<T>));
    let mut all = singles.reduced(over, merging);
    let mut maxima = Array::<T>::new(maxima).reshape(all.shape());
    let inputs = &mut [input::<Exponentials<T>>(&mut all), input::<T>(&mut maxima)];
    apply::<T>("", costly(Callee::of(relative_to::twin::<T>)), inputs).handle
}

/// The sum of these terms, if they are `exp(x - max)` with one pending maximum for each long row. In half precision,
/// the exponentials take longer than the pass that this would save.
pub(super) fn sum_in_one_pass(terms: &Handle, element: ElementType, over: &Over) -> Option<Handle> {
    if terms.is_traced() || !terms.scheduler().machine.rereads(over.rows(terms.shape())) {
        return None;
    }
    let sum = match element.handle.ty() {
        Ty::Scalar(Scalar::F32) => sum::<f32>,
        Ty::Scalar(Scalar::F64) => sum::<f64>,
        _ => return None,
    };
    let [differences] = terms.pending_inputs("exp")?;
    let [values, maxima] = differences.pending_inputs("-")?;
    maxima.pending_inputs::<1>("max")?;
    let lengths = maxima.shape().iter().rev().chain(std::iter::repeat(&1));
    let is_one_for_each_row = (terms.shape().iter().enumerate().rev().zip(lengths))
        .all(|((axis, &len), &own)| own == if over.axes.contains(&axis) { 1 } else { len });
    (is_one_for_each_row && values.shape()[..] == terms.shape()[..]).then(|| sum(values, maxima, over))
}
