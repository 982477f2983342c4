//! The public face of the PTX checker.

use std::fmt;
use std::path::Path;

use warpline_ptx_syntax::{self as syntax, Source};

use super::image::{decode, read_file};
use crate::{Error, ErrorKind, Result, Target};

/// How many findings an error shows.
const SHOWN: usize = 5;

/// An error or a warning in PTX. It displays as rustc's do, with the line that it is about.
#[derive(Clone, PartialEq, Eq)]
pub struct Finding {
    is_error: bool,
    message: String,
    help: Option<String>,
    position: (u32, u32),
    rendered: String,
}

impl Finding {
    /// Whether NVIDIA's compiler would refuse the PTX for it. Otherwise it is a warning.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// What is wrong, in one line.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to write instead, where that is known.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// The line in the PTX, from 1.
    pub fn line(&self) -> u32 {
        self.position.0
    }

    /// The column, from 1.
    pub fn column(&self) -> u32 {
        self.position.1
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.rendered.trim_end())
    }
}

impl fmt::Debug for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Finds what `ptxas` would refuse in some PTX, with no GPU or toolkit. Findings call it `name`.
///
/// With a `target`, the PTX must also be able to run on that GPU.
///
/// # Errors
///
/// If the bytes are not PTX at all. Faults in the PTX are findings, not an `Err`.
pub fn check(name: &str, ptx: impl AsRef<[u8]>, target: Option<Target>) -> Result<Vec<Finding>> {
    Ok(findings(&decode(name, ptx.as_ref())?, target))
}

/// [`check`] for a file.
pub fn check_file(path: impl AsRef<Path>, target: Option<Target>) -> Result<Vec<Finding>> {
    check(&path.as_ref().display().to_string(), read_file(path.as_ref())?, target)
}

fn findings(source: &Source, target: Option<Target>) -> Vec<Finding> {
    let publish = |finding: syntax::Finding| {
        let position = source.position(finding.primary.span.start);
        Finding {
            is_error: finding.is_error(),
            position: (position.line, position.column),
            rendered: finding.render(source),
            message: finding.message,
            help: finding.help,
        }
    };
    syntax::check(source, target.map(|target| target.0)).findings.into_iter().map(publish).collect()
}

/// A headline, with the first few findings under it.
pub(super) fn with_findings(
    kind: ErrorKind,
    headline: &str,
    source: &Source,
    findings: &[syntax::Finding],
) -> Error {
    let shown: Vec<_> = findings.iter().take(SHOWN).map(|finding| finding.render(source)).collect();
    let error = Error::new(kind, format!("{headline}\n\n{}", shown.join("\n").trim_end()));
    match findings.len() - shown.len() {
        0 => error,
        more => error.note("more", format!("{more} are not shown; `warpline check` lists all that it finds")),
    }
}

/// What the checker refuses in a source.
pub(super) fn errors(source: &Source) -> Vec<syntax::Finding> {
    syntax::check(source, None).findings.into_iter().filter(syntax::Finding::is_error).collect()
}

pub(super) fn require_valid(source: &Source) -> Result<()> {
    let (errors, name) = (errors(source), source.name());
    let headline = match errors.len() {
        0 => return Ok(()),
        1 => format!("{name} has an error"),
        count => format!("{name} has {count} errors"),
    };
    Err(with_findings(ErrorKind::Compile, &headline, source, &errors))
}
