//! A kernel's parameters, its index arithmetic, and the branches and loops around them.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warpline_ir::{self as ir, Axis, BinaryOp, Comparison, Op, Special, Type, Unroll};
use warpline_lang::lower::{Lowered, Lowering, Value};
use warpline_lang::program::Input;
use warpline_lang::ty::{Scalar, Ty};

use super::values::Classes;
use crate::strategy::{Blueprint, Divisor, Figure, Formula, IndexId, Parameter, Run, StepId, Strategy};

/// A packet of points, or a single one.
#[derive(Clone)]
pub(super) struct Cell {
    /// Those of its first point.
    pub coordinates: SmallVec<[ir::Value; 4]>,
    pub width: usize,
}

impl Cell {
    pub fn new(coordinates: &[ir::Value], width: usize) -> Self {
        Self { coordinates: coordinates.into(), width }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Item {
    Index(IndexId),
    Step(StepId),
}

/// An item at a point. It has only the coordinates that the item depends on, so cells share what they can.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key(Item, SmallVec<[ir::Value; 4]>, usize);

impl Key {
    pub fn new(item: Item, axes: u32, cell: &Cell, point: usize) -> Self {
        let used = cell.coordinates.iter().enumerate().filter(|(axis, _)| axes >> axis & 1 == 1);
        Self(item, used.map(|(_, &coordinate)| coordinate).collect(), point)
    }
}

/// The quotient and the remainder for an [`Emitter::divisor`].
pub(super) fn divide(
    builder: &mut ir::Builder,
    value: ir::Value,
    divisor: &[ir::Value],
) -> (ir::Value, ir::Value) {
    let &[divisor, multiplier, shift] = divisor else {
        return [BinaryOp::DivUnsigned, BinaryOp::RemUnsigned]
            .map(|op| builder.binary(op, value, divisor[0]))
            .into();
    };
    let high = builder.binary(BinaryOp::MulHighUnsigned, value, multiplier);
    let sum = builder.binary(BinaryOp::Add, high, value);
    let quotient = builder.binary(BinaryOp::ShiftRightUnsigned, sum, shift);
    let whole = builder.binary(BinaryOp::Mul, quotient, divisor);
    (quotient, builder.binary(BinaryOp::Sub, value, whole))
}

pub(super) struct Emitter<'a> {
    pub lowering: &'a mut Lowering,
    pub blueprint: &'a Blueprint,
    /// The type of positions.
    pub index_type: Scalar,
    figures: ir::Values,
    pub parameters: Vec<Value>,
    pub outputs: Vec<Value>,
    pub scratch: Option<Value>,
    pub closures: Vec<Value>,
    pub classes: Classes,
    /// What has been computed on every way to the present place.
    pub known: FxHashMap<Key, Value>,
}

impl<'a> Emitter<'a> {
    /// Declares the parameters, in the order of a [`Launch`](crate::fusion::Launch)'s words.
    pub fn new(lowering: &'a mut Lowering, blueprint: &'a Blueprint) -> Self {
        let Blueprint { expression, indexing, strategy, .. } = blueprint;
        let index_type = if indexing.is_wide { Scalar::U64 } else { Scalar::U32 };
        let figures = lowering.parameter(&Ty::from(index_type).array(indexing.figure_count)).parts;
        let parameter = |parameter: &Parameter| match *parameter {
            Parameter::Buffer { element, read_only } => lowering.pointer_input(element.ty(), read_only),
            Parameter::Constant(ty) => lowering.input(&Input::Value(ty)),
        };
        let parameters = expression.parameters.iter().map(parameter).collect();
        let outputs = expression
            .outputs
            .iter()
            .map(|output| lowering.pointer_input(output.element.ty(), false))
            .collect();
        let scratch = strategy.takes_scratch().then(|| lowering.pointer_input(Scalar::U8.into(), false));
        let closures = expression.closures.iter().map(|closure| lowering.input(closure)).collect();
        let (classes, known) = (Classes::new(blueprint), FxHashMap::default());
        Self {
            lowering,
            blueprint,
            index_type,
            figures,
            parameters,
            outputs,
            scratch,
            closures,
            classes,
            known,
        }
    }

    pub fn constant(&mut self, value: usize) -> ir::Value {
        self.lowering.builder.constant(self.index_type.register(), value as u64)
    }

