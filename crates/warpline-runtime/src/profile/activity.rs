//! What a profile is made of: single activities, and their totals.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use crate::Device;

/// What kind of thing an [`Activity`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A `#[kernel]`, a fused array expression, or another compiler's kernel.
    Kernel,
    /// A call of a library, with all the kernels that it launches.
    Library,
    /// A copy from the host to a device.
    Upload,
    /// A copy from a device to the host.
    Download,
    /// A copy within a device.
    Copy,
    /// A copy from one GPU to another.
    PeerCopy,
    /// Setting each byte of some memory.
    Fill,
    /// Memory that the device's pool already had. That is too quick to time, so its duration is zero.
    PoolAllocation,
    /// Memory that had to be asked of the driver, or on the CPU of the system.
    DriverAllocation,
    /// Turning a kernel's Rust into IR.
    Lowering,
    /// Verifying and optimising that IR.
    Optimization,
    /// Writing PTX, or a program for the CPU.
    CodeGeneration,
    /// The driver's compilation and loading of PTX, which its own cache may shorten.
    DriverCompilation,
    /// Loading machine code that the disk cache had.
    CacheHit,
    /// Loading one of NVIDIA's libraries, or asking it for a plan.
    Planning,
    /// A host thread's wait for a GPU.
    Wait,
    /// A [`range`](super::range), or a step of a trainer.
    Range,
}

/// The part of a table that a kind is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    Work,
    Allocations,
    Compilations,
    Host,
}

impl Kind {
    pub(super) fn section(self) -> Section {
        use Kind::*;
        match self {
            Kernel | Library | Upload | Download | Copy | PeerCopy | Fill => Section::Work,
            PoolAllocation | DriverAllocation => Section::Allocations,
            Lowering | Optimization | CodeGeneration | DriverCompilation | CacheHit | Planning => {
                Section::Compilations
            }
            Wait | Range => Section::Host,
        }
    }

    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Library => "library",
            Self::Upload | Self::Download | Self::Copy | Self::PeerCopy => "copy",
            Self::Fill => "fill",
            Self::PoolAllocation => "pool",
            Self::DriverAllocation => "driver",
            Self::Lowering => "lower",
            Self::Optimization => "optimise",
            Self::CodeGeneration => "generate",
            Self::DriverCompilation => "driver JIT",
            Self::CacheHit => "disk cache",
            Self::Planning => "plan",
            Self::Wait => "wait",
            Self::Range => "range",
        }
    }
}

/// The word that a table has for it.
impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.word())
    }
}

/// One thing that happened during a profile.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Activity {
    /// What kind of thing it is.
    pub kind: Kind,
    /// A kernel's name, or the operations that it fuses. The wording of Warpline's own names may change.
    pub name: Arc<str>,
    /// The device that it is on or for, if there is one.
    pub device: Option<Device>,
    /// The line of the user's that it comes from, if one is known.
    pub location: Option<&'static Location<'static>>,
    /// The bytes that it reads and writes, copies or allocates.
    pub bytes: u64,
    /// When it began, from the start of the profile. For work on a GPU, that is when the GPU began it.
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
    /// The host thread that did it or queued it. Each profile numbers its threads from 0.
    pub thread: usize,
    /// The stream that it ran on, if it ran on a GPU. Each profile numbers its streams from 0.
    pub stream: Option<usize>,
    /// A launch's blocks and the threads of each, in the order x, y, z.
    pub(super) size: Option<[[u32; 3]; 2]>,
    /// When the host began to queue it, and had done so, in nanoseconds.
    pub(super) queued: [u64; 2],
}

/// The sum of the activities of one kind, name, device and line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Total {
    /// Their kind.
    pub kind: Kind,
    /// Their name.
    pub name: Arc<str>,
    /// Their device.
    pub device: Option<Device>,
    /// Their line.
    pub location: Option<&'static Location<'static>>,
    /// How many there were.
    pub calls: u64,
    /// The time of them all.
    pub time: Duration,
    /// The time of the slowest.
    pub longest: Duration,
    /// The bytes of them all.
    pub bytes: u64,
    /// For a range, the time of the kernels, library calls, copies and fills that its thread started within it.
    pub work_time: Duration,
}

impl Total {
    /// The bytes that they moved in a second, if they are work on a device that moved any.
    pub fn bandwidth(&self) -> Option<f64> {
        let moves = self.kind.section() == Section::Work && self.bytes > 0 && !self.time.is_zero();
        moves.then(|| self.bytes as f64 / self.time.as_secs_f64())
    }
}
