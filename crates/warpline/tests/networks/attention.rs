//! Attention against PyTorch's and finite differences, and its fused kernels against its array operations.

use std::panic::{AssertUnwindSafe, catch_unwind};

use warpline::Result;
use warpline::derivative::{check_gradient, jvp, vjp};
use warpline::nn::DotProductAttention;
use warpline::nn::prelude::*;
use warpline::prelude::*;

use crate::cases::{Cases, tolerance};

pub fn cases() -> Result<Cases> {
    Cases::new(include_bytes!("recorded/attention.npz"))
}

pub fn panic_of<R>(work: impl FnOnce() -> R) -> String {
    *catch_unwind(AssertUnwindSafe(work)).err().expect("it panics").downcast().expect("it has a message")
}

fn functions_agree<T: Float>(cases: &Cases, attention: DotProductAttention, names: &[&str]) -> Result<()> {
    for &name in names {
        cases.case(name).check_function::<T>(&|inputs| {
            let (attention, mask) = match name {
                "causal" => (attention.with_scale(0.3), Mask::causal()),
                "grouped" => (attention, Mask::causal()),
                "allowed" => (attention, Mask::none().allowing(&inputs[3].equal(T::ONE))),
                "added" => (attention, Mask::none().adding(&inputs[3].insert_axis(0))),
                "broadcast" => (attention, Mask::none().adding(&inputs[3])),
                _ => (attention, Mask::none()),
            };
            attention.attend(&inputs[0], &inputs[1], &inputs[2], &mask, &Pass::test())
        })?;
    }
    Ok(())
}

#[test]
fn dot_product_attention_agrees_with_pytorch() -> Result<()> {
    let (cases, attention) = (cases()?, DotProductAttention::new());
    let names = ["causal", "grouped", "allowed", "added", "plain", "matrices", "broadcast"];
    functions_agree::<f64>(&cases, attention, &names)?;
    // Two queries at a time, and one of the grouped heads' two.
    functions_agree::<f64>(&cases, attention.with_memory_limit(320), &names[..4])?;
    functions_agree::<bf16>(&cases, attention, &names[..1])
}

#[test]
fn attention_layers_agree_with_pytorch() -> Result<()> {
    let cases = cases()?;
    let random = &mut cases.random();
    let layer = MultiHeadAttention::<f32>::new(6, 2, random);
    cases.case("self").check_layer(&layer)?;
    cases.case("self").with_precision(Precision::Bf16).within(tolerance::<bf16>()).check_layer(&layer)?;
    cases.case("unbatched").check_layer(&layer.clone().without_bias())?;
    for (name, layer) in [("cross", layer.clone()), ("widths", layer.with_input_widths(3, 4, random))] {
        cases.case(name).check(&layer, |layer, inputs: &[Array<f32>], pass| {
            let mask = match inputs {
                [.., _, _, _, padding, bias] => {
                    Mask::none().with_key_padding(&padding.equal(1.0)).adding(bias)
                }
                _ => Mask::none(),
            };
            vec![layer.attend(&inputs[0], &inputs[1], &inputs[2], &mask, pass)]
        })?;
    }
    let block = TransformerEncoderLayer::<f32>::new(6, 2, 8, random);
    cases.case("encoder").check(&block, |block, inputs: &[Array<f32>], pass| {
        vec![block.forward_masked(&inputs[0], &Mask::none().with_key_padding(&inputs[1].equal(1.0)), pass)]
    })?;
    cases.case("decoder").check_layer(&block.with_activation(Gelu).norm_first().causal().with_epsilon(1e-3))
}

#[test]
fn attention_has_two_derivatives_with_dropout_and_in_pieces() -> Result<()> {
    let mut random = Generator::new(1, &Device::auto()?);
    let inputs =
        [[2, 2, 3, 4], [2, 1, 5, 4], [2, 1, 5, 4], [1, 2, 3, 5]].map(|shape| random.normal::<f64>(shape));
    let loss = |[query, key, value, bias]: &[Array<f64>; 4], bytes: usize| {
        let attention = DotProductAttention::new().with_dropout(0.3).with_memory_limit(bytes);
        let (mask, pass) = (Mask::causal_after(1).adding(bias), Pass::train(&mut random.clone()));
        attention.attend(query, key, value, &mask, &pass).square().sum()
    };
    check_gradient(&inputs, |inputs| loss(inputs, usize::MAX))?;
    check_gradient(&inputs, |inputs| loss(inputs, 320))?;
    check_gradient(&inputs, |inputs| grad(inputs, |inputs| loss(inputs, 320))[1].square().sum())
}

