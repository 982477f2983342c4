//! A convolution whose operands are in memory.

use warpline_array::extension::Memory;
use warpline_cuda::cublas::Format;
use warpline_nn_host::convolution::{Geometry, Operand};
use warpline_runtime::{Device, Result};

/// One operand that is to be computed from the other two. None is empty.
pub(super) struct Job {
    pub geometry: Geometry,
    pub wanted: Operand,
    /// [`Operand::others`], contiguous.
    pub given: [Memory; 2],
    pub format: Format,
    pub allows_tf32: bool,
}

impl Job {
    pub fn device(&self) -> &Device {
        self.given[0].device()
    }

    /// New memory for what is wanted.
    ///
    /// # Safety
    ///
    /// All of it must be written before it is read.
    pub unsafe fn result(&self) -> Result<Memory> {
        let size = self.given[0].element_size();
        // SAFETY: the contract is the caller's.
        unsafe { Memory::uninitialized(self.geometry.shape(self.wanted), size, self.device()) }
    }
}
