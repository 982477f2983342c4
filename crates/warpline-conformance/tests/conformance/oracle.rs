//! Runs device functions on the device and on the host, where rustc compiled them, and compares.

use std::fmt::Debug;

use warpline::prelude::*;
use warpline::{DeviceFn, Error, ErrorKind, Result};

/// How many inputs each function gets. They count from 0, so the lanes of a warp diverge.
pub const INPUTS: u32 = 70;

/// The value, or a panic with the error as a user would see it.
#[track_caller]
pub fn ok<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

pub fn device() -> Device {
    ok(Device::auto())
}

pub fn upload<T: Element>(values: &[T]) -> Array<T> {
    ok(Array::from_slice(values, [values.len()], &device()))
}

#[track_caller]
pub fn download<T: Element>(array: &Array<T>) -> Vec<T> {
    ok(array.to_vec())
}

#[kernel]
fn tabulate<T: Element>(function: impl Fn(u32) -> T, out: &mut [T]) {
    let i = grid::index();
    if i < out.len() {
        out[i] = function(i as u32);
    }
}

#[track_caller]
pub fn compare<T: Element + PartialEq + Debug>(on_device: DeviceFn<(u32,), T>, on_host: impl Fn(u32) -> T) {
    let expected: Vec<T> = (0..INPUTS).map(on_host).collect();
    // Rotated, so that a kernel which writes nothing fails.
    let mut out = upload(&[&expected[1..], &expected[..1]].concat());
    assert!(expected.iter().any(|value| *value != expected[0]), "the result must depend on the input");
    ok(tabulate(on_device, &mut out).launch(INPUTS as usize));
    for (input, (found, expected)) in download(&out).iter().zip(&expected).enumerate() {
        assert_eq!(found, expected, "the device (left) and the host (right) differ for {input}");
    }
}

/// A test for each of these `#[device] fn(u32) -> impl Element`.
macro_rules! agree {
    ($($name:ident),* $(,)?) => {
        mod agrees {$(
            #[test]
            fn $name() {
                crate::oracle::compare(warpline::device_fn!(|n: u32| super::$name(n)), super::$name);
            }
        )*}
    };
}

/// The error of a launch or of the wait for it, after checking its kind and that its text has these parts.
#[track_caller]
pub fn fails(launched: Result<()>, kind: ErrorKind, parts: &[&str]) -> Error {
    let Err(error) = launched.and_then(|()| device().synchronize()) else {
        panic!("there was no error with {parts:?}")
    };
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "{part:?} is not in:\n{error}");
    }
    error
}
