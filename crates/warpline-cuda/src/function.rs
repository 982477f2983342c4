//! A kernel: what it uses, its settings, and how many of its blocks fit on the GPU.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::Arc;

use crate::api::{self, CUfunction_attribute, Handle};
use crate::{CachePreference, Context, Error, Module, Result};

/// A kernel of a loaded [`Module`], which it keeps loaded.
#[derive(Clone, Debug)]
pub struct Function {
    pub(crate) module: Module,
    pub(crate) handle: Handle,
    pub(crate) name: Arc<str>,
}

/// What a compiled kernel uses and allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionAttributes {
    /// The registers of each thread.
    pub registers: u32,
    /// The local memory of each thread: its stack and spilled registers.
    pub local_bytes: u32,
    /// The shared memory that the kernel declares with a size.
    pub static_shared_bytes: u32,
    /// The constant memory that its module declares.
    pub constant_bytes: u32,
    /// The largest block that can be launched.
    pub max_threads_per_block: u32,
    /// The most dynamic shared memory that a launch may ask for.
    pub max_dynamic_shared_bytes: u32,
}

/// The launch size that keeps the most threads resident.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occupancy {
    /// The threads in a block. It is zero if no block fits, for want of shared memory.
    pub block_size: u32,
    /// How many such blocks fill the GPU.
    pub blocks_to_fill: u32,
}

impl Function {
    /// Its name in the module.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The module that it belongs to.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The `CUfunction`.
    #[inline]
    pub fn raw(&self) -> *mut c_void {
        self.handle.raw()
    }

    #[inline]
    pub(crate) fn context(&self) -> &Context {
        self.module.context()
    }

    /// Its registers, memory and limits.
    pub fn attributes(&self) -> Result<FunctionAttributes> {
        let read = |attribute| {
            let mut value = 0;
            self.context()
                // SAFETY: the function is alive and the output valid.
                .call(|api| unsafe { api.cuFuncGetAttribute(&mut value, attribute, self.raw()) })?;
            count(value, "cuFuncGetAttribute")
        };
        Ok(FunctionAttributes {
            registers: read(api::CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            local_bytes: read(api::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
            static_shared_bytes: read(api::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?,
            constant_bytes: read(api::CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES)?,
            max_threads_per_block: read(api::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            max_dynamic_shared_bytes: read(api::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?,
        })
    }

    /// Lets launches ask for this much dynamic shared memory. Going past 48 KiB in all takes this call.
    pub fn set_max_dynamic_shared_bytes(&self, bytes: u32) -> Result<()> {
        self.set(api::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, saturate(bytes)).map_err(|error| {
            error.detail("while", || {
                format!("allowing `{}` {bytes} bytes of dynamic shared memory", self.name)
            })
        })
    }

    /// Hints what percentage of the L1 cache should be shared memory. `None` leaves it to the driver.
    pub fn set_shared_carveout(&self, percent: Option<u32>) -> Result<()> {
        let value = percent.map_or(api::CU_SHAREDMEM_CARVEOUT_DEFAULT, saturate);
        self.set(api::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, value).map_err(|error| {
            error.detail("while", || format!("setting the carve-out of `{}` to {value}%", self.name))
        })
    }

    fn set(&self, attribute: CUfunction_attribute, value: c_int) -> Result<()> {
        // SAFETY: the function is alive, and the driver checks the value.
        self.context().call(|api| unsafe { api.cuFuncSetAttribute(self.raw(), attribute, value) })
    }

    /// Overrides the context's preference for this kernel.
    pub fn set_cache_preference(&self, preference: CachePreference) -> Result<()> {
        // SAFETY: the function is alive, and the value is one of the enum's.
        self.context().call(|api| unsafe { api.cuFuncSetCacheConfig(self.raw(), preference as c_uint) })
    }

    /// The best block size, up to `max_block_size`, for blocks with this much dynamic shared memory.
    pub fn suggest_block_size(&self, shared_bytes: u32, max_block_size: Option<u32>) -> Result<Occupancy> {
        const CALL: &str = "cuOccupancyMaxPotentialBlockSize";
        let (mut blocks, mut threads, limit) = (0, 0, max_block_size.map_or(0, saturate));
        // SAFETY: the function is alive and the outputs valid.
        self.context().call(|api| unsafe {
            api.cuOccupancyMaxPotentialBlockSize(
                &mut blocks,
                &mut threads,
                self.raw(),
                None,
                shared_bytes as _,
                limit,
            )
        })?;
        Ok(Occupancy { block_size: count(threads, CALL)?, blocks_to_fill: count(blocks, CALL)? })
    }

    /// How many blocks of this size, with this much dynamic shared memory, fit on one multiprocessor.
    pub fn active_blocks_per_multiprocessor(&self, block_size: u32, shared_bytes: u32) -> Result<u32> {
        let (mut blocks, threads) = (0, saturate(block_size));
        // SAFETY: the function is alive and the output valid.
        self.context().call(|api| unsafe {
            api.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                self.raw(),
                threads,
                shared_bytes as _,
            )
        })?;
        count(blocks, "cuOccupancyMaxActiveBlocksPerMultiprocessor")
    }
}

/// A value too large for the driver's `int` must stay too large, not turn negative.
fn saturate(value: u32) -> c_int {
    c_int::try_from(value).unwrap_or(c_int::MAX)
}

fn count(value: c_int, call: &str) -> Result<u32> {
    u32::try_from(value).map_err(|_| Error::nonsense(call, value))
}
