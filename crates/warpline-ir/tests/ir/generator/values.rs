//! Random arithmetic, biased toward small numbers, limits, and values related to one another.

use rand::Rng;
use rand::rngs::SmallRng;
use warpline_ir::BinaryOp::{self, *};
use warpline_ir::{Axis, Comparison, Conversion, Op, Special, Type, UnaryOp, Value};

use super::{Generator, INTEGERS};

pub fn interesting(random: &mut SmallRng, ty: Type) -> u64 {
    let float =
        [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 3.0, 0.1, 1e-40, 2f64.powi(127), 2f64.powi(1023), f64::INFINITY]
            [random.random_range(0..12)];
    let small = random.random_range(0..4u64);
    let bits = match (ty, random.random_range(0..10)) {
        (Type::F32, _) => (float as f32).to_bits().into(),
        (Type::F64, _) => float.to_bits(),
        (_, 0..3) => small,
        (_, 3..5) => random.random_range(0..20),
        (_, 5) => !small,
        (_, 6) => (1u64 << (ty.bits() - 1)).wrapping_add(small).wrapping_sub(2),
        (_, 7..9) => (1u64 << random.random_range(0..ty.bits())) - small % 2,
        _ => random.random::<u64>() >> random.random_range(0..64),
    };
    bits & ty.mask()
}

