//! Gravity between all pairs of bodies, checked against plain Rust in `f64`.

mod kernel;

use kernel::Body;
use warpline::prelude::*;

const SOFTENING: f32 = 0.1;

fn expected_acceleration(own: Body, bodies: &[Body], axis: usize) -> f64 {
    let pull = |other: &Body| {
        let offset = [0, 1, 2].map(|axis| f64::from(other.position[axis] - own.position[axis]));
        let distance = offset.into_iter().fold(SOFTENING.into(), f64::hypot);
        f64::from(other.mass) * offset[axis] / distance.powi(3)
    };
    bodies.iter().map(pull).sum()
}

fn main() -> warpline::Result<()> {
    let device = Device::auto()?;
    let count = 701;
    let body = |i: usize| Body {
        position: [1.1, 2.3, 3.7].map(|rate: f32| (rate * i as f32).sin()),
        mass: (1 + i % 3) as f32 / count as f32,
    };
    let bodies: Vec<Body> = (0..count).map(body).collect();

    let mut accelerations = Array::full([count], [f32::NAN; 3], &device);
    kernel::accelerate(&Array::from_slice(&bodies, [count], &device)?, SOFTENING, &mut accelerations)?;

    for (i, acceleration) in accelerations.to_vec()?.into_iter().enumerate() {
        for (axis, value) in acceleration.into_iter().enumerate() {
            let expected = expected_acceleration(bodies[i], &bodies, axis);
            assert!((f64::from(value) - expected).abs() < 1e-5, "body {i}: {value} should be {expected}");
        }
    }
    println!("the accelerations of all {count} bodies are right on {device}");
    Ok(())
}
