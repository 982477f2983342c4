//! The Fourier transforms of `bench/numerics_fft.py`.

use std::f64::consts::TAU;

use warpline::fft::{self, Over};
use warpline::prelude::*;

use crate::data::normal;
use crate::workload::{Bench, Outcome, Workload};

pub const WORKLOADS: &[Workload] = &[("rfft_3d", real), ("irfft_3d", inverse_real), ("fft_4d", complex)];

/// Checks scattered terms of a spectrum against the sums that define them, in `f64`.
fn expect_terms(signal: &Array<Complex<f32>>, spectrum: &Array<Complex<f32>>) -> Outcome {
    for number in 0..8 {
        let (mut terms, mut ours) = (signal.cast::<Complex<f64>>(), spectrum.clone());
        for (axis, &len) in signal.shape().iter().enumerate().rev() {
            let k = number * (37 + 22 * axis) % spectrum.shape()[axis];
            let root = device_fn!(|j: usize| {
                let (im, re) = (-TAU * (j * k % len) as f64 / len as f64).sin_cos();
                Complex { re, im }
            });
            terms = (terms * Array::from_fn([len], root, signal.device())).sum_axis(-1);
            ours = ours.slice(s![Ellipsis, k]);
        }
        let (expected, ours) = (terms.item()?, ours.cast::<Complex<f64>>().item()?);
        let is_close = (ours - expected).norm() <= 1e-5 * (signal.len() as f64).sqrt();
        if !is_close {
            return Err(format!("a term is {ours}, and should be {expected}").into());
        }
    }
    Ok(())
}

fn real(bench: &Bench<'_>) -> Outcome {
    let x = normal(&[bench.size(512, 3); 3], 0, bench.device)?;
    bench.measure(Some(8 * x.len()), || fft::rfft(&x, ..).eval(), |half| expect_terms(&x.cast(), &half))
}

fn inverse_real(bench: &Bench<'_>) -> Outcome {
    let x = normal(&[bench.size(512, 3); 3], 0, bench.device)?;
    let half = fft::rfft(&x, ..).eval()?;
    let check = |back: Array<f32>| match (back - &x).abs().max().item()? {
        ..1e-5 => Ok(()),
        error => Err(format!("the signal came back off by {error}").into()),
    };
    bench.measure(Some(8 * x.len()), || fft::irfft(&half, Over::axes(..).lengths(x.shape())).eval(), check)
}

fn complex(bench: &Bench<'_>) -> Outcome {
    let shape = [64, 64, 128, 128].map(|len| bench.size(len, 4));
    let z = Array::from_parts(&normal(&shape, 0, bench.device)?, normal(&shape, 1, bench.device)?).eval()?;
    bench.measure(Some(16 * z.len()), || fft::fft(&z, ..).eval(), |spectrum| expect_terms(&z, &spectrum))
}
