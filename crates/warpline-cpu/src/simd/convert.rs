//! Conversions between types, free of branches so that they vectorise.

use warpline_ir::{Conversion, Type};

use super::InstructionSet;
use super::arithmetic::{with_float, with_integer};
use super::operation::Forms;

/// Rust's saturating `as`, which the compiler would do one lane at a time.
macro_rules! saturate {
    ($float:ty => $integer:ty) => {
        |a: $float| {
            // Both limits are zero or powers of two, and so exact.
            let (least, beyond) = (<$integer>::MIN as $float, (<$integer>::MAX / 2 + 1) as $float * 2.0);
            let clamped = if a < least { least } else { a };
            let clamped = if a < beyond { clamped } else { 0.0 };
            // SAFETY: `clamped` is at least `least` and below `beyond`; a NaN became zero.
            let whole = unsafe { clamped.to_int_unchecked::<$integer>() };
            if a >= beyond { <$integer>::MAX } else { whole }
        }
    };
}

/// The forms of a conversion that changes bits.
pub fn forms(conversion: Conversion, from: Type, to: Type, set: InstructionSet) -> Forms {
    use Conversion::*;
    macro_rules! casts {
        ($($from:ty => $($to:ty),*;)*) => {
            match (from.size() as usize, to.size() as usize) {
                $($(sizes if sizes == (size_of::<$from>(), size_of::<$to>()) => {
                    Forms::unary(set, |a: $from| a as $to)
                })*)*
                _ => unreachable!("{conversion:?} does not lead from {from:?} to {to:?}"),
            }
        };
    }
    match conversion {
        ZeroExtend => casts!(u8 => u16, u32, u64; u16 => u32, u64; u32 => u64;),
        SignExtend => casts!(i8 => i16, i32, i64; i16 => i32, i64; i32 => i64;),
        Truncate => casts!(u16 => u8; u32 => u8, u16; u64 => u8, u16, u32;),
        SignedToFloat => with_integer!(from, _U, S => with_float!(to, F => Forms::unary(set, |a: S| a as F))),
        UnsignedToFloat => {
            with_integer!(from, U, _S => with_float!(to, F => Forms::unary(set, |a: U| a as F)))
        }
        FloatToSigned => {
            with_integer!(to, _U, S => with_float!(from, F => Forms::unary(set, saturate!(F => S))))
        }
        FloatToUnsigned => {
            with_integer!(to, U, _S => with_float!(from, F => Forms::unary(set, saturate!(F => U))))
        }
        FloatToFloat => match (from, to) {
            (Type::F16, _) => Forms::heavy(set, widen_f16),
            (Type::BF16, _) => Forms::heavy(set, widen_bf16),
            (_, Type::F16) => Forms::heavy(set, narrow_f16),
            (_, Type::BF16) => Forms::heavy(set, narrow_bf16),
            _ => casts!(f32 => f64; f64 => f32;),
        },
        Bitcast => unreachable!("a bitcast is compiled to a copy"),
    }
}

/// The difference between the exponent biases of `f32` and `f16`, in place in an `f32`.
const REBIAS: u32 = (127 - 15) << 23;

/// The least normal `f16`, 2^-14, as the bits of an `f32`.
const LEAST_NORMAL: u32 = REBIAS + (1 << 23);

/// The `f16` with these bits.
#[inline(always)]
pub fn widen_f16(half: u16) -> f32 {
    let (sign, magnitude) = (u32::from(half & 0x8000) << 16, u32::from(half & 0x7fff));
    // The last place of 0.5 is worth 2^-24, as is that of a subnormal `f16`.
    let subnormal = (f32::from_bits(0.5f32.to_bits() | magnitude) - 0.5).to_bits();
    let normal = (magnitude << 13) + if magnitude >= 0x7c00 { 2 * REBIAS } else { REBIAS };
    f32::from_bits(sign | if magnitude < 0x400 { subnormal } else { normal })
}

#[inline(always)]
fn narrow_f16(value: f32) -> u16 {
    let magnitude = value.abs().to_bits();
    // As in `widen_f16`; the addition does the rounding.
    let subnormal = (value.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = round_off::<13>(magnitude.wrapping_sub(REBIAS)).min(0x7c00);
    let number = if magnitude < LEAST_NORMAL { subnormal } else { normal };
    (value.to_bits() >> 16 & 0x8000 | if value.is_nan() { 0x7e00 } else { number }) as u16
}

/// The `bf16` with these bits.
#[inline(always)]
pub fn widen_bf16(half: u16) -> f32 {
    f32::from_bits(u32::from(half) << 16)
}

#[inline(always)]
fn narrow_bf16(value: f32) -> u16 {
    (if value.is_nan() { value.to_bits() >> 16 | 0x40 } else { round_off::<16>(value.to_bits()) }) as u16
}

/// Drops the low bits, rounding to nearest with ties to even.
#[inline(always)]
fn round_off<const BITS: u32>(bits: u32) -> u32 {
    bits.wrapping_add((1 << (BITS - 1)) - 1 + (bits >> BITS & 1)) >> BITS
}
