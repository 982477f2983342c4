//! Data-parallel training, against one process that has all the ranks' batches.
//!
//! Starting ranks takes a second, so each test makes several checks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use warpline::distributed::Group;
use warpline::nn::prelude::*;
use warpline::nn::{State, Updater, average_gradients, broadcast_module};
use warpline::prelude::*;
use warpline::{ErrorKind, Result};

use crate::ranks::{self, Ranks};

/// Its fields are not in the order of their use.
#[derive(Clone, Module)]
struct Net<T: Float> {
    head: Dense<T>,
    input: Dense<T>,
    unused: Dense<T>,
    frozen: Dense<T>,
    inner: Dense<T>,
    tied: Dense<T>,
    noise: Option<(BatchNorm<T>, Dropout)>,
}

type Batch<T> = (Array<T>, Array<u32>);
type Loss<T> = fn(&Net<T>, &Batch<T>, &Pass) -> Array<T>;
type Training<T, O = Adam> = Trainer<Net<T>, O, Loss<T>>;

fn net<T: Float>(seed: usize, device: &Device) -> Net<T> {
    let mut random = Generator::new(seed as u64, device);
    let [head, input, unused, mut frozen, inner, mut tied] =
        [(6, 3), (5, 6), (2, 2), (6, 6), (6, 6), (6, 6)].map(|(from, to)| Dense::new(from, to, &mut random));
    frozen.freeze();
    tied.weight = inner.weight.tied();
    Net { head, input, unused, frozen, inner, tied, noise: None }
}

fn noisy<T: Float>(seed: usize, device: &Device) -> Net<T> {
    Net { noise: Some((BatchNorm::new(6, device), Dropout::new(0.25))), ..net(seed, device) }
}

fn loss<T: Float>(net: &Net<T>, (x, labels): &Batch<T>, pass: &Pass) -> Array<T> {
    let x = net.input.forward(x, pass);
    let x = net.noise.as_ref().map_or(x.clone(), |noise| noise.forward(&x, pass));
    let x = [&net.inner, &net.frozen, &net.tied].iter().fold(x, |x, layer| layer.forward(&x.tanh(), pass));
    cross_entropy(&net.head.forward(&x, pass), labels)
}

fn trainer<T: Float, O: Optimizer>(net: Net<T>, optimizer: O) -> Training<T, O> {
    Trainer::new(net, optimizer, loss as Loss<T>)
}

fn adam<T: Float>(net: Net<T>) -> Training<T> {
    trainer(net, Adam::new(0.02))
}

fn data<T: Float>(len: usize, device: &Device) -> Result<Batch<T>> {
    let mut random = Generator::new(99, device);
    Ok((random.normal([len, 5]).eval()?, random.integers([len], 0..3).eval()?))
}

fn values<T: Float>(net: &Net<T>) -> Result<Vec<f64>> {
    let parameters = net.parameters::<T>().into_iter().map(|(_, parameter)| parameter);
    let states = net.noise.iter().flat_map(|(norm, _)| [&norm.running_mean, &norm.running_var]);
    let mut all = Vec::new();
    for array in parameters.chain(states.map(|state| (**state).clone())) {
        all.extend(array.to_vec()?.into_iter().map(|value| value.to_f64()));
    }
    Ok(all)
}

fn of_each_rank(own: &[f64], group: &Group) -> Result<Vec<Vec<f64>>> {
    let all = group.all_gather(&Array::from_slice(own, [own.len()], group.device())?)?.to_vec()?;
    Ok(all.chunks(own.len()).map(<[f64]>::to_vec).collect())
}

fn expect_same_on_all_ranks(own: &[f64], group: &Group) -> Result<()> {
    of_each_rank(own, group)?.iter().for_each(|other| assert_eq!(other, own));
    Ok(())
}

