//! Roots other than the square root, which is an instruction.

use super::constants::INVERSE_CBRT_SEED;
use super::format::{EXPONENT_MASK, NEWTON_STEPS, ONE_BITS, TWO_TO_PRECISION, WIDTH};
use super::pair::product;
use super::word::from_bits;
use super::{Bits, Float};
use crate::device;

const THIRD: Float = 1.0 / 3.0;
const INVERSE_CBRT_BITS: Bits = ONE_BITS / 3 + INVERSE_CBRT_SEED.to_bits();
const CUBED_LIFT: Float = TWO_TO_PRECISION * TWO_TO_PRECISION * TWO_TO_PRECISION;
const LIFT_INVERSE: Float = 1.0 / TWO_TO_PRECISION;
/// The greatest power of two whose reciprocal is normal.
const GREATEST_UNIT: Float = 1.0 / Float::MIN_POSITIVE;

/// `1 / sqrt(x)`, within 1 ULP.
#[device]
pub fn rsqrt(x: Float) -> Float {
    1.0 / x.sqrt()
}

/// The cube root, within 1 ULP. Exact at cubes.
#[device]
pub fn cbrt(x: Float) -> Float {
    // Lifting small arguments keeps the last step's residual clear of underflow.
    let small = x.abs() < 1.0;
    let a = if small { x.abs() * CUBED_LIFT } else { x.abs() };

    // Newton's iteration for a^(-1/3) needs no division. It starts from a third of the bits, negated.
    let third_of_bits = (((a.to_bits() >> (WIDTH - 32)) as u32 / 3) as Bits) << (WIDTH - 32);
    let mut inverse = from_bits(INVERSE_CBRT_BITS.wrapping_sub(third_of_bits));
    for _ in 0..NEWTON_STEPS {
        inverse = (a * inverse).mul_add(-(inverse * inverse), 1.0).mul_add(THIRD * inverse, inverse);
    }

    let estimate = a * (inverse * inverse);
    let square = product(estimate, estimate);
    let residual = estimate.mul_add(-square.1, estimate.mul_add(-square.0, a));
    let root = residual.mul_add(THIRD * (inverse * inverse), estimate);
    let root = if small { root * LIFT_INVERSE } else { root };
    if x.is_finite() && x != 0.0 { root.copysign(x) } else { x }
}

/// `sqrt(x^2 + y^2)`, within 1 ULP, with no overflow or underflow on the way. An infinity beats a NaN.
#[device]
pub fn hypot(x: Float, y: Float) -> Float {
    let swap = x.abs() < y.abs();
    let greater = if swap { y.abs() } else { x.abs() };
    let lesser = if swap { x.abs() } else { y.abs() };
    let unit = greater.max(Float::MIN_POSITIVE).min(GREATEST_UNIT).to_bits() & EXPONENT_MASK;
    let inverse_unit = from_bits((2 * ONE_BITS).wrapping_sub(unit));
    let (a, b) = (greater * inverse_unit, lesser * inverse_unit);
    let length = a.mul_add(a, b * b).sqrt() * from_bits(unit);
    if x.is_infinite() || y.is_infinite() { Float::INFINITY } else { length }
}
