//! DLPack's tensors: reading and writing the C structs, and the way between a tensor and an array.

use std::ffi::c_void;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{NonNull, null_mut};
use std::sync::{Arc, Mutex};

use warpline_lang::Scalar;
use warpline_runtime::backend::{Buffer, Residence, error};
use warpline_runtime::{Device, Error, ErrorKind, Pinned, Result, Stream};

use super::ffi::{
    DLDevice, DLManagedTensor, DLManagedTensorVersioned, DLPACK_FLAG_BITMASK_READ_ONLY, DLPACK_VERSION,
    DLTensor,
};
use super::foreign::Elements;
use super::lend::sealed::Opened;
use super::{DataType, Lend};
use crate::Array;
use crate::array::checked_shape;
use crate::graph::ElementType;
use crate::layout::{Layout, Lengths, Strides};
use crate::schedule::Handle;

/// More axes than this are taken for a damaged struct. NumPy allows 64.
const MOST_AXES: usize = 1024;

/// Elements of any type, on their way from or to another library. Dropping it calls its producer's deleter.
///
/// It comes from a C struct ([`from_raw`](Self::from_raw)) or an array ([`export`](Self::export)), and becomes either
/// ([`into_raw`](Self::into_raw), [`into_array`](Self::into_array)). Nothing is copied.
pub struct Tensor(Box<Parts>);

struct Parts {
    /// With strides.
    elements: Elements,
    data_type: DataType,
    device: DLDevice,
    /// The stream that an array's elements are ready on.
    ready: Option<Stream>,
    /// The lock is never taken. It lets a [`Refused`] be shared between threads, as errors are.
    owner: Mutex<Box<dyn Send>>,
}

/// Calls a producer's deleter on drop.
struct Managed<M>(NonNull<M>, Option<unsafe extern "C" fn(*mut M)>);

// SAFETY: the caller of `from_raw` vouches that the deleter can be called on any thread.
unsafe impl<M> Send for Managed<M> {}

impl<M> Drop for Managed<M> {
    fn drop(&mut self) {
        // SAFETY: the struct is ours, and this is its last use.
        self.1.into_iter().for_each(|deleter| unsafe { deleter(self.0.as_ptr()) });
    }
}

/// A C struct, and all that it points to.
#[repr(C)]
struct Exported<M> {
    managed: M,
    _shape_and_strides: Vec<i64>,
    _owner: Mutex<Box<dyn Send>>,
}

unsafe extern "C" fn delete<M>(managed: *mut M) {
    if !managed.is_null() {
        // SAFETY: it is the first field of what `Tensor::leak` made, which a consumer deletes once.
        let exported = unsafe { Box::from_raw(managed.cast::<Exported<M>>()) };
        // The hook prints a panic of an owner's drop, which must not reach C.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(exported)));
    }
}

fn malformed(why: &str) -> Error {
    let help =
        "check that it is the kind of struct that its capsule's name says, and has not been consumed before";
    error(ErrorKind::InvalidArgument, "a DLPack tensor is malformed", &[("why", why), ("help", help)])
}

/// A stride as its producer meant it. CuPy divides a negative count of bytes by the element's size as if it were
/// unsigned, which C's arithmetic on pointers undoes.
fn signed(stride: i64, data_type: DataType) -> Option<isize> {
    let size = i64::from(data_type.bits / 8);
    let bytes = u64::try_from(stride).ok().and_then(|stride| stride.checked_mul(size as u64));
    let backwards = bytes.map(|bytes| bytes as i64).filter(|&bytes| bytes < 0 && bytes % size == 0);
    backwards.map_or(stride, |bytes| bytes / size).try_into().ok()
}

fn data_type_of(element: ElementType, name: &str) -> Result<DataType> {
    DataType::of_ty(&element.handle.ty()).ok_or_else(|| {
        let help = "`cast` the array, or share its memory with `raw::lend`";
        error(ErrorKind::Unsupported, format!("DLPack has no type for `{name}`"), &[("help", help)])
    })
}