    pub fn figure(&mut self, figure: Figure) -> ir::Value {
        match figure {
            Figure::Fixed(value) => self.constant(value as usize),
            Figure::Given(number) => self.figures[number],
        }
    }

    pub fn binary(&mut self, op: BinaryOp, left: ir::Value, right: ir::Value) -> ir::Value {
        self.lowering.builder.binary(op, left, right)
    }

    pub fn with_constant(&mut self, op: BinaryOp, left: ir::Value, right: usize) -> ir::Value {
        match (op, right) {
            (BinaryOp::Add | BinaryOp::ShiftLeft | BinaryOp::ShiftRightUnsigned, 0) | (BinaryOp::Mul, 1) => {
                left
            }
            _ => self.lowering.builder.binary_constant(op, left, right as u64),
        }
    }

    /// `base + count · figure`
    pub fn advanced(&mut self, base: ir::Value, count: ir::Value, figure: Figure) -> ir::Value {
        let figure = self.figure(figure);
        let product = self.binary(BinaryOp::Mul, count, figure);
        self.binary(BinaryOp::Add, base, product)
    }

    /// So many numbers, from the first on.
    pub fn evenly_spaced(&mut self, first: ir::Value, step: ir::Value, count: usize) -> Vec<ir::Value> {
        let mut numbers = vec![first];
        (1..count).for_each(|number| numbers.push(self.binary(BinaryOp::Add, numbers[number - 1], step)));
        numbers
    }

    pub fn is_less(&mut self, left: ir::Value, right: ir::Value) -> ir::Value {
        self.lowering.builder.compare(Comparison::LessUnsigned, left, right)
    }

    pub fn is_equal(&mut self, left: ir::Value, right: ir::Value) -> ir::Value {
        self.lowering.builder.compare(Comparison::Equal, left, right)
    }

    pub fn is_zero(&mut self, value: ir::Value) -> ir::Value {
        self.lowering.builder.compare_constant(Comparison::Equal, value, 0)
    }

    /// A divisor, and then its multiplier and its shift if it has those.
    pub fn divisor(&mut self, Divisor(by): Divisor) -> ir::Values {
        match by {
            // The lane engine sees through a division, and not through what stands in for one.
            Figure::Given(number) if !matches!(self.blueprint.strategy, Strategy::Lanes(_)) => {
                ir::Values::from_slice(&self.figures[number..number + 3])
            }
            _ => ir::Values::from_slice(&[self.figure(by)]),
        }
    }

    /// The quotient and the remainder.
    pub fn divide(&mut self, value: ir::Value, by: Divisor) -> (ir::Value, ir::Value) {
        if by.0 == Figure::Fixed(1) {
            return (value, self.constant(0));
        }
        let divisor = self.divisor(by);
        divide(&mut self.lowering.builder, value, &divisor)
    }

    pub fn special(&mut self, special: Special) -> ir::Value {
        let narrow = self.lowering.builder.value(Op::Special(special), &[], Type::I32);
        self.lowering.builder.resize(narrow, self.index_type.register(), false)
    }

    pub fn thread(&mut self) -> ir::Value {
        self.special(Special::ThreadIndex(Axis::X))
    }

    pub fn block(&mut self) -> ir::Value {
        self.special(Special::BlockIndex(Axis::X))
    }

    /// A small number as an argument of a device function.
    pub fn word(&mut self, value: ir::Value) -> Value {
        Value::single(Scalar::U32, self.lowering.builder.resize(value, Type::I32, false))
    }

