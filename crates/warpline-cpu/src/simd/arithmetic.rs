//! Each arithmetic instruction as a function of one lane, in a form that vectorises.

use warpline_ir::{Approximation, BinaryOp, Comparison, Op, Type, UnaryOp};

use super::operation::{Forms, Idiom};
use super::{InstructionSet, convert, divide};

/// Evaluates the body with `$unsigned` and `$signed` naming the integers of a type's size.
macro_rules! with_integer {
    ($ty:expr, $unsigned:ident, $signed:ident => $body:expr) => {
        match $ty.size() {
            1 => $crate::simd::arithmetic::with_integer!(@one $unsigned = u8, $signed = i8, $body),
            2 => $crate::simd::arithmetic::with_integer!(@one $unsigned = u16, $signed = i16, $body),
            4 => $crate::simd::arithmetic::with_integer!(@one $unsigned = u32, $signed = i32, $body),
            _ => $crate::simd::arithmetic::with_integer!(@one $unsigned = u64, $signed = i64, $body),
        }
    };
    (@one $unsigned:ident = $u:ty, $signed:ident = $s:ty, $body:expr) => {{
        type $unsigned = $u;
        type $signed = $s;
        $body
    }};
}
pub(super) use with_integer;

/// Evaluates the body with `$float` naming `F32` or `F64`.
macro_rules! with_float {
    ($ty:expr, $float:ident => $body:expr) => {
        if $ty == Type::F32 {
            type $float = f32;
            $body
        } else {
            type $float = f64;
            $body
        }
    };
}
pub(super) use with_float;

/// The forms of an arithmetic instruction that the verifier accepts.
pub fn forms(op: &Op, input: Type, output: Type, set: InstructionSet) -> Forms {
    match *op {
        Op::Unary(op) if input.is_float() => float_unary(op, input, set),
        Op::Unary(op) => integer_unary(op, input, set),
        Op::Binary(op) if input.is_float() => float_binary(op, input, set),
        Op::Binary(op) => integer_binary(op, input, set),
        Op::MulAdd => with_float!(input, F => Forms::ternary(set, |a: F, b: F, c: F| a.mul_add(b, c))),
        Op::Approximate(function) => approximate(function, set),
        Op::Compare(comparison) => compare(comparison, input, set),
        Op::Select => with_integer!(output, U, _S => {
            Forms::ternary(set, |condition: u8, a: U, b: U| if condition != 0 { a } else { b })
        }),
        Op::Convert(conversion) => convert::forms(conversion, input, output, set),
        _ => unreachable!("{op:?} is not arithmetic"),
    }
}

/// The forms of an idiom whose first argument has this type.
pub fn idiom(idiom: Idiom, ty: Type, set: InstructionSet) -> Forms {
    let Idiom::Extreme { is_max, keeps_nan } = idiom else {
        return Forms::ternary(set, |index: u32, base: u64, shift: u8| {
            base.wrapping_add(u64::from(index).wrapping_shl(shift.into()))
        });
    };
    with_float!(ty, F => match (is_max, keeps_nan) {
        (true, true) => Forms::binary(set, |a: F, b| if (a >= b) | a.is_nan() { a } else { b }),
        (false, true) => Forms::binary(set, |a: F, b| if (a <= b) | a.is_nan() { a } else { b }),
        (true, false) => Forms::binary(set, |a: F, b| if a > b { a } else { b }),
        (false, false) => Forms::binary(set, |a: F, b| if a < b { a } else { b }),
    })
}

fn integer_unary(op: UnaryOp, ty: Type, set: InstructionSet) -> Forms {
    with_integer!(ty, U, _S => match op {
        UnaryOp::Not if ty == Type::Bool => boolean_not(set),
        UnaryOp::Not => Forms::unary(set, |a: U| !a),
        UnaryOp::Negate => Forms::unary(set, |a: U| a.wrapping_neg()),
        UnaryOp::CountOnes => Forms::unary(set, |a: U| a.count_ones() as U),
        UnaryOp::LeadingZeros => Forms::unary(set, |a: U| a.leading_zeros() as U),
        UnaryOp::ReverseBits => Forms::serial(|a: U, _| a.reverse_bits()),
        _ => unreachable!("{op:?} is for floats"),
    })
}

fn boolean_not(set: InstructionSet) -> Forms {
    Forms::unary(set, |a: u8| a ^ 1)
}

fn float_unary(op: UnaryOp, ty: Type, set: InstructionSet) -> Forms {
    with_float!(ty, F => match op {
        UnaryOp::Negate => Forms::unary(set, |a: F| -a),
        UnaryOp::Abs => Forms::unary(set, |a: F| a.abs()),
        UnaryOp::Sqrt => Forms::unary(set, |a: F| a.sqrt()),
        UnaryOp::Floor => Forms::unary(set, |a: F| a.floor()),
        UnaryOp::Ceil => Forms::unary(set, |a: F| a.ceil()),
        UnaryOp::Trunc => Forms::unary(set, |a: F| a.trunc()),
        UnaryOp::RoundEven => Forms::unary(set, |a: F| a.round_ties_even()),
        _ => unreachable!("{op:?} is for integers"),
    })
}

