//! Every function, with its stated bounds and its oracle.

use std::f64::consts::PI;
use std::ops::Range;

use warpline::{Array, Device, DeviceFn, Float, Result, device_fn, grid, kernel};

use crate::ulp::Width;

/// A function at one width. One that has a single argument ignores the second.
pub struct Implementation<T> {
    /// For the host.
    pub host: fn(T, T) -> T,
    /// The same code, for a device.
    pub device: fn() -> DeviceFn<(T, T), T>,
}

/// A function of `warpline::math`.
pub struct Function {
    /// Its name there.
    pub name: &'static str,
    /// Whether it has a second argument.
    pub is_binary: bool,
    bounds: [u32; 2],
    nvidia_bounds: Option<[u32; 2]>,
    /// For `f32`.
    pub single: Implementation<f32>,
    /// For `f64`.
    pub double: Implementation<f64>,
    /// Someone else's implementation, in `f64`.
    pub oracle: fn(f64, f64) -> f64,
}

impl Function {
    /// The bound in our documentation, in ULP from the correctly rounded result.
    pub fn bound(&self, width: Width) -> u32 {
        self.bounds[width as usize]
    }

    /// The bound in the "Mathematical Functions" appendix of the CUDA C++ Programming Guide, if it has one.
    pub fn nvidia_bound(&self, width: Width) -> Option<u32> {
        self.nvidia_bounds.map(|bounds| bounds[width as usize])
    }

    /// The result on the host.
    pub fn call(&self, width: Width, x: f64, y: f64) -> f64 {
        match width {
            Width::Single => (self.single.host)(x as f32, y as f32).into(),
            Width::Double => (self.double.host)(x, y),
        }
    }

    /// The results on a device.
    pub fn launch(&self, width: Width, arguments: &[[f64; 2]], device: &Device) -> Result<Vec<f64>> {
        let inputs = Array::from_slice(arguments, [arguments.len()], device)?;
        let mut results = Array::zeros([arguments.len()], device);
        match width {
            Width::Single => apply::<f32>((self.single.device)(), &inputs, &mut results),
            Width::Double => apply::<f64>((self.double.device)(), &inputs, &mut results),
        }
        .launch(arguments.len())?;
        results.to_vec()
    }

    /// The arguments at which the bound is absolute for results under 1, since the function crosses zero.
    pub fn absolute_range(&self, width: Width) -> Range<f64> {
        match (self.name, width) {
            ("ln_gamma", Width::Single) => -10.0..-2.27,
            ("ln_gamma", Width::Double) => -23.0..-2.27,
            _ => 0.0..0.0,
        }
    }

    /// The magnitude under which the bound at `x` is absolute.
    pub fn floor(&self, width: Width, x: f64) -> f64 {
        if self.absolute_range(width).contains(&x) { 1.0 } else { 0.0 }
    }
}

#[kernel]
fn apply<T: Float>(function: impl Fn(T, T) -> T, arguments: &[[f64; 2]], results: &mut [f64]) {
    let i = grid::index();
    if i < results.len() {
        results[i] = function(T::from_f64(arguments[i][0]), T::from_f64(arguments[i][1])).to_f64();
    }
}

/// `warpline::math`, and in the same form what it lacks.
mod math {
    pub use warpline::math::*;
    use warpline::{Float, device};

    #[device]
    pub fn powi<T: Float>(x: T, exponent: T) -> T {
        x.powi(exponent.cast())
    }

    #[device]
    pub fn round<T: Float>(x: T) -> T {
        x.round()
    }

    #[device]
    pub fn remainder<T: Float>(x: T, y: T) -> T {
        x % y
    }
}

