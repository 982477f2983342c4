//! Arithmetic, comparisons and conversions.
//!
//! Float operations name their rounding, which keeps the driver from contracting them, and none
//! flushes subnormals. Whatever depends on the bits above an `I8` has been widened by lowering.

use warpline_ir::{Approximation, BinaryOp, Comparison, Conversion, Instruction, Type, UnaryOp, Value};

use super::function::Writer;
use super::selection::{Factor, Use, WideProduct};
use super::text::{Class, Operand, arithmetic, bitwise, exact};
use crate::feature::Feature;

impl Writer<'_, '_> {
    pub fn unary(&mut self, op: UnaryOp, instruction: &Instruction) {
        let (result, value) = (instruction.results[0], instruction.arguments[0]);
        let ty = self.type_of(value);
        let (number, bits) = (arithmetic(ty, true), bitwise(ty));
        match op {
            // `neg` and `abs` cost nothing beside other arithmetic, but may change a NaN's bits.
            UnaryOp::Negate | UnaryOp::Abs if ty.is_float() && self.selection.uses[result] == Use::Bits => {
                let sign = 1 << (ty.bits() - 1);
                let (opcode, mask) = if op == UnaryOp::Negate { ("xor", sign) } else { ("and", sign - 1) };
                let operands =
                    [self.register(result), self.register(value), Operand::constant(ty.as_integer(), mask)];
                self.put(&[opcode, bits], &operands);
            }
            UnaryOp::Negate => self.direct(&["neg", number], instruction),
            UnaryOp::Abs => self.direct(&["abs", number], instruction),
            UnaryOp::Not => self.direct(&["not", bits], instruction),
            UnaryOp::ReverseBits => self.direct(&["brev", bits], instruction),
            UnaryOp::CountOnes => self.count("popc", instruction),
            UnaryOp::LeadingZeros => self.count("clz", instruction),
            UnaryOp::Sqrt => self.direct(&["sqrt.rn", number], instruction),
            UnaryOp::Floor => self.direct(&["cvt.rmi", number, number], instruction),
            UnaryOp::Ceil => self.direct(&["cvt.rpi", number, number], instruction),
            UnaryOp::Trunc => self.direct(&["cvt.rzi", number, number], instruction),
            UnaryOp::RoundEven => self.direct(&["cvt.rni", number, number], instruction),
        }
    }

    /// Counts have 32 bits, whatever they count in.
    fn count(&mut self, opcode: &str, instruction: &Instruction) {
        if self.type_of(instruction.results[0]) == Type::I32 {
            return self.direct(&[opcode, "b32"], instruction);
        }
        let (count, value) = (self.temporary(Type::I32), self.operand(instruction.arguments[0]));
        self.put(&[opcode, "b64"], &[count, value]);
        let result = self.register(instruction.results[0]);
        self.put(&["cvt.u64.u32"], &[result, count]);
    }

    pub fn binary(&mut self, op: BinaryOp, instruction: &Instruction) {
        use BinaryOp::*;
        let ty = self.type_of(instruction.results[0]);
        let (signed, unsigned, bits) = (arithmetic(ty, true), arithmetic(ty, false), bitwise(ty));
        let rounding = if ty.is_float() { "rn" } else { "" };
        let opcode = match op {
            Add => ["add", rounding, signed],
            Sub => ["sub", rounding, signed],
            Mul => ["mul", if ty.is_float() { "rn" } else { "lo" }, signed],
            MulHighSigned => ["mul", "hi", signed],
            MulHighUnsigned => ["mul", "hi", unsigned],
            DivSigned | DivFloat => ["div", rounding, signed],
            DivUnsigned => ["div", "", unsigned],
            RemSigned => ["rem", "", signed],
            RemUnsigned => ["rem", "", unsigned],
            And => ["and", "", bits],
            Or => ["or", "", bits],
            Xor => ["xor", "", bits],
            // On floats, these prefer a number to a NaN and put -0 below +0, as the IR does.
            MinSigned | MinFloat => ["min", "", signed],
            MaxSigned | MaxFloat => ["max", "", signed],
            MinUnsigned => ["min", "", unsigned],
            MaxUnsigned => ["max", "", unsigned],
            ShiftLeft => return self.shift(["shl", bits], instruction),
            ShiftRightSigned => return self.shift(["shr", signed], instruction),
            ShiftRightUnsigned => return self.shift(["shr", unsigned], instruction),
            CopySign => {
                let values = [instruction.results[0], instruction.arguments[1], instruction.arguments[0]];
                let operands = values.map(|value| self.operand(value));
                return self.put(&["copysign", signed], &operands);
            }
        };
        self.direct(&opcode, instruction);
        // In a large kernel, ptxas 11.8 to 13.0 can compile `min.f64` with the wrong comparison if only the
        // low word of the result is used. Adding -0 changes no number, and uses both words.
        let result = instruction.results[0];
        if matches!(op, MinFloat | MaxFloat) && ty == Type::F64 && self.selection.uses[result] == Use::Bits {
            let (result, zero) = (self.register(result), Operand::constant(ty, (-0f64).to_bits()));
            self.put(&["add.rn.f64"], &[result, result, zero]);
        }
    }

