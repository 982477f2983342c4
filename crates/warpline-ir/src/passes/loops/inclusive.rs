//! Turns a loop over `start..=last` into one over `start..last + 1`, which the other passes understand.
//!
//! The first carries a flag that says it is exhausted, since `last` may be the greatest number. The
//! original loop stays for that case, unless the simplifier can rule it out.

use super::counted::Counter;
use super::version::can_have_versions;
use super::{Nest, View};
use crate::passes::copy::Copies;
use crate::passes::expression::{Expression, Order};
use crate::{BinaryOp, Comparison, Conversion, Edge, Function, Terminator, Type, Unroll, Value};

/// Returns whether it changed any innermost loop.
pub(in crate::passes) fn make_exclusive(function: &mut Function) -> bool {
    let mut parameters = function.blocks.values().skip(1).flat_map(|block| &block.parameters);
    let may_have_flag = parameters.any(|&parameter| function.type_of(parameter) == Type::I8);
    let Some(nest) = may_have_flag.then(|| Nest::new(function)).flatten() else { return false };
    let mut copies = None;
    for view in nest.iter() {
        // This comes first, since the header of an outer loop may have changed with an inner one.
        if !can_have_versions(function, view) {
            continue;
        }
        let Some(test) = inclusive_test(function, view) else { continue };
        let ty = function.type_of(test.greater);
        let [one, greatest] =
            [1, ty.mask() >> u32::from(test.signed)].map(|bits| function.constant(ty, bits));
        let has_room = Order { lesser: test.greater, greater: greatest, strict: true, ..test };
        let has_room = has_room.expression().append(function, view.preheader);
        let end = Expression::Binary(BinaryOp::Add, test.greater, one).append(function, view.preheader);

        let copy = copies.get_or_insert_with(Copies::default).copy(function, &view.shape.blocks);
        let header = copy.block(view.header);
        let goes_on = Order { lesser: copy.value(test.lesser), greater: end, strict: true, ..test };
        let goes_on = goes_on.expression().append(function, header);
        if let Terminator::Branch(condition, _) = &mut function.blocks[header].terminator {
            *condition = goes_on;
        }
        let flagged = view.edge_from(function, view.preheader).clone();
        let exclusive = Edge { block: header, ..flagged.clone() };
        function.blocks[view.preheader].terminator = Terminator::Branch(has_room, [exclusive, flagged]);
        function.blocks[view.header].unroll = Unroll::By(1);
    }
    copies.map(|copies| copies.repair(function)).is_some()
}

/// `counter <= last`, if the loop goes on while that holds and the counter has not just been at `last`.
fn inclusive_test(function: &Function, view: View<'_>) -> Option<Order> {
    let expressions = &view.nest.expressions;
    let Terminator::Branch(condition, _) = function.blocks[view.header].terminator else { return None };
    let Expression::Binary(BinaryOp::And, a, b) = expressions[condition] else { return None };
    [(a, b), (b, a)].into_iter().find_map(|(in_range, is_fresh)| {
        let Expression::Compare(comparison, a, b) = expressions[in_range] else { return None };
        let mut test = Order::of(comparison, a, b, true).filter(|it| view.is_invariant(it.greater))?;
        let Counter { value: counter, step, .. } = view.counter(function, test.lesser)?;
        let Expression::Compare(Comparison::Equal, a, b) = expressions[exhaustion(function, view, is_fresh)?]
        else {
            return None;
        };
        let last = [(a, b), (b, a)].into_iter().find(|&(first, _)| first == counter)?.1;
        // Against a constant, the simplifier has made the comparison strict.
        let number = |value| {
            let bits = function.as_constant(value)?;
            Some(if test.signed { function.type_of(value).signed(bits).into() } else { i128::from(bits) })
        };
        let is_last =
            if test.strict { number(last)? + 1 == number(test.greater)? } else { last == test.greater };
        (test.greater, test.strict) = (last, false);
        (is_last && function.as_constant(step) == Some(1)).then_some(test)
    })
}

/// The condition that sets a flag for the next iteration, if `is_fresh` tests one that starts clear.
fn exhaustion(function: &Function, view: View<'_>, is_fresh: Value) -> Option<Value> {
    let Expression::Compare(Comparison::Equal, flag, zero) = view.nest.expressions[is_fresh] else {
        return None;
    };
    let index = function.blocks[view.header].parameters.iter().position(|&parameter| parameter == flag)?;
    let [first, next] =
        [view.preheader, view.latch].map(|source| view.edge_from(function, source).arguments[index]);
    let Expression::Convert(Conversion::ZeroExtend, condition, _) = view.nest.expressions[next] else {
        return None;
    };
    (first == zero && function.as_constant(zero) == Some(0)).then_some(condition)
}
