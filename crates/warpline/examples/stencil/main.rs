//! A stencil in three dimensions, checked against plain Rust.

mod kernel;

use warpline::prelude::*;

fn main() -> warpline::Result<()> {
    let device = Device::auto()?;
    let shape @ [depth, height, width] = [37, 21, 131];
    let old: Vec<f32> = (0..depth * height * width).map(|i| (i as f32).sin()).collect();

    let field = Array::from_slice(&old, shape, &device)?;
    let mut new = field.clone();
    kernel::diffuse(&field, 0.1, &mut new)?;

    let strides = [height * width, width, 1];
    for (at, value) in new.to_vec()?.into_iter().enumerate() {
        let index = [0, 1, 2].map(|axis| at / strides[axis] % shape[axis]);
        let mut expected = old[at];
        if (0..3).all(|axis| (1..shape[axis] - 1).contains(&index[axis])) {
            expected += 0.1 * strides.iter().map(|s| old[at - s] - 2.0 * old[at] + old[at + s]).sum::<f32>();
        }
        assert!((value - expected).abs() < 1e-6, "at {index:?}: {value} should be {expected}");
    }
    println!("all {depth} × {height} × {width} points are right on {device}");
    Ok(())
}
