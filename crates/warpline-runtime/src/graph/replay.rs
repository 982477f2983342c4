//! A graph on a GPU: building it, launching it, and finding out whether it failed.
//!
//! A graph's tickets are fixed, so it has mailboxes of its own, which the host reads only when every
//! launch so far has finished. Those launches share one verdict: the records do not say which failed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use warpline_cuda::{self as cuda, CaptureMode};
use warpline_ptx::mailbox::SLOTS;

use super::order::{Sharing, Touches, predecessors};
use super::partners::Partners;
use super::stages::{Stage, stages};
use crate::compile::Compiled;
use crate::device::{Gpu, WHOLE_CONTEXT, Work};
use crate::lock::Lock;
use crate::profile::{self, Label, Pace};
use crate::stream::{Mailbox, Queue, Watch};
use crate::{Device, Error, Result};

/// Drivers before this cannot capture a cooperative launch.
const FIRST_WITH_FULL_CAPTURE: cuda::Version = cuda::Version::new(11, 0);

type Steps = Arc<[Work<Vec<u64>>]>;

pub(super) struct Executable {
    /// `None` if the driver has no graphs. The steps are then queued one by one.
    native: Option<Native>,
    steps: Steps,
    /// For each step, its mailbox and ticket if it takes them.
    channels: Vec<Option<[u64; 2]>>,
    /// Where each mailbox has its claim words.
    claims: Vec<u64>,
    /// `None` if no step can fail or print.
    watcher: Option<Arc<Watcher>>,
    /// Where the last launch ends. Launches on different streams must not overlap.
    end: Arc<End>,
    /// What it was captured on. The libraries' handles for that have memory which the graph may use.
    stream: Arc<cuda::Stream>,
}

struct Native {
    stages: Vec<Stage>,
    /// One for each stage that is a piece.
    pieces: Vec<cuda::ExecutableGraph>,
    /// `None` if no step is aside, so that there is just one piece.
    side: Option<Side>,
}

struct Side {
    stream: cuda::Stream,
    fork: cuda::Event,
    /// The ends of the steps that the main stream waits for.
    ends: BTreeMap<usize, cuda::Event>,
}

struct End {
    event: cuda::Event,
    /// Held while the event is moved or waited for, with the verdict of the launches up to it.
    verdict: Lock<Arc<Verdict>>,
    /// Whether the last launch was queued in parts, so that the driver does not know it for the graph's.
    was_stepwise: AtomicBool,
}

type Verdict = OnceLock<Option<Error>>;

struct Watcher {
    steps: Steps,
    /// The steps that take a mailbox. The `n`th has mailbox `n / SLOTS`, and ticket `n + 1`.
    reporters: Vec<usize>,
    prints: bool,
    mailboxes: Lock<Vec<Mailbox>>,
    explain: Box<dyn Fn(Error) -> Error + Send + Sync>,
    stream: Arc<cuda::Stream>,
}

/// One launch of a graph that can fail or print.
pub(crate) struct Replay {
    watcher: Arc<Watcher>,
    end: Arc<End>,
    verdict: Arc<Verdict>,
}

impl Executable {
    pub fn prints(&self) -> bool {
        self.watcher.as_ref().is_some_and(|watcher| watcher.prints)
    }

    pub fn new(
        device: &Device,
        gpu: &Gpu,
        steps: Steps,
        touches: &[Touches],
        is_aside: &[bool],
        partners: &Partners,
    ) -> Result<Self> {
        Self::build(device, &gpu.context, steps, touches, is_aside, partners).map_err(Error::driver)
    }

    fn build(
        device: &Device,
        context: &cuda::Context,
        steps: Steps,
        touches: &[Touches],
        is_aside: &[bool],
        partners: &Partners,
    ) -> cuda::Result<Self> {
        let stream = Arc::new(cuda::Stream::new(context)?);
        let (mut mailboxes, mut reporters, mut channels) = (Vec::new(), Vec::new(), vec![None; steps.len()]);
        let mut prints = false;
        for (position, step) in steps.iter().enumerate() {
            if let Work::Library(call) = step {
                device.with_room(|| (call.prepare)(&stream))?;
            }
            let Some((kernel, _)) = step.reporter() else { continue };
            if reporters.len() % SLOTS == 0 {
                mailboxes.push(Mailbox::new(device, &stream)?);
            }
            let mailbox = &mut mailboxes[reporters.len() / SLOTS];
            reporters.push(position);
            channels[position] = Some(mailbox.words(kernel, reporters.len() as u32, || Ok(&*stream))?);
            prints |= kernel.prints();
        }

        let (verdict, was_stepwise) = Default::default();
        let end = Arc::new(End { event: cuda::Event::new(context)?, verdict, was_stepwise });
        let claims = mailboxes.iter().map(Mailbox::claims).collect();
        let mut executable =
            Self { steps: steps.clone(), channels, claims, native: None, watcher: None, end, stream };
        let stream = executable.stream.clone();
        if context.device().driver().version() >= FIRST_WITH_FULL_CAPTURE && !steps.is_empty() {
            executable.native = match device.with_room(|| executable.instantiate(touches, is_aside)) {
                Err(error) if error.kind() == cuda::ErrorKind::MissingSymbol => None,
                // Foreign code on another thread waited for the whole GPU just then. A library has no status
                // for that.
                Err(error)
                    if error.status() == Some(cuda::Status::STREAM_CAPTURE_INVALIDATED)
                        || error.cause().is_some() =>
                {
                    Some(executable.instantiate(touches, is_aside)?)
                }
                native => Some(native?),
            };
        }
        executable.watcher = (!reporters.is_empty()).then(|| {
            Arc::new(Watcher {
                steps,
                reporters,
                prints,
                mailboxes: Lock::new(mailboxes),
                explain: partners.explainer(),
                stream,
            })
        });
        Ok(executable)
    }

