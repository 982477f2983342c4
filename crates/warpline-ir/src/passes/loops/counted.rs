//! Recognises loops that step a counter toward a fixed bound.

use super::View;
use crate::passes::expression::{Expression, Order};
use crate::{BinaryOp, Comparison, Function, Terminator, Value};

/// A parameter of a loop's header to which each iteration adds the same amount.
#[derive(Clone, Copy)]
pub(super) struct Counter {
    pub value: Value,
    pub start: Value,
    pub step: Value,
}

/// A loop whose header goes on only while a counter is on one side of an invariant bound.
#[derive(Clone, Copy)]
pub(super) struct Counted {
    pub counter: Counter,
    /// What holds in the rest of the loop.
    pub test: Order,
    /// The index of the header's edge that stays in the loop.
    pub stay: usize,
}

impl Counted {
    /// Whether the bound is an upper one. If not, the step is a negative constant.
    pub fn rises(&self) -> bool {
        self.test.lesser == self.counter.value
    }
}

impl View<'_> {
    pub(super) fn counter(self, function: &Function, value: Value) -> Option<Counter> {
        let index =
            function.blocks[self.header].parameters.iter().position(|&parameter| parameter == value)?;
        let step = match self.nest.expressions[self.edge_from(function, self.latch).arguments[index]] {
            Expression::Binary(BinaryOp::Add, a, step) | Expression::Binary(BinaryOp::Add, step, a)
                if a == value =>
            {
                step
            }
            _ => return None,
        };
        let start = self.edge_from(function, self.preheader).arguments[index];
        (function.type_of(value).is_integer() && self.is_invariant(step)).then_some(Counter {
            value,
            start,
            step,
        })
    }

    pub(super) fn counted(self, function: &Function) -> Option<Counted> {
        let Terminator::Branch(condition, edges) = &function.blocks[self.header].terminator else {
            return None;
        };
        let stay = 1 - edges.iter().position(|edge| !self.contains(edge.block))?;
        let Expression::Compare(comparison, a, b) = self.nest.expressions[*condition] else { return None };
        let is_nonzero = comparison == [Comparison::NotEqual, Comparison::Equal][stay]
            && function.as_constant(b) == Some(0);
        let above_zero = is_nonzero.then_some(Order { lesser: b, greater: a, strict: true, signed: false });
        let test = Order::of(comparison, a, b, stay == 0).or(above_zero)?;
        let rises = self.is_invariant(test.greater);
        let counter = self.counter(function, if rises { test.lesser } else { test.greater })?;
        let step = function.as_constant(counter.step).map(|bits| function.type_of(counter.step).signed(bits));
        let approaches = match step {
            _ if rises => step.is_none_or(|step| step > 0),
            step => self.is_invariant(test.lesser) && step.is_some_and(|step| step < 0),
        };
        approaches.then_some(Counted { counter, test, stay })
    }
}
