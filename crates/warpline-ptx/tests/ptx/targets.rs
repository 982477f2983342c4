//! Targets, versions, and what is refused for them.

use warpline_ir::{Module, verify};
use warpline_ptx::{Options, Ptx, Target, Unsupported, Version, emit};

use crate::cases::{KERNEL, options};

fn target(name: &str) -> Target {
    name.parse().unwrap()
}

#[test]
fn drivers_and_versions_agree_with_the_release_notes() {
    let releases = [
        (9000, 6, 0),
        (9020, 6, 2),
        (10000, 6, 3),
        (10020, 6, 5),
        (11000, 7, 0),
        (11080, 7, 8),
        (12050, 8, 5),
        (12070, 8, 6),
        (12080, 8, 7),
        (12090, 8, 8),
        (13000, 9, 0),
        (13050, 9, 5),
    ];
    for (driver, major, minor) in releases {
        assert_eq!(Version::newest_for_driver(driver), Some(Version { major, minor }));
        assert_eq!(Version { major, minor }.first_driver(), Some(driver));
    }
    assert_eq!(Version::newest_for_driver(12060), Some(Version::new(8, 5)));
    assert_eq!(Version::newest_for_driver(15000), Some(Version::new(9, 5)));
    assert_eq!(Version::newest_for_driver(8000), None);
    assert_eq!(Version::new(10, 0).first_driver(), None);
}

#[test]
fn a_device_gets_the_newest_target_that_its_driver_has() {
    let pick = |capability, major, minor| Target::for_device(capability, Version { major, minor });
    assert_eq!(pick((9, 0), 9, 0), Some(target("sm_90")));
    assert_eq!(pick((8, 9), 7, 1), Some(target("sm_86")));
    assert_eq!(pick((15, 0), 9, 5), Some(target("sm_121")));
    assert_eq!(pick((3, 0), 6, 0), Some(target("sm_30")));
    assert_eq!(pick((2, 1), 6, 0), None);
}

#[test]
fn variants_run_on_fewer_devices() {
    let devices = [(8, 9), (9, 0), (10, 0), (10, 1), (10, 3), (12, 0)];
    let runs = |name| devices.map(|device| u8::from(target(name).runs_on(device)));
    assert_eq!(runs("sm_90"), [0, 1, 1, 1, 1, 1]);
    assert_eq!(runs("sm_90a"), [0, 1, 0, 0, 0, 0]);
    assert_eq!(runs("sm_100f"), [0, 0, 1, 0, 1, 0]);
    assert_eq!(runs("sm_103f"), [0, 0, 0, 0, 1, 0]);
}

#[test]
fn a_wrong_name_gets_help() {
    let error = |name: &str| name.parse::<Target>().unwrap_err().to_string();
    assert_eq!(error("8.6"), "`8.6` is not a GPU target; did you mean `sm_86`?");
    assert_eq!(error("sm_90f"), "`sm_90f` is not a GPU target; did you mean `sm_90` or `sm_90a`?");
    assert!(error("hopper").starts_with("`hopper` is not a GPU target; the targets are sm_30, sm_32, "));
}

fn compile(before: &str, parameters: &str, body: &str, options: Options) -> Result<Ptx, Unsupported> {
    let text = format!("{before}\nkernel function0 \"test\"({parameters}) {{\n{body}\nreturn\n}}");
    emit(&verify(text.parse::<Module>().unwrap()).unwrap(), KERNEL, &options)
}

fn up_to(target: &str, major: u8, minor: u8) -> Options {
    Options { newest_version: Some(Version { major, minor }), ..options(target) }
}

#[test]
fn the_version_is_the_lowest_that_serves() {
    let version = |body, options| {
        let text = compile("", "", body, options).unwrap().text;
        text.lines().find_map(|line| line.strip_prefix(".version ")).unwrap().to_owned()
    };
    assert_eq!(version("", up_to("sm_30", 9, 0)), "6.0");
    assert_eq!(version("", up_to("sm_86", 9, 0)), "7.1");
    assert_eq!(version("sleep 5_i32", up_to("sm_70", 9, 0)), "6.3");
    assert_eq!(version("sleep 5_i32", up_to("sm_70", 6, 2)), "6.0");
    assert_eq!(version("assembly \"\"", up_to("sm_70", 8, 2)), "8.2");
}

#[test]
fn refusals_name_the_feature_and_what_it_needs() {
    let refusal = |before, parameters, body, options| {
        compile(before, parameters, body, options).unwrap_err().to_string()
    };
    let parameters = |count: usize| (0..count).map(|n| format!("p{n}: i64")).collect::<Vec<_>>().join(", ");
    let (many, too_many) = (parameters(513), parameters(4096));
    let tile = "global0 = shared \"tile\" size 49153 align 4";
    let refusals = [
        refusal("", "", "", up_to("sm_90", 7, 7)),
        refusal("", "", "", up_to("sm_30", 5, 0)),
        refusal("", "p: i64", "old: i32 = atomic.add.global.system p, 1_i32", options("sm_52")),
        refusal("", &many, "", options("sm_61")),
        refusal("", &many, "", up_to("sm_70", 8, 0)),
        refusal("", &too_many, "", options("sm_90")),
        refusal(tile, "", "tile: i64 = global_address global0", options("sm_90")),
    ];
    insta::assert_snapshot!(refusals.join("\n"));
    assert!(compile("", &many, "", options("sm_70")).unwrap().text.contains(".version 8.1"));
}
