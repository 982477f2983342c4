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
        self.counter_within(function, value, None)
    }

    /// With the loop's test, this also finds a counter that ends the loop instead of overflowing.
    fn counter_within(self, function: &Function, value: Value, test: Option<Order>) -> Option<Counter> {
        let index =
            function.blocks[self.header].parameters.iter().position(|&parameter| parameter == value)?;
        let next = self.edge_from(function, self.latch).arguments[index];
        let sum = test.and_then(|test| self.saturated_sum(function, next, test)).unwrap_or(next);
        let step = match self.nest.expressions[sum] {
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

    /// The `sum` of `if sum < counter { end } else { sum }`, where `end` fails the test.
    fn saturated_sum(self, function: &Function, next: Value, test: Order) -> Option<Value> {
        let Expression::Select(condition, a, b) = self.nest.expressions[next] else { return None };
        let Expression::Compare(comparison, x, y) = self.nest.expressions[condition] else { return None };
        let greatest = function.type_of(next).mask() >> u32::from(test.signed);
        [(true, a, b), (false, b, a)].into_iter().find_map(|(outcome, end, sum)| {
            let Order { lesser, greater, strict, signed } = Order::of(comparison, x, y, outcome)?;
            let overflows = (lesser, greater, strict, signed) == (sum, test.lesser, true, test.signed);
            let stops = test.strict && (end == test.greater || function.as_constant(end) == Some(greatest));
            (overflows && stops).then_some(sum)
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
        let counter = if rises {
            self.counter_within(function, test.lesser, Some(test))
        } else {
            self.counter(function, test.greater)
        }?;
        let step = function.as_constant(counter.step).map(|bits| function.type_of(counter.step).signed(bits));
        let approaches = match step {
            _ if rises => step.is_none_or(|step| step > 0),
            step => self.is_invariant(test.lesser) && step.is_some_and(|step| step < 0),
        };
        approaches.then_some(Counted { counter, test, stay })
    }
}
