//! Modules in safetensors files.
//!
//! A file is the length of its `header`, that header in `json`, and the bytes of its tensors, whose `element`s are
//! little-endian and row-major. `writer` and `reader` handle named tensors, and `loading` matches those with a module's
//! arrays.
//!
//! # Version 1
//!
//! Files that were written must load for ever, so the meaning of what follows never changes. A reader skips metadata that
//! it does not know, and the version rises only if an older reader would misread a file.
//!
//! | Metadata | Value |
//! |---|---|
//! | `format` | `pt`, by which other libraries know PyTorch's layouts |
//! | `warpline.version` | `1`. A file from elsewhere has none of our keys. |
//! | `warpline.crc32.NAME` | For each tensor, zlib's CRC-32 of its bytes, as eight hexadecimal digits |
//! | `warpline.tied.NAME` | For each further name of a tied parameter, the one that it is stored under |
//!
//! Tensors whose names start with `__trainer__.` are no part of the model; `training::checkpoint` defines them.

mod element;
mod header;
mod json;
mod loading;
mod reader;
mod writer;

use std::fmt::Display;
use std::path::Path;

use warpline_runtime::backend::error;
use warpline_runtime::{Error, ErrorKind};

pub(crate) use self::element::{array_from_bytes, visit_bytes};
pub(crate) use self::loading::load_entries;
pub use self::loading::{LoadOptions, Loaded};
pub use self::reader::SafetensorsReader;
pub(crate) use self::writer::save_entries;

const VERSION: u64 = 1;
const VERSION_KEY: &str = "warpline.version";
const CHECKSUM_KEY: &str = "warpline.crc32.";
const TIED_KEY: &str = "warpline.tied.";
pub(crate) const TRAINER_PREFIX: &str = "__trainer__.";

fn checksum(bytes: &[u8]) -> String {
    let mut sum = flate2::Crc::new();
    sum.update(bytes);
    format!("{:08x}", sum.sum())
}

/// An error whose headline is a file's name and a clause about it.
pub(crate) fn file_error(path: &Path, clause: impl Display, help: &str) -> Error {
    error(ErrorKind::File, format!("{} {clause}", path.display()), &[("help", help)])
}

pub(crate) fn unreadable(path: &Path, cause: &std::io::Error) -> Error {
    file_error(path, format_args!("cannot be read: {cause}"), "give the path of a file that you may read")
}

/// Text from a file, made short and harmless for a message.
pub(crate) fn quoted(text: &str) -> String {
    const LONGEST: usize = 200;
    let start: String = text.chars().take(LONGEST).collect();
    format!("`{}{}`", start.escape_debug(), if start.len() < text.len() { "…" } else { "" })
}

/// The first few of some names.
fn listed(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 6;
    let first: Vec<_> = names.iter().take(MOST).map(|name| quoted(name.as_ref())).collect();
    match names.len() - first.len() {
        0 => first.join(", "),
        rest => format!("{} and {rest} more", first.join(", ")),
    }
}

/// What is to be said of a file that was not found to have the expected format, by its first bytes: what it is, and what
/// to do.
pub(crate) fn other_kind(start: &[u8]) -> Option<(&'static str, &'static str)> {
    const CONVERT: &str =
        "convert it in Python: `safetensors.torch.save_file(torch.load(old, weights_only=True), new)`";
    const AGAIN: &str = "a download or a copy has failed, so get it again";
    const KINDS: [(&[u8], &str, &str); 9] = [
        (b"PK\x03\x04", "a zip archive, such as a pickle from `torch.save` or NumPy's .npz", CONVERT),
        (b"\x80\x02", "a Python pickle", CONVERT),
        (b"\x80\x03", "a Python pickle", CONVERT),
        (b"\x80\x04", "a Python pickle", CONVERT),
        (b"\x80\x05", "a Python pickle", CONVERT),
        (b"\x93NUMPY", "a NumPy array", "read it with `Array::load_npy`"),
        (b"\x1f\x8b", "a gzip archive", "unpack it with `gunzip`"),
        (b"version https://git-lfs", "a Git LFS pointer", "fetch the file itself with `git lfs pull`"),
        (b"<", "a web page", "download the file itself, and not the page that shows it or reports an error"),
    ];
    let text = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).trim_ascii_start();
    let known = KINDS.iter().find(|kind| text.starts_with(kind.0)).map(|&(_, kind, help)| (kind, help));
    match known {
        None if start.is_empty() => Some(("empty", AGAIN)),
        None if start.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) => {
            Some(("text", "look at it: it may be an index of other files, or a server's error message"))
        }
        known => known,
    }
}
