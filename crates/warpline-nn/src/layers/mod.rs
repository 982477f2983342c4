//! The layers. Each is a plain struct with PyTorch's names and layouts for its parameters.

mod dense;
mod recomputed;

pub use self::dense::{Dense, linear};
pub use self::recomputed::Recomputed;
