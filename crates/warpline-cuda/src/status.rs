//! Every status that the driver can return, with its cause and the next step.

use std::fmt;

/// A `CUresult`. Any integer is one: a newer driver may return codes that the table lacks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Status(pub i32);

struct Row {
    status: Status,
    name: &'static str,
    sticky: bool,
    cause: &'static str,
    remedy: &'static str,
}

impl Status {
    /// Every status in the table, by rising code.
    pub fn known() -> impl Iterator<Item = Self> {
        TABLE.iter().map(|row| row.status)
    }

    /// The status with this name in `cuda.h`.
    pub fn from_name(name: &str) -> Option<Self> {
        TABLE.iter().find(|row| row.name == name).map(|row| row.status)
    }

    /// The name in `cuda.h`, such as `CUDA_ERROR_OUT_OF_MEMORY`.
    pub fn name(self) -> Option<&'static str> {
        self.row().map(|row| row.name)
    }

    /// Why a call returns it.
    pub fn cause(self) -> &'static str {
        self.row().map_or("the driver is newer than Warpline, or is not a real driver", |row| row.cause)
    }

    /// What to do about it.
    pub fn remedy(self) -> &'static str {
        self.row().map_or("look up the code under `CUresult` in NVIDIA's driver API manual", |row| row.remedy)
    }

    /// Whether it leaves the GPU unusable until the process is restarted.
    pub fn is_sticky(self) -> bool {
        self.row().is_some_and(|row| row.sticky)
    }

    /// Whether a kernel's own code is what causes it.
    pub fn is_kernel_fault(self) -> bool {
        matches!(self.0, 700 | 714..=719)
    }

    /// The remedy, and the steps that follow from the kind of status.
    pub fn advice(self) -> impl Iterator<Item = &'static str> {
        let sanitizer = "the sanitizer finds the line and the thread, with no GPU:\n\
            set WARPLINE_DEVICE=sanitizer, or use `warpline run --device sanitizer`";
        let restart = "this process cannot use the GPU again: restart it";
        [
            Some(self.remedy()),
            self.is_kernel_fault().then_some(sanitizer),
            self.is_sticky().then_some(restart),
        ]
        .into_iter()
        .flatten()
    }

    fn row(self) -> Option<&'static Row> {
        TABLE.iter().find(|row| row.status == self)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", self.name().unwrap_or("an unknown status"), self.0)
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

