//! NVIDIA's assembler judges the emitted text.

use std::sync::atomic::{AtomicUsize, Ordering};

use warpline_binary::Cubin;
use warpline_ir::{Module, verify};
use warpline_ptx::{Options, Target, Version, emit};

use crate::assembler::{Assembler, assemblers};
use crate::cases::{self, Case, KERNEL, options};
use crate::snapshots;

/// Assembles every case for each job, on all cores, and fails with every complaint.
///
/// Where an assembler's jobs give a run of texts that differ only in their headers, the first and the
/// last stand for those between, unless `WARPLINE_TEST_ALL_TARGETS` is set.
fn assemble_all(jobs: &[(&Assembler, Options, Target)], flags: &[&str]) {
    assert!(!jobs.is_empty());
    let mut jobs = jobs.to_vec();
    jobs.sort_by_key(|(assembler, ..)| &assembler.path);
    let wants_all = std::env::var_os("WARPLINE_TEST_ALL_TARGETS").is_some();
    let complain = |case: &Case| {
        let mut texts = Vec::new();
        for &(assembler, options, device) in &jobs {
            let ptx = emit(&case.module, KERNEL, &options);
            assert_eq!(ptx.is_ok(), case.first_target.runs_on(options.target.capability()), "{}", case.name);
            texts.extend(ptx.map(|ptx| (assembler, options, device, ptx.text)));
        }
        let mut complaints = Vec::new();
        for run in texts.chunk_by(|a, b| !wants_all && a.0.path == b.0.path && body(&a.3) == body(&b.3)) {
            for (assembler, options, device, text) in run.iter().step_by((run.len() - 1).max(1)) {
                let complaint = assembler.assemble(text, *device, flags).err();
                complaints.extend(complaint.map(|text| format!("{}, {options:?}, {text}", case.name)));
            }
        }
        complaints
    };
    let (cases, next) = (cases::all(), AtomicUsize::new(0));
    let complaints: Vec<String> = std::thread::scope(|scope| {
        let work = || -> Vec<_> {
            std::iter::from_fn(|| cases.get(next.fetch_add(1, Ordering::Relaxed)))
                .flat_map(complain)
                .collect()
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

/// What follows a module's version and target.
fn body(ptx: &str) -> &str {
    ptx.split_once(".address_size").expect("a module has a header").1
}

/// The module's version is the lowest that serves, so each feature's row is checked against it too.
#[test]
#[ignore = "needs ptxas: set WARPLINE_TEST_PTXAS"]
fn every_case_assembles_for_every_target() {
    let assemblers = assemblers();
    let mut jobs = Vec::new();
    for target in Target::all() {
        // An assembler checks a module against the module's own target, even one that it has dropped.
        let oldest_device = |assembler: &Assembler| {
            let device = assembler.targets.iter().find(|device| target.runs_on(device.capability()));
            device.copied().filter(|_| target.first_version() <= assembler.newest)
        };
        let able = assemblers.iter().filter_map(|assembler| Some((assembler, oldest_device(assembler)?)));
        // The newest assembler that has the target judges it, and each also judges its first and last.
        let best = able
            .clone()
            .max_by_key(|&(assembler, device)| (std::cmp::Reverse(device.capability()), assembler.newest));
        for (assembler, device) in able {
            let is_best = best.is_some_and(|(best, _)| best.path == assembler.path);
            if is_best || [assembler.targets[0], assembler.native()].contains(&target) {
                let options = Options { target, newest_version: Some(assembler.newest), line_info: true };
                jobs.push((assembler, options, device));
            }
        }
    }
    assemble_all(&jobs, &["--opt-level", "0"]);
}

/// As a new GPU's driver would compile them, with old targets forced and with old drivers' versions.
#[test]
#[ignore = "needs ptxas: set WARPLINE_TEST_PTXAS"]
fn every_case_assembles_at_the_oldest_version() {
    let assemblers = assemblers();
    let assembler = assemblers.iter().max_by_key(|assembler| assembler.newest).unwrap();
    let oldest = ["sm_30", "sm_60", "sm_70", "sm_75", "sm_80"].map(|target| {
        let options = options(target);
        let newest_version = Some(options.target.first_version().max(Version::OLDEST));
        (assembler, Options { newest_version, ..options }, assembler.native())
    });
    assemble_all(&oldest, &[]);
}

#[test]
#[ignore = "needs ptxas: set WARPLINE_TEST_PTXAS"]
fn awkward_names_paths_and_bounds_assemble() {
    let names =
        ["", "_", "7up", "é", "add", "A7", "WARP_SZ", "function_name", "inlined_at", "a$f1", "<T as U>::f"];
    for assembler in assemblers() {
        let options =
            Options { target: assembler.native(), newest_version: Some(assembler.newest), line_info: true };
        for name in names {
            let text = format!(
                "kernel function0 {name:?}() max_threads 128 min_blocks 2 max_registers 40 {{\nreturn\n}}"
            );
            let module = verify(text.parse::<Module>().unwrap()).unwrap();
            assembler.assemble(&emit(&module, KERNEL, &options).unwrap().text, options.target, &[]).unwrap();
        }
        let located = emit(&snapshots::located(), KERNEL, &options).unwrap();
        assembler.assemble(&located.text, options.target, &["--generate-line-info"]).unwrap();
    }
}

#[test]
#[ignore = "needs ptxas: set WARPLINE_TEST_PTXAS"]
fn every_target_and_variant_is_known_from_its_first_version() {
    let module = verify("kernel function0 \"empty\"() {\nreturn\n}".parse::<Module>().unwrap()).unwrap();
    for assembler in assemblers() {
        let names = assembler
            .targets
            .iter()
            .flat_map(|plain| ["", "a", "f"].map(|suffix| format!("{plain}{suffix}")));
        let targets = names.filter_map(|name| name.parse::<Target>().ok());
        for target in targets.filter(|target| target.first_version() <= assembler.newest) {
            let ptx = emit(&module, KERNEL, &options(&target.to_string())).unwrap();
            assembler.assemble(&ptx.text, target, &[]).unwrap();
        }
    }
}

#[test]
#[ignore = "needs ptxas: set WARPLINE_TEST_PTXAS"]
fn both_stack_bounds_cover_the_real_frames() {
    // Many values live across the call force both saved registers and spills.
    let loads: String = (0..300).map(|n| format!("v{n}: f64 = load.global.volatile p\n")).collect();
    // A division calls a subroutine, which takes registers of its own, and is slow to assemble.
    let op = |n| if n % 30 == 1 { "div_float" } else { "mul" };
    let stores: String = (0..300)
        .map(|n| format!("q{n}: f64 = {} v{n}, v0\nstore.global.volatile p, q{n}\n", op(n)))
        .collect();
    let heavy = format!(
        "kernel function0 \"heavy\"(p: i64) {{\ncall function1, p\nreturn\n}}
        function1 \"again\"(p: i64) {{\n{loads}more: bool = less_float v0, v1\nbranch more, deeper, done
        deeper:\ncall function1, p\njump done\ndone:\n{stores}return\n}}"
    );
    for module in [cases::recursion().module, verify(heavy.parse::<Module>().unwrap()).unwrap()] {
        for assembler in assemblers() {
            let options = Options { target: assembler.native(), newest_version: None, line_info: false };
            let ptx = emit(&module, KERNEL, &options).unwrap();
            let recursion = ptx.recursion.unwrap();
            // The driver's linker compiles each function apart, and its loader all of them together.
            for apart in [true, false] {
                let folder = tempfile::tempdir().unwrap();
                let path = folder.path().join("kernel.cubin");
                let flags = ["--verbose", "--output-file", path.to_str().unwrap(), "--compile-only"];
                let log =
                    assembler.assemble(&ptx.text, options.target, &flags[..3 + usize::from(apart)]).unwrap();
                let mut logged = frames_in(&log);
                let needed = recursion.stack_bytes(10, &logged);
                let largest = logged.iter().map(|frame| u64::from(frame.1)).max().unwrap();
                assert!(
                    largest > 0 && needed >= 11 * largest && needed <= recursion.most_stack_bytes(10),
                    "{recursion:?}\n{log}"
                );

                let mut recorded = Cubin::read(&std::fs::read(path).unwrap()).unwrap().frames;
                logged.sort();
                if let Some(frames) = &mut recorded {
                    // The log leaves out the assembler's own subroutines.
                    frames.retain(|(name, _)| !name.starts_with("__cuda"));
                    frames.sort();
                }
                assert_eq!(recorded, apart.then_some(logged), "{log}");
            }
        }
    }
}

/// The name and the frame of each function in a verbose log.
fn frames_in(log: &str) -> Vec<(String, u32)> {
    let frame = |part: &str| {
        let (name, rest) = part.split_once('\n')?;
        Some((name.to_owned(), rest.split_once(" bytes stack frame")?.0.rsplit(' ').next()?.parse().ok()?))
    };
    log.split("Function properties for ").skip(1).map(|part| frame(part).unwrap()).collect()
}
