//! The one error type: a headline, then labelled lines on where, why and what to do.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use warpline_cuda as cuda;

use crate::Panic;

/// The result of anything that depends on a device, the machine or a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A thread of a kernel panicked; [`Error::panic`] has the details. The device goes on working.
    Panic,
    /// The sanitizer found a fault in a kernel, or PTX on the CPU made an invalid access. The device goes
    /// on working.
    Fault,
    /// There is not enough memory, even with the cache released. The device goes on working.
    OutOfMemory,
    /// Shapes do not fit together, or do not suit the operation.
    Shape,
    /// An argument or an environment variable has a value that cannot be used.
    InvalidArgument,
    /// A matrix is singular, not positive definite or not finite, or an iteration did not converge. The
    /// device goes on working.
    Numerical,
    /// A derivative goes through an operation that has none, or disagrees with finite differences.
    Derivative,
    /// A launch asks for more than the device or the kernel allows.
    LaunchLimit,
    /// The device, the driver or the kernel language lacks a feature.
    Unsupported,
    /// The call does not go with the capture of a [`Graph`](crate::Graph), or has to wait for its launch.
    Capture,
    /// The device does not exist, or cannot be opened.
    Unavailable,
    /// This process cannot use the GPU any more: a fault has stopped it, or the process is a fork.
    DeviceLost,
    /// PTX that Warpline did not write has an error, or the driver refused it.
    Compile,
    /// A file cannot be read, is of the wrong kind, or is truncated or damaged.
    File,
    /// A call to the driver, or to one of NVIDIA's libraries, failed.
    Driver,
    /// A program or a library of the CUDA toolkit is missing, or a program failed.
    Tool,
    /// Another rank of a group has failed, is gone or disagrees with this one, or the ranks cannot reach each other.
    Distributed,
    /// A bug in Warpline.
    Internal,
    /// The program's own, from [`Error::other`].
    Other,
}

/// A failure that says what happened, where, why, and what to do.
///
/// It is cheap to clone. `Debug` prints what `Display` does, so it reads well when `main` returns it.
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    headline: String,
    notes: Vec<(&'static str, String)>,
    panic: Option<Panic>,
    /// The program's own error, whose text is in the message.
    inner: Option<Arc<Foreign>>,
}

type Foreign = dyn std::error::Error + Send + Sync;

