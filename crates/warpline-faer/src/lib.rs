//! Warpline's factorisations on the CPU: host slices in and out, with faer's generic code compiled here, once.

#[cfg(feature = "dense")]
pub mod dense;
#[cfg(feature = "sparse")]
pub mod sparse;
#[cfg(any(feature = "dense", feature = "sparse"))]
mod threads;
