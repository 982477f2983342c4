//! Gives nodes their values, and finds out whether a value may be written in place.

use std::sync::atomic::{Ordering, fence};
use std::sync::{Arc, PoisonError};

use warpline_lang::program::Program;
use warpline_runtime::backend::{Attachment, Buffer, current_capture, error, without_capture};
use warpline_runtime::{ErrorKind, Result};

use super::{Handle, Locked, Scheduler, Shared};
use crate::fusion::{Fused, Purpose};
use crate::graph::{Graph, NodeId, Operation, State, Stored};
use crate::layout::Layout;
use crate::strategy::Machine;

/// Marks a node as running for as long as it lives, so that a panic leaves no other thread waiting.
struct Running<'a>(&'a Handle);

impl Running<'_> {
    fn stop(&self) -> Locked {
        let mut locked = self.0.scheduler.lock();
        locked.shared.graph[self.0.id()].is_running = false;
        if locked.shared.waiting_threads > 0 {
            self.0.scheduler.stopped.notify_all();
        }
        locked
    }

    fn finish(self) -> Locked {
        std::mem::ManuallyDrop::new(self).stop()
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Handle {
    /// Takes the lock at a time when no thread is computing this node.
    #[inline]
    pub(super) fn when_stopped(&self) -> Locked {
        let mut locked = self.scheduler.lock();
        while locked.shared.graph[self.id()].is_running {
            locked.shared.waiting_threads += 1;
            locked.shared =
                self.scheduler.stopped.wait(locked.shared).unwrap_or_else(PoisonError::into_inner);
            locked.shared.waiting_threads -= 1;
        }
        locked
    }

    /// Starts the kernels that compute the value, and gives the lock with the node ready.
    pub(super) fn evaluate(&self) -> Result<Locked> {
        let (id, capture) = (self.id(), current_capture(self.device()));
        loop {
            let mut locked = self.when_stopped();
            let Shared { graph, fuser, .. } = &mut *locked.shared;
            match &graph[id].state {
                State::Pending(_) => {}
                State::Failed(error) => return Err(error.clone()),
                _ => return Ok(locked),
            }
            if graph[id].is_outside(capture) {
                drop(locked);
                return without_capture(|| self.evaluate());
            }
            if let Some(stored) = view_in_place(graph, id) {
                graph.settle(id, State::Ready(stored), &mut locked.discarded);
                return Ok(locked);
            }
            let mut fused = Fused::default();
            let needs =
                match fuser.plan(graph, id, self.scheduler.machine, Purpose::Run { capture }, &mut fused) {
                    Ok(()) => {
                        graph[id].is_running = true;
                        drop(locked);
                        return self.run(&mut fused);
                    }
                    Err(obstacle) => self.scheduler.handles(graph, obstacle.needs()?),
                };
            drop(locked);
            // Its references to the inputs' memory would keep that from being reused.
            drop(fused);
            needs.into_iter().try_for_each(|input| input.evaluate().map(drop))?;
        }
    }

    fn run(&self, fused: &mut Fused) -> Result<Locked> {
        let running = Running(self);
        let remember = |structure, kernel| self.scheduler.shared().fuser.remember(structure, kernel);
        let computed = fused.run(self.device(), remember);
        let mut locked = running.finish();
        let Locked { shared, discarded } = &mut locked;
        match computed {
            Ok(buffer) => {
                shared.graph.settle(self.id(), State::Ready(Stored { buffer, layout: None }), discarded)
            }
            Err(error) => {
                // The kernel may have overwritten an input, so it cannot be tried again.
                if error.kind() == ErrorKind::Panic {
                    shared.graph.settle(self.id(), State::Failed(error.clone()), discarded);
                }
                return Err(error);
            }
        }
        Ok(locked)
    }

    /// The value's memory, with the kernels that fill it started.
    pub fn stored(&self) -> Result<Stored> {
        match &self.evaluate()?.shared.graph[self.id()].state {
            State::Ready(stored) => Ok(stored.clone()),
            _ => unreachable!("the node has been evaluated"),
        }
    }

    /// Runs work that stands in for this value, outside any capture that began after the value was made.
    pub fn in_its_capture<R>(&self, work: impl FnOnce() -> R) -> R {
        let is_outside = self.scheduler.shared().graph[self.id()].is_outside(current_capture(self.device()));
        if is_outside { without_capture(work) } else { work() }
    }

    /// The value's memory, if this handle is the only way to it, which makes it safe to write.
    /// Operations that are waiting to read it are run first, unless copying it would be cheaper.
    pub fn claim(&self) -> Result<Option<Stored>> {
        let (id, mut locked) = (self.id(), self.evaluate()?);
        let graph = &mut locked.shared.graph;
        if graph[id].handles == 1 && graph[id].uses > 0 {
            let readers = graph.named_readers(id);
            let bytes = readers.iter().fold(0, |bytes, &reader| graph[reader].bytes().saturating_add(bytes));
            // A CUDA graph would go on using the memory that a copy left behind.
            let is_captured = matches!(&graph[id].state, State::Ready(stored) if stored.buffer.is_captured());
            if is_captured || bytes / 2 <= graph[id].bytes() {
                let readers = self.scheduler.handles(graph, readers);
                drop(locked);
                // A reader that fails keeps its error, or stays pending and so forces a copy.
                readers.into_iter().for_each(|reader| drop(reader.evaluate()));
                locked = self.scheduler.lock();
            }
        }
        let node = &locked.shared.graph[id];
        let State::Ready(stored) = &node.state else { unreachable!("the node has been evaluated") };
        let is_sole = (node.handles, node.uses, Arc::strong_count(&stored.buffer)) == (1, 0, 1);
        // What the buffer's other owners did comes before the write.
        fence(Ordering::Acquire);
        Ok((is_sole && stored.is_contiguous()).then(|| stored.clone()))
    }

    /// The kernels that a GPU would run to evaluate the node, in order. Nothing is evaluated.
    pub fn programs(&self) -> Result<Vec<Program>> {
        fn gather(
            shared: &mut Shared,
            id: NodeId,
            done: &mut Vec<NodeId>,
            kernels: &mut Vec<Fused>,
        ) -> Result<()> {
            while shared.graph[id].is_pending() && !done.contains(&id) {
                let (mut fused, purpose) = (Fused::default(), Purpose::Show { done });
                match shared.fuser.plan(&mut shared.graph, id, Machine::ANY_GPU, purpose, &mut fused) {
                    Ok(()) => {
                        done.push(id);
                        kernels.push(fused);
                    }
                    Err(obstacle) => {
                        obstacle
                            .needs()?
                            .into_iter()
                            .try_for_each(|input| gather(shared, input, done, kernels))?;
                    }
                }
            }
            Ok(())
        }
        let mut kernels = Vec::new();
        gather(&mut self.scheduler.shared(), self.id(), &mut Vec::new(), &mut kernels)?;
        let programs = kernels.iter().filter_map(Fused::program);
        programs
            .map(|program| program.map_err(|refusal| error(ErrorKind::Unsupported, refusal.reason, &[])))
            .collect()
    }
}

impl Scheduler {
    fn handles(&'static self, graph: &mut Graph, ids: Vec<NodeId>) -> Vec<Handle> {
        ids.into_iter().map(|id| self.handle(graph, id)).collect()
    }
}

impl Attachment for Scheduler {
    fn run_readers(&'static self, is_written: &dyn Fn(&Buffer) -> bool) -> Result<()> {
        let mut shared = self.shared();
        let mut readers = shared.graph.named_dependants(is_written);
        // What a capture left pending was written to follow that capture's work.
        readers.retain(|&reader| shared.graph[reader].capture.is_none());
        let readers = self.handles(&mut shared.graph, readers);
        drop(shared);
        // Any other failure is the reader's own, or says that there is no value to overwrite yet.
        let mut failures = readers.into_iter().filter_map(|reader| reader.evaluate().err());
        failures.find(|error| error.kind() == ErrorKind::OutOfMemory).map_or(Ok(()), Err)
    }
}

/// The memory of a pending view, if that is its input's.
#[inline]
fn view_in_place(graph: &Graph, id: NodeId) -> Option<Stored> {
    let State::Pending(Operation::View(view)) = &graph[id].state else { return None };
    let State::Ready(input) = &graph[graph[id].inputs[0]].state else { return None };
    let layout = Layout { offset: input.offset() + view.offset, ..Layout::clone(view) };
    let layout = (layout.offset > 0 || !layout.is_contiguous()).then(|| Arc::new(layout));
    input.is_contiguous().then(|| Stored { buffer: Arc::clone(&input.buffer), layout })
}
