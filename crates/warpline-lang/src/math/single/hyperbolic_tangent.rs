//! `tanh` for `f32`. As an activation function it is on hot paths, so it trades a ULP for speed.

use super::constants::{LN_2, LOG2_E, TANH_EXP};
use super::families::format::{BIAS, FRACTION_BITS, ROUNDER};
use super::families::pair::reciprocal_estimate;
use super::families::polynomial::horner;
use crate::device;

/// Leaves an exponent field in the low bits of a sum.
const BIASED_ROUNDER: f32 = ROUNDER + BIAS as f32;
/// From here on, the result is 1.
const LIMIT: f32 = 10.0;

/// The hyperbolic tangent, within 2 ULP.
#[device]
pub fn tanh(x: f32) -> f32 {
    // tanh a = m / (m + 2), with m = e^(2 a) - 1. One word of ln 2 is enough here, because the quotient
    // damps the error in m faster than k makes it grow.
    let a = if x.abs() > LIMIT { LIMIT } else { x.abs() };
    let shifted = a.mul_add(2.0 * LOG2_E, BIASED_ROUNDER);
    let r = (shifted - BIASED_ROUNDER).mul_add(-LN_2, a + a);
    let scale = f32::from_bits(shifted.to_bits() << FRACTION_BITS);
    let m = scale.mul_add((r * r).mul_add(horner(r, TANH_EXP), r), scale - 1.0);

    // The residual is taken against m and 2 apart, so the rounding of their sum does not count.
    let reciprocal = reciprocal_estimate(m + 2.0);
    let quotient = m * reciprocal;
    let residual = quotient.mul_add(-m, quotient.mul_add(-2.0, m));
    residual.mul_add(reciprocal, quotient).copysign(x)
}