macro_rules! statuses {
    ($($code:literal $name:ident $($sticky:ident)?: $cause:literal, $remedy:literal;)*) => {
        impl Status {
            $(#[doc = concat!("Code ", $code, ": ", $cause, ".")] pub const $name: Self = Self($code);)*
        }

        static TABLE: &[Row] = &[$(Row {
            status: Status::$name,
            name: if $code == 0 { "CUDA_SUCCESS" } else { concat!("CUDA_ERROR_", stringify!($name)) },
            sticky: statuses!(@is $($sticky)?),
            cause: $cause,
            remedy: $remedy,
        }),*];
    };
    (@is sticky) => { true };
    (@is) => { false };
}

statuses! {
    0 SUCCESS: "the call succeeded",
        "nothing needs doing";
    1 INVALID_VALUE: "an argument is outside the range that the call accepts",
        "check sizes, addresses and launch dimensions against the limits of the device and the kernel";
    2 OUT_OF_MEMORY: "there is not enough free memory for the request",
        "free some memory or ask for less; `nvidia-smi` shows what other processes hold";
    3 NOT_INITIALIZED: "the driver has not started in this process, or failed to",
        "check that `nvidia-smi` works, and that the process was not forked after using the GPU";
    4 DEINITIALIZED: "the driver is shutting down, as it does when the process exits",
        "finish GPU work and join its threads before `main` returns";
    5 PROFILER_DISABLED: "profiling is turned off for this run, often because another tool has taken it over",
        "run under one profiler at a time";
    6 PROFILER_NOT_INITIALIZED: "the profiler was used before it was set up",
        "update the driver: current ones need no set-up";
    7 PROFILER_ALREADY_STARTED: "the profiler was already running",
        "pair each start with one stop";
    8 PROFILER_ALREADY_STOPPED: "the profiler was not running",
        "pair each stop with one start";
    34 STUB_LIBRARY: "the library is a CUDA toolkit's stub, which exists only to link against",
        "take the `stubs` folder off the library path, and install the NVIDIA driver if there is none";
    36 CALL_REQUIRES_NEWER_DRIVER: "the installed driver is too old for this call",
        "update the NVIDIA driver";
    46 DEVICE_UNAVAILABLE: "the GPU is reserved by another process, or closed to computing",
        "see its processes and compute mode in `nvidia-smi`, or choose another GPU";
    100 NO_DEVICE: "the driver sees no GPU that it can compute on",
        "check `nvidia-smi` and CUDA_VISIBLE_DEVICES; start a container with `--gpus all`";
    101 INVALID_DEVICE: "no GPU has this number, or this GPU cannot do what was asked",
        "compare the number and CUDA_VISIBLE_DEVICES with `nvidia-smi -L`";
    102 DEVICE_NOT_LICENSED: "this virtual GPU has no licence",
        "see the licence state in `nvidia-smi -q`, and check the way to the licence server";
    200 INVALID_IMAGE: "the code is not a valid cubin, fatbin or PTX text, or is in a format newer than the driver",
        "`warpline inspect` says whether the file is whole and what it is for; build it with a toolkit that the driver supports";
    201 INVALID_CONTEXT: "the thread has no current context, or has one that no longer exists",
        "make a live context current on this thread first";
    202 CONTEXT_ALREADY_CURRENT: "the context was already the current one",
        "leave out the second push";
    205 MAP_FAILED: "memory or a graphics resource could not be mapped",
        "map less at once, and check the limit on locked memory (`ulimit -l`)";
    206 UNMAP_FAILED: "memory or a graphics resource could not be unmapped",
        "unmap only what is mapped, with the address that mapped it";
    207 ARRAY_IS_MAPPED: "a CUDA array cannot be destroyed while it is mapped",
        "unmap it first";
    208 ALREADY_MAPPED: "the resource is mapped already",
        "use the existing mapping, or unmap it first";
    209 NO_BINARY_FOR_GPU: "the code was built for other GPU architectures only",
        "build it for this GPU's compute capability, or include PTX; `warpline inspect` shows what a binary is for";
    210 ALREADY_ACQUIRED: "the resource is held already",
        "release it before acquiring it again";
    211 NOT_MAPPED: "the resource is not mapped",
        "map it before use";
    212 NOT_MAPPED_AS_ARRAY: "the resource is mapped, but not as an array",
        "ask for its pointer instead";
    213 NOT_MAPPED_AS_POINTER: "the resource is mapped, but not as a pointer",
        "ask for its array instead";
    214 ECC_UNCORRECTABLE: "the GPU's memory had a bit error that could not be repaired",
        "distrust this run's results, and have the GPU checked: `nvidia-smi -q -d ECC`";
    215 UNSUPPORTED_LIMIT: "this GPU has no such limit",
        "leave the limit alone on this GPU";
    216 CONTEXT_ALREADY_IN_USE: "the context admits one thread at a time, and another has it",
        "release it on the other thread, or change the GPU's compute mode";
    217 PEER_ACCESS_UNSUPPORTED: "these two GPUs cannot address each other's memory",
        "copy between them instead; `nvidia-smi topo -m` shows how they are connected";
    218 INVALID_PTX:
        "the driver's compiler refused the PTX: it has an error, or its `.target` is newer than the GPU",
        "`warpline check` finds the line and the reason with no GPU, as does the compiler's log";
    219 INVALID_GRAPHICS_CONTEXT: "the OpenGL or Direct3D context is missing or unfit",
        "make a graphics context on the same GPU current first";
    220 NVLINK_UNCORRECTABLE: "a transfer over NVLink was corrupted beyond repair",
        "distrust this run's results, and have the links checked: `nvidia-smi nvlink -e`";
    221 JIT_COMPILER_NOT_FOUND: "the driver cannot find its PTX compiler, libnvidia-ptxjitcompiler",
        "reinstall the driver; in a container, include `compute` in NVIDIA_DRIVER_CAPABILITIES";
    222 UNSUPPORTED_PTX_VERSION: "the PTX has a `.version` newer than the driver knows",
        "update the driver, or produce the PTX with an older toolkit";
    223 JIT_COMPILATION_DISABLED: "compiling PTX is turned off in this process",
        "unset CUDA_DISABLE_PTX_JIT and CUDA_DISABLE_JIT";
    224 UNSUPPORTED_EXEC_AFFINITY: "this GPU cannot confine a context in the way that was asked",
        "create the context without an execution affinity";
    225 UNSUPPORTED_DEVSIDE_SYNC: "a kernel calls cudaDeviceSynchronize, which this GPU does not allow",
        "move the work that follows the wait into a tail launch";
    226 CONTAINED sticky: "the GPU isolated a fault, in its hardware or in an access to another GPU's memory",
        "check accesses to peer memory, and look for `Xid` in the system log";
    300 INVALID_SOURCE: "the device code failed to compile or link",
        "see the compiler's log, and check that the code was built for this GPU";
    301 FILE_NOT_FOUND: "the driver could not open a file that it was given",
        "check the path and its permissions";
    302 SHARED_OBJECT_SYMBOL_NOT_FOUND: "a symbol that the code refers to is defined nowhere",
        "link the module or library that defines it";
    303 SHARED_OBJECT_INIT_FAILED: "a library that the driver needs failed to start",
        "reinstall the driver, so that all its libraries are of one version";
    304 OPERATING_SYSTEM: "the operating system refused a request of the driver",
        "check access to /dev/nvidia*, the limits in `ulimit -a`, and any sandbox";
    400 INVALID_HANDLE:
        "a stream, event, module or kernel is gone, belongs to another GPU, or is unfit for this call",
        "use each object with the GPU that made it, and time only recorded events that have timing";
    401 ILLEGAL_STATE: "an object is not in the state that the call needs",
        "check the order of calls, such as beginning a capture twice";
    402 LOSSY_QUERY: "the object holds more than this query can express",
        "use the newer form of the query, with all its outputs";
    500 NOT_FOUND: "no kernel, variable or other symbol has this name",
        "check the spelling; C++ names are mangled unless they are `extern \"C\"`";
    600 NOT_READY: "the work has not finished yet",
        "wait for it, or ask again later";
    700 ILLEGAL_ADDRESS sticky: "a kernel read or wrote an address that is not its memory",
        "look for an index out of bounds, freed memory or a host pointer in unchecked code";
    701 LAUNCH_OUT_OF_RESOURCES:
        "the block needs more registers than the GPU has, or the arguments do not match the kernel",
        "launch fewer threads per block, or cap the kernel's registers";
    702 LAUNCH_TIMEOUT sticky: "a kernel ran for longer than the display's watchdog allows",
        "split the work into shorter launches, or use a GPU that drives no display";
    703 LAUNCH_INCOMPATIBLE_TEXTURING: "the kernel's texturing mode does not fit the launch",
        "build all its modules with one texturing mode";
    704 PEER_ACCESS_ALREADY_ENABLED: "access to this peer is on already",
        "nothing needs doing";
    705 PEER_ACCESS_NOT_ENABLED: "access to this peer was never turned on",
        "enable it first";
    708 PRIMARY_CONTEXT_ACTIVE: "the GPU's primary context has started, so its flags are fixed",
        "set the flags before anything in the process uses the GPU";
    709 CONTEXT_IS_DESTROYED: "the context was destroyed or reset while still in use",
        "find the code that calls cudaDeviceReset or cuCtxDestroy, and run it last";
    710 ASSERT sticky: "an assertion failed in a kernel",
        "see the file, line and thread that the driver printed on standard error";
    711 TOO_MANY_PEERS: "the GPU has no room for another peer",
        "disable access to a peer that is no longer needed";
    712 HOST_MEMORY_ALREADY_REGISTERED: "part of this host memory is pinned already",
        "register each range once, without overlap";
    713 HOST_MEMORY_NOT_REGISTERED: "this host memory was never registered",
        "unregister with the pointer that was registered";
    714 HARDWARE_STACK_ERROR sticky: "a kernel overran or corrupted its call stack",
        "recurse less deeply, or raise the stack size limit";
    715 ILLEGAL_INSTRUCTION sticky:
        "a kernel ran an instruction that is invalid on this GPU or in that state",
        "check inline PTX, the masks of warp operations, and the architecture it was built for";
    716 MISALIGNED_ADDRESS sticky: "a kernel used an address that is not a multiple of the access's size",
        "check pointer casts and the offsets of vector loads and stores";
    717 INVALID_ADDRESS_SPACE sticky:
        "a kernel used an address from the wrong memory space, as in an atomic on local memory",
        "check conversions between generic, global, shared and local addresses";
    718 INVALID_PC sticky: "a kernel jumped to an address that holds no code",
        "check function pointers, and writes past the end of local arrays";
    719 LAUNCH_FAILED sticky: "a kernel trapped or faulted while running",
        "look for a `trap`, a bad pointer or an index beyond shared memory";
    720 COOPERATIVE_LAUNCH_TOO_LARGE: "a cooperative launch has more blocks than fit on the GPU at once",
        "launch at most the active blocks per multiprocessor times the number of multiprocessors";
    721 TENSOR_MEMORY_LEAK sticky: "a kernel ended while it still held tensor memory",
        "free each `tcgen05.alloc` on every path out of the kernel";
    800 NOT_PERMITTED: "the call is not allowed here, or not for this user",
        "make no CUDA calls from a stream callback, and check the user's rights to the GPU";
    801 NOT_SUPPORTED: "this GPU, driver or operating system lacks the feature",
        "check the device's attributes first, and do without the feature";
    802 SYSTEM_NOT_READY: "a service that the GPUs depend on is not running",
        "on a machine with NVSwitch, start nvidia-fabricmanager, of the driver's own version";
    803 SYSTEM_DRIVER_MISMATCH: "the driver's library and its kernel module are of different versions",
        "reboot if the driver was just updated; otherwise take any `compat` folder off the library path";
    804 COMPAT_NOT_SUPPORTED_ON_DEVICE:
        "a forward-compatibility library is in use, and this GPU does not support that",
        "take the `compat` folder off the library path, or reboot if the driver was just updated";
    805 MPS_CONNECTION_FAILED: "the Multi-Process Service cannot be reached",
        "start nvidia-cuda-mps-control, or correct CUDA_MPS_PIPE_DIRECTORY";
    806 MPS_RPC_FAILURE: "a request to the Multi-Process Service failed on its way",
        "read the service's log, and restart it";
    807 MPS_SERVER_NOT_READY: "the Multi-Process Service takes no clients now, perhaps after a fault",
        "try again once its clients have ended, or restart it";
    808 MPS_MAX_CLIENTS_REACHED: "the Multi-Process Service has all the clients that it can hold",
        "run fewer processes on this GPU";
    809 MPS_MAX_CONNECTIONS_REACHED: "the Multi-Process Service has run out of connections to the GPU",
        "lower CUDA_DEVICE_MAX_CONNECTIONS, or run fewer processes";
    810 MPS_CLIENT_TERMINATED sticky: "the Multi-Process Service ended this client",
        "read the service's log for the reason";
    811 CDP_NOT_SUPPORTED: "the code launches kernels from kernels, which this set-up does not allow",
        "run it outside the Multi-Process Service, or launch from the host";
    812 CDP_VERSION_MISMATCH: "the code mixes the old and the new way of launching kernels from kernels",
        "build all of it with one toolkit and one set of flags";
    900 STREAM_CAPTURE_UNSUPPORTED: "the call is not allowed while a stream is being captured",
        "move reads and waits out of the capture";
    901 STREAM_CAPTURE_INVALIDATED: "an earlier error spoiled this capture",
        "fix the first error in the capture, and capture again";
    902 STREAM_CAPTURE_MERGE: "the call would join two separate captures",
        "do not wait in one capture for an event of another";
    903 STREAM_CAPTURE_UNMATCHED: "the capture began on another stream",
        "end it on the stream where it began";
    904 STREAM_CAPTURE_UNJOINED: "a stream that branched off in the capture was not joined again",
        "make the first stream wait for an event of each branch before the end";
    905 STREAM_CAPTURE_ISOLATION: "captured work would depend on work outside the capture",
        "wait for the outside work before the capture begins";
    906 STREAM_CAPTURE_IMPLICIT:
        "the legacy default stream was used, which would wait for a stream that is being captured",
        "capture on a non-blocking stream, and keep off the default stream";
    907 CAPTURED_EVENT: "the event was recorded in a capture, so it marks no real moment",
        "wait for or time only events that were recorded outside captures";
    908 STREAM_CAPTURE_WRONG_THREAD: "the capture was ended by a thread that did not begin it",
        "end it on the same thread, or capture in relaxed mode";
    909 TIMEOUT: "a wait ran out of time",
        "allow longer, or find why the awaited work does not finish";
    910 GRAPH_EXEC_UPDATE_FAILURE: "the new graph differs too much for an update in place",
        "instantiate the new graph instead";
    911 EXTERNAL_DEVICE sticky: "another device, whose data the GPU was waiting for, reported an error",
        "read the log of that device's driver";
    912 INVALID_CLUSTER_SIZE: "the cluster's size does not suit the launch or the GPU",
        "make the grid a multiple of the cluster, with at most 8 blocks in each";
    913 FUNCTION_NOT_LOADED: "the kernel has not been loaded yet",
        "load it with cuFuncLoad, or set CUDA_MODULE_LOADING=EAGER";
    914 INVALID_RESOURCE_TYPE: "a resource is of the wrong type for this call",
        "pass the type of resource that the call documents";
    915 INVALID_RESOURCE_CONFIGURATION: "the resources are too few for this call, or do not fit together",
        "ask for a share of the GPU that its hardware can give";
    916 KEY_ROTATION: "renewing the keys for confidential computing failed",
        "restart the process, and read the system log";
    999 UNKNOWN: "the driver failed without saying why, as it may after a suspend or a GPU fault",
        "check `nvidia-smi`, look for `Xid` in the system log, and reload nvidia_uvm or reboot";
}
