//! Optimisers: rules that update parameters from their gradients.
//!
//! `rules` has the usual ones, `adjusted` adds clipping or a `schedule` to any, and `moments` applies one to a whole
//! model, for a trainer or an `updater`.

mod adjusted;
mod moments;
mod rules;
mod schedule;
mod updater;

use std::sync::Arc;

use warpline_array::Array;
use warpline_lang::Real;

pub use self::adjusted::Adjusted;
use self::adjusted::Adjustment;
pub(crate) use self::moments::Moments;
pub use self::rules::{AdaDelta, AdaGrad, Adam, AdamW, RmsProp, Sgd};
pub use self::schedule::Schedule;
pub use self::updater::Updater;

/// A rule that updates a parameter from its gradient. A [`Trainer`](crate::nn::Trainer) or an [`Updater`] applies it.
///
/// It has only settings. A rule of your own is an array expression, which becomes one pass over each parameter:
///
/// ```
/// use warpline::nn::prelude::*;
/// use warpline::nn::{Update, Updater};
/// use warpline::prelude::*;
///
/// #[derive(Clone)]
/// struct Signum;
///
/// impl Optimizer for Signum {
///     fn name(&self) -> &str {
///         "Signum"
///     }
///
///     fn learning_rate(&self, _step: u64) -> f64 {
///         0.125
///     }
///
///     fn moments(&self) -> Vec<(&'static str, f64)> {
///         vec![("average", 0.0)]
///     }
///
///     fn update<T: Real>(&self, update: &mut Update<'_, T>) {
///         update.moments[0] = &update.moments[0] * T::from_f64(0.9) + &update.gradient;
///         update.parameter -= update.moments[0].sign() * update.rate;
///     }
/// }
///
/// let mut model = Dense::<f32>::from_parameters(Array::ones([1, 1], &Device::auto()?).into(), None);
/// let mut updater = Updater::new(Signum.with_schedule(Schedule::exponential(0.5)));
/// for _ in 0..2 {
///     let gradient = grad(&model, |model| model.weight.square().sum());
///     updater.update(&mut model, &gradient)?;
/// }
/// assert_eq!(model.weight.item()?, 1.0 - 0.125 - 0.0625);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// `T` is `f64` for a model that has such parameters, and otherwise `f32`, so 16-bit parameters have `f32` moments. A
/// trainer records the rule once and replays it, so only the learning rate may change on the host.
///
/// A parameter that the loss does not reach has a gradient of zero, so weight decay and momentum still move it, where
/// PyTorch would skip it. To leave it as it is, [`freeze`](crate::nn::Module::freeze) it.
pub trait Optimizer: Clone {
    /// What a checkpoint calls the rule.
    fn name(&self) -> &str;

    /// The learning rate of a step, counted from 0.
    fn learning_rate(&self, step: u64) -> f64;

    /// The name and the first value of each array that it keeps for a parameter, in the parameter's shape.
    fn moments(&self) -> Vec<(&'static str, f64)> {
        Vec::new()
    }

    /// Single numbers that many parameters need, such as bias corrections. One kernel computes them all, without waiting
    /// for the gradients. `count` is the number of updates of those parameters, with this one.
    #[allow(unused_variables)]
    fn factors<T: Real>(&self, count: &Array<u64>, rate: &Array<T>) -> Vec<Array<T>> {
        Vec::new()
    }

    /// Changes the gradients of all the parameters that are trained, before any update.
    #[allow(unused_variables)]
    fn prepare<T: Real>(&self, gradients: &mut [Array<T>]) {}

    /// Replaces one parameter and its moments.
    fn update<T: Real>(&self, update: &mut Update<'_, T>);

    /// Its settings in words, for a model with these parameters, so that ranks can compare them.
    #[doc(hidden)]
    fn __settings(&self, _parameters: &[String]) -> Vec<String> {
        Vec::new()
    }

    /// The same, with its learning rate multiplied by a schedule's factor.
    fn with_schedule(self, schedule: Schedule) -> Adjusted<Self> {
        Adjusted::new(self, Adjustment::Schedule(schedule))
    }

    /// The same, with each element of the gradients held within `±limit`.
    ///
    /// # Panics
    ///
    /// Unless the limit is positive.
    #[doc(alias = "clip_grad_value_")]
    #[track_caller]
    fn clip_values(self, limit: f64) -> Adjusted<Self> {
        Adjusted::new(self, Adjustment::Values(Range::Positive.expect("the limit of `clip_values`", limit)))
    }

    /// The same, with the gradients scaled down where the Euclidean norm of them all together is over a limit. Clips apply
    /// in the order in which they are added.
    ///
    /// # Panics
    ///
    /// Unless the limit is positive.
    #[doc(alias = "clip_grad_norm_")]
    #[track_caller]
    fn clip_norm(self, limit: f64) -> Adjusted<Self> {
        Adjusted::new(self, Adjustment::Norm(Range::Positive.expect("the limit of `clip_norm`", limit)))
    }

    /// The same, with no weight decay for the parameters whose names pass a test, such as `|name| name.ends_with("bias")`.
    fn without_decay_of(self, test: impl Fn(&str) -> bool + Send + Sync + 'static) -> Adjusted<Self> {
        Adjusted::new(self, Adjustment::Exemption(Arc::new(test)))
    }
}

/// One parameter's step, for [`Optimizer::update`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Update<'a, T: Real> {
    /// The parameter's name in its model.
    pub name: &'a str,
    /// Its values, to be replaced.
    pub parameter: Array<T>,
    /// Its gradient.
    pub gradient: Array<T>,
    /// The arrays of [`Optimizer::moments`], to be replaced.
    pub moments: Vec<Array<T>>,
    /// The learning rate.
    pub rate: &'a Array<T>,
    /// What [`Optimizer::factors`] gave.
    pub factors: &'a [Array<T>],
    /// Whether weight decay applies to it.
    pub decays: bool,
}

/// The values that a setting can have.
#[derive(Clone, Copy)]
enum Range {
    Positive,
    NotNegative,
    /// The share of an average that is kept.
    BelowOne,
    UpToOne,
}

impl Range {
    #[track_caller]
    fn expect(self, setting: &str, value: f64) -> f64 {
        let (fits, wanted) = match self {
            Self::Positive => (value > 0.0, "over 0"),
            Self::NotNegative => ((0.0..f64::INFINITY).contains(&value), "finite and at least 0"),
            Self::BelowOne => ((0.0..1.0).contains(&value), "at least 0 and below 1"),
            Self::UpToOne => ((0.0..=1.0).contains(&value), "from 0 to 1"),
        };
        assert!(fits, "{setting} must be {wanted}, and is {value}");
        value
    }
}
