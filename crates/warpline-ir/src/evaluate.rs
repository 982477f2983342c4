//! The reference meaning of the arithmetic instructions, on zero-extended bits.

use half::{bf16, f16};

use crate::{AtomicOp, BinaryOp, Comparison, Conversion, Function, Instruction, Op, Type, UnaryOp, Value};

/// The result of an arithmetic instruction whose first argument has type `input`.
///
/// `None` if the instruction is not arithmetic, or its result is left to the device.
pub fn instruction(op: &Op, input: Type, output: Type, arguments: &[u64]) -> Option<u64> {
    Some(match (op, arguments) {
        (Op::Unary(op), &[a]) => unary(*op, input, a),
        (Op::Binary(op), &[a, b]) => binary(*op, input, a, b)?,
        (Op::MulAdd, &[a, b, c]) => mul_add(input, a, b, c),
        (Op::Compare(comparison), &[a, b]) => compare(*comparison, input, a, b).into(),
        (Op::Select, &[condition, a, b]) => [b, a][usize::from(condition != 0)],
        (Op::Convert(conversion), &[a]) => convert(*conversion, input, output, a),
        (Op::Offset, &[a, b]) => a.wrapping_add(b),
        _ => return None,
    })
}

/// The result of an arithmetic instruction of a function, if `known` gives all its arguments.
pub(crate) fn with_known(
    function: &Function,
    Instruction { op, arguments, results, .. }: &Instruction,
    known: impl Fn(Value) -> Option<u64>,
) -> Option<u64> {
    let mut bits = [0; 3];
    let bits = bits.get_mut(..arguments.len())?;
    for (bits, &argument) in bits.iter_mut().zip(arguments) {
        *bits = known(argument)?;
    }
    instruction(op, function.type_of(*arguments.first()?), function.type_of(*results.first()?), bits)
}

