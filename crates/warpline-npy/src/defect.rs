//! Why a file gives no array, and what to do about it.

use std::{fmt, io};

use crate::Element;
use crate::array::MAGIC;

const ZIP: &str = "a zip archive, such as NumPy's .npz or PyTorch's .pt";
const SINGLE: &str = "a single .npy array";

/// How files start, and what they are.
const KINDS: [(&[u8], &str); 9] = [
    (MAGIC, SINGLE),
    (b"PK\x03\x04", ZIP),
    (b"PK\x05\x06", ZIP),
    (b"\x1f\x8b", "a gzip archive"),
    (b"\x89HDF", "an HDF5 file"),
    (b"\x80", "a Python pickle"),
    (b"\x7fELF", "a cubin or a program"),
    (b"version https://git-lfs", "a Git LFS pointer"),
    (b"\xef\xbf\xbdNUMPY", "an array that was saved again as text"),
];

/// Why a file gives no array. It displays as a clause that follows the file's name.
#[derive(Debug)]
pub enum Defect {
    /// The system cannot read it.
    Unreadable(io::Error),
    /// It is no `.npy` but another kind of file, which this names.
    NoArray(&'static str),
    /// It is no `.npz` but another kind of file, which this names.
    NoArchive(&'static str),
    /// Its elements are not of the type that was asked for, but of this one.
    OtherElement(Element),
    /// It ends too soon, which shows in this way.
    Truncated(String),
    /// It breaks its format in this way.
    Damaged(String),
    /// It is a valid file that cannot be used, for this reason.
    Unsupported(String),
}

/// What a file is, by its first 64 bytes.
pub(crate) fn kind_of(start: &[u8]) -> &'static str {
    let is_text =
        start.iter().all(|&byte| byte >= b' ' || byte.is_ascii_whitespace()) && str::from_utf8(start).is_ok();
    match KINDS.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some((_, kind)) => kind,
        None if start.is_empty() => "empty",
        None if is_text => "text",
        None => "binary data with no header",
    }
}

impl Defect {
    /// Whether an `.npz` was taken for an `.npy`, or the reverse.
    pub fn is_the_other_format(&self) -> bool {
        matches!(self, Self::NoArray(ZIP) | Self::NoArchive(SINGLE))
    }

    /// What to do about it.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Unreadable(cause) if cause.kind() == io::ErrorKind::OutOfMemory => {
                "free some of the host's memory, or save the array in parts"
            }
            Self::Unreadable(_) => "check the path",
            Self::NoArray(_) | Self::Unsupported(_) => "save one array of numbers with `numpy.save`",
            Self::NoArchive(_) => "save the arrays with `numpy.savez` or `numpy.savez_compressed`",
            Self::OtherElement(_) => "convert it with NumPy's `astype`, and save it again",
            Self::Truncated(_) | Self::Damaged(_) => "save or copy it again, as a binary file",
        }
    }
}

impl From<io::Error> for Defect {
    fn from(cause: io::Error) -> Self {
        Self::Unreadable(cause)
    }
}

impl fmt::Display for Defect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(cause) => write!(formatter, "cannot be read: {cause}"),
            Self::NoArray(kind) => write!(formatter, "is {kind}, not a .npy array"),
            Self::NoArchive(kind) => write!(formatter, "is {kind}, not a .npz archive"),
            Self::OtherElement(element) => write!(formatter, "holds elements of {element}"),
            Self::Truncated(how) => write!(formatter, "is truncated: {how}"),
            Self::Damaged(how) => write!(formatter, "is damaged: {how}"),
            Self::Unsupported(why) => write!(formatter, "cannot be used: {why}"),
        }
    }
}
