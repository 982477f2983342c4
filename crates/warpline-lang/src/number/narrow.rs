//! The first of the two steps to `f16` or `bf16`: an `f32` that rounds to them as the exact value does.
//!
//! Rounding to nearest twice is wrong where the first step lands on a tie of the second. So this step
//! rounds to odd: an inexact value takes whichever neighbour has its last bit set, and no tie has that
//! (Boldo and Melquiond, "Emulation of FMA and correctly rounded sums", 2008).

use super::{Float, Integer};
use crate::device;

/// `error` is the exact value less `nearest`. Only its sign counts, and a NaN counts as zero.
#[device]
#[derivative(crate::math::slopes::to_odd::twin::<T>)]
fn to_odd<T: Float>(nearest: f32, error: T) -> f32 {
    let overshoots = error.is_sign_negative() != nearest.is_sign_negative();
    if error.abs() > T::ZERO {
        f32::from_bits((nearest.to_bits() - u32::from(overshoots)) | 1)
    } else {
        nearest
    }
}

#[device]
pub(crate) fn double(value: f64) -> f32 {
    let nearest = value as f32;
    to_odd(nearest, value - f64::from(nearest))
}

#[device]
pub(crate) fn integer<T: Integer>(value: T) -> f32 {
    let excess = (T::BITS - value.unsigned_abs().leading_zeros()).saturating_sub(f32::MANTISSA_DIGITS);
    let floor = value >> excess << excess;
    (if floor == value { value } else { floor | T::ONE << excess }).cast()
}

/// `a * b + c`, for operands that were 16-bit floats.
#[device]
pub(super) fn mul_add(a: f32, b: f32, c: f32) -> f32 {
    // Knuth's two-sum. The product is exact unless it leaves `f32`'s range, and then the sum is exact or
    // far from a tie.
    let (product, sum) = (a * b, a.mul_add(b, c));
    let from_c = sum - product;
    to_odd(sum, (product - (sum - from_c)) + (c - from_c))
}
