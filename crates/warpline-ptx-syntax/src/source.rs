//! The text of a PTX file: decoding it from bytes, and finding lines in it.

use std::fmt;
use std::sync::OnceLock;

use crate::limits;

/// A range of bytes in a [`Source`]'s text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// The first byte.
    pub start: u32,
    /// One past the last.
    pub end: u32,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }

    /// The same bytes, for slicing.
    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A place in a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// From one.
    pub line: u32,
    /// In characters, from one.
    pub column: u32,
}

/// Bytes that are not PTX text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DecodeError {
    /// Nothing but white space.
    Empty {
        /// The file.
        name: String,
    },
    /// Past [`limits::FILE_BYTES`].
    TooLarge {
        /// The file.
        name: String,
        /// Its size.
        bytes: usize,
    },
    /// Another kind of file.
    WrongKind {
        /// The file.
        name: String,
        /// What it is, with its article.
        kind: &'static str,
        /// How to get PTX from it.
        help: &'static str,
    },
    /// UTF-16 or UTF-32 that stops inside a character.
    Truncated {
        /// The file.
        name: String,
    },
}

impl fmt::Display for DecodeError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty { name } => {
                write!(formatter, "{name} is empty\nhelp: check that the program that wrote it finished")
            }
            Self::TooLarge { name, bytes } => write!(
                formatter,
                "{name} has {bytes} bytes, and the limit for PTX is {} MiB\nhelp: split the module",
                limits::FILE_BYTES >> 20
            ),
            Self::WrongKind { name, kind, help } => {
                write!(formatter, "{name} is {kind}, not PTX text\nhelp: {help}")
            }
            Self::Truncated { name } => write!(
                formatter,
                "{name} is truncated: it ends in the middle of a character\nhelp: copy or generate it again"
            ),
        }
    }
}

impl std::error::Error for DecodeError {}

const STARTS_WITH_VERSION: &str = "PTX is text that starts with `.version`, as `nvcc -ptx` writes it";
const UNPACK: &str = "unpack it first";
const COMPILED: &str = "it is compiled already; `warpline inspect` lists its kernels";
const LLVM: &str = "`llc -march=nvptx64` compiles it to PTX";

/// How other files start, what they are, and what to do.
const MAGIC: [(&[u8], &str, &str); 10] = [
    (b"\x7fELF", "a cubin or another ELF binary", COMPILED),
    (b"\x50\xed\x55\xba", "a fatbin", COMPILED),
    (b"\x93NUMPY", "a NumPy array", STARTS_WITH_VERSION),
    (b"BC\xc0\xde", "LLVM bitcode", LLVM),
    (b"\x1f\x8b", "a gzip archive", UNPACK),
    (b"\x28\xb5\x2f\xfd", "a Zstandard archive", UNPACK),
    (b"\xfd7zXZ", "an xz archive", UNPACK),
    (b"PK\x03\x04", "a zip archive", UNPACK),
    (b"!<arch>", "a static library", "`cuobjdump -ptx` extracts the PTX in it"),
    (b"version https://git-lfs", "a Git LFS pointer", "`git lfs pull` fetches the file"),
];

/// What other text contains, what it is, and what to do.
const TELLTALES: [(&str, &str, &str); 5] = [
    ("__global__", "CUDA C++ source", "`nvcc -ptx` compiles it to PTX"),
    ("#include", "C or C++ source", "`nvcc -ptx` compiles CUDA C++ to PTX"),
    ("target triple", "LLVM IR", LLVM),
    (".headerflags", "a SASS listing", "`cuobjdump -ptx` extracts PTX from a binary that has some"),
    ("<html", "a web page", "download the raw file"),
];

/// A named PTX text, in UTF-8 with `\n` line ends.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    text: String,
    line_starts: OnceLock<Vec<u32>>,
}

impl Source {
    /// Decodes UTF-8, UTF-16 or UTF-32, with or without a byte-order mark or trailing NULs, and with
    /// any line ends. Bytes of another encoding become U+FFFD, which is harmless in a comment.
    pub fn decode(name: impl Into<String>, bytes: &[u8]) -> Result<Self, DecodeError> {
        let name = name.into();
        if let Some(&(_, kind, help)) = MAGIC.iter().find(|(magic, ..)| bytes.starts_with(magic)) {
            return Err(DecodeError::WrongKind { name, kind, help });
        }
        if bytes.len() > limits::FILE_BYTES {
            return Err(DecodeError::TooLarge { name, bytes: bytes.len() });
        }
        let Some(mut text) = characters(bytes) else { return Err(DecodeError::Truncated { name }) };
        // DOS ended its files with U+001A.
        text.truncate(text.trim_end_matches(['\0', '\x1a']).len());
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        if text.trim_start().is_empty() {
            return Err(DecodeError::Empty { name });
        }
        if let Some((kind, help)) = other_kind(&text) {
            return Err(DecodeError::WrongKind { name, kind, help });
        }
        Ok(Self { name, text, line_starts: OnceLock::new() })
    }

