//! A file of code, read and checked but not yet loaded on any device.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use warpline_binary::{Architecture, Cubin, Defect, EntryKind, Fatbin, LARGEST_ENTRY};
use warpline_ptx::Version;
use warpline_ptx_syntax::{self as syntax, Source};

use super::check::require_valid;
use super::{Global, Signature};
use crate::{Error, ErrorKind, Result};

/// The most bytes in a file, and in all that it unpacks to.
const LARGEST_FILE: u64 = LARGEST_ENTRY;

/// A kind of file, or of a [`Part`] of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// PTX text, which is compiled for whichever device loads it.
    Ptx,
    /// Machine code for one GPU architecture.
    Cubin,
    /// A bundle of cubins and PTX.
    Fatbin,
}

/// A `.ptx`, `.cubin` or `.fatbin` file that has been read. It needs no device, and is cheap to clone.
#[derive(Clone)]
pub struct Image {
    name: Arc<str>,
    format: Format,
    parts: Arc<[Part]>,
}

/// The code for one target: all of a PTX file or a cubin, or one entry of a fatbin.
pub struct Part {
    pub(super) architecture: Architecture,
    pub(super) code: Code,
    kernels: Vec<Signature>,
    globals: Vec<Global>,
}

pub(super) enum Code {
    Ptx { source: Source, version: Option<Version>, is_parsed: bool },
    Cubin { bytes: Vec<u8>, toolkit: Option<(u32, u32)>, is_relocatable: bool },
}

impl Image {
    /// Reads a file. Its contents tell its format, not its extension.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is of another kind, is truncated or damaged, or is PTX with a syntax error.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_bytes(&path.as_ref().display().to_string(), read_file(path.as_ref())?)
    }

    /// [`read`](Self::read) for text or bytes in memory, which errors call `name`.
    pub fn from_bytes(name: &str, bytes: impl AsRef<[u8]>) -> Result<Self> {
        Self::new(name, bytes.as_ref())
    }

    fn new(name: &str, bytes: &[u8]) -> Result<Self> {
        let (format, mut parts) = if Cubin::is_one(bytes) {
            (Format::Cubin, vec![Part::of_cubin(bytes.to_vec()).map_err(|defect| broken(name, &defect))?])
        } else if Fatbin::is_one(bytes) {
            (Format::Fatbin, entries(name, bytes)?)
        } else {
            let part = Part::of_ptx(decode(name, bytes)?);
            part.require_parsed()?;
            (Format::Ptx, vec![part])
        };
        let (ptx, cubins): (Vec<_>, Vec<_>) = parts.iter_mut().partition(|part| part.format() == Format::Ptx);
        if !cubins.is_empty() {
            let typed = ptx.iter().flat_map(|part| &part.kernels).map(|kernel| (&kernel.name, kernel));
            let typed: rustc_hash::FxHashMap<_, _> = typed.collect();
            for kernel in cubins.into_iter().flat_map(|part| &mut part.kernels) {
                typed.get(&kernel.name).into_iter().for_each(|ptx| kernel.learn_from(ptx));
            }
        }
        Ok(Self { name: name.into(), format, parts: parts.into() })
    }

    /// What errors call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The kind of file.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Its code for each target. Only a fatbin has more than one.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }
}

fn entries(name: &str, bytes: &[u8]) -> Result<Vec<Part>> {
    let mut entries = Fatbin::read(bytes).map_err(|defect| broken(name, &defect))?.entries;
    entries.retain(|entry| entry.kind != EntryKind::Other);
    if entries.is_empty() {
        return Err(Error::new(ErrorKind::File, format!("{name} holds neither PTX nor a cubin"))
            .note("why", "its entries are for NVIDIA's linker, as with `nvcc -dlto`")
            .note("help", "link it with `nvcc -dlink`, or build it without link-time optimisation"));
    } else if entries.iter().fold(0, |total: u64, entry| total.saturating_add(entry.size())) > LARGEST_FILE {
        return Err(too_large(&format!("what {name} unpacks to")));
    }
    let mut parts = Vec::new();
    for entry in entries {
        let (architecture, is_ptx) = (entry.architecture, entry.kind == EntryKind::Ptx);
        let whole = format!("the {} for {architecture} in {name}", if is_ptx { "PTX" } else { "cubin" });
        let contents = entry.contents().map_err(|defect| broken(&whole, &defect))?;
        let part = match is_ptx {
            true => Part::of_ptx(decode(&format!("{name}({architecture})"), &contents)?),
            false => Part::of_cubin(contents.into_owned()).map_err(|defect| broken(&whole, &defect))?,
        };
        if !is_ptx && part.architecture.number != architecture.number {
            return Err(broken(&whole, &Defect::Damaged(format!("its code is for {}", part.architecture))));
        }
        parts.push(if is_ptx && part.architecture.number != 0 {
            part
        } else {
            Part { architecture, ..part }
        });
    }
    Ok(parts)
}

