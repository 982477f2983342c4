//! The training loop, and runs that are saved and resumed.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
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
    let folder = tempfile::tempdir().unwrap();
    assert_says(
        trainer.save(folder.path().join("run.safetensors")),
        &["was not written", "`weight` has NaN"],
    );
    let overflowed =
        Dense::<f32>::from_parameters(Array::full([1, 1], f32::INFINITY, &Device::auto()?).into(), None);
    let saved =
        warpline::nn::Updater::new(Sgd::new(0.1)).save(folder.path().join("run.safetensors"), &overflowed);
    assert_says(saved, &["`weight` has an infinity"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    Ok(())
}

#[test]
fn an_overflow_that_spares_the_weights_still_spares_the_last_save() -> Result<()> {
    fn refused<M: Layer<Output = Array<f32>> + Module>(model: M, name: &str) -> Result<()> {
        let (folder, x) = (tempfile::tempdir().unwrap(), data(&Device::auto()?).0);
        let path = folder.path().join("run.safetensors");
        let loss = |model: &M, x: &Array<f32>, pass: &Pass| model.forward(x, pass).abs().mean();
        let mut trainer = Trainer::new(model, Adam::new(0.1), loss);
        trainer.step(&x).and_then(|_| trainer.save(&path))?;
        let saved = std::fs::read(&path)?;
        trainer.step(&(x * 1e25))?;
        assert_says(trainer.save(&path), &["was not written", name]);
        assert_eq!(std::fs::read(&path)?, saved);
        Ok(())
    }
    refused(BatchNorm::new(3, &Device::auto()?), "the statistic `running_var` has an infinity")?;
    refused(plain().model().clone(), "the optimiser's `weight.exp_avg_sq` has an infinity")
}

#[test]
fn a_callback_that_changes_what_the_loss_reads_is_found_out_soon() -> Result<()> {
    let weight = Cell::new(1.0);
    let weighted = |model: &Dense, batch: &Batch, pass: &Pass| loss(model, batch, pass) * weight.get();
    let mut trainer = Trainer::new(plain().model().clone(), Adam::new(0.05), weighted);
    let loader = Loader::new(data(&Device::auto()?), 1);
    let fit = trainer.fit(&loader).quiet().every_steps(20, |_, _| {
        weight.set(0.5);
        Ok(())
    });
    assert_says(fit.until_epoch(8), &["a host value that has changed"]);
    Ok(())
}

#[test]
fn an_epoch_goes_on_after_a_panic_with_the_losses_before_it() -> Result<()> {
    let loader = |bad: usize| {
        let (x, y) = data(&Device::cpu());
        Loader::from_fn(11, 1, move |indices, _| {
            assert_ne!(indices[0], bad);
            let rows = s![indices[0]..=indices[0]];
            Ok((x.slice(rows).copy(), y.slice(rows).copy()))
        })
    };
    let whole = plain().fit(&loader(11)).quiet().until_epoch(1)?;
    for bad in [3, 8] {
        let mut trainer = plain();
        assert!(catch_unwind(AssertUnwindSafe(|| trainer.fit(&loader(bad)).quiet().until_epoch(1))).is_err());
        assert_eq!(trainer.fit(&loader(11)).quiet().until_epoch(1)?[0].loss, whole[0].loss);
    }
    Ok(())
}

#[test]
fn an_epoch_that_changes_its_batch_size_can_be_resumed_past_the_usual_end() -> Result<()> {
    let (all, mut trainer) = (data(&Device::auto()?), plain());
    let mut stop_after = |steps: u64, batch_size: usize| {
        let (loader, fractions) =
            (Loader::new(all.clone(), batch_size).drop_last(), RefCell::new(Vec::new()));
        let fit = trainer.fit(&loader).quiet().every_steps(1, |_, status| {
            fractions.borrow_mut().push(status.epochs);
            if fractions.borrow().len() as u64 == steps {
                status.stop();
            }
            Ok(())
        });
        fit.until_epoch(1).map(|history| (history.len(), fractions.take()))
    };
    assert_eq!(stop_after(1, 2)?, (0, vec![0.2]));
    assert_eq!(stop_after(2, 4)?, (0, vec![0.6, 1.0]));
    assert_eq!(stop_after(9, 4)?, (1, vec![]));
    Ok(())
}

#[test]
fn two_casts_of_one_norm_keep_statistics_of_their_own() -> Result<()> {
    let device = Device::auto()?;
    let norm = BatchNorm::<f64>::new(1, &device);
    let (mut model, x) =
        ((norm.cast::<f32>(), norm.cast::<f32>()), Array::from_slice(&[9.0, 11.0], [2, 1], &device)?);
    let message =
        crate::cases::refusal(&|| Pass::test().apply(&mut (norm.cast::<f32>(), norm.cast::<f32>())));
    assert!(message.contains("`1.running_mean`") && message.contains("`clone`"), "{message}");

    let mut trainer =
        Trainer::new(model, Sgd::new(0.0), |model: &(BatchNorm, BatchNorm), x: &Array<f32>, pass: &Pass| {
            model.forward(x, pass).sum()
        });
    for _ in 0..2 {
        trainer.step(&x)?;
    }
    model = trainer.into_model();
    let mean = |norm: &BatchNorm| norm.running_mean.item();
    assert!((mean(&model.0)? - 1.9).abs() < 1e-5 && mean(&model.1)?.abs() < 1e-5);
    Ok(())
}

type Network = (Dense, BatchNorm, Dropout, Dense);
type Noisy<O> = Trainer<Network, O, fn(&Network, &Batch, &Pass) -> Array<f32>>;

fn noisy<O: Optimizer>(seed: u64, optimizer: O) -> Noisy<O> {
    let random = &mut Generator::new(seed, &Device::auto().unwrap());
    let model = (
        Dense::new(3, 4, random),
        BatchNorm::new(4, random.device()),
        Dropout::new(0.3),
        Dense::new(4, 1, random),
    );
    Noisy::new(model, optimizer, loss).with_seed(seed)
}

fn bits(model: &Network) -> Vec<u32> {
    let arrays = model.parameters::<f32>().into_iter().map(|pair| pair.1);
    let arrays = arrays.chain([model.parameter("1.running_var").unwrap()]);
    arrays.flat_map(|array| array.to_vec().unwrap()).map(f32::to_bits).collect()
}

#[test]
fn a_resumed_run_is_the_unbroken_one() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = |step: u64| folder.path().join(format!("{step}.safetensors"));
    let loader = Loader::new(data(&Device::auto()?), 4).shuffled(3);
    let fresh = |seed| noisy(seed, Adam::new(0.05).with_schedule(Schedule::cosine(9, 0.1)));
    let score = |model: &Network| Ok(f64::from(model.3.weight.to_vec()?[0]));
    let outcome = |trainer: &Noisy<_>| {
        let history: Vec<_> = trainer.history().iter().map(|epoch| (epoch.loss, epoch.validation)).collect();
        (bits(trainer.model()), trainer.steps(), history)
    };
    let mut unbroken = fresh(1);
    unbroken.fit(&loader).quiet().validate(score).until_epoch(3)?;

    let mut broken = fresh(1);
    // Before the start, within an epoch, and after one's last step.
    broken.save(path(0))?;
    for step in [4, 6] {
        let fit = broken.fit(&loader).quiet().validate(score).every_steps(step, |trainer, status| {
            status.stop();
            trainer.save(path(step))
        });
        assert_eq!(fit.until_epoch(3)?.len(), 1);
    }
    let few = data(&Device::auto()?);
    let few = Loader::new((few.0.slice(s![..2]), few.1.slice(s![..2])), 2);
    assert_says(broken.fit(&few).until_epoch(3), &["to go on at sample 11 of epoch 2"]);
    let mut model = fresh(2).into_model();
    model.load(path(6))?;
    assert_eq!(bits(&model), bits(broken.model()));
    for step in [0, 4, 6] {
        let mut resumed = fresh(2);
        resumed.load(path(step))?;
        assert_eq!(resumed.steps(), step);
        resumed.fit(&loader).quiet().validate(score).until_epoch(3)?;
        assert_eq!(outcome(&resumed), outcome(&unbroken));
    }

    let mut rollback = Some(path(4));
    let fit = broken.fit(&loader).quiet().validate(score);
    fit.every_steps(8, |trainer, _| rollback.take().map_or(Ok(()), |path| trainer.load(path)))
        .until_epoch(3)?;
    assert_eq!((outcome(&broken), rollback), (outcome(&unbroken), None));
    Ok(())
}

