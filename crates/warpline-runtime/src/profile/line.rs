//! Which line of the user's is behind the work that a thread is doing.
//!
//! `#[track_caller]` gives that line only until a closure or a lazy operation comes between. So the functions that
//! a user calls also leave it with the thread, for whatever they do that has no user's line of its own.

use std::cell::Cell;
use std::panic::Location;
use std::path::Path;

use warpline_process::{is_notebook, shared_local};

/// A place in the source.
pub type Line = &'static Location<'static>;

#[derive(Clone, Copy)]
pub(super) struct Context {
    pub line: Option<Line>,
    /// The array operation whose own kernels are being launched, or nothing.
    pub operation: &'static str,
}

shared_local! {
    pub(super) static CONTEXT: Cell<Context> = Cell::new(Context { line: None, operation: "" });
}

/// Gives the thread its earlier line and operation back when it is dropped.
#[must_use]
pub struct Scope(Context);

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        CONTEXT.set(self.0);
    }
}

/// Ascribes the thread's work to a line, if that is a user's.
pub fn at_line(line: Line) -> Scope {
    in_operation("", Some(line).filter(|&line| is_shown(line)))
}

/// Ascribes the thread's work to the caller's line, if that is a user's.
#[inline]
#[track_caller]
pub fn at_caller() -> Scope {
    at_line(Location::caller())
}

/// Ascribes the thread's work to a user's line, and to an operation unless it is part of one already.
pub fn in_operation(name: &'static str, line: Option<Line>) -> Scope {
    let outer = CONTEXT.get();
    let operation = if outer.operation.is_empty() { name } else { outer.operation };
    CONTEXT.set(Context { line: line.or(outer.line), operation });
    Scope(outer)
}

/// Where an array operation was recorded. Making one looks at no text, since every operation has one.
#[derive(Clone, Copy, Default)]
pub struct Site {
    caller: Option<Line>,
    around: Option<Line>,
}

impl Site {
    /// That of the caller.
    #[inline]
    #[track_caller]
    pub fn here() -> Self {
        Self { caller: Some(Location::caller()), around: CONTEXT.get().line }
    }

    /// The line that called the operation, if a user wrote it.
    pub fn own(self) -> Option<Line> {
        self.caller.filter(|&line| is_shown(line))
    }

    /// That, or else the user's line which led to it.
    pub fn line(self) -> Option<Line> {
        self.own().or(self.around)
    }
}

/// A notebook's cells are each put in a new `src/lib.rs` that the user never sees, so a line of that would mislead.
fn is_shown(line: Line) -> bool {
    is_users(line) && !(is_notebook() && Path::new(line.file()) == Path::new("src/lib.rs"))
}

/// Whether a line is neither in Warpline's libraries nor in Rust's, which calls the functions that are passed by name.
pub fn is_users(line: Line) -> bool {
    !is_library(line.file(), file!())
}

/// Warpline's crates lie side by side in a checkout, in a registry's folder and when vendored.
fn is_library(file: &str, this_file: &str) -> bool {
    const THIS_MODULE: usize = "/src/profile/line.rs".len();
    let is_separator = |character| matches!(character, '/' | '\\');
    let this_crate = &this_file[..this_file.len().saturating_sub(THIS_MODULE)];
    let beside = &this_crate[..this_crate.rfind(is_separator).map_or(0, |end| end + 1)];
    let Some(rest) = file.strip_prefix(beside).and_then(|rest| rest.strip_prefix("warpline-")) else {
        return file.ends_with("function.rs")
            && file.replace('\\', "/").ends_with("core/src/ops/function.rs");
    };
    let mut parts = rest.split(is_separator);
    parts.next() != Some("bench") && parts.next() == Some("src")
}

#[cfg(test)]
mod tests {
    use super::is_library;

    #[test]
    fn only_the_sources_of_the_crates_beside_this_one_are_ours() {
        assert!(file!().replace('\\', "/").ends_with("/src/profile/line.rs"));
        let checkout = "crates/warpline-runtime/src/profile/line.rs";
        assert!(is_library("crates/warpline-nn/src/layer.rs", checkout));
        assert!(is_library("/rustc/1a2b/library/core/src/ops/function.rs", checkout));
        for file in ["crates/warpline/examples/tour.rs", "crates/warpline-nn/tests/a.rs", "src/function.rs"] {
            assert!(!is_library(file, checkout), "{file}");
        }
        let registry = r"C:\cargo\index\warpline-runtime-0.1.0\src\profile\line.rs";
        assert!(is_library(r"C:\cargo\index\warpline-array-0.1.0\src\lib.rs", registry));
        assert!(!is_library(r"warpline-demo\src\main.rs", registry));
    }
}
