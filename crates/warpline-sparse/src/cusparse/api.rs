//! The parts of `cusparse.h` that are used.
#![allow(non_camel_case_types, non_snake_case)]

use warpline_cuda::foreign::types::*;

warpline_cuda::library! {
    Cusparse in ["cusparse.h"] returns cusparseStatus_t;
    statuses {
        CUSPARSE_STATUS_NOT_INITIALIZED = 1 => NotStarted;
        CUSPARSE_STATUS_ALLOC_FAILED = 2 => NoMemory;
        CUSPARSE_STATUS_INVALID_VALUE = 3 => BadValue;
        CUSPARSE_STATUS_ARCH_MISMATCH = 4 => WrongGpu;
        CUSPARSE_STATUS_EXECUTION_FAILED = 6 => Execution;
        CUSPARSE_STATUS_INTERNAL_ERROR = 7 => Internal;
        CUSPARSE_STATUS_NOT_SUPPORTED = 10 => Unsupported;
        CUSPARSE_STATUS_INSUFFICIENT_RESOURCES = 11 => NoMemory;
    }
    types {
        cusparseHandle_t = *mut c_void;
        cusparseMatDescr_t = *mut c_void;
        cusparseSpMatDescr_t = *mut c_void;
        cusparseDnVecDescr_t = *mut c_void;
        cusparseDnMatDescr_t = *mut c_void;
        cusparseSpGEMMDescr_t = *mut c_void;
        cusparseConstSpMatDescr_t = *mut c_void;
        cusparseConstDnVecDescr_t = *mut c_void;
        cusparseConstDnMatDescr_t = *mut c_void;
        cusparseIndexType_t = c_uint;
        cusparseIndexBase_t = c_uint;
        cusparseOrder_t = c_uint;
        cusparseOperation_t = c_uint;
        cusparseSpMVAlg_t = c_uint;
        cusparseSpMMAlg_t = c_uint;
        cusparseSpGEMMAlg_t = c_uint;
    }
    structs {}
    constants {
        CUSPARSE_INDEX_32I: cusparseIndexType_t = 2;
        CUSPARSE_INDEX_BASE_ZERO: cusparseIndexBase_t = 0;
        CUSPARSE_ORDER_ROW: cusparseOrder_t = 2;
        CUSPARSE_OPERATION_NON_TRANSPOSE: cusparseOperation_t = 0;
        CUSPARSE_SPMV_ALG_DEFAULT: cusparseSpMVAlg_t = 0;
        CUSPARSE_SPMM_CSR_ALG2: cusparseSpMMAlg_t = 6;
        CUSPARSE_SPGEMM_DEFAULT: cusparseSpGEMMAlg_t = 0;
    }
    functions {
        cusparseCreate(handle: *mut cusparseHandle_t);
        cusparseDestroy(handle: cusparseHandle_t);
        cusparseSetStream(handle: cusparseHandle_t, stream: cudaStream_t);
        cusparseCreateMatDescr(descriptor: *mut cusparseMatDescr_t);
        cusparseDestroyMatDescr(descriptor: cusparseMatDescr_t);
        cusparseCreateCsr(
            matrix: *mut cusparseSpMatDescr_t, rows: i64, columns: i64, entries: i64, offsets: *mut c_void,
            indices: *mut c_void, values: *mut c_void, offset_type: cusparseIndexType_t,
            index_type: cusparseIndexType_t, base: cusparseIndexBase_t, value_type: cudaDataType,
        );
        cusparseCsrSetPointers(
            matrix: cusparseSpMatDescr_t, offsets: *mut c_void, indices: *mut c_void, values: *mut c_void,
        );
        cusparseSpMatGetSize(matrix: cusparseConstSpMatDescr_t, rows: *mut i64, columns: *mut i64, entries: *mut i64);
        cusparseDestroySpMat(matrix: cusparseConstSpMatDescr_t);
        cusparseCreateDnVec(vector: *mut cusparseDnVecDescr_t, len: i64, values: *mut c_void, value_type: cudaDataType);
        cusparseDestroyDnVec(vector: cusparseConstDnVecDescr_t);
        cusparseCreateDnMat(
            matrix: *mut cusparseDnMatDescr_t, rows: i64, columns: i64, stride: i64, values: *mut c_void,
            value_type: cudaDataType, order: cusparseOrder_t,
        );
        cusparseDestroyDnMat(matrix: cusparseConstDnMatDescr_t);
        cusparseSpMV_bufferSize(
            handle: cusparseHandle_t, operation: cusparseOperation_t, alpha: *const c_void,
            a: cusparseConstSpMatDescr_t, x: cusparseConstDnVecDescr_t, beta: *const c_void,
            y: cusparseDnVecDescr_t, compute_type: cudaDataType, algorithm: cusparseSpMVAlg_t, bytes: *mut usize,
        );
        cusparseSpMV(
            handle: cusparseHandle_t, operation: cusparseOperation_t, alpha: *const c_void,
            a: cusparseConstSpMatDescr_t, x: cusparseConstDnVecDescr_t, beta: *const c_void,
            y: cusparseDnVecDescr_t, compute_type: cudaDataType, algorithm: cusparseSpMVAlg_t, work: *mut c_void,
        );
        cusparseSpMM_bufferSize(
            handle: cusparseHandle_t, on_a: cusparseOperation_t, on_b: cusparseOperation_t, alpha: *const c_void,
            a: cusparseConstSpMatDescr_t, b: cusparseConstDnMatDescr_t, beta: *const c_void,
            c: cusparseDnMatDescr_t, compute_type: cudaDataType, algorithm: cusparseSpMMAlg_t, bytes: *mut usize,
        );
        cusparseSpMM(
            handle: cusparseHandle_t, on_a: cusparseOperation_t, on_b: cusparseOperation_t, alpha: *const c_void,
            a: cusparseConstSpMatDescr_t, b: cusparseConstDnMatDescr_t, beta: *const c_void,
            c: cusparseDnMatDescr_t, compute_type: cudaDataType, algorithm: cusparseSpMMAlg_t, work: *mut c_void,
        );
        cusparseSpGEMM_createDescr(state: *mut cusparseSpGEMMDescr_t);
        cusparseSpGEMM_destroyDescr(state: cusparseSpGEMMDescr_t);
        cusparseSpGEMM_workEstimation(
            handle: cusparseHandle_t, on_a: cusparseOperation_t, on_b: cusparseOperation_t, alpha: *const c_void,
            a: cusparseConstSpMatDescr_t, b: cusparseConstSpMatDescr_t, beta: *const c_void,
            c: cusparseSpMatDescr_t, compute_type: cudaDataType, algorithm: cusparseSpGEMMAlg_t,
            state: cusparseSpGEMMDescr_t, bytes: *mut usize, work: *mut c_void,
        );
        cusparseSpGEMM_compute(
            handle: cusparseHandle_t, on_a: cusparseOperation_t, on_b: cusparseOperation_t, alpha: *const c_void,
            a: cusparseConstSpMatDescr_t, b: cusparseConstSpMatDescr_t, beta: *const c_void,
            c: cusparseSpMatDescr_t, compute_type: cudaDataType, algorithm: cusparseSpGEMMAlg_t,
            state: cusparseSpGEMMDescr_t, bytes: *mut usize, work: *mut c_void,
        );
        cusparseSpGEMM_copy(
            handle: cusparseHandle_t, on_a: cusparseOperation_t, on_b: cusparseOperation_t, alpha: *const c_void,
            a: cusparseConstSpMatDescr_t, b: cusparseConstSpMatDescr_t, beta: *const c_void,
            c: cusparseSpMatDescr_t, compute_type: cudaDataType, algorithm: cusparseSpGEMMAlg_t,
            state: cusparseSpGEMMDescr_t,
        );
    }
    families {}
}
