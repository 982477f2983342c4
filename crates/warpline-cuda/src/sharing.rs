//! What the driver knows of the pointers and streams of other code in the process.

use std::ffi::{c_int, c_uint, c_void};
use std::ops::Range;
use std::ptr::null_mut;

use crate::api::{
    CU_MEMORYTYPE_HOST, CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_STREAM_CAPTURE_STATUS_NONE,
};
use crate::{CaptureMode, Context, DeviceAddress, ErrorKind, Event, Result, Status, Stream};

/// What an address leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PointerInfo {
    /// Whether it is pinned memory of the host's.
    pub is_on_host: bool,
    /// Whether its pages move to whoever touches them.
    pub is_managed: bool,
    /// Whether kernels of the context that was asked can use it at this address.
    pub is_reachable: bool,
    /// Whether it is an allocation of a context, and no range that was mapped piece by piece.
    pub has_context: bool,
    /// The GPU that it was allocated for, if the driver says.
    pub ordinal: Option<usize>,
    /// The allocation or reservation around it, if the driver says.
    pub range: Option<Range<DeviceAddress>>,
}

impl Context {
    /// What is at an address, or `None` if it is no memory that the driver knows.
    pub fn pointer_info(&self, address: DeviceAddress) -> Result<Option<PointerInfo>> {
        let (mut kind, mut is_managed, mut ordinal): (c_uint, c_uint, c_int) = (0, 0, -1);
        let (mut owner, mut on_device, mut start, mut bytes) = (0_usize, 0_u64, 0_u64, 0_usize);
        let mut attributes = [
            CU_POINTER_ATTRIBUTE_CONTEXT,
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
            CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let mut outputs: [*mut c_void; 7] = [
            (&raw mut owner).cast(),
            (&raw mut kind).cast(),
            (&raw mut on_device).cast(),
            (&raw mut is_managed).cast(),
            (&raw mut ordinal).cast(),
            (&raw mut start).cast(),
            (&raw mut bytes).cast(),
        ];
        // Old drivers refuse the later attributes.
        for count in [7, 5, 4] {
            // SAFETY: each output has its attribute's type, and the address is only looked up.
            let is_answered = self.attempt(&[Status::INVALID_VALUE], |api| unsafe {
                api.cuPointerGetAttributes(count, attributes.as_mut_ptr(), outputs.as_mut_ptr(), address)
            })?;
            if is_answered {
                return Ok((kind != 0).then(|| PointerInfo {
                    is_on_host: kind == CU_MEMORYTYPE_HOST && is_managed == 0,
                    is_managed: is_managed != 0,
                    is_reachable: on_device == address,
                    has_context: owner != 0,
                    ordinal: ordinal.try_into().ok(),
                    range: Some(start..start.saturating_add(bytes as u64))
                        .filter(|range| range.contains(&address)),
                }));
            }
        }
        Ok(None)
    }

    /// Moves an event to the end of all that any code has queued in the context. A driver before CUDA 12.5 can only
    /// wait for that. Either spoils a capture on any stream.
    pub fn record_all(&self, event: &Event) -> Result<()> {
        // SAFETY: both are alive.
        match self.call(|api| unsafe { api.cuCtxRecordEvent(self.raw(), event.raw()) }) {
            Err(error) if error.kind() == ErrorKind::MissingSymbol => self.synchronize(),
            recorded => recorded,
        }
    }

    /// Keeps this thread's later calls from spoiling the captures of other threads.
    pub fn ignore_captures(&self) {
        // SAFETY: the argument is valid to read and write.
        let _ = self
            .call(|api| unsafe { api.cuThreadExchangeStreamCaptureMode(&mut (CaptureMode::Relaxed as _)) });
    }
}

impl Stream {
    /// Whether it was made in its [`context`](Self::context), as far as the driver can tell.
    pub fn is_in_its_context(&self) -> Result<bool> {
        let mut owner = null_mut();
        // SAFETY: the stream is alive and the output valid.
        match self.context().call(|api| unsafe { api.cuStreamGetCtx(self.raw(), &mut owner) }) {
            Err(error) if error.kind() == ErrorKind::MissingSymbol => Ok(true),
            asked => asked.map(|()| owner == self.context().raw()),
        }
    }

    /// Whether work that is queued here would be recorded in a graph, and not run.
    pub fn is_capturing(&self) -> Result<bool> {
        let mut status = CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is alive and the output valid.
        match self.context().call(|api| unsafe { api.cuStreamIsCapturing(self.raw(), &mut status) }) {
            Err(error) if error.kind() == ErrorKind::MissingSymbol => Ok(false),
            asked => asked.map(|()| status != CU_STREAM_CAPTURE_STATUS_NONE),
        }
    }
}
