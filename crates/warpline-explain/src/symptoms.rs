//! What compilers, loaders and frameworks print in words of their own, with no status in it.

use warpline_cuda::Status;

pub struct Symptom {
    /// In lower case. A `*` stands for any text within the line.
    pub patterns: &'static [&'static str],
    pub meaning: Meaning,
}

pub enum Meaning {
    /// It is another way to say this.
    Status(Status),
    Own {
        title: &'static str,
        cause: &'static str,
        remedy: &'static str,
    },
}

macro_rules! symptoms {
    ($($($pattern:literal)|+ => $($status:ident)? $($title:literal: $cause:literal, $remedy:literal)?;)*) => {
        pub(super) static SYMPTOMS: &[Symptom] = &[$(Symptom {
            patterns: &[$($pattern),+],
            meaning: $(Meaning::Status(Status::$status))? $(Meaning::Own { title: $title, cause: $cause, remedy: $remedy })?,
        }),*];
    };
}

symptoms! {
    "out of gpu memory" | "outofmemoryerror" | "out of memory allocating" | "resource_exhausted*memory"
    | "oom when allocating" | "outofgpumemoryerror" | "cuda*failed to allocate" => OUT_OF_MEMORY;
    "no cuda gpus are available" | "no devices were found" | "no visible gpu devices" => NO_DEVICE;
    "is not compatible with the current pytorch" | "no binary for gpu" => NO_BINARY_FOR_GPU;
    "unsupported .version" | "unsupported ptx version" => UNSUPPORTED_PTX_VERSION;
    "driver/library version mismatch" | "nvrm: api mismatch" | "kernel version*does not match dso version"
        => SYSTEM_DRIVER_MISMATCH;
    "invalid __global__" | "invalid __shared__" | "invalid __local__" | "warp illegal address"
    | "warp out of range address" => ILLEGAL_ADDRESS;
    "block: [*thread: [*assertion" => ASSERT;
    "libnvidia-ptxjitcompiler*cannot open" => JIT_COMPILER_NOT_FOUND;

    "libcuda.so*cannot open shared object" | "found no nvidia driver" | "cuda driver library cannot be found"
    | "cuda driver not found" | "couldn't communicate with the nvidia driver" | "libcuda.so cannot found"
    | "nvcuda.dll" | "unable to dynamically load the \"cuda\"" | "nvidia driver was not detected"
    | "cuda driver not functional" | "libnvidia-ml.so*cannot open" | "no nvidia driver was found"
    => "no NVIDIA driver":
        "the driver is not installed, its kernel module is not loaded, or a container was not given it",
        "install the driver and reboot; start a container with `--gpus all`; `warpline doctor` shows what is found";
    "could not select device driver*gpu" | "unknown or invalid runtime name: nvidia" => "Docker cannot pass on the GPU":
        "the NVIDIA Container Toolkit is not installed, or Docker has not been told of it",
        "install it, run `nvidia-ctk runtime configure --runtime=docker`, and restart Docker";
    "failed to initialize nvml: unknown error" => "the container has lost its GPU":
        "its access to /dev/nvidia* was taken away, as happens when the host's systemd reloads",
        "restart the container, and pass it the /dev/nvidia* devices explicitly";
    "nvidia driver on your system is too old" | "unsatisfied condition: cuda>=" => "the driver is too old":
        "the program was built for a newer CUDA than the driver supports",
        "update the driver, or install a build for the CUDA version that `nvidia-smi` shows";
    "libcud*cannot open shared object" | "libcublas*cannot open shared object" | "libcufft*cannot open shared object"
    | "libcus*cannot open shared object" | "libcurand*cannot open shared object" | "libnccl*cannot open shared object"
    | "libcupti*cannot open shared object" | "libnvrtc*cannot open shared object" | "libnvjitlink*cannot open shared object"
    | "libnvvm*cannot open shared object" | "could not load dynamic library*cu" | "could not load library*cudnn"
    | "unable to load any of*libcu" | "unable to dynamically load the*shared library" | "could not locate cudnn"
    | "library libcu*is not found" | "libcu*not found in the system path" | "failed to open libnvrtc-builtins"
    => "a CUDA library is missing":
        "the library is not installed, is of another major version, or is in a folder that the loader does not search",
        "install the major version in the file's name, and add its folder to LD_LIBRARY_PATH (PATH on Windows);\n\
         `warpline doctor` shows which are installed, and where";
    "undefined symbol*nvjitlink" | "undefined symbol*cublas" | "undefined symbol*cudnn" | "undefined symbol*nccl"
    | "undefined symbol: cuda" | "undefined symbol*libcu" | "symbol*not defined in file libcu"
    | "cudnn version incompatibility" | "loaded runtime cudnn library*but source was compiled"
    => "libraries of different CUDA releases are mixed":
        "one library was loaded from one installation, and another that it needs from an older one",
        "take other toolkits off LD_LIBRARY_PATH; `warpline doctor` shows each library's version and path";
    "detected cuda version*mismatches the version" | "compiled with different cuda*versions"
    => "the toolkit does not match the framework":
        "an extension is built with one CUDA version, and the framework was built with another",
        "set CUDA_HOME to a toolkit of the framework's version, and build the extension again";
    "not compiled with cuda enabled" | "cuda-enabled jaxlib is not installed" => "the framework was built without CUDA":
        "the package that is installed is the one for the CPU only",
        "install the framework's CUDA build, for a CUDA version no newer than `nvidia-smi` shows";
    "re-initialize cuda in forked subprocess" | "cuda initialized before forking" => "CUDA was used before a fork":
        "a child cannot use the driver that its parent had started",
        "start workers with `spawn`, or fork before anything touches the GPU";
    "expected all tensors to be on the same device" | "cannot be accessed from triton" => "the operands are on different devices":
        "one operand is on the CPU or on another GPU",
        "move all of them, the model's parameters too, to one device";
    "libdevice not found" | "can't find libdevice" | "missing libdevice" | "libnvvm cannot be found"
    | "couldn't find a suitable version of ptxas"
    | "cannot find ptxas" | "cuda_home environment variable is not set" | "nvcc: command not found" | "nvcc: not found"
    => "a part of the CUDA toolkit is missing":
        "this stack compiles with the toolkit's programs and files, which the driver does not bring",
        "install the toolkit, and set CUDA_HOME to its folder";

    "is not defined for option 'gpu-name'" | "unsupported gpu architecture" | "invalid value for --gpu-architecture"
    | "unknown cuda arch" | "unsupported .target"
    => "the compiler does not know this GPU":
        "the toolkit is older than the GPU, or so new that it has dropped it",
        "use CUDA 11.8 or newer for sm_89 and sm_90, 12.8 for sm_100 and sm_120, and 12.9 or older below sm_75";
    "sm version specified by .target is higher" | "cannot be compiled for architecture" => "the PTX is for another GPU":
        "its `.target` is newer than the GPU, or ends in `a` and so is for one architecture only",
        "produce the PTX for this GPU's compute capability, or for an older one";
    "requires .target sm_" | "not supported on .target" => "an instruction is too new for the target":
        "the code uses a feature that the architecture it is built for does not have",
        "build for the architecture that the message names, or use another type or instruction; `warpline check` suggests one";
    "requires ptx isa .version" | "ptx .version*does not support .target" => "the PTX's `.version` is too old":
        "an instruction or the `.target` came with a later version of PTX than the file declares",
        "raise `.version`, or produce the PTX with a newer compiler; `warpline check` shows the lines";
    "uses too much shared data" | "out of resource: shared memory" => "the kernel needs too much shared memory":
        "static shared memory is limited to 48 KiB in a block, and dynamic to what the GPU has",
        "use smaller tiles or fewer pipeline stages, or use dynamic shared memory and opt in to more";
    "uses too much parameter space" | "formal parameter space overflowed" => "the kernel's parameters are too large":
        "they are limited to 4 KiB, or to 32 KiB from CUDA 12.1 on sm_70 and newer",
        "put the large values in device memory, and pass a pointer";
    "too much global constant data" => "there is too much constant memory":
        "a module's constants are limited to 64 KiB",
        "move large tables to global memory";
    "register allocation failed" | "insufficient registers" => "the kernel needs more registers than it may have":
        "its cap on registers, or its launch bounds, leave too few for one instruction",
        "raise `maxrregcount`, or allow smaller blocks";
    "unresolved extern function" | "nvlink error*undefined reference" => "a device function is defined nowhere":
        "the code calls a function of another file, of libdevice or of the host, and was not linked with it",
        "link the module that defines it; with nvcc, build with `-rdc=true`";
    "ptxas*syntax error" | "ptxas*parsing error" | "arguments mismatch for instruction" | "ptxas*unknown symbol"
    | "ptxas*unknown modifier" | "rounding modifier required" | "unexpected instruction types" | "missing .version directive"
    | "not a name of any known instruction" | "ptxas*, line*; error" | "ptx assembly aborted due to errors"
    => "the PTX has an error":
        "NVIDIA's assembler refused it, at the line in the message",
        "save the PTX and run `warpline check` on it, which shows each fault with its source line";
    "unsupported gnu version" | "unsupported microsoft visual studio version" => "the host's compiler is too new for nvcc":
        "each toolkit supports the host compilers of its own time",
        "give nvcc an older one with `-ccbin`, or use a newer toolkit";

    "invalidirerror" | "unsupported dynamic function invocation" => "Julia could not compile the kernel":
        "it calls something whose type is not inferred, or that needs Julia's runtime",
        "run `@device_code_warntype` on the launch, and fix the first call in the trace";
    "non-bitstype argument" => "a kernel's argument is on the host":
        "Julia can pass a kernel only plain values and device arrays",
        "pass a `CuArray`, and give a struct that holds one an `Adapt` rule";
    "scalar indexing is disallowed" => "a GPU array was read one element at a time":
        "the operation fell back to a loop on the host",
        "use broadcasting or a kernel, or copy the array to the host first";
    "exception was thrown during kernel execution" => "a Julia kernel threw an exception":
        "most often an index was out of bounds, or a conversion was inexact",
        "run Julia with `-g2` to see the kernel's stack trace";
    "failed in cuda mode pipeline" => "Numba could not compile the kernel":
        "it uses a function, an allocation or a type that CUDA kernels do not have",
        "keep to scalars, `math` and arrays that are passed in; NUMBA_ENABLE_CUDASIM=1 runs it as Python";
    "triton*compilationerror" => "Triton could not compile the kernel":
        "the marked expression has shapes or types that do not fit, or a size that is not a constant power of two",
        "read the last line of the message; TRITON_INTERPRET=1 runs the kernel as Python";
    "unable to find a valid cudnn algorithm" | "unable to find an engine to execute" | "failed to get convolution algorithm"
    | "dnn library initialization failed"
    => "cuDNN could not run the operation":
        "the GPU's memory is nearly full, or cuDNN's files do not fit the framework",
        "use a smaller batch; `warpline doctor` checks the versions";
    "watchdog caught collective operation timeout" => "a collective operation timed out":
        "a rank died, is slow, or made its collective calls in another order",
        "read the log of every rank, and make all of them take the same path";
    "no socket interface found" => "NCCL has no network to use":
        "no interface is up, or none matches NCCL_SOCKET_IFNAME",
        "set NCCL_SOCKET_IFNAME to an interface that all ranks share, or to `lo` on one machine";
    "nccl*error while creating shared memory segment" | "nccl*failed to extend /dev/shm" => "NCCL has too little shared memory":
        "ranks on one machine talk through /dev/shm, which is small in a container",
        "start the container with `--shm-size=1g` or `--ipc=host`";
    "nccl*message truncated" => "ranks disagree on the size of a message":
        "they made their collective calls with other counts or types, in another order, or with other NCCL_ settings",
        "make all ranks take the same path, with the same shapes and the same environment";
    "duplicate gpu detected" => "two ranks share a GPU":
        "NCCL needs a GPU for each rank of a communicator",
        "choose each process's GPU from its local rank before it creates the communicator";
    "race reported between" | "potential*hazard detected at __shared__" => "threads race on shared memory":
        "one thread writes what another uses, with no barrier between them",
        "put a barrier between the two lines; `warpline run --device sanitizer` finds races with no GPU";
    "err_nvgpuctrperm" => "the profiler may not read the GPU's counters":
        "the driver keeps them for administrators",
        "profile as root, or load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0";
}

/// Other words for a library's status.
pub static ALIASES: &[(&str, &str)] = &[
    ("nccl*unhandled cuda error", "ncclUnhandledCudaError"),
    ("nccl*unhandled system error", "ncclSystemError"),
    ("nccl*internal error", "ncclInternalError"),
    ("nccl*invalid usage", "ncclInvalidUsage"),
    ("nccl*remote process exited", "ncclRemoteError"),
    ("nccl*connection closed by remote peer", "ncclRemoteError"),
    ("gpu has fallen off the bus", "Xid 79"),
];
