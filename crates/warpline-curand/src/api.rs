//! The declarations of cuRAND.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

use warpline_cuda::foreign::types::*;

warpline_cuda::library! {
    Curand in ["curand.h"] returns curandStatus_t;
    statuses {
        CURAND_STATUS_VERSION_MISMATCH = 100 => NotStarted;
        CURAND_STATUS_NOT_INITIALIZED = 101 => NotStarted;
        CURAND_STATUS_ALLOCATION_FAILED = 102 => NoMemory;
        CURAND_STATUS_TYPE_ERROR = 103 => BadValue;
        CURAND_STATUS_OUT_OF_RANGE = 104 => BadValue;
        CURAND_STATUS_LENGTH_NOT_MULTIPLE = 105 => BadValue;
        CURAND_STATUS_DOUBLE_PRECISION_REQUIRED = 106 => WrongGpu;
        CURAND_STATUS_LAUNCH_FAILURE = 201 => Execution;
        CURAND_STATUS_PREEXISTING_FAILURE = 202 => Execution;
        CURAND_STATUS_INITIALIZATION_FAILED = 203 => NotStarted;
        CURAND_STATUS_ARCH_MISMATCH = 204 => WrongGpu;
        CURAND_STATUS_INTERNAL_ERROR = 999 => Internal;
    }
    types {
        curandGenerator_t = *mut c_void;
        curandRngType_t = c_uint;
        curandOrdering_t = c_uint;
    }
    structs {}
    constants {
        CURAND_RNG_PSEUDO_XORWOW: curandRngType_t = 101;
        CURAND_RNG_PSEUDO_MRG32K3A: curandRngType_t = 121;
        CURAND_RNG_PSEUDO_MTGP32: curandRngType_t = 141;
        CURAND_RNG_PSEUDO_MT19937: curandRngType_t = 142;
        CURAND_RNG_PSEUDO_PHILOX4_32_10: curandRngType_t = 161;
        CURAND_RNG_QUASI_SOBOL32: curandRngType_t = 201;
        CURAND_RNG_QUASI_SCRAMBLED_SOBOL32: curandRngType_t = 202;
        CURAND_RNG_QUASI_SOBOL64: curandRngType_t = 203;
        CURAND_RNG_QUASI_SCRAMBLED_SOBOL64: curandRngType_t = 204;
        CURAND_ORDERING_PSEUDO_DEFAULT: curandOrdering_t = 101;
        CURAND_ORDERING_PSEUDO_SEEDED: curandOrdering_t = 102;
        CURAND_ORDERING_PSEUDO_LEGACY: curandOrdering_t = 103;
        CURAND_ORDERING_PSEUDO_DYNAMIC: curandOrdering_t = 104;
    }
    functions {
        curandCreateGenerator(generator: *mut curandGenerator_t, kind: curandRngType_t);
        curandCreateGeneratorHost(generator: *mut curandGenerator_t, kind: curandRngType_t);
        curandDestroyGenerator(generator: curandGenerator_t);
        curandSetStream(generator: curandGenerator_t, stream: cudaStream_t);
        curandSetPseudoRandomGeneratorSeed(generator: curandGenerator_t, seed: c_ulonglong);
        curandSetGeneratorOffset(generator: curandGenerator_t, offset: c_ulonglong);
        curandSetGeneratorOrdering(generator: curandGenerator_t, ordering: curandOrdering_t);
        curandSetQuasiRandomGeneratorDimensions(generator: curandGenerator_t, dimensions: c_uint);
        curandGenerate(generator: curandGenerator_t, output: *mut c_uint, len: usize);
        curandGenerateLongLong(generator: curandGenerator_t, output: *mut c_ulonglong, len: usize);
        curandGenerateUniform(generator: curandGenerator_t, output: *mut f32, len: usize);
        curandGenerateUniformDouble(generator: curandGenerator_t, output: *mut f64, len: usize);
        curandGenerateNormal(generator: curandGenerator_t, output: *mut f32, len: usize, mean: f32, deviation: f32);
        curandGenerateNormalDouble(generator: curandGenerator_t, output: *mut f64, len: usize, mean: f64, deviation: f64);
        curandGenerateLogNormal(generator: curandGenerator_t, output: *mut f32, len: usize, mean: f32, deviation: f32);
        curandGenerateLogNormalDouble(
            generator: curandGenerator_t, output: *mut f64, len: usize, mean: f64, deviation: f64
        );
        curandGeneratePoisson(generator: curandGenerator_t, output: *mut c_uint, len: usize, rate: f64);
    }
    families {}
}
