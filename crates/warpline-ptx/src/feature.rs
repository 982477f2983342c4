//! The one table of what each optional instruction needs, and the error for what cannot be had.

use std::fmt;

use warpline_ir::LocationId;

use crate::{Options, Target, Version};

/// Something that not every supported target or PTX version has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Feature {
    /// `activemask`
    ActiveMask,
    /// `ld.global.nc`
    ReadOnlyLoad,
    /// `atom.{and,or,xor,min,max}` on 64 bits
    WideAtomics,
    /// `atom.{cta,sys}`
    AtomicScopes,
    /// `atom.add.f64`
    AtomicAddF64,
    /// `atom.add.noftz.f16`
    AtomicAddF16,
    /// `atom.add.noftz.bf16`
    AtomicAddBF16,
    /// The lanes of a warp make progress independently, and `barrier.sync` lets them arrive apart.
    IndependentLanes,
    /// `match.any.sync`
    Match,
    /// `nanosleep`
    Sleep,
    /// Over 4096 bytes of kernel parameters.
    LargeParameters,
    /// `tanh.approx.f32`
    Tanh,
    /// `ldmatrix`
    LoadMatrix,
    /// `mma.m16n8k8` on `f16`
    ShallowMatrixMultiply,
    /// `mma.m16n8k16` on `f16` and `bf16`, and `mma.m16n8k8` on `tf32`
    MatrixMultiply,
    /// `redux.sync`
    WarpReduce,
    /// `cp.async`
    CopyAsync,
    /// `cvt.rn.bf16.f32`
    RoundToBF16,
}

impl Feature {
    /// The oldest target and the oldest emitted PTX version that have the feature.
    pub(crate) const fn needs(self) -> (Target, Version) {
        let (target, major, minor) = match self {
            Self::ActiveMask => (30, 6, 2),
            Self::ReadOnlyLoad | Self::WideAtomics => (32, 6, 0),
            Self::AtomicScopes | Self::AtomicAddF64 => (60, 6, 0),
            Self::IndependentLanes | Self::Match => (70, 6, 0),
            Self::AtomicAddF16 | Self::Sleep => (70, 6, 3),
            Self::LargeParameters => (70, 8, 1),
            Self::LoadMatrix | Self::ShallowMatrixMultiply => (75, 6, 5),
            Self::Tanh => (75, 7, 0),
            Self::MatrixMultiply | Self::WarpReduce | Self::CopyAsync | Self::RoundToBF16 => (80, 7, 0),
            Self::AtomicAddBF16 => (90, 7, 8),
        };
        (Target::plain(target), Version::new(major, minor))
    }
}

impl Options {
    /// What these options lack for the feature, if anything.
    pub(crate) fn lacks(&self, feature: Feature) -> Option<Requirement> {
        let (target, version) = feature.needs();
        if self.target.capability() < target.capability() {
            Some(Requirement::Target(target))
        } else {
            self.lacks_version(version)
        }
    }

    pub(crate) fn lacks_version(&self, version: Version) -> Option<Requirement> {
        self.newest_version.is_some_and(|newest| newest < version).then_some(Requirement::Version(version))
    }

    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.lacks(feature).is_none()
    }
}

/// What it would take to compile something that was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requirement {
    /// This target or a newer one.
    Target(Target),
    /// A driver that compiles this PTX version.
    Version(Version),
    /// No GPU or driver would do: the kernel has to change in this way.
    Change(&'static str),
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Target(target) => {
                let (major, minor) = target.capability();
                write!(f, "compute capability {major}.{minor} ({target}) or newer")
            }
            Self::Version(version) => {
                write!(f, "PTX {version}")?;
                version.first_driver().map_or(Ok(()), |driver| {
                    write!(f, " (a driver for CUDA {}.{} or newer)", driver / 1000, driver % 1000 / 10)
                })
            }
            Self::Change(change) => f.write_str(change),
        }
    }
}

/// A kernel uses something that the target or the driver lacks, and for which nothing can stand in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported {
    /// What it uses, as a noun phrase.
    pub feature: String,
    /// What that takes.
    pub needs: Requirement,
    /// Where it uses it.
    pub location: Option<LocationId>,
}

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} needs {}", self.feature, self.needs)
    }
}

impl std::error::Error for Unsupported {}
