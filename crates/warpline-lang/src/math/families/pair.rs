//! Arithmetic on unevaluated sums of two floats, for steps that need more than the working precision.
//!
//! After Dekker, "A floating-point technique for extending the available precision" (1971). Operands
//! must be finite: an infinity leaves NaN in the low part, or in both.

use super::constants::RECIPROCAL_SEED;
use super::format::{NEWTON_STEPS, ONE_BITS};
use super::word::from_bits;
use super::{Bits, Float};
use crate::device;

/// A value, and a correction to it of a few ULP at most.
pub type Pair = (Float, Float);

const RECIPROCAL_BITS: Bits = ONE_BITS + RECIPROCAL_SEED.to_bits();

/// `a + b` exactly, if `a` is zero or its exponent is no less than `b`'s.
#[device]
pub fn ordered_sum(a: Float, b: Float) -> Pair {
    let high = a + b;
    (high, (a - high) + b)
}

/// `a + b` exactly.
#[device]
pub fn sum(a: Float, b: Float) -> Pair {
    let high = a + b;
    let from_b = high - a;
    (high, (a - (high - from_b)) + (b - from_b))
}

/// `a * b` exactly, unless it is near underflow.
#[device]
pub fn product(a: Float, b: Float) -> Pair {
    let high = a * b;
    (high, a.mul_add(b, -high))
}

/// `a * b + c`, if the product is no more than half of `c`.
#[device]
pub fn small_product_plus(a: Float, b: Float, c: Pair) -> Pair {
    let high = a.mul_add(b, c.0);
    (high, a.mul_add(b, c.0 - high) + c.1)
}

/// `a + b`, with the high part rounded to nearest.
#[device]
pub fn add(a: Pair, b: Pair) -> Pair {
    let (high, low) = sum(a.0, b.0);
    ordered_sum(high, low + (a.1 + b.1))
}

#[device]
pub fn negate(a: Pair) -> Pair {
    (-a.0, -a.1)
}

#[device]
pub fn multiply(a: Pair, b: Pair) -> Pair {
    let (high, low) = product(a.0, b.0);
    (high, a.0.mul_add(b.1, a.1.mul_add(b.0, low)))
}

/// `a * b`, for a plain float `b`.
#[device]
pub fn times(a: Pair, b: Float) -> Pair {
    let (high, low) = product(a.0, b);
    (high, a.1.mul_add(b, low))
}

/// `1 / x` to 17 bits in `f32` and 34 in `f64`, if both it and `x` are normal. Unlike a GPU's division,
/// this has no branch.
#[device]
pub fn reciprocal_estimate(x: Float) -> Float {
    // A float's bits are nearly linear in its logarithm, so negating them gives four good bits.
    let mut estimate = from_bits(RECIPROCAL_BITS.wrapping_sub(x.to_bits()));
    for _ in 0..NEWTON_STEPS {
        estimate = estimate.mul_add(estimate.mul_add(-x, 1.0), estimate);
    }
    estimate
}

/// `a / b` to twice the bits of [`reciprocal_estimate`], with the high part rounded to nearest.
#[device]
pub fn divide(a: Pair, b: Pair) -> Pair {
    let reciprocal = reciprocal_estimate(b.0);
    let quotient = a.0 * reciprocal;
    let residual = quotient.mul_add(-b.1, quotient.mul_add(-b.0, a.0) + a.1);
    let high = residual.mul_add(reciprocal, quotient);
    (high, residual.mul_add(reciprocal, quotient - high))
}