fn integer_binary(op: BinaryOp, ty: Type, set: InstructionSet) -> Forms {
    use BinaryOp::*;
    with_integer!(ty, U, S => match op {
        Add => Forms::binary(set, |a: U, b| a.wrapping_add(b)),
        Sub => Forms::binary(set, |a: U, b| a.wrapping_sub(b)),
        Mul => Forms::binary(set, |a: U, b| a.wrapping_mul(b)),
        And => Forms::binary(set, |a: U, b| a & b),
        Or => Forms::binary(set, |a: U, b| a | b),
        Xor => Forms::binary(set, |a: U, b| a ^ b),
        ShiftLeft => Forms::binary(set, |a: U, b| a << (b % U::BITS as U)),
        ShiftRightSigned => Forms::binary(set, |a: S, b| a >> (b as U % U::BITS as U)),
        ShiftRightUnsigned => Forms::binary(set, |a: U, b| a >> (b % U::BITS as U)),
        MinSigned => Forms::binary(set, |a: S, b| if a < b { a } else { b }),
        MinUnsigned => Forms::binary(set, |a: U, b| if a < b { a } else { b }),
        MaxSigned => Forms::binary(set, |a: S, b| if a > b { a } else { b }),
        MaxUnsigned => Forms::binary(set, |a: U, b| if a > b { a } else { b }),
        MulHighSigned | MulHighUnsigned => multiply_high(op == MulHighSigned, ty, set),
        DivSigned | DivUnsigned | RemSigned | RemUnsigned => divide::forms(op, ty, set),
        DivFloat | MinFloat | MaxFloat | CopySign => unreachable!("{op:?} is for floats"),
    })
}

fn multiply_high(signed: bool, ty: Type, set: InstructionSet) -> Forms {
    macro_rules! high {
        ($narrow:ty, $wide:ty) => {
            |a: $narrow, b: $narrow| (<$wide>::from(a).wrapping_mul(b.into()) >> <$narrow>::BITS) as $narrow
        };
    }
    match (ty, signed) {
        (Type::I8, false) => Forms::serial(high!(u8, u16)),
        (Type::I8, true) => Forms::serial(high!(i8, i16)),
        (Type::I16, false) => Forms::serial(high!(u16, u32)),
        (Type::I16, true) => Forms::serial(high!(i16, i32)),
        (Type::I32, false) => Forms::binary(set, high!(u32, u64)),
        (Type::I32, true) => Forms::binary(set, high!(i32, i64)),
        (_, false) => Forms::serial(high!(u64, u128)),
        (_, true) => Forms::serial(high!(i64, i128)),
    }
}

fn float_binary(op: BinaryOp, ty: Type, set: InstructionSet) -> Forms {
    with_float!(ty, F => match op {
        BinaryOp::Add => Forms::binary(set, |a: F, b| a + b),
        BinaryOp::Sub => Forms::binary(set, |a: F, b| a - b),
        BinaryOp::Mul => Forms::binary(set, |a: F, b| a * b),
        BinaryOp::DivFloat => Forms::binary(set, |a: F, b| a / b),
        BinaryOp::CopySign => Forms::binary(set, |a: F, b| a.copysign(b)),
        // Equal floats differ at most in the sign of zero.
        BinaryOp::MinFloat => Forms::binary(set, |a: F, b| {
            let least = if b.is_nan() | (a < b) { a } else { b };
            if a == b { F::from_bits(a.to_bits() | b.to_bits()) } else { least }
        }),
        BinaryOp::MaxFloat => Forms::binary(set, |a: F, b| {
            let greatest = if b.is_nan() | (a > b) { a } else { b };
            if a == b { F::from_bits(a.to_bits() & b.to_bits()) } else { greatest }
        }),
        _ => unreachable!("{op:?} is for integers"),
    })
}

fn approximate(function: Approximation, set: InstructionSet) -> Forms {
    match function {
        Approximation::Reciprocal => Forms::unary(set, |a: f32| a.recip()),
        Approximation::Sqrt => float_unary(UnaryOp::Sqrt, Type::F32, set),
        Approximation::ReciprocalSqrt => Forms::unary(set, |a: f32| a.sqrt().recip()),
        Approximation::Exp2 => Forms::serial(|a: f32, _| a.exp2()),
        Approximation::Log2 => Forms::serial(|a: f32, _| a.log2()),
        Approximation::Sin => Forms::serial(|a: f32, _| a.sin()),
        Approximation::Cos => Forms::serial(|a: f32, _| a.cos()),
        Approximation::Tanh => Forms::serial(|a: f32, _| a.tanh()),
    }
}

fn compare(comparison: Comparison, ty: Type, set: InstructionSet) -> Forms {
    use Comparison::*;
    if ty.is_float() {
        return with_float!(ty, F => match comparison {
            Equal => Forms::binary(set, |a: F, b| u8::from(a == b)),
            NotEqual => Forms::binary(set, |a: F, b| u8::from(a != b)),
            LessFloat => Forms::binary(set, |a: F, b| u8::from(a < b)),
            LessEqualFloat => Forms::binary(set, |a: F, b| u8::from(a <= b)),
            _ => unreachable!("{comparison:?} is for integers"),
        });
    }
    with_integer!(ty, U, S => match comparison {
        Equal => Forms::binary(set, |a: U, b| u8::from(a == b)),
        NotEqual => Forms::binary(set, |a: U, b| u8::from(a != b)),
        LessSigned => Forms::binary(set, |a: S, b| u8::from(a < b)),
        LessEqualSigned => Forms::binary(set, |a: S, b| u8::from(a <= b)),
        LessUnsigned => Forms::binary(set, |a: U, b| u8::from(a < b)),
        LessEqualUnsigned => Forms::binary(set, |a: U, b| u8::from(a <= b)),
        LessFloat | LessEqualFloat => unreachable!("{comparison:?} is for floats"),
    })
}
