//! The solvers' residuals, and what they do when there is no answer.

use std::cell::Cell;

use warpline::ErrorKind::{Numerical, Shape};
use warpline::Triangle;
use warpline::prelude::*;
use warpline::sparse::{Iterative, Operator, SparseMatrix};

use super::{assert_fails, laplacian, list, matrix, residual};
use crate::support::{assert_close, device, random};

#[test]
fn better_preconditioners_take_fewer_iterations() {
    let b = random([144], 1);
    let scales = SparseMatrix::from_diagonal(&(random::<f64>([144], 2) + 1.2)).unwrap();
    for drift in [0.0, 1.5] {
        let a = scales.matmul_sparse(&laplacian(12, drift)).unwrap().matmul_sparse(&scales).unwrap();
        let incomplete = if drift == 0.0 { a.incomplete_cholesky() } else { a.incomplete_lu() }.unwrap();
        let none = |x: &Array<f64>| Ok(x.clone());
        let inverses: [&dyn Operator<f64>; 4] =
            [&none, &a.jacobi().unwrap(), &incomplete, &a.factorize().unwrap()];
        let counts = inverses.map(|inverse| {
            let solver = Iterative::new(&a).preconditioner(inverse).tolerance(1e-9).restart(60);
            let solution = if drift == 0.0 { solver.cg(&b) } else { solver.gmres(&b) }.unwrap();
            let left = residual(&a, &solution.x, &b);
            assert!(
                left <= 1e-9 && (left - solution.residual).abs() < 1e-13,
                "{left} for {}",
                solution.residual
            );
            solution.iterations
        });
        assert!(counts.is_sorted_by(|a, b| a > b) && counts[3] == 1, "{counts:?}");
    }
}

#[test]
fn iterations_take_any_scale_sign_and_batch() {
    let a = laplacian(3, 0.0);
    for (a, size) in [(a.clone(), 1e-200), (-&a, 1e200), (&a * 1e-100, 1.0)] {
        let (solver, b) = (Iterative::new(&a).tolerance(1e-12), random::<f64>([9], 1) * size);
        assert!(
            [solver.cg(&b), solver.gmres(&b)].into_iter().all(|it| residual(&a, &it.unwrap().x, &b) <= 1e-12)
        );
    }
    let without_matrix = |x: &Array<f64>| Ok(a.matmul(x));
    let (solver, mut b) =
        (Iterative::new(&without_matrix).tolerance(1e-12), random([2, 2, 9], 2).swap_axes(1, 2));
    b.assign_slice(s![1, .., 0], 0.0);
    let exact = a.solve(&b).unwrap();
    assert_close("a batch", &solver.cg(&b).unwrap().x, &exact, 1e-11);
    assert_eq!(solver.clone().start(&exact).gmres(&b).unwrap().iterations, 0);
    assert_eq!(solver.absolute_tolerance(10.0).cg(&b).unwrap().iterations, 0);
}

#[test]
fn a_matrix_of_no_rows_is_solved() {
    let (a, b) = (SparseMatrix::<f64>::zeros([0, 0], &device()).unwrap(), list(&[]));
    let factors = [a.incomplete_lu().unwrap(), a.incomplete_cholesky().unwrap()];
    let iterated = Iterative::new(&a).preconditioner(&a.jacobi().unwrap()).gmres(&b).unwrap().x;
    for x in [a.solve(&b).unwrap(), factors[0].solve(&b), factors[1].solve(&b), iterated] {
        assert_close("nothing", &x, &b, 0.0);
    }
}

