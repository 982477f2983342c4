//! Proves that one integer is below another, by a short search through ranges, the relations that
//! branches have shown, and the operations that computed them.
//!
//! The search is in the style of Bodík, Gupta and Sarkar, "ABCD: eliminating array bounds checks on
//! demand". It reasons about exact numbers, so each step first rules out wrapping.

use super::facts::Facts;
use crate::passes::expression::{Expression, Order};
use crate::{BinaryOp, Special, Value};

/// The most steps in one search, which keeps the simplifier linear.
const FUEL: u32 = 24;
/// How many instructions deep the ranges of the two values are brought up to date.
const RANGE_DEPTH: u32 = 3;

impl Facts {
    /// Whether `a + gap <= b` for certain, with both read as signed or as unsigned.
    pub fn proves(&self, a: Value, b: Value, gap: i128, signed: bool) -> bool {
        Search { facts: self, signed, fuel: FUEL }.at_most(a, b, gap)
    }

    /// Whether an order holds, if that is certain either way.
    pub fn decide(&self, order: Order) -> Option<bool> {
        let Order { lesser, greater, strict, signed } = order;
        let [(a, b), (c, d)] = [lesser, greater].map(|it| self.current_range(it, RANGE_DEPTH).bounds(signed));
        let gap = i128::from(strict);
        if b + gap <= c || self.proves(lesser, greater, gap, signed) {
            Some(true)
        } else {
            (d + 1 - gap <= a || self.proves(greater, lesser, 1 - gap, signed)).then_some(false)
        }
    }

    /// Whether two integers are equal, if that is certain either way.
    pub fn decide_equal(&self, a: Value, b: Value) -> Option<bool> {
        if !self.current_range(a, RANGE_DEPTH).overlaps(self.current_range(b, RANGE_DEPTH)) {
            return Some(false);
        }
        let (below, above) = (self.proves(a, b, 0, false), self.proves(b, a, 0, false));
        if below && above {
            return Some(true);
        }
        (below && self.proves(a, b, 1, false) || above && self.proves(b, a, 1, false)).then_some(false)
    }
}

struct Search<'a> {
    facts: &'a Facts,
    signed: bool,
    fuel: u32,
}

impl Search<'_> {
    fn bounds(&self, value: Value) -> (i128, i128) {
        self.facts.range(value).bounds(self.signed)
    }

    /// Whether `a + gap <= b`.
    fn at_most(&mut self, a: Value, b: Value, gap: i128) -> bool {
        if a == b {
            return gap <= 0;
        }
        let ((least, most), (low, high)) = (self.bounds(a), self.bounds(b));
        if most + gap <= low {
            return true;
        }
        if least + gap > high || self.fuel == 0 {
            return false;
        }
        self.fuel -= 1;
        if let Some((inner, addend)) = self.facts.peel(b, self.signed) {
            return self.at_most(a, inner, gap - addend);
        }
        self.through_relations(a, b, gap) || self.through_lesser(a, b, gap) || self.through_greater(a, b, gap)
    }

    fn through_relations(&mut self, a: Value, b: Value, gap: i128) -> bool {
        let facts = self.facts;
        facts.relations(a).take(FUEL as usize).any(|relation| {
            // Numbers that are not negative read the same either way.
            let applies = relation.signed == self.signed
                || facts.range(a).is_non_negative()
                    && (relation.signed && relation.gap >= 0
                        || facts.range(relation.greater).is_non_negative());
            applies && self.at_most(relation.greater, b, gap - relation.gap)
        })
    }

    /// Bounds `a` from above by its inputs.
    fn through_lesser(&mut self, a: Value, b: Value, gap: i128) -> bool {
        use BinaryOp::*;
        if let Some((inner, addend)) = self.facts.peel(a, self.signed) {
            return self.at_most(inner, b, gap + addend);
        }
        match (self.facts.expression(a), self.signed) {
            (Expression::Binary(MinSigned, x, y), true)
            | (Expression::Binary(MinUnsigned | And, x, y), false) => {
                self.at_most(x, b, gap) || self.at_most(y, b, gap)
            }
            (Expression::Binary(MaxSigned, x, y), true)
            | (Expression::Binary(MaxUnsigned, x, y), false)
            | (Expression::Select(_, x, y), _) => self.at_most(x, b, gap) && self.at_most(y, b, gap),
            // An unsigned sum that wraps is only smaller.
            (Expression::Binary(Add, x, y), false) => {
                self.at_most(x, b, gap + self.bounds(y).1) || self.at_most(y, b, gap + self.bounds(x).1)
            }
            (Expression::Binary(Sub, x, y), false) => {
                self.at_most(y, x, 0) && self.at_most(x, b, gap - self.bounds(y).0)
            }
            (Expression::Binary(ShiftRightUnsigned, x, _), false) => self.at_most(x, b, gap),
            (Expression::Binary(ShiftRightSigned, x, _), _) if self.facts.range(x).is_non_negative() => {
                self.at_most(x, b, gap)
            }
            (Expression::Binary(DivUnsigned, x, y), false) if self.bounds(y).0 > 0 => self.at_most(x, b, gap),
            (Expression::Binary(RemUnsigned, x, y), false) if self.bounds(y).0 > 0 => {
                self.at_most(y, b, gap - 1) || self.at_most(x, b, gap)
            }
            (Expression::Special(index), _) => match (index, self.facts.expression(b)) {
                (Special::ThreadIndex(axis), Expression::Special(Special::BlockSize(other)))
                | (Special::BlockIndex(axis), Expression::Special(Special::GridSize(other))) => {
                    axis == other && gap <= 1
                }
                _ => false,
            },
            _ => false,
        }
    }

    /// Bounds `b` from below by its inputs.
    fn through_greater(&mut self, a: Value, b: Value, gap: i128) -> bool {
        use BinaryOp::*;
        match (self.facts.expression(b), self.signed) {
            (Expression::Binary(MaxSigned, x, y), true)
            | (Expression::Binary(MaxUnsigned | Or, x, y), false) => {
                self.at_most(a, x, gap) || self.at_most(a, y, gap)
            }
            (Expression::Binary(MinSigned, x, y), true)
            | (Expression::Binary(MinUnsigned, x, y), false)
            | (Expression::Select(_, x, y), _) => self.at_most(a, x, gap) && self.at_most(a, y, gap),
            (Expression::Binary(Add, x, y), signed) => {
                let ((low, high), range) = (self.bounds(y), self.facts.range(x));
                range.can_add(low, signed)
                    && range.can_add(high, signed)
                    && (self.at_most(a, x, gap - low) || self.at_most(a, y, gap - self.bounds(x).0))
            }
            _ => false,
        }
    }
}
