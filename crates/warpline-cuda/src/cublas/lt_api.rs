//! The part of `cublasLt.h` that Warpline uses.
#![allow(non_camel_case_types, non_snake_case)]

use crate::foreign::types::*;

crate::library! {
    CublasLt in ["cublasLt.h"] returns cublasStatus_t;
    statuses {
        CUBLAS_STATUS_NOT_INITIALIZED = 1 => NotStarted;
        CUBLAS_STATUS_ALLOC_FAILED = 3 => NoMemory;
        CUBLAS_STATUS_INVALID_VALUE = 7 => BadValue;
        CUBLAS_STATUS_ARCH_MISMATCH = 8 => WrongGpu;
        CUBLAS_STATUS_EXECUTION_FAILED = 13 => Execution;
        CUBLAS_STATUS_INTERNAL_ERROR = 14 => Internal;
        CUBLAS_STATUS_NOT_SUPPORTED = 15 => Unsupported;
    }
    types {
        cublasStatus_t = c_uint;
        cublasComputeType_t = c_uint;
        cublasLtHandle_t = *mut c_void;
        cublasLtMatmulDesc_t = *mut c_void;
        cublasLtMatrixLayout_t = *mut c_void;
        cublasLtMatmulPreference_t = *mut c_void;
        cublasLtMatmulDescAttributes_t = c_uint;
        cublasLtMatrixLayoutAttribute_t = c_uint;
        cublasLtMatmulPreferenceAttributes_t = c_uint;
    }
    structs {
        cublasLtMatmulAlgo_t { data: [u64; 8] }
        cublasLtMatmulHeuristicResult_t {
            algo: cublasLtMatmulAlgo_t,
            workspaceSize: usize,
            state: cublasStatus_t,
            wavesCount: f32,
            reserved: [c_int; 4],
        }
    }
    constants {
        CUBLAS_COMPUTE_32F: cublasComputeType_t = 68;
        CUBLAS_COMPUTE_64F: cublasComputeType_t = 70;
        CUBLAS_COMPUTE_32F_FAST_TF32: cublasComputeType_t = 77;
        CUBLASLT_MATMUL_DESC_TRANSA: cublasLtMatmulDescAttributes_t = 3;
        CUBLASLT_MATMUL_DESC_TRANSB: cublasLtMatmulDescAttributes_t = 4;
        CUBLASLT_MATMUL_DESC_EPILOGUE: cublasLtMatmulDescAttributes_t = 7;
        CUBLASLT_MATMUL_DESC_BIAS_POINTER: cublasLtMatmulDescAttributes_t = 8;
        CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: cublasLtMatrixLayoutAttribute_t = 5;
        CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: cublasLtMatrixLayoutAttribute_t = 6;
        CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: cublasLtMatmulPreferenceAttributes_t = 1;
        CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: cublasLtMatmulPreferenceAttributes_t = 3;
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: cublasLtMatmulPreferenceAttributes_t = 5;
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: cublasLtMatmulPreferenceAttributes_t = 6;
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: cublasLtMatmulPreferenceAttributes_t = 7;
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: cublasLtMatmulPreferenceAttributes_t = 8;
        CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE: u32 = 2;
        CUBLASLT_EPILOGUE_DEFAULT: u32 = 1;
        CUBLASLT_EPILOGUE_RELU: u32 = 2;
        CUBLASLT_EPILOGUE_BIAS: u32 = 4;
        CUBLASLT_EPILOGUE_RELU_BIAS: u32 = 6;
        CUBLASLT_EPILOGUE_GELU: u32 = 32;
        CUBLASLT_EPILOGUE_GELU_BIAS: u32 = 36;
    }
    functions {
        cublasLtCreate(handle: *mut cublasLtHandle_t);
        cublasLtDestroy(handle: cublasLtHandle_t);
        cublasLtMatmulDescCreate(
            operation: *mut cublasLtMatmulDesc_t, compute: cublasComputeType_t, scale: cudaDataType_t,
        );
        cublasLtMatmulDescDestroy(operation: cublasLtMatmulDesc_t);
        cublasLtMatmulDescSetAttribute(
            operation: cublasLtMatmulDesc_t, attribute: cublasLtMatmulDescAttributes_t,
            value: *const c_void, bytes: usize,
        );
        cublasLtMatrixLayoutCreate(
            layout: *mut cublasLtMatrixLayout_t, data: cudaDataType, rows: u64, columns: u64, leading: i64,
        );
        cublasLtMatrixLayoutDestroy(layout: cublasLtMatrixLayout_t);
        cublasLtMatrixLayoutSetAttribute(
            layout: cublasLtMatrixLayout_t, attribute: cublasLtMatrixLayoutAttribute_t,
            value: *const c_void, bytes: usize,
        );
        cublasLtMatmulPreferenceCreate(preference: *mut cublasLtMatmulPreference_t);
        cublasLtMatmulPreferenceDestroy(preference: cublasLtMatmulPreference_t);
        cublasLtMatmulPreferenceSetAttribute(
            preference: cublasLtMatmulPreference_t, attribute: cublasLtMatmulPreferenceAttributes_t,
            value: *const c_void, bytes: usize,
        );
        cublasLtMatmulAlgoGetHeuristic(
            handle: cublasLtHandle_t, operation: cublasLtMatmulDesc_t,
            a: cublasLtMatrixLayout_t, b: cublasLtMatrixLayout_t,
            c: cublasLtMatrixLayout_t, d: cublasLtMatrixLayout_t,
            preference: cublasLtMatmulPreference_t,
            wanted: c_int, results: *mut cublasLtMatmulHeuristicResult_t, found: *mut c_int,
        );
        cublasLtMatmul(
            handle: cublasLtHandle_t, operation: cublasLtMatmulDesc_t, alpha: *const c_void,
            a: *const c_void, a_layout: cublasLtMatrixLayout_t,
            b: *const c_void, b_layout: cublasLtMatrixLayout_t, beta: *const c_void,
            c: *const c_void, c_layout: cublasLtMatrixLayout_t,
            d: *mut c_void, d_layout: cublasLtMatrixLayout_t,
            algorithm: *const cublasLtMatmulAlgo_t,
            workspace: *mut c_void, workspace_bytes: usize, stream: cudaStream_t,
        );
    }
    families {}
}
