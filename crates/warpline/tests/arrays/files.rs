//! `.npy` and `.npz` files, against those that `scripts/numpy_formats.py` recorded from NumPy.

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{TempDir, tempdir};
use warpline::prelude::*;
use warpline::{ErrorKind, NpzReader, NpzWriter};

use crate::devices::{counting, device, vector};

const ARCHIVES: [(&str, &[u8]); 3] = [
    ("stored.npz", include_bytes!("recorded/stored.npz")),
    ("deflated.npz", include_bytes!("recorded/deflated.npz")),
    ("zip64.npz", include_bytes!("recorded/zip64.npz")),
];
/// Big-endian, in Fortran's order.
const TURNED: &[u8] = include_bytes!("recorded/turned.npy");

fn put(folder: &TempDir, name: &str, bytes: &[u8]) -> PathBuf {
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    path
}

fn file_count(folder: &TempDir) -> usize {
    folder.path().read_dir().unwrap().count()
}

#[track_caller]
fn assert_fails<T: Debug>(result: warpline::Result<T>, kind: ErrorKind, parts: &[&str]) {
    let error = result.unwrap_err();
    let text = error.to_string();
    assert!(error.kind() == kind && text.contains("help: "), "{text}");
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

/// Checks each array of an archive, and adds it to another.
struct Copier(NpzReader, NpzWriter);

impl Copier {
    fn copy<T: Scalar>(&mut self, name: &str, shape: &[usize], value: fn(u8) -> T) {
        let array = self.0.load::<T>(name, &device()).unwrap();
        let expected: Vec<_> = (0..array.len() as u8).map(value).collect();
        assert_eq!((array.shape(), array.to_vec().unwrap()), (shape, expected), "{name}");
        self.1.add(name, &array).unwrap();
    }
}

fn check_and_copy(from: &Path, to: warpline::Result<NpzWriter>) {
    let (mut copier, shape) = (Copier(NpzReader::open(from).unwrap(), to.unwrap()), &[2, 3]);
    assert_eq!((copier.0.names().len(), &copier.0.names()[14]), (17, &"größe".to_owned()));
    copier.copy("b1", shape, |i| i != 0);
    copier.copy("i1", shape, |i| i as i8);
    copier.copy("i2", shape, i16::from);
    copier.copy("i4", shape, i32::from);
    copier.copy("i8", shape, i64::from);
    copier.copy("u1", shape, u8::from);
    copier.copy("u2", shape, u16::from);
    copier.copy("u4", shape, u32::from);
    copier.copy("u8", shape, usize::from);
    copier.copy("f2", shape, f16::from);
    copier.copy("f4", shape, f32::from);
    copier.copy("f8", shape, f64::from);
    copier.copy("c8", shape, |i| Complex::new(f32::from(i), -f32::from(i)));
    copier.copy("c16", shape, |i| Complex::new(f64::from(i), -f64::from(i)));
    copier.copy("größe", &[], f64::from);
    copier.copy("empty", &[3, 0], f64::from);
    copier.copy("cube", &[2, 3, 4], f64::from);
    copier.1.finish().unwrap();
}

#[test]
fn every_type_comes_out_of_each_kind_of_archive_and_out_of_ours() {
    let folder = tempdir().unwrap();
    for (name, bytes) in ARCHIVES {
        let path = put(&folder, name, bytes);
        check_and_copy(&path, NpzWriter::create(&path));
        let stored_size = path.metadata().unwrap().len();
        check_and_copy(&path, NpzWriter::create_compressed(&path));
        assert!(path.metadata().unwrap().len() < stored_size);
        check_and_copy(&path, NpzWriter::create(&path));
    }
    assert_eq!(file_count(&folder), 3);
}

#[test]
fn a_saved_array_has_the_bytes_that_numpy_gives_it() {
    let folder = tempdir().unwrap();
    let path = put(&folder, "x.npy", TURNED);
    let cube = Array::<f64>::load_npy(&path, &device()).unwrap();
    (cube * 1.0).save_npy(&path).unwrap();
    let saved = fs::read(&path).unwrap();
    assert!(saved.len() == 128 + 24 * 8 && ARCHIVES[0].1.windows(saved.len()).any(|entry| entry == saved));
}

#[test]
fn types_that_numpy_lacks_are_raw_bytes_or_refused() {
    let folder = tempdir().unwrap();
    let (path, values) = (folder.path().join("x.npy"), [1.5, -3e20].map(bf16::from_f32));
    vector(&values).save_npy(&path).unwrap();
    assert_fails(vector(&[1i128]).save_npy(&path), ErrorKind::Unsupported, &["x.npy", "`i128`"]);
    assert_fails(
        Array::<Complex<f16>>::load_npy(&path, &device()),
        ErrorKind::Unsupported,
        &["Complex<f16>"],
    );
    assert_eq!(Array::<bf16>::load_npy(&path, &device()).unwrap().to_vec().unwrap(), values);
}

#[test]
fn any_byte_but_zero_is_true() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("x.npy");
    vector(&[false, true]).save_npy(&path).unwrap();
    put(&folder, "x.npy", &[&fs::read(&path).unwrap()[..129], &[200]].concat());
    Array::<bool>::load_npy(&path, &device()).unwrap().save_npy(&path).unwrap();
    assert_eq!(fs::read(&path).unwrap()[128..], [0, 1]);
}

