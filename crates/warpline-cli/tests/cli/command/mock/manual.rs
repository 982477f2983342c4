//! Runs each `console` block of the manual, and compares it with what the command prints.
//!
//! A comment before a block names its machine (`on:`) or its case (`in:`). `INSTA_UPDATE=always` rewrites the pages.

use std::fs;
use std::path::Path;

use warpline_mock::{Mock, MockLibrary};

use crate::command::Workspace;

const H100: &str = "NVIDIA H100 80GB HBM3";

/// What driver 580 logged for `unknown.ptx`.
const REFUSAL: &str = "ptxas application ptx input, line 6; error   : Not a name of any known instruction: 'frobnicate'\n\
    ptxas fatal   : Ptx assembly aborted due to errors";

/// Whether a line is there only because of how the mock is chosen, or of the machine that it runs on.
fn is_of_the_mock(line: &str) -> bool {
    line.starts_with("  kernel module: ") || line.contains("WARPLINE_CUDA_DRIVER names this file")
}

fn transcript(setting: &str, block: &str) -> String {
    let mut workspace = match setting.strip_prefix("in: ") {
        Some(case) => Workspace::copy_of(&Path::new("tests/cases").join(case)),
        None => Workspace::new(),
    };
    for (whole, cut, length) in [("pairwise_l2.sm_90.cubin", "cut.cubin", 4096), ("x.npy", "cut.npy", 256)] {
        fs::write(workspace.at(cut), &fs::read(Path::new("tests/files").join(whole)).unwrap()[..length])
            .unwrap();
    }
    let mock = match setting.strip_prefix("on: ") {
        None => Mock::new().device_count(0),
        // Its times and paths are of one run on one machine.
        Some("a real H100") => return block.to_owned(),
        Some("an H100") => Mock::new(),
        Some("an H100 with CUDA 12.4") => Mock::new().version(12, 4),
        Some("an H100 that refuses unknown.ptx") => Mock::new().fail_to_compile_when("frobnicate", REFUSAL),
        Some("an H100 whose kernel faults") => Mock::new().fault_in("_Z5saxpyifPKfPf", 700),
        Some("a driver that was updated with no reboot") => Mock::new().fail("cuInit", 803),
        Some("two toolkits") => {
            MockLibrary::new("cublas", [12, 4, 5]).build_in(&workspace.at("cuda/lib64"));
            MockLibrary::new("cufft", [12, 0, 0]).build_in(&workspace.at("cuda/nvidia/cu13/lib"));
            Mock::new().device_count(0)
        }
        Some(other) => panic!("there is no machine called {other:?}"),
    };
    let driver = mock.build();
    workspace.set("WARPLINE_CUDA_DRIVER", driver.path());
    let run = |line: &str| {
        let (command, last) = line
            .split_once(" | tail -n ")
            .map_or((line, usize::MAX), |(command, last)| (command, last.parse().unwrap()));
        let done = workspace.run(command);
        let printed = (done.stdout + &done.stderr).replace("Mock GPU 0", H100);
        let printed = printed
            .replace(driver.folder().to_str().unwrap(), "/usr/lib64")
            .replace(workspace.at("").to_str().unwrap(), "/opt/");
        let lines: Vec<_> = printed.split_inclusive('\n').filter(|line| !is_of_the_mock(line)).collect();
        format!("$ warpline {line}\n{}", lines[lines.len().saturating_sub(last)..].concat())
    };
    block.lines().filter_map(|line| line.strip_prefix("$ warpline ")).map(run).collect()
}

#[test]
fn each_example_prints_what_its_page_shows() {
    for page in ["../../docs/troubleshooting.md", "../../docs/command-line.md"] {
        let text = fs::read_to_string(page).unwrap();
        let mut pieces = text.split("```console\n");
        let mut fresh = pieces.next().unwrap().to_owned();
        for (block, after) in pieces.map(|piece| piece.split_once("```").unwrap()) {
            let comment =
                fresh.lines().last().and_then(|line| line.strip_prefix("<!-- ")?.strip_suffix(" -->"));
            let printed = transcript(comment.unwrap_or_default(), block);
            let may_update = std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always");
            assert!(
                printed == block || may_update,
                "{page} shows\n{block}\nand the command prints\n{printed}\nINSTA_UPDATE=always updates it"
            );
            fresh += &format!("```console\n{printed}```{after}");
        }
        if fresh != text {
            fs::write(page, fresh).unwrap();
        }
    }
}
