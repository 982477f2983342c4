//! The part of `cublas_v2.h` that Warpline uses.
#![allow(non_camel_case_types, non_snake_case)]

use crate::foreign::types::*;

crate::library! {
    Cublas in ["cublas_v2.h"] returns cublasStatus_t;
    statuses {
        CUBLAS_STATUS_NOT_INITIALIZED = 1 => NotStarted;
        CUBLAS_STATUS_ALLOC_FAILED = 3 => NoMemory;
        CUBLAS_STATUS_INVALID_VALUE = 7 => BadValue;
        CUBLAS_STATUS_ARCH_MISMATCH = 8 => WrongGpu;
        CUBLAS_STATUS_MAPPING_ERROR = 11 => Execution;
        CUBLAS_STATUS_EXECUTION_FAILED = 13 => Execution;
        CUBLAS_STATUS_INTERNAL_ERROR = 14 => Internal;
        CUBLAS_STATUS_NOT_SUPPORTED = 15 => Unsupported;
    }
    types {
        cublasHandle_t = *mut c_void;
    }
    structs {}
    constants {}
    functions {
        cublasCreate_v2(handle: *mut cublasHandle_t);
        cublasDestroy_v2(handle: cublasHandle_t);
        cublasSetStream_v2(handle: cublasHandle_t, stream: cudaStream_t);
    }
    families {}
}
