//! The instruction set.
//!
//! Each operation is documented as `(arguments) -> results`. Floating-point operations round to
//! nearest even, keep subnormals and are never contracted; which NaN they give is unspecified.

use crate::{Axis, FunctionId, GlobalId, MessageId, Native, NativeBody, SlotId, Space};

/// What an instruction does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `(T) -> T`
    Unary(UnaryOp),
    /// `(T, T) -> T`
    Binary(BinaryOp),
    /// `(a: T, b: T, c: T) -> T`: `a * b + c` with one rounding, for `F32` and `F64`.
    MulAdd,
    /// `(F32) -> F32`: the hardware's approximation, whose bits differ between devices.
    Approximate(Approximation),
    /// `(T, T) -> Bool`
    Compare(Comparison),
    /// `(Bool, if_true: T, if_false: T) -> T`
    Select,
    /// `(T) -> U`
    Convert(Conversion),

    /// `() -> I32`: a fact about the thread or the launch.
    Special(Special),
    /// `() -> I64`: the `Local` address of a slot in this call's frame.
    SlotAddress(SlotId),
    /// `() -> I64`: the address of a module's variable, in that variable's space.
    GlobalAddress(GlobalId),
    /// `(address: I64, bytes: I64) -> I64`: wrapping addition, whose result points into the same
    /// object and space as `address`.
    Offset,
    /// `(I64) -> I64`: the generic address of an address in this space.
    ToGeneric(Space),
    /// `(I64) -> I64`: the address in this space of a generic address that points into it.
    FromGeneric(Space),

    /// `(address: I64) -> T, ...`: one, two or four adjacent values, 16 bytes at most, from an
    /// address aligned to their total size.
    Load(Space, Access),
    /// `(address: I64, T, ...) -> ()`: the reverse of [`Op::Load`].
    Store(Space, Access),
    /// `(address: I64, T) -> T`: a relaxed read-modify-write that gives the old value. The address
    /// may be in any writable space, a generic address of local memory included.
    Atomic(AtomicOp, Space, Scope),
    /// `() -> ()`: a sequentially consistent fence among the threads of this scope.
    Fence(Scope),

    /// `() -> ()`: waits for every thread of the block that has not exited, and orders memory.
    Barrier,
    /// `() -> ()`: like [`Op::Barrier`], for threads that may come to different copies of it.
    UnalignedBarrier,
    /// `(mask: I32) -> ()`: waits for the lanes in `mask` that have not exited, and orders memory.
    /// The other operations that take a mask wait in the same way.
    WarpBarrier,
    /// `() -> I32`: the lanes of this warp that happen to execute this instruction together.
    ActiveMask,
    /// `(mask: I32, value: I32, selector: I32) -> I32`: `value` from another lane. Only the low five
    /// bits of `selector` count. A source outside the warp gives the caller's own value, and a
    /// source that does not take part gives an unspecified one.
    Shuffle(ShuffleMode),
    /// `(mask: I32, Bool) -> Bool`, or `-> I32` for a ballot, over the lanes that take part.
    Vote(VoteMode),
    /// `(mask: I32, I32 or I64) -> I32`: the lanes that take part and hold the same value.
    Match,
    /// `(mask: I32, I32) -> I32`: combines the values of the lanes that take part, with `Add`,
    /// `And`, `Or`, `Xor` or an integer minimum or maximum.
    WarpReduce(BinaryOp),

    /// `(a: I32 x 4, b: I32 x 2, c: F32 x 4) -> F32 x 4`: a whole warp computes `A * B + C`, with
    /// the fragments of PTX's `mma.sync.aligned.m16n8k16.row.col` (`m16n8k8` for `TF32`).
    MatrixMultiply(MatrixInput),
    /// `(address: I64) -> I32, ...`: a whole warp loads one, two or four 8 x 8 matrices of 16-bit
    /// values from `Shared` addresses, as PTX's `ldmatrix` does.
    LoadMatrix {
        /// Whether each matrix is transposed on the way.
        transpose: bool,
    },
    /// `(to: I64, from: I64) -> ()`: starts a copy of this many bytes (4, 8 or 16) from an aligned
    /// `Global` address to an aligned `Shared` one.
    CopyAsync(u8),
    /// `() -> ()`: closes a group of this thread's [`Op::CopyAsync`]s.
    CommitCopies,
    /// `() -> ()`: waits until at most this many of the newest groups are unfinished.
    WaitCopies(u8),

    /// `() -> I64`: a counter that never falls, in the device's own ticks.
    Clock,
    /// `(nanoseconds: I32) -> ()`: a hint to let other threads run for about so long.
    Sleep,
    /// `(any, ...) -> ()`: sends a message with its values to the host's standard output.
    Print(MessageId),
    /// `(arguments...) -> results...`
    Call(FunctionId),
    /// `(inputs...) -> outputs...`: PTX text, assumed to read and write any memory.
    Assembly(Box<Assembly>),
    /// `(any, ...) -> any, ...`: a function of the host, so only for the CPU, and with no text form
    /// that can be read back.
    Native(Native),
}

