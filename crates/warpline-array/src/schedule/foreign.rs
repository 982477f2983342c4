//! Writes to memory that another library shares.
//!
//! An array that was imported, or exported for writing, is *bound* to its memory: its node has one handle, and a write
//! through that goes there. Clones and views have nodes of their own, and stay values: before such a write, those that
//! are pending are computed, and those that are stored move to copies.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use warpline_runtime::backend::{Buffer, Stay, current_capture, error};
use warpline_runtime::{ErrorKind, Result};

use super::{Handle, Input, Locked, Scheduler};
use crate::array::{or_panic, shape_error};
use crate::fusion::Purpose;
use crate::graph::{ElementType, Operation, State, Stored};
use crate::layout::Layout;

impl Scheduler {
    /// A value that is bound from the start. Otherwise another thread's write beside it could move it to a copy first.
    pub fn adopt_bound(&'static self, element: ElementType, shape: &[usize], stored: Stored) -> Handle {
        let (capture, graph) = (current_capture(&self.device), &mut self.shared().graph);
        let id = graph.add("", element, shape, State::Ready(stored), &[], capture);
        let handle = self.handle(graph, id);
        graph[id].may_be_bound = true;
        handle
    }
}

impl Handle {
    /// If writes through this handle must reach memory that another library shares, what keeps that so. It must be held
    /// to clear the way for one, or the host could borrow a clone meanwhile.
    pub fn binding(&self) -> Option<Stay> {
        let node = &self.scheduler.shared().graph[self.id()];
        node.stored().filter(|_| node.may_be_bound)?.buffer.stay_foreign()
    }

    /// Binds the value, which is not pending and has no other handle, for as long as its memory is foreign.
    pub fn bind(&self) {
        self.scheduler.shared().graph[self.id()].may_be_bound = true;
    }

    /// Whether the value was bound, and a write to it failed before it began.
    pub fn has_missed_a_write(&self) -> bool {
        self.scheduler.shared().graph[self.id()].has_missed_a_write()
    }

    /// Memory in which other code can read the value. A bound array's clone or view is copied, since it must keep its
    /// elements through that array's writes, and could not move once its address is known.
    pub fn show_to_others(&self) -> Result<Stored> {
        let locked = self.evaluate()?;
        let (graph, node) = (&locked.shared.graph, &locked.shared.graph[self.id()]);
        let stored = node.stored().expect("the node has been evaluated");
        let can_write = |other: &Buffer| !other.is_read_only() && other.overlaps(&stored.buffer);
        let has_writer = || graph.named_values(&can_write).into_iter().any(|other| graph[other].is_bound());
        if !stored.buffer.is_foreign() || node.may_be_bound || !has_writer() {
            return Ok(stored.clone());
        }
        drop(locked);
        self.derived("copy", self.shape(), Operation::Copy, &[]).stored()
    }

    /// Whether all of a bound value's elements can be written.
    pub fn is_writable(&self) -> bool {
        self.place_of(&Layout::contiguous(self.shape())).is_ok()
    }

    /// Clears the way for other code to write a bound value's elements at these positions, and says where the whole is.
    pub fn open_to_others(&self, part: &Layout) -> Result<Stored> {
        self.place_of(part)?;
        self.clear_memory(None)?;
        self.stored()
    }

    /// Clears the way for a kernel to write a bound value's elements at these positions, and says where they are.
    pub fn open_part(&self, part: &Layout, contiguous: bool) -> Result<Stored> {
        let layout = self.place_of(part)?;
        if contiguous && !layout.is_contiguous() {
            let headline = format!(
                "another library's elements of shape {:?} and strides {:?} are no slice, since they are not adjacent",
                layout.shape, layout.strides
            );
            let help = "let the kernel take a `ViewMut`, which has strides, or make the tensor contiguous in that library";
            return Err(shape_error(headline, help));
        }
        self.clear_memory(None)?;
        Ok(Stored { layout: Some(Arc::new(layout)), ..self.stored()? })
    }

