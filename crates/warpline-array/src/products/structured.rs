//! Products with symmetric and triangular matrices.

use std::any::TypeId;

use warpline_cuda::cublas::{Cublas, Format, TriangularSystem};
use warpline_cuda::foreign::narrow;
use warpline_lang::Arithmetic;
use warpline_runtime::Result;
use warpline_runtime::profile::at_caller;

use super::job::{matrix, remade};
use super::library::{self, storage};
use super::matmul::{allows_tf32, format, product_shape};
use crate::array::{Array, or_panic, shape_error};
use crate::extension::{Call, Memory, Place, Precision, from_cuda, lazy_strided};
use crate::graph::ElementType;
use crate::layout::Lengths;

/// From this side on, cuBLAS's routines that skip half of the work are faster than its general product.
const LARGE_SIDE: usize = 2048;

/// The part of a square matrix that an operation reads. The rest may hold anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Triangle {
    /// The diagonal and what is below it.
    Lower,
    /// The diagonal and what is above it.
    Upper,
    /// What is below the diagonal, which is taken to be ones.
    UnitLower,
    /// What is above the diagonal, which is taken to be ones.
    UnitUpper,
}

impl Triangle {
    /// Whether it has what is below the diagonal.
    pub fn is_lower(self) -> bool {
        matches!(self, Self::Lower | Self::UnitLower)
    }

    /// Whether the diagonal is taken to be ones.
    pub fn is_unit(self) -> bool {
        matches!(self, Self::UnitLower | Self::UnitUpper)
    }

    /// The system of a matrix that BLAS can take, and of a dense one with so many columns.
    pub(super) fn system(
        self,
        precision: Precision,
        square: &Memory,
        columns: usize,
    ) -> Result<TriangularSystem> {
        let narrow = |len, what| narrow(len, "cuBLAS", what).map_err(from_cuda);
        Ok(TriangularSystem {
            precision,
            rows: narrow(matrix(square).0[0], "a matrix's rows")?,
            columns: narrow(columns, "a matrix's columns")?,
            storage: storage(square).expect("the caller has copied any other"),
            is_lower: self.is_lower(),
            is_unit: self.is_unit(),
        })
    }
}

/// The shape of a product whose left factor must be square.
pub(super) fn square_product_shape(name: &str, left: &[usize], right: &[usize]) -> Result<Lengths> {
    if left.last_chunk().is_none_or(|[rows, columns]| rows != columns) {
        let headline =
            format!("`{name}` needs a square matrix, and was given the shapes {left:?} and {right:?}");
        return Err(shape_error(headline, "the first array's last two axes must have the same length"));
    }
    product_shape(name, left, right)
}

/// The type, if an array is one matrix for which cuBLAS's special routines are the faster way. They have no TF32.
fn large_precision<T: Arithmetic>(array: &Array<T>, other_side: usize) -> Option<Precision> {
    let Some(Format::Full(precision)) = format(TypeId::of::<T>()) else { return None };
    let is_large =
        array.ndim() == 2 && array.dim(0).min(other_side) >= LARGE_SIDE && other_side <= i32::MAX as usize;
    (is_large && !array.is_traced() && !allows_tf32() && library::is_available(array.device()))
        .then_some(precision)
}

impl<T: Arithmetic> Array<T> {
    /// A square matrix of this one's triangle, with `rest` on the other side of `diagonal`.
    fn completed(&self, triangle: Triangle, diagonal: &Self, rest: &Self) -> Self {
        let [rows, columns] = [0, 1].map(|axis| Array::indices(&[self.dim(-1); 2], axis, self.device()));
        let is_read = if triangle.is_lower() { rows.greater(&columns) } else { rows.less(&columns) };
        let others = is_read.if_else(self, rest);
        match triangle.is_unit() {
            true => rows.equal(&columns).if_else(T::ONE, others),
            false => rows.equal(&columns).if_else(diagonal, others),
        }
    }

    /// The Hermitian matrix that has this one's triangle.
    #[track_caller]
    fn mirrored(&self, triangle: Triangle) -> Self {
        let _line = at_caller();
        self.completed(triangle, &self.cast::<T::Magnitude>().cast(), &self.adjoint())
    }

    /// [`matmul`](Self::matmul) of the symmetric matrix that has this one's triangle. A complex one is Hermitian,
    /// so the imaginary parts of its diagonal are ignored.
    ///
    /// # Panics
    ///
    /// If this array's matrices are not square, or the shapes do not fit.
    #[doc(alias("symm", "hemm", "symv", "hemv"))]
    #[must_use]
    #[track_caller]
    pub fn symmetric_matmul(&self, other: &Self, triangle: Triangle) -> Self {
        or_panic(square_product_shape("symmetric_matmul", self.shape(), other.shape()));
        self.mirrored(triangle).matmul(other)
    }

