//! Warpline's intermediate representation.
//!
//! A [`Module`] holds functions in SSA form: an arbitrary control-flow graph of blocks with
//! parameters, over scalar values, with calls and byte-addressed memory spaces. Each function
//! describes what one thread does. [`Op`] gives the meaning of every instruction, and [`evaluate`]
//! is the reference for the pure ones, which every back end must match bit for bit.
//!
//! A front end makes a module with a [`Builder`], or a test parses one from [`text`]. [`verify()`]
//! checks it, [`optimize`] or [`prepare`] transforms it, and a back end takes the [`Verified`] result.
//!
//! To add an instruction, define it in `op.rs`, give its types in `verify/signature.rs`, and list it
//! in `text/catalogue.rs`. The optimiser leaves one that is not pure alone; a pure one also needs a
//! case in `passes/expression.rs`.
//!
//! This crate is an implementation detail of `warpline` and has no stable interface.

mod builder;
mod entities;
pub mod evaluate;
pub mod flow;
mod function;
mod module;
mod native;
mod op;
mod passes;
mod sorting;
pub mod text;
mod types;
mod verify;

pub use builder::Builder;
pub use entities::{BlockId, FunctionId, GlobalId, LocationId, MessageId, SlotId, Table, Value};
pub use function::{
    Block, Edge, Function, Inline, Instruction, LaunchBounds, Slot, Terminator, Unroll, Values,
};
pub use module::{Global, Location, Module};
pub use native::{Native, NativeBody, WarpValues};
pub use op::{
    Access, Approximation, Assembly, AtomicOp, BinaryOp, Comparison, Conversion, MatrixInput, Op, Scope,
    ShuffleMode, Special, UnaryOp, VoteMode,
};
pub use passes::{Differentiator, NoDerivative, Register, Registers, optimize, prepare, tangent_type};
pub use sorting::sort_by_key;
#[cfg(feature = "parse")]
pub use text::ParseError;
pub use types::{Axis, Space, Type, WARP_SIZE};
pub use verify::{Verified, VerifyError, verify};
