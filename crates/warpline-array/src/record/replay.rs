//! One recording of a function: its graph, and the memory through which that takes inputs and gives outputs.

use std::any::Any;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use warpline_lang::definition::{Callee, Definition, Passing, Signature};
use warpline_runtime::backend::{abandon_launch, capture_strictly, error, failure_words};
use warpline_runtime::{Device, ErrorKind, Graph, Result};

use super::evaluate_handles;
use super::replays::{Untyped, expect_device};
use crate::Array;
use crate::array::elementwise::library;
use crate::graph::{ElementType, Operation, Words};
use crate::schedule::{Handle, Scheduler, as_recorded_function};

/// A check costs as much as a call with no recording, so doubts bring one about at most once in so many calls.
const CALLS_BETWEEN_DOUBTS: u64 = 64;

/// What a call of the function gives.
pub(super) struct Results {
    pub state: Vec<Handle>,
    pub outputs: Vec<Handle>,
    /// The output, with no values.
    pub structure: Box<dyn Any + Send + Sync>,
}

pub(super) struct Replay {
    graph: Graph,
    fingerprint: u64,
    launches: u64,
    /// How many of them came before this recording, and whether host values may have changed since.
    earlier_launches: u64,
    pub is_doubted: bool,
    /// That of the input.
    outline: Vec<usize>,
    /// What the graph reads as its input, and the constant that each holds, if it is one.
    inputs: Vec<(Handle, Option<Words>)>,
    outputs: Vec<Handle>,
    pub structure: Box<dyn Any + Send + Sync>,
}

impl Handle {
    pub(super) fn copied(&self) -> Self {
        self.derived("copy", self.shape(), Operation::Copy, &[])
    }

    pub(super) fn has_form_of(&self, other: &Self) -> bool {
        self.shape()[..] == other.shape()[..] && self.element().is_like(other.element())
    }

    /// This value if a condition holds, and else the other.
    fn unless_failed(&self, other: &Self, is_well: &Array<bool>) -> Self {
        let choose = Callee::new(|| {
            let operands = [(); 3].map(|()| (Passing::Value, None));
            Definition::intrinsic(Signature::new(operands, None), |lowering, operands, _| {
                let mut chosen = operands[0].clone();
                for (part, &other) in chosen.parts.iter_mut().zip(&operands[1].parts) {
                    *part = lowering.builder.select(operands[2].part(), *part, other);
                }
                Ok(chosen)
            })
        });
        self.derived("if_else", self.shape(), Operation::Apply(library(choose)), &[other, is_well.handle()])
    }
}

impl Replay {
    /// Records the function, in place of an earlier recording that it must agree with. There is none if its results
    /// depend on the variables of a derivative.
    pub fn record(
        scheduler: &'static Scheduler,
        earlier: Option<Self>,
        state: &[Handle],
        inputs: &[Handle],
        outline: &[usize],
        function: Untyped<'_>,
    ) -> Result<Option<Self>> {
        // The earlier graph goes first, so that this one can have its memory.
        let (slots, expected, launches) = match earlier {
            Some(earlier) => (earlier.inputs, Some(earlier.fingerprint), earlier.launches),
            None => (inputs.iter().map(|input| (input.copied(), None)).collect(), None, 0),
        };
        let arguments: Vec<_> = slots.iter().map(|slot| slot.0.clone()).collect();
        evaluate_handles(&arguments)?;
        let mut kept = None;
        let (graph, fingerprint) = capture_strictly(&scheduler.device, &mut || {
            let Results { state: next, outputs, structure } =
                as_recorded_function(|| function(state.to_vec(), arguments.clone()))?;
            next.iter().chain(&outputs).try_for_each(|result| expect_device(result, &scheduler.device))?;
            if !next.iter().chain(&outputs).any(Handle::is_traced) {
                kept = Some((detached(outputs, &[state, &arguments].concat())?, structure));
                advance(scheduler, state, next)?;
            }
            Ok(())
        })?;
        if expected.is_some_and(|expected| expected != fingerprint) {
            let why = "it depends on a host value that has changed, such as a counter, a clock or a generator of its own, \
                       and a replay would repeat the old one";
            let help =
                "make that value an array of the input or the state; in a network, draw from the `Pass`";
            let headline = "a recorded function does other work than when it was first recorded";
            return Err(error(ErrorKind::Capture, headline, &[("why", why), ("help", help)]));
        }
        Ok(kept.map(|(outputs, structure)| Self {
            graph,
            fingerprint,
            launches,
            earlier_launches: launches,
            is_doubted: false,
            outline: outline.to_vec(),
            inputs: slots,
            outputs,
            structure,
        }))
    }

