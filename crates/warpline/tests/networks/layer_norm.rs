//! Layer and RMS norms against PyTorch's.

use warpline::Result;
use warpline::derivative::check_gradient;
use warpline::nn::prelude::*;
use warpline::prelude::*;

use crate::attention::{cases, panic_of};

#[test]
fn layer_and_rms_norms_agree_with_pytorch() -> Result<()> {
    let cases = cases()?;
    let (device, layer) = (&cases.device, LayerNorm::<f32>::new(5, &cases.device));
    cases.case("layer norm").check_layer(&layer)?;
    cases.case("layer norm").check_layer(&layer.cast::<bf16>())?;
    cases.case("empty layer norm").check_layer(&layer)?;
    cases.case("bare layer norm").check_layer(&layer.without_affine())?;
    let two_axes = LayerNorm::<f32>::over([3, 5], device).with_epsilon(0.1).without_bias();
    cases.case("layer norm of two axes").check_layer(&two_axes)?;
    cases.case("rms norm").check_layer(&RmsNorm::<f32>::over([3, 5], device).with_epsilon(1e-3))
}

#[test]
fn layer_and_rms_norms_have_two_derivatives() -> Result<()> {
    let mut random = Generator::new(1, &Device::auto()?);
    let layers = (LayerNorm::<f64>::new(5, random.device()), RmsNorm::<f64>::new(5, random.device()));
    let variables = (layers.map_parameters::<f64>(|_, _| random.normal([5])), random.normal::<f64>([3, 5]));
    let loss = |(layers, x): &((LayerNorm<f64>, RmsNorm<f64>), Array<f64>)| {
        layers.forward(x, &Pass::test()).sin().sum()
    };
    check_gradient(&variables, loss)?;
    check_gradient(&variables, |variables| grad(variables, loss).1.square().sum())
}

#[test]
fn a_layer_norm_keeps_its_digits_far_from_zero() -> Result<()> {
    let device = Device::auto()?;
    let (layer, pass) = (LayerNorm::<f32>::new(2, &device).with_epsilon(0.0), Pass::test());
    let x = Array::from_slice(&[1e6 - 1.0, 1e6 + 1.0], [2], &device)?;
    assert_eq!(layer.forward(&x, &pass).to_vec()?, [-1.0, 1.0]);
    assert!(
        panic_of(|| layer.forward(&x.reshape([2, 1]), &pass))
            .contains("ends in [2], and got the shape [2, 1]")
    );
    Ok(())
}
