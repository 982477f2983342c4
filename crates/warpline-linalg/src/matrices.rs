//! Arrays seen as batches of matrices: their shapes, and the array operations that several factorisations share.

use warpline_array::Array;
use warpline_array::extension::{Field, broadcast_shapes, expect_one_device};
use warpline_cuda::foreign::Precision;
use warpline_lang::Scalar;

/// The leading axes, and the rows and columns.
#[track_caller]
pub(crate) fn split_shape<'a>(name: &str, shape: &'a [usize]) -> (&'a [usize], [usize; 2]) {
    match shape.split_last_chunk() {
        Some((batch, &matrix)) => (batch, matrix),
        None => panic!("`{name}` needs a matrix, or a batch of them, and got the shape {shape:?}"),
    }
}

/// The leading axes, and the rows.
#[track_caller]
pub(crate) fn split_square<'a>(name: &str, shape: &'a [usize]) -> (&'a [usize], usize) {
    let (batch, [rows, columns]) = split_shape(name, shape);
    assert!(rows == columns, "`{name}` needs square matrices, and got the shape {shape:?}");
    (batch, rows)
}

/// The shape of an item for each matrix.
pub(crate) fn join(batch: &[usize], item: &[usize]) -> Vec<usize> {
    [batch, item].concat()
}

/// The right side of equations, as matrices. As in NumPy, it is a vector only if it has one axis.
pub(crate) struct RightSide<T> {
    /// With the leading axes that it and the left side broadcast to.
    pub columns: Array<T>,
    is_vector: bool,
}

#[track_caller]
fn right_shape(name: &str, left: &[usize], right: &[usize]) -> Vec<usize> {
    let (batch, [rows, _]) = split_shape(name, left);
    let (own_batch, matrix) = match *right {
        [] => panic!(
            "`{name}` needs a vector or matrices on the right of the shape {left:?}, and got the shape []"
        ),
        [len] => (&[][..], [len, 1]),
        _ => split_shape(name, right),
    };
    if matrix[0] != rows {
        let hint = if right.last() == Some(&rows) {
            "; for a batch of vectors, pass `b.insert_axis(-1)`"
        } else {
            ""
        };
        panic!(
            "`{name}` needs as many rows on the right as on the left, and got the shapes {left:?} and {right:?}{hint}"
        );
    }
    match broadcast_shapes(batch, own_batch) {
        Some(batch) => join(&batch, &matrix),
        None => panic!("`{name}` cannot broadcast the leading axes of the shapes {left:?} and {right:?}"),
    }
}

impl<T: Field> RightSide<T> {
    #[track_caller]
    pub fn new(name: &'static str, left: &Array<T>, right: &Array<T>) -> Self {
        expect_one_device(name, left.device(), right.device());
        let (shape, is_vector) = (right_shape(name, left.shape(), right.shape()), right.ndim() == 1);
        Self {
            columns: if is_vector { right.insert_axis(-1) } else { right.clone() }.broadcast_to(shape),
            is_vector,
        }
    }

    /// A result with a last axis for the columns, without that if the caller gave a vector.
    pub fn shaped<U: Scalar>(&self, result: Array<U>) -> Array<U> {
        if self.is_vector { result.squeeze_axis(-1) } else { result }
    }
}

pub(crate) fn transposed<T: Scalar>(matrices: &Array<T>) -> Array<T> {
    matrices.swap_axes(-1, -2)
}

/// The first so many indices of an axis.
pub(crate) fn leading<T: Scalar>(array: &Array<T>, len: usize, axis: isize) -> Array<T> {
    array.slice_axis(..len, axis)
}

/// Ones on the diagonals and zeros elsewhere, on another array's device.
pub(crate) fn identities<T: Field>(
    batch: &[usize],
    [rows, columns]: [usize; 2],
    like: &Array<T>,
) -> Array<T> {
    let indices = |len| Array::arange(0, len, 1usize, like.device());
    indices(rows)
        .insert_axis(1)
        .equal(indices(columns))
        .if_else(T::ONE, T::ZERO)
        .broadcast_to(join(batch, &[rows, columns]))
}

/// Whether each element is NaN or infinite, or has such a part.
#[allow(clippy::eq_op)]
pub(crate) fn is_not_finite<T: Field>(array: &Array<T>) -> Array<bool> {
    (array - array).cast()
}

pub(crate) fn is_single<T: Field>() -> bool {
    T::PRECISION.real() == Precision::F32
}

/// The distance from 1 to the next number.
pub(crate) fn epsilon(precision: Precision) -> f64 {
    if precision.real() == Precision::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// A number in a type's precision.
pub(crate) fn real<T: Field>(value: f64) -> T::Real {
    warpline_lang::Number::cast(value)
}

/// Finite matrices that are not empty, each divided by the power of two that brings its largest element near 1, and
/// those powers, with a last axis of length 1. The iterations square their elements, and compare them with constants.
pub(crate) fn scaled<T: Field>(matrices: &Array<T>) -> (Array<T>, Array<T::Real>) {
    let most = -f64::from(if is_single::<T>() { f32::MIN_EXP } else { f64::MIN_EXP });
    let exponents = matrices
        .abs()
        .max_axis([-2, -1])
        .log2()
        .floor()
        .clamp(real::<T>(-most), real::<T>(most))
        .insert_axis(-1);
    (matrices * (-&exponents).exp2().insert_axis(-1).cast::<T>(), exponents.exp2())
}
