//! The types and constants of `dlpack.h`, version 1, under their names in C.

use std::ffi::c_void;

use super::DataType;

/// The version that Warpline writes. It reads any with the same major number.
pub const DLPACK_VERSION: DLPackVersion = DLPackVersion { major: 1, minor: 1 };

/// In [`DLManagedTensorVersioned::flags`]: the consumer must not write the elements.
pub const DLPACK_FLAG_BITMASK_READ_ONLY: u64 = 1;

/// The version of a tensor's layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct DLPackVersion {
    /// It changes with the layout.
    pub major: u32,
    /// It changes with the lists of types and devices.
    pub minor: u32,
}

/// Where a tensor is. The two numbers are what `__dlpack_device__` returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct DLDevice {
    /// The kind of memory: one of the constants here, or another of DLPack's.
    pub device_type: i32,
    /// The GPU's ordinal for [`CUDA`](Self::CUDA), and 0 for the other three.
    pub device_id: i32,
}

impl DLDevice {
    /// `kDLCPU`
    pub const CPU: i32 = 1;
    /// `kDLCUDA`
    pub const CUDA: i32 = 2;
    /// `kDLCUDAHost`: pinned memory.
    pub const CUDA_HOST: i32 = 3;
    /// `kDLCUDAManaged`: unified memory.
    pub const CUDA_MANAGED: i32 = 13;
}

/// A description of elements, which owns nothing.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct DLTensor {
    /// With `byte_offset`, the element whose indices are all zero. It may be null if there is none.
    pub data: *mut c_void,
    /// Where that is.
    pub device: DLDevice,
    /// The number of axes.
    pub ndim: i32,
    /// The type of an element.
    pub dtype: DataType,
    /// The length of each axis.
    pub shape: *mut i64,
    /// The step along each axis, in elements. Null is row-major.
    pub strides: *mut i64,
    /// What is added to `data`.
    pub byte_offset: u64,
}

/// A tensor with its owner, from before version 1. A Python capsule of one is named `dltensor`.
#[derive(Debug)]
#[repr(C)]
pub struct DLManagedTensor {
    /// The elements.
    pub dl_tensor: DLTensor,
    /// For the producer's own use.
    pub manager_ctx: *mut c_void,
    /// What the consumer calls once it has finished. It frees this struct too.
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// A tensor with its owner. A Python capsule of one is named `dltensor_versioned`.
#[derive(Debug)]
#[repr(C)]
pub struct DLManagedTensorVersioned {
    /// With another major number, only `deleter` may be used.
    pub version: DLPackVersion,
    /// For the producer's own use.
    pub manager_ctx: *mut c_void,
    /// What the consumer calls once it has finished. It frees this struct too.
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
    /// Such as [`DLPACK_FLAG_BITMASK_READ_ONLY`].
    pub flags: u64,
    /// The elements.
    pub dl_tensor: DLTensor,
}
