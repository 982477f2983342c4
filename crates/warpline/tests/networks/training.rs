//! The trainer: recorded steps against unrecorded ones, and what it does with mistakes.

use warpline::nn::prelude::*;
use warpline::prelude::*;
use warpline::{ErrorKind, Result};

#[derive(Clone, Module)]
struct Classifier {
    hidden: Dense,
    norm: BatchNorm,
    dropout: Dropout,
    head: Dense,
}

type Batch = (Array<f32>, Array<u32>);

fn loss(model: &Classifier, (images, labels): &Batch, pass: &Pass) -> Array<f32> {
    let x = model.hidden.forward(&images.flatten_from(1), pass);
    let x = model.dropout.forward(&model.norm.forward(&x, pass).relu(), pass);
    cross_entropy(&model.head.forward(&x, pass), labels)
}

fn classifier(random: &mut Generator) -> Classifier {
    Classifier {
        hidden: Dense::new(36, 16, random),
        norm: BatchNorm::new(16, random.device()),
        dropout: Dropout::new(0.1),
        head: Dense::new(16, 10, random),
    }
}

fn batch(len: usize, random: &mut Generator) -> Batch {
    (random.uniform([len, 1, 6, 6]), random.integers([len], 0..10))
}

fn values(model: &Classifier) -> Result<Vec<f32>> {
    let parameters = model.parameters::<f32>().into_iter().map(|(_, parameter)| parameter.flatten());
    Array::concatenate(parameters.chain([model.norm.running_var.flatten()]), 0).to_vec()
}

#[test]
fn a_classifier_learns_its_batch_in_each_precision() -> Result<()> {
    for precision in [Precision::Full, Precision::Tf32, Precision::Bf16] {
        let mut random = Generator::new(7, &Device::auto()?);
        let (model, batch) = (classifier(&mut random), batch(7, &mut random));
        let first = loss(&model, &batch, &Pass::test()).item()?;
        let mut trainer = Trainer::new(model, Adam::new(2e-2), loss).with_precision(precision);
        (0..60).try_for_each(|_| trainer.step(&batch).map(drop))?;
        let last = loss(trainer.model(), &batch, &Pass::test()).item()?;
        assert!(last < 0.1 * first, "from {first} to {last} in {precision:?}");
    }
    Ok(())
}

#[test]
fn replayed_steps_are_the_unrecorded_ones_over_batches_of_several_shapes() -> Result<()> {
    let mut random = Generator::new(1, &Device::auto()?);
    let model = classifier(&mut random);
    let mut recorded = Trainer::new(model.clone(), Adam::new(1e-2), loss).with_seed(3);
    let mut plain = Trainer::new(model, Adam::new(1e-2), loss).with_seed(3).without_recording();
    let mut losses = Vec::new();
    for step in 0..18 {
        let batch = batch(if step % 6 == 5 { 3 } else { 7 }, &mut random);
        // A recording stores its batch, and one that was fused would have its sums in another order.
        (&batch.0, &batch.1).eval()?;
        losses.push((recorded.step(&batch)?, plain.step(&batch)?));
    }
    for (recorded, plain) in losses {
        assert_eq!(recorded.item()?, plain.item()?);
    }
    assert_eq!(values(recorded.model())?, values(plain.model())?);
    Ok(())
}

#[test]
fn a_recomputed_layer_has_one_mask_and_updates_its_statistics_once() -> Result<()> {
    let mut random = Generator::new(6, &Device::auto()?);
    let x = random.normal::<f32>([9, 4]).eval()?;
    let (dropout, pass) = (warpline::nn::Recomputed(Dropout::new(0.5)), Pass::train(&mut random));
    let (y, pullback) = warpline::derivative::vjp(&x, |x| dropout.forward(x, &pass));
    assert_eq!(pullback.apply(&x).to_vec()?, y.to_vec()?);

    let mut norms = (BatchNorm::new(4, x.device()), warpline::nn::Recomputed(BatchNorm::new(4, x.device())));
    let slope = grad(&x, |x| (norms.0.forward(x, &pass) - norms.1.forward(x, &pass)).powi(2).sum());
    pass.apply(&mut norms);
    assert_eq!(slope.abs().max().item()?, 0.0);
    assert_eq!(norms.1.0.running_mean.to_vec()?, norms.0.running_mean.to_vec()?);
    assert_ne!(norms.0.running_mean.to_vec()?, [0.0; 4]);
    Ok(())
}

#[test]
fn a_clone_of_the_model_keeps_its_values_while_training_goes_on() -> Result<()> {
    let mut random = Generator::new(2, &Device::auto()?);
    let (mut trainer, batch) =
        (Trainer::new(classifier(&mut random), Adam::new(1e-2), loss), batch(7, &mut random));
    (0..3).try_for_each(|_| trainer.step(&batch).map(drop))?;
    let (best, then) = (trainer.model().clone(), values(trainer.model())?);
    (0..3).try_for_each(|_| trainer.step(&batch).map(drop))?;
    assert_eq!(values(&best)?, then);
    assert_ne!(values(trainer.model())?, then);
    Ok(())
}

#[test]
fn a_label_out_of_range_is_an_error_and_costs_no_weights() -> Result<()> {
    for records in [true, false] {
        let mut random = Generator::new(3, &Device::auto()?);
        let (trainer, good) =
            (Trainer::new(classifier(&mut random), Adam::new(1e-2), loss), batch(7, &mut random));
        let mut trainer = if records { trainer } else { trainer.without_recording() };
        (0..3).try_for_each(|_| trainer.step(&good).map(drop))?;
        let before = values(trainer.model())?;
        let error =
            trainer.step(&(good.0.clone(), good.1.full_like(12))).and_then(|loss| loss.item()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Panic);
        assert!(["the label 12", file!()].iter().all(|part| error.to_string().contains(part)), "{error}");
        assert_eq!(values(trainer.model())?, before);
        assert!(trainer.step(&good)?.item()?.is_finite());
    }
    Ok(())
}

#[test]
fn a_loss_that_reads_a_value_is_refused_unless_it_is_not_recorded() -> Result<()> {
    let mut random = Generator::new(4, &Device::auto()?);
    let scaled = |model: &Classifier, batch: &Batch, pass: &Pass| {
        loss(model, batch, pass) * batch.0.max().item().unwrap_or(1.0)
    };
    let (mut trainer, batch) =
        (Trainer::new(classifier(&mut random), Adam::new(1e-2), scaled), batch(7, &mut random));
    assert_eq!(trainer.step(&batch).unwrap_err().kind(), ErrorKind::Capture);
    assert!(trainer.without_recording().step(&batch)?.item()? > 0.0);
    Ok(())
}

#[test]
fn a_trainer_follows_its_model_to_another_device() -> Result<()> {
    let (cpu, device) = (Device::cpu(), Device::auto()?);
    let mut random = Generator::new(5, &cpu);
    let (model, batch) = (classifier(&mut random), batch(7, &mut random));
    let [mut stays, mut moves] = [(); 2].map(|()| Trainer::new(model.clone(), Adam::new(1e-2), loss));
    for _ in 0..2 {
        (stays.step(&batch)?, moves.step(&batch)?).0.item()?;
    }
    *moves.model_mut() = moves.model().to_device(&device)?;
    let moved = (batch.0.to_device(&device)?, batch.1.to_device(&device)?);
    for _ in 0..3 {
        let (here, there) = (stays.step(&batch)?.item()?, moves.step(&moved)?.item()?);
        assert!((here - there).abs() < 1e-3, "{here} on the CPU and {there} on {device}");
    }
    Ok(())
}
