//! Arrays in other forms, on whichever device `WARPLINE_DEVICE` names. `ndarray` and `image` are the oracles.
//!
//! These are apart from the other tests of arrays so that those can be built without the two crates.

mod images;
mod ndarrays;
mod notebook;
mod pictures;

use warpline::{Device, ErrorKind, Result};
use warpline_runtime::backend::Options;

fn device() -> Device {
    Device::auto().unwrap()
}

/// A device like the chosen one, with a pool that no other test touches and that holds so many bytes.
fn device_with(bytes: usize) -> Device {
    let options = Options::from_environment().unwrap();
    let own = match device() {
        device if device.is_gpu() => options.cuda(0).unwrap(),
        device if device.is_sanitizer() => options.sanitizer(),
        _ => options.cpu(),
    };
    own.set_memory_limit(Some(bytes)).unwrap();
    own
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let error = result.map(drop).unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");
}
