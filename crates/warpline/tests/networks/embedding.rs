//! Embeddings against PyTorch's.

use warpline::Result;
use warpline::derivative::check_gradient;
use warpline::nn::prelude::*;
use warpline::prelude::*;

use crate::attention::cases;

#[test]
fn embeddings_agree_with_pytorch() -> Result<()> {
    let cases = cases()?;
    let plain = Embedding::<f32>::new(7, 3, &mut cases.random());
    let padded = Embedding::new(3, 2, &mut cases.random()).with_padding_index(1);
    assert_eq!(padded.weight.to_vec()?[2..4], [0.0; 2]);
    for (name, layer) in [("embedding", &plain), ("no indices", &plain), ("frequent indices", &padded)] {
        let case = cases.case(name);
        case.check(layer, |layer, _: &[Array<f32>], pass| vec![layer.forward(&case.input::<i64>(0), pass)])?;
    }
    Ok(())
}

#[test]
fn an_embedding_has_a_second_derivative() -> Result<()> {
    let mut random = Generator::new(1, &Device::auto()?);
    let indices = Array::from_slice(&[2i64, 0, 2, 3], [4], random.device())?;
    check_gradient(&Embedding::<f64>::new(4, 3, &mut random), |layer| {
        grad(layer, |layer| layer.forward(&indices, &Pass::test()).sin().sum()).weight.square().sum()
    })
}

#[test]
fn an_index_out_of_range_is_an_error_with_the_size() -> Result<()> {
    let mut random = Generator::new(2, &Device::auto()?);
    let layer = Embedding::<f32>::new(7, 3, &mut random);
    for index in [7i64, -1, 1 << 32] {
        let indices = Array::from_slice(&[0, index], [2], random.device())?;
        let gradient = grad(&layer, |layer| layer.forward(&indices, &Pass::test()).sum());
        for array in [&layer.forward(&indices, &Pass::test()), &*gradient.weight] {
            let error = array.to_vec().unwrap_err().to_string();
            assert!(
                error.contains(&format!("index {index} is out of range for an embedding of 7 rows")),
                "{error}"
            );
        }
    }
    Ok(())
}

#[test]
fn the_gradient_has_the_same_bits_each_time() -> Result<()> {
    let mut random = Generator::new(3, &Device::auto()?);
    let (layer, factors) = (Embedding::<f32>::new(3, 5, &mut random), random.normal::<f32>([3000, 5]));
    let indices = (random.uniform::<f32>([3000]) * 2.9).cast::<i64>();
    let gradient =
        || grad(&layer, |layer| (layer.forward(&indices, &Pass::test()) * &factors).sum()).weight.to_vec();
    assert_eq!(gradient()?, gradient()?);
    Ok(())
}

#[test]
fn a_bad_index_is_blamed_on_the_callers_line() -> warpline::Result<()> {
    let device = Device::auto()?;
    let layer = Embedding::<f32>::new(3, 2, &mut Generator::new(1, &device));
    let (rows, line) = (layer.forward(&Array::full([1], 3u8, &device), &Pass::test()), line!());
    let error = rows.to_vec().unwrap_err().to_string();
    assert!(error.contains(&format!("{}:{line}:", file!())), "{error}");
    Ok(())
}
