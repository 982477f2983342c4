//! Holds each function to its stated bound on the device, and to the host's bits.
//!
//! `WARPLINE_TEST_MATH_SAMPLES` sets the count of samples.

use std::env;

use warpline::Device;
use warpline_differential::reference::{self, Case};
use warpline_differential::table::{FUNCTIONS, Function};
use warpline_differential::ulp::{Width, Worst};
use warpline_differential::{samples, sweep};

use crate::host::check_each;

fn sample_count() -> usize {
    env::var("WARPLINE_TEST_MATH_SAMPLES").map_or(10_000, |text| text.parse().expect("a count"))
}

fn faults(function: &Function, worst: Worst, bound: u32) -> Vec<String> {
    let fault = || format!("{} is not within {bound}: {worst:?}", function.name);
    (worst.deviation.distance > bound.into()).then(fault).into_iter().collect()
}

#[track_caller]
fn check(width: Width, slack: fn(&Function) -> u32, cases: impl Fn(&Function) -> Vec<Case> + Sync) {
    check_each(FUNCTIONS, |function| {
        let worst = reference::measure(function, width, &cases(function), &Device::auto().unwrap()).unwrap();
        faults(function, worst, function.bound(width) + slack(function))
    });
}

#[test]
fn single_is_within_its_bounds_of_f64_oracles() {
    check(Width::Single, |_| 0, |function| reference::sampled(function, Width::Single, sample_count()));
}

/// An oracle of the same precision cannot confirm the bounds, but it reaches every special case and exponent.
#[test]
fn double_agrees_with_f64_oracles() {
    // How far the oracle may itself be off. Against mpmath, `libm`'s `tgamma` errs by up to 10 ULP.
    let oracle_error = |function: &Function| match function.name {
        "round" | "remainder" => 0,
        "gamma" | "ln_gamma" => 16,
        _ => 2,
    };
    check(Width::Double, oracle_error, |function| {
        reference::sampled(function, Width::Double, sample_count())
    });
}

#[test]
fn double_is_within_its_bounds_of_recorded_values() {
    check(Width::Double, |_| 0, |function| reference::recorded(function, reference::RECORDED).unwrap());
}

#[test]
fn a_sparse_sweep_is_within_the_bounds() {
    check_each(FUNCTIONS, |function| {
        let worst = sweep::sweep(function, 65_521, &Device::auto().unwrap()).unwrap();
        let bound = function.bound(Width::Single);
        // Rounding alone errs by nearly half, so a smaller error would be a fault of the measurement.
        assert!(bound == 0 || worst.deviation.error > 0.49, "{}: {worst:?}", function.name);
        faults(function, worst, bound)
    });
}

#[test]
fn no_bound_is_looser_than_nvidias() {
    for (function, width) in FUNCTIONS.iter().flat_map(|function| Width::BOTH.map(|width| (function, width)))
    {
        assert!(
            function.nvidia_bound(width).is_none_or(|bound| function.bound(width) <= bound),
            "{}",
            function.name
        );
    }
}

#[test]
fn the_device_gives_the_bits_of_the_host() {
    check_each(FUNCTIONS, |function| {
        let first_fault = |width| {
            let arguments: Vec<[f64; 2]> =
                samples::arguments(function, width, sample_count()).map(Into::into).collect();
            let results = function.launch(width, &arguments, &Device::auto().unwrap()).unwrap();
            arguments.iter().zip(results).find_map(|(&[x, y], found)| {
                let expected = function.call(width, x, y);
                let same = found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan());
                (!same).then(|| {
                    format!("{width:?} {}({x:e}, {y:e}) is {found:e}, not {expected:e}", function.name)
                })
            })
        };
        Width::BOTH.into_iter().filter_map(first_fault).collect()
    });
}