impl Op {
    /// Whether the results depend only on the arguments and the thread, with no other effect. Such
    /// an instruction never faults, so it may be moved, merged, speculated or removed.
    pub fn is_pure(&self) -> bool {
        matches!(
            self,
            Self::Unary(_)
                | Self::Binary(_)
                | Self::MulAdd
                | Self::Approximate(_)
                | Self::Compare(_)
                | Self::Select
                | Self::Convert(_)
                | Self::Special(_)
                | Self::SlotAddress(_)
                | Self::GlobalAddress(_)
                | Self::Offset
                | Self::ToGeneric(_)
                | Self::FromGeneric(_)
        )
    }

    /// Whether several threads must meet at this very instruction. No pass may send threads that
    /// would have met at it to different copies of it.
    pub fn is_collective(&self) -> bool {
        if let Self::Native(native) = self {
            return matches!(native.body(), NativeBody::Warp(_));
        }
        matches!(
            self,
            Self::Barrier
                | Self::UnalignedBarrier
                | Self::WarpBarrier
                | Self::ActiveMask
                | Self::Shuffle(_)
                | Self::Vote(_)
                | Self::Match
                | Self::WarpReduce(_)
                | Self::MatrixMultiply(_)
                | Self::LoadMatrix { .. }
                | Self::Assembly(_)
        )
    }
}

/// An operation on one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    /// Wrapping negation of an integer, or a float with its sign flipped.
    Negate,
    /// Complement of an integer or a `Bool`.
    Not,
    /// The number of set bits of an integer.
    CountOnes,
    /// The number of clear bits above an integer's highest set bit; the width for zero.
    LeadingZeros,
    /// An integer with its bits in reverse order.
    ReverseBits,
    /// A float with its sign cleared.
    Abs,
    /// The correctly rounded square root.
    Sqrt,
    /// A float rounded down to an integer.
    Floor,
    /// A float rounded up to an integer.
    Ceil,
    /// A float rounded to an integer, toward zero.
    Trunc,
    /// A float rounded to the nearest integer, ties to even.
    RoundEven,
}

/// An operation on two values of one type. Integer operations wrap.
///
/// An integer division or remainder by zero, or of the least value by -1, gives an unspecified value
/// and never traps. A shift's amount is taken modulo the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum BinaryOp {
    /// For integers and floats, as are `Sub` and `Mul`.
    Add,
    Sub,
    Mul,
    /// The upper half of the double-width product.
    MulHighSigned,
    MulHighUnsigned,
    DivSigned,
    DivUnsigned,
    RemSigned,
    RemUnsigned,
    /// For integers and `Bool`, as are `Or` and `Xor`.
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRightSigned,
    ShiftRightUnsigned,
    MinSigned,
    MinUnsigned,
    MaxSigned,
    MaxUnsigned,
    DivFloat,
    /// The lesser float. A NaN loses to a number, and -0 is less than +0; likewise `MaxFloat`.
    MinFloat,
    MaxFloat,
    /// The first float's magnitude with the second's sign.
    CopySign,
}

