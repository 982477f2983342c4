//! The network's input, `[batch, 3, height, width]`: from a file, or a fixed pattern.

use std::error::Error;
use std::path::Path;

use warpline::nn::prelude::*;
use warpline::nn::{AdaptiveMeanPool2d, Upsample};
use warpline::prelude::*;

/// What the model was trained with: the side of an image, the share of a picture's shorter side that it shows, and the
/// statistics of ImageNet's colours.
const SIDE: usize = 224;
const CROP: f64 = 0.95;
const MEANS: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATIONS: [f32; 3] = [0.229, 0.224, 0.225];

/// Rings, with another spacing in each colour.
pub fn pattern(device: &Device) -> Array<f32> {
    let rings = device_fn!(|colour: usize, row: usize, column: usize| {
        ((row as f32 - 100.0).hypot(column as f32 - 120.0) / (colour as f32 + 3.0)).sin()
    });
    Array::from_fn([3, SIDE, SIDE], rings, device).insert_axis(0)
}

pub fn load(path: &Path, device: &Device) -> Result<Array<f32>, Box<dyn Error>> {
    let name = path.display();
    if path.extension().is_some_and(|extension| extension == "npy") {
        let images = Array::<f32>::load_npy(path, device)?;
        return match images.shape() {
            [3, _, _] if !images.is_empty() => Ok(images.insert_axis(0)),
            [_, 3, _, _] if !images.is_empty() => Ok(images),
            shape => {
                Err(format!("{name} has the shape {shape:?}, not [3, height, width] or a batch of those")
                    .into())
            }
        };
    }
    let bytes = std::fs::read(path).map_err(|cause| format!("{name} cannot be read: {cause}"))?;
    let (shape, values) = decode_ppm(&bytes).ok_or_else(|| {
        format!("{name} is not a whole binary PPM file\n  help: convert it, as with `magick picture.jpg picture.ppm`")
    })?;
    prepared(&Array::from_slice(&values, shape, device)?)
}

/// The shape `[height, width, 3]`, and values from 0 to 1.
fn decode_ppm(bytes: &[u8]) -> Option<([usize; 3], Vec<f32>)> {
    let mut rest = bytes.strip_prefix(b"P6")?;
    let mut number = || {
        while let [b'#', comment @ ..] = rest.trim_ascii_start() {
            rest = &comment[comment.iter().position(|byte| b"\r\n".contains(byte))?..];
        }
        let word = rest.trim_ascii_start();
        let digits;
        (digits, rest) = word.split_at(word.iter().position(|byte| !byte.is_ascii_digit())?);
        str::from_utf8(digits).ok()?.parse::<usize>().ok().filter(|&number| number > 0)
    };
    let (width, height, white) = (number()?, number()?, u16::try_from(number()?).ok()?);
    let size = if white < 256 { 1 } else { 2 };
    // One byte of white space ends the header.
    let samples = rest.get(1..)?.get(..width.checked_mul(height)?.checked_mul(3 * size)?)?.chunks(size);
    let value = |sample: &[u8]| sample.iter().fold(0.0, |high, &low| 256.0 * high + f32::from(low));
    Some(([height, width, 3], samples.map(|sample| value(sample) / f32::from(white)).collect()))
}

/// The middle of a picture, with the size and the statistics that the model expects.
fn prepared(picture: &Array<f32>) -> Result<Array<f32>, Box<dyn Error>> {
    let [height, width, _] = picture.dims();
    let side = (height.min(width) as f64 * CROP).ceil() as usize;
    let [top, left] = [height, width].map(|len| (len - side) / 2);
    let middle = picture.slice(s![NewAxis, top..top + side, left..left + side]).move_axis(-1, 1);
    let resized = match side > SIDE {
        true => AdaptiveMeanPool2d::new(SIDE).forward(&middle, &Pass::test()),
        false => Upsample::to([SIDE; 2]).linear().forward(&middle, &Pass::test()),
    };
    let per_colour = |values: &[f32]| Array::from_slice(values, [3, 1, 1], picture.device());
    Ok((resized - per_colour(&MEANS)?) / per_colour(&DEVIATIONS)?)
}
