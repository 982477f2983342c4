//! Algebraic identities. None changes a float's bits, except for which NaN comes out.

use super::Simplifier;
use crate::BinaryOp::{self, *};
use crate::passes::expression::{Expression, Order};
use crate::{Comparison, Conversion, Type, UnaryOp, Value, evaluate};

impl Simplifier<'_> {
    /// Gives a commutative operation one spelling, with any constant second.
    pub(super) fn order_arguments(&self, expression: Expression) -> Expression {
        let rank = |value| (self.facts.constant(value).is_some(), value);
        match expression {
            Expression::Binary(
                op @ (Add | Mul | MulHighSigned | MulHighUnsigned | And | Or | Xor | MinSigned | MinUnsigned
                | MaxSigned | MaxUnsigned),
                a,
                b,
            ) if rank(a) > rank(b) => Expression::Binary(op, b, a),
            Expression::Compare(op @ (Comparison::Equal | Comparison::NotEqual), a, b)
                if rank(a) > rank(b) =>
            {
                Expression::Compare(op, b, a)
            }
            other => other,
        }
    }

    /// An integer or an address as another plus a constant, which may be zero.
    pub(super) fn displaced(&self, value: Value) -> (Value, u64) {
        match self.facts.expression(value) {
            Expression::Binary(Add, a, b) | Expression::Offset(a, b) => {
                self.facts.constant(b).map(|b| (a, b))
            }
            _ => None,
        }
        .unwrap_or((value, 0))
    }

    pub(super) fn rewrite_unary(&mut self, op: UnaryOp, a: Value) -> Option<Value> {
        match (op, self.facts.expression(a)) {
            (UnaryOp::Negate | UnaryOp::Not, Expression::Unary(inner, x)) if inner == op => Some(x),
            (UnaryOp::Abs, Expression::Unary(UnaryOp::Abs | UnaryOp::Negate, x)) => {
                Some(self.build(Expression::Unary(op, x)))
            }
            (UnaryOp::Not, Expression::Compare(comparison, x, y)) => {
                let opposite = match comparison {
                    Comparison::Equal => Expression::Compare(Comparison::NotEqual, x, y),
                    Comparison::NotEqual => Expression::Compare(Comparison::Equal, x, y),
                    _ => Order::of(comparison, x, y, false)?.expression(),
                };
                Some(self.build(opposite))
            }
            _ => None,
        }
    }

    pub(super) fn rewrite_float(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        let (ty, bits) = (self.facts.ty(a), self.facts.constant(b)?);
        let (one, fraction_bits) = match ty {
            Type::F32 => (1f32.to_bits().into(), f32::MANTISSA_DIGITS - 1),
            _ => (1f64.to_bits(), f64::MANTISSA_DIGITS - 1),
        };
        let sign = 1 << (ty.bits() - 1);
        match op {
            Mul | DivFloat if bits == one => Some(a),
            Add if bits == sign => Some(a),
            Sub if bits == 0 => Some(a),
            // A power of two has an exact reciprocal, if both are normal.
            DivFloat if bits.trailing_zeros() >= fraction_bits && (1..2 * one).contains(&(bits & !sign)) => {
                Some(self.binary_constant(Mul, a, evaluate::binary(DivFloat, ty, one, bits)?))
            }
            _ => None,
        }
    }

    /// For integers and `Bool`. Results that are constant have been found from their range.
    pub(super) fn rewrite_integer(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        if let Some(value) = self.facts.constant(b).and_then(|bits| self.rewrite_with_constant(op, a, bits)) {
            return Some(value);
        }
        let ty = self.facts.ty(a);
        let is_non_negative = |value| self.facts.range(value).is_non_negative();
        Some(match (op, self.facts.expression(a), self.facts.expression(b)) {
            (And | Or, ..) if a == b => a,
            (Xor, ..) if a == b => self.constant(ty, 0),
            (Sub, ..) if self.displaced(a).0 == self.displaced(b).0 => {
                self.constant(ty, self.displaced(a).1.wrapping_sub(self.displaced(b).1))
            }
            (Sub, ..) if self.facts.constant(a) == Some(0) => {
                self.build(Expression::Unary(UnaryOp::Negate, b))
            }
            (Sub, Expression::Binary(Add, x, y) | Expression::Offset(x, y), _) if x == b => y,
            (Sub, Expression::Binary(Add, x, y), _) | (Add, Expression::Binary(Sub, x, y), _) if y == b => x,
            (Add, _, Expression::Binary(Sub, x, y)) if y == a => x,
            (Sub, Expression::ToGeneric(space, x), Expression::ToGeneric(other, y)) if space == other => {
                self.binary(Sub, x, y)
            }
            (MinSigned | MinUnsigned | MaxSigned | MaxUnsigned, ..) => {
                let signed = matches!(op, MinSigned | MaxSigned);
                let in_order = self.facts.proves(a, b, 0, signed);
                if !in_order && !self.facts.proves(b, a, 0, signed) {
                    return None;
                }
                if in_order == matches!(op, MinSigned | MinUnsigned) { a } else { b }
            }
            (DivSigned, ..) if is_non_negative(a) && is_non_negative(b) => self.binary(DivUnsigned, a, b),
            (RemSigned, ..) if is_non_negative(a) && is_non_negative(b) => self.binary(RemUnsigned, a, b),
            (ShiftRightSigned, ..) if is_non_negative(a) => self.binary(ShiftRightUnsigned, a, b),
            (DivUnsigned, ..) if self.facts.proves(a, b, 1, false) => self.constant(ty, 0),
            (RemUnsigned, ..) if self.facts.proves(a, b, 1, false) => a,
            (ShiftLeft | ShiftRightSigned | ShiftRightUnsigned, ..) => {
                let (amount, mask) = self.facts.with_constant(And, b)?;
                if mask.trailing_ones() < ty.bits().ilog2() {
                    return None;
                }
                self.binary(op, a, amount)
            }
            _ => return None,
        })
    }

    fn rewrite_with_constant(&mut self, op: BinaryOp, a: Value, bits: u64) -> Option<Value> {
        let ty = self.facts.ty(a);
        let width = u64::from(ty.bits());
        let is_shift = matches!(op, ShiftLeft | ShiftRightSigned | ShiftRightUnsigned);
        let exponent = bits.is_power_of_two().then(|| u64::from(bits.ilog2()));
        Some(match op {
            Add | Sub | Or | Xor | ShiftLeft | ShiftRightSigned | ShiftRightUnsigned if bits == 0 => a,
            Mul | DivSigned | DivUnsigned if bits == 1 => a,
            _ if is_shift && bits >= width => self.binary_constant(op, a, bits % width),
            Sub => self.binary_constant(Add, a, bits.wrapping_neg()),
            Xor if bits == ty.mask() => self.build(Expression::Unary(UnaryOp::Not, a)),
            Mul | DivSigned if bits == ty.mask() => self.build(Expression::Unary(UnaryOp::Negate, a)),
            RemSigned if bits == 1 || bits == ty.mask() => self.constant(ty, 0),
            DivUnsigned => self.binary_constant(ShiftRightUnsigned, a, exponent?),
            RemUnsigned => self.binary_constant(And, a, (1 << exponent?) - 1),
            And if self.facts.possible_bits(a) & !bits == 0 => a,
            And if self.facts.possible_bits(a) & bits == 0 => self.constant(ty, 0),
            And if self.facts.with_constant(op, a).is_none() => self.mask_without_constant(a, bits)?,
            Add | And | Or | Xor => {
                let (x, inner) = self.facts.with_constant(op, a)?;
                self.binary_constant(op, x, evaluate::binary(op, ty, inner, bits)?)
            }
            Mul => match self.facts.scaled(a) {
                Some((x, factor)) => self.binary_constant(Mul, x, factor.wrapping_mul(bits)),
                None => self.binary_constant(ShiftLeft, a, exponent?),
            },
            ShiftLeft => {
                let (x, factor) = self.facts.scaled(a)?;
                self.binary_constant(Mul, x, factor << bits)
            }
            ShiftRightUnsigned => {
                if let Some((x, amount)) =
                    self.facts.with_constant(op, a).filter(|&(_, it)| it < width - bits)
                {
                    return Some(self.binary_constant(op, x, amount + bits));
                }
                if let Some(shifted) = self.shift_sum(a, bits) {
                    return Some(shifted);
                }
                let (x, factor) = self.facts.scaled(a)?;
                let is_exact =
                    self.facts.range(x).max().checked_mul(factor).is_some_and(|most| most <= ty.mask());
                if !is_exact || u64::from(factor.trailing_zeros()) < bits {
                    return None;
                }
                self.binary_constant(Mul, x, factor >> bits)
            }
            _ => return None,
        })
    }

    /// A mask does not see a constant that is added above its bits, so the rows of a swizzled tile
    /// share one pattern.
    fn mask_without_constant(&mut self, value: Value, mask: u64) -> Option<Value> {
        let (source, shift) = self.facts.with_constant(ShiftRightUnsigned, value).unwrap_or((value, 0));
        let seen = u64::from(u64::BITS - mask.leading_zeros()).saturating_add(shift);
        let (variable, _) =
            self.split_constant(source, |_, constant| u64::from(constant.trailing_zeros()) >= seen)?;
        let shifted = self.binary_constant(ShiftRightUnsigned, variable, shift);
        Some(self.binary_constant(And, shifted, mask))
    }

    /// Shifts a sum's constant apart from the rest, where no bit of it is lost and the sum did not wrap.
    fn shift_sum(&mut self, value: Value, amount: u64) -> Option<Value> {
        let ty = self.facts.ty(value);
        let (variable, constant) = self.split_constant(value, |range, constant| {
            u64::from(constant.trailing_zeros()) >= amount
                && range.can_add(-i128::from(ty.signed(constant)), false)
        })?;
        let shifted = self.binary_constant(ShiftRightUnsigned, variable, amount);
        Some(self.binary_constant(Add, shifted, (ty.signed(constant) >> amount) as u64))
    }

    pub(super) fn rewrite_select(&mut self, condition: Value, a: Value, b: Value) -> Option<Value> {
        if let Some(bits) = self.facts.constant(condition) {
            return Some(if bits != 0 { a } else { b });
        }
        let ty = self.facts.ty(a);
        let not = Expression::Unary(UnaryOp::Not, condition);
        let rewritten = match (self.facts.expression(a), self.facts.expression(b)) {
            _ if a == b => return Some(a),
            (Expression::Select(inner, x, _), _) if inner == condition => Expression::Select(condition, x, b),
            (_, Expression::Select(inner, _, y)) if inner == condition => Expression::Select(condition, a, y),
            (Expression::ToGeneric(space, x), Expression::ToGeneric(other, y)) if space == other => {
                Expression::ToGeneric(space, self.build(Expression::Select(condition, x, y)))
            }
            _ => match (self.facts.expression(condition), self.facts.constant(a), self.facts.constant(b)) {
                (Expression::Unary(UnaryOp::Not, opposite), ..) => Expression::Select(opposite, b, a),
                (_, Some(1), _) if ty == Type::Bool => Expression::Binary(Or, condition, b),
                (_, _, Some(0)) if ty == Type::Bool => Expression::Binary(And, condition, a),
                (_, Some(0), _) if ty == Type::Bool => Expression::Binary(And, self.build(not), b),
                (_, _, Some(1)) if ty == Type::Bool => Expression::Binary(Or, self.build(not), a),
                (_, Some(1), Some(0)) if ty.is_integer() => {
                    Expression::Convert(Conversion::ZeroExtend, condition, ty)
                }
                (Expression::Compare(comparison, x, y), ..) if (x, y) == (a, b) || (x, y) == (b, a) => {
                    let op = match (Order::of(comparison, x, y, true)?.signed, x == a) {
                        (true, true) => MinSigned,
                        (true, false) => MaxSigned,
                        (false, true) => MinUnsigned,
                        (false, false) => MaxUnsigned,
                    };
                    Expression::Binary(op, a, b)
                }
                _ => return None,
            },
        };
        Some(self.build(rewritten))
    }

    pub(super) fn rewrite_conversion(&mut self, op: Conversion, a: Value, to: Type) -> Option<Value> {
        use Conversion::*;
        let inner = match self.facts.expression(a) {
            Expression::Convert(inner, x, _) => Some((inner, x, self.facts.ty(x))),
            _ => None,
        };
        let (op, source) = match (op, inner) {
            (Bitcast, Some((Bitcast, x, from))) | (Truncate, Some((ZeroExtend | SignExtend, x, from)))
                if from == to =>
            {
                return Some(x);
            }
            (Truncate, Some((inner @ (ZeroExtend | SignExtend), x, from))) if from.bits() < to.bits() => {
                (inner, x)
            }
            (Truncate, Some((ZeroExtend | SignExtend | Truncate, x, _))) => (Truncate, x),
            (ZeroExtend | SignExtend, Some((ZeroExtend, x, _))) => (ZeroExtend, x),
            (SignExtend, Some((SignExtend, x, _))) => (SignExtend, x),
            (SignExtend, _) if self.facts.range(a).is_non_negative() => (ZeroExtend, a),
            (ZeroExtend, Some((Truncate, x, from))) if from == to => {
                return (self.facts.range(x).max() <= self.facts.ty(a).mask()).then_some(x);
            }
            (SignedToFloat, Some((SignExtend, x, Type::I32))) => (SignedToFloat, x),
            (SignedToFloat | UnsignedToFloat, Some((ZeroExtend, x, Type::I32))) => (UnsignedToFloat, x),
            _ => return None,
        };
        Some(self.build(Expression::Convert(op, source, to)))
    }
}