    pub fn serves(&self, inputs: &[Handle], outline: &[usize]) -> bool {
        self.outline == outline
            && self.inputs.len() == inputs.len()
            && self.inputs.iter().zip(inputs).all(|(slot, input)| slot.0.has_form_of(input))
    }

    /// Whether the next call is number 2, or a power of 16, or the first that can settle a doubt.
    pub fn is_due_for_check(&self) -> bool {
        let call = self.launches + 1;
        call == 2
            || (call.is_power_of_two() && call.trailing_zeros().is_multiple_of(4))
            || (self.is_doubted && self.launches - self.earlier_launches >= CALLS_BETWEEN_DOUBTS)
    }

    /// The outputs are lazy copies, which the next launch computes first if they are still held.
    pub fn launch(&mut self, inputs: &[Handle]) -> Result<Vec<Handle>> {
        let mut changes = Vec::new();
        for ((slot, held), input) in self.inputs.iter_mut().zip(inputs) {
            let constant = input.constant();
            // A new recording's slots are copies of its inputs.
            if self.launches > 0 && (constant.is_none() || constant != *held) && !input.shape().contains(&0) {
                // A GPU may not know yet that the last input had failed.
                slot.stored()?.buffer.discard_contents();
                changes.push((input.copied(), &*slot));
            }
            *held = constant;
        }
        if let Some((_, slot)) = changes.first() {
            slot.scheduler().overwrite(&changes).map_err(|failure| abandon_launch(&self.graph, failure))?;
        }
        drop(changes);
        self.graph.launch()?;
        self.launches += 1;
        Ok(self.outputs.iter().map(Handle::copied).collect())
    }
}

/// Evaluated outputs, none of which shares memory with these arrays, which are about to be overwritten.
fn detached(outputs: Vec<Handle>, others: &[Handle]) -> Result<Vec<Handle>> {
    evaluate_handles(&outputs)?;
    let address = |array: &Handle| Ok(Arc::as_ptr(&array.stored()?.buffer).addr());
    let taken = others.iter().map(address).collect::<Result<FxHashSet<_>>>()?;
    let detach = |output: Handle| {
        if taken.contains(&address(&output)?) { output.copied().evaluated() } else { Ok(output) }
    };
    outputs.into_iter().map(detach).collect()
}

/// While a GPU's graph is captured: whether all its kernels so far have gone well. `None` if none can fail.
pub fn nothing_has_failed(device: &Device) -> Result<Option<Array<bool>>> {
    let is_well = failure_words(device)?.map(|words| {
        let shape = [words.bytes() / size_of::<u32>()];
        let words = Scheduler::of(device).adopt(ElementType::of::<u32>(), &shape, words);
        Array::<u32>::new(words).equal(0).all().eval()
    });
    is_well.transpose()
}

/// Writes the next state over the old, unless a kernel has failed by then.
fn advance(scheduler: &'static Scheduler, state: &[Handle], next: Vec<Handle>) -> Result<()> {
    let is_changed = |(new, old): &(Handle, &Handle)| !new.is_same(old) && !new.shape().contains(&0);
    let changes: Vec<_> = next.into_iter().zip(state).filter(is_changed).collect();
    if changes.is_empty() {
        return Ok(());
    }
    let is_well = nothing_has_failed(&scheduler.device)?;
    let guarded = |(new, old): (Handle, _)| match &is_well {
        Some(is_well) => (new.unless_failed(old, is_well), old),
        None => (new.copied(), old),
    };
    scheduler.overwrite(&changes.into_iter().map(guarded).collect::<Vec<_>>())
}
