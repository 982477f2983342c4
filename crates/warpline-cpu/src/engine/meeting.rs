//! Barriers and warp operations: who waits for whom, and what happens when all have come.
//!
//! As on GPUs since Volta, threads meet at any barrier of their block, and lanes meet at any warp
//! operation of the same kind and mask, even in different calls. Threads that have exited do not count.

use warpline_ir::{Op, Space, Type};

use super::access::Request;
use super::group::Group;
use super::{Batch, Context, matrix, native, warp};
use crate::compile::{Step, WarpStep};
use crate::lanes::{Mask, Register, set_bits};
use crate::{Fault, FaultKind};

/// The warp operation that a group is at, or `None` at a barrier.
fn warp_step<'a>(context: &Context<'a>, group: &Group) -> Option<&'a WarpStep> {
    match &context.code.steps[group.step as usize] {
        Step::Warp(step) => Some(step),
        _ => None,
    }
}

/// Whether the lanes of two groups are at steps where they can meet each other.
fn can_meet(context: &Context<'_>, a: &Group, b: &Group) -> bool {
    match (warp_step(context, a), warp_step(context, b)) {
        (None, None) => true,
        (Some(left), Some(right)) if left.members.is_some() => {
            let types = |step: &WarpStep| step.arguments.first().map(|&(_, ty)| ty);
            left.op == right.op && types(left) == types(right)
        }
        _ => a.step == b.step,
    }
}

#[allow(clippy::vec_box, reason = "groups are large, and move between the lists")]
impl Batch {
    /// The lanes of these groups, which can meet each other, that have nobody left to wait for.
    fn complete(&self, context: &Context<'_>, groups: &[Box<Group>]) -> Mask {
        let mut present = Mask::EMPTY;
        groups.iter().for_each(|group| present.add(&group.mask));
        let mut complete = Mask::EMPTY;
        if warp_step(context, &groups[0]).is_none() {
            let mut absent = self.alive;
            absent.remove(&present);
            let blocks = (0..self.shape.blocks()).map(|block| Mask::of(self.shape.block(block)));
            blocks.filter(|block| block.common(&absent).is_empty()).for_each(|block| complete.add(&block));
            return complete.common(&present);
        }
        let members = self.members(context, groups);
        for warp in self.shape.warps() {
            let (here, alive) =
                (present.window(warp.start, warp.len()), self.alive.window(warp.start, warp.len()));
            let awaited = |lane: usize| {
                (members.lane(warp.start + lane, Type::I32, &self.shape) as u32 | 1 << lane) & alive
            };
            let is_ready = |&lane: &usize| {
                let party = awaited(lane);
                let agreed = || {
                    matches!(members, Register::Uniform(_))
                        || set_bits(party).all(|other| awaited(other) == party)
                };
                party & !here == 0 && agreed()
            };
            let ready = set_bits(here).filter(is_ready).fold(0, |ready, lane| ready | 1 << lane);
            // Masks that disagree get their way only when the warp has no other.
            let ready = if ready == 0 && here == alive { here } else { ready };
            set_bits(ready).for_each(|lane| complete.insert(warp.start + lane));
        }
        complete
    }

    /// Lets every waiting lane go on that can, or finds a block in which none ever will.
    pub(super) fn release(&mut self, context: &Context<'_>) -> Result<(), Box<Fault>> {
        let mut pending = std::mem::take(&mut self.waiting);
        let mut released = Mask::EMPTY;
        while let Some(first) = pending.pop() {
            let mut groups: Vec<_> =
                pending.extract_if(.., |other| can_meet(context, &first, other)).collect();
            groups.push(first);
            let complete = self.complete(context, &groups);
            released.add(&complete);
            let mut leaving = Vec::new();
            for mut group in groups {
                let lanes = group.mask.common(&complete);
                if lanes == group.mask {
                    leaving.push(group);
                    continue;
                }
                if !lanes.is_empty() {
                    leaving.push(self.fork(&group, &lanes));
                    group.mask.remove(&lanes);
                }
                self.waiting.push(group);
            }
            if !leaving.is_empty() {
                self.meet(context, &mut leaving)?;
                leaving.into_iter().for_each(|group| self.enqueue(context, group));
            }
        }
        self.find_deadlock(context, &released)
    }