#[track_caller]
fn expect_close(found: &[f64], wanted: &[f64], tolerance: f64) {
    assert_eq!(found.len(), wanted.len());
    for (found, wanted) in found.iter().zip(wanted) {
        assert!((found - wanted).abs() <= tolerance, "{found} is not {wanted}");
    }
}

#[track_caller]
fn expect_error<T>(outcome: Result<T>, parts: &[&str]) {
    let text = outcome.err().expect("it must fail").to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

fn losses<T: Float, O: Optimizer>(
    trainer: &mut Training<T, O>,
    loader: &Loader<Batch<T>>,
    epochs: usize,
) -> Result<Vec<f64>> {
    Ok(trainer.fit(loader).quiet().until_epoch(epochs)?.iter().map(|epoch| epoch.loss).collect())
}

/// Trains with batches of 4 on each rank, from other first values on each, and alone from rank 0's.
fn compare<T: Float, O: Optimizer>(
    group: &Group,
    samples: usize,
    tolerance: f64,
    make: impl Fn(Net<T>) -> Training<T, O>,
) -> Result<()> {
    let (device, data) = (group.device(), data::<T>(samples, group.device())?);
    let (mut alone, mut together) =
        (make(net(0, device)), make(net(group.rank(), device)).data_parallel(group)?);
    let wanted = losses(&mut alone, &Loader::new(data.clone(), 4 * group.size()).shuffled(3), 3)?;
    let found = losses(&mut together, &Loader::new(data, 4).shuffled(3).sharded(group), 3)?;
    assert!(wanted[2] < wanted[0]);
    expect_close(&found, &wanted, tolerance);
    expect_close(&values(together.model())?, &values(alone.model())?, tolerance);
    expect_same_on_all_ranks(&[found, values(together.model())?].concat(), group)
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "it needs MPI, or NCCL and a GPU")]
fn two_ranks_train_as_one_process_with_the_doubled_batch() {
    let run = Ranks::new(2).run("training::two_ranks_train_as_one_process_with_the_doubled_batch", || {
        let group = Group::join()?;
        compare::<f64, _>(&group, 24, 1e-12, |net| {
            trainer(net, Sgd::new(0.1).with_momentum(0.9).clip_norm(0.3))
        })?;
        // Rank 1 has nothing in the last batch.
        compare::<f64, _>(&group, 25, 1e-12, |net| adam(net).with_bucket_bytes(300))?;
        compare::<f64, _>(&group, 25, 1e-12, |net| adam(net).with_micro_batch_size(3))?;
        compare::<f32, _>(&group, 24, 1e-5, adam)?;

        let batch =
            Loader::new(data::<f32>(8, group.device())?, 4).sharded(&group).epoch(0).next().unwrap()?;
        let mut mixed =
            adam(noisy(0, group.device())).with_precision(Precision::Bf16).data_parallel(&group)?;
        let first = mixed.step(&batch)?.item()?;
        (0..30).try_for_each(|_| mixed.step(&batch).map(drop))?;
        assert!(mixed.step(&batch)?.item()? < 0.7 * first);
        expect_same_on_all_ranks(&values(mixed.model())?, &group)
    });
    run.expect_success();
}

