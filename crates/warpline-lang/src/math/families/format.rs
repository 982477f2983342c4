//! The layout of a `Float`, and the constants that follow from it.

use super::{Bits, Float};

pub const WIDTH: u32 = Bits::BITS;
pub const PRECISION: u32 = Float::MANTISSA_DIGITS;
pub const FRACTION_BITS: u32 = PRECISION - 1;
pub const BIAS: Bits = Float::MAX_EXP as Bits - 1;

pub const SIGN_MASK: Bits = 1 << (WIDTH - 1);
pub const EXPONENT_MASK: Bits = Float::INFINITY.to_bits();
pub const FRACTION_MASK: Bits = (1 << FRACTION_BITS) - 1;
pub const ONE_BITS: Bits = BIAS << FRACTION_BITS;

/// 2^PRECISION. It lifts every subnormal into the normal range.
pub const TWO_TO_PRECISION: Float = 2.0 / Float::EPSILON;

/// Adding this rounds a small number to an integer, and leaves that integer in the sum's low bits. On a
/// GPU, additions are at least four times as fast as conversions and rounding instructions.
pub const ROUNDER: Float = 1.5 / Float::EPSILON;

/// The Newton steps that take an estimate good to four bits well past half the precision.
pub const NEWTON_STEPS: u32 = if WIDTH == 32 { 2 } else { 3 };
