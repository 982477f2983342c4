//! Output files, which appear whole or not at all. Every file that Warpline replaces is written through here.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::partial;

/// The longest chain of symbolic links that Linux follows.
const MOST_LINKS: usize = 40;

/// A place that a file can be saved to.
#[derive(Debug)]
pub struct Output {
    path: PathBuf,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// A file that the user named. Its path has no links, so that a link is written through and not replaced.
    Named,
    /// A pipe, a device such as `/dev/null`, or an open file by way of `/dev/stdout` or the like. None can be replaced.
    Stream,
    Disposable,
    Private,
}

/// An output that is being written under a temporary name. Dropping it removes that file.
#[derive(Debug)]
pub struct Staged {
    file: File,
    /// A stream has none.
    partial: Option<PathBuf>,
    path: PathBuf,
    is_durable: bool,
}

impl Output {
    /// Finds the place of a file that the user named, and leaves nothing there.
    pub fn new(given: &Path) -> io::Result<Self> {
        match fs::metadata(given) {
            Ok(existing) if existing.is_dir() => Err(ErrorKind::IsADirectory.into()),
            Ok(existing) if !existing.is_file() || links_from(given).any(|path| is_descriptor(&path)) => {
                Ok(Self { path: given.to_owned(), kind: Kind::Stream })
            }
            Ok(_) => {
                // Renaming would replace a read-only file too.
                File::options().write(true).open(given)?;
                Ok(Self { path: given.canonicalize()?, kind: Kind::Named })
            }
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                Ok(Self { path: place_of_new_file(given)?, kind: Kind::Named })
            }
            Err(cause) => Err(cause),
        }
    }

    /// A file that can be made again, so nothing waits for the disk. It replaces whatever has its name, even a link.
    pub fn disposable(path: PathBuf) -> Self {
        Self { path, kind: Kind::Disposable }
    }

    /// A file that only its owner can read. It replaces whatever has its name, even a link.
    pub fn private(path: PathBuf) -> Self {
        Self { path, kind: Kind::Private }
    }

    /// Checks that a file can be made there and has room to begin, and leaves none.
    pub fn probe(&self) -> io::Result<()> {
        if self.kind == Kind::Stream { Ok(()) } else { self.stage()?.write_all(&[0]) }
    }

    /// Whether saving to one would replace the other.
    pub fn collides_with(&self, other: &Self) -> bool {
        self.path == other.path && self.kind != Kind::Stream
    }

    /// Makes these bytes the whole file.
    pub fn save(&self, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.stage()?;
        file.write_all(bytes)?;
        file.commit()
    }

    /// A new file beside it, with the owner and the permissions that it has or would get.
    pub fn stage(&self) -> io::Result<Staged> {
        let (path, mut options) = (self.path.clone(), File::options());
        options.write(true);
        if self.kind == Kind::Stream {
            return Ok(Staged { file: open_stream(&path)?, partial: None, path, is_durable: false });
        }
        let earlier = fs::metadata(&path).ok().filter(|_| self.kind == Kind::Named);
        // Whoever opened it before it had the earlier file's permissions could go on reading it.
        #[cfg(unix)]
        if earlier.is_some() || self.kind == Kind::Private {
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        }
        let (file, partial) = partial::create(folder_of(&path), options)?;
        earlier.inspect(|earlier| take_after(&file, earlier));
        Ok(Staged { file, partial: Some(partial), path, is_durable: self.kind != Kind::Disposable })
    }
}

/// Opens a pipe, a device, or a file that is to be added to.
fn open_stream(path: &Path) -> io::Result<File> {
    let opened = File::options().write(true).append(path.is_file()).open(path)?;
    // A second opening of the standard output has a position of its own, so later prints would overwrite what it wrote.
    #[cfg(unix)]
    {
        use std::os::fd::AsFd;
        use std::os::unix::fs::MetadataExt;
        let identity = |file: &File| file.metadata().map(|file| (file.dev(), file.ino())).ok();
        for standard in [io::stdout().as_fd(), io::stderr().as_fd()] {
            if let Ok(standard) = standard.try_clone_to_owned().map(File::from)
                && identity(&standard) == identity(&opened)
            {
                return io::stdout().flush().map(|()| standard);
            }
        }
    }
    Ok(opened)
}

