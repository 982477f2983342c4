//! Sanitizes the PTX that a GPU would get for one of our kernels: emitted, checked, parsed and lifted again.

use std::sync::Arc;

use warpline_cpu::{self as cpu, Heap};
use warpline_ptx::mailbox::{self, RECORD_BYTES};
use warpline_ptx::{self as ptx, Ptx};
use warpline_ptx_lift::Linked;
use warpline_ptx_syntax::{self as syntax, Source};

use super::Compiled;
use crate::compile::{Optimized, dump};
use crate::device::warn;
use crate::launch::Geometry;
use crate::stream::PRINT_BYTES;
use crate::{Device, Result, Target};

/// Each launch has a mailbox of its own, and uses the first slot.
const TICKET: u32 = mailbox::SLOTS as u32;

pub(super) struct RoundTrip {
    ptx: Ptx,
    pub lifted: Arc<Compiled>,
    /// The module's variables.
    segments: Vec<Memory>,
}

/// Zeroed memory that the sanitizer knows and the pool does not, as the driver's is on a GPU.
struct Memory {
    argument: cpu::Argument,
    _entry: cpu::Allocation,
    storage: Vec<u8>,
    start: usize,
}

impl Memory {
    fn new(heap: &Heap, name: String, bytes: usize, align: usize, writable: bool) -> Self {
        let mut storage = vec![0; bytes + align];
        let base = storage.as_mut_ptr().expose_provenance();
        let (host, bytes) = (base.next_multiple_of(align), bytes as u64);
        let entry = heap.allocate(host as u64, bytes);
        heap.write(entry.address(), bytes);
        let argument = cpu::Argument { name, address: entry.address(), bytes, writable, gaps: None };
        Self { argument, _entry: entry, storage, start: host - base }
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the range is within the storage. A slice of all of it would revoke the exposed pointer.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.storage.as_mut_ptr().add(self.start),
                self.argument.bytes as usize,
            )
        }
    }
}

fn heap(device: &Device) -> &'static Heap {
    device.heap().expect("the device is the sanitizer")
}

impl RoundTrip {
    pub fn new(device: &Device, code: &Optimized) -> Result<Self> {
        let target = device.options().target.unwrap_or_else(|| Target::sm(90)).0;
        let ptx = code.ptx(&ptx::Options { target, newest_version: None, line_info: true })?;
        let bug = |why: &dyn std::fmt::Display| {
            dump::bug(
                format!("Warpline cannot read its own PTX for `{}`", code.name()),
                &why.to_string(),
                Some(ptx.text.clone()),
            )
        };
        let source =
            Source::decode(format!("{}.ptx", ptx.entry), ptx.text.as_bytes()).map_err(|error| bug(&error))?;
        if let Some(finding) = syntax::check(&source, None).findings.first() {
            return Err(bug(&finding.render(&source)));
        }
        let linked = Linked::new(vec![source]).map_err(|error| bug(&error))?;
        let allocate = |segment: &warpline_ptx_lift::Segment| {
            let name = format!("variable `{}`", segment.name);
            Memory::new(heap(device), name, segment.size as usize, segment.align.max(16) as usize, false)
        };
        let mut segments: Vec<_> = linked.segments().iter().map(allocate).collect();
        let addresses: Vec<_> = segments.iter().map(|segment| segment.argument.address).collect();
        for (index, segment) in segments.iter_mut().enumerate() {
            linked.initial_bytes(index, &addresses).inspect(|bytes| segment.bytes().copy_from_slice(bytes));
        }

        let mut lifted =
            Optimized::foreign(Arc::new(linked.lift(&ptx.entry, &addresses).map_err(|error| bug(&error))?));
        (lifted.is_foreign, lifted.uses_grid_barrier) = (false, code.uses_grid_barrier);
        Ok(Self { lifted: Compiled::uncached(device, lifted)?, ptx, segments })
    }

    /// Runs a launch of the `original` kernel, and reads its mailbox as that of a GPU is read.
    ///
    /// # Safety
    ///
    /// As for [`Compiled::perform`].
    pub unsafe fn run(
        &self,
        original: &Compiled,
        geometry: &Geometry,
        words: &[u64],
        arrays: &[cpu::Argument],
    ) -> Result<()> {
        let print_bytes = if self.ptx.prints { PRINT_BYTES } else { 0 };
        let [mut header, mut record, mut prints] = [mailbox::BYTES, RECORD_BYTES, print_bytes]
            .map(|bytes| Memory::new(heap(&original.device), "the mailbox".to_owned(), bytes, 16, true));
        let contents = mailbox::header(record.argument.address, prints.argument.address, print_bytes);
        header.bytes()[..contents.len()].copy_from_slice(&contents);
        let (mut words, mut arrays) = (words.to_vec(), arrays.to_vec());
        words.extend(
            [header.argument.address, TICKET.into()].into_iter().filter(|_| self.ptx.takes_mailbox()),
        );
        arrays.extend(
            [&header, &record, &prints]
                .into_iter()
                .chain(&self.segments)
                .map(|memory| memory.argument.clone()),
        );
        // SAFETY: the memory that is added here lives until it returns, and the rest is the caller's.
        let result = unsafe { self.lifted.perform(geometry, &words, &arrays) };

        let cursor = header.bytes()[mailbox::CURSOR_OFFSET..].first_chunk().expect("the header has a cursor");
        let printed = mailbox::decode_prints(prints.bytes(), u64::from_le_bytes(*cursor));
        if printed.lost_bytes > 0 {
            warn(format_args!("Warpline lost {} bytes of prints, as it would on a GPU", printed.lost_bytes));
        }
        for print in printed.entries {
            print!("{}", original.code.render(print.message, &print.values));
        }
        // After a panic the other threads go on, and what they find may just follow from it.
        match mailbox::decode_record(record.bytes().first_chunk().expect("it has that size"), TICKET) {
            Some(failure) => Err(original.explain_record(
                &failure,
                &self.ptx.failure_sites,
                &self.ptx.call_sites,
                geometry,
            )),
            None => result,
        }
    }
}
