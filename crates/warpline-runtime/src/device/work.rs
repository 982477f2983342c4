//! The kinds of work that a device does, and the one way by which all of it gets there.

use std::sync::Arc;

use warpline_cpu::{self as cpu, host_address};
use warpline_cuda as cuda;

use super::call::Repeatable;
use crate::compile::Compiled;
use crate::launch::Geometry;
use crate::memory::{Access, Buffer, Use};
use crate::profile::{self, Label};
#[cfg(feature = "ptx")]
use crate::ptx::GpuKernel;
use crate::stream::{self, Outcome, Outputs};
use crate::{Device, Result, graph};

/// Work that touches only the device's memory, and so can be part of a graph. A launch's words are
/// borrowed on the way to a device, and owned in a graph.
pub(crate) enum Work<Words> {
    Launch {
        kernel: Arc<Compiled>,
        geometry: Geometry,
        words: Words,
    },
    /// A launch on the host whose accesses are checked against these arrays.
    Checked {
        kernel: Arc<Compiled>,
        geometry: Geometry,
        words: Words,
        arrays: Arc<[cpu::Argument]>,
    },
    /// A launch of a kernel that the driver loaded from another compiler's code.
    #[cfg(feature = "ptx")]
    Foreign {
        kernel: Arc<GpuKernel>,
        config: cuda::LaunchConfig,
        words: Words,
    },
    /// Rust code that the CPU device runs in place of a kernel.
    Native(Arc<dyn Fn() -> Result<()> + Send + Sync>),
    /// A call to one of NVIDIA's libraries.
    Library(Arc<Repeatable>),
    Fill {
        to: u64,
        byte: u8,
        bytes: usize,
    },
    Copy {
        to: u64,
        from: u64,
        bytes: usize,
    },
    /// In a GPU's graph, a copy of the claim words of its first so many mailboxes.
    Claims {
        to: u64,
        mailboxes: usize,
    },
}

impl<Words: AsRef<[u64]>> Work<Words> {
    pub fn to_owned(&self) -> Work<Vec<u64>> {
        match *self {
            Self::Launch { ref kernel, geometry, ref words } => {
                Work::Launch { kernel: kernel.clone(), geometry, words: words.as_ref().to_vec() }
            }
            Self::Checked { ref kernel, geometry, ref words, ref arrays } => Work::Checked {
                kernel: kernel.clone(),
                geometry,
                words: words.as_ref().to_vec(),
                arrays: arrays.clone(),
            },
            #[cfg(feature = "ptx")]
            Self::Foreign { ref kernel, config, ref words } => {
                Work::Foreign { kernel: kernel.clone(), config, words: words.as_ref().to_vec() }
            }
            Self::Native(ref work) => Work::Native(work.clone()),
            Self::Library(ref call) => Work::Library(call.clone()),
            Self::Fill { to, byte, bytes } => Work::Fill { to, byte, bytes },
            Self::Copy { to, from, bytes } => Work::Copy { to, from, bytes },
            Self::Claims { to, mailboxes } => Work::Claims { to, mailboxes },
        }
    }

    /// The kernel and its size, if this is a launch that can fail or print.
    pub fn reporter(&self) -> Option<(&Arc<Compiled>, &Geometry)> {
        match self {
            Self::Launch { kernel, geometry, .. } if kernel.takes_mailbox() => Some((kernel, geometry)),
            _ => None,
        }
    }

    /// Queues it on a GPU. `mailbox` is the address and the ticket, if there is a [`reporter`](Self::reporter).
    ///
    /// # Safety
    ///
    /// The work must be sound, and its memory must stay allocated until it has run.
    pub unsafe fn queue(&self, stream: &cuda::Stream, mailbox: Option<[u64; 2]>) -> cuda::Result<()> {
        // SAFETY: the contract is the caller's.
        unsafe {
            match *self {
                Self::Launch { ref kernel, ref geometry, ref words } => {
                    kernel.queue(stream, geometry, words.as_ref(), mailbox)
                }
                Self::Checked { .. } => unreachable!("a GPU checks no accesses"),
                #[cfg(feature = "ptx")]
                Self::Foreign { ref kernel, ref config, ref words } => {
                    kernel.queue(stream, config, words.as_ref())
                }
                Self::Native(_) => unreachable!("only the CPU takes the host's code"),
                Self::Library(ref call) => (call.queue)(stream),
                Self::Fill { to, byte, bytes } => stream.fill_u8(to, byte, bytes),
                Self::Copy { to, from, bytes } => stream.copy_on_device(to, from, bytes),
                Self::Claims { .. } => unreachable!("only a graph knows its mailboxes"),
            }
        }
    }

