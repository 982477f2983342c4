//! Trains a classifier on Fashion-MNIST, plots its curves and saves it.
//!
//! Usage: `cargo run --release --example fashion_mnist -- [FOLDER] [--cnn | --mlp] [--epochs COUNT] [--seed NUMBER]
//! [--output FOLDER]`. By default the data is that of Debian's `dataset-fashion-mnist`, a GPU trains the convolutional
//! network, and the CPU the dense one.

mod data;
mod plot;
mod settings;

use std::error::Error;
use std::fs;
use std::process::ExitCode;
use std::time::Instant;

use warpline::nn::prelude::*;
use warpline::prelude::*;

use crate::data::{Batch, CLASSES, SIDE, standardized};
use crate::plot::Curve;
use crate::settings::Settings;

const BATCH_SIZE: usize = 200;

trait Classifier: Layer<Output = Array<f32>> {}
impl<M: Layer<Output = Array<f32>>> Classifier for M {}

fn dense(random: &mut Generator) -> impl Classifier + use<> {
    (Flatten, Dense::new(SIDE * SIDE, 256, random), Relu, Dense::new(256, CLASSES, random))
}

fn convolutional(random: &mut Generator) -> impl Classifier + use<> {
    let mut block = |inputs, outputs| {
        let convolution = Conv2d::new(inputs, outputs, 3, random).padding(1).without_bias();
        (convolution, BatchNorm::new(outputs, random.device()), Relu, MaxPool2d::new(2))
    };
    let (first, second, features) = (block(1, 32), block(32, 64), 64 * (SIDE / 4) * (SIDE / 4));
    (first, second, Flatten, Dense::new(features, 128, random), Relu, Dense::new(128, CLASSES, random))
}

fn loss(model: &impl Classifier, (pictures, labels): &Batch, pass: &Pass) -> Array<f32> {
    cross_entropy(&model.forward(&standardized(pictures), pass), labels)
}

/// The mean loss, and the percentage of pictures that get their class.
fn evaluate(model: &impl Classifier, loader: &Loader<Batch>) -> warpline::Result<(f64, f64)> {
    let (mut loss, mut right) = (0.0, 0);
    for batch in loader.epoch(0) {
        let (pictures, labels) = batch?;
        let logits = model.forward(&standardized(&pictures), &Pass::test()).eval()?;
        loss += f64::from(cross_entropy(&logits, &labels).item()?) * labels.len() as f64;
        right += logits.argmax_axis(1).equal(labels.cast::<usize>()).count().item()?;
    }
    let count = loader.samples() as f64;
    Ok((loss / count, 100.0 * right as f64 / count))
}

fn train(model: impl Classifier, settings: &Settings, device: &Device) -> Result<f64, Box<dyn Error>> {
    let training =
        Loader::new(data::load(&settings.data, "train", device)?, BATCH_SIZE).shuffled(settings.seed);
    let test = Loader::new(data::load(&settings.data, "t10k", device)?, BATCH_SIZE);
    let [picture, weights] =
        ["svg", "safetensors"].map(|kind| settings.output.join("fashion_mnist").with_extension(kind));
    let unwritable =
        |cause| format!("{} cannot be written: {cause}\n  help: give another --output", picture.display());
    fs::create_dir_all(&settings.output).map_err(unwritable)?;
    println!("{}\n\nTraining on {} pictures, on {device}", model.summary(), training.samples());

    let steps = (settings.epochs * training.len()) as u64;
    let optimizer = AdamW::new(5e-3).with_schedule(Schedule::one_cycle(steps));
    let mut trainer = Trainer::new(model, optimizer, loss);
    let (mut losses, mut test_losses, mut accuracies) = (Vec::new(), Vec::new(), Vec::new());
    trainer
        .fit(&training)
        .every_steps(steps.div_ceil(60), |_, status| {
            losses.push((status.epochs, status.loss));
            Ok(())
        })
        .each_epoch(|trainer, status| {
            let (loss, accuracy) = evaluate(trainer.model(), &test)?;
            println!("  test loss {loss:.4}, accuracy {accuracy:.2}%");
            test_losses.push((status.epochs, loss));
            accuracies.push((status.epochs, accuracy));
            Ok(())
        })
        .until_epoch(settings.epochs)?;

    trainer.model().save(&weights)?;
    let tested = |points| Curve { name: "test", colour: "#d55e00", points };
    let trained = Curve { name: "training", colour: "#0072b2", points: &losses };
    let svg =
        plot::svg(&[("Loss", &[trained, tested(&test_losses)]), ("Accuracy, %", &[tested(&accuracies)])]);
    fs::write(&picture, svg).map_err(unwritable)?;
    println!("Wrote {} and {}", weights.display(), picture.display());
    Ok(accuracies[accuracies.len() - 1].1)
}

fn run() -> Result<(), Box<dyn Error>> {
    let start = Instant::now();
    let Some(settings) = settings::parse()? else {
        println!("{}", settings::USAGE);
        return Ok(());
    };
    let device = Device::auto()?;
    let mut random = Generator::new(settings.seed, &device);
    let accuracy = if settings.convolves.unwrap_or(device.is_gpu()) {
        train(convolutional(&mut random), &settings, &device)?
    } else {
        train(dense(&mut random), &settings, &device)?
    };
    println!("Test accuracy {accuracy:.2}% after {:.2?} in all", start.elapsed());
    Ok(())
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
