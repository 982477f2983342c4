//! `y = a * x + y`, with one thread for each element.

use warpline::prelude::*;

#[kernel]
fn scale_and_add<T: Float>(a: T, x: &[T], y: &mut [T]) {
    let i = grid::index();
    if i < y.len() {
        // Rust never fuses `a * x + y` by itself, as that would round differently.
        y[i] = a.mul_add(x[i], y[i]);
    }
}

/// Adds `a * x` to `y`, which has the same shape.
pub fn axpy<T: Float>(a: T, x: &Array<T>, y: &mut Array<T>) -> warpline::Result<()> {
    assert_eq!(x.shape(), y.shape(), "the shapes must be equal");
    scale_and_add(a, x, y).launch(x.len())
}