/// A comparison. With a NaN, only `NotEqual` holds. For "greater", swap the arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Comparison {
    /// For `Bool`, integers and floats, as is `NotEqual`.
    Equal,
    NotEqual,
    LessSigned,
    LessEqualSigned,
    LessUnsigned,
    LessEqualUnsigned,
    LessFloat,
    LessEqualFloat,
}

/// A change of type, with the meaning of Rust's `as`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Conversion {
    /// From an integer or `Bool` to a wider integer.
    ZeroExtend,
    /// From an integer to a wider one.
    SignExtend,
    /// From an integer to a narrower one.
    Truncate,
    /// To `F32` or `F64`.
    SignedToFloat,
    /// To `F32` or `F64`.
    UnsignedToFloat,
    /// From `F32` or `F64`, toward zero and saturating; NaN gives 0.
    FloatToSigned,
    /// From `F32` or `F64`, toward zero and saturating; NaN gives 0.
    FloatToUnsigned,
    /// Between `F32` and another float type.
    FloatToFloat,
    /// Between an integer and a float of the same width.
    Bitcast,
}

/// A function that the GPU's special function unit approximates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Approximation {
    Reciprocal,
    Sqrt,
    ReciprocalSqrt,
    Exp2,
    Log2,
    Sin,
    Cos,
    Tanh,
}

/// A fact about the running thread, constant for its whole life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    /// The thread's place in its block: below 1024, and below 64 for `Z`.
    ThreadIndex(Axis),
    /// Threads in a block: at least 1, and at most 1024 over all axes.
    BlockSize(Axis),
    /// The block's place in the grid.
    BlockIndex(Axis),
    /// Blocks in the grid: at least 1, below 2^31 for `X`, and below 2^16 otherwise.
    GridSize(Axis),
    /// The thread's place in its warp.
    Lane,
    /// The bytes of shared memory that the launch asked for.
    DynamicSharedSize,
}

/// How a load or store relates to other threads' accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// An ordinary access. In a race it gives an unspecified value, but just one: a pass may remove
    /// or merge loads, and never repeats one.
    Plain,
    /// A load of memory that nothing writes during the launch.
    ReadOnly,
    /// A relaxed atomic access of a single value, which is never removed, merged or moved.
    Volatile,
    /// Like `Volatile`, for any number of values, and atomic only among the threads of this scope.
    Relaxed(Scope),
}

/// A read-modify-write on an `I32` or `I64`, unless noted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum AtomicOp {
    /// Also for every float type. `F32` may flush subnormals to zero, as GPUs do.
    Add,
    And,
    Or,
    Xor,
    MinSigned,
    MinUnsigned,
    MaxSigned,
    MaxUnsigned,
    /// For `F32` and `F64`, with the meaning of [`BinaryOp::MinFloat`]; likewise `MaxFloat`.
    MinFloat,
    MaxFloat,
    /// `if old >= operand { 0 } else { old + 1 }`, unsigned.
    Increment,
    /// `if old == 0 || old > operand { operand } else { old - 1 }`, unsigned.
    Decrement,
    Swap,
    /// Takes `(address, expected, new)`. Also for `I16`.
    CompareSwap,
}

/// The threads among which an atomic operation or a fence holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Scope {
    Block,
    Device,
    /// The device, other devices and the host.
    System,
}

/// Which lane a shuffle reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ShuffleMode {
    /// `selector`
    Index,
    /// `lane - selector`
    Up,
    /// `lane + selector`
    Down,
    /// `lane ^ selector`
    Xor,
}

/// What a vote asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum VoteMode {
    All,
    Any,
    /// One bit for each lane that voted true.
    Ballot,
}

/// The element type of a tensor-core product's `A` and `B`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum MatrixInput {
    F16,
    BF16,
    TF32,
}

/// Inline PTX.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Assembly {
    /// The text, in which `{n}` is a register: the results first, then the arguments. `{{` and `}}`
    /// stand for braces.
    pub template: String,
}