#[test]
fn a_wrong_file_is_named_with_a_remedy() {
    let (folder, stored) = (tempdir().unwrap(), ARCHIVES[0].1);
    let load = |bytes| Array::<f64>::load_npy(put(&folder, "x.npy", bytes), &device());
    let open = |bytes| NpzReader::open(put(&folder, "x.npz", bytes));
    let fails = |result: warpline::Result<()>, parts: &[&str]| assert_fails(result, ErrorKind::File, parts);

    let at = TURNED.windows(9).position(|text| text == b"(2, 3, 4)").unwrap();
    let boastful = [&TURNED[..at], b"(99999999999,)}", &TURNED[at + 15..]].concat();
    fails(load(&boastful).map(drop), &["x.npy is truncated", "needs 799999999992 bytes, and it has 192"]);
    fails(load(stored).map(drop), &["x.npy is a zip archive", "NpzReader"]);
    fails(load(b"1,2\n").map(drop), &["x.npy is text", "numpy.save"]);
    let as_single = Array::<f32>::load_npy(put(&folder, "x.npy", TURNED), &device());
    fails(as_single.map(drop), &["x.npy holds elements of `f64`, not of `f32`", "`Array<f64>`"]);
    fails(NpzReader::open(folder.path().join("none.npz")).map(drop), &["none.npz cannot be read"]);
    fails(NpzReader::open(folder.path()).map(drop), &["cannot be read"]);
    fails(open(TURNED).map(drop), &["x.npz is a single .npy array", "load_npy"]);
    fails(open(b"").map(drop), &["x.npz is empty"]);
    fails(open(&stored[..stored.len() - 1]).map(drop), &["x.npz is truncated"]);

    let mut archive = open(stored).unwrap();
    fails(archive.load::<u8>("U1", &device()).map(drop), &["x.npz has no array named \"U1\"", "\"u1\""]);
    fails(archive.load::<i8>("u1", &device()).map(drop), &["\"u1\" in ", "x.npz holds elements of `u8`"]);
    assert_eq!(archive.load::<u8>("u1.npy", &device()).unwrap().shape(), [2, 3]);
    let mut archive = open(include_bytes!("recorded/foreign.npz")).unwrap();
    fails(archive.load::<u8>("text", &device()).map(drop), &["NumPy's type '<U1'", "astype"]);
    fails(archive.load::<u8>("objects", &device()).map(drop), &["Python objects"]);
}

#[test]
fn no_change_to_an_archive_gives_other_values() {
    let (folder, cpu) = (tempdir().unwrap(), Device::cpu());
    let path = folder.path().join("x.npz");
    for writer in [NpzWriter::create(&path), NpzWriter::create_compressed(&path)] {
        let mut writer = writer.unwrap();
        writer.add("x", &counting(20, &cpu)).unwrap();
        writer.finish().unwrap();
        let whole = fs::read(&path).unwrap();
        let read =
            |bytes: &[u8]| NpzReader::open(put(&folder, "y.npz", bytes))?.load::<u32>("x", &cpu)?.to_vec();
        for at in 0..whole.len() {
            assert_fails(read(&whole[..at]), ErrorKind::File, &["y.npz"]);
            for change in [1, 0xff] {
                match read(&[&whole[..at], &[whole[at] ^ change], &whole[at + 1..]].concat()) {
                    Ok(values) => assert_eq!(values, Vec::from_iter(0..20)),
                    failure => assert_fails(failure, ErrorKind::File, &["y.npz"]),
                }
            }
        }
    }
}

#[test]
fn a_file_is_replaced_whole_or_not_at_all() {
    let folder = tempdir().unwrap();
    let (path, x) = (put(&folder, "x", b"before"), vector(&[6, 7]));
    let failed = || &x / vector(&[3, 0]);
    assert_eq!(failed().save_npy(&path).unwrap_err().kind(), ErrorKind::Panic);
    assert_fails(x.save_npy(folder.path().join("no/x.npy")), ErrorKind::File, &["x.npy cannot be written"]);
    NpzWriter::create(&path).unwrap().add("x", &x).unwrap();
    assert_eq!((fs::read(&path).unwrap(), file_count(&folder)), (b"before".to_vec(), 1));

    let mut writer = NpzWriter::create(&path).unwrap();
    writer.add("x", &x).unwrap();
    assert_fails(writer.add("x", &x), ErrorKind::InvalidArgument, &["another array has that name"]);
    assert_fails(writer.add(&"x".repeat(70_000), &x), ErrorKind::InvalidArgument, &["too long"]);
    assert_eq!(writer.add("y", &failed()).unwrap_err().kind(), ErrorKind::Panic);
    writer.finish().unwrap();
    assert_eq!(NpzReader::open(&path).unwrap().names(), ["x"]);

    NpzWriter::create(&path).unwrap().finish().unwrap();
    assert_eq!((NpzReader::open(&path).unwrap().names().len(), file_count(&folder)), (0, 1));
}

mod numpy {
    use super::*;

    #[test]
    #[ignore = "needs a Python with NumPy, named by WARPLINE_TEST_PYTHON"]
    fn opens_our_archives() {
        let folder = tempdir().unwrap();
        let recorded = put(&folder, "recorded.npz", ARCHIVES[0].1);
        let saved = ["stored.npz", "deflated.npz"].map(|name| folder.path().join(name));
        check_and_copy(&recorded, NpzWriter::create(&saved[0]));
        check_and_copy(&recorded, NpzWriter::create_compressed(&saved[1]));
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/numpy_formats.py");
        let python = std::env::var_os("WARPLINE_TEST_PYTHON").unwrap_or("python3".into());
        let status =
            std::process::Command::new(python).args([script, "check"]).arg(recorded).args(saved).status();
        assert!(status.unwrap().success());
    }
}
