//! What is known about each value at one point of a function: how it is computed, its range, and
//! what the branches that dominate that point have shown.

use super::range::{Range, limits};
use crate::passes::expression::{Expression, Order};
use crate::{Axis, BinaryOp, Comparison, Conversion, Function, Special, Type, UnaryOp, Value, WARP_SIZE};

/// How many instructions deep a fact is followed into the values that it was computed from.
const DEPTH: u32 = 6;
const MOST_THREADS: u32 = 1024;

#[derive(Clone, Copy)]
struct Known {
    expression: Expression,
    range: Range,
    /// The newest relation in which this is the lesser value.
    relation: Option<u32>,
}

/// `lesser + gap <= greater`, in exact arithmetic. The two may have different types.
#[derive(Clone, Copy)]
pub(super) struct Relation {
    lesser: Value,
    pub greater: Value,
    pub gap: i128,
    pub signed: bool,
    previous: Option<u32>,
}

pub(super) struct Facts {
    values: Vec<Known>,
    relations: Vec<Relation>,
    /// The ranges that values had before they were refined.
    undo: Vec<(Value, Range)>,
    max_threads: u32,
}

/// A state of knowledge to go back to.
#[derive(Clone, Copy)]
pub(super) struct Mark(usize, usize);

impl Facts {
    pub fn new(function: &Function) -> Self {
        let promised = function.kernel.and_then(|bounds| bounds.max_threads);
        let max_threads = promised.map_or(MOST_THREADS, |threads| threads.clamp(1, MOST_THREADS));
        let values = Vec::with_capacity(function.value_count() + function.value_count() / 4 + 8);
        let mut facts = Self { values, relations: Vec::new(), undo: Vec::new(), max_threads };
        facts.adopt(function);
        facts
    }

    /// Takes in the values that the function has gained.
    pub fn adopt(&mut self, function: &Function) {
        self.values.extend((self.values.len()..function.value_count()).map(Value::from).map(|value| {
            let ty = function.type_of(value);
            let range = function.as_constant(value).map_or(Range::full(ty), |bits| Range::exactly(ty, bits));
            Known { expression: Expression::Opaque, range, relation: None }
        }));
    }

    /// Records what holds wherever the value can be used.
    pub fn define(&mut self, value: Value, expression: Expression, range: Range) {
        let known = &mut self.values[usize::from(value)];
        (known.expression, known.range) = (expression, range);
    }

    pub fn expression(&self, value: Value) -> Expression {
        self.values[usize::from(value)].expression
    }

    /// The bits of a value that can have no others here.
    pub fn constant(&self, value: Value) -> Option<u64> {
        self.values[usize::from(value)].range.constant()
    }

    pub fn ty(&self, value: Value) -> Type {
        self.values[usize::from(value)].range.ty()
    }

    pub fn range(&self, value: Value) -> Range {
        let known = &self.values[usize::from(value)];
        match known.expression {
            Expression::Convert(op @ (Conversion::ZeroExtend | Conversion::SignExtend), narrow, to) => {
                known.range.intersect(self.range(narrow).convert(op, to))
            }
            _ => known.range,
        }
    }

    /// A value's range, given also what has been learnt about its inputs since it was computed.
    pub fn current_range(&self, value: Value, depth: u32) -> Range {
        let range = self.range(value);
        if depth == 0 || self.undo.is_empty() || self.expression(value) == Expression::Opaque {
            return range;
        }
        let input = |input| self.current_range(input, depth - 1);
        range.intersect(self.range_from(self.expression(value), range.ty(), input))
    }

    /// The range of an expression that is computed here.
    pub fn range_of(&self, expression: Expression, ty: Type) -> Range {
        let range = self.range_from(expression, ty, |input| self.range(input));
        match expression {
            Expression::Binary(BinaryOp::Or | BinaryOp::Xor, a, b) => {
                range.intersect(Range::between(ty, 0, (self.possible_bits(a) | self.possible_bits(b)).into()))
            }
            Expression::Binary(BinaryOp::Sub, a, b) if ty.is_integer() && self.proves(b, a, 0, false) => {
                range.intersect(Range::between(
                    ty,
                    0,
                    self.range(a).bounds(false).1 - self.range(b).bounds(false).0,
                ))
            }
            _ => range,
        }
    }

