//! The types of values, the memory spaces and the axes of a launch.

/// The number of threads in a warp, on every device.
pub const WARP_SIZE: u32 = 32;

/// The type of a value. Integers have no sign: the operations do. An address is an `I64`.
///
/// `F16` and `BF16` are storage types: they can be loaded, stored, selected, converted and added
/// atomically. `Bool` cannot be loaded or stored; memory holds it as an `I8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Type {
    Bool,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
}

impl Type {
    /// The width in bits.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::I8 => 8,
            Self::I16 | Self::F16 | Self::BF16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 => 64,
        }
    }

    /// The size in bytes, which is also the alignment.
    pub const fn size(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// The bits that a value of this type uses, when it is held zero-extended in a `u64`.
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Reads zero-extended bits of this type as a signed number.
    pub const fn signed(self, bits: u64) -> i64 {
        let unused = 64 - self.bits();
        ((bits << unused) as i64) >> unused
    }

    /// Whether this is one of `I8` to `I64`.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is a floating-point type, of any width.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// The integer type of the same size.
    pub const fn as_integer(self) -> Self {
        match self.size() {
            1 => Self::I8,
            2 => Self::I16,
            4 => Self::I32,
            _ => Self::I64,
        }
    }
}

/// A memory space. An address means something only together with its space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// Any of the others: the address itself says which.
    Generic,
    /// The device's memory, seen by every thread.
    Global,
    /// Memory of one block.
    Shared,
    /// Memory of one thread.
    Local,
    /// Read-only data of the module.
    Constant,
}

/// An axis of a block or a grid. `X` varies fastest within a warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Axis {
    X,
    Y,
    Z,
}

impl Axis {
    /// The three axes, fastest first.
    pub const ALL: [Self; 3] = [Self::X, Self::Y, Self::Z];
}
