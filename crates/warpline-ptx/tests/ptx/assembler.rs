//! The `ptxas` programs that `WARPLINE_TEST_PTXAS` lists. The conformance suite includes this file too.

use std::path::{Path, PathBuf};
use std::process::Command;

use warpline_ptx::{Target, Version};

pub struct Assembler {
    pub path: PathBuf,
    pub newest: Version,
    /// The targets that it makes code for, oldest first.
    pub targets: Vec<Target>,
}

fn ask(path: &Path, option: &str) -> String {
    let output =
        Command::new(path).arg(option).output().unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn assemblers() -> Vec<Assembler> {
    let paths =
        std::env::var_os("WARPLINE_TEST_PTXAS").expect("set WARPLINE_TEST_PTXAS to a list of ptxas programs");
    let describe = |path: PathBuf| {
        let (version, help) = (ask(&path, "--version"), ask(&path, "--help"));
        let release =
            version.split("release ").nth(1).and_then(|rest| rest.split(',').next()?.split_once('.'));
        let (major, minor) = release.expect("ptxas names its release");
        let driver = 1000 * major.parse::<i32>().unwrap() + 10 * minor.parse::<i32>().unwrap();
        let newest = Version::newest_for_driver(driver).unwrap();
        let known =
            |target: &Target| help.contains(&format!("'{target}'")) && target.first_version() <= newest;
        Assembler { targets: Target::all().filter(known).collect(), path, newest }
    };
    std::env::split_paths(&paths).map(describe).collect()
}

impl Assembler {
    /// What the assembler says if it succeeds, and its complaints if not.
    pub fn assemble(&self, ptx: &str, device: Target, flags: &[&str]) -> Result<String, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("kernel.ptx"), ptx).unwrap();
        let mut command = Command::new(std::path::absolute(&self.path).unwrap());
        command.current_dir(&folder).args(["kernel.ptx", "--gpu-name", &device.to_string()]).args(flags);
        let output = command.output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr).into_owned();
        let complaints = || log.lines().take(8).collect::<Vec<_>>().join("\n");
        if output.status.success() {
            Ok(log)
        } else {
            Err(format!("{} for {device}: {}", self.path.display(), complaints()))
        }
    }

    pub fn native(&self) -> Target {
        *self.targets.last().unwrap()
    }
}
