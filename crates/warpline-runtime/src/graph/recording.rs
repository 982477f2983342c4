//! The captures that are in progress on a thread.

use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::device::Work;
use crate::memory::{Access, Lease, Use};
use crate::stream::Outputs;
use crate::{Device, Error, ErrorKind, Result};

pub(super) struct Recording {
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
        let empty = Self {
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
    IS_RECORDING.get()
        && edit(|recordings| recordings.iter().any(|recording| recording.device == *device)) == Some(true)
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
#[inline]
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