    /// Writes values of a part's shape to its positions in a bound value. A failure stays with the memory, or with this
    /// handle alone if other values still have their elements there.
    #[track_caller]
    pub fn store(&mut self, name: &'static str, part: &Layout, values: Self) {
        let place = or_panic(self.place_of(part));
        self.overwrite("a write to memory that another library shares", vec![self.origin(), values.origin()]);
        let new = values.traced_to(None).derived("", &part.shape, Operation::Copy, &[]);
        if let Err(failure) = self.clear_memory(Some(&new)) {
            *self = self.scheduler.failed(self.element(), self.shape(), failure).traced_to(self.origin());
            self.bind();
        } else if let Err(failure) = self.store_at(name, place, new) {
            self.stored().into_iter().for_each(|stored| stored.buffer.spoil(failure.clone()));
        }
    }

    /// The memory must have been [cleared](Self::clear_memory).
    fn store_at(&self, name: &'static str, place: Layout, mut new: Self) -> Result<()> {
        let (scheduler, Stored { buffer, layout }, form) = (self.scheduler, self.stored()?, self.form());
        let is_whole = layout.is_none() && place.is_identity() && new.form().len() == form.len();
        // The planner sees where new elements need old ones only if it is one buffer that it overwrites.
        let is_unseen =
            |other: &Buffer| other.overlaps(&buffer) && !(is_whole && std::ptr::eq(other, &*buffer));
        let must_wait = scheduler.shared().graph.named_dependants(&is_unseen).contains(&new.id());
        if must_wait {
            drop(new.evaluate()?);
        }
        if is_whole {
            drop(buffer);
            return scheduler.overwrite(&[(new, self)]);
        }
        let shape = [buffer.bytes() / form.element.size];
        // SAFETY: the new elements do not read the memory, and the node that the update gives is dropped here.
        let mut memory = scheduler.adopt(form.element, &shape, unsafe { buffer.alias() });
        let update = Operation::Update { layout: Arc::new(place), is_mutation: true };
        let inputs = &mut [Input::Owned(&mut memory), Input::Owned(&mut new)];
        let updated = scheduler.record(name, form.element, shape[..].into(), update, inputs).stored()?;
        assert_eq!(updated.buffer.address(), buffer.address(), "`{name}` was planned in a copy");
        Ok(())
    }

    fn expect_writable(&self) -> Result<()> {
        if !self.stored()?.buffer.is_read_only() {
            return Ok(());
        }
        let headline = format!("an array of shape {:?} cannot be written", &self.shape()[..]);
        let notes = [
            ("why", "its memory is another library's, which has marked it read-only"),
            ("help", "write its `clone()`, which then gets memory of its own"),
        ];
        Err(error(ErrorKind::InvalidArgument, headline, &notes))
    }

    /// Where some of the value's positions are in its buffer, if they can be written there.
    fn place_of(&self, part: &Layout) -> Result<Layout> {
        self.expect_writable()?;
        let place = self.stored()?.layout.map_or_else(|| part.clone(), |whole| whole.part(part));
        if !place.may_repeat() {
            return Ok(place);
        }
        let headline = format!(
            "another library's elements of shape {:?} and strides {:?} cannot be written",
            place.shape, place.strides
        );
        let notes = [
            ("why", "several of them may be at one address, as after broadcasting"),
            ("help", "make the tensor contiguous in that library, or write the array's `clone()`"),
        ];
        Err(error(ErrorKind::InvalidArgument, headline, &notes))
    }

    /// The value's buffer, unless it is certain that nothing else leads to its memory.
    fn buffer_if_entangled(&self) -> Option<Arc<Buffer>> {
        let graph = &self.scheduler.shared().graph;
        let (node, buffer) = (&graph[self.id()], &graph[self.id()].stored()?.buffer);
        (node.uses > 0 || Arc::strong_count(buffer) > 1 || buffer.has_neighbours()).then(|| buffer.clone())
    }

