//! Capturing a stream's work as a graph, and replaying it. All of it needs CUDA 10.1.

use std::ffi::c_uint;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

use crate::api::{Api, CU_STREAM_SET_CAPTURE_DEPENDENCIES, CUgraphNode, Handle};
use crate::loading::declare::{Outcome, enumeration};
use crate::{Context, Result, Stream};

enumeration! {
    /// What the capturing thread may do besides queueing work. In either mode it may allocate, compile,
    /// load and drop through this crate, and other threads may do anything but wait for the whole GPU.
    pub enum CaptureMode {
        /// Calls that a replay would not repeat, such as waiting for another stream, fail and spoil
        /// the capture.
        ThreadLocal = 1 as CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
        /// Such calls go through.
        Relaxed = 2 as CU_STREAM_CAPTURE_MODE_RELAXED,
    }
}

/// A capture in progress. Dropping it discards what was captured, and the stream works as before.
#[must_use]
#[derive(Debug)]
pub struct Capture<'a> {
    stream: &'a Stream,
    same_thread: PhantomData<*const ()>,
}

impl Stream {
    /// From now on, records the work that is queued here instead of running it.
    pub fn begin_capture(&self, mode: CaptureMode) -> Result<Capture<'_>> {
        // SAFETY: the stream is alive, and the mode is one of the enum's.
        self.context().call(|api| unsafe { api.cuStreamBeginCapture(self.raw(), mode as c_uint) })?;
        Ok(Capture { stream: self, same_thread: PhantomData })
    }
}

/// The last nodes of some captured work, which later work can be made to follow.
#[derive(Debug)]
pub struct Frontier<'a>(Vec<CUgraphNode>, PhantomData<&'a ()>);

impl Capture<'_> {
    /// What the next work would follow. It needs CUDA 12.3.
    pub fn frontier(&self) -> Result<Frontier<'_>> {
        let (mut status, mut nodes, mut edges, mut count) = (0, null(), null(), 0);
        // SAFETY: the stream is alive, and each output is valid or optional.
        self.stream.context().call(|api| unsafe {
            let (stream, id, graph) = (self.stream.raw(), null_mut(), null_mut());
            api.cuStreamGetCaptureInfo(stream, &mut status, id, graph, &mut nodes, &mut edges, &mut count)
        })?;
        // SAFETY: the driver's list lasts until the next call on the stream.
        let nodes = if nodes.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(nodes, count) } };
        Ok(Frontier(nodes.to_vec(), PhantomData))
    }

    /// Has the next work follow only these, and run beside the rest. It needs CUDA 12.3.
    ///
    /// # Safety
    /// The frontiers must be this capture's, and nothing that may then run at once may race.
    pub unsafe fn follow(&self, frontiers: &[&Frontier<'_>]) -> Result<()> {
        let mut nodes: Vec<_> = frontiers.iter().flat_map(|frontier| frontier.0.iter().copied()).collect();
        nodes.sort_unstable();
        nodes.dedup();
        let list = if nodes.is_empty() { null_mut() } else { nodes.as_mut_ptr() };
        // SAFETY: the nodes are of the graph that is being captured.
        self.stream.context().call(|api| unsafe {
            let (stream, flags) = (self.stream.raw(), CU_STREAM_SET_CAPTURE_DEPENDENCIES);
            api.cuStreamUpdateCaptureDependencies(stream, list, null(), nodes.len(), flags)
        })
    }

    /// Ends the capture. The stream works as before, even if this fails.
    pub fn finish(self) -> Result<Graph> {
        ManuallyDrop::new(self).end()
    }

    fn end(&self) -> Result<Graph> {
        let (context, mut raw) = (self.stream.context(), null_mut());
        // SAFETY: the stream is alive and the output valid.
        context.call(|api| unsafe { api.cuStreamEndCapture(self.stream.raw(), &mut raw) })?;
        Ok(Graph(Exclusive::new(context, Handle::new(raw, "cuStreamEndCapture")?)))
    }
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

/// Captured work. It holds the addresses of kernels and memory, but does not keep them alive.
#[derive(Debug)]
pub struct Graph(Exclusive);

impl Graph {
    /// Prepares the graph for replay. The result does not depend on this object.
    pub fn instantiate(&self) -> Result<ExecutableGraph> {
        let mut raw = null_mut();
        // SAFETY: the graph is alive and the output valid. The older call's other outputs are optional.
        self.0.call(|api, graph| unsafe {
            match api.cuGraphInstantiateWithFlags(&mut raw, graph.raw(), 0) {
                Outcome { status: None, .. } => {
                    api.cuGraphInstantiate(&mut raw, graph.raw(), null_mut(), null_mut(), 0)
                }
                outcome => outcome,
            }
        })?;
        Ok(ExecutableGraph(Exclusive::new(&self.0.context, Handle::new(raw, "cuGraphInstantiate")?)))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: this is the handle's last use.
        self.0.release(|api, graph| unsafe { api.cuGraphDestroy(graph.raw()) });
    }
}

/// A graph that is ready to replay. Replays that are queued still run if it is dropped.
#[derive(Debug)]
pub struct ExecutableGraph(Exclusive);

impl ExecutableGraph {
    /// Queues a replay on `stream`, which need not be the one that was captured.
    ///
    /// # Safety
    /// What each captured launch, copy and fill required must hold again, until the replay has run.
    pub unsafe fn launch(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both are alive, and the caller vouches for the work.
        self.0.call(|api, graph| unsafe { api.cuGraphLaunch(graph.raw(), stream.raw()) })?;
        self.0.context.device().health.launched_graph();
        Ok(())
    }
}

impl Drop for ExecutableGraph {
    fn drop(&mut self) {
        // SAFETY: this is the handle's last use.
        self.0.release(|api, graph| unsafe { api.cuGraphExecDestroy(graph.raw()) });
    }
}

/// A handle behind a lock: unlike its other objects, the driver does not guard graphs between threads.
#[derive(Debug)]
struct Exclusive {
    context: Context,
    handle: Mutex<Handle>,
}

impl Exclusive {
    fn new(context: &Context, handle: Handle) -> Self {
        Self { context: context.clone(), handle: Mutex::new(handle) }
    }

    fn call(&self, mut call: impl FnMut(&Api, Handle) -> Outcome) -> Result<()> {
        self.context.call(|api| {
            let handle = self.handle.lock().unwrap_or_else(PoisonError::into_inner);
            call(api, *handle)
        })
    }

    fn release(&mut self, mut call: impl FnMut(&Api, Handle) -> Outcome) {
        let handle = *self.handle.get_mut().unwrap_or_else(PoisonError::into_inner);
        self.context.release(|api| call(api, handle));
    }
}
