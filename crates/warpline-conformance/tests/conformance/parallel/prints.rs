//! `print!` and `println!`, which are watched from a parent process.

use std::process::Command;

use warpline::ErrorKind;
use warpline::prelude::*;

use crate::oracle::{device, fails, ok};

/// What `print` writes to the standard output, when the calling test is run again in a child process.
/// In that process it is `None`.
pub fn output_of(print: impl FnOnce()) -> Option<String> {
    const IS_CHILD: &str = "WARPLINE_TEST_PRINTS";
    const MARK: &str = "[mark]";
    if std::env::var_os(IS_CHILD).is_some() {
        print!("{MARK}");
        print();
        ok(device().synchronize());
        print!("{MARK}");
        return None;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]).env(IS_CHILD, "1");
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(String::from_utf8(output.stdout).unwrap().split(MARK).nth(1).unwrap().to_owned())
}

#[derive(Clone, Copy, Debug, DeviceType)]
struct Sample {
    at: [i16; 2],
    weight: Option<f32>,
}

#[device]
fn describe(n: u32) {
    let (x, width) = (f64::from(n) / 7.0, n as usize);
    print!("no values, ");
    print!("{n} {n:#06b} {:<4}|{x:.3} {x:e} ", -(n as i8));
    println!("{:?} {x:width$.1} {{}} ünï", Sample { at: [-1, n as i16], weight: Some(0.1) });
    println!();
    println!(
        "{} {} {} {}",
        u128::MAX - u128::from(n),
        bf16::from_f64(x),
        n > 3,
        if n > 3 { "many" } else { "few" }
    );
    println!("{:?} {}", Vector::<u8, 4>::splat(n as u8), Complex::new(1.5, -x));
}

#[kernel]
fn describe_on_device(n: u32) {
    describe(n);
}

#[test]
fn the_text_is_that_of_the_host() {
    let printed = output_of(|| {
        describe(9);
        print!("[device]");
        ok(describe_on_device(9).launch(Grid::new(1, 1)));
    });
    let Some(printed) = printed else { return };
    let (on_host, on_device) = printed.split_once("[device]").unwrap();
    assert!(on_host.starts_with("no values, 9 0b1001 -9  |1.286"), "{on_host}");
    assert_eq!(on_device, on_host);
}

#[kernel]
fn chatter(launch: u8) {
    for round in 0..grid::index() % 3 {
        println!("{launch} {:04} {round}", grid::index());
    }
}

#[test]
fn lines_arrive_whole_and_in_the_order_of_launches_and_of_each_thread() {
    let printed = output_of(|| (0..2).for_each(|launch| ok(chatter(launch).launch(Grid::new(20, 100)))));
    let Some(printed) = printed else { return };
    let mut lines: Vec<&str> = printed.lines().collect();
    assert!(lines.is_sorted_by_key(|line| &line[..1]));
    lines.sort_by_key(|line| &line[..6]);
    let of_launch =
        |launch| (0..2000).flat_map(move |n| (0..n % 3).map(move |round| format!("{launch} {n:04} {round}")));
    assert_eq!(lines, Vec::from_iter((0..2).flat_map(of_launch)));
}

#[kernel]
fn last_words(n: u32) {
    println!("before {n}");
    assert!(n == 0);
    println!("after");
}

#[test]
fn what_was_printed_before_a_panic_is_kept() {
    let printed =
        output_of(|| _ = fails(last_words(4).launch(Grid::new(1, 1)), ErrorKind::Panic, &["n == 0"]));
    assert!(printed.is_none_or(|printed| printed == "before 4\n"));
}
