//! The hand-written kernels of the examples, whose peers are in `bench/kernels.cu`.
//!
//! As in CUDA C, the timed calls all write to one output. One more call, on an output that no call has
//! touched, is compared with the host's result in `f64`.

#[path = "../../../warpline/examples/axpy/kernel.rs"]
mod axpy;
#[path = "../../../warpline/examples/histogram/kernel.rs"]
mod histogram;
#[path = "../../../warpline/examples/matmul/kernel.rs"]
mod matmul;
#[path = "../../../warpline/examples/nbody/kernel.rs"]
mod nbody;
#[path = "../../../warpline/examples/reduction/kernel.rs"]
mod reduction;
#[path = "../../../warpline/examples/stencil/kernel.rs"]
mod stencil;
#[path = "../../../warpline/examples/tensor_matmul/kernel.rs"]
mod tensor_matmul;

use warpline::prelude::*;

use crate::data::normal;
use crate::workload::{Bench, Outcome, Workload, expect_close};

const M: usize = 1 << 20;
/// How many elements are checked of a result whose every element costs the host a long loop.
const SAMPLES: usize = 4096;

pub const WORKLOADS: &[Workload] = &[
    ("kernel_axpy", axpy),
    ("kernel_matmul", |bench| product(bench, bench.size(4096, 2), 3e-5, |x| x, |x| x, matmul::matmul)),
    ("kernel_reduction", reduction),
    ("kernel_histogram", histogram),
    ("kernel_nbody", nbody),
    ("kernel_stencil", stencil),
    ("kernel_tensor_matmul", tensor_matmul),
];

/// Times `call` on a copy of `output`, and checks what it makes of `output` itself.
fn measure<T: Element>(
    bench: &Bench<'_>,
    bytes: Option<usize>,
    mut output: Array<T>,
    call: impl Fn(&mut Array<T>) -> warpline::Result<()>,
    check: impl FnOnce(Vec<T>) -> Outcome,
) -> Outcome {
    let mut timed = output.copy().eval()?;
    let check = |()| {
        call(&mut output)?;
        check(output.to_vec()?)
    };
    bench.measure(bytes, || call(&mut timed), check)
}

/// [`expect_close`] at [`SAMPLES`] positions, which a large prime scatters over the result.
fn expect_samples(
    len: usize,
    tolerance: f64,
    value: impl Fn(usize) -> f32,
    expected: impl Fn(usize) -> f64 + Sync,
) -> Outcome {
    let position = |sample: usize| (sample as u64 * 2_654_435_761 % len as u64) as usize;
    let values: Vec<f32> = (0..SAMPLES).map(|sample| value(position(sample))).collect();
    expect_close(&values, tolerance, |sample| expected(position(sample)))
}

fn axpy(bench: &Bench<'_>) -> Outcome {
    let len = bench.size(128 * M, 1);
    let (x, y) = (normal(&[len], 0, bench.device)?, normal(&[len], 1, bench.device)?);
    let host = [x.to_vec()?, y.to_vec()?];
    let check =
        |y: Vec<f32>| expect_close(&y, 1e-6, |i| 0.75 * f64::from(host[0][i]) + f64::from(host[1][i]));
    measure(bench, Some(12 * len), y, |y| axpy::axpy(0.75, &x, y), check)
}

type Product<T> = fn(&Array<T>, &Array<T>, &mut Array<T>) -> warpline::Result<()>;

fn product<T: Element>(
    bench: &Bench<'_>,
    n: usize,
    tolerance: f64,
    narrow: fn(f32) -> T,
    widen: fn(T) -> f32,
    multiply: Product<T>,
) -> Outcome {
    let factor = |seed| -> Outcome<(Array<T>, Vec<T>)> {
        let host: Vec<T> = normal(&[n, n], seed, bench.device)?.to_vec()?.into_iter().map(narrow).collect();
        Ok((Array::from_slice(&host, [n, n], bench.device)?, host))
    };
    let ((a, host_a), (b, host_b)) = (factor(0)?, factor(1)?);
    // The terms cancel, so the error is measured against the size that such a sum typically has.
    let typical = (n as f32).sqrt();
    let term = |at: usize, k: usize| {
        f64::from(widen(host_a[at / n * n + k])) * f64::from(widen(host_b[k * n + at % n]))
    };
    let expected = |at| (0..n).map(|k| term(at, k)).sum::<f64>() / f64::from(typical);
    let check = |c: Vec<T>| expect_samples(n * n, tolerance, |at| widen(c[at]) / typical, expected);
    measure(bench, None, Array::full([n, n], narrow(f32::NAN), bench.device), |c| multiply(&a, &b, c), check)
}

