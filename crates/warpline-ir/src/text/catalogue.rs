//! Every instruction, type and space, for the parser to find by name.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::mnemonics::mnemonic;
use crate::{
    Access, Approximation, AtomicOp, Axis, BinaryOp, Comparison, Conversion, MatrixInput, Op, Scope,
    ShuffleMode, Space, Special, Type, UnaryOp, VoteMode,
};

pub(super) const TYPES: [Type; 9] =
    [Type::Bool, Type::I8, Type::I16, Type::I32, Type::I64, Type::F16, Type::BF16, Type::F32, Type::F64];
pub(super) const SPACES: [Space; 5] =
    [Space::Generic, Space::Global, Space::Shared, Space::Local, Space::Constant];

/// The instruction with this name, among those that hold no handle or text.
pub(super) fn find(word: &str) -> Option<Op> {
    static OPS: LazyLock<FxHashMap<String, Op>> =
        LazyLock::new(|| catalogue().into_iter().map(|op| (mnemonic(&op).0, op)).collect());
    OPS.get(word).cloned()
}

macro_rules! variants {
    ($enum:ident: $($variant:ident)*) => {{
        // Fails to compile when the enum gains a variant.
        let _ = |value: $enum| match value { $($enum::$variant { .. })|* => () };
        [$($enum::$variant),*]
    }};
}

fn catalogue() -> Vec<Op> {
    let mut ops = vec![Op::MulAdd, Op::Select, Op::Offset, Op::Barrier, Op::WarpBarrier, Op::ActiveMask];
    ops.extend([Op::UnalignedBarrier, Op::Match, Op::CommitCopies, Op::Clock, Op::Sleep]);
    ops.extend([false, true].map(|transpose| Op::LoadMatrix { transpose }));
    ops.extend((0..=u8::MAX).flat_map(|count| [Op::CopyAsync(count), Op::WaitCopies(count)]));
    let unary = variants!(UnaryOp: Negate Not CountOnes LeadingZeros ReverseBits Abs Sqrt Floor Ceil Trunc
        RoundEven);
    let binary = variants!(BinaryOp: Add Sub Mul MulHighSigned MulHighUnsigned DivSigned DivUnsigned RemSigned
        RemUnsigned And Or Xor ShiftLeft ShiftRightSigned ShiftRightUnsigned MinSigned MinUnsigned MaxSigned
        MaxUnsigned DivFloat MinFloat MaxFloat CopySign);
    let comparisons = variants!(Comparison: Equal NotEqual LessSigned LessEqualSigned LessUnsigned
        LessEqualUnsigned LessFloat LessEqualFloat);
    let conversions = variants!(Conversion: ZeroExtend SignExtend Truncate SignedToFloat UnsignedToFloat
        FloatToSigned FloatToUnsigned FloatToFloat Bitcast);
    let atomics = variants!(AtomicOp: Add And Or Xor MinSigned MinUnsigned MaxSigned MaxUnsigned MinFloat
        MaxFloat Increment Decrement Swap CompareSwap);
    let scopes = variants!(Scope: Block Device System);
    ops.extend(unary.map(Op::Unary));
    ops.extend(binary.into_iter().flat_map(|op| [Op::Binary(op), Op::WarpReduce(op)]));
    ops.extend(comparisons.map(Op::Compare));
    ops.extend(conversions.map(Op::Convert));
    ops.extend(scopes.map(Op::Fence));
    ops.extend(
        variants!(Approximation: Reciprocal Sqrt ReciprocalSqrt Exp2 Log2 Sin Cos Tanh).map(Op::Approximate),
    );
    ops.extend(variants!(ShuffleMode: Index Up Down Xor).map(Op::Shuffle));
    ops.extend(variants!(VoteMode: All Any Ballot).map(Op::Vote));
    ops.extend(variants!(MatrixInput: F16 BF16 TF32).map(Op::MatrixMultiply));
    ops.extend([Special::Lane, Special::DynamicSharedSize].map(Op::Special));
    for special in [Special::ThreadIndex, Special::BlockSize, Special::BlockIndex, Special::GridSize] {
        ops.extend(Axis::ALL.map(special).map(Op::Special));
    }
    for space in SPACES {
        ops.extend([Op::ToGeneric(space), Op::FromGeneric(space)]);
        for access in
            [Access::Plain, Access::ReadOnly, Access::Volatile].into_iter().chain(scopes.map(Access::Relaxed))
        {
            ops.extend([Op::Load(space, access), Op::Store(space, access)]);
        }
        ops.extend(atomics.into_iter().flat_map(|op| scopes.map(|scope| Op::Atomic(op, space, scope))));
    }
    ops
}
