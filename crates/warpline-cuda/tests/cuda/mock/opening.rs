//! Files that are not drivers, drivers that cannot start, and the variables that choose one.

use std::fs;
use std::path::Path;

use warpline_cuda::{Driver, ErrorKind, Version};
use warpline_mock::{LIBRARY_NAME, Mock, is_child, rerun_test};

fn refusal(path: &Path) -> String {
    let error = Driver::open(path).unwrap_err();
    assert!(error.kind() == ErrorKind::Unusable && !error.is_absence(), "{error}");
    assert_eq!(format!("{error:?}"), error.to_string());
    error.to_string().replace(path.to_str().unwrap(), "/lib/libcuda.so.1")
}

#[test]
#[cfg(target_os = "linux")]
fn files_that_are_not_drivers() {
    let library = fs::read(Mock::new().build().path()).unwrap();
    let mut foreign = library.clone();
    foreign[18..20].copy_from_slice(&40_u16.to_le_bytes());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap().join(LIBRARY_NAME);

    let mut errors = vec![refusal(&path)];
    for contents in [b"a text file".as_slice(), &library[..library.len() / 2], &foreign] {
        fs::write(&path, contents).unwrap();
        errors.push(refusal(&path).replace(std::env::consts::ARCH, "ARCH"));
    }
    insta::assert_snapshot!(errors.join("\n\n"));

    fs::write(&path, "").unwrap();
    assert_eq!(refusal(&path), errors[1]);
    assert_eq!(refusal(path.parent().unwrap()), errors[1]);
}

#[test]
fn drivers_that_cannot_start() {
    let mocks = [
        Mock::new().stub(),
        Mock::new().version(8, 0),
        Mock::new().without_symbol("cuMemAlloc_v2"),
        Mock::new().without_symbol("cuDriverGetVersion"),
        Mock::new().fail("cuInit", 999),
        Mock::new().fail("cuInit", 31_337),
        Mock::new().fail("cuDeviceGetCount", 802),
        Mock::new().garbage("cuDriverGetVersion"),
        Mock::new().garbage("cuDeviceGetCount"),
        Mock::new().device_count(-1),
    ];
    insta::assert_snapshot!(mocks.map(|mock| refusal(mock.build().path())).join("\n\n"));
}

#[test]
fn the_oldest_driver_is_accepted() {
    let mock = Mock::new().version(9, 0).build();
    assert_eq!(Driver::open(mock.path()).unwrap().version(), Version::new(9, 0));
}

/// Prints what `Driver::get` finds, which must not change when it is asked again.
fn report() {
    let [first, second] = [(); 2].map(|()| match Driver::get() {
        Ok(driver) => driver.path().display().to_string(),
        Err(error) => format!("{:?}: {error}", error.kind()),
    });
    assert_eq!(first, second);
    eprint!("{first}");
}

#[test]
fn a_driver_without_a_gpu_is_an_absence() {
    if is_child() {
        assert!(Driver::get().unwrap_err().is_absence());
        return report();
    }
    let mock = Mock::new().device_count(0).build();
    let plain = rerun_test(|command| command.envs(mock.environment()).env_remove("CUDA_VISIBLE_DEVICES"));
    let hidden = rerun_test(|command| command.envs(mock.environment()).env("CUDA_VISIBLE_DEVICES", "7"));
    insta::assert_snapshot!(
        format!("{plain}\n\n{hidden}").replace(mock.path().to_str().unwrap(), "/lib/libcuda.so.1")
    );
}

#[test]
#[cfg(target_os = "linux")]
fn the_setting_comes_first_and_then_the_library_path() {
    if is_child() {
        return report();
    }
    let [chosen, stub, good] = [Mock::new(), Mock::new().stub(), Mock::new()].map(|mock| mock.build());
    let run = |setting: &Path| {
        let folders = std::env::join_paths([stub.folder(), good.folder()]).unwrap();
        rerun_test(|command| command.env("WARPLINE_CUDA_DRIVER", setting).env("LD_LIBRARY_PATH", folders))
    };
    assert_eq!(Path::new(&run(chosen.path())), chosen.path());
    assert_eq!(chosen.count("cuInit"), 1);
    insta::assert_snapshot!(run(Path::new("/no/such/libcuda.so.1")));
    assert_eq!(good.calls(), []);
    assert_eq!(Path::new(&run(Path::new(""))), good.path());
}

#[test]
#[cfg(target_os = "linux")]
fn a_truncated_library_on_the_path_never_reaches_the_loader() {
    if is_child() {
        return report();
    }
    let mock = Mock::new().build();
    fs::File::options().write(true).open(mock.path()).unwrap().set_len(8192).unwrap();
    let found = rerun_test(|command| {
        command.env_remove("WARPLINE_CUDA_DRIVER").env("LD_LIBRARY_PATH", mock.folder())
    });
    // On a machine with a driver of its own, the search goes on to that.
    assert!(found.contains("cut short") || !found.contains(mock.path().to_str().unwrap()), "{found}");
}
