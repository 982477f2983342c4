//! How long the first result of a new expression takes, and how much of that is Warpline's compiler.
//!
//! Run it with `WARPLINE_CACHE_SIZE=0 CUDA_CACHE_DISABLE=1`, so that no cache can answer. The inputs
//! come from the host, so the first expression is also the first kernel that the program asks for. Each
//! figure takes a process of its own, since measuring one would warm the code for the other.

use std::time::Instant;

use warpline::Target;
use warpline::prelude::*;

use crate::arrays::{expect_fused, fused};
use crate::workload::Outcome;

type Expression = fn(&Array<f32>, &Array<f32>, &Array<f32>) -> Array<f32>;

const LEN: usize = 1 << 20;

const EXPRESSIONS: [(&str, Expression); 4] = [
    ("fused", fused),
    ("relu", |a, b, c| (a * b + c).maximum(0.0)),
    ("distance", |a, b, _| ((a - b) * (a - b)).sum()),
    ("fused_sum", |a, b, c| fused(a, b, c).sum()),
];

fn milliseconds<T>(work: impl FnOnce() -> warpline::Result<T>) -> Outcome<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

/// How far a new expression is taken.
#[derive(Clone, Copy)]
pub enum Until {
    /// Recorded, lowered, verified, optimised and written as PTX.
    Ptx,
    FirstResult,
}

pub fn run(device: &Device, until: Until) -> Outcome {
    let host =
        [3, 5, 7].map(|step| (0..LEN).map(|i| (i * step % 1009) as f32 / 500.0 - 1.0).collect::<Vec<_>>());
    let [a, b, c] = [0, 1, 2].map(|input| Array::from_slice(&host[input], [LEN], device));
    let (a, b, c) = (a?, b?, c?);
    let target = device.target().unwrap_or(Target::sm(90));
    device.synchronize()?;
    for (name, expression) in EXPRESSIONS {
        let (figure, time) = match until {
            Until::Ptx => ("compiler_ms", milliseconds(|| expression(&a, &b, &c).code()?.ptx(target))?),
            Until::FirstResult => (
                "first_result_ms",
                milliseconds(|| expression(&a, &b, &c).eval().and_then(|_| device.synchronize()))?,
            ),
        };
        println!(r#"{{"expression": "{name}", "{figure}": {time:.2}}}"#);
    }
    expect_fused(&fused(&a, &b, &c).to_vec()?, &host)
}