impl Tensor {
    /// Takes over a producer's tensor.
    ///
    /// # Errors
    ///
    /// If it is null, malformed, or of another major version than 1. Its deleter has then been called, as DLPack asks.
    ///
    /// # Safety
    ///
    /// It must be a tensor that the caller owns, whose deleter can be called on any thread. Its elements must be as
    /// [`Foreign::into_array`](super::Foreign::into_array) demands.
    pub unsafe fn from_raw(tensor: *mut DLManagedTensorVersioned) -> Result<Self> {
        let pointer = NonNull::new(tensor).ok_or_else(|| malformed("the pointer to it is null"))?;
        // SAFETY: every version has these two fields.
        let (version, owner) = unsafe { ((*tensor).version, Box::new(Managed(pointer, (*tensor).deleter))) };
        if version.major != DLPACK_VERSION.major {
            let headline = format!(
                "a tensor has DLPack's version {}.{}, and Warpline reads 1.x",
                version.major, version.minor
            );
            let help = "ask the producer for that, as by `__dlpack__(max_version=(1, 1))`";
            return Err(error(ErrorKind::Unsupported, headline, &[("help", help)]));
        }
        // SAFETY: it has this version's layout, and the caller vouches for what it points to.
        unsafe {
            Self::read((*tensor).dl_tensor, (*tensor).flags & DLPACK_FLAG_BITMASK_READ_ONLY != 0, owner)
        }
    }

    /// [`from_raw`](Self::from_raw) for the struct from before version 1, which cannot say that it is read-only.
    ///
    /// # Safety
    ///
    /// As for that.
    pub unsafe fn from_raw_legacy(tensor: *mut DLManagedTensor) -> Result<Self> {
        let pointer = NonNull::new(tensor).ok_or_else(|| malformed("the pointer to it is null"))?;
        // SAFETY: the contract is the caller's.
        unsafe { Self::read((*tensor).dl_tensor, false, Box::new(Managed(pointer, (*tensor).deleter))) }
    }

    /// The shape and any strides must have `ndim` numbers.
    unsafe fn read(raw: DLTensor, is_read_only: bool, owner: Box<dyn Send>) -> Result<Self> {
        let rank = usize::try_from(raw.ndim).ok().filter(|&rank| rank <= MOST_AXES);
        let rank = rank.ok_or_else(|| malformed(&format!("it has {} axes", raw.ndim)))?;
        let read = |start: *mut i64| {
            // SAFETY: the contract is the caller's.
            (0..rank).map(|axis| unsafe { start.add(axis).read_unaligned() }).collect::<Vec<_>>()
        };
        if raw.shape.is_null() && rank > 0 {
            return Err(malformed(&format!("it has {rank} axes, and the pointer to its shape is null")));
        }
        let lengths = read(raw.shape);
        let shape: Option<Lengths> = lengths.iter().map(|&len| len.try_into().ok()).collect();
        let shape = shape.filter(|shape| checked_shape(shape).is_ok());
        let shape = shape.ok_or_else(|| malformed(&format!("it has the shape {lengths:?}")))?;
        let strides: Option<Strides> = match raw.strides.is_null() {
            true => Some(Layout::contiguous(&shape).strides),
            false => read(raw.strides).into_iter().map(|stride| signed(stride, raw.dtype)).collect(),
        };
        let address = match raw.data.expose_provenance() as u64 {
            0 => Some(0),
            data => data.checked_add(raw.byte_offset),
        };
        let (address, strides) =
            address.zip(strides).ok_or_else(|| malformed("it reaches beyond the address space"))?;
        let elements = Elements { address, shape, strides: Some(strides), is_read_only };
        Ok(Self(Box::new(Parts {
            elements,
            data_type: raw.dtype,
            device: raw.device,
            ready: None,
            owner: owner.into(),
        })))
    }

