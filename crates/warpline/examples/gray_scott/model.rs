//! The Gray-Scott equations, written as they would be in NumPy.

use warpline::prelude::*;

fn laplacian(x: &Array<f32>) -> Array<f32> {
    x.roll(1, 0) + x.roll(-1, 0) + x.roll(1, 1) + x.roll(-1, 1) - 4.0 * x
}

/// Two chemicals that diffuse on a torus, where `v` turns `u` into more of itself.
pub struct Model {
    pub u: Array<f32>,
    pub v: Array<f32>,
    /// How fast `u` is supplied, which differs from row to row.
    pub feed: Array<f32>,
    /// How fast `v` decays, which differs from column to column.
    pub kill: Array<f32>,
}

impl Model {
    /// A square full of `u`, with scattered patches of `v`.
    pub fn new(size: usize, device: &Device) -> Self {
        let is_seeded = Array::from_fn(
            [size, size],
            device_fn!(|i: usize, j: usize| ((i / 6 * 73 + j / 6) * (j / 6 + 151) + i / 6) % 101 < 25),
            device,
        );
        Self {
            u: is_seeded.if_else(0.5, 1.0),
            v: is_seeded.if_else(0.25, 0.0),
            feed: Array::linspace(0.02, 0.056, size, device).insert_axis(1),
            kill: Array::linspace(0.056, 0.065, size, device),
        }
    }

    /// One step of Euler's method. Nothing here says when to compute, or what to fuse.
    pub fn step(&mut self) {
        let Self { u, v, feed, kill } = self;
        let reaction = &*u * v.square();
        *u += 0.16 * laplacian(u) - &reaction + &*feed * (1.0 - &*u);
        *v += 0.08 * laplacian(v) + &reaction - (&*feed + &*kill) * &*v;
    }
}
