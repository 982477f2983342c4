//! Does 64-bit arithmetic in 32 bits where the values fit. A GPU needs two or more instructions for
//! each 64-bit operation and a subroutine for a division, and a CPU's vectors hold half as many.

use rustc_hash::FxHashMap;

use super::range::Range;
use super::{Invariants, Simplifier, Stage};
use crate::passes::edit::recode_parameters;
use crate::passes::expression::Expression;
use crate::{BinaryOp, Conversion, Function, Type, Value};

fn fits(range: Range) -> bool {
    range.ty() == Type::I64 && range.max() <= Type::I32.mask()
}

/// Makes the loop parameters that fit 32 bits wide.
pub(in crate::passes) fn narrow_parameters(function: &mut Function, invariants: &mut Invariants) {
    let parameters = function.blocks.values().flat_map(|block| &block.parameters);
    let ranges: Vec<_> = parameters.filter_map(|&value| Some((value, invariants.range(value)?))).collect();
    let mut replacements = FxHashMap::default();
    for (parameter, range) in ranges.into_iter().filter(|&(_, range)| fits(range)) {
        let narrow = function.new_value(Type::I32);
        invariants.set_range(narrow, range.convert(Conversion::Truncate, Type::I32));
        replacements.insert(parameter, narrow);
    }
    if !replacements.is_empty() {
        recode_parameters(
            function,
            &replacements,
            |_, value| Expression::Convert(Conversion::Truncate, value, Type::I32),
            |_, value| Expression::Convert(Conversion::ZeroExtend, value, Type::I64),
        );
    }
}

impl Simplifier<'_> {
    pub(super) fn narrow_binary(&mut self, op: BinaryOp, a: Value, b: Value, range: Range) -> Option<Value> {
        use BinaryOp::*;
        if self.stage != Stage::Final || range.ty() != Type::I64 {
            return None;
        }
        let (left, right) = (self.facts.current_range(a, 2), self.facts.current_range(b, 2));
        let is_free = self.truncates_freely(a) && self.truncates_freely(b);
        let narrows = match op {
            DivUnsigned | RemUnsigned => fits(left) && fits(right),
            // Scaling an index and adding it to an address is one instruction if it stays wide.
            Mul | ShiftLeft if right.constant().is_some() => false,
            // A mask is where a wide counter becomes a small index.
            And => fits(range) && (is_free || right.constant().is_some()),
            Add | Sub | Mul | Or | Xor => is_free && fits(range),
            ShiftLeft => is_free && fits(range) && right.max() < 32,
            ShiftRightUnsigned => is_free && fits(left) && right.max() < 32,
            MinUnsigned | MaxUnsigned => is_free && fits(left) && fits(right),
            _ => false,
        };
        if !narrows {
            return None;
        }
        let (a, b) = (self.truncate(a), self.truncate(b));
        let narrow = self.binary(op, a, b);
        Some(self.build(Expression::Convert(Conversion::ZeroExtend, narrow, Type::I64)))
    }

    fn is_extended(&self, value: Value) -> bool {
        matches!(
            self.facts.expression(value),
            Expression::Convert(Conversion::ZeroExtend | Conversion::SignExtend, ..)
        )
    }

    fn truncates_freely(&self, value: Value) -> bool {
        let unscaled = self.facts.scaled(value).map_or(value, |(inner, _)| inner);
        self.facts.constant(value).is_some() || self.is_extended(unscaled)
    }

    /// The low half of an `I64`.
    pub(super) fn truncate(&mut self, value: Value) -> Value {
        let low_half = |value| Expression::Convert(Conversion::Truncate, value, Type::I32);
        match self.facts.scaled(value).filter(|&(inner, _)| self.is_extended(inner)) {
            Some((inner, factor)) => {
                let inner = self.build(low_half(inner));
                self.binary_constant(BinaryOp::Mul, inner, factor)
            }
            None => self.build(low_half(value)),
        }
    }
}
