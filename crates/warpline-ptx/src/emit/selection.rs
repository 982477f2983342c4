//! Finds the groups of IR instructions that one PTX instruction covers, and what is then left unused.

use warpline_ir::{BinaryOp, BlockId, Conversion, Function, Instruction, Op, Table, Type, UnaryOp, Value};

/// A factor of a widening product.
#[derive(Clone, Copy)]
pub enum Factor {
    Value(Value),
    Constant(i64),
}

/// A 64-bit product of 32-bit factors, with something added: `mul.wide` or `mad.wide`.
#[derive(Clone, Copy)]
pub struct WideProduct {
    pub signed: bool,
    pub factors: (Value, Factor),
    pub addend: Option<Value>,
}

/// How a value is used. Later variants ask more of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    None,
    /// Only by float arithmetic, which cannot tell one NaN from another.
    Number,
    Bits,
}

/// What is known about the values of one function.
pub struct Selection<'a> {
    function: &'a Function,
    definitions: Table<Value, Option<&'a Instruction>>,
    pub uses: Table<Value, Use>,
}

impl<'a> Selection<'a> {
    /// `order` holds the reachable blocks, each after the blocks that dominate it.
    pub fn new(function: &'a Function, order: &[BlockId]) -> Self {
        let mut definitions = Table::from(vec![None; function.value_count()]);
        for instruction in function.instructions() {
            if let [result] = instruction.results[..] {
                definitions[result] = Some(instruction);
            }
        }
        let mut selection =
            Self { function, definitions, uses: vec![Use::None; function.value_count()].into() };
        for block in order.iter().rev().map(|&block| &function.blocks[block]) {
            block.terminator.uses().for_each(|value| selection.uses[value] = Use::Bits);
            for instruction in block.instructions.iter().rev() {
                if selection.is_needed(instruction) {
                    selection.note_uses(instruction);
                }
            }
        }
        selection
    }

    pub fn is_needed(&self, instruction: &Instruction) -> bool {
        !instruction.op.is_pure() || self.uses[instruction.results[0]] != Use::None
    }

    fn note_uses(&mut self, instruction: &Instruction) {
        if let Some(WideProduct { factors: (left, right), addend, .. }) = self.wide_product(instruction) {
            let right = if let Factor::Value(right) = right { right } else { left };
            [left, right].into_iter().chain(addend).for_each(|value| self.uses[value] = Use::Bits);
            return;
        }
        let (addresses, kind) = match instruction.op {
            Op::Load(..) | Op::Store(..) | Op::Atomic(..) | Op::LoadMatrix { .. } => (1, Use::Bits),
            Op::CopyAsync(_) => (2, Use::Bits),
            Op::Unary(UnaryOp::Negate | UnaryOp::Abs) => (0, self.uses[instruction.results[0]]),
            Op::Binary(BinaryOp::CopySign) | Op::Convert(Conversion::Bitcast) => (0, Use::Bits),
            Op::Unary(_)
            | Op::Binary(_)
            | Op::MulAdd
            | Op::Approximate(_)
            | Op::Compare(_)
            | Op::Convert(_) => (0, Use::Number),
            _ => (0, Use::Bits),
        };
        for (index, &argument) in instruction.arguments.iter().enumerate() {
            let value = if index < addresses { self.address(argument).0 } else { argument };
            self.uses[value] = self.uses[value].max(kind);
        }
    }

    /// An address as a base and a constant offset.
    pub fn address(&self, mut base: Value) -> (Value, i32) {
        // A bound keeps the emitter linear on a long chain of offsets.
        const DEPTH: usize = 32;
        let mut offset: i32 = 0;
        for _ in 0..DEPTH {
            let Some(Instruction { op: Op::Offset, arguments, .. }) = self.definitions[base] else { break };
            let step =
                self.function.as_constant(arguments[1]).and_then(|bits| i32::try_from(bits as i64).ok());
            let Some(sum) = step.and_then(|step| step.checked_add(offset)) else { break };
            (base, offset) = (arguments[0], sum);
        }
        (base, offset)
    }

    /// Whether a shift's amount is plainly less than the width.
    pub fn is_masked(&self, amount: Value) -> bool {
        let width = u64::from(self.function.type_of(amount).bits());
        let mut value = amount;
        while let Some(Instruction { op, arguments, .. }) = self.definitions[value] {
            match op {
                Op::Convert(Conversion::ZeroExtend | Conversion::Truncate) => value = arguments[0],
                Op::Binary(BinaryOp::And) => {
                    return arguments
                        .iter()
                        .any(|&mask| self.function.as_constant(mask).is_some_and(|mask| mask < width));
                }
                _ => break,
            }
        }
        false
    }

    /// The instruction as a widening product, or as a sum with one.
    pub fn wide_product(&self, instruction: &Instruction) -> Option<WideProduct> {
        let [left, right] = instruction.arguments[..] else { return None };
        if self.function.type_of(left) != Type::I64 {
            return None;
        }
        let sum = |product: Value, addend| {
            Some(WideProduct { addend: Some(addend), ..self.product(self.definitions[product]?)? })
        };
        match instruction.op {
            Op::Offset | Op::Binary(BinaryOp::Add) => sum(right, left).or_else(|| sum(left, right)),
            _ => self.product(instruction),
        }
    }

    fn product(&self, instruction: &Instruction) -> Option<WideProduct> {
        let [left, right] = instruction.arguments[..] else { return None };
        let constant = |value| self.function.as_constant(value);
        let (left, right) = match instruction.op {
            Op::Binary(BinaryOp::Mul) if constant(left).is_some() => {
                (right, Factor::Constant(constant(left)? as i64))
            }
            Op::Binary(BinaryOp::Mul) => {
                (left, constant(right).map_or(Factor::Value(right), |bits| Factor::Constant(bits as i64)))
            }
            Op::Binary(BinaryOp::ShiftLeft) => (left, Factor::Constant(1 << (constant(right)? % 64))),
            _ => return None,
        };
        let (left, signed) = self.extension(left)?;
        let right = match right {
            Factor::Value(right) => Factor::Value(self.extension(right).filter(|right| right.1 == signed)?.0),
            Factor::Constant(factor) if signed => Factor::Constant(i32::try_from(factor).ok()?.into()),
            Factor::Constant(factor) => Factor::Constant(u32::try_from(factor).ok()?.into()),
        };
        Some(WideProduct { signed, factors: (left, right), addend: None })
    }

    /// The `I32` that a value extends, and whether it does so with the sign.
    fn extension(&self, value: Value) -> Option<(Value, bool)> {
        let Instruction { op, arguments, .. } = self.definitions[value]?;
        let signed = match op {
            Op::Convert(Conversion::ZeroExtend) => false,
            Op::Convert(Conversion::SignExtend) => true,
            _ => return None,
        };
        (self.function.type_of(arguments[0]) == Type::I32).then_some((arguments[0], signed))
    }
}
