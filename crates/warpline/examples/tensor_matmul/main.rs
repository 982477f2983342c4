//! A matrix product on tensor cores, checked against plain Rust.

mod kernel;

use warpline::prelude::*;

fn main() -> warpline::Result<()> {
    let device = Device::auto()?;
    let (m, k, n) = (3 * 128, 5 * 64, 256);
    // Products of small whole numbers add up exactly, in any order.
    let whole = |i: usize| f16::from_f32((4.0 * (i as f32).sin()).round());
    let a: Vec<f16> = (0..m * k).map(whole).collect();
    let b: Vec<f16> = (0..k * n).map(|i| whole(3 * i + 1)).collect();

    let mut c = Array::full([m, n], f16::NAN, &device);
    kernel::matmul(
        &Array::from_slice(&a, [m, k], &device)?,
        &Array::from_slice(&b, [k, n], &device)?,
        &mut c,
    )?;

    for (position, value) in c.to_vec()?.into_iter().enumerate() {
        let (i, j) = (position / n, position % n);
        let expected = (0..k).map(|l| a[i * k + l].to_f32() * b[l * n + j].to_f32()).sum();
        assert_eq!(value, f16::from_f32(expected), "row {i}, column {j}");
    }
    println!("the {m} × {n} product is right on {device}");
    Ok(())
}
