//! What the profiler asks of a driver, and what it tells a tool. Each test runs again in a process that has its mock.

use std::process::Command;

use warpline::prelude::*;
use warpline::profile::{self, Kind};
use warpline::{ErrorKind, Result};
use warpline_mock::{Mock, MockDriver, is_child, rerun_test};

use super::support::{axpy, calls, slices, total};

fn launcher() -> Result<impl FnMut() -> Result<()>> {
    let device = Device::cuda(0)?;
    let (x, mut y) =
        (Array::from_slice(&[1.0; 8], [8], &device)?, Array::from_slice(&[1.0; 8], [8], &device)?);
    Ok(move || axpy(1.0, &x, &mut y).launch(8))
}

/// The launches and the events that the driver got, from the first `axpy` on.
fn stream_of(driver: &MockDriver) -> Vec<String> {
    let brief = |call: warpline_mock::Call| match &*call.name {
        "cuLaunchKernel" => {
            call.detail.split(' ').next().map(|kernel| kernel.replace("warpline_profiler_", ""))
        }
        "cuEventRecord" => Some("event".to_owned()),
        _ => None,
    };
    driver.calls().into_iter().filter_map(brief).skip_while(|call| call != "axpy").collect()
}

#[test]
fn only_a_profiled_launch_has_a_gate_and_events() -> Result<()> {
    if !is_child() {
        let driver = Mock::new().build();
        driver.run_test();
        let stream = stream_of(&driver);
        assert_eq!(stream[..2], ["axpy", "axpy"]);
        assert_eq!(stream[stream.len() - 6..], ["gate", "event", "axpy", "event", "axpy", "axpy"]);
        return Ok(());
    }
    let mut launch = launcher()?;
    launch().and(launch())?;
    let ((), profile) = profile::record(&mut launch)?;
    assert_eq!((profile.activities().len(), profile.activities()[0].stream), (1, Some(0)));
    launch().and(launch())
}

#[test]
fn a_long_profile_reuses_its_events_and_joins_each_kernel_to_its_launch() -> Result<()> {
    if !is_child() {
        let driver = Mock::new().build();
        driver.run_test();
        // The clock's anchors each take a new event, and how many there are depends on the time that passes.
        assert!(driver.count("cuEventRecord") - driver.count("cuEventCreate") > 500);
        return Ok(());
    }
    let mut launch = launcher()?;
    let ((), profile) = profile::record(|| (0..300).try_for_each(|_| launch()))?;
    let slices = slices(&profile.timeline());
    let kernels: Vec<_> = slices.iter().filter(|slice| slice["cat"] == "kernel").collect();
    assert_eq!(kernels.len(), 300);
    for kernel in kernels {
        let from = slices
            .iter()
            .find(|slice| slice["flow_out"] == true && slice["bind_id"] == kernel["bind_id"])
            .unwrap();
        assert!(from["pid"] != kernel["pid"] && from["ts"].as_f64() <= kernel["ts"].as_f64());
    }
    Ok(())
}

#[test]
fn the_drivers_compiler_and_the_disk_cache_are_told_apart() -> Result<()> {
    if !is_child() {
        let (driver, cache) = (Mock::new().build(), tempfile::tempdir().unwrap());
        let run = || {
            rerun_test(|command| {
                command
                    .envs(driver.environment())
                    .env("WARPLINE_CACHE_DIR", cache.path())
                    .env_remove("WARPLINE_CACHE_SIZE")
            })
        };
        assert!(run().contains("[1, 0]") && run().contains("[0, 1]"));
        return Ok(());
    }
    let ((), profile) = profile::record(launcher()?)?;
    eprintln!("{:?}", [Kind::DriverCompilation, Kind::CacheHit].map(|kind| calls(&profile, kind)));
    Ok(())
}

#[test]
fn work_that_cannot_be_timed_still_runs_and_is_owned_up_to() -> Result<()> {
    if !is_child() {
        let driver = Mock::new().fail_to_compile_when("warpline_profiler_gate", "no").build();
        driver.run_test();
        assert_eq!(stream_of(&driver).iter().filter(|call| *call == "axpy").count(), 1);
        return Ok(());
    }
    let ((), profile) = profile::record(launcher()?)?;
    assert!(profile.to_string().contains("1 activity on a GPU is missing: "), "{profile}");
    Ok(())
}

#[test]
fn a_lost_gpu_leaves_the_hosts_part() -> Result<()> {
    if !is_child() {
        Mock::new().fault_in("axpy", 700).build().run_test();
        return Ok(());
    }
    let (mut launch, profiler) = (launcher()?, profile::start());
    launch()?;
    let profile = profiler.stop();
    assert_eq!(total(&profile, Kind::Lowering, "axpy").calls, 1);
    assert!(profile.to_string().contains("is missing: "), "{profile}");
    assert_eq!(launch().unwrap_err().kind(), ErrorKind::DeviceLost);
    assert!(profile::start().stop().totals().is_empty());
    Ok(())
}

#[test]
fn a_tool_gets_ranges_and_line_information_with_no_profile() -> Result<()> {
    if is_child() {
        let (mut launch, _range) = (launcher()?, profile::range("outer"));
        let x = Array::zeros([1], &Device::cpu());
        assert!(axpy(1.0, &x, &mut x.clone()).code()?.ptx("sm_90".parse()?)?.contains(".loc"));
        return launch();
    }
    let (driver, folder) = (Mock::new().build(), tempfile::tempdir().unwrap());
    let (source, tool) = (folder.path().join("tool.rs"), folder.path().join("tool.so"));
    std::fs::write(&source, include_str!("nvtx_tool.rs")).unwrap();
    let mut rustc = Command::new("rustc");
    assert!(
        rustc
            .args(["--edition=2024", "--crate-type=cdylib", "-o"])
            .args([&tool, &source])
            .status()
            .unwrap()
            .success()
    );
    let run =
        |tool| rerun_test(|command| command.envs(driver.environment()).env("NVTX_INJECTION64_PATH", tool));
    let log = run(&tool);
    let inside = log.split_once("push outer\n").unwrap().1;
    assert!(
        inside.contains("push optimise axpy (mock.rs:") && inside.contains("push axpy (mock.rs:"),
        "{log}"
    );
    assert_eq!(log.matches("push ").count(), log.matches("pop\n").count());
    assert_eq!(run(&source).matches("NVTX's ranges are off").count(), 1);
    Ok(())
}
