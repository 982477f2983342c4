//! Pure instructions in a form that can be matched, hashed and copied.

use smallvec::smallvec;

use crate::{
    Approximation, BinaryOp, BlockId, Comparison, Conversion, Function, GlobalId, Instruction, LocationId,
    Op, SlotId, Space, Special, Table, Type, UnaryOp, Value, Values,
};

/// How a value is computed. Each variant but the first is the [`Op`] of that name with its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Expression {
    /// A constant, a parameter, or the result of an instruction that is not pure.
    Opaque,
    Unary(UnaryOp, Value),
    Binary(BinaryOp, Value, Value),
    MulAdd(Value, Value, Value),
    Approximate(Approximation, Value),
    Compare(Comparison, Value, Value),
    Select(Value, Value, Value),
    Convert(Conversion, Value, Type),
    Special(Special),
    SlotAddress(SlotId),
    GlobalAddress(GlobalId),
    Offset(Value, Value),
    ToGeneric(Space, Value),
    FromGeneric(Space, Value),
}

impl Expression {
    pub fn of(function: &Function, instruction: &Instruction) -> Self {
        match (&instruction.op, &instruction.arguments[..]) {
            (&Op::Unary(op), &[a]) => Self::Unary(op, a),
            (&Op::Binary(op), &[a, b]) => Self::Binary(op, a, b),
            (Op::MulAdd, &[a, b, c]) => Self::MulAdd(a, b, c),
            (&Op::Approximate(op), &[a]) => Self::Approximate(op, a),
            (&Op::Compare(op), &[a, b]) => Self::Compare(op, a, b),
            (Op::Select, &[condition, a, b]) => Self::Select(condition, a, b),
            (&Op::Convert(op), &[a]) => Self::Convert(op, a, function.type_of(instruction.results[0])),
            (&Op::Special(special), _) => Self::Special(special),
            (&Op::SlotAddress(slot), _) => Self::SlotAddress(slot),
            (&Op::GlobalAddress(global), _) => Self::GlobalAddress(global),
            (Op::Offset, &[a, b]) => Self::Offset(a, b),
            (&Op::ToGeneric(space), &[a]) => Self::ToGeneric(space, a),
            (&Op::FromGeneric(space), &[a]) => Self::FromGeneric(space, a),
            _ => Self::Opaque,
        }
    }

    /// The expression of every value of a function.
    pub fn table(function: &Function) -> Table<Value, Self> {
        let mut table: Table<Value, Self> = vec![Self::Opaque; function.value_count()].into();
        for instruction in function.instructions().filter(|instruction| instruction.op.is_pure()) {
            table[instruction.results[0]] = Self::of(function, instruction);
        }
        table
    }

    pub fn result_type(self, function: &Function) -> Type {
        match self {
            Self::Unary(_, a) | Self::Binary(_, a, _) | Self::MulAdd(a, ..) | Self::Select(_, a, _) => {
                function.type_of(a)
            }
            Self::Approximate(..) => Type::F32,
            Self::Compare(..) => Type::Bool,
            Self::Convert(_, _, to) => to,
            Self::Special(_) => Type::I32,
            _ => Type::I64,
        }
    }

    pub fn instruction(self, result: Value, location: Option<LocationId>) -> Instruction {
        let (op, arguments): (Op, Values) = match self {
            Self::Opaque => unreachable!("no pure instruction computes an opaque value"),
            Self::Unary(op, a) => (Op::Unary(op), smallvec![a]),
            Self::Binary(op, a, b) => (Op::Binary(op), smallvec![a, b]),
            Self::MulAdd(a, b, c) => (Op::MulAdd, smallvec![a, b, c]),
            Self::Approximate(op, a) => (Op::Approximate(op), smallvec![a]),
            Self::Compare(op, a, b) => (Op::Compare(op), smallvec![a, b]),
            Self::Select(condition, a, b) => (Op::Select, smallvec![condition, a, b]),
            Self::Convert(op, a, _) => (Op::Convert(op), smallvec![a]),
            Self::Special(special) => (Op::Special(special), smallvec![]),
            Self::SlotAddress(slot) => (Op::SlotAddress(slot), smallvec![]),
            Self::GlobalAddress(global) => (Op::GlobalAddress(global), smallvec![]),
            Self::Offset(a, b) => (Op::Offset, smallvec![a, b]),
            Self::ToGeneric(space, a) => (Op::ToGeneric(space), smallvec![a]),
            Self::FromGeneric(space, a) => (Op::FromGeneric(space), smallvec![a]),
        };
        Instruction { op, arguments, results: smallvec![result], location }
    }

    /// Computes the expression at the end of a block.
    pub fn append(self, function: &mut Function, block: BlockId) -> Value {
        let result = function.new_value(self.result_type(function));
        let block = &mut function.blocks[block];
        block.instructions.push(self.instruction(result, block.location));
        result
    }
}

/// `lesser < greater` or `lesser <= greater`, between integers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Order {
    pub lesser: Value,
    pub greater: Value,
    pub strict: bool,
    pub signed: bool,
}

impl Order {
    /// What holds when a comparison has this outcome, if it orders integers.
    pub fn of(comparison: Comparison, a: Value, b: Value, outcome: bool) -> Option<Self> {
        let (strict, signed) = match comparison {
            Comparison::LessSigned => (true, true),
            Comparison::LessEqualSigned => (false, true),
            Comparison::LessUnsigned => (true, false),
            Comparison::LessEqualUnsigned => (false, false),
            _ => return None,
        };
        let order = Self { lesser: a, greater: b, strict, signed };
        Some(if outcome { order } else { order.negated() })
    }

    pub fn negated(self) -> Self {
        Self { lesser: self.greater, greater: self.lesser, strict: !self.strict, ..self }
    }

    pub fn expression(self) -> Expression {
        let comparison = match (self.strict, self.signed) {
            (true, true) => Comparison::LessSigned,
            (false, true) => Comparison::LessEqualSigned,
            (true, false) => Comparison::LessUnsigned,
            (false, false) => Comparison::LessEqualUnsigned,
        };
        Expression::Compare(comparison, self.lesser, self.greater)
    }
}
