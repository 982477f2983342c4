//! Whatever an array function runs, a profile gives it the line of the call.

use warpline::Result;
use warpline::prelude::*;
use warpline::profile::{self, Kind};

use super::support::alone;

type Case<'a> = (&'static str, u32, &'a dyn Fn() -> Result<()>);

/// Each case is a line, which starts with its number.
macro_rules! cases {
    ($($line:expr => $array:expr,)*) => {
        [$((stringify!($array), $line, &|| $array.eval().map(drop)),)*]
    };
}

#[test]
fn all_work_has_the_line_of_its_call() -> Result<()> {
    let (device, _turn) = alone();
    let values: Vec<f32> =
        (0..144).map(|i| (i * 37 % 29) as f32 + if i % 13 == 0 { 400.0 } else { 0.0 }).collect();
    let x = &Array::from_slice(&values, [12, 12], &device)?;
    let indices = &Array::from_slice(&[3usize, 1, 2], [3], &device)?;
    let flags = &x.greater(9.0).eval()?;
    #[cfg(feature = "sparse")]
    let matrix = &warpline::sparse::SparseMatrix::from_dense(x)?;
    let random = || Generator::new(1, &device);
    #[rustfmt::skip]
    let cases: &[&[Case<'_>]] = &[&cases![
        line!() => x.mean(),
        line!() => x.t().copy(),
        line!() => x.argmax(),
        line!() => x.cumsum(1),
        line!() => x.argsort(0),
        line!() => x.unique()?,
        line!() => flags.flat_nonzero()?,
        line!() => x.take(indices),
        line!() => warpline::einsum("ij,kj->ik", [x, x]),
        line!() => random().normal::<f32>([9]),
        line!() => Array::<f32>::ones([9], &device),
        line!() => x.select(flags)?,
        line!() => x.tile([2, 2]),
        line!() => x.gram(),
        line!() => x.top_k(2, 1).0,
        line!() => x.histogram(4, 0.0..=9.0)?,
        line!() => Array::concatenate([x, x], 0),
        line!() => grad(x, |x: &Array<f32>| x.matmul(x).max()),
    ],
    #[cfg(feature = "fft")]
    &cases![line!() => warpline::fft::rfft(x, -1),],
    #[cfg(feature = "linalg")]
    &cases![line!() => warpline::linalg::inv(x)?,],
    #[cfg(feature = "sparse")]
    &cases![line!() => matrix.matmul(x),],
    ];
    let mut wrong = Vec::new();
    for &(text, line, run) in cases.iter().copied().flatten() {
        let ((), profile) = profile::record(run)?;
        let work = profile.totals().iter().filter(|total| matches!(total.kind, Kind::Kernel | Kind::Library));
        let places: Vec<_> =
            work.map(|total| (&total.name, total.location.map(|at| (at.file(), at.line())))).collect();
        if places.is_empty() || places.iter().any(|place| place.1 != Some((file!(), line))) {
            wrong.push(format!("{text} on line {line}: {places:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    Ok(())
}
