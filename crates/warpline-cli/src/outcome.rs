//! How a command ends, and how it reads and prints.

use std::fmt::Display;
use std::io::{self, Read, Write};

use warpline::{Error, ErrorKind};

/// The exit status. Of several, the greatest is the one to give.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Success = 0,
    /// In the PTX, the run or the installation.
    Fault = 1,
    /// Wrong usage, or a file that cannot be read or written.
    Usage = 2,
}

/// What stopped a command.
pub struct Failure {
    status: Status,
    message: String,
}

pub type Outcome<T = Status> = Result<T, Failure>;

impl Failure {
    pub fn new(status: Status, headline: impl Display, help: impl Display) -> Self {
        Self { status, message: format!("{headline}\n  help: {help}") }
    }

    pub fn usage(headline: impl Display, help: impl Display) -> Self {
        Self::new(Status::Usage, headline, help)
    }

    /// Puts a line before it.
    pub fn under(self, headline: impl Display) -> Self {
        Self { message: format!("{headline}\n{}", self.message), ..self }
    }

    /// Prints it, and gives its status.
    pub fn report(self) -> Status {
        complain(format_args!("error: {}", self.message));
        self.status
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let is_usage =
            matches!(error.kind(), ErrorKind::File | ErrorKind::InvalidArgument | ErrorKind::LaunchLimit);
        Self { status: if is_usage { Status::Usage } else { Status::Fault }, message: error.to_string() }
    }
}

/// Prints a result. A reader that has gone, as `head` does, is no failure.
pub fn say(text: impl Display) -> Outcome<()> {
    match io::stdout().write_all(format!("{text}\n").as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Failure::usage(
            format_args!("standard output cannot be written: {cause}"),
            "send it somewhere else",
        )),
        _ => Ok(()),
    }
}

/// Prints a finding or an error.
pub fn complain(text: impl Display) {
    // There is nowhere left to report that this failed.
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// All of standard input, which may have at most this many MiB.
pub fn read_input(mebibytes: u64) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    match io::stdin().take((mebibytes << 20) + 1).read_to_end(&mut bytes) {
        Ok(length) if length as u64 <= mebibytes << 20 => Ok(bytes),
        Ok(_) => Err(Failure::usage(
            format_args!("standard input is over the limit of {mebibytes} MiB"),
            "give a part of it",
        )),
        Err(cause) => Err(Failure::usage(
            format_args!("standard input cannot be read: {cause}"),
            "pipe a file's text into it",
        )),
    }
}

/// `1 error`, `2 errors`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
