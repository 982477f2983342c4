//! Loops over vectors, compiled for each instruction set that helps them, and chosen when a kernel is compiled.
//!
//! The loops are plain Rust over arrays of a fixed size, which the compiler vectorises.

mod arithmetic;
mod convert;
mod divide;
mod element;
mod movement;
mod operation;
mod transpose;

pub use convert::{widen_bf16, widen_f16};
pub use element::{Element, Source};
pub use movement::Loops;
pub use operation::{Idiom, Operation};
pub use transpose::{SQUARE_BYTES, transpose};

/// A family of SIMD instructions that this machine has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstructionSet(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl InstructionSet {
    /// Every set that this machine has, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let wider = {
            macro_rules! has {
                ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            let avx2 = has!("avx2" "fma" "bmi1" "bmi2" "lzcnt" "popcnt");
            let avx512 = avx2 && has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl");
            [avx2.then_some(Level::Avx2), avx512.then_some(Level::Avx512)].into_iter().flatten()
        };
        #[cfg(not(target_arch = "x86_64"))]
        let wider = [];
        std::iter::once(Level::Baseline).chain(wider).map(Self)
    }

    /// The fastest set that this machine has.
    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self(Level::Baseline))
    }

    /// Its usual name.
    pub fn name(self) -> &'static str {
        match self.0 {
            Level::Baseline if cfg!(target_arch = "x86_64") => "SSE2",
            Level::Baseline if cfg!(target_arch = "aarch64") => "NEON",
            Level::Baseline => "portable",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => "AVX2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => "AVX-512",
        }
    }

    pub(crate) fn level(self) -> Level {
        self.0
    }
}

/// Defines `$name::<...>(set)`, which gives the body compiled for that instruction set, as an unsafe
/// function. In the body, the constant `$width` is the size of that set's registers in bytes. What
/// the body calls must be inlined into it to get the wider instructions. Each version costs build time,
/// so an instance for which the constant `$is_wide` is false has only the baseline.
macro_rules! versions {
    (
        $(#[$attribute:meta])*
        $visibility:vis fn $name:ident[$($generics:tt)*][$($used:tt)*]
            $parameters:tt as $pointer:ty, wide if $is_wide:expr, $width:ident => $body:expr
    ) => {
        $(#[$attribute])*
        $visibility fn $name<$($generics)*>(set: $crate::InstructionSet) -> $pointer {
            $crate::simd::versions!(@one baseline[$($generics)*] $parameters, $width = 16, $body);
            #[cfg(target_arch = "x86_64")]
            $crate::simd::versions!(@one #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
                avx2[$($generics)*] $parameters, $width = 32, $body);
            #[cfg(target_arch = "x86_64")]
            $crate::simd::versions!(@one #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
                #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl")]
                avx512[$($generics)*] $parameters, $width = 64, $body);
            if const { !$is_wide } {
                return baseline::<$($used)*>;
            }
            match set.level() {
                $crate::simd::Level::Baseline => baseline::<$($used)*>,
                #[cfg(target_arch = "x86_64")]
                $crate::simd::Level::Avx2 => avx2::<$($used)*>,
                #[cfg(target_arch = "x86_64")]
                $crate::simd::Level::Avx512 => avx512::<$($used)*>,
            }
        }
    };
    (
        @one $(#[$feature:meta])* $name:ident[$($generics:tt)*] $parameters:tt,
        $width:ident = $bytes:literal, $body:expr
    ) => {
        $(#[$feature])*
        unsafe fn $name<$($generics)*> $parameters {
            const $width: usize = $bytes;
            // SAFETY: the body's contract is this function's. An `InstructionSet` exists only for
            // features that the machine has.
            unsafe { $body }
        }
    };
}
pub(crate) use versions;
