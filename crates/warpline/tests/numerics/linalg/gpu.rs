//! Sizes at which a GPU takes another routine, or a routine takes another path.

use super::failures::{check_graph, check_refusals};
use super::residuals::*;
use super::{C32, C64};
use crate::support::{device, random};

fn expect_gpu() {
    assert!(device().is_gpu(), "these tests need a GPU");
}

#[test]
#[ignore = "needs a GPU"]
fn matrices_beyond_one_block_have_factors() {
    expect_gpu();
    for check in SHAPE_CHECKS {
        for shape in
            [&[33, 33][..], &[2, 131, 131], &[2, 150, 41], &[40, 90], &[40, 34, 34], &[30, 60, 5], &[7, 300]]
        {
            check(shape);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn large_matrices_have_factors() {
    expect_gpu();
    check_shape::<f32>(&[2, 600, 600]);
    check_shape::<C64>(&[200, 200]);
    check_any("random", &random::<C32>([200, 330], 0));
    check_any("random", &random::<f64>([410, 200], 0));
}

#[test]
#[ignore = "needs a GPU"]
fn a_batch_of_several_runs_has_factors() {
    expect_gpu();
    let a = random::<f64>([17_000, 2, 2], 0);
    check_any("many", &a);
    check_solve("many", &a);
    check_cholesky("many", &definite(&a));
    check_eigh("many", &hermitian(&a));
}

#[test]
#[ignore = "needs a GPU"]
fn awkward_matrices_beyond_the_jacobi_method_have_factors() {
    expect_gpu();
    check_awkward::<f32>(70);
    check_awkward::<C64>(50);
    check_awkward::<f64>(200);
}

#[test]
#[ignore = "needs a GPU"]
fn each_routine_survives_bad_matrices() {
    expect_gpu();
    for (count, len) in [(1, 20), (40, 20), (9, 100), (2, 600)] {
        check_refusals::<f32>(count, len);
    }
    check_refusals::<C32>(3, 70);
    check_refusals::<C64>(1, 300);
}

#[test]
#[ignore = "needs a GPU"]
fn graphs_record_the_routines_for_one_matrix() {
    expect_gpu();
    check_graph(&[5, 5]);
    check_graph(&[700, 700]);
}

#[test]
#[ignore = "needs a GPU"]
fn streams_and_threads_share_nothing() {
    expect_gpu();
    std::thread::scope(|scope| {
        for len in [20, 50, 70] {
            scope.spawn(move || {
                let stream = warpline::Stream::new(&device()).unwrap();
                stream.scope(|| check_shape::<f64>(&[len, len]));
            });
        }
    });
}
