//! Writes an array as a picture, for the examples that draw one.

use std::error::Error;

use warpline::prelude::*;

/// `0xRRGGBB` for a level from 0 to 1: dark blue, through teal, to cream.
#[device]
fn colour(level: f32) -> u32 {
    let byte = |channel: f32| (255.0 * channel) as u32;
    byte(0.03 + 0.95 * level.powi(3)) << 16 | byte(0.06 + 0.88 * level) << 8 | byte(0.2 + 0.55 * level.sqrt())
}

/// A BMP file with 32 bits for each pixel.
fn bitmap(pixels: &[u32], height: u32, width: u32) -> Vec<u8> {
    const HEADER_BYTES: u32 = 54;
    let (bytes, one_plane_of_32_bits, from_the_top) =
        (4 * height * width, 1 | 32 << 16, height.wrapping_neg());
    let file = [HEADER_BYTES + bytes, 0, HEADER_BYTES];
    let image = [40, width, from_the_top, one_plane_of_32_bits, 0, bytes, 0, 0, 0, 0];
    let words = file.iter().chain(&image).chain(pixels).flat_map(|word| word.to_le_bytes());
    b"BM".iter().copied().chain(words).collect()
}

/// Writes a matrix of levels from 0 to 1 as a BMP file, with its first row at the top.
pub fn write(path: &str, levels: &Array<f32>) -> Result<(), Box<dyn Error>> {
    let [height, width] = levels.dims();
    if levels.len() >= 1 << 29 {
        return Err(format!("a BMP file cannot hold {height} by {width} pixels").into());
    }
    let pixels = levels.clamp(0.0, 1.0).map(device_fn!(|level: f32| colour(level))).to_vec()?;
    std::fs::write(path, bitmap(&pixels, height as u32, width as u32))
        .map_err(|error| format!("cannot write {path}: {error}"))?;
    println!("wrote {path}");
    Ok(())
}
