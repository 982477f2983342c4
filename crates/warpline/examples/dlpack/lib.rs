//! A shared library through which Python runs a Warpline kernel on the tensors of PyTorch, CuPy, JAX or NumPy, with no
//! copy. `warpline_example.py` is its other half.
//!
//! ```sh
//! cargo build --release --example dlpack
//! python3 scripts/check_dlpack.py target/release/examples/libdlpack.so numpy torch
//! ```
//!
//! A function that can fail returns null, or a message for `example_free_message`.

mod any_array;
mod kernel;

use std::error::Error;
use std::ffi::{CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use warpline::dlpack::Tensor;
use warpline::dlpack::ffi::DLDevice;
use warpline::prelude::*;
use warpline::{ErrorKind, Stream, raw};

use crate::any_array::AnyArray;

/// What a Python `Array` points to.
pub struct Object {
    array: Mutex<AnyArray>,
    /// Where its work goes.
    stream: Stream,
}

impl Object {
    fn array(&self) -> MutexGuard<'_, AnyArray> {
        self.array.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs a function's body, and turns an error or a panic into a message.
fn report(body: impl FnOnce() -> Result<(), Box<dyn Error>>) -> *mut c_char {
    let message = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return std::ptr::null_mut(),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => panic.downcast().map_or("a panic in Rust".to_owned(), |message| *message),
    };
    CString::new(message).unwrap_or_default().into_raw()
}

/// The stream with the array API's number, in which 0 stands for `None`, and -1 is Warpline's own.
unsafe fn stream_of(device: &Device, number: isize) -> warpline::Result<Stream> {
    // SAFETY: Python's caller names a live stream.
    unsafe { Stream::from_dlpack(device, Some(number).filter(|&number| number != 0)) }
}

/// Gives the number that a producer's `__dlpack__` needs, for its tensor to be ready on a stream.
///
/// # Safety
///
/// `stream` must be live, if it is a handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn example_stream(device: &DLDevice, stream: isize, number: &mut isize) -> *mut c_char {
    report(|| {
        // SAFETY: the contract is the caller's.
        *number = unsafe { stream_of(&device.open()?, stream) }?.to_dlpack()?.unwrap_or(0);
        Ok(())
    })
}

/// Takes over a capsule's tensor, also if it fails.
///
/// # Safety
///
/// The tensor must be the caller's, and `stream` must outlive the array and all that are computed from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn example_import(
    tensor: *mut c_void,
    is_versioned: bool,
    stream: isize,
    object: &mut Option<Box<Object>>,
) -> *mut c_char {
    report(|| {
        // SAFETY: the contract is the caller's.
        let tensor = unsafe {
            if is_versioned {
                Tensor::from_raw(tensor.cast())
            } else {
                Tensor::from_raw_legacy(tensor.cast())
            }
        }?;
        // SAFETY: the contract is the caller's.
        let stream = unsafe { stream_of(&tensor.device()?, stream) }?;
        *object = Some(Box::new(Object { array: AnyArray::import(tensor, &stream)?.into(), stream }));
        Ok(())
    })
}

/// Gives a tensor for a capsule, which is ready on the consumer's stream. `is_refused` is set if the failure is that
/// DLPack cannot hand the array over, and not a kernel's panic or a lack of memory.
///
/// # Safety
///
/// `stream` must be live, if it is a handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn example_export(
    object: &Object,
    is_versioned: bool,
    stream: isize,
    tensor: &mut *mut c_void,
    is_refused: &mut bool,
) -> *mut c_char {
    report(|| {
        // SAFETY: the contract is the caller's.
        let stream = unsafe { stream_of(object.stream.device(), stream) }?;
        let exported = object.array().export(&stream).and_then(|exported| {
            Ok(if is_versioned { exported.into_raw().cast() } else { exported.into_raw_legacy()?.cast() })
        });
        *tensor = exported.inspect_err(|error| {
            *is_refused = matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidArgument);
        })?;
        Ok(())
    })
}

