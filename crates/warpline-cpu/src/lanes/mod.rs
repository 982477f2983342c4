//! Sets of lanes, and the values that they hold.

mod affine;
mod mask;
mod register;
mod shape;
mod vector;

pub use affine::{Affine, Rule};
pub use mask::{Mask, set_bits};
pub use register::{Register, Scaled};
pub use shape::{Rows, Shape, coordinates};
pub use vector::Vector;

/// The most lanes in a batch, which is also the most threads in a block.
pub const MAX_LANES: usize = 1024;

/// Arithmetic runs over whole chunks of this many lanes, and skips those where none is active.
pub const CHUNK: usize = 32;

/// Memory is accessed in pieces of this many lanes, each one wide copy if it can be.
pub const PIECE: usize = 16;
