//! Writes random Rust programs, which the tests run both as plain Rust and on a device.
//!
//! `WARPLINE_TEST_PROGRAM_SEED` is the first program's seed, and `WARPLINE_TEST_PROGRAM_COUNT` is how many
//! there are. A program depends on its own seed alone, so one that fails can be built by itself.

mod expression;
mod function;
mod statement;
mod types;

use std::path::Path;
use std::{env, fs};

fn setting(name: &str, default: u64) -> u64 {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn main() {
    let first = setting("WARPLINE_TEST_PROGRAM_SEED", 0);
    let seeds = first..first + setting("WARPLINE_TEST_PROGRAM_COUNT", 24);
    let mut text: String = seeds.clone().map(function::program).collect();
    let suites: Vec<_> = seeds.map(|seed| format!("seed_{seed}::suite()")).collect();
    text += &format!("pub fn suites() -> Vec<Suite> {{ vec![{}] }}\n", suites.join(", "));
    let folder = env::var_os("OUT_DIR").expect("Cargo sets it");
    fs::write(Path::new(&folder).join("programs.rs"), text).expect("the build folder is writable");
}
