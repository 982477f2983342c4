//! The runtime's tests. `any_device` has those that run alike on the CPU and on a GPU.

// The macros' output names `::warpline`.
extern crate self as warpline;

mod any_device;
mod environment;
mod findings;
mod kernels;
mod mock;
mod reflection;
mod tensor;

use warpline_runtime::backend::Options;
use warpline_runtime::{__private, Error, ErrorKind, Result};

/// The error, after checking its kind and that its text has each of these parts.
#[track_caller]
fn fails<T>(result: Result<T>, kind: ErrorKind, parts: &[&str]) -> Error {
    let Err(error) = result else { panic!("there was no error with {parts:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "{part:?} is not in:\n{error}");
    }
    error
}

mod cpu {
    crate::any_device::scenarios!(crate::Options::default().cpu());
}

mod sanitizer {
    crate::any_device::scenarios!(crate::Options::default().sanitizer());
}

mod sanitizer_through_ptx {
    crate::any_device::scenarios!(crate::Options { sanitizer_ptx: true, ..Default::default() }.sanitizer());
}

mod gpu {
    crate::any_device::scenarios!(crate::Options::default().cuda(0).unwrap(), ignore = "needs a GPU");
}