fn check_shards(group: &Group) -> Result<()> {
    let (rank, cpu) = (group.rank(), Device::cpu());
    for (samples, is_shuffled, drops_last) in
        [(13, true, false), (17, false, false), (2, true, false), (17, true, true)]
    {
        let numbers = Array::from_slice(&(0..samples).collect::<Vec<usize>>(), [samples], &cpu)?;
        let read = |size| {
            Loader::from_fn(samples, size, |indices, _| {
                assert!(!indices.is_empty());
                Ok(Array::from_slice(indices, [indices.len()], &Device::cpu())?)
            })
        };
        let set = |loader: Loader<Array<usize>>| {
            let loader = if is_shuffled { loader.shuffled(5) } else { loader };
            if drops_last { loader.drop_last() } else { loader }
        };
        let whole = set(Loader::new(numbers.clone(), 6));
        for (epoch, shard) in
            [set(Loader::new(numbers, 2).sharded(group)), set(read(2)).sharded(group)].iter().enumerate()
        {
            assert_eq!((shard.len(), shard.epoch(epoch).count()), (whole.len(), whole.len()));
            for (own, all) in shard.epoch(epoch).zip(whole.epoch(epoch)) {
                let (own, all) = (own?.to_vec()?, all?.to_vec()?);
                let shares = [[1, 0, 0], [2, 0, 0], [2, 1, 0], [2, 2, 0], [2, 2, 1], [2, 2, 2]];
                assert_eq!(own.len(), shares[all.len() - 1][rank]);
                let padded = [0, 1].map(|at| own.get(at).map_or(-1.0, |&sample| sample as f64));
                let joined =
                    of_each_rank(&padded, group)?.concat().into_iter().filter(|&sample| sample >= 0.0);
                assert_eq!(joined.map(|sample| sample as usize).collect::<Vec<_>>(), all);
            }
            if !drops_last {
                let mean = shard.mean(|numbers| numbers.cast::<f64>().mean())?;
                expect_close(&[mean], &[(samples - 1) as f64 / 2.0], 1e-14);
            }
        }
    }
    Ok(())
}

/// By `step` with edits on the way, and by an `Updater`.
fn check_own_loops(group: &Group) -> Result<()> {
    let (device, data) = (group.device(), data::<f64>(25, group.device())?);
    let (whole, shard) = (Loader::new(data.clone(), 12), Loader::new(data, 4).sharded(group));
    let (mut alone, mut together) =
        (adam(net(0, device)), adam(net(group.rank(), device)).data_parallel(group)?);
    let (mut by_hand, mut updater) = (net::<f64>(group.rank(), device), Updater::new(Adam::new(0.02)));
    broadcast_module(&mut by_hand, group)?;
    for (step, (all, own)) in
        whole.epoch(0).zip(shard.epoch(0)).chain(whole.epoch(1).zip(shard.epoch(1))).enumerate()
    {
        let (all, own) = (all?, own?);
        if step == 4 {
            [alone.model_mut(), together.model_mut(), &mut by_hand].into_iter().for_each(Module::unfreeze);
        }
        // That has one rank record again, while the others replay.
        let _clone = (step == group.rank() + 1).then(|| together.model().clone());
        expect_close(&[together.step(&own)?.item()?], &[alone.step(&all)?.item()?], 1e-12);
        let gradient = grad(&by_hand, |net| loss(net, &own, &Pass::test()));
        updater.update(&mut by_hand, &average_gradients(&gradient, own.1.len() as f64, group)?)?;
    }
    for found in [values(together.model())?, values(&by_hand)?] {
        expect_close(&found, &values(alone.model())?, 1e-12);
        expect_same_on_all_ranks(&found, group)?;
    }
    Ok(())
}

/// Alone, a last batch of 2 to 5 samples is enough for a batch norm.
fn check_short_batches_with_a_norm(group: &Group) -> Result<()> {
    for samples in [14, 15, 17] {
        let loader = Loader::new(data::<f64>(samples, group.device())?, 4).sharded(group);
        let mut trainer = adam(noisy(0, group.device())).data_parallel(group)?;
        assert!(losses(&mut trainer, &loader, 1)?[0].is_finite());
        expect_same_on_all_ranks(&values(trainer.model())?, group)?;
    }
    Ok(())
}