    /// [`matmul`](Self::matmul) of the triangular matrix that has this one's triangle.
    ///
    /// # Panics
    ///
    /// If this array's matrices are not square, or the shapes do not fit.
    #[doc(alias("trmm", "trmv"))]
    #[must_use]
    #[track_caller]
    pub fn triangular_matmul(&self, other: &Self, triangle: Triangle) -> Self {
        let shape = or_panic(square_product_shape("triangular_matmul", self.shape(), other.shape()));
        let columns = if other.ndim() == 2 { other.dim(1) } else { 0 };
        let Some(precision) = large_precision(self, columns).filter(|_| !other.is_traced()) else {
            return self.completed(triangle, self, &Self::zeros([], self.device())).matmul(other);
        };
        lazy_strided("triangular_matmul", shape, &[self, other], move |inputs| {
            let operands = [inputs.memory(0), Memory::contiguous(&inputs.array::<T>(1))?];
            // SAFETY: the library writes all of it.
            Ok(unsafe {
                triangular_product(ElementType::of::<T>(), precision, triangle, operands)?.into_array()
            })
        })
    }

    /// Each matrix times its own [`adjoint`](Self::adjoint): the inner products of its rows. The result is exactly
    /// symmetric, or Hermitian.
    ///
    /// ```
    /// use warpline::prelude::*;
    ///
    /// let a = Array::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [2, 2], &Device::auto()?)?;
    /// assert_eq!(a.gram().to_vec()?, [5.0, 11.0, 11.0, 25.0]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If there are fewer than two axes.
    #[doc(alias("syrk", "herk"))]
    #[must_use]
    #[track_caller]
    pub fn gram(&self) -> Self {
        self.expect_matrices("gram");
        let Some(precision) = large_precision(self, self.dim(-1)) else {
            return self.matmul(&self.adjoint()).mirrored(Triangle::Lower);
        };
        lazy_strided("gram", [self.dim(0); 2], &[self], move |inputs| {
            let (result, is_conjugated) = lower_gram(ElementType::of::<T>(), precision, inputs.memory(0))?;
            // SAFETY: the library writes the lower triangle, and nothing else of it reaches the result.
            let lower = unsafe { result.into_array::<T>() };
            Ok(if is_conjugated { lower.conj() } else { lower }.mirrored(Triangle::Lower))
        })
    }
}

/// An operand as BLAS can take it.
pub(super) fn fit_for_blas(element: ElementType, operand: Memory) -> Result<Memory> {
    if storage(&operand).is_some() { Ok(operand) } else { remade(&operand, &|memory| memory.copied(element)) }
}

fn triangular_product(
    element: ElementType,
    precision: Precision,
    triangle: Triangle,
    [square, dense]: [Memory; 2],
) -> Result<Memory> {
    let square = fit_for_blas(element, square)?;
    let system = triangle.system(precision, &square, dense.shape[1])?;
    // SAFETY: the operands are as the system says, and the library writes all of the result, which is new.
    unsafe {
        let result = Memory::uninitialized(&dense.shape, element.size, dense.device())?;
        let places = [&square, &dense, &result].map(Memory::place);
        let call =
            Call::new("triangular_matmul", dense.device()).reads(&square).reads(&dense).writes(&result);
        call.queue(move |library: &mut Cublas, _| library.multiply(&system, places.map(Place::pointer)))?;
        Ok(result)
    }
}

/// A matrix whose lower triangle is that of a Gram matrix, and whether that is conjugated.
fn lower_gram(element: ElementType, precision: Precision, factor: Memory) -> Result<(Memory, bool)> {
    let factor = fit_for_blas(element, factor)?;
    let TriangularSystem { rows, columns, storage, .. } =
        Triangle::Lower.system(precision, &factor, factor.shape[1])?;
    // SAFETY: the factor has this shape and storage, and the result is new. The caller reads what is written.
    unsafe {
        let result = Memory::uninitialized([factor.shape[0]; 2], element.size, factor.device())?;
        let places = [&factor, &result].map(Memory::place);
        Call::new("gram", factor.device()).reads(&factor).writes(&result).queue(
            move |library: &mut Cublas, _| {
                library.gram(precision, [rows, columns], storage, places.map(Place::pointer))
            },
        )?;
        Ok((result, !storage.is_by_rows))
    }
}
