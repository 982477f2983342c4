//! Convolutions and their two adjoints.

mod geometry;

pub use self::geometry::{Geometry, Operand};
