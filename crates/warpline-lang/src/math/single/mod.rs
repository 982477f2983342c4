//! The math functions for `f32`.

mod constants;
#[path = "../families/mod.rs"]
mod families;
mod hyperbolic_tangent;
mod word;

pub use families::*;
pub use hyperbolic_tangent::tanh;

type Float = f32;
type Bits = u32;
type SignedBits = i32;
