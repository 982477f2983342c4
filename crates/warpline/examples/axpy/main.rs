//! The simplest kernel, checked against plain Rust.

mod kernel;

use warpline::prelude::*;

fn main() -> warpline::Result<()> {
    let device = Device::auto()?;
    let len = 100_003;
    let x: Vec<f32> = (0..len).map(|i| (i as f32).sin()).collect();
    let y: Vec<f32> = (0..len).map(|i| (i as f32).cos()).collect();

    let mut result = Array::from_slice(&y, [len], &device)?;
    kernel::axpy(0.3, &Array::from_slice(&x, [len], &device)?, &mut result)?;

    for (i, value) in result.to_vec()?.into_iter().enumerate() {
        assert_eq!(value, 0.3f32.mul_add(x[i], y[i]), "element {i}");
    }
    println!("all {len} elements are right on {device}");
    Ok(())
}