#[test]
fn an_iteration_that_fails_says_how_far_it_got_and_keeps_its_work() {
    let (a, b) = (laplacian(6, 0.0), random([36], 1));
    let unsolved = Iterative::new(&a).max_iterations(5).cg(&b).unwrap_err();
    let left = residual(&a, &unsolved.last.x, &b);
    assert!(left < 0.5 && unsolved.last.iterations == 5);
    let resumed = Iterative::new(&a).start(&unsolved.last.x).cg(&b).unwrap();
    assert!(residual(&a, &resumed.x, &b) <= 1e-5);
    let text = format!("`cg` did not converge after 5 iterations, at a relative residual of {left:.2e}");
    assert_fails(Err::<(), _>(unsolved), Numerical, &text);

    let calls = Cell::new(0);
    let tiring =
        |x: &Array<f64>| Ok(if calls.replace(calls.get() + 1) < 5 { a.matmul(x) } else { x.slice(s![1..]) });
    for is_cg in [true, false] {
        calls.set(0);
        let solver = Iterative::new(&tiring);
        let unsolved = if is_cg { solver.cg(&b) } else { solver.gmres(&b) }.unwrap_err();
        assert!(unsolved.last.iterations == 4 && residual(&a, &unsolved.last.x, &b) < 0.5);
        assert_eq!(unsolved.error.kind(), Shape);
    }
    assert_fails(Iterative::new(&a).tolerance(1e-30).cg(&b), Numerical, "stalled");
}

#[test]
fn a_breakdown_is_named() {
    let (ones, indefinite) = (list(&[1.0, 1.0]), matrix(&[[1.0, 0.0], [0.0, -2.0]]));
    assert_fails(Iterative::new(&indefinite).cg(&ones), Numerical, "the matrix is singular or not definite");
    assert!(residual(&indefinite, &Iterative::new(&indefinite).gmres(&ones).unwrap().x, &ones) < 1e-14);
    let definite = matrix(&[[2.0, 1.0], [1.0, 3.0]]);
    assert_fails(
        Iterative::new(&definite).preconditioner(&indefinite).cg(&ones),
        Numerical,
        "the preconditioner is",
    );
    assert_fails(
        Iterative::new(&definite).cg(&list(&[1.0, f64::NAN])),
        Numerical,
        "right-hand side has an element",
    );
    assert_fails(Iterative::new(&(&definite * f64::NAN)).gmres(&ones), Numerical, "not finite");

    let unsolved = Iterative::new(&matrix(&[[1.0, 0.0], [0.0, 0.0]])).gmres(&ones).unwrap_err();
    assert!((unsolved.last.residual - 0.5f64.sqrt()).abs() < 1e-12, "{unsolved}");
    assert_fails(Err::<(), _>(unsolved), Numerical, "singular to working precision");
    let turn = matrix(&[[0.0, 1.0], [-1.0, 0.0]]);
    assert_fails(Iterative::new(&turn).restart(1).gmres(&ones), Numerical, "stalled");
}

#[test]
fn the_direct_solve_pivots_and_scales() {
    let a = matrix(&[[0.0, 1e-150, 2e-150], [3e100, 0.0, 1e100], [1.0, 1.0, 0.0]]);
    let x = list(&[1.0, -2.0, 3.0]);
    assert_close("badly scaled", &a.solve(&a.matmul(&x)).unwrap(), &x, 1e-14);
    let (near, b) = (matrix(&[[1.0, 1.0], [1.0, 1.0 + 1e-12]]), list(&[1.0, 1.0]));
    assert_close("ill conditioned", &near.solve(&b).unwrap(), &list(&[1.0, 0.0]), 1e-3);
}

#[test]
fn a_singular_matrix_is_an_error() {
    assert_fails(matrix(&[[1.0, 2.0], [0.0, 0.0]]).factorize(), Numerical, "row 1 has only zeros");
    assert_fails(matrix(&[[0.0, 2.0], [0.0, 1.0]]).factorize(), Numerical, "column 0 has only zeros");
    assert_fails(matrix(&[[1.0, 2.0], [2.0, 4.0]]).factorize(), Numerical, "singular");
    assert_fails(matrix(&[[1.0, 0.0, 0.0], [2.0, 0.0, 0.0], [1.0; 3]]).factorize(), Numerical, "singular");
    assert_fails(
        matrix(&[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]).factorize(),
        Numerical,
        "singular",
    );
    assert_fails(
        matrix(&[[1.0, f64::NAN], [0.0, 1.0]]).factorize(),
        Numerical,
        "element [0, 1] is not finite",
    );
    for (side, drift) in [(5, 0.0), (17, 0.0), (14, 0.3)] {
        // Without a boundary condition each row adds up to zero, though rounding hides that from the pivots.
        let a = laplacian(side, drift) * 0.1;
        let floating = (&a - SparseMatrix::from_diagonal(&a.sum_axis(1)).unwrap()).unwrap();
        assert_fails(floating.factorize(), Numerical, "singular");
    }
}

