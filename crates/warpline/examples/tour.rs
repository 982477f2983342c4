//! A tour of Warpline on `Device::auto()`: kernels, arrays, a look at the PTX, and a panic on the device.
//! Each result is checked against plain Rust.

use warpline::Target;
use warpline::prelude::*;

#[kernel]
fn axpy<T: Float>(a: T, x: &[T], y: &mut [T]) {
    let i = grid::index();
    if i < y.len() {
        y[i] += a * x[i];
    }
}

#[derive(Clone, Copy, DeviceType)]
struct Window {
    corner: Complex<f32>,
    step: Complex<f32>,
}

/// How many rounds the point takes to leave the Mandelbrot set, if it does. The host can call it too.
#[device]
fn escape_time(window: Window, row: usize, column: usize) -> Option<u32> {
    let c = window.corner + Complex::new(column as f32 * window.step.re, row as f32 * window.step.im);
    let mut z = c;
    for round in 0..64 {
        if z.norm_sqr() > 4.0 {
            return Some(round);
        }
        z = z * z + c;
    }
    None
}

#[device]
fn shade(time: Option<u32>) -> u8 {
    const SHADES: [u8; 8] = *b" .,:-=+*";
    time.map_or(b'#', |time| SHADES[(time as usize / 2).min(7)])
}

#[kernel]
fn mandelbrot(window: Window, mut picture: ViewMut<u8, 2>) {
    let [row, column] = grid::index_2d();
    if row < picture.dim(0) && column < picture.dim(1) {
        picture[[row, column]] = shade(escape_time(window, row, column));
    }
}

fn kernels(device: &Device) -> warpline::Result<()> {
    let x = Array::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [4], device)?;
    let mut y = Array::ones([4], device);
    axpy(2.0, &x, &mut y).launch(4)?;
    assert_eq!(y.to_vec()?, [3.0, 5.0, 7.0, 9.0]);
    println!("axpy: 2 * {:?} + 1 = {:?}\n", x.to_vec()?, y.to_vec()?);

    let (rows, columns) = (17, 64);
    let window = Window { corner: Complex::new(-2.2, -1.12), step: Complex::new(0.047, 0.14) };
    let mut picture = Array::zeros([rows, columns], device);
    mandelbrot(window, &mut picture).launch([rows, columns])?;
    for (row, line) in picture.to_vec()?.chunks(columns).enumerate() {
        assert!((0..columns).all(|column| line[column] == shade(escape_time(window, row, column))));
        println!("{}", String::from_utf8_lossy(line));
    }
    Ok(())
}

fn arrays(device: &Device) -> warpline::Result<()> {
    // The midpoint rule for a Gaussian over the plane. Its million values are never stored.
    let (n, step) = (1000, 0.01f32);
    let points: Vec<f32> = (0..n).map(|i| (i as f32 + 0.5) * step - 5.0).collect();
    let x = Array::from_slice(&points, [n], device)?;
    let y = x.reshape([n, 1]);
    let integral = (&x * &x + &y * &y).map(device_fn!(|r: f32| (-r).exp() * step * step)).sum();
    let kernels = integral.code()?.kernels().len();
    println!("the integral of exp(-x² - y²), in {kernels} kernel: {}", integral.item()?);
    assert!((integral.item()? - std::f32::consts::PI).abs() < 1e-4);

    // A softmax of each row, written from primitives as in NumPy, reads its input once.
    let scores = x.slice(s![..;10]).reshape([4, INFER]).square().eval()?;
    let weights = (&scores - scores.max_axis(Keep(1))).exp();
    let softmax = &weights / weights.sum_axis(Keep(1));
    println!("\na softmax:\n{}\n{:.3}", softmax.explain()?, softmax.slice(s![.., -3..]));
    assert!(softmax.sum_axis(1).allclose(1.0, 1e-5, 0.0)?);
    Ok(())
}

fn ptx(device: &Device) -> warpline::Result<()> {
    let x = Array::<f32>::ones([1024], device).eval()?;
    let target = device.target().unwrap_or(Target::sm(90));
    println!("the wide accesses and the arithmetic of `&x * 2.0 + 1.0` for {target}:");
    let ptx = (&x * 2.0 + 1.0).code()?.ptx(target)?;
    let lines = ptx.lines().skip_while(|line| !line.contains("ld.global"));
    let shown = lines.filter(|line| line.contains(".v4") || line.contains(".rn.f32"));
    shown.take(10).for_each(|line| println!("{line}"));
    Ok(())
}

fn mistake(device: &Device) -> warpline::Result<()> {
    let (short, mut long) = (Array::<f32>::ones([999], device), Array::ones([1000], device));
    let error = axpy(2.0, &short, &mut long).launch(1000).and_then(|()| device.synchronize());
    println!("{}", error.expect_err("the last thread reads past the end"));
    assert_eq!(short.sum().item()?, 999.0);
    println!("and the device still works");
    Ok(())
}

fn main() -> warpline::Result<()> {
    let device = Device::auto()?;
    println!("Warpline on {device} ({})", device.name());
    println!("\n== Kernels");
    kernels(&device)?;
    println!("\n== Arrays");
    arrays(&device)?;
    println!("\n== PTX");
    ptx(&device)?;
    println!("\n== A mistake");
    mistake(&device)
}
