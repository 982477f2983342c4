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
        cublasOperation_t = c_uint;
        cublasFillMode_t = c_uint;
        cublasDiagType_t = c_uint;
        cublasSideMode_t = c_uint;
    }
    structs {}
    constants {
        CUBLAS_OP_N: cublasOperation_t = 0;
        CUBLAS_OP_T: cublasOperation_t = 1;
        CUBLAS_OP_C: cublasOperation_t = 2;
        CUBLAS_FILL_MODE_LOWER: cublasFillMode_t = 0;
        CUBLAS_FILL_MODE_UPPER: cublasFillMode_t = 1;
        CUBLAS_DIAG_NON_UNIT: cublasDiagType_t = 0;
        CUBLAS_DIAG_UNIT: cublasDiagType_t = 1;
        CUBLAS_SIDE_RIGHT: cublasSideMode_t = 1;
    }
    functions {
        cublasCreate_v2(handle: *mut cublasHandle_t);
        cublasDestroy_v2(handle: cublasHandle_t);
        cublasSetStream_v2(handle: cublasHandle_t, stream: cudaStream_t);
    }
    families {
        trsv = cublasStrsv_v2 | cublasDtrsv_v2 | cublasCtrsv_v2 | cublasZtrsv_v2 (
            handle: cublasHandle_t, fill: cublasFillMode_t, operation: cublasOperation_t,
            diagonal: cublasDiagType_t, n: c_int, a: *const T, lda: c_int, x: *mut T, step: c_int,
        );
        trsm = cublasStrsm_v2 | cublasDtrsm_v2 | cublasCtrsm_v2 | cublasZtrsm_v2 (
            handle: cublasHandle_t, side: cublasSideMode_t, fill: cublasFillMode_t,
            operation: cublasOperation_t, diagonal: cublasDiagType_t, m: c_int, n: c_int,
            alpha: *const T, a: *const T, lda: c_int, b: *mut T, ldb: c_int,
        );
        trsm_batched = cublasStrsmBatched | cublasDtrsmBatched | cublasCtrsmBatched | cublasZtrsmBatched (
            handle: cublasHandle_t, side: cublasSideMode_t, fill: cublasFillMode_t,
            operation: cublasOperation_t, diagonal: cublasDiagType_t, m: c_int, n: c_int,
            alpha: *const T, a: *const *const T, lda: c_int, b: *const *mut T, ldb: c_int, count: c_int,
        );
        trmm = cublasStrmm_v2 | cublasDtrmm_v2 | cublasCtrmm_v2 | cublasZtrmm_v2 (
            handle: cublasHandle_t, side: cublasSideMode_t, fill: cublasFillMode_t,
            operation: cublasOperation_t, diagonal: cublasDiagType_t, m: c_int, n: c_int,
            alpha: *const T, a: *const T, lda: c_int, b: *const T, ldb: c_int, c: *mut T, ldc: c_int,
        );
        herk = cublasSsyrk_v2 | cublasDsyrk_v2 | cublasCherk_v2 | cublasZherk_v2 (
            handle: cublasHandle_t, fill: cublasFillMode_t, operation: cublasOperation_t, n: c_int, k: c_int,
            alpha: *const R, a: *const T, lda: c_int, beta: *const R, c: *mut T, ldc: c_int,
        );
    }
}
