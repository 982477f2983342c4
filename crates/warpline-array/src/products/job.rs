//! A batch of products, as the memory of its factors.

use std::any::TypeId;

use warpline_cuda::cublas::Format;
use warpline_lang::{Arithmetic, Element};
use warpline_runtime::{Device, Result};

use super::matmul::format;
use crate::Array;
use crate::extension::Memory;
use crate::graph::ElementType;
use crate::layout::Lengths;

/// The longest shared axis whose sums the fuser writes out, so that they run at the speed of memory.
const SHORT: usize = 8;

/// A result with no more elements than this would leave nearly all of a tile idle.
const SMALL_RESULT: usize = 16;

/// So many multiplications are worth compiling a kernel for.
const MUCH_WORK: usize = 1 << 20;

pub(super) struct Job {
    pub element: ElementType,
    pub format: Option<Format>,
    /// Each has the same batch axes, as few as can be and none of length 1, and then two for its matrices.
    /// The result is the batch's products in row-major order.
    pub factors: [Memory; 2],
}

fn remove_axis(memory: &mut Memory, axis: usize) -> (usize, isize) {
    (memory.shape.remove(axis), memory.strides.remove(axis))
}

fn insert_axis(memory: &mut Memory, axis: usize) {
    memory.shape.insert(axis, 1);
    memory.strides.insert(axis, 0);
}

/// The lengths and the strides of the last two axes.
pub(super) fn matrix(memory: &Memory) -> ([usize; 2], [isize; 2]) {
    let both = memory.shape.last_chunk().zip(memory.strides.last_chunk());
    both.map(|(&shape, &strides)| (shape, strides)).expect("a matrix has two axes")
}

/// How far from the first of them the matrix of this number is, in elements.
pub(super) fn batch_offset(shape: &[usize], strides: &[isize], mut number: usize) -> isize {
    let axes = shape.iter().zip(strides).rev().skip(2);
    axes.fold(0, |offset, (&len, &stride)| {
        let index = number % len;
        number /= len;
        offset + index as isize * stride
    })
}

/// Gives two operands, of which either may be a vector, a matrix' axes and the same batch axes.
pub(super) fn align([left, right]: &mut [Memory; 2]) {
    if right.shape.len() == 1 {
        insert_axis(right, 1);
    }
    let rank = left.shape.len().max(right.shape.len());
    for operand in [&mut *left, &mut *right] {
        (operand.shape.len()..rank).for_each(|_| insert_axis(operand, 0));
    }
    for axis in 0..rank - 2 {
        let len = if left.shape[axis] == 1 { right.shape[axis] } else { left.shape[axis] };
        for operand in [&mut *left, &mut *right].into_iter().filter(|operand| operand.shape[axis] != len) {
            (operand.shape[axis], operand.strides[axis]) = (len, 0);
        }
    }
}

/// Makes new memory of an operand. Matrices that are the same memory are done once, and are so again.
pub(super) fn remade(operand: &Memory, remake: &dyn Fn(Memory) -> Result<Memory>) -> Result<Memory> {
    let repeated = || (0..operand.shape.len() - 2).filter(|&axis| operand.strides[axis] == 0);
    let mut distinct = operand.clone();
    repeated().for_each(|axis| distinct.shape[axis] = 1);
    let mut new = remake(distinct)?;
    repeated().for_each(|axis| (new.shape[axis], new.strides[axis]) = (operand.shape[axis], 0));
    Ok(new)
}

impl Job {
    /// The shapes must have passed as those of a product that is not empty.
    pub fn new(element: ElementType, format: Option<Format>, mut factors: [Memory; 2]) -> Self {
        align(&mut factors);
        let mut job = Self { element, format, factors };
        job.merge_axes();
        job
    }

    /// The result's rows and columns, and the length of the shared axis.
    pub fn sizes(&self) -> [usize; 3] {
        let [[rows, depth], [_, columns]] = self.factors.each_ref().map(|factor| matrix(factor).0);
        [rows, columns, depth]
    }

    pub fn batch(&self) -> &[usize] {
        let shape = &self.factors[0].shape;
        &shape[..shape.len() - 2]
    }

    pub fn count(&self) -> usize {
        self.batch().iter().product()
    }

