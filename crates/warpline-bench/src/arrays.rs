//! The array workloads of `bench/peers.py`, as a user would write them.
//!
//! Each call builds its expression anew and evaluates it into fresh memory, and every element of the
//! last result is compared with the host's, in `f64`.

use warpline::prelude::*;

use crate::data::normal;
use crate::workload::{Bench, Outcome, Workload, expect_close};

const M: usize = 1 << 20;

pub const WORKLOADS: &[Workload] = &[
    ("copy", copy),
    ("fused", |bench| chain(bench, bench.size(128 * M, 1))),
    ("broadcast", broadcast),
    ("sum", sum),
    ("distance", distance),
    ("small_chain", |bench| chain(bench, 1024)),
];

/// Arrays, and their elements on the host.
type Inputs<const N: usize> = ([Array<f32>; N], [Vec<f32>; N]);

fn inputs<const N: usize>(bench: &Bench<'_>, shapes: [&[usize]; N]) -> Outcome<Inputs<N>> {
    let arrays = (0..).zip(shapes).map(|(seed, shape)| normal(shape, seed, bench.device));
    let arrays = arrays.collect::<warpline::Result<Vec<_>>>()?;
    let mut host = arrays.iter().map(Array::to_vec).collect::<warpline::Result<Vec<_>>>()?.into_iter();
    Ok((std::array::from_fn(|i| arrays[i].clone()), std::array::from_fn(|_| host.next().unwrap_or_default())))
}

fn copy(bench: &Bench<'_>) -> Outcome {
    let len = bench.size(256 * M, 1);
    let ([x], [host]) = inputs(bench, [&[len]])?;
    bench.measure(Some(8 * len), || x.copy().eval(), |y| expect_close(&y.to_vec()?, 0.0, |i| host[i].into()))
}

pub fn fused(a: &Array<f32>, b: &Array<f32>, c: &Array<f32>) -> Array<f32> {
    a * b + 0.5 * c.tanh() - (-a * a).exp()
}

pub fn expect_fused(result: &[f32], inputs: &[Vec<f32>; 3]) -> Outcome {
    expect_close(result, 1e-6, |i| {
        let [a, b, c] = [0, 1, 2].map(|input| f64::from(inputs[input][i]));
        a * b + 0.5 * c.tanh() - (-a * a).exp()
    })
}

fn chain(bench: &Bench<'_>, len: usize) -> Outcome {
    let ([a, b, c], host) = inputs(bench, [&[len]; 3])?;
    bench.measure(Some(16 * len), || fused(&a, &b, &c).eval(), |y| expect_fused(&y.to_vec()?, &host))
}

fn broadcast(bench: &Bench<'_>) -> Outcome {
    let n = bench.size(16384, 2);
    let ([x, row, column], host) = inputs(bench, [&[n, n], &[1, n], &[n, 1]])?;
    let expected =
        |i: usize| (f64::from(host[0][i]) * f64::from(host[1][i % n]) + f64::from(host[2][i / n])).max(0.0);
    let call = || (&x * &row + &column).maximum(0.0).eval();
    bench.measure(Some(8 * n * n), call, |y| expect_close(&y.to_vec()?, 1e-6, expected))
}

fn sum(bench: &Bench<'_>) -> Outcome {
    let len = bench.size(256 * M, 1);
    let ([x], [host]) = inputs(bench, [&[len]])?;
    // The terms cancel, so the error is measured against the size that such a sum typically has.
    let (expected, typical) = (host.iter().copied().map(f64::from).sum::<f64>(), (len as f32).sqrt());
    let check =
        |total: Array<f32>| expect_close(&[total.item()? / typical], 1e-5, |_| expected / f64::from(typical));
    bench.measure(Some(4 * len), || x.sum().eval(), check)
}

fn distance(bench: &Bench<'_>) -> Outcome {
    let len = bench.size(128 * M, 1);
    let ([a, b], host) = inputs(bench, [&[len]; 2])?;
    let expected = host[0].iter().zip(&host[1]).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum();
    let call = || ((&a - &b) * (&a - &b)).sum().eval();
    bench.measure(Some(8 * len), call, |total| expect_close(&total.to_vec()?, 1e-6, |_| expected))
}
