//! Attention by a vendor's library, which may decline.

use warpline_array::Array;
use warpline_lang::Float;

use super::Problem;

/// The output, and the logarithms of the softmax's sums.
pub(super) fn forward<T: Float>(_: &Problem, _: &[Array<T>]) -> Option<(Array<T>, Array<f32>)> {
    None
}

/// The cotangents of the queries, keys and values.
pub(super) fn backward<T: Float>(
    _: &Problem,
    _: &[Array<T>],
    _: &Array<T>,
    _: &Array<f32>,
    _: &Array<T>,
) -> Option<Vec<Array<T>>> {
    None
}
