//! A kernel's code, with no GPU.

use warpline_ir::{Op, Scope};
use warpline_lang::atomic;
use warpline_lang::definition::Callee;
use warpline_lang::program::{Input, Program, Settings, TypeHandle};
use warpline_macros::device;
use warpline_mock::{is_child, rerun_test};
use warpline_runtime::ErrorKind::{Internal, Tool, Unsupported};
use warpline_runtime::backend::{Compiled, Options, reflect};
use warpline_runtime::{Code, Target};

use crate::fails;
use crate::kernels::{add, coordinates};
use crate::tensor::Tensor;

fn code_of_add() -> Code {
    add(&mut Tensor::zeros(1, &Options::default().cpu()), 1).code().unwrap()
}

#[test]
fn code_has_the_rank_that_the_kernel_names() {
    let flat = code_of_add();
    assert!(flat.kernels().eq(["add"]) && !flat.ir().contains("thread_index.y"));
    assert!(Target::all().all(|target| flat.ptx(target).unwrap().contains(&format!(".target {target}\n"))));
    let mut table = Tensor::zeros(1, &Options::default().cpu()).strided(&[1, 1], &[1, 1]);
    assert!(coordinates(&mut table).code().unwrap().ir().contains("thread_index.y"));
}

#[test]
fn a_missing_feature_names_its_line_and_both_capabilities() {
    #[device]
    #[allow(dead_code, reason = "only its twin is used")]
    fn count(total: &mut [u32]) {
        atomic::add(&mut total[0], 1);
    }
    let place = format!("reflection.rs:{}:", line!() - 2);
    let inputs = [Input::Slice { element: TypeHandle::of::<u32>(), read_only: false }];
    let mut program =
        Program::of_kernel("count", Settings::default(), Callee::of(count::twin), &inputs).unwrap();
    // Old GPUs have a stand-in for nearly everything, but not for an atomic that the host can see.
    let blocks = program.module.functions.values_mut().flat_map(|function| function.blocks.values_mut());
    for instruction in blocks.flat_map(|block| &mut block.instructions) {
        if let Op::Atomic(_, _, scope) = &mut instruction.op {
            *scope = Scope::System;
        }
    }
    let parts =
        ["`count`", &place, "system scope needs compute capability 6.0", "found: compute capability 5.0"];
    fails(reflect(vec![program]).unwrap().ptx(Target::sm(50)), Unsupported, &parts);
}

#[test]
fn our_compilers_faults_are_called_bugs() {
    let device = Options::default().cpu();
    fails(Compiled::build(&device, || panic!("a slip")), Internal, &["a slip", "a bug in Warpline"]);

    let mut program = Program::build("invalid", Settings::default(), |_| Ok(())).unwrap();
    assert!(reflect(vec![program.clone(); 2]).unwrap().kernels().eq(["invalid"; 2]));
    program.module.functions.values_mut().for_each(|function| function.results.push(warpline_ir::Type::I32));
    let text = fails(reflect(vec![program]), Internal, &["invalid IR", "saved:"]).to_string();
    std::fs::remove_file(text.lines().find_map(|line| line.strip_prefix("  saved: ")).unwrap()).unwrap();
}

#[test]
fn machine_code_says_which_tool_is_missing() {
    if is_child() {
        fails(code_of_add().sass(Target::sm(90)), Tool, &["nvdisasm was not found"]);
    } else {
        rerun_test(|command| command.env("WARPLINE_CUDA_PATH", "/no/such/toolkit"));
    }
}

#[cfg(unix)]
mod ptxas {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    /// The disassembler here is a stand-in that prints the start of the file that it is given.
    #[test]
    #[ignore = "needs ptxas: set WARPLINE_TEST_PTXAS"]
    fn machine_code_comes_from_ptxas_without_a_gpu() {
        if is_child() {
            assert_eq!(code_of_add().sass(Target::sm(75)).unwrap(), "\x7fELF");
            return;
        }
        for ptxas in
            std::env::split_paths(&std::env::var_os("WARPLINE_TEST_PTXAS").expect("set WARPLINE_TEST_PTXAS"))
        {
            let toolkit = tempfile::tempdir().unwrap();
            let disassembler = toolkit.path().join("nvdisasm");
            symlink(std::path::absolute(ptxas).unwrap(), toolkit.path().join("ptxas")).unwrap();
            std::fs::write(&disassembler, "#!/bin/sh\nhead -c 4 \"$3\"\n").unwrap();
            std::fs::set_permissions(&disassembler, PermissionsExt::from_mode(0o755)).unwrap();
            rerun_test(|command| command.env("WARPLINE_CUDA_PATH", toolkit.path()));
        }
    }
}
