//! The results that must be exact, and not merely within a bound.

use std::f64::consts::{E, FRAC_PI_2, FRAC_PI_4, PI};

use warpline::math;
use warpline_differential::samples::edges;
use warpline_differential::table::FUNCTIONS;
use warpline_differential::ulp::Width;

#[track_caller]
fn assert_exact(width: Width, name: &str, (x, y): (f64, f64), expected: f64) {
    let function = FUNCTIONS.iter().find(|function| function.name == name).expect("a function's name");
    let (result, expected) = (function.call(width, x, y), width.round(expected));
    let same = result.to_bits() == expected.to_bits() || (result.is_nan() && expected.is_nan());
    assert!(same, "{width:?} {name}({x:e}, {y:e}) gave {result:e}, not {expected:e}");
}

/// Whether an integer fits in the significand, once its trailing zeros are dropped.
fn representable(width: Width, n: u128) -> bool {
    n >> n.trailing_zeros() < 1 << width.precision()
}

#[test]
fn special_arguments_give_the_results_of_c() {
    let special = [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    for width in Width::BOTH {
        for function in FUNCTIONS {
            let check = |x, y| assert_exact(width, function.name, (x, y), (function.oracle)(x, y));
            for x in special {
                check(x, 0.0);
                if function.is_binary {
                    for y in edges(width) {
                        check(x, y);
                        // An infinite exponent becomes an ordinary integer.
                        if function.name != "powi" {
                            check(y, x);
                        }
                    }
                }
            }
        }
    }
}

#[test]
fn familiar_values() {
    let infinity = f64::INFINITY;
    for width in Width::BOTH {
        for (name, x, expected) in [
            ("exp", 1.0, E),
            ("exp", 1e4, infinity),
            ("exp", -1e4, 0.0),
            ("exp_m1", -100.0, -1.0),
            ("ln", 1.0, 0.0),
            ("ln_1p", -1.0, -infinity),
            ("sin", FRAC_PI_2, 1.0),
            ("cos", PI, -1.0),
            ("asin", 1.0, FRAC_PI_2),
            ("acos", 1.0, 0.0),
            ("acos", -1.0, PI),
            ("atan", 1.0, FRAC_PI_4),
            ("tanh", 30.0, 1.0),
            ("acosh", 1.0, 0.0),
            ("atanh", -1.0, -infinity),
            ("erf", 7.0, 1.0),
            ("erfc", -7.0, 2.0),
            ("erfinv", -1.0, -infinity),
            ("gamma", -3.0, f64::NAN),
            ("gamma", -30.0, f64::NAN),
            ("ln_gamma", 1.0, 0.0),
            ("ln_gamma", 2.0, 0.0),
            ("ln_gamma", -3.0, infinity),
            ("rsqrt", 0.25, 2.0),
        ] {
            assert_exact(width, name, (x, 0.0), expected);
        }
        assert_exact(width, "hypot", (3.0, -4.0), 5.0);
        assert_exact(width, "atan2", (2.0, -2.0), 3.0 * FRAC_PI_4);
    }
}

#[test]
fn powers_of_two() {
    for width in Width::BOTH {
        for exponent in width.exponents() {
            let (n, power) = (f64::from(exponent), libm::ldexp(1.0, exponent));
            assert_exact(width, "exp2", (n, 0.0), power);
            assert_exact(width, "log2", (power, 0.0), n);
            assert_exact(width, "powf", (2.0, n), power);
            assert_exact(width, "powi", (2.0, n), power);
        }
    }
}

#[test]
fn powers_of_integers() {
    for width in Width::BOTH {
        for base in 2..2000_u128 {
            let powers = (1..).map_while(|n| Some((n, base.checked_pow(n)?)));
            for (n, power) in powers.take_while(|&(_, power)| representable(width, power)) {
                let (base, n, power) = (base as f64, f64::from(n), power as f64);
                assert_exact(width, "powf", (base, n), power);
                assert_exact(width, "powi", (base, n), power);
                assert_exact(width, "log", (power, base), n);
                if n == 2.0 {
                    assert_exact(width, "powf", (power, 0.5), base);
                }
                if n == 3.0 {
                    assert_exact(width, "cbrt", (-power, 0.0), -base);
                }
                if base == 10.0 {
                    assert_exact(width, "exp10", (n, 0.0), power);
                    assert_exact(width, "log10", (power, 0.0), n);
                }
            }
        }
    }
}

#[test]
fn factorials() {
    for width in Width::BOTH {
        let (mut n, mut factorial) = (1, 1);
        while representable(width, factorial) {
            assert_exact(width, "gamma", (n as f64, 0.0), factorial as f64);
            (n, factorial) = (n + 1, factorial * n);
        }
    }
}

#[test]
fn bounded_functions_stay_in_their_range() {
    for width in Width::BOTH {
        for function in
            FUNCTIONS.iter().filter(|function| ["sin", "cos", "tanh", "erf"].contains(&function.name))
        {
            for x in (0..25_000).map(|i| f64::from(i) / 1000.0) {
                assert!(function.call(width, x, 0.0).abs() <= 1.0, "{width:?} {}({x})", function.name);
            }
        }
    }
}

#[test]
fn sin_cos_returns_the_sine_first() {
    assert_eq!(math::sin_cos(-2.0f32), (math::sin(-2.0f32), math::cos(-2.0f32)));
    assert_eq!(math::sin_cos(1e22f64), (math::sin(1e22f64), math::cos(1e22f64)));
}
