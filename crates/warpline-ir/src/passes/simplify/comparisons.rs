//! Decides comparisons where the facts allow, and gives the rest one spelling.

use super::range::{Range, limits};
use super::{Simplifier, Stage};
use crate::passes::expression::{Expression, Order};
use crate::{BinaryOp, Comparison, Conversion, Type, UnaryOp, Value};

impl Simplifier<'_> {
    pub(super) fn rewrite_comparison(&mut self, op: Comparison, a: Value, b: Value) -> Option<Value> {
        if self.facts.ty(a).is_float() {
            return None;
        }
        let order = Order::of(op, a, b, true);
        let outcome = match order {
            Some(order) => self.facts.decide(order),
            None => self.decide_equal(a, b).map(|equal| equal == (op == Comparison::Equal)),
        };
        if let Some(outcome) = outcome {
            return Some(self.constant(Type::Bool, outcome.into()));
        }
        let rewritten = match order {
            Some(order) => self.respell_order(order).or_else(|| self.move_constant_to_bound(order)),
            None if self.facts.ty(a) == Type::Bool => match self.facts.constant(b)? != 0 {
                truth if truth == (op == Comparison::Equal) => return Some(a),
                _ => Some(Expression::Unary(UnaryOp::Not, a)),
            },
            None => self.compare_choices(op, a, b),
        };
        let rewritten = rewritten.or_else(|| self.compare_inputs(op, a, b))?;
        Some(self.build(rewritten))
    }

    fn decide_equal(&self, a: Value, b: Value) -> Option<bool> {
        let ((first, x), (second, y)) = (self.displaced(a), self.displaced(b));
        if first == second {
            return Some(x == y);
        }
        let tested = |op| self.facts.constant(self.find(Expression::Compare(op, a, b))?);
        let earlier = tested(Comparison::Equal)
            .map(|bits| bits != 0)
            .or(tested(Comparison::NotEqual).map(|bits| bits == 0));
        earlier.or_else(|| self.facts.decide_equal(a, b))
    }

    /// Prefers unsigned to signed, and against a constant, strict to not. The order is undecided, so
    /// no constant in it lies at the limit that it would be moved past.
    fn respell_order(&mut self, order: Order) -> Option<Expression> {
        let Order { lesser, greater, strict, signed } = order;
        let ty = self.facts.ty(lesser);
        if signed && [lesser, greater].iter().all(|&value| self.facts.range(value).is_non_negative()) {
            return Some(Order { signed: false, ..order }.expression());
        }
        Some(match (self.facts.constant(lesser), self.facts.constant(greater)) {
            (_, Some(bits)) if !strict => {
                Order { greater: self.constant(ty, bits.wrapping_add(1)), strict: true, ..order }.expression()
            }
            (Some(bits), _) if !strict => {
                Order { lesser: self.constant(ty, bits.wrapping_sub(1)), strict: true, ..order }.expression()
            }
            _ => return None,
        })
    }

    /// Turns `x + 16 < len` into `x < len - 16`, where `x < len` has been computed too and `len` is a
    /// parameter. A thread then keeps one index for all the rows of its tile, and the bounds are the warp's.
    fn move_constant_to_bound(&mut self, order: Order) -> Option<Expression> {
        let Order { lesser, greater, .. } = order;
        let ty = self.facts.ty(lesser);
        let is_small = |range: Range| range.max() <= ty.mask() >> 2;
        if self.stage != Stage::Final
            || self.facts.constant(lesser).is_some()
            || !self.function.parameters().contains(&greater)
            || !is_small(self.facts.range(greater))
        {
            return None;
        }
        let (index, constant) = self.split_constant(lesser, |range, constant| {
            is_small(range) && range.can_add(-i128::from(constant), false)
        })?;
        self.find(Order { lesser: index, ..order }.expression())?;
        let bound = self.binary_constant(BinaryOp::Sub, greater, constant);
        Some(Order { lesser: index, greater: bound, signed: true, ..order }.expression())
    }

    /// Compares a constant with each of the constants that a select chooses between.
    fn compare_choices(&mut self, op: Comparison, a: Value, b: Value) -> Option<Expression> {
        let Expression::Select(condition, x, y) = self.facts.expression(a) else { return None };
        [x, y, b].iter().try_for_each(|&value| self.facts.constant(value).map(drop))?;
        let [x, y] = [x, y].map(|choice| self.build(Expression::Compare(op, choice, b)));
        Some(Expression::Select(condition, x, y))
    }

    /// Compares what two values were converted from, where the conversion keeps their order.
    fn compare_inputs(&mut self, op: Comparison, a: Value, b: Value) -> Option<Expression> {
        let order = Order::of(op, a, b, true);
        let is_signed = order.is_some_and(|order| order.signed);
        let (conversion, from) = match (self.facts.expression(a), self.facts.expression(b)) {
            (Expression::ToGeneric(space, x), Expression::ToGeneric(other, y))
                if space == other && order.is_none() =>
            {
                return Some(Expression::Compare(op, x, y));
            }
            (Expression::Convert(conversion, x, _), _) | (_, Expression::Convert(conversion, x, _)) => {
                (conversion, self.facts.ty(x))
            }
            _ => return None,
        };
        let signed = match conversion {
            Conversion::ZeroExtend if !is_signed && (from != Type::Bool || order.is_none()) => false,
            Conversion::SignExtend if is_signed || order.is_none() => true,
            _ => return None,
        };
        let (least, greatest) = limits(from, signed);
        let can_narrow = |value| {
            let (low, high) = self.facts.range(value).bounds(signed);
            let is_free = self.facts.constant(value).is_some()
                || matches!(self.facts.expression(value), Expression::Convert(it, x, _)
                    if it == conversion && self.facts.ty(x) == from);
            least <= low && high <= greatest && (is_free || self.stage == Stage::Final && from == Type::I32)
        };
        if !can_narrow(a) || !can_narrow(b) {
            return None;
        }
        let [a, b] = [a, b].map(|value| match (self.facts.constant(value), self.facts.expression(value)) {
            (Some(bits), _) => self.constant(from, bits),
            (_, Expression::Convert(it, x, _)) if it == conversion && self.facts.ty(x) == from => x,
            _ => self.truncate(value),
        });
        Some(Expression::Compare(op, a, b))
    }
}
