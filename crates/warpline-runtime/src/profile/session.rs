//! Who is watching, and the log of each profile that is being recorded.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use warpline_cuda::Nvtx;
use warpline_process::Shared;

use super::activity::Section;
use super::span::Origin;
use super::{Activity, Clock, Kind, Label, Profile, Total};
use crate::Device;
use crate::device::warn;
use crate::lock::Lock;
use crate::stream::Queue;

const MOST_ACTIVITIES: usize = 500_000;

/// Ranges can have any number of names. Past this many totals, new ones of a kind and a device are lumped together.
const MOST_TOTALS: usize = 20_000;

struct Watch {
    /// The open profiles and captures, and one more unless it is known that no tool wants NVTX's ranges.
    watchers: AtomicUsize,
    sessions: Lock<Vec<Arc<Session>>>,
    devices: Lock<Vec<Device>>,
    tool: OnceLock<Option<Nvtx>>,
}

static WATCH: Shared<Watch> = Shared::new(|| Watch {
    watchers: AtomicUsize::new(1),
    sessions: Lock::default(),
    devices: Lock::default(),
    tool: OnceLock::new(),
});

/// Whether work may need a label: for a profile, for a tool, or for a graph that a later profile may see launched.
#[inline]
pub fn is_watched() -> bool {
    WATCH.watchers.load(Ordering::Relaxed) != 0
}

/// Whether a profile is being recorded.
#[inline]
pub(crate) fn is_recording() -> bool {
    is_watched() && !WATCH.sessions.lock().is_empty()
}

pub(super) fn open_sessions() -> Vec<Arc<Session>> {
    WATCH.sessions.lock().clone()
}

/// The tool that takes NVTX's ranges, if one is attached.
pub(super) fn tool() -> Option<&'static Nvtx> {
    let attach = || {
        let tool = Nvtx::attach().unwrap_or_else(|why| {
            warn(format_args!("{why}"));
            None
        });
        WATCH.watchers.fetch_sub(usize::from(tool.is_none()), Ordering::Relaxed);
        tool
    };
    WATCH.tool.get_or_init(attach).as_ref()
}

/// Tells later profiles of a device that has been opened.
pub(crate) fn note_device(device: &Device) {
    WATCH.devices.lock().push(device.clone());
}

/// Has work labelled for as long as it lives.
pub(crate) struct Watcher(());

impl Watcher {
    pub fn new() -> Self {
        WATCH.watchers.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        WATCH.watchers.fetch_sub(1, Ordering::Relaxed);
    }
}

fn usable_devices() -> Vec<Device> {
    let mut devices = WATCH.devices.lock().clone();
    devices.retain(|device| device.check().is_ok());
    devices
}

pub(super) struct Session {
    start: Instant,
    /// How many array operations each device had recorded by then.
    operations: Vec<(Device, u64)>,
    /// `None` once it has ended.
    log: Lock<Option<Log>>,
}

