//! Powers of e, 2 and 10: each is split into `2^k e^r`, with `k` an integer and `|r| <= ln(2) / 2`.

use super::Float;
use super::constants::{EXP, EXP_LIMIT, EXP_TAIL, EXP2, LN_2, LN_2_LOW, LN_10, LN_10_LOW, LOG2_E};
use super::format::{BIAS, EXPONENT_MASK, FRACTION_BITS, ROUNDER};
use super::pair::{Pair, ordered_sum, times};
use super::polynomial::horner;
use super::word::from_bits;
use crate::device;

/// `k` travels as the float `shifted = k + SHIFT`, whose low bits hold `k` plus two exponent biases.
pub const SHIFT: Float = ROUNDER + 2.0 * BIAS as Float;
/// A shifted `k` that is sure to overflow.
const OVERFLOW: Float = SHIFT + BIAS as Float + 2.0;
const EXP2_LIMIT: Float = EXP_LIMIT * LOG2_E;
/// Here `e^x` has overflowed, but `2^(k - 1)` has not.
const EXP_M1_LIMIT: Float = (BIAS as Float + 1.25) * LN_2;

/// `value * 2^k`, in two steps so that it may be subnormal or overflow.
#[device]
pub fn scale(value: Float, shifted: Float) -> Float {
    let first = (shifted.to_bits() << (FRACTION_BITS - 1)) & EXPONENT_MASK;
    let second = (shifted.to_bits() << FRACTION_BITS).wrapping_sub(first);
    value * from_bits(first) * from_bits(second)
}

/// The shifted `k`, `k` itself, and `x - k * LN_2`, which is exact but leaves out `k * LN_2_LOW`.
#[device]
pub fn split(x: Float) -> (Float, Float, Float) {
    let shifted = x.mul_add(LOG2_E, SHIFT);
    let k = shifted - SHIFT;
    (shifted, k, k.mul_add(-LN_2, x))
}

/// `e^(head + rest) - 1 - head`.
#[device]
fn beyond_linear(head: Float, rest: Float) -> Float {
    let r = head + rest;
    (r * r).mul_add(horner(r, EXP_TAIL), rest)
}

/// `e^x`, within 1 ULP.
#[device]
pub fn exp(x: Float) -> Float {
    // Neither clamp loses a NaN. Past the second, `r` grows with `x` and the polynomial stays positive.
    let x = if x < -EXP_LIMIT { -EXP_LIMIT } else { x };
    let shifted = x.mul_add(LOG2_E, SHIFT).min(OVERFLOW);
    let k = shifted - SHIFT;
    let r = k.mul_add(-LN_2_LOW, k.mul_add(-LN_2, x));
    scale(r.mul_add(horner(r, EXP), 1.0), shifted)
}

/// `e^x`, for a result that is known to be normal.
#[device]
pub fn exp_in_range(x: Float) -> Float {
    let (shifted, k, head) = split(x);
    let r = k.mul_add(-LN_2_LOW, head);
    r.mul_add(horner(r, EXP), 1.0) * from_bits(shifted.to_bits().wrapping_sub(BIAS) << FRACTION_BITS)
}

/// `2^x`, within 1 ULP. Exact at integers.
#[device]
pub fn exp2(x: Float) -> Float {
    let x = if x < -EXP2_LIMIT { -EXP2_LIMIT } else { x };
    let shifted = (x + SHIFT).min(OVERFLOW);
    let r = x - (shifted - SHIFT);
    scale(r.mul_add(horner(r, EXP2), 1.0), shifted)
}

/// `e^x`, so close before its last rounding that a result which can be exact is exact. If the high
/// part of `x` is infinite, the low part may be anything.
#[device]
pub fn exp_of_pair(x: Pair) -> Float {
    let saturated = x.0.abs() > EXP_LIMIT;
    let high = if saturated { EXP_LIMIT.copysign(x.0) } else { x.0 };
    let low = if saturated { 0.0 } else { x.1 };
    let (shifted, k, head) = split(high);
    let linear = ordered_sum(1.0, head);
    scale(linear.0 + (linear.1 + beyond_linear(head, k.mul_add(-LN_2_LOW, low))), shifted)
}

/// `10^x`, within 1 ULP. Exact where the result is a representable power of ten.
#[device]
pub fn exp10(x: Float) -> Float {
    exp_of_pair(times((LN_10, LN_10_LOW), x))
}

/// `(e^x - 1) / 2` as a head and a smaller tail, if `2^(k - 1)` is normal. Halving it puts off overflow.
#[device]
pub fn half_exp_m1(x: Float) -> (Float, Float) {
    let (shifted, k, head) = split(x);
    let half_scale = from_bits(shifted.to_bits().wrapping_sub(BIAS + 1) << FRACTION_BITS);
    let linear = ordered_sum(half_scale - 0.5, half_scale * head);
    (linear.0, half_scale.mul_add(beyond_linear(head, k * -LN_2_LOW), linear.1))
}

/// `e^x - 1`, within 1 ULP even where `x` is near zero.
#[device]
pub fn exp_m1(x: Float) -> Float {
    let (head, tail) = half_exp_m1(x.max(-0.5 * EXP_LIMIT).min(EXP_M1_LIMIT));
    if x.abs() > 0.25 * Float::EPSILON { 2.0 * (head + tail) } else { x }
}
