//! `warpline::linalg`: residuals on the host, NumPy's and SciPy's results, and matrices that must be refused.

mod failures;
mod gpu;
mod host;
mod recorded;
mod residuals;

use warpline::Complex;

type C32 = Complex<f32>;
type C64 = Complex<f64>;
