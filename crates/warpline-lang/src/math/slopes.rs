//! The derivatives of the functions that are made of bit tricks and polynomials, for `#[derivative]` and `Dual`.
//!
//! Each takes its function's arguments and then its result, and gives the slope of each float in the result by each
//! float in the arguments. They are differentiated in turn, for higher orders.

#![allow(dead_code, reason = "of some functions, only the twins are used")]

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use crate::{Float, device};

macro_rules! unary {
    ($($name:ident |$x:pat_param, $y:pat_param| $slope:expr;)*) => {$(
        #[device]
        pub fn $name<T: Float>($x: T, $y: T) -> T {
            $slope
        }
    )*};
}

unary! {
    round |_, _| T::ZERO;
    cbrt |_, y| (T::from_f32(3.0) * y * y).recip();
    rsqrt |x, y| T::from_f32(-0.5) * y / x;
    exp |_, y| y;
    exp2 |_, y| y * T::from_f64(LN_2);
    exp10 |_, y| y * T::from_f64(LN_10);
    exp_m1 |x, _| x.exp();
    ln |x, _| x.recip();
    log2 |x, _| (x * T::from_f64(LN_2)).recip();
    log10 |x, _| (x * T::from_f64(LN_10)).recip();
    ln_1p |x, _| (T::ONE + x).recip();
    sin |x, _| x.cos();
    cos |x, _| -x.sin();
    tan |_, y| y.mul_add(y, T::ONE);
    asin |x, _| ((T::ONE - x) * (T::ONE + x)).__rsqrt();
    acos |x, _| -((T::ONE - x) * (T::ONE + x)).__rsqrt();
    atan |x, _| x.mul_add(x, T::ONE).recip();
    sinh |x, _| x.cosh();
    cosh |x, _| x.sinh();
    tanh |_, y| (-y).mul_add(y, T::ONE);
    asinh |x, _| x.hypot(T::ONE).recip();
    acosh |x, _| (x - T::ONE).__rsqrt() * (x + T::ONE).__rsqrt();
    atanh |x, _| ((T::ONE - x) * (T::ONE + x)).recip();
    erf |x, _| T::from_f64(FRAC_2_SQRT_PI) * (-x * x).exp();
    erfc |x, _| T::from_f64(-FRAC_2_SQRT_PI) * (-x * x).exp();
    erfinv |_, y| (y * y).exp() / T::from_f64(FRAC_2_SQRT_PI);
    gamma |x, y| y * digamma(x);
    ln_gamma |x, _| digamma(x);
}

/// By reflection, the recurrence, and then the asymptotic series (Abramowitz and Stegun, 6.3.7, 6.3.5 and 6.3.18).
#[device]
fn digamma<T: Float>(x: T) -> T {
    let (mut z, mut sum) =
        if x <= T::ZERO { (T::ONE - x, -T::PI / (T::PI * x.fract()).tan()) } else { (x, T::ZERO) };
    while z < T::from_f32(12.0) {
        (z, sum) = (z + T::ONE, sum - z.recip());
    }
    let (square, mut series) = ((z * z).recip(), T::ZERO);
    #[unroll]
    for term in [-691.0 / 32760.0, 1.0 / 132.0, -1.0 / 240.0, 1.0 / 252.0, -1.0 / 120.0, 1.0 / 12.0] {
        series = (series + T::from_f64(term)) * square;
    }
    sum + z.ln() - T::from_f32(0.5) / z - series
}

#[device]
pub fn sin_cos<T: Float>(_: T, (sine, cosine): (T, T)) -> [T; 2] {
    [cosine, -sine]
}

#[device]
pub fn powi<T: Float>(x: T, exponent: i32, _: T) -> T {
    if exponent == 0 {
        T::ZERO
    } else {
        crate::Number::cast::<T>(exponent) * x.powi(exponent.saturating_sub(1))
    }
}

/// Where the power is constant on a whole side, its slope is zero, and not zero times an infinity.
#[device]
pub fn powf<T: Float>(x: T, exponent: T, y: T) -> [T; 2] {
    [
        if exponent == T::ZERO { T::ZERO } else { exponent * x.powf(exponent - T::ONE) },
        if x == T::ZERO && exponent >= T::ZERO { T::ZERO } else { y * x.ln() },
    ]
}

#[device]
pub fn log<T: Float>(x: T, base: T, y: T) -> [T; 2] {
    [(x * base.ln()).recip(), -y / (base * base.ln())]
}

#[device]
pub fn hypot<T: Float>(a: T, b: T, length: T) -> [T; 2] {
    if length == T::ZERO { [T::ZERO; 2] } else { [a / length, b / length] }
}

#[device]
pub fn atan2<T: Float>(y: T, x: T, _: T) -> [T; 2] {
    let length = x.hypot(y);
    if length == T::ZERO { [T::ZERO; 2] } else { [x / length / length, -y / length / length] }
}

#[device]
pub fn remainder<T: Float>(x: T, divisor: T, rest: T) -> [T; 2] {
    [T::ONE, ((rest - x) / divisor).round_ties_even()]
}

#[device]
pub fn copysign<T: Float>(x: T, sign: T, _: T) -> [T; 2] {
    [if x.is_sign_negative() == sign.is_sign_negative() { T::ONE } else { -T::ONE }, T::ZERO]
}

/// That of `abs`, which is 0 at the corner.
#[device]
pub fn magnitude<T: crate::Number>(x: T, _: T) -> T {
    match x {
        _ if x > T::ZERO => T::ONE,
        _ if x < T::ZERO => T::ZERO - T::ONE,
        _ => T::ZERO,
    }
}

/// Those of a rounding, which takes an approximation and something else.
#[device]
pub(crate) fn to_odd<T: Float>(_: f32, _: T, _: f32) -> [f32; 2] {
    [1.0, 0.0]
}

#[device]
pub(crate) fn rounded<T: Float, const N: usize>(_: T, _: f32, _: [(u16, u16); N], _: T) -> [f32; 2] {
    [0.0, 1.0]
}
