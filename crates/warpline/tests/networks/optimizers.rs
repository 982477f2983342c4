//! Optimisers and schedules against PyTorch's, under a trainer and in a loop of one's own.

use warpline::nn::prelude::*;
use warpline::nn::{AdaDelta, AdaGrad, RmsProp, Updater};
use warpline::prelude::*;
use warpline::{ErrorKind, Result};

use crate::cases::{Cases, refusal};

const STEPS: u64 = 7;

type Step<'a, T> = &'a mut dyn FnMut(&mut Dense<T>, &Array<T>) -> Result<()>;

fn cases() -> Result<Cases> {
    Cases::new(include_bytes!("recorded/optimizers.npz"))
}

fn loss<T: Float>(model: &Dense<T>, x: &Array<T>, pass: &Pass) -> Array<T> {
    model.forward(x, pass).square().sum()
}

/// Takes the steps of a case, with the bias frozen in some.
fn expect<T: Float>(cases: &Cases, name: &str, frozen: &[u64], step: Step<'_, T>) -> Result<()> {
    let start = cases.case("start");
    let (mut model, x) = (start.load(&Dense::new(3, 2, &mut cases.random())), start.input(0));
    for number in 0..STEPS {
        model.freeze_only(|name| name == "bias" && frozen.contains(&number));
        step(&mut model, &x)?;
    }
    model.parameters::<T>().iter().try_for_each(|(own, found)| cases.case(name).expect("after", own, found))
}

fn updated<T: Float>(cases: &Cases, name: &str, optimizer: impl Optimizer, frozen: &[u64]) -> Result<()> {
    let mut updater = Updater::new(optimizer);
    expect::<T>(cases, name, frozen, &mut |model, x| {
        let gradient = grad(model, |model| loss(model, x, &Pass::test()));
        updater.update(model, &gradient)
    })
}

fn all_agree<T: Float>(cases: &Cases) -> Result<()> {
    let (sgd, rms_prop, ada_grad) = (Sgd::new(0.02), RmsProp::new(0.01), AdaGrad::new(0.1));
    updated::<T>(cases, "sgd", sgd, &[])?;
    updated::<T>(cases, "momentum", sgd.with_momentum(0.9).with_weight_decay(0.1), &[])?;
    updated::<T>(cases, "dampening", sgd.with_momentum(0.9).with_dampening(0.3), &[0, 1])?;
    updated::<T>(cases, "nesterov", sgd.with_nesterov(0.8), &[])?;
    updated::<T>(cases, "rmsprop", rms_prop, &[])?;
    let centered = rms_prop.with_alpha(0.9).with_epsilon(0.01).with_momentum(0.5).centered();
    updated::<T>(cases, "centered", centered.with_weight_decay(0.1), &[])?;
    updated::<T>(cases, "adagrad", ada_grad, &[])?;
    let decaying = ada_grad.with_rate_decay(0.2).with_initial_sum(0.5).with_epsilon(0.01);
    updated::<T>(cases, "rate decay", decaying.with_weight_decay(0.1), &[])?;
    updated::<T>(cases, "adadelta", AdaDelta::new(1.0), &[])?;
    updated::<T>(
        cases,
        "rho",
        AdaDelta::new(0.5).with_rho(0.7).with_epsilon(0.01).with_weight_decay(0.1),
        &[],
    )?;
    updated::<T>(cases, "adam", Adam::new(0.05), &[])?;
    let amsgrad = Adam::new(0.2).with_betas(0.0, 0.5).with_epsilon(0.01).with_amsgrad();
    updated::<T>(cases, "amsgrad", amsgrad.with_weight_decay(0.1), &[])?;
    updated::<T>(cases, "adamw", AdamW::new(0.05), &[])?;
    updated::<T>(cases, "frozen", AdamW::new(0.05), &[0, 1, 4])?;
    updated::<T>(cases, "values", Sgd::new(0.05).clip_values(1.0), &[])?;
    updated::<T>(cases, "norm", Sgd::new(0.05).clip_norm(2.0), &[])?;
    updated::<T>(cases, "exempt", exempting(), &[])
}

fn exempting() -> impl Optimizer {
    let decaying = AdamW::new(0.05).with_weight_decay(0.5);
    decaying.without_decay_of(|name| name == "bias").with_schedule(Schedule::exponential(0.8))
}

