//! The declarations of cuFFT.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

use warpline_cuda::foreign::types::*;

warpline_cuda::library! {
    Cufft in ["cufft.h"] returns cufftResult;
    statuses {
        CUFFT_INVALID_PLAN = 1 => BadValue;
        CUFFT_ALLOC_FAILED = 2 => NoMemory;
        CUFFT_INVALID_TYPE = 3 => BadValue;
        CUFFT_INVALID_VALUE = 4 => BadValue;
        CUFFT_INTERNAL_ERROR = 5 => Internal;
        CUFFT_EXEC_FAILED = 6 => Execution;
        CUFFT_SETUP_FAILED = 7 => NotStarted;
        CUFFT_INVALID_SIZE = 8 => Unsupported;
        CUFFT_UNALIGNED_DATA = 9 => BadValue;
        CUFFT_INVALID_DEVICE = 11 => WrongGpu;
        CUFFT_NO_WORKSPACE = 13 => BadValue;
        CUFFT_NOT_IMPLEMENTED = 14 => Unsupported;
        CUFFT_NOT_SUPPORTED = 16 => Unsupported;
        CUFFT_MISSING_DEPENDENCY = 17 => PartMissing in 13;
        CUFFT_NVRTC_FAILURE = 18 => PartMissing in 13;
        CUFFT_NVJITLINK_FAILURE = 19 => PartMissing in 13;
    }
    types {
        cufftHandle = c_int;
        cufftType = c_uint;
    }
    structs {}
    constants {
        CUFFT_FORWARD: c_int = -1;
        CUFFT_INVERSE: c_int = 1;
        CUFFT_R2C: cufftType = 0x2a;
        CUFFT_C2R: cufftType = 0x2c;
        CUFFT_C2C: cufftType = 0x29;
        CUFFT_D2Z: cufftType = 0x6a;
        CUFFT_Z2D: cufftType = 0x6c;
        CUFFT_Z2Z: cufftType = 0x69;
    }
    functions {
        cufftCreate(handle: *mut cufftHandle);
        cufftDestroy(plan: cufftHandle);
        cufftSetAutoAllocation(plan: cufftHandle, allocates: c_int);
        cufftMakePlanMany64(
            plan: cufftHandle, rank: c_int, lengths: *mut c_longlong,
            input_shape: *mut c_longlong, input_stride: c_longlong, input_distance: c_longlong,
            output_shape: *mut c_longlong, output_stride: c_longlong, output_distance: c_longlong,
            kind: cufftType, batch: c_longlong, work_bytes: *mut usize
        );
        cufftSetStream(plan: cufftHandle, stream: cudaStream_t);
        cufftSetWorkArea(plan: cufftHandle, area: *mut c_void);
        cufftExecC2C(plan: cufftHandle, input: *mut cuComplex, output: *mut cuComplex, direction: c_int);
        cufftExecR2C(plan: cufftHandle, input: *mut f32, output: *mut cuComplex);
        cufftExecC2R(plan: cufftHandle, input: *mut cuComplex, output: *mut f32);
        cufftExecZ2Z(plan: cufftHandle, input: *mut cuDoubleComplex, output: *mut cuDoubleComplex, direction: c_int);
        cufftExecD2Z(plan: cufftHandle, input: *mut f64, output: *mut cuDoubleComplex);
        cufftExecZ2D(plan: cufftHandle, input: *mut cuDoubleComplex, output: *mut f64);
    }
    families {}
}