#[test]
fn a_bad_pivot_is_an_error_with_its_row() {
    let (gap, ones) = (matrix(&[[1.0, 2.0], [3.0, 0.0]]), list(&[1.0, 1.0]));
    assert_fails(gap.solve_triangular(&ones, Triangle::Lower), Numerical, "has 0.0 in row 1");
    assert_eq!(gap.solve_triangular(&ones, Triangle::UnitLower).unwrap().to_vec().unwrap(), [1.0, -2.0]);
    assert_fails(gap.jacobi(), Numerical, "in row 1");
    assert_fails(gap.incomplete_lu(), Numerical, "row 1 has none");
    assert_fails(matrix(&[[1.0; 3]; 3]).incomplete_lu(), Numerical, "row 1, whose pivot is 0.0");
    assert_fails(
        matrix(&[[1.0, 2.0], [2.0, 1.0]]).incomplete_cholesky(),
        Numerical,
        "row 1, whose pivot is -3.0",
    );
}

#[test]
fn a_triangular_solve_passes_on_any_nan_and_outlives_a_failed_input() {
    let lower = matrix(&[[1.0, 0.0], [1.0, 1.0]]).triangular(Triangle::Lower).unwrap();
    let x = lower.solve(&list(&[f64::from_bits(u64::MAX), 1.0])).to_vec().unwrap();
    assert!(x.iter().all(|value| value.is_nan()));
    let (factors, ones) = (lower.matrix().factorize().unwrap(), list(&[1.0, 1.0]));
    let failed = || ones.take(&list(&[0, 7]));
    assert_fails(lower.solve(&failed()).to_vec(), warpline::ErrorKind::Panic, "index 7");
    assert_fails(factors.solve(&failed()), warpline::ErrorKind::Panic, "index 7");
    assert_eq!(lower.solve(&ones).to_vec().unwrap(), [1.0, 0.0]);
    assert_close("afterwards", &factors.solve(&ones).unwrap(), &list(&[1.0, 0.0]), 1e-15);
}

#[test]
fn complex_pivots_can_be_too_small_to_square() {
    let (a, x) = (laplacian(2, 0.5).cast() * Complex::new(1e-30f32, 2e-30), random([4], 1));
    let lower = a.tril(0).unwrap();
    assert_close("a triangle", &lower.incomplete_lu().unwrap().solve(&lower.matmul(&x)), &x, 1e-6);
    assert_close(
        "the diagonal",
        &a.jacobi().unwrap().apply(&(a.diagonal(0).unwrap() * &x)).unwrap(),
        &x,
        1e-6,
    );
}

#[test]
fn single_precision_is_singular_where_only_its_rounding_is_not() {
    let one = Array::<f32>::ones([], &device());
    let differences = SparseMatrix::from_diagonals(&[(0, -&one), (1, one.clone())], [99, 100]).unwrap();
    let conductances = SparseMatrix::from_diagonal(&(random::<f32>([99], 1) * 0.5 + 1.0)).unwrap();
    let floating = differences.t().matmul_sparse(&conductances).unwrap().matmul_sparse(&differences).unwrap();
    assert_fails(floating.factorize(), Numerical, "beyond single precision");
    let exact =
        SparseMatrix::from_diagonals(&[(-1, -&one), (0, &one * 2.0), (1, -one)], [9000, 9000]).unwrap();
    let x = Array::ones([9000], &device());
    assert_close("exact values", &exact.solve(&exact.matmul(&x)).unwrap(), &x, 1e-6);
}

#[test]
fn scale_alone_is_no_breakdown_unless_the_answer_is_out_of_range() {
    let (penalised, b) =
        (SparseMatrix::from_diagonal(&list(&[1e20, 1.0, 2.0, 3.0])).unwrap(), list(&[1.0; 4]));
    assert!(residual(&penalised, &Iterative::new(&penalised).gmres(&b).unwrap().x, &b) <= 1e-5);
    assert_fails(Iterative::new(&matrix(&[[1e-200]])).cg(&list(&[1e200])), Numerical, "not finite");
    assert_fails(Iterative::new(&matrix(&[[1e200]])).cg(&list(&[1e-200])), Numerical, "stalled");
}
