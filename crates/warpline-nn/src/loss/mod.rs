//! Losses. Each is a function that gives the mean, and a method of a `Reduction` that gives that or another.
//!
//! `cross_entropy` has those of labels, `terms` the formulas of the rest, `labels` their checks and one-hot codes,
//! and `metrics` what judges a classifier.

mod cross_entropy;
mod labels;
mod metrics;
mod terms;

use warpline_array::Array;
use warpline_array::extension::expect_one_device;
use warpline_lang::{Float, Integer};

pub use self::cross_entropy::{CrossEntropy, cross_entropy};
pub use self::labels::{one_cold, one_hot};
pub use self::metrics::{accuracy, confusion_matrix, intersection_over_union};
use crate::activation::Wide;

/// What a loss makes of its terms. Each loss is also a method, as in `Reduction::Sum.mse(&predictions, &targets)`.
///
/// For a weight on each term, multiply those that [`None`](Self::None) gives. The 16-bit types compute in `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean, which is NaN if there are none.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// It leaves them as they are.
    None,
}

impl Reduction {
    fn of<T: Float>(self, terms: Array<T>) -> Array<T> {
        match self {
            // The rule of a product is cheap enough to be fused into any kernel, and that of a quotient is not.
            Self::Mean => terms.sum() * T::from_f64((terms.len() as f64).recip()),
            Self::Sum => terms.sum(),
            Self::None => terms,
        }
    }

    /// [`focal`] with this reduction.
    #[must_use]
    #[track_caller]
    pub fn focal<T: Float, I: Integer>(self, logits: &Array<T>, labels: &Array<I>, gamma: f64) -> Array<T> {
        let losses = cross_entropy::for_each_label("focal", logits, labels);
        self.of(terms::focus(&-(-&losses).exp_m1(), gamma) * losses).cast()
    }
}

/// The mean of `(1 - p)^gamma · -ln p`, where `p` is the label's probability: a [`cross_entropy()`] that heeds easy samples
/// less. The usual `gamma` is 2.
///
/// # Panics
///
/// If the shapes do not fit, or `gamma` is negative.
#[must_use]
#[track_caller]
pub fn focal<T: Float, I: Integer>(logits: &Array<T>, labels: &Array<I>, gamma: f64) -> Array<T> {
    Reduction::Mean.focal(logits, labels, gamma)
}

/// Broadcasting would silently pair each prediction `[n, 1]` with each target `[n]`.
#[track_caller]
fn expect_same_shapes(name: &str, predictions: &[usize], targets: &[usize]) {
    let help = match (predictions, targets) {
        _ if predictions == targets => return,
        ([batch, classes, places @ ..], [other, rest @ .., last])
            if (batch, classes, places) == (other, last, rest) =>
        {
            "for targets whose classes are last, as `one_hot` gives them, use `move_axis(-1, 1)`"
        }
        ([batch, (2..), places @ ..], [other, rest @ ..]) if (batch, places) == (other, rest) => {
            "for targets that are labels, use `one_hot(&labels, classes).move_axis(-1, 1)`"
        }
        _ => "`squeeze_axis` drops an axis of length 1, and `broadcast_to` repeats a target",
    };
    panic!(
        "`{name}` has predictions of shape {predictions:?} and targets of shape {targets:?}, which must be equal\n  help: {help}"
    );
}

macro_rules! losses {
    ($($(#[$attribute:meta])* fn $name:ident($given:ident, $wanted:ident $(, $setting:ident)?);)*) => {$(
        $(#[$attribute])*
        ///
        /// # Panics
        ///
        #[doc = concat!("Unless the shapes are equal", $(", or if `", stringify!($setting), "` is out of range",)? ".")]
        #[must_use]
        #[track_caller]
        pub fn $name<T: Float>($given: &Array<T>, $wanted: &Array<T> $(, $setting: f64)?) -> Array<T> {
            Reduction::Mean.$name($given, $wanted $(, $setting)?)
        }

        impl Reduction {
            #[doc = concat!("[`", stringify!($name), "`] with this reduction.")]
            #[must_use]
            #[track_caller]
            pub fn $name<T: Float>(self, $given: &Array<T>, $wanted: &Array<T> $(, $setting: f64)?) -> Array<T> {
                expect_same_shapes(stringify!($name), $given.shape(), $wanted.shape());
                expect_one_device(stringify!($name), $given.device(), $wanted.device());
                self.of(terms::$name::<Wide<T>>(&$given.cast(), &$wanted.cast() $(, $setting)?)).cast()
            }
        }
    )*};
}

losses! {
    /// The mean of `(prediction - target)²`.
    #[doc(alias = "mse_loss")]
    fn mse(predictions, targets);

    /// The mean of `|prediction - target|`.
    #[doc(alias = "l1_loss")]
    fn mae(predictions, targets);

    /// The mean of `d² / 2` for differences `d` within a positive `delta`, and of `delta · (|d| - delta / 2)` beyond.
    #[doc(alias = "smooth_l1_loss")]
    fn huber(predictions, targets, delta);

    /// The mean of `-t ln p - (1 - t) ln(1 - p)`, with each logarithm at least -100, as in PyTorch. A probability or a target
    /// outside 0 to 1 panics on the device. [`binary_cross_entropy_with_logits`] is more accurate.
    fn binary_cross_entropy(probabilities, targets);

    /// [`binary_cross_entropy`] of the logits' sigmoid, which is stable however great they are. It checks the targets too.
    #[doc(alias = "logitbinarycrossentropy")]
    fn binary_cross_entropy_with_logits(logits, targets);

    /// The mean of [`binary_cross_entropy_with_logits`] times the chance of a wrong answer to the power `gamma`, usually 2.
    #[doc(alias = "sigmoid_focal_loss")]
    fn binary_focal(logits, targets, gamma);

    /// The mean of `Σ t (ln t - x)` over distributions on the last axis, where a `t` of 0 adds nothing. For a matrix that
    /// is PyTorch's `batchmean`.
    #[doc(alias("kl_div", "kldivergence"))]
    fn kl_divergence(log_probabilities, targets);

    /// The mean of `max(0, 1 - score · sign)`, for signs that are 1 or -1. Any other panics on the device.
    fn hinge(scores, signs);

    /// The mean of `eˣ - count · x`: the negative log-likelihood of counts with the rate `eˣ`, less its constant.
    #[doc(alias = "poisson_nll_loss")]
    fn poisson(log_rates, counts);

    /// The mean of 1 less the cosine of the angle between vectors on the last axis. A vector of zeros gives 1.
    #[doc(alias = "cosine_embedding_loss")]
    fn cosine_distance(predictions, targets);

    /// The mean of `1 - (2 Σ p t + 1) / (Σ p² + Σ t² + 1)` over samples on the first axis, each summed over the other axes.
    ///
    /// It takes a softmax or a sigmoid, and not logits. Classes are summed over too, so the largest count most; to have
    /// them count alike, reshape both arrays to `[batch · classes, pixels]`.
    fn dice(probabilities, targets);
}
