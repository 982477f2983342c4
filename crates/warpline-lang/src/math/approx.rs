//! The GPU's own approximations: one or two instructions each, good to about 21 bits (`tanh` to 11).
//!
//! Unlike the rest of [`math`](super), their bits differ between devices. `sin` and `cos` have an
//! absolute error that grows outside -π to π.

use warpline_ir::{Approximation, Op};

use crate::device;
use crate::library::instruction;

macro_rules! approximations {
    ($($name:ident = $op:ident, $host:expr, $doc:literal;)*) => {$(
        #[doc = concat!("About ", $doc, ".")]
        #[device]
        #[intrinsic(|lowering, arguments, result| {
            instruction(lowering, Op::Approximate(Approximation::$op), arguments, result)
        })]
        pub fn $name(x: f32) -> f32 {
            $host(x)
        }
    )*};
}

approximations! {
    recip = Reciprocal, f32::recip, "`1 / x`";
    sqrt = Sqrt, f32::sqrt, "the square root";
    rsqrt = ReciprocalSqrt, super::rsqrt, "`1 / sqrt(x)`";
    exp2 = Exp2, f32::exp2, "2 to the power `x`";
    log2 = Log2, f32::log2, "the logarithm to base 2";
    sin = Sin, f32::sin, "the sine";
    cos = Cos, f32::cos, "the cosine";
    tanh = Tanh, f32::tanh, "the hyperbolic tangent";
}

/// About e to the power `x`.
#[device]
pub fn exp(x: f32) -> f32 {
    exp2(x * std::f32::consts::LOG2_E)
}

/// About the natural logarithm.
#[device]
pub fn ln(x: f32) -> f32 {
    log2(x) * std::f32::consts::LN_2
}
