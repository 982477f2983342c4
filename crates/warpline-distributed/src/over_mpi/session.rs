//! MPI's life in the process: initialising it, calling it, and finalising it at exit without ever hanging.
//!
//! `MPI_Init` and `MPI_Finalize` wait for all ranks, with no limit, and belong on one thread. So they get a thread of
//! their own, and others wait for that as long as they choose. In between it counts, a few times a second, the ranks
//! that want to exit. So one that is done can tell a rank that is still at work, which it waits for, from one that is gone.

use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use mpi::environment::{Threading, is_finalized, is_initialized};
use mpi::ffi;
use warpline_process::Shared;
use warpline_runtime::backend::error;
use warpline_runtime::{ErrorKind, Result};

use super::link::Link;
use crate::health::{Patience, lock};

const BETWEEN_COUNTS: Duration = Duration::from_millis(250);
/// How long the process waits at exit if it has failed, or one of its groups is broken.
const AFTER_FAILURE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Unused,
    Starting,
    Running,
    Exiting,
    Ended,
}

struct Session {
    stage: Stage,
    /// How many counts all ranks have taken part in.
    counts: u64,
    links: Vec<Arc<Link>>,
}

static SESSION: Shared<Mutex<Session>> =
    Shared::new(|| Mutex::new(Session { stage: Stage::Unused, counts: 0, links: Vec::new() }));
/// The process that initialised MPI, which a fork of it is not.
static OWNER: Shared<AtomicU32> = Shared::new(AtomicU32::default);
static CHANGED: Shared<Condvar> = Shared::new(Condvar::new);
/// Held during each call, since a program's own initialisation may allow only one at a time.
static CALLING: Shared<Mutex<()>> = Shared::new(Mutex::default);

fn advance(stage: Stage) {
    let mut session = lock(&SESSION);
    session.stage = session.stage.max(stage);
    CHANGED.notify_all();
}

/// The session once it has reached a stage, or after so long.
fn wait_for(stage: Stage, limit: Duration) -> MutexGuard<'static, Session> {
    let waited = CHANGED.wait_timeout_while(lock(&SESSION), limit, |session| session.stage < stage);
    waited.unwrap_or_else(PoisonError::into_inner).0
}

pub fn is_running() -> bool {
    is_initialized() && !is_finalized()
}

/// The communicator of all ranks, of which the launcher has said that there are so many.
pub fn world(limit: Duration, launched: Option<usize>) -> Result<ffi::MPI_Comm> {
    start(limit)?;
    // SAFETY: it is a constant.
    let (world, mut size) = (unsafe { ffi::RSMPI_COMM_WORLD }, 0);
    // SAFETY: the output is valid.
    call("MPI_Comm_size", || unsafe { ffi::MPI_Comm_size(world, &mut size) })?;
    let Some(launched) = launched.filter(|&launched| launched != size as usize) else { return Ok(world) };
    let why = "the launcher belongs to another MPI than the one that this program was built with";
    let help = "use the mpirun of the same installation as `mpicc`, or with srun, the `--mpi=` that it was built for";
    let headline = format!("{launched} ranks were started, but MPI sees {size}");
    Err(error(ErrorKind::Distributed, headline, &[("why", why), ("help", help)]))
}

fn start(limit: Duration) -> Result<()> {
    let mut session = lock(&SESSION);
    if session.stage == Stage::Unused {
        if is_initialized() {
            return Ok(());
        }
        std::thread::Builder::new().name("warpline-mpi".into()).spawn(serve).map_err(|cause| {
            error(ErrorKind::Unavailable, format!("MPI's thread cannot be started: {cause}"), &[])
        })?;
        session.stage = Stage::Starting;
    }
    drop(session);
    if wait_for(Stage::Running, limit).stage >= Stage::Running {
        return Ok(());
    }
    let why = "`MPI_Init` waits for all ranks, and one has died or has not come to `Group::join`";
    let help = "join on every rank, before any long work; or raise the timeout or WARPLINE_GROUP_TIMEOUT";
    Err(error(
        ErrorKind::Distributed,
        format!("MPI did not start within {limit:?}"),
        &[("why", why), ("help", help)],
    ))
}

/// Makes a call that does not wait, if MPI can take one from this thread.
pub fn call(name: &str, function: impl FnOnce() -> c_int) -> Result<()> {
    let _alone = lock(&CALLING);
    admit()?;
    let status = function();
    if status == 0 {
        return Ok(());
    }
    let (mut text, mut len) = ([0u8; 4096], 0);
    // SAFETY: the buffer is longer than any MPI's `MPI_MAX_ERROR_STRING`.
    unsafe { ffi::MPI_Error_string(status, text.as_mut_ptr().cast::<c_char>(), &mut len) };
    let headline = format!("{name} failed: {}", String::from_utf8_lossy(&text[..len as usize]));
    Err(error(ErrorKind::Distributed, headline, &[("help", crate::health::READ_THE_LOG)]))
}

