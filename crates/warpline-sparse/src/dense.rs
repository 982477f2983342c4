//! The dense operands of products and solves, which may be vectors, matrices or batches of those.

use warpline_array::Array;
use warpline_array::extension::{Field, expect_one_device};
use warpline_runtime::Device;

/// An operand of the shape `[n]` or `[.., n, k]`, seen as columns of length `n`.
pub(crate) struct Columns<'a, T> {
    operand: &'a Array<T>,
    axis: usize,
}

impl<'a, T: Field> Columns<'a, T> {
    /// The operand of a matrix of this shape and device.
    #[track_caller]
    pub fn new(name: &str, matrix: [usize; 2], device: &Device, operand: &'a Array<T>) -> Self {
        expect_one_device(name, device, operand.device());
        let (shape, axis) = (operand.shape(), operand.ndim().saturating_sub(2));
        assert!(
            shape.get(axis) == Some(&matrix[1]),
            "`{name}` has a sparse matrix of shape {matrix:?} and an array of shape {shape:?}\n  \
             help: the array must have the shape [{0}], or [.., {0}, k]",
            matrix[1]
        );
        Self { operand, axis }
    }

    fn others(&self) -> Vec<usize> {
        let shape = self.operand.shape();
        [&shape[..self.axis], &shape[self.axis + 1..]].concat()
    }

    /// All the columns side by side, in a matrix.
    pub fn joined(&self) -> Array<T> {
        let shape = [self.operand.shape()[self.axis], self.others().iter().product()];
        if self.axis == 0 {
            self.operand.reshape(shape)
        } else {
            self.operand.move_axis(-2, 0).reshape(shape)
        }
    }

    /// The reverse of [`joined`](Self::joined), for columns of any length.
    pub fn split(&self, matrix: &Array<T>) -> Array<T> {
        let all = matrix.reshape([vec![matrix.dim(0)], self.others()].concat());
        if self.axis == 0 { all } else { all.move_axis(0, -2) }
    }
}