#[test]
fn each_optimiser_agrees_with_pytorch_in_f64() -> Result<()> {
    all_agree::<f64>(&cases()?)
}

#[test]
fn each_optimiser_agrees_with_pytorch_in_f32() -> Result<()> {
    all_agree::<f32>(&cases()?)
}

fn trained(cases: &Cases, name: &str, optimizer: impl Optimizer, frozen: &[u64]) -> Result<()> {
    let (start, layer) = (cases.case("start"), Dense::<f32>::new(3, 2, &mut cases.random()));
    let (mut trainer, x) = (Trainer::new(start.load(&layer), optimizer, loss), start.input(0));
    for step in 0..STEPS {
        if frozen.contains(&step) != trainer.model().bias.as_ref().is_some_and(Param::is_frozen) {
            trainer.model_mut().freeze_only(|name| name == "bias" && frozen.contains(&step));
        }
        trainer.step(&x)?;
    }
    let parameters = trainer.model().parameters::<f32>();
    parameters.iter().try_for_each(|(own, found)| cases.case(name).expect("after", own, found))
}

#[test]
fn a_replayed_step_follows_its_count_and_its_schedule() -> Result<()> {
    let cases = cases()?;
    trained(&cases, "exempt", exempting(), &[])?;
    trained(&cases, "frozen", AdamW::new(0.05), &[0, 1, 4])?;
    trained(&cases, "norm", Sgd::new(0.05).clip_norm(2.0), &[])
}

#[test]
fn narrow_parameters_have_wide_moments() -> Result<()> {
    // In `f16` the average of this gradient's square would be 0.
    let device = Device::auto()?;
    let with =
        |value: f32| Dense::from_parameters(Array::full([1, 1], f16::from_f32(value), &device).into(), None);
    let (mut model, mut updater) = (with(1.0), Updater::new(Adam::new(0.25)));
    (0..2).try_for_each(|_| updater.update(&mut model, &with(1e-3)))?;
    assert_eq!(model.weight.item()?.to_f32(), 0.5);
    Ok(())
}

#[test]
fn a_failed_gradient_leaves_the_model_and_a_move_keeps_the_moments() -> Result<()> {
    let (cases, mut updater) = (cases()?, Updater::new(Adam::new(0.05)));
    let labels = Array::full([4], 2u8, &cases.device);
    expect::<f32>(&cases, "adam", &[], &mut |model, x| {
        let failed = grad(model, |model| cross_entropy(&model.forward(x, &Pass::test()), &labels));
        assert_eq!(updater.update(model, &failed).unwrap_err().kind(), ErrorKind::Panic);
        let device = if updater.steps().is_multiple_of(2) { Device::cpu() } else { cases.device.clone() };
        let (mut moved, x) = (model.to_device(&device)?, x.to_device(&device)?);
        let gradient = grad(&moved, |model| loss(model, &x, &Pass::test()));
        updater.update(&mut moved, &gradient)?;
        *model = moved.to_device(&cases.device)?;
        Ok(())
    })
}

#[test]
fn an_updater_that_is_resumed_at_each_step_goes_on_as_the_unbroken_one() -> Result<()> {
    fn resumed(cases: &Cases, name: &str, optimizer: impl Optimizer, frozen: &[u64]) -> Result<()> {
        let (folder, mut updater) = (tempfile::tempdir().unwrap(), Updater::new(optimizer.clone()));
        let path = folder.path().join("run.safetensors");
        expect::<f32>(cases, name, frozen, &mut |model, x| {
            updater.save(&path, model)?;
            assert_eq!(Updater::new(Sgd::new(0.1)).load(&path, model).unwrap_err().kind(), ErrorKind::File);
            (*model, updater) =
                (model.map_parameters::<f32>(|_, x| x.zeros_like()), Updater::new(optimizer.clone()));
            updater.load(&path, model)?;
            let gradient = grad(model, |model| loss(model, x, &Pass::test()));
            updater.update(model, &gradient)
        })
    }
    resumed(&cases()?, "frozen", AdamW::new(0.05), &[0, 1, 4])?;
    resumed(&cases()?, "exempt", exempting(), &[])
}

