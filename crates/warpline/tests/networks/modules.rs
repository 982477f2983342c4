//! The derive macro, and what every module can do.

use warpline::nn::prelude::*;
use warpline::prelude::*;
use warpline::{ErrorKind, Result};

#[derive(Clone, Debug)]
enum Flavour {
    Plain,
}

#[derive(Clone, Module)]
struct Tied<T: Float = f32> {
    first: Dense<T>,
    #[module(rename = "head")]
    second: Dense<T>,
    mask: Array<T>,
    width: usize,
    #[module(skip)]
    flavour: Flavour,
}

#[derive(Clone, Module)]
struct Wrapper<L>(#[module(flatten)] Vec<L>);

fn tied(device: &Device) -> Result<Tied> {
    let weight = Param::new(Array::from_slice(&[2.0], [1, 1], device)?);
    let second = Dense::from_parameters(weight.tied(), None);
    let first = Dense::from_parameters(weight, None);
    Ok(Tied { first, second, mask: Array::ones([1], device), width: 1, flavour: Flavour::Plain })
}

/// The weight's square.
fn square(model: &Tied, x: &Array<f32>, pass: &Pass) -> Array<f32> {
    (model.second.forward(&model.first.forward(x, pass), pass) * &model.mask).sum()
}

#[test]
fn a_tied_parameter_has_one_name_and_the_sum_of_its_gradients() -> Result<()> {
    let device = Device::auto()?;
    let (model, x) =
        (tied(&device)?.to_device(&Device::cpu())?.to_device(&device)?, Array::ones([1], &device));
    assert_eq!(model.parameter_names(), ["first.weight"]);
    assert_eq!(model.parameter::<f32>("head.weight")?.item()?, 2.0);
    let gradient = grad(&model, |model| square(model, &x, &Pass::test()));
    assert_eq!([gradient.first.weight.item()?, gradient.second.weight.item()?], [4.0, 4.0]);
    assert_eq!((gradient.mask.item()?, gradient.width), (0.0, 1));

    let mut trainer = Trainer::new(model, Adam::new(0.1), square);
    (0..3).try_for_each(|_| trainer.step(&x).map(drop))?;
    let model = trainer.into_model();
    assert!(model.first.weight.item()? < 1.9);
    assert_eq!(model.first.weight.item()?, model.second.weight.item()?);
    assert_eq!(model.cast::<f64>().parameter_count(), 1);
    Ok(())
}

#[test]
fn a_clone_keeps_the_ties_within_it_and_no_others() -> Result<()> {
    let model = tied(&Device::auto()?)?;
    let copies = Wrapper(vec![model.clone(), model.clone()]);
    assert_eq!(copies.cast::<bf16>().parameter_names(), ["0.first.weight", "1.first.weight"]);
    assert_eq!((model.clone(), model.clone().clone()).parameter_count(), 2);
    assert_eq!((model.second.clone(), model.first).parameter_count(), 2);
    Ok(())
}

#[test]
fn ties_hold_across_the_members_of_a_chain() -> Result<()> {
    let Tied { first, second, mask, .. } = tied(&Device::auto()?)?;
    let gradient = grad(&(first, second), |chain| chain.forward(&mask, &Pass::test()).sum());
    assert_eq!([gradient.0.weight.item()?, gradient.1.weight.item()?], [4.0, 4.0]);
    Ok(())
}

#[test]
fn frozen_parameters_have_no_gradient_and_keep_their_bits() -> Result<()> {
    let mut random = Generator::new(1, &Device::auto()?);
    let mut model = (Dense::new(3, 4, &mut random), Dense::new(4, 1, &mut random));
    model.freeze_only(|name| name.starts_with("0."));
    let (x, before) = (random.normal::<f32>([5, 3]), model.clone());
    let loss = |model: &(Dense, Dense), x: &Array<f32>, pass: &Pass| model.forward(x, pass).square().mean();
    assert_eq!(grad(&model, |model| loss(model, &x, &Pass::test())).0.weight.to_vec()?, [0.0; 12]);

    let mut trainer = Trainer::new(model, Adam::new(0.1), loss);
    (0..3).try_for_each(|_| trainer.step(&x).map(drop))?;
    assert_eq!(trainer.model().0.weight.to_vec()?, before.0.weight.to_vec()?);
    assert_ne!(trainer.model().1.weight.to_vec()?, before.1.weight.to_vec()?);
    trainer.model_mut().unfreeze();
    trainer.step(&x)?;
    assert_ne!(trainer.model().0.weight.to_vec()?, before.0.weight.to_vec()?);
    Ok(())
}

#[test]
fn an_unknown_name_is_an_error_that_offers_others() -> Result<()> {
    let error = tied(&Device::auto()?)?.parameter::<f32>("first.wieght").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert!(error.to_string().contains("it has first.weight, mask"), "{error}");
    Ok(())
}

#[test]
fn places_of_different_types_are_not_one_parameter() -> Result<()> {
    let Tied { first, second, .. } = tied(&Device::auto()?)?;
    let mixed = (first, second.cast::<f64>());
    assert_eq!(mixed.parameter_count(), 2);
    assert_eq!(grad(&mixed, |mixed| mixed.1.weight.square().sum()).1.weight.item()?, 4.0);
    Ok(())
}

#[test]
fn copies_have_statistics_of_their_own_and_a_cast_shares_its_originals() -> Result<()> {
    let device = Device::auto()?;
    let (norm, x) = (BatchNorm::<f32>::new(1, &device), Array::from_slice(&[1.0, 3.0], [2, 1], &device)?);
    let mut pair = (norm.map_parameters(|_, values: &Array<f32>| values.clone()), norm);
    let pass = Pass::train(&mut Generator::new(0, &device));
    let _ = (pair.0.forward(&x, &pass), pair.1.cast::<f64>().forward(&(&x * 2.0).cast(), &pass));
    pass.apply(&mut pair);
    assert_eq!([pair.0.running_mean.item()?, pair.1.running_mean.item()?], [0.2, 0.4]);
    Ok(())
}

#[test]
fn a_struct_is_a_recorded_input_and_casts_only_its_floats() -> Result<()> {
    #[derive(Module)]
    struct Either<T: Float>(Option<Array<T>>, Option<Array<T>>, Array<bool>);
    let (x, mask) = (Array::<f32>::ones([], &Device::auto()?), Array::full([], true, &Device::auto()?));
    let mut signed =
        warpline::Recorded::new(|input: &Either<f64>| Ok(input.0.clone().or(input.1.as_ref().map(|x| -x))));
    let inputs = [Either(Some(x.clone()), None, mask.clone()), Either(None, Some(x), mask)];
    assert_eq!(inputs.map(|input| signed.call(&input.cast()).unwrap().unwrap().item().unwrap()), [1.0, -1.0]);
    Ok(())
}

#[test]
fn settings_leave_a_programs_own_parameters_alone() -> Result<()> {
    let (device, pass) = (Device::auto()?, Pass::test());
    let values = Array::arange(1.0f32, 5.0, 1.0, &device);
    let table = Embedding::from_parameters(values.reshape([2, 2]).into()).with_padding_index(1);
    assert_eq!(table.weight.to_vec()?, values.to_vec()?);
    let layer =
        Conv1d::from_parameters(values.reshape([2, 2, 1]).into(), None, warpline::nn::ConvOptions::new())
            .groups(2);
    assert_eq!(layer.forward(&values.reshape([4, 1]), &pass).to_vec()?, [5.0, 25.0]);
    Ok(())
}
