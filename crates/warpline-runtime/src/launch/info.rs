//! What a compiled kernel uses, and how much of it fits on its device.

use std::fmt;
use std::sync::Arc;

use warpline_ir::WARP_SIZE;

use crate::Result;
use crate::compile::Compiled;

/// What a kernel uses on its device, from [`Launch::info`](crate::Launch::info).
///
/// The figures for blocks count the launch's dynamic shared memory. The CPU gives those of a large
/// GPU, since it keeps to that GPU's limits.
#[derive(Clone)]
pub struct KernelInfo {
    kernel: Arc<Compiled>,
    shared_bytes: u32,
}

impl KernelInfo {
    pub(super) fn new(kernel: Arc<Compiled>, shared_bytes: usize) -> Self {
        Self { kernel, shared_bytes: shared_bytes.try_into().unwrap_or(u32::MAX) }
    }

    /// The registers of each thread, or `None` on the CPU.
    pub fn registers(&self) -> Option<usize> {
        self.kernel.resources.registers.map(|count| count as usize)
    }

    /// The local memory of each thread: spilled registers, and arrays that do not fit in registers.
    pub fn local_bytes(&self) -> usize {
        self.kernel.resources.local_bytes as usize
    }

    /// The shared memory that the kernel declares with a size.
    pub fn static_shared_bytes(&self) -> usize {
        self.kernel.resources.static_shared_bytes as usize
    }

    /// The most that [`Launch::shared_bytes`](crate::Launch::shared_bytes) may ask for.
    pub fn max_dynamic_shared_bytes(&self) -> usize {
        self.kernel.max_dynamic_shared_bytes() as usize
    }

    /// The most threads that a block may have.
    pub fn max_threads(&self) -> usize {
        self.kernel.max_threads() as usize
    }

    /// The threads in each block when the kernel is launched with a large count of threads.
    pub fn block_size(&self) -> Result<usize> {
        super::size::best_block_size(&self.kernel, self.shared_bytes).map(|threads| threads as usize)
    }

    /// How many blocks of this many threads the device holds at once, or zero if one is too large.
    ///
    /// A kernel with a grid-wide barrier cannot be launched with more.
    pub fn resident_blocks(&self, threads: usize) -> Result<usize> {
        let blocks =
            self.kernel.resident_blocks(threads.try_into().unwrap_or(u32::MAX), self.shared_bytes)?;
        Ok(blocks as usize * self.kernel.device().capacity().multiprocessors as usize)
    }

    /// The share of the device's warps that blocks of this many threads can keep resident, from 0 to 1.
    pub fn occupancy(&self, threads: usize) -> Result<f64> {
        let capacity = self.kernel.device().capacity();
        let warps = self.resident_blocks(threads)? as f64 * threads.div_ceil(WARP_SIZE as usize) as f64;
        Ok(warps * f64::from(WARP_SIZE)
            / f64::from(capacity.multiprocessors)
            / f64::from(capacity.threads_per_multiprocessor))
    }
}

impl fmt::Debug for KernelInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("KernelInfo")
            .field("name", &self.kernel.code().name())
            .field("registers", &self.registers())
            .field("local_bytes", &self.local_bytes())
            .field("static_shared_bytes", &self.static_shared_bytes())
            .field("max_threads", &self.max_threads())
            .finish_non_exhaustive()
    }
}
