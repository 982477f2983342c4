//! Versions of the PTX language, and the drivers that can compile them.

use std::fmt;

/// A version of the PTX language, as in `.version 7.8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// The number before the point.
    pub major: u8,
    /// The number after it.
    pub minor: u8,
}

/// Runs of CUDA releases over which the PTX version keeps step with the release: the first release,
/// as `cuDriverGetVersion` gives it, its newest PTX version, and the number of releases.
const RELEASES: [(i32, Version, u8); 6] = [
    (9000, Version::new(6, 0), 3),
    (10000, Version::new(6, 3), 3),
    (11000, Version::new(7, 0), 9),
    (12000, Version::new(8, 0), 6),
    (12060, Version::new(8, 5), 4),
    (13000, Version::new(9, 0), 6),
];

fn releases() -> impl Iterator<Item = (i32, Version)> {
    RELEASES.into_iter().flat_map(|(driver, Version { major, minor }, count)| {
        (0..count).map(move |step| (driver + 10 * i32::from(step), Version::new(major, minor + step)))
    })
}

impl Version {
    /// The oldest version that is emitted: CUDA 9.0's, the first with `shfl.sync` and its kin.
    pub const OLDEST: Self = Self::new(6, 0);

    /// The version `major.minor`.
    pub const fn new(major: u8, minor: u8) -> Self {
        Self { major, minor }
    }

    /// The newest version that a driver compiles, from its CUDA version (13000 for 13.0).
    ///
    /// A driver newer than any known gets the newest known version, and one before CUDA 9.0 `None`.
    pub fn newest_for_driver(cuda_version: i32) -> Option<Self> {
        releases().take_while(|&(driver, _)| driver <= cuda_version).last().map(|(_, version)| version)
    }

    /// The CUDA version of the oldest supported driver that compiles this version, if one is known.
    pub fn first_driver(self) -> Option<i32> {
        releases().find(|&(_, newest)| newest >= self).map(|(driver, _)| driver)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
