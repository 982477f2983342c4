//! Integer arithmetic, with saturation and the carry flag.

use warpline_ir::{BinaryOp, Comparison, Register, Type};

use crate::code::Term;
use crate::error::Outcome;
use crate::function::Lifter;
use crate::mnemonic::Scalar;

/// `a + b` or `a - b` on `.s32`, clamped.
fn saturating<'a>(op: BinaryOp, a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let exact = a.resize(Type::I64, true).binary(op, b.resize(Type::I64, true));
    exact.max(i64::from(i32::MIN) as u64, true).min(i32::MAX as u64, true).cast(Type::I32)
}

impl<'a> Lifter<'a, '_> {
    fn carry(&mut self) -> Register {
        *self.hidden.carry.get_or_insert_with(|| self.registers.add(Type::Bool))
    }

    /// The sum or the difference, by `.sat`, `.cc` and an opcode that takes the carry.
    fn sum(&mut self, a: Term<'a>, b: Term<'a>, subtracts: bool) -> Term<'a> {
        let op = if subtracts { BinaryOp::Sub } else { BinaryOp::Add };
        let (takes_carry, gives_carry) = (self.mnemonic.opcode.ends_with('c'), self.mnemonic.flag("cc"));
        if a.ty() == Type::I32 && self.mnemonic.flag("sat") {
            return saturating(op, a, b);
        }
        if !takes_carry && !gives_carry {
            return a.binary(op, b);
        }
        // As in the hardware, a difference is `a + !b + 1`, so the flag is set when nothing is borrowed.
        let flag = self.carry();
        let carry =
            if takes_carry { self.get(flag) } else { self.code.constant(Type::Bool, subtracts.into()) };
        let partial = a + if subtracts { !b } else { b };
        let total = partial + carry.cast(a.ty());
        if gives_carry {
            self.set(flag, partial.below(a) | total.below(partial), false);
        }
        total
    }

    pub(super) fn add(&mut self) -> Outcome {
        let ty = self.mnemonic.integer()?;
        let inputs = self.inputs::<2>(ty)?;
        self.map_lanes(ty, &inputs, |this, lane| {
            Ok(this.sum(lane[0], lane[1], this.mnemonic.opcode.starts_with("sub")))
        })
    }

    pub(super) fn multiply(&mut self) -> Outcome {
        let (mut ty, opcode) = (self.mnemonic.integer()?, self.mnemonic.opcode);
        let ([a, b], signed) = (self.inputs(ty)?, ty.is_signed());
        let product = match self.mnemonic.word(&["lo", "hi", "wide"]) {
            part if opcode.ends_with("24") => {
                let [a, b] =
                    [a, b].map(|factor| (factor << 8).shift_right(8, signed).resize(Type::I64, signed));
                ((a * b) >> if part == Some("hi") { 16 } else { 0 }).cast(ty.storage())
            }
            Some("wide") if ty.bits < 64 => {
                ty.bits *= 2;
                a.resize(ty.storage(), signed) * b.resize(ty.storage(), signed)
            }
            Some("hi") => {
                a.binary(if signed { BinaryOp::MulHighSigned } else { BinaryOp::MulHighUnsigned }, b)
            }
            Some("lo") | None => a * b,
            _ => return Err(self.mnemonic.unsupported()),
        };
        if opcode.starts_with("mul") {
            return self.output(ty, product);
        }
        let addend = self.input(3, ty)?;
        let total = self.sum(product, addend, false);
        self.output(ty, total)
    }

    /// Where the manual leaves the result open, it is what a Hopper GPU gives.
    pub(super) fn divide(&mut self) -> Outcome {
        let ty = self.mnemonic.integer()?;
        let ([a, b], ones) = (self.inputs(ty)?, ty.storage().mask());
        let op = match (self.mnemonic.opcode, ty.is_signed()) {
            ("div", true) => BinaryOp::DivSigned,
            ("div", false) => BinaryOp::DivUnsigned,
            (_, true) => BinaryOp::RemSigned,
            (_, false) => BinaryOp::RemUnsigned,
        };
        let mut result = a.binary(op, b);
        if b.as_constant().is_none_or(|divisor| divisor == 0 || divisor == ones) {
            if op == BinaryOp::DivSigned {
                result = result.unless(b.equals(ones), -a);
            }
            result = result.unless(b.equals(0), ones);
        }
        self.output(ty, result)
    }

    pub(super) fn extreme(&mut self) -> Outcome {
        let (ty, relu) = (self.mnemonic.integer()?, self.mnemonic.flag("relu"));
        let (inputs, signed, is_min) = (self.inputs::<2>(ty)?, ty.is_signed(), self.mnemonic.opcode == "min");
        self.map_lanes(ty, &inputs, |_, lane| {
            let extreme = if is_min { lane[0].min(lane[1], signed) } else { lane[0].max(lane[1], signed) };
            Ok(if relu { extreme.max(0, true) } else { extreme })
        })
    }

    pub(super) fn sign(&mut self) -> Outcome {
        let ty = self.mnemonic.integer()?;
        let (inputs, is_abs) = (self.inputs::<1>(ty)?, self.mnemonic.opcode == "abs");
        self.map_lanes(ty, &inputs, |_, lane| Ok(if is_abs { lane[0].max(-lane[0], true) } else { -lane[0] }))
    }

    pub(super) fn sum_of_difference(&mut self) -> Outcome {
        let ty = self.mnemonic.integer()?;
        let [a, b, c] = self.inputs(ty)?;
        let less =
            a.compare(if ty.is_signed() { Comparison::LessSigned } else { Comparison::LessUnsigned }, b);
        self.output(ty, c + less.select(b - a, a - b))
    }

    pub(super) fn dot_product(&mut self) -> Outcome {
        let (left, right) = (self.mnemonic.integer()?, self.mnemonic.integer()?);
        let [a, b, mut total] = self.inputs(Scalar::U32)?;
        let (piece, first) = match self.mnemonic.opcode {
            "dp4a" => (Type::I8, 0),
            _ => (Type::I16, if self.mnemonic.required(&["lo", "hi"])? == "hi" { 2 } else { 0 }),
        };
        for index in 0..4 / piece.size() {
            let a = a.piece(index, piece).resize(Type::I32, left.is_signed());
            total = total + a * b.piece(first + index, Type::I8).resize(Type::I32, right.is_signed());
        }
        self.output(Scalar::U32, total)
    }
}
