//! A value across the lanes of a group, in the cheapest form that holds it.

use warpline_ir::Type;

use super::{Affine, Shape, Vector};

/// A value in each lane of a group. Its type is known from the code.
#[derive(Clone, PartialEq)]
pub enum Register {
    /// The same zero-extended bits in every lane.
    Uniform(u64),
    /// An integer with at least one stride.
    Affine(Affine),
    Vector(Vector),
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
            Self::Vector(_) => None,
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

    /// Stores an affine value in its cheapest form.
    #[inline(always)]
    pub fn set_affine(&mut self, affine: Affine) {
        if affine.is_uniform() { *self = Self::Uniform(affine.base) } else { *self = Self::Affine(affine) }
    }

    /// One lane's zero-extended bits. For many lanes of an affine value, expand it first.
    #[inline(always)]
    pub fn lane(&self, lane: usize, ty: Type, shape: &Shape) -> u64 {
        match self {
            Self::Uniform(bits) => *bits,
            Self::Affine(affine) => affine.lane(lane, shape) & ty.mask(),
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
