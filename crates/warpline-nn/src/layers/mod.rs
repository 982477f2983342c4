//! The layers. Each is a plain struct with PyTorch's names and layouts for its parameters.

mod conv;
mod dense;
mod recomputed;

pub use self::conv::*;
pub use self::dense::{Dense, linear};
pub use self::recomputed::Recomputed;
