//! What can be added to any optimiser.

use std::fmt;
use std::sync::Arc;

use warpline_array::Array;
use warpline_lang::Real;

use super::{Optimizer, Range, Schedule, Update};

/// An optimiser with a schedule, a clip or exemptions from weight decay, from the methods of [`Optimizer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Adjusted<O> {
    /// The optimiser that it adjusts.
    pub inner: O,
    adjustment: Adjustment,
}

#[derive(Clone)]
pub(super) enum Adjustment {
    Schedule(Schedule),
    Values(f64),
    Norm(f64),
    Exemption(Arc<dyn Fn(&str) -> bool + Send + Sync>),
}

impl fmt::Debug for Adjustment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Schedule(_) => f.write_str("with_schedule(..)"),
            Self::Values(limit) => write!(f, "clip_values({limit})"),
            Self::Norm(limit) => write!(f, "clip_norm({limit})"),
            Self::Exemption(_) => f.write_str("without_decay_of(..)"),
        }
    }
}

impl Adjustment {
    fn factor(&self, step: u64) -> f64 {
        let Self::Schedule(schedule) = self else { return 1.0 };
        match schedule.factor(step) {
            factor if factor >= 0.0 && factor.is_finite() => factor,
            factor => Range::NotNegative.expect(&format!("a schedule's factor at step {step}"), factor),
        }
    }

    fn clip<T: Real>(&self, gradients: &mut [Array<T>]) {
        match *self {
            Self::Values(limit) => {
                for gradient in gradients {
                    *gradient = gradient.clamp(T::from_f64(-limit), T::from_f64(limit));
                }
            }
            Self::Norm(limit) => {
                let squares = gradients.iter().map(|gradient| gradient.square().sum());
                let Some(squares) = squares.reduce(|sum, more| sum + more) else { return };
                // PyTorch's guard against a norm of zero.
                let scale =
                    ((squares.sqrt() + T::from_f64(1e-6)).recip() * T::from_f64(limit)).minimum(T::ONE);
                for gradient in gradients {
                    *gradient = &*gradient * &scale;
                }
            }
            Self::Schedule(_) | Self::Exemption(_) => {}
        }
    }
}

impl<O> Adjusted<O> {
    pub(super) fn new(inner: O, adjustment: Adjustment) -> Self {
        Self { inner, adjustment }
    }
}

impl<O: Optimizer> Optimizer for Adjusted<O> {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn learning_rate(&self, step: u64) -> f64 {
        self.inner.learning_rate(step) * self.adjustment.factor(step)
    }

    fn moments(&self) -> Vec<(&'static str, f64)> {
        self.inner.moments()
    }

    fn __settings(&self, parameters: &[String]) -> Vec<String> {
        let mut settings = self.inner.__settings(parameters);
        settings.push(format!("{:?}", self.adjustment));
        if let Adjustment::Exemption(is_exempt) = &self.adjustment {
            settings.extend(
                parameters.iter().filter(|name| is_exempt(name)).map(|name| format!("no decay of {name}")),
            );
        }
        settings
    }

    fn factors<T: Real>(&self, count: &Array<u64>, rate: &Array<T>) -> Vec<Array<T>> {
        self.inner.factors(count, rate)
    }

    fn prepare<T: Real>(&self, gradients: &mut [Array<T>]) {
        self.inner.prepare(gradients);
        self.adjustment.clip(gradients);
    }

    fn update<T: Real>(&self, update: &mut Update<'_, T>) {
        if let Adjustment::Exemption(is_exempt) = &self.adjustment {
            update.decays &= !is_exempt(update.name);
        }
        self.inner.update(update);
    }
}
