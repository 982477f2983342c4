//! Fills, and copies between buffers and the host.
//!
//! Each function panics if its range is not within the buffer.

use std::mem::MaybeUninit;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use super::{Access, Buffer, Use};
use crate::device::Work;
use crate::profile::{self, Kind, Pace};
use crate::stream::{self, Outputs};
use crate::{Result, graph};

/// The most that a copy through the host holds at once.
const RELAY_BYTES: usize = 64 << 20;

impl Buffer {
    /// Where a range starts, for the host or the driver.
    #[track_caller]
    fn range(&self, offset: usize, bytes: usize) -> u64 {
        let is_inside = offset.checked_add(bytes).is_some_and(|end| end <= self.bytes());
        assert!(is_inside, "{bytes} bytes at offset {offset} are not within {self:?}");
        self.lease.address + offset as u64
    }

    fn writing(&self, bytes: usize) -> Use<'_> {
        (&self.lease, if bytes == self.bytes() { Access::Replace } else { Access::Update })
    }

    /// Copies values from the host to a byte offset. They may change as soon as this returns.
    pub fn upload<T: Copy>(&self, offset: usize, values: &[T]) -> Result<()> {
        let (device, bytes, from) = (self.device(), size_of_val(values), values.as_ptr().cast::<u8>());
        let (to, uses) = (self.range(offset, bytes), [self.writing(bytes)]);
        graph::refuse_in_capture(device, "copying from the host")?;
        let Some(gpu) = device.gpu() else {
            return device.run_between_replays(&uses, Outputs::Mutated, &mut || {
                let _span = profile::transfer(Kind::Upload, device, bytes);
                // SAFETY: the range is in the buffer, which only its sole owner writes.
                unsafe { from.copy_to(with_exposed_provenance_mut(to as usize), bytes) };
                self.note_host_write(offset, bytes);
                Ok(())
            });
        };
        // SAFETY: both ranges are valid, and the destination is in `uses`.
        unsafe { stream::current_queue(device, gpu)?.upload(to, from, bytes, &uses) }
    }

    /// Waits for the buffer's value, and copies it from a byte offset to the host.
    ///
    /// It fails if that value comes from a kernel that panicked, or if this thread has yet to be told
    /// of a panic that the wait brought to light.
    pub fn download(&self, offset: usize, to: &mut [MaybeUninit<u8>]) -> Result<()> {
        let (device, bytes, to) = (self.device(), to.len(), to.as_mut_ptr().cast::<u8>());
        let (from, uses) = (self.range(offset, bytes), [(&self.lease, Access::Read)]);
        graph::refuse_in_capture(device, "reading an array")?;
        let Some(gpu) = device.gpu() else {
            return device.run_between_replays(&uses, Outputs::Mutated, &mut || {
                let _span = profile::transfer(Kind::Download, device, bytes);
                // SAFETY: the range is in the buffer, which nobody writes while it is shared.
                unsafe { to.copy_from(with_exposed_provenance(from as usize), bytes) };
                Ok(())
            });
        };
        let queue = stream::current_queue(device, gpu)?;
        let outcome = queue.submit_copy(&uses, |raw| {
            let _span = queue.transfer_span(Kind::Download, Pace::WithHost, bytes);
            // SAFETY: both ranges are valid, and `to` stays borrowed until the queue has drained.
            unsafe { raw.copy_to_host(to, from, bytes) }
        })?;
        queue.drain()?;
        outcome.iter().try_for_each(|outcome| outcome.wait())?;
        gpu.queues.verdict(outcome.as_deref())
    }

    /// Sets every byte.
    pub fn fill(&self, byte: u8) -> Result<()> {
        let work = Work::Fill { to: self.address(), byte, bytes: self.bytes() };
        // SAFETY: the range is the buffer.
        unsafe { self.device().submit(work, &[self.writing(self.bytes())], Outputs::Mutated) }
    }

    /// Copies `bytes` from another buffer, on any device. Between GPUs, and to or from pinned memory,
    /// it does not wait.
    pub fn copy_from(&self, offset: usize, source: &Self, source_offset: usize, bytes: usize) -> Result<()> {
        assert!(!std::ptr::eq(self, source), "a buffer cannot be copied to itself");
        let (to, from) = (self.range(offset, bytes), source.range(source_offset, bytes));
        let uses = [(&source.lease, Access::Read), self.writing(bytes)];
        let (to_pinned, from_pinned) = (self.lease.is_pinned(), source.lease.is_pinned());
        if self.device() == source.device() && !to_pinned && !from_pinned {
            let (to, from) = (self.address() + offset as u64, source.address() + source_offset as u64);
            // SAFETY: the ranges are in two buffers, both in `uses`.
            return unsafe { self.device().submit(Work::Copy { to, from, bytes }, &uses, Outputs::Mutated) };
        }
        for device in [self.device(), source.device()] {
            graph::refuse_in_capture(device, "copying between devices, or to or from the host")?;
        }
        let gpus = self.device().gpu().zip(source.device().gpu()).filter(|(ours, theirs)| {
            ours.context.device().driver().path() == theirs.context.device().driver().path()
                && !(to_pinned && from_pinned)
        });
        let Some((ours, theirs)) = gpus else { return self.relay(offset, source, source_offset, bytes) };
        let is_peer = ours.context != theirs.context && !to_pinned && !from_pinned;
        if is_peer {
            ours.befriend(theirs);
        }
        let (device, gpu) = if to_pinned { (source.device(), theirs) } else { (self.device(), ours) };
        let queue = stream::current_queue(device, gpu)?;
        let span = |kind, bytes| queue.transfer_span(kind, Pace::Queued, bytes);
        // SAFETY: the ranges are in two buffers, both in `uses`, and the host waits before it touches one.
        let copy = |raw: &warpline_cuda::Stream| unsafe {
            if to_pinned {
                let _span = span(Kind::Download, bytes);
                raw.copy_to_host(with_exposed_provenance_mut(to as usize), from, bytes)
            } else if from_pinned {
                let _span = span(Kind::Upload, bytes);
                raw.copy_to_device(to, with_exposed_provenance(from as usize), bytes)
            } else if is_peer {
                let _span = span(Kind::PeerCopy, bytes);
                raw.copy_from_peer(to, &theirs.context, from, bytes)
            } else {
                let _span = span(Kind::Copy, 2 * bytes);
                raw.copy_on_device(to, from, bytes)
            }
        };
        queue.submit_copy(&uses, copy).map(drop)
    }

    /// Copies with the host's help, and through its own memory only if it can address neither end.
    fn relay(&self, offset: usize, source: &Self, source_offset: usize, bytes: usize) -> Result<()> {
        let is_open = |buffer: &Self| buffer.is_unified() && !buffer.is_captured();
        if bytes == self.bytes() && !self.is_captured() {
            // Its old value is going, and must not stand in the way if it was a failure.
            self.lease.usage.lock().written(None);
        }
        if is_open(self) {
            let to = self.host_pointer(true)?.cast::<MaybeUninit<u8>>();
            // SAFETY: the range is in the buffer, whose sole owner is the caller, and no work uses it.
            return source
                .download(source_offset, unsafe { std::slice::from_raw_parts_mut(to.add(offset), bytes) });
        }
        if is_open(source) {
            let from = source.host_pointer(false)?.cast::<MaybeUninit<u8>>();
            // SAFETY: the range is in the buffer, and nothing writes it while it is shared.
            return self
                .upload(offset, unsafe { std::slice::from_raw_parts(from.add(source_offset), bytes) });
        }
        let mut relay = Box::new_uninit_slice(bytes.min(RELAY_BYTES));
        (0..bytes).step_by(RELAY_BYTES).try_for_each(|done| {
            let piece = &mut relay[..(bytes - done).min(RELAY_BYTES)];
            source.download(source_offset + done, piece)?;
            self.upload(offset + done, piece)
        })
    }
}