    /// Computes an array, and shares its memory with a consumer that will use it on `stream`. That stream waits for the
    /// array, and the host does not.
    ///
    /// With `&mut x` the two share the memory until the consumer has let go: `x` is never moved, and each sees what the
    /// other writes. With `&x` the tensor is read-only, and keeps its elements as a clone does. But while `x` is itself
    /// an import, or is exported as `&mut`, it stays where it is, and the tensor sees its writes. See [`Lend`].
    ///
    /// # Errors
    ///
    /// If DLPack lacks the type, and as for [`lend`](super::lend()).
    pub fn export<'a, T: Scalar>(array: impl Lend<'a, T>, stream: &Stream) -> Result<Self> {
        let data_type = data_type_of(ElementType::of::<T>(), std::any::type_name::<T>())?;
        Self::of_array(array.open()?, data_type, stream)
    }

    fn of_array(
        Opened { memory, is_writable }: Opened,
        data_type: DataType,
        stream: &Stream,
    ) -> Result<Self> {
        memory.buffer.hand_to(stream, is_writable)?;
        let address = memory.place().pointer::<u8>().expose_provenance() as u64;
        let elements = Elements {
            address,
            shape: memory.shape,
            strides: Some(memory.strides),
            is_read_only: !is_writable,
        };
        Ok(Self::of_buffer(memory.buffer, elements, data_type, Some(stream.clone())))
    }

    /// Waits for the copies that use some pinned elements, and hands them over, with one axis.
    ///
    /// # Errors
    ///
    /// If DLPack lacks the type, and as for [`Pinned::as_slice`].
    pub fn export_pinned<T: Scalar>(elements: Pinned<T>) -> Result<Self> {
        let data_type = data_type_of(ElementType::of::<T>(), std::any::type_name::<T>())?;
        let (shape, buffer) = ([elements.len()][..].into(), elements.into_buffer()?);
        let elements = Elements {
            address: buffer.raw_address(),
            shape,
            strides: Some([1][..].into()),
            is_read_only: false,
        };
        Ok(Self::of_buffer(buffer, elements, data_type, None))
    }

    fn of_buffer(
        buffer: Arc<Buffer>,
        mut elements: Elements,
        data_type: DataType,
        ready: Option<Stream>,
    ) -> Self {
        let (device_type, device_id) = match buffer.residence() {
            Residence::Host => (DLDevice::CPU, 0),
            Residence::Device => (DLDevice::CUDA, buffer.device().ordinal().unwrap_or(0) as i32),
            Residence::Pinned => (DLDevice::CUDA_HOST, 0),
            Residence::Managed => (DLDevice::CUDA_MANAGED, 0),
        };
        if elements.shape.contains(&0) {
            elements.address = 0;
        }
        let owner: Box<dyn Send> = Box::new(buffer.export(!elements.is_read_only));
        let device = DLDevice { device_type, device_id };
        Self(Box::new(Parts { elements, data_type, device, ready, owner: owner.into() }))
    }

    /// Marks it read-only. An array that was exported as `&mut` goes on writing the memory.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.0.elements.is_read_only = true;
        self
    }

    /// The type of its elements.
    pub fn data_type(&self) -> DataType {
        self.0.data_type
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.elements.shape
    }

    /// The step along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        self.0.elements.strides.as_deref().expect("a tensor has strides")
    }

    /// The element whose indices are all zero, with `byte_offset` added. It may be null if there is none.
    pub fn data(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0.elements.address as usize)
    }

    /// Whether its elements must not be written.
    pub fn is_read_only(&self) -> bool {
        self.0.elements.is_read_only
    }

    /// Where it says that it is.
    pub fn dl_device(&self) -> DLDevice {
        self.0.device
    }

    /// Opens the device that its elements are at home on: the CPU for pinned memory, and for managed memory the GPU that
    /// it was allocated for.
    ///
    /// # Errors
    ///
    /// If it is on another kind of device than Warpline has, or the GPU cannot be opened.
    pub fn device(&self) -> Result<Device> {
        if let Some(stream) = &self.0.ready {
            return Ok(stream.device().clone());
        }
        let device = self.0.device.open()?;
        match self.0.device.device_type {
            DLDevice::CUDA_MANAGED => {
                device.ordinal_of(self.0.elements.address)?.map_or(Ok(device), Device::cuda)
            }
            _ => Ok(device),
        }
    }

    /// An array over its elements, which must be ready on the thread's [current](Stream::current) stream on its
    /// [`device`](Self::device). See [`into_array_on`](Self::into_array_on).
    pub fn into_array<T: Scalar>(self) -> Result<Array<T>, Refused> {
        match self.device().and_then(|device| Stream::current(&device)) {
            Ok(stream) => self.into_array_on(&stream),
            Err(error) => Err(Refused { error, tensor: self }),
        }
    }

    /// An array over its elements, on the device of the stream that they are ready on. Writes to the array go to them.
    /// The deleter is called once no array needs them and the work on them has finished.
    ///
    /// The host's memory can go to the CPU or the sanitizer, and if it is pinned also to a GPU.
    ///
    /// # Errors
    ///
    /// If `T` is not its type, the elements are misaligned or not where the device can use them, or a graph is being
    /// captured. The error has the tensor.
    pub fn into_array_on<T: Scalar>(self, stream: &Stream) -> Result<Array<T>, Refused> {
        self.into_handle(ElementType::of::<T>(), std::any::type_name::<T>(), stream).map(Array::new)
    }

    fn into_handle(mut self, element: ElementType, name: &str, stream: &Stream) -> Result<Handle, Refused> {
        let imported = self.check(element, name, stream).and_then(|()| {
            let Parts { elements, owner, .. } = &mut *self.0;
            let owner = &mut || std::mem::replace(owner.get_mut().expect("it is never locked"), Box::new(()));
            // SAFETY: the caller of `from_raw` vouched for the elements, or they are an array's on this device, all of
            // whose work on foreign memory is ordered.
            unsafe { elements.import(element, stream, owner) }
        });
        imported.map_err(|error| Refused { error, tensor: self })
    }

    /// Checks that it can be an array of this type on a stream's device, and orders the stream after any other.
    fn check(&self, element: ElementType, name: &str, stream: &Stream) -> Result<()> {
        let (Parts { data_type, device: claimed, ready, .. }, device) = (&*self.0, stream.device());
        let refuse = |why: &str, help: &str| {
            let name =
                DataType::of_ty(&element.handle.ty()).map_or(name.to_owned(), |wanted| wanted.to_string());
            let headline = format!("a {self:?} cannot be an `Array<{name}>` on {device}");
            Err(error(ErrorKind::InvalidArgument, headline, &[("why", why), ("help", help)]))
        };
        if DataType::of_ty(&element.handle.ty()) != Some(*data_type) {
            return match data_type.rust_name() {
                Some(own) => refuse("the types differ", &format!("take it as `{own}`, and `cast` that")),
                None => refuse("Warpline has no such type", "convert it in the library that it comes from"),
            };
        }
        let is_reachable = match (ready, claimed.device_type) {
            (Some(ready), _) => ready.device() == device,
            // The driver is asked whether it is pinned.
            (_, DLDevice::CPU | DLDevice::CUDA_HOST) => true,
            (_, DLDevice::CUDA) => device.ordinal().is_some_and(|own| own as i32 == claimed.device_id),
            (_, DLDevice::CUDA_MANAGED) => device.is_gpu(),
            _ => return claimed.open().map(drop),
        };
        if !is_reachable {
            return refuse(
                "it is on another device",
                "take it with `into_array`, and copy that with `to_device`",
            );
        }
        ready.iter().filter(|&ready| ready != stream).try_for_each(|ready| stream.wait(&ready.record()?))
    }

    /// Hands it to a consumer, which must call its deleter once, on any thread. Work that the consumer has queued by then,
    /// on any stream, still has the memory to itself.
    #[must_use = "the memory is kept until the deleter is called"]
    pub fn into_raw(self) -> *mut DLManagedTensorVersioned {
        let flags = if self.is_read_only() { DLPACK_FLAG_BITMASK_READ_ONLY } else { 0 };
        self.leak(|dl_tensor| DLManagedTensorVersioned {
            version: DLPACK_VERSION,
            manager_ctx: null_mut(),
            deleter: Some(delete),
            flags,
            dl_tensor,
        })
    }

    /// [`into_raw`](Self::into_raw) for a consumer from before version 1.
    ///
    /// # Errors
    ///
    /// If it is read-only, which that struct cannot say.
    pub fn into_raw_legacy(self) -> Result<*mut DLManagedTensor, Refused> {
        if self.is_read_only() {
            let headline = format!("a {self:?} cannot be a `DLManagedTensor`");
            let notes = [
                ("why", "it is read-only, and that struct has no flags to say so"),
                ("help", "use `into_raw`, or export the array as `&mut`, or its `copy()` by value"),
            ];
            return Err(Refused { error: error(ErrorKind::Unsupported, headline, &notes), tensor: self });
        }
        Ok(self.leak(|dl_tensor| DLManagedTensor {
            dl_tensor,
            manager_ctx: null_mut(),
            deleter: Some(delete),
        }))
    }

    fn leak<M>(self, manage: impl FnOnce(DLTensor) -> M) -> *mut M {
        let (lengths, strides) = (self.shape().iter().map(|&len| len as i64), self.strides().iter());
        let mut numbers: Vec<_> = lengths.chain(strides.map(|&stride| stride as i64)).collect();
        let (rank, shape) = (self.shape().len(), numbers.as_mut_ptr());
        let managed = manage(DLTensor {
            // No consumer in wide use relies on an aligned pointer, and some ignore the offset.
            data: self.data(),
            byte_offset: 0,
            device: self.0.device,
            ndim: rank as i32,
            dtype: self.0.data_type,
            shape,
            strides: shape.wrapping_add(rank),
        });
        Box::into_raw(Box::new(Exported { managed, _shape_and_strides: numbers, _owner: self.0.owner }))
            .cast()
    }
}

