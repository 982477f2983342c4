//! Rounding to an integer, and what a division leaves. Both are exact.

use super::Float;
use crate::device;

/// With a whole half, the float just under a half would round up to 1.
const UNDER_HALF: Float = 0.5 - 0.25 * Float::EPSILON;
/// Under this, a rounded quotient's integer part is the true one or one more.
const QUOTIENT_LIMIT: Float = 1.0 / Float::EPSILON;

/// The nearest integer, with ties away from zero.
#[device]
pub fn round(x: Float) -> Float {
    (x + UNDER_HALF.copysign(x)).trunc()
}

/// `x % y`, exactly: what is left after a division rounded toward zero, with the sign of `x`. C's `fmod`.
#[device]
#[derivative(crate::math::slopes::remainder::twin::<Float>)]
pub fn remainder(x: Float, y: Float) -> Float {
    let (a, b) = (x.abs(), y.abs());
    let rest = if a < b * QUOTIENT_LIMIT { short_remainder(a, b) } else { long_remainder(a, b) };
    rest.copysign(x)
}

/// `a % b`, for a quotient under [`QUOTIENT_LIMIT`].
#[device]
fn short_remainder(a: Float, b: Float) -> Float {
    let rest = (a / b).trunc().mul_add(-b, a);
    let rest = if rest < 0.0 { rest + b } else { rest };
    if a < b { a } else { rest }
}

/// `a % b` by long division, in digits of [`QUOTIENT_LIMIT`].
#[device]
#[inline(never)]
fn long_remainder(a: Float, b: Float) -> Float {
    if !a.is_finite() || b.is_nan() || b == 0.0 {
        return Float::NAN;
    }
    let mut divisor = b;
    while divisor * QUOTIENT_LIMIT <= a {
        divisor *= QUOTIENT_LIMIT;
    }
    let mut rest = a;
    while divisor >= b {
        rest = short_remainder(rest, divisor);
        divisor *= Float::EPSILON;
    }
    rest
}