    pub fn result_shape(&self) -> Lengths {
        self.batch().iter().chain(&self.sizes()[..2]).copied().collect()
    }

    pub fn device(&self) -> &Device {
        self.factors[0].device()
    }

    /// Whether it is best done as a fused sum of products, on any device.
    pub fn is_reduction(&self) -> bool {
        let [rows, columns, depth] = self.sizes();
        let is_thin = rows.min(columns) <= if depth <= SHORT { SHORT } else { 1 };
        let is_much = (self.count() * rows * columns).saturating_mul(depth) >= MUCH_WORK;
        depth <= 1 || rows * columns == 1 || (is_much && (is_thin || rows * columns <= SMALL_RESULT))
    }

    fn merge_axes(&mut self) {
        for axis in (0..self.batch().len()).rev() {
            let joins_next = |factor: &Memory| {
                factor.strides[axis] == factor.strides[axis + 1] * factor.shape[axis + 1] as isize
            };
            if self.batch()[axis] == 1 {
                self.factors.iter_mut().for_each(|factor| _ = remove_axis(factor, axis));
            } else if axis + 1 < self.batch().len() && self.factors.iter().all(joins_next) {
                self.factors.iter_mut().for_each(|factor| factor.shape[axis] *= remove_axis(factor, axis).0);
            }
        }
        let Some(last) = self.batch().len().checked_sub(1) else { return };
        // One matrix times many columns gives what those, as rows, times its transpose do.
        if self.sizes()[1] == 1 && self.factors[0].strides[last] == 0 {
            self.factors.reverse();
            for factor in &mut self.factors {
                factor.shape.swap(last + 1, last + 2);
                factor.strides.swap(last + 1, last + 2);
            }
        }
        // Many matrices times one are a taller one times that.
        let [left, right] = &mut self.factors;
        let (rows, stride) = (left.shape[last + 1], left.strides[last]);
        if right.strides[last] == 0 && (rows == 1 || stride == left.strides[last + 1] * rows as isize) {
            remove_axis(right, last);
            left.shape[last] = rows * remove_axis(left, last).0;
            if rows == 1 {
                left.strides[last] = stride;
            }
        }
    }

    /// Copies a factor's matrices to adjacent rows.
    pub fn compact(&mut self, factor: usize) -> Result<()> {
        self.factors[factor] = remade(&self.factors[factor], &|memory| memory.copied(self.element))?;
        self.merge_axes();
        Ok(())
    }

    /// Whether a factor's batch axes could be one.
    pub fn is_flat(&self, factor: usize) -> bool {
        let Memory { shape, strides, .. } = &self.factors[factor];
        (1..self.batch().len()).all(|axis| strides[axis - 1] == strides[axis] * shape[axis] as isize)
    }

    /// Copies what is in the way of having at most one batch axis.
    pub fn flatten(&mut self) -> Result<()> {
        for factor in 0..2 {
            if !self.is_flat(factor) {
                self.factors[factor] = self.factors[factor].clone().copied(self.element)?;
            }
        }
        self.merge_axes();
        Ok(())
    }

    /// The factors, with exactly two batch axes.
    pub fn into_rank_four(mut self) -> Result<Self> {
        if self.batch().len() > 2 {
            self.flatten()?;
        }
        for factor in &mut self.factors {
            (factor.shape.len()..4).for_each(|_| insert_axis(factor, 0));
        }
        Ok(self)
    }

    fn array<T: Element>(&self, memory: Memory) -> Array<T> {
        assert!(self.element.is_like(ElementType::of::<T>()), "the factors have this type");
        // SAFETY: the elements are those of an array of this type.
        unsafe { memory.into_array() }
    }

    pub fn arrays<T: Element>(&self) -> [Array<T>; 2] {
        [0, 1].map(|factor| self.array(self.factors[factor].clone()))
    }

    /// The same job in the type that its sums have.
    pub fn widened<T: Arithmetic>(&self) -> Result<Self> {
        let widen =
            |factor| remade(factor, &|memory| Memory::of(&self.array::<T>(memory).cast::<T::__Total>()));
        let factors = [widen(&self.factors[0])?, widen(&self.factors[1])?];
        Ok(Self::new(ElementType::of::<T::__Total>(), format(TypeId::of::<T::__Total>()), factors))
    }
}
