//! Gives addresses the form `ToGeneric(Offset(Offset(base, variable), constant))`.
//!
//! A load or store absorbs the conversion, a back end folds the constant into the access, and
//! neighbouring elements share the variable part.

use super::Simplifier;
use super::range::Range;
use crate::passes::expression::Expression;
use crate::{BinaryOp, Conversion, Space, Type, Value};

/// How many instructions deep an offset is searched for constants.
const DEPTH: u32 = 6;

impl Simplifier<'_> {
    /// The address in `space` that a generic address was made from.
    pub(super) fn address_in(&self, space: Space, generic: Value) -> Option<Value> {
        match self.facts.expression(generic) {
            Expression::ToGeneric(source, address) if source == space => Some(address),
            _ => None,
        }
    }

    /// An address as another plus a constant offset, which may be zero.
    pub(super) fn split_address(&self, address: Value) -> (Value, u64) {
        match self.facts.expression(address) {
            Expression::Offset(..) => self.displaced(address),
            _ => (address, 0),
        }
    }

    pub(super) fn rewrite_offset(&mut self, address: Value, bytes: Value) -> Option<Value> {
        let fixed = self.facts.constant(bytes);
        if fixed == Some(0) {
            return Some(address);
        }
        if let Expression::ToGeneric(space, inner) = self.facts.expression(address) {
            let moved = self.build(Expression::Offset(inner, bytes));
            return Some(self.build(Expression::ToGeneric(space, moved)));
        }
        let (mut base, earlier) = self.split_address(address);
        let later = self.constant_part(bytes, DEPTH);
        if base == address && (fixed.is_some() || later == 0) {
            return None;
        }
        if fixed.is_none() {
            let variable = self.variable_part(bytes, DEPTH);
            base = self.build(Expression::Offset(base, variable));
        }
        let constant = self.constant(Type::I64, earlier.wrapping_add(later));
        Some(self.build(Expression::Offset(base, constant)))
    }

    /// An integer as a sum of a variable and a constant that is not zero, if `accept` takes the
    /// integer's range and that constant.
    pub(super) fn split_constant(
        &mut self,
        value: Value,
        accept: impl Fn(Range, u64) -> bool,
    ) -> Option<(Value, u64)> {
        let constant = self.constant_part(value, DEPTH);
        (constant != 0 && accept(self.facts.range(value), constant))
            .then(|| (self.variable_part(value, DEPTH), constant))
    }

    /// The constant that is added in along the way to an integer, modulo its width.
    fn constant_part(&self, value: Value, depth: u32) -> u64 {
        if let Some(bits) = self.facts.constant(value) {
            return bits;
        }
        let Some(depth) = depth.checked_sub(1) else { return 0 };
        let part = |value| self.constant_part(value, depth);
        let bits = match self.facts.expression(value) {
            Expression::Binary(BinaryOp::Add, a, b) => part(a).wrapping_add(part(b)),
            Expression::Binary(BinaryOp::Sub, a, b) => part(a).wrapping_sub(part(b)),
            Expression::Convert(op @ (Conversion::ZeroExtend | Conversion::SignExtend), a, _) => {
                // The constant moves outside only if adding it did not wrap.
                let addend = self.facts.ty(a).signed(part(a));
                let is_exact = self.facts.range(a).can_add(-i128::from(addend), op == Conversion::SignExtend);
                if is_exact { addend as u64 } else { 0 }
            }
            _ => self.facts.scaled(value).map_or(0, |(a, factor)| part(a).wrapping_mul(factor)),
        };
        bits & self.facts.ty(value).mask()
    }

    /// An integer less its [`Simplifier::constant_part`].
    fn variable_part(&mut self, value: Value, depth: u32) -> Value {
        // Building refines ranges, which could change the parts between one look and the next.
        let mut plan = Vec::new();
        self.plan(value, depth, &mut plan);
        let mut stack = Vec::new();
        for step in plan {
            let mut pop = || stack.pop().expect("each step follows its inputs");
            let result = match step {
                Step::Keep(value) => value,
                Step::Zero(ty) => self.constant(ty, 0),
                Step::Scale(factor) => self.binary_constant(BinaryOp::Mul, pop(), factor),
                Step::Extend(op, to) => self.build(Expression::Convert(op, pop(), to)),
                Step::Combine(op) => {
                    let (b, a) = (pop(), pop());
                    self.binary(op, a, b)
                }
            };
            stack.push(result);
        }
        stack[0]
    }

    fn plan(&self, value: Value, depth: u32, steps: &mut Vec<Step>) {
        let step = match (self.facts.expression(value), self.facts.scaled(value)) {
            _ if self.constant_part(value, depth) == 0 => Step::Keep(value),
            _ if self.facts.constant(value).is_some() => Step::Zero(self.facts.ty(value)),
            (_, Some((a, factor))) => {
                self.plan(a, depth - 1, steps);
                Step::Scale(factor)
            }
            (Expression::Binary(op, a, b), _) => {
                self.plan(a, depth - 1, steps);
                self.plan(b, depth - 1, steps);
                Step::Combine(op)
            }
            (Expression::Convert(op, a, to), _) => {
                self.plan(a, depth - 1, steps);
                Step::Extend(op, to)
            }
            _ => unreachable!("no other expression has a constant part"),
        };
        steps.push(step);
    }
}

/// One step in computing a variable part, on a stack of values.
enum Step {
    Keep(Value),
    Zero(Type),
    Scale(u64),
    Extend(Conversion, Type),
    Combine(BinaryOp),
}
