//! Arrays of any element type, for code that goes through all of a module's.

use std::any::{Any, TypeId};
use std::ops::Range;

use warpline_array::Array;
use warpline_array::derivative::{Arrays, Replace};
#[cfg(feature = "distributed")]
use warpline_distributed::Group;
use warpline_lang::{Element, Float, bf16, f16};
use warpline_runtime::{Device, Result};

use crate::files::{array_from_bytes, visit_bytes};

/// An array whose element type is known only at run time.
pub(crate) struct Tensor(Box<dyn Erased>);

trait Erased: Any + Send + Sync {
    fn shape(&self) -> &[usize];
    fn device(&self) -> &Device;
    fn element(&self) -> (&'static str, usize);
    fn cloned(&self) -> Tensor;
    fn moved(&self, device: &Device) -> Result<Tensor>;
    fn rebuilt(&self, replace: &mut Replace<'_>) -> Tensor;
    fn rows(&self, places: Range<usize>, order: Option<&Array<usize>>) -> Tensor;
    fn element_id(&self) -> TypeId;
    fn visit_bytes(&self, visit: &mut dyn FnMut(&[u8])) -> Result<()>;
    fn with_bytes(&self, bytes: &mut [u8]) -> Result<Tensor>;
    #[cfg(feature = "distributed")]
    fn broadcast(&self, group: &Group) -> Result<Tensor>;
}

impl<T: Element> Erased for Array<T> {
    fn shape(&self) -> &[usize] {
        self.shape()
    }

    fn device(&self) -> &Device {
        self.device()
    }

    fn element(&self) -> (&'static str, usize) {
        (
            std::any::type_name::<T>()
                .trim_start_matches("half::bfloat::")
                .trim_start_matches("half::binary16::"),
            size_of::<T>(),
        )
    }

    fn cloned(&self) -> Tensor {
        Tensor::new(self.clone())
    }

    fn moved(&self, device: &Device) -> Result<Tensor> {
        self.to_device(device).map(Tensor::new)
    }

    fn rebuilt(&self, replace: &mut Replace<'_>) -> Tensor {
        Tensor::new(self.__rebuild(replace))
    }

    fn rows(&self, places: Range<usize>, order: Option<&Array<usize>>) -> Tensor {
        Tensor::new(match order {
            Some(order) => self.take_axis(&order.slice_axis(places, 0), 0),
            None => self.slice_axis(places, 0),
        })
    }

    fn element_id(&self) -> TypeId {
        TypeId::of::<T>()
    }

    fn visit_bytes(&self, visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        visit_bytes(self, visit)
    }

    fn with_bytes(&self, bytes: &mut [u8]) -> Result<Tensor> {
        array_from_bytes::<T>(bytes, self.shape(), self.device()).map(Tensor::new)
    }

    #[cfg(feature = "distributed")]
    fn broadcast(&self, group: &Group) -> Result<Tensor> {
        group.broadcast(self, 0).map(Tensor::new)
    }
}

impl Tensor {
    pub fn new<T: Element>(array: Array<T>) -> Self {
        Self(Box::new(array))
    }

    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    pub fn device(&self) -> &Device {
        self.0.device()
    }

    /// The name of the elements' type, and its size.
    pub fn element(&self) -> (&'static str, usize) {
        self.0.element()
    }

    /// What is at some places of its first axis, once that is in an order.
    pub fn rows(&self, places: Range<usize>, order: Option<&Array<usize>>) -> Self {
        self.0.rows(places, order)
    }

    pub fn element_id(&self) -> TypeId {
        self.0.element_id()
    }

    /// Shows a function the elements' bytes, if their type is one that a file can hold.
    pub fn visit_bytes(&self, visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.0.visit_bytes(visit)
    }

    /// One of the same type, shape and device, from such bytes.
    pub fn with_bytes(&self, bytes: &mut [u8]) -> Result<Self> {
        self.0.with_bytes(bytes)
    }

    pub fn to_device(&self, device: &Device) -> Result<Self> {
        self.0.moved(device)
    }

    /// Rank 0's, on each rank.
    #[cfg(feature = "distributed")]
    pub fn broadcast(&self, group: &Group) -> Result<Self> {
        self.0.broadcast(group)
    }

    /// The array, if its elements are of this type.
    pub fn downcast<T: Element>(&self) -> Option<&Array<T>> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    /// The array as one of these floats, if it is one of any.
    pub fn to_float<T: Float>(&self) -> Option<Array<T>> {
        fn from<S: Float, T: Float>(tensor: &Tensor) -> Option<Array<T>> {
            tensor.downcast::<S>().map(Array::cast)
        }
        let casts = [from::<f32, T>, from::<f64, T>, from::<bf16, T>, from::<f16, T>];
        self.downcast().cloned().or_else(|| casts.into_iter().find_map(|cast| cast(self)))
    }

    /// Other values in this one's type, if that is a float.
    pub fn with_values<T: Float>(&self, values: &Array<T>) -> Option<Self> {
        fn to<S: Float, T: Float>(like: &Tensor, values: &Array<T>) -> Option<Tensor> {
            like.downcast::<S>().map(|_| Tensor::new(values.cast::<S>()))
        }
        let casts = [to::<f32, T>, to::<f64, T>, to::<bf16, T>, to::<f16, T>];
        let same = self.downcast::<T>().map(|_| Self::new(values.clone()));
        same.or_else(|| casts.into_iter().find_map(|cast| cast(self, values)))
    }
}

impl Clone for Tensor {
    fn clone(&self) -> Self {
        self.0.cloned()
    }
}

impl Arrays for Tensor {
    fn __rebuild(&self, replace: &mut Replace<'_>) -> Self {
        self.0.rebuilt(replace)
    }
}
