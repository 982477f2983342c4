//! The captures that are in progress on a thread.

use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;

use crate::device::Work;
use crate::memory::{Access, Buffer, Lease, Use};
use crate::stream::Outputs;
use crate::{Device, Error, ErrorKind, Result};

/// Tells one call of [`Device::capture`] from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CaptureId(NonZeroU64);

pub(super) struct Recording {
    id: CaptureId,
    pub device: Device,
    pub steps: Vec<Work<Vec<u64>>>,
    /// Each block that the steps use, with what they do to it in all.
    pub blocks: Vec<(Lease, Access)>,
    /// Where in `blocks` each address is.
    positions: FxHashMap<u64, usize>,
}

thread_local! {
    /// At most one for each device.
    static RECORDINGS: RefCell<Vec<Recording>> = const { RefCell::new(Vec::new()) };
    /// Whether there are any, which is cheaper to ask.
    static IS_RECORDING: Cell<bool> = const { Cell::new(false) };
}

/// Changes the thread's recordings. It fails only while the thread is ending.
fn edit<R>(change: impl FnOnce(&mut Vec<Recording>) -> R) -> Option<R> {
    let changed = RECORDINGS.try_with(|recordings| {
        let mut recordings = recordings.borrow_mut();
        let result = change(&mut recordings);
        IS_RECORDING.set(!recordings.is_empty());
        result
    });
    changed.ok()
}

/// Undoes something, also if the caller's code panics.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Recording {
    pub fn of(device: &Device, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let empty = Self {
            id: CaptureId(NonZeroU64::MIN.saturating_add(COUNT.fetch_add(1, Ordering::Relaxed))),
            device: device.clone(),
            steps: Vec::new(),
            blocks: Vec::new(),
            positions: FxHashMap::default(),
        };
        let ending = || Error::new(ErrorKind::Capture, "a thread that is ending cannot capture a graph");
        edit(|recordings| recordings.push(empty)).ok_or_else(ending)?;
        let mut recorded = None;
        let finish = OnDrop(|| recorded = edit(Vec::pop).flatten());
        work()?;
        drop(finish);
        recorded.ok_or_else(ending)
    }

    pub fn writes(&self, buffer: &Buffer) -> bool {
        self.positions
            .get(&buffer.lease.address)
            .is_some_and(|&position| self.blocks[position].1 != Access::Read)
    }

    fn note(&mut self, (lease, access): Use<'_>, outputs: Outputs) {
        let position = match self.positions.entry(lease.address) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let is_made =
                    access != Access::Read && lease.usage.lock().promise(outputs == Outputs::Computed);
                new.insert(self.blocks.len());
                return self.blocks.push((lease.share(), if is_made { Access::Replace } else { access }));
            }
        };
        if let (known @ Access::Read, Access::Update | Access::Replace) =
            (&mut self.blocks[position].1, access)
        {
            *known = Access::Update;
        }
    }
}

/// Whether this thread's work on the device is being recorded, and not run.
#[inline]
pub fn is_capturing(device: &Device) -> bool {
    current_capture(device).is_some()
}

/// The capture that is recording this thread's work on the device.
pub fn current_capture(device: &Device) -> Option<CaptureId> {
    let find = |recordings: &mut Vec<Recording>| {
        recordings.iter().find(|recording| recording.device == *device).map(|recording| recording.id)
    };
    if IS_RECORDING.get() { edit(find).flatten() } else { None }
}

/// Calls `work` with this thread's captures set aside, so that what it queues runs now, and only once.
pub fn without_capture<R>(work: impl FnOnce() -> R) -> R {
    let mut aside = edit(std::mem::take).unwrap_or_default();
    let _resume = OnDrop(|| _ = edit(|recordings| recordings.append(&mut aside)));
    work()
}

#[cold]
pub(crate) fn record(device: &Device, work: &Work<&[u64]>, uses: &[Use<'_>], outputs: Outputs) {
    edit(|recordings| {
        for recording in recordings.iter_mut().filter(|recording| recording.device == *device) {
            recording.steps.push(work.to_owned());
            uses.iter().for_each(|&block| recording.note(block, outputs));
        }
    });
}

/// Fails if the thread is capturing on the device. `what` is the thing that the caller was to do.
pub(crate) fn refuse_in_capture(device: &Device, what: &str) -> Result<()> {
    if !is_capturing(device) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Capture,
        format!("{what} is not possible while a graph is being captured on {device}"),
    )
    .note("why", "a capture records kernels and copies within the device, and runs nothing")
    .note("help", "do this before `capture`, or after the graph's `launch`"))
}
