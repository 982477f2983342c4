//! A value across the lanes of a group, in the cheapest form that holds it.

use warpline_ir::Type;

use super::{Affine, Shape, Vector};
use crate::memory::racy;

/// A value in each lane of a group. Its type is known from the code.
#[derive(Clone, PartialEq)]
pub enum Register {
    /// The same zero-extended bits in every lane.
    Uniform(u64),
    /// An integer with at least one stride.
    Affine(Affine),
    Scaled(Scaled),
    /// Like a vector, but in memory that nothing writes during the launch. This is where lane 0 would be, aligned for
    /// its type, and each chunk that has a lane of the group is there in full. Other lanes must never be read.
    Borrowed(*const u8),
    Vector(Vector),
}

/// `base + factor · number` in 64 bits, for an unsigned 32-bit number in each lane. That is how an index becomes an
/// address, which then takes no loop of its own.
#[derive(Clone, PartialEq)]
pub struct Scaled {
    pub numbers: Vector,
    pub base: u64,
    pub factor: u32,
}

impl Register {
    /// What a register holds when it holds nothing.
    pub const UNUSED: Self = Self::Uniform(0);

    /// The value as an affine one, perhaps with no strides.
    #[inline(always)]
    pub fn as_affine(&self) -> Option<Affine> {
        match self {
            Self::Uniform(bits) => Some(Affine::uniform(*bits)),
            Self::Affine(affine) => Some(*affine),
            Self::Scaled(_) | Self::Borrowed(_) | Self::Vector(_) => None,
        }
    }

    /// Makes this a vector with stale contents that nothing shares, and gives its bytes. If it already
    /// is one, it stays as it is.
    #[inline(always)]
    pub fn overwrite(&mut self) -> *mut u8 {
        match self {
            Self::Vector(vector) if !vector.is_shared() => vector.bytes(),
            _ => {
                let vector = Vector::stale();
                let bytes = vector.bytes();
                *self = Self::Vector(vector);
                bytes
            }
        }
    }

    /// Where the values of lanes lie side by side, if they do.
    #[inline(always)]
    pub fn bytes(&self) -> Option<*const u8> {
        match self {
            Self::Borrowed(start) => Some(*start),
            Self::Vector(vector) => Some(vector.bytes()),
            _ => None,
        }
    }

    /// Stores an affine value in its cheapest form.
    #[inline(always)]
    pub fn set_affine(&mut self, affine: Affine) {
        if affine.is_uniform() { *self = Self::Uniform(affine.base) } else { *self = Self::Affine(affine) }
    }

    /// The zero-extended bits of one of the group's lanes. For many lanes of an affine value, expand it first.
    #[inline(always)]
    pub fn lane(&self, lane: usize, ty: Type, shape: &Shape) -> u64 {
        match self {
            Self::Uniform(bits) => *bits,
            Self::Affine(affine) => affine.lane(lane, shape) & ty.mask(),
            Self::Scaled(scaled) => {
                scaled.base.wrapping_add(scaled.numbers.get(lane, 4) * u64::from(scaled.factor))
            }
            Self::Borrowed(start) => {
                let size = ty.size() as usize;
                // SAFETY: the lane is one of the group's.
                unsafe { racy::load_any(start.wrapping_add(lane * size).expose_provenance() as u64, size) }
            }
            Self::Vector(vector) => vector.get(lane, ty.size()),
        }
    }
}

impl From<Affine> for Register {
    #[inline(always)]
    fn from(affine: Affine) -> Self {
        if affine.is_uniform() { Self::Uniform(affine.base) } else { Self::Affine(affine) }
    }
}
