//! The statuses of the CUDA runtime, which most stacks report. Where the driver has the same code, the
//! cause and the remedy are those of its table.

/// A `cudaError_t`.
pub struct RuntimeStatus {
    pub code: i32,
    pub name: &'static str,
    /// The telling part of what `cudaGetErrorString` gives, in lower case.
    pub message: &'static str,
    /// The cause and the remedy, if the driver lacks the code.
    pub own: Option<(&'static str, &'static str)>,
}

const RETIRED: &str = "this code is retired: only very old runtimes return it";
const CHECK_THE_SOURCE: &str = "check that the number is the CUDA runtime's, and not another library's";

macro_rules! statuses {
    ($($code:literal $name:ident $message:literal $(: $cause:expr, $remedy:expr)?;)*) => {
        pub(super) static STATUSES: &[RuntimeStatus] = &[$(RuntimeStatus {
            code: $code,
            name: stringify!($name),
            message: $message,
            own: statuses!(@own $($cause, $remedy)?),
        }),*];
    };
    (@own $cause:expr, $remedy:expr) => { Some(($cause, $remedy)) };
    (@own) => { None };
}

statuses! {
    0 cudaSuccess "no error";
    1 cudaErrorInvalidValue "invalid argument";
    2 cudaErrorMemoryAllocation "out of memory";
    3 cudaErrorInitializationError "initialization error";
    4 cudaErrorCudartUnloading "driver shutting down";
    5 cudaErrorProfilerDisabled "profiler disabled";
    6 cudaErrorProfilerNotInitialized "profiler not initialized";
    7 cudaErrorProfilerAlreadyStarted "profiler already started";
    8 cudaErrorProfilerAlreadyStopped "profiler already stopped";
    9 cudaErrorInvalidConfiguration "invalid configuration argument":
        "the grid or the block is empty or over the GPU's limits, or asks for too much shared memory",
        "launch 1 to 1024 threads in a block, at most 65535 blocks in y and z, and nothing for an empty array";
    12 cudaErrorInvalidPitchValue "invalid pitch argument":
        "a row's pitch is smaller than its width, or over the GPU's limit",
        "give the pitch in bytes, as cudaMallocPitch returned it";
    13 cudaErrorInvalidSymbol "invalid device symbol":
        "the name is not a `__device__` or `__constant__` variable that was built for this GPU",
        "pass the variable itself, not its address or its name, and build for this GPU's architecture";
    16 cudaErrorInvalidHostPointer "invalid host pointer":
        "a host pointer is null, or not of the kind that the call needs",
        "check that host and device pointers are not swapped";
    17 cudaErrorInvalidDevicePointer "invalid device pointer":
        "a device pointer is null, freed, or not from the call that should have made it",
        "check that host and device pointers are not swapped, and that nothing is freed twice";
    18 cudaErrorInvalidTexture "invalid texture reference":
        "the texture does not exist",
        "create a texture object, and use it on the GPU that made it";
    19 cudaErrorInvalidTextureBinding "texture is not bound to a pointer":
        "the texture is bound to no memory",
        "bind it first, or use a texture object";
    20 cudaErrorInvalidChannelDescriptor "invalid channel descriptor":
        "the texture's channels have sizes or a kind that the GPU lacks",
        "use 1, 2 or 4 channels of one size: 8, 16 or 32 bits";
    21 cudaErrorInvalidMemcpyDirection "invalid copy direction for memcpy":
        "the kind of copy is not one of `cudaMemcpyKind`",
        "pass cudaMemcpyDefault, and check the order of the arguments";
    22 cudaErrorAddressOfConstant "invalid address of constant": RETIRED, CHECK_THE_SOURCE;
    23 cudaErrorTextureFetchFailed "fetch from texture failed": RETIRED, CHECK_THE_SOURCE;
    24 cudaErrorTextureNotBound "cannot fetch from a texture that is not bound": RETIRED, CHECK_THE_SOURCE;
    25 cudaErrorSynchronizationError "incorrect use of __syncthreads()": RETIRED, CHECK_THE_SOURCE;
    26 cudaErrorInvalidFilterSetting "linear filtering not supported":
        "linear filtering was asked of a texture that is read as integers",
        "read it as normalised floats, or use point filtering";
    27 cudaErrorInvalidNormSetting "read as normalized float not supported":
        "this texture's elements cannot be read as normalised floats",
        "normalise only 8-bit and 16-bit integers";
    28 cudaErrorMixedDeviceExecution "device emulation mode": RETIRED, CHECK_THE_SOURCE;
    31 cudaErrorNotYetImplemented "feature not yet implemented": RETIRED, CHECK_THE_SOURCE;
    32 cudaErrorMemoryValueTooLarge "too large to fit in 32 bit": RETIRED, CHECK_THE_SOURCE;
    34 cudaErrorStubLibrary "cuda driver is a stub library";
    35 cudaErrorInsufficientDriver "driver version is insufficient":
        "the program's CUDA runtime is newer than the NVIDIA driver, or there is no driver",
        "update the driver, or install a build for the CUDA version that `nvidia-smi` shows;\n\
         start a container with `--gpus all`";
    36 cudaErrorCallRequiresNewerDriver "api call is not supported in the installed cuda driver";
    37 cudaErrorInvalidSurface "invalid surface reference":
        "the surface does not exist",
        "create a surface object, and use it on the GPU that made it";
    43 cudaErrorDuplicateVariableName "duplicate global variable looked up by string name":
        "two files define a device variable of this name",
        "rename one, or refer to it by its symbol";
    44 cudaErrorDuplicateTextureName "duplicate texture looked up by string name":
        "two files define a texture of this name",
        "rename one, or use texture objects";
    45 cudaErrorDuplicateSurfaceName "duplicate surface looked up by string name":
        "two files define a surface of this name",
        "rename one, or use surface objects";
    46 cudaErrorDevicesUnavailable "busy or unavailable";
    49 cudaErrorIncompatibleDriverContext "incompatible driver context":
        "the thread's current context was made in a way that the runtime cannot use",
        "use the GPU's primary context in code that calls the driver";
    52 cudaErrorMissingConfiguration "__global__ function call is not configured":
        "a kernel was called as a plain function",
        "launch it with `<<<grid, block>>>`, and build all files with one toolkit";
    53 cudaErrorPriorLaunchFailure "unspecified launch failure in prior launch": RETIRED, CHECK_THE_SOURCE;
    65 cudaErrorLaunchMaxDepthExceeded "maximum depth of nested launches":
        "kernels launch each other more than 24 levels deep",
        "end the recursion sooner, or loop on the host";
    66 cudaErrorLaunchFileScopedTex "file-scoped textures":
        "a kernel that was launched by a kernel uses a texture reference",
        "pass a texture object instead";
    67 cudaErrorLaunchFileScopedSurf "file-scoped surfaces":
        "a kernel that was launched by a kernel uses a surface reference",
        "pass a surface object instead";
    68 cudaErrorSyncDepthExceeded "exceeds cudalimitdevruntimesyncdepth":
        "a kernel waits for its children at a depth for which no memory was set aside",
        "raise cudaLimitDevRuntimeSyncDepth before the first launch";
    69 cudaErrorLaunchPendingCountExceeded "exceed cudalimitdevruntimependinglaunchcount":
        "kernels have launched more kernels than the queue holds",
        "raise cudaLimitDevRuntimePendingLaunchCount, or launch fewer and larger children";
    98 cudaErrorInvalidDeviceFunction "invalid device function":
        "the kernel does not exist, or was not built for this GPU",
        "build it for this GPU's compute capability, with the toolkit of the runtime that loads it";
    100 cudaErrorNoDevice "no cuda-capable device";
    101 cudaErrorInvalidDevice "invalid device ordinal";
    102 cudaErrorDeviceNotLicensed "device doesn't have valid grid license";
    103 cudaErrorSoftwareValidityNotEstablished "integrity checks failed":
        "the runtime's check of the driver's and its own files failed",
        "reinstall the driver and the toolkit, and preload no library that intercepts CUDA calls";
    127 cudaErrorStartupFailure "startup failure in cuda runtime":
        "the runtime failed while it started",
        "check that `nvidia-smi` works, and reinstall the toolkit";
    200 cudaErrorInvalidKernelImage "device kernel image is invalid";
    201 cudaErrorDeviceUninitialized "invalid device context";
    205 cudaErrorMapBufferObjectFailed "mapping of buffer object failed";
    206 cudaErrorUnmapBufferObjectFailed "unmapping of buffer object failed";
    207 cudaErrorArrayIsMapped "array is mapped";
    208 cudaErrorAlreadyMapped "resource already mapped";
    209 cudaErrorNoKernelImageForDevice "no kernel image is available";
    210 cudaErrorAlreadyAcquired "resource already acquired";
    211 cudaErrorNotMapped "resource not mapped";
    212 cudaErrorNotMappedAsArray "resource not mapped as array";
    213 cudaErrorNotMappedAsPointer "resource not mapped as pointer";
    214 cudaErrorECCUncorrectable "uncorrectable ecc error";
    215 cudaErrorUnsupportedLimit "limit is not supported on this architecture";
    216 cudaErrorDeviceAlreadyInUse "exclusive-thread device already in use";
    217 cudaErrorPeerAccessUnsupported "peer access is not supported";
    218 cudaErrorInvalidPtx "ptx jit compilation failed";
    219 cudaErrorInvalidGraphicsContext "invalid opengl or directx context";
    220 cudaErrorNvlinkUncorrectable "uncorrectable nvlink error";
    221 cudaErrorJitCompilerNotFound "ptx jit compiler library not found";
    222 cudaErrorUnsupportedPtxVersion "ptx was compiled with an unsupported toolchain";
    223 cudaErrorJitCompilationDisabled "ptx jit compilation was disabled";
    224 cudaErrorUnsupportedExecAffinity "the provided execution affinity is not supported";
    225 cudaErrorUnsupportedDevSideSync "unsupported call to cudadevicesynchronize";
    226 cudaErrorContained "invalid access of peer gpu memory";
    300 cudaErrorInvalidSource "device kernel image is invalid";
    301 cudaErrorFileNotFound "file not found";
    302 cudaErrorSharedObjectSymbolNotFound "shared object symbol not found";
    303 cudaErrorSharedObjectInitFailed "shared object initialization failed";
    304 cudaErrorOperatingSystem "os call failed or operation not supported";
    400 cudaErrorInvalidResourceHandle "invalid resource handle";
    401 cudaErrorIllegalState "cannot be performed in the present state";
    402 cudaErrorLossyQuery "attempted introspection would be semantically lossy";
    500 cudaErrorSymbolNotFound "named symbol not found";
    600 cudaErrorNotReady "device not ready";
    700 cudaErrorIllegalAddress "illegal memory access";
    701 cudaErrorLaunchOutOfResources "too many resources requested";
    702 cudaErrorLaunchTimeout "launch timed out";
    703 cudaErrorLaunchIncompatibleTexturing "launch uses incompatible texturing mode";
    704 cudaErrorPeerAccessAlreadyEnabled "peer access is already enabled";
    705 cudaErrorPeerAccessNotEnabled "peer access has not been enabled";
    708 cudaErrorSetOnActiveProcess "cannot set while device is active in this process";
    709 cudaErrorContextIsDestroyed "context is destroyed";
    710 cudaErrorAssert "device-side assert triggered";
    711 cudaErrorTooManyPeers "peer mapping resources exhausted";
    712 cudaErrorHostMemoryAlreadyRegistered "memory range is already mapped";
    713 cudaErrorHostMemoryNotRegistered "does not correspond to a registered memory region";
    714 cudaErrorHardwareStackError "hardware stack error";
    715 cudaErrorIllegalInstruction "illegal instruction was encountered";
    716 cudaErrorMisalignedAddress "misaligned address";
    717 cudaErrorInvalidAddressSpace "operation not supported on global/shared address space";
    718 cudaErrorInvalidPc "invalid program counter";
    719 cudaErrorLaunchFailure "unspecified launch failure";
    720 cudaErrorCooperativeLaunchTooLarge "too many blocks in cooperative launch";
    721 cudaErrorTensorMemoryLeak "tensor memory not completely freed";
    800 cudaErrorNotPermitted "operation not permitted";
    801 cudaErrorNotSupported "operation not supported";
    802 cudaErrorSystemNotReady "system not yet initialized";
    803 cudaErrorSystemDriverMismatch "unsupported display driver / cuda driver combination";
    804 cudaErrorCompatNotSupportedOnDevice "forward compatibility was attempted";
    805 cudaErrorMpsConnectionFailed "mps client failed to connect";
    806 cudaErrorMpsRpcFailure "between the mps server and the mps client failed";
    807 cudaErrorMpsServerNotReady "mps server is not ready";
    808 cudaErrorMpsMaxClientsReached "required to create mps client";
    809 cudaErrorMpsMaxConnectionsReached "required to support device connections";
    810 cudaErrorMpsClientTerminated "mps client has been terminated";
    811 cudaErrorCdpNotSupported "is using cuda dynamic parallelism, but";
    812 cudaErrorCdpVersionMismatch "different versions of cuda dynamic parallelism";
    900 cudaErrorStreamCaptureUnsupported "operation not permitted when stream is capturing";
    901 cudaErrorStreamCaptureInvalidated "previous error during capture";
    902 cudaErrorStreamCaptureMerge "merge of separate capture sequences";
    903 cudaErrorStreamCaptureUnmatched "capture was not ended in the same stream";
    904 cudaErrorStreamCaptureUnjoined "capturing stream has unjoined work";
    905 cudaErrorStreamCaptureIsolation "dependency created on uncaptured work";
    906 cudaErrorStreamCaptureImplicit "make the legacy stream depend on a capturing";
    907 cudaErrorCapturedEvent "operation not permitted on an event last recorded";
    908 cudaErrorStreamCaptureWrongThread "terminate a thread-local capture sequence";
    909 cudaErrorTimeout "wait operation timed out";
    910 cudaErrorGraphExecUpdateFailure "graph update was not performed";
    911 cudaErrorExternalDevice "external entity outside of cuda";
    912 cudaErrorInvalidClusterSize "cluster misconfiguration";
    913 cudaErrorFunctionNotLoaded "function handle is not loaded";
    914 cudaErrorInvalidResourceType "not valid resource types";
    915 cudaErrorInvalidResourceConfiguration "resources are insufficient or non-applicable";
    999 cudaErrorUnknown "unknown error";
}
