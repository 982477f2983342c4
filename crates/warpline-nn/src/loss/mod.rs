//! Losses. Each is a function that gives the mean, and a method of a `Reduction` that gives that or another.

mod cross_entropy;

use warpline_array::Array;
use warpline_lang::Float;

pub use self::cross_entropy::{CrossEntropy, cross_entropy};

/// What a loss makes of its terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean, which is NaN if there are none.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// It leaves them as they are.
    None,
}

impl Reduction {
    fn of<T: Float>(self, terms: Array<T>) -> Array<T> {
        match self {
            // The rule of a product is cheap enough to be fused into any kernel, and that of a quotient is not.
            Self::Mean => terms.sum() * T::from_f64((terms.len() as f64).recip()),
            Self::Sum => terms.sum(),
            Self::None => terms,
        }
    }
}