/// A device that runs the fused kernels.
fn tiling_device() -> Result<Device> {
    Device::auto().map(|device| if device.is_gpu() { device } else { Device::sanitizer() })
}

#[test]
fn weights_are_right_far_from_zero_and_with_no_key() -> Result<()> {
    let device = tiling_device()?;
    let (zeros, ones) = (Array::<f32>::zeros([4, 4], &device), Array::ones([4, 4], &device));
    let barred = f32::NEG_INFINITY;
    let bias = [[-1000.0; 4], [0.0, barred, barred, barred], [barred; 4], [f32::MIN; 4]];
    let mask = Mask::none().adding(&Array::from_slice(bias.as_flattened(), [4, 4], &device)?);
    for precision in [Precision::Full, Precision::Tf32] {
        let pass = Pass::test().with_precision(precision);
        let (weights, pullback) =
            vjp(&[zeros.clone(), zeros.clone(), Array::eye(4, &device)], |[query, key, value]| {
                DotProductAttention::new().attend(query, key, value, &mask, &pass)
            });
        assert_eq!(weights.to_vec()?, [[0.25; 4], [1.0, 0.0, 0.0, 0.0], [0.0; 4], [0.25; 4]].as_flattened());
        let [of_query, _, of_value] = pullback.apply(&ones);
        assert_eq!(of_query.to_vec()?, [0.0; 16]);
        assert_eq!(of_value.to_vec()?, [[1.5; 4], [0.5; 4], [0.5; 4], [0.5; 4]].as_flattened());
    }
    Ok(())
}

#[test]
fn dropout_thins_the_weights_only_in_training() -> Result<()> {
    let mut random = Generator::new(2, &Device::auto()?);
    let (zeros, eye) = (Array::<f32>::zeros([32, 4], random.device()), Array::eye(32, random.device()));
    let attention = DotProductAttention::new().with_dropout(0.75);
    let weights = |pass: Pass| attention.attend(&zeros, &zeros, &eye, &Mask::none(), &pass).to_vec();
    assert_eq!(weights(Pass::test())?, [1.0 / 32.0; 1024]);
    let thinned = weights(Pass::train(&mut random))?;
    assert!(thinned.iter().all(|&weight| weight == 0.0 || weight == 0.125));
    assert!((200..312).contains(&thinned.iter().filter(|&&weight| weight > 0.0).count()));
    Ok(())
}

#[test]
fn a_layers_settings_leave_each_other_alone() -> Result<()> {
    let mut random = Generator::new(2, &Device::auto()?);
    let (layer, x) =
        (MultiHeadAttention::new(4, 2, &mut random).without_bias(), random.normal::<f32>([1, 3, 4]));
    let layer = layer.with_dropout(1.0).with_scale(0.0).with_memory_limit(16);
    assert_eq!(layer.forward(&x, &Pass::train(&mut random)).to_vec()?, [0.0; 12]);
    // With no scale, each query takes the mean of the values.
    let output = layer.forward(&x, &Pass::test()).to_vec()?;
    assert!(output[0] != 0.0 && output[..8] == output[4..], "{output:?}");
    Ok(())
}

type Attend<'a> = &'a dyn Fn(&[Array<f32>], &Pass) -> Array<f32>;

