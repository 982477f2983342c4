//! cuRAND's kinds of generator, and the orders of their numbers.

use crate::api::*;

/// A pseudorandom generator of cuRAND's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// Marsaglia's xorshift with a Weyl sequence. It is the default of cuRAND and of CuPy.
    #[default]
    Xorwow,
    /// L'Ecuyer's combined multiple recursive generator.
    Mrg32k3a,
    /// The Mersenne Twister for graphics processors.
    Mtgp32,
    /// The Mersenne Twister, in an order of cuRAND's own.
    Mt19937,
    /// Philox4x32-10.
    Philox,
}

impl Algorithm {
    pub(crate) fn raw(self) -> curandRngType_t {
        match self {
            Self::Xorwow => CURAND_RNG_PSEUDO_XORWOW,
            Self::Mrg32k3a => CURAND_RNG_PSEUDO_MRG32K3A,
            Self::Mtgp32 => CURAND_RNG_PSEUDO_MTGP32,
            Self::Mt19937 => CURAND_RNG_PSEUDO_MT19937,
            Self::Philox => CURAND_RNG_PSEUDO_PHILOX4_32_10,
        }
    }
}

/// A form of Sobol's quasirandom sequence, with Joe and Kuo's direction numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Sobol {
    /// 32 bits for each coordinate, and so fewer than 2^32 points.
    Plain32,
    /// The same, with cuRAND's fixed scrambling.
    Scrambled32,
    /// 64 bits for each coordinate.
    Plain64,
    /// The same, with cuRAND's fixed scrambling.
    Scrambled64,
}

impl Sobol {
    pub(crate) fn bits(self) -> u32 {
        if matches!(self, Self::Plain64 | Self::Scrambled64) { 64 } else { 32 }
    }

    pub(crate) fn raw(self) -> curandRngType_t {
        match self {
            Self::Plain32 => CURAND_RNG_QUASI_SOBOL32,
            Self::Scrambled32 => CURAND_RNG_QUASI_SCRAMBLED_SOBOL32,
            Self::Plain64 => CURAND_RNG_QUASI_SOBOL64,
            Self::Scrambled64 => CURAND_RNG_QUASI_SCRAMBLED_SOBOL64,
        }
    }
}

/// How a pseudorandom generator's parallel streams are laid out in a draw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ordering {
    /// cuRAND's default, which may change between its releases.
    #[default]
    Default,
    /// The same in every release.
    Legacy,
    /// Quicker to set up, and of lower quality. Only [`Algorithm::Xorwow`] has it.
    Seeded,
    /// The fastest, which differs from one GPU to another. The CPU and [`Algorithm::Mt19937`] lack it.
    Dynamic,
}

impl Ordering {
    pub(crate) fn raw(self) -> curandOrdering_t {
        match self {
            Self::Default => CURAND_ORDERING_PSEUDO_DEFAULT,
            Self::Legacy => CURAND_ORDERING_PSEUDO_LEGACY,
            Self::Seeded => CURAND_ORDERING_PSEUDO_SEEDED,
            Self::Dynamic => CURAND_ORDERING_PSEUDO_DYNAMIC,
        }
    }
}