/// Widens a float of any type, which is exact.
fn widen(ty: Type, bits: u64) -> f64 {
    match ty {
        Type::F16 => f16::from_bits(bits as u16).into(),
        Type::BF16 => bf16::from_bits(bits as u16).into(),
        Type::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// Rounds to a float type. Doing `+ - * /` or `sqrt` in a type of over twice the precision and then
/// rounding gives the correctly rounded result (Figueroa, "When is double rounding innocuous?").
fn narrow(ty: Type, value: f64) -> u64 {
    match ty {
        Type::F16 => f16::from_f32(value as f32).to_bits().into(),
        Type::BF16 => bf16::from_f32(value as f32).to_bits().into(),
        Type::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

fn sign_bit(ty: Type) -> u64 {
    1 << (ty.bits() - 1)
}

/// The result of an [`Op::Unary`].
pub fn unary(op: UnaryOp, ty: Type, a: u64) -> u64 {
    let float = |function: fn(f64) -> f64| narrow(ty, function(widen(ty, a)));
    let unused = 64 - ty.bits();
    let bits = match op {
        UnaryOp::Negate if ty.is_float() => a ^ sign_bit(ty),
        UnaryOp::Negate => a.wrapping_neg(),
        UnaryOp::Not => !a,
        UnaryOp::CountOnes => a.count_ones().into(),
        UnaryOp::LeadingZeros => (a.leading_zeros() - unused).into(),
        UnaryOp::ReverseBits => a.reverse_bits() >> unused,
        UnaryOp::Abs => a & !sign_bit(ty),
        UnaryOp::Sqrt => float(f64::sqrt),
        UnaryOp::Floor => float(f64::floor),
        UnaryOp::Ceil => float(f64::ceil),
        UnaryOp::Trunc => float(f64::trunc),
        UnaryOp::RoundEven => float(f64::round_ties_even),
    };
    bits & ty.mask()
}

/// The result of an [`Op::Binary`], or `None` for a division whose result is unspecified.
pub fn binary(op: BinaryOp, ty: Type, a: u64, b: u64) -> Option<u64> {
    use BinaryOp::*;
    let float = |function: fn(f64, f64) -> f64| narrow(ty, function(widen(ty, a), widen(ty, b)));
    let (signed_a, signed_b) = (ty.signed(a), ty.signed(b));
    let amount = b % u64::from(ty.bits());
    let bits = match op {
        Add if ty.is_float() => float(|a, b| a + b),
        Sub if ty.is_float() => float(|a, b| a - b),
        Mul if ty.is_float() => float(|a, b| a * b),
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        MulHighSigned => ((i128::from(signed_a) * i128::from(signed_b)) >> ty.bits()) as u64,
        MulHighUnsigned => ((u128::from(a) * u128::from(b)) >> ty.bits()) as u64,
        DivSigned | RemSigned if a == sign_bit(ty) && signed_b == -1 => return None,
        DivSigned => signed_a.checked_div(signed_b)? as u64,
        RemSigned => signed_a.checked_rem(signed_b)? as u64,
        DivUnsigned => a.checked_div(b)?,
        RemUnsigned => a.checked_rem(b)?,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        ShiftLeft => a << amount,
        ShiftRightSigned => (signed_a >> amount) as u64,
        ShiftRightUnsigned => a >> amount,
        MinSigned => signed_a.min(signed_b) as u64,
        MinUnsigned => a.min(b),
        MaxSigned => signed_a.max(signed_b) as u64,
        MaxUnsigned => a.max(b),
        DivFloat => float(|a, b| a / b),
        // Equal floats differ at most in the sign of zero.
        MinFloat if widen(ty, a) == widen(ty, b) => a | b,
        MaxFloat if widen(ty, a) == widen(ty, b) => a & b,
        MinFloat => [b, a][usize::from(widen(ty, b).is_nan() || widen(ty, a) < widen(ty, b))],
        MaxFloat => [b, a][usize::from(widen(ty, b).is_nan() || widen(ty, a) > widen(ty, b))],
        CopySign => a & !sign_bit(ty) | b & sign_bit(ty),
    };
    Some(bits & ty.mask())
}

/// The result of an [`Op::MulAdd`].
pub fn mul_add(ty: Type, a: u64, b: u64, c: u64) -> u64 {
    if ty == Type::F32 {
        let [a, b, c] = [a, b, c].map(|bits| f32::from_bits(bits as u32));
        a.mul_add(b, c).to_bits().into()
    } else {
        let [a, b, c] = [a, b, c].map(f64::from_bits);
        a.mul_add(b, c).to_bits()
    }
}

/// The result of an [`Op::Compare`].
pub fn compare(comparison: Comparison, ty: Type, a: u64, b: u64) -> bool {
    match comparison {
        Comparison::Equal if ty.is_float() => widen(ty, a) == widen(ty, b),
        Comparison::NotEqual if ty.is_float() => widen(ty, a) != widen(ty, b),
        Comparison::Equal => a == b,
        Comparison::NotEqual => a != b,
        Comparison::LessSigned => ty.signed(a) < ty.signed(b),
        Comparison::LessEqualSigned => ty.signed(a) <= ty.signed(b),
        Comparison::LessUnsigned => a < b,
        Comparison::LessEqualUnsigned => a <= b,
        Comparison::LessFloat => widen(ty, a) < widen(ty, b),
        Comparison::LessEqualFloat => widen(ty, a) <= widen(ty, b),
    }
}

/// The result of an [`Op::Convert`].
pub fn convert(conversion: Conversion, from: Type, to: Type, a: u64) -> u64 {
    let bits = match conversion {
        Conversion::ZeroExtend | Conversion::Truncate | Conversion::Bitcast => a,
        Conversion::SignExtend => from.signed(a) as u64,
        // Not through f64, which would round twice.
        Conversion::SignedToFloat if to == Type::F32 => (from.signed(a) as f32).to_bits().into(),
        Conversion::UnsignedToFloat if to == Type::F32 => (a as f32).to_bits().into(),
        Conversion::SignedToFloat => (from.signed(a) as f64).to_bits(),
        Conversion::UnsignedToFloat => (a as f64).to_bits(),
        Conversion::FloatToSigned => {
            let least = to.signed(sign_bit(to));
            (widen(from, a) as i64).clamp(least, !least) as u64
        }
        Conversion::FloatToUnsigned => (widen(from, a) as u64).min(to.mask()),
        Conversion::FloatToFloat => narrow(to, widen(from, a)),
    };
    bits & to.mask()
}

/// What an [`Op::Atomic`] leaves in memory that held `old`; `operands` follow the address.
pub fn atomic(op: AtomicOp, ty: Type, old: u64, operands: &[u64]) -> u64 {
    let operand = operands[0];
    let combine = |op| binary(op, ty, old, operand).expect("only divisions lack a result");
    match op {
        AtomicOp::Add => combine(BinaryOp::Add),
        AtomicOp::And => combine(BinaryOp::And),
        AtomicOp::Or => combine(BinaryOp::Or),
        AtomicOp::Xor => combine(BinaryOp::Xor),
        AtomicOp::MinSigned => combine(BinaryOp::MinSigned),
        AtomicOp::MinUnsigned => combine(BinaryOp::MinUnsigned),
        AtomicOp::MaxSigned => combine(BinaryOp::MaxSigned),
        AtomicOp::MaxUnsigned => combine(BinaryOp::MaxUnsigned),
        AtomicOp::MinFloat => combine(BinaryOp::MinFloat),
        AtomicOp::MaxFloat => combine(BinaryOp::MaxFloat),
        AtomicOp::Increment if old >= operand => 0,
        AtomicOp::Increment => old + 1,
        AtomicOp::Decrement if old == 0 || old > operand => operand,
        AtomicOp::Decrement => old - 1,
        AtomicOp::Swap => operand,
        AtomicOp::CompareSwap if old == operand => operands[1],
        AtomicOp::CompareSwap => old,
    }
}
