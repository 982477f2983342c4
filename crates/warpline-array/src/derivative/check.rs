//! Compares a gradient with finite differences.

use warpline_lang::Complex;
use warpline_lang::ty::{Scalar, Ty};
use warpline_runtime::backend::error;
use warpline_runtime::{ErrorKind, Result};

use super::arrays::{Arrays, handles, rebuilt};
use super::value_and_grad;
use crate::schedule::Handle;
use crate::{Array, Generator};

/// How many directions each array is moved in.
const DIRECTIONS: u64 = 2;

/// A step, over the size of the elements. Fourth-order differences then lose about as much to either kind of error.
const STEP: f64 = 1e-4;

/// The error that is allowed, over the size of the terms that make up a slope.
const TOLERANCE: f64 = 1e-6;

/// Checks a function's gradient at one input, against finite differences in random directions.
///
/// The function must be smooth near the input: a corner or a jump within a few ten-thousandths of an element's size
/// fails the check.
///
/// # Errors
///
/// If the two disagree, with the array's number and both slopes; if the input has floats other than `f64` and
/// `Complex<f64>`; or if the function or its gradient fails.
pub fn check_gradient<I: Arrays>(input: &I, function: impl Fn(&I) -> Array<f64>) -> Result<()> {
    let (value, gradient) = value_and_grad(input, &function);
    check(&handles(input), value.item()?, &handles(&gradient), &|moved| {
        function(&rebuilt(input, moved)).item()
    })
}

/// An array's elements as complex numbers, and whether they were.
fn widened(handle: &Handle) -> Option<(Array<Complex<f64>>, bool)> {
    match handle.element().handle.ty() {
        Ty::Scalar(Scalar::F64) => Some((Array::<f64>::new(handle.clone()).cast(), false)),
        ty if ty == <Complex<f64> as warpline_lang::DeviceType>::ty() => {
            Some((Array::new(handle.clone()), true))
        }
        _ => None,
    }
}

fn check(
    inputs: &[Handle],
    value: f64,
    gradients: &[Handle],
    function: &dyn Fn(Vec<Handle>) -> Result<f64>,
) -> Result<()> {
    for (number, (input, gradient)) in inputs.iter().zip(gradients).enumerate() {
        if !input.element().is_differentiable() || input.shape().contains(&0) {
            continue;
        }
        let Some(((x, is_complex), (gradient, _))) = widened(input).zip(widened(gradient)) else {
            let notes = [
                ("why", "finite differences lose too many digits in less precision"),
                ("help", "cast the input to `f64`"),
            ];
            return Err(error(
                ErrorKind::InvalidArgument,
                format!("`check_gradient` needs `f64`, and array {number} has other floats"),
                &notes,
            ));
        };
        let (elements, gradient) = (x.to_vec()?, gradient.to_vec()?);
        let size = elements.iter().map(|element| element.norm()).sum::<f64>() / elements.len() as f64;
        let step = STEP * if size > 0.0 { size } else { 1.0 };
        for seed in 0..DIRECTIONS {
            let parts = Generator::new(seed, x.device()).uniform::<f64>([elements.len(), 2]).to_vec()?;
            let direction: Vec<_> = parts
                .chunks(2)
                .map(|parts| {
                    Complex::new(2.0 * parts[0] - 1.0, if is_complex { 2.0 * parts[1] - 1.0 } else { 0.0 })
                })
                .collect();
            let at = |steps: f64| {
                let moved: Vec<_> =
                    elements.iter().zip(&direction).map(|(x, way)| x + way * (steps * step)).collect();
                let (moved, mut all) = (Array::from_slice(&moved, x.shape(), x.device())?, inputs.to_vec());
                all[number] =
                    if is_complex { moved.into_handle() } else { moved.cast::<f64>().eval()?.into_handle() };
                function(all)
            };
            let measured = (8.0 * (at(1.0)? - at(-1.0)?) - (at(2.0)? - at(-2.0)?)) / (12.0 * step);
            let terms = || gradient.iter().zip(&direction).map(|(slope, way)| (slope.conj() * way).re);
            let (claimed, scale) =
                (terms().sum::<f64>(), terms().map(|term| term * term).sum::<f64>().sqrt());
            let allowed = TOLERANCE * scale + 100.0 * f64::EPSILON * value.abs().max(size) / step;
            if (claimed - measured).abs().partial_cmp(&allowed).is_none_or(|order| order.is_gt()) {
                let headline = format!(
                    "the gradient by array {number}, of shape {:?}, disagrees with finite differences",
                    x.shape()
                );
                let why =
                    format!("in one direction it gives a slope of {claimed:e}, and they give {measured:e}");
                let help =
                    "check the `backward` of each `Operation`, and that the function is smooth at this input";
                return Err(error(ErrorKind::Derivative, headline, &[("why", &why), ("help", help)]));
            }
        }
    }
    Ok(())
}
