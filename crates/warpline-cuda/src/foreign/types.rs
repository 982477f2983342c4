//! The C types that the libraries' headers have in common.
#![allow(non_camel_case_types, missing_docs)]

pub use std::ffi::{c_char, c_int, c_longlong, c_uint, c_ulonglong, c_void};

use crate::loading::declare::constants;

pub type cudaStream_t = *mut c_void;
pub type cudaDataType = c_uint;
pub type cudaDataType_t = cudaDataType;

/// Behind a pointer in a family of functions, the member's type of number.
pub type T = c_void;
/// Likewise, the type of that number's real part.
pub type R = c_void;
/// Only ever behind a pointer.
pub type cuComplex = c_void;
/// Only ever behind a pointer.
pub type cuDoubleComplex = c_void;

constants! {
    pub const CUDA_R_32F: cudaDataType = 0;
    pub const CUDA_R_64F: cudaDataType = 1;
    pub const CUDA_R_16F: cudaDataType = 2;
    pub const CUDA_C_32F: cudaDataType = 4;
    pub const CUDA_C_64F: cudaDataType = 5;
    pub const CUDA_R_16BF: cudaDataType = 14;
}

#[cfg(test)]
mod headers {
    use super::*;

    #[test]
    #[ignore = "needs NVIDIA's headers: set WARPLINE_TEST_CUDA_HEADERS"]
    fn declarations_match() {
        let mut check = warpline_mock::Declarations::new(&["cuda_runtime_api.h", "library_types.h"], "int");
        check.layout("cudaStream_t", size_of::<cudaStream_t>(), align_of::<cudaStream_t>());
        check.layout("cudaDataType", size_of::<cudaDataType>(), align_of::<cudaDataType>());
        CONSTANTS.iter().for_each(|&(name, value)| check.constant(name, value.into()));
        check.run();
    }
}
