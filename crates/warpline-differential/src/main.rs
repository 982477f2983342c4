//! Prints a Markdown table of the math functions' errors on `Device::auto()`, and fails if one is out of bounds.

use std::error::Error;
use std::num::NonZeroU32;
use std::process::ExitCode;
use std::{env, fs};

use warpline::Device;
use warpline_differential::table::{FUNCTIONS, Function};
use warpline_differential::ulp::{Width, Worst};
use warpline_differential::{reference, sweep};

const USAGE: &str = "\
usage: warpline-accuracy [--stride N] [--reference FILE]

  --stride N        try every Nth f32 argument; on a CPU, take an odd N such as 1021
  --reference FILE  true f64 values from scripts/reference_values.py, in place of the few built in";

/// The stride, and the reference values.
fn options() -> Result<(u32, String), String> {
    let (mut stride, mut values) = (NonZeroU32::MIN, reference::RECORDED.to_owned());
    let mut arguments = env::args().skip(1);
    while let Some(option) = arguments.next() {
        match (option.as_str(), arguments.next()) {
            ("--stride", Some(text)) => {
                stride = text.parse().map_err(|error| format!("--stride {text}: {error}"))?
            }
            ("--reference", Some(path)) => {
                values = fs::read_to_string(&path).map_err(|error| format!("cannot read {path}: {error}"))?;
            }
            _ => return Err(USAGE.to_owned()),
        }
    }
    Ok((stride.get(), values))
}

/// Prints a row, and says whether the function keeps to both bounds.
fn print_row(function: &Function, width: Width, worst: &Worst) -> bool {
    let (bound, nvidia, deviation) = (function.bound(width), function.nvidia_bound(width), worst.deviation);
    let show = |x: &f64| if width == Width::Single { format!("{:e}", *x as f32) } else { format!("{x:e}") };
    let shown = if deviation.error == 0.0 { 0 } else { 1 + usize::from(function.is_binary) };
    println!(
        "| `{}` | {} | {:.3} | {} | {bound} | {} | {} |",
        function.name,
        worst.count,
        deviation.error,
        deviation.distance,
        nvidia.map_or("none".to_owned(), |bound| bound.to_string()),
        worst.arguments[..shown].iter().map(show).collect::<Vec<_>>().join(", "),
    );
    deviation.distance <= bound.min(nvidia.unwrap_or(bound)).into()
}

fn print_tables(stride: u32, values: &str) -> Result<(), Box<dyn Error>> {
    let device = Device::auto()?;
    println!("Measured on {}.", device.name());
    let mut failures = Vec::new();
    for (width, name) in [(Width::Single, "f32"), (Width::Double, "f64")] {
        println!("\n| `{name}` | Inputs | Error | Distance | Our bound | NVIDIA's | Worst input |");
        println!("|---|--:|--:|--:|--:|--:|---|");
        for function in FUNCTIONS {
            let worst = if width == Width::Single {
                sweep::sweep(function, stride, &device)?
            } else {
                let cases = reference::recorded(function, values).ok_or_else(|| {
                    format!("the reference values of `{}` are missing or malformed", function.name)
                })?;
                reference::measure(function, width, &cases, &device)?
            };
            if !print_row(function, width, &worst) {
                failures.push(format!("{name} {}", function.name));
            }
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(format!("out of bounds: {}", failures.join(", ")).into()) }
}

fn main() -> ExitCode {
    let (message, status) = match options().map(|(stride, values)| print_tables(stride, &values)) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(error)) => (format!("error: {error}"), 1),
        Err(usage) => (usage, 2),
    };
    eprintln!("{message}");
    ExitCode::from(status)
}
