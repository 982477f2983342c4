//! The hyperbolic functions and their inverses, but for `tanh`, which differs between the widths.

use super::Float;
use super::constants::{COSH, EXP_LIMIT, LN_2_LOW, SINH};
use super::exponential::{SHIFT, scale, split};
use super::format::{FRACTION_BITS, ONE_BITS, PRECISION, TWO_TO_PRECISION};
use super::logarithm::ln_1p_of_pair;
use super::pair::{divide, ordered_sum};
use super::polynomial::horner;
use super::word::from_bits;
use crate::device;

/// A shifted `k` from which `e^-a` no longer counts beside `e^a`.
const ONE_SIDED: Float = SHIFT + PRECISION as Float;

/// `(e^a + sign * e^-a) / 2`, for an `a` that is not negative.
#[device]
fn half_sum(a: Float, sign: Float) -> Float {
    // With a = k ln 2 + r and w = sign / 4^k, this is 2^(k - 1) ((1 + w) cosh r + (1 - w) sinh r).
    let (shifted, k, head) = split(if a > EXP_LIMIT { EXP_LIMIT } else { a });
    let quarterings = shifted.min(ONE_SIDED).to_bits().wrapping_sub(SHIFT.to_bits());
    let w = sign * from_bits(ONE_BITS.wrapping_sub(quarterings << (FRACTION_BITS + 1)));
    let (even, odd) = (ordered_sum(1.0, w), 1.0 - w);

    let r = k.mul_add(-LN_2_LOW, head);
    let square = r * r;
    let sinh_tail = (r * square).mul_add(horner(square, SINH), k * -LN_2_LOW);
    let tail = even.0.mul_add(square * horner(square, COSH), odd.mul_add(sinh_tail, even.1));
    scale(even.0 + odd.mul_add(head, tail), shifted - 1.0)
}

/// The hyperbolic sine, within 2 ULP.
#[device]
pub fn sinh(x: Float) -> Float {
    half_sum(x.abs(), -1.0).copysign(x)
}

/// The hyperbolic cosine, within 1 ULP.
#[device]
pub fn cosh(x: Float) -> Float {
    half_sum(x.abs(), 1.0)
}

/// `ln(1 + excess)` for a moderate `a`. For a huge one, whose square may have overflowed, `ln(2 a)`.
#[device]
fn area(a: Float, excess: (Float, Float)) -> Float {
    let huge = a > TWO_TO_PRECISION;
    let value = ln_1p_of_pair(if huge { (a, 0.0) } else { excess }, if huge { 1.0 } else { 0.0 });
    if a < Float::INFINITY { value } else { a }
}

/// The inverse hyperbolic sine, within 2 ULP.
#[device]
pub fn asinh(x: Float) -> Float {
    // a + sqrt(a^2 + 1) - 1, in a form that does not cancel.
    let a = x.abs();
    area(a, ordered_sum(a, a * a / (1.0 + a.mul_add(a, 1.0).sqrt()))).copysign(x)
}

/// The inverse hyperbolic cosine, within 2 ULP.
#[device]
pub fn acosh(x: Float) -> Float {
    let above_one = x - 1.0;
    let value = area(x, ordered_sum(above_one.mul_add(above_one, 2.0 * above_one).sqrt(), above_one));
    if x < 1.0 { Float::NAN } else { value }
}

/// The inverse hyperbolic tangent, within 1 ULP.
#[device]
pub fn atanh(x: Float) -> Float {
    let a = x.abs();
    let value = 0.5 * ln_1p_of_pair(divide((2.0 * a, 0.0), ordered_sum(1.0, -a)), 0.0);
    let special = if a == 1.0 { Float::INFINITY } else { Float::NAN };
    let magnitude = if a < 1.0 { value } else { special };
    magnitude.copysign(x)
}
