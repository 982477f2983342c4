//! Replaces division by a constant with multiplication, after Granlund and Montgomery, "Division by
//! invariant integers using multiplication".

use super::range::Range;
use super::{Simplifier, Stage};
use crate::BinaryOp::{self, *};
use crate::passes::expression::Expression;
use crate::{UnaryOp, Value};

impl Simplifier<'_> {
    /// The identities have dealt with divisors of 1 and -1, and with unsigned powers of two.
    pub(super) fn divide_by_constant(
        &mut self,
        op: BinaryOp,
        a: Value,
        b: Value,
        range: Range,
    ) -> Option<Value> {
        let is_due = self.stage == Stage::Final && range.ty().bits() >= 32;
        let divisor = self.facts.constant(b).filter(|&bits| is_due && bits != 0)?;
        let mut result = match op {
            DivUnsigned | RemUnsigned => self.unsigned_quotient(a, divisor),
            DivSigned | RemSigned => self.signed_quotient(a, range.ty().signed(divisor)),
            _ => return None,
        };
        if matches!(op, RemUnsigned | RemSigned) {
            let multiple = self.binary(Mul, result, b);
            result = self.binary(Sub, a, multiple);
        }
        self.facts.refine(result, range);
        Some(result)
    }

    fn unsigned_quotient(&mut self, a: Value, divisor: u64) -> Value {
        let (width, most) = (self.facts.ty(a).bits(), u128::from(self.facts.range(a).max()));
        let (divisor, log) = (u128::from(divisor), divisor.ilog2());
        for shift in 0..=log {
            let scale = 1u128 << (width + shift);
            let factor = scale.div_ceil(divisor);
            if factor >> width == 0 && (factor * divisor - scale) * most < scale {
                let high = self.binary_constant(MulHighUnsigned, a, factor as u64);
                return self.binary_constant(ShiftRightUnsigned, high, shift.into());
            }
        }
        // The factor needs one more bit than the type has, so its top bit is added in separately.
        let factor = (((2 << log) - divisor) << width) / divisor + 1;
        let high = self.binary_constant(MulHighUnsigned, a, factor as u64);
        let rest = self.binary(Sub, a, high);
        let half = self.binary_constant(ShiftRightUnsigned, rest, 1);
        let sum = self.binary(Add, high, half);
        self.binary_constant(ShiftRightUnsigned, sum, log.into())
    }

    fn signed_quotient(&mut self, a: Value, divisor: i64) -> Value {
        let (width, magnitude) = (u64::from(self.facts.ty(a).bits()), divisor.unsigned_abs());
        let log = u64::from(magnitude.ilog2());
        let sign = self.binary_constant(ShiftRightSigned, a, width - 1);
        let quotient = if magnitude.is_power_of_two() {
            let bias = self.binary_constant(ShiftRightUnsigned, sign, width - log);
            let biased = self.binary(Add, a, bias);
            self.binary_constant(ShiftRightSigned, biased, log)
        } else {
            let factor = (1u128 << (width + log)) / u128::from(magnitude) + 1;
            let high = self.binary_constant(MulHighSigned, a, factor as u64);
            let sum = self.binary(Add, high, a);
            let floor = self.binary_constant(ShiftRightSigned, sum, log);
            self.binary(Sub, floor, sign)
        };
        if divisor < 0 { self.build(Expression::Unary(UnaryOp::Negate, quotient)) } else { quotient }
    }
}
