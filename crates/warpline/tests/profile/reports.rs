//! The table and the timeline.

use warpline::profile::{self, Kind};
use warpline::{ErrorKind, Result};

use super::support::{alone, axpy, ones, slices, total};

const ODD: &str = "a \"quoted\" \\ <b>näme</b>\n\u{1}😀";

#[test]
fn the_timeline_has_each_activity_whatever_its_name_or_order() -> Result<()> {
    let (device, _turn) = alone();
    let (x, mut y) = (ones([64], &device), ones([64], &device));
    let ((), profile) = profile::record(|| {
        let (outer, _outlasts) = (profile::range(ODD), profile::range("late"));
        axpy(1.0, &x, &mut y).launch(64)?;
        drop(outer);
        Ok(())
    })?;
    let slices = slices(&profile.timeline());
    assert_eq!(slices.iter().filter(|slice| slice["cat"] != "queue").count(), profile.activities().len());
    assert!(slices.iter().any(|slice| slice["name"] == ODD));
    let (kernel, total) =
        (slices.iter().find(|slice| slice["name"] == "axpy").unwrap(), total(&profile, Kind::Kernel, "axpy"));
    assert_eq!((kernel["dur"].as_f64().unwrap() * 1e3).round() as u128, total.time.as_nanos());
    assert_eq!(kernel["args"]["line"], format!("{}:{}", file!(), total.location.unwrap().line()));
    assert_eq!(kernel["args"]["bytes"], 768);
    Ok(())
}

#[test]
fn a_timeline_is_saved_whole_or_the_error_says_why_not() {
    let (_turn, folder) = (alone(), tempfile::tempdir().unwrap());
    let (profile, path) = (profile::start().stop(), folder.path().join("trace.json"));
    std::fs::write(&path, "old").unwrap();
    profile.save_timeline(&path).unwrap();
    assert!(slices(&std::fs::read_to_string(&path).unwrap()).is_empty());
    for bad in [folder.path().join("missing/trace.json"), folder.path().to_owned()] {
        let error = profile.save_timeline(&bad).unwrap_err();
        assert!(error.kind() == ErrorKind::File && error.to_string().contains(bad.to_str().unwrap()));
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    assert!(profile.to_string().ends_with("in which Warpline did nothing"));
}

#[test]
fn the_table_has_the_longest_rows_and_on_request_all() -> Result<()> {
    let (device, _turn) = alone();
    let (x, mut y) = (ones([1000], &device), ones([1000], &device));
    let ((), profile) = profile::record(|| {
        (0..40).for_each(|step| drop(profile::range(format_args!("step {step}"))));
        (0..7).try_for_each(|_| axpy(1.0, &x, &mut y).launch(1000))
    })?;
    let (short, whole) = (profile.to_string(), format!("{profile:#}"));
    let row: Vec<_> =
        short.lines().find(|line| line.contains("kernel  axpy")).unwrap().split_whitespace().collect();
    assert_eq!([row[2], row[3], row[6], row[7]], ["100.0%", "7", "12.0", "kB"], "{short}");
    assert!(row[11].contains("reports.rs:") && short.contains("which {:#} shows"), "{short}");
    assert_eq!(whole.matches(" step ").count(), 40);
    Ok(())
}

#[test]
fn a_notebook_gets_a_table_in_which_names_are_only_text() {
    let _turn = alone();
    if warpline_mock::is_child() {
        let profiler = profile::start();
        drop(profile::range(ODD));
        return profiler.stop().evcxr_display();
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
    let output = String::from_utf8(command.env("WARPLINE_MOCK_CHILD", "1").output().unwrap().stdout).unwrap();
    let html =
        output.split("EVCXR_BEGIN_CONTENT text/html\n").nth(1).unwrap().split("EVCXR_END").next().unwrap();
    assert!(
        html.contains("<table>") && html.contains("&lt;b&gt;näme") && !html.contains("<b>näme"),
        "{html}"
    );
}