    /// Makes every value but one that is not bound independent of this one's memory.
    fn clear_memory(&self, except: Option<&Self>) -> Result<()> {
        let Some(buffer) = self.buffer_if_entangled() else { return Ok(()) };
        let (scheduler, capture) = (self.scheduler, current_capture(self.device()));
        // An ordinary array over the same memory is what an import's owner keeps that by, so it must not move.
        let is_near = |other: &Buffer| other.is_foreign() && other.overlaps(&buffer);

        let mut shared = scheduler.shared();
        let mut readers = shared.graph.named_dependants(&is_near);
        let is_due = |id| [None, capture].contains(&shared.graph[id].capture);
        readers.retain(|&reader| Some(reader) != except.map(Self::id) && is_due(reader));
        let readers = scheduler.handles(&mut shared.graph, readers);
        drop(shared);
        for reader in readers {
            let failure = scheduler.evaluate(&[reader.id()], Purpose::Detach).err();
            // Any other failure is the reader's own.
            failure.filter(|error| error.kind() == ErrorKind::OutOfMemory).map_or(Ok(()), Err)?;
        }

        if Arc::strong_count(&buffer) == 2 && !buffer.has_neighbours() {
            return Ok(());
        }
        let mut shared = scheduler.shared();
        let mut sharers = shared.graph.named_values(&is_near);
        sharers.retain(|&sharer| !shared.graph[sharer].is_bound());
        // A copy is shared by those that shared its source, and is made either within the capture or outside it.
        let mut groups = FxHashMap::<_, Vec<_>>::default();
        for sharer in sharers {
            let node = &shared.graph[sharer];
            let (stored, is_outside) =
                (node.stored().expect("it is stored").clone(), node.is_outside(capture));
            let span = stored.layout.as_ref().map_or(0..node.len, |layout| layout.span());
            let bytes = span.start * node.element.size..span.end * node.element.size;
            let handle = scheduler.handle(&mut shared.graph, sharer);
            groups.entry((Arc::as_ptr(&stored.buffer), is_outside)).or_default().push(Sharer {
                handle,
                stored,
                bytes,
            });
        }
        drop(shared);
        groups.values().try_for_each(|sharers| move_to_copy(sharers))
    }
}

/// A value that is stored in foreign memory, and is not bound to it.
struct Sharer {
    handle: Handle,
    stored: Stored,
    /// From its lowest element to past its highest.
    bytes: Range<usize>,
}

/// Moves values from one buffer to one copy of it. Their layouts stay, since another thread may have planned by those.
fn move_to_copy(sharers: &[Sharer]) -> Result<()> {
    let Sharer { handle: first, stored: Stored { buffer, .. }, .. } = &sharers[0];
    // Another thread may be moving them too, and the host may borrow the copy as soon as it is there.
    let Some(_stay) = buffer.stay_foreign() else { return Ok(()) };
    let spans = sharers.iter().map(|sharer| sharer.bytes.clone()).filter(|bytes| !bytes.is_empty());
    let span = spans.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or(0..0);
    let copy = first.in_its_capture(|| {
        // SAFETY: the copy writes each position that the layouts have.
        let copy = unsafe { Buffer::uninitialized(first.device(), span.end) }?;
        copy.copy_from(span.start, buffer, span.start, span.len()).map(|()| copy)
    })?;
    let Locked { shared, discarded } = &mut first.scheduler.lock();
    for Sharer { handle, stored, .. } in sharers {
        if shared.graph[handle.id()].stored().is_some_and(|now| Arc::ptr_eq(&now.buffer, buffer)) {
            let moved = Stored { buffer: copy.clone(), layout: stored.layout.clone() };
            shared.graph.settle(handle.id(), State::Ready(moved), discarded);
        }
    }
    Ok(())
}
