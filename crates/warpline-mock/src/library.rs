//! Mocks of NVIDIA's libraries, which have their names, versions and dependencies and nothing else.

use std::path::{Path, PathBuf};
use std::process::Command;

/// A library such as cuBLAS, for tests of the search. It is compiled with `cc`, for Linux.
#[derive(Clone, Debug)]
#[must_use]
pub struct MockLibrary {
    file_name: String,
    source: String,
    dependencies: Vec<PathBuf>,
}

impl MockLibrary {
    /// `lib<stem>.so.<major>`, which tells this version.
    pub fn new(stem: &str, [major, minor, patch]: [u32; 3]) -> Self {
        let source = match stem {
            "nccl" => format!(
                "int ncclGetVersion(int *v) {{ *v = {major} * 10000 + {minor} * 100 + {patch}; return 0; }}"
            ),
            "nvJitLink" => {
                format!("int nvJitLinkVersion(int *a, int *b) {{ *a = {major}; *b = {minor}; return 0; }}")
            }
            _ => format!(
                "int {stem}GetProperty(int p, int *v) {{ *v = p == 0 ? {major} : p == 1 ? {minor} : {patch}; return 0; }}"
            ),
        };
        Self { file_name: format!("lib{stem}.so.{major}"), source, dependencies: Vec::new() }
    }

    /// Makes it a toolkit's stub, whose functions fail.
    pub fn stub(mut self) -> Self {
        self.source = self.source.replace("return 0", "return 1");
        self
    }

    /// Adds a function that returns a number.
    pub fn returning(mut self, symbol: &str, value: u64) -> Self {
        self.source += &format!("\nunsigned long {symbol}(void) {{ return {value}; }}");
        self
    }

    /// Replaces its functions with this C, which can call libc's.
    pub fn with_source(mut self, source: &str) -> Self {
        source.clone_into(&mut self.source);
        self
    }

    /// Links it to another by name, which the loader then looks for as it does for NVIDIA's.
    pub fn linked_to(mut self, library: &Path) -> Self {
        self.dependencies.push(library.into());
        self
    }

    /// Builds it in a folder, which is created, and gives its path.
    ///
    /// # Panics
    /// If `cc` is missing or fails.
    pub fn build_in(&self, folder: &Path) -> PathBuf {
        std::fs::create_dir_all(folder).expect("create the library's folder");
        let (source, library) = (folder.join("mock.c"), folder.join(&self.file_name));
        std::fs::write(&source, &self.source).expect("write the library's source");
        let status = Command::new("cc")
            .args([
                "-shared",
                "-fPIC",
                "-nostdlib",
                &format!("-Wl,--no-as-needed,--enable-new-dtags,-rpath,$ORIGIN,-soname,{}", self.file_name),
                "-o",
            ])
            .args([&library, &source])
            .args(&self.dependencies)
            .status();
        assert!(status.expect("run cc, which mock libraries need").success());
        library
    }
}
