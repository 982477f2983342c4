//! The memory spaces, and the accesses to them.

mod atomic;
mod bytes;
mod mover;
pub mod racy;
mod spaces;
mod transfer;

pub use atomic::Update;
pub use bytes::Bytes;
pub use spaces::{Spaces, Window, generic_base};
pub use transfer::{Places, Transfer};
