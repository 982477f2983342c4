//! A kernel that is ready to run, and the description of a launch.

use warpline_ir::{FunctionId, MessageId, Verified};

use crate::compile::Code;
use crate::resident::ENGINE;
use crate::sanitizer::Guard;
use crate::{Argument, Fault, InstructionSet, Unsupported};

/// A kernel compiled for the lane engine. It owns the module's `Global` variables, which keep their
/// values from one launch to the next.
pub struct Program {
    code: Code,
}

/// The size of a launch, and where its output goes.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// Blocks in the grid. A launch with none does nothing.
    pub grid: [u32; 3],
    /// Threads in a block, at most 1,024 in all. A launch with none does nothing.
    pub block: [u32; 3],
    /// Each block's shared memory beyond [`Program::static_shared_bytes`].
    pub dynamic_shared_bytes: u32,
    /// Whether every block is live at once and scheduled fairly, so that a grid-wide barrier built
    /// from atomics finishes. Otherwise a block may count only on those before it.
    pub cooperative: bool,
    /// Receives each thread's prints, with zero-extended values, on any of the host's threads.
    pub print: &'a (dyn Fn(MessageId, &[u64]) + Sync),
}

impl Program {
    /// Compiles a kernel for the best instructions that this machine has.
    pub fn new(module: &Verified, kernel: FunctionId) -> Result<Self, Unsupported> {
        Self::with_instruction_set(module, kernel, InstructionSet::best())
    }

    /// Compiles a kernel for the given instructions. The results are the same with all.
    pub fn with_instruction_set(
        module: &Verified,
        kernel: FunctionId,
        set: InstructionSet,
    ) -> Result<Self, Unsupported> {
        Ok(Self { code: (ENGINE.compile)(module, kernel, set, false)? })
    }

    /// The bytes of shared memory that the kernel's own variables take in each block.
    pub fn static_shared_bytes(&self) -> u32 {
        self.code.static_shared_bytes
    }

    /// Runs the kernel to its end, with one zero-extended argument for each parameter.
    ///
    /// A fault stops the whole launch. Of several, that of the lowest block is reported, unless that
    /// block would have had to run much longer to reach it.
    ///
    /// # Panics
    ///
    /// If the number of arguments is wrong, a block has over 1,024 threads, or `launch.print` panics.
    ///
    /// # Safety
    ///
    /// `Global` addresses are host pointers with exposed provenance. Each that the kernel accesses
    /// must be valid for that access, and aligned if that is atomic, and until this returns, host code other than
    /// launches must neither write what the kernel reads nor touch what it writes.
    pub unsafe fn run(&self, launch: &Launch<'_>, arguments: &[u64]) -> Result<(), Fault> {
        // SAFETY: the contract is the caller's.
        unsafe { (ENGINE.run)(&self.code, launch, arguments, None) }
    }

    /// Like [`run`](Self::run), for a kernel that cannot be trusted. An access that is misaligned, or
    /// outside `arrays` and the module's variables, is a fault.
    ///
    /// # Safety
    ///
    /// Each array must be valid for reads and writes, and host code must leave it alone meanwhile.
    pub unsafe fn run_guarded(
        &self,
        launch: &Launch<'_>,
        arguments: &[u64],
        arrays: &[Argument],
    ) -> Result<(), Fault> {
        let guard = Guard::new(&self.code, launch, arrays);
        // SAFETY: the guard keeps the kernel within the arrays, for which the caller vouches.
        unsafe { (ENGINE.run)(&self.code, launch, arguments, Some(&guard)) }
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Program").field("steps", &self.code.steps.len()).finish_non_exhaustive()
    }
}
