//! `.npy` files in and out, against what NumPy writes.

use std::fs;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::{Done, Workspace, split_npy};

/// Passes a file through a kernel that leaves it alone, into `out.npy`.
fn pass_through(workspace: &Workspace, file: &[u8]) -> Done {
    fs::write(workspace.at("in.npy"), file).unwrap();
    workspace.run("run saxpy.ptx --device cpu --grid 1 --block 1 i32:0 f32:0 u64:0 inout:in.npy:out.npy")
}

/// What `files/arrays.py` wrote.
fn samples() -> Vec<Vec<u8>> {
    let mut rest = &include_bytes!("../../files/arrays.bin")[..];
    let next = || {
        let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().unwrap());
        rest.split_off(..length as usize).map(<[u8]>::to_vec)
    };
    std::iter::from_fn(next).collect()
}

fn with_header(header: &str, elements: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), elements].concat()
}

#[test]
fn every_type_order_and_version_arrives_little_endian_and_row_major() {
    let (workspace, samples) = (Workspace::new(), samples());
    assert_eq!(samples.len(), 58);
    for pair in samples.chunks(2) {
        pass_through(&workspace, &pair[0]).is(0, &[]);
        assert_eq!(split_npy(&fs::read(workspace.at("out.npy")).unwrap()), split_npy(&pair[1]));
    }
    // As Python 2 and other libraries write it.
    let header = "{\"shape\": (2L,), u'fortran_order': False, 'descr': '=f4'}\n";
    pass_through(&workspace, &with_header(header, &[1.5f32, 2.5].map(f32::to_le_bytes).concat())).is(0, &[]);
    assert_eq!(workspace.floats("out.npy"), [1.5, 2.5]);
}

#[test]
fn a_wrong_file_is_named_for_what_it_is() {
    let (workspace, whole) = (Workspace::new(), include_bytes!("../../files/x.npy"));
    let typed = |descriptor: &str, shape: &str| {
        with_header(&format!("{{'descr': {descriptor}, 'fortran_order': True, 'shape': {shape}}}"), &[0; 8])
    };
    for (file, what) in [
        (Vec::new(), "is empty"),
        (whole[..3].to_vec(), "is truncated"),
        (whole[..9].to_vec(), "is truncated"),
        (whole[..100].to_vec(), "is truncated: it ends within its header"),
        (whole[..300].to_vec(), "needs 400 bytes, and it has 172"),
        ([&whole[..], b"\n"].concat(), "more than the 400 bytes"),
        (whole.repeat(2), "several arrays"),
        (b"1.5,2.5\n".to_vec(), "is text"),
        (b"PK\x03\x04".to_vec(), ".npz"),
        (whole[128..].to_vec(), "no header"),
        (b"\x93NUMPY\x04\0".to_vec(), "version 4.0"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec(), "claims 4294967295 bytes"),
        (typed("'|O'", "(1,)"), "Python objects"),
        (typed("'<f3'", "(1,)"), "unknown type '<f3'"),
        (typed("'<f4'", "(-2,)"), "is damaged"),
        (typed("'<f4'", "(100000000000,)"), "needs 400000000000 bytes"),
        (typed("'<f4'", "(4294967296, 4294967296, 0)"), "over the limit"),
        (typed("[('a', '>f4', (99999999999,))]", "()"), "over the limit"),
        (typed(&"[".repeat(60_000), "()"), "is damaged"),
    ] {
        pass_through(&workspace, &file).is(2, &["in.npy ", what]);
        assert!(!workspace.at("out.npy").exists());
    }
}

#[test]
fn a_damaged_header_never_panics() {
    let (workspace, samples, mut random) = (Workspace::new(), samples(), SmallRng::seed_from_u64(6));
    let statuses = (0..150).map(|_| {
        let mut file = samples[random.random_range(0..samples.len())].clone();
        let at = random.random_range(6..90);
        file[at] = if random.random() { file[random.random_range(10..90)] } else { random.random() };
        pass_through(&workspace, &file).status
    });
    assert_eq!(Vec::from_iter(statuses.collect::<std::collections::BTreeSet<_>>()), [0, 2]);
}

#[test]
fn outputs_are_written_whole_or_not_at_all() {
    let workspace = Workspace::new();
    let run = |count: u32, arrays: &str| {
        workspace.run(&format!("run saxpy.ptx --device cpu --grid 1 --block 128 i32:{count} f32:2 {arrays}"))
    };
    let (before, original) = (workspace.names(), workspace.floats("x.npy"));
    run(101, "inout:x.npy:x.npy out:y.npy:f32:100").is(1, &["out of bounds", "x.npy"]);
    run(100, "inout:x.npy:y.npy out:nowhere/z.npy:f32:100").is(2, &["nowhere/z.npy cannot be written"]);
    run(100, "inout:x.npy:y.npy out:./y.npy:f32:100").is(2, &["two arrays"]);
    run(100, "in:x.npy out:.:f32:100").is(2, &["cannot be written"]);
    assert_eq!((workspace.names(), workspace.floats("x.npy")), (before, original.clone()));

    run(100, "in:x.npy inout:x.npy:x.npy").is(0, &[]);
    assert_eq!(workspace.floats("x.npy"), original.iter().map(|x| 3.0 * x).collect::<Vec<_>>());

    #[cfg(target_os = "linux")]
    {
        std::os::unix::fs::symlink("x.npy", workspace.at("link.npy")).unwrap();
        run(0, "u64:0 out:link.npy:f32:2x1").is(0, &[]);
        assert!(workspace.at("link.npy").is_symlink() && workspace.floats("x.npy") == [0.0; 2]);
        run(0, "out:first.npy:f32:1 out:/dev/full:f32:1").is(2, &["/dev/full cannot be written"]);
        assert!(
            workspace
                .names()
                .iter()
                .all(|path| !path.ends_with("first.npy") && !path.to_string_lossy().contains(".warpline-"))
        );
    }
}
