//! `.npz` files: zip archives, as PKWARE's APPNOTE defines them, with a `NAME.npy` for each array.

mod reader;
mod writer;

pub use reader::ArchiveReader;
pub use writer::ArchiveWriter;

// How each kind of record starts.
const LOCAL_HEADER: &[u8] = b"PK\x03\x04";
const DIRECTORY_ENTRY: &[u8] = b"PK\x01\x02";
const END: &[u8] = b"PK\x05\x06";
const END_64: &[u8] = b"PK\x06\x06";
const END_64_LOCATOR: &[u8] = b"PK\x06\x07";

// Methods of compression.
const STORED: u64 = 0;
const DEFLATED: u64 = 8;

/// The tag of the extra field that has 64-bit sizes.
const EXTRA_64: u64 = 1;
/// In a 32-bit field, it says that the value is in the 64-bit one.
const ELSEWHERE: u64 = 0xffff_ffff;

const SUFFIX: &str = ".npy";