    /// Does it on the CPU.
    ///
    /// # Safety
    ///
    /// The work must be sound, and the host must leave its memory alone meanwhile.
    pub unsafe fn perform(&self, device: &Device) -> Result<()> {
        let untagged = |address| if device.is_sanitizer() { host_address(address) } else { address };
        let pointer = |address| std::ptr::with_exposed_provenance_mut::<u8>(untagged(address) as usize);
        // SAFETY: the contract is the caller's.
        unsafe {
            match *self {
                Self::Launch { ref kernel, ref geometry, ref words } => {
                    kernel.perform(geometry, words.as_ref(), &[])?
                }
                Self::Checked { ref kernel, ref geometry, ref words, ref arrays } => {
                    kernel.perform(geometry, words.as_ref(), arrays)?
                }
                #[cfg(feature = "ptx")]
                Self::Foreign { .. } => unreachable!("only a driver loads such a kernel"),
                Self::Native(ref work) => work()?,
                Self::Library(_) | Self::Claims { .. } => unreachable!("it is recorded only for a GPU"),
                Self::Fill { to, byte, bytes } => {
                    pointer(to).write_bytes(byte, bytes);
                    device.heap().inspect(|heap| heap.write(to, bytes as u64));
                }
                Self::Copy { to, from, bytes } => {
                    pointer(to).copy_from_nonoverlapping(pointer(from), bytes);
                    device.heap().inspect(|heap| heap.copy(to, from, bytes as u64));
                }
            }
        }
        Ok(())
    }
}

impl Device {
    /// Runs, queues or captures work.
    ///
    /// # Safety
    ///
    /// The work must be sound, and touch only the blocks in `uses`, in the ways given.
    pub(crate) unsafe fn submit(&self, work: Work<&[u64]>, uses: &[Use<'_>], outputs: Outputs) -> Result<()> {
        if graph::is_capturing(self) {
            graph::record(self, &work, uses, outputs);
            return Ok(());
        }
        let Some(gpu) = self.gpu() else {
            return self.run_between_replays(uses, outputs, &mut || {
                let _span = profile::span(&|| Label::of_work(self, &work, uses));
                // SAFETY: the contract is the caller's.
                unsafe { work.perform(self) }
            });
        };
        // SAFETY: the caller vouches for the work, and the queue stamps the blocks, which keeps them.
        unsafe { stream::current_queue(self, gpu)?.submit_work(&work, uses, outputs) }
    }

    /// Runs or captures Rust code as if it were a kernel of the CPU device, where a buffer's address is
    /// the host's.
    ///
    /// # Safety
    ///
    /// Whenever it is called, `work` must touch only these buffers, and write only those in `writes`,
    /// which the caller alone must own.
    #[doc(hidden)]
    pub unsafe fn run_natively(
        &self,
        reads: &[Arc<Buffer>],
        writes: &[Arc<Buffer>],
        work: Arc<dyn Fn() + Send + Sync>,
    ) -> Result<()> {
        assert!(self.shape_hints().is_cpu, "{self} cannot run the host's code");
        let reads = reads.iter().map(|buffer| (&buffer.lease, Access::Read));
        let uses: Vec<_> = reads.chain(writes.iter().map(|buffer| (&buffer.lease, Access::Update))).collect();
        let work = Arc::new(move || {
            work();
            Ok(())
        });
        // SAFETY: the contract is the caller's.
        unsafe { self.submit(Work::Native(work), &uses, Outputs::Mutated) }
    }

    /// Does work on the CPU device at once, and keeps track of what its blocks hold.
    pub(crate) fn run_on_cpu(
        &self,
        uses: &[Use<'_>],
        outputs: Outputs,
        run: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        // A failure on the CPU is reported at once, so no block has an outcome that is still open.
        uses.iter().try_for_each(|(lease, access)| lease.usage.lock().admit(*access).map(drop))?;
        let result = run();
        let failure = result.as_ref().err().filter(|_| outputs == Outputs::Computed);
        let outcome = failure.map(|error| Outcome::failed_for_good(error.clone()));
        for (lease, _) in uses.iter().filter(|(_, access)| *access != Access::Read) {
            lease.usage.lock().written(outcome.clone());
        }
        result
    }

    /// Like [`run_on_cpu`](Self::run_on_cpu), but never beside a graph that uses one of the blocks.
    pub(crate) fn run_between_replays(
        &self,
        uses: &[Use<'_>],
        outputs: Outputs,
        run: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let is_captured = uses.iter().any(|(lease, _)| lease.is_shared());
        let _no_replay = is_captured.then(|| self.replay_lock().lock());
        self.run_on_cpu(uses, outputs, run)
    }
}
