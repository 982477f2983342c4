//! The results that `scripts/record_linalg.py` recorded from NumPy and SciPy.

use warpline::prelude::*;
use warpline::{Field, linalg};

use super::{C32, C64};
use crate::support::{Recorded, assert_close, batched, epsilon, wide};

/// The matrices' condition numbers are under 100.
const ROUNDINGS: f64 = 500.0;

/// A recorded result, computed for a batch of two.
fn compute<T: Field>(result: &str, a: &Array<T>, b: &Array<T>) -> warpline::Result<Array<C64>> {
    Ok(match result {
        "a" => a.cast(),
        "b" => b.cast(),
        "abs_r" => linalg::qr(a)?.r.abs().cast(),
        "cholesky" => linalg::cholesky(a)?.cast(),
        "cholesky_solve" => linalg::cholesky_solve(&linalg::cholesky(a)?, b)?.cast(),
        "cond" => linalg::cond(a)?.cast(),
        "det" => linalg::det(a)?.cast(),
        "eigvals" => linalg::eigvals(a)?.cast(),
        "eigvalsh" => linalg::eigvalsh(a)?.cast(),
        "fifth_power" => linalg::matrix_power(a, 5)?.cast(),
        "inv" => linalg::inv(a)?.cast(),
        "inverse_square" => linalg::matrix_power(a, -2)?.cast(),
        "l" => linalg::lu(a)?.l().cast(),
        "ln_abs" => linalg::slogdet(a)?.ln_abs.cast(),
        "lstsq" => linalg::lstsq(a, b, None)?.solution.cast(),
        "permutation" => linalg::lu(a)?.permutation().cast(),
        "pinv" => linalg::pinv(a, None)?.cast(),
        "rank" => linalg::matrix_rank(a, None)?.cast(),
        "residuals" => linalg::lstsq(a, b, None)?.residuals.cast(),
        "sign" => linalg::slogdet(a)?.sign.cast(),
        "solve" => linalg::lu(a)?.solve(b)?.cast(),
        "solve_adjoint" => linalg::lu(a)?.solve_adjoint(b)?.cast(),
        "svdvals" => linalg::svdvals(a)?.cast(),
        "u" => linalg::lu(a)?.u().cast(),
        _ => panic!("nothing computes `{result}`"),
    })
}

/// The eigenvalue of each matrix that is nearest to each expected one.
fn matched(ours: &Array<C64>, expected: &Array<C64>) -> Array<C64> {
    let (values, len) = (wide(ours), ours.dim(-1));
    let nearest = |(at, wanted): (usize, C64)| {
        *values[at / len * len..][..len]
            .iter()
            .min_by(|a, b| (*a - wanted).norm().total_cmp(&(*b - wanted).norm()))
            .unwrap()
    };
    let nearest: Vec<_> = wide(expected).into_iter().enumerate().map(nearest).collect();
    Array::from_slice(&nearest, ours.shape(), ours.device()).unwrap()
}

fn check<T: Field>(kind: &str) {
    let recorded = Recorded::new(include_bytes!("../recorded/linalg.npz"));
    let names: Vec<_> = recorded.names().into_iter().filter(|name| name.starts_with(kind)).collect();
    assert!(names.len() > 70);
    for name in names {
        let (case, result) = name.rsplit_once('.').unwrap();
        let [a, b] = ["a", "b"].map(|input| batched(&recorded.array::<T>(&format!("{case}.{input}")), 2));
        let (label, expected) = (format!("{name} of {a:?}"), batched(&recorded.array::<C64>(&name), 2));
        let ours = compute(result, &a, &b).unwrap_or_else(|error| panic!("{label}: {error}"));
        let (ours, expected) = match result {
            "eigvals" => (matched(&ours, &expected), expected),
            // Those of an exact fit are rounding errors.
            "residuals" => (ours + C64::ONE, expected + C64::ONE),
            _ => (ours, expected),
        };
        assert_close(&label, &ours, &expected, ROUNDINGS * epsilon::<T>());
    }
}

#[test]
fn real_results_are_numpys() {
    check::<f32>("real");
    check::<f64>("real");
}

#[test]
fn complex_results_are_numpys() {
    check::<C32>("complex");
    check::<C64>("complex");
}
