//! cuBLAS and cuBLASLt: products of dense matrices.

mod api;

use std::ffi::c_void;
use std::ptr::null_mut;

use crate::foreign::Handle;
use crate::{Result, Stream};

/// cuBLAS's state for one stream.
pub struct Cublas(api::cublasHandle_t);

// SAFETY: any thread may use a handle, one at a time.
unsafe impl Send for Cublas {}

impl Cublas {
    /// The `cublasHandle_t`.
    pub fn raw(&self) -> *mut c_void {
        self.0
    }
}

impl Handle for Cublas {
    fn create(stream: &Stream) -> Result<Self> {
        let mut raw = null_mut();
        // SAFETY: the output is valid, and the stream outlives its handles.
        unsafe {
            api::cublasCreate_v2(&mut raw)?;
            let handle = Self(raw);
            api::cublasSetStream_v2(raw, stream.raw()).map(|()| handle)
        }
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: this is the handle's last use.
        let _ = unsafe { api::cublasDestroy_v2(self.0) };
    }
}
