//! Gives a loop that checks bounds a second version without the checks, and a test that picks one.
//!
//! A check is an exit, and the driver's compiler starts no load of the next iteration above an exit.
//! The test evaluates each checked index over the counter's whole interval before the loop, in
//! unsigned interval arithmetic, and requires that no step wraps. If it fails, the original loop
//! runs, and fails where and how it always would have.

use rustc_hash::{FxHashMap, FxHashSet};

use super::counted::{Counted, Counter};
use super::{Nest, View};
use crate::BinaryOp::{self, *};
use crate::passes::copy::Copies;
use crate::passes::edit::{always_take, can_fail, check};
use crate::passes::expression::{Expression, Order};
use crate::{BlockId, Conversion, Edge, Function, Op, Terminator, Type, UnaryOp, Unroll, Value};

/// A larger loop has enough work to hide its checks, and two of it would slow the driver's compiler.
const LARGEST_LOOP: usize = 400;

/// Versions the innermost loops. Returns whether it changed any.
pub(in crate::passes) fn checked_loops(function: &mut Function) -> bool {
    if !can_fail(function) {
        return false;
    }
    let Some(nest) = Nest::new(function) else { return false };
    let mut copies = None;
    for view in nest.iter() {
        // This comes first, since the header of an outer loop may have changed with an inner one.
        if !can_have_versions(function, view) {
            continue;
        }
        let Some(counted) = view.counted(function) else { continue };
        let checks = find_checks(function, view, counted);
        if checks.is_empty() {
            continue;
        }
        let is_safe = Test::build(function, view, counted, &checks);
        let copy = copies.get_or_insert_with(Copies::default).copy(function, &view.shape.blocks);
        checks.iter().for_each(|check| always_take(function, copy.block(check.block), check.stay));
        let checked = view.edge_from(function, view.preheader).clone();
        let unchecked = Edge { block: copy.block(view.header), ..checked.clone() };
        function.blocks[view.preheader].terminator = Terminator::Branch(is_safe, [unchecked, checked]);
        function.blocks[view.header].unroll = Unroll::By(1);
    }
    copies.map(|copies| copies.repair(function)).is_some()
}

/// Whether the loop is innermost and small, and has nothing at which threads in different versions should meet.
pub(super) fn can_have_versions(function: &Function, view: View<'_>) -> bool {
    view.is_innermost()
        && view.size(function) <= LARGEST_LOOP
        && !view.instructions(function).any(|it| it.op.is_collective() || matches!(it.op, Op::Call(_)))
}

/// A branch that fails unless it takes the edge `stay`.
struct Check {
    block: BlockId,
    condition: Value,
    stay: usize,
}

/// The checks that the test can decide. One that only some iterations reach is left alone, since
/// the test would often fail for it although the loop would not.
fn find_checks(function: &Function, view: View<'_>, Counted { counter, .. }: Counted) -> Vec<Check> {
    let mut bounded = FxHashSet::from_iter([counter.value]);
    if function.as_constant(counter.step).is_some() {
        let parameters = function.blocks[view.header].parameters.iter();
        bounded.extend(parameters.filter(|&&parameter| view.counter(function, parameter).is_some()));
    }
    for instruction in view.instructions(function) {
        let has_interval = |value| bounded.contains(&value) || view.is_invariant(value);
        let is_bounded = match Expression::of(function, instruction) {
            Expression::Binary(Add | Sub | Mul | MinUnsigned | MaxUnsigned, a, b) => {
                has_interval(a) && has_interval(b)
            }
            Expression::Binary(ShiftLeft | ShiftRightUnsigned | DivUnsigned, a, b) => {
                has_interval(a) && function.as_constant(b).is_some_and(|bits| bits != 0)
            }
            Expression::Convert(
                Conversion::ZeroExtend | Conversion::SignExtend | Conversion::Truncate,
                a,
                _,
            ) => has_interval(a),
            _ => false,
        };
        if is_bounded && function.type_of(instruction.results[0]).is_integer() {
            bounded.insert(instruction.results[0]);
        }
    }
    let decidable = |&block: &BlockId| {
        let Terminator::Branch(condition, _) = &function.blocks[block].terminator else { return None };
        let stay = check(function, block)?;
        let is_decidable = view.is_invariant(*condition)
            || order(view, *condition, stay).is_some_and(|Order { lesser, greater, .. }| {
                [lesser, greater].iter().all(|&value| bounded.contains(&value) || view.is_invariant(value))
            });
        (is_decidable && view.always_runs(block)).then_some(Check { block, condition: *condition, stay })
    };
    view.shape.blocks[1..].iter().filter_map(decidable).collect()
}

