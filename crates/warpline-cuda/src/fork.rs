//! Notices that this process is a fork of one that had started the driver, at the cost of one load.

use std::sync::atomic::{AtomicBool, Ordering};

use warpline_process::Shared;

use crate::{Error, ErrorKind, Result};

static FORKED: Shared<AtomicBool> = Shared::new(AtomicBool::default);

/// From now on, marks each forked child. Call it before the driver starts.
pub(crate) fn watch() {
    #[cfg(unix)]
    {
        type Handler = Option<extern "C" fn()>;
        unsafe extern "C" {
            fn pthread_atfork(prepare: Handler, parent: Handler, child: Handler) -> std::ffi::c_int;
        }
        extern "C" fn mark_child() {
            FORKED.store(true, Ordering::Relaxed);
        }
        static REGISTERED: std::sync::Once = std::sync::Once::new();
        REGISTERED.call_once(|| {
            // Its first use allocates, which the handler must not.
            FORKED.load(Ordering::Relaxed);
            // SAFETY: the handler only stores to an atomic, which is async-signal-safe.
            unsafe { pthread_atfork(None, None, Some(mark_child)) };
        });
    }
}

/// Fails in a forked child, where a call into the driver may hang or harm the parent.
#[inline]
pub(crate) fn check() -> Result<()> {
    if FORKED.load(Ordering::Relaxed) { Err(forked()) } else { Ok(()) }
}

#[cold]
fn forked() -> Error {
    Error::new(ErrorKind::Forked, "the GPU cannot be used in a process forked after the driver had started")
        .note("why", "fork copies the driver's state, but neither its threads nor its link to the GPU")
        .note("help", "start the child with std::process::Command, or fork before the first use of the GPU")
}