/// A path, and those that its chain of links leads to.
fn links_from(given: &Path) -> impl Iterator<Item = PathBuf> {
    let next = |path: &PathBuf| Some(folder_of(path).join(fs::read_link(path).ok()?));
    std::iter::successors(Some(given.to_owned()), next).take(1 + MOST_LINKS)
}

/// Whether it is the system's name for a file that a process has open.
fn is_descriptor(path: &Path) -> bool {
    let is_table = |folder: PathBuf| {
        folder == Path::new("/dev/fd") || (folder.starts_with("/proc") && folder.ends_with("fd"))
    };
    folder_of(path).canonicalize().is_ok_and(is_table)
}

/// Where a file would appear if it were created, which a link can lead to though nothing is there yet.
fn place_of_new_file(given: &Path) -> io::Result<PathBuf> {
    let path = links_from(given).last().unwrap_or_default();
    // `file_name` passes over a last `/` or `/.`, which ask for a folder.
    let is_folder = matches!(path.to_string_lossy().rsplit(std::path::is_separator).next(), Some("" | "."));
    let name = path.file_name().filter(|_| !is_folder);
    let name = name.ok_or(ErrorKind::IsADirectory)?;
    Ok(folder_of(&path).canonicalize()?.join(name))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Gives a file the owner, group and permissions of another, as far as the user may and the file system has any.
fn take_after(file: &File, earlier: &fs::Metadata) {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let group = Some(earlier.gid());
        let _ = fchown(file, Some(earlier.uid()), group).or_else(|_| fchown(file, None, group));
    }
    let _ = file.set_permissions(earlier.permissions());
}

/// What to do about a failure to save a file that the user named.
pub fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => "give a file in a folder that exists",
        ErrorKind::IsADirectory => "give the name of a file, not of a folder",
        ErrorKind::PermissionDenied => {
            "both the file and its folder must be writable, since the new file is made beside any earlier one"
        }
        ErrorKind::ReadOnlyFilesystem => "give a file on a disk that can be written",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "make room, or save to another disk; any earlier file is as it was, and keeps its room until the new one is whole"
        }
        ErrorKind::FileTooLarge => {
            "raise the limit on a file's size (`ulimit -f`), or save to another disk; any earlier file is as it was"
        }
        ErrorKind::ResourceBusy => {
            "a file that is mounted by itself, as into a container, cannot be replaced: mount its folder"
        }
        _ => "give a file in a folder that exists, can be written and has room",
    }
}

