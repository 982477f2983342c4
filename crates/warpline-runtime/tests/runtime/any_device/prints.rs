//! Printing, which is watched from a parent process.

use std::process::Command;

use warpline_runtime::Device;

use crate::kernels::greet;

const CHILD: &str = "WARPLINE_TEST_PRINTS";

pub fn is_rerun() -> bool {
    std::env::var_os(CHILD).is_some()
}

/// Runs the calling test again in a child process, and gives its standard output.
pub fn output_of_rerun() -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
    let output = command.env(CHILD, "1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn prints_arrive_by_the_next_wait_and_at_exit(device: &Device) {
    if is_rerun() {
        greet(2).on(device).launch(2).unwrap();
        let graph = device.capture(|| greet(3).on(device).launch(3)).unwrap();
        graph.launch().and_then(|()| device.synchronize()).unwrap();
        println!("[waited]");
        greet(200_000).on(device).launch(200_000).unwrap();
        greet(200_000).on(device).launch(200_000).and_then(|()| device.synchronize()).unwrap();
        println!("[waited]");
        return greet(4).on(device).launch(4).unwrap();
    }
    let text = output_of_rerun();
    let counts: Vec<_> = text.split("[waited]").map(|part| part.matches(" says hello\n").count()).collect();
    // A print of one value takes 24 bytes of a GPU's 8 MiB.
    let fitted = if device.is_gpu() { (8 << 20) / 24 } else { 400_000 };
    assert_eq!(counts, [5, fitted, 4]);
    assert_eq!(text.contains(&format!("lost {} bytes", (400_000 - fitted) * 24)), device.is_gpu());
    assert!(text.contains("thread 3 says hello\n"));
}
