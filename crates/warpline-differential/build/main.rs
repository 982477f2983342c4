//! Writes random Rust programs, which the tests run both as plain Rust and on a device.
//!
//! `WARPLINE_TEST_PROGRAM_SEED` is the first program's seed, and `WARPLINE_TEST_PROGRAM_COUNT` is how many
//! there are. A program depends on its own seed alone, so one that fails can be built by itself.

mod expression;
mod function;
mod statement;
mod types;

use std::path::Path;
use std::process::Command;
use std::{env, fs};

fn setting(name: &str, default: u64) -> u64 {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// The `n` of the compiler's version, `1.n`.
fn rust_version() -> u32 {
    let rustc = env::var_os("RUSTC").expect("Cargo sets it");
    let output = Command::new(rustc).arg("--version").output().expect("rustc runs");
    let version = String::from_utf8_lossy(&output.stdout).into_owned();
    version.split('.').nth(1).and_then(|minor| minor.parse().ok()).expect("rustc gives its version")
}

fn main() {
    // Some of the methods under test are newer than the oldest Rust that Warpline supports.
    println!("cargo::rustc-check-cfg=cfg(rust_1_93)");
    if rust_version() >= 93 {
        println!("cargo::rustc-cfg=rust_1_93");
    }

    let first = setting("WARPLINE_TEST_PROGRAM_SEED", 0);
    let seeds = first..first + setting("WARPLINE_TEST_PROGRAM_COUNT", 24);
    let mut text: String = seeds.clone().map(function::program).collect();
    let suites: Vec<_> = seeds.map(|seed| format!("seed_{seed}::suite()")).collect();
    text += &format!("pub fn suites() -> Vec<Suite> {{ vec![{}] }}\n", suites.join(", "));
    let folder = env::var_os("OUT_DIR").expect("Cargo sets it");
    fs::write(Path::new(&folder).join("programs.rs"), text).expect("the build folder is writable");
}
