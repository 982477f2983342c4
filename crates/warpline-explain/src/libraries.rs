//! The statuses of NVIDIA's libraries, and the kernel module's Xid events.

/// One library's statuses.
pub struct Family {
    /// Its name in a log, in lower case.
    pub word: &'static str,
    /// What the name of each status starts with.
    pub prefix: &'static str,
    pub statuses: &'static [LibraryStatus],
}

pub struct LibraryStatus {
    /// The second, if there is one, is the code in older releases.
    pub codes: &'static [i32],
    pub name: &'static str,
    pub cause: &'static str,
    pub remedy: &'static str,
}

type Advice = (&'static str, &'static str);

const NOT_STARTED: Advice = (
    "the library could not start: the GPU's memory is full, an earlier kernel faulted, or it does not fit the driver",
    "free GPU memory, and run with CUDA_LAUNCH_BLOCKING=1 to find an earlier fault; `warpline doctor` checks the versions",
);
const NO_MEMORY: Advice = (
    "the library could not allocate memory for itself, often because a framework's cache holds it all",
    "use smaller batches or release the cache; `nvidia-smi` shows what other processes hold",
);
const BAD_VALUE: Advice = (
    "an argument is out of range: a size, a leading dimension, a type or a pointer",
    "check the shapes and strides; if they are right, `warpline doctor` shows whether toolkits are mixed",
);
const WRONG_GPU: Advice = (
    "this build of the library has no code for this GPU, or the operation needs a newer GPU",
    "install a build for a CUDA version that supports the GPU, or use a type that the GPU has",
);
const MAPPING: Advice = (
    "the library could not reach the GPU's memory, mostly because an earlier kernel faulted",
    "run with CUDA_LAUNCH_BLOCKING=1 to find the first fault",
);
const EXECUTION: Advice = (
    "one of the library's kernels failed; the cause is often an earlier kernel's fault, or a wrong pointer or size",
    "run with CUDA_LAUNCH_BLOCKING=1 to find the first fault, and check that all operands are on this GPU",
);
const INTERNAL: Advice = (
    "a step inside the library failed, mostly for want of memory or after an earlier kernel's fault",
    "free GPU memory, and run with CUDA_LAUNCH_BLOCKING=1; `warpline doctor` checks the versions",
);
const UNSUPPORTED: Advice = (
    "the library has no routine for this mix of types, layouts, sizes and GPU",
    "make the operands contiguous and aligned to 16 bytes, try another type, or update the library",
);
const MATRIX_TYPE: Advice =
    ("the routine does not take this type of matrix", "describe the matrix as a general one");
const ZERO_PIVOT: Advice = (
    "an entry on the diagonal is zero or missing, so the matrix cannot be factorised or solved",
    "ask the library for the pivot's position, and reorder or regularise the matrix",
);
const LICENCE: Advice =
    ("the feature needs a licence that was not found", "check the library's licence setting");
const MIXED: Advice = (
    "the library's files, or it and its headers, are of different releases",
    "keep one release on the library path; `warpline doctor` shows which files are found",
);
const PART_MISSING: Advice = (
    "the library cannot load a part of itself, or a library that it needs, such as cuBLASLt or NVRTC",
    "install the whole package and those libraries for one CUDA version, and put their folders on the library path",
);
const REFINEMENT: Advice = (
    "the settings of the iterative refinement solver are missing or invalid",
    "create its parameters and its info, and set the precisions, the method and the iterations",
);
const MISUSED_COMPILER: Advice = (
    "the compiler was given a null, empty or destroyed program or input",
    "check the result of each earlier call, and that the source is not empty",
);
const NAME_EXPRESSION: Advice = (
    "a kernel's C++ name was registered after compiling, asked for before, or never registered",
    "add each name expression, compile, and only then ask for its lowered name",
);
const SEE_THE_LOG: Advice =
    ("the source did not compile", "read the compiler's log: its first error is the one to fix");
const BAD_OPTION: Advice = (
    "the compiler does not know an option, most often an architecture that is newer or older than it supports",
    "use a toolkit that supports the GPU, or ask for an older `compute_` architecture",
);

