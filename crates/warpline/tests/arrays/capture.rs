//! Array expressions in captured graphs.

use warpline::ErrorKind;
use warpline::prelude::*;

use crate::devices::{add_in_place, counting, device};

#[test]
fn a_launch_recomputes_from_what_was_changed_in_place() {
    // Both are still pending when the capture begins, and neither is part of it.
    let (mut x, mut offset) = (counting(4, &device()) * 2, Array::<u32>::zeros([], &device()));
    let mut total = None;
    let graph = device().capture(|| (&x + &offset).sum().eval().map(|sum| total = Some(sum))).unwrap();
    let total = total.unwrap();
    assert_eq!(total.item().unwrap_err().kind(), ErrorKind::Capture);
    for round in 0..3 {
        graph.launch().unwrap();
        assert_eq!(total.item().unwrap(), 12 + round * 4 * 11);
        add_in_place(&mut x, 1);
        add_in_place(&mut offset, 10);
    }
}

#[test]
fn a_graph_keeps_its_inputs_from_being_reused() {
    let mut x = counting(4, &device());
    let mut doubled = None;
    let record = || {
        add_in_place(&mut x, 1);
        (&x * 2).eval().map(|array| doubled = Some(array))
    };
    let graph = device().capture(record).unwrap();
    assert_eq!((x + 100).to_vec().unwrap(), [100, 101, 102, 103]);
    graph.launch().unwrap();
    graph.launch().unwrap();
    drop(graph);
    assert_eq!(doubled.unwrap().to_vec().unwrap(), [4, 6, 8, 10]);
}
