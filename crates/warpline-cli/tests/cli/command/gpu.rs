//! The command on a real GPU.

use super::{Workspace, cases};

#[test]
#[ignore = "needs a GPU"]
fn all_cases_pass() {
    assert_eq!(cases::run_all("cuda"), 16);
}

#[test]
#[ignore = "needs a GPU"]
fn each_binary_runs_or_is_explained() {
    let workspace = Workspace::new();
    let capability = workspace.run("doctor --json").is(0, &[]).json()["devices"][0]["capability"]
        .as_str()
        .unwrap()
        .replace('.', "");
    cases::run_binary("pairwise_l2.fatbin", "cuda");
    for target in ["75", "90"] {
        let name = format!("pairwise_l2.sm_{target}.cubin");
        if target == capability {
            cases::run_binary(&name, "cuda");
        } else {
            let parts = [format!("is for sm_{target}"), format!("nvcc -arch=sm_{capability}")];
            workspace
                .run(&format!("run {name} --grid 1 --block 1 --device cuda"))
                .is(1, &[&parts[0], &parts[1]]);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_fault_names_the_kernel_and_writes_nothing() {
    let workspace = Workspace::new();
    let done =
        workspace.run("run saxpy.ptx --grid 1 --block 32 --device cuda i32:32 f32:2 u64:0 inout:x.npy:y.npy");
    done.is(1, &["CUDA_ERROR_ILLEGAL_ADDRESS", "saxpy", "restart", "sanitizer"]);
    assert!(!workspace.at("y.npy").exists());
}
