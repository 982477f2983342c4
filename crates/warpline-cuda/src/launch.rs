//! Launching a kernel. The path that succeeds takes no lock, and for up to 64 parameters allocates nothing.

use std::mem::MaybeUninit;
use std::ptr::null_mut;

use crate::{Error, Function, Result, Stream};

#[cfg(target_endian = "big")]
compile_error!(
    "a kernel parameter is read from the start of its 64-bit word, which needs a little-endian host"
);

const INLINE_PARAMETERS: usize = 64;

/// The size of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchConfig {
    /// The blocks in x, y and z.
    pub grid: [u32; 3],
    /// The threads of a block in x, y and z.
    pub block: [u32; 3],
    /// The dynamic shared memory of a block.
    pub shared_bytes: u32,
}

impl LaunchConfig {
    /// A launch in one dimension, without dynamic shared memory.
    pub const fn linear(blocks: u32, threads: u32) -> Self {
        Self { grid: [blocks, 1, 1], block: [threads, 1, 1], shared_bytes: 0 }
    }
}

/// Which blocks must be on the GPU at the same time.
#[derive(Clone, Copy)]
enum Residency {
    Any,
    AllBlocks,
}

impl Function {
    /// Queues the kernel on `stream`. Each parameter is one word, holding its bits zero-extended.
    ///
    /// # Safety
    /// There must be a word for each of the kernel's parameters, and none of those may be larger than
    /// a word. The kernel must be sound with these values and this size. It, and the memory that it
    /// uses, must stay alive until it has run.
    #[inline]
    pub unsafe fn launch(&self, stream: &Stream, config: &LaunchConfig, parameters: &[u64]) -> Result<()> {
        // SAFETY: the caller vouches for the kernel and its parameters.
        unsafe { self.queue(stream, config, parameters.iter().map(std::ptr::from_ref), Residency::Any) }
    }

    /// Queues the kernel with all its blocks resident at once, so that they may wait for each other.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_cooperative(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        parameters: &[u64],
    ) -> Result<()> {
        // SAFETY: the caller vouches for the kernel and its parameters.
        unsafe { self.queue(stream, config, parameters.iter().map(std::ptr::from_ref), Residency::AllBlocks) }
    }

    /// Queues a kernel whose parameters may be larger than a word. Each begins at its word in `starts`.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch), with all the bytes of each parameter in `words`.
    pub unsafe fn launch_packed(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        words: &[u64],
        starts: &[usize],
    ) -> Result<()> {
        // SAFETY: the caller vouches for the kernel and its parameters.
        unsafe {
            self.queue(stream, config, starts.iter().map(|&start| words[start..].as_ptr()), Residency::Any)
        }
    }

    unsafe fn queue(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        parameters: impl ExactSizeIterator<Item = *const u64>,
        residency: Residency,
    ) -> Result<()> {
        let count = parameters.len();
        let mut inline = [MaybeUninit::uninit(); INLINE_PARAMETERS];
        let mut spilled;
        let pointers = if count <= INLINE_PARAMETERS {
            &mut inline[..]
        } else {
            spilled = vec![MaybeUninit::uninit(); count];
            &mut spilled[..]
        };
        for (pointer, word) in pointers.iter_mut().zip(parameters) {
            pointer.write(word);
        }
        let pointers = if count == 0 { null_mut() } else { pointers.as_mut_ptr().cast() };

        let context = self.context();
        let &LaunchConfig { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes: shared } = config;
        let (kernel, queue) = (self.raw(), stream.raw());
        // SAFETY: the caller vouches for the kernel and its parameters, which the driver copies at once.
        let queued = context.call(|api| unsafe {
            match residency {
                Residency::Any => {
                    api.cuLaunchKernel(kernel, gx, gy, gz, bx, by, bz, shared, queue, pointers, null_mut())
                }
                Residency::AllBlocks => {
                    api.cuLaunchCooperativeKernel(kernel, gx, gy, gz, bx, by, bz, shared, queue, pointers)
                }
            }
        });
        queued.map_err(|error| self.explain(error, stream, config))?;
        context.device().health.launched_kernel(self.handle);
        Ok(())
    }

    #[cold]
    fn explain(&self, error: Error, stream: &Stream, config: &LaunchConfig) -> Error {
        let LaunchConfig { grid, block, shared_bytes } = config;
        let error = error.detail("while", || {
            format!(
                "launching `{}` with grid {grid:?}, block {block:?} \
                 and {shared_bytes} bytes of dynamic shared memory",
                self.name
            )
        });
        if stream.context() != self.context() {
            let (ours, theirs) = (self.context().device().ordinal, stream.context().device().ordinal);
            return error
                .detail("note", || format!("the kernel is on GPU {ours}, and the stream on GPU {theirs}"));
        }
        let Ok(limits) = self.attributes() else { return error };
        error.detail("limits", || {
            format!(
                "{} threads per block at {} registers each, and {} bytes of dynamic shared memory",
                limits.max_threads_per_block, limits.registers, limits.max_dynamic_shared_bytes
            )
        })
    }
}
