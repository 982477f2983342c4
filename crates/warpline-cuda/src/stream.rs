//! Streams, which order work on a GPU, and events, which mark a point in one.

use std::ffi::{c_uint, c_void};
use std::ops::RangeInclusive;
use std::ptr::{NonNull, null_mut};
use std::time::Duration;

use crate::api::{CU_EVENT_DEFAULT, CU_EVENT_DISABLE_TIMING, CU_STREAM_NON_BLOCKING, Handle};
use crate::foreign::Handles;
use crate::{Context, Error, Result, Status};

/// A queue of work that never waits for CUDA's legacy default stream. Dropping it does not wait: the
/// work that is queued still runs.
#[derive(Debug)]
pub struct Stream {
    context: Context,
    handle: Handle,
    pub(crate) handles: Handles,
    is_borrowed: bool,
}

impl Stream {
    /// A stream of the default priority, 0.
    pub fn new(context: &Context) -> Result<Self> {
        Self::with_priority(context, 0)
    }

    /// A stream whose priority is clamped to [`Stream::priority_range`]. Lower numbers run first.
    pub fn with_priority(context: &Context, priority: i32) -> Result<Self> {
        let mut raw = null_mut();
        // SAFETY: the output is valid.
        context.call(|api| unsafe {
            api.cuStreamCreateWithPriority(&mut raw, CU_STREAM_NON_BLOCKING, priority)
        })?;
        let handle = Handle::new(raw, "cuStreamCreateWithPriority")?;
        Ok(Self { context: context.clone(), handle, handles: Handles::default(), is_borrowed: false })
    }

    /// Other code's stream, which is not destroyed on drop.
    ///
    /// # Safety
    /// The handle must be a stream whenever this is used.
    pub unsafe fn borrowed(context: &Context, raw: NonNull<c_void>) -> Self {
        Self {
            context: context.clone(),
            handle: Handle::borrowed(raw),
            handles: Handles::default(),
            is_borrowed: true,
        }
    }

    /// The priorities that the GPU has, from the most urgent to the least, such as `-5..=0`.
    pub fn priority_range(context: &Context) -> Result<RangeInclusive<i32>> {
        let (mut least, mut greatest) = (0, 0);
        // SAFETY: the outputs are valid.
        context.call(|api| unsafe { api.cuCtxGetStreamPriorityRange(&mut least, &mut greatest) })?;
        if greatest > least {
            return Err(Error::nonsense("cuCtxGetStreamPriorityRange", "an empty range"));
        }
        Ok(greatest..=least)
    }

    /// The priority that it was given.
    pub fn priority(&self) -> Result<i32> {
        let mut priority = 0;
        // SAFETY: the stream is alive and the output valid.
        self.context.call(|api| unsafe { api.cuStreamGetPriority(self.raw(), &mut priority) })?;
        Ok(priority)
    }

    /// The context that it belongs to.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The `CUstream`.
    #[inline]
    pub fn raw(&self) -> *mut c_void {
        self.handle.raw()
    }

    /// Waits for everything queued so far.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.context.call(|api| unsafe { api.cuStreamSynchronize(self.raw()) })
    }

    /// Whether everything queued so far has finished.
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the stream is alive.
        self.context.attempt(&[Status::NOT_READY], |api| unsafe { api.cuStreamQuery(self.raw()) })
    }

    /// Holds back later work until the point that `event` marks now, which may be on another GPU.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: both are alive.
        self.context.call(|api| unsafe { api.cuStreamWaitEvent(self.raw(), event.raw(), 0) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.release_handles();
        if !self.is_borrowed {
            // SAFETY: this is the handle's last use.
            self.context.release(|api| unsafe { api.cuStreamDestroy(self.raw()) });
        }
    }
}

/// A point in a stream. One that was never recorded counts as reached.
#[derive(Debug)]
pub struct Event {
    context: Context,
    handle: Handle,
}

impl Event {
    /// An event for ordering only, which is the cheaper kind.
    pub fn new(context: &Context) -> Result<Self> {
        Self::with_flags(context, CU_EVENT_DISABLE_TIMING)
    }

    /// An event that also notes when it is reached.
    pub fn with_timing(context: &Context) -> Result<Self> {
        Self::with_flags(context, CU_EVENT_DEFAULT)
    }

    fn with_flags(context: &Context, flags: c_uint) -> Result<Self> {
        let mut raw = null_mut();
        // SAFETY: the output is valid.
        context.call(|api| unsafe { api.cuEventCreate(&mut raw, flags) })?;
        Ok(Self { context: context.clone(), handle: Handle::new(raw, "cuEventCreate")? })
    }

    /// The `CUevent`.
    #[inline]
    pub fn raw(&self) -> *mut c_void {
        self.handle.raw()
    }

    /// Moves the event to the present end of `stream`, which must be on the same GPU.
    pub fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both are alive.
        self.context.call(|api| unsafe { api.cuEventRecord(self.raw(), stream.raw()) })
    }

    /// Waits until it is reached.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is alive.
        self.context.call(|api| unsafe { api.cuEventSynchronize(self.raw()) })
    }

    /// Whether it has been reached.
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        self.context.attempt(&[Status::NOT_READY], |api| unsafe { api.cuEventQuery(self.raw()) })
    }

    /// The time from `start` to this event, or zero if this one came first. Both must have timing,
    /// and have been reached.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        let mut milliseconds = 0.0;
        self.context
            // SAFETY: both are alive, and the output is valid.
            .call(|api| unsafe { api.cuEventElapsedTime(&mut milliseconds, start.raw(), self.raw()) })?;
        let seconds = if milliseconds < 0.0 { 0.0 } else { f64::from(milliseconds) / 1e3 };
        Duration::try_from_secs_f64(seconds)
            .map_err(|_| Error::nonsense("cuEventElapsedTime", format_args!("{milliseconds} ms")))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is the handle's last use.
        self.context.release(|api| unsafe { api.cuEventDestroy(self.raw()) });
    }
}
