//! Tests of the search over given places on a given machine, so that the real one does not matter.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use warpline_mock::{LIBRARY_NAME, Mock, is_child, rerun_test};

use super::{Machine, Place};
use crate::{Driver, Error, ErrorKind, Result};

fn with_gpu() -> Machine {
    Machine { gpu: Some("/dev/nvidia0".into()), kernel_module: Some("535.104.05".into()) }
}

fn find(folders: &[&Path], machine: fn() -> Machine) -> Result<&'static Driver> {
    Driver::find(folders.iter().map(|&folder| Place::Folder(folder.into())).collect(), machine)
}

/// The error's text, with each folder under a fixed name.
fn render(error: &Error, folders: &[&Path]) -> String {
    let rename = |text: String, (folder, name): (&&Path, _)| text.replace(folder.to_str().unwrap(), name);
    folders.iter().zip(["/first", "/second"]).fold(error.to_string(), rename)
}

/// A folder named `name` whose library is `contents`.
fn folder_with(name: &str, contents: &[u8]) -> (TempDir, PathBuf) {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().canonicalize().unwrap().join(name);
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join(LIBRARY_NAME), contents).unwrap();
    (root, folder)
}

#[test]
fn no_driver_is_an_absence_unless_there_is_a_gpu() {
    let nowhere = [Path::new("/no/such/folder")];
    let error = find(&nowhere, Machine::default).unwrap_err();
    assert!(error.kind() == ErrorKind::NoDriver && error.is_absence());
    let with_gpu = find(&nowhere, with_gpu).unwrap_err();
    assert!(with_gpu.kind() == ErrorKind::Unusable && !with_gpu.is_absence());
    insta::assert_snapshot!(format!("{error}\n\n{with_gpu}"));
}

#[test]
fn a_stub_is_an_absence_unless_there_is_a_gpu() {
    let stub = Mock::new().stub().build();
    let folders = [stub.folder()];
    assert_eq!(find(&folders, Machine::default).unwrap_err().kind(), ErrorKind::NoDriver);
    let error = find(&folders, with_gpu).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unusable);
    insta::assert_snapshot!(render(&error, &folders));
}

#[test]
fn a_stub_is_unloaded() {
    for stub in
        [Mock::new().stub(), Mock::new().fail("cuInit", 34), Mock::new().fail("cuDriverGetVersion", -1)]
    {
        let stub = stub.build();
        assert_eq!(find(&[stub.folder()], Machine::default).unwrap_err().kind(), ErrorKind::NoDriver);
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        assert!(cfg!(target_env = "musl") || !maps.contains(stub.path().to_str().unwrap()));
    }
}

#[test]
fn nothing_in_a_stubs_folder_is_taken() {
    let (_root, stubs) = folder_with("stubs", &fs::read(Mock::new().build().path()).unwrap());
    assert_eq!(find(&[&stubs], Machine::default).unwrap_err().kind(), ErrorKind::NoDriver);
}

#[test]
fn a_good_driver_is_found_behind_bad_ones() {
    let (_root, text) = folder_with("lib", b"INPUT(libcuda.so.580)");
    let [stub, compat, old, good] =
        [Mock::new().stub(), Mock::new().fail("cuInit", 804), Mock::new().version(8, 0), Mock::new()]
            .map(|mock| mock.build());
    let folders = [&text, stub.folder(), compat.folder(), compat.folder(), old.folder(), good.folder()];
    assert_eq!(find(&folders, with_gpu).unwrap().path(), good.path());
    assert_eq!(compat.calls().iter().filter(|call| call.name == "cuInit").count(), 1);
}

#[test]
fn a_driver_without_a_gpu_ends_the_search() {
    let [empty, good] = [Mock::new().device_count(0).build(), Mock::new().build()];
    assert_eq!(find(&[empty.folder(), good.folder()], with_gpu).unwrap_err().kind(), ErrorKind::NoGpu);
    assert_eq!(good.calls(), []);
}

#[test]
fn a_mismatch_names_the_kernel_module() {
    let [stub, mismatched] = [Mock::new().stub().build(), Mock::new().fail("cuInit", 803).build()];
    let folders = [stub.folder(), mismatched.folder()];
    insta::assert_snapshot!(render(&find(&folders, with_gpu).unwrap_err(), &folders));
}

#[test]
fn the_loader_tells_which_file_it_chose() {
    if is_child() {
        match Driver::find(vec![Place::Loader], Machine::default) {
            Ok(driver) => eprint!("{}", driver.path().display()),
            Err(error) => eprint!("{error}"),
        }
        return;
    }
    let good = Mock::new().build();
    let links = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(good.path(), links.path().join(LIBRARY_NAME)).unwrap();
    assert_eq!(Path::new(&rerun_test(|command| command.env("LD_LIBRARY_PATH", links.path()))), good.path());

    let (_root, text) = folder_with("lib", b"not a library");
    let error = rerun_test(|command| command.env("LD_LIBRARY_PATH", &text));
    assert!(error.contains(text.to_str().unwrap()) && error.contains("not a shared library"), "{error}");
}