    /// An index at one of a cell's points. Only the coordinate that packets run along differs between those.
    pub fn index(&mut self, id: IndexId, cell: &Cell, point: usize) -> ir::Value {
        let index = &self.blueprint.indexing.indices[id];
        let point = point - point % index.run.period();
        if point > 0 && !matches!(index.run, Run::Repeats(_)) {
            let first = self.index(id, cell, 0);
            return self.with_constant(BinaryOp::Add, first, point);
        }
        let key = Key::new(Item::Index(id), index.axes, cell, point);
        if let Some(known) = self.known.get(&key) {
            return known.part();
        }
        let value = match index.formula {
            Formula::Coordinate(axis) => cell.coordinates[axis],
            Formula::Sum(ref terms) => terms.iter().fold(self.constant(0), |sum, &(term, stride)| {
                let term = self.index(term, cell, point);
                self.advanced(sum, term, stride)
            }),
            Formula::Quotient(of, by) | Formula::Remainder(of, by) => {
                let of = self.index(of, cell, point);
                let (quotient, remainder) = self.divide(of, by);
                if matches!(index.formula, Formula::Quotient(..)) { quotient } else { remainder }
            }
            Formula::Shifted(of, figure) | Formula::Clamp(of, figure) | Formula::Fold(of, figure) => {
                let (of, figure) = (self.index(of, cell, point), self.figure(figure));
                let (op, left, right) = match index.formula {
                    Formula::Shifted(..) => (BinaryOp::Add, of, figure),
                    Formula::Clamp(..) => {
                        (BinaryOp::MinSigned, self.with_constant(BinaryOp::MaxSigned, of, 0), figure)
                    }
                    _ => (BinaryOp::MinSigned, self.binary(BinaryOp::Sub, figure, of), of),
                };
                self.binary(op, left, right)
            }
        };
        self.known.insert(key, Value::single(self.index_type, value));
        value
    }

    /// Appends code that not every thread reaches, so what it computes is forgotten afterwards.
    fn aside<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let known = self.known.clone();
        let result = body(self);
        self.known = known;
        result
    }

    pub fn when(
        &mut self,
        condition: ir::Value,
        body: &mut dyn FnMut(&mut Self) -> Lowered<()>,
    ) -> Lowered<()> {
        let after = self.lowering.builder.new_block();
        self.lowering.continue_if(condition, after);
        self.aside(|emitter| body(emitter))?;
        self.lowering.builder.jump(after, &[]);
        self.lowering.builder.block = after;
        Ok(())
    }

    /// Goes through the positions from `start`, `step` apart, while they are over `margin` short of `end`. Gives
    /// the first that is not, and the state that `body` made of the one given.
    pub fn sweep(
        &mut self,
        [start, step, margin, end]: [ir::Value; 4],
        state: &Value,
        body: &mut SweepBody<'_, 'a>,
    ) -> Lowered<(ir::Value, Value)> {
        let builder = &mut self.lowering.builder;
        let (header, after) = (builder.new_block(), builder.new_block());
        builder.function.blocks[header].unroll = Unroll::By(1);
        let position = builder.parameter(header, builder.type_of(start));
        let parts =
            state.parts.iter().map(|&part| builder.parameter(header, builder.type_of(part))).collect();
        builder.jump(header, &[&[start], &state.parts[..]].concat());
        builder.block = header;
        let (state, last) =
            (Value { ty: state.ty.clone(), parts }, builder.binary(BinaryOp::Add, position, margin));
        let is_inside = self.is_less(last, end);
        self.lowering.continue_if(is_inside, after);
        let changed = self.aside(|emitter| body(emitter, position, state.clone()))?;
        let next = self.binary(BinaryOp::Add, position, step);
        self.lowering.builder.jump(header, &[&[next], &changed.parts[..]].concat());
        self.lowering.builder.block = after;
        Ok((position, state))
    }

    /// Like [`Self::sweep`] up to `end`, but `body` gets `cells` positions at a time while there are so many.
    pub fn sweep_by(
        &mut self,
        cells: usize,
        [start, step, end]: [ir::Value; 3],
        state: &Value,
        body: &mut BatchBody<'_, 'a>,
    ) -> Lowered<Value> {
        let mut rest = (start, state.clone());
        // Each round waits for memory, so a long remainder is not taken singly.
        for count in [cells].into_iter().chain((cells > 8).then_some(4)).chain((cells > 1).then_some(1)) {
            let [stride, margin] =
                [count, count - 1].map(|count| self.with_constant(BinaryOp::Mul, step, count));
            rest = self.sweep([rest.0, stride, margin, end], &rest.1, &mut |emitter, first, state| {
                let positions = emitter.evenly_spaced(first, step, count);
                body(emitter, &positions, state)
            })?;
        }
        Ok(rest.1)
    }
}

type SweepBody<'b, 'a> = dyn FnMut(&mut Emitter<'a>, ir::Value, Value) -> Lowered<Value> + 'b;
pub(super) type BatchBody<'b, 'a> = dyn FnMut(&mut Emitter<'a>, &[ir::Value], Value) -> Lowered<Value> + 'b;