    /// PTX takes the amount as 32 bits, and clamps it where the IR wraps it.
    fn shift(&mut self, opcode: [&str; 2], instruction: &Instruction) {
        let (value, amount) = (instruction.arguments[0], instruction.arguments[1]);
        let ty = self.type_of(value);
        let mask = u64::from(ty.bits() - 1);
        let mut operand = self.operand(amount);
        if let Some(bits) = self.function.as_constant(amount) {
            operand = Operand::Integer((bits & mask) as i64);
        } else {
            if ty != Type::I32 {
                let from = std::mem::replace(&mut operand, self.temporary(Type::I32));
                self.put(&["cvt.u32", exact(ty, false)], &[operand, from]);
            }
            if !self.selection.is_masked(amount) {
                let from = std::mem::replace(&mut operand, self.temporary(Type::I32));
                self.put(&["and.b32"], &[operand, from, Operand::Integer(mask as i64)]);
            }
        }
        let operands = [self.register(instruction.results[0]), self.operand(value), operand];
        self.put(&opcode, &operands);
    }

    pub fn wide_product(&mut self, result: Value, product: WideProduct) {
        let (result, left) = (self.register(result), self.operand(product.factors.0));
        let right = match product.factors.1 {
            Factor::Value(value) => self.operand(value),
            Factor::Constant(factor) => Operand::Integer(factor),
        };
        let ty = exact(Type::I32, product.signed);
        match product.addend.map(|addend| self.operand(addend)) {
            Some(addend) => self.put(&["mad.wide", ty], &[result, left, right, addend]),
            None => self.put(&["mul.wide", ty], &[result, left, right]),
        }
    }

    pub fn approximate(&mut self, function: Approximation, instruction: &Instruction) {
        let opcode = match function {
            Approximation::Reciprocal => "rcp",
            Approximation::Sqrt => "sqrt",
            Approximation::ReciprocalSqrt => "rsqrt",
            Approximation::Exp2 => "ex2",
            Approximation::Log2 => "lg2",
            Approximation::Sin => "sin",
            Approximation::Cos => "cos",
            Approximation::Tanh => {
                self.context.require(Feature::Tanh);
                "tanh"
            }
        };
        self.direct(&[opcode, "approx.f32"], instruction);
    }

    pub fn compare(&mut self, comparison: Comparison, instruction: &Instruction) {
        let ty = self.type_of(instruction.arguments[0]);
        let (relation, signed) = match comparison {
            Comparison::Equal => ("eq", true),
            // Plain `ne` is false with a NaN.
            Comparison::NotEqual => (if ty.is_float() { "neu" } else { "ne" }, true),
            Comparison::LessSigned | Comparison::LessFloat => ("lt", true),
            Comparison::LessEqualSigned | Comparison::LessEqualFloat => ("le", true),
            Comparison::LessUnsigned => ("lt", false),
            Comparison::LessEqualUnsigned => ("le", false),
        };
        self.direct(&["setp", relation, arithmetic(ty, signed)], instruction);
    }

    pub fn select(&mut self, instruction: &Instruction) {
        let (result, arguments) = (instruction.results[0], &instruction.arguments);
        let operands = [result, arguments[1], arguments[2], arguments[0]].map(|value| self.operand(value));
        self.put(&["selp", Class::of(self.type_of(result)).ty()], &operands);
    }

    pub fn convert(&mut self, conversion: Conversion, instruction: &Instruction) {
        use Conversion::*;
        let (from, to) = (self.type_of(instruction.arguments[0]), self.type_of(instruction.results[0]));
        let (value, result) =
            (self.register(instruction.arguments[0]), self.register(instruction.results[0]));
        let signed = matches!(conversion, SignExtend | SignedToFloat | FloatToSigned);
        let (from_type, to_type) = (exact(from, signed), arithmetic(to, signed));
        let rounding = match conversion {
            ZeroExtend if from == Type::Bool => {
                return self
                    .put(&["selp", to_type], &[result, Operand::Integer(1), Operand::Integer(0), value]);
            }
            Truncate if from == Type::I16 => return self.put(&["mov.b16"], &[result, value]),
            Bitcast => return self.put(&["mov", bitwise(to)], &[result, value]),
            // With 64 bits on either side, `cvt` turns a NaN into the result's top bit.
            FloatToSigned | FloatToUnsigned if from == Type::F64 || to == Type::I64 => {
                let (converted, is_nan) = (self.temporary(to), self.temporary(Type::Bool));
                self.put(&["cvt.rzi", to_type, from_type], &[converted, value]);
                self.put(&["setp.nan", from_type], &[is_nan, value, value]);
                return self.put(&["selp", bitwise(to)], &[result, Operand::Integer(0), converted, is_nan]);
            }
            FloatToSigned | FloatToUnsigned => "rzi",
            SignedToFloat | UnsignedToFloat => "rn",
            FloatToFloat if to.bits() < from.bits() => "rn",
            FloatToFloat | ZeroExtend | SignExtend | Truncate => "",
        };
        if to == Type::BF16 {
            self.context.require(Feature::RoundToBF16);
        }
        self.put(&["cvt", rounding, to_type, from_type], &[result, value]);
    }
}
