//! The host's side of [`warpline_ptx::mailbox`]: the memory that kernels report to, and reading it.

use std::fmt::Write;
use std::sync::Arc;

use smallvec::SmallVec;
use warpline_cuda::{self as cuda, DeviceMemory, PinnedMemory};
use warpline_ptx::mailbox::{self, BYTES, CURSOR_OFFSET, HEADER_BYTES, RECORD_BYTES, RECORDS_BYTES};

use crate::Device;
use crate::compile::Compiled;

pub(crate) const PRINT_BYTES: usize = 8 << 20;

/// Calls `launch` with a kernel's own words, and then any that [`Mailbox::words`] gave.
pub(crate) fn with_mailbox<R>(
    words: &[u64],
    mailbox: Option<[u64; 2]>,
    launch: impl FnOnce(&[u64]) -> R,
) -> R {
    let mut joined = SmallVec::<[u64; 32]>::new();
    launch(mailbox.map_or(words, |mailbox| {
        joined.extend_from_slice(words);
        joined.extend_from_slice(&mailbox);
        &joined
    }))
}

/// Each function leaves the stream that it is given idle, or does not use it.
pub(crate) struct Mailbox {
    memory: DeviceMemory,
    /// On the host, so that finding no failure takes no copy.
    records: PinnedMemory,
    /// Made for the first kernel that prints.
    prints: Option<DeviceMemory>,
}

impl Mailbox {
    pub fn new(device: &Device, stream: &cuda::Stream) -> cuda::Result<Self> {
        let context = stream.context();
        let memory = device.with_room(|| DeviceMemory::new(context, BYTES))?;
        let records = device.with_room(|| PinnedMemory::mapped(context, RECORDS_BYTES))?;
        let mut mailbox = Self { memory, records, prints: None };
        mailbox.write_header(stream)?;
        mailbox.clear(stream)?;
        Ok(mailbox)
    }

    /// The two words that a launch of this kernel takes after its own.
    pub fn words<'a>(
        &mut self,
        kernel: &Compiled,
        ticket: u32,
        stream: impl FnOnce() -> cuda::Result<&'a cuda::Stream>,
    ) -> cuda::Result<[u64; 2]> {
        if kernel.prints() && self.prints.is_none() {
            let stream = stream()?;
            self.prints =
                Some(kernel.device().with_room(|| DeviceMemory::new(stream.context(), PRINT_BYTES))?);
            self.write_header(stream).inspect_err(|_| self.prints = None)?;
            super::queues::finish_at_exit(kernel.device());
        }
        Ok([self.memory.address(), ticket.into()])
    }

    /// Where its claim words are. They are zero until a kernel fails.
    pub fn claims(&self) -> u64 {
        self.memory.address() + HEADER_BYTES as u64
    }

    fn write_header(&self, stream: &cuda::Stream) -> cuda::Result<()> {
        let (prints, print_bytes) =
            self.prints.as_ref().map_or((0, 0), |prints| (prints.address(), prints.bytes()));
        let header = mailbox::header(self.records.device_address().unwrap_or_default(), prints, print_bytes);
        // SAFETY: the mailbox starts with room for the header, which outlives the wait.
        unsafe { stream.copy_to_device(self.memory.address(), header.as_ptr(), HEADER_BYTES)? };
        stream.synchronize()
    }

    /// Makes every ticket usable again. No launch that reports here may be running.
    pub fn clear(&mut self, stream: &cuda::Stream) -> cuda::Result<()> {
        // SAFETY: both ranges are within the allocations, which no kernel is using.
        unsafe {
            self.records.as_ptr().write_bytes(0, RECORDS_BYTES);
            stream.fill_u8(self.memory.address() + HEADER_BYTES as u64, 0, BYTES - HEADER_BYTES)?;
        }
        stream.synchronize()
    }

    /// What the launch with this ticket reported.
    ///
    /// # Safety
    ///
    /// That launch must have finished, and no other with its slot have started.
    #[inline]
    pub unsafe fn failure(&self, ticket: u32) -> Option<mailbox::Failure> {
        // SAFETY: the slot's record is within the allocation, and by the contract nothing is writing it.
        let record =
            unsafe { &*self.records.as_ptr().cast::<[u8; RECORD_BYTES]>().add(mailbox::slot(ticket)) };
        mailbox::decode_record(record, ticket)
    }

    /// Moves the prints into `text`. No launch that prints here may be running on another stream.
    pub fn take_prints<'a>(
        &mut self,
        stream: &cuda::Stream,
        kernel_of: impl Fn(u32) -> Option<&'a Arc<Compiled>>,
        text: &mut String,
    ) -> cuda::Result<()> {
        let Some(prints) = &self.prints else { return Ok(()) };
        let read = |to: &mut [u8], from| {
            // SAFETY: both callers pass a range within an allocation, and `to` outlives the wait.
            unsafe { stream.copy_to_host(to.as_mut_ptr(), from, to.len())? };
            stream.synchronize()
        };
        let (mut cursor, cursor_address) = ([0; 8], self.memory.address() + CURSOR_OFFSET as u64);
        read(&mut cursor, cursor_address)?;
        let cursor = u64::from_le_bytes(cursor);
        if cursor == 0 {
            return Ok(());
        }
        let mut buffer = vec![0; cursor.saturating_mul(8).min(PRINT_BYTES as u64) as usize];
        // SAFETY: the cursor is within the mailbox.
        unsafe { stream.fill_u8(cursor_address, 0, 8)? };
        read(&mut buffer, prints.address())?;

        let decoded = mailbox::decode_prints(&buffer, cursor);
        for print in &decoded.entries {
            text.extend(
                kernel_of(print.ticket).map(|kernel| kernel.code().render(print.message, &print.values)),
            );
        }
        if decoded.lost_bytes > 0 {
            let _ = writeln!(
                text,
                "[Warpline lost {} bytes of kernels' prints: its buffer holds {PRINT_BYTES}. Print less between waits.]",
                decoded.lost_bytes
            );
        }
        Ok(())
    }
}
