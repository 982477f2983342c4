//! Classifies an image with a published ResNet-18, and prints the five likeliest of ImageNet's classes.
//!
//! Usage: `cargo run --release --example resnet18 -- [IMAGE] [--model NAME_OR_FOLDER] [--logits PATH.npy]`
//!
//! An image is a binary PPM file, or a `.npy` file of `f32` that is ready for the network: `[3, height, width]`, or a
//! batch of those. With none, it takes a fixed pattern. The model is `timm/resnet18.a1_in1k` from Hugging Face by default.

#[path = "../hub/mod.rs"]
mod hub;
mod image;
mod model;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use model::ResNet18;
use warpline::nn::prelude::*;
use warpline::prelude::*;

const USAGE: &str = "usage: resnet18 [IMAGE.ppm | IMAGE.npy] [--model NAME_OR_FOLDER] [--logits PATH.npy]";

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<(), Box<dyn Error>> {
    let (mut name, mut image_path, mut logits_path) = ("timm/resnet18.a1_in1k".to_owned(), None, None);
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--model" => name = arguments.next().ok_or(USAGE)?,
            "--logits" => logits_path = Some(arguments.next().ok_or(USAGE)?),
            path if !path.starts_with('-') && image_path.is_none() => image_path = Some(PathBuf::from(path)),
            _ => return Err(USAGE.into()),
        }
    }

    let device = Device::auto()?;
    let images = match image_path {
        Some(path) => image::load(&path, &device)?,
        None => image::pattern(&device),
    };
    let mut model = ResNet18::new(&mut Generator::new(0, &device));
    model.load(hub::file(&name, "model.safetensors")?)?;

    let logits = model.forward(&images, &Pass::test()).eval()?;
    if let Some(path) = logits_path {
        logits.save_npy(path)?;
    }
    println!("{name} on {device}");
    for (number, probabilities) in logits.softmax(1).to_vec()?.chunks(model::CLASSES).enumerate() {
        let mut classes: Vec<_> = probabilities.iter().enumerate().collect();
        classes.sort_by(|left, right| right.1.total_cmp(left.1));
        let shown: Vec<_> =
            classes[..5].iter().map(|(class, p)| format!("{class} ({:.1}%)", 100.0 * *p)).collect();
        println!("image {number}: classes {}", shown.join(", "));
    }
    Ok(())
}
