//! Random inputs, made on the device.

use warpline::prelude::*;

/// The finaliser of SplitMix64 (Steele, Lea and Flood).
#[device]
fn mix(counter: u64) -> u64 {
    let mut bits = counter.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Box and Muller's transform.
#[kernel]
fn fill_normal(values: &mut [f32], seed: u64) {
    let i = grid::index();
    if i < values.len() {
        let bits = mix(mix(seed).wrapping_add(i as u64));
        let unit = |bits: u64| ((bits & 0xff_ffff) + 1) as f32 / 16_777_216.0;
        values[i] = (-2.0 * unit(bits).ln()).sqrt() * (std::f32::consts::TAU * unit(bits >> 32)).cos();
    }
}

/// Standard normal values.
pub fn normal(shape: &[usize], seed: u64, device: &Device) -> warpline::Result<Array<f32>> {
    let mut values = Array::zeros(shape, device);
    let len = values.len();
    fill_normal(&mut values, seed).launch(len)?;
    Ok(values)
}