fn order(view: View<'_>, condition: Value, stay: usize) -> Option<Order> {
    let Expression::Compare(comparison, a, b) = view.nest.expressions[condition] else { return None };
    Order::of(comparison, a, b, stay == 0)
}

/// The least and greatest that a value is in any iteration, unsigned, provided that the test passes.
type Interval = (Value, Value);

/// The test, as it is appended to the preheader. The simplifier removes the parts that are certain.
struct Test<'a> {
    function: &'a mut Function,
    view: View<'a>,
    passes: Value,
    intervals: FxHashMap<Value, Interval>,
    /// The number of the last iteration, if the step is constant.
    last_iteration: Option<Value>,
}

impl<'a> Test<'a> {
    fn build(function: &'a mut Function, view: View<'a>, counted: Counted, checks: &[Check]) -> Value {
        let passes = function.constant(Type::Bool, 1);
        let mut test = Self { function, view, passes, intervals: FxHashMap::default(), last_iteration: None };
        test.bound_counter(counted);
        for &Check { condition, stay, .. } in checks {
            match order(view, condition, stay).filter(|_| !view.is_invariant(condition)) {
                Some(order) => {
                    let ((_, lesser), (greater, greatest)) =
                        (test.interval(order.lesser), test.interval(order.greater));
                    test.require_order(Order { lesser, greater, signed: false, ..order });
                    if order.signed {
                        test.require_non_negative(greatest);
                    }
                }
                None if stay == 0 => test.require(condition),
                None => {
                    let opposite = test.emit(Expression::Unary(UnaryOp::Not, condition));
                    test.require(opposite);
                }
            }
        }
        test.passes
    }

    fn bound_counter(&mut self, counted: Counted) {
        let Counted { counter: Counter { value, start, step }, test, .. } = counted;
        let ty = self.function.type_of(value);
        let gap = self.function.constant(ty, test.strict.into());
        let (mut low, mut high) = if counted.rises() {
            self.require_order(Order { lesser: start, ..test });
            (start, self.binary(Sub, test.greater, gap))
        } else {
            self.require_order(Order { greater: start, ..test });
            (self.binary(Add, test.lesser, gap), start)
        };
        if test.signed {
            self.require_non_negative(low);
        }
        let stride = if counted.rises() { step } else { self.emit(Expression::Unary(UnaryOp::Negate, step)) };
        if self.function.as_constant(step).is_some() {
            let distance = self.binary(Sub, high, low);
            let last = self.binary(DivUnsigned, distance, stride);
            let travelled = self.binary(Mul, last, step);
            *if counted.rises() { &mut high } else { &mut low } = self.binary(Add, start, travelled);
            self.last_iteration = Some(last);
        }
        // The step out of the interval must end the loop, and not wrap around into another round.
        let lands_on_bound = test.strict && self.function.as_constant(step) == Some(1);
        if counted.rises() && !lands_on_bound {
            let greatest = self.function.constant(ty, ty.mask() >> u32::from(test.signed));
            let headroom = self.binary(Sub, greatest, high);
            self.require_at_most(stride, headroom);
        } else if !counted.rises() && !test.signed {
            self.require_at_most(stride, low);
        }
        self.intervals.insert(value, (low, high));
    }

