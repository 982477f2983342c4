//! `ptxas` as the oracle: on mutated files, `check` refuses what it refuses and nothing that it accepts.
//!
//! `WARPLINE_TEST_MUTANTS` sets the number of files in each class, `WARPLINE_TEST_SEED` the seed, and
//! `WARPLINE_TEST_CORPUS` a folder of further valid PTX to mutate.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use rand::prelude::*;
use warpline_ptx_syntax::{Source, check};

use crate::mutate::{CLASSES, mutate};
use crate::{samples, setting};

struct Oracle {
    /// Each program with the GPUs and PTX versions that it knows, newest first.
    assemblers: Vec<(PathBuf, Vec<String>, Vec<String>)>,
    folder: tempfile::TempDir,
}

impl Oracle {
    fn new() -> Self {
        let paths = std::env::var_os("WARPLINE_TEST_PTXAS")
            .expect("set WARPLINE_TEST_PTXAS to a list of ptxas programs");
        let ask = |path: &Path, option| {
            String::from_utf8(Command::new(path).arg(option).output().unwrap().stdout).unwrap()
        };
        let assemblers = std::env::split_paths(&paths).map(|path| {
            let gpus = ask(&path, "--help")
                .split('\'')
                .filter(|word| word.starts_with("sm_"))
                .map(str::to_owned)
                .collect();
            let versions = ask(&path, "--list-version").split_whitespace().map(str::to_owned).collect();
            (path, gpus, versions)
        });
        let mut assemblers: Vec<(_, _, Vec<_>)> = assemblers.collect();
        assemblers.sort_by_key(|(_, _, versions)| std::cmp::Reverse(versions.len()));
        Self { assemblers, folder: tempfile::tempdir().unwrap() }
    }

    /// The newest program's complaint, unless one of them accepts the module for its own target.
    fn refusal(&self, text: &str) -> Option<String> {
        let file = self.folder.path().join("mutant.ptx");
        std::fs::write(&file, text).unwrap();
        let after = |directive| {
            text.split_once(directive)
                .and_then(|(_, rest)| rest.split([' ', ',', '\n']).find(|word| !word.is_empty()))
        };
        let (version, target) = (after(".version").unwrap_or(""), after(".target").unwrap_or(""));
        let mut complaint = None;
        for (path, gpus, versions) in &self.assemblers {
            if complaint.is_none() || versions.iter().any(|known| known == version) {
                let gpu = if gpus.iter().any(|gpu| gpu == target) { target } else { "sm_89" };
                let mut command = Command::new(path);
                command
                    .args(["--compile-only", "-O0", "-arch", gpu, "-o"])
                    .arg(file.with_extension("o"))
                    .arg(&file);
                let log = file.with_extension("log");
                if succeeds(command.stderr(File::create(&log).unwrap())) {
                    return None;
                }
                let said = String::from_utf8_lossy(&std::fs::read(&log).unwrap()).into_owned();
                let first =
                    said.lines().find(|line| !line.contains("warning")).unwrap_or("it crashed or hung");
                complaint
                    .get_or_insert(first.split_once("mutant.ptx").map_or(first, |(_, rest)| rest).to_owned());
            }
        }
        complaint
    }
}

/// Some mutants make `ptxas` loop for ever.
fn succeeds(command: &mut Command) -> bool {
    let (mut child, start) = (command.spawn().unwrap(), Instant::now());
    while start.elapsed() < Duration::from_secs(40) {
        match child.try_wait().unwrap() {
            Some(status) => return status.success(),
            None => std::thread::sleep(Duration::from_millis(3)),
        }
    }
    child.kill().and_then(|()| child.wait()).unwrap().success()
}

/// A file of `instructions/` with only a few of them, so that no other hides what a new target does to one.
fn excerpt(text: &str, random: &mut SmallRng) -> String {
    let (head, rest) = text.split_once("START:").unwrap();
    let (instructions, tail) = rest.rsplit_once("\nDONE:").unwrap();
    let count = random.random_range(1..4);
    let chosen = instructions.split_inclusive(';').choose_multiple(random, count).concat();
    let head = if chosen.contains("%q") { head } else { &head.replace("    .reg .b128 %q<8>;\n", "") };
    format!("{head}START:{chosen}\nDONE:{tail}")
}

#[test]
#[ignore = "needs ptxas: set WARPLINE_TEST_PTXAS"]
fn the_samples_are_what_their_folders_say() {
    let oracle = Oracle::new();
    for (path, text) in samples::own("valid").into_iter().chain(samples::own("instructions")) {
        assert_eq!(oracle.refusal(&text), None, "{}", path.display());
    }
    for (path, text) in samples::own("invalid") {
        assert!(oracle.refusal(&text).is_some(), "{}", path.display());
    }
}

#[test]
#[ignore = "needs ptxas: set WARPLINE_TEST_PTXAS"]
fn mutants_are_refused_as_ptxas_refuses_them() {
    let oracle = Oracle::new();
    let (instructions, mut modules) = (samples::own("instructions"), samples::own("valid"));
    modules.extend(
        std::env::var_os("WARPLINE_TEST_CORPUS")
            .into_iter()
            .flat_map(|folder| samples::read(Path::new(&folder))),
    );
    let mut random = SmallRng::seed_from_u64(setting("WARPLINE_TEST_SEED", 1));
    let mut passes = true;
    for class in CLASSES {
        let (mut accepted, mut wrongly_refused, mut refused, mut found, mut unknown) = (0, 0, 0, 0, 0);
        while accepted + refused < setting("WARPLINE_TEST_MUTANTS", 60) {
            let (path, original) = if random.random_bool(0.4) {
                let (path, text) =
                    instructions.choose_weighted(&mut random, |(_, text)| text.lines().count()).unwrap();
                (path, excerpt(text, &mut random))
            } else {
                modules.choose(&mut random).map(|(path, text)| (path, text.clone())).unwrap()
            };
            let Some((mutant, change)) = mutate(&original, class, &mut random) else { continue };
            let source = Source::decode("mutant.ptx", mutant.as_bytes());
            let findings = source.as_ref().map(|source| check(source, None).findings).unwrap_or_default();
            let error =
                findings.iter().find(|finding| finding.is_error()).map(|finding| finding.message.clone());
            let error = error.or(source.err().map(|error| error.to_string()));
            let refusal = oracle.refusal(&mutant);
            *(if refusal.is_some() { &mut refused } else { &mut accepted }) += 1;
            match (refusal, error) {
                (None, None) => {}
                (Some(_), Some(_)) => found += 1,
                (Some(_), None)
                    if findings.iter().any(|finding| finding.message.contains("is not an instruction")) =>
                {
                    unknown += 1
                }
                (Some(refusal), None) => println!("missed in {}: {change}\n    {refusal}", path.display()),
                (None, Some(error)) => {
                    wrongly_refused += 1;
                    let code: Vec<_> = findings
                        .iter()
                        .map(|finding| &mutant[finding.primary.span.range()])
                        .take(2)
                        .collect();
                    println!("wrongly refused in {}: {change}\n    {error} at {code:?}", path.display());
                }
            }
        }
        println!(
            "{class:?}: ptxas refuses {refused}, check {found} of them and warns of an unknown opcode in {unknown}; \
             ptxas accepts {accepted}, check refuses {wrongly_refused} of them"
        );
        passes &= refused > 0 && (found + unknown) * 100 >= refused * 98 && wrongly_refused == 0;
    }
    assert!(passes, "check must find 98% of each class, and refuse nothing that ptxas accepts");
}