/// In the first batch, the ranks have 4, 1 and no labels that count.
fn check_ignored_labels(group: &Group) -> Result<()> {
    let device = group.device();
    let labels = [0, 1, 2, 1, 9, 9, 2, 9, 9, 9, 9, 9, 0, 9];
    let data = (data::<f64>(14, device)?.0, Array::from_slice(&labels, [14], device)?);
    let ignoring: Loss<f64> = |net, (x, labels), pass| {
        CrossEntropy::new()
            .with_ignored_label(9)
            .loss(&net.head.forward(&net.input.forward(x, pass), pass), labels)
    };
    let start = || Trainer::new(net(0, device), Adam::new(0.02), ignoring);
    let (mut alone, mut together) = (start(), start().data_parallel(group)?);
    losses(&mut alone, &Loader::new(data.clone(), 12), 2)?;
    let shard = Loader::new(data, 4).sharded(group);
    let count = |(_, labels): &Batch<f64>| Ok(labels.less(9).count().item()? as f64);
    together.fit(&shard).quiet().weigh_by(count).until_epoch(2)?;
    expect_close(&values(together.model())?, &values(alone.model())?, 1e-12);
    Ok(())
}

/// One process, then three, then one again, each time in the middle of an epoch.
fn check_other_numbers_of_ranks(group: &Group) -> Result<()> {
    let (device, data) = (group.device(), data::<f64>(25, group.device())?);
    let (whole, shard) =
        (Loader::new(data.clone(), 12).shuffled(3), Loader::new(data, 4).shuffled(3).sharded(group));
    let until_step = |trainer: &mut Training<f64>, loader, steps| {
        let fit = trainer.fit(loader).quiet().every_steps(steps, |_, status| {
            status.stop();
            Ok(())
        });
        fit.until_epoch(3).map(drop)
    };
    // Only rank 0's is ever read by the group.
    let own_path = ranks::folder().join(format!("alone{}", group.rank()));
    let (mut unbroken, mut together) = (adam(net(0, device)), adam(net(7, device)).data_parallel(group)?);
    until_step(&mut unbroken, &whole, 2)?;
    if group.rank() == 0 {
        unbroken.save(&own_path)?;
    }
    together.load(&own_path)?;
    until_step(&mut together, &shard, 7)?;
    together.save(ranks::folder().join("together"))?;
    let mut last = adam(net(8, device));
    last.load(ranks::folder().join("together"))?;
    assert_eq!(last.steps(), 7);
    expect_close(&losses(&mut last, &whole, 3)?, &losses(&mut unbroken, &whole, 3)?, 1e-12);
    expect_close(&values(last.model())?, &values(unbroken.model())?, 1e-12);
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "it needs MPI, or NCCL and a GPU")]
fn three_ranks_share_batches_that_do_not_divide() {
    let run = Ranks::new(3).run("training::three_ranks_share_batches_that_do_not_divide", || {
        let group = Group::join()?;
        check_shards(&group)?;
        compare::<f64, _>(&group, 29, 1e-12, |net| adam(net).with_bucket_bytes(0))?;
        compare::<f64, _>(&group, 25, 1e-12, |net| adam(net).without_recording())?;
        check_own_loops(&group)?;
        check_short_batches_with_a_norm(&group)?;
        check_ignored_labels(&group)?;
        check_other_numbers_of_ranks(&group)
    });
    run.expect_success();
}

#[derive(Clone, Module)]
struct Probe {
    /// A row for each rank.
    rows: Param<f64>,
    mean: State<f64>,
    untouched: State<f64>,
    count: State<u32>,
}

/// The gradient of a rank's row is its dropout mask.
fn check_masks_and_states(group: &Group) -> Result<()> {
    let (rank, device) = (group.rank(), group.device());
    let untouched = [0.1, f64::NEG_INFINITY];
    let probe = Probe {
        rows: Array::zeros([2, 64], device).into(),
        mean: Array::zeros([], device).into(),
        untouched: Array::from_slice(&untouched, [2], device)?.into(),
        count: Array::zeros([], device).into(),
    };
    let masked = |probe: &Probe, x: &Array<f64>, pass: &Pass| {
        pass.update(&probe.mean, &x.mean());
        pass.update(&probe.count, &(&*probe.count + 1));
        -Dropout::new(0.5).forward(&probe.rows.slice_axis(rank, 0), pass).sum()
    };
    let mut trainer = Trainer::new(probe, Sgd::new(1.0), masked).data_parallel(group)?;
    let (mut masks, mut before) = (Vec::<Vec<bool>>::new(), vec![0.0; 128]);
    for _ in 0..3 {
        trainer.step_weighted(&Array::full([1], [7.0, 0.0][rank], device), [3.0, 4.0][rank])?;
        let after = trainer.model().rows.to_vec()?;
        let moved: Vec<_> = after.iter().zip(&before).map(|(after, before)| after > before).collect();
        masks.extend(moved.chunks(64).map(<[bool]>::to_vec));
        before = after;
    }
    assert!((0..6).all(|one| (0..one).all(|other| masks[one] != masks[other])));
    let probe = trainer.model();
    expect_close(&[probe.mean.item()?], &[3.0], 1e-14);
    assert_eq!((probe.untouched.to_vec()?, probe.count.item()?), (untouched.to_vec(), 3));
    Ok(())
}

