//! 128-bit integers, as pairs of 64-bit halves.

// The functions at the end are called through their twins alone.
#![allow(dead_code)]

use warpline_ir::{self as ir, BinaryOp, Comparison, Type, UnaryOp};

use super::{Lowered, Lowering, Operator, Value};
use crate::definition::Callee;
use crate::device;
use crate::ty::Scalar;

fn pair(scalar: Scalar, low: ir::Value, high: ir::Value) -> Value {
    Value { ty: scalar.into(), parts: ir::Values::from_slice(&[low, high]) }
}

impl Lowering {
    pub(super) fn operate_wide(&mut self, operator: Operator, left: &Value, right: &Value) -> Lowered<Value> {
        let (scalar, a) = (left.scalar(), &left.parts);
        if matches!(operator, Operator::Shl | Operator::Shr) {
            return Ok(self.shift_wide(operator, left, right.part()));
        }
        let (b, builder) = (&right.parts, &mut self.builder);
        let mut halves = |op| (builder.binary(op, a[0], b[0]), builder.binary(op, a[1], b[1]));
        let (low, high) = match operator {
            Operator::BitAnd => halves(BinaryOp::And),
            Operator::BitOr => halves(BinaryOp::Or),
            Operator::BitXor => halves(BinaryOp::Xor),
            Operator::Add | Operator::Sub => {
                let op = if operator == Operator::Add { BinaryOp::Add } else { BinaryOp::Sub };
                let (low, high) = halves(op);
                let (lesser, greater) = if operator == Operator::Add { (low, a[0]) } else { (a[0], b[0]) };
                let carry = builder.compare(Comparison::LessUnsigned, lesser, greater);
                let carry = builder.resize(carry, Type::I64, false);
                (low, builder.binary(op, high, carry))
            }
            Operator::Mul => {
                let mut high = builder.binary(BinaryOp::MulHighUnsigned, a[0], b[0]);
                for (x, y) in [(a[0], b[1]), (a[1], b[0])] {
                    let cross = builder.binary(BinaryOp::Mul, x, y);
                    high = builder.binary(BinaryOp::Add, high, cross);
                }
                (builder.binary(BinaryOp::Mul, a[0], b[0]), high)
            }
            _ => {
                let callee = if scalar.is_signed() {
                    Callee::of(divide_signed::twin)
                } else {
                    Callee::of(divide::twin)
                };
                let both = self.call(callee, &[left.clone(), right.clone()])?;
                return Ok(both.members().swap_remove(usize::from(operator == Operator::Rem)));
            }
        };
        Ok(pair(scalar, low, high))
    }

    fn shift_wide(&mut self, operator: Operator, value: &Value, amount: ir::Value) -> Value {
        let (scalar, builder) = (value.scalar(), &mut self.builder);
        let right =
            if scalar.is_signed() { BinaryOp::ShiftRightSigned } else { BinaryOp::ShiftRightUnsigned };
        // Bits leave the `source` half for the `sink` half.
        let (source, sink, source_op, sink_op, spill_op) = match operator {
            Operator::Shl => (0, 1, BinaryOp::ShiftLeft, BinaryOp::ShiftLeft, BinaryOp::ShiftRightUnsigned),
            _ => (1, 0, right, BinaryOp::ShiftRightUnsigned, BinaryOp::ShiftLeft),
        };
        let amount = builder.resize(amount, Type::I64, false);
        let moved = builder.binary(source_op, value.parts[source], amount);
        // Two steps, since a shift by 64 - 0 would be a shift by 0.
        let spilled = builder.binary_constant(spill_op, value.parts[source], 1);
        let complement = builder.unary(UnaryOp::Not, amount);
        let spilled = builder.binary(spill_op, spilled, complement);
        let kept = builder.binary(sink_op, value.parts[sink], amount);
        let merged = builder.binary(BinaryOp::Or, kept, spilled);
        let fill = match source_op {
            BinaryOp::ShiftRightSigned => builder.binary_constant(source_op, value.parts[source], 63),
            _ => builder.constant(Type::I64, 0),
        };
        let whole_half = builder.binary_constant(BinaryOp::And, amount, 64);
        let is_far = builder.compare_constant(Comparison::NotEqual, whole_half, 0);
        let mut result = value.clone();
        result.parts[source] = builder.select(is_far, fill, moved);
        result.parts[sink] = builder.select(is_far, moved, merged);
        result
    }

