//! PTX from nvcc, Triton and Numba, against the outputs that an H100 gave, and five planted faults.

use std::fs;
use std::path::Path;

use serde_json::Value;
use warpline::f16;

use super::{Workspace, split_npy};

/// Compares two `.npy` files: exactly, but for floats, which may differ by a relative or absolute tolerance.
#[track_caller]
fn compare(found: &Path, expected: &Path, tolerance: f64) {
    let files = [found, expected].map(|path| fs::read(path).unwrap());
    let ((header, found), (wanted_header, wanted)) = (split_npy(&files[0]), split_npy(&files[1]));
    assert_eq!((header, found.len()), (wanted_header, wanted.len()));
    let Some(size) = [2, 4, 8].into_iter().find(|size| header.contains(&format!("'<f{size}'"))) else {
        return assert_eq!(found, wanted, "{}", expected.display());
    };
    let value = |bytes: &[u8]| match size {
        2 => f16::from_le_bytes(bytes.try_into().unwrap()).to_f64(),
        4 => f32::from_le_bytes(bytes.try_into().unwrap()).into(),
        _ => f64::from_le_bytes(bytes.try_into().unwrap()),
    };
    for (index, (found, wanted)) in
        found.chunks(size).map(value).zip(wanted.chunks(size).map(value)).enumerate()
    {
        let is_close = wanted.is_finite() && (found - wanted).abs() <= tolerance * wanted.abs().max(1.0);
        assert!(
            found == wanted || is_close || (found.is_nan() && wanted.is_nan()),
            "{}[{index}]: {found}, not {wanted}",
            expected.display()
        );
    }
}

/// Runs a case with this code in place of its own, and says whether it applies to the device.
fn run(case: &Path, code: &Path, device: &str) -> bool {
    let spec: Value = fs::read_to_string(case.join("case.json")).unwrap().parse().unwrap();
    if spec["fault"].is_string() && device != "sanitizer" {
        return false;
    }
    let list = |key: &str, separator| {
        let items = spec[key]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item.as_str().map_or_else(|| item.to_string(), str::to_owned));
        items.collect::<Vec<_>>().join(separator)
    };
    let (grid, block, arguments, workspace) =
        (list("grid", ","), list("block", ","), list("args", " "), Workspace::copy_of(case));
    let (kernel, shared) = (&spec["kernel"], &spec["shared"]);
    let size = format!("--grid {grid} --block {block} --shared {shared}");
    let done = workspace.run(&format!("run {code:?} --kernel {kernel} --device {device} {size} {arguments}"));
    if let Some(fault) = spec["fault"].as_str() {
        done.is(1, &[fault, "kernel.ptx:", ".cu:"]);
        assert!(
            workspace.names().iter().all(|path| !path
                .file_name()
                .unwrap()
                .to_string_lossy()
                .starts_with("out"))
        );
        return true;
    }
    assert_eq!(done.is(0, &[]).stderr, "", "{}", case.display());
    let numbers = (0..8).filter(|number| case.join(format!("expected{number}.npy")).exists());
    let compared = numbers.map(|number| {
        let (found, expected) =
            (workspace.at(&format!("out{number}.npy")), case.join(format!("expected{number}.npy")));
        compare(&found, &expected, spec["tolerance"].as_f64().unwrap());
    });
    compared.count() > 0
}

/// Runs every case that applies to a device, and counts them.
pub fn run_all(device: &str) -> usize {
    let folders = fs::read_dir("tests/cases").unwrap().map(|entry| entry.unwrap().path());
    folders
        .filter(|case| case.join("case.json").exists() && run(case, Path::new("kernel.ptx"), device))
        .count()
}

/// Runs one of the binaries of the case `pairwise_l2`.
pub fn run_binary(name: &str, device: &str) {
    assert!(run(
        Path::new("tests/cases/pairwise_l2"),
        &Path::new("tests/files").join(name).canonicalize().unwrap(),
        device
    ));
}

#[test]
fn all_pass_on_the_cpu() {
    assert_eq!(run_all("cpu"), 16);
    run_binary("pairwise_l2.fatbin", "cpu");
}

#[test]
fn all_pass_or_are_caught_on_the_sanitizer() {
    assert_eq!(run_all("sanitizer"), 21);
}