fn check_refusals(group: &Group) -> Result<()> {
    let (is_first, device) = (group.rank() == 0, group.device());
    let edited = |edit: &dyn Fn(&mut Net<f64>)| {
        let mut net = net(0, device);
        if !is_first {
            edit(&mut net);
        }
        adam(net).data_parallel(group)
    };
    let wider = |net: &mut Net<f64>| net.head = Dense::new(6, 4, &mut Generator::new(0, device));
    expect_error(edited(&wider), &["`head.weight`", "[3, 6] on rank 0", "[4, 6] on rank 1"]);
    expect_error(edited(&|net| net.input.freeze()), &["`input.weight`", "a frozen parameter"]);
    expect_error(edited(&|net| *net = noisy(0, device)), &["`noise.0.weight` is missing on rank 0"]);

    let rule =
        |beta, limit| trainer(net::<f64>(0, device), Adam::new(0.02).with_betas(0.9, beta).clip_norm(limit));
    let other = if is_first { 0.25 } else { 0.5 };
    expect_error(rule(other, 1.0).data_parallel(group), &["`betas: [0.9, 0.25]`", "`betas: [0.9, 0.5]`"]);
    expect_error(rule(0.9, other).data_parallel(group), &["`clip_norm(0.25)`", "`clip_norm(0.5)`"]);

    let (mut trainer, loader) = (edited(&|_| ())?, Loader::new(data::<f64>(24, device)?, 4));
    expect_error(losses(&mut trainer, &loader, 1), &["not sharded"]);
    let loader = loader.sharded(group);
    expect_error(losses(&mut adam(net(0, device)), &loader, 1), &["not data-parallel"]);
    expect_error(
        losses(&mut trainer, &loader.clone().shuffled(group.rank() as u64), 1),
        &["shuffled(1) on rank 1"],
    );

    let nowhere = ranks::folder().join("no/such/folder");
    expect_error(trainer.load(&nowhere), &["cannot be read"]);
    let fit = trainer.fit(&loader).quiet().each_epoch(|trainer, _| trainer.save(&nowhere));
    expect_error(fit.until_epoch(1), &["cannot be written"]);
    let path = ranks::folder().join("first");
    let fit = trainer
        .fit(&loader)
        .quiet()
        .each_epoch(|trainer, _| if is_first { trainer.save(&path) } else { Ok(()) });
    expect_error(fit.until_epoch(2), &["Trainer::save, which all ranks must call", "callback"]);
    assert!(!path.exists());
    let validate = |net: &Net<f64>| {
        if !is_first {
            net.parameter::<f64>("nothing")?;
        }
        loader.mean(|batch| loss(net, batch, &Pass::test()))
    };
    expect_error(trainer.fit(&loader).quiet().validate(validate).until_epoch(3), &["`nothing`"]);
    group.check()
}