fn admit() -> Result<()> {
    let refuse = |headline, help| Err(error(ErrorKind::Distributed, headline, &[("help", help)]));
    if !is_running() {
        return refuse(
            "MPI has been finalised",
            "keep the program's `Universe` for as long as a group is in use",
        );
    }
    let mut is_main = 1;
    if mpi::environment::threading_support() < Threading::Serialized {
        // SAFETY: the output is valid, and any thread may ask.
        unsafe { ffi::MPI_Is_thread_main(&mut is_main) };
    }
    if is_main == 0 {
        let help = "use the group on that thread, or initialise MPI with `Threading::Multiple`";
        return refuse("MPI was initialised for use by one thread, and this is another", help);
    }
    Ok(())
}

/// Notes a group, for the exit.
pub fn register(link: &Arc<Link>) {
    lock(&SESSION).links.push(link.clone());
}

fn serve() {
    let Some((universe, _)) = mpi::initialize_with_threading(Threading::Multiple) else {
        return advance(Stage::Ended);
    };
    // SAFETY: these are constants and a valid output. No other thread uses MPI yet.
    let all = unsafe {
        let mut all = ffi::RSMPI_COMM_NULL;
        ffi::MPI_Comm_dup(ffi::RSMPI_COMM_WORLD, &mut all);
        ffi::MPI_Comm_set_errhandler(all, ffi::RSMPI_ERRORS_RETURN);
        all
    };
    OWNER.store(std::process::id(), Ordering::Relaxed);
    leave_at_exit();
    advance(Stage::Running);
    if wait_until_all_exit(all).is_ok() {
        let _alone = lock(&CALLING);
        drop(universe);
    } else {
        std::mem::forget(universe);
    }
    advance(Stage::Ended);
}

fn wait_until_all_exit(all: ffi::MPI_Comm) -> Result<()> {
    // A count that is given up may still be written.
    let [own, least] = [0, 0].map(|flag: i32| Box::into_raw(Box::new(flag)));
    loop {
        let is_exiting = wait_for(Stage::Exiting, BETWEEN_COUNTS).stage >= Stage::Exiting;
        // SAFETY: both flags are never freed, and are left alone while a request uses them.
        unsafe {
            own.write(is_exiting.into());
            let (mut request, mut is_done) = (ffi::RSMPI_REQUEST_NULL, 0);
            let (number, minimum) = (ffi::RSMPI_INT32_T, ffi::RSMPI_MIN);
            call("MPI_Iallreduce", || {
                ffi::MPI_Iallreduce(own.cast(), least.cast(), 1, number, minimum, all, &mut request)
            })?;
            while is_done == 0 {
                std::thread::sleep(Duration::from_millis(5));
                call("MPI_Test", || ffi::MPI_Test(&mut request, &mut is_done, ffi::RSMPI_STATUS_IGNORE))?;
            }
            lock(&SESSION).counts += 1;
            if least.read() == 1 {
                return Ok(());
            }
        }
    }
}

/// Only glibc tells a handler the exit status.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn leave_at_exit() {
    use std::ffi::c_void;
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn handler(status: c_int, _: *mut c_void) {
        leave(status != 0);
    }
    // SAFETY: this is glibc's signature.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn leave_at_exit() {
    extern "C" fn handler() {
        leave(false);
    }
    crate::health::at_exit(handler);
}

/// A process that has failed does not wait for ranks that work on, since its launcher is to end them.
fn leave(has_failed: bool) {
    if OWNER.load(Ordering::Relaxed) != std::process::id() {
        return;
    }
    let links = lock(&SESSION).links.clone();
    links.iter().for_each(|link| link.take_leave());
    advance(Stage::Exiting);
    let is_broken = has_failed || links.iter().any(|link| link.health.failure().is_some());
    let longest = links.iter().map(|link| link.health.timeout).fold(AFTER_FAILURE, Duration::max);
    let limit = if is_broken { AFTER_FAILURE } else { longest };
    let (mut patience, mut counts) = (Patience::new(limit), 0);
    while !patience.is_over() {
        let session = wait_for(Stage::Ended, BETWEEN_COUNTS);
        if session.stage == Stage::Ended {
            return;
        }
        if !is_broken && std::mem::replace(&mut counts, session.counts) != counts {
            patience = Patience::new(limit);
        }
    }
    // The thread must stay out of MPI while that is unloaded, unless it is stuck in there.
    let mut patience = Patience::new(BETWEEN_COUNTS);
    while CALLING.try_lock().map(std::mem::forget).is_err() && !patience.is_over() {
        patience.pause();
    }
}
