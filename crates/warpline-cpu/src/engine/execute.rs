//! Runs a group's steps until it ends, waits or gives way to another.

use std::rc::Rc;
use std::sync::LazyLock;
use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use warpline_ir::Type;

use super::group::{Call, Caller, Group};
use super::{Batch, Context, native, warp};
use crate::compile::{Edge, Operand, Step};
use crate::lanes::{Register, Vector};
use crate::{Fault, FaultKind, MAX_CALL_DEPTH, MAX_LOCAL_BYTES};

impl Batch {
    /// `CHECKED` says whether there is a checker, so that a launch with none pays nothing for the hooks.
    ///
    /// # Safety
    ///
    /// As for [`Batch::resume`].
    pub(super) unsafe fn execute<const CHECKED: bool>(
        &mut self,
        context: &Context<'_>,
        mut group: Box<Group>,
    ) -> Result<(), Box<Fault>> {
        let (code, fixed, shape) = (context.code, context.fixed, self.shape);
        let (steps, checker) = (&code.steps[..], context.checker.filter(|_| CHECKED));
        loop {
            let step = &steps[group.step as usize];
            if let Some(checker) = checker
                && checker.before(context, self, &group)?
                && let Step::Compute(compute) = step
            {
                group.compute_one(compute, code, fixed, &shape);
                continue;
            }
            let next = match step {
                Step::Compute(_) => {
                    group.compute(code, fixed, &shape);
                    continue;
                }
                Step::Jump(edge) => self.jump(context, group, edge),
                Step::Branch(condition, edges) => match group.get(*condition, fixed) {
                    &Register::Uniform(holds) => self.jump(context, group, &edges[usize::from(holds == 0)]),
                    condition => {
                        let condition = code.loops.vector(condition, Type::Bool, &group.mask, &shape);
                        self.branch(context, group, condition, edges)
                    }
                },
                Step::Barrier | Step::Warp(_) => {
                    // Even if it needs none of the others, going on would keep the groups apart.
                    if group.mask != self.alive {
                        self.waiting.push(group);
                        return Ok(());
                    }
                    self.meet(context, std::slice::from_mut(&mut group))?;
                    continue;
                }
                Step::Call { routine, arguments, .. } => {
                    self.call(context, &mut group, *routine, arguments)?;
                    self.reschedule(context, group, true)
                }
                Step::Return(values) => {
                    self.leave(context, &mut group, values);
                    self.reschedule(context, group, false)
                }
                Step::Exit => {
                    self.retire(&group.mask);
                    self.recycle(group);
                    None
                }
                Step::Fail(message, values) => {
                    let lane = group.mask.span().start;
                    let values = self.lane_values(context, &group, values, lane).collect();
                    return Err(self.fault(
                        context,
                        &group,
                        lane,
                        FaultKind::Panic { message: *message, values },
                    ));
                }
                _ => {
                    // SAFETY: the contract is the caller's.
                    unsafe { self.perform::<CHECKED>(context, &mut group, step) }?;
                    group.step += 1;
                    continue;
                }
            };
            let Some(next) = next else { return Ok(()) };
            group = next;
        }
    }

    /// Does a step after which the whole group goes on to the next.
    ///
    /// # Safety
    ///
    /// As for [`Batch::resume`].
    #[inline(always)]
    unsafe fn perform<const CHECKED: bool>(
        &mut self,
        context: &Context<'_>,
        group: &mut Group,
        step: &Step,
    ) -> Result<(), Box<Fault>> {
        match step {
            Step::Copy { from, result } => group.set(*result, group.get(*from, context.fixed).clone()),
            Step::BlockIndex { axis, result } => {
                let strides = [0, 0, 0, (*axis == context.axis).into()];
                group.registers[*result as usize]
                    .set_affine(self.shape.affine(self.first_block[*axis as usize].into(), strides));
            }
            Step::SlotAddress { offset, result } => {
                group.set(*result, Register::Uniform(group.call.frame.0 + offset))
            }
            Step::Load { .. } | Step::Store { .. } | Step::CopyAsync { .. } | Step::Atomic { .. } => {
                // SAFETY: the contract is the caller's.
                unsafe { self.access::<CHECKED>(context, group, step) }?;
            }
            Step::Fence => fence(Ordering::SeqCst),
            Step::ActiveMask { result } => group.set(*result, warp::active_mask(&group.mask, &self.shape)),
            Step::Clock { result } => {
                static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
                group.set(*result, Register::Uniform(EPOCH.elapsed().as_nanos() as u64));
            }
            Step::Sleep => self.poll(),
            Step::Print(message, values) => {
                for lane in group.mask.lanes() {
                    let values: Vec<u64> = self.lane_values(context, group, values, lane).collect();
                    (context.launch.print)(*message, &values);
                }
            }
            Step::Native { step, arguments, results } => {
                let (loops, lanes, shape) = (&context.code.loops, &group.mask, &self.shape);
                let expand =
                    |&(operand, ty)| (loops.expand(group.get(operand, context.fixed), ty, lanes, shape), ty);
                let values =
                    native::call(step, &arguments.iter().map(expand).collect::<Vec<_>>(), lanes, shape);
                results.iter().zip(values).for_each(|(&slot, value)| group.set(slot, value));
            }
            _ => unreachable!("the other steps belong to `execute` or to the prologue"),
        }
        Ok(())
    }

