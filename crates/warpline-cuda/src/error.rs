//! The crate's one error type: a headline, then labelled lines on why it happened and what to do.

use std::fmt;
use std::sync::Arc;

use crate::foreign::Cause;
use crate::loading::declare::Declaration;
use crate::{Status, Version};

/// The result of anything that depends on the driver or the machine.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The machine has no driver, and no sign of an NVIDIA GPU.
    NoDriver,
    /// The driver works, and has no GPU to offer.
    NoGpu,
    /// There is a GPU or a driver, and it cannot be used.
    Unusable,
    /// There are GPUs, but none with this number.
    NoSuchDevice,
    /// The driver or a library lacks a function that this one feature needs.
    MissingSymbol,
    /// A call failed; [`Error::status`] says how.
    Call,
    /// The driver refused to compile, link or load code; [`Error::log`] has its words.
    Compile,
    /// An earlier sticky error left the GPU unusable; [`Error::status`] is that error's.
    Poisoned,
    /// The process was forked after the driver had started.
    Forked,
    /// The driver reported success, with an answer that cannot be right.
    Nonsense,
    /// An argument cannot be given to the driver.
    InvalidArgument,
    /// A program, file or library of the CUDA toolkit was not found.
    NotInstalled,
    /// One of NVIDIA's libraries is there, but does not load or does not fit the driver or the others.
    Library,
    /// A program of the CUDA toolkit failed.
    Tool,
}

/// A failure that explains itself. It is cheap to clone, and `Debug` prints what `Display` does, so
/// that it reads well when `main` returns it.
#[derive(Clone)]
pub struct Error(Arc<Report>);

#[derive(Clone)]
struct Report {
    kind: ErrorKind,
    status: Option<Status>,
    cause: Option<Cause>,
    headline: String,
    notes: Vec<(&'static str, String)>,
    log: Option<String>,
}

/// How much of a compiler's log is displayed.
const LOG_LINES: usize = 6;
const LOG_COLUMNS: usize = 300;

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The driver's status behind the failure, if there is one.
    pub fn status(&self) -> Option<Status> {
        self.0.status
    }

    /// What a library's status means, if the failure is a library's.
    pub fn cause(&self) -> Option<Cause> {
        self.0.cause
    }

    /// The whole error log of the driver's compiler.
    pub fn log(&self) -> Option<&str> {
        self.0.log.as_deref()
    }

    /// The first line: what happened.
    pub fn headline(&self) -> &str {
        &self.0.headline
    }

    /// The lines after the first, each with its label, such as `why` or `help`.
    pub fn notes(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.0.notes.iter().map(|(label, text)| (*label, text.as_str()))
    }

    /// Whether the machine simply has no GPU to offer, so that using the CPU needs no warning.
    pub fn is_absence(&self) -> bool {
        matches!(self.kind(), ErrorKind::NoDriver | ErrorKind::NoGpu)
    }

    /// Whether freeing memory and trying again may help.
    pub fn is_out_of_memory(&self) -> bool {
        self.status() == Some(Status::OUT_OF_MEMORY)
    }

    /// Whether the GPU is lost to this process, through this failure or an earlier one.
    pub fn is_sticky(&self) -> bool {
        self.status().is_some_and(Status::is_sticky)
    }

    pub(crate) fn new(kind: ErrorKind, headline: impl Into<String>) -> Self {
        Self(Arc::new(Report {
            kind,
            status: None,
            cause: None,
            headline: headline.into(),
            notes: Vec::new(),
            log: None,
        }))
    }

    fn edit(mut self, change: impl FnOnce(&mut Report)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    pub(crate) fn note(self, label: &'static str, text: impl Into<String>) -> Self {
        self.edit(|report| report.notes.push((label, text.into())))
    }

    pub(crate) fn with_status(self, status: Option<Status>) -> Self {
        self.edit(|report| report.status = status)
    }

    pub(crate) fn with_cause(self, cause: Cause) -> Self {
        self.edit(|report| report.cause = Some(cause))
    }

    /// Adds a fact about a failed call, ahead of the cause. Other kinds, such as a fork, stay as they
    /// are: the particulars of the call have no bearing on them.
    pub(crate) fn detail(self, label: &'static str, text: impl FnOnce() -> String) -> Self {
        if !matches!(self.kind(), ErrorKind::Call | ErrorKind::Compile) {
            return self;
        }
        self.insert_detail(label, text())
    }

    fn insert_detail(self, label: &'static str, text: String) -> Self {
        self.edit(|report| {
            let cause = report.notes.iter().position(|&(label, _)| label == "why");
            report.notes.insert(cause.unwrap_or_default(), (label, text));
        })
    }

    /// Marks a failed call as the compiler's refusal, unless the code was not at fault.
    pub(crate) fn with_log(self, log: String) -> Self {
        if self.kind() != ErrorKind::Call || self.is_sticky() || self.is_out_of_memory() {
            return self;
        }
        let mut shown: Vec<_> = log
            .lines()
            .take(LOG_LINES)
            .map(|line| line.chars().take(LOG_COLUMNS).collect::<String>())
            .collect();
        match log.lines().count() - shown.len() {
            0 => {}
            more => shown.push(format!("(and {more} more)")),
        }
        let error = if shown.is_empty() { self } else { self.detail("log", || shown.join("\n")) };
        error.edit(|report| {
            report.kind = ErrorKind::Compile;
            report.log = Some(log);
        })
    }

    pub(crate) fn call(call: &str, status: Status) -> Self {
        let error = Self::new(ErrorKind::Call, format!("{call} failed with {status}"))
            .with_status(Some(status))
            .note("why", status.cause());
        status.advice().fold(error, |error, advice| error.note("help", advice))
    }

    pub(crate) fn poisoned(first: &Self) -> Self {
        let error = Self::new(ErrorKind::Poisoned, "the GPU cannot be used after an earlier error")
            .with_status(first.status())
            .note("first", first.headline());
        (first.0.notes.iter().filter(|(label, _)| *label != "help"))
            .fold(error, |error, (label, text)| error.note(label, text))
            .note("help", "fix the first error, and restart the process")
    }

    pub(crate) fn missing_symbol(function: &Declaration, found: Version) -> Self {
        let symbol = function.symbols.last().unwrap_or(&function.name);
        let since = function.since;
        let error = Self::new(ErrorKind::MissingSymbol, format!("the NVIDIA driver has no {symbol}"));
        if found < since {
            error
                .note("why", format!("it came with CUDA {since}, and this driver supports CUDA {found}"))
                .note("help", format!("update the driver to one for CUDA {since} or newer"))
        } else {
            error
                .note(
                    "why",
                    format!("it came with CUDA {since}, yet this driver for CUDA {found} leaves it out"),
                )
                .note("help", "do without this feature, or install a complete driver from NVIDIA")
        }
    }

    pub(crate) fn nonsense(call: &str, answer: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Nonsense, format!("{call} reported success, but gave {answer}"))
            .note("why", "no working driver does that: this one is damaged, or a layer in front of it is")
            .note("help", "check that `nvidia-smi` works, and reinstall the driver")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.headline())?;
        for (label, text) in self.notes() {
            let continuation = format!("\n{:width$}", "", width = label.len() + 4);
            write!(formatter, "\n  {label}: {}", text.replace('\n', &continuation))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {}
