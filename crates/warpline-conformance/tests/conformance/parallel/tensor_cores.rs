//! Matrix products, matrix loads and asynchronous copies.

use warpline::prelude::*;
use warpline::{ErrorKind, tensor};

use super::{assert_each, noise};
use crate::oracle::{device, download, fails, ok, upload};

/// An element of one of the matrices: a small integer, so that every format holds it and every sum is exact.
#[device]
fn entry(matrix: usize, row: usize, column: usize) -> f32 {
    (noise(1000 * matrix + 16 * row + column) % 17) as f32 - 8.0
}

/// The product for this warp's matrices, from the 16-bit values that `bits` gives.
#[device]
fn multiply_halves(
    bits: impl Fn(f32) -> u16,
    mma: impl Fn([u32; 4], [u32; 2], [f32; 4]) -> [f32; 4],
) -> [f32; 4] {
    let (g, k, first) = (warp::lane() / 4, warp::lane() % 4 * 2, 3 * warp::index());
    let pair = |low, high| u32::from(bits(low)) | u32::from(bits(high)) << 16;
    let a = [(g, k), (g + 8, k), (g, k + 8), (g + 8, k + 8)];
    let a = a.map(|(row, k)| pair(entry(first, row, k), entry(first, row, k + 1)));
    mma(a, [k, k + 8].map(|k| pair(entry(first + 1, k, g), entry(first + 1, k + 1, g))), addend())
}

#[device]
fn addend() -> [f32; 4] {
    let (g, t) = (warp::lane() / 4, warp::lane() % 4);
    [0, 1, 2, 3].map(|n| entry(3 * warp::index() + 2, g + n / 2 * 8, 2 * t + n % 2))
}

#[device]
fn products() -> [[f32; 4]; 3] {
    let (g, t, first) = (warp::lane() / 4, warp::lane() % 4, 3 * warp::index());
    let a = [(g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4)].map(|(row, k)| entry(first, row, k).to_bits());
    [
        multiply_halves(|x| f16::from_f32(x).to_bits(), tensor::mma_f16),
        multiply_halves(|x| bf16::from_f32(x).to_bits(), tensor::mma_bf16),
        tensor::mma_tf32(a, [t, t + 4].map(|k| entry(first + 1, k, g).to_bits()), addend()),
    ]
}

#[test]
fn each_format_multiplies() {
    assert_each(&in_each_thread!(1, 96, products), |thread| {
        let (lane, first) = (thread % 32, thread / 32 * 3);
        [16, 16, 8].map(|depth| {
            [0, 1, 2, 3].map(|n| {
                let (row, column) = (lane / 4 + n / 2 * 8, lane % 4 * 2 + n % 2);
                let products = (0..depth).map(|k| entry(first, row, k) * entry(first + 1, k, column));
                products.sum::<f32>() + entry(first + 2, row, column)
            })
        })
    });
}

type Row = Vector<u16, 8>;

#[kernel]
fn load_fragments(from: &[Row], reach: usize, out: &mut [[u32; 14]]) {
    let (mut rows, lane) = (block::shared::<Row, 32>(), warp::lane());
    rows[lane] = from[lane];
    block::sync();
    let index = lane * 5 % reach;
    let ([a], [b, c], [d, e, f, g]) = (
        tensor::load_matrices(&rows, index),
        tensor::load_matrices(&rows, index),
        tensor::load_matrices(&rows, index),
    );
    let [h] = tensor::load_matrices_transposed(&rows, index);
    let [i, j] = tensor::load_matrices_transposed(&rows, index);
    let [k, l, m, n] = tensor::load_matrices_transposed(&rows, index);
    out[lane] = [a, b, c, d, e, f, g, h, i, j, k, l, m, n];
}

#[test]
fn matrices_load_as_fragments() {
    let rows =
        Vec::from_iter((0..32).map(|row| Row::new(std::array::from_fn(|column| (8 * row + column) as u16))));
    let mut out = Array::full([32], [0; 14], &device());
    ok(load_fragments(&upload(&rows), 32, &mut out).launch(Grid::new(1, 32)));
    assert_each(&download(&out), |lane| {
        std::array::from_fn(|n| {
            let matrix = [0, 0, 1, 0, 1, 2, 3][n % 7];
            let half = |k: usize| {
                let (row, column) = if n < 7 { (lane / 4, k) } else { (k, lane / 4) };
                u32::from(rows[(8 * matrix + row) * 5 % 32][column])
            };
            half(lane % 4 * 2) | half(lane % 4 * 2 + 1) << 16
        })
    });
    let launched = load_fragments(&upload(&rows), 33, &mut out).launch(Grid::new(1, 32));
    fails(launched, ErrorKind::Panic, &["the len is 32 but the index is 32", "tensor_cores.rs"]);
}

#[kernel]
fn load_wildly(culprit: usize, out: &mut [f32]) {
    let mut rows = block::shared::<Row, 32>();
    rows[warp::lane()] = Row::splat(0);
    block::sync();
    let index = if warp::lane() == culprit { 0x0123_4567 } else { warp::lane() };
    out[warp::lane()] = tensor::mma_f16(tensor::load_matrices(&rows, index), [0; 2], [1.0; 4])[0];
}

#[test]
fn a_lane_that_fails_takes_no_part_in_the_load_or_the_product() {
    for culprit in [0, 13, 31] {
        let launched = load_wildly(culprit, &mut upload(&[0.0; 32])).launch(Grid::new(1, 32));
        fails(launched, ErrorKind::Panic, &["the len is 32 but the index is 19088743"]);
    }
    let mut out = upload(&[0.0; 32]);
    ok(load_wildly(32, &mut out).launch(Grid::new(1, 32)));
    assert_eq!(download(&out), [1.0; 32]);
}

/// Reverses each run of 64 elements, while the next one is on its way.
#[kernel]
fn pipeline<T: Element>(from: &[T], to: &mut [T]) {
    let (mut stages, own, runs) = (block::shared::<T, 128>(), block::thread_index(), from.len() / 64);
    for run in 0..=runs {
        if run < runs {
            // SAFETY: `from` is an array that the kernel was given.
            unsafe { tensor::copy_async(&mut stages, run % 2 * 64 + own, &from[64 * run + own]) };
        }
        tensor::commit_copies();
        tensor::wait_copies::<1>();
        block::sync();
        if run > 0 {
            to[64 * (run - 1) + own] = stages[(run - 1) % 2 * 64 + 63 - own];
        }
        block::sync();
    }
}

#[test]
fn copies_of_each_size_overlap_with_work() {
    fn check<T: Element + Default + PartialEq + std::fmt::Debug>(make: fn(usize) -> T) {
        let mut to = Array::full([5 * 64], T::default(), &device());
        ok(pipeline(&upload(&Vec::from_iter((0..5 * 64).map(make))), &mut to).launch(Grid::new(1, 64)));
        assert_each(&download(&to), |n| make(n ^ 63));
    }
    check(|n| noise(n) as u32);
    check(noise);
    check(|n| Vector::<u64, 2>::new([noise(n), n as u64]));
}
