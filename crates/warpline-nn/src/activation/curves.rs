//! The smooth activations of one number, and their slopes.
//!
//! A slope takes the argument and the result. It is written out where the automatic one would overflow, or would see a
//! corner at 0 that the function does not have.

#![allow(dead_code, reason = "only the device functions' twins are used")]

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use warpline_lang::{Float, math};
use warpline_macros::device;

/// `2 √(2/π)`, by which `tanh` becomes the sigmoid.
const GELU_SCALE: f64 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const GELU_CUBIC: f64 = 0.044715;

/// From here on, `mish(x)` rounds to `x` even in `f64`.
const MISH_IS_LINEAR: f32 = 21.0;

/// A product with a factor that vanishes faster than the other grows, so that an infinity gives 0.
#[device]
pub(crate) fn gated<T: Float>(value: T, gate: T) -> T {
    if gate == T::ZERO { T::ZERO } else { value * gate }
}

/// `exp(-|x|)`, with the derivatives of one side at 0.
#[device]
fn decay<T: Float>(x: T) -> T {
    (if x > T::ZERO { -x } else { x }).exp()
}

/// The sigmoid and its slope.
#[device]
fn logistic<T: Float>(x: T) -> (T, T) {
    let small = decay(x);
    let greater = (T::ONE + small).recip();
    (if x > T::ZERO { greater } else { small * greater }, small * greater * greater)
}

#[device]
#[derivative(sigmoid_slope::twin::<T>)]
pub(crate) fn sigmoid<T: Float>(x: T) -> T {
    (T::ONE + (-x).exp()).recip()
}

#[device]
fn sigmoid_slope<T: Float>(x: T, _: T) -> T {
    logistic(x).1
}

#[device]
#[derivative(softplus_slope::twin::<T>)]
pub(crate) fn softplus<T: Float>(x: T) -> T {
    x.max(T::ZERO) + decay(x).ln_1p()
}

#[device]
fn softplus_slope<T: Float>(x: T, _: T) -> T {
    sigmoid(x)
}

#[device]
pub(crate) fn log_sigmoid<T: Float>(x: T) -> T {
    -softplus(-x)
}

#[device]
#[derivative(silu_slope::twin::<T>)]
pub(crate) fn silu<T: Float>(x: T) -> T {
    gated(x, sigmoid(x))
}

#[device]
fn silu_slope<T: Float>(x: T, _: T) -> T {
    let (gate, slope) = logistic(x);
    gate + gated(x, slope)
}

#[device]
fn normal_below<T: Float>(x: T) -> T {
    math::erf(x * T::from_f64(FRAC_1_SQRT_2)).mul_add(T::from_f32(0.5), T::from_f32(0.5))
}

#[device]
#[derivative(gelu_slope::twin::<T>)]
pub(crate) fn gelu<T: Float>(x: T) -> T {
    gated(x, normal_below(x))
}

#[device]
fn gelu_slope<T: Float>(x: T, _: T) -> T {
    normal_below(x) + gated(x, (T::from_f32(-0.5) * x * x).exp() * T::from_f64(GELU_SCALE / 4.0))
}

#[device]
fn gelu_logit<T: Float>(x: T) -> T {
    x * (x * x).mul_add(T::from_f64(GELU_SCALE * GELU_CUBIC), T::from_f64(GELU_SCALE))
}

#[device]
#[derivative(gelu_tanh_slope::twin::<T>)]
pub(crate) fn gelu_tanh<T: Float>(x: T) -> T {
    gated(x, sigmoid(gelu_logit(x)))
}

#[device]
fn gelu_tanh_slope<T: Float>(x: T, _: T) -> T {
    let (gate, slope) = logistic(gelu_logit(x));
    let inner = (x * x).mul_add(T::from_f64(3.0 * GELU_SCALE * GELU_CUBIC), T::from_f64(GELU_SCALE));
    gate + gated(x * inner, slope)
}

/// `tanh(softplus(x))` and its slope, as rational functions of `eˣ`.
#[device]
fn mish_gate<T: Float>(x: T) -> (T, T) {
    let (power, two) = (x.exp(), T::from_f32(2.0));
    let numerator = power * (power + two);
    let inverse = (numerator + two).recip();
    (numerator * inverse, (two * power * inverse) * (two * (power + T::ONE) * inverse))
}

#[device]
#[derivative(mish_slope::twin::<T>)]
pub(crate) fn mish<T: Float>(x: T) -> T {
    if x > T::from_f32(MISH_IS_LINEAR) { x } else { gated(x, mish_gate(x).0) }
}

#[device]
fn mish_slope<T: Float>(x: T, _: T) -> T {
    if x > T::from_f32(MISH_IS_LINEAR) {
        return T::ONE;
    }
    let (gate, slope) = mish_gate(x);
    gate + gated(x, slope)
}

#[device]
#[derivative(softsign_slope::twin::<T>)]
pub(crate) fn softsign<T: Float>(x: T) -> T {
    if x.is_infinite() { T::ONE.copysign(x) } else { x / (T::ONE + x.abs()) }
}

#[device]
fn softsign_slope<T: Float>(x: T, _: T) -> T {
    let inverse = (T::ONE + x.abs()).recip();
    inverse * inverse
}

#[device]
pub(crate) fn hard_sigmoid<T: Float>(x: T) -> T {
    let three = T::from_f32(3.0);
    match x {
        _ if x <= -three => T::ZERO,
        _ if x >= three => T::ONE,
        _ => (x + three) * T::from_f64(1.0 / 6.0),
    }
}

#[device]
pub(crate) fn hard_swish<T: Float>(x: T) -> T {
    if x >= T::from_f32(3.0) { x } else { gated(x, hard_sigmoid(x)) }
}
