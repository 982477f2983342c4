//! The initialisers' distributions, at fixed seeds.

use warpline::Result;
use warpline::nn::init::{self, Fan};
use warpline::prelude::*;

use crate::cases::refusal;

/// The mean, the mean square and the greatest magnitude.
fn statistics(values: &Array<f32>) -> Result<[f64; 3]> {
    let values: Vec<_> = values.to_vec()?.into_iter().map(f64::from).collect();
    let mean = |power| values.iter().map(|value| value.powi(power)).sum::<f64>() / values.len() as f64;
    Ok([mean(1), mean(2), values.iter().fold(0.0, |most, value| value.abs().max(most))])
}

#[test]
fn variances_follow_the_fans() -> Result<()> {
    let (shape, random) = ([100, 40, 2, 3], &mut Generator::new(1, &Device::auto()?));
    for (values, variance, is_uniform) in [
        (init::glorot_uniform(shape, random), 2.0 / 840.0, true),
        (init::glorot_normal(shape, random), 2.0 / 840.0, false),
        (init::kaiming_uniform(shape, Fan::In, random), 2.0 / 240.0, true),
        (init::kaiming_normal(shape, Fan::Out, random), 2.0 / 600.0, false),
        (init::lecun_uniform(shape, random), 1.0 / 240.0, true),
        (init::lecun_normal(shape, random), 1.0 / 240.0f64, false),
    ] {
        let [mean, square, most] = statistics(&values)?;
        assert!(mean.abs() < 0.03 * variance.sqrt() && (square / variance - 1.0).abs() < 0.04);
        assert_eq!(most < (3.0001 * variance).sqrt(), is_uniform);
    }
    assert!(refusal(&|| _ = Fan::In.of([5])).contains("got the shape [5]"));
    Ok(())
}

#[test]
fn a_truncated_normal_has_its_moments() -> Result<()> {
    let random = &mut Generator::new(2, &Device::auto()?);
    // Within two deviations, the variance is 0.7737 of what it was. A half-normal's mean is √(2/π).
    let [_, square, most] = statistics(&init::truncated_normal([24_000], 0.5, -1.0..=1.0, random))?;
    assert!((square / 0.25 - 0.7737).abs() < 0.02 && most <= 1.0);
    let [mean, ..] = statistics(&init::truncated_normal([24_000], 1.0, 0.0..=f64::INFINITY, random))?;
    assert!((mean - 0.7979).abs() < 0.015);
    let far = || _ = init::truncated_normal::<f32>([1], 0.01, 1.0..=2.0, &mut random.clone());
    assert!(refusal(&far).contains("next to no values"));
    Ok(())
}

#[test]
fn orthogonal_weights_are_orthonormal_and_have_no_bias() -> Result<()> {
    let random = &mut Generator::new(3, &Device::auto()?);
    for shape in [[1, 1, 1], [3, 2, 4], [9, 2, 2], [70, 70, 1], [0, 3, 1]] {
        let weight = init::orthogonal::<f64>(shape, random).flatten_from(1);
        let wide = if weight.dim(0) > weight.dim(1) { weight.t() } else { weight };
        assert!(wide.matmul(&wide.t()).allclose(Array::eye(wide.dim(0), random.device()), 0.0, 1e-12)?);
    }
    // The trace is a standard normal, and would be about -5 with the reflections' own signs.
    assert!(init::orthogonal::<f64>([70, 70], random).diagonal(0).sum().item()?.abs() < 3.0);
    Ok(())
}

#[test]
fn an_identity_has_ones_at_the_centre_of_the_diagonal() -> Result<()> {
    let device = Device::auto()?;
    assert_eq!(init::identity::<f32>([2, 3], &device).to_vec()?, [1.0, 0.0, 0.0, 0.0, 1.0, 0.0]);
    let ones = init::identity::<f32>([2, 2, 3, 3], &device).to_vec()?;
    assert_eq!((0..36).filter(|&at| ones[at] != 0.0).collect::<Vec<_>>(), [4, 31]);
    Ok(())
}
