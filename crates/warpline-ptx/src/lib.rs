//! Warpline's PTX back end.
//!
//! [`emit()`] turns one kernel into a PTX module in two steps. First [`lower()`] rewrites the IR until
//! every instruction is one that the target has; panics and prints become the protocol of
//! [`mailbox`]. Then each instruction is written as a few lines of text. Register allocation and
//! scheduling are left to the driver's compiler.
//!
//! To add an instruction, give it a case under `emit/`. If some target lacks it, also give it a row
//! in `feature.rs` and a stand-in under `lower/`.
//!
//! This crate is an implementation detail of `warpline` and has no stable interface.

mod emit;
mod feature;
mod lower;
pub mod mailbox;
mod target;
mod version;

use warpline_ir::{FunctionId, LocationId, MessageId, Module, Verified};

pub use feature::{Requirement, Unsupported};
pub use target::{Target, UnknownTarget};
pub use version::Version;

/// What to emit PTX for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    /// The GPU architecture.
    pub target: Target,
    /// The newest version that the driver compiles. The module gets the lowest version that serves,
    /// and what would need a newer one than this is lowered or refused.
    pub newest_version: Option<Version>,
    /// Whether to write `.file` and `.loc`, for profilers and debuggers.
    pub line_info: bool,
}

/// A PTX module with one kernel, and what the host needs in order to launch it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ptx {
    /// The module, in ASCII.
    pub text: String,
    /// The kernel's name in the module.
    pub entry: String,
    /// The places where the kernel can fail, which a [`mailbox::Failure`] indexes.
    pub failure_sites: Vec<FailureSite>,
    /// The calls that were not inlined and can lead to a failure, for [`mailbox::callers`].
    pub call_sites: Vec<Option<LocationId>>,
    /// Whether the kernel can print.
    pub prints: bool,
    /// Its recursive calls, if it has any. The driver finds the stack for any other kernel by itself.
    pub recursion: Option<Recursion>,
}

/// The functions of a module that call themselves, directly or not.
///
/// In the methods, `depth` is the most calls under way among those that close a cycle. Between two of
/// them, each function is called at most once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recursion {
    /// Their names in the module.
    pub functions: Vec<String>,
    /// A bound on the frame of any one, with all that may be inlined into it.
    pub frame_bytes: u32,
}

impl Recursion {
    /// The stack that a thread needs, given the name and the frame of each function of the machine code.
    pub fn stack_bytes(&self, depth: u32, frames: &[(String, u32)]) -> u64 {
        // The driver may name a copy of a function after the original.
        let recurs = |name: &str| self.functions.iter().any(|function| name.contains(function));
        let times = |name| if recurs(name) { u64::from(depth) + 1 } else { 1 };
        frames
            .iter()
            .map(|(name, bytes)| times(name).saturating_mul((*bytes).into()))
            .fold(0, u64::saturating_add)
    }

    /// A far looser bound that needs no machine code. The kernel's own frame comes on top.
    pub fn most_stack_bytes(&self, depth: u32) -> u64 {
        ((u64::from(depth) + 1) * self.functions.len() as u64).saturating_mul(self.frame_bytes.into())
    }
}

impl Ptx {
    /// Whether the kernel's parameters are followed by the [`mailbox`]'s address and a ticket.
    pub fn takes_mailbox(&self) -> bool {
        self.prints || !self.failure_sites.is_empty()
    }
}

/// A place where a kernel can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailureSite {
    /// What it says.
    pub message: MessageId,
    /// Where it is in the source.
    pub location: Option<LocationId>,
}

/// Compiles a kernel, with all that it calls, to PTX. Each of its parameters becomes one PTX parameter.
pub fn emit(module: &Verified, kernel: FunctionId, options: &Options) -> Result<Ptx, Unsupported> {
    emit::module(module, lower::kernel(module, kernel, options)?, options)
}

/// The IR that [`emit()`] would write as PTX, with the kernel as its first function, and its failure sites.
pub fn lower(
    module: &Verified,
    kernel: FunctionId,
    options: &Options,
) -> Result<(Module, Vec<FailureSite>), Unsupported> {
    let lowered = lower::kernel(module, kernel, options)?;
    let module = Module {
        functions: lowered.functions,
        globals: lowered.globals.into_owned(),
        messages: module.messages.clone(),
        locations: module.locations.clone(),
    };
    Ok((module, lowered.reports.sites))
}
