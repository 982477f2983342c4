//! The command on mock drivers and libraries, and the examples in the manual.

mod manual;

use std::fs;

use warpline_mock::{Mock, MockDriver, MockLibrary};

use super::Workspace;

const SAXPY: &str =
    "run saxpy.ptx --device cuda --grid 2,3 --block 4,5,6 --shared 60000 i32:-1 f32:1 u64:7 u64:8";

fn with(mock: Mock) -> (MockDriver, Workspace) {
    let (driver, mut workspace) = (mock.build(), Workspace::new());
    workspace.set("WARPLINE_CUDA_DRIVER", driver.path());
    (driver, workspace)
}

#[test]
fn a_launch_reaches_the_driver_in_the_order_x_y_z() {
    let (driver, workspace) = with(Mock::new());
    workspace.run(SAXPY).is(0, &[]);
    let launch = driver.calls().into_iter().rfind(|call| call.name == "cuLaunchKernel").unwrap();
    assert_eq!(launch.detail, "_Z5saxpyifPKfPf [2, 3, 1] [4, 5, 6] 60000 [4294967295, 1065353216, 7, 8]");
}

#[test]
fn a_fatbin_falls_back_to_its_ptx() {
    // The mock refuses every real cubin, as an older driver may.
    let line = "run pairwise_l2.fatbin --device cuda --grid 1 --block 1 --kernel none";
    for (mock, loads) in [(Mock::new(), 2), (Mock::new().capability(12, 0), 1)] {
        let (driver, workspace) = with(mock);
        workspace.run(line).is(2, &["has no kernel `none`"]);
        // The first is the kernel that proves the device.
        assert_eq!(driver.calls().iter().filter(|call| call.name == "cuModuleLoadDataEx").count(), 1 + loads);
    }
    with(Mock::new().capability(7, 5))
        .1
        .run(line)
        .is(1, &["no code for sm_75", "cubin for sm_80, PTX 9.0 for sm_80"]);
    with(Mock::new().version(12, 4)).1.run(line).is(1, &["built with CUDA 13.0", "CUDA 12.4", "release 580"]);
    with(Mock::new().version(12, 8).capability(12, 0)).1.run(line).is(1, &["is PTX 9.0", "up to 8.7"]);
}

#[test]
fn a_damaged_binary_never_reaches_the_driver() {
    let (driver, workspace) = with(Mock::new());
    let whole = fs::read(workspace.at("pairwise_l2.sm_90.cubin")).unwrap();
    fs::write(workspace.at("cut.cubin"), &whole[..whole.len() - 1]).unwrap();
    workspace.run("run cut.cubin --device cuda --grid 1 --block 1").is(2, &["cut.cubin is truncated"]);
    assert_eq!(driver.calls(), []);
}

#[test]
fn a_block_too_large_for_its_registers_gets_the_limit() {
    let (_driver, workspace) = with(Mock::new().registers(255));
    fs::write(
        workspace.at("saxpy.ptx"),
        fs::read_to_string(workspace.at("saxpy.ptx")).unwrap().replace(".maxntid 256", ""),
    )
    .unwrap();
    workspace.run(&SAXPY.replace("4,5,6", "512")).is(2, &["256 threads, at 255 registers each"]);
}

#[test]
fn doctor_is_content_without_a_gpu_and_proves_the_cpu() {
    let (_driver, workspace) = with(Mock::new().device_count(0));
    MockLibrary::new("cublas", [12, 4, 5]).stub().build_in(&workspace.at("cuda"));
    let cufft = MockLibrary::new("cufft", [11, 2, 1]).build_in(&workspace.at("cuda/lib64"));
    let report = workspace.run("doctor --json").is(0, &[]).json();
    assert_eq!(
        (report["version"].as_str(), report["healthy"].as_bool()),
        (Some(env!("CARGO_PKG_VERSION")), Some(true))
    );
    assert!(
        report["driver"].is_null()
            && report["devices"].as_array().unwrap().iter().all(|device| device["works"] == true)
    );
    let library = |name: &str| {
        report["libraries"].as_array().unwrap().iter().find(|library| library["name"] == name).unwrap()
    };
    assert_eq!(
        (library("cuFFT")["version"].as_str(), library("cuFFT")["path"].as_str()),
        (Some("11.2.1"), cufft.to_str())
    );
    assert_eq!(library("cuBLAS")["state"], "absent");
    workspace
        .run("doctor")
        .is(0, &["sees no GPU", "it is a stub", "cuFFT      11.2.1    CUDA 12", "sanitizer", "No problems."]);
}

#[test]
fn doctor_fails_on_what_is_there_and_does_not_work() {
    let problems =
        |workspace: &Workspace| workspace.run("doctor --json").is(1, &[]).json()["problems"].to_string();
    // The mock accepts launches and runs none.
    let (_driver, workspace) = with(Mock::new().version(12, 2));
    MockLibrary::new("cublas", [13, 1, 0]).build_in(&workspace.at("cuda"));
    let found = problems(&workspace);
    assert!(
        found.contains("1024 of its 1024 results are wrong")
            && found.contains("the driver supports CUDA 12.2"),
        "{found}"
    );
    assert!(problems(&with(Mock::new().fail("cuInit", 803)).1).contains("different versions"));
    for (name, value, part) in
        [("WARPLINE_DEVICE", "cuda", "sees no GPU"), ("WARPLINE_CACHE_SIZE", "lots", "not a size")]
    {
        let (_driver, mut workspace) = with(Mock::new().device_count(0));
        workspace.set(name, value);
        assert!(problems(&workspace).contains(part));
    }
}

#[test]
fn the_cache_is_measured_and_only_its_own_files_are_removed() {
    let (_driver, workspace) = with(Mock::new());
    workspace.run("cache clear").is(0, &["Removed 0 kernels"]);
    // Zeroing the output compiles a kernel.
    workspace.run(&SAXPY.replace("u64:8", "out:y.npy:f32:4")).is(0, &[]);
    fs::write(workspace.at("cache/notes.txt"), "mine").unwrap();
    workspace.run("cache info").is(0, &[workspace.at("cache").to_str().unwrap(), "1 kernel in", "1.0 GiB"]);
    workspace.run("cache clear").is(0, &["Removed 1 kernel "]);
    assert_eq!(fs::read_dir(workspace.at("cache")).unwrap().count(), 1);
    workspace.run("cache").is(2, &["info", "clear"]);
}
