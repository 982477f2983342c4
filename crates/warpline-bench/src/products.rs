//! The products and the contraction of `bench/numerics_products.py`.
//!
//! A product is checked by Freivalds' test: times a random vector, it must give what its factors do in turn, in `f64`.

use warpline::einsum;
use warpline::prelude::*;

use crate::data::normal;
use crate::workload::{Bench, Outcome, Workload, expect_close};

pub const WORKLOADS: &[Workload] = &[
    ("matmul_bf16", |bench| product::<bf16>(bench, &[bench.size(8192, 2); 2], 2e-2)),
    ("matmul_f32", |bench| product::<f32>(bench, &[bench.size(8192, 2); 2], 2e-5)),
    ("matmul_batch", |bench| product::<f32>(bench, &[bench.size(4096, 1), 64, 64], 2e-5)),
    ("matmul_small", |bench| product::<f32>(bench, &[128, 128], 2e-5)),
    ("einsum", bilinear),
];

/// Each matrix times its column, by a fused sum.
fn apply<T: Float>(matrices: &Array<T>, columns: &Array<f64>) -> Array<f64> {
    (matrices.cast::<f64>() * columns.insert_axis(-2)).sum_axis(-1)
}

/// The tolerance is a share of the elements' deviation.
fn expect_same(ours: Array<f64>, expected: Array<f64>, tolerance: f64) -> Outcome {
    let deviation = expected.square().mean().sqrt();
    let (ours, expected) = ((ours / &deviation).cast().to_vec()?, (expected / &deviation).to_vec()?);
    expect_close(&ours, tolerance, |position| expected[position])
}

fn product<T: Float>(bench: &Bench<'_>, shape: &[usize], tolerance: f64) -> Outcome {
    let input = |seed| normal(shape, seed, bench.device)?.cast::<T>().eval();
    let (a, b, probe) = (input(0)?, input(1)?, normal(&shape[..shape.len() - 1], 2, bench.device)?.cast());
    let check = |c| expect_same(apply(&c, &probe), apply(&a, &apply(&b, &probe).eval()?), tolerance);
    bench.measure(None, || a.matmul(&b).eval(), check)
}

fn bilinear(bench: &Bench<'_>) -> Outcome {
    let (batch, side) = (bench.size(4096, 1), 256);
    let input = |shape: &[usize], seed| normal(shape, seed, bench.device);
    let (x, weights, y) = (input(&[batch, side], 0)?, input(&[side; 3], 1)?, input(&[batch, side], 2)?);
    let probe = input(&[side], 3)?.cast();
    let check = |result| {
        let form = apply(&weights.move_axis(0, -1), &probe).eval()?;
        let expected = (x.cast::<f64>() * apply(&form, &y.cast()).eval()?).sum_axis(-1);
        expect_same(apply(&result, &probe), expected, 2e-5)
    };
    bench.measure(None, || einsum("bi,oij,bj->bo", [&x, &weights, &y]).eval(), check)
}
