//! A function's state, and its recordings for each shape of input.

use std::any::Any;
use std::sync::OnceLock;

use warpline_process::this_copy;
use warpline_runtime::backend::{error, is_capturing};
use warpline_runtime::{ErrorKind, Result};

use super::evaluate_handles;
use super::replay::{Replay, Results};
use crate::array::shape_error;
use crate::derivative::{Arrays, all_handles, all_rebuilt, hollow};
use crate::schedule::{Handle, as_one_graph};

/// Each keeps the memory of all its values. Past this, the one that was used longest ago goes.
const MOST_RECORDINGS: usize = 32;

/// A function of the state's and the input's arrays.
pub(super) type Untyped<'a> = &'a dyn Fn(Vec<Handle>, Vec<Handle>) -> Result<Results>;

/// A function of a state and an input, which gives the next state and an output.
type Step<'a, S, I, O> = &'a dyn Fn(&S, &I) -> Result<(S, O)>;

/// What a function of a state and an input needs in order to be replayed, apart from itself.
pub struct Replays<S> {
    /// The state's structure, with no values.
    structure: S,
    /// The state as the user sees it, if it has been asked for since the last step.
    view: OnceLock<S>,
    /// Whether that has been changed, and `arrays` is empty.
    is_edited: bool,
    arrays: Recordings,
}

#[derive(Default)]
struct Recordings {
    /// The only handles to memory that each recording overwrites.
    state: Vec<Handle>,
    /// The latest last.
    replays: Vec<Replay>,
    /// The notebook's cell that recorded them. Another has its own kernels, and perhaps edited ones.
    cell: usize,
}

impl<S: Arrays> Replays<S> {
    /// With no recordings yet.
    pub fn new(state: S) -> Self {
        Self { structure: hollow(&state), view: state.into(), is_edited: true, arrays: Recordings::default() }
    }

    /// The state as it is now.
    pub fn state(&self) -> &S {
        self.view.get_or_init(|| all_rebuilt(&self.structure, self.arrays.state.clone()))
    }

    /// The state, for changing. It forgets the recordings.
    pub fn state_mut(&mut self) -> &mut S {
        self.state();
        (self.is_edited, self.arrays) = (true, Recordings::default());
        self.view.get_mut().expect("it has just been made")
    }

    /// Has the recordings checked again soon, since host values that the function reads may have changed.
    pub fn doubt(&mut self) {
        self.arrays.replays.iter_mut().for_each(|replay| replay.is_doubted = true);
    }

    /// The last state.
    pub fn into_state(self) -> S {
        self.state();
        self.view.into_inner().expect("it has just been made")
    }

    /// Takes a step by a recording, where that is possible.
    pub fn replay<I: Arrays, O: Arrays + Send + Sync + 'static>(
        &mut self,
        input: &I,
        function: Step<'_, S, I, O>,
    ) -> Result<O> {
        self.step(input, function, true)
    }

    /// Takes a step. Unless it `records`, the function is simply called, and its results are started.
    pub fn step<I: Arrays, O: Arrays + Send + Sync + 'static>(
        &mut self,
        input: &I,
        function: Step<'_, S, I, O>,
        records: bool,
    ) -> Result<O> {
        if let Some(state) = self.view.take().filter(|_| std::mem::take(&mut self.is_edited)) {
            (self.structure, self.arrays.state) = (hollow(&state), all_handles(&state).0);
        }
        let structure = &self.structure;
        let untyped = |state, inputs| {
            let (state, output) =
                as_one_graph(|| function(&all_rebuilt(structure, state), &all_rebuilt(input, inputs)))?;
            let ((state, outline), outputs) = (all_handles(&state), all_handles(&output).0);
            expect_same_state(all_handles(structure), (&state, &outline))?;
            Ok(Results { state, outputs, structure: Box::new(hollow(&output)) })
        };
        let rebuild = |structure: &dyn Any, outputs| {
            all_rebuilt(structure.downcast_ref::<O>().expect("a function has one type of output"), outputs)
        };
        let (inputs, outline) = all_handles(input);
        if records && let Some((replay, outputs)) = self.arrays.replay(&inputs, outline, &untyped)? {
            return Ok(rebuild(&*replay.structure, outputs));
        }
        let results = self.arrays.call(inputs, &untyped)?;
        Ok(rebuild(&*results.structure, results.outputs))
    }
}

