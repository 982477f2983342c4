//! Lanes that are at the same step of the same call, with their registers.

use std::rc::Rc;

use crate::compile::{Code, Compute, Edge, Operand, Slot, Step};
use crate::lanes::{Mask, Register, Shape};
use crate::simd::Source;

/// Lanes that run together. Its registers describe these lanes alone, so a value that is uniform
/// among them stays cheap however the rest of the batch has diverged.
#[derive(Clone)]
pub struct Group {
    pub mask: Mask,
    /// The next step.
    pub step: u32,
    pub registers: Vec<Register>,
    pub call: Call,
}

/// A call in progress, or the kernel itself.
#[derive(Clone, Default)]
pub struct Call {
    /// Shared by every group that the call's lanes split into.
    pub caller: Option<Rc<Caller>>,
    pub depth: u32,
    /// The `Local` addresses at which the frame starts and ends.
    pub frame: (u64, u64),
}

/// A group as it was when it made a call.
pub struct Caller {
    /// The step of the call.
    pub step: u32,
    pub registers: Vec<Register>,
    pub call: Call,
}

impl Drop for Caller {
    /// Frees a chain of calls in a loop, so that deep recursion in a kernel needs none on the host.
    fn drop(&mut self) {
        let mut next = self.call.caller.take();
        while let Some(mut caller) = next.and_then(Rc::into_inner) {
            next = caller.call.caller.take();
        }
    }
}

impl Call {
    /// The callers, innermost first.
    pub fn callers(&self) -> impl Iterator<Item = &Caller> {
        std::iter::successors(self.caller.as_deref(), |caller| caller.call.caller.as_deref())
    }

    /// The steps of the calls in progress, likewise.
    pub fn steps(&self) -> impl Iterator<Item = u32> + '_ {
        self.callers().map(|caller| caller.step)
    }
}

impl Group {
    pub fn empty() -> Self {
        Self { mask: Mask::EMPTY, step: 0, registers: Vec::new(), call: Call::default() }
    }

    #[inline(always)]
    pub fn get<'a>(&'a self, operand: Operand, fixed: &'a [Register]) -> &'a Register {
        match operand {
            Operand::Register(slot) => &self.registers[slot as usize],
            Operand::Fixed(index) => &fixed[index as usize],
        }
    }

    #[inline(always)]
    pub fn set(&mut self, slot: Slot, value: Register) {
        self.registers[slot as usize] = value;
    }

    /// Runs up to the next step that is not arithmetic. Most of the engine's own time is spent here, so
    /// each form of result is written straight to its register.
    #[inline(never)]
    pub fn compute(&mut self, code: &Code, fixed: &[Register], shape: &Shape) {
        let (registers, mask) = (&mut self.registers[..], &self.mask);
        let mut steps = code.steps[self.step as usize..].iter();
        while let Some(Step::Compute(Compute { operation, arguments: [a, b, c], result, resizes })) =
            steps.next()
        {
            let get = |operand: &Operand| {
                let (values, index) = match *operand {
                    Operand::Register(slot) => (&*registers, slot as usize),
                    Operand::Fixed(index) => (fixed, index as usize),
                };
                debug_assert!(index < values.len());
                // SAFETY: a group has all the registers of the routine that it is in, and a launch all the fixed values.
                unsafe { values.get_unchecked(index) }
            };
            let (a, b, c, result) = (get(a), get(b), get(c), *result as usize);
            match (a, b, c) {
                (&Register::Uniform(a), &Register::Uniform(b), &Register::Uniform(c)) => {
                    registers[result] = Register::Uniform(operation.on_uniform(a, b, c));
                    continue;
                }
                (Register::Affine(_), ..) | (_, Register::Affine(_), _) => {
                    if let Some(affine) = operation.on_affine(a, b, shape) {
                        registers[result].set_affine(affine);
                        continue;
                    }
                }
                _ => {
                    let chooses = operation.chooses(a, b);
                    if let (Some(a), Some(b), Some(c), false) =
                        (Source::of(a), Source::of(b), Source::of(c), *resizes || chooses)
                    {
                        // SAFETY: `overwrite` lets go only of a vector that something else keeps alive.
                        // One that it keeps can be an argument only through this register, and so has
                        // the same size.
                        unsafe { operation.on_vectors(registers[result].overwrite(), &[a, b, c], mask) };
                        continue;
                    }
                }
            }
            registers[result] = operation.apply([a, b, c], mask, shape, &code.loops);
        }
        self.step = (code.steps.len() - steps.len() - 1) as u32;
    }

    /// Runs the one arithmetic step that the group is at.
    #[cold]
    pub fn compute_one(&mut self, step: &Compute, code: &Code, fixed: &[Register], shape: &Shape) {
        let arguments = step.arguments.map(|operand| self.get(operand, fixed));
        self.set(step.result, step.operation.apply(arguments, &self.mask, shape, &code.loops));
        self.step += 1;
    }

    /// Moves along an edge. `scratch` is empty before and after.
    #[inline(always)]
    pub fn follow(&mut self, edge: &Edge, fixed: &[Register], scratch: &mut Vec<Register>) {
        self.step = edge.target;
        match *edge.moves {
            [] => {}
            [(from, to)] => self.set(to, self.get(from, fixed).clone()),
            _ => {
                scratch.extend(edge.moves.iter().map(|&(from, _)| self.get(from, fixed).clone()));
                edge.moves.iter().zip(scratch.drain(..)).for_each(|(&(_, to), value)| self.set(to, value));
            }
        }
    }

    /// The group with the least rank runs first: calls finish before their callers go on, and within
    /// a function the lanes that are behind catch up with those ahead.
    #[inline(always)]
    pub fn rank(&self) -> u64 {
        u64::from(!self.call.depth) << 32 | u64::from(self.step)
    }

    /// Whether the groups are at the same step of the same call.
    pub fn is_with(&self, other: &Self) -> bool {
        let caller = |group: &Self| group.call.caller.as_ref().map(Rc::as_ptr);
        self.step == other.step && caller(self) == caller(other)
    }

    /// Takes in the lanes of a group that [`Group::is_with`] this one, and spoils its registers.
    pub fn absorb(&mut self, other: &mut Self, code: &Code, shape: &Shape) {
        let live = &code.sites[self.step as usize].live;
        // A dead copy of a vector would keep it from being blended in place.
        for (slot, (ours, theirs)) in self.registers.iter_mut().zip(&mut other.registers).enumerate() {
            if live.get(slot).is_none_or(Option::is_none) {
                (*ours, *theirs) = (Register::UNUSED, Register::UNUSED);
            }
        }
        for ((ours, theirs), ty) in self.registers.iter_mut().zip(&mut other.registers).zip(live) {
            if let Some(ty) = *ty
                && ours != theirs
            {
                let theirs = std::mem::replace(theirs, Register::UNUSED);
                code.loops.merge((ours, &self.mask), (theirs, &other.mask), ty, shape);
            }
        }
        self.mask.add(&other.mask);
    }
}