/// The ranks have other scores, clocks and wishes.
fn check_decisions(group: &Group) -> Result<()> {
    let (rank, device) = (group.rank(), group.device());
    let loader = Loader::new(data::<f64>(24, device)?, 4).sharded(group);
    let mut trainer = adam(net(0, device)).data_parallel(group)?;
    let (mut scores, mut calls) = ([[4.0, 1.0, 3.0, 9.0], [2.0, 3.0, 2.0, 0.0]][rank].into_iter(), vec![0.0]);
    let fit = trainer.fit(&loader).validate(|_| Ok(scores.next().unwrap())).stop_early(1);
    let fit = fit.every(Duration::from_millis(1), |trainer, status| {
        std::thread::sleep(Duration::from_millis(3 * rank as u64));
        calls.extend([trainer.steps() as f64, status.loss]);
        Ok(())
    });
    let scores: Vec<_> = fit.until_epoch(9)?.iter().map(|epoch| epoch.validation.unwrap()).collect();
    assert_eq!(scores, [3.0, 2.0, 2.5]);
    assert!(calls.len() > 1);
    expect_same_on_all_ranks(&calls, group)?;

    let fit = trainer.fit(&loader).quiet().every_steps(11, |_, status| {
        if rank == 1 {
            status.stop();
        }
        Ok(())
    });
    fit.until_epoch(9)?;
    assert_eq!(trainer.steps(), 11);
    Ok(())
}

/// A callback goes back to a checkpoint in the middle of an epoch.
fn check_rollback(group: &Group) -> Result<()> {
    let (device, path) = (group.device(), ranks::folder().join("rollback"));
    let loader = Loader::new(data::<f64>(24, device)?, 4).shuffled(1).sharded(group);
    let (mut trainer, mut calls, mut seen) = (adam(net(0, device)).data_parallel(group)?, 0, Vec::new());
    let fit = trainer.fit(&loader).quiet().every_steps(2, |trainer, _| {
        seen.push((trainer.steps(), values(trainer.model())?));
        calls += 1;
        match calls {
            1 => trainer.save(&path),
            2 => trainer.load(&path),
            _ => Ok(()),
        }
    });
    fit.until_epoch(2)?;
    assert_eq!(seen.iter().map(|call| call.0).collect::<Vec<_>>(), [2, 4, 4, 6]);
    assert_eq!(seen[1], seen[2]);
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "it needs MPI, or NCCL and a GPU")]
fn ranks_refuse_and_decide_together() {
    let run = Ranks::new(2).run("training::ranks_refuse_and_decide_together", || {
        let group = Group::join()?;
        check_masks_and_states(&group)?;
        check_refusals(&group)?;
        check_decisions(&group)?;
        check_rollback(&group)
    });
    for (rank, lines) in [(0, 3), (1, 0)] {
        run.expect_finished(rank);
        assert_eq!(run.output(rank).matches("samples/s").count(), lines);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Label,
    LabelWithoutRecording,
    Panic,
    Loader,
    Rate,
    Edit,
}

/// Rank 1 has a mishap after three steps. Gives this rank's error, or its panic's text.
fn suffer(mishap: Mishap) -> Result<String> {
    let group = Group::join()?;
    let (device, is_struck) = (group.device(), |kind| group.rank() == 1 && mishap == kind);
    let good = Loader::new(data::<f64>(8, device)?, 4).sharded(&group).epoch(0).next().unwrap()?;
    let factor = if is_struck(Mishap::Rate) { 0.5 } else { 1.0 };
    let schedule = Schedule::from_fn(move |step| if step < 3 { 1.0 } else { factor });
    let trainer = trainer(net::<f64>(0, device), Adam::new(0.02).with_schedule(schedule));
    let trainer = if mishap == Mishap::LabelWithoutRecording { trainer.without_recording() } else { trainer };
    let mut trainer = trainer.data_parallel(&group)?;
    (0..3).try_for_each(|_| trainer.step(&good)?.item().map(drop))?;
    let before = values(trainer.model())?;
    expect_same_on_all_ranks(&before, &group)?;

    let mut own = good.clone();
    if is_struck(Mishap::Label) || is_struck(Mishap::LabelWithoutRecording) {
        own.1 = own.1.full_like(12);
    } else if is_struck(Mishap::Panic) {
        own.0 = own.0.slice_axis(0..4, 1);
    } else if is_struck(Mishap::Edit) {
        trainer.model_mut();
    }
    let (batch, is_lost) = (good.clone(), is_struck(Mishap::Loader));
    let loader =
        Loader::from_fn(24, 4, move |_, _| if is_lost { Err("lost".into()) } else { Ok(batch.clone()) });
    let outcome = catch_unwind(AssertUnwindSafe(|| match mishap {
        Mishap::Loader => trainer.fit(&loader.sharded(&group)).quiet().until_epoch(1).map(drop),
        // A GPU has queued the later steps by the time that it fails.
        _ => [&own, &good, &good]
            .into_iter()
            .try_for_each(|batch| trainer.step(batch).map(drop))
            .and_then(|()| trainer.step(&good)?.item().map(drop)),
    }));
    let text = outcome.map_or("a panic".to_owned(), |outcome| outcome.unwrap_err().to_string());
    println!("{mishap:?}: {text}");
    assert!(trainer.step(&good).and_then(|loss| loss.item()).is_err());
    assert_eq!(values(trainer.model())?, before);
    Ok(text)
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "it needs MPI, or NCCL and a GPU")]
fn a_step_that_fails_on_one_rank_is_taken_by_none() {
    let run =
        Ranks::new(2).surviving().run("training::a_step_that_fails_on_one_rank_is_taken_by_none", || {
            let rank = Group::join()?.rank();
            for (mishap, parts) in [
                (Mishap::Label, ["rank 1", "the label 12"]),
                (Mishap::LabelWithoutRecording, ["rank 1", "the label 12"]),
                (Mishap::Panic, ["rank 1", "a panic"]),
                (Mishap::Loader, ["rank 1", "lost"]),
                (Mishap::Rate, ["learning rate"; 2]),
                (Mishap::Edit, ["rank 1", "rank 0"]),
            ] {
                let start = Instant::now();
                let text = suffer(mishap)?;
                assert!(text.contains(parts[rank]) && start.elapsed() < Duration::from_secs(50), "{text}");
            }
            Ok(())
        });
    (0..2).for_each(|rank| run.expect_finished(rank));
}