/// A row: the call, our bounds and NVIDIA's for `f32` and `f64`, and the oracle.
macro_rules! function {
    ($name:ident($x:ident $(, $y:ident)?), $bounds:expr, $nvidia_bounds:expr, $oracle:expr) => {
        function!(@ $name($x $(, $y)?) [$x $($y)? _y], $bounds, $nvidia_bounds, $oracle)
    };
    (@ $name:ident($($argument:ident),*) [$x:ident $y:ident $($_unused:ident)?], $bounds:expr, $nvidia:expr, $oracle:expr) => {
        Function {
            name: stringify!($name),
            is_binary: [$(stringify!($argument)),*].len() == 2,
            bounds: $bounds,
            nvidia_bounds: $nvidia,
            single: Implementation {
                host: |$x, $y| math::$name($($argument),*),
                device: || device_fn!(|$x: f32, $y: f32| math::$name($($argument),*)),
            },
            double: Implementation {
                host: |$x, $y| math::$name($($argument),*),
                device: || device_fn!(|$x: f64, $y: f64| math::$name($($argument),*)),
            },
            oracle: |$x, $y| $oracle($($argument),*),
        }
    };
}

/// One row for each function.
pub const FUNCTIONS: &[Function] = &[
    function!(exp(x), [1, 1], Some([2, 1]), f64::exp),
    function!(exp2(x), [1, 1], Some([2, 1]), f64::exp2),
    function!(exp10(x), [1, 1], Some([2, 1]), |x| f64::powf(10.0, x)),
    function!(exp_m1(x), [1, 1], Some([1, 1]), f64::exp_m1),
    function!(ln(x), [1, 1], Some([1, 1]), f64::ln),
    function!(log2(x), [1, 1], Some([1, 1]), f64::log2),
    function!(log10(x), [1, 1], Some([2, 1]), f64::log10),
    function!(ln_1p(x), [1, 1], Some([1, 1]), f64::ln_1p),
    function!(log(x, y), [1, 1], None, f64::log),
    function!(powf(x, y), [1, 1], Some([4, 2]), f64::powf),
    function!(powi(x, y), [1, 1], None, |x, y| f64::powf(x, f64::from(y as i32))),
    function!(cbrt(x), [1, 1], Some([1, 1]), libm::cbrt),
    function!(hypot(x, y), [1, 1], Some([3, 2]), f64::hypot),
    function!(rsqrt(x), [1, 1], Some([2, 1]), |x: f64| x.sqrt().recip()),
    function!(sin(x), [2, 2], Some([2, 2]), libm::sin),
    function!(cos(x), [2, 2], Some([2, 2]), libm::cos),
    function!(tan(x), [2, 2], Some([4, 2]), libm::tan),
    function!(asin(x), [2, 2], Some([2, 2]), f64::asin),
    function!(acos(x), [1, 1], Some([2, 2]), f64::acos),
    function!(atan(x), [2, 2], Some([2, 2]), f64::atan),
    function!(atan2(x, y), [2, 2], Some([3, 2]), f64::atan2),
    function!(sinh(x), [2, 2], Some([3, 2]), f64::sinh),
    function!(cosh(x), [1, 1], Some([2, 1]), f64::cosh),
    function!(tanh(x), [2, 1], Some([2, 1]), f64::tanh),
    function!(asinh(x), [2, 2], Some([3, 3]), libm::asinh),
    function!(acosh(x), [2, 2], Some([4, 3]), |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
    function!(atanh(x), [1, 1], Some([3, 2]), libm::atanh),
    function!(erf(x), [1, 1], Some([2, 2]), libm::erf),
    function!(erfc(x), [3, 3], Some([4, 5]), libm::erfc),
    function!(erfinv(x), [2, 2], Some([2, 5]), erfinv),
    function!(gamma(x), [2, 2], Some([5, 10]), libm::tgamma),
    function!(ln_gamma(x), [2, 2], Some([6, 4]), ln_gamma),
    function!(round(x), [0, 0], Some([0, 0]), f64::round),
    function!(remainder(x, y), [0, 0], Some([0, 0]), libm::fmod),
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
