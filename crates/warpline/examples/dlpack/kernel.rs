//! The kernel that Python's tensors go through.

use warpline::prelude::*;

/// Moves each value half of the way to its target, `steps` times. Views take any strides, so slices need no copy.
#[kernel]
pub fn relax<T: Float>(mut values: ViewMut<T, 2>, targets: View<T, 2>, steps: u32) {
    let [i, j] = grid::index_2d();
    if i < values.dim(0) && j < values.dim(1) {
        let (mut value, target) = (values[[i, j]], targets[[i, j]]);
        for _ in 0..steps {
            value = (value + target) / (T::ONE + T::ONE);
        }
        values[[i, j]] = value;
    }
}