    fn interval(&mut self, value: Value) -> Interval {
        if self.view.is_invariant(value) {
            return (value, value);
        } else if let Some(&interval) = self.intervals.get(&value) {
            return interval;
        }
        let interval = match self.view.nest.expressions[value] {
            Expression::Binary(op, a, b) => {
                let (a, b) = (self.interval(a), self.interval(b));
                self.combine(op, a, b)
            }
            Expression::Convert(op, a, to) => {
                let a = self.interval(a);
                self.convert(op, a, to)
            }
            _ => self.follow_counter(value),
        };
        self.intervals.insert(value, interval);
        interval
    }

    /// The interval of another counter of the same loop.
    fn follow_counter(&mut self, value: Value) -> Interval {
        let counter = self.view.counter(self.function, value).zip(self.last_iteration);
        let (Counter { start, step, .. }, last) = counter.expect("only counters are bounded parameters");
        let (from, to) = (self.function.type_of(last), self.function.type_of(value));
        let mut iterations = (self.function.constant(from, 0), last);
        if from != to {
            let op = if from.bits() < to.bits() { Conversion::ZeroExtend } else { Conversion::Truncate };
            iterations = self.convert(op, iterations, to);
        }
        let (op, stride) = self.magnitude(step).map_or((Add, step), |magnitude| (Sub, magnitude));
        let travelled = self.combine(Mul, iterations, (stride, stride));
        self.combine(op, (start, start), travelled)
    }

    /// The magnitude of a negative constant.
    fn magnitude(&mut self, value: Value) -> Option<Value> {
        let ty = self.function.type_of(value);
        let bits = self.function.as_constant(value).filter(|&bits| ty.signed(bits) < 0)?;
        Some(self.function.constant(ty, bits.wrapping_neg()))
    }

    fn combine(&mut self, op: BinaryOp, (a, b): Interval, (c, d): Interval) -> Interval {
        if let Some(magnitude) = self.magnitude(c).filter(|_| op == Add && c == d) {
            return self.combine(Sub, (a, b), (magnitude, magnitude));
        } else if op == Sub {
            self.require_at_most(d, a);
            return (self.binary(Sub, a, d), self.binary(Sub, b, c));
        }
        let (low, high) = (self.binary(op, a, c), self.binary(op, b, d));
        let ty = self.function.type_of(a);
        match op {
            Add => self.require_at_most(b, high),
            Mul => {
                let (excess, zero) = (self.binary(MulHighUnsigned, b, d), self.function.constant(ty, 0));
                self.require_at_most(excess, zero);
            }
            ShiftLeft => {
                let ones = self.function.constant(ty, ty.mask());
                let greatest = self.binary(ShiftRightUnsigned, ones, d);
                self.require_at_most(b, greatest);
            }
            _ => {}
        }
        (low, high)
    }

    fn convert(&mut self, op: Conversion, (low, high): Interval, to: Type) -> Interval {
        // Both extensions keep the unsigned order.
        if op == Conversion::Truncate {
            let greatest = self.function.constant(self.function.type_of(high), to.mask());
            self.require_at_most(high, greatest);
        }
        (self.emit(Expression::Convert(op, low, to)), self.emit(Expression::Convert(op, high, to)))
    }

    fn emit(&mut self, expression: Expression) -> Value {
        expression.append(self.function, self.view.preheader)
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.emit(Expression::Binary(op, a, b))
    }

    fn require(&mut self, condition: Value) {
        self.passes = self.binary(And, self.passes, condition);
    }

    fn require_order(&mut self, order: Order) {
        let holds = self.emit(order.expression());
        self.require(holds);
    }

    fn require_at_most(&mut self, lesser: Value, greater: Value) {
        self.require_order(Order { lesser, greater, strict: false, signed: false });
    }

    fn require_non_negative(&mut self, value: Value) {
        let ty = self.function.type_of(value);
        let greatest = self.function.constant(ty, ty.mask() >> 1);
        self.require_at_most(value, greatest);
    }
}