/// Runs the kernel in place.
#[unsafe(no_mangle)]
pub extern "C" fn example_relax(values: &Object, targets: &Object, steps: u32) -> *mut c_char {
    fn launch<T: Float>(values: &mut Array<T>, targets: &Array<T>, steps: u32) -> Result<(), Box<dyn Error>> {
        let (size, targets) = (values.dims::<2>(), targets.try_broadcast_to(values.shape())?);
        Ok(kernel::relax(values, &targets, steps).launch(size)?)
    }
    report(|| {
        let targets = targets.array().clone();
        values.stream.scope(|| match (&mut *values.array(), &targets) {
            (AnyArray::F16(values), AnyArray::F16(targets)) => launch(values, targets, steps),
            (AnyArray::BF16(values), AnyArray::BF16(targets)) => launch(values, targets, steps),
            (AnyArray::F32(values), AnyArray::F32(targets)) => launch(values, targets, steps),
            (AnyArray::F64(values), AnyArray::F64(targets)) => launch(values, targets, steps),
            _ => Err("`relax` takes two arrays of one type of float".into()),
        })
    })
}

/// Gives a new array of some rows.
#[unsafe(no_mangle)]
pub extern "C" fn example_take(
    table: &Object,
    rows: &Object,
    taken: &mut Option<Box<Object>>,
) -> *mut c_char {
    report(|| {
        let AnyArray::I64(rows) = rows.array().clone() else {
            return Err("`take` needs indices of `int64`".into());
        };
        let array = table.stream.scope(|| table.array().take(&rows))?.into();
        *taken = Some(Box::new(Object { array, stream: table.stream.clone() }));
        Ok(())
    })
}

/// Waits for a device's work and reports any panic in it, and then for the deleters that are due.
#[unsafe(no_mangle)]
pub extern "C" fn example_synchronize(device: &DLDevice) -> *mut c_char {
    report(|| {
        let device = device.open()?;
        Ok(device.synchronize().and(raw::finish_releases(&device))?)
    })
}

/// Gives the bytes that a device's arrays hold, and those that its pool keeps.
#[unsafe(no_mangle)]
pub extern "C" fn example_memory(device: &DLDevice, bytes: &mut [usize; 2]) -> *mut c_char {
    report(|| {
        let statistics = device.open()?.memory_statistics()?;
        *bytes = [statistics.live_bytes, statistics.cached_bytes];
        Ok(())
    })
}

/// Drops an array.
#[unsafe(no_mangle)]
pub extern "C" fn example_free(_object: Option<Box<Object>>) {}

/// # Safety
///
/// It must be a message that a function here has returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn example_free_message(message: *mut c_char) {
    // SAFETY: the contract is the caller's.
    drop(unsafe { CString::from_raw(message) });
}

type IsValid = unsafe extern "C" fn(*mut c_void, *const c_char) -> c_int;
type GetPointer = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

static CAPSULES: OnceLock<(IsValid, GetPointer)> = OnceLock::new();

/// Takes `PyCapsule_IsValid` and `PyCapsule_GetPointer`, so that this library need not link with Python. Gives the
/// destructor for capsules, which cannot be Python code: it may run during an exception, or as the interpreter ends.
#[unsafe(no_mangle)]
pub extern "C" fn example_destructor(
    is_valid: IsValid,
    get_pointer: GetPointer,
) -> unsafe extern "C" fn(*mut c_void) {
    unsafe extern "C" fn destroy(capsule: *mut c_void) {
        let Some((is_valid, get_pointer)) = CAPSULES.get() else { return };
        let (versioned, legacy) = (c"dltensor_versioned".as_ptr(), c"dltensor".as_ptr());
        // SAFETY: a consumer renames the capsule, so one that has its first name still owns its tensor.
        unsafe {
            if is_valid(capsule, versioned) != 0 {
                drop(Tensor::from_raw(get_pointer(capsule, versioned).cast()));
            } else if is_valid(capsule, legacy) != 0 {
                drop(Tensor::from_raw_legacy(get_pointer(capsule, legacy).cast()));
            }
        }
    }
    CAPSULES.get_or_init(|| (is_valid, get_pointer));
    destroy
}
