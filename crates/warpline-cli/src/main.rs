//! The `warpline` command. Each subcommand has a module.
//!
//! `outcome` has the exit statuses, and printing that survives a closed pipe.

mod cache;
mod check;
mod doctor;
mod explain;
mod inspect;
mod outcome;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

const STATUSES: &str = "Exit status: 0 for success; 1 for a fault in the PTX, the run or the installation; \
    2 for wrong usage or an unreadable file.";

/// Checks and runs PTX with or without a GPU, and explains CUDA's errors.
#[derive(Parser)]
#[command(name = "warpline", version, after_help = STATUSES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show what is installed, what works, and what to change
    Doctor(doctor::Doctor),
    /// Find the errors in PTX, with no GPU or toolkit
    Check(check::Check),
    /// List the kernels, parameters and targets of a .ptx, .cubin or .fatbin
    Inspect(inspect::Inspect),
    /// Run a kernel on a GPU, the CPU or the sanitizer, with arrays in .npy files
    Run(run::Run),
    /// Give the cause and the remedy of a CUDA error code, name or pasted log
    Explain(explain::Explain),
    /// Show or empty the cache of compiled kernels
    #[command(subcommand)]
    Cache(cache::Cache),
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Doctor(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Inspect(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Explain(command) => command.run(),
        Command::Cache(command) => command.run(),
    };
    ExitCode::from(outcome.unwrap_or_else(outcome::Failure::report) as u8)
}
