//! Conversions to and from other crates' arrays, each behind the cargo feature of its crate's name.
//!
//! No method names a type of those crates. Each is generic over a sealed trait, which a further feature can
//! implement for a later version's types beside these, with no caller changed.

#[cfg(feature = "image")]
mod images;
#[cfg(feature = "ndarray")]
mod ndarrays;

#[cfg(feature = "image")]
pub use images::{ImageSource, ImageTarget};
#[cfg(feature = "ndarray")]
pub use ndarrays::{NdarraySource, NdarrayTarget};
use warpline_runtime::backend::error;
use warpline_runtime::{ErrorKind, Result};

/// An empty vector with room for the elements of a shape that has been checked.
fn room_for<T>(shape: &[usize]) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    elements.try_reserve_exact(shape.iter().product()).map_err(|_| {
        let headline = format!("the host has no memory to gather elements of the shape {shape:?}");
        error(ErrorKind::OutOfMemory, headline, &[("help", "convert a part at a time")])
    })?;
    Ok(elements)
}
