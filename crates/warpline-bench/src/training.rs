//! The training workloads of `bench/peers.py`: a step of Adam on cross-entropy, in `f32` with TF32.
//!
//! Each has a second form, with `_eager` after its name, that is not recorded. A step is given its batch as any other
//! would be, so it pays for a copy that the peers' graphs do not.

use warpline::nn::prelude::*;
use warpline::prelude::*;

use crate::data::normal;
use crate::workload::{Bench, Outcome, Workload};

pub const WORKLOADS: &[Workload] = &[
    ("train_mlp", mlp),
    ("train_cnn", cnn),
    ("train_lstm", lstm),
    ("train_transformer", transformer),
    ("train_mlp_eager", mlp),
    ("train_cnn_eager", cnn),
    ("train_lstm_eager", lstm),
    ("train_transformer_eager", transformer),
];

type Logits<M, X> = fn(&M, &Array<X>, &Pass) -> Array<f32>;

/// The check is that the model has learned some of its one batch.
fn train<M: Module, X: Element>(
    bench: &Bench<'_>,
    model: M,
    inputs: Array<X>,
    (count, classes): (usize, u32),
    logits: Logits<M, X>,
) -> Outcome {
    let batch = (inputs.eval()?, Generator::new(1, bench.device).integers([count], 0..classes).eval()?);
    model.parameters::<f32>().iter().try_for_each(|(_, parameter)| parameter.eval().map(drop))?;
    let loss = |model: &M, (inputs, labels): &(Array<X>, Array<u32>), pass: &Pass| {
        cross_entropy(&logits(model, inputs, pass), labels)
    };
    let mut trainer = Trainer::new(model, Adam::new(1e-3), loss).with_precision(Precision::Tf32);
    if bench.name.ends_with("_eager") {
        trainer = trainer.without_recording();
    }
    let (chance, mut last) = ((classes as f32).ln(), None);
    // Only the last loss is kept, as the peers keep none.
    let step = || {
        last = None;
        trainer.step(&batch).map(|loss| last = Some(loss))
    };
    bench.measure(None, step, |()| Ok(()))?;
    match last.ok_or("there was no step")?.item()? {
        loss if loss < 0.9 * chance => Ok(()),
        loss => Err(format!("the loss ended at {loss}, and guessing gives {chance}").into()),
    }
}

fn on_images<M: Module>(bench: &Bench<'_>, model: M, logits: Logits<M, f32>) -> Outcome {
    train(bench, model, normal(&[128, 1, 28, 28], 0, bench.device)?, (128, 10), logits)
}

fn mlp(bench: &Bench<'_>) -> Outcome {
    let mut random = Generator::new(0, bench.device);
    let mut dense = |inputs, outputs| Dense::new(inputs, outputs, &mut random);
    on_images(bench, (Flatten, dense(784, 256), Relu, dense(256, 256), Relu, dense(256, 10)), Layer::forward)
}

fn cnn(bench: &Bench<'_>) -> Outcome {
    let random = &mut Generator::new(0, bench.device);
    let mut stage = |inputs, outputs| {
        let convolution = Conv2d::new(inputs, outputs, 3, random).padding(1);
        (convolution, BatchNorm::new(outputs, bench.device), Relu, MaxPool2d::new(2))
    };
    let stages = (stage(1, 32), stage(32, 64));
    on_images(
        bench,
        (stages, Flatten, Dense::new(3136, 128, random), Relu, Dense::new(128, 10, random)),
        Layer::forward,
    )
}

fn lstm(bench: &Bench<'_>) -> Outcome {
    let random = &mut Generator::new(0, bench.device);
    on_images(
        bench,
        (Lstm::new(28, 128, random), Dense::new(128, 10, random)),
        |(cell, head), images, pass| {
            head.forward(&cell.forward(&images.slice(s![.., 0]), pass).slice(s![.., -1]), pass)
        },
    )
}

fn transformer(bench: &Bench<'_>) -> Outcome {
    let (random, batch) = (&mut Generator::new(0, bench.device), bench.size(32, 1));
    let blocks: Vec<_> = (0..6)
        .map(|_| {
            TransformerEncoderLayer::new(384, 6, 1536, random)
                .with_dropout(0.0)
                .with_activation(Gelu)
                .norm_first()
                .causal()
        })
        .collect();
    let model = (Embedding::new(8192, 384, random), blocks, Dense::new(384, 8192, random));
    train(
        bench,
        model,
        random.integers([batch, 256], 0..8192u32),
        (batch * 256, 8192),
        |model, tokens, pass| model.forward(tokens, pass).reshape([INFER, 8192]),
    )
}
