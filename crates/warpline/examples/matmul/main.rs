//! A tiled matrix product, checked against plain Rust.

mod kernel;

use warpline::prelude::*;

fn main() -> warpline::Result<()> {
    let device = Device::auto()?;
    let (m, k, n) = (131, 77, 201);
    let a: Vec<f32> = (0..m * k).map(|i| (i as f32).sin()).collect();
    let b: Vec<f32> = (0..k * n).map(|i| (i as f32).cos()).collect();

    let mut c = Array::full([m, n], f32::NAN, &device);
    kernel::matmul(
        &Array::from_slice(&a, [m, k], &device)?,
        &Array::from_slice(&b, [k, n], &device)?,
        &mut c,
    )?;

    // The kernel adds the terms in this order too, so the results are equal to the bit.
    for (position, value) in c.to_vec()?.into_iter().enumerate() {
        let (i, j) = (position / n, position % n);
        let expected = (0..k).fold(0.0, |sum, l| a[i * k + l].mul_add(b[l * n + j], sum));
        assert_eq!(value, expected, "row {i}, column {j}");
    }
    println!("the {m} × {n} product is right on {device}");
    Ok(())
}
