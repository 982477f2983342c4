//! The types that each instruction takes and gives.

use smallvec::SmallVec;

use crate::Type::{self, Bool, F32, F64, I32, I64};
use crate::{
    Access, AtomicOp, BinaryOp, Comparison, Conversion, Function, Instruction, Module, Op, Space, UnaryOp,
    Value, VoteMode,
};

pub(super) fn types(function: &Function, values: &[Value]) -> SmallVec<[Type; 16]> {
    values.iter().map(|&value| function.type_of(value)).collect()
}

pub(super) fn check(module: &Module, function: &Function, instruction: &Instruction) -> Result<(), String> {
    let (arguments, results) =
        (types(function, &instruction.arguments), types(function, &instruction.results));
    if accepts(module, &instruction.op, &arguments, &results) {
        Ok(())
    } else {
        Err(format!("{:?} cannot take {arguments:?} and give {results:?}", instruction.op))
    }
}

fn accepts(module: &Module, op: &Op, arguments: &[Type], results: &[Type]) -> bool {
    match (op, arguments, results) {
        (Op::Unary(op), &[ty], &[result]) => ty == result && unary(*op, ty),
        (Op::Binary(op), &[ty, other], &[result]) => ty == other && ty == result && binary(*op, ty),
        (Op::MulAdd, &[a, b, c], &[ty]) => is_arithmetic_float(ty) && [a, b, c] == [ty; 3],
        (Op::Compare(comparison), &[ty, other], [Bool]) => ty == other && compare(*comparison, ty),
        (Op::Select, &[Bool, a, b], &[ty]) => a == ty && b == ty,
        (Op::Convert(conversion), &[from], &[to]) => convert(*conversion, from, to),
        (Op::ToGeneric(space) | Op::FromGeneric(space), [I64], [I64]) => *space != Space::Generic,
        (Op::Load(_, access), [I64], values) => transfer(*access, values),
        (Op::Store(space, access), [I64, values @ ..], []) => {
            *space != Space::Constant && *access != Access::ReadOnly && transfer(*access, values)
        }
        (Op::Atomic(op, space, _), [I64, operands @ ..], &[ty]) => {
            let count = if *op == AtomicOp::CompareSwap { 2 } else { 1 };
            *space != Space::Constant && operands == &[ty; 2][..count] && atomic(*op, ty)
        }
        (Op::Vote(mode), [I32, Bool], &[ty]) => ty == if *mode == VoteMode::Ballot { I32 } else { Bool },
        (Op::WarpReduce(op), [I32, I32], [I32]) => {
            use BinaryOp::*;
            matches!(op, Add | And | Or | Xor | MinSigned | MinUnsigned | MaxSigned | MaxUnsigned)
        }
        (Op::Call(callee), ..) => {
            let callee = &module.functions[*callee];
            let parameters = callee.blocks.get(Function::ENTRY).map_or(&[][..], |entry| &entry.parameters);
            // The callee may not have been checked yet.
            parameters.iter().all(|&value| usize::from(value) < callee.value_count())
                && arguments == &types(callee, parameters)[..]
                && results == callee.results
        }
        (Op::Approximate(_), [F32], [F32])
        | (Op::Special(_) | Op::ActiveMask, [], [I32])
        | (Op::SlotAddress(_) | Op::GlobalAddress(_) | Op::Clock, [], [I64])
        | (Op::Offset, [I64, I64], [I64])
        | (
            Op::Fence(_) | Op::Barrier | Op::UnalignedBarrier | Op::CommitCopies | Op::WaitCopies(_),
            [],
            [],
        )
        | (Op::WarpBarrier | Op::Sleep, [I32], [])
        | (Op::Shuffle(_), [I32, I32, I32], [I32])
        | (Op::Match, [I32, I32 | I64], [I32])
        | (Op::MatrixMultiply(_), [I32, I32, I32, I32, I32, I32, F32, F32, F32, F32], [F32, F32, F32, F32])
        | (Op::LoadMatrix { .. }, [I64], [I32] | [I32, I32] | [I32, I32, I32, I32])
        | (Op::CopyAsync(4 | 8 | 16), [I64, I64], [])
        | (Op::Print(_), _, [])
        | (Op::Assembly(_) | Op::Native(_), ..) => true,
        _ => false,
    }
}

fn is_arithmetic_float(ty: Type) -> bool {
    matches!(ty, F32 | F64)
}

fn unary(op: UnaryOp, ty: Type) -> bool {
    use UnaryOp::*;
    match op {
        Negate => ty.is_integer() || is_arithmetic_float(ty),
        Not => !ty.is_float(),
        CountOnes | LeadingZeros | ReverseBits => ty.is_integer(),
        Abs | Sqrt | Floor | Ceil | Trunc | RoundEven => is_arithmetic_float(ty),
    }
}

fn binary(op: BinaryOp, ty: Type) -> bool {
    use BinaryOp::*;
    match op {
        Add | Sub | Mul => ty.is_integer() || is_arithmetic_float(ty),
        And | Or | Xor => !ty.is_float(),
        DivFloat | MinFloat | MaxFloat | CopySign => is_arithmetic_float(ty),
        _ => ty.is_integer(),
    }
}

fn compare(comparison: Comparison, ty: Type) -> bool {
    match comparison {
        Comparison::Equal | Comparison::NotEqual => !ty.is_float() || is_arithmetic_float(ty),
        Comparison::LessFloat | Comparison::LessEqualFloat => is_arithmetic_float(ty),
        _ => ty.is_integer(),
    }
}

fn convert(conversion: Conversion, from: Type, to: Type) -> bool {
    use Conversion::*;
    match conversion {
        ZeroExtend => !from.is_float() && to.is_integer() && from.bits() < to.bits(),
        SignExtend => from.is_integer() && to.is_integer() && from.bits() < to.bits(),
        Truncate => from.is_integer() && to.is_integer() && from.bits() > to.bits(),
        SignedToFloat | UnsignedToFloat => from.is_integer() && is_arithmetic_float(to),
        FloatToSigned | FloatToUnsigned => is_arithmetic_float(from) && to.is_integer(),
        FloatToFloat => from.is_float() && to.is_float() && (from == F32) != (to == F32),
        Bitcast => from.is_float() != to.is_float() && from.bits() == to.bits(),
    }
}

fn transfer(access: Access, values: &[Type]) -> bool {
    let Some(&ty) = values.first() else { return false };
    let count_fits = values.len() == 1 || (access != Access::Volatile && matches!(values.len(), 2 | 4));
    count_fits
        && ty != Bool
        && values.len() * ty.size() as usize <= 16
        && values.iter().all(|&other| other == ty)
}

fn atomic(op: AtomicOp, ty: Type) -> bool {
    match op {
        AtomicOp::MinFloat | AtomicOp::MaxFloat => is_arithmetic_float(ty),
        AtomicOp::CompareSwap => matches!(ty, Type::I16 | I32 | I64),
        _ => matches!(ty, I32 | I64) || (op == AtomicOp::Add && ty.is_float()),
    }
}
