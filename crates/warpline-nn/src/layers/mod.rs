//! The layers. Each is a plain struct with PyTorch's names and layouts for its parameters.

mod channel_norm;
mod connection;
mod conv;
mod dense;
mod dropout;
mod embedding;
mod layer_norm;
mod pool;
mod recomputed;
mod shape;
mod upsample;

pub use self::channel_norm::{BatchNorm, GroupNorm, InstanceNorm};
pub use self::connection::{Identity, Join, Lambda, Parallel, Skip};
pub use self::conv::*;
pub use self::dense::{Dense, linear};
pub use self::dropout::Dropout;
pub use self::embedding::Embedding;
pub use self::layer_norm::{LayerNorm, RmsNorm};
pub use self::pool::*;
pub use self::recomputed::Recomputed;
pub use self::shape::{Flatten, PixelShuffle, PixelUnshuffle, Reshape, Unflatten};
pub use self::upsample::Upsample;
