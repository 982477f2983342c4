//! The GPU architectures that PTX can be written for.

use std::fmt;
use std::str::FromStr;

use crate::Version;

/// A GPU architecture, as in `.target sm_90`.
///
/// A plain target runs on that GPU and all newer ones, an `a` target only on its own, and an `f`
/// target on its own and the later members of its family.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target {
    /// Ten times the major capability, plus the minor.
    number: u8,
    variant: Variant,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Variant {
    Plain,
    Architecture,
    Family,
}

/// Each plain target, oldest first, with the PTX version that introduced it.
const TARGETS: [(u8, Version); 25] = [
    (30, Version::new(3, 0)),
    (32, Version::new(4, 0)),
    (35, Version::new(3, 1)),
    (37, Version::new(4, 1)),
    (50, Version::new(4, 0)),
    (52, Version::new(4, 1)),
    (53, Version::new(4, 2)),
    (60, Version::new(5, 0)),
    (61, Version::new(5, 0)),
    (62, Version::new(5, 0)),
    (70, Version::new(6, 0)),
    (72, Version::new(6, 1)),
    (75, Version::new(6, 3)),
    (80, Version::new(7, 0)),
    (86, Version::new(7, 1)),
    (87, Version::new(7, 4)),
    (88, Version::new(9, 0)),
    (89, Version::new(7, 8)),
    (90, Version::new(7, 8)),
    (100, Version::new(8, 6)),
    (101, Version::new(8, 6)),
    (103, Version::new(8, 8)),
    (110, Version::new(9, 0)),
    (120, Version::new(8, 7)),
    (121, Version::new(8, 8)),
];

impl Target {
    /// The plain target with this number, which must be in [`TARGETS`].
    pub(crate) const fn plain(number: u8) -> Self {
        Self { number, variant: Variant::Plain }
    }

    /// The plain targets, oldest first.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> + Clone {
        TARGETS.into_iter().map(|(number, _)| Self::plain(number))
    }

    /// The compute capability: `(8, 6)` for `sm_86`.
    pub fn capability(self) -> (u32, u32) {
        (u32::from(self.number / 10), u32::from(self.number % 10))
    }

    /// The PTX version that introduced this target.
    pub fn first_version(self) -> Version {
        let row = TARGETS.iter().find(|(number, _)| *number == self.number);
        let plain = row.expect("every target comes from the table").1;
        match self.variant {
            Variant::Plain => plain,
            Variant::Architecture => plain.max(Version::new(8, 0)),
            Variant::Family => plain.max(Version::new(8, 8)),
        }
    }

    /// Whether PTX for this target runs on a device of this compute capability.
    pub fn runs_on(self, capability: (u32, u32)) -> bool {
        // 10.1 is a family of its own, which CUDA 13 renamed to 11.0.
        let family = |capability: (u32, u32)| if capability == (10, 1) { 11 } else { capability.0 };
        let own = self.capability();
        match self.variant {
            Variant::Plain => own <= capability,
            Variant::Architecture => own == capability,
            Variant::Family => own <= capability && family(own) == family(capability),
        }
    }

    /// The newest plain target that this device runs and this driver can compile. A device newer
    /// than any known gets the newest known target.
    pub fn for_device(capability: (u32, u32), newest: Version) -> Option<Self> {
        Self::all().rfind(|target| target.runs_on(capability) && target.first_version() <= newest)
    }

    /// This target's plain, `a` and `f` forms, as far as they exist.
    fn variants(self) -> impl Iterator<Item = Self> {
        [(Variant::Plain, 0), (Variant::Architecture, 90), (Variant::Family, 100)]
            .into_iter()
            .filter(move |&(_, first)| self.number >= first)
            .map(move |(variant, _)| Self { variant, ..self })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.variant {
            Variant::Plain => "",
            Variant::Architecture => "a",
            Variant::Family => "f",
        };
        write!(f, "sm_{}{suffix}", self.number)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Target {
    type Err = UnknownTarget;

    fn from_str(text: &str) -> Result<Self, UnknownTarget> {
        Self::all()
            .flat_map(Self::variants)
            .find(|target| target.to_string() == text)
            .ok_or_else(|| UnknownTarget(text.to_owned()))
    }
}

/// Text that names no [`Target`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownTarget(String);

impl fmt::Display for UnknownTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` is not a GPU target", self.0)?;
        let digits: String = self.0.chars().filter(char::is_ascii_digit).collect();
        if let Some(plain) = Target::all().find(|target| target.number.to_string() == digits) {
            let forms: Vec<_> = plain.variants().map(|target| format!("`{target}`")).collect();
            return write!(f, "; did you mean {}?", forms.join(" or "));
        }
        let known: Vec<_> = Target::all().map(|target| target.to_string()).collect();
        write!(f, "; the targets are {}", known.join(", "))
    }
}

impl std::error::Error for UnknownTarget {}