/// Compares an output and its gradients in TF32 with those of the CPU, in all of `f32`.
fn tiles_agree(shapes: &[&[usize]], attend: Attend<'_>) -> Result<()> {
    let run = |device: Device, precision: Precision| {
        let mut random = Generator::new(3, &Device::cpu());
        let mut draw = |shape: &[usize]| random.normal::<f32>(shape).to_device(&device);
        let inputs: Vec<_> = shapes.iter().map(|shape| draw(shape)).collect::<Result<_>>()?;
        let pass = Pass::train(&mut Generator::new(4, &device)).with_precision(precision);
        let (output, pullback) = vjp(&inputs, |inputs| attend(inputs, &pass));
        let gradients = pullback.apply(&draw(output.shape())?);
        gradients.iter().chain([&output]).map(Array::to_vec).collect::<Result<Vec<_>>>()
    };
    let (exact, tiled) = (run(Device::cpu(), Precision::Full)?, run(tiling_device()?, Precision::Tf32)?);
    for (number, (exact, tiled)) in exact.iter().zip(&tiled).enumerate() {
        let greatest = exact.iter().fold(0.0, |most: f32, x| most.max(x.abs()));
        let first_beyond = |share: f32| {
            let at =
                exact.iter().zip(tiled).position(|(a, b)| (a - b).abs() > share * greatest || b.is_nan());
            at.map(|at| (at, exact[at], tiled[at]))
        };
        // A few roundings to 11 bits.
        assert_eq!(first_beyond(2e-3), None, "array {number} for {shapes:?}");
        assert_ne!(first_beyond(1e-5), None, "nothing was rounded for {shapes:?}, so no fused kernel ran");
    }
    Ok(())
}

#[test]
fn fused_kernels_agree_with_array_operations() -> Result<()> {
    let attention = DotProductAttention::new();
    tiles_agree(&[&[2, 5, 8]], &|inputs, pass| {
        let layer = MultiHeadAttention::new(8, 2, &mut Generator::new(5, &Device::cpu())).causal();
        layer.to_device(inputs[0].device()).expect("it fits").forward(&inputs[0], pass)
    })?;
    // Grouped heads, keys from a cache, and views whose rows are not aligned.
    tiles_agree(&[&[2, 37, 5], &[1, 4, 70], &[1, 70, 4]], &|inputs, pass| {
        let (query, key) = (inputs[0].slice_axis(1.., 2), inputs[1].swap_axes(1, 2));
        attention.attend(&query, &key, &inputs[2], &Mask::causal_after(30), pass)
    })?;
    tiles_agree(&[&[65, 36], &[5, 36], &[5, 4]], &|inputs, pass| {
        let mask = Mask::none().allowing(&Generator::new(6, inputs[0].device()).bernoulli([65, 5], 0.5));
        attention.with_dropout(0.2).attend(&inputs[0], &inputs[1], &inputs[2], &mask, pass)
    })
}

#[test]
fn a_tangent_has_the_fused_kernels_dropout() -> Result<()> {
    let mut random = Generator::new(10, &tiling_device()?);
    let (x, pass) = (random.normal::<f32>([16, 4]), Pass::train(&mut random).with_precision(Precision::Tf32));
    // The limit admits a byte for each score, and not four.
    let attention = DotProductAttention::new().with_dropout(0.5).with_memory_limit(512);
    let (output, tangent) = jvp(&x, &x, |value| attention.attend(&x, &x, value, &Mask::none(), &pass));
    // It is linear in the values.
    assert!(tangent.allclose(&output, 1e-2, 1e-2)?);
    Ok(())
}

mod gpu {
    use super::*;

    #[test]
    #[ignore = "needs a GPU"]
    fn fused_kernels_agree_at_each_depth() -> Result<()> {
        for (depth, past, dropout) in [(64, 0, 0.0), (80, 1000, 0.0), (128, 100, 0.0), (32, 1000, 0.1)] {
            let shapes: [&[usize]; 3] = [&[2, 4, 301, depth], &[2, 2, 515, depth], &[2, 2, 515, depth]];
            tiles_agree(&shapes, &|inputs, pass| {
                let mut mask = Mask::causal_after(past);
                if dropout > 0.0 {
                    let mut random = Generator::new(6, inputs[0].device());
                    mask = mask
                        .with_key_padding(&random.bernoulli([2, 515], 0.3))
                        .adding(&random.normal([1, 4, 301, 1]));
                }
                let attention = DotProductAttention::new().with_dropout(dropout);
                attention.attend(&inputs[0], &inputs[1], &inputs[2], &mask, pass)
            })?;
        }
        // Several bands of heads, of which the last is narrower.
        tiles_agree(&[&[7, 70, 64], &[7, 12_000, 64], &[7, 12_000, 64]], &|inputs, pass| {
            DotProductAttention::new().attend(&inputs[0], &inputs[1], &inputs[2], &Mask::none(), pass)
        })
    }
}

