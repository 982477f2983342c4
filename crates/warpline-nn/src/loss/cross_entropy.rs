//! The losses of a choice among classes.

use std::panic::Location;

use warpline_array::derivative::with_rule;
use warpline_array::extension::{expect_one_device, resolve_axis};
use warpline_array::{Array, Keep, Zip};
use warpline_lang::{Float, Integer, Number, Scalar};
use warpline_macros::{DeviceType, device_fn};

use super::Reduction;
use super::labels::{Labels, NO_CLASS, along, expect_labels};
use crate::activation::{Activations, Wide};

/// With up to so many classes, the gradient finds its softmax anew, which takes less than waiting for the loss's kernel.
const FEW_CLASSES: usize = 128;

/// The mean of `-ln(softmax(logits)[label])`. [`CrossEntropy`] has the options.
///
/// The logits are `[batch, classes, ..]` for labels `[batch, ..]`, or `[classes]` for a single label. It is stable for any
/// finite logits, and `-∞` rules a class out.
///
/// A label that is no class panics on the device, so reading the loss or its gradient gives an error with the label.
///
/// # Panics
///
/// If the shapes do not fit.
#[doc(alias("logitcrossentropy", "CrossEntropyLoss"))]
#[must_use]
#[track_caller]
pub fn cross_entropy<T: Float, I: Integer>(logits: &Array<T>, labels: &Array<I>) -> Array<T> {
    Reduction::Mean.of(for_each_label("cross_entropy", logits, labels)).cast()
}

/// The terms of [`cross_entropy`], in the labels' shape.
#[track_caller]
pub(super) fn for_each_label<T: Float, I: Integer>(
    name: &str,
    logits: &Array<T>,
    labels: &Array<I>,
) -> Array<Wide<T>> {
    surprisals(logits, CrossEntropy::new().labels(name, logits, labels)).reshape(labels.shape())
}

/// [`cross_entropy`] with options, which mean what PyTorch's do.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CrossEntropy {
    axis: Option<isize>,
    weights: Option<Array<f64>>,
    ignored: Option<i64>,
    smoothing: f64,
    reduction: Reduction,
}

impl CrossEntropy {
    /// With none of them.
    pub fn new() -> Self {
        Self::default()
    }

