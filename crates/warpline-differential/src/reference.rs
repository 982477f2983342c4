//! Compares a device's results with true values from the host: mpmath's, or an `f64` oracle's.

use warpline::{Device, Result};

use crate::samples::arguments;
use crate::table::Function;
use crate::ulp::{Truth, Width, Worst};

/// What `scripts/reference_values.py` prints by default.
pub const RECORDED: &str = include_str!("reference_values.txt");

/// Arguments, and the true result.
pub type Case = ([f64; 2], Truth);

/// The edge cases and `count` samples, with the oracle's results.
pub fn sampled(function: &Function, width: Width, count: usize) -> Vec<Case> {
    let case = |(x, y)| ([x, y], Truth::new(width, (function.oracle)(x, y)));
    arguments(function, width, count).map(case).collect()
}

/// A function's `f64` cases in the output of `scripts/reference_values.py`, or `None` if it has none or
/// one is malformed.
pub fn recorded(function: &Function, text: &str) -> Option<Vec<Case>> {
    // The oracles of the exact functions are exact, so nothing is recorded for them.
    if function.bound(Width::Double) == 0 {
        return Some(sampled(function, Width::Double, 10_000));
    }
    let lines = text.lines().filter_map(|line| line.strip_prefix(function.name)?.strip_prefix(' '));
    lines.map(parse).collect::<Option<Vec<_>>>().filter(|cases| !cases.is_empty())
}

fn parse(line: &str) -> Option<Case> {
    let float = |bits: &str| u64::from_str_radix(bits, 16).ok().map(f64::from_bits);
    let (x, y, rounded, rest) = match line.split(' ').collect::<Vec<_>>()[..] {
        [x, rounded, rest] => (x, "0", rounded, rest),
        [x, y, rounded, rest] => (x, y, rounded, rest),
        _ => return None,
    };
    Some(([float(x)?, float(y)?], Truth { rounded: float(rounded)?, rest: rest.parse().ok()? }))
}

/// Runs the cases on a device.
pub fn measure(function: &Function, width: Width, cases: &[Case], device: &Device) -> Result<Worst> {
    let arguments: Vec<_> = cases.iter().map(|case| case.0).collect();
    let mut worst = Worst::default();
    for (&(arguments, truth), result) in cases.iter().zip(function.launch(width, &arguments, device)?) {
        worst.include(arguments, truth.deviation(width, result, function.floor(width, arguments[0])));
    }
    Ok(worst)
}
