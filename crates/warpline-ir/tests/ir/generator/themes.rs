//! Short programs that crowd one family of passes with its corner cases.

use rand::Rng;
use warpline_ir::BinaryOp::*;
use warpline_ir::Comparison::*;
use warpline_ir::{Terminator, Type, Value};

use super::{Generator, INTEGERS};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Theme {
    Anything,
    /// Overlapping accesses to a few bytes, through several names.
    Memory,
    /// Wide arithmetic on narrow values, and comparisons among the results.
    Arithmetic,
    /// Loops whose counters and indices come near their types' limits.
    Loops,
    /// Runs of checks and of accesses to neighbouring elements.
    Tiles,
}

impl Generator<'_> {
    pub(super) fn memory_statement(&mut self) {
        match self.random.random_range(0..12) {
            0 if self.budget > 0 => self.conditional(),
            1 if self.budget > 0 => self.pointer_loop(),
            2 if self.budget > 0 => self.borrow(),
            3..6 => self.reload(),
            _ => self.access(),
        }
        self.print();
    }

    pub(super) fn arithmetic_statement(&mut self) {
        for _ in 0..2 {
            let (ty, signed) = (self.pick(&[Type::I8, Type::I32, Type::I32]), self.chance(20));
            let narrow = self.value(ty);
            let narrow = if self.chance(30) { self.builder.binary_constant(And, narrow, 63) } else { narrow };
            self.values.push(self.builder.resize(narrow, Type::I64, signed));
        }
        for _ in 0..3 {
            let value = self.expression(Type::I64);
            self.values.push(value);
        }
        self.print();
        self.chain_of_comparisons();
    }

    /// A constant, or a value that the kernel takes and the optimiser knows nothing of.
    pub(super) fn invariant(&mut self, ty: Type) -> Value {
        if self.chance(30) {
            return self.constant(ty);
        }
        let choices = if ty == Type::I64 { 0..2 } else { 0..5 };
        let parameter = self.values[self.random.random_range(choices)];
        self.builder.resize(parameter, ty, true)
    }

    /// Checks a function of a counter against a limit, with any order and in any type.
    pub(super) fn check_against_limit(&mut self, mut index: Value) {
        for _ in 0..self.random.random_range(0..3) {
            let (to, signed) = (self.pick(&INTEGERS), self.chance(50));
            let (op, other) = (
                self.pick(&[Add, Sub, Mul, Mul, ShiftLeft, MaxUnsigned]),
                self.invariant(self.builder.type_of(index)),
            );
            index = if self.chance(40) {
                self.builder.resize(index, to, signed)
            } else {
                self.builder.binary(op, index, other)
            };
        }
        let (limit, comparison) = (
            self.invariant(self.builder.type_of(index)),
            self.pick(&[LessUnsigned, LessEqualUnsigned, LessSigned]),
        );
        let (a, b) = if self.chance(60) { (index, limit) } else { (limit, index) };
        let (holds, failure) =
            (self.builder.compare(comparison, a, b), Terminator::Fail(self.message(), [index][..].into()));
        self.require(holds, failure);
    }
}
