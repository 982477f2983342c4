//! Inputs for the tests, the cases recorded from NumPy and SciPy, and comparisons with those.
// Which of these are used depends on the features.
#![allow(dead_code)]

use std::cell::RefCell;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tempfile::NamedTempFile;
use warpline::prelude::*;
use warpline::{NpzReader, Selector};

pub fn device() -> Device {
    Device::auto().unwrap()
}

/// The arrays in a `.npz` that a script in `scripts` wrote.
pub struct Recorded {
    reader: RefCell<NpzReader>,
    _file: NamedTempFile,
}

impl Recorded {
    pub fn new(bytes: &[u8]) -> Self {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Self { reader: RefCell::new(NpzReader::open(&file).unwrap()), _file: file }
    }

    pub fn names(&self) -> Vec<String> {
        self.reader.borrow().names()
    }

    /// One of them, converted from the type that it was saved in.
    pub fn array<T: Scalar>(&self, name: &str) -> Array<T> {
        narrowed(&self.wide(name))
    }

    fn wide(&self, name: &str) -> Array<Complex<f64>> {
        let (reader, cpu) = (&mut *self.reader.borrow_mut(), &Device::cpu());
        (reader.load::<f64>(name, cpu).map(|array| array.cast()))
            .or_else(|_| reader.load::<f32>(name, cpu).map(|array| array.cast()))
            .or_else(|_| reader.load::<i64>(name, cpu).map(|array| array.cast()))
            .or_else(|_| reader.load::<i32>(name, cpu).map(|array| array.cast()))
            .or_else(|_| reader.load::<Complex<f32>>(name, cpu).map(|array| array.cast()))
            .or_else(|_| reader.load(name, cpu))
            .unwrap()
    }
}

fn narrowed<T: Scalar>(on_cpu: &Array<Complex<f64>>) -> Array<T> {
    Array::from_slice(&on_cpu.cast().to_vec().unwrap(), on_cpu.shape(), &device()).unwrap()
}

/// Numbers whose parts are between -1 and 1.
pub fn random<T: Scalar>(shape: impl AsRef<[usize]>, seed: u64) -> Array<T> {
    narrowed(&random_on_cpu(shape.as_ref(), seed))
}

fn random_on_cpu(shape: &[usize], seed: u64) -> Array<Complex<f64>> {
    let mut generator = SmallRng::seed_from_u64(seed);
    let mut part = || generator.random_range(-1.0..1.0);
    let values: Vec<_> = (0..shape.iter().product()).map(|_| Complex::new(part(), part())).collect();
    Array::from_slice(&values, shape, &Device::cpu()).unwrap()
}

/// The elements, in a type that holds any of them.
#[track_caller]
pub fn wide<T: Scalar>(array: &Array<T>) -> Vec<Complex<f64>> {
    let on_cpu = Array::from_slice(&array.to_vec().unwrap(), array.shape(), &Device::cpu()).unwrap();
    on_cpu.cast().to_vec().unwrap()
}

/// The distance from 1 to the next number of a float type, or of a complex one's parts.
pub fn epsilon<T: Scalar>() -> f64 {
    match std::any::type_name::<T>() {
        name if name.contains("bf16") => bf16::EPSILON.to_f64(),
        name if name.contains("f16") => f16::EPSILON.to_f64(),
        name if name.contains("f32") => f32::EPSILON.into(),
        _ => f64::EPSILON,
    }
}

/// The shapes are the same, and no element is off by more than this share of the largest that is expected.
#[track_caller]
pub fn assert_close<T: Scalar, U: Scalar>(label: &str, ours: &Array<T>, expected: &Array<U>, tolerance: f64) {
    let label = format!("{label}, in {}", std::any::type_name::<T>());
    assert_eq!(ours.shape(), expected.shape(), "{label}");
    if let Err(error) = ours.to_vec() {
        panic!("{label}: {error}");
    }
    compare(&label, &wide(ours), &wide(expected), tolerance);
}

#[track_caller]
fn compare(label: &str, ours: &[Complex<f64>], expected: &[Complex<f64>], tolerance: f64) {
    let bound = tolerance * expected.iter().map(|value| value.norm()).fold(0.0, f64::max);
    for (position, (ours, expected)) in ours.iter().zip(expected).enumerate() {
        let is_close = (ours - expected).norm() <= bound;
        assert!(is_close, "{label}: element {position} is {ours}, and not within {bound:e} of {expected}");
    }
}

/// The same values in memory of each kind. The gaps between them hold ones.
pub fn variants<T: Scalar>(array: &Array<T>) -> Vec<(&'static str, Array<T>)> {
    let (shape, axes) = (array.shape(), (0..array.ndim() as isize).collect::<Vec<_>>());
    let stored = |array: Array<T>| array.copy().eval().unwrap();
    let within = |larger: Vec<usize>, part: &[Selector]| {
        let mut whole = Array::ones(larger, array.device());
        whole.slice_mut(part).assign(array);
        whole.eval().unwrap().slice(part)
    };
    let mut shifted = Array::ones([array.len() + 1], array.device());
    shifted.slice_mut(s![1..]).assign(array.flatten());
    let block: Vec<_> = shape.iter().map(|&len| Selector::from(1..len + 1)).collect();
    vec![
        ("dense", stored(array.clone())),
        ("offset", shifted.eval().unwrap().slice(s![1..]).reshape(shape)),
        ("sub-block", within(shape.iter().map(|len| len + 3).collect(), &block)),
        (
            "strided",
            within(shape.iter().map(|len| len * 2).collect(), &vec![Selector::from(..).step(2); shape.len()]),
        ),
        ("reversed", stored(array.reverse(&axes[..])).reverse(&axes[..])),
        ("transposed", stored(array.t()).t()),
        ("pending", array.t().copy().t()),
    ]
}

/// So many of an array along a new first axis, which all share its memory.
pub fn batched<T: Scalar>(array: &Array<T>, count: usize) -> Array<T> {
    array.eval().unwrap().broadcast_to([&[count], array.shape()].concat())
}
