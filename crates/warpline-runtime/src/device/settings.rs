//! A device's attributes, limits and preferences, and the profiler's switch.

use warpline_cuda as cuda;

use super::{Capacity, Gpu};
use crate::{Device, Error, Result};

/// Declares public enums whose variants have namesakes in the driver's crate, which stays private.
macro_rules! mirror {
    ($($(#[$doc:meta])* pub enum $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Every variant.
            pub fn all() -> impl Iterator<Item = Self> {
                [$(Self::$variant),*].into_iter()
            }

            fn raw(self) -> cuda::$name {
                match self {
                    $(Self::$variant => cuda::$name::$variant,)*
                }
            }
        }
    )*};
}

mirror! {
    /// A property of a device, for [`Device::attribute`].
    pub enum Attribute {
        /// The most threads in a block.
        MaxThreadsPerBlock,
        /// A block's greatest extent in x.
        MaxBlockX,
        /// A block's greatest extent in y.
        MaxBlockY,
        /// A block's greatest extent in z.
        MaxBlockZ,
        /// A grid's greatest extent in x.
        MaxGridX,
        /// A grid's greatest extent in y.
        MaxGridY,
        /// A grid's greatest extent in z.
        MaxGridZ,
        /// The shared memory that a block may have without opting in to more.
        MaxSharedBytesPerBlock,
        /// The size of constant memory.
        ConstantBytes,
        /// The threads in a warp.
        WarpSize,
        /// The 32-bit registers that a block may have.
        MaxRegistersPerBlock,
        /// The multiprocessors' usual clock rate.
        ClockKilohertz,
        /// The number of multiprocessors.
        MultiprocessorCount,
        /// 1 if a watchdog ends long kernels.
        KernelTimeout,
        /// 1 if the GPU's memory is the host's.
        Integrated,
        /// 1 if kernels on different streams can overlap.
        ConcurrentKernels,
        /// 1 if memory errors are corrected.
        EccEnabled,
        /// The memory's peak clock rate.
        MemoryClockKilohertz,
        /// The width of the memory bus.
        MemoryBusBits,
        /// The size of the L2 cache.
        L2CacheBytes,
        /// The most threads resident on a multiprocessor.
        MaxThreadsPerMultiprocessor,
        /// How many copies can run beside kernels.
        CopyEngineCount,
        /// The first part of the compute capability.
        CapabilityMajor,
        /// The second part of the compute capability.
        CapabilityMinor,
        /// 1 if streams can have priorities.
        StreamPriorities,
        /// The shared memory of a multiprocessor.
        MaxSharedBytesPerMultiprocessor,
        /// The 32-bit registers of a multiprocessor.
        MaxRegistersPerMultiprocessor,
        /// 1 if unified memory can be allocated.
        ManagedMemory,
        /// 1 if atomics on host memory are atomic for the host as well.
        HostNativeAtomics,
        /// How many times faster `f32` arithmetic is than `f64`.
        SingleToDoubleSpeedRatio,
        /// 1 if kernels can address ordinary host memory.
        PageableMemoryAccess,
        /// 1 if the host may touch unified memory while any kernel runs.
        ConcurrentManagedAccess,
        /// 1 if cooperative launches work.
        CooperativeLaunch,
        /// The shared memory that a block may have after opting in.
        MaxSharedBytesPerBlockOptIn,
        /// The most blocks resident on a multiprocessor. Since CUDA 11.0.
        MaxBlocksPerMultiprocessor,
        /// How much of the L2 cache can be set aside. Since CUDA 11.0.
        MaxPersistingL2Bytes,
        /// The shared memory that the driver takes in each block. Since CUDA 11.0.
        ReservedSharedBytesPerBlock,
    }

    /// An adjustable limit of a GPU, for [`Device::limit`] and [`Device::set_limit`].
    pub enum Limit {
        /// The bytes of stack for each thread.
        StackSize,
        /// The bytes of the buffer behind `printf` in foreign PTX. `print!` does not use it.
        PrintfBufferSize,
        /// The bytes of the heap behind `malloc` in foreign PTX.
        MallocHeapSize,
        /// How deeply nested a kernel may be and still wait for its children. Before `sm_90` only.
        DeviceSynchronizeDepth,
        /// How many launches made by kernels may be outstanding.
        PendingDeviceLaunches,
        /// A hint of how many bytes the L2 cache should fetch at once, up to 128.
        L2FetchGranularity,
        /// The bytes of L2 cache set aside for persisting accesses.
        PersistingL2Size,
    }

    /// How a GPU should divide the memory that its L1 cache and shared memory have in common.
    pub enum CachePreference {
        /// Leave it to the driver.
        None,
        /// More shared memory.
        Shared,
        /// More L1 cache.
        L1,
        /// The same of each.
        Equal,
    }

    /// The width of shared memory's banks, which only `sm_3x` GPUs can change.
    pub enum SharedBankSize {
        /// The GPU's own.
        Default,
        /// Four bytes.
        FourBytes,
        /// Eight bytes.
        EightBytes,
    }
}