impl Part {
    fn of_ptx(source: Source) -> Self {
        let parsed = syntax::parse(&source);
        let (tree, is_parsed) = (&parsed.tree, !parsed.has_errors());
        // Not the checker's own reading, which has no room for targets that are yet to come.
        let target = tree
            .target
            .as_ref()
            .and_then(|target| tree.text(target.name).split_once('_'))
            .map_or("", |(_, rest)| rest);
        let (digits, suffix) = target.split_at(target.trim_end_matches(char::is_alphabetic).len());
        let architecture =
            Architecture { number: digits.parse().unwrap_or(0), suffix: suffix.chars().next() };
        let (kernels, globals, version) =
            (Signature::all_in(tree), Global::all_in(tree), tree.version.map(|(version, _)| version));
        let is_parsed = is_parsed && version.is_some() && architecture.number != 0;
        Self { architecture, kernels, globals, code: Code::Ptx { source, version, is_parsed } }
    }

    fn of_cubin(bytes: Vec<u8>) -> Result<Self, Defect> {
        let Cubin { architecture, toolkit, is_relocatable, kernels, variables, .. } = Cubin::read(&bytes)?;
        Ok(Self {
            architecture,
            kernels: kernels.into_iter().map(Signature::of_cubin).collect(),
            globals: variables.into_iter().map(Global::of_cubin).collect(),
            code: Code::Cubin { bytes, toolkit, is_relocatable },
        })
    }

    /// Fails if a syntax error may hide a part of a signature.
    pub(super) fn require_parsed(&self) -> Result<()> {
        match &self.code {
            Code::Ptx { source, is_parsed: false, .. } => require_valid(source),
            _ => Ok(()),
        }
    }

    /// [`Format::Ptx`] or [`Format::Cubin`].
    pub fn format(&self) -> Format {
        if self.source().is_some() { Format::Ptx } else { Format::Cubin }
    }

    /// The architecture that it is for, such as `sm_90a`. It may be newer than any [`Target`](crate::Target).
    pub fn target(&self) -> String {
        self.architecture.to_string()
    }

    /// The `.version` of PTX, as major and minor.
    pub fn ptx_version(&self) -> Option<(u32, u32)> {
        let Code::Ptx { version, .. } = self.code else { return None };
        version.map(|version| (version.major.into(), version.minor.into()))
    }

    /// The text of PTX.
    pub fn ptx(&self) -> Option<&str> {
        self.source().map(Source::text)
    }

    /// Its kernels.
    pub fn kernels(&self) -> &[Signature] {
        &self.kernels
    }

    /// Its `.global` and `.const` variables.
    pub fn globals(&self) -> &[Global] {
        &self.globals
    }

    pub(super) fn source(&self) -> Option<&Source> {
        if let Code::Ptx { source, .. } = &self.code { Some(source) } else { None }
    }
}

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    let mut read = || -> io::Result<_> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        if length > LARGEST_FILE {
            return Ok(length);
        }
        bytes.try_reserve_exact(length as usize + 1)?;
        // A pipe or a device has no length.
        file.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map(|count| count as u64)
    };
    match read() {
        Ok(0..=LARGEST_FILE) => Ok(bytes),
        Ok(_) => Err(too_large(&name)),
        Err(cause) => Err(Error::new(ErrorKind::File, format!("{name} cannot be read"))
            .note("why", cause.to_string())
            .note("help", "give the path of a .ptx, .cubin or .fatbin file")),
    }
}

pub(super) fn decode(name: &str, bytes: &[u8]) -> Result<Source> {
    Source::decode(name, bytes).map_err(|refusal| {
        let text = refusal.to_string();
        let (headline, help) =
            text.rsplit_once("\nhelp: ").map_or((text.as_str(), None), |(first, help)| (first, Some(help)));
        help.into_iter().fold(Error::new(ErrorKind::File, headline), |error, help| error.note("help", help))
    })
}

fn too_large(name: &str) -> Error {
    Error::new(ErrorKind::File, format!("{name} is over the limit of {} MiB", LARGEST_FILE >> 20))
        .note("help", "split the module, or build it for fewer GPUs")
}

fn broken(name: &str, defect: &Defect) -> Error {
    let help = match defect {
        Defect::Other(_) => {
            "`cuobjdump -xelf all` extracts the cubins in a program or a library, and `cuobjdump -xptx all` the PTX"
        }
        Defect::Truncated { .. } | Defect::Damaged(_) => "build or copy it again, as a binary file",
    };
    Error::new(ErrorKind::File, format!("{name} {defect}")).note("help", help)
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Ptx => "PTX",
            Self::Cubin => "cubin",
            Self::Fatbin => "fatbin",
        })
    }
}

/// `PTX 8.0 for sm_90`, or `cubin for sm_75`.
impl fmt::Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.format())?;
        self.ptx_version().iter().try_for_each(|(major, minor)| write!(formatter, " {major}.{minor}"))?;
        write!(formatter, " for {}", self.architecture)
    }
}

impl fmt::Debug for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Image({}: {:?})", self.name, self.parts)
    }
}
