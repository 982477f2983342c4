//! The factorisations of `bench/numerics_linalg.py`. Their factors are checked on the host, in `f64`, by what they do
//! to a random vector.

use warpline::linalg;
use warpline::prelude::*;

use crate::data::normal;
use crate::workload::{Bench, Outcome, Workload};

pub const WORKLOADS: &[Workload] = &[
    ("cholesky", |bench| cholesky(bench, 1, bench.size(8192, 2))),
    ("cholesky_batch", |bench| cholesky(bench, bench.size(16384, 1), 32)),
    ("lu", lu),
    ("svd", svd),
];

/// The product of each square matrix and its own vector.
fn times(matrices: &Array<f32>, vectors: &[f64]) -> Outcome<Vec<f64>> {
    let (elements, len) = (matrices.to_vec()?, matrices.dim(-1));
    let dot = |(row, elements): (usize, &[f32])| {
        elements.iter().zip(&vectors[row / len * len..]).map(|(&element, x)| f64::from(element) * x).sum()
    };
    Ok(elements.chunks(len).enumerate().map(dot).collect())
}

fn probe(bench: &Bench<'_>, len: usize) -> Outcome<Vec<f64>> {
    Ok(normal(&[len], 1, bench.device)?.cast().to_vec()?)
}

/// Fails unless the difference is within `tolerance` of what is expected, in the 2-norm.
fn expect_near(ours: &[f64], expected: &[f64], tolerance: f64) -> Outcome {
    let squares: f64 = ours.iter().zip(expected).map(|(ours, expected)| (ours - expected).powi(2)).sum();
    let error = (squares / expected.iter().map(|value| value * value).sum::<f64>()).sqrt();
    if error <= tolerance { Ok(()) } else { Err(format!("the factors are off by {error:e}").into()) }
}

fn cholesky(bench: &Bench<'_>, count: usize, len: usize) -> Outcome {
    let random = normal(&[count, len, len], 0, bench.device)?;
    let shift = Array::eye(len, bench.device) * (4.0 * (len as f32).sqrt() + 8.0);
    let (a, x) = ((&random + random.swap_axes(1, 2) + shift).eval()?, probe(bench, count * len)?);
    let check =
        |l: Array<f32>| expect_near(&times(&l, &times(&l.swap_axes(1, 2), &x)?)?, &times(&a, &x)?, 1e-5);
    bench.measure(None, || linalg::cholesky(&a), check)
}

fn lu(bench: &Bench<'_>) -> Outcome {
    let len = bench.size(8192, 2);
    let (a, x) = (normal(&[len, len], 0, bench.device)?, probe(bench, len)?);
    let check = |lu: linalg::Lu<f32>| {
        let permuted = a.take_axis(&lu.permutation(), 0);
        // The error grows with the size, as the elements do during elimination.
        expect_near(&times(&lu.l(), &times(&lu.u(), &x)?)?, &times(&permuted, &x)?, len as f64 * 1e-7)
    };
    bench.measure(None, || linalg::lu(&a), check)
}

fn svd(bench: &Bench<'_>) -> Outcome {
    let len = bench.size(1024, 2);
    let (a, x) = (normal(&[len, len], 0, bench.device)?, probe(bench, len)?);
    let check = |linalg::Svd { u, s, vh, .. }: linalg::Svd<f32>| {
        expect_near(&times(&u.t(), &times(&u, &x)?)?, &x, 1e-4)?;
        expect_near(&times(&vh.t(), &times(&vh, &x)?)?, &x, 1e-4)?;
        expect_near(&times(&(&u * &s), &times(&vh, &x)?)?, &times(&a, &x)?, 1e-4)
    };
    bench.measure(None, || linalg::svd_full(&a), check)
}
