//! Feeds a driver's stream, with a second thread's help while launches come in a burst.
//!
//! The driver takes 3 to 4 µs of the calling thread for a launch, which is more than a small kernel runs.
//! So once launches have come back to back for a while, they go to a backlog, and a helper thread makes
//! the driver's calls while the program prepares its next launch. Any other use of the stream first waits
//! for the backlog and ends the burst, so the stream's order is always that of the program.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use warpline_cuda::{self as cuda, Function, LaunchConfig};

use crate::lock::Lock;

/// So many launches in a row make a burst, unless they average more than [`LONGEST_GAP`] apart.
const BURST: u32 = 32;

/// The helper spins this long for the next launch, and then sleeps until another burst.
const LONGEST_GAP: Duration = Duration::from_micros(30);

const LONGEST_BACKLOG: u64 = 64;

/// A GPU's helper thread, which starts with the first burst and serves one stream at a time.
#[derive(Default)]
pub(super) struct Helper(OnceLock<Option<SyncSender<&'static Feeder>>>);

impl Helper {
    /// Has the thread serve this feeder, if it is free. `on_start` is called before there first is one.
    fn call(&self, feeder: &'static Feeder, on_start: impl FnOnce()) {
        let start = || {
            thread::available_parallelism().ok().filter(|cores| cores.get() > 1)?;
            on_start();
            let (sender, calls) = mpsc::sync_channel(0);
            let serve = move || calls.into_iter().for_each(Feeder::serve);
            thread::Builder::new().name("warpline-launch".into()).spawn(serve).ok().map(|_| sender)
        };
        if let Some(sender) = self.0.get_or_init(start) {
            let _ = sender.try_send(feeder);
        }
    }
}

#[derive(Default)]
struct Launches {
    /// Each with the number of its words.
    calls: Vec<(&'static Function, LaunchConfig, usize)>,
    words: Vec<u64>,
}

#[derive(Default)]
struct Backlog {
    launches: Launches,
    /// Whether the helper takes new launches.
    is_served: bool,
    /// How many launches in a row the helper did not take, and when the first was.
    streak: Option<(u32, Instant)>,
}

/// A count that one thread writes and another spins on, in a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Count(AtomicU64);

pub(super) struct Feeder {
    stream: cuda::Stream,
    longest_gap: Duration,
    backlog: Lock<Backlog>,
    /// How many launches have entered the backlog, and how many of them have reached the driver.
    accepted: Count,
    issued: Count,
    /// Why a launch from the backlog did not start. What follows it on the stream has no meaning.
    failure: OnceLock<cuda::Error>,
}

impl Feeder {
    pub fn new(stream: cuda::Stream) -> Self {
        let (backlog, accepted, issued, failure) = Default::default();
        Self { stream, longest_gap: LONGEST_GAP, backlog, accepted, issued, failure }
    }

    /// The stream, once the driver has every launch that was accepted.
    pub fn stream(&self) -> cuda::Result<&cuda::Stream> {
        self.stream.context().check()?;
        let mut backlog = self.backlog.lock();
        (backlog.is_served, backlog.streak) = (false, None);
        drop(backlog);
        self.wait_for_backlog(0).map(|()| &self.stream)
    }

    /// Launches a kernel, now or soon. Calls to this must not overlap.
    ///
    /// # Safety
    ///
    /// As for [`Function::launch`]. The driver must have no reason to refuse this launch but a lost device.
    pub unsafe fn launch(
        &'static self,
        (function, config, words): (&'static Function, LaunchConfig, &[u64]),
        helper: &Helper,
        on_start: impl FnOnce(),
    ) -> cuda::Result<()> {
        let mut backlog = self.backlog.lock();
        if backlog.is_served {
            backlog.launches.calls.push((function, config, words.len()));
            backlog.launches.words.extend_from_slice(words);
            let accepted = self.accepted.0.load(Ordering::Relaxed) + 1;
            self.accepted.0.store(accepted, Ordering::Release);
            drop(backlog);
            // Looking at the helper's count costs a cache miss, so not every time.
            return if accepted.is_multiple_of(8) { self.wait_for_backlog(LONGEST_BACKLOG) } else { Ok(()) };
        }
        let (count, start) = backlog.streak.get_or_insert_with(|| (0, Instant::now()));
        *count += 1;
        let is_burst = *count == BURST && start.elapsed() < BURST * self.longest_gap;
        backlog.streak.take_if(|(count, _)| *count == BURST);
        drop(backlog);
        self.wait_for_backlog(0)?;
        // SAFETY: the contract is the caller's.
        unsafe { function.launch(&self.stream, &config, words)? };
        if is_burst {
            helper.call(self, on_start);
        }
        Ok(())
    }

    /// Waits until at most so many of the launches so far have yet to reach the driver.
    fn wait_for_backlog(&self, length: u64) -> cuda::Result<()> {
        let needed = self.accepted.0.load(Ordering::Acquire).saturating_sub(length);
        let mut rounds = 0_u32;
        while self.issued.0.load(Ordering::Acquire) < needed {
            // The driver blocks the helper for as long as the GPU's own queue is full.
            match rounds {
                ..2_000 => std::hint::spin_loop(),
                2_000..3_000 => thread::yield_now(),
                _ => thread::sleep(Duration::from_micros(100)),
            }
            rounds = rounds.saturating_add(1);
        }
        self.failure.get().map_or(Ok(()), |failure| Err(failure.clone()))
    }

    /// The helper's work, for the length of one burst.
    fn serve(&self) {
        self.backlog.lock().is_served = true;
        let (mut batch, mut issued) = (Launches::default(), self.issued.0.load(Ordering::Relaxed));
        loop {
            let is_empty = || self.accepted.0.load(Ordering::Acquire) == issued;
            let idle_since = is_empty().then(Instant::now);
            while is_empty() && idle_since.is_some_and(|since| since.elapsed() < self.longest_gap) {
                std::hint::spin_loop();
            }
            let mut backlog = self.backlog.lock();
            if backlog.launches.calls.is_empty() {
                backlog.is_served = false;
                return;
            }
            std::mem::swap(&mut batch, &mut backlog.launches);
            drop(backlog);

            let mut rest = batch.words.as_slice();
            for (function, config, count) in batch.calls.drain(..) {
                let words = rest.split_off(..count).expect("each launch has its words");
                // SAFETY: the caller of `launch` vouched for it, and no earlier launch has been left out.
                let launch = || unsafe { function.launch(&self.stream, &config, words) };
                if let Some(Err(error)) = self.failure.get().is_none().then(launch) {
                    self.failure.get_or_init(|| error);
                }
                issued += 1;
                self.issued.0.store(issued, Ordering::Release);
            }
            batch.words.clear();
        }
    }
}

#[cfg(test)]
mod mock {
    use warpline_mock::{Mock, MockDriver};

    use super::*;
    use crate::compile::{Compiled, Optimized};
    use crate::options::Options;

    /// A feeder that takes any run of launches for a burst, and a function that launches a number with it.
    fn open(driver: &MockDriver) -> (&'static Feeder, impl Fn(u64) -> cuda::Result<()>) {
        let device = Options { driver: Some(driver.path().into()), ..Options::default() }.cuda(0).unwrap();
        let text = "kernel function0 \"idle\"(v0: i64) {\nreturn\n}";
        let function =
            Compiled::uncached(&device, Optimized::from_text(text)).unwrap().routine_function().unwrap();
        let stream = cuda::Stream::new(&device.gpu().unwrap().context).unwrap();
        let feeder =
            &*Box::leak(Box::new(Feeder { longest_gap: Duration::from_millis(200), ..Feeder::new(stream) }));
        let (helper, config) =
            (Helper::default(), LaunchConfig { grid: [1; 3], block: [1; 3], shared_bytes: 0 });
        // SAFETY: the kernel touches no memory.
        (feeder, move |number| unsafe { feeder.launch((function, config, &[number]), &helper, || ()) })
    }

    fn has_one_core() -> bool {
        let has_one = thread::available_parallelism().map_or(true, |cores| cores.get() == 1);
        has_one.then(|| eprintln!("skipped: there is no helper on one core")).is_some()
    }

    #[test]
    fn the_driver_gets_a_burst_in_order_and_before_what_follows() {
        let driver = Mock::new().build();
        let (feeder, launch) = open(&driver);
        let (before, mut expected) = (driver.calls().len(), Vec::new());
        while feeder.accepted.0.load(Ordering::Relaxed) < 1000 && !has_one_core() {
            for _ in 0..300 {
                launch(expected.len() as u64).unwrap();
                expected.push(format!("[{}]", expected.len()));
            }
            feeder.stream().unwrap().synchronize().unwrap();
            expected.push("cuStreamSynchronize".into());
        }
        let calls = driver.calls().into_iter().skip(before).filter(|call| !call.name.contains("Current"));
        let brief = |call: warpline_mock::Call| {
            call.detail.rsplit_once(' ').map_or(call.name, |(_, last)| last.into())
        };
        assert_eq!(calls.map(brief).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn nothing_runs_after_a_launch_that_the_helper_could_not_start() {
        let driver = Mock::new().fail_at("cuLaunchKernel", 10, 701).build();
        let (feeder, launch) = open(&driver);
        feeder.backlog.lock().is_served = true;
        (0..20).try_for_each(&launch).unwrap();
        feeder.serve();
        assert_eq!(driver.count("cuLaunchKernel"), 9, "the mock logs only the calls that it carries out");
        for error in [feeder.stream().unwrap_err(), launch(0).unwrap_err()] {
            assert!(error.to_string().contains("701"), "{error}");
        }
    }
}
