//! Three copies of Warpline in one process: two versions, and one of those from two sources.
//!
//! scripts/check-install builds it.

use std::sync::Barrier;
use std::thread;

/// The same code for each copy. A macro that named the wrong crate would mix their types, and not compile.
macro_rules! copy {
    ($module:ident, $krate:ident) => {
        mod $module {
            use $krate::nn::prelude::*;
            use $krate::prelude::*;
            use $krate::{ErrorKind, Limit, Result};

            #[derive(Clone, Copy, DeviceType)]
            #[warpline(crate = $krate)]
            struct Line {
                slope: f32,
                offset: f32,
            }

            #[device(crate = $krate)]
            impl Line {
                fn at(self, x: f32) -> f32 {
                    self.slope * x + self.offset
                }
            }

            #[kernel(crate = $krate)]
            fn apply(line: Line, x: &[f32], y: &mut [f32]) {
                let i = grid::index();
                if i < y.len() {
                    y[i] = line.at(x[i]);
                }
            }

            #[device(crate = $krate)]
            fn mix(depth: usize, seed: u64) -> u64 {
                if depth == 0 { seed } else { mix(depth - 1, seed + 1).rotate_left(5) ^ seed }
            }

            #[kernel(crate = $krate, max_recursion = 300)]
            fn recurse(depth: usize, out: &mut [u64]) {
                out[grid::index()] = mix(depth, grid::index() as u64);
            }

            #[derive(Clone, Module)]
            #[module(crate = $krate)]
            struct Model {
                dense: Dense,
            }

            fn loss(model: &Model, (x, y): &(Array<f32>, Array<f32>), pass: &Pass) -> Array<f32> {
                (model.dense.forward(x, pass) - y).square().mean()
            }

            fn kernels_and_arrays(device: &Device) -> Result<()> {
                let x = Array::from_slice(&[1.0f32, 2.0, 3.0], [3], device)?;
                let (line, mut y) = (Line { slope: 2.0, offset: 1.0 }, Array::zeros([3], device));
                apply(line, &x, &mut y).launch(3)?;
                assert_eq!(y.to_vec()?, [3.0, 5.0, 7.0]);
                let again = y.map(device_fn!(crate = $krate, |y: f32| line.at(y)));
                assert_eq!(again.slice(s![1..]).sum().item()?, 26.0);

                // Each copy's panic comes back to that copy.
                let mut long = Array::zeros([4], device);
                let failed = apply(line, &x, &mut long).launch(4).and_then(|()| device.synchronize());
                assert_eq!(failed.unwrap_err().kind(), ErrorKind::Panic);
                Ok(())
            }

            /// A GPU has one stack limit for all copies.
            fn recursion(device: &Device) -> Result<()> {
                let mut out = Array::zeros([64], device);
                recurse(300, &mut out).launch(Grid::new(1, 64))?;
                assert_eq!(out.to_vec()?, (0..64).map(|seed| mix(300, seed)).collect::<Vec<_>>());
                device.set_limit(Limit::StackSize, 16).map(drop)
            }

            fn training(device: &Device) -> Result<()> {
                let mut random = Generator::new(7, device);
                let model = Model { dense: Dense::new(4, 4, &mut random) };
                let x = random.normal::<f32>([32, 4]).eval()?;
                let (batch, mut trainer) = ((x.clone(), x), Trainer::new(model, Adam::new(0.05), loss));
                let first = trainer.step(&batch)?.item()?;
                for _ in 0..30 {
                    trainer.step(&batch)?;
                }
                assert!(trainer.step(&batch)?.item()? < 0.5 * first);
                Ok(())
            }

            pub fn run() {
                let device = Device::auto().unwrap();
                kernels_and_arrays(&device).unwrap();
                recursion(&device).unwrap();
                training(&device).unwrap();
                println!("{} {} works on {device}", stringify!($krate), $krate::VERSION);
            }
        }
    };
}

copy!(packaged, warpline);
copy!(by_git, warpline_git);
copy!(next, warpline_next);

fn main() {
    assert_eq!(warpline::VERSION, warpline_git::VERSION);
    assert_ne!(warpline::VERSION, warpline_next::VERSION);

    // All at once, while they start the driver and fill one cache, and then in turn.
    let copies = [packaged::run, by_git::run, next::run];
    let start = &Barrier::new(copies.len());
    thread::scope(|scope| {
        for run in copies {
            scope.spawn(move || {
                start.wait();
                run();
            });
        }
    });
    for run in copies {
        run();
    }
}
