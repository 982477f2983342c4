//! Finds the electric potential of two charges and a dielectric ring in a grounded box, by conjugate gradients
//! with each preconditioner, and writes its contours as a picture. The ring shields its inside.
//!
//! Usage: `cargo run --release --features sparse --example poisson [SIZE [PATH.png]]`. By default a GPU has 512 by
//! 512 unknowns, and the CPU 256 by 256.

use std::error::Error;
use std::time::Instant;

use warpline::prelude::*;
use warpline::sparse::{Iterative, SparseMatrix};

/// At a place in the unit square.
#[device]
fn permittivity(y: f64, x: f64) -> f64 {
    let radius = (y - 0.5).hypot(x - 0.5);
    if radius > 0.11 && radius < 0.17 { 30.0 } else { 1.0 }
}

#[device]
fn charge(y: f64, x: f64) -> f64 {
    let cloud = |dy: f64, dx: f64| (-(dy * dy + dx * dx) / 0.002).exp();
    cloud(y - 0.33, x - 0.2) - cloud(y - 0.67, x - 0.8)
}

/// The coordinates of a grid's points, the first of which is so many cells from the corner.
fn coordinates(shape: [usize; 2], first: [f64; 2], cell: f64, device: &Device) -> [Array<f64>; 2] {
    let along = |axis: usize| (Array::arange(0.0, shape[axis] as f64, 1.0, device) + first[axis]) * cell;
    [along(0).insert_axis(1), along(1)]
}

/// `-div(permittivity grad u)` by finite differences, with `u = 0` on the walls: the sum over both axes of
/// `D' diag(permittivity) D`, where `D` takes the differences between neighbours.
fn operator(size: usize, cell: f64, device: &Device) -> warpline::Result<SparseMatrix<f64>> {
    let (slope, same) = (Array::full([], 1.0 / cell, device), SparseMatrix::eye(size, device)?);
    let line = SparseMatrix::from_diagonals(&[(-1, -&slope), (0, slope)], [size + 1, size])?;
    let term = |differences: SparseMatrix<f64>, shape, first| {
        let [y, x] = coordinates(shape, first, cell, device);
        let weights = (&y, &x).map(device_fn!(|y: f64, x: f64| permittivity(y, x))).flatten();
        differences.t().matmul_sparse(&SparseMatrix::from_diagonal(&weights)?.matmul_sparse(&differences)?)
    };
    term(line.kron(&same)?, [size + 1, size], [0.5, 1.0])?
        + term(same.kron(&line)?, [size, size + 1], [1.0, 0.5])?
}

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::auto()?;
    let argument = |number, default: &str| std::env::args().nth(number).unwrap_or(default.to_owned());
    let Ok(size @ 2..=8192) = argument(1, if device.is_gpu() { "512" } else { "256" }).parse::<usize>()
    else {
        return Err("usage: poisson [SIZE [PATH.png]], with a size from 2 to 8192".into());
    };
    let cell = 1.0 / (size + 1) as f64;
    let a = operator(size, cell, &device)?;
    let [y, x] = coordinates([size, size], [1.0, 1.0], cell, &device);
    let b = (&y, &x).map(device_fn!(|y: f64, x: f64| charge(y, x))).flatten();
    println!("{a:?}");

    let (solver, jacobi, cholesky) =
        (Iterative::new(&a).tolerance(1e-8), a.jacobi()?, a.incomplete_cholesky()?);
    let solve = |name: &str, solver: Iterative<'_, f64>| -> warpline::Result<Array<f64>> {
        let start = Instant::now();
        let solution = solver.cg(&b)?;
        let (iterations, residual) = (solution.iterations, solution.residual);
        println!(
            "{name}: {iterations} iterations to a residual of {residual:.1e}, in {:.2?}",
            start.elapsed()
        );
        Ok(solution.x.reshape([size, size]))
    };
    let first = solve("Jacobi", solver.clone().preconditioner(&jacobi))?;
    let potential = solve("incomplete Cholesky", solver.preconditioner(&cholesky))?;
    println!("they differ by {:.1e}", ((first - &potential).norm() / potential.norm()).item()?);

    // The root spreads the contours over the weak parts of the field. The ring is drawn lighter.
    let spread = (&potential / potential.abs().max()).abs().sqrt().copysign(&potential);
    let is_ring = (&y, &x).map(device_fn!(|y: f64, x: f64| permittivity(y, x) > 1.0));
    let levels = (spread * 9.0).round() / 18.0 + 0.5 + is_ring.if_else(0.12, 0.0);
    let path = argument(2, "poisson.png");
    levels.picture().range(0.0, 1.0).save(&path)?;
    println!("wrote {path}");
    Ok(())
}
