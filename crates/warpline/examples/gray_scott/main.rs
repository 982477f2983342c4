//! Simulates reaction and diffusion, reads only the final state, and writes it as a picture. The rates vary
//! across the picture, so it has holes, mazes and spots.
//!
//! Usage: `cargo run --release --example gray_scott [STEPS [SIZE [PATH.bmp]]]`. By default a GPU takes
//! 100,000 steps on 512 by 512 cells, and the CPU far fewer.

mod model;

use std::error::Error;
use std::time::Instant;

use warpline::prelude::*;

/// `0xRRGGBB` for a level from 0 to 1: dark blue, through teal, to cream.
#[device]
fn colour(level: f32) -> u32 {
    let byte = |channel: f32| (255.0 * channel) as u32;
    byte(0.03 + 0.95 * level.powi(3)) << 16 | byte(0.06 + 0.88 * level) << 8 | byte(0.2 + 0.55 * level.sqrt())
}

/// A BMP file of a square with 32 bits for each pixel.
fn bitmap(pixels: &[u32], size: u32) -> Vec<u8> {
    const HEADER_BYTES: u32 = 54;
    let (bytes, one_plane_of_32_bits) = (4 * size * size, 1 | 32 << 16);
    let file = [HEADER_BYTES + bytes, 0, HEADER_BYTES];
    let image = [40, size, size, one_plane_of_32_bits, 0, bytes, 0, 0, 0, 0];
    let words = file.iter().chain(&image).chain(pixels).flat_map(|word| word.to_le_bytes());
    b"BM".iter().copied().chain(words).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::auto()?;
    let [steps, size] = if device.is_gpu() { ["100000", "512"] } else { ["4000", "128"] };
    let argument = |number, default: &str| std::env::args().nth(number).unwrap_or(default.to_owned());
    let (Ok(steps), Ok(size @ 1..=16_384), path) = (
        argument(1, steps).parse::<usize>(),
        argument(2, size).parse::<u32>(),
        argument(3, "gray_scott.bmp"),
    ) else {
        return Err("usage: gray_scott [STEPS [SIZE [PATH.bmp]]], with a size from 1 to 16384".into());
    };
    let start = Instant::now();
    println!("{steps} steps on {size} by {size} cells, on {device}");

    let mut model = model::Model::new(size as usize, &device);
    for _ in 0..steps {
        model.step();
    }
    let levels = (&model.v / 0.4).clamp(0.0, 1.0);
    let pixels = levels.map(device_fn!(|level: f32| colour(level))).to_vec()?;

    let peak = device.memory_statistics()?.peak_bytes.div_ceil(1024);
    println!("took {:.2?}, and at most {peak} KiB", start.elapsed());
    std::fs::write(&path, bitmap(&pixels, size)).map_err(|error| format!("cannot write {path}: {error}"))?;
    println!("wrote {path}");
    Ok(())
}