    /// The name that findings give the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text that spans index.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The text for NVIDIA's compilers, which refuse other characters than ASCII even in comments.
    /// Each becomes a space, so lines and columns are kept.
    pub fn to_ascii(&self) -> String {
        self.text.replace(|character: char| !character.is_ascii() || character == '\0', " ")
    }

    /// The line of an offset, from one.
    pub fn line_of(&self, offset: u32) -> u32 {
        self.line_starts().partition_point(|&start| start <= offset) as u32
    }

    /// The line and column of an offset.
    pub fn position(&self, offset: u32) -> Position {
        let line = self.line_of(offset);
        let before = self.line_starts()[line as usize - 1] as usize..self.text.len().min(offset as usize);
        let characters = self.text.as_bytes()[before].iter().filter(|&&byte| byte & 0xc0 != 0x80).count();
        Position { line, column: characters as u32 + 1 }
    }

    /// A line, counted from one, without its end.
    pub fn line(&self, line: u32) -> Option<Span> {
        let starts = self.line_starts();
        let start = *starts.get(line.checked_sub(1)? as usize)?;
        Some(Span { start, end: starts.get(line as usize).map_or(self.text.len() as u32, |next| next - 1) })
    }

    fn line_starts(&self) -> &[u32] {
        self.line_starts.get_or_init(|| {
            std::iter::once(0).chain(self.text.match_indices('\n').map(|(at, _)| at as u32 + 1)).collect()
        })
    }
}

/// PTX starts with ASCII, so the zero bytes of the first characters give the encoding away.
fn characters(bytes: &[u8]) -> Option<String> {
    let (width, big_endian) = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [1..=127, 0, 0, 0, 1..=127, 0, 0, 0, ..] => (4, false),
        [0, 0, 0xfe, 0xff, ..] | [0, 0, 0, 1..=127, 0, 0, 0, 1..=127, ..] => (4, true),
        [0xff, 0xfe, ..] | [1..=127, 0, 1..=127, 0, ..] => (2, false),
        [0xfe, 0xff, ..] | [0, 1..=127, 0, 1..=127, ..] => (2, true),
        _ => {
            let valid = std::str::from_utf8(bytes).map(str::to_owned);
            return Some(valid.unwrap_or_else(|_| String::from_utf8_lossy(bytes).into_owned()));
        }
    };
    let chunks = bytes.chunks_exact(width);
    if chunks.remainder().iter().any(|&byte| byte != 0) {
        return None;
    }
    let push = |unit: u32, &byte: &u8| unit << 8 | u32::from(byte);
    let units =
        chunks.map(|chunk| if big_endian { chunk.iter().fold(0, push) } else { chunk.iter().rfold(0, push) });
    Some(if width == 2 {
        String::from_utf16_lossy(&units.map(|unit| unit as u16).collect::<Vec<_>>())
    } else {
        units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    })
}

/// Text with a line that starts as PTX does is taken for PTX, so that its faults get findings.
fn other_kind(text: &str) -> Option<(&'static str, &'static str)> {
    let directives = [".version", ".target", ".visible", ".entry", ".func"];
    let starts_directive = |part: &str| directives.iter().any(|word| part.trim_start().starts_with(word));
    if text.lines().any(|line| starts_directive(line) || line.split("*/").skip(1).any(starts_directive)) {
        return None;
    }
    if text.contains('\0') {
        return Some(("binary data", STARTS_WITH_VERSION));
    }
    if text.lines().all(|line| line.trim().is_empty() || line.trim().starts_with("//")) {
        return Some(("nothing but comments", "it may be truncated; copy or generate it again"));
    }
    let known = TELLTALES.iter().find(|(telltale, ..)| text.contains(telltale));
    Some(known.map_or(("some other text", STARTS_WITH_VERSION), |&(_, kind, help)| (kind, help)))
}
