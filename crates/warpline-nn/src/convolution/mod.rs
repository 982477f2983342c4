//! Convolutions of arrays.
//!
//! The `functions` check shapes against their `options`, put the channels last and add any `borders`. What is left is a
//! `primitive`, which hands its `job` to the `host`'s loops on the CPU. On a GPU, that goes to our `direct` kernels where they are fastest,
//! else to the `library`, and if that declines, to products of `unfolded` matrices.

mod borders;
mod direct;
mod functions;
mod host;
mod job;
mod library;
mod options;
mod primitive;
mod shapes;
mod unfolded;
mod window;

pub(crate) use self::functions::convolve;
pub use self::functions::{conv_transpose1d, conv_transpose2d, conv_transpose3d, conv1d, conv2d, conv3d};
pub use self::options::{ConvOptions, PaddingMode, PerAxis, PerSide};
