//! Code in the manner of stencils and tiles: runs of checked accesses to neighbouring elements.

use rand::Rng;
use warpline_ir::BinaryOp::*;
use warpline_ir::Comparison::*;
use warpline_ir::{Axis, Op, Space, Special, Terminator, Type, Value};

use super::Generator;
use crate::interpreter::BUFFER_BYTES;

/// The element around which a run of accesses lies, and the shape of its array.
#[derive(Clone, Copy)]
struct Centre {
    row: Value,
    column: Value,
    stride: Value,
    /// At most 32.
    length: Value,
    /// Any number.
    limit: Value,
}

impl Generator<'_> {
    pub(super) fn tile_statement(&mut self) {
        let length = self.builder.function.parameters()[2];
        let is_bounded = self.builder.compare_constant(LessEqualUnsigned, length, BUFFER_BYTES as u64 / 8);
        self.require(is_bounded, Terminator::Unreachable);
        let thread = self.builder.value(Op::Special(Special::ThreadIndex(Axis::X)), &[], Type::I32);
        let thread = self.builder.resize(thread, Type::I64, false);
        let [limit, stride, column] = [(); 3].map(|()| self.invariant(Type::I64));
        let [row, stride, column] =
            [thread, stride, column].map(|it| self.builder.binary_constant(And, it, 7));
        let column = if self.chance(15) { limit } else { column };
        let centre = Centre { row, column, stride, length, limit };
        if self.chance(50) {
            self.accesses_around(centre);
        } else {
            self.loop_over_rows(centre);
        }
    }

    /// A loop over `start..=last` as the front end writes it, or over `start..last`.
    fn loop_over_rows(&mut self, centre: Centre) {
        let (ty, signed) = (self.pick(&[Type::I8, Type::I64, Type::I64]), self.chance(30));
        let start = self.invariant(ty);
        let count = self.random.random_range(0..5);
        let last = if self.chance(70) {
            self.builder.binary_constant(Add, start, count)
        } else {
            self.invariant(ty)
        };
        let [header, body, exit] = [self.loop_header(), self.builder.new_block(), self.builder.new_block()];
        let clear = self.builder.constant(Type::I8, 0);
        let first_flag = if self.chance(90) { clear } else { self.invariant(Type::I8) };
        self.builder.jump(header, &[start, first_flag]);
        self.builder.block = header;
        let [counter, flag] = [ty, Type::I8].map(|ty| self.builder.parameter(header, ty));
        let orders = if signed { [LessSigned, LessEqualSigned] } else { [LessUnsigned, LessEqualUnsigned] };
        let order = orders[usize::from(self.chance(60))];
        let mut goes_on = self.builder.compare(order, counter, last);
        if order == orders[1] || self.chance(20) {
            let is_fresh = self.builder.compare(Equal, flag, clear);
            goes_on = self.builder.binary(And, is_fresh, goes_on);
        }
        self.builder.branch(goes_on, body, exit);

        self.builder.block = body;
        self.scope(|this| {
            let step = this.builder.binary(Sub, counter, start);
            let step = this.builder.resize(step, Type::I64, false);
            let row = if this.chance(70) { this.builder.binary(Add, centre.row, step) } else { centre.row };
            this.values.push(counter);
            this.accesses_around(Centre { row, ..centre });
        });
        let end = if self.chance(90) { last } else { self.invariant(ty) };
        let is_last = self.builder.compare(Equal, counter, end);
        let next =
            [self.builder.binary_constant(Add, counter, 1), self.builder.resize(is_last, Type::I8, false)];
        self.builder.jump(header, &next);
        self.builder.block = exit;
    }

    fn accesses_around(&mut self, centre: Centre) {
        for _ in 0..self.random.random_range(2..10) {
            let [down, right] = [(); 2].map(|()| self.pick(&[0, 0, 0, 1, 1, 2, 3, u64::MAX]));
            let row = self.builder.binary_constant(Add, centre.row, down);
            match self.random.random_range(0..12) {
                0 => self.builder.effect(Op::Barrier, &[]),
                1 => self.access(),
                2 => {
                    let index = self.builder.binary_constant(Add, centre.limit, right);
                    self.check_against_limit(index);
                }
                3..7 => {
                    let bound = self.pick(&[centre.length, centre.length, centre.stride, centre.limit]);
                    let is_inside = self.builder.compare(LessUnsigned, row, bound);
                    let loaded = self.choose(is_inside, &[Type::I64], |this, taken| {
                        vec![if taken { this.neighbour(centre, row, right) } else { row }]
                    });
                    self.values.extend(loaded);
                }
                _ => {
                    let loaded = self.neighbour(centre, row, right);
                    self.values.push(loaded);
                }
            }
        }
        self.print();
    }

    /// Checks an index and loads its element, which it may also overwrite.
    fn neighbour(&mut self, centre: Centre, row: Value, right: u64) -> Value {
        let start = self.builder.binary(Mul, row, centre.stride);
        let index = self.builder.binary(Add, start, centre.column);
        let index = self.builder.binary_constant(Add, index, right);
        let is_inside = self.builder.compare(LessUnsigned, index, centre.length);
        let failure = Terminator::Fail(self.message(), [index, row][..].into());
        self.require(is_inside, failure);
        let writes = self.chance(25);
        let (buffer, bytes) = (
            self.builder.function.parameters()[usize::from(writes)],
            self.builder.binary_constant(Mul, index, 8),
        );
        let address = self.builder.offset(buffer, bytes);
        let loaded = self.builder.load(Space::Global, Type::I64, address);
        if writes {
            self.builder.store(Space::Global, address, index);
        }
        loaded
    }
}
