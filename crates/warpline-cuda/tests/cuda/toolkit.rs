//! Finding the toolkit's programs and files, and disassembling.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use warpline_cuda::{disassemble, find_tool, find_toolkit_file};
use warpline_mock::{is_child, rerun_test};

fn script(path: PathBuf, body: &str) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

/// What the calling test prints in a child that has only these variables.
fn with_only(variables: &[(&str, &Path)]) -> String {
    rerun_test(|command| {
        for name in
            "WARPLINE_CUDA_PATH PATH CUDA_HOME CUDA_PATH CONDA_PREFIX VIRTUAL_ENV PYTHONPATH HOME".split(' ')
        {
            command.env_remove(name);
        }
        command.envs(variables.iter().copied())
    })
}

#[test]
fn a_tool_is_found_in_each_kind_of_place() {
    if is_child() {
        return eprint!(
            "{}",
            find_tool("nvexample").map_or_else(|error| error.to_string(), |path| path.display().to_string())
        );
    }
    let root = tempfile::tempdir().unwrap();
    let at = |path: &str| root.path().join(path);
    let in_toolkit = script(at("toolkit/bin/nvexample"), "");
    script(at("venv/lib/python3.9/site-packages/nvidia/cu13/bin/nvexample"), "");
    let in_wheel = script(at("venv/lib/python3.12/site-packages/nvidia/cu13/bin/nvexample"), "");
    fs::write(at("nvexample"), "not a program").unwrap();
    for (variable, value, expected) in [
        ("WARPLINE_CUDA_PATH", "toolkit", &in_toolkit),
        ("WARPLINE_CUDA_PATH", "toolkit/bin", &in_toolkit),
        ("PATH", "toolkit/bin", &in_toolkit),
        ("CUDA_HOME", "toolkit", &in_toolkit),
        ("CUDA_PATH", "toolkit", &in_toolkit),
        ("CONDA_PREFIX", "toolkit", &in_toolkit),
        ("CONDA_PREFIX", "venv", &in_wheel),
        ("VIRTUAL_ENV", "venv", &in_wheel),
        ("PATH", "venv/bin", &in_wheel),
        ("PYTHONPATH", "venv/lib/python3.12/site-packages", &in_wheel),
    ] {
        assert_eq!(Path::new(&with_only(&[(variable, &at(value))])), expected, "{variable}");
    }
    let unset = with_only(&[("CUDA_HOME", root.path())]);
    let set = with_only(&[("WARPLINE_CUDA_PATH", root.path()), ("CUDA_HOME", &at("toolkit"))]);
    let tried = |error: &str| {
        assert!(error.starts_with("nvexample was not found"), "{error}");
        let line = error.lines().find_map(|line| line.strip_prefix("  tried: ")).unwrap();
        line.replace(root.path().to_str().unwrap(), "/empty")
    };
    assert_eq!(tried(&set), "WARPLINE_CUDA_PATH (/empty)");
    assert_eq!(
        tried(&unset),
        "PATH, CUDA_HOME (/empty), CUDA_PATH (not set), /usr/local/cuda*, /opt/cuda, /usr/lib/cuda, \
         CONDA_PREFIX (not set), Python's site-packages/nvidia/*"
    );
}

#[test]
fn a_file_is_found_beside_the_tools_on_the_path() {
    if is_child() {
        return eprint!("{}", find_toolkit_file("libexample.a").unwrap().display());
    }
    let root = tempfile::tempdir().unwrap();
    let file = script(root.path().join("lib64/libexample.a"), "");
    assert_eq!(Path::new(&with_only(&[("PATH", &root.path().join("bin"))])), file);
}

#[test]
fn the_disassembler_gets_the_cubin_and_leaves_no_file() {
    if is_child() {
        return eprint!("{}", disassemble(b"machine code\n").unwrap_or_else(|error| error.to_string()));
    }
    let (tools, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let run = |body| {
        script(tools.path().join("nvdisasm"), body);
        with_only(&[("WARPLINE_CUDA_PATH", tools.path()), ("TMPDIR", scratch.path())])
    };
    assert_eq!(run(r#"for file; do :; done; read line < "$file"; echo "read $line""#), "read machine code\n");
    assert!(
        run("echo 'no such architecture' >&2; exit 3").contains("why: no such architecture (exit status: 3)")
    );
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
}

/// The tests' kernels, assembled by each `ptxas`.
fn cubins() -> Vec<Vec<u8>> {
    let programs = std::env::var_os("WARPLINE_TEST_PTXAS").expect("set WARPLINE_TEST_PTXAS");
    let folder = tempfile::tempdir().unwrap();
    let (ptx, cubin) = (folder.path().join("kernels.ptx"), folder.path().join("kernels.cubin"));
    fs::write(&ptx, crate::KERNELS).unwrap();
    let assemble = |program| {
        assert!(
            Command::new(program)
                .args(["-arch=sm_80", "-o"])
                .args([&cubin, &ptx])
                .status()
                .unwrap()
                .success()
        );
        fs::read(&cubin).unwrap()
    };
    std::env::split_paths(&programs).map(assemble).collect()
}

mod ptxas {
    #[test]
    #[ignore = "needs ptxas: set WARPLINE_TEST_PTXAS"]
    fn the_test_kernels_assemble() {
        assert!(super::cubins().iter().all(|cubin| cubin.starts_with(b"\x7fELF")));
    }
}

mod nvdisasm {
    use warpline_cuda::{ErrorKind, disassemble};

    #[test]
    #[ignore = "needs ptxas and nvdisasm: set WARPLINE_TEST_PTXAS and WARPLINE_CUDA_PATH"]
    fn real_cubins_disassemble() {
        for cubin in super::cubins() {
            let sass = disassemble(&cubin).unwrap();
            assert!(sass.contains("through_shared:") && sass.contains("EXIT"), "{sass}");
        }
        assert_eq!(disassemble(b"not a cubin").unwrap_err().kind(), ErrorKind::Tool);
    }
}