impl Generator<'_> {
    pub(super) fn any_type(&mut self) -> Type {
        if self.chance(75) { self.pick(&INTEGERS) } else { self.pick(&[Type::Bool, Type::F32, Type::F64]) }
    }

    pub(super) fn constant(&mut self, ty: Type) -> Value {
        self.builder.constant(ty, interesting(self.random, ty))
    }

    /// A value in scope, most often a recent one.
    pub(super) fn value(&mut self, ty: Type) -> Value {
        let mut candidates = self.values.clone();
        let converts = ty.is_integer() && self.chance(15);
        candidates.retain(|&it| {
            self.builder.type_of(it) == ty || converts && self.builder.type_of(it).is_integer()
        });
        let window = self.pick(&[2, 4, 100]).min(candidates.len());
        if window == 0 || self.chance(12) {
            return self.constant(ty);
        }
        let (value, signed) = (self.pick(&candidates[candidates.len() - window..]), self.chance(30));
        self.builder.resize(value, ty, signed)
    }

    pub(super) fn compute(&mut self) {
        let ty = self.any_type();
        for _ in 0..self.random.random_range(1..5) {
            let value = self.expression(ty);
            self.values.push(value);
        }
    }

    pub(super) fn expression(&mut self, ty: Type) -> Value {
        let (a, b) = (self.value(ty), if self.chance(45) { self.constant(ty) } else { self.value(ty) });
        if self.chance(10) {
            let comparison = self.integer_comparison();
            let is_extreme = ty.is_integer() && self.chance(40);
            let condition =
                if is_extreme { self.builder.compare(comparison, a, b) } else { self.condition() };
            return if self.chance(50) {
                self.builder.select(condition, a, b)
            } else {
                self.builder.select(condition, b, a)
            };
        }
        match ty {
            Type::Bool if self.chance(60) => self.condition(),
            Type::Bool if self.chance(25) => self.builder.unary(UnaryOp::Not, a),
            Type::Bool => {
                let op = self.pick(&[And, Or, Xor]);
                self.builder.binary(op, a, b)
            }
            _ if ty.is_float() => self.float(a, b),
            _ if self.chance(20) => self.integer_source(a),
            _ => self.arithmetic(a, b),
        }
    }

    fn arithmetic(&mut self, a: Value, b: Value) -> Value {
        let usual =
            [Add, Add, Add, Sub, Sub, Mul, And, MinUnsigned, ShiftLeft, ShiftRightUnsigned, RemUnsigned];
        let rare =
            [Or, Xor, ShiftRightSigned, MinSigned, MaxSigned, MaxUnsigned, MulHighSigned, MulHighUnsigned];
        let op = match self.random.random_range(0..10) {
            0..7 => self.pick(&usual),
            7..9 => self.pick(&rare),
            _ => self.pick(&[DivUnsigned, DivSigned, RemSigned]),
        };
        if matches!(op, DivUnsigned | DivSigned | RemUnsigned | RemSigned) {
            self.divide(op, a, b)
        } else {
            self.builder.binary(op, a, b)
        }
    }

    /// Divides where that is defined, and gives the dividend elsewhere.
    fn divide(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let ty = self.builder.type_of(a);
        let mut is_defined = self.builder.compare_constant(Comparison::NotEqual, b, 0);
        if matches!(op, DivSigned | RemSigned) {
            let least = self.builder.compare_constant(Comparison::NotEqual, a, 1 << (ty.bits() - 1));
            let minus_one = self.builder.compare_constant(Comparison::NotEqual, b, u64::MAX);
            let fits = self.builder.binary(Or, least, minus_one);
            is_defined = self.builder.binary(And, is_defined, fits);
        }
        self.choose(is_defined, &[ty], |this, taken| {
            vec![if taken { this.builder.binary(op, a, b) } else { a }]
        })[0]
    }

    fn integer_source(&mut self, a: Value) -> Value {
        let ty = self.builder.type_of(a);
        let source = match self.random.random_range(0..7) {
            0..2 => {
                let specials =
                    [Special::ThreadIndex, Special::BlockSize, Special::BlockIndex, Special::GridSize];
                let special = self.pick(&specials)(Axis::X);
                self.builder.value(Op::Special(special), &[], Type::I32)
            }
            2 => self.condition(),
            3 => {
                let (from, op) = (
                    self.pick(&[Type::F32, Type::F64]),
                    self.pick(&[Conversion::FloatToSigned, Conversion::FloatToUnsigned]),
                );
                let float = self.value(from);
                self.builder.convert(op, float, ty)
            }
            4 => {
                let op =
                    self.pick(&[UnaryOp::Negate, UnaryOp::Not, UnaryOp::CountOnes, UnaryOp::LeadingZeros]);
                self.builder.unary(op, a)
            }
            _ => {
                let other = self.pick(&INTEGERS);
                let (value, signed) = (self.value(other), self.chance(40));
                return self.builder.resize(value, ty, signed);
            }
        };
        self.builder.resize(source, ty, false)
    }

    fn float(&mut self, a: Value, b: Value) -> Value {
        let ty = self.builder.type_of(a);
        let result = match self.random.random_range(0..8) {
            0 => {
                let op = self.pick(&[UnaryOp::Negate, UnaryOp::Abs]);
                return self.builder.unary(op, a);
            }
            1..3 => {
                let (from, op) = (
                    self.pick(&INTEGERS),
                    self.pick(&[Conversion::SignedToFloat, Conversion::UnsignedToFloat]),
                );
                let integer = self.expression(from);
                return self.builder.convert(op, integer, ty);
            }
            3 => self.builder.value(Op::MulAdd, &[a, b, a], ty),
            _ => {
                let op = self.pick(&[Add, Sub, Mul, DivFloat, DivFloat, MinFloat, CopySign]);
                self.builder.binary(op, a, b)
            }
        };
        // Which NaN comes out is unspecified, so none may be seen.
        let (is_number, instead) =
            (self.builder.compare(Comparison::Equal, result, result), self.constant(ty));
        self.builder.select(is_number, result, instead)
    }

    pub(super) fn integer_comparison(&mut self) -> Comparison {
        use Comparison::*;
        self.pick(&[
            Equal,
            NotEqual,
            LessSigned,
            LessEqualSigned,
            LessUnsigned,
            LessUnsigned,
            LessEqualUnsigned,
        ])
    }

    pub(super) fn condition(&mut self) -> Value {
        let ty = self.any_type();
        let comparison = match ty {
            Type::Bool if self.chance(70) => return self.value(ty),
            Type::Bool => self.pick(&[Comparison::Equal, Comparison::NotEqual]),
            _ if ty.is_float() => {
                self.pick(&[Comparison::NotEqual, Comparison::LessFloat, Comparison::LessEqualFloat])
            }
            _ => self.integer_comparison(),
        };
        let (a, b) = (self.value(ty), self.value(ty));
        self.builder.compare(comparison, a, b)
    }

    /// Nested comparisons among a few values and their neighbours, so that many are implied by
    /// earlier ones and many nearly are.
    pub(super) fn chain_of_comparisons(&mut self) {
        let ty = self.pick(&INTEGERS);
        let terms = [(); 3].map(|()| self.value(ty));
        self.compare_terms(&terms, 3);
    }

    fn compare_terms(&mut self, terms: &[Value], depth: u32) {
        let (widens, signed) = (self.chance(20), self.chance(40));
        let mut terms = terms.to_vec();
        if self.chance(15) {
            let divisor = self.builder.binary_constant(Or, terms[0], 1);
            terms = vec![divisor, self.builder.binary(RemUnsigned, terms[1], divisor)];
        }
        let [a, b] = [(); 2].map(|()| {
            let (term, other, near) = (self.pick(&terms), self.pick(&terms), self.pick(&[1, 2, u64::MAX]));
            let term = match self.random.random_range(0..9) {
                5 => {
                    let (op, result) = (self.pick(&[Add, Sub]), self.arithmetic(other, term));
                    self.builder.binary_constant(op, result, 1)
                }
                0..2 => self.builder.binary_constant(Add, term, near),
                2..4 => self.arithmetic(term, other),
                4 => self.constant(self.builder.type_of(term)),
                _ => term,
            };
            terms.push(term);
            if widens { self.builder.resize(term, Type::I64, signed) } else { term }
        });
        let comparison = self.integer_comparison();
        let condition = self.builder.compare(comparison, a, b);
        self.values.extend([a, b, condition]);
        self.print();
        if depth > 0 {
            let side = self.chance(50);
            self.choose(condition, &[], |this, taken| {
                if taken == side {
                    this.compare_terms(&terms, depth - 1);
                }
                Vec::new()
            });
        }
    }
}
