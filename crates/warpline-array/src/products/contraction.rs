//! Products of tensors, as views and a product of matrices.

use std::any::TypeId;

use warpline_lang::definition::Callee;
use warpline_lang::{Arithmetic, Element};

use crate::array::elementwise::{apply, input, library};
use crate::array::{Array, expect_shape, resolve_axes};

/// `left * right`, which generic code has only for real numbers.
#[track_caller]
pub(super) fn times<T: Arithmetic>(mut left: &Array<T>, mut right: &Array<T>) -> Array<T> {
    apply(
        "*",
        library(Callee::of(T::__product__needs_device_attribute)),
        &mut [input(&mut left), input(&mut right)],
    )
}

/// An operand's axes in the groups that a product of matrices has.
pub(super) struct Grouping<'a> {
    pub batch: &'a [usize],
    pub rows: &'a [usize],
    pub columns: &'a [usize],
}

impl<T: Element> Array<T> {
    #[track_caller]
    pub(super) fn expect_matrices(&self, name: &str) {
        assert!(
            self.ndim() >= 2,
            "`{name}` needs two axes or more, and the array has the shape {:?}",
            self.shape()
        );
    }

    /// The transpose of each matrix: the array with its last two axes exchanged. Nothing is copied.
    ///
    /// # Panics
    ///
    /// If there are fewer than two axes.
    #[doc(alias = "mT")]
    #[must_use]
    #[track_caller]
    pub fn matrix_transpose(&self) -> Self {
        self.expect_matrices("matrix_transpose");
        self.swap_axes(-1, -2)
    }

    /// The batch axes, and then one for each other group.
    pub(super) fn grouped(&self, Grouping { batch, rows, columns }: Grouping<'_>) -> Self {
        let len = |axes: &[usize]| axes.iter().map(|&axis| self.shape()[axis]).product();
        let shape: Vec<usize> =
            batch.iter().map(|&axis| self.shape()[axis]).chain([len(rows), len(columns)]).collect();
        self.view("permute", self.layout().permuted(&[batch, rows, columns].concat())).reshape(shape)
    }
}

impl<T: Arithmetic> Array<T> {
    /// The conjugate transpose of each matrix. For real numbers it is a view.
    ///
    /// # Panics
    ///
    /// If there are fewer than two axes.
    #[doc(alias("conjugate_transpose", "mH"))]
    #[must_use]
    #[track_caller]
    pub fn adjoint(&self) -> Self {
        self.expect_matrices("adjoint");
        let is_real = TypeId::of::<T>() == TypeId::of::<T::Magnitude>();
        if is_real { self.matrix_transpose() } else { self.conj().matrix_transpose() }
    }

    /// NumPy's `dot`: the sum of products along this array's last axis and the other's last but one, or its only
    /// one. For vectors and matrices that is [`matmul`](Self::matmul). Nothing is conjugated.
    ///
    /// # Panics
    ///
    /// If those axes have different lengths.
    #[must_use]
    #[track_caller]
    pub fn dot(&self, other: &Self) -> Self {
        match [self.ndim(), other.ndim()] {
            [0, _] | [_, 0] => times(self, other),
            [own, others] => self.contracted("dot", other, [&[own - 1], &[others.saturating_sub(2)]]),
        }
    }

    /// The inner product of all the elements in row-major order, with this array's conjugated, as an array of rank 0.
    ///
    /// # Panics
    ///
    /// If the arrays have different numbers of elements.
    #[must_use]
    #[track_caller]
    pub fn vdot(&self, other: &Self) -> Self {
        let (own, others) = (self.shape(), other.shape());
        assert!(
            self.len() == other.len(),
            "`vdot` needs as many elements in the shape {own:?} as in {others:?}"
        );
        times(&self.cast::<T::__Total>().conj(), &other.reshape(own).cast()).sum().cast()
    }

    /// The matrix of each of this array's elements times each of the other's. It fuses with what uses it.
    #[doc(alias = "ger")]
    #[must_use]
    #[track_caller]
    pub fn outer(&self, other: &Self) -> Self {
        times(&self.reshape([self.len(), 1]), &other.flatten())
    }

    /// The Kronecker product: the other array times each of this one's elements, as blocks. The array of lower rank
    /// gets leading axes of length 1. It fuses with what uses it.
    #[must_use]
    #[track_caller]
    pub fn kron(&self, other: &Self) -> Self {
        let [coarse, fine, shape] = kron_shapes(self.shape(), other.shape());
        times(&self.reshape(coarse), &other.reshape(fine)).reshape(shape)
    }

    /// The sum of products over pairs of axes, as NumPy's `tensordot`. The result has this array's other axes, and
    /// then the other's.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let device = Device::auto()?;
    /// let (a, b) = (Array::<f32>::ones([3, 4, 5], &device), Array::ones([4, 3, 2], &device));
    /// assert_eq!(a.tensordot(&b, [1, 0], [0, 1]).shape(), [5, 2]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// Unless there are as many axes of each, none of them twice, with the same length in each pair.
    #[must_use]
    #[track_caller]
    pub fn tensordot(
        &self,
        other: &Self,
        axes: impl AsRef<[isize]>,
        other_axes: impl AsRef<[isize]>,
    ) -> Self {
        let axes = resolve_axes("tensordot", axes.as_ref(), self.shape());
        self.contracted(
            "tensordot",
            other,
            [&axes, &resolve_axes("tensordot", other_axes.as_ref(), other.shape())],
        )
    }

    #[track_caller]
    fn contracted(&self, name: &str, other: &Self, axes: [&[usize]; 2]) -> Self {
        let ([rows, columns], shape) = kept_axes(name, [self.shape(), other.shape()], axes);
        let left = self.grouped(Grouping { batch: &[], rows: &rows, columns: axes[0] });
        left.matmul(&other.grouped(Grouping { batch: &[], rows: axes[1], columns: &columns })).reshape(shape)
    }
}

/// The axes of each operand that a contraction leaves, and their lengths.
#[track_caller]
fn kept_axes(name: &str, shapes: [&[usize]; 2], axes: [&[usize]; 2]) -> ([Vec<usize>; 2], Vec<usize>) {
    let lengths =
        |side: usize, axes: &[usize]| axes.iter().map(|&axis| shapes[side][axis]).collect::<Vec<_>>();
    let [own, others] = [0, 1].map(|side| lengths(side, axes[side]));
    assert!(
        own == others,
        "`{name}` cannot pair the axes {:?} of the shape {:?} with the axes {:?} of {:?}\n  \
         help: their lengths are {own:?} and {others:?}, which must be equal",
        axes[0],
        shapes[0],
        axes[1],
        shapes[1],
    );
    let kept = [0, 1]
        .map(|side| (0..shapes[side].len()).filter(|axis| !axes[side].contains(axis)).collect::<Vec<_>>());
    let shape = [lengths(0, &kept[0]), lengths(1, &kept[1])].concat();
    (kept, shape)
}

/// The shapes in which two operands broadcast to their Kronecker product, and the shape of that.
#[track_caller]
fn kron_shapes(left: &[usize], right: &[usize]) -> [Vec<usize>; 3] {
    let rank = left.len().max(right.len());
    let [left, right] = [left, right].map(|shape| [&vec![1; rank - shape.len()], shape].concat());
    let shape: Vec<_> = left.iter().zip(&right).map(|(left, &right)| left.saturating_mul(right)).collect();
    expect_shape(&shape);
    [left.iter().flat_map(|&len| [len, 1]).collect(), right.iter().flat_map(|&len| [1, len]).collect(), shape]
}