    fn instantiate(&self, touches: &[Touches], is_aside: &[bool]) -> cuda::Result<Native> {
        let sharing = |(step, &is_aside): (_, &bool)| match Sharing::of(step) {
            // It follows all earlier steps anyway. Later ones need not wait, lest they wait for all that is aside before it.
            Sharing::Verdict if is_aside => Sharing::Mailbox,
            sharing => sharing,
        };
        let steps: Vec<_> = self.steps.iter().zip(is_aside).map(sharing).zip(touches).collect();
        let (stages, context) = (stages(is_aside, &predecessors(&steps)), self.stream.context());
        let (mut pieces, mut ends) = (Vec::new(), BTreeMap::new());
        for stage in &stages {
            match stage {
                Stage::Piece(range) => pieces.push(self.capture(range.clone(), &steps[range.clone()])?),
                Stage::Join(step) => _ = ends.insert(*step, cuda::Event::new(context)?),
                Stage::Fork | Stage::Aside(_) => {}
            }
        }
        if ends.is_empty() {
            return Ok(Native { stages, pieces, side: None });
        }
        // Other processes wait for these steps, so they go first.
        let stream = cuda::Stream::with_priority(context, *cuda::Stream::priority_range(context)?.start())?;
        Ok(Native { stages, pieces, side: Some(Side { stream, fork: cuda::Event::new(context)?, ends }) })
    }

    fn capture(
        &self,
        range: Range<usize>,
        steps: &[(Sharing, &Touches)],
    ) -> cuda::Result<cuda::ExecutableGraph> {
        let stream = &*self.stream;
        let _guard = WHOLE_CONTEXT.lock();
        let capture = stream.begin_capture(CaptureMode::Relaxed)?;
        // An older driver cannot be told what a step waits for.
        if capture.frontier().is_err_and(|error| error.kind() == cuda::ErrorKind::MissingSymbol) {
            // SAFETY: the stream is being captured, so nothing runs.
            unsafe { self.queue_steps(stream, range)? };
            return capture.finish()?.instantiate();
        }
        let mut frontiers = Vec::new();
        for (position, earlier) in range.zip(predecessors(steps)) {
            // SAFETY: as above, and a step waits for all that shares memory with it.
            unsafe {
                capture.follow(&earlier.iter().map(|&step| &frontiers[step]).collect::<Vec<_>>())?;
                self.queue_step(stream, position)?;
            }
            frontiers.push(capture.frontier()?);
        }
        // A capture can only end with all its branches joined.
        // SAFETY: nothing more is queued.
        unsafe { capture.follow(&frontiers.iter().collect::<Vec<_>>())? };
        capture.finish()?.instantiate()
    }

    unsafe fn queue_step(&self, stream: &cuda::Stream, position: usize) -> cuda::Result<()> {
        // SAFETY: the contract is that of `launch`. The buffer for the claims was made for so many mailboxes.
        unsafe {
            let Work::Claims { to, mailboxes } = self.steps[position] else {
                return self.steps[position].queue(stream, self.channels[position]);
            };
            let mut copies = self.claims[..mailboxes].iter().zip((to..).step_by(4 * SLOTS));
            copies.try_for_each(|(&from, to)| stream.copy_on_device(to, from, 4 * SLOTS))
        }
    }

    unsafe fn queue_steps(&self, stream: &cuda::Stream, mut range: Range<usize>) -> cuda::Result<()> {
        // SAFETY: the contract is that of `launch`.
        range.try_for_each(|position| unsafe { self.queue_step(stream, position) })
    }

    unsafe fn queue_stages(&self, native: &Native, main: &cuda::Stream) -> cuda::Result<()> {
        // SAFETY: the contract is that of `launch`.
        let launch = |piece: &cuda::ExecutableGraph| unsafe { piece.launch(main) };
        let mut pieces = native.pieces.iter();
        let Some(Side { stream: side, fork, ends }) = &native.side else {
            return pieces.try_for_each(launch);
        };
        let queued = native.stages.iter().try_for_each(|stage| match stage {
            Stage::Piece(_) => pieces.next().map_or(Ok(()), launch),
            Stage::Fork => fork.record(main).and_then(|()| side.wait_for(fork)),
            Stage::Aside(step) => {
                // SAFETY: as above, and the stages order it with all that shares its memory.
                unsafe { self.queue_step(side, *step)? };
                ends.get(step).map_or(Ok(()), |end| end.record(side))
            }
            Stage::Join(step) => main.wait_for(&ends[step]),
        });
        // Whoever waits for the main stream must not leave work behind on the other.
        queued.inspect_err(|_| _ = fork.record(side).and_then(|()| main.wait_for(fork)))
    }

