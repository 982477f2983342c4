//! Loads and wraps NVIDIA's cuDNN 9. None of this has a stable interface.
//!
//! Ask [`is_available`] first. Calls then take a stream's [`Cudnn`].

pub mod api;
mod availability;
mod handle;
mod tensor;

pub use self::availability::is_available;
pub use self::handle::Cudnn;
pub use self::tensor::{TensorDescriptor, data_type};
