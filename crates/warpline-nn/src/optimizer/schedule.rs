//! Learning rates that change from step to step.

use std::f64::consts::PI;
use std::fmt;
use std::sync::Arc;

use super::Range;

/// A factor of the learning rate for each step, counted from 0, for [`with_schedule`](super::Optimizer::with_schedule).
///
/// It is computed on the host and costs no new recording. For example, `Schedule::warm_up(100).then(100,
/// Schedule::cosine(9900, 0.1))` rises to the full rate, and then falls to a tenth of it. Each function panics if a factor
/// is negative or a number of steps is 0.
#[doc(alias("lr_scheduler", "scheduler"))]
#[derive(Clone)]
#[must_use]
pub struct Schedule {
    factor: Arc<dyn Fn(u64) -> f64 + Send + Sync>,
    /// The step at which its last part starts, if it has several.
    last_start: Option<u64>,
}

#[track_caller]
fn span(steps: u64) -> f64 {
    Range::Positive.expect("a schedule's number of steps", steps as f64)
}

#[track_caller]
fn checked(factor: f64) -> f64 {
    Range::NotNegative.expect("a schedule's factor", factor)
}

/// Half a wave from one value to another, where it stays once `progress` is 1.
fn annealed(from: f64, to: f64, progress: f64) -> f64 {
    to + (from - to) * (1.0 + (PI * progress.min(1.0)).cos()) / 2.0
}

impl Schedule {
    /// Any function of the step. It may also read what the program changes, such as an atomic that a plateau lowers.
    pub fn from_fn(factor: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Self {
        Self { factor: Arc::new(factor), last_start: None }
    }

    /// The same factor throughout.
    #[track_caller]
    pub fn constant(factor: f64) -> Self {
        let factor = checked(factor);
        Self::from_fn(move |_| factor)
    }

    /// From 1, multiplied by `decay` after each `period` steps.
    #[doc(alias = "StepLR")]
    #[track_caller]
    pub fn step(period: u64, decay: f64) -> Self {
        let (_, decay) = (span(period), checked(decay));
        Self::from_fn(move |step| decay.powf((step / period) as f64))
    }

    /// From 1, multiplied by `decay` after each step.
    #[track_caller]
    pub fn exponential(decay: f64) -> Self {
        Self::step(1, decay)
    }

    /// A straight line from `first` at step 0 to `last` at step `steps`, where it stays.
    #[track_caller]
    pub fn linear(steps: u64, first: f64, last: f64) -> Self {
        let (steps, first, last) = (span(steps), checked(first), checked(last));
        Self::from_fn(move |step| last + (first - last) * (1.0 - step as f64 / steps).max(0.0))
    }

    /// `1 / steps`, `2 / steps` and so on up to 1, where it stays.
    #[track_caller]
    pub fn warm_up(steps: u64) -> Self {
        let steps = span(steps);
        Self::from_fn(move |step| ((step as f64 + 1.0) / steps).min(1.0))
    }

    /// Half a cosine wave from 1 at step 0 to `last` at step `steps`, where it stays.
    #[doc(alias = "CosineAnnealingLR")]
    #[track_caller]
    pub fn cosine(steps: u64, last: f64) -> Self {
        let (steps, last) = (span(steps), checked(last));
        Self::from_fn(move |step| annealed(1.0, last, step as f64 / steps))
    }

    /// Up from 1/25 to 1 in the first 30% of the steps, and down to 1/250,000 in the rest, as PyTorch's `OneCycleLR` with
    /// its defaults. It leaves the momentum as it is.
    #[track_caller]
    pub fn one_cycle(steps: u64) -> Self {
        const FIRST: f64 = 1.0 / 25.0;
        let (peak, end) = (0.3 * span(steps) - 1.0, steps as f64 - 1.0);
        Self::from_fn(move |step| match step as f64 {
            step if step < peak => annealed(FIRST, 1.0, step / peak),
            step => annealed(1.0, FIRST / 1e4, (step - peak) / (end - peak)),
        })
    }

    /// This one before step `start`, and from there on the next, which counts its own steps from 0.
    ///
    /// # Panics
    ///
    /// If it follows another `then`, and starts before that.
    #[doc(alias = "SequentialLR")]
    #[track_caller]
    pub fn then(self, start: u64, next: Self) -> Self {
        if let Some(last) = self.last_start.filter(|&last| start < last) {
            panic!(
                "a schedule's part would start at step {start}, and the one before starts at {last}\n  \
                 help: `then` takes the step to start at, and not a number of steps"
            );
        }
        let factor = move |step| if step < start { self.factor(step) } else { next.factor(step - start) };
        Self { last_start: Some(start), ..Self::from_fn(factor) }
    }

    /// The factor of a step.
    pub fn factor(&self, step: u64) -> f64 {
        (self.factor)(step)
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schedule").finish_non_exhaustive()
    }
}
