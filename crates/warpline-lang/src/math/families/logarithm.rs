//! Logarithms: the argument is split into `2^e (1 + f)`, with `1 + f` between `sqrt(1/2)` and `sqrt(2)`.

use super::constants::{
    LN, LN_2, LN_2_LOW, LN_PAIR, LOG2_E, LOG2_E_LOW, LOG10_2, LOG10_2_LOW, LOG10_E, LOG10_E_LOW, SQRT_HALF,
    TWO_THIRDS, TWO_THIRDS_LOW,
};
use super::format::{FRACTION_BITS, FRACTION_MASK, ONE_BITS, PRECISION, ROUNDER, TWO_TO_PRECISION};
use super::pair::{Pair, divide, multiply, ordered_sum, product, small_product_plus, times};
use super::polynomial::horner;
use super::word::from_bits;
use super::{Bits, Float, SignedBits};
use crate::device;

const SQRT_HALF_BITS: Bits = SQRT_HALF.to_bits();
const ROUNDER_BITS: Bits = ROUNDER.to_bits();
const FOUR_BITS: Bits = ONE_BITS + (2 << FRACTION_BITS);
const SUBNORMAL_ROUNDER: Float = ROUNDER + PRECISION as Float;

/// For a normal `x`: `e` in the place of an exponent field, and `e + ROUNDER`.
#[device]
fn exponent(x: Float) -> (Bits, Float) {
    let offset = x.to_bits().wrapping_sub(SQRT_HALF_BITS);
    let e = (offset as SignedBits >> FRACTION_BITS) as Bits;
    (offset & !FRACTION_MASK, from_bits(ROUNDER_BITS.wrapping_add(e)))
}

/// `e` and `f`, for a positive, finite `x`.
#[device]
fn split(x: Float) -> (Float, Float) {
    let subnormal = x < Float::MIN_POSITIVE;
    let normal = if subnormal { x * TWO_TO_PRECISION } else { x };
    let (field, shifted) = exponent(normal);
    let shift = if subnormal { SUBNORMAL_ROUNDER } else { ROUNDER };
    (shifted - shift, from_bits(normal.to_bits().wrapping_sub(field)) - 1.0)
}

/// `value` if `x` is positive and finite, and otherwise what every logarithm of `x` is.
#[device]
pub fn or_special(x: Float, value: Float) -> Float {
    let value = if x < Float::INFINITY { value } else { x };
    let value = if x < 0.0 { Float::NAN } else { value };
    if x == 0.0 { Float::NEG_INFINITY } else { value }
}

/// `e ln 2 + ln(1 + f) + correction`.
#[device]
fn assemble(e: Float, f: Float, correction: Float) -> Float {
    e.mul_add(LN_2, f + (f * f).mul_add(horner(f, LN), e.mul_add(LN_2_LOW, correction)))
}

/// The natural logarithm, within 1 ULP.
#[device]
pub fn ln(x: Float) -> Float {
    let (e, f) = split(x);
    or_special(x, assemble(e, f, 0.0))
}

/// `ln(1 + f)` times `factor`, plus `correction`.
#[device]
fn change_base(f: Float, factor: Pair, correction: Float) -> Float {
    let tail = (f * f * horner(f, LN)).mul_add(factor.0, f.mul_add(factor.1, correction));
    f.mul_add(factor.0, tail)
}

/// The logarithm to base 2, within 1 ULP. Exact at powers of two.
#[device]
pub fn log2(x: Float) -> Float {
    let (e, f) = split(x);
    or_special(x, e + change_base(f, (LOG2_E, LOG2_E_LOW), 0.0))
}

/// The logarithm to base 10, within 1 ULP. Exact at powers of ten.
#[device]
pub fn log10(x: Float) -> Float {
    let (e, f) = split(x);
    or_special(x, e.mul_add(LOG10_2, change_base(f, (LOG10_E, LOG10_E_LOW), e * LOG10_2_LOW)))
}

/// `ln(1 + x) + doublings * ln 2`, for a finite `x` above -1.
#[device]
pub fn ln_1p_of_pair(x: Pair, doublings: Float) -> Float {
    let (field, shifted) = exponent(1.0 + x.0);
    // 2^-e may be subnormal, which subtracting from an exponent field cannot produce.
    let scale = 0.25 * from_bits(FOUR_BITS.wrapping_sub(field));
    let f = x.0.mul_add(scale, scale - 1.0);
    let lost = x.1.mul_add(scale, x.0.mul_add(scale, (scale - 1.0) - f));
    assemble(shifted - (ROUNDER - doublings), f, lost.mul_add(-f, lost))
}

/// `ln(1 + x)`, within 1 ULP even where `x` is near zero.
#[device]
pub fn ln_1p(x: Float) -> Float {
    or_special(1.0 + x, ln_1p_of_pair((x, 0.0), 0.0).copysign(x))
}

/// `ln x` with about ten more bits than a float has. For a special `x`, only the high part is valid.
#[device]
pub fn ln_as_pair(x: Float) -> Pair {
    // ln(1 + f) = 2 atanh s = 2 s + s^3 (2/3 + s^2 P(s^2)), with s = f / (2 + f).
    let (e, f) = split(x);
    let s = divide((f, 0.0), ordered_sum(2.0, f));
    let (square, square_low) = product(s.0, s.0);
    let cube = multiply((square, (2.0 * s.0).mul_add(s.1, square_low)), s);
    let tail =
        multiply(cube, small_product_plus(square, horner(square, LN_PAIR), (TWO_THIRDS, TWO_THIRDS_LOW)));

    let octaves = times((LN_2, LN_2_LOW), e);
    let head = ordered_sum(octaves.0, 2.0 * s.0);
    let total = ordered_sum(head.0, tail.0);
    let (high, low) = ordered_sum(total.0, s.1.mul_add(2.0, tail.1) + octaves.1 + head.1 + total.1);
    (or_special(x, high), low)
}

/// The logarithm to any base, within 1 ULP. Exact where `x` is an integer power of the base.
///
/// Special cases are those of `ln(x) / ln(base)`, which is also a few times faster.
#[device]
pub fn log(x: Float, base: Float) -> Float {
    let (numerator, denominator) = (ln_as_pair(x), ln_as_pair(base));
    let plain = numerator.0 / denominator.0;
    let refined = divide(numerator, denominator).0;
    if plain.is_finite() && plain != 0.0 { refined } else { plain }
}
