//! The steps that access memory. Every address of every lane passes through [`Batch::translate`],
//! or else through a checker.

use std::sync::{Mutex, MutexGuard, PoisonError};

use warpline_ir::{Space, Type};

use super::group::Group;
use super::{Batch, Context};
use crate::Fault;
use crate::compile::Step;
use crate::lanes::{Affine, Mask, Register, Vector};
use crate::memory::{Places, Transfer, Window, generic_base};

/// One step's access to memory, by some lanes of a group.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub group: &'a Group,
    pub lanes: &'a Mask,
    pub bytes: u32,
    pub writes: bool,
}

/// Keeps atomic accesses of several values apart, which only foreign code has.
/// A GPU does not tear them, and scans count on that to pass a flag together with its data.
#[inline(always)]
fn take_turn(is_atomic: bool, transfer: &Transfer) -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    (is_atomic && transfer.count > 1).then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Batch {
    /// # Safety
    ///
    /// As for [`Batch::resume`].
    pub(super) unsafe fn access<const CHECKED: bool>(
        &mut self,
        context: &Context<'_>,
        group: &mut Group,
        step: &Step,
    ) -> Result<(), Box<Fault>> {
        let (fixed, loops, shape, lanes) = (context.fixed, &context.code.loops, &self.shape, &group.mask);
        let locate = |space, address, bytes, writes| {
            let (request, addresses) = (Request { group, lanes, bytes, writes }, group.get(address, fixed));
            match CHECKED {
                true => self.locate(context, request, space, addresses),
                false => self.translate(context, request, space, addresses),
            }
        };
        // In each case `locate` has checked the addresses, but for `Global` ones, which the caller
        // vouches for.
        let polls = match *step {
            Step::Load { ref transfer, space, address, ref results, polls, can_borrow } => {
                if !CHECKED
                    && can_borrow
                    && let Some(borrowed) = transfer.borrow(group.get(address, fixed), lanes, shape)
                {
                    group.set(results[0], borrowed);
                    return Ok(());
                }
                let _turn = take_turn(CHECKED && polls, transfer);
                let addresses = locate(space, address, transfer.bytes(), false)?;
                let from = self.places(group.step, space, &addresses, lanes);
                // SAFETY: see above.
                unsafe { transfer.load(from, &mut group.registers, results) };
                polls
            }
            Step::Store { ref transfer, space, address, ref values, is_atomic } => {
                let _turn = take_turn(CHECKED && is_atomic, transfer);
                let addresses = locate(space, address, transfer.bytes(), true)?;
                let value = |index: usize| match group.get(values[index], fixed) {
                    borrowed @ Register::Borrowed(_) => borrowed.clone(),
                    other => Register::Vector(loops.vector(other, transfer.ty, lanes, shape)),
                };
                // SAFETY: see above.
                unsafe { transfer.store(self.places(group.step, space, &addresses, lanes), value) };
                false
            }
            Step::CopyAsync { ref transfers, to, from } => {
                let [load, store] = &**transfers;
                let from = locate(Space::Global, from, load.bytes(), false)?;
                let to = locate(Space::Shared, to, store.bytes(), true)?;
                let mut words = [Register::UNUSED; 4];
                // SAFETY: see above.
                unsafe {
                    load.load(
                        self.places(group.step, Space::Global, &from, lanes),
                        &mut words,
                        &[0, 1, 2, 3],
                    );
                    let word =
                        |index: usize| Register::Vector(loops.vector(&words[index], store.ty, lanes, shape));
                    store.store(self.places(group.step, Space::Shared, &to, lanes), word);
                }
                false
            }
            Step::Atomic { update, space, address, operands, result, polls } => {
                let addresses =
                    loops.expand(&locate(space, address, update.ty.size(), true)?, Type::I64, lanes, shape);
                let operands =
                    operands.map(|operand| loops.expand(group.get(operand, fixed), update.ty, lanes, shape));
                // SAFETY: see above.
                let olds = unsafe { update.apply(&addresses, &operands, lanes, shape) };
                group.set(result, Register::Vector(olds));
                polls
            }
            _ => unreachable!("no other step accesses memory"),
        };
        if polls {
            self.poll();
        }
        Ok(())
    }

    /// Describes a step's access, expecting it to move on next time as far as it did this time.
    #[inline(always)]
    pub(super) fn places<'a>(
        &'a self,
        step: u32,
        space: Space,
        addresses: &'a Register,
        mask: &'a Mask,
    ) -> Places<'a> {
        let ahead = match (space, addresses) {
            (Space::Global | Space::Generic, Register::Affine(affine)) => {
                affine.base.wrapping_sub(self.recent[step as usize % self.recent.len()].replace(affine.base))
            }
            _ => 0,
        };
        Places { addresses, mask, shape: &self.shape, ahead }
    }

    /// Turns addresses in a space into the host's, or gives the fault of the lowest lane out of bounds.
    #[inline(never)]
    pub(super) fn locate(
        &self,
        context: &Context<'_>,
        request: Request<'_>,
        space: Space,
        addresses: &Register,
    ) -> Result<Register, Box<Fault>> {
        match context.checker {
            Some(checker) => checker.locate(context, self, request, space, addresses),
            None => self.translate(context, request, space, addresses),
        }
    }

    /// [`Batch::locate`] with no checker: `Global` addresses are trusted, and so is alignment.
    #[inline(always)]
    pub fn translate(
        &self,
        context: &Context<'_>,
        request: Request<'_>,
        space: Space,
        addresses: &Register,
    ) -> Result<Register, Box<Fault>> {
        match space {
            Space::Global => Ok(addresses.clone()),
            Space::Generic => self.locate_generic(context, request, addresses),
            _ => self.locate_in(context, request, &self.window(context, request, space), addresses),
        }
    }

    #[inline(always)]
    fn window(&self, context: &Context<'_>, request: Request<'_>, space: Space) -> Window {
        match space {
            Space::Shared => self.spaces.shared(&self.shape),
            Space::Local => self.spaces.local(&self.shape, request.group.call.frame.1),
            _ => {
                let memory = &context.code.constant_memory;
                let size = if request.writes { 0 } else { memory.size() as u64 };
                Window { space, start: Affine::uniform(memory.address()), size }
            }
        }
    }

    #[inline(always)]
    fn locate_in(
        &self,
        context: &Context<'_>,
        request: Request<'_>,
        window: &Window,
        offsets: &Register,
    ) -> Result<Register, Box<Fault>> {
        if let Some(offsets) = offsets.as_affine()
            && let Some((_, greatest)) = offsets.range(Type::I64, &self.shape)
            && window.holds(greatest, request.bytes)
            && let Some(addresses) = offsets.add(window.start, Type::I64)
        {
            return Ok(addresses.into());
        }
        self.locate_each(context, request, window, offsets)
    }

    /// Checks each active lane. Affine offsets stay affine, whatever the inactive lanes hold.
    fn locate_each(
        &self,
        context: &Context<'_>,
        request: Request<'_>,
        window: &Window,
        offsets: &Register,
    ) -> Result<Register, Box<Fault>> {
        let (code, shape, lanes) = (context.code, &self.shape, request.lanes);
        let outside = window.size.checked_sub(request.bytes.into()).map_or(*lanes, |last| {
            let fits = code.at_most.apply(
                [offsets, &Register::Uniform(last), &Register::UNUSED],
                lanes,
                shape,
                &code.loops,
            );
            code.loops.partition(&code.loops.vector(&fits, Type::Bool, lanes, shape), &mut lanes.clone())
        });
        if let Some(lane) = outside.lanes().next() {
            let kind = window.fault(offsets.lane(lane, Type::I64, shape), request.bytes);
            return Err(self.fault(context, request.group, lane, kind));
        }
        Ok(code.add.apply([offsets, &window.start.into(), &Register::UNUSED], lanes, shape, &code.loops))
    }

    fn locate_generic(
        &self,
        context: &Context<'_>,
        request: Request<'_>,
        generic: &Register,
    ) -> Result<Register, Box<Fault>> {
        let (loops, shape) = (&context.code.loops, &self.shape);
        if let Some(affine) = generic.as_affine()
            && let Some(space) = Window::space_of_all(&affine, shape)
        {
            let offsets = Affine { base: affine.base - generic_base(space), ..affine };
            return self.translate(context, request, space, &offsets.into());
        }
        let generic = loops.vector(generic, Type::I64, request.lanes, shape);
        let space_of = |lane| Window::space_of(generic.get(lane, 8));
        if request.lanes.lanes().all(|lane| space_of(lane) == Space::Global) {
            return Ok(Register::Vector(generic));
        }
        let windows = [Space::Shared, Space::Local, Space::Constant].map(|space| {
            let window = self.window(context, request, space);
            (window, loops.expand(&window.start.into(), Type::I64, request.lanes, shape))
        });
        let mut addresses = Vector::stale();
        for lane in request.lanes.lanes() {
            let mut address = generic.get(lane, 8);
            if let Some((window, start)) = windows.iter().find(|(window, _)| window.space == space_of(lane)) {
                let offset = address - generic_base(window.space);
                if !window.holds(offset, request.bytes) {
                    return Err(self.fault(
                        context,
                        request.group,
                        lane,
                        window.fault(offset, request.bytes),
                    ));
                }
                address = start.lane(lane, Type::I64, shape) + offset;
            }
            addresses.set(lane, 8, address);
        }
        Ok(Register::Vector(addresses))
    }
}
