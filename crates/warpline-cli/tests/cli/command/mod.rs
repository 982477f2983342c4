//! The command, run as a process. `WARPLINE_TEST_PROGRAM` names it where it was not built by Cargo.

mod arrays;
mod cases;
mod gpu;
#[cfg(target_os = "linux")]
mod mock;
mod usage;

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// A folder to run in, which starts as a copy of another. No library or GPU shows there unless it is asked for.
struct Workspace {
    folder: TempDir,
    environment: Vec<(String, PathBuf)>,
}

struct Done {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Workspace {
    fn new() -> Self {
        Self::copy_of(Path::new("tests/files"))
    }

    fn copy_of(source: &Path) -> Self {
        // Beside the test, since mock libraries must be able to run from there.
        let folder =
            TempDir::new_in(std::env::current_exe().unwrap().canonicalize().unwrap().parent().unwrap())
                .unwrap();
        for file in fs::read_dir(source).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        let own = [("WARPLINE_CACHE_DIR", "cache"), ("WARPLINE_CUDA_PATH", "cuda")];
        Self {
            environment: own.map(|(name, inner)| (name.to_owned(), folder.path().join(inner))).into(),
            folder,
        }
    }

    fn at(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn set(&mut self, name: &str, value: impl Into<PathBuf>) {
        self.environment.push((name.to_owned(), value.into()));
    }

    fn command(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = Command::new(
            std::env::var_os("WARPLINE_TEST_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_warpline").into()),
        );
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("WARPLINE_"))
        {
            command.env_remove(name);
        }
        command.args(words).current_dir(self.folder.path()).envs(self.environment.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a line whose words are parted by spaces, or stand in double quotes.
    fn run(&self, line: &str) -> Done {
        self.run_with_input(line, b"")
    }

    fn run_with_input(&self, line: &str, input: &[u8]) -> Done {
        let pieces = line.split('"').enumerate();
        let words =
            pieces.flat_map(
                |(index, piece)| {
                    if index % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() }
                },
            );
        let mut child = self.command(words).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Done {
            status: output.status.code().unwrap_or_else(|| panic!("{line}: {}\n{stderr}", output.status)),
            stdout,
            stderr,
        }
    }

    fn names(&self) -> Vec<PathBuf> {
        let mut names: Vec<_> =
            fs::read_dir(self.folder.path()).unwrap().map(|file| file.unwrap().path()).collect();
        names.sort();
        names
    }

    /// The elements of a `.npy` file of `f32`.
    fn floats(&self, name: &str) -> Vec<f32> {
        let file = fs::read(self.at(name)).unwrap();
        split_npy(&file).1.chunks(4).map(|bytes| f32::from_le_bytes(bytes.try_into().unwrap())).collect()
    }
}

impl Done {
    /// Checks the status, and that these parts are on standard output for a success, and else on standard error.
    #[track_caller]
    fn is(self, status: i32, parts: &[&str]) -> Self {
        let said = if status == 0 { &self.stdout } else { &self.stderr };
        assert!(
            self.status == status && parts.iter().all(|part| said.contains(part)),
            "expected {status} with {parts:?}, and got {}:\n{}{}",
            self.status,
            self.stdout,
            self.stderr
        );
        self
    }

    fn json(&self) -> serde_json::Value {
        self.stdout.parse().unwrap()
    }
}

/// A `.npy` file's header without its padding, and its elements.
fn split_npy(file: &[u8]) -> (&str, &[u8]) {
    let (start, length) =
        (if file[6] == 1 { 10 } else { 12 }, usize::from(u16::from_le_bytes([file[8], file[9]])));
    assert_eq!((start + length) % 64, 0);
    (str::from_utf8(&file[start..start + length]).unwrap().trim_end(), &file[start + length..])
}
