//! Calls into libraries as work on a device: NVIDIA's on a GPU, and Rust's on the CPU.

use std::sync::Arc;

use smallvec::SmallVec;
use warpline_cuda as cuda;
use warpline_cuda::foreign::{Cause, Handle};

use super::Work;
use crate::memory::{Access, Buffer, Use};
use crate::profile::{self, Detail, Label, Pace};
use crate::stream::{self, Outputs, Watch};
use crate::{Device, Error, Result, graph};

/// One call, and the buffers that it uses.
///
/// It is ordered with the other work on them, as a launch is. If an input comes from a launch that fails, or
/// the call does, what it writes has no value.
///
/// A closure for a GPU gets its stream's [`Handle`], with the context current. If it fails for want of memory,
/// it is called once more with the pool's cache released, so it must bear that: it may update memory in place
/// only in its last call of the library. No closure may use arrays or allocate from the pool.
///
/// # Safety
///
/// Whenever a closure is called, it and what it queues must be sound, touch only the buffers that were named,
/// and write only those given to [`writes`](Self::writes), which the caller alone must own.
#[must_use]
pub struct Call<'a> {
    name: &'a str,
    device: &'a Device,
    buffers: SmallVec<[(&'a Buffer, Access); 6]>,
    /// Those that a profile is to say it moves.
    bytes: usize,
}

/// Memory that a [`Call`] can be given.
pub trait CallOperand {
    /// The buffer that it is in.
    fn buffer(&self) -> &Buffer;

    /// The bytes of it that are the call's data.
    fn data_bytes(&self) -> usize {
        self.buffer().bytes()
    }
}

impl CallOperand for Arc<Buffer> {
    fn buffer(&self) -> &Buffer {
        self
    }
}

impl<T: CallOperand> CallOperand for &T {
    fn buffer(&self) -> &Buffer {
        T::buffer(self)
    }

    fn data_bytes(&self) -> usize {
        T::data_bytes(self)
    }
}

type Queuing<'a> = &'a mut dyn FnMut(&cuda::Stream) -> cuda::Result<()>;
type Preparation = fn(&cuda::Stream) -> cuda::Result<()>;

/// A call that can be made again, on any stream.
pub(crate) struct Repeatable<F: ?Sized = dyn Fn(&cuda::Stream) -> cuda::Result<()> + Send + Sync> {
    /// Creates the handle, which cannot be done while the stream is being captured.
    pub prepare: Preparation,
    pub may_overlap: bool,
    pub queue: F,
}

fn prepare<H: Handle>(stream: &cuda::Stream) -> cuda::Result<()> {
    stream.with_handle(|_: &mut H| Ok(()))
}

impl<'a> Call<'a> {
    /// A call on behalf of the operation of this name.
    pub fn new(name: &'a str, device: &'a Device) -> Self {
        Self { name, device, buffers: SmallVec::new(), bytes: 0 }
    }

    /// Names a buffer that it reads.
    pub fn reads(self, memory: &'a impl CallOperand) -> Self {
        self.with(memory.buffer(), memory.data_bytes(), Access::Read)
    }

    /// Names a buffer that it writes, and may read.
    pub fn writes(self, memory: &'a impl CallOperand) -> Self {
        self.with(memory.buffer(), memory.data_bytes(), Access::Update)
    }

    fn with(mut self, buffer: &'a Buffer, bytes: usize, access: Access) -> Self {
        assert!(buffer.device() == self.device, "`{}` was given memory of another device", self.name);
        self.buffers.push((buffer, access));
        self.bytes = self.bytes.saturating_add(bytes);
        self
    }

    /// Queues or captures work on a GPU. The closure must not wait for the stream.
    ///
    /// # Safety
    ///
    /// See [`Call`].
    pub unsafe fn queue<H: Handle>(
        self,
        call: impl Fn(&mut H, &cuda::Stream) -> cuda::Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let mut queue = move |stream: &cuda::Stream| stream.with_handle(|handle| call(handle, stream));
        if graph::is_capturing(self.device) {
            return self.record(Arc::new(Repeatable {
                prepare: prepare::<H>,
                may_overlap: H::MAY_OVERLAP,
                queue,
            }));
        }
        self.issue(Pace::Queued, &mut queue)
    }

    /// Queues work on a GPU, with a closure that may wait for the stream. It is an error during a capture.
    ///
    /// # Safety
    ///
    /// See [`Call`].
    pub unsafe fn queue_now<H: Handle, R>(
        self,
        mut call: impl FnMut(&mut H, &cuda::Stream) -> cuda::Result<R>,
    ) -> Result<R> {
        let mut answer = None;
        self.refuse_in_capture()?;
        self.issue(Pace::WithHost, &mut |stream| {
            stream.with_handle(|handle| call(handle, stream)).map(|it| answer = Some(it))
        })?;
        Ok(answer.expect("the call has been made"))
    }

    /// Queues nothing on a GPU, but asks `judge`, once the earlier work on the buffers has finished, whether those that it
    /// writes have a value. That must not use the device. It is an error during a capture.
    pub fn judge(self, judge: Arc<dyn Fn() -> Result<()> + Send + Sync>) -> Result<()> {
        self.refuse_in_capture()?;
        let queue = stream::current_queue(self.device, self.device.gpu().expect("the CPU fails at once"))?;
        queue.submit_with(&self.uses(), Outputs::Computed, |_| Ok(Watch::Judge(judge.clone())))
    }

    /// Asks a library for something that queues no work, such as a plan or the size of a workspace.
    pub fn ask<H: Handle, R>(
        device: &Device,
        mut call: impl FnMut(&mut H, &cuda::Stream) -> cuda::Result<R>,
    ) -> Result<R> {
        let mut answer = None;
        ask(device, &mut |stream| {
            stream.with_handle(|handle| call(handle, stream)).map(|it| answer = Some(it))
        })?;
        Ok(answer.expect("the call has been made"))
    }

    /// Runs or captures Rust code on the CPU or the sanitizer.
    ///
    /// # Safety
    ///
    /// See [`Call`].
    pub unsafe fn host(self, work: impl Fn() -> Result<()> + Send + Sync + 'static) -> Result<()> {
        if graph::is_capturing(self.device) {
            self.record_host(Box::new(work))
        } else {
            self.perform(&mut || work())
        }
    }

    /// Runs Rust code on the CPU or the sanitizer. It is an error during a capture.
    ///
    /// # Safety
    ///
    /// See [`Call`].
    pub unsafe fn host_now<R>(self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let (mut work, mut answer) = (Some(work), None);
        self.refuse_in_capture()?;
        self.perform(&mut || work.take().expect("it is called once")().map(|it| answer = Some(it)))?;
        Ok(answer.expect("the call has been made"))
    }

    fn uses(&self) -> SmallVec<[Use<'a>; 6]> {
        self.buffers.iter().map(|&(buffer, access)| (&buffer.lease, access)).collect()
    }

    fn detail(&self) -> Detail {
        Detail { name: Some(self.name.to_owned()), bytes: self.bytes as u64, is_call: true }
    }

    fn label(&self) -> Label {
        let _detail = profile::describe(&|| self.detail());
        Label::described(self.device, self.name, &[])
    }

    fn refuse_in_capture(&self) -> Result<()> {
        match graph::is_capturing(self.device) {
            true => graph::refuse_in_capture(self.device, &format!("`{}`", self.name)),
            false => Ok(()),
        }
    }

    fn record(&self, call: Arc<Repeatable>) -> Result<()> {
        assert!(self.device.is_gpu(), "{} has none of NVIDIA's libraries", self.device);
        let _detail = profile::describe(&|| self.detail());
        graph::record(self.device, &Work::Library(call), &self.uses(), Outputs::Computed);
        Ok(())
    }

    fn issue(&self, pace: Pace, call: Queuing<'_>) -> Result<()> {
        let gpu = self.device.gpu().expect("only a GPU has NVIDIA's libraries");
        let queue = stream::current_queue(self.device, gpu)?;
        queue.submit_with(&self.uses(), Outputs::Computed, |stream| {
            let _span = profile::queued(queue, pace, &|| self.label());
            attempt(self.device, stream, call)
                .map_err(|error| error.note("while", format!("running `{}`", self.name)))?;
            Ok(Watch::Nothing)
        })
    }

    /// What tells the sanitizer that the call has written its outputs.
    fn witness(&self) -> impl Fn() + Send + Sync + use<> {
        assert!(!self.device.is_gpu(), "{} cannot run the host's code", self.device);
        let heap = self.device.heap();
        let written = self.buffers.iter().filter(|&&(_, access)| heap.is_some() && access != Access::Read);
        let written: Vec<_> = written.map(|(buffer, _)| (buffer.address(), buffer.bytes() as u64)).collect();
        move || {
            written.iter().for_each(|&(address, bytes)| _ = heap.inspect(|heap| heap.write(address, bytes)))
        }
    }

    fn record_host(&self, work: Box<dyn Fn() -> Result<()> + Send + Sync>) -> Result<()> {
        let witness = self.witness();
        let work = Work::Native(Arc::new(move || work().map(|()| witness())));
        let _detail = profile::describe(&|| self.detail());
        graph::record(self.device, &work, &self.uses(), Outputs::Computed);
        Ok(())
    }

    fn perform(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let witness = self.witness();
        let work = &mut || {
            let _span = profile::span(&|| self.label());
            work()
        };
        self.device.run_between_replays(&self.uses(), Outputs::Computed, work).map(|()| witness())
    }
}

fn ask(device: &Device, call: Queuing<'_>) -> Result<()> {
    device.check()?;
    let gpu = device.gpu().expect("only a GPU has NVIDIA's libraries");
    let stream = stream::current_queue(device, gpu)?.raw()?;
    let _span = profile::planning(device);
    // A failure inside a library is often for want of memory too, and nothing is lost by asking again.
    attempt(device, stream, &mut |stream| match call(stream) {
        Err(error) if error.cause() == Some(Cause::Internal) && device.pool().release(0) > 0 => call(stream),
        outcome => outcome,
    })
}

fn attempt(device: &Device, stream: &cuda::Stream, call: Queuing<'_>) -> Result<()> {
    let outcome = device.with_room(|| call(stream));
    // A library has no status for a fault that has stopped the GPU, but the driver has.
    outcome.map_err(|error| {
        Error::driver(stream.is_done().err().filter(cuda::Error::is_sticky).unwrap_or(error))
    })
}
