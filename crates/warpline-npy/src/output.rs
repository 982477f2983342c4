//! Output files, which appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// A place that a file can be saved to.
#[derive(Debug)]
pub struct Output {
    /// With links resolved, so that a link is written through and not replaced.
    real: PathBuf,
    /// A pipe or a device such as `/dev/null`, which cannot be replaced.
    is_stream: bool,
}

/// An output that is being written under a temporary name. Dropping it removes that file.
#[derive(Debug)]
pub struct Staged {
    file: File,
    /// A stream has none.
    temporary: Option<PathBuf>,
    real: PathBuf,
}

impl Output {
    /// Finds the place, and leaves nothing there.
    pub fn new(given: &Path) -> io::Result<Self> {
        let existing = fs::metadata(given).ok();
        let is_stream = existing.as_ref().is_some_and(|file| !file.is_file() && !file.is_dir());
        let real = match (
            &existing,
            given.file_name().filter(|_| !given.to_string_lossy().ends_with(std::path::is_separator)),
        ) {
            _ if is_stream => given.to_owned(),
            (Some(file), _) if file.is_file() => {
                File::options().write(true).open(given).and_then(|_| given.canonicalize())?
            }
            (None, Some(name)) => std::path::absolute(given)?.with_file_name("").canonicalize()?.join(name),
            _ => return Err(io::ErrorKind::IsADirectory.into()),
        };
        Ok(Self { real, is_stream })
    }

    /// Checks that a file can be made there, and leaves none.
    pub fn probe(&self) -> io::Result<()> {
        if self.is_stream { Ok(()) } else { self.stage().map(drop) }
    }

    /// Whether saving to one would replace the other.
    pub fn collides_with(&self, other: &Self) -> bool {
        self.real == other.real && !self.is_stream
    }

    /// A new file beside it, with the permissions that it has or would get.
    pub fn stage(&self) -> io::Result<Staged> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let real = self.real.clone();
        if self.is_stream {
            return Ok(Staged { file: File::options().write(true).open(&real)?, temporary: None, real });
        }
        let staged = loop {
            let name = format!(".warpline-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
            let temporary = real.with_file_name(name);
            match File::create_new(&temporary) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                file => break Staged { file: file?, temporary: Some(temporary), real },
            }
        };
        if let Ok(existing) = fs::metadata(&self.real) {
            staged.file.set_permissions(existing.permissions())?;
        }
        Ok(staged)
    }
}

impl Staged {
    /// Gives the file its name, once it is on the disk.
    pub fn commit(mut self) -> io::Result<()> {
        self.flush()?;
        self.temporary.iter().try_for_each(|temporary| fs::rename(temporary, &self.real))?;
        self.temporary = None;
        Ok(())
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    /// Waits for the disk, which is when some file systems find that it is full.
    fn flush(&mut self) -> io::Result<()> {
        if self.temporary.is_some() { self.file.sync_all() } else { Ok(()) }
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            // The error that led here is the one to report.
            let _ = fs::remove_file(temporary);
        }
    }
}
