//! What becomes one kernel, and when kernels are compiled.

use warpline::Target;
use warpline::prelude::*;

use crate::devices::{counting, device, own_device, vector};

fn kernels<T: Element>(array: &Array<T>) -> Vec<String> {
    array.code().unwrap().kernels().map(str::to_owned).collect()
}

#[test]
fn element_wise_work_and_views_fuse_into_a_sum() {
    let (x, row) = (counting(12, &device()), vector(&[1u32, 2, 3]));
    let expression = (x.reshape([4, 3]) * &row).reshape([2, 6]).map(device_fn!(|value: u32| value + 1));
    assert_eq!(kernels(&expression), ["array_map_mul_map"]);
    assert_eq!(kernels(&expression.sum()), ["array_reduce_mul_map_sum"]);
    assert_eq!(kernels(&(&x - expression.sum())), ["array_rows_mul_map_sum_sub"]);
    assert_eq!(kernels(&x.reshape([3, 4])), [""; 0]);
    assert_eq!(kernels(&expression.eval().unwrap()), [""; 0]);
}

#[test]
fn accesses_are_sixteen_bytes_wide() {
    let ptx = |code: warpline::Code| code.ptx(Target::sm(90)).unwrap();
    let (x, row) = (vector(&[1.0f32; 64]).reshape([8, 8]), vector(&[1.0f32; 8]));
    let broadcast = ptx((&x * &row + row.reshape([8, 1])).code().unwrap());
    assert_eq!(broadcast.matches("ld.global.nc.v4.").count(), 2, "{broadcast}");
    assert_eq!(broadcast.matches("st.global.v4.").count(), 1, "{broadcast}");
    assert!(ptx(x.sum().code().unwrap()).contains("ld.global.nc.v4."));
    assert!(ptx((&vector(&[1.0f64; 8]) * 2.0).code().unwrap()).contains("ld.global.nc.v2."));
    assert!(ptx((&vector(&[1u8; 64]) * 2).code().unwrap()).contains("ld.global.nc.v4."));
}

#[test]
fn other_lengths_and_scalars_compile_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let device = own_device(|options| options.dump = Some(folder.path().to_owned()));
    let round = |len: usize, factor: u32| {
        let scaled = (counting(len, &device) * factor).map(device_fn!(|value: u32| value + factor));
        assert_eq!(scaled.sum().item().unwrap(), (1..=len as u32).sum::<u32>() * factor);
        // Gives how many files were dumped since the last round.
        folder
            .path()
            .read_dir()
            .unwrap()
            .map(|file| std::fs::remove_file(file.unwrap().path()).unwrap())
            .count()
    };
    assert_eq!(round(10, 2), 2, "one kernel's IR and PTX");
    assert_eq!([round(11, 3), round(1, 0), round(9001, 7)], [0; 3]);
}

#[test]
fn a_long_chain_is_evaluated_in_pieces() {
    let run = || {
        let mut x = counting(5, &device());
        for _ in 0..100_000 {
            x += 1;
        }
        x.to_vec().unwrap()
    };
    let values = std::thread::Builder::new().stack_size(1 << 20).spawn(run).unwrap().join().unwrap();
    assert_eq!(values, [100_000, 100_001, 100_002, 100_003, 100_004]);
}

#[test]
fn a_shared_subexpression_is_computed_once() {
    let (mut x, mut expected) = (vector(&[3u32]), 3u32);
    for _ in 0..200 {
        x = &x * &x + &x;
        expected = expected.wrapping_mul(expected).wrapping_add(expected);
    }
    assert_eq!(x.item().unwrap(), expected);
}

#[test]
fn an_expression_too_large_for_one_kernel_is_split() {
    let mut terms: Vec<_> = (0..1024).map(|term| vector(&[term, 1u32])).collect();
    while terms.len() > 1 {
        terms = terms.chunks(2).map(|pair| &pair[0] + &pair[1]).collect();
    }
    assert_eq!(terms[0].to_vec().unwrap(), [1023 * 512, 1024]);
}

#[test]
fn a_loop_that_reads_its_state_redoes_no_chain() {
    let one = vector(&[1u32]);
    for mut x in [vector(&[1; 8]), Array::ones([8], &device()), one.broadcast_to([8])] {
        let round = |step: u32| {
            x += &one;
            let ir = x.sum().code().unwrap().ir();
            assert_eq!(x.sum().item().unwrap(), 8 + 8 * step);
            ir
        };
        let codes: Vec<_> = (1..20).map(round).collect();
        assert!(codes[8..].iter().all(|code| codes[..8].contains(code)));
    }
}

#[test]
fn a_broadcast_that_is_read_again_is_computed_again() {
    let x = counting(100, &device());
    let differences = x.reshape([100, 1]) - &x;
    let squares = &differences * &differences;
    for _ in 0..5 {
        assert_eq!(kernels(&squares.sum()), ["array_reduce_sub_mul_sum"]);
        assert_eq!((differences.sum().item().unwrap(), squares.sum().item().unwrap()), (0, 16_665_000));
    }
}