impl Device {
    /// An attribute's value, or `None` if the device or its driver does not have it.
    ///
    /// The CPU has those that bound a launch, and counts its threads as multiprocessors.
    pub fn attribute(&self, attribute: Attribute) -> Result<Option<usize>> {
        let value = match self.gpu() {
            Some(gpu) => gpu.context.device().attribute(attribute.raw()).map_err(Error::driver)?,
            None => cpu_attribute(attribute, self.shape_hints().multiprocessors),
        };
        Ok(value.map(|value| value as usize))
    }

    /// A limit's value, or `None` if the device does not have it. The CPU has none.
    pub fn limit(&self, limit: Limit) -> Result<Option<usize>> {
        self.ask_gpu(None, |gpu| gpu.context.limit(limit.raw()))
    }

    /// Sets a limit and returns the value that it took, or `None` if the device does not have it.
    ///
    /// The driver may round the value. The stack never shrinks, since recursive kernels anywhere in the
    /// process may count on it.
    pub fn set_limit(&self, limit: Limit, value: usize) -> Result<Option<usize>> {
        self.ask_gpu(None, |gpu| gpu.set_limit(limit.raw(), value))
    }

    /// The GPU's preference between its L1 cache and shared memory. The CPU has none.
    pub fn cache_preference(&self) -> Result<CachePreference> {
        let raw = self.ask_gpu(cuda::CachePreference::None, |gpu| gpu.context.cache_preference())?;
        Ok(CachePreference::all().find(|known| known.raw() == raw).unwrap_or(CachePreference::None))
    }

    /// Sets that preference for all kernels. It is a hint, which the CPU ignores.
    pub fn set_cache_preference(&self, preference: CachePreference) -> Result<()> {
        self.ask_gpu((), |gpu| gpu.context.set_cache_preference(preference.raw()))
    }

    /// The width of shared memory's banks.
    pub fn shared_bank_size(&self) -> Result<SharedBankSize> {
        let raw = self.ask_gpu(cuda::SharedBankSize::Default, |gpu| gpu.context.shared_bank_size())?;
        Ok(SharedBankSize::all().find(|known| known.raw() == raw).unwrap_or(SharedBankSize::Default))
    }

    /// Asks for a width of shared memory's banks. A device that cannot change it ignores this.
    pub fn set_shared_bank_size(&self, size: SharedBankSize) -> Result<()> {
        self.ask_gpu((), |gpu| gpu.context.set_shared_bank_size(size.raw()))
    }

    /// Tells an attached profiler, such as Nsight Systems, to start collecting. Without one, and on
    /// the CPU, it does nothing.
    pub fn start_profiler(&self) -> Result<()> {
        self.ask_gpu((), |gpu| gpu.context.start_profiler())
    }

    /// Tells an attached profiler to stop collecting.
    pub fn stop_profiler(&self) -> Result<()> {
        self.ask_gpu((), |gpu| gpu.context.stop_profiler())
    }

    pub(crate) fn ask_gpu<T>(&self, on_cpu: T, call: impl Fn(&Gpu) -> cuda::Result<T>) -> Result<T> {
        self.check()?;
        let Some(gpu) = self.gpu() else { return Ok(on_cpu) };
        // A setting applies to the launches that come after it, and to no earlier one.
        gpu.queues.flush()?;
        self.with_room(|| call(gpu)).map_err(Error::driver)
    }
}

fn cpu_attribute(attribute: Attribute, multiprocessors: u32) -> Option<u32> {
    let capacity = Capacity::CPU;
    Some(match attribute {
        Attribute::MaxThreadsPerBlock => capacity.threads_per_block,
        Attribute::MaxBlockX => capacity.block[0],
        Attribute::MaxBlockY => capacity.block[1],
        Attribute::MaxBlockZ => capacity.block[2],
        Attribute::MaxGridX => capacity.grid[0],
        Attribute::MaxGridY => capacity.grid[1],
        Attribute::MaxGridZ => capacity.grid[2],
        Attribute::MaxSharedBytesPerBlock => crate::compile::STATIC_SHARED_BYTES,
        Attribute::MaxSharedBytesPerBlockOptIn => capacity.shared_bytes,
        Attribute::MaxThreadsPerMultiprocessor => capacity.threads_per_multiprocessor,
        Attribute::MultiprocessorCount => multiprocessors,
        Attribute::WarpSize => warpline_ir::WARP_SIZE,
        Attribute::Integrated
        | Attribute::ManagedMemory
        | Attribute::ConcurrentManagedAccess
        | Attribute::CooperativeLaunch => 1,
        _ => return None,
    })
}