impl Staged {
    /// Gives the file its name, once it is on the disk.
    pub fn commit(mut self) -> io::Result<()> {
        self.flush()?;
        self.partial.iter().try_for_each(|partial| fs::rename(partial, &self.path))?;
        self.partial = None;
        // The name is on the disk only once its folder is. The save has taken place, even if the system refuses this.
        if self.is_durable && cfg!(unix) {
            let _ = File::open(folder_of(&self.path)).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    /// Waits for the disk, which is when some file systems find that it is full.
    fn flush(&mut self) -> io::Result<()> {
        if self.is_durable { self.file.sync_all() } else { Ok(()) }
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Some(partial) = &self.partial {
            // The error that led here is the one to report.
            let _ = fs::remove_file(partial);
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

    use super::*;

    fn save(path: &Path) -> io::Result<()> {
        Output::new(path)?.save(b"new")
    }

    fn set_mode(path: &Path, mode: u32) {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }

    #[test]
    fn links_are_written_through_even_if_they_lead_to_no_file_yet() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        fs::create_dir(at("runs")).unwrap();
        for (link, target) in [("best", "runs/last"), ("runs/last", "7"), ("loop", "loop"), ("lost", "no/7")]
        {
            symlink(target, at(link)).unwrap();
        }
        for bytes in [b"first", b"again"] {
            Output::new(&at("best")).unwrap().save(bytes).unwrap();
            assert_eq!(fs::read(at("runs/7")).unwrap(), bytes);
        }
        assert!(save(&at("loop")).is_err() && save(&at("lost")).is_err());
        assert!(["best", "runs/last", "loop", "lost"].iter().all(|link| at(link).is_symlink()));
    }

    #[test]
    fn a_file_that_is_named_by_its_descriptor_is_added_to() {
        let folder = tempfile::tempdir().unwrap();
        let [log, link] = ["log", "link"].map(|name| folder.path().join(name));
        let mut file = File::options().create(true).append(true).open(&log).unwrap();
        symlink(format!("/dev/fd/{}", file.as_raw_fd()), &link).unwrap();
        for _ in 0..2 {
            file.write_all(b"old ").and_then(|()| save(&link)).unwrap();
        }
        assert_eq!(fs::read_to_string(log).unwrap(), "old newold new");
    }

    #[test]
    fn the_standard_output_keeps_its_order_in_a_file() {
        const IS_CHILD: &str = "WARPLINE_TEST_IS_CHILD";
        if std::env::var_os(IS_CHILD).is_some() {
            let print = |text: &[u8]| io::stdout().write_all(text).unwrap();
            print(b"before ");
            save(Path::new("/dev/stdout")).unwrap();
            return print(b" after\n");
        }
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        child.arg("the_standard_output_keeps").env(IS_CHILD, "1").stdout(log.reopen().unwrap());
        assert!(child.status().unwrap().success());
        assert!(fs::read_to_string(&log).unwrap().contains("before new after"));
    }

    #[test]
    fn the_name_of_a_folder_that_is_not_there_makes_no_file() {
        let folder = tempfile::tempdir().unwrap();
        assert!(
            ["no/", "no/.", "no/./", "no/.."].iter().all(|name| save(&folder.path().join(name)).is_err())
        );
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }

    #[test]
    fn a_private_file_follows_no_link() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("id");
        symlink("elsewhere", &path).unwrap();
        Output::private(path.clone()).save(b"secret").unwrap();
        assert_eq!(fs::symlink_metadata(&path).unwrap().mode(), 0o100600);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn a_file_has_the_owner_and_permissions_that_writing_in_place_would_give() {
        let folder = tempfile::tempdir().unwrap();
        let [path, plain] = ["saved", "plain"].map(|name| folder.path().join(name));
        let rights = |path| fs::metadata(path).map(|file| [file.mode(), file.uid(), file.gid()]).unwrap();
        save(&path).and(fs::write(&plain, "")).unwrap();
        assert_eq!(rights(&path), rights(&plain));
        // Only root can give a file away.
        let _ = chown(&path, Some(1234), Some(5678));
        for mode in [0o600, 0o664, 0o755] {
            set_mode(&path, mode);
            let before = rights(&path);
            save(&path).unwrap();
            assert_eq!(rights(&path), before);
        }
    }

    #[test]
    fn what_is_read_only_stays_as_it_is() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        for (file_mode, folder_mode) in [(0o444, 0o755), (0o644, 0o555)] {
            fs::write(&path, "old").unwrap();
            set_mode(&path, file_mode);
            set_mode(folder.path(), folder_mode);
            let is_root =
                fs::write(&path, "old").and_then(|()| fs::write(folder.path().join("other"), "")).is_ok();
            let outcome = save(&path).map_err(|cause| remedy(&cause).contains("must be writable"));
            set_mode(folder.path(), 0o755);
            set_mode(&path, 0o644);
            let expected = if is_root { (Ok(()), "new") } else { (Err(true), "old") };
            assert_eq!((outcome, &*fs::read_to_string(&path).unwrap()), expected);
        }
    }
}