type Key = (Kind, Arc<str>, Option<Device>, Option<(&'static str, u32)>);

struct Log {
    profile: Profile,
    limit: usize,
    positions: FxHashMap<Key, usize>,
    threads: Vec<Thread>,
    queues: Vec<&'static Queue>,
    /// The ranges that have begun and not ended.
    ranges: Vec<Origin>,
    /// How many activities have been queued on a GPU, and have no time yet.
    untimed: u64,
}

/// When something ran.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub start: Instant,
    pub duration: Duration,
    /// For work on a GPU, its queue and when the host had queued it.
    pub queued: Option<(&'static Queue, Instant)>,
    pub is_estimate: bool,
}

impl Run {
    pub fn until_now(start: Instant) -> Self {
        Self { start, duration: start.elapsed(), queued: None, is_estimate: false }
    }
}

impl Session {
    pub fn open() -> Arc<Self> {
        let mut operations = Vec::new();
        for device in usable_devices() {
            // Setting a clock takes milliseconds, which are no part of the profile.
            device.gpu().inspect(|gpu| _ = Clock::for_new_profile(&device, gpu));
            operations.extend(device.attached().last().map(|arrays| (device.clone(), arrays.operations())));
        }
        let (positions, threads, queues, ranges, untimed) = Default::default();
        let (profile, limit) = (Profile::empty(), MOST_ACTIVITIES);
        let log = Lock::new(Some(Log { profile, limit, positions, threads, queues, ranges, untimed }));
        let session = Arc::new(Self { start: Instant::now(), operations, log });
        WATCH.sessions.lock().push(session.clone());
        WATCH.watchers.fetch_add(1, Ordering::Relaxed);
        session
    }

    fn edit(&self, change: &mut dyn FnMut(&mut Log)) {
        self.log.lock().iter_mut().for_each(change);
    }

    pub fn set_limit(&self, limit: usize) {
        self.edit(&mut |log| log.limit = limit);
    }

    pub fn begin_range(&self, origin: &Origin) {
        self.edit(&mut |log| log.ranges.push(origin.clone()));
    }

    /// Learns of work on a queue, whose time is to come.
    pub fn expect(&self, queue: &'static Queue) {
        self.edit(&mut |log| {
            log.untimed += 1;
            if !log.queues.contains(&queue) {
                log.queues.push(queue);
            }
        });
    }

    pub fn add(&self, origin: &Origin, run: Run) {
        self.edit(&mut |log| log.add(self.start, origin, run));
    }

    fn stop_watching(&self) {
        let mut sessions = WATCH.sessions.lock();
        if let Some(position) = sessions.iter().position(|open| std::ptr::eq(&**open, self)) {
            sessions.remove(position);
            WATCH.watchers.fetch_sub(1, Ordering::Relaxed);
        }
    }

    /// Ends it with no profile. Work that has yet to be timed then holds only an empty shell.
    pub fn close(&self) {
        self.stop_watching();
        self.log.lock().take();
    }

    pub fn finish(&self) -> Profile {
        self.stop_watching();
        let mut queues = Vec::new();
        self.edit(&mut |log| queues = log.queues.clone());
        let failure = queues.iter().fold(None, |first, queue| first.or(queue.timer.finish(queue).err()));
        let mut log = self.log.lock().take().expect("a profile stops once");
        for range in std::mem::take(&mut log.ranges) {
            log.add(self.start, &range, Run::until_now(range.start));
        }
        let Log { mut profile, threads, untimed, .. } = log;
        profile.duration = self.start.elapsed();
        profile.untimed = (untimed, failure);
        let name = |(number, thread): (usize, &Thread)| {
            thread.name().map_or_else(|| format!("thread {number}"), str::to_owned)
        };
        profile.threads = threads.iter().enumerate().map(name).collect();
        for device in usable_devices() {
            let since = self.operations.iter().find(|known| known.0 == device).map_or(0, |known| known.1);
            profile
                .lazy
                .extend(device.attached().last().map(|arrays| arrays.lazy_lines(since)).unwrap_or_default());
        }
        profile.sorted()
    }
}

impl Log {
    fn total(&mut self, label: &Label) -> &mut Total {
        let Label { kind, name, device, line, .. } = label.clone();
        let (mut key, mut location) =
            ((kind, name, device, line.map(|line| (line.file(), line.line()))), line);
        if self.positions.len() >= MOST_TOTALS && !self.positions.contains_key(&key) {
            (key.1, key.3, location) = ("(other names)".into(), None, None);
        }
        let totals = &mut self.profile.totals;
        let position = *self.positions.entry(key).or_insert_with_key(|(_, name, device, _)| {
            let (name, device, (calls, time, longest, bytes, work_time)) =
                (name.clone(), device.clone(), Default::default());
            totals.push(Total { kind, name, device, location, calls, time, longest, bytes, work_time });
            totals.len() - 1
        });
        &mut totals[position]
    }

    fn add(&mut self, zero: Instant, origin: &Origin, run: Run) {
        let (label, duration) = (&*origin.label, run.duration);
        self.untimed -= u64::from(run.queued.is_some());
        self.profile.estimates += u64::from(run.is_estimate);
        if label.kind == Kind::Range {
            self.ranges.retain(|open| !Arc::ptr_eq(&open.label, &origin.label));
        } else if label.kind.section() == Section::Work {
            // A range that began before the profile is no part of it.
            for (range, _) in origin.ranges.iter().filter(|&&(_, start)| start >= zero) {
                self.total(range).work_time += duration;
            }
        }
        let total = self.total(label);
        (total.calls, total.time) = (total.calls + 1, total.time + duration);
        (total.longest, total.bytes) = (total.longest.max(duration), total.bytes.saturating_add(label.bytes));
        // Activities share their total's text.
        let name = if total.name == label.name { total.name.clone() } else { label.name.clone() };
        if self.profile.activities.len() >= self.limit {
            self.profile.dropped += 1;
            return;
        }
        let thread = self.threads.iter().rposition(|known| known.id() == origin.thread.id());
        let thread = thread.unwrap_or_else(|| {
            self.threads.push(origin.thread.clone());
            self.threads.len() - 1
        });
        let since_zero = |instant: Instant| instant.saturating_duration_since(zero);
        let queued = [origin.start, run.queued.map_or(origin.start, |(_, by)| by)];
        self.profile.activities.push(Activity {
            kind: label.kind,
            name,
            device: label.device.clone(),
            location: label.line,
            bytes: label.bytes,
            start: since_zero(run.start),
            duration,
            thread,
            stream: run.queued.and_then(|(queue, _)| self.queues.iter().position(|&known| known == queue)),
            size: label.size,
            queued: queued.map(|instant| since_zero(instant).as_nanos() as u64),
        });
    }
}