fn tensor_matmul(bench: &Bench<'_>) -> Outcome {
    let n = bench.size(8192, 2).next_multiple_of(256);
    product(bench, n, 1e-3, f16::from_f32, f16::to_f32, tensor_matmul::matmul)
}

fn reduction(bench: &Bench<'_>) -> Outcome {
    let len = bench.size(256 * M, 1);
    let x = normal(&[len], 0, bench.device)?;
    let (expected, typical) = (x.to_vec()?.into_iter().map(f64::from).sum::<f64>(), (len as f32).sqrt());
    let check =
        |total: Vec<f32>| expect_close(&[total[0] / typical], 1e-5, |_| expected / f64::from(typical));
    measure(
        bench,
        Some(4 * len),
        Array::zeros([1], bench.device),
        |total| reduction::accumulate(&x, total),
        check,
    )
}

fn histogram(bench: &Bench<'_>) -> Outcome {
    let len = bench.size(512 * M, 1);
    let bytes = normal(&[len], 0, bench.device)?.map(device_fn!(|x: f32| (128.0 + 32.0 * x) as u8)).eval()?;
    let mut expected = [0; histogram::BINS];
    bytes.to_vec()?.into_iter().for_each(|byte| expected[usize::from(byte)] += 1);
    let check = |bins: Vec<u32>| {
        if bins == expected { Ok(()) } else { Err(format!("{bins:?} should be {expected:?}").into()) }
    };
    let bins = Array::zeros([histogram::BINS], bench.device);
    measure(bench, Some(len), bins, |bins| histogram::histogram(&bytes, bins), check)
}

fn nbody(bench: &Bench<'_>) -> Outcome {
    const SOFTENING: f32 = 0.1;
    let n = bench.size(131_072, 2);
    let body = |x: &[f32]| nbody::Body { position: [x[0], x[1], x[2]], mass: x[3].abs() / n as f32 };
    let host: Vec<_> = normal(&[n, 4], 0, bench.device)?.to_vec()?.chunks(4).map(body).collect();
    let bodies = Array::from_slice(&host, [n], bench.device)?;
    let pull = |at: usize, other: &nbody::Body| {
        let offset = [0, 1, 2].map(|axis| f64::from(other.position[axis] - host[at / 3].position[axis]));
        let squared = offset.iter().fold(f64::from(SOFTENING).powi(2), |sum, d| sum + d * d);
        f64::from(other.mass) * offset[at % 3] / (squared * squared.sqrt())
    };
    let expected = |at| host.iter().map(|other| pull(at, other)).sum();
    let check = |result: Vec<[f32; 3]>| expect_samples(3 * n, 1e-5, |at| result[at / 3][at % 3], expected);
    let accelerations = Array::full([n], [f32::NAN; 3], bench.device);
    measure(bench, None, accelerations, |result| nbody::accelerate(&bodies, SOFTENING, result), check)
}

fn stencil(bench: &Bench<'_>) -> Outcome {
    let n = bench.size(512, 3).max(3);
    let old = normal(&[n; 3], 0, bench.device)?;
    let host = old.to_vec()?;
    let expected = |at: usize| {
        let (strides, value) = ([n * n, n, 1], |at: usize| f64::from(host[at]));
        if strides.iter().any(|stride| [0, n - 1].contains(&(at / stride % n))) {
            return value(at);
        }
        0.25 * value(at)
            + 0.125 * strides.iter().map(|stride| value(at - stride) + value(at + stride)).sum::<f64>()
    };
    let check = |new: Vec<f32>| expect_close(&new, 1e-6, expected);
    measure(bench, Some(8 * (n - 2).pow(3)), old.clone(), |new| stencil::diffuse(&old, 0.125, new), check)
}
