//! Finds launches that will never end.
//!
//! The engine is deterministic, so a batch that comes back to the same registers while no memory has changed
//! is *stuck*, and a launch is lost once all its batches are. A budget catches the loops that keep changing.

use std::hash::{DefaultHasher, Hash, Hasher};

use warpline_ir::Type;

use super::access::found;
use super::regions::Spot;
use super::{Inquiry, Watch};
use crate::compile::{Code, Operand, Step};
use crate::engine::{Batch, Context, Group};
use crate::lanes::{Mask, Register, set_bits};
use crate::{Fault, Finding};

/// The work that a launch may do with no block finishing. One unit is an instruction in one warp, or a
/// word of memory in one thread.
pub const DEFAULT_BUDGET: u64 = 200_000_000;

pub struct Progress {
    /// What is left of the budget.
    pub left: u64,
    /// Counts all that could end a wait: changes to memory, and readings of the clock.
    pub changes: u64,
}

impl Progress {
    #[inline(always)]
    pub fn spend(&mut self, work: u64) {
        self.left = self.left.saturating_sub(work);
    }
}

/// Looks for a cycle in the states in which one batch stalls, by Brent's method.
#[derive(Default)]
pub struct Pace {
    /// The count of changes at its last stall.
    changes: Option<u64>,
    /// Its stalls since that count last moved, and its state at the last that was a power of two.
    quiet_stalls: u32,
    state: Option<u64>,
    is_stuck: bool,
    /// The step, the lane and the place of its last atomic read.
    pub polled: Option<(u32, usize, Spot)>,
}

impl Watch {
    /// Whether the batch is known to be stuck, now that memory has changed this often.
    pub fn is_stuck(&self, changes: u64) -> bool {
        self.pace.is_stuck && self.pace.changes == Some(changes)
    }
}

impl Inquiry<'_, '_> {
    /// Notes a stall, and says whether the batch is stuck.
    pub(super) fn stall(&mut self) -> bool {
        let (pace, changes) = (&mut self.watch.pace, Some(self.state.progress.changes));
        if pace.changes != changes {
            *pace = Pace { changes, ..Pace::default() };
        } else if !pace.is_stuck {
            let state = Some(state(self.context, self.batch));
            pace.is_stuck = pace.state == state;
            pace.quiet_stalls = pace.quiet_stalls.saturating_add(1);
            if pace.quiet_stalls.is_power_of_two() {
                pace.state = state;
            }
        }
        pace.is_stuck
    }

    /// The fault of a stalled batch, in a launch that is stuck.
    pub(super) fn stuck(&self, blocks_are_left: bool) -> Box<Fault> {
        let (context, batch) = (self.context, self.batch);
        let polled = self.watch.pace.polled.filter(|&(_, lane, _)| batch.alive.contains(lane));
        let group = batch.ready.last().expect("a batch that stalls has a group to run");
        let (step, lane) =
            polled.map_or((group.step, group.mask.span().start), |(step, lane, _)| (step, lane));
        let block = Mask::of(batch.shape.block(self.state.seats[lane].row.into()));
        let waiting = batch.waiting.iter().find_map(|group| {
            Some(batch.witness(context, group.step, group.mask.common(&block).lanes().next()?))
        });
        let polled = polled.map(|(.., spot)| self.state.regions.place(spot));
        batch.fault_at(context, step, lane, found(Finding::Stuck { polled, waiting, blocks_are_left }))
    }
}

/// A digest of where each group of a stalled batch is, and of the values that it may still use.
fn state(context: &Context<'_>, batch: &Batch) -> u64 {
    let of_group = |group: &Group| {
        let mut hasher = DefaultHasher::new();
        set_bits(group.mask.chunks()).for_each(|chunk| (chunk, group.mask.word(chunk)).hash(&mut hasher));
        let callers = group.call.callers().map(|caller| (caller.step, &caller.registers));
        for (step, registers) in std::iter::once((group.step, &group.registers)).chain(callers) {
            step.hash(&mut hasher);
            for (slot, ty) in needed(context.code, step as usize) {
                match &registers[slot] {
                    Register::Uniform(bits) => bits.hash(&mut hasher),
                    Register::Affine(affine) => (affine.base, affine.strides).hash(&mut hasher),
                    other => group
                        .mask
                        .lanes()
                        .for_each(|lane| other.lane(lane, ty, &batch.shape).hash(&mut hasher)),
                }
            }
        }
        hasher.finish()
    };
    batch.ready.iter().chain(&batch.waiting).fold(0, |sum: u64, group| sum.wrapping_add(of_group(group)))
}

/// The registers that matter at a step where a group has left off, and perhaps a few more.
fn needed(code: &Code, step: usize) -> impl Iterator<Item = (usize, Type)> + '_ {
    // At a call or a meeting, what is live is known only for after it.
    let (after, arguments) = match &code.steps[step] {
        Step::Call { .. } | Step::Barrier => (step + 1, &[][..]),
        Step::Warp(meeting) => (step + 1, &meeting.arguments[..]),
        _ => (step, &[][..]),
    };
    let live = code.sites[step..=after].iter().flat_map(|site| site.live.iter().enumerate());
    let arguments = arguments.iter().filter_map(|&(operand, ty)| match operand {
        Operand::Register(slot) => Some((slot as usize, ty)),
        Operand::Fixed(_) => None,
    });
    live.filter_map(|(slot, ty)| Some((slot, (*ty)?))).chain(arguments)
}