    fn range_from(&self, expression: Expression, ty: Type, input: impl Fn(Value) -> Range) -> Range {
        match expression {
            _ if ty.is_float() => Range::full(ty),
            Expression::Unary(op, a) => input(a).unary(op),
            Expression::Binary(op, a, b) => input(a).binary(op, input(b)),
            Expression::Select(_, a, b) => input(a).union(input(b)),
            Expression::Convert(op, a, to) => input(a).convert(op, to),
            Expression::Special(special) => {
                let threads =
                    |axis| if axis == Axis::Z { self.max_threads.min(64) } else { self.max_threads };
                let blocks = |axis| if axis == Axis::X { i32::MAX as u32 } else { u16::MAX.into() };
                let (low, high) = match special {
                    Special::ThreadIndex(axis) => (0, threads(axis) - 1),
                    Special::BlockSize(axis) => (1, threads(axis)),
                    Special::BlockIndex(axis) => (0, blocks(axis) - 1),
                    Special::GridSize(axis) => (1, blocks(axis)),
                    Special::Lane => (0, WARP_SIZE - 1),
                    Special::DynamicSharedSize => (0, u32::MAX),
                };
                Range::between(ty, low.into(), high.into())
            }
            _ => Range::full(ty),
        }
    }

    /// The relations in which a value is the lesser, newest first.
    pub fn relations(&self, lesser: Value) -> impl Iterator<Item = &Relation> {
        let find = |index: Option<u32>| index.map(|index| &self.relations[index as usize]);
        std::iter::successors(find(self.values[usize::from(lesser)].relation), move |it| find(it.previous))
    }

    pub fn mark(&self) -> Mark {
        Mark(self.undo.len(), self.relations.len())
    }

    /// Forgets what was assumed since the mark.
    pub fn rewind(&mut self, Mark(ranges, relations): Mark) {
        for (value, range) in self.undo.drain(ranges..).rev() {
            self.values[usize::from(value)].range = range;
        }
        for relation in self.relations.drain(relations..).rev() {
            self.values[usize::from(relation.lesser)].relation = relation.previous;
        }
    }

    /// Assumes that a value lies in a range.
    pub fn refine(&mut self, mut value: Value, mut range: Range) {
        for _ in 0..DEPTH {
            let known = &mut self.values[usize::from(value)];
            range = known.range.intersect(range);
            if range == known.range {
                return;
            }
            self.undo.push((value, std::mem::replace(&mut known.range, range)));
            (value, range) = match self.expression(value) {
                Expression::Convert(Conversion::ZeroExtend | Conversion::SignExtend, narrow, _) => {
                    (narrow, range.convert(Conversion::Truncate, self.ty(narrow)))
                }
                Expression::Binary(BinaryOp::Add, a, b) if self.constant(b).is_some() => {
                    (a, range.binary(BinaryOp::Sub, self.range(b)))
                }
                _ => return,
            };
        }
    }

    /// Assumes that a `Bool` has this value.
    pub fn assume(&mut self, condition: Value, outcome: bool) {
        self.assume_within(condition, outcome, DEPTH);
    }

    fn assume_within(&mut self, condition: Value, outcome: bool, depth: u32) {
        self.refine(condition, Range::exactly(Type::Bool, outcome.into()));
        let Some(depth) = depth.checked_sub(1) else { return };
        match (self.expression(condition), outcome) {
            (Expression::Unary(UnaryOp::Not, a), _) => self.assume_within(a, !outcome, depth),
            (Expression::Binary(BinaryOp::And, a, b), true)
            | (Expression::Binary(BinaryOp::Or, a, b), false) => {
                self.assume_within(a, outcome, depth);
                self.assume_within(b, outcome, depth);
            }
            (Expression::Compare(comparison, a, b), _) if self.ty(a).is_integer() => {
                match Order::of(comparison, a, b, outcome) {
                    Some(order) => self.assume_order(order),
                    None if (comparison == Comparison::Equal) == outcome => self.assume_equal(a, b),
                    None => self.assume_different(a, b),
                }
            }
            _ => {}
        }
    }

