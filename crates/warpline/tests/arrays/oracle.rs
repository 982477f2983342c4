//! Compares arrays with what NumPy gave for an expression. `scripts/numpy_cases.py` records that, and has
//! the inputs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use warpline::prelude::*;

use crate::devices::device;

static TABLE: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    include_str!("recorded/edge_cases.txt").lines().map(|line| line.split_once(" => ").unwrap()).collect()
});

/// One of the script's inputs.
pub fn input<T: Number>(name: &str) -> Array<T> {
    let (shape, elements) = TABLE[name].split_once(':').unwrap();
    let shape: Vec<usize> = words(shape).map(|len| len.parse().unwrap()).collect();
    let number = |word: &str| word.parse::<i128>().map_or_else(|_| float(word).cast(), Number::cast::<T>);
    Array::from_slice(&words(elements).map(number).collect::<Vec<T>>(), shape, &device()).unwrap()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_value = |word: &&str| word.parse::<f64>().is_ok() || word.parse::<bool>().is_ok();
    text.split([' ', ',', '[', ']']).filter(is_value)
}

fn float(word: &str) -> f64 {
    word.parse().unwrap_or(f64::NAN)
}

fn agree(ours: &str, theirs: &str, tolerance: f64) -> bool {
    if [ours, theirs].iter().any(|word| word.parse::<i128>().is_ok() || word.parse::<bool>().is_ok()) {
        return ours == theirs;
    }
    let (ours, theirs) = (float(ours), float(theirs));
    let is_close = theirs.is_normal() && (ours - theirs).abs() <= tolerance * theirs.abs();
    is_close || ours.to_bits() == theirs.to_bits() || (ours.is_nan() && theirs.is_nan())
}

/// The disagreements of one test. Dropping it fails the test with all of them.
#[derive(Default)]
pub struct NumPy(RefCell<Vec<String>>);

impl NumPy {
    /// The same shape and elements, down to the sign of a zero, or an error from both.
    pub fn same<T: Element + Debug>(&self, expression: &str, array: Array<T>) {
        self.close(expression, array, 0.0);
    }

    /// [`same`](Self::same), but for a relative error in floats that are finite and not zero.
    pub fn close<T: Element + Debug>(&self, expression: &str, array: Array<T>, tolerance: f64) {
        let ours = array.to_vec().map(|elements| format!("{:?}: {elements:?}", array.shape()));
        self.compare(expression, &ours.unwrap_or_else(|error| format!("error: {error}")), tolerance);
    }

    /// NumPy raises an error, and the work panics.
    pub fn refuses<R>(&self, expression: &str, work: impl FnOnce() -> R) {
        let is_refused = catch_unwind(AssertUnwindSafe(work)).is_err();
        self.compare(expression, if is_refused { "error:" } else { "no panic:" }, 0.0);
    }

    fn compare(&self, expression: &str, ours: &str, tolerance: f64) {
        let Some(theirs) = TABLE.get(expression) else {
            return self.0.borrow_mut().push(format!("unrecorded: {expression}"));
        };
        let (shape, elements) = ours.split_once(':').unwrap();
        let is_right = theirs.split_once(':').map_or(shape == "error", |(their_shape, their_elements)| {
            shape == their_shape
                && words(elements).count() == words(their_elements).count()
                && words(elements).zip(words(their_elements)).all(|(a, b)| agree(a, b, tolerance))
        });
        if !is_right {
            self.0.borrow_mut().push(format!("{expression}\n  NumPy:    {theirs}\n  Warpline: {ours}"));
        }
    }
}

impl Drop for NumPy {
    fn drop(&mut self) {
        let faults = self.0.get_mut();
        assert!(faults.is_empty() || std::thread::panicking(), "\n{}", faults.join("\n"));
    }
}
