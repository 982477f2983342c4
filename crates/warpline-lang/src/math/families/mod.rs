//! The algorithms, for the `Float` of whichever module includes this one.

// A cast that does nothing at one width is needed at the other, and a float's `clamp` can panic.
#![allow(clippy::unnecessary_cast, clippy::manual_clamp)]

pub(super) mod format;
pub(super) mod pair;
pub(super) mod polynomial;

mod angle_reduction;
mod error_function;
pub(super) mod exponential;
mod gamma_function;
mod hyperbolic;
mod inverse_trigonometric;
mod logarithm;
mod power;
mod root;
mod rounding;
mod trigonometric;

use super::{Bits, Float, SignedBits, constants, word};

pub use error_function::{erf, erfc, erfinv};
pub use exponential::{exp, exp_m1, exp2, exp10};
pub use gamma_function::{gamma, ln_gamma};
pub use hyperbolic::{acosh, asinh, atanh, cosh, sinh};
pub use inverse_trigonometric::{acos, asin, atan, atan2};
pub use logarithm::{ln, ln_1p, log, log2, log10};
pub use power::{powf, powi};
pub use root::{cbrt, hypot, rsqrt};
pub use rounding::{remainder, round};
pub use trigonometric::{cos, sin, sin_cos, tan};
