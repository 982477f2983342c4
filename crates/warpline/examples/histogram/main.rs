//! A histogram with atomics in shared memory, checked against plain Rust.

mod kernel;

use kernel::BINS;
use warpline::prelude::*;

fn main() -> warpline::Result<()> {
    let device = Device::auto()?;
    let bytes: Vec<u8> = (0..1_000_003).map(|i| (128.0 + 128.0 * (i as f32).sin()) as u8).collect();

    let mut bins = Array::zeros([BINS], &device);
    kernel::histogram(&Array::from_slice(&bytes, [bytes.len()], &device)?, &mut bins)?;

    let mut expected = [0; BINS];
    for &byte in &bytes {
        expected[usize::from(byte)] += 1;
    }
    assert_eq!(bins.to_vec()?, expected);
    println!("all {} bytes are in the right bins on {device}", bytes.len());
    Ok(())
}
