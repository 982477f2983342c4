//! Holds each function to its stated bound. With `--nocapture`, prints the greatest errors.
//!
//! For a denser measurement, set `WARPLINE_TEST_MATH_SAMPLES` to a count, and
//! `WARPLINE_TEST_MATH_REFERENCE` to a longer file from `scripts/reference_values.py`.

use std::{env, fs};

use crate::samples::arguments;
use crate::table::{FUNCTIONS, Function};
use crate::ulp::{Truth, Width};

/// How far an `f64` oracle may itself be off, in ULP. Against mpmath, `libm`'s `tgamma` errs by up to 10.
fn oracle_error(function: &Function) -> f64 {
    match function.name {
        "round" | "remainder" => 0.0,
        "gamma" | "ln_gamma" => 16.0,
        _ => 2.0,
    }
}

/// Arguments, and the true result.
type Case = (f64, f64, Truth);

fn check<Cases: Iterator<Item = Case>>(
    width: Width,
    slack: fn(&Function) -> f64,
    cases: impl Fn(&'static Function) -> Cases,
) {
    let mut failures = Vec::new();
    for function in FUNCTIONS {
        let errors = cases(function).map(|(x, y, truth)| {
            let result = function.call(width, x, y);
            (truth.error(width, result, function.floor(width, x)), x, y, result, truth.rounded)
        });
        let (error, x, y, result, expected) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).expect("no cases");
        let (name, bound) = (function.name, function.bound(width));
        let line = format!(
            "{name:9} bound {bound}, error {error:.3}: ({x:e}, {y:e}) gave {result:e} for {expected:e}"
        );
        println!("{width:?} {line}");
        if error >= f64::from(bound) + 0.5 + slack(function) {
            failures.push(line);
        }
    }
    assert!(failures.is_empty(), "out of bounds:\n{}", failures.join("\n"));
}

fn sampled(function: &'static Function, width: Width) -> impl Iterator<Item = Case> {
    let count = env::var("WARPLINE_TEST_MATH_SAMPLES").map_or(10_000, |text| text.parse().expect("a count"));
    arguments(function, width, count).map(move |(x, y)| (x, y, Truth::new(width, (function.oracle)(x, y))))
}

#[test]
fn single_is_within_its_bounds_of_f64_oracles() {
    check(Width::Single, |_| 0.0, |function| sampled(function, Width::Single));
}

/// An oracle of the same precision cannot confirm the bounds, but it reaches every special case and exponent.
#[test]
fn double_agrees_with_f64_oracles() {
    check(Width::Double, oracle_error, |function| sampled(function, Width::Double));
}

#[test]
fn double_is_within_its_bounds_of_recorded_values() {
    let text = match env::var("WARPLINE_TEST_MATH_REFERENCE") {
        Ok(path) => fs::read_to_string(path).expect("a file of reference values"),
        Err(_) => include_str!("reference_values.txt").to_owned(),
    };
    check(
        Width::Double,
        |_| 0.0,
        |function| {
            // The oracles of the exact functions are exact, so nothing is recorded for them.
            let exact = function.bound(Width::Double) == 0;
            let lines = text.lines().filter_map(|line| line.strip_prefix(function.name)?.strip_prefix(' '));
            lines.map(parse).chain(exact.then(|| sampled(function, Width::Double)).into_iter().flatten())
        },
    );
}

fn parse(line: &str) -> Case {
    let float = |bits: &str| f64::from_bits(u64::from_str_radix(bits, 16).expect("hexadecimal bits"));
    let (x, y, rounded, rest) = match line.split(' ').collect::<Vec<_>>()[..] {
        [x, rounded, rest] => (x, "0", rounded, rest),
        [x, y, rounded, rest] => (x, y, rounded, rest),
        _ => panic!("not a case: {line}"),
    };
    (float(x), float(y), Truth { rounded: float(rounded), rest: rest.parse().expect("a number of ULP") })
}
