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
    ("transpose_add", transpose_add),
    ("permute", permute),
    ("sum", sum),
    ("sum_rows", |bench| sum_axis(bench, [bench.size(16384, 2); 2], 1)),
    ("sum_columns", |bench| sum_axis(bench, [bench.size(16384, 2); 2], 0)),
    ("sum_short_rows", |bench| sum_axis(bench, [bench.size(32 * M, 1), 7], 1)),
    ("sum_few_columns", |bench| sum_axis(bench, [bench.size(32 * M, 1), 7], 0)),
    ("distance", distance),
    ("argmax", argmax),
    ("cumsum", cumsum),
    ("select", select),
    ("sort", sort),
    ("softmax", softmax),
    ("layer_norm", layer_norm),
    ("stencil", stencil),
    ("pairwise_l2", pairwise_l2),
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

fn transpose_add(bench: &Bench<'_>) -> Outcome {
    let [rows, columns] = [8192, 16384].map(|len| bench.size(len, 2));
    let ([a, b], host) = inputs(bench, [&[rows, columns], &[columns, rows]])?;
    let expected = |i: usize| f64::from(host[0][i] + host[1][i % columns * rows + i / columns]);
    bench.measure(
        Some(12 * rows * columns),
        || (&a + b.t()).eval(),
        |y| expect_close(&y.to_vec()?, 0.0, expected),
    )
}

fn permute(bench: &Bench<'_>) -> Outcome {
    let (channels, pixels) = (64, 128 * 128);
    let ([x], [host]) = inputs(bench, [&[bench.size(256, 1), channels, 128, 128]])?;
    let source =
        |i: usize| (i / (pixels * channels) * channels + i % channels) * pixels + i / channels % pixels;
    let call = || x.permute([0, 2, 3, 1]).copy().eval();
    bench.measure(Some(8 * x.len()), call, |y| expect_close(&y.to_vec()?, 0.0, |i| host[source(i)].into()))
}

/// Checks sums of so many standard normal terms. Those cancel, so the error is measured against the size that such
/// a sum typically has.
fn expect_sums(sums: &Array<f32>, terms: usize, expected: &[f64]) -> Outcome {
    let typical = (terms as f32).sqrt();
    expect_close(&(sums / typical).to_vec()?, 1e-5, |i| expected[i] / f64::from(typical))
}

fn total(values: &[f32]) -> f64 {
    values.iter().copied().map(f64::from).sum()
}

fn sum(bench: &Bench<'_>) -> Outcome {
    let len = bench.size(256 * M, 1);
    let ([x], [host]) = inputs(bench, [&[len]])?;
    bench.measure(Some(4 * len), || x.sum().eval(), |sum| expect_sums(&sum, len, &[total(&host)]))
}

fn sum_axis(bench: &Bench<'_>, shape: [usize; 2], axis: usize) -> Outcome {
    let ([x], [host]) = inputs(bench, [&shape])?;
    let mut expected = vec![0.0; shape[1 - axis]];
    for (number, row) in host.chunks(shape[1]).enumerate() {
        match axis {
            0 => expected.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value)),
            _ => expected[number] = total(row),
        }
    }
    let call = || x.sum_axis(axis as isize).eval();
    bench.measure(Some(4 * (x.len() + expected.len())), call, |sums| {
        expect_sums(&sums, shape[axis], &expected)
    })
}

fn distance(bench: &Bench<'_>) -> Outcome {
    let len = bench.size(128 * M, 1);
    let ([a, b], host) = inputs(bench, [&[len]; 2])?;
    let expected = host[0].iter().zip(&host[1]).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum();
    let call = || ((&a - &b) * (&a - &b)).sum().eval();
    bench.measure(Some(8 * len), call, |total| expect_close(&total.to_vec()?, 1e-6, |_| expected))
}

fn argmax(bench: &Bench<'_>) -> Outcome {
    let ([x], [host]) = inputs(bench, [&[bench.size(256 * M, 1)]])?;
    let expected = (0..host.len()).fold(0, |best, i| if host[i] > host[best] { i } else { best });
    bench.measure(
        Some(4 * x.len()),
        || x.argmax().eval(),
        |found| match found.item()? {
            found if found == expected => Ok(()),
            found => Err(format!("it found {found}, and should have found {expected}").into()),
        },
    )
}

fn cumsum(bench: &Bench<'_>) -> Outcome {
    let ([x], [host]) = inputs(bench, [&[bench.size(256 * M, 1)]])?;
    let mut sum = 0.0;
    let running = host.iter().map(|&value| {
        sum += f64::from(value);
        sum
    });
    let expected: Vec<f64> = running.collect();
    bench.measure(Some(8 * x.len()), || x.cumsum(0).eval(), |sums| expect_sums(&sums, x.len(), &expected))
}

