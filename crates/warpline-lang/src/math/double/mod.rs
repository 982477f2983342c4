//! The math functions for `f64`.

mod constants;
#[path = "../families/mod.rs"]
mod families;
mod hyperbolic_tangent;
mod word;

pub use families::*;
pub use hyperbolic_tangent::tanh;

type Float = f64;
type Bits = u64;
type SignedBits = i64;
