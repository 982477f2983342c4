//! The random numbers of `bench/numerics_random.py` and `bench/curand.cu`, from Warpline's own generator.

use warpline::prelude::*;

use crate::workload::{Bench, Outcome, Workload};

pub const WORKLOADS: &[Workload] = &[
    ("normal", |bench| draw(bench, |random, len| random.normal::<f32>([len]), [0.0, 1.0])),
    ("normal_f64", |bench| draw(bench, |random, len| random.normal::<f64>([len]), [0.0, 1.0])),
    ("uniform", |bench| draw(bench, |random, len| random.uniform::<f32>([len]), [0.5, 1.0 / 12.0])),
];

/// Times draws of a gigabyte. The last must have this mean and variance, and start as it does on the CPU.
fn draw<T: Float>(
    bench: &Bench<'_>,
    draw: fn(&mut Generator, usize) -> Array<T>,
    moments: [f64; 2],
) -> Outcome {
    let (len, mut random) = (bench.size((1 << 30) / size_of::<T>(), 1), Generator::new(0, bench.device));
    let call = || Ok((random.state()?, draw(&mut random, len).eval()?));
    bench.measure(Some(len * size_of::<T>()), call, |(state, values)| {
        let start = draw(&mut Generator::from_state(state, &Device::cpu()), len.min(1 << 16));
        if values.slice(s![..start.len()]).to_vec()? != start.to_vec()? {
            return Err("the numbers differ from the CPU's".into());
        }
        let values = values.cast::<f64>();
        let found = [values.mean().item()?, values.var(0).item()?];
        let is_close = |i: usize| (found[i] - moments[i]).abs() < 8.0 / (len as f64).sqrt();
        if is_close(0) && is_close(1) {
            Ok(())
        } else {
            Err(format!("the mean and variance are {found:?}").into())
        }
    })
}
