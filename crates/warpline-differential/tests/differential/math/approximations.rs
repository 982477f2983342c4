//! Holds `math::approx` to the errors in the PTX ISA, and `exp` and `ln` to those that the CUDA C++
//! Programming Guide gives for `__expf` and `__logf`.

use std::f64::consts::PI;

use warpline::math::approx;
use warpline::{Array, Device, DeviceFn, device_fn};
use warpline_differential::samples::edges;
use warpline_differential::ulp::{Truth, Width};

use crate::host::check_each;

enum Bound {
    /// From the correctly rounded result.
    Ulp(f64),
    /// These two are powers of two.
    Relative(f64),
    Absolute(f64),
    Unstated,
}
use Bound::{Absolute, Relative, Ulp, Unstated};

struct Approximation {
    name: &'static str,
    device: fn() -> DeviceFn<(f32,), f32>,
    oracle: fn(f64) -> f64,
    bound: fn(f64) -> Bound,
}

macro_rules! approximations {
    ($($name:ident: $oracle:expr, $bound:expr;)*) => {&[$(Approximation {
        name: stringify!($name),
        device: || device_fn!(|x: f32| approx::$name(x)),
        oracle: $oracle,
        bound: $bound,
    }),*]};
}

const APPROXIMATIONS: &[Approximation] = approximations! {
    recip: f64::recip, |_| Ulp(1.0);
    sqrt: f64::sqrt, |_| Relative(-23.0);
    rsqrt: |x| x.sqrt().recip(), |_| Relative(-22.9);
    exp2: f64::exp2, |_| Ulp(2.0);
    log2: f64::log2, |x| if 0.5 < x && x < 2.0 { Absolute(-22.0) } else { Relative(-22.0) };
    sin: f64::sin, angle_bound;
    cos: f64::cos, angle_bound;
    tanh: f64::tanh, |_| Relative(-11.0);
    exp: f64::exp, |x| Ulp(2.0 + (1.173 * x).abs().floor());
    ln: f64::ln, |x| if (0.5..=2.0).contains(&x) { Absolute(-21.41) } else { Ulp(3.0) };
};

fn angle_bound(x: f64) -> Bound {
    match x.abs() / PI {
        ..=2.0 => Absolute(-20.5),
        ..=100.0 => Absolute(-14.7),
        _ => Unstated,
    }
}

impl Approximation {
    fn allows(&self, x: f64, result: f64) -> bool {
        let truth = (self.oracle)(x);
        match (self.bound)(x) {
            _ if truth.is_nan() => result.is_nan(),
            _ if truth == result => true,
            Ulp(count) => {
                Truth::new(Width::Single, truth).deviation(Width::Single, result, 0.0).distance <= count
            }
            Relative(exponent) => {
                truth.is_finite() && (result - truth).abs() <= exponent.exp2() * truth.abs()
            }
            Absolute(exponent) => (result - truth).abs() <= exponent.exp2(),
            Unstated => true,
        }
    }
}

#[test]
fn approximations_are_within_nvidias_bounds() {
    let spread = (0..=u32::MAX).step_by(32_749).map(f32::from_bits);
    let arguments: Vec<_> = spread.chain(edges(Width::Single).into_iter().map(|x| x as f32)).collect();
    let inputs = Array::from_slice(&arguments, [arguments.len()], &Device::auto().unwrap()).unwrap();
    check_each(APPROXIMATIONS, |approximation| {
        let results = inputs.map((approximation.device)()).to_vec().unwrap();
        let wrong = arguments
            .iter()
            .zip(results)
            .filter(|&(&x, result)| !approximation.allows(x.into(), result.into()));
        wrong.take(3).map(|(x, result)| format!("{}({x:e}) is {result:e}", approximation.name)).collect()
    });
}
