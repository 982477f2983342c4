//! Profiles that nest, overlap, fail, run long or span threads.

use std::time::Duration;

use warpline::prelude::*;
use warpline::profile::{self, Kind};
use warpline::{ErrorKind, Result, Stream};

use super::support::{alone, axpy, calls, ones, slices, total};

fn launch(times: usize, device: &Device) -> Result<()> {
    let (x, mut y) = (Array::from_slice(&[1.0; 8], [8], device)?, Array::from_slice(&[1.0; 8], [8], device)?);
    (0..times).try_for_each(|_| axpy(1.0, &x, &mut y).launch(8))
}

#[test]
fn each_profile_has_what_happened_while_it_was_open() -> Result<()> {
    let (device, _turn) = alone();
    launch(1, &device)?;
    let first = profile::start();
    launch(2, &device)?;
    let second = profile::start();
    let ((), nested) = profile::record(|| launch(4, &device))?;
    let first = first.stop();
    launch(8, &device)?;
    assert_eq!([first, nested, second.stop()].map(|profile| calls(&profile, Kind::Kernel)), [6, 4, 12]);
    Ok(())
}

#[test]
fn all_threads_streams_and_devices_are_seen() -> Result<()> {
    let (device, _turn) = alone();
    let (stream, other) =
        (Stream::new(&device)?, if device.is_sanitizer() { Device::cpu() } else { Device::sanitizer() });
    let ((), profile) = profile::record(|| {
        std::thread::scope(|scope| {
            let worker = std::thread::Builder::new().name("worker".into());
            let worker = worker.spawn_scoped(scope, || stream.scope(|| launch(100, &device))).unwrap();
            launch(100, &device).and(launch(5, &other)).and(worker.join().unwrap())
        })
    })?;
    let mut counts = std::collections::HashMap::<_, u32>::new();
    for kernel in profile.activities().iter().filter(|activity| activity.kind == Kind::Kernel) {
        assert_eq!(kernel.stream.is_some(), kernel.device.as_ref().unwrap().is_gpu());
        assert!(kernel.start + kernel.duration <= profile.duration());
        *counts.entry((kernel.thread, kernel.stream, kernel.device == Some(other.clone()))).or_default() += 1;
    }
    let mut counts: Vec<_> = counts.into_values().collect();
    counts.sort_unstable();
    assert_eq!(counts, [5, 100, 100]);
    assert!(profile.timeline().contains(r#""name":"worker""#));
    assert_eq!(slices(&profile.timeline()).iter().filter(|slice| slice["cat"] == "kernel").count(), 205);
    Ok(())
}

#[test]
fn failures_pass_through_and_leave_the_profiler_working() -> Result<()> {
    let (device, _turn) = alone();
    let (short, mut y) = (ones([4], &device), ones([8], &device));
    let profiler = profile::start();
    let launched = axpy(1.0, &short, &mut y).launch(8);
    assert_eq!(total(&profiler.stop(), Kind::Kernel, "axpy").calls, 1);
    assert_eq!(launched.and_then(|()| device.synchronize()).unwrap_err().kind(), ErrorKind::Panic);

    assert_eq!(profile::record(|| short.item()).unwrap_err().kind(), ErrorKind::Shape);
    let panics = || {
        profile::record::<()>(|| {
            let _range = profile::range("doomed");
            launch(3, &Device::auto()?)?;
            std::panic::resume_unwind(Box::new(()))
        })
    };
    assert!(std::panic::catch_unwind(panics).is_err());
    let ((), profile) = profile::record(|| launch(2, &device))?;
    assert_eq!([Kind::Kernel, Kind::Range].map(|kind| calls(&profile, kind)), [2, 0]);
    Ok(())
}

#[test]
fn a_long_run_keeps_its_totals_and_says_what_it_dropped() -> Result<()> {
    let (device, _turn) = alone();
    let profiler = profile::start().with_limit(10);
    launch(200, &device)?;
    (0..21_000).for_each(|step| drop(profile::range(format_args!("step {step}"))));
    let profile = profiler.stop();
    let all: u64 = profile.totals().iter().map(|total| total.calls).sum();
    assert_eq!((profile.activities().len(), profile.dropped()), (10, all - 10));
    assert_eq!([Kind::Kernel, Kind::Range].map(|kind| calls(&profile, kind)), [200, 21_000]);
    assert!(profile.totals().len() < 20_010);
    assert!(profile.to_string().contains(&format!("lacks {}", all - 10)), "{profile}");
    Ok(())
}

#[test]
fn a_range_has_its_own_time_and_that_of_its_work() -> Result<()> {
    let (device, _turn) = alone();
    let (x, mut y) = (ones([8], &device), ones([8], &device));
    let profiler = profile::start();
    let _outlives = profile::range("outer");
    let inner = profile::range("inner");
    axpy(1.0, &x, &mut y).launch(8)?;
    std::thread::sleep(Duration::from_millis(5));
    drop(inner);
    axpy(1.0, &x, &mut y).launch(8)?;
    let profile = profiler.stop();
    let kernels = profile.activities().iter().filter(|activity| activity.kind == Kind::Kernel);
    let times: Vec<_> = kernels.map(|kernel| kernel.duration).collect();
    let [inner, outer] = ["inner", "outer"].map(|name| total(&profile, Kind::Range, name));
    assert_eq!([inner.work_time, outer.work_time], [times[0], times[0] + times[1]]);
    assert!(Duration::from_millis(5) <= inner.time && inner.time < outer.time);
    Ok(())
}

#[test]
fn with_nobody_watching_a_name_is_not_formatted() {
    struct Unformatted;
    impl std::fmt::Display for Unformatted {
        fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            panic!("it was formatted")
        }
    }
    let _turn = alone();
    drop(profile::start());
    drop(profile::range(Unformatted));
}

#[test]
fn an_array_that_is_still_lazy_is_pointed_out_and_left_alone() -> Result<()> {
    let (device, _turn) = alone();
    let x = ones([8], &device);
    let _older = x.cos();
    let ((lazy, line), profile) = profile::record(|| Ok((x.exp(), line!())))?;
    let text = profile.to_string();
    assert!(
        text.contains("1 array was still lazy") && text.contains(&format!("sessions.rs:{line};")),
        "{text}"
    );
    assert_eq!((calls(&profile, Kind::Kernel), lazy.explain()?.passes()), (0, 1));
    Ok(())
}
