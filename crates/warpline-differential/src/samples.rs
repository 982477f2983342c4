//! The arguments that functions are tried on: edge cases, then seeded samples.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_4, LN_2, LOG10_2, PI, SQRT_2};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::table::Function;
use crate::ulp::Width;

/// Special values, the ends of the range, and the places where an algorithm changes course, each with its
/// neighbours and in both signs.
pub fn edges(width: Width) -> Vec<f64> {
    let std::ops::Range { start, end } = width.exponents();
    let precision = width.precision();
    let mut centers = vec![0.25, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 8.0, 10.0, 20.0];
    centers.extend([FRAC_1_SQRT_2, SQRT_2, SQRT_2 - 1.0, LN_2 / 2.0, FRAC_PI_4, FRAC_PI_2, PI]);
    for exponent in
        [start + 1, start + precision - 1, -precision, precision - 7, precision - 1, precision, 31]
    {
        centers.push(libm::ldexp(1.0, exponent));
    }
    for exponent in [start - 1, start, start + precision - 1, precision, end, end + 1] {
        centers.extend([1.0, LN_2, LOG10_2].map(|unit| f64::from(exponent.abs()) * unit));
    }
    // The floats nearest to a multiple of pi / 2, from Muller's "Elementary Functions".
    centers.push(match width {
        Width::Single => libm::ldexp(16_367_173.0, 72),
        Width::Double => libm::ldexp(6_381_956_970_095_103.0, 797),
    });
    let neighbours = centers.into_iter().flat_map(|x| [-1, 0, 1].map(|steps| width.step(x, steps)));
    let ends = [0.0, width.step(f64::INFINITY, -1), f64::INFINITY, f64::NAN];
    neighbours.chain(ends).flat_map(|x| [x, -x]).collect()
}

fn sample(width: Width, rng: &mut SmallRng) -> f64 {
    let precision = width.precision();
    let significand = rng.random_range(1.0..2.0) * if rng.random() { 1.0 } else { -1.0 };
    let near = libm::ldexp(significand, rng.random_range(-precision..0));
    width.round(match rng.random_range(0..8) {
        0 | 1 => libm::ldexp(significand, rng.random_range(width.exponents())),
        2 => libm::ldexp(significand, rng.random_range(-precision - 4..precision + 4)),
        3 => libm::ldexp(significand, rng.random_range(0..11)),
        4 | 5 => libm::ldexp(significand, rng.random_range(-4..3)),
        6 => f64::from(rng.random_range(-2..3)) + near,
        _ if rng.random() => f64::from(rng.random_range(-50..50)) + near,
        _ => rng.random_range(0.0..f64::from(precision)).exp2().round() * FRAC_PI_2,
    })
}

/// Every edge case, or every pair of them, and then `count` samples.
pub fn arguments(function: &Function, width: Width, count: usize) -> impl Iterator<Item = (f64, f64)> {
    let firsts = edges(width);
    let seconds = if function.is_binary { firsts.clone() } else { vec![0.0] };
    let pairs: Vec<_> = firsts.iter().flat_map(|&x| seconds.iter().map(move |&y| (x, y))).collect();

    let mut rng = SmallRng::seed_from_u64(1);
    let samples = (0..count).map(move |_| {
        let x = sample(width, &mut rng);
        let y = match function.name {
            _ if !function.is_binary => 0.0,
            // Two independent arguments would seldom give a power that is in range.
            "powf" | "powi" if rng.random() => {
                f64::from(rng.random_range(width.exponents())) / x.abs().log2()
            }
            _ => sample(width, &mut rng),
        };
        (x, width.round(y))
    });
    pairs.into_iter().chain(samples)
}
