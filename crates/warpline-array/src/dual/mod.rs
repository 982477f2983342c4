//! Dual numbers, which carry their derivatives with them.
//!
//! `operators` and `float` make one a [`Float`], which gives it the arrays' methods too. `arrays` puts arrays of them
//! together and takes them apart. Their products of matrices are in `products/duals.rs`.

mod arrays;
mod float;
mod operators;

use std::{array, fmt};

use warpline_lang::Float;
use warpline_macros::{DeviceType, device};

/// A value and its partial derivatives by `N` variables: forward-mode differentiation, as in Julia's ForwardDiff.
///
/// It is a [`Float`], so generic code takes it unchanged, on the host, in kernels and in arrays. `T` may itself be a
/// `Dual`, for second derivatives.
///
/// ```
/// use warpline::prelude::*;
///
/// #[device]
/// fn bump<T: Float>(x: T) -> T {
///     if x.abs() < T::ONE { (T::ONE - x * x).powi(2) } else { T::ZERO }
/// }
///
/// assert_eq!(Dual::derivative(0.5, bump), -1.5);
/// let x = Array::from_slice(&[0.5f32, 2.0], [2], &Device::auto()?)?;
/// let [slopes] = x.with_partials([1.0]).map(device_fn!(|x: Dual<f32>| bump(x))).partials();
/// assert_eq!(slopes.to_vec()?, [-1.5, 0.0]);
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// - Comparisons, `==` among them, see only the value, so code takes the branches that it takes for `T`.
/// - A partial of zero stays zero where a slope is infinite or NaN, so constants never make a NaN.
/// - `to_f64`, `to_bits` and a `cast` to a plain number give the value, which is a constant from then on.
#[derive(Clone, Copy, DeviceType)]
#[repr(C)]
pub struct Dual<T, const N: usize = 1> {
    /// The number itself.
    pub value: T,
    /// Its slope by each variable.
    pub partials: [T; N],
}

/// One term of the chain rule. Only the slope is replaced, since a zero may have partials of its own.
#[device]
fn term<T: Float>(partial: T, slope: T) -> T {
    partial * if (partial == T::ZERO) & !slope.is_finite() { T::ZERO } else { slope }
}

#[device]
impl<T: Float, const N: usize> Dual<T, N> {
    /// The number with this value and these partials.
    pub const fn new(value: T, partials: [T; N]) -> Self {
        Self { value, partials }
    }

    /// A number that depends on no variable.
    pub const fn constant(value: T) -> Self {
        Self { value, partials: [T::ZERO; N] }
    }

    /// The `N` variables at a point. Each has the slope 1 by itself, and 0 by the others.
    pub fn variables(point: [T; N]) -> [Self; N] {
        array::from_fn(|own| {
            Self::new(point[own], array::from_fn(|by| if by == own { T::ONE } else { T::ZERO }))
        })
    }

    /// The slopes of a function of `N` numbers at a point, from one call.
    pub fn gradient(point: [T; N], function: impl FnOnce([Self; N]) -> Self) -> [T; N] {
        function(Self::variables(point)).partials
    }

    /// The result of a function of this number, from its value and its slope.
    fn chained(self, value: T, slope: T) -> Self {
        Self::new(value, self.partials.map(|partial| term(partial, slope)))
    }

    /// The same for a function of two numbers.
    fn chained_with(self, other: Self, value: T, slopes: [T; 2]) -> Self {
        Self::new(
            value,
            array::from_fn(|by| term(self.partials[by], slopes[0]) + term(other.partials[by], slopes[1])),
        )
    }
}

#[device]
impl<T: Float> Dual<T> {
    /// The one variable at a point, whose slope is 1.
    pub const fn variable(value: T) -> Self {
        Self { value, partials: [T::ONE] }
    }

    /// The slope of a function of one number at a point.
    pub fn derivative(point: T, function: impl FnOnce(Self) -> Self) -> T {
        function(Self::variable(point)).partials[0]
    }
}

#[device]
impl<T: Float, const N: usize> From<T> for Dual<T, N> {
    fn from(value: T) -> Self {
        Self::constant(value)
    }
}

impl<T: Float, const N: usize> Default for Dual<T, N> {
    fn default() -> Self {
        Self::constant(T::ZERO)
    }
}

macro_rules! formats {
    ($($name:ident)*) => {$(
        /// As `Dual(1.5, [1.0, 0.0])`. The format's options apply to each number.
        impl<T: fmt::$name, const N: usize> fmt::$name for Dual<T, N> {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("Dual(")?;
                self.value.fmt(formatter)?;
                formatter.write_str(", [")?;
                for (position, partial) in self.partials.iter().enumerate() {
                    formatter.write_str(if position == 0 { "" } else { ", " })?;
                    partial.fmt(formatter)?;
                }
                formatter.write_str("])")
            }
        }
    )*};
}
formats!(Debug Display);
