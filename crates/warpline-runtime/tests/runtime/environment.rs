//! The environment variables, each read by a child process.

use warpline_mock::{Mock, is_child, rerun_test};
use warpline_runtime::Device;

use crate::kernels::add;
use crate::tensor::Tensor;

/// In a child, reports the automatic device after a launch on it, or the error.
fn report_if_child() -> bool {
    let launch = |device: Device| {
        assert_eq!((&Device::auto()?, &device.to_string().parse::<Device>()?), (&device, &device));
        add(&mut Tensor::zeros(1, &device), 1).launch(1)?;
        Ok(format!("on {device} for {:?}, of {}", device.target(), Device::all()?.len()))
    };
    if is_child() {
        eprint!("{}", Device::auto().and_then(launch).unwrap_or_else(|error| format!("error: {error}")));
    }
    is_child()
}

/// What a child with only these of Warpline's variables reports. By default it finds no driver.
fn child(variables: &[(&str, &str)]) -> String {
    rerun_test(|command| {
        let ours = std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("WARPLINE_"));
        ours.for_each(|(name, _)| _ = command.env_remove(name));
        let defaults = [("WARPLINE_CUDA_DRIVER", "/no/such/driver"), ("WARPLINE_CACHE_SIZE", "0")];
        command.envs(defaults).envs(variables.iter().copied())
    })
}

#[test]
fn bad_values_are_errors() {
    if report_if_child() {
        return;
    }
    let variables = [
        ("WARPLINE_DEVICE", "sanitiser"),
        ("WARPLINE_DEVICE", "cuda:x"),
        ("WARPLINE_TARGET", "90"),
        ("WARPLINE_OPTIMIZE", "no"),
        ("WARPLINE_CACHE_SIZE", "lots"),
        ("WARPLINE_SANITIZER_BUDGET", "-1"),
    ];
    insta::assert_snapshot!(variables.map(|variable| child(&[variable])).join("\n\n"));
}

#[test]
fn the_cpu_dumps_its_kernels_too() {
    if report_if_child() {
        return;
    }
    let dump = |optimize| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().to_str().unwrap();
        let variables = [
            ("WARPLINE_DEVICE", "cpu"),
            ("WARPLINE_DUMP", path),
            ("WARPLINE_OPTIMIZE", optimize),
            ("WARPLINE_TARGET", "sm_50"),
        ];
        assert_eq!(child(&variables), "on cpu for None, of 1");
        let mut files: Vec<_> = std::fs::read_dir(path).unwrap().map(|file| file.unwrap().path()).collect();
        files.sort();
        let [ir, ptx] = <[_; 2]>::try_from(files).unwrap().map(|file| std::fs::read_to_string(file).unwrap());
        assert!(ir.contains("\"add\"") && ptx.contains(".target sm_50"));
        ir.len()
    };
    assert!(dump("1") < dump("0"));
    let file = tempfile::NamedTempFile::new().unwrap();
    let refused = child(&[("WARPLINE_DEVICE", "cpu"), ("WARPLINE_DUMP", file.path().to_str().unwrap())]);
    assert!(refused.starts_with("error: kernels cannot be saved"), "{refused}");
}

mod mock {
    use super::*;

    #[test]
    fn the_first_gpu_that_works_is_chosen() {
        if report_if_child() {
            return;
        }
        let with = |mock: Mock, variables: &[(&str, &str)]| {
            let driver = mock.build();
            child(&[&[("WARPLINE_CUDA_DRIVER", driver.path().to_str().unwrap())], variables].concat())
        };
        let two = || Mock::new().device_count(2);
        assert_eq!(with(two(), &[]), "on cuda:0 for Some(sm_90), of 3");
        assert_eq!(
            with(two(), &[("WARPLINE_DEVICE", "cuda:1"), ("WARPLINE_TARGET", "sm_30")]),
            "on cuda:1 for Some(sm_30), of 3"
        );
        assert_eq!(with(two(), &[("WARPLINE_DEVICE", "cpu")]), "on cpu for None, of 3");
        assert_eq!(
            with(Mock::new().device_count(0), &[("WARPLINE_DEVICE", "auto")]),
            "on cpu for None, of 1"
        );
        for unusable in [Mock::new().stub(), Mock::new().without_symbol("cuInit"), Mock::new().version(6, 0)]
        {
            assert!(with(unusable, &[]).ends_with("on cpu for None, of 1"));
        }
        assert!(with(two(), &[("WARPLINE_TARGET", "sm_120")]).starts_with("error: the target sm_120"));

        let second = with(two().fail_at("cuLaunchKernel", 1, 719), &[]);
        assert!(
            second.starts_with("warning:") && second.ends_with("on cuda:1 for Some(sm_90), of 2"),
            "{second}"
        );
        let broken = || Mock::new().fail("cuDevicePrimaryCtxRetain", 46);
        let fallen = with(broken(), &[]);
        assert!(fallen.matches("warning:").count() == 1 && fallen.contains("DEVICE_UNAVAILABLE"), "{fallen}");
        assert!(fallen.ends_with("on cpu for None, of 1"), "{fallen}");
        assert!(with(broken(), &[("WARPLINE_DEVICE", "cuda")]).starts_with("error:"));
    }
}