fn expect_equal(values: &Array<f32>, expected: &[f32]) -> Outcome {
    if values.len() != expected.len() {
        return Err(format!("it has {} elements, and should have {}", values.len(), expected.len()).into());
    }
    expect_close(&values.to_vec()?, 0.0, |i| expected[i].into())
}

fn select(bench: &Bench<'_>) -> Outcome {
    let ([x], [mut host]) = inputs(bench, [&[bench.size(256 * M, 1)]])?;
    host.retain(|&value| value > 0.0);
    bench.measure(Some(6 * x.len()), || x.select(&x.greater(0.0)), |selected| expect_equal(&selected, &host))
}

fn sort(bench: &Bench<'_>) -> Outcome {
    let ([x], [mut host]) = inputs(bench, [&[bench.size(64 * M, 1)]])?;
    host.sort_unstable_by(f32::total_cmp);
    bench.measure(Some(8 * x.len()), || x.sort(0).eval(), |sorted| expect_equal(&sorted, &host))
}

pub fn softmax_of<T: Float>(x: &Array<T>) -> Array<T> {
    let e = (x - x.max_axis(Keep(1))).exp();
    &e / e.sum_axis(Keep(1))
}

fn softmax(bench: &Bench<'_>) -> Outcome {
    let len = 4096;
    let ([x], [host]) = inputs(bench, [&[bench.size(65536, 1), len]])?;
    let sums: Vec<f64> =
        host.chunks(len).map(|row| row.iter().map(|&value| f64::from(value.exp())).sum()).collect();
    // Scaled, so that the tolerance is relative.
    let expected = |i: usize| f64::from(host[i]).exp() / sums[i / len] * len as f64;
    bench.measure(
        Some(8 * x.len()),
        || softmax_of(&x).eval(),
        |y| expect_close(&(y * len as f32).to_vec()?, 1e-5, expected),
    )
}

fn layer_norm(bench: &Bench<'_>) -> Outcome {
    let len = 4096;
    let ([x, gain, bias], host) = inputs(bench, [&[bench.size(65536, 1), len], &[len], &[len]])?;
    let call = || {
        let centred = &x - x.mean_axis(Keep(1));
        let variance = (&centred * &centred).mean_axis(Keep(1));
        (centred / (variance + 1e-5).sqrt() * &gain + &bias).eval()
    };
    let moments = |row: &[f32]| {
        let mean = total(row) / len as f64;
        (mean, row.iter().map(|&value| (f64::from(value) - mean).powi(2)).sum::<f64>() / len as f64)
    };
    let moments: Vec<_> = host[0].chunks(len).map(moments).collect();
    let expected = |i: usize| {
        let (mean, variance) = moments[i / len];
        (f64::from(host[0][i]) - mean) / (variance + 1e-5).sqrt() * f64::from(host[1][i % len])
            + f64::from(host[2][i % len])
    };
    bench.measure(Some(8 * x.len()), call, |y| expect_close(&y.to_vec()?, 1e-5, expected))
}

pub fn stencil_of<T: Float>(x: &Array<T>) -> Array<T> {
    (x.slice(s![..-2, 1..-1]) + x.slice(s![2.., 1..-1]) + x.slice(s![1..-1, ..-2]) + x.slice(s![1..-1, 2..]))
        * T::from_f32(0.25)
}

fn stencil(bench: &Bench<'_>) -> Outcome {
    let n = bench.size(16384, 2).max(3);
    let ([x], [host]) = inputs(bench, [&[n, n]])?;
    let expected = |i: usize| {
        let centre = (i / (n - 2) + 1) * n + i % (n - 2) + 1;
        0.25 * total(&[centre - n, centre + n, centre - 1, centre + 1].map(|at| host[at]))
    };
    bench.measure(Some(8 * n * n), || stencil_of(&x).eval(), |y| expect_close(&y.to_vec()?, 1e-6, expected))
}

fn pairwise_l2(bench: &Bench<'_>) -> Outcome {
    let n = bench.size(16384, 2);
    let ([a, b], host) = inputs(bench, [&[n, 3]; 2])?;
    let call = || (a.slice(s![.., NewAxis]) - b.slice(s![NewAxis])).square().sum_axis(2).sqrt().eval();
    let expected = |i: usize| {
        (0..3).map(|k| f64::from(host[0][i / n * 3 + k] - host[1][i % n * 3 + k]).powi(2)).sum::<f64>().sqrt()
    };
    bench.measure(Some(4 * n * n), call, |y| expect_close(&y.to_vec()?, 1e-6, expected))
}
