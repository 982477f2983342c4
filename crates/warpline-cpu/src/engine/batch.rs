//! A batch's groups, and the order in which they run.
//!
//! The group that is furthest behind runs first and merges with any that it reaches, so lanes
//! reconverge as early as they can. That alone would let a lane spin for ever on a lock that a lane
//! ahead of it holds. So loops wear out the batch's *patience*, quickly if they poll memory, and the
//! group that exhausts it is set aside until every other has had a turn.

use std::cell::Cell;

use super::Context;
use super::group::{Call, Group};

use crate::lanes::{Mask, Register, Shape, coordinates};
use crate::memory::Spaces;
use crate::{Fault, FaultKind, MAX_LOCAL_BYTES, Witness};

/// The backward jumps and calls after which the running group is set aside.
const PATIENCE: i32 = 1 << 16;

/// What an instruction that could be part of a wait takes from [`PATIENCE`].
const POLL_COST: i32 = PATIENCE / 4;

/// The backward jumps and calls after which [`Batch::resume`] returns.
const SLICE: i32 = 64;

/// Why [`Batch::resume`] returned.
pub enum Progress {
    /// Every thread has exited.
    Finished,
    /// The slice is used up.
    Running,
    /// Every group has had a turn, and some may be waiting for other batches.
    Stalled,
    /// A thread failed. The lower blocks of the batch may have work left.
    Failed(Box<Fault>),
}

/// Some adjacent blocks in execution. Its allocations serve one batch after another.
#[allow(clippy::vec_box, reason = "groups are large, and move between the lists")]
pub struct Batch {
    pub shape: Shape,
    pub first_block: [u32; 3],
    pub spaces: Spaces,
    /// The lanes that have not exited. Each is in exactly one group.
    pub alive: Mask,
    /// The groups that can run, by falling rank.
    pub ready: Vec<Box<Group>>,
    /// The groups at a barrier or a warp operation that others have yet to reach.
    pub waiting: Vec<Box<Group>>,
    /// The groups that exhausted the patience.
    deferred: Vec<Box<Group>>,
    /// Groups with no registers, for their allocations.
    spare: Vec<Box<Group>>,
    pub(super) scratch: Vec<Register>,
    /// The first address of the latest affine access by each step, modulo the length.
    pub(super) recent: [Cell<u64>; 64],
    patience: i32,
    slice: i32,
    /// The times that the batch has stalled since a thread last exited.
    stalls: u32,
}

impl Batch {
    pub fn new() -> Self {
        Self {
            shape: Shape { extents: [0; 4] },
            first_block: [0; 3],
            spaces: Spaces::new(),
            alive: Mask::EMPTY,
            ready: Vec::new(),
            waiting: Vec::new(),
            deferred: Vec::new(),
            spare: Vec::new(),
            scratch: Vec::new(),
            recent: [const { Cell::new(0) }; 64],
            patience: 0,
            slice: 0,
            stalls: 0,
        }
    }

    /// The times that the batch has stalled since a thread last exited.
    pub fn stalls(&self) -> u32 {
        self.stalls
    }

    /// Whether the batch has ended, and holds little enough to be kept for another launch.
    pub fn is_worth_keeping(&self) -> bool {
        self.alive.is_empty() && self.spaces.size() <= 1 << 20
    }

    /// Puts every lane at the start of the kernel. The batch must be new or finished.
    pub fn start(
        &mut self,
        context: &Context<'_>,
        shape: Shape,
        first_block: [u32; 3],
    ) -> Result<(), Box<Fault>> {
        let kernel = &context.code.routines[0];
        let mut group = self.new_group();
        (self.shape, self.first_block, self.patience) = (shape, first_block, PATIENCE);
        (group.mask, group.step) = (Mask::of(0..shape.lanes()), kernel.entry);
        group.call.frame = (0, kernel.frame_size);
        if kernel.frame_size > MAX_LOCAL_BYTES {
            return Err(self.fault(context, &group, 0, FaultKind::StackOverflow));
        }
        let shared = context.code.static_shared_bytes as usize + context.launch.dynamic_shared_bytes as usize;
        self.spaces.reset(&shape, shared, kernel.frame_size as usize);
        group.registers.resize(kernel.registers, Register::UNUSED);
        self.alive = group.mask;
        self.ready.push(group);
        Ok(())
    }

    /// Runs for a while.
    ///
    /// # Safety
    ///
    /// As for [`Program::run`](crate::Program::run), and with the context that started the batch.
    pub unsafe fn resume(&mut self, context: &Context<'_>) -> Progress {
        self.slice = SLICE;
        while self.slice > 0 {
            let outcome = match self.ready.pop() {
                // SAFETY: the contract is the caller's.
                Some(group) => unsafe {
                    match context.checker {
                        Some(_) => self.execute::<true>(context, group),
                        None => self.execute::<false>(context, group),
                    }
                },
                None if self.alive.is_empty() => return Progress::Finished,
                None => match self.release(context) {
                    Ok(()) if self.ready.is_empty() => {
                        while let Some(group) = self.deferred.pop() {
                            self.enqueue(context, group);
                        }
                        self.stalls = self.stalls.saturating_add(1);
                        return Progress::Stalled;
                    }
                    outcome => outcome,
                },
            };
            if let Err(fault) = outcome {
                self.abandon(context, &fault);
                return Progress::Failed(fault);
            }
        }
        Progress::Running
    }