const TIMEOUT: Duration = Duration::from_secs(5);

/// Batches of 4, three to an epoch. The process dies when it is asked for one in a certain epoch.
fn fatal_loader(group: &Group, fatal_epoch: Option<usize>) -> Result<Loader<Batch<f64>>> {
    let (x, labels) = data::<f64>(24, &Device::cpu())?;
    let loader = Loader::from_fn(24, 4, move |indices, epoch| {
        if Some(epoch) == fatal_epoch {
            ranks::die();
        }
        let indices = Array::from_slice(indices, [indices.len()], &Device::cpu())?;
        Ok((x.take_axis(&indices, 0), labels.take_axis(&indices, 0)))
    });
    Ok(loader.prefetch(0).shuffled(3).sharded(group))
}

fn train_until_killed(group: &Group) -> Result<()> {
    let start =
        || adam(noisy::<f64>(0, group.device())).with_seed(5).with_bucket_bytes(300).data_parallel(group);
    let mut unbroken = start()?;
    losses(&mut unbroken, &fatal_loader(group, None)?, 2)?;
    let after_two_epochs = values(unbroken.model())?;
    losses(&mut unbroken, &fatal_loader(group, None)?, 4)?;
    unbroken.save(ranks::folder().join("unbroken"))?;

    let (mut trainer, mut last_epoch_end) = (start()?, Instant::now());
    let loader = fatal_loader(group, (group.rank() == 1).then_some(2))?;
    let fit =
        trainer.fit(&loader).quiet().every_steps(4, |trainer, _| trainer.save(ranks::folder().join("last")));
    let fit = fit.each_epoch(|_, _| {
        last_epoch_end = Instant::now();
        Ok(())
    });
    let error = fit.until_epoch(4).unwrap_err();
    let waited = last_epoch_end.elapsed();
    assert_eq!(error.kind(), ErrorKind::Distributed, "{error}");
    assert!(waited < TIMEOUT + Duration::from_secs(4), "{waited:?}");
    assert_eq!(values(trainer.model())?, after_two_epochs);
    println!("the death was reported after {waited:?}: {error}");
    Ok(())
}

