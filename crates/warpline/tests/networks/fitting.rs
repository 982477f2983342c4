//! The training loop, and runs that are saved and resumed.

use std::cell::RefCell;
use std::time::Duration;

use warpline::nn::prelude::*;
use warpline::prelude::*;
use warpline::{ErrorKind, Result};

use crate::files::assert_says;

type Batch = (Array<f32>, Array<f32>);

fn data(device: &Device) -> Batch {
    let values: Vec<_> = (0..44).map(|index| (index as f32).sin()).collect();
    let all = Array::from_slice(&values, [11, 4], device).unwrap();
    (all.slice(s![.., ..3]), all.slice(s![.., 3..]))
}

fn loss<M: Layer<Output = Array<f32>>>(model: &M, (x, y): &Batch, pass: &Pass) -> Array<f32> {
    (model.forward(x, pass) - y).square().mean()
}

type Plain = Trainer<Dense, Adam, fn(&Dense, &Batch, &Pass) -> Array<f32>>;

fn plain() -> Plain {
    Trainer::new(Dense::new(3, 1, &mut Generator::new(1, &Device::auto().unwrap())), Adam::new(0.05), loss)
}

#[test]
fn fit_is_the_plain_loop_and_brings_the_data_to_the_model() -> Result<()> {
    let loader = Loader::new(data(&Device::auto()?), 4).shuffled(3);
    let (mut by_hand, mut losses) = (plain(), Vec::new());
    for batch in (0..3).flat_map(|epoch| loader.epoch(epoch)) {
        let batch = batch?;
        losses.push((f64::from(by_hand.step(&batch)?.item()?), batch.0.dim(0) as f64));
    }
    let mean = |steps: &[(f64, f64)]| {
        steps.iter().map(|(loss, size)| loss * size).sum::<f64>()
            / steps.iter().map(|step| step.1).sum::<f64>()
    };

    let (mut trainer, mut pairs, mut counts) = (plain(), Vec::new(), [0; 3]);
    let [always, never, ends] = &mut counts;
    let count = |count: &mut u32| {
        *count += 1;
        Ok(())
    };
    let history = trainer
        .fit(&Loader::new(data(&Device::cpu()), 4).shuffled(3))
        .quiet()
        .every_steps(2, |_, status| {
            pairs.push((status.epochs, status.loss));
            Ok(())
        })
        .every(Duration::ZERO, |_, _| count(always))
        .every(Duration::MAX, |_, _| count(never))
        .each_epoch(|_, _| count(ends))
        .until_epoch(3)?;
    assert_eq!(trainer.model().weight.to_vec()?, by_hand.model().weight.to_vec()?);
    assert_eq!(
        history.iter().map(|epoch| epoch.loss).collect::<Vec<_>>(),
        losses.chunks(3).map(mean).collect::<Vec<_>>()
    );
    assert_eq!((counts, pairs.len(), pairs[1].0), ([9, 0, 3], 4, 1.0 + 4.0 / 11.0));
    assert!(pairs.iter().zip(losses.chunks(2)).all(|(pair, steps)| (pair.1 - mean(steps)).abs() < 1e-12));
    Ok(())
}

#[test]
fn it_stops_early_and_on_a_failure() -> Result<()> {
    let (mut trainer, loader) = (plain(), Loader::new(data(&Device::auto()?), 11));
    let (mut scores, bests) = ([5.0, 6.0, 4.0, 4.0, f64::NAN, 1.0].into_iter(), RefCell::new(Vec::new()));
    let fit = trainer.fit(&loader).quiet().validate(|_| Ok(scores.next().unwrap())).stop_early(2);
    let fit = fit.each_epoch(|_, status| {
        bests.borrow_mut().push(status.is_best);
        Ok(())
    });
    assert_eq!(fit.until_epoch(usize::MAX)?[2].validation, Some(4.0));
    assert_eq!(*bests.borrow(), [true, false, true, false, false]);

    let (x, y) = data(&Device::auto()?);
    assert_says(
        trainer.fit(&Loader::new((x.clone(), y.clone()), 12).drop_last()).until_epoch(9),
        &["no batch"],
    );
    let outcome = trainer.fit(&Loader::new((x * f32::NAN, y), 11)).quiet().until_epoch(9);
    assert_eq!(assert_says(outcome, &["NaN in epoch 6"]), ErrorKind::Numerical);
    Ok(())
}
