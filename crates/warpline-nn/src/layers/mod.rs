//! The layers. Each is a plain struct with PyTorch's names and layouts for its parameters.

mod dense;

pub use self::dense::{Dense, linear};