#[test]
fn a_frozen_parameter_keeps_its_moments_and_other_files_are_refused() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, batch) = (folder.path().join("run.safetensors"), data(&Device::auto()?));
    let (mut first, mut second) = (plain(), plain());
    first.model_mut().freeze_only(|name| name == "weight");
    first.step(&batch)?;
    first.model_mut().freeze();
    first.save(&path)?;
    second.model_mut().freeze();
    second.load(&path)?;
    let finish = |trainer: &mut Plain| {
        trainer.model_mut().unfreeze();
        trainer.step(&batch).unwrap();
        trainer.model().parameters::<f32>().iter().map(|pair| pair.1.to_vec().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(finish(&mut first), finish(&mut second));

    let mut other = noisy(2, Adam::new(0.1));
    let before = bits(other.model());
    assert_says(other.load(&path), &["run.safetensors lacks `0.weight`"]);
    noisy(1, Sgd::new(0.1)).save(&path)?;
    assert_says(other.load(&path), &["the optimiser `", "this trainer has `", "model_mut().load"]);
    noisy(1, Adam::new(0.1).with_amsgrad()).save(&path)?;
    assert_says(other.load(&path), &["other settings", "max_exp_avg_sq"]);
    noisy(1, Adam::new(0.1)).model().save(&path)?;
    assert_says(other.load(&path), &["is not from `Trainer::save`"]);
    assert_eq!(bits(other.model()), before);
    Ok(())
}