    fn lane_values<'a>(
        &'a self,
        context: &'a Context<'_>,
        group: &'a Group,
        values: &'a [(Operand, Type)],
        lane: usize,
    ) -> impl Iterator<Item = u64> + 'a {
        values.iter().map(move |&(operand, ty)| group.get(operand, context.fixed).lane(lane, ty, &self.shape))
    }

    #[inline(always)]
    fn jump(&mut self, context: &Context<'_>, mut group: Box<Group>, edge: &Edge) -> Option<Box<Group>> {
        let backward = edge.target <= group.step;
        group.follow(edge, context.fixed, &mut self.scratch);
        if edge.fails { Some(group) } else { self.reschedule(context, group, backward) }
    }

    /// Takes a branch on which the lanes may disagree.
    fn branch(
        &mut self,
        context: &Context<'_>,
        mut group: Box<Group>,
        condition: Vector,
        edges: &[Edge; 2],
    ) -> Option<Box<Group>> {
        let mut others = context.code.loops.partition(&condition, &mut group.mask);
        drop(condition);
        // `group` takes the edge that should run first, so that the fork is the one to wait.
        let [mut edge, mut other_edge] = edges.each_ref();
        let urgency = |edge: &Edge| (!edge.fails, edge.target);
        if group.mask.is_empty() || (!others.is_empty() && urgency(other_edge) < urgency(edge)) {
            std::mem::swap(&mut group.mask, &mut others);
            std::mem::swap(&mut edge, &mut other_edge);
        }
        if others.is_empty() {
            return self.jump(context, group, edge);
        }
        if matches!(context.code.steps[other_edge.target as usize], Step::Exit) {
            self.retire(&others);
        } else {
            let fork = self.fork(&group, &others);
            if let Some(fork) = self.jump(context, fork, other_edge) {
                self.enqueue(context, fork);
            }
        }
        self.jump(context, group, edge)
    }

    fn call(
        &mut self,
        context: &Context<'_>,
        group: &mut Group,
        routine: usize,
        arguments: &[Operand],
    ) -> Result<(), Box<Fault>> {
        let routine = &context.code.routines[routine];
        let start = group.call.frame.1.next_multiple_of(routine.frame_align);
        let (depth, frame) = (group.call.depth + 1, (start, start + routine.frame_size));
        if depth > MAX_CALL_DEPTH || frame.1 > MAX_LOCAL_BYTES {
            return Err(self.fault(context, group, group.mask.span().start, FaultKind::StackOverflow));
        }
        self.spaces.reserve_local(&self.shape, frame.1 as usize);
        let mut registers = vec![Register::UNUSED; routine.registers];
        for (&argument, slot) in arguments.iter().zip(&routine.parameters) {
            if let Some(slot) = slot {
                registers[*slot as usize] = group.get(argument, context.fixed).clone();
            }
        }
        let caller = Caller {
            step: std::mem::replace(&mut group.step, routine.entry),
            registers: std::mem::replace(&mut group.registers, registers),
            call: std::mem::take(&mut group.call),
        };
        group.call = Call { caller: Some(Rc::new(caller)), depth, frame };
        Ok(())
    }

    /// Returns from a call. The last lanes to leave take the caller's registers, and others copy them.
    fn leave(&mut self, context: &Context<'_>, group: &mut Group, values: &[Operand]) {
        self.scratch.extend(values.iter().map(|&value| group.get(value, context.fixed).clone()));
        let mut caller = group.call.caller.take().expect("only a function that was called returns");
        let Step::Call { results, .. } = &context.code.steps[caller.step as usize] else {
            unreachable!("a caller is at a call")
        };
        (group.step, group.call) = (caller.step + 1, caller.call.clone());
        match Rc::get_mut(&mut caller) {
            Some(caller) => group.registers = std::mem::take(&mut caller.registers),
            None => group.registers.clone_from(&caller.registers),
        }
        results.iter().zip(self.scratch.drain(..)).for_each(|(&slot, value)| group.set(slot, value));
    }
}
