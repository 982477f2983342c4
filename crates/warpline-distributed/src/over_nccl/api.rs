//! The declarations of NCCL, from version 2.14 on.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

use warpline_cuda::foreign::types::*;

warpline_cuda::library! {
    Nccl in ["nccl.h"] returns ncclResult_t;
    statuses {
        ncclUnhandledCudaError = 1 => Execution;
        ncclSystemError = 2 => Internal;
        ncclInternalError = 3 => Internal;
        ncclInvalidArgument = 4 => BadValue;
        ncclInvalidUsage = 5 => BadValue;
        ncclRemoteError = 6 => Internal;
        ncclInProgress = 7 => NotStarted;
    }
    types {
        ncclComm_t = *mut c_void;
        ncclResult_t = c_int;
        ncclDataType_t = c_uint;
        ncclRedOp_t = c_uint;
    }
    structs {
        ncclUniqueId { internal: [c_char; 128] }
    }
    constants {
        ncclUint8: ncclDataType_t = 1;
        ncclInt32: ncclDataType_t = 2;
        ncclInt64: ncclDataType_t = 4;
        ncclFloat16: ncclDataType_t = 6;
        ncclFloat32: ncclDataType_t = 7;
        ncclFloat64: ncclDataType_t = 8;
        ncclSum: ncclRedOp_t = 0;
        ncclProd: ncclRedOp_t = 1;
        ncclMax: ncclRedOp_t = 2;
        ncclMin: ncclRedOp_t = 3;
        ncclAvg: ncclRedOp_t = 4;
        ncclBfloat16: ncclDataType_t = 9;
        NCCL_CONFIG_UNDEF_INT: c_int = c_int::MIN;
    }
    functions {
        ncclGetUniqueId(id: *mut ncclUniqueId);
        ncclCommInitRankConfig(comm: *mut ncclComm_t, size: c_int, id: ncclUniqueId, rank: c_int, config: *mut ncclConfig_t);
        ncclCommGetAsyncError(comm: ncclComm_t, status: *mut ncclResult_t);
        ncclCommFinalize(comm: ncclComm_t);
        ncclCommDestroy(comm: ncclComm_t);
        ncclCommAbort(comm: ncclComm_t);
        ncclGroupStart();
        ncclGroupEnd();
        ncclAllReduce(
            from: *const c_void, to: *mut c_void, count: usize, number: ncclDataType_t, how: ncclRedOp_t,
            comm: ncclComm_t, stream: cudaStream_t
        );
        ncclReduceScatter(
            from: *const c_void, to: *mut c_void, count: usize, number: ncclDataType_t, how: ncclRedOp_t,
            comm: ncclComm_t, stream: cudaStream_t
        );
        ncclAllGather(
            from: *const c_void, to: *mut c_void, count: usize, number: ncclDataType_t, comm: ncclComm_t,
            stream: cudaStream_t
        );
        ncclBroadcast(
            from: *const c_void, to: *mut c_void, count: usize, number: ncclDataType_t, root: c_int,
            comm: ncclComm_t, stream: cudaStream_t
        );
        ncclSend(from: *const c_void, count: usize, number: ncclDataType_t, rank: c_int, comm: ncclComm_t, stream: cudaStream_t);
        ncclRecv(to: *mut c_void, count: usize, number: ncclDataType_t, rank: c_int, comm: ncclComm_t, stream: cudaStream_t);
    }
    families {}
}

/// The settings as of NCCL 2.17. Later versions have more, and tell this form by its size and version.
#[repr(C)]
pub struct ncclConfig_t {
    size: usize,
    magic: c_uint,
    version: c_uint,
    blocking: c_int,
    cgaClusterSize: c_int,
    minCTAs: c_int,
    maxCTAs: c_int,
    netName: *const c_char,
}

impl ncclConfig_t {
    /// Only a communicator whose calls never block may be aborted while one is in progress.
    pub const NOT_BLOCKING: Self = Self {
        size: size_of::<Self>(),
        magic: 0xcafe_beef,
        version: 21700,
        blocking: 0,
        cgaClusterSize: NCCL_CONFIG_UNDEF_INT,
        minCTAs: NCCL_CONFIG_UNDEF_INT,
        maxCTAs: NCCL_CONFIG_UNDEF_INT,
        netName: std::ptr::null(),
    };
}

/// NCCL's own account of its last failure, which is its only function that gives no status.
pub fn last_words() -> Option<String> {
    type Function = unsafe extern "system" fn(ncclComm_t) -> *const c_char;
    // SAFETY: this is the signature in the header. The argument is unused, and the text is a static's.
    let words = unsafe {
        let words = LIBRARY.load().ok()?.function::<Function>("ncclGetLastError").ok()?(std::ptr::null_mut());
        std::ffi::CStr::from_ptr(words.as_ref()?)
    };
    Some(words.to_string_lossy().trim().to_owned()).filter(|words| !words.is_empty())
}

#[cfg(test)]
mod settings {
    mod headers {
        use std::mem::offset_of;

        use super::super::ncclConfig_t;

        #[test]
        #[ignore = "needs NVIDIA's headers: set WARPLINE_TEST_CUDA_HEADERS"]
        fn ours_are_the_first_of_the_header() {
            let mut check = warpline_mock::Declarations::new(&["nccl.h"], "ncclResult_t");
            macro_rules! fields {
                ($($field:ident: $type:ty),*) => {
                    $(check.field("ncclConfig_t", stringify!($field), offset_of!(ncclConfig_t, $field), stringify!($type));)*
                };
            }
            fields!(size: usize, magic: c_uint, version: c_uint, blocking: c_int, cgaClusterSize: c_int);
            fields!(minCTAs: c_int, maxCTAs: c_int, netName: *const c_char);
            check.run();
        }
    }
}
