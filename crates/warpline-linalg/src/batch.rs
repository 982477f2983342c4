//! Matrices as the libraries take them: column-major, one after another, in memory that may be overwritten.

use warpline_array::Array;
use warpline_array::extension::{Field, Memory, Place, from_cuda};
use warpline_cuda::foreign::{Precision, narrow};
use warpline_runtime::{Device, Result};

/// Matrices that are not empty. As a row-major array, the memory holds their transposes.
pub(crate) struct Batch {
    pub memory: Memory,
    pub precision: Precision,
    pub count: usize,
    /// Like `columns`, it fits an `i32`.
    pub rows: usize,
    pub columns: usize,
}

impl Batch {
    /// A copy of the matrices whose transposes are given.
    pub fn of_transposed<T: Field>(transposed: &Array<T>) -> Result<Self> {
        let [rows, columns] = [transposed.dim(-1), transposed.dim(-2)];
        expect_within_limits(rows, columns)?;
        let memory = Memory::writing(&mut transposed.copy())?;
        Ok(Self {
            memory,
            precision: T::PRECISION,
            count: transposed.len() / (rows * columns),
            rows,
            columns,
        })
    }

    /// The transposes of the matrices, as they are now.
    pub fn into_transposed<T: Field>(self) -> Array<T> {
        assert_eq!(T::PRECISION, self.precision);
        // SAFETY: the memory was an array of this type, for which any bits are valid.
        unsafe { self.memory.into_array() }
    }

    pub fn device(&self) -> &Device {
        self.memory.device()
    }

    /// The number of pivots, reflections or singular values of a matrix.
    pub fn diagonal_len(&self) -> usize {
        self.rows.min(self.columns)
    }

    /// Memory with an item of some shape for each matrix.
    ///
    /// # Safety
    ///
    /// Each element must be written before it is read.
    pub unsafe fn output(&self, item: &[usize], element_size: usize) -> Result<Memory> {
        let shape = [&self.memory.shape[..self.memory.shape.len() - 2], item].concat();
        // SAFETY: the caller's promise.
        unsafe { Memory::uninitialized(&shape, element_size, self.device()) }
    }

    /// Where each matrix's item is, in the batch's own memory or in an output.
    pub fn items(&self, memory: &Memory) -> Items {
        Items { first: memory.place(), bytes: memory.len() / self.count * memory.element_size() }
    }
}

/// Pivots and statuses are 32-bit numbers on every device.
pub(crate) fn expect_within_limits(rows: usize, columns: usize) -> Result<()> {
    narrow::<i32>(rows, "a factorisation", "a matrix's rows").map_err(from_cuda)?;
    narrow::<i32>(columns, "a factorisation", "a matrix's columns").map_err(from_cuda)?;
    Ok(())
}

/// Equal parts of some memory.
#[derive(Clone, Copy)]
pub(crate) struct Items {
    first: Place,
    pub bytes: usize,
}

impl Items {
    pub fn at<P>(self, index: usize) -> *mut P {
        self.first.plus(index * self.bytes).pointer()
    }
}

/// What an iterative factorisation gives. The vectors are column-major, and hold nothing if they were not asked for.
pub(crate) struct Spectrum {
    pub values: Memory,
    /// The eigenvectors, or `U`.
    pub vectors: Memory,
    /// For each matrix, a number that is 0 if the iteration converged.
    pub statuses: Memory,
}

impl Spectrum {
    pub fn statuses(&self) -> Array<i32> {
        // SAFETY: they are of this type, and have been written.
        unsafe { self.statuses.clone().into_array() }
    }

    /// Waits for the statuses.
    pub fn has_converged(&self) -> Result<bool> {
        Ok(self.statuses().find_first()?.is_none())
    }
}

/// The right singular vectors, column-major.
pub(crate) enum RightVectors {
    Plain(Memory),
    Adjoint(Memory),
}
