//! Where assignments write: in place, in a captured graph's memory, and through kernels.

use warpline::ErrorKind;
use warpline::prelude::*;

use crate::devices::{counting, device, own_device, vector};

const SIDE: usize = 128;

fn square(device: &Device) -> Array<u32> {
    counting(SIDE * SIDE, device).reshape([SIDE, SIDE]).eval().unwrap()
}

/// The most bytes that a change to a square took besides it, in whole squares, and its new last element.
fn cost(change: fn(&mut Array<u32>)) -> (usize, u32) {
    let device = own_device(|_| {});
    let mut x = square(&device);
    change(&mut x);
    let last = *x.to_vec().unwrap().last().unwrap();
    (
        (device.memory_statistics().unwrap().peak_bytes as f64 / (4 * x.len()) as f64).round() as usize - 1,
        last,
    )
}

#[test]
fn an_array_with_one_owner_is_written_in_place() {
    let last = (SIDE * SIDE - 1) as u32;
    assert_eq!(cost(|x| x.assign_slice(s![1.., 1..], 5)), (0, 5));
    assert_eq!(cost(|x| x.assign_slice(s![-1], x.slice(s![0]))), (0, SIDE as u32 - 1));
    assert_eq!(cost(|x| x.assign_where(x.greater(9), 5)), (0, 5));
    assert_eq!(cost(|x| x.diagonal_mut(0).assign(5)), (0, 5));
    assert_eq!(cost(|x| *x = x.scatter([&Array::full([1], -1, x.device())], 5)), (0, 5));
    let add_to_columns = |x: &mut Array<u32>| {
        let mut columns = x.slice_mut(s![.., 1..]);
        columns += 5;
    };
    assert_eq!(cost(add_to_columns), (0, last + 5));
    assert_eq!(cost(|x| x.assign(5)), (0, 5));
}

#[test]
fn an_overlap_takes_one_copy() {
    assert_eq!(cost(|x| x.assign_slice(s![1..], x.slice(s![..-1]))), (1, (SIDE * SIDE - SIDE - 1) as u32));
    assert_eq!(cost(|x| x.assign(x.reverse([0, 1]))), (1, 0));
}

#[test]
fn views_and_pending_results_keep_the_old_values() {
    let mut x = counting(6, &device());
    let before = [x.slice(s![..;2]), x.slice(s![..;2]).eval().unwrap(), x.slice(s![..3]) * 2];
    x.assign_slice(s![2], 9);
    let mut view = x.slice(s![1..4]).eval().unwrap();
    view.assign_slice(s![0], 8);
    assert_eq!(before.map(|old| old.to_vec().unwrap()), [[0, 2, 4]; 3]);
    assert_eq!((x.to_vec().unwrap(), view.to_vec().unwrap()), (vec![0, 1, 9, 3, 4, 5], vec![8, 9, 3]));
}

#[test]
fn a_graph_replays_assignments_and_sees_those_made_between_launches() {
    let (mut x, mut rate) = (counting(4, &device()), Array::<u32>::ones([], &device()));
    let step = || {
        x += &rate;
        x.assign_slice(s![1..], x.slice(s![..-1]));
        x.assign_where(x.greater(20), 0);
        Ok(())
    };
    let graph = device().capture(step).unwrap();
    graph.launch().unwrap();
    assert_eq!(x.to_vec().unwrap(), [1, 1, 2, 3]);
    rate *= 10;
    graph.launch().unwrap();
    assert_eq!(x.to_vec().unwrap(), [11, 11, 11, 12]);
    x.assign(vector(&[1, 2, 30, 4]));
    graph.launch().unwrap();
    assert_eq!(x.to_vec().unwrap(), [11, 11, 12, 0]);
}

#[kernel]
fn number(values: &mut [u32]) {
    if let Some(value) = values.get_mut(grid::index()) {
        *value = 100 + grid::index() as u32;
    }
}

#[kernel]
fn add_views(from: View<u32, 2>, mut to: ViewMut<u32, 2>) {
    let [i, j] = grid::index_2d();
    if i < to.dim(0) && j < to.dim(1) {
        to[[i, j]] += from[[i, j]];
    }
}

#[test]
fn a_kernel_writes_a_part_and_nothing_else() {
    let mut x = counting(9, &device()).reshape([3, 3]);
    let kept = x.clone();
    number(&mut x.slice_mut(s![1])).launch(32).unwrap();
    let corner = x.slice(s![..2, ..2]).t();
    add_views(&corner, &mut x.slice_mut(s![..;-2, 1..])).launch([2, 2]).unwrap();
    assert_eq!(x.to_vec().unwrap(), [0, 2, 103, 100, 101, 102, 6, 7, 108]);
    assert_eq!(kept.to_vec().unwrap(), (0..9).collect::<Vec<_>>());

    let error = number(&mut x.slice_mut(s![.., 0])).launch(3).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Shape);
    assert!(error.to_string().contains("`ViewMut`"), "{error}");
    assert_eq!(x.slice(s![.., 0]).to_vec().unwrap(), [0, 100, 6]);
}
