//! Dense layers against PyTorch's.

use warpline::Result;
use warpline::nn::prelude::*;
use warpline::prelude::*;

use crate::cases::Cases;

fn agrees<T: Float>(cases: &Cases) -> Result<()> {
    let layer = Dense::<T>::new(5, 3, &mut cases.random());
    for name in ["batch", "vector", "sequences", "empty"] {
        cases.case(name).check_layer(&layer)?;
    }
    cases.case("no bias").check_layer(&layer.without_bias())
}

#[test]
fn dense_layers_agree_with_pytorch() -> Result<()> {
    let cases = Cases::new(include_bytes!("recorded/dense.npz"))?;
    agrees::<f64>(&cases)?;
    agrees::<f32>(&cases)?;
    agrees::<bf16>(&cases)?;
    let mixed = cases.case("batch").with_precision(Precision::Bf16).within(crate::cases::tolerance::<bf16>());
    mixed.check_layer(&Dense::<f32>::new(5, 3, &mut cases.random()))
}

#[test]
fn first_and_second_derivatives_match_finite_differences() -> Result<()> {
    let mut random = Generator::new(1, &Device::auto()?);
    let input = (Dense::<f64>::new(3, 2, &mut random), random.normal::<f64>([2, 2, 3]));
    let value = |(layer, x): &(Dense<f64>, Array<f64>)| layer.forward(x, &Pass::test()).sin().sum();
    warpline::derivative::check_gradient(&input, value)?;
    warpline::derivative::check_gradient(&input, |input| grad(input, value).0.weight.square().sum())
}
