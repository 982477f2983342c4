//! Conversions to and from `ndarray`'s arrays.

use std::cmp::Reverse;

use ndarray::{ArrayBase, ArrayRef, Axis, Data, Dimension};
use warpline_lang::Element;
use warpline_runtime::{Device, Result};

use super::room_for;
use crate::Array;
use crate::array::{checked_shape, shape_error};
use crate::layout::Layout;

/// What [`Array::from_ndarray`] takes: any array, view or `ArrayRef` of `ndarray` 0.17 with elements of `T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an array of `ndarray` 0.17 with elements of `{T}`",
    note = "element types are never converted unasked: convert it as it is, and then `cast`",
    note = "with another version of `ndarray`, use `Array::from_slice(a.as_standard_layout().as_slice().unwrap(), a.shape(), &device)`"
)]
pub trait NdarraySource<T>: sealed::Source<T> {}

/// What [`Array::to_ndarray`] gives: an owned array of `ndarray` 0.17 with elements of `T`, such as `Array2<T>`
/// or `ArrayD<T>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an owned array of `ndarray` 0.17 with elements of `{T}`",
    label = "expected a type such as `Array2<{T}>` or `ArrayD<{T}>`",
    note = "with another version of `ndarray`, use `ArrayD::from_shape_vec(x.shape(), x.to_vec()?)`"
)]
pub trait NdarrayTarget<T>: sealed::Target<T> {}

mod sealed {
    use super::{Array, Device, Result};

    pub trait Source<T> {
        fn upload(this: &Self, device: &Device) -> Result<Array<T>>;
    }

    pub trait Target<T>: Sized {
        fn download(array: &Array<T>) -> Result<Self>;
    }
}

impl<T: Element> Array<T> {
    /// Copies an array or a view of `ndarray`, of any dimension and layout. It needs the cargo feature `ndarray`.
    ///
    /// Elements with no gaps between them go straight to the device in their order of memory, and the result is
    /// a view that puts them in place. That covers Fortran order, reversed axes and broadcasts, whose repeats
    /// are not copied. Elements with gaps are first gathered on the host.
    ///
    /// ```
    /// use ndarray::{Array2, array};
    /// use warpline::prelude::*;
    ///
    /// let a = array![[1.0f32, 2.0], [3.0, 4.0]];
    /// let x = Array::from_ndarray(&a.t(), &Device::auto()?)?;
    /// let doubled: Array2<f32> = (x * 2.0).to_ndarray()?;
    /// assert_eq!(doubled, array![[2.0, 6.0], [4.0, 8.0]]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If memory runs out, or the shape has over 2^48 elements.
    pub fn from_ndarray(array: &(impl NdarraySource<T> + ?Sized), device: &Device) -> Result<Self> {
        sealed::Source::upload(array, device)
    }

    /// Computes the array, and copies it to one of `ndarray` in the standard layout. It needs the cargo feature
    /// `ndarray`.
    ///
    /// As with `collect`, name the result's type: `ArrayD<_>` for any rank, or one such as `Array2<_>`.
    ///
    /// # Errors
    ///
    /// If that type has another number of axes, and as for [`to_vec`](Self::to_vec).
    pub fn to_ndarray<A: NdarrayTarget<T>>(&self) -> Result<A> {
        A::download(self)
    }
}

/// The axes from the slowest in memory to the fastest.
fn order_of_memory(strides: &[isize]) -> Vec<usize> {
    let mut order: Vec<_> = (0..strides.len()).collect();
    order.sort_by_key(|&axis| Reverse(strides[axis].unsigned_abs()));
    order
}

/// Where an array's elements are once they are packed in this order, with each repeat left out.
fn packed(shape: &[usize], strides: &[isize], order: &[usize]) -> Layout {
    let (mut layout, mut step) = (Layout::contiguous(shape), 1);
    for &axis in order.iter().rev() {
        layout.strides[axis] = strides[axis].signum() * step as isize;
        layout.offset += if strides[axis] < 0 { (shape[axis] - 1) * step } else { 0 };
        step *= if strides[axis] == 0 { 1 } else { shape[axis] };
    }
    layout
}

impl<T: Element, D: Dimension> NdarraySource<T> for ArrayRef<T, D> {}
impl<T: Element, D: Dimension> sealed::Source<T> for ArrayRef<T, D> {
    fn upload(this: &Self, device: &Device) -> Result<Array<T>> {
        let shape = &*checked_shape(this.shape())?;
        if let Some(elements) = if this.is_empty() { Some(&[][..]) } else { this.as_slice() } {
            return Array::from_slice(elements, shape, device);
        }
        let (strides, mut distinct) = (this.strides(), this.view());
        let (order, mut axes) = (order_of_memory(strides), this.raw_dim());
        for (place, &axis) in order.iter().enumerate() {
            axes[place] = axis;
            match strides[axis] {
                0 => distinct.collapse_axis(Axis(axis), 0),
                ..0 => distinct.invert_axis(Axis(axis)),
                _ => {}
            }
        }
        let distinct = distinct.permuted_axes(axes);
        let stored = match distinct.as_slice() {
            Some(elements) => Array::from_slice(elements, distinct.shape(), device)?,
            None => {
                let mut elements = room_for(distinct.shape())?;
                // Unlike `extend`, this has an inner loop over the last axis.
                distinct.iter().for_each(|&element| elements.push(element));
                Array::from_slice(&elements, distinct.shape(), device)?
            }
        };
        Ok(stored.view("from_ndarray", packed(shape, strides, &order)))
    }
}

impl<T: Element, S: Data<Elem = T>, D: Dimension> NdarraySource<T> for ArrayBase<S, D, T> {}
impl<T: Element, S: Data<Elem = T>, D: Dimension> sealed::Source<T> for ArrayBase<S, D, T> {
    fn upload(this: &Self, device: &Device) -> Result<Array<T>> {
        <ArrayRef<T, D> as sealed::Source<T>>::upload(this, device)
    }
}

#[diagnostic::do_not_recommend]
impl<T, A: NdarraySource<T> + ?Sized> NdarraySource<T> for &A {}
impl<T, A: NdarraySource<T> + ?Sized> sealed::Source<T> for &A {
    fn upload(this: &Self, device: &Device) -> Result<Array<T>> {
        A::upload(this, device)
    }
}

impl<T: Element, D: Dimension> NdarrayTarget<T> for ndarray::Array<T, D> {}
impl<T: Element, D: Dimension> sealed::Target<T> for ndarray::Array<T, D> {
    fn download(array: &Array<T>) -> Result<Self> {
        let shape = array.shape();
        if let Some(rank) = D::NDIM.filter(|&rank| rank != shape.len()) {
            let headline =
                format!("`to_ndarray` was asked for an `Array{rank}`, and the array has the shape {shape:?}");
            return Err(shape_error(
                headline,
                "`reshape` it, or ask for an `ArrayD`, which takes any number of axes",
            ));
        }
        let mut lengths = D::zeros(shape.len());
        shape.iter().enumerate().for_each(|(axis, &len)| lengths[axis] = len);
        Ok(Self::from_shape_vec(lengths, array.to_vec()?).expect("the elements fill a shape of at most 2^48"))
    }
}