    fn assume_equal(&mut self, a: Value, b: Value) {
        for (lesser, greater) in [(a, b), (b, a)] {
            self.refine(lesser, self.range(greater));
            self.assume_order(Order { lesser, greater, strict: false, signed: false });
        }
    }

    fn assume_different(&mut self, a: Value, b: Value) {
        for (lesser, greater) in [(a, b), (b, a)] {
            if let Some(bits) = self.constant(greater).map(i128::from) {
                let ty = self.ty(a);
                return self.refine(lesser, Range::between(ty, bits + 1, bits + i128::from(ty.mask())));
            } else if self.proves(lesser, greater, 0, false) {
                return self.assume_order(Order { lesser, greater, strict: true, signed: false });
            }
        }
    }

    pub fn assume_order(&mut self, Order { lesser, greater, strict, signed }: Order) {
        let (ty, gap) = (self.ty(lesser), i128::from(strict));
        let (least, greatest) = limits(ty, signed);
        let (low, high) = (self.range(lesser).bounds(signed).0, self.range(greater).bounds(signed).1);
        self.refine(lesser, Range::between(ty, least, high - gap));
        self.refine(greater, Range::between(ty, low + gap, greatest));
        if self.constant(lesser).is_some() || self.constant(greater).is_some() {
            return;
        }
        let mut term = Some((lesser, gap));
        for _ in 0..DEPTH {
            let Some((lesser, gap)) = term else { break };
            let previous = self.values[usize::from(lesser)].relation.replace(self.relations.len() as u32);
            self.relations.push(Relation { lesser, greater, gap, signed, previous });
            term = self.peel(lesser, signed).map(|(inner, addend)| (inner, gap + addend));
        }
    }

    /// The first argument and the constant second one, if `op` computed the value from such.
    pub fn with_constant(&self, op: BinaryOp, value: Value) -> Option<(Value, u64)> {
        match self.expression(value) {
            Expression::Binary(found, a, b) if found == op => Some((a, self.constant(b)?)),
            _ => None,
        }
    }

    /// An integer as another times a constant.
    pub fn scaled(&self, value: Value) -> Option<(Value, u64)> {
        let width = u64::from(self.ty(value).bits());
        let shifted =
            self.with_constant(BinaryOp::ShiftLeft, value).map(|(a, amount)| (a, 1 << (amount % width)));
        shifted.or_else(|| self.with_constant(BinaryOp::Mul, value))
    }

    /// The bits that may be set in an integer.
    pub fn possible_bits(&self, value: Value) -> u64 {
        let high = u64::MAX.checked_shr(self.range(value).max().leading_zeros()).unwrap_or(0);
        let low = self.scaled(value).map_or(u64::MAX, |(_, factor)| factor | factor.wrapping_neg());
        self.constant(value).unwrap_or(high & low)
    }

    /// Writes a value as another plus a number, in exact arithmetic.
    pub fn peel(&self, value: Value, signed: bool) -> Option<(Value, i128)> {
        match self.expression(value) {
            Expression::Convert(Conversion::ZeroExtend, a, _)
                if !signed || self.range(a).is_non_negative() =>
            {
                Some((a, 0))
            }
            Expression::Convert(Conversion::SignExtend, a, _)
                if signed || self.range(a).is_non_negative() =>
            {
                Some((a, 0))
            }
            Expression::Binary(BinaryOp::Add, a, b) => {
                let addend = self.ty(b).signed(self.constant(b)?).into();
                self.range(a).can_add(addend, signed).then_some((a, addend))
            }
            _ => None,
        }
    }
}
