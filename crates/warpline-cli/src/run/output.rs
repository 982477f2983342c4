//! Output files, which appear whole or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::npy::{self, Form};
use crate::outcome::{Failure, Outcome};

/// A place that an array can be saved to.
pub struct Output {
    given: PathBuf,
    /// With links resolved, so that a link is written through and not replaced.
    pub real: PathBuf,
    /// A pipe or a device such as `/dev/null`, which cannot be replaced.
    pub is_stream: bool,
}

/// An output that is complete under a temporary name. Dropping it removes that file.
pub struct Staged<'a>(&'a Output, Option<NamedTempFile>);

impl Output {
    /// Checks the place before the kernel runs, and leaves nothing there.
    pub fn new(given: &Path) -> Outcome<Self> {
        let existing = fs::metadata(given).ok();
        let is_stream = existing.as_ref().is_some_and(|file| !file.is_file() && !file.is_dir());
        let resolve =
            || match (&existing, given.file_name().filter(|_| !given.to_string_lossy().ends_with('/'))) {
                _ if is_stream => Ok(given.to_owned()),
                (Some(file), _) if file.is_file() => {
                    File::options().write(true).open(given).and_then(|_| given.canonicalize())
                }
                (None, Some(name)) => {
                    Ok(std::path::absolute(given)?.with_file_name("").canonicalize()?.join(name))
                }
                _ => Err(io::ErrorKind::IsADirectory.into()),
            };
        let output = Self {
            given: given.into(),
            real: resolve().map_err(|cause| unwritable(given, &cause))?,
            is_stream,
        };
        if !is_stream {
            output.temporary().map_err(|cause| unwritable(given, &cause.kind().into()))?;
        }
        Ok(output)
    }

    /// A new file beside it, with the permissions that it has or would get.
    fn temporary(&self) -> io::Result<NamedTempFile> {
        let folder = self.real.parent().unwrap_or(&self.real);
        let file =
            tempfile::Builder::new().prefix(".warpline-").make_in(folder, |path| File::create_new(path))?;
        if let Ok(existing) = fs::metadata(&self.real) {
            file.as_file().set_permissions(existing.permissions())?;
        }
        Ok(file)
    }

    pub fn stage(&self, form: &Form, bytes: &[u8]) -> Outcome<Staged<'_>> {
        let write = || {
            if self.is_stream {
                return npy::write(File::options().write(true).open(&self.real)?, form, bytes).map(|()| None);
            }
            let file = self.temporary()?;
            npy::write(file.as_file(), form, bytes)?;
            file.as_file().sync_all().map(|()| Some(file))
        };
        write().map(|file| Staged(self, file)).map_err(|cause| unwritable(&self.given, &cause))
    }
}

impl Staged<'_> {
    pub fn commit(self) -> Outcome<()> {
        let Self(output, Some(file)) = self else { return Ok(()) };
        file.persist(&output.real).map(drop).map_err(|failure| unwritable(&output.given, &failure.error))
    }
}

fn unwritable(path: &Path, cause: &io::Error) -> Failure {
    Failure::usage(
        format_args!("{} cannot be written: {cause}", path.display()),
        "give a file in a folder that exists and has room",
    )
}