/// An error with a headline and labelled notes, such as `why` and `help`. An internal one also gets the
/// version, and a request to report it.
pub fn error(kind: ErrorKind, headline: impl Into<String>, notes: &[(&'static str, &str)]) -> Error {
    let error =
        notes.iter().fold(Error::new(kind, headline), |error, &(label, text)| error.note(label, text));
    if kind == ErrorKind::Internal { error.into_bug() } else { error }
}

/// The same error, from which [`Error::downcast_ref`] gives the program's own that caused it.
pub fn caused_by(mut error: Error, cause: Box<dyn std::error::Error + Send + Sync>) -> Error {
    Arc::make_mut(&mut error.0).inner = match cause.downcast::<Error>() {
        Ok(own) => own.0.inner.clone(),
        Err(foreign) => Some(foreign.into()),
    };
    error
}

/// The error for a file that the user named, and that could not be saved.
pub fn unwritable(path: &Path, cause: &io::Error) -> Error {
    Error::new(ErrorKind::File, format!("{} cannot be written: {cause}", path.display()))
        .note("help", warpline_npy::remedy(cause))
}

/// The driver's error, or that of one of NVIDIA's libraries, in our type.
pub fn from_cuda(error: cuda::Error) -> Error {
    Error::driver(error)
}

impl Error {
    /// The program's own message or error, for a callback or an `Operation` to return.
    ///
    /// ```
    /// # use warpline_runtime as warpline;
    /// use std::num::ParseIntError;
    ///
    /// use warpline::{Error, ErrorKind};
    ///
    /// let error = "ten".parse::<u32>().map_err(Error::other).unwrap_err();
    /// assert_eq!((error.kind(), error.to_string()), (ErrorKind::Other, "invalid digit found in string".into()));
    /// assert!(error.downcast_ref::<ParseIntError>().is_some());
    /// assert_eq!(Error::other("the loss has stalled").to_string(), "the loss has stalled");
    /// ```
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::around(ErrorKind::Other, error.into())
    }

    fn around(kind: ErrorKind, inner: Box<Foreign>) -> Self {
        let mut error = Self::new(kind, inner.to_string());
        Arc::make_mut(&mut error.0).inner = Some(inner.into());
        error
    }

    /// The error that the program gave to [`other`](Self::other), converted with `?` or returned to a loader, if it is an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.inner.as_ref()?.downcast_ref()
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message, place and thread of a kernel's panic, if the kind is [`ErrorKind::Panic`].
    pub fn panic(&self) -> Option<&Panic> {
        self.0.panic.as_ref()
    }

    pub(crate) fn new(kind: ErrorKind, headline: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            headline: headline.into(),
            notes: Vec::new(),
            panic: None,
            inner: None,
        }))
    }

    /// Adds a line. Advice stays last.
    pub(crate) fn note(self, label: &'static str, text: impl Into<String>) -> Self {
        self.insert_note(label, text.into())
    }

    fn insert_note(mut self, label: &'static str, text: String) -> Self {
        let notes = &mut Arc::make_mut(&mut self.0).notes;
        let advice = notes.iter().position(|&(other, _)| other == "help" && label != "help");
        notes.insert(advice.unwrap_or(notes.len()), (label, text));
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        Arc::make_mut(&mut self.0).kind = kind;
        self
    }

    pub(crate) fn into_bug(self) -> Self {
        let version = crate::VERSION;
        let help = format!(
            "this is a bug in Warpline {version}: please report it, with this message and any saved file"
        );
        self.with_kind(ErrorKind::Internal).note("help", help)
    }

    pub(crate) fn with_panic(mut self, panic: Panic) -> Self {
        Arc::make_mut(&mut self.0).panic = Some(panic);
        self
    }

    /// The driver's error in our type. A `From` would make the driver's crate part of the public API.
    #[cold]
    pub(crate) fn driver(error: cuda::Error) -> Self {
        use cuda::ErrorKind as Theirs;
        let kind = match error.kind() {
            _ if error.is_sticky() => ErrorKind::DeviceLost,
            _ if error.is_out_of_memory() => ErrorKind::OutOfMemory,
            Theirs::Poisoned | Theirs::Forked => ErrorKind::DeviceLost,
            Theirs::NoDriver | Theirs::NoGpu | Theirs::Unusable | Theirs::NoSuchDevice | Theirs::Library => {
                ErrorKind::Unavailable
            }
            Theirs::MissingSymbol => ErrorKind::Unsupported,
            Theirs::Compile => ErrorKind::Compile,
            Theirs::InvalidArgument => ErrorKind::InvalidArgument,
            Theirs::NotInstalled | Theirs::Tool => ErrorKind::Tool,
            _ => ErrorKind::Driver,
        };
        let notes = error.notes().map(|(label, text)| (label, text.to_owned())).collect();
        Self(Arc::new(Details {
            kind,
            headline: error.headline().to_owned(),
            notes,
            panic: None,
            inner: None,
        }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.headline)?;
        self.0.notes.iter().try_for_each(|(label, text)| {
            let margin = format!("\n{}", " ".repeat(label.len() + 4));
            write!(formatter, "\n  {label}: {}", text.replace('\n', &margin))
        })
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.inner.as_ref()?.source()
    }
}

/// So `?` works on the program's own input and output. The kind is [`ErrorKind::File`].
///
/// ```
/// # use warpline_runtime as warpline;
/// fn settings() -> warpline::Result<String> {
///     Ok(std::fs::read_to_string("no such file")?)
/// }
///
/// let error = settings().unwrap_err();
/// assert_eq!(error.kind(), warpline::ErrorKind::File);
/// assert_eq!(error.downcast_ref::<std::io::Error>().unwrap().kind(), std::io::ErrorKind::NotFound);
/// ```
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::around(ErrorKind::File, error.into())
    }
}

// An error is never changed once it can be seen, and these keep a `Result` fit for `catch_unwind`.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}