    unsafe fn queue_timed_steps(
        &self,
        stream: &cuda::Stream,
        (queue, labels): (&'static Queue, &[Label]),
    ) -> cuda::Result<()> {
        for (position, label) in labels.iter().enumerate() {
            if let Work::Library(call) = &self.steps[position] {
                queue.device().with_room(|| (call.prepare)(stream))?;
            }
            let _span = profile::queued(queue, Pace::Queued, &|| label.replayed());
            // SAFETY: the contract is that of `launch`.
            unsafe { self.queue_step(stream, position)? };
        }
        Ok(())
    }

    /// For a profile, which gives the stream's queue and the steps' labels, the steps are queued and timed one by one.
    ///
    /// # Safety
    ///
    /// The steps must be sound, and their memory must stay allocated until they have run.
    pub unsafe fn launch(
        &self,
        stream: &cuda::Stream,
        profiled: Option<(&'static Queue, &[Label])>,
    ) -> Result<Watch> {
        let verdict = self.end.verdict.lock();
        // SAFETY: the caller vouches for the steps, and the watch keeps the mailboxes.
        let queue = || unsafe {
            let native = self.native.as_ref().filter(|_| profiled.is_none());
            // The driver orders the launches of one graph.
            let is_stepwise = native.is_none_or(|native| native.side.is_some());
            if self.end.was_stepwise.swap(is_stepwise, Ordering::Relaxed) || is_stepwise {
                stream.wait_for(&self.end.event)?;
            }
            match (native, profiled) {
                (Some(native), _) => self.queue_stages(native, stream)?,
                (None, Some(profiled)) => self.queue_timed_steps(stream, profiled)?,
                (None, None) => self.queue_steps(stream, 0..self.steps.len())?,
            }
            if is_stepwise || self.watcher.is_some() { self.end.event.record(stream) } else { Ok(()) }
        };
        queue().map_err(Error::driver)?;
        let replay = |watcher| Replay { watcher, end: self.end.clone(), verdict: verdict.clone() };
        Ok(self.watcher.clone().map(replay).map_or(Watch::Nothing, Watch::Replay))
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // Destroying a library's handle waits for the whole GPU, which would spoil another thread's capture.
        let has_handles = self.steps.iter().any(|step| matches!(step, Work::Library(_)));
        if has_handles && self.stream.context().check().is_ok() {
            let _guard = WHOLE_CONTEXT.lock();
            self.stream.release_handles();
        }
    }
}

impl Replay {
    pub fn prints(&self) -> bool {
        self.watcher.prints
    }

    /// The failure of this launch or one near it, and how many failures that adds to a report.
    pub fn inspect(&self, text: &mut String) -> Result<Option<(Error, u64)>> {
        let mut current = self.end.verdict.lock();
        if let Some(verdict) = self.verdict.get() {
            return Ok(verdict.clone().map(|error| (error, 0)));
        }
        let found =
            self.end.event.synchronize().and_then(|()| self.watcher.read(text)).map_err(Error::driver)?;
        let _ = std::mem::take(&mut *current).set(found.as_ref().map(|(error, _)| error.clone()));
        Ok(found)
    }
}

impl Watcher {
    fn reporter(&self, ticket: u32) -> Option<(&Arc<Compiled>, &crate::launch::Geometry)> {
        self.steps[*self.reporters.get((ticket as usize).checked_sub(1)?)?].reporter()
    }

    /// Empties the mailboxes, while no launch of the graph runs.
    fn read(&self, text: &mut String) -> cuda::Result<Option<(Error, u64)>> {
        let mut found: Option<(Error, u64)> = None;
        let tickets = 1..=self.reporters.len() as u32;
        for (index, mailbox) in self.mailboxes.lock().iter_mut().enumerate() {
            mailbox.take_prints(&self.stream, |ticket| Some(self.reporter(ticket)?.0), text)?;
            let mut is_used = false;
            for ticket in tickets.clone().skip(index * SLOTS).take(SLOTS) {
                // SAFETY: every launch of the graph has finished, and the caller's lock holds off the next.
                let failure = unsafe { mailbox.failure(ticket) };
                if let Some((failure, (kernel, geometry))) = failure.zip(self.reporter(ticket)) {
                    found.get_or_insert_with(|| (kernel.explain(&failure, geometry), 0)).1 += 1;
                    is_used = true;
                }
            }
            if is_used {
                mailbox.clear(&self.stream)?;
            }
        }
        Ok(found.map(|(failure, count)| ((self.explain)(failure), count)))
    }
}
