//! Poisson's distribution, in a time that does not grow with the rate.

use std::f64::consts::TAU;

use warpline_lang::math;
use warpline_macros::device;

use super::Sampler;

/// Up to here, an `f64` holds every count that can occur.
pub(super) const GREATEST_RATE: f64 = 1e15;

/// A count, for a rate from 0 to [`GREATEST_RATE`].
#[device]
pub(super) fn count(sampler: &mut Sampler, rate: f64) -> f64 {
    if rate < 10.0 { by_inversion(sampler.uniform::<f64>(), rate) } else { by_rejection(sampler, rate) }
}

#[device]
fn by_inversion(uniform: f64, rate: f64) -> f64 {
    let mut count = 0.0;
    let mut chance = math::exp(-rate);
    let mut rest = uniform;
    // Rounding can leave a rest that no further chance would use up.
    while rest >= chance && chance > 1e-17 {
        rest -= chance;
        count += 1.0;
        chance *= rate / count;
    }
    count
}

/// Algorithm PTRS of Hörmann, "The transformed rejection method for generating Poisson random variables"
/// (1993), in its letters.
#[device]
fn by_rejection(sampler: &mut Sampler, rate: f64) -> f64 {
    let b = 0.931 + 2.53 * rate.sqrt();
    let a = -0.059 + 0.02483 * b;
    let inverse_alpha = 1.1239 + 1.1328 / (b - 3.4);
    let squeeze = 0.9277 - 3.6224 / (b - 2.0);
    loop {
        let u = sampler.uniform::<f64>() - 0.5;
        let v = 1.0 - sampler.uniform::<f64>();
        let margin = 0.5 - u.abs();
        let count = ((2.0 * a / margin + b) * u + 0.43 + rate).floor();
        if margin >= 0.07 && v <= squeeze {
            return count;
        }
        if count >= 0.0
            && (margin >= 0.013 || v <= margin)
            && math::ln(v * inverse_alpha / (a / (margin * margin) + b)) <= ln_chance(count, rate)
        {
            return count;
        }
    }
}

/// The logarithm of a count's probability.
#[device]
fn ln_chance(count: f64, rate: f64) -> f64 {
    if count < 1000.0 {
        return count * math::ln(rate) - rate - math::ln_gamma(count + 1.0);
    }
    // Those terms cancel as they grow. With Stirling's series, what is left is computed directly.
    let excess = count - rate;
    excess - count * math::ln_1p(excess / rate) - 0.5 * math::ln(TAU * count) - 1.0 / (12.0 * count)
}
