//! Stand-ins for what one thread computes: narrow integers, predicates, `bf16`, `tanh` and sleep.

use warpline_ir::{
    Approximation, BinaryOp, Builder, Comparison, Conversion, Op, Type, UnaryOp, Value, evaluate,
};

use super::rewrite::repeat;
use crate::Options;
use crate::feature::Feature;

/// A value's bits in an integer of at least its size. Constants stay constants.
pub fn extend(builder: &mut Builder, value: Value, to: Type, signed: bool) -> Value {
    let from = builder.type_of(value);
    if let Some(bits) = builder.function.as_constant(value) {
        let conversion = if signed { Conversion::SignExtend } else { Conversion::ZeroExtend };
        return builder.constant(to, evaluate::convert(conversion, from, to, bits));
    }
    let integer = reinterpret(builder, value, if from.is_float() { from.as_integer() } else { from });
    builder.resize(integer, to, signed)
}

/// The same bits as another type of the same width.
pub fn reinterpret(builder: &mut Builder, value: Value, to: Type) -> Value {
    if builder.type_of(value) == to { value } else { builder.convert(Conversion::Bitcast, value, to) }
}

/// PTX counts and reverses bits only in 32 and 64. And `ptxas` (seen in 11.8, 12.9 and 13.0) does not
/// wrap `neg.s16` of the least value: a comparison or a sign extension after it sees 32768.
pub fn unary(builder: &mut Builder, op: UnaryOp, value: Value) -> Option<Value> {
    let ty = builder.type_of(value);
    if ty.bits() >= 32 || op == UnaryOp::Not {
        return None;
    }
    let wide = extend(builder, value, Type::I32, false);
    let wide = builder.unary(op, wide);
    let padding = u64::from(32 - ty.bits());
    let wide = match op {
        UnaryOp::LeadingZeros => builder.binary_constant(BinaryOp::Sub, wide, padding),
        UnaryOp::ReverseBits => builder.binary_constant(BinaryOp::ShiftRightUnsigned, wide, padding),
        _ => wide,
    };
    Some(builder.resize(wide, ty, false))
}

/// An `I8` has unspecified bits above it, so whatever would look at them is done in 32 bits. So is
/// a 16-bit subtraction, which `ptxas` turns into the faulty `neg.s16` if it finds a zero on the left.
pub fn binary(builder: &mut Builder, op: BinaryOp, left: Value, right: Value) -> Option<Value> {
    use BinaryOp::*;
    let ty = builder.type_of(left);
    let widened = match op {
        Sub => ty.bits() < 32,
        Add | Mul | And | Or | Xor | ShiftLeft => false,
        _ => ty == Type::I8,
    };
    if !widened {
        return None;
    }
    let signed =
        matches!(op, MulHighSigned | DivSigned | RemSigned | ShiftRightSigned | MinSigned | MaxSigned);
    let [left, right] = [left, right].map(|value| extend(builder, value, Type::I32, signed));
    let wide = match op {
        MulHighSigned | MulHighUnsigned => {
            let product = builder.binary(Mul, left, right);
            builder.binary_constant(ShiftRightUnsigned, product, 8)
        }
        ShiftRightSigned | ShiftRightUnsigned => {
            let amount = match builder.function.as_constant(right) {
                Some(amount) => builder.constant(Type::I32, amount % 8),
                None => builder.binary_constant(And, right, 7),
            };
            builder.binary(op, left, amount)
        }
        _ => builder.binary(op, left, right),
    };
    Some(builder.resize(wide, ty, false))
}

/// `setp` takes neither predicates nor bytes.
pub fn compare(builder: &mut Builder, comparison: Comparison, left: Value, right: Value) -> Option<Value> {
    match builder.type_of(left) {
        Type::Bool => {
            let differ = builder.binary(BinaryOp::Xor, left, right);
            Some(if comparison == Comparison::Equal { builder.unary(UnaryOp::Not, differ) } else { differ })
        }
        Type::I8 => {
            let signed = matches!(comparison, Comparison::LessSigned | Comparison::LessEqualSigned);
            let [left, right] = [left, right].map(|value| extend(builder, value, Type::I32, signed));
            Some(builder.compare(comparison, left, right))
        }
        _ => None,
    }
}

/// `selp` does not select predicates.
pub fn select(builder: &mut Builder, condition: Value, if_true: Value, if_false: Value) -> Option<Value> {
    (builder.type_of(if_true) == Type::Bool).then(|| {
        let differ = builder.binary(BinaryOp::Xor, if_true, if_false);
        let flip = builder.binary(BinaryOp::And, condition, differ);
        builder.binary(BinaryOp::Xor, if_false, flip)
    })
}

