//! Strength reduction: a 64-bit product of a counter and a stride becomes a counter of its own.
//!
//! Such a product is four instructions on a GPU, and the driver's compiler leaves it in the loop.
//! Wrapping arithmetic distributes, so the result is exact whatever overflows.

use rustc_hash::FxHashMap;

use super::{Nest, View};
use crate::BinaryOp::{Add, Mul, ShiftLeft, Sub};
use crate::passes::edit::Substitution;
use crate::passes::expression::Expression;
use crate::{BlockId, Conversion, Function, Op, Table, Type, Value};

/// The most counters that a loop gains, since each takes registers.
const MOST_COUNTERS: usize = 8;

/// Reduces the products in loops, leaving dead code behind. Returns whether there were any.
pub(in crate::passes) fn reduce(function: &mut Function) -> bool {
    let is_product =
        |op: &Op, results: &[Value]| *op == Op::Binary(Mul) && function.type_of(results[0]) == Type::I64;
    if !function.instructions().any(|instruction| is_product(&instruction.op, &instruction.results)) {
        return false;
    }
    let Some(nest) = Nest::new(function) else { return false };
    let mut uses: Table<Value, u32> = vec![0; function.value_count()].into();
    for block in function.blocks.values() {
        block.uses().for_each(|value| uses[value] += 1);
    }
    let mut replaced = None;
    let plans: Vec<Plan> = nest.iter().map(|view| Plan::new(function, view, &uses)).collect();
    for (view, plan) in nest.iter().zip(plans) {
        if !plan.chosen.is_empty() {
            plan.carry_out(function, view, replaced.get_or_insert_default());
        }
    }
    replaced.map(|mut replaced| replaced.apply(function)).is_some()
}

#[derive(Default)]
struct Plan {
    /// The first value and the step of each counter.
    counters: FxHashMap<Value, (Value, Value)>,
    /// The values that grow by the same amount in each iteration, in order.
    linear: Vec<Value>,
    /// Those to replace: each is a product, or the only thing that is computed from one.
    chosen: Vec<Value>,
}

impl Plan {
    fn new(function: &Function, view: View<'_>, uses: &Table<Value, u32>) -> Self {
        let counted = view.counted(function);
        let parameters = function.blocks[view.header].parameters.iter();
        let counters =
            parameters.filter_map(|&it| view.counter(function, it)).chain(counted.map(|it| it.counter));
        let counters = counters.map(|counter| (counter.value, (counter.start, counter.step))).collect();
        let mut plan = Self { counters, ..Self::default() };
        // A counter that stops before it can wrap keeps its steps when it is extended.
        let keeps_steps = |conversion, value| {
            counted.is_some_and(|it| {
                let start =
                    function.as_constant(it.counter.start).map(|bits| function.type_of(value).signed(bits));
                let fits = match conversion {
                    Conversion::ZeroExtend => !it.test.signed || start.is_some_and(|start| start >= 0),
                    _ => conversion == Conversion::SignExtend && it.test.signed,
                };
                it.counter.value == value
                    && it.test.strict
                    && function.as_constant(it.counter.step) == Some(1)
                    && fits
            })
        };
        let mut has_product: FxHashMap<Value, bool> =
            plan.counters.keys().map(|&value| (value, false)).collect();
        // The header is left out, since it also sees the value that ends the loop.
        let blocks = view.shape.blocks[1..].iter().filter(|&&block| view.owns(block));
        for instruction in blocks.flat_map(|&block| &function.blocks[block].instructions) {
            let is_input =
                |value| has_product.get(&value).is_some_and(|&product| !product || uses[value] == 1);
            let is_term = |value| is_input(value) || view.is_invariant(value);
            let is_product = match Expression::of(function, instruction) {
                Expression::Convert(op, a, Type::I64) if keeps_steps(op, a) => false,
                Expression::Binary(Add | Sub, a, b) | Expression::Offset(a, b)
                    if is_term(a) && is_term(b) =>
                {
                    false
                }
                Expression::Binary(ShiftLeft, a, b) if is_input(a) && view.is_invariant(b) => false,
                Expression::Binary(Mul, a, b) | Expression::Binary(Mul, b, a)
                    if is_input(a) && view.is_invariant(b) =>
                {
                    function.as_constant(b).is_none()
                }
                _ => continue,
            };
            let result = instruction.results[0];
            if function.type_of(result) == Type::I64 {
                let chosen = plan.chosen.len();
                plan.chosen.retain(|value| !instruction.arguments.contains(value));
                let is_chosen = is_product || plan.chosen.len() < chosen;
                if is_chosen && plan.chosen.len() == MOST_COUNTERS {
                    break;
                }
                plan.chosen.extend(is_chosen.then_some(result));
                plan.linear.push(result);
                has_product.insert(result, is_chosen);
            }
        }
        plan
    }

    fn carry_out(self, function: &mut Function, view: View<'_>, replaced: &mut Substitution) {
        let Self { mut counters, linear, chosen } = self;
        let zero = function.constant(Type::I64, 0);
        for value in linear {
            let of = |value| counters.get(&value).copied().unwrap_or((value, zero));
            let (first, step) = match view.nest.expressions[value] {
                Expression::Convert(op, a, to) => {
                    (Expression::Convert(op, of(a).0, to), Expression::Convert(op, of(a).1, to))
                }
                Expression::Offset(a, b) => {
                    (Expression::Offset(of(a).0, of(b).0), Expression::Binary(Add, of(a).1, of(b).1))
                }
                Expression::Binary(op @ (Add | Sub), a, b) => {
                    (Expression::Binary(op, of(a).0, of(b).0), Expression::Binary(op, of(a).1, of(b).1))
                }
                Expression::Binary(op, a, b) => {
                    let (varying, factor) = if view.is_invariant(b) { (of(a), b) } else { (of(b), a) };
                    (Expression::Binary(op, varying.0, factor), Expression::Binary(op, varying.1, factor))
                }
                _ => unreachable!("no other expression is linear"),
            };
            counters.insert(
                value,
                (first.append(function, view.preheader), step.append(function, view.preheader)),
            );
        }
        for value in chosen {
            let ((first, step), counter) = (counters[&value], function.new_value(Type::I64));
            let next = match view.nest.expressions[value] {
                Expression::Offset(..) => Expression::Offset(counter, step),
                _ => Expression::Binary(Add, counter, step),
            };
            let next = next.append(function, view.latch);
            function.blocks[view.header].parameters.push(counter);
            pass(function, view.preheader, view.header, first);
            pass(function, view.latch, view.header, next);
            replaced.replace(value, counter);
        }
    }
}

/// Adds an argument to the edge between two blocks.
fn pass(function: &mut Function, source: BlockId, target: BlockId, value: Value) {
    let edges = function.blocks[source].terminator.edges_mut();
    edges.iter_mut().filter(|edge| edge.block == target).for_each(|edge| edge.arguments.push(value));
}