    /// Looks for a block whose live threads all wait, when no group was ready but those `released`.
    fn find_deadlock(&self, context: &Context<'_>, released: &Mask) -> Result<(), Box<Fault>> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        for block in 0..self.shape.blocks() {
            let lanes = Mask::of(self.shape.block(block)).common(&self.alive);
            if lanes.is_empty() || !lanes.common(released).is_empty() || self.defers_any(&lanes) {
                continue;
            }
            let holder =
                |lane| self.waiting.iter().find(|group| group.mask.contains(lane)).expect("the lane waits");
            let (lane, group) = (lanes.span().start, holder(lanes.span().start));
            let others = || lanes.lanes().map(holder);
            let other = others().find(|other| !can_meet(context, group, other));
            let other = other.or_else(|| others().find(|other| other.step != group.step)).unwrap_or(group);
            let kind = FaultKind::Deadlock { other: context.code.sites[other.step as usize].location };
            return Err(self.fault(context, group, lane, kind));
        }
        Ok(())
    }

    /// Puts together one argument from groups at warp operations, as a value that is not affine.
    fn gather(
        &self,
        context: &Context<'_>,
        groups: &[Box<Group>],
        ty: Type,
        pick: impl Fn(&Group, &WarpStep) -> Register,
    ) -> Register {
        let loops = &context.code.loops;
        let pick = |group| pick(group, warp_step(context, group).expect("the group is at a warp operation"));
        let (mut value, mut lanes) = (pick(&groups[0]), groups[0].mask);
        for group in &groups[1..] {
            loops.merge((&mut value, &lanes), (pick(group), &group.mask), ty, &self.shape);
            lanes.add(&group.mask);
        }
        loops.expand(&value, ty, &lanes, &self.shape)
    }

    /// The mask that each lane of these groups gave its warp operation.
    fn members(&self, context: &Context<'_>, groups: &[Box<Group>]) -> Register {
        self.gather(context, groups, Type::I32, |group, step| match step.members {
            Some(members) => group.get(members, context.fixed).clone(),
            None => Register::Uniform(u32::MAX.into()),
        })
    }

    /// Does the step at which these groups have met, and moves them past it.
    pub(super) fn meet(&self, context: &Context<'_>, groups: &mut [Box<Group>]) -> Result<(), Box<Fault>> {
        context.checker.map_or(Ok(()), |checker| checker.meet(context, self, groups))?;
        if let Some(step) = warp_step(context, &groups[0]).filter(|step| !step.results.is_empty()) {
            let results = self.exchange(context, groups, step)?;
            for group in groups.iter_mut() {
                let slots = &warp_step(context, group).expect("the groups can meet").results;
                slots.iter().zip(&results).for_each(|(&slot, value)| group.set(slot, value.clone()));
            }
        }
        groups.iter_mut().for_each(|group| group.step += 1);
        Ok(())
    }

    /// The results of a warp operation, for the lanes of all the groups.
    fn exchange(
        &self,
        context: &Context<'_>,
        groups: &[Box<Group>],
        step: &WarpStep,
    ) -> Result<Vec<Register>, Box<Fault>> {
        let (loops, shape) = (&context.code.loops, &self.shape);
        let mut lanes = Mask::EMPTY;
        groups.iter().for_each(|group| lanes.add(&group.mask));
        let argument = |index: usize| {
            let ty = step.arguments[index].1;
            self.gather(context, groups, ty, |group, step| {
                group.get(step.arguments[index].0, context.fixed).clone()
            })
        };
        let vector = |index: usize| loops.vector(&argument(index), step.arguments[index].1, &lanes, shape);
        let warps = || warp::Warps { lanes: &lanes, shape, members: self.members(context, groups) };
        if let Some(native) = &step.native {
            let arguments = step.arguments.iter().enumerate().map(|(index, &(_, ty))| (argument(index), ty));
            return Ok(native::call(native, &arguments.collect::<Vec<_>>(), &lanes, shape));
        }
        let result = match (&step.op, &step.row) {
            (&Op::Shuffle(mode), _) => warp::shuffle(mode, &vector(0), &argument(1), &lanes, shape),
            (&Op::Vote(mode), _) => {
                let mut ayes = lanes;
                loops.partition(&vector(0), &mut ayes);
                warps().vote(mode, &ayes)
            }
            (Op::Match, _) => warps().matching(&vector(0), step.arguments[0].1),
            (&Op::WarpReduce(op), _) => warps().reduce(op, &vector(0)),
            (&Op::MatrixMultiply(input), _) => {
                return Ok(matrix::multiply(input, &std::array::from_fn(vector), &lanes, shape)
                    .map(Register::Vector)
                    .into());
            }
            (&Op::LoadMatrix { transpose }, Some(row)) => {
                let rows = 8 * step.results.len();
                let mut givers = Mask::EMPTY;
                shape
                    .warps()
                    .for_each(|warp| givers.add(&Mask::of(warp.start..warp.end.min(warp.start + rows))));
                let givers = givers.common(&lanes);
                let mut words = [Register::UNUSED; 4];
                if !givers.is_empty() {
                    let request =
                        Request { group: &groups[0], lanes: &givers, bytes: row.bytes(), writes: false };
                    let addresses = self.locate(context, request, Space::Shared, &argument(0))?;
                    // SAFETY: `locate` has checked the addresses.
                    unsafe {
                        row.load(
                            self.places(groups[0].step, Space::Shared, &addresses, &givers),
                            &mut words,
                            &[0, 1, 2, 3],
                        )
                    };
                }
                let words = words.map(|word| loops.vector(&word, Type::I32, &givers, shape));
                return Ok(matrix::distribute(&words, step.results.len(), transpose, &lanes, shape)
                    .map(Register::Vector)
                    .into());
            }
            (op, _) => unreachable!("{op:?} is no warp operation with a result"),
        };
        Ok(vec![Register::Vector(result)])
    }
}
