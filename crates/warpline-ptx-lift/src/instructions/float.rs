//! Floating-point arithmetic of every width, with its rounding, flush and saturation modes.
//!
//! Rounding to nearest is the IR's own, and half precision goes through `f32` where that rounds the same.
//! Other sums and products of up to 32 bits go through `f64`. The rest is computed exactly by the host.

use warpline_ir::{Approximation, BinaryOp, Conversion, Op, Type, UnaryOp};

use crate::code::{Argument, Term};
use crate::error::Outcome;
use crate::function::Lifter;
use crate::host::float::{Exact, Format, Rounding};
use crate::mnemonic::Scalar;

/// A float of 16 bits or more as an `F32` or an `F64`.
pub(super) fn widen(value: Term<'_>, format: Format) -> Term<'_> {
    match format {
        Format::F16 => value.cast(Type::F16).convert(Conversion::FloatToFloat, Type::F32),
        Format::BF16 => value.cast(Type::BF16).convert(Conversion::FloatToFloat, Type::F32),
        _ => value,
    }
}

/// The reverse of [`widen`], to nearest.
pub(super) fn narrow(value: Term<'_>, format: Format) -> Term<'_> {
    let ty = match format {
        Format::F16 => Type::F16,
        Format::BF16 => Type::BF16,
        _ => return value,
    };
    value.convert(Conversion::FloatToFloat, ty).bits().unless(value.is_nan(), format.nan())
}

fn is_nan(value: Term<'_>, format: Format) -> Term<'_> {
    if value.ty().is_float() {
        value.is_nan()
    } else {
        !(value & (format.sign() - 1)).below(format.greatest() + 2)
    }
}

/// The value, or a zero of its sign if the magnitude of `tested` is below these bits.
fn zero_if_below<'a>(value: Term<'a>, tested: Term<'a>, limit: u64, format: Format) -> Term<'a> {
    if value.ty().is_float() {
        value.unless(
            tested.unary(UnaryOp::Abs).below(limit),
            0.beside(value).binary(BinaryOp::CopySign, value),
        )
    } else {
        value.unless((tested & (format.sign() - 1)).below(limit), value & format.sign())
    }
}

/// The exact sum of `F64`s as an `F32`. For rounding to nearest it is rounded to odd, so that it can be
/// narrowed again without a second error.
fn rounded_sum<'a>(a: Term<'a>, b: Option<Term<'a>>, rounding: Rounding) -> Term<'a> {
    if rounding == Rounding::Down {
        return -rounded_sum(-a, b.map(|b| -b), Rounding::Up);
    }
    let (sum, zero) = (b.map_or(a, |b| a + b), 0.beside(a));
    let near = sum.convert(Conversion::FloatToFloat, Type::F32);
    let mut error = sum - near.convert(Conversion::FloatToFloat, Type::F64);
    if let Some(b) = b {
        // Knuth's two-sum gives what the addition lost.
        let share = sum - a;
        error = error + ((a - (sum - share)) + (b - share));
    }
    let (is_above, is_positive) = (error.below(zero), near.bits().below(Format::F32.sign()));
    let is_inexact = is_above | zero.below(error);
    let truncated = near.bits() - (is_inexact & is_above.equals(is_positive)).cast(Type::I32);
    let bits = match rounding {
        Rounding::Zero => truncated,
        Rounding::Up => truncated + (is_inexact & is_positive).cast(Type::I32),
        _ => truncated | is_inexact.cast(Type::I32),
    };
    bits.unless(near.is_nan(), Format::F32.nan()).cast(Type::F32)
}

/// `.sat`: into `[+0, 1]`, with zero for a NaN.
pub(super) fn saturate(value: Term<'_>, format: Format) -> Term<'_> {
    value.bits().max(0, true).min(format.one(), true).unless(is_nan(value, format), 0).cast(value.ty())
}

/// `.relu`: `+0` for what is negative.
pub(super) fn rectify(value: Term<'_>, format: Format) -> Term<'_> {
    value.bits().max(0, true).unless(is_nan(value, format), format.nan()).cast(value.ty())
}

impl<'a> Lifter<'a, '_> {
    /// Takes a float type of 16 bits or more.
    pub(super) fn float_type(&mut self) -> Outcome<(Scalar, Format)> {
        let ty = self.mnemonic.scalar()?;
        let format = ty.format().filter(|&format| ty.bits >= 16 && format != Format::TF32);
        Ok((ty, format.ok_or_else(|| self.mnemonic.unsupported())?))
    }

    /// With `ftz`, zero in place of a subnormal.
    pub(super) fn flush(&mut self, value: Term<'a>, format: Format, ftz: bool) -> Term<'a> {
        if !ftz || self.flushed.contains(&value.value) {
            return value;
        }
        let flushed = zero_if_below(value, value, format.least_normal(), format);
        self.flushed.insert(flushed.value);
        flushed
    }

    /// Applies a function to each lane of the operands, with `.ftz` before and after it.
    fn map_floats(
        &mut self,
        ty: Scalar,
        format: Format,
        inputs: &[Term<'a>],
        function: impl Fn(&mut Self, &[Term<'a>]) -> Term<'a>,
    ) -> Outcome {
        let (ftz, sat, relu) =
            (self.mnemonic.flag("ftz"), self.mnemonic.flag("sat"), self.mnemonic.flag("relu"));
        self.map_lanes(ty, inputs, |this, lane| {
            let lane: Vec<_> = lane.iter().map(|&input| this.flush(input, format, ftz)).collect();
            let result = function(this, &lane);
            let result = this.flush(result, format, ftz);
            let result = if sat { saturate(result, format) } else { result };
            Ok(if relu { rectify(result, format) } else { result })
        })
    }

    pub(super) fn float_arithmetic(&mut self) -> Outcome {
        let opcode = self.mnemonic.opcode;
        let count = match opcode {
            "rcp" | "sqrt" if self.mnemonic.rest.contains(&"approx") => return self.approximate(),
            "rcp" | "sqrt" => 1,
            "fma" | "mad" => 3,
            _ => 2,
        };
        let (ty, format) = self.float_type()?;
        // A second type is that of all operands but the last.
        let mixed = if self.mnemonic.is_float() { Some(self.float_type()?) } else { None };
        let input = |index| match mixed {
            Some((narrow, format)) if index < count => {
                Ok(widen(self.input(index, narrow)?, format).cast(ty.storage()))
            }
            _ => self.input(index, ty),
        };
        let inputs = (1..=count).map(input).collect::<Outcome<Vec<_>>>()?;
        let rounding = self.mnemonic.rounding().unwrap_or(Rounding::Nearest);
        let is_quick = opcode == "div"
            && format == Format::F32
            && self.mnemonic.word(&["approx", "full"]) == Some("approx");
        let is_ordinary = rounding == Rounding::Nearest && (count < 3 || ty.bits > 16);
        let compute = |this: &Self, lane: &[Term<'a>]| {
            let is_sum_or_product = !matches!(opcode, "div" | "rcp" | "sqrt") && format != Format::F64;
            if !is_ordinary && !is_sum_or_product {
                return this.code.host(
                    this.mnemonic.text,
                    lane,
                    lane[0].ty(),
                    exact(opcode, format, rounding),
                );
            }
            let wide: Vec<_> = lane.iter().map(|&input| widen(input, format)).collect();
            let (a, b) = (wide[0], wide[wide.len() - 1]);
            let result = match opcode {
                _ if !is_ordinary => {
                    let double = |index: usize| wide[index].convert(Conversion::FloatToFloat, Type::F64);
                    let (product, addend) = match opcode {
                        "add" => (double(0), Some(double(1))),
                        "sub" => (double(0), Some(-double(1))),
                        _ => (double(0) * double(1), (count == 3).then(|| double(2))),
                    };
                    rounded_sum(product, addend, rounding)
                }
                "add" => a + b,
                "sub" => a - b,
                "mul" => a * b,
                // It multiplies by the reciprocal, which is zero where it would be subnormal.
                "div" if is_quick => {
                    let is_huge = this.code.constant(Type::F32, 253 << 23).below(b.unary(UnaryOp::Abs));
                    a.binary(BinaryOp::DivFloat, b.unless(is_huge, b * u64::from(f32::INFINITY.to_bits())))
                }
                "div" => a.binary(BinaryOp::DivFloat, b),
                "rcp" => this.one(a.ty()).binary(BinaryOp::DivFloat, a),
                "sqrt" => a.unary(UnaryOp::Sqrt),
                _ => this.code.value(Op::MulAdd, &wide, a.ty()),
            };
            narrow(result, format)
        };
        let can_round_up =
            self.mnemonic.rest.contains(&"ftz") && matches!(opcode, "mul" | "div" | "fma" | "mad");
        self.map_floats(ty, format, &inputs, |this, lane| {
            let result = compute(this, lane);
            if !can_round_up {
                return result;
            }
            // A GPU flushes what is below the least normal number at full precision, even if it would round up
            // to it as a subnormal. Twice the result has that precision.
            let twice =
                |index: usize| narrow(widen(lane[index], format) + widen(lane[index], format), format);
            let doubled: Vec<_> =
                (0..count).map(|index| if index == 1 { lane[1] } else { twice(index) }).collect();
            let result = zero_if_below(result, compute(this, &doubled), 2 * format.least_normal(), format);
            if format == Format::F32 {
                this.flushed.insert(result.value);
            }
            result
        })
    }

    fn one(&self, ty: Type) -> Term<'a> {
        self.code.constant(ty, if ty == Type::F64 { Format::F64 } else { Format::F32 }.one())
    }

    pub(super) fn approximate(&mut self) -> Outcome {
        let (ty, format) = self.float_type()?;
        self.mnemonic.ignore(&["approx"]);
        let function = match self.mnemonic.opcode {
            "rcp" => Approximation::Reciprocal,
            "sqrt" => Approximation::Sqrt,
            "rsqrt" => Approximation::ReciprocalSqrt,
            "sin" => Approximation::Sin,
            "cos" => Approximation::Cos,
            "lg2" => Approximation::Log2,
            "ex2" => Approximation::Exp2,
            _ => Approximation::Tanh,
        };
        if format == Format::F64
            && !matches!(function, Approximation::Reciprocal | Approximation::ReciprocalSqrt)
        {
            return Err(self.mnemonic.unsupported());
        }
        let (inputs, is_gross) = (self.inputs::<1>(ty)?, self.mnemonic.rest.contains(&"ftz"));
        self.map_floats(ty, format, &inputs, |this, lane| {
            if format != Format::F64 {
                return narrow(
                    this.code.value(Op::Approximate(function), &[widen(lane[0], format)], Type::F32),
                    format,
                );
            }
            // With `.ftz`, only the upper halves of the operand and the result count.
            let cut = |value: Term<'a>| {
                if is_gross { (value.bits() & (u64::MAX << 32)).cast(Type::F64) } else { value }
            };
            let divisor = if function == Approximation::Reciprocal {
                cut(lane[0])
            } else {
                cut(lane[0]).unary(UnaryOp::Sqrt)
            };
            cut(this.one(Type::F64).binary(BinaryOp::DivFloat, divisor))
        })
    }

    pub(super) fn float_extreme(&mut self) -> Outcome {
        let (ty, format) = self.float_type()?;
        let op = if self.mnemonic.opcode == "min" { BinaryOp::MinFloat } else { BinaryOp::MaxFloat };
        let [keeps_nan, xor_sign, abs] = ["NaN", "xorsign", "abs"].map(|word| self.mnemonic.flag(word));
        let inputs = (1..self.operands.len().max(3))
            .map(|index| self.input(index, ty))
            .collect::<Outcome<Vec<_>>>()?;
        self.map_floats(ty, format, &inputs, |_, lane| {
            let wide = lane
                .iter()
                .map(|&input| widen(input, format))
                .map(|input| if abs { input.unary(UnaryOp::Abs) } else { input });
            let pick = |a: Term<'a>, b: Term<'a>| {
                if keeps_nan {
                    a.binary(op, b).unless(a.is_nan() | b.is_nan(), a + b)
                } else {
                    a.binary(op, b)
                }
            };
            let result = narrow(wide.reduce(pick).expect("there are two operands"), format);
            if !xor_sign {
                return result;
            }
            let signed = result.bits() | ((lane[0].bits() ^ lane[1].bits()) & format.sign());
            signed.cast(result.ty()).unless(is_nan(result, format), result)
        })
    }

    pub(super) fn float_sign(&mut self) -> Outcome {
        let (ty, format) = self.float_type()?;
        let op = if self.mnemonic.opcode == "abs" { UnaryOp::Abs } else { UnaryOp::Negate };
        let inputs = self.inputs::<1>(ty)?;
        self.map_floats(ty, format, &inputs, |_, lane| narrow(widen(lane[0], format).unary(op), format))
    }

    pub(super) fn copy_sign(&mut self) -> Outcome {
        let (ty, _) = self.float_type()?;
        let [sign, magnitude] = self.inputs(ty)?;
        self.output(ty, magnitude.binary(BinaryOp::CopySign, sign))
    }

    pub(super) fn test_property(&mut self) -> Outcome {
        let (ty, format) = self.float_type()?;
        let (magnitude, infinity) = (self.input(1, ty)?.bits() & (format.sign() - 1), format.greatest() + 1);
        let is_subnormal = (magnitude - 1).below(format.least_normal() - 1);
        let holds = match self.mnemonic.required(&[
            "finite",
            "infinite",
            "number",
            "notanumber",
            "normal",
            "subnormal",
        ])? {
            "finite" => magnitude.below(infinity),
            "infinite" => magnitude.equals(infinity),
            "number" => magnitude.below(infinity + 1),
            "notanumber" => !magnitude.below(infinity + 1),
            // The manual counts zeros as normal.
            "normal" => magnitude.below(infinity) & !is_subnormal,
            _ => is_subnormal,
        };
        self.output(Scalar::PREDICATE, holds)
    }
}

/// An opcode's function on bits, rounded once.
fn exact(opcode: &str, format: Format, rounding: Rounding) -> impl Fn(&[u64]) -> u64 + use<> {
    let compute: fn([f64; 3], Rounding) -> Exact = match opcode {
        "add" => |[a, b, _], rounding| Exact::from(a).plus(b, rounding),
        "sub" => |[a, b, _], rounding| Exact::from(a).plus(-b, rounding),
        "mul" => |[a, b, _], _| Exact::product(a, b),
        "div" => |[a, b, _], _| Exact::quotient(a, b),
        "rcp" => |[a, ..], _| Exact::quotient(1.0, a),
        "sqrt" => |[a, ..], _| Exact::square_root(a),
        _ => |[a, b, c], rounding| Exact::product(a, b).plus(c, rounding),
    };
    move |inputs| {
        let values = std::array::from_fn(|index| inputs.get(index).map_or(0.0, |&bits| format.decode(bits)));
        format.encode(compute(values, rounding), rounding, false)
    }
}