#[test]
fn schedules_agree_with_pytorch() -> Result<()> {
    let cases = cases()?;
    for (name, schedule) in [
        ("step", Schedule::step(3, 0.5)),
        ("exponential", Schedule::exponential(0.9)),
        ("linear", Schedule::linear(7, 0.9, 0.2)),
        ("cosine", Schedule::cosine(19, 0.1)),
        ("one cycle", Schedule::one_cycle(20)),
        ("sequence", Schedule::warm_up(4).then(5, Schedule::cosine(15, 0.0))),
    ] {
        let factors: Vec<_> = (0..20).map(|step| schedule.factor(step)).collect();
        cases.case("schedules").expect("extra", name, &Array::from_slice(&factors, [20], &Device::cpu())?)?;
    }
    assert_eq!([Schedule::cosine(5, 0.1).factor(99), Schedule::constant(0.5).factor(99)], [0.1, 0.5]);
    assert!((1..8).all(|steps| (0..10).all(|step| Schedule::one_cycle(steps).factor(step) > 0.0)));
    Ok(())
}

#[test]
fn bad_settings_are_refused_by_name() {
    assert_eq!(refusal(&|| _ = Adam::new(-1.0)), "a learning rate must be finite and at least 0, and is -1");
    assert!(refusal(&|| _ = Sgd::new(f64::NAN)).contains("is NaN"));
    assert!(
        refusal(&|| _ = AdamW::new(0.1).with_betas(0.9, 1.0))
            .contains("second beta must be at least 0 and below 1")
    );
    assert!(refusal(&|| _ = Sgd::new(0.1).with_dampening(0.5).with_nesterov(0.9)).contains("no dampening"));
    assert!(refusal(&|| _ = Sgd::new(0.1).clip_norm(0.0)).contains("`clip_norm` must be over 0"));
    assert!(refusal(&|| _ = Schedule::cosine(0, 0.0)).contains("number of steps"));
    let falling = Sgd::new(0.1).with_schedule(Schedule::from_fn(|step| 1.0 - step as f64));
    assert!(refusal(&|| _ = falling.learning_rate(2)).contains("factor at step 2"));
}

#[test]
fn an_updater_writes_in_place_and_its_memory_stays_flat() -> Result<()> {
    // A device of its own, whose memory no other test shares.
    let device = warpline_runtime::backend::Options::default().cpu();
    let mut model = Dense::<f32>::new(512, 512, &mut Generator::new(1, &device)).without_bias();
    let (gradient, mut updater) = (model.map_parameters::<f32>(|_, x| x * 0.5), Updater::new(Adam::new(0.1)));
    (0..20).try_for_each(|_| updater.update(&mut model, &gradient))?;
    let peak = device.memory_statistics()?.peak_bytes;
    assert!(peak < 9 << 19, "four arrays of 1 MiB have taken {peak} bytes");
    Ok(())
}

#[test]
fn a_parameter_and_its_moments_take_one_kernel() -> Result<()> {
    fn step(optimizer: impl Optimizer, device: &Device) -> Result<f32> {
        let model = Dense::new(3, 2, &mut Generator::new(1, device)).without_bias();
        let loss = |model: &Dense, _: &Array<f32>, _: &Pass| model.weight.square().sum();
        Trainer::new(model, optimizer, loss).step(&Array::ones([], device))?.item()
    }
    let (folder, mut options) = (tempfile::tempdir().unwrap(), warpline_runtime::backend::Options::default());
    options.dump = Some(folder.path().to_owned());
    // Each kernel leaves its IR and its PTX. The first step compiles all that is not the rule's own.
    let (device, kernels) = (options.sanitizer(), || folder.path().read_dir().unwrap().count() / 2);
    step(Sgd::new(0.1), &device)?;
    let others = kernels();
    step(AdaDelta::new(0.1), &device)?;
    assert_eq!(kernels() - others, 1);
    step(AdamW::new(0.1).with_amsgrad(), &device)?;
    assert_eq!(kernels() - others, 3, "Adam has one more, for all the parameters' bias corrections");
    Ok(())
}

#[test]
#[should_panic = "would start at step 3, and the one before starts at 5"]
fn no_part_of_a_schedule_is_passed_over() {
    let _ = Schedule::warm_up(5).then(5, Schedule::constant(1.0)).then(3, Schedule::cosine(5, 0.0));
}