fn resume(group: &Group, folder: &std::path::Path) -> Result<()> {
    let start = || adam(noisy::<f64>(9, group.device())).with_bucket_bytes(300);
    let (mut trainer, mut unbroken) = (start(), start());
    unbroken.load(folder.join("unbroken"))?;
    if group.rank() == 0 {
        trainer.load(folder.join("last"))?;
    }
    let mut trainer = trainer.data_parallel(group)?;
    assert_eq!(trainer.steps(), 4);
    let wanted: Vec<_> = unbroken.history().iter().map(|epoch| epoch.loss).collect();
    assert_eq!(losses(&mut trainer, &fatal_loader(group, None)?, 4)?, wanted);
    assert_eq!(values(trainer.model())?, values(unbroken.model())?);
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "it needs MPI, or NCCL and a GPU")]
fn a_killed_rank_is_reported_and_the_last_checkpoint_resumes() {
    const NAME: &str = "training::a_killed_rank_is_reported_and_the_last_checkpoint_resumes";
    let rank = || match std::env::var_os("RESUME_FROM") {
        None => train_until_killed(&Group::join()?),
        Some(folder) => resume(&Group::join()?, folder.as_ref()),
    };
    let killed = Ranks::new(2).timeout(TIMEOUT.as_secs_f64()).surviving().run(NAME, rank);
    killed.expect_finished(0);
    Ranks::new(2).env("RESUME_FROM", killed.folder()).run(NAME, rank).expect_success();
}

#[test]
fn a_group_of_one_changes_nothing() -> Result<()> {
    let group = Group::alone(&Device::auto()?);
    let (device, loader) = (group.device(), Loader::new(data::<f64>(12, group.device())?, 4));
    let (mut plain, mut parallel) = (adam(noisy(0, device)), adam(noisy(0, device)).data_parallel(&group)?);
    assert_eq!(losses(&mut parallel, &loader.clone().sharded(&group), 1)?, losses(&mut plain, &loader, 1)?);
    assert_eq!(values(parallel.model())?, values(plain.model())?);
    Ok(())
}

#[test]
fn gradients_are_ready_in_the_reverse_order_of_their_first_use() -> Result<()> {
    let (net, batch) = (net::<f64>(0, &Device::cpu()), data(4, &Device::cpu())?);
    let order = warpline::derivative::vjp(&net, |net| loss(net, &batch, &Pass::test())).1.__finishing_order();
    let names: Vec<_> =
        net.parameter_names().into_iter().filter(|name| !name.starts_with("frozen")).collect();
    let mut layers: Vec<_> =
        order.iter().map(|&position| names[position].split('.').next().unwrap()).collect();
    layers.dedup();
    assert_eq!(layers, ["unused", "head", "tied", "inner", "input"]);
    Ok(())
}

#[test]
fn a_lone_trainer_takes_no_step_of_no_weight() -> Result<()> {
    let x = Array::<f32>::ones([1], &Device::cpu());
    let loss = |model: &Dense, x: &Array<f32>, pass: &Pass| model.forward(x, pass).sum();
    let mut trainer =
        Trainer::new(Dense::from_parameters(x.reshape([1, 1]).into(), None), Sgd::new(0.5), loss);
    assert!(trainer.step_weighted(&x, 0.0).unwrap_err().to_string().contains("a weight of 0"));
    trainer.step_weighted(&x, 3.0)?;
    assert_eq!(trainer.model().weight.to_vec()?, [0.5]);
    Ok(())
}
