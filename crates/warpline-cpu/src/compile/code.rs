//! The compiled form of a kernel: one list of steps for all its functions.

use warpline_ir::{Axis, LocationId, MessageId, Native, Op, Space, Type};

use super::{Note, Variable};
use crate::memory::{Bytes, Transfer, Update};
use crate::simd::{Loops, Operation};

/// A kernel and all that it calls.
pub struct Code {
    /// Within a function, each loop's steps are adjacent, and only its back edges lead backwards.
    pub steps: Vec<Step>,
    /// What is known about each step.
    pub sites: Vec<Site>,
    /// The kernel first.
    pub routines: Vec<Routine>,
    pub parameters: Vec<Type>,
    /// The values that [`Operand::Fixed`] names after the kernel's parameters, with zeros in the places
    /// of the prologue's results.
    pub constants: Vec<u64>,
    /// The pure steps that depend on nothing but the launch and the thread's place in its block. They run
    /// once on each host thread, and their results are fixed values, not registers.
    pub prologue: Vec<Step>,
    /// Where dynamic shared memory starts.
    pub static_shared_bytes: u32,
    pub constant_memory: Bytes,
    /// The module's variables that the kernel names.
    pub variables: Vec<Variable>,
    /// The `Global` variables, whose addresses are among the constants.
    pub _global_memory: Vec<Bytes>,
    /// Whether a thread's work may exceed the number of steps.
    pub repeats: bool,
    /// Whether a thread could be waiting for another by watching memory.
    pub polls: bool,
    pub loops: Loops,
    /// `<=` and `+` on 64 bits, for checking addresses and translating them.
    pub at_most: Operation,
    pub add: Operation,
}

impl Code {
    /// The function that a step is in.
    pub fn routine_of(&self, step: u32) -> &Routine {
        &self.routines[self.routines.partition_point(|routine| routine.entry <= step) - 1]
    }
}

/// A function.
pub struct Routine {
    pub entry: u32,
    pub registers: usize,
    /// The register of each parameter that is used, and none for the kernel's.
    pub parameters: Vec<Option<Slot>>,
    pub frame_size: u64,
    pub frame_align: u64,
    /// The slots, with addresses and offsets from the start of the frame.
    pub slots: Vec<Variable>,
}

/// The number of one of a function's registers.
pub type Slot = u32;

/// What the engine needs about a step besides its work.
#[derive(Default)]
pub struct Site {
    pub location: Option<LocationId>,
    /// The type in each register that is live before the step. Only steps where groups can merge
    /// have this: a block's first, and those after calls and meetings.
    pub live: Box<[Option<Type>]>,
    /// For the sanitizer, the instruction that the step is made from.
    pub note: Option<Box<Note>>,
}

/// Where a step finds an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    Register(Slot),
    /// A value that every batch shares: a parameter of the kernel, a constant or a result of the prologue.
    Fixed(u32),
}

/// Arguments whose types the step does not imply.
pub type Typed = Box<[(Operand, Type)]>;

/// An instruction or a terminator. Each reads all its arguments before it writes a result.
#[repr(u8)]
pub enum Step {
    Compute(Compute),
    Copy {
        from: Operand,
        result: Slot,
    },
    Identity {
        fact: Identity,
        result: Slot,
    },
    BlockIndex {
        axis: Axis,
        result: Slot,
    },
    SlotAddress {
        offset: u64,
        result: Slot,
    },
    Load {
        transfer: Transfer,
        space: Space,
        address: Operand,
        results: [Slot; 4],
        polls: bool,
        /// Whether the result may be left where it is, since nothing writes that during the launch.
        can_borrow: bool,
    },
    Store {
        transfer: Transfer,
        space: Space,
        address: Operand,
        values: [Operand; 4],
        is_atomic: bool,
    },
    CopyAsync {
        transfers: Box<[Transfer; 2]>,
        to: Operand,
        from: Operand,
    },
    Atomic {
        update: Update,
        space: Space,
        address: Operand,
        operands: [Operand; 2],
        result: Slot,
        polls: bool,
    },
    Fence,
    Barrier,
    ActiveMask {
        result: Slot,
    },
    Warp(Box<WarpStep>),
    Clock {
        result: Slot,
    },
    Sleep,
    Print(MessageId, Typed),
    Native {
        step: Box<NativeStep>,
        arguments: Typed,
        results: Box<[Slot]>,
    },
    Call {
        routine: usize,
        arguments: Box<[Operand]>,
        results: Box<[Slot]>,
    },
    Jump(Edge),
    Branch(Operand, Box<[Edge; 2]>),
    /// From a function that is not the kernel.
    Return(Box<[Operand]>),
    Exit,
    Fail(MessageId, Typed),
}

/// An arithmetic instruction.
pub struct Compute {
    pub operation: Operation,
    pub arguments: [Operand; 3],
    pub result: Slot,
    /// Whether the result's register also holds an argument of another size, which a loop in place
    /// would trample.
    pub resizes: bool,
}

/// A fact about a thread that is the same in every block.
#[derive(Clone, Copy)]
pub enum Identity {
    ThreadIndex(Axis),
    /// The thread's place in its block, counted along all axes.
    ThreadRank,

    BlockSize(Axis),
    GridSize(Axis),
    DynamicSharedSize,
}

/// An instruction that lanes of a warp wait for each other to reach.
pub struct WarpStep {
    pub op: Op,
    /// The lanes to wait for; `None` for the whole warp, at this very step.
    pub members: Option<Operand>,
    pub arguments: Typed,
    pub results: Box<[Slot]>,
    /// For [`Op::LoadMatrix`], the load of one row.
    pub row: Option<Transfer>,
    /// For [`Op::Native`].
    pub native: Option<NativeStep>,
}

/// A function of the host, with the types of its results.
pub struct NativeStep {
    pub native: Native,
    pub results: Box<[Type]>,
}

/// A jump.
pub struct Edge {
    pub target: u32,
    /// Copies that all happen at once.
    pub moves: Box<[(Operand, Slot)]>,
    /// Whether it leads straight to a panic.
    pub fails: bool,
}
