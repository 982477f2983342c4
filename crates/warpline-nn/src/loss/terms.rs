//! The terms of the losses that compare two arrays of one shape.

use warpline_array::extension::checked;
use warpline_array::{Array, Zip};
use warpline_lang::Float;
use warpline_lang::definition::Callee;
use warpline_macros::{device, device_fn};

use crate::activation::Activations;
use crate::activation::curves::{gated, sigmoid, softplus};

pub fn mse<T: Float>(predictions: &Array<T>, targets: &Array<T>) -> Array<T> {
    (predictions - targets).square()
}

pub fn mae<T: Float>(predictions: &Array<T>, targets: &Array<T>) -> Array<T> {
    (predictions - targets).map(device_fn!(|difference: T| difference.abs()))
}

#[track_caller]
pub fn huber<T: Float>(predictions: &Array<T>, targets: &Array<T>, delta: f64) -> Array<T> {
    assert!(delta > 0.0, "the delta of `huber` must be over 0, and is {delta}");
    let (delta, half) = (T::from_f64(delta), T::from_f32(0.5));
    (predictions - targets).map(device_fn!(|difference: T| {
        if difference.abs() > delta {
            delta * (difference.abs() - half * delta)
        } else {
            half * difference * difference
        }
    }))
}

#[device]
#[allow(dead_code)]
fn is_chance<T: Float>(value: T) -> bool {
    (value >= T::ZERO && value <= T::ONE) || value.is_nan()
}

#[device]
#[track_caller]
#[allow(dead_code)]
fn as_target<T: Float>(target: T) -> T {
    assert!(is_chance(target), "a binary loss got {target} for a target, which must be from 0 to 1");
    target
}

#[device]
#[track_caller]
#[allow(dead_code)]
fn as_probability<T: Float>(probability: T) -> T {
    assert!(
        is_chance(probability),
        "`binary_cross_entropy` got {probability} for a probability; for logits, use `binary_cross_entropy_with_logits`"
    );
    probability
}

#[device]
#[track_caller]
#[allow(dead_code)]
fn as_sign<T: Float>(sign: T) -> T {
    assert!(
        sign.abs() == T::ONE || sign.is_nan(),
        "`hinge` got {sign} for a sign, which must be 1 or -1; for labels of 0 and 1, give `2 * labels - 1`"
    );
    sign
}

/// `ln p` and `ln(1 - p)`, kept finite.
#[device]
#[allow(dead_code)]
fn logarithms<T: Float>(probability: T) -> (T, T) {
    let (least, own, other) = (T::from_f32(-100.0), probability.ln(), (-probability).ln_1p());
    (if own < least { least } else { own }, if other < least { least } else { other })
}

#[device]
#[derivative(of_probability_slopes::twin::<T>)]
#[allow(dead_code)]
fn of_probability<T: Float>(probability: T, target: T) -> T {
    let (own, other) = logarithms(probability);
    (target - T::ONE) * other - target * own
}

/// With PyTorch's bound, so that a probability of 0 or 1 is still pulled toward its target.
#[device]
#[allow(dead_code)]
fn of_probability_slopes<T: Float>(probability: T, target: T, _: T) -> [T; 2] {
    let (own, other) = logarithms(probability);
    [
        (probability - target) / (probability * (T::ONE - probability)).max(T::from_f32(1e-12).cast()),
        other - own,
    ]
}

#[track_caller]
pub fn binary_cross_entropy<T: Float>(probabilities: &Array<T>, targets: &Array<T>) -> Array<T> {
    let probabilities = &checked(Callee::of(as_probability::twin::<T>), probabilities);
    let targets = &checked(Callee::of(as_target::twin::<T>), targets);
    (probabilities, targets).map(device_fn!(|probability: T, target: T| of_probability(probability, target)))
}

/// The two parts have one sign, so nothing cancels where the answer is nearly right.
#[device]
#[derivative(of_logit_slopes::twin::<T>)]
#[allow(dead_code)]
fn of_logit<T: Float>(logit: T, target: T) -> T {
    gated(logit, if logit > T::ZERO { T::ONE - target } else { -target }) + softplus(-logit.abs())
}

#[device]
#[allow(dead_code)]
fn of_logit_slopes<T: Float>(logit: T, target: T, _: T) -> [T; 2] {
    [sigmoid(logit) - target, -logit]
}

#[track_caller]
pub fn binary_cross_entropy_with_logits<T: Float>(logits: &Array<T>, targets: &Array<T>) -> Array<T> {
    let targets = &checked(Callee::of(as_target::twin::<T>), targets);
    (logits, targets).map(device_fn!(|logit: T, target: T| of_logit(logit, target)))
}

/// The factor of a focal loss, from the chance of a wrong answer.
#[track_caller]
pub fn focus<T: Float>(chances: &Array<T>, gamma: f64) -> Array<T> {
    assert!(
        (0.0..f64::INFINITY).contains(&gamma),
        "the gamma of a focal loss must be finite and at least 0, and is {gamma}"
    );
    // A root has no finite slope at 0.
    chances.maximum(T::MIN_POSITIVE).powf(T::from_f64(gamma))
}

#[track_caller]
pub fn binary_focal<T: Float>(logits: &Array<T>, targets: &Array<T>, gamma: f64) -> Array<T> {
    let chances = targets * (-logits).sigmoid() - (targets - T::ONE) * logits.sigmoid();
    focus(&chances, gamma) * binary_cross_entropy_with_logits(logits, targets)
}

#[track_caller]
pub fn kl_divergence<T: Float>(log_probabilities: &Array<T>, targets: &Array<T>) -> Array<T> {
    let term = device_fn!(|given: T, target: T| if target == T::ZERO {
        T::ZERO
    } else {
        target * (target.ln() - given)
    });
    (log_probabilities, targets).map(term).sum_axis(-1)
}

#[track_caller]
pub fn hinge<T: Float>(scores: &Array<T>, signs: &Array<T>) -> Array<T> {
    (-(scores * checked(Callee::of(as_sign::twin::<T>), signs)) + T::ONE).relu()
}

pub fn poisson<T: Float>(log_rates: &Array<T>, counts: &Array<T>) -> Array<T> {
    log_rates.exp() - counts * log_rates
}

#[track_caller]
pub fn cosine_distance<T: Float>(predictions: &Array<T>, targets: &Array<T>) -> Array<T> {
    // PyTorch's guard against a length of zero.
    let guard = T::from_f64(1e-12);
    let scales =
        (predictions.square().sum_axis(-1) + guard).rsqrt() * (targets.square().sum_axis(-1) + guard).rsqrt();
    -((predictions * targets).sum_axis(-1) * scales) + T::ONE
}

#[track_caller]
pub fn dice<T: Float>(probabilities: &Array<T>, targets: &Array<T>) -> Array<T> {
    let shape = probabilities.shape();
    assert!(
        shape.len() > 1,
        "`dice` takes a batch of samples, and got the shape {shape:?}\n  help: use `insert_axis(0)`"
    );
    // Flattening them would fix an order that need not be that of memory.
    let axes: Vec<_> = (1..shape.len() as isize).collect();
    let sums = |terms: Array<T>| terms.sum_axis(&axes[..]);
    // The formula over a common denominator, which has no cancellation.
    sums((probabilities - targets).square()) / (sums(probabilities.square() + targets.square()) + T::ONE)
}
