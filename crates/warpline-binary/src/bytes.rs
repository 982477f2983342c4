//! What can be wrong with a binary, and reading fields out of one.

use std::fmt;

/// Why some bytes are not a usable binary. It displays as a clause that follows the file's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Defect {
    /// The file ends before one of its parts does.
    Truncated {
        /// That part.
        part: &'static str,
        /// Where the part ends.
        needed: u64,
        /// Where the file does.
        length: u64,
    },
    /// Its parts contradict each other.
    Damaged(String),
    /// It is something else, which this names.
    Other(&'static str),
}

impl fmt::Display for Defect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncated { part, needed, length } => {
                write!(formatter, "is truncated: it has {length} bytes, and its {part} ends at byte {needed}")
            }
            Self::Damaged(why) => write!(formatter, "is damaged: {why}"),
            Self::Other(what) => write!(formatter, "is {what}"),
        }
    }
}

impl std::error::Error for Defect {}

/// A part of a file, which must all be there.
pub(crate) fn part<'a>(
    file: &'a [u8],
    offset: u64,
    size: u64,
    name: &'static str,
) -> Result<&'a [u8], Defect> {
    let (needed, length) = (offset.saturating_add(size), file.len() as u64);
    if needed > length {
        return Err(Defect::Truncated { part: name, needed, length });
    }
    Ok(&file[offset as usize..needed as usize])
}

/// A little-endian field of a record whose length has been checked.
pub(crate) fn field(record: &[u8], offset: usize, size: usize) -> u64 {
    record[offset..offset + size].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// Fails with the reason unless the condition holds.
macro_rules! require {
    ($condition:expr, $($why:tt)+) => {
        if !$condition {
            return Err($crate::Defect::Damaged(format!($($why)+)));
        }
    };
}

pub(crate) use require;