pub fn convert(
    builder: &mut Builder,
    conversion: Conversion,
    value: Value,
    to: Type,
    options: &Options,
) -> Option<Value> {
    Some(match conversion {
        Conversion::FloatToSigned | Conversion::FloatToUnsigned if to.bits() < 32 => {
            let wide = builder.convert(conversion, value, Type::I32);
            let clamped = if conversion == Conversion::FloatToSigned {
                let below_top = builder.binary_constant(BinaryOp::MinSigned, wide, to.mask() / 2);
                builder.binary_constant(BinaryOp::MaxSigned, below_top, !(to.mask() / 2))
            } else {
                builder.binary_constant(BinaryOp::MinUnsigned, wide, to.mask())
            };
            builder.resize(clamped, to, false)
        }
        // A `bf16` is the upper half of an `f32`, and a shift is all that any target does to widen one.
        Conversion::FloatToFloat if builder.type_of(value) == Type::BF16 => {
            let bits = extend(builder, value, Type::I32, false);
            let bits = builder.binary_constant(BinaryOp::ShiftLeft, bits, 16);
            reinterpret(builder, bits, Type::F32)
        }
        Conversion::FloatToFloat if to == Type::BF16 && !options.has(Feature::RoundToBF16) => {
            round_to_bf16(builder, value)
        }
        _ => return None,
    })
}

/// Adding just under half of the last place, and one more if that place is odd, rounds to even.
fn round_to_bf16(builder: &mut Builder, value: Value) -> Value {
    let bits = reinterpret(builder, value, Type::I32);
    let upper = builder.binary_constant(BinaryOp::ShiftRightUnsigned, bits, 16);
    let odd = builder.binary_constant(BinaryOp::And, upper, 1);
    let bias = builder.binary_constant(BinaryOp::Add, odd, 0x7fff);
    let biased = builder.binary(BinaryOp::Add, bits, bias);
    let rounded = builder.binary_constant(BinaryOp::ShiftRightUnsigned, biased, 16);
    let (is_nan, nan) =
        (builder.compare(Comparison::NotEqual, value, value), builder.constant(Type::I32, 0x7fff));
    let bits = builder.select(is_nan, nan, rounded);
    let bits = builder.resize(bits, Type::I16, false);
    reinterpret(builder, bits, Type::BF16)
}

/// `1 - 2 / (e^2|x| + 1)` with the sign of `x`, well within the hardware's relative error of 2^-11.
pub fn tanh(builder: &mut Builder, x: Value) -> Value {
    // Below this the formula cancels, and `x` itself is off by less than 2^-13.
    const SMALL: f32 = 1.0 / 64.0;
    let [scale, one, minus_two, small] = [2.0 * std::f32::consts::LOG2_E, 1.0, -2.0, SMALL]
        .map(|number| builder.constant(Type::F32, number.to_bits().into()));
    let magnitude = builder.unary(UnaryOp::Abs, x);
    let exponent = builder.binary(BinaryOp::Mul, magnitude, scale);
    let power = builder.value(Op::Approximate(Approximation::Exp2), &[exponent], Type::F32);
    let sum = builder.binary(BinaryOp::Add, power, one);
    let reciprocal = builder.value(Op::Approximate(Approximation::Reciprocal), &[sum], Type::F32);
    let positive = builder.value(Op::MulAdd, &[reciprocal, minus_two, one], Type::F32);
    let signed = builder.binary(BinaryOp::CopySign, positive, x);
    let is_small = builder.compare(Comparison::LessFloat, magnitude, small);
    builder.select(is_small, x, signed)
}

/// Watches the clock, which ticks about once a nanosecond, so that a back-off still spares the memory system.
pub fn sleep(builder: &mut Builder, nanoseconds: Value) {
    // As with `nanosleep`.
    const LONGEST: u64 = 1_000_000;
    let nanoseconds = builder.binary_constant(BinaryOp::MinUnsigned, nanoseconds, LONGEST);
    let ticks = extend(builder, nanoseconds, Type::I64, false);
    let start = builder.value(Op::Clock, &[], Type::I64);
    repeat(builder, [], |builder, []| {
        let now = builder.value(Op::Clock, &[], Type::I64);
        let elapsed = builder.binary(BinaryOp::Sub, now, start);
        ([], builder.compare(Comparison::LessUnsigned, elapsed, ticks))
    });
}
