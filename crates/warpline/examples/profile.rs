//! Profiles a kernel and some array code, prints the table, and saves a timeline for Perfetto.

use warpline::prelude::*;
use warpline::profile;

#[kernel]
fn axpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = grid::index();
    if i < y.len() {
        y[i] += a * x[i];
    }
}

fn main() -> warpline::Result<()> {
    let device = Device::auto()?;
    let side = if device.is_gpu() { 4096 } else { 128 };
    let host: Vec<f32> = (0..side * side).map(|i| (i % 101) as f32 / 1e4).collect();

    let (norm, profile) = profile::record(|| {
        let x = Array::from_slice(&host, [side, side], &device)?;
        let mut y = x.matmul(&x).eval()?;
        for _ in 0..10 {
            let _range = profile::range("relax");
            axpy(0.5, &x, &mut y).launch(side * side)?;
            y = (y.t() + &x).tanh().eval()?;
        }
        (&y * &y).sum().sqrt().item()
    })?;

    println!("the norm is {norm}\n\n{profile}");
    let path = std::env::temp_dir().join("warpline-timeline.json");
    profile.save_timeline(&path)?;
    println!("\nopen {} at https://ui.perfetto.dev", path.display());
    Ok(())
}
