//! From labels to one-hot codes and back, and how often scores pick the label.

use std::panic::Location;

use warpline_array::Array;
use warpline_lang::{Float, Integer, Number, Scalar};

use super::CrossEntropy;
use super::cross_entropy::Labels;

/// The labels with a new last axis of classes, which has 1 at each one's own class and 0 elsewhere.
///
/// A label that is no class panics on the device, so reading the result gives an error with the label.
///
/// # Panics
///
/// If there are no classes, or over 2³² - 2.
#[doc(alias("onehot", "onehotbatch"))]
#[must_use]
#[track_caller]
pub fn one_hot<T: Scalar>(labels: &Array<impl Integer>, classes: usize) -> Array<T> {
    assert!(
        (1..u32::MAX as usize).contains(&classes),
        "`one_hot` takes from 1 to 2³² - 2 classes, and got {classes}"
    );
    let labels = Labels {
        values: labels.insert_axis(-1),
        axis: labels.ndim() as isize,
        classes,
        ignored: None,
        blame: Location::caller(),
    };
    labels.marks(&labels.checked()).cast()
}

/// The class with the greatest score on the last axis: the inverse of [`one_hot`]. The first wins a tie.
///
/// # Panics
///
/// If the scores have no axis.
#[doc(alias = "onecold")]
#[must_use]
#[track_caller]
pub fn one_cold<T: Number>(scores: &Array<T>) -> Array<usize> {
    scores.argmax_axis(-1)
}

/// The share of the labels that have the greatest score, for the shapes that [`cross_entropy`](super::cross_entropy()) takes.
/// The first class wins a tie, and a NaN among the scores counts as wrong.
///
/// # Panics
///
/// If the shapes do not fit.
#[must_use]
#[track_caller]
pub fn accuracy<T: Float, I: Integer>(scores: &Array<T>, labels: &Array<I>) -> Array<f32> {
    let labels = CrossEntropy::new().labels("accuracy", scores, labels);
    let (greatest, picked) = scores.stop_gradient().max_with_index_axis(warpline_array::Keep(labels.axis));
    let is_right = picked.cast::<u32>().equal(labels.checked()) & greatest.equal(&greatest);
    is_right.count().cast::<f32>() / is_right.len() as f32
}
