//! Updates of a model in a loop of the user's own.

use std::fmt;

use warpline_array::Array;
use warpline_array::extension::{as_one_graph, evaluate_all, shared};
use warpline_runtime::Result;
use warpline_runtime::backend::{error, is_capturing};

use super::{Moments, Optimizer};
use crate::module::{Entry, Module, Role, entries};

/// An optimiser and its state, for a loop that takes its own gradients, as Flux's `setup` and `update!` are.
///
/// [`Optimizer`] has an example. A [`Trainer`](crate::nn::Trainer) is faster, since it replays the whole step.
#[derive(Clone)]
pub struct Updater<O> {
    pub(crate) optimizer: O,
    pub(crate) moments: Moments,
    pub(crate) steps: u64,
}

impl<O: Optimizer> Updater<O> {
    /// One that has taken no step. It keeps moments by the parameters' names, so each model needs its own.
    #[doc(alias = "setup")]
    pub fn new(optimizer: O) -> Self {
        Self { optimizer, moments: Moments::default(), steps: 0 }
    }

    /// Takes a step, in the model's own memory unless a clone holds that. Between steps, the model can be moved, and its
    /// parts frozen or replaced.
    ///
    /// It waits for the gradient, so that one that has failed leaves the model and the moments as they were.
    ///
    /// # Errors
    ///
    /// If the gradient has failed, as for [`Array::eval`], or within a recorded function.
    ///
    /// # Panics
    ///
    /// Unless the gradient has the model's arrays and shapes, all on one device.
    #[track_caller]
    pub fn update<M: Module>(&mut self, model: &mut M, gradient: &M) -> Result<()> {
        let (all, rate) = (entries(model), self.optimizer.learning_rate(self.steps));
        let rate = await_gradient(&all, &entries(gradient))?.map(|like| Array::full([], rate, like.device()));
        if !self.moments.fits(&self.optimizer.moments(), &all) {
            self.moments = self.moments.fitted(&self.optimizer, model);
        }
        // With the old values let go, the new can take their memory.
        drop(all);
        if let Some(rate) = rate {
            (*model, self.moments) =
                as_one_graph(|| self.moments.step(&self.optimizer, model, gradient, &rate));
        }
        self.steps += 1;
        evaluate_all(&(shared(model), self.moments.clone()))
    }

    /// The optimiser.
    pub fn optimizer(&self) -> &O {
        &self.optimizer
    }

    /// The optimiser, for changing its settings.
    pub fn optimizer_mut(&mut self) -> &mut O {
        &mut self.optimizer
    }

    /// How many steps it has taken.
    pub fn steps(&self) -> u64 {
        self.steps
    }
}

/// Computes the gradients that are needed, and gives a number that depends on them all, unless there are none.
#[track_caller]
fn await_gradient(model: &[Entry], gradient: &[Entry]) -> Result<Option<Array<f32>>> {
    let (count, other) = (model.len(), gradient.len());
    assert!(count == other, "`update` has a model of {count} arrays, and a gradient of {other}");
    let mut needed = Vec::new();
    for (own, Entry { tensor, .. }) in
        model.iter().zip(gradient).filter(|pair| pair.0.role == Role::Trainable)
    {
        let (name, wanted, found) = (&own.name, own.tensor.shape(), tensor.shape());
        assert!(wanted == found, "`{name}` has the shape {wanted:?}, and its gradient has {found:?}");
        if is_capturing(tensor.device()) {
            let notes = [
                ("why", "its state is on the host, which a replay would not advance"),
                ("help", "use a `Trainer`"),
            ];
            return Err(error(
                warpline_runtime::ErrorKind::Capture,
                "an `Updater` cannot be recorded",
                &notes,
            ));
        }
        needed.push(tensor.clone());
    }
    evaluate_all(&needed)?;
    let firsts =
        needed.iter().filter_map(|tensor| tensor.to_float::<f32>()).filter(|array| !array.is_empty());
    let witness =
        firsts.map(|array| array.flatten().slice(warpline_array::s![0])).reduce(|sum, more| sum + more);
    witness.map(|witness| witness.item().map(|_| witness)).transpose()
}

impl<O: fmt::Debug> fmt::Debug for Updater<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Updater")
            .field("optimizer", &self.optimizer)
            .field("steps", &self.steps)
            .finish_non_exhaustive()
    }
}