    /// Stops the block of a fault and those after it. Earlier ones go on, in case they fail too.
    fn abandon(&mut self, context: &Context<'_>, fault: &Fault) {
        let axis = context.axis as usize;
        let mut doomed = Mask::of(
            self.shape.block((fault.block[axis] - self.first_block[axis]) as usize).start..self.shape.lanes(),
        );
        if !matches!(fault.kind, FaultKind::Panic { .. }) {
            // The step stopped halfway, also for lanes of earlier blocks.
            doomed = self.alive;
        }
        self.alive.remove(&doomed);
        for groups in [&mut self.ready, &mut self.waiting, &mut self.deferred] {
            groups.iter_mut().for_each(|group| group.mask.remove(&doomed));
            groups.retain(|group| !group.mask.is_empty());
        }
    }

    /// Notes an instruction that could be part of a wait for another thread.
    #[inline]
    pub(super) fn poll(&mut self) {
        self.patience = self.patience.saturating_sub(POLL_COST);
    }

    /// Decides on a group that has just jumped, `repeating` if backwards or into a call. It comes
    /// back if it should go on at once.
    #[inline(always)]
    pub(super) fn reschedule(
        &mut self,
        context: &Context<'_>,
        group: Box<Group>,
        repeating: bool,
    ) -> Option<Box<Group>> {
        if repeating {
            self.slice -= 1;
            if self.patience <= 0 {
                self.patience = PATIENCE;
                self.deferred.push(group);
                return None;
            }
            self.patience -= 1;
        }
        if self.slice > 0 && self.ready.last().is_none_or(|next| group.rank() < next.rank()) {
            return Some(group);
        }
        self.enqueue(context, group);
        None
    }

    /// Makes a group ready, merging it with any that is at the same place.
    pub(super) fn enqueue(&mut self, context: &Context<'_>, mut group: Box<Group>) {
        let mut position = self.ready.len();
        while let Some(other) = self.ready[..position].last_mut().filter(|other| other.rank() <= group.rank())
        {
            if other.is_with(&group) {
                other.absorb(&mut group, context.code, &self.shape);
                return self.recycle(group);
            }
            position -= 1;
        }
        self.ready.insert(position, group);
    }

    /// Whether any of these lanes has been set aside.
    pub(super) fn defers_any(&self, lanes: &Mask) -> bool {
        self.deferred.iter().any(|group| !group.mask.common(lanes).is_empty())
    }

    fn new_group(&mut self) -> Box<Group> {
        self.spare.pop().unwrap_or_else(|| Box::new(Group::empty()))
    }

    /// A group like this one, for other lanes.
    pub(super) fn fork(&mut self, group: &Group, mask: &Mask) -> Box<Group> {
        let mut fork = self.new_group();
        (fork.mask, fork.step, fork.call) = (*mask, group.step, group.call.clone());
        fork.registers.extend_from_slice(&group.registers);
        fork
    }

    pub(super) fn recycle(&mut self, mut group: Box<Group>) {
        group.registers.clear();
        group.call = Call::default();
        self.spare.push(group);
    }

    /// Ends these lanes, which the caller takes out of their group.
    pub(super) fn retire(&mut self, lanes: &Mask) {
        if self.alive == *lanes {
            self.alive = Mask::EMPTY;
        } else {
            self.alive.remove(lanes);
        }
        self.stalls = 0;
    }

    /// The fault of one lane of a group, at its current step.
    #[cold]
    pub fn fault(&self, context: &Context<'_>, group: &Group, lane: usize, kind: FaultKind) -> Box<Fault> {
        let mut fault = self.fault_at(context, group.step, lane, kind);
        fault
            .callers
            .extend(group.call.steps().filter_map(|step| context.code.sites[step as usize].location));
        fault
    }

    /// The fault of a lane at some step, with no callers.
    pub fn fault_at(&self, context: &Context<'_>, step: u32, lane: usize, kind: FaultKind) -> Box<Fault> {
        let Witness { location, block, thread } = self.witness(context, step, lane);
        Box::new(Fault { kind, location, callers: Vec::new(), block, thread })
    }

    /// Says which thread a lane is, and where a step is in the source.
    pub fn witness(&self, context: &Context<'_>, step: u32, lane: usize) -> Witness {
        let mut block = self.first_block;
        block[context.axis as usize] += (lane / self.shape.threads()) as u32;
        let thread = coordinates((lane % self.shape.threads()) as u32, context.launch.block);
        Witness { location: context.code.sites[step as usize].location, block, thread }
    }
}