impl DLDevice {
    /// Opens the device for this kind of memory, as a consumer must before it can name its stream to a producer.
    ///
    /// # Errors
    ///
    /// If Warpline has no such device, or the GPU cannot be opened.
    pub fn open(self) -> Result<Device> {
        match (self.device_type, usize::try_from(self.device_id)) {
            (Self::CPU | Self::CUDA_HOST, _) => Ok(Device::cpu()),
            (Self::CUDA | Self::CUDA_MANAGED, Ok(ordinal)) => Device::cuda(ordinal),
            _ => {
                let help = "move the tensor to the CPU or an NVIDIA GPU, in the library that it comes from";
                Err(error(ErrorKind::Unsupported, format!("Warpline cannot use {self}"), &[("help", help)]))
            }
        }
    }
}

impl fmt::Display for DLDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.device_type {
            Self::CPU => f.write_str("cpu"),
            Self::CUDA => write!(f, "cuda:{}", self.device_id),
            Self::CUDA_HOST => f.write_str("pinned memory"),
            Self::CUDA_MANAGED => f.write_str("managed memory"),
            other => write!(f, "device {} of DLPack's type {other}", self.device_id),
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tensor of {} with shape {:?} on {}", self.data_type(), self.shape(), self.dl_device())
    }
}

/// Why a tensor was not converted, and the tensor. `?` makes it an [`Error`], and drops the tensor.
#[non_exhaustive]
pub struct Refused {
    /// What is wrong, and what to do.
    pub error: Error,
    /// As it was.
    pub tensor: Tensor,
}

impl From<Refused> for Error {
    fn from(refused: Refused) -> Self {
        refused.error
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl fmt::Debug for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl std::error::Error for Refused {}
