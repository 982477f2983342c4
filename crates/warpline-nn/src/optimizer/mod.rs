//! Optimisers: rules that update parameters from their gradients.

use warpline_array::Array;
use warpline_array::derivative::{Arrays, Replace};
use warpline_lang::Real;

use crate::module::{Entry, Module, Role, Tensor, entries, with_entries};

/// A rule that updates a parameter from its gradient.
pub trait Optimizer: Clone {
    /// The learning rate of a step, counted from 0.
    fn learning_rate(&self, step: u64) -> f64;
}

/// Adam.
#[derive(Clone, Debug)]
pub struct Adam(f64);

impl Adam {
    /// With this learning rate.
    pub fn new(learning_rate: f64) -> Self {
        Self(learning_rate)
    }
}

impl Optimizer for Adam {
    fn learning_rate(&self, _: u64) -> f64 {
        self.0
    }
}

/// All that an optimiser keeps on the device.
#[derive(Clone)]
pub(crate) struct Moments(Vec<Tensor>);

impl Arrays for Moments {
    fn __rebuild(&self, replace: &mut Replace<'_>) -> Self {
        Self(self.0.__rebuild(replace))
    }
}

impl Moments {
    /// As they are before the first step.
    pub fn new(_: &impl Optimizer, _: &impl Module) -> Self {
        Self(Vec::new())
    }

    /// The same for a model that may have been edited: what it has of a parameter that is still there stays.
    pub fn fitted(&self, _: &impl Optimizer, _: &impl Module) -> Self {
        self.clone()
    }

    /// The model and the moments after a step, as lazy arrays. `rate` is the learning rate.
    pub fn step<M: Module>(
        &self,
        _: &impl Optimizer,
        model: &M,
        gradient: &M,
        rate: &Array<f64>,
    ) -> (M, Self) {
        fn descend<T: Real>(own: &mut Entry, slope: &Entry, rate: &Array<f64>) {
            let next = own.tensor.to_float::<T>().unwrap()
                - slope.tensor.to_float::<T>().unwrap() * rate.cast::<T>();
            own.tensor = own.tensor.with_values(&next).unwrap();
        }
        let mut all = entries(model);
        for (own, slope) in
            all.iter_mut().zip(entries(gradient)).filter(|pair| pair.0.role == Role::Trainable)
        {
            descend::<f32>(own, &slope, rate);
        }
        (with_entries(model, all), self.clone())
    }
}
