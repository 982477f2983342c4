//! `warpline doctor`

use serde_json::{Value, json};
use warpline::doctor::{Driver, Library, Proof, Report};

use crate::outcome::{Outcome, Status, say};

#[derive(clap::Args)]
pub struct Doctor {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn run(self) -> Outcome {
        let report = Report::gather();
        if self.json { say(format_args!("{:#}", to_json(&report))) } else { say(&report) }?;
        Ok(if report.is_healthy() { Status::Success } else { Status::Fault })
    }
}

fn to_json(report: &Report) -> Value {
    let dotted = |(major, minor): (u32, u32)| format!("{major}.{minor}");
    let driver = |driver: &Driver| {
        json!({
            "path": driver.path.display().to_string(),
            "release": driver.release,
            "cuda_version": dotted(driver.cuda_version),
            "ptx_version": dotted(driver.ptx_version),
        })
    };
    let device = |proof: &Proof| {
        json!({
            "device": proof.device,
            "name": proof.name,
            "capability": proof.capability.map(dotted),
            "memory_bytes": proof.memory_bytes,
            "works": proof.result.is_ok(),
            "seconds": proof.result.as_ref().ok().map(|time| time.as_secs_f64()),
            "error": proof.result.as_ref().err().map(ToString::to_string),
        })
    };
    let library = |library: &Library| {
        json!({
            "name": library.name,
            "state": if library.path.is_ok() { "loaded" } else if library.is_absent() { "absent" } else { "unusable" },
            "version": library.version,
            "cuda_major": library.cuda_major,
            "path": library.path.as_ref().ok().map(|path| path.display().to_string()),
            "error": library.path.as_ref().err().map(ToString::to_string),
        })
    };
    json!({
        "version": report.version,
        "healthy": report.is_healthy(),
        "driver": report.driver.as_ref().map(driver),
        "devices": Value::from_iter(report.devices.iter().map(device)),
        "libraries": Value::from_iter(report.libraries.iter().map(library)),
        "environment": Value::from_iter(report.environment.iter().cloned()),
        "notes": report.notes,
        "problems": Value::from_iter(report.problems.iter().map(ToString::to_string)),
    })
}
