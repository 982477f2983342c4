//! Turns the record of a failed search for the driver into one error.

use std::path::Path;

use super::SETTING;
use super::machine::Machine;
use crate::loading::declare::Declaration;
use crate::loading::library::Defect;
use crate::loading::search::{Place, Rejection, Rejections, Search};
use crate::{Error, ErrorKind, Status, Version};

/// Why a library that loaded is not a usable driver.
pub(super) enum Refusal {
    Stub,
    TooOld(Version),
    Lacks(&'static Declaration),
    Failed(&'static str, Status),
    /// It reports something absurd.
    Claims(String),
}

const REINSTALL: &str = "reinstall the NVIDIA driver, and check that `nvidia-smi` works";

pub(super) fn no_gpu(path: &Path, version: Version) -> Error {
    let error = Error::new(ErrorKind::NoGpu, "the NVIDIA driver sees no GPU")
        .note("driver", format!("{}, for CUDA {version}", path.display()));
    match std::env::var_os("CUDA_VISIBLE_DEVICES") {
        Some(list) => error
            .note("why", format!("CUDA_VISIBLE_DEVICES is {list:?}, which names no GPU of this machine"))
            .note("help", "unset it, or list GPUs that `nvidia-smi -L` shows"),
        None => error.note("help", "check that `nvidia-smi` lists one; start a container with `--gpus all`"),
    }
}

pub(super) fn explain(search: &Search, rejections: &Rejections<Refusal>, machine: &Machine) -> Error {
    let chosen = match search.places.as_slice() {
        [Place::File(path)] => Some(path),
        _ => None,
    };
    // A stub says nothing about the machine, so it is the culprit only if the user chose it.
    let is_stub = |why: &Rejection<_>| matches!(why, Rejection::Stub | Rejection::Refused(Refusal::Stub));
    let culprit = rejections.iter().find(|(_, why)| chosen.is_some() || !is_stub(why));

    let (mut error, help) = match (culprit, chosen, &machine.gpu) {
        (Some((path, why)), ..) => {
            let headline = format!("the NVIDIA driver at {} cannot be used", path.display());
            let error = Error::new(ErrorKind::Unusable, headline).note("why", reason(why));
            (with_status(error, why, machine), remedy(why))
        }
        (None, Some(path), _) => (
            Error::new(ErrorKind::Unusable, format!("there is no NVIDIA driver at {}", path.display()))
                .note("why", "the file does not exist, or its folder cannot be read"),
            "give the full path of the driver's library".to_owned(),
        ),
        (None, None, Some(gpu)) => (
            Error::new(ErrorKind::Unusable, format!("there is an NVIDIA GPU ({gpu}), but no driver for it")),
            format!("install the NVIDIA driver, start the container with `--gpus all`, or set {SETTING}"),
        ),
        (None, None, None) if cfg!(target_os = "macos") => (
            Error::new(ErrorKind::NoDriver, "NVIDIA has no driver for macOS"),
            "use `Device::cpu()` or `Device::auto()`, which run the same kernels on the CPU".to_owned(),
        ),
        (None, None, None) => (
            Error::new(ErrorKind::NoDriver, "no NVIDIA driver was found"),
            format!("if this machine has an NVIDIA GPU, install its driver, or set {SETTING} to its library"),
        ),
    };
    if chosen.is_none() {
        error = error.note("tried", search.describe());
    }
    for (path, why) in rejections.iter().filter(|(path, _)| culprit.is_none_or(|(shown, _)| shown != path)) {
        error = error.note("skipped", format!("{}: {}", path.display(), reason(why)));
    }
    error.note("help", help)
}

fn with_status(error: Error, why: &Rejection<Refusal>, machine: &Machine) -> Error {
    let &Rejection::Refused(Refusal::Failed(_, status)) = why else { return error };
    let error = error.with_status(Some(status));
    match (status, &machine.kernel_module) {
        (Status::SYSTEM_DRIVER_MISMATCH | Status::COMPAT_NOT_SUPPORTED_ON_DEVICE, Some(release)) => {
            error.note("kernel module", release)
        }
        _ => error,
    }
}

fn reason(why: &Rejection<Refusal>) -> String {
    match why {
        Rejection::Stub | Rejection::Refused(Refusal::Stub) => Status::STUB_LIBRARY.cause().to_owned(),
        Rejection::Unloadable(defect) => defect.to_string(),
        Rejection::Refused(Refusal::TooOld(version)) => {
            format!("it supports CUDA {version}, and {} or newer is needed", Version::OLDEST_SUPPORTED)
        }
        Rejection::Refused(Refusal::Lacks(function)) => format!(
            "it has no {}, which every driver for CUDA {} or newer has",
            function.symbols.join(" or "),
            function.since
        ),
        Rejection::Refused(Refusal::Failed(call, status)) => {
            format!("{call} failed with {status}:\n{}", status.cause())
        }
        Rejection::Refused(Refusal::Claims(claim)) => format!("it reports {claim}, which cannot be right"),
    }
}

fn remedy(why: &Rejection<Refusal>) -> String {
    match why {
        Rejection::Stub | Rejection::Refused(Refusal::Stub) => {
            "use the library that comes with the NVIDIA driver, not the toolkit's"
        }
        Rejection::Unloadable(Defect::WrongArchitecture(_)) => {
            "install the driver's libraries for this program's architecture"
        }
        Rejection::Refused(Refusal::TooOld(_)) => "update the NVIDIA driver to release 384 or newer",
        Rejection::Refused(Refusal::Failed(_, status)) => status.remedy(),
        Rejection::Unloadable(_) | Rejection::Refused(Refusal::Lacks(_) | Refusal::Claims(_)) => REINSTALL,
    }
    .to_owned()
}
