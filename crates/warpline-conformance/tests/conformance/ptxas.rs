//! NVIDIA's assembler takes every kernel of this suite, for old targets and new.
//!
//! Each kernel is assembled for sm_30, which has the most lowering, and for one other target by turns.
//! No assembler makes code for sm_30, so that one is not optimised. With `WARPLINE_TEST_ALL_TARGETS=1`,
//! each is assembled for every target.

#[path = "../../../warpline-ptx/tests/ptx/assembler.rs"]
#[allow(dead_code)]
mod assembler;

use std::process::Command;
use std::sync::Mutex;

use assembler::{Assembler, assemblers};
use warpline_ir::{Verified, verify};
use warpline_ptx::{Options, Requirement, Target, emit};

/// The kernels that the other tests compile, each with its file's name.
fn kernels() -> Vec<(String, Verified)> {
    let folder = tempfile::tempdir().unwrap();
    let mut suite = Command::new(std::env::current_exe().unwrap());
    suite.args(["--skip", "ptxas::", "--skip", "compile_fail::"]);
    let output = suite.env("WARPLINE_DEVICE", "cpu").env("WARPLINE_DUMP", folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));

    let mut paths: Vec<_> = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "ir"));
    paths.sort();
    let read = |path: &std::path::PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy().into_owned();
        let module =
            std::fs::read_to_string(path).unwrap().parse().unwrap_or_else(|error| panic!("{name}: {error}"));
        (name, verify(module).unwrap())
    };
    paths.iter().map(read).collect()
}

fn assemble(assemblers: &[Assembler], module: &Verified, target: Target) -> Result<(), String> {
    // No assembler makes code for the oldest targets, but each checks a module against its own `.target`.
    let device = |assembler: &Assembler| {
        assembler.targets.iter().copied().find(|known| target.runs_on(known.capability()))
    };
    let choices = assemblers.iter().filter_map(|assembler| Some((assembler, device(assembler)?)));
    let (assembler, device) = choices
        .min_by_key(|(assembler, device)| (device.capability(), std::cmp::Reverse(assembler.newest)))
        .ok_or("no assembler knows the target")?;
    let options = Options { target, newest_version: Some(assembler.newest), line_info: false };
    let flags: &[&str] = if target.capability() == (3, 0) { &["--opt-level", "0"] } else { &[] };
    match emit(module, module.kernels().next().unwrap(), &options) {
        Ok(ptx) => assembler.assemble(&ptx.text, device, flags).map(drop),
        // The one feature of the language for which nothing can stand in.
        Err(refusal)
            if refusal.feature.contains("system scope")
                && matches!(refusal.needs, Requirement::Target(_)) =>
        {
            Ok(())
        }
        Err(refusal) => Err(refusal.to_string()),
    }
}

#[test]
#[ignore = "needs ptxas: set WARPLINE_TEST_PTXAS"]
fn every_kernel_assembles() {
    let (assemblers, kernels) = (assemblers(), kernels());
    assert!(kernels.len() > 100, "only {} kernels were saved", kernels.len());
    let targets: Vec<Target> = Target::all().filter(|target| target.capability() <= (12, 0)).collect();
    let wants_all = std::env::var_os("WARPLINE_TEST_ALL_TARGETS").is_some();
    let jobs = kernels.iter().enumerate().flat_map(|(index, kernel)| {
        let chosen = if wants_all {
            targets.clone()
        } else {
            vec![targets[0], targets[1 + index % (targets.len() - 1)]]
        };
        chosen.into_iter().map(move |target| (kernel, target))
    });

    let (jobs, complaints) = (Mutex::new(jobs), Mutex::new(Vec::new()));
    let next_job = || jobs.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(((name, module), target)) = next_job() {
                    let complaint = assemble(&assemblers, module, target).err();
                    complaints
                        .lock()
                        .unwrap()
                        .extend(complaint.map(|text| format!("{name} for {target}: {text}")));
                }
            });
        }
    });
    let complaints = complaints.into_inner().unwrap();
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
    println!("{} kernels were assembled, among {} targets", kernels.len(), targets.len());
}
