//! Graphs: work that is recorded once and launched as a whole.
//!
//! A capture never reaches the driver. It is our own list of launches, fills and copies, so allocating,
//! compiling and other threads' work cannot spoil it. The driver's graph is built from that list
//! afterwards, on a private stream, with each step waiting only for those that its `order` demands. Steps that
//! the driver must not capture cut it into `stages`.

mod order;
mod partners;
mod recording;
mod replay;
mod spares;
mod stages;

use std::fmt;
use std::hash::Hasher;
use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;

pub use self::partners::Partner;
use self::recording::Recording;
pub use self::recording::{
    CaptureId, aside, current_capture, enlist, failure_words, is_capturing, note_scalar, without_capture,
};
pub(crate) use self::recording::{record, refuse_in_capture, spare_block};
use self::replay::Executable;
pub(crate) use self::replay::Replay;
use crate::memory::{Access, Use};
use crate::stream::{self, Outcome, Outputs, Watch};
use crate::{Device, Error, Result, profile};

/// Recorded work, from [`Device::capture`], that is launched for a fraction of the cost of its parts.
///
/// Each launch repeats the same kernels, with the same scalars, on the same memory. To give it new
/// input, write the arrays that it reads with `assign`, `+=` or a kernel, while they have no clones. It keeps
/// that memory alive, so the graph and its arrays can be dropped in any order, also while it runs.
///
/// Clones and reshapes of an array that it writes share the memory, and change with each launch. To keep
/// one launch's result, take a `copy`.
pub struct Graph {
    recording: Recording,
    executable: Option<Executable>,
}

impl Device {
    /// Records the work that `work` queues for this device on this thread, and runs none of it.
    ///
    /// An array that is computed inside has no value until the graph has been launched, and reading
    /// it before then is an error. So is reading, uploading or waiting inside `work`.
    pub fn capture(&self, work: impl FnOnce() -> Result<()>) -> Result<Graph> {
        self.check()?;
        refuse_in_capture(self, "starting another capture")?;
        Graph::new(Recording::of(self, work)?)
    }
}

/// The graph of a function whose calls are to be replaced by launches, and a fingerprint of its work. Unlike
/// [`Device::capture`], it fails even if `work` has ignored that something was refused.
pub fn capture_strictly(device: &Device, work: &mut dyn FnMut() -> Result<()>) -> Result<(Graph, u64)> {
    device.check()?;
    refuse_in_capture(device, "starting another capture")?;
    let mut outcome = Ok(());
    let mut recording = Recording::of(device, || {
        outcome = work();
        Ok(())
    })?;
    recording.refusal.take().map_or(outcome, Err)?;
    let fingerprint = recording.fingerprint.finish();
    Ok((Graph::new(recording)?, fingerprint))
}

/// Tells the other processes that take part in a graph, if any, of a failure that keeps it from being launched.
pub fn abandon_launch(graph: &Graph, failure: Error) -> Error {
    graph.recording.partners.explainer()(failure)
}

impl Graph {
    fn new(mut recording: Recording) -> Result<Self> {
        let Recording { device, steps, touches, is_aside, partners, .. } = &mut recording;
        let build =
            |gpu| Executable::new(device, gpu, Arc::from(std::mem::take(steps)), touches, is_aside, partners);
        Ok(Self { executable: device.gpu().map(build).transpose()?, recording })
    }

    /// Queues the recorded work on the current stream.
    ///
    /// It is ordered with other work on its arrays, and reports a panic, as the launch of a kernel does.
    /// Pending operations on the arrays that it writes are run first.
    #[track_caller]
    pub fn launch(&self) -> Result<()> {
        let Recording { device, partners, .. } = &self.recording;
        let _line = profile::is_watched().then_some(Location::caller()).map(profile::at_line);
        let _range = profile::range("graph launch");
        refuse_in_capture(device, "launching a graph")?;
        partners.check()?;
        self.replay().map_err(|failure| abandon_launch(self, failure))
    }

    fn replay(&self) -> Result<()> {
        let Recording { device, steps, labels, blocks, partners, .. } = &self.recording;
        for arrays in device.attached() {
            let why = "a graph's launch first computes the pending arrays that read what it overwrites";
            stream::unasked(|| arrays.run_readers(&|buffer| self.recording.writes(buffer)))
                .map_err(|error| error.note("note", why))?;
        }
        let uses: SmallVec<[Use<'_>; 16]> = blocks.iter().map(|(lease, access)| (lease, *access)).collect();
        // What the graph computes from nothing has no value if it fails, until the next launch.
        let made = || {
            uses.iter()
                .filter(|(_, access)| *access == Access::Replace)
                .map(|&(lease, _)| (lease, Access::Update))
        };
        let Some((gpu, executable)) = device.gpu().zip(self.executable.as_ref()) else {
            let _alone = device.replay_lock().lock();
            let mut perform = || {
                steps.iter().zip(labels).try_for_each(|(step, label)| {
                    let _span = profile::span(&|| label.replayed());
                    // SAFETY: each step was sound when it was recorded, and its memory has been kept. The host
                    // does not borrow a block that a graph holds, and works on one only under that lock.
                    unsafe { step.perform(device) }
                })
            };
            return device.run_on_cpu(&uses, Outputs::Mutated, &mut perform).inspect_err(|error| {
                let outcome = Outcome::failed_for_good(error.clone());
                made().for_each(|(lease, _)| lease.usage.lock().written(Some(outcome.clone())));
            });
        };
        let queue = stream::current_queue(device, gpu)?;
        let profiled = profile::is_recording().then_some((queue, &labels[..]));
        // SAFETY: as above, and the queue stamps all the blocks.
        let launch =
            || queue.submit_with(&uses, Outputs::Mutated, |raw| unsafe { executable.launch(raw, profiled) });
        if partners.is_empty() { launch() } else { partners.launch(gpu, &uses, &launch) }?;
        let made: SmallVec<[Use<'_>; 16]> = made().collect();
        if !made.is_empty() {
            queue.submit_with(&made, Outputs::Computed, |_| Ok(Watch::Nothing))?;
        }
        if executable.prints() { device.finish_launch() } else { Ok(()) }
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.recording.device
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Graph({}, {} buffers)", self.device(), self.recording.blocks.len())
    }
}
