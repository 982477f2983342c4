//! A sum over a whole array, checked against plain Rust.

mod kernel;

use warpline::prelude::*;

fn main() -> warpline::Result<()> {
    let device = Device::auto()?;
    // Small whole numbers add up exactly, in any order.
    let values: Vec<f32> = (0..5_000_003).map(|i| (i % 5 - 1) as f32).collect();

    let mut total = Array::zeros([1], &device);
    kernel::accumulate(&Array::from_slice(&values, [values.len()], &device)?, &mut total)?;

    let total = total.item()?;
    assert_eq!(total, values.iter().sum::<f32>());
    println!("{} values add up to {total} on {device}", values.len());
    Ok(())
}
