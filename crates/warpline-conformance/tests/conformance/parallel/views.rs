//! Arrays of several dimensions.

use warpline::ErrorKind;
use warpline::prelude::*;

use super::assert_each;
use crate::oracle::{device, download, fails, ok, upload};

fn counting(shape: &[usize]) -> Array<u32> {
    upload(&Vec::from_iter(0..shape.iter().product::<usize>() as u32)).reshape(shape)
}

#[kernel]
fn reverse_axes(from: View<u32, 4>, mut to: ViewMut<u32, 4>) {
    let [i, j, k] = grid::index_3d();
    if i < from.dim(0) && j < from.dim(1) && k < from.dim(2) {
        for l in 0..from.shape()[3] {
            to[[l, k, j, i]] = from[[i, j, k, l]] + from.len() as u32;
        }
    }
}

#[test]
fn four_axes() {
    let mut to = Array::zeros([7, 5, 3, 2], &device());
    ok(reverse_axes(&counting(&[2, 3, 5, 7]), &mut to).launch([2, 3, 5]));
    assert_each(&download(&to), |n| (n % 2 * 105 + n / 2 % 3 * 35 + n / 6 % 5 * 7 + n / 30 + 210) as u32);
}

#[test]
fn a_broadcast_array_has_strides_of_zero() {
    let mut to = Array::zeros([7, 5, 3, 2], &device());
    let from = counting(&[3, 5, 1]).broadcast_to([2, 3, 5, 7]);
    ok(reverse_axes(&from, &mut to).launch([2, 3, 5]));
    assert_each(&download(&to), |n| (n / 2 % 3 * 5 + n / 6 % 5 + 210) as u32);
}

#[test]
fn the_wrong_rank_is_refused() {
    let mut to = Array::zeros([7, 5, 3, 2], &device());
    fails(
        reverse_axes(&counting(&[6, 35]), &mut to).launch(1),
        ErrorKind::Shape,
        &["`from`", "rank 4", "[6, 35]"],
    );
}

#[kernel]
fn neighbours(from: View<u32, 2>, scale: View<u32, 0>, mut to: ViewMut<u32, 2>) {
    let [i, j] = grid::index_2d();
    let around = [[i.wrapping_sub(1), j], [i + 1, j], [i, j.wrapping_sub(1)], [i, j + 1]];
    if to.view().get([i, j]).is_some() && !from.is_empty() {
        let sum: u32 = around.iter().map(|&index| from.get(index).map_or(0, |value| *value)).sum();
        // SAFETY: `get` found the element.
        unsafe { *to.get_unchecked_mut([i, j]) = sum * scale[[]] };
    }
}

#[test]
fn get_checks_every_axis() {
    let mut to = Array::zeros([9, 11], &device());
    ok(neighbours(&counting(&[9, 11]), &Array::full([], 3, &device()), &mut to).launch([9, 11]));
    assert_each(&download(&to), |n| {
        let adjacent = |m: &usize| (m / 11).abs_diff(n / 11) + (m % 11).abs_diff(n % 11) == 1;
        3 * (0..99).filter(adjacent).sum::<usize>() as u32
    });
}

#[kernel]
fn reshape_and_read(values: &[u32], shape: [usize; 2], index: [usize; 2], out: &mut [u32]) {
    out[0] = View::new(values, shape)[index];
}

#[test]
fn a_slice_can_be_viewed_and_each_axis_is_checked() {
    let (values, mut out) = (counting(&[12]), upload(&[0]));
    let mut read = |shape, index| reshape_and_read(&values, shape, index, &mut out).launch(Grid::new(1, 1));
    // The element at this offset exists, so only a check of each axis finds the mistake.
    fails(
        read([3, 4], [0, 4]),
        ErrorKind::Panic,
        &["the shape is [3, 4] but the index is [0, 4]", "views.rs"],
    );
    fails(
        read([3, 5], [0, 0]),
        ErrorKind::Panic,
        &["[3, 5] does not have the slice's 12 elements", "views.rs"],
    );
    fails(read([(1 << 62) + 3, 4], [0, 0]), ErrorKind::Panic, &["does not have the slice's 12 elements"]);
    ok(read([3, 4], [2, 1]));
    assert_eq!(download(&out), [9]);
}