macro_rules! families {
    ($($word:literal $prefix:literal { $($($code:literal)|+ $name:literal: $advice:expr;)* })*) => {
        pub(super) static FAMILIES: &[Family] = &[$(Family {
            word: $word,
            prefix: $prefix,
            statuses: &[$(LibraryStatus {
                codes: &[$($code),+],
                name: $name,
                cause: $advice.0,
                remedy: $advice.1,
            }),*],
        }),*];
    };
}

families! {
    "cublas" "CUBLAS_STATUS_" {
        1 "NOT_INITIALIZED": NOT_STARTED;
        3 "ALLOC_FAILED": NO_MEMORY;
        7 "INVALID_VALUE": BAD_VALUE;
        8 "ARCH_MISMATCH": WRONG_GPU;
        11 "MAPPING_ERROR": MAPPING;
        13 "EXECUTION_FAILED": EXECUTION;
        14 "INTERNAL_ERROR": INTERNAL;
        15 "NOT_SUPPORTED": UNSUPPORTED;
        16 "LICENSE_ERROR": LICENCE;
    }
    // A longer name, such as `BAD_PARAM_NULL_POINTER`, is a case of the row that it starts with.
    "cudnn" "CUDNN_STATUS_" {
        1001 | 1 "NOT_INITIALIZED": NOT_STARTED;
        1002 "SUBLIBRARY_VERSION_MISMATCH": MIXED;
        1003 "SERIALIZATION_VERSION_MISMATCH": ("a saved plan is from another release of cuDNN", "build the plan again");
        1004 "DEPRECATED": ("the function is due to be removed; this is only a warning", "move to cuDNN's graph API");
        1005 | 10 "LICENSE_ERROR": LICENCE;
        1006 | 12 "RUNTIME_IN_PROGRESS": ("work on the stream has not finished", "wait for the stream, and ask again");
        1007 | 13 "RUNTIME_FP_OVERFLOW": ("a kernel's arithmetic overflowed", "scale the values down, or use a wider type");
        1008 "SUBLIBRARY_LOADING_FAILED": PART_MISSING;
        2000 | 3 "BAD_PARAM": BAD_VALUE;
        2001 | 5 "INVALID_VALUE": BAD_VALUE;
        3000 | 9 "NOT_SUPPORTED": UNSUPPORTED;
        3005 "NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER":
            ("the driver is too old for this cuDNN", "update the NVIDIA driver, or install cuDNN for an older CUDA");
        3006 "NOT_SUPPORTED_INCOMPATIBLE_CUDART": MIXED;
        3007 "NOT_SUPPORTED_ARCH_MISMATCH": WRONG_GPU;
        3008 "NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING": PART_MISSING;
        3009 "NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE": PART_MISSING;
        4000 | 4 "INTERNAL_ERROR": INTERNAL;
        4003 "INTERNAL_ERROR_HOST_ALLOCATION_FAILED": ("the host is out of memory", "free some of the host's memory");
        4004 "INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED": NO_MEMORY;
        5000 | 8 "EXECUTION_FAILED": EXECUTION;
        2 "ALLOC_FAILED": NO_MEMORY;
        6 "ARCH_MISMATCH": WRONG_GPU;
        7 "MAPPING_ERROR": MAPPING;
        11 "RUNTIME_PREREQUISITE_MISSING": PART_MISSING;
        14 "VERSION_MISMATCH": MIXED;
    }
    "cufft" "CUFFT_" {
        1 "INVALID_PLAN": ("the plan was never made, or is destroyed", "check the result of the call that made it");
        2 "ALLOC_FAILED": NO_MEMORY;
        3 "INVALID_TYPE": ("the type of transform does not suit the plan", "run each plan with the call for its type");
        4 "INVALID_VALUE": BAD_VALUE;
        5 "INTERNAL_ERROR": INTERNAL;
        6 "EXEC_FAILED": EXECUTION;
        7 "SETUP_FAILED": NOT_STARTED;
        8 "INVALID_SIZE": (
            "a length or the batch is zero or too large, or is not a power of two in half precision",
            "skip empty transforms, split large batches, or use single precision"
        );
        9 "UNALIGNED_DATA": ("a pointer is not aligned to a complex number", "copy the data to a fresh allocation");
        11 "INVALID_DEVICE": ("the plan was made on another GPU", "make a plan on each GPU");
        13 "NO_WORKSPACE": ("the plan has no work area", "give it one with cufftSetWorkArea");
        14 "NOT_IMPLEMENTED": UNSUPPORTED;
        16 "NOT_SUPPORTED": UNSUPPORTED;
        17 "MISSING_DEPENDENCY": PART_MISSING;
        18 "NVRTC_FAILURE": PART_MISSING;
        19 "NVJITLINK_FAILURE": PART_MISSING;
    }
    "cusparse" "CUSPARSE_STATUS_" {
        1 "NOT_INITIALIZED": NOT_STARTED;
        2 "ALLOC_FAILED": NO_MEMORY;
        3 "INVALID_VALUE": BAD_VALUE;
        4 "ARCH_MISMATCH": WRONG_GPU;
        5 "MAPPING_ERROR": MAPPING;
        6 "EXECUTION_FAILED": EXECUTION;
        7 "INTERNAL_ERROR": INTERNAL;
        8 "MATRIX_TYPE_NOT_SUPPORTED": MATRIX_TYPE;
        9 "ZERO_PIVOT": ZERO_PIVOT;
        10 "NOT_SUPPORTED": UNSUPPORTED;
        11 "INSUFFICIENT_RESOURCES": (
            "the operation needs more memory, or larger indices, than it can have",
            "split the matrix, use 64-bit indices, or choose an algorithm that needs less memory"
        );
    }
    "cusolver" "CUSOLVER_STATUS_" {
        1 "NOT_INITIALIZED": NOT_STARTED;
        2 "ALLOC_FAILED": NO_MEMORY;
        3 "INVALID_VALUE": BAD_VALUE;
        4 "ARCH_MISMATCH": WRONG_GPU;
        5 "MAPPING_ERROR": MAPPING;
        6 "EXECUTION_FAILED": (
            EXECUTION.0,
            "check the matrix for NaN, and run with CUDA_LAUNCH_BLOCKING=1 to find the first fault"
        );
        7 "INTERNAL_ERROR": INTERNAL;
        8 "MATRIX_TYPE_NOT_SUPPORTED": MATRIX_TYPE;
        9 "NOT_SUPPORTED": UNSUPPORTED;
        10 "ZERO_PIVOT": ZERO_PIVOT;
        11 "INVALID_LICENSE": LICENCE;
        12 "IRS_PARAMS_NOT_INITIALIZED": REFINEMENT;
        13 "IRS_PARAMS_INVALID": REFINEMENT;
        20 "IRS_INTERNAL_ERROR": INTERNAL;
        21 "IRS_NOT_SUPPORTED": UNSUPPORTED;
        22 "IRS_OUT_OF_RANGE": REFINEMENT;
        25 "IRS_INFOS_NOT_INITIALIZED": REFINEMENT;
        30 "IRS_MATRIX_SINGULAR": ("the matrix is singular", "regularise it, or solve by least squares");
        31 "INVALID_WORKSPACE": ("the workspace is too small", "ask for its size with the same arguments first");
    }
    "curand" "CURAND_STATUS_" {
        100 "VERSION_MISMATCH": MIXED;
        101 "NOT_INITIALIZED": ("the generator was never created", "check the result of curandCreateGenerator");
        102 "ALLOCATION_FAILED": NO_MEMORY;
        103 "TYPE_ERROR": (
            "this kind of generator lacks the operation",
            "seed only pseudorandom generators, and match their width"
        );
        104 "OUT_OF_RANGE": BAD_VALUE;
        105 "LENGTH_NOT_MULTIPLE": (
            "normal numbers come in pairs, and quasirandom ones in whole points",
            "round the count up to a multiple of two, or of the dimensions"
        );
        106 "DOUBLE_PRECISION_REQUIRED": WRONG_GPU;
        201 "LAUNCH_FAILURE": EXECUTION;
        202 "PREEXISTING_FAILURE": MAPPING;
        203 "INITIALIZATION_FAILED": NOT_STARTED;
        204 "ARCH_MISMATCH": WRONG_GPU;
        999 "INTERNAL_ERROR": INTERNAL;
    }
    "nvrtc" "NVRTC_ERROR_" {
        1 "OUT_OF_MEMORY": ("the compiler ran out of the host's memory", "unroll and inline less, or split the source");
        2 "PROGRAM_CREATION_FAILURE": MISUSED_COMPILER;
        3 "INVALID_INPUT": MISUSED_COMPILER;
        4 "INVALID_PROGRAM": MISUSED_COMPILER;
        5 "INVALID_OPTION": BAD_OPTION;
        6 "COMPILATION": SEE_THE_LOG;
        7 "BUILTIN_OPERATION_FAILURE": (
            "NVRTC cannot load libnvrtc-builtins of its own version",
            "put the folder that holds both libraries on the library path"
        );
        8 "NO_NAME_EXPRESSIONS_AFTER_COMPILATION": NAME_EXPRESSION;
        9 "NO_LOWERED_NAMES_BEFORE_COMPILATION": NAME_EXPRESSION;
        10 "NAME_EXPRESSION_NOT_VALID": NAME_EXPRESSION;
        11 "INTERNAL_ERROR": (
            "the compiler failed within itself",
            "try another release of NVRTC, and report the source to NVIDIA"
        );
    }
    "nvjitlink" "NVJITLINK_ERROR_" {
        1 "UNRECOGNIZED_OPTION": BAD_OPTION;
        2 "MISSING_ARCH": ("the linker was given no architecture", "pass `-arch=sm_NN`");
        3 "INVALID_INPUT": MISUSED_COMPILER;
        4 "PTX_COMPILE": ("the linker refused some PTX", "`warpline check` shows the lines; nvJitLink must be as new as the PTX");
        5 "NVVM_COMPILE": SEE_THE_LOG;
        6 "INTERNAL": ("linking failed, often on a symbol that is defined nowhere or twice", "read the linker's error log");
    }
    "nccl" "nccl" {
        1 "UnhandledCudaError": (
            "a CUDA call failed inside NCCL",
            "run with NCCL_DEBUG=WARN, and explain the CUDA error that it prints"
        );
        2 "SystemError": (
            "a socket, shared memory or the network failed",
            "run with NCCL_DEBUG=WARN; give a container a larger `--shm-size`, and set NCCL_SOCKET_IFNAME"
        );
        3 "InternalError": (
            "a check inside NCCL failed, often because ranks have different releases or networks",
            "run with NCCL_DEBUG=INFO, and use one release of NCCL on all ranks"
        );
        4 "InvalidArgument": (
            "a rank, a count, a type or a pointer is out of range",
            "run with NCCL_DEBUG=WARN, which names the argument"
        );
        5 "InvalidUsage": (
            "the calls do not fit together, as when two ranks use one GPU",
            "give each rank its own GPU, and run with NCCL_DEBUG=WARN"
        );
        6 "RemoteError": ("another rank ended, or the network to it failed", "read the log of the rank that failed first");
        7 "InProgress": ("a call that does not block has yet to finish", "poll ncclCommGetAsyncError until it succeeds");
        8 "Timeout": ("an operation waited longer than it was allowed", "read the log of every rank: one has died, or is in another call");
    }
    "xid" "Xid " {
        13 "13": (
            "a kernel faulted, mostly on an index out of bounds",
            "run the program under a sanitizer; if any program causes it, have the GPU checked"
        );
        31 "31": (
            "a kernel or a copy used an address that is not mapped",
            "run the program under a sanitizer, and look for memory that is freed too soon"
        );
        43 "43": ("the GPU stopped a program after its fault; the GPU itself is well", "find the program's own CUDA error");
        45 "45": ("the driver cleared away a program's work, after it was killed or another error", "look for an earlier Xid");
        48 "48": ("the GPU's memory had an error of two bits", "distrust the run, reset the GPU, and see `nvidia-smi -q -d ECC`");
        63 "63": ("the GPU is taking a faulty piece of memory out of use", "reset the GPU when it is idle");
        64 "64": (
            "the GPU failed to take a faulty piece of memory out of use",
            "reset the GPU, and have it replaced if this recurs"
        );
        74 "74": ("an NVLink connection failed", "see `nvidia-smi nvlink -e`, and reset the GPUs");
        79 "79": ("the GPU vanished from the PCI bus", "reboot, and check its power, cooling and seating");
        94 "94": ("a memory error stopped one program", "restart that program, and reset the GPU when it is idle");
        95 "95": ("a memory error reached all programs on the GPU", "reset the GPU before running anything");
        119 | 120 "119": (
            "the GPU's system processor failed or stopped answering",
            "reset the GPU or reboot, and update the driver"
        );
    }
}