#[test]
fn empty_sequences_give_zeros() -> Result<()> {
    let mut random = Generator::new(7, &Device::auto()?);
    let layer = MultiHeadAttention::<f32>::new(4, 2, &mut random).causal();
    for [batch, queries, keys] in [[0, 3, 3], [2, 0, 3], [2, 3, 0]] {
        let inputs = [queries, keys].map(|length| random.normal([batch, length, 4]));
        let (output, pullback) =
            vjp(&inputs, |[query, key]| layer.attend(query, key, key, &Mask::none(), &Pass::test()));
        for array in pullback.apply(&output.ones_like()).iter().chain([&output]) {
            assert_eq!(array.to_vec()?, vec![0.0; array.len()]);
        }
    }
    Ok(())
}

#[test]
fn mistakes_name_the_shapes() -> Result<()> {
    let (mut random, pass) = (Generator::new(8, &Device::cpu()), Pass::test());
    let zeros = |shape: &[usize]| Array::<f32>::zeros(shape, &Device::cpu());
    let (x, layer) = (zeros(&[2, 3, 5, 4]), MultiHeadAttention::new(6, 2, &mut random));
    let elsewhere = Array::zeros([1, 2, 6], &Device::sanitizer());
    let attend = |key: &[usize], mask: Mask| {
        panic_of(|| DotProductAttention::new().attend(&x, &zeros(key), &zeros(key), &mask, &pass))
    };
    for (message, part) in [
        (attend(&[2, 3, 7, 8], Mask::none()), "the same depth"),
        (attend(&[2, 2, 7, 4], Mask::none()), "heads must divide"),
        (
            attend(&[2, 3, 7, 4], Mask::none().adding(&zeros(&[2, 7]))),
            "[2, 3, 5, 7] cannot take a mask of shape [2, 7]",
        ),
        (
            attend(&[2, 3, 7, 4], Mask::none().with_key_padding(&zeros(&[7, 2]).is_nan())),
            "padding of shape [7, 2]",
        ),
        (attend(&[2, 3, 7, 4], Mask::none().adding(&zeros(&[3, 5, 7]))), "each sample or each head"),
        (panic_of(|| layer.forward(&x, &pass)), "[batch, queries, 6]"),
        (panic_of(|| layer.forward(&elsewhere, &pass)), "`Dense` has one array on sanitizer"),
        (panic_of(|| mse(&zeros(&[1, 2, 6]), &elsewhere)), "`mse` has one array on cpu"),
        (panic_of(|| MultiHeadAttention::<f32>::new(6, 4, &mut random)), "a width of 6 among 4 heads"),
    ] {
        assert!(message.contains(part), "{message}");
    }
    Ok(())
}

#[test]
fn a_transformer_with_tied_weights_trains_as_it_does_unrecorded() -> Result<()> {
    let mut random = Generator::new(9, &Device::auto()?);
    let embedding = Embedding::<f32>::new(11, 8, &mut random);
    let head = Dense::from_parameters(embedding.weight.tied(), None);
    let model = (embedding, TransformerEncoderLayer::new(8, 2, 16, &mut random).causal(), head);
    let tokens = Array::from_slice(&[3u32, 1, 4, 1, 5, 9], [2, 3], random.device())?;
    let mut tables = Vec::new();
    for records in [true, false] {
        let trainer = Trainer::new(model.clone(), Adam::new(0.01), |model, tokens: &Array<u32>, pass| {
            model.forward(tokens, pass).square().mean()
        });
        let trainer = trainer.with_precision(Precision::Tf32);
        let mut trainer = if records { trainer } else { trainer.without_recording() };
        for _ in 0..3 {
            trainer.step(&tokens)?;
        }
        let (embedding, _, head) = trainer.model();
        assert_eq!(embedding.weight.to_vec()?, head.weight.to_vec()?);
        tables.push(head.weight.to_vec()?);
    }
    assert_ne!(tables[0], model.0.weight.to_vec()?);
    assert!(tables[0].iter().zip(&tables[1]).all(|(a, b)| (a - b).abs() < 1e-5), "{tables:?}");
    Ok(())
}
