//! A step's memory is planned, and stays flat.

use std::convert::identity;

use warpline::nn::prelude::*;
use warpline::prelude::*;
use warpline::{Recorded, Result};
use warpline_runtime::backend::Options;

/// One like `Device::auto()`, whose pool no other test uses. The sanitizer's graphs keep all their values apart.
fn own_device() -> Result<Device> {
    let options = Options::from_environment()?;
    if Device::auto()?.is_gpu() { options.cuda(0) } else { Ok(options.cpu()) }
}

#[test]
fn a_recording_reuses_the_memory_of_values_that_it_is_done_with() -> Result<()> {
    let device = own_device()?;
    let len = if device.is_gpu() { 1 << 23 } else { 1 << 12 };
    let chain = |x: &Array<u32>| Ok((0..20).fold(x.clone(), |x, _| x.cumsum(0).reverse(0)).sum());
    let (mut recorded, x) = (Recorded::new(chain), Array::ones([len], &device).eval()?);
    let sums = [recorded.call(&x)?.item()?, recorded.call(&x)?.item()?];
    let arrays = device.memory_statistics()?.peak_bytes / (4 * len);
    assert!(arrays <= 6, "twenty values took {arrays} arrays");
    assert_eq!(sums, [chain(&x)?.item()?; 2]);
    Ok(())
}

#[test]
fn recomputed_layers_and_micro_batches_give_the_same_steps_in_less_memory() -> Result<()> {
    fn train<L: Layer<Output = Array<f32>>>(wrap: fn([Dense; 8]) -> L, parts: usize) -> Result<(f32, usize)> {
        let device = own_device()?;
        let (mut random, rows) =
            (Generator::new(1, &device), if device.is_gpu() { 1 << 20 } else { 1 << 11 });
        let mut block = |_| wrap([(); 8].map(|()| Dense::new(4, 4, &mut random)));
        let loss = |model: &Vec<L>, x: &Array<f32>, pass: &Pass| model.forward(x, pass).square().mean();
        let mut trainer = Trainer::new((0..8).map(&mut block).collect(), Adam::new(1e-2), loss)
            .with_micro_batch_size(rows / parts);
        let x = random.normal([rows, 4]);
        (0..2).try_for_each(|_| trainer.step(&x).map(drop))?;
        Ok((trainer.step(&x)?.item()?, device.memory_statistics()?.peak_bytes / (16 * rows)))
    }
    let ((plain, all), (recomputed, fewer)) = (train(identity, 1)?, train(warpline::nn::Recomputed, 1)?);
    assert_eq!(plain, recomputed);
    assert!(all < 80 && fewer < 32, "64 layers took {all} arrays, and {fewer} when recomputed");
    let (in_parts, fewer) = train(identity, 4)?;
    assert!((in_parts / plain - 1.0).abs() < 1e-4, "{in_parts} is not {plain}");
    assert!(fewer < 28, "64 layers took {all} arrays, and {fewer} in four micro-batches");
    Ok(())
}

#[test]
fn a_frozen_parameter_has_no_gradient_in_memory() -> Result<()> {
    let device = own_device()?;
    let mut random = Generator::new(1, &device);
    let mut model = (Embedding::new(1 << 18, 4, &mut random), Embedding::new(1, 4, &mut random));
    model.0.freeze();
    let loss = |(frozen, own): &(Embedding, Embedding), rows: &Array<u32>, pass: &Pass| {
        (frozen.forward(rows, pass) * &*own.weight).sum()
    };
    let mut trainer = Trainer::new(model, Adam::new(1e-2), loss);
    trainer.step(&random.integers([3], 0..9))?.item()?;
    let peak = device.memory_statistics()?.peak_bytes;
    assert!(peak < 6 << 20, "a table of 4 MiB has taken {peak} bytes");
    Ok(())
}

/// The live and the cached bytes after a warm-up, and after so many more steps. A slab would hide a small leak in their sum.
fn pooled_bytes(steps: usize, records: bool) -> Result<[[usize; 2]; 2]> {
    let device = own_device()?;
    let mut random = Generator::new(1, &device);
    let model = (Dense::new(8, 8, &mut random), Dropout::new(0.1), Dense::new(8, 3, &mut random));
    let loss = |model: &(Dense, Dropout, Dense), (x, labels): &(Array<f32>, Array<u32>), pass: &Pass| {
        cross_entropy(&model.forward(x, pass), labels)
    };
    let trainer = Trainer::new(model, Adam::new(1e-3), loss);
    let (mut trainer, mut total) =
        (if records { trainer } else { trainer.without_recording() }, Array::zeros([], &device));
    let mut run = |steps: usize| {
        for step in 0..steps {
            let len = 4 + step % 2;
            total += trainer.step(&(random.normal([len, 8]), random.integers([len], 0..3)))?;
        }
        assert!(total.item()?.is_finite());
        device.memory_statistics().map(|statistics| [statistics.live_bytes, statistics.cached_bytes])
    };
    // The total is lazy, and holds up to 64 losses.
    Ok([run(150)?, run(steps)?])
}

#[test]
fn memory_stays_flat() -> Result<()> {
    for (steps, records) in [(900, true), (150, false)] {
        let [early, late] = pooled_bytes(steps, records)?;
        assert_eq!(early, late);
    }
    Ok(())
}

mod gpu {
    #[test]
    #[ignore = "needs a GPU"]
    fn memory_stays_flat_over_100_000_steps() -> warpline::Result<()> {
        assert!(warpline::Device::auto()?.is_gpu());
        let [early, late] = super::pooled_bytes(100_000, true)?;
        assert_eq!(early, late);
        Ok(())
    }
}
