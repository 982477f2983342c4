//! CUDA versions and compute capabilities.

use std::fmt;

/// A CUDA version, such as the newest that a driver supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// 12 in CUDA 12.4.
    pub major: u32,
    /// 4 in CUDA 12.4.
    pub minor: u32,
}

impl Version {
    /// The oldest driver that is accepted.
    pub const OLDEST_SUPPORTED: Self = Self::new(9, 0);

    /// The version `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// Decodes NVIDIA's form, in which 12040 is 12.4. `None` if no release could have that number.
    pub fn decode(number: i32) -> Option<Self> {
        let number = u32::try_from(number).ok().filter(|number| (1000..100_000).contains(number))?;
        Some(Self::new(number / 1000, number % 1000 / 10))
    }

    /// The driver that this version came with, in words for an error.
    pub fn driver_needed(self) -> String {
        const RELEASES: [(u32, &[u32]); 4] = [
            (10, &[410, 418, 440]),
            (11, &[450, 455, 460, 465, 470, 495, 510, 515, 520]),
            (12, &[525, 530, 535, 545, 550, 555, 560, 565, 570, 575]),
            (13, &[580, 590]),
        ];
        let series = RELEASES.iter().find(|&&(major, _)| major == self.major);
        match series.and_then(|(_, releases)| releases.get(self.minor as usize)) {
            Some(release) => format!("a driver for CUDA {self} or newer (release {release})"),
            None => format!("a driver for CUDA {self} or newer"),
        }
    }

    /// NVIDIA's form: 12040 for 12.4.
    pub const fn number(self) -> u32 {
        self.major * 1000 + self.minor * 10
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)
    }
}

/// A GPU's compute capability. It displays as its target, such as `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Capability {
    /// 8 in `sm_86`.
    pub major: u32,
    /// 6 in `sm_86`.
    pub minor: u32,
}

impl Capability {
    /// 86 for `sm_86`.
    pub const fn number(self) -> u32 {
        self.major * 10 + self.minor
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "sm_{}", self.number())
    }
}