    /// The same with the classes on another axis than 1, such as -1 for logits `[batch, time, vocabulary]`.
    pub fn with_class_axis(self, axis: isize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    /// The same with a factor for each class. A mean over labels then divides by the sum of their factors.
    pub fn with_class_weights<T: Float>(self, weights: &Array<T>) -> Self {
        Self { weights: Some(weights.cast()), ..self }
    }

    /// The same with a label that has no loss and does not count in a mean, as for padding.
    #[doc(alias = "ignore_index")]
    pub fn with_ignored_label(self, label: i64) -> Self {
        Self { ignored: Some(label), ..self }
    }

    /// The same with this share of each target spread evenly over all classes.
    ///
    /// # Panics
    ///
    /// Unless it is from 0 to 1.
    #[track_caller]
    pub fn with_label_smoothing(self, smoothing: f64) -> Self {
        assert!(
            (0.0..=1.0).contains(&smoothing),
            "label smoothing is a share from 0 to 1, and cannot be {smoothing}"
        );
        Self { smoothing, ..self }
    }

    /// The same with another reduction than the mean. With none, the result has the labels' shape.
    pub fn with_reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// The loss of logits for labels.
    ///
    /// # Panics
    ///
    /// If the shapes do not fit.
    #[must_use]
    #[track_caller]
    pub fn loss<T: Float, I: Integer>(&self, logits: &Array<T>, labels: &Array<I>) -> Array<T> {
        let labels = self.labels("cross_entropy", logits, labels);
        if self.smoothing > 0.0 {
            return self.of_logarithms(&logits.cast::<Wide<T>>().log_softmax(labels.axis), &labels).cast();
        }
        self.over_labels(surprisals(logits, labels.clone()), None, &labels).cast()
    }

    /// The same for the logarithms of probabilities, as [`log_softmax`](Activations::log_softmax) gives them: the negative
    /// log-likelihood.
    #[doc(alias("nll_loss", "NLLLoss"))]
    #[must_use]
    #[track_caller]
    pub fn nll<T: Float, I: Integer>(&self, log_probabilities: &Array<T>, labels: &Array<I>) -> Array<T> {
        let labels = self.labels("nll", log_probabilities, labels);
        self.of_logarithms(&log_probabilities.cast::<Wide<T>>(), &labels).cast()
    }

    /// The loss of logits for targets of the same shape, which have a probability for each class.
    ///
    /// # Panics
    ///
    /// If the shapes do not fit, or a label is to be ignored.
    #[must_use]
    #[track_caller]
    pub fn soft_loss<T: Float>(&self, logits: &Array<T>, targets: &Array<T>) -> Array<T> {
        let (shape, other) = (logits.shape(), targets.shape());
        assert!(
            shape == other,
            "`soft_loss` has logits of shape {shape:?} and targets of shape {other:?}, which must be equal"
        );
        assert!(
            self.ignored.is_none(),
            "`soft_loss` has no labels, so it cannot ignore one\n  help: take the terms with `Reduction::None`, and weigh them"
        );
        let (axis, classes) = self.classes("soft_loss", shape);
        let mut targets = targets.cast::<Wide<T>>();
        if self.smoothing > 0.0 {
            let [kept, even] =
                [1.0 - self.smoothing, self.smoothing / classes as f64].map(Number::cast::<Wide<T>>);
            targets = targets * kept + even;
        }
        let targets = self.weighted(targets, axis);
        let logarithms = logits.cast::<Wide<T>>().log_softmax(axis);
        // A class that is ruled out costs nothing where it is not wanted.
        let is_void = targets.equal(Wide::<T>::ZERO) & logarithms.is_infinite();
        self.reduction.of(-(is_void.if_else(Wide::<T>::ZERO, logarithms) * targets).sum_axis(axis)).cast()
    }

    /// The axis of the classes, and their number.
    #[track_caller]
    fn classes(&self, name: &str, shape: &[usize]) -> (isize, usize) {
        let axis = resolve_axis(name, self.axis.unwrap_or(isize::from(shape.len() > 1)), shape);
        let classes = shape[axis];
        assert!(
            (1..NO_CLASS as usize).contains(&classes),
            "`{name}` takes from 1 to 2³² - 2 classes, and the shape {shape:?} has {classes} on axis {axis}"
        );
        if let Some(weights) = self.weights.as_ref().map(Array::shape) {
            assert!(
                weights == [classes],
                "`{name}` has class weights of shape {weights:?}, and the shape {shape:?} has {classes} classes on axis {axis}"
            );
        }
        (axis as isize, classes)
    }

    #[track_caller]
    pub(super) fn labels<T: Float, I: Integer>(
        &self,
        name: &str,
        scores: &Array<T>,
        labels: &Array<I>,
    ) -> Labels<I> {
        expect_one_device(name, scores.device(), labels.device());
        let (axis, classes) = self.classes(name, scores.shape());
        expect_labels(name, scores.shape(), labels.shape(), axis as usize);
        Labels {
            values: labels.insert_axis(axis),
            axis,
            classes,
            ignored: self.ignored,
            blame: Location::caller(),
        }
    }

    /// Each value times its class's weight.
    #[track_caller]
    fn weighted<R: Float>(&self, values: Array<R>, axis: isize) -> Array<R> {
        let Some(weights) = &self.weights else { return values };
        weights.cast::<R>().reshape(along(values.ndim(), axis, weights.len())) * values
    }

    #[track_caller]
    fn of_logarithms<R: Float, I: Integer>(&self, logarithms: &Array<R>, labels: &Labels<I>) -> Array<R> {
        let (axis, smoothing) = (labels.axis, self.smoothing);
        let own = labels.marks(&labels.checked()).if_else(logarithms, R::ZERO).sum_axis(Keep(axis));
        let spread = (smoothing > 0.0).then(|| {
            self.weighted(logarithms.clone(), axis).sum_axis(Keep(axis))
                * R::from_f64(-smoothing / labels.classes as f64)
        });
        self.over_labels(own * R::from_f64(smoothing - 1.0), spread, labels)
    }

    /// The result, from each label's loss before it is weighted, and from what smoothing adds to that.
    #[track_caller]
    fn over_labels<R: Float, I: Integer>(
        &self,
        mut losses: Array<R>,
        spread: Option<Array<R>>,
        labels: &Labels<I>,
    ) -> Array<R> {
        let counts = self.ignored.map(|_| labels.checked().not_equal(NO_CLASS));
        let weights = self
            .weights
            .as_ref()
            .map(|weights| weights.take(&labels.checked().minimum(labels.classes as u32 - 1)).cast::<R>());
        let counted =
            |values: Array<R>| counts.iter().fold(values, |values, counts| counts.if_else(values, R::ZERO));
        losses = weights.iter().fold(losses, |losses, weights| losses * weights);
        losses =
            counted(spread.iter().fold(losses, |losses, spread| losses + spread)).squeeze_axis(labels.axis);
        if self.reduction != Reduction::Mean || (counts.is_none() && weights.is_none()) {
            return self.reduction.of(losses);
        }
        losses.sum() / counted(weights.unwrap_or_else(|| Array::ones([], losses.device()))).sum()
    }
}

/// What one pass over a row of logits finds. The log-sum-exp stays in two parts, whose sum would round.
#[derive(Clone, Copy, DeviceType)]
struct Row<T> {
    greatest: T,
    log_sum: T,
    loss: T,
}

/// `-ln(softmax(logits)[label])`, in the labels' shape. It means nothing for an ignored one.
fn surprisals<T: Float, I: Integer>(logits: &Array<T>, labels: Labels<I>) -> Array<Wide<T>> {
    let (x, axis) = (logits.stop_gradient().cast::<Wide<T>>(), Keep(labels.axis));
    let greatest = x.max_axis(axis);
    let sum = (&x - &greatest).exp().sum_axis(axis);
    // Unlike a gather, this fuses with whatever the logits come from.
    let own = labels.marks(&labels.checked()).if_else(&x, Wide::<T>::ZERO).sum_axis(axis);
    let rows = (&greatest, &sum, &own).map(device_fn!(|greatest: Wide<T>, sum: Wide<T>, own: Wide<T>| {
        let log_sum = sum.ln();
        Row { greatest, log_sum, loss: (greatest - own) + log_sum }
    }));
    let losses = rows.map(device_fn!(|row: Row<Wide<T>>| row.loss));
    let saved = (labels.classes > FEW_CLASSES).then_some(rows);
    with_rule("cross_entropy", logits, &losses, move |logits, _, of_losses| {
        let x = logits.cast::<Wide<T>>();
        // The saved rows are constants, which a second derivative cannot go through. They have checked the labels.
        let (probabilities, classes) = match saved.as_ref().filter(|_| !logits.is_traced()) {
            Some(rows) => (
                (&x, rows).map(device_fn!(|x: Wide<T>, row: Row<Wide<T>>| ((x - row.greatest)
                    - row.log_sum)
                    .exp())),
                labels.values.cast(),
            ),
            None => (x.softmax(labels.axis), labels.checked()),
        };
        Ok(((probabilities - labels.marks(&classes).cast::<Wide<T>>()) * of_losses).cast())
    })
}
