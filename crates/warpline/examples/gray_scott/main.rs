//! Simulates reaction and diffusion, reads only the final state, and writes it as a picture. The rates vary
//! across the picture, so it has holes, mazes and spots.
//!
//! Usage: `cargo run --release --example gray_scott [STEPS [SIZE [PATH.png]]]`. By default a GPU takes
//! 100,000 steps on 512 by 512 cells, and the CPU far fewer.

mod model;

use std::error::Error;
use std::time::Instant;

use warpline::prelude::*;

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::auto()?;
    let [steps, size] = if device.is_gpu() { ["100000", "512"] } else { ["4000", "128"] };
    let argument = |number, default: &str| std::env::args().nth(number).unwrap_or(default.to_owned());
    let (Ok(steps), Ok(size @ 1..=16_384), path) = (
        argument(1, steps).parse::<usize>(),
        argument(2, size).parse::<usize>(),
        argument(3, "gray_scott.png"),
    ) else {
        return Err("usage: gray_scott [STEPS [SIZE [PATH.png]]], with a size from 1 to 16384".into());
    };
    let start = Instant::now();
    println!("{steps} steps on {size} by {size} cells, on {device}");

    let mut model = model::Model::new(size, &device);
    for _ in 0..steps {
        model.step();
    }
    model.v.picture().range(0.0, 0.4).save(&path)?;
    println!("wrote {path}");

    let peak = device.memory_statistics()?.peak_bytes.div_ceil(1024);
    println!("took {:.2?}, and at most {peak} KiB", start.elapsed());
    Ok(())
}
