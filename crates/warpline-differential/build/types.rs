//! The scalar types of the programs, and their literals.

use std::fmt;

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Bool,
    Signed(u32),
    Unsigned(u32),
    Size,
    Float(u32),
}

impl Type {
    /// The commoner ones are listed twice.
    pub const NUMBERS: [Self; 17] = {
        use Type::{Float, Signed as I, Size, Unsigned as U};
        [
            I(8),
            U(8),
            I(16),
            U(16),
            I(32),
            I(32),
            U(32),
            U(32),
            I(64),
            U(64),
            I(128),
            U(128),
            Size,
            Size,
            Float(32),
            Float(32),
            Float(64),
        ]
    };

    pub fn is_integer(self) -> bool {
        !matches!(self, Self::Bool | Self::Float(_))
    }

    pub fn literal(self, rng: &mut SmallRng) -> String {
        let bits = match self {
            Self::Bool => return rng.random::<bool>().to_string(),
            Self::Float(_) => {
                let values = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 0.1, -3.75, 1e-40, 1e30, 255.5, 4294967296.0];
                return format!("({:?}{self})", values.choose(rng).expect("it is not empty"));
            }
            Self::Signed(bits) | Self::Unsigned(bits) => bits,
            Self::Size => 64,
        };
        let power = 1u128 << rng.random_range(0..bits);
        let value = match rng.random_range(0..10) {
            0..4 => rng.random_range(0..12),
            4 => rng.random_range(1..5u128).wrapping_neg(),
            5 => power,
            6 => power - 1,
            7 => (1 << (bits - 1)) - rng.random_range(0..2),
            _ => rng.random::<u128>() % power,
        };
        let top = value << (128 - bits);
        match self {
            Self::Signed(_) => format!("({}{self})", top as i128 >> (128 - bits)),
            _ => format!("{}{self}", top >> (128 - bits)),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => write!(formatter, "bool"),
            Self::Signed(bits) => write!(formatter, "i{bits}"),
            Self::Unsigned(bits) => write!(formatter, "u{bits}"),
            Self::Size => write!(formatter, "usize"),
            Self::Float(bits) => write!(formatter, "f{bits}"),
        }
    }
}
