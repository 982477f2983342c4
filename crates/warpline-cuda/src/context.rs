//! A GPU's primary context, and the one way by which every call that needs it is made.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::Arc;

use crate::api::{Api, Handle};
use crate::loading::declare::Outcome;
use crate::{CaptureMode, Device, Error, Result, Status, fork};

/// A reference to a GPU's primary context, the one that NVIDIA's libraries and other frameworks in
/// the process use too. Clones are cheap, and everything made from it holds one.
#[derive(Clone, Debug)]
pub struct Context(Arc<Retained>);

#[derive(Debug)]
struct Retained {
    device: Device,
    handle: Handle,
}

/// Keeps a context current on this thread; see [`Context::enter`].
#[must_use]
pub struct Current<'a> {
    /// Set if another context was current, and is to be so again.
    displaced: Option<&'a Api>,
    same_thread: PhantomData<*const ()>,
}

impl Context {
    /// Starts the GPU's primary context, or shares it if it is running.
    pub fn new(device: Device) -> Result<Self> {
        fork::check()?;
        device.health.check()?;
        let mut raw = null_mut();
        // SAFETY: the output is valid.
        (device.driver.call(|api| unsafe { api.cuDevicePrimaryCtxRetain(&mut raw, device.handle) }))
            .map_err(|error| error.detail("while", || format!("opening GPU {}", device.ordinal)))?;
        Ok(Self(Arc::new(Retained { device, handle: Handle::new(raw, "cuDevicePrimaryCtxRetain")? })))
    }

    /// The GPU.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The `CUcontext`.
    #[inline]
    pub fn raw(&self) -> *mut c_void {
        self.0.handle.raw()
    }

    /// Fails after a sticky error or a fork, as every call would. It does not ask the driver.
    #[inline]
    pub fn check(&self) -> Result<()> {
        fork::check()?;
        self.device().health.check()
    }

    /// Makes the context current, for a call into foreign code. This crate's own calls do it themselves.
    ///
    /// The driver is asked which context is current each time, since other code may have changed it.
    /// If that is another one, dropping the guard brings it back. If there is none, only the first GPU's stays:
    /// the CUDA runtime takes the current context for the thread's choice of GPU, which is the first by default.
    #[inline]
    pub fn enter(&self) -> Result<Current<'_>> {
        self.check()?;
        self.make_current()
    }

    /// Waits for all the work on the GPU. It fails if any stream is being captured, on any thread,
    /// and spoils that capture.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: it takes no arguments.
        self.call(|api| unsafe { api.cuCtxSynchronize() })
    }

    /// Waits for CUDA's legacy default stream, where a library may have left work that our streams do not wait for.
    pub fn synchronize_default_stream(&self) -> Result<()> {
        // SAFETY: null names that stream of the current context.
        self.call(|api| unsafe { api.cuStreamSynchronize(std::ptr::null_mut()) })
    }

    #[inline]
    fn api(&self) -> &'static Api {
        &self.device().driver.api
    }

    fn make_current(&self) -> Result<Current<'_>> {
        let api = self.api();
        let mut current = null_mut();
        // SAFETY: the output is valid.
        self.judge(unsafe { api.cuCtxGetCurrent(&mut current) })?;
        let mut displaced = None;
        if current.is_null() && self.device().ordinal == 0 {
            // SAFETY: `self` keeps the context alive.
            self.judge(unsafe { api.cuCtxSetCurrent(self.raw()) })?;
        } else if current != self.raw() {
            // SAFETY: `self` keeps the context alive.
            self.judge(unsafe { api.cuCtxPushCurrent(self.raw()) })?;
            displaced = Some(api);
        }
        Ok(Current { displaced, same_thread: PhantomData })
    }

    #[inline]
    fn judge(&self, outcome: Outcome) -> Result<()> {
        if outcome.status == Some(0) { Ok(()) } else { Err(self.failure(outcome)) }
    }

    #[cold]
    fn failure(&self, outcome: Outcome) -> Error {
        let device = self.device();
        device.health.observe(device.driver.failure(outcome))
    }

    /// Makes a call with the context current.
    pub(crate) fn call(&self, mut call: impl FnMut(&Api) -> Outcome) -> Result<()> {
        self.call_with(&mut call)
    }

    fn call_with(&self, call: &mut dyn FnMut(&Api) -> Outcome) -> Result<()> {
        let _current = self.enter()?;
        self.judge(call(self.api()))
    }

    /// Like [`call`](Self::call), but gives `false` for a status in `refusals`, and builds no error.
    pub(crate) fn attempt(&self, refusals: &[Status], call: impl FnOnce(&Api) -> Outcome) -> Result<bool> {
        let _current = self.enter()?;
        let outcome = call(self.api());
        if outcome.status.is_some_and(|code| refusals.contains(&Status(code))) {
            return Ok(false);
        }
        self.judge(outcome).map(|()| true)
    }

    /// Makes a call that queues no work, and so need not be forbidden while this thread captures.
    pub(crate) fn call_beside_capture(&self, mut call: impl FnMut(&Api) -> Outcome) -> Result<()> {
        self.call(|api| relaxed(api, &mut call))
    }

    /// Frees something, for a `Drop`. A failure has nowhere to go, but a sticky one is remembered.
    pub(crate) fn release(&self, mut call: impl FnMut(&Api) -> Outcome) {
        self.release_with(&mut call);
    }

    fn release_with(&self, call: &mut dyn FnMut(&Api) -> Outcome) {
        if let Ok(_current) = fork::check().and_then(|()| self.make_current()) {
            let _ = self.judge(relaxed(self.api(), call));
        }
    }
}

/// Lifts the ban that a thread's own capture puts on calls such as `cuMemAlloc`.
fn relaxed(api: &Api, call: &mut dyn FnMut(&Api) -> Outcome) -> Outcome {
    let mut mode = CaptureMode::Relaxed as _;
    // SAFETY: the argument is valid to read and write.
    let exchanged = unsafe { api.cuThreadExchangeStreamCaptureMode(&mut mode) }.status == Some(0);
    let outcome = call(api);
    if exchanged {
        // SAFETY: as above.
        let _ = unsafe { api.cuThreadExchangeStreamCaptureMode(&mut mode) };
    }
    outcome
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        self.device() == other.device()
    }
}

impl Eq for Context {}

impl Drop for Retained {
    fn drop(&mut self) {
        // SAFETY: this balances the retain in `Context::new`, and nothing made from it is left.
        let _ = self.device.driver.call(|api| unsafe { api.cuDevicePrimaryCtxRelease(self.device.handle) });
    }
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        if let Some(api) = self.displaced
            && fork::check().is_ok()
        {
            // SAFETY: the output is valid, and this balances a push on the same thread.
            let _ = unsafe { api.cuCtxPopCurrent(&mut null_mut()) };
        }
    }
}
