//! Reads what each `ptxas` makes of the sample, for several GPUs and in each mode.

use std::process::Command;

use warpline_binary::Cubin;

use crate::PTX;
use crate::reading::is_the_sample;

#[test]
#[ignore = "needs ptxas: set WARPLINE_TEST_PTXAS"]
fn every_mode_of_every_assembler_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("sample.ptx"), folder.path().join("sample.cubin"));
    let list = std::env::var_os("WARPLINE_TEST_PTXAS").expect("set WARPLINE_TEST_PTXAS");
    for ptxas in std::env::split_paths(&list) {
        let help = String::from_utf8(Command::new(&ptxas).arg("--help").output().unwrap().stdout).unwrap();
        let targets = ["sm_70", "sm_86", "sm_90a", "sm_100a", "sm_120"].into_iter();
        let targets: Vec<_> = targets.filter(|target| help.contains(&format!("'{target}'"))).collect();
        assert!(targets.len() >= 2, "{}", ptxas.display());
        for target in targets {
            // Parameters of over 4 KiB are described in another way.
            let (version, bytes) = if target == "sm_90a" { ("8.4", 20_000) } else { ("7.8", 24) };
            std::fs::write(
                &input,
                PTX.replace("7.8", version).replace("record[24]", &format!("record[{bytes}]")),
            )
            .unwrap();
            for mode in ["-O3", "-g", "-lineinfo", "-c"] {
                let done = Command::new(&ptxas)
                    .args([mode, "-arch", target, "-o"])
                    .args([&output, &input])
                    .output()
                    .unwrap();
                assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
                let cubin = Cubin::read(&std::fs::read(&output).unwrap())
                    .unwrap_or_else(|defect| panic!("{target} {mode} {defect}"));
                assert_eq!(
                    (cubin.architecture.to_string().as_str(), cubin.is_relocatable),
                    (target, mode == "-c")
                );
                is_the_sample(&cubin, bytes);
            }
        }
    }
}