    pub(super) fn compare_wide(&mut self, comparison: Comparison, left: &Value, right: &Value) -> ir::Value {
        let unsigned = match comparison {
            Comparison::LessSigned => Comparison::LessUnsigned,
            Comparison::LessEqualSigned => Comparison::LessEqualUnsigned,
            other => other,
        };
        let low = self.builder.compare(unsigned, left.parts[0], right.parts[0]);
        let high = self.builder.compare(comparison, left.parts[1], right.parts[1]);
        let is_tied = self.builder.compare(Comparison::Equal, left.parts[1], right.parts[1]);
        self.builder.select(is_tied, low, high)
    }

    pub(super) fn unary_wide(&mut self, op: UnaryOp, value: &Value) -> Lowered<Value> {
        let (scalar, zero) = (value.scalar(), self.integer(value.scalar(), 0));
        if op == UnaryOp::Negate {
            return self.operate_wide(Operator::Sub, &zero, value);
        }
        let builder = &mut self.builder;
        let [low, high] = [0, 1].map(|half| builder.unary(op, value.parts[half]));
        Ok(match op {
            UnaryOp::ReverseBits => pair(scalar, high, low),
            UnaryOp::CountOnes => pair(scalar, builder.binary(BinaryOp::Add, low, high), zero.part()),
            UnaryOp::LeadingZeros => {
                let both = builder.binary(BinaryOp::Add, low, high);
                let is_clear = builder.compare_constant(Comparison::Equal, value.parts[1], 0);
                pair(scalar, builder.select(is_clear, both, high), zero.part())
            }
            _ => pair(scalar, low, high),
        })
    }
}

/// The quotient and the remainder, by shifting and subtracting.
#[device]
#[inline(never)]
pub(super) fn divide(dividend: u128, divisor: u128) -> (u128, u128) {
    let (mut quotient, mut remainder) = (0, dividend);
    if dividend >= divisor {
        for shift in (0..divisor.leading_zeros() - dividend.leading_zeros() + 1).rev() {
            if remainder >= divisor << shift {
                remainder -= divisor << shift;
                quotient |= 1 << shift;
            }
        }
    }
    (quotient, remainder)
}

#[device]
pub(super) fn divide_signed(dividend: i128, divisor: i128) -> (i128, i128) {
    let (quotient, remainder) = divide(dividend.unsigned_abs(), divisor.unsigned_abs());
    let signed = |magnitude: u128, negative: bool| {
        (if negative { magnitude.wrapping_neg() } else { magnitude }) as i128
    };
    (signed(quotient, (dividend < 0) != (divisor < 0)), signed(remainder, dividend < 0))
}

/// The top 64 significant bits and the shift that gave them. The lowest bit records whether any
/// were lost, so that rounding them rounds the whole.
#[device]
fn significant_bits(value: u128) -> (u64, u32) {
    let shift = 64 - ((value >> 64) as u64).leading_zeros();
    let top = value >> shift;
    (top as u64 | u64::from(top << shift != value), shift)
}

#[device]
pub(super) fn unsigned_to_single(value: u128) -> f32 {
    let (top, shift) = significant_bits(value);
    top as f32 * f32::from_bits((127 + shift) << 23)
}

#[device]
pub(super) fn unsigned_to_double(value: u128) -> f64 {
    let (top, shift) = significant_bits(value);
    top as f64 * f64::from_bits(u64::from(1023 + shift) << 52)
}

#[device]
pub(super) fn signed_to_single(value: i128) -> f32 {
    let magnitude = unsigned_to_single(value.unsigned_abs());
    if value < 0 { -magnitude } else { magnitude }
}

#[device]
pub(super) fn signed_to_double(value: i128) -> f64 {
    let magnitude = unsigned_to_double(value.unsigned_abs());
    if value < 0 { -magnitude } else { magnitude }
}

#[device]
pub(super) fn double_to_unsigned(value: f64) -> u128 {
    const HALF: f64 = (1u128 << 64) as f64;
    // Both casts saturate, and the subtraction is exact below 2^128.
    let high = (value / HALF) as u64;
    if value >= HALF * HALF {
        u128::MAX
    } else {
        u128::from(high) << 64 | u128::from((value - high as f64 * HALF) as u64)
    }
}

#[device]
pub(super) fn double_to_signed(value: f64) -> i128 {
    let magnitude = double_to_unsigned(value.abs());
    if value < 0.0 {
        magnitude.min(1 << 127).wrapping_neg() as i128
    } else {
        magnitude.min(i128::MAX as u128) as i128
    }
}
