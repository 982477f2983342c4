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
