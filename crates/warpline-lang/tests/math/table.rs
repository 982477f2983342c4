//! Every function, with its stated bounds and its oracle.

use std::f64::consts::PI;

use warpline_lang::math::{double, single};

use crate::ulp::Width;

/// A function of one argument ignores the second.
pub struct Function {
    pub name: &'static str,
    pub arguments: Arguments,
    /// The bounds in the documentation, in ULP: for `f32`, then for `f64`.
    pub bounds: [u32; 2],
    pub single: fn(f32, f32) -> f32,
    pub double: fn(f64, f64) -> f64,
    /// Someone else's implementation, in `f64`.
    pub oracle: fn(f64, f64) -> f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Arguments {
    One,
    Two,
}

impl Function {
    pub fn bound(&self, width: Width) -> u32 {
        self.bounds[usize::from(width == Width::Double)]
    }

    pub fn call(&self, width: Width, x: f64, y: f64) -> f64 {
        match width {
            Width::Single => (self.single)(x as f32, y as f32).into(),
            Width::Double => (self.double)(x, y),
        }
    }

    /// The magnitude under which the bound at `x` is absolute.
    pub fn floor(&self, width: Width, x: f64) -> f64 {
        let start = if width == Width::Single { -10.0 } else { -23.0 };
        if self.name == "ln_gamma" && (start..-2.27).contains(&x) { 1.0 } else { 0.0 }
    }
}

macro_rules! unary {
    ($name:ident, $bounds:expr, $oracle:expr) => {
        Function {
            name: stringify!($name),
            arguments: Arguments::One,
            bounds: $bounds,
            single: |x, _| single::$name(x),
            double: |x, _| double::$name(x),
            oracle: |x, _| $oracle(x),
        }
    };
}

macro_rules! binary {
    ($name:ident, $bounds:expr, $oracle:expr $(, $second:ty)?) => {
        Function {
            name: stringify!($name),
            arguments: Arguments::Two,
            bounds: $bounds,
            single: |x, y| single::$name(x, y $(as $second)?),
            double: |x, y| double::$name(x, y $(as $second)?),
            oracle: |x, y| $oracle(x, y $(as $second as f64)?),
        }
    };
}

pub const FUNCTIONS: &[Function] = &[
    unary!(exp, [1, 1], f64::exp),
    unary!(exp2, [1, 1], f64::exp2),
    unary!(exp10, [1, 1], |x| f64::powf(10.0, x)),
    unary!(exp_m1, [1, 1], f64::exp_m1),
    unary!(ln, [1, 1], f64::ln),
    unary!(log2, [1, 1], f64::log2),
    unary!(log10, [1, 1], f64::log10),
    unary!(ln_1p, [1, 1], f64::ln_1p),
    binary!(log, [1, 1], f64::log),
    binary!(powf, [1, 1], f64::powf),
    binary!(powi, [1, 1], f64::powf, i32),
    unary!(cbrt, [1, 1], libm::cbrt),
    binary!(hypot, [1, 1], f64::hypot),
    unary!(rsqrt, [1, 1], |x: f64| x.sqrt().recip()),
    unary!(sin, [2, 2], libm::sin),
    unary!(cos, [2, 2], libm::cos),
    unary!(tan, [2, 2], libm::tan),
    unary!(asin, [2, 2], f64::asin),
    unary!(acos, [1, 1], f64::acos),
    unary!(atan, [2, 2], f64::atan),
    binary!(atan2, [2, 2], f64::atan2),
    unary!(sinh, [2, 2], f64::sinh),
    unary!(cosh, [1, 1], f64::cosh),
    unary!(tanh, [2, 1], f64::tanh),
    unary!(asinh, [2, 2], libm::asinh),
    unary!(acosh, [2, 2], |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
    unary!(atanh, [1, 1], libm::atanh),
    unary!(erf, [1, 1], libm::erf),
    unary!(erfc, [3, 3], libm::erfc),
    unary!(erfinv, [2, 2], erfinv),
    unary!(gamma, [2, 2], libm::tgamma),
    unary!(ln_gamma, [2, 2], ln_gamma),
    unary!(round, [0, 0], f64::round),
    binary!(remainder, [0, 0], libm::fmod),
];

/// `lgamma` subtracts two large logarithms when `x` is negative, and loses digits that this keeps.
fn ln_gamma(x: f64) -> f64 {
    let gamma = libm::tgamma(x);
    if x < 0.0 && gamma.is_normal() { gamma.abs().ln() } else { libm::lgamma(x) }
}

/// Solves `erf(y) = x` by Newton's method.
fn erfinv(x: f64) -> f64 {
    let a = x.abs();
    let mut y = if a < 0.5 { a } else { (-(1.0 - a).ln()).sqrt() };
    if y.is_finite() {
        for _ in 0..6 {
            let slope = 2.0 / PI.sqrt() * (-y * y).exp();
            // Near 1, the equation is ln erfc(y) = ln(1 - a), which does not cancel.
            let tail = libm::erfc(y);
            y -= if a < 0.5 { libm::erf(y) - a } else { tail * ((1.0 - a) / tail).ln() } / slope;
        }
    }
    y.copysign(x)
}
