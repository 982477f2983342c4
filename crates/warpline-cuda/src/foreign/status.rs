//! Turns a library's status into an error that says why, and what to do.

use std::ffi::{c_char, c_int};

use super::Foreign;
use crate::{Error, ErrorKind, LibraryKind, Status};

/// What a library's status means. The libraries have different numbers for much the same few things.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It could not start.
    NotStarted,
    /// It could not allocate memory for itself.
    NoMemory,
    /// It refused an argument.
    BadValue,
    /// It has no code for the GPU.
    WrongGpu,
    /// One of its kernels did not start, or failed.
    Execution,
    /// A step inside it failed.
    Internal,
    /// It has no routine for these types, layouts or sizes.
    Unsupported,
    /// An entry on a diagonal is zero or missing.
    ZeroPivot,
    /// It cannot load a library that it needs.
    PartMissing,
}

impl Cause {
    fn why_and_help(self) -> [&'static str; 2] {
        const CHECK: &str = "free some of the GPU's memory; `warpline doctor` checks the libraries' versions";
        match self {
            Self::NotStarted => [
                "the library could not start: the GPU's memory is full, or it does not fit the driver",
                CHECK,
            ],
            Self::NoMemory => [
                "the library could not allocate memory for itself, even with the pool's cache released",
                "drop arrays that are no longer needed, or work in smaller pieces; the device still works",
            ],
            Self::BadValue => [
                "the library refused a size, a stride or a type",
                concat!(
                    "`warpline doctor` shows whether toolkits are mixed; if they are not, please report this as a bug in Warpline ",
                    env!("CARGO_PKG_VERSION")
                ),
            ],
            Self::WrongGpu => [
                "this build of the library has no code for this GPU, or the type needs a newer GPU",
                "install a build for a CUDA version that supports the GPU, or use a type that the GPU has",
            ],
            Self::Execution => [
                "one of the library's kernels did not start, or failed",
                "run with CUDA_LAUNCH_BLOCKING=1 to find the first fault",
            ],
            Self::Internal => ["a step inside the library failed, mostly for want of memory", CHECK],
            Self::Unsupported => [
                "the library has no routine for these types and sizes on this GPU",
                "work in smaller pieces, try another type, or update the library",
            ],
            Self::ZeroPivot => {
                ["an entry on the diagonal is zero or missing", "reorder or regularise the matrix"]
            }
            Self::PartMissing => [
                "the library cannot load a part of itself, or a library that it needs",
                "install the whole package for one CUDA version; `warpline doctor` shows what is found",
            ],
        }
    }
}

impl Foreign {
    #[cold]
    pub(super) fn failure(&self, function: &str, status: c_int) -> Error {
        let known = self.statuses.iter().find(|known| known.0 == status);
        let (name, cause) = known.map_or(("an unknown status", Cause::Internal), |known| (known.1, known.2));
        let [why, help] = cause.why_and_help();
        let error = Error::new(ErrorKind::Call, format!("{function} failed with {name} ({status})"))
            .with_status((cause == Cause::NoMemory).then_some(Status::OUT_OF_MEMORY))
            .with_cause(cause);
        let error = self.load().iter().fold(error, |error, library| error.note("in", library.to_string()));
        let error = self.last_words().into_iter().fold(error, |error, words| error.note("it says", words));
        error.note("why", why).note("help", help)
    }

    /// The library's own account of this thread's last failure, which only cuDNN keeps.
    fn last_words(&self) -> Option<String> {
        type Function = unsafe extern "system" fn(*mut c_char, usize);
        let library = self.load().ok().filter(|_| self.kind == LibraryKind::Cudnn)?;
        let mut message = [0u8; 512];
        // SAFETY: this is the signature in cuDNN's header, and the buffer has this size.
        unsafe {
            library.function::<Function>("cudnnGetLastErrorString").ok()?(
                message.as_mut_ptr().cast(),
                message.len(),
            );
        }
        Some(crate::api::text(&message).trim().to_owned()).filter(|words| !words.is_empty())
    }
}
