//! Integer division through `f64`, since no SIMD instruction set divides integers.

use warpline_ir::{BinaryOp, Type};

use super::InstructionSet;
use super::operation::Forms;

/// Operands below two to this power divide exactly through `f64`.
const EXACT_BITS: u32 = 50;

/// Adding this rounds a float below it to an integer, and leaves that integer in the low bits.
const SHIFT: f64 = (1u64 << 52) as f64;

/// The quotient and remainder of operands below `2^EXACT_BITS`; both zero for a divisor of zero.
///
/// The product with the reciprocal, which a uniform divisor needs only once, is within a quarter of
/// the true quotient. Rounded to an integer, it is right or one too great. That times the divisor is
/// below 2^53 and so exact, and the sign of what remains tells which.
#[inline(always)]
fn small(a: u64, b: u64) -> [u64; 2] {
    let float = |value: u64| f64::from_bits(value | SHIFT.to_bits()) - SHIFT;
    let integer = |value: f64| if b == 0 { 0 } else { (value + SHIFT).to_bits() ^ SHIFT.to_bits() };
    let (dividend, divisor) = (float(a), float(b));
    let quotient = (dividend * divisor.recip() + SHIFT) - SHIFT;
    let remainder = dividend - quotient * divisor;
    let excess = if remainder < 0.0 { 1.0 } else { 0.0 };
    [integer(quotient - excess), integer(remainder + excess * divisor)]
}

/// The forms of a division or remainder. Where the IR leaves the result open, it does not trap.
pub fn forms(op: BinaryOp, ty: Type, set: InstructionSet) -> Forms {
    use BinaryOp::*;
    macro_rules! serial {
        ($unsigned:ty, $signed:ty) => {
            match op {
                DivUnsigned => Forms::serial(|a: $unsigned, b| a.checked_div(b).unwrap_or(0)),
                RemUnsigned => Forms::serial(|a: $unsigned, b| a.checked_rem(b).unwrap_or(0)),
                DivSigned => Forms::serial(|a: $signed, b| a.checked_div(b).unwrap_or(0)),
                _ => Forms::serial(|a: $signed, b| a.checked_rem(b).unwrap_or(0)),
            }
        };
    }
    macro_rules! wide {
        ($ty:ty, $method:ident, $small:expr) => {{
            let any = |a: u64, b: u64| (a as $ty).$method(b as $ty).unwrap_or(0) as u64;
            Forms::with_small_case::<EXACT_BITS, _, _>(set, any, $small)
        }};
    }
    let quotient = |a, b| small(a, b)[0];
    let remainder = |a, b| small(a, b)[1];
    let with_sign =
        |magnitude: u64, negative: bool| (magnitude as i32).wrapping_mul(if negative { -1 } else { 1 });
    match (ty, op) {
        (Type::I8, _) => serial!(u8, i8),
        (Type::I16, _) => serial!(u16, i16),
        (Type::I32, DivUnsigned) => Forms::binary(set, move |a: u32, b| quotient(a.into(), b.into()) as u32),
        (Type::I32, RemUnsigned) => Forms::binary(set, move |a: u32, b| remainder(a.into(), b.into()) as u32),
        (Type::I32, DivSigned) => Forms::binary(set, move |a: i32, b| {
            with_sign(quotient(a.unsigned_abs().into(), b.unsigned_abs().into()), (a ^ b) < 0)
        }),
        (Type::I32, _) => Forms::binary(set, move |a: i32, b| {
            with_sign(remainder(a.unsigned_abs().into(), b.unsigned_abs().into()), a < 0)
        }),
        (_, DivUnsigned) => wide!(u64, checked_div, quotient),
        (_, RemUnsigned) => wide!(u64, checked_rem, remainder),
        (_, DivSigned) => wide!(i64, checked_div, quotient),
        _ => wide!(i64, checked_rem, remainder),
    }
}