impl Recordings {
    fn call(&mut self, inputs: Vec<Handle>, function: Untyped<'_>) -> Result<Results> {
        if let Some(array) = self.state.iter().find(|array| is_capturing(array.device())) {
            let headline =
                format!("a step cannot be taken while a graph is being captured on {}", array.device());
            let why = "each launch of that graph would start from the same state";
            return Err(error(
                ErrorKind::Capture,
                headline,
                &[("why", why), ("help", "a step records itself, so just take it")],
            ));
        }
        let mut results = function(self.state.clone(), inputs)?;
        if !self.state.is_empty() {
            evaluate_handles(&results.outputs)?;
            // With the old state let go, the new can take its memory.
            *self = Self { state: std::mem::take(&mut results.state), ..Self::default() };
            evaluate_handles(&self.state)?;
        }
        Ok(results)
    }

    /// The recording that has been launched and its outputs, or `None` if the function must be called instead.
    fn replay(
        &mut self,
        inputs: &[Handle],
        outline: Vec<usize>,
        function: Untyped<'_>,
    ) -> Result<Option<(&Replay, Vec<Handle>)>> {
        let all = || self.state.iter().chain(inputs);
        let Some(scheduler) = all().next().map(Handle::scheduler) else { return Ok(None) };
        if is_capturing(&scheduler.device) || all().any(Handle::is_traced) {
            return Ok(None);
        }
        all().try_for_each(|handle| expect_device(handle, &scheduler.device))?;
        if std::mem::replace(&mut self.cell, this_copy()) != this_copy() {
            self.replays.clear();
        }
        self.claim_state()?;
        // One that fails is not put back, since its inputs may hold the failure.
        let known = self.replays.iter().rposition(|replay| replay.serves(inputs, &outline));
        let known = known.map(|position| self.replays.remove(position));
        let mut replay = match known {
            Some(replay) if !replay.is_due_for_check() => replay,
            known => {
                let record =
                    |known| Replay::record(scheduler, known, &self.state, inputs, &outline, function);
                let recorded = match record(known) {
                    Err(error) if error.kind() == ErrorKind::OutOfMemory && !self.replays.is_empty() => {
                        self.replays.clear();
                        record(None)
                    }
                    recorded => recorded,
                };
                let Some(replay) = recorded? else { return Ok(None) };
                replay
            }
        };
        let outputs = replay.launch(inputs)?;
        if self.replays.len() == MOST_RECORDINGS {
            self.replays.remove(0);
        }
        self.replays.push(replay);
        Ok(self.replays.last().map(|replay| (replay, outputs)))
    }

    /// Gives each array of the state memory that nothing else can see, which a recording for its old memory cannot use.
    fn claim_state(&mut self) -> Result<()> {
        if self.replays.is_empty() {
            evaluate_handles(&self.state)?;
        }
        for array in &mut self.state {
            if array.claim()?.is_none_or(|stored| stored.layout.is_some()) {
                self.replays.clear();
                *array = array.copied().evaluated()?;
            }
        }
        Ok(())
    }
}

fn expect_same_state(
    (old, outline): (Vec<Handle>, Vec<usize>),
    (new, next): (&[Handle], &[usize]),
) -> Result<()> {
    let refuse = |what: String| {
        Err(shape_error(
            format!("a step changes {what}"),
            "a state keeps its shapes, types and ties from step to step",
        ))
    };
    if old.len() != new.len() {
        return refuse(format!("the number of arrays in its state from {} to {}", old.len(), new.len()));
    }
    match old.iter().zip(new).position(|(old, new)| !old.has_form_of(new)) {
        Some(at) => refuse(format!(
            "array {at} of its state from the shape {:?} to {:?}",
            &old[at].shape()[..],
            &new[at].shape()[..]
        )),
        None if outline != next => {
            refuse("which parts of its state have arrays, or which are tied or frozen".to_owned())
        }
        None => Ok(()),
    }
}

pub(super) fn expect_device(array: &Handle, device: &warpline_runtime::Device) -> Result<()> {
    if array.device() == device {
        return Ok(());
    }
    let headline = format!("a recorded function has arrays on both {device} and {}", array.device());
    Err(error(
        ErrorKind::InvalidArgument,
        headline,
        &[("help", "move them all to one device with `to_device`")],
    ))
}
