//! Making matrices, their arithmetic, and mistakes in both.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpline::ErrorKind::{InvalidArgument, Shape};
use warpline::Triangle;
use warpline::prelude::*;
use warpline::sparse::{Format, Iterative, SparseMatrix};

use super::{assert_fails, formats, laplacian, list, matrix};
use crate::support::{assert_close, batched, device, random, variants};

/// A matrix of small whole numbers from entries in any order, and its rows.
fn scattered(shape: [usize; 2], generator: &mut SmallRng) -> (SparseMatrix<f64>, Vec<Vec<f64>>) {
    let (mut dense, mut triplets) = (vec![vec![0.0; shape[1]]; shape[0]], Vec::new());
    for _ in 0..generator.random_range(0..=shape[0] * shape[1]) {
        let ([row, column], value) =
            (shape.map(|len| generator.random_range(0..len)), generator.random_range(-4..5));
        dense[row][column] += f64::from(value);
        triplets.push((row, column, value.into()));
    }
    let matrix = SparseMatrix::from_triplets(triplets, shape, &device()).unwrap();
    (formats(&matrix)[generator.random_range(0..4)].clone(), dense)
}

#[track_caller]
fn assert_is(array: Array<f64>, [rows, columns]: [usize; 2], element: impl Fn(usize, usize) -> f64) {
    let expected: Vec<_> = (0..rows * columns).map(|at| element(at / columns, at % columns)).collect();
    assert_eq!((array.shape(), array.to_vec().unwrap()), (&[rows, columns][..], expected));
}

#[test]
fn random_matrices_agree_with_loops() {
    let generator = &mut SmallRng::seed_from_u64(1);
    for _ in 0..30 {
        let [m, k, n] = [(); 3].map(|()| [0, 1, 2, 11, 37][generator.random_range(0..5)]);
        let [(a, left), (b, right), (c, other)] =
            [[m, k], [k, n], [m, k]].map(|shape| scattered(shape, generator));
        let dense = |matrix: warpline::Result<SparseMatrix<f64>>| matrix.unwrap().to_dense().unwrap();
        let product = |i: usize, j: usize| (0..k).map(|l| left[i][l] * right[l][j]).sum();
        assert_is(dense(a.matmul_sparse(&b)), [m, n], product);
        assert_is(a.matmul(&b.to_dense().unwrap()), [m, n], product);
        assert_is(b.rmatmul(&a.to_dense().unwrap()), [m, n], product);
        assert_is(dense(2.0 * &a - &c / 4.0), [m, k], |i, j| 2.0 * left[i][j] - other[i][j] / 4.0);
        assert_is(dense(&a + -&a * 3.0), [m, k], |i, j| -2.0 * left[i][j]);
        assert_is(a.sum_axis(-1).insert_axis(1), [m, 1], |i, _| left[i].iter().sum());
        assert_is(a.sum_axis(0).insert_axis(0), [1, k], |_, j| left.iter().map(|row| row[j]).sum());

        let offset = generator.random_range(-3..4) as isize;
        let distance = |i: usize, j: usize| j as isize - i as isize;
        assert_is(
            dense(a.tril(offset)),
            [m, k],
            |i, j| if distance(i, j) <= offset { left[i][j] } else { 0.0 },
        );
        assert_is(
            dense(a.triu(offset)),
            [m, k],
            |i, j| if distance(i, j) >= offset { left[i][j] } else { 0.0 },
        );
        let band = SparseMatrix::from_diagonals(&[(offset, a.diagonal(offset).unwrap())], [m, k]);
        assert_is(dense(band), [m, k], |i, j| if distance(i, j) == offset { left[i][j] } else { 0.0 });

        let moved = a.to_device(&Device::cpu()).unwrap().to_device(&device()).unwrap();
        assert_eq!(moved.format(), a.format());
        assert_is(dense(Ok(moved.t())), [k, m], |j, i| left[i][j]);
        let nonzero = left.iter().flatten().filter(|&&value| value != 0.0).count();
        assert_eq!(a.select(&a.values().not_equal(0.0)).unwrap().nnz(), nonzero);
    }
}

#[test]
fn dense_operands_can_have_any_layout() {
    let a = laplacian(3, 0.5);
    let (lower, factors) = (a.triangular(Triangle::Lower).unwrap(), a.factorize().unwrap());
    let operations: [&dyn Fn(&Array<f64>) -> _; 3] =
        [&|x| a.matmul(x), &|x| lower.solve(x), &|x| factors.solve(x).unwrap()];
    for operation in operations {
        for x in [random([9], 1), random([9, 9], 2)] {
            let expected = operation(&x);
            variants(&x).iter().for_each(|(name, x)| assert_close(name, &operation(x), &expected, 0.0));
        }
        let x = random([9, 1], 3);
        assert_close("a batch", &operation(&batched(&x, 2)), &batched(&operation(&x), 2), 1e-14);
        for shape in [&[9, 0][..], &[0, 9, 2]] {
            assert_close("nothing", &operation(&random(shape, 0)), &random::<f64>(shape, 0), 0.0);
        }
    }
}

#[test]
fn empty_rows_give_zeros_whatever_the_memory_held() {
    let a = SparseMatrix::from_triplets([(700, 1, 2.0)], [3000, 2], &device()).unwrap();
    for width in [1, 3] {
        drop(Array::full([3000, width], f64::NAN, &device()).eval().unwrap());
        assert_is(a.matmul(&Array::ones([2, width], &device())), [3000, width], |i, _| {
            f64::from(i == 700) * 2.0
        });
    }
}

#[test]
fn rows_of_any_length_are_multiplied_by_a_vector() {
    // The full rows lie together, so that some blocks have many more entries than the mean, and others none.
    for longest in [128, 129] {
        let len =
            |row: usize| if (40..100).contains(&row) { longest - row % 3 } else { row % 2 * (row / 250) };
        let triplets = (0..300).flat_map(|i| (0..len(i)).map(move |j| (i, j + i % 5, (i + j) as f64)));
        let a = SparseMatrix::from_triplets(triplets, [300, 140], &device()).unwrap();
        let product = a.matmul(&Array::arange(0.0, 140.0, 1.0, &device()).insert_axis(1));
        assert_is(product, [300, 1], |i, _| (0..len(i)).map(|j| ((i + j) * (j + i % 5)) as f64).sum());
    }
}

#[test]
fn compressed_input_is_sorted_and_summed() {
    let (offsets, indices, values) =
        (list(&[0i64, 3, 3, 4]), list(&[1i32, 0, 1, 0]), list(&[1.0, 2.0, 4.0, 8.0]));
    let csr = SparseMatrix::from_csr(&offsets, &indices, &values, [3, 2]).unwrap();
    assert_eq!(csr.offsets().unwrap().to_vec().unwrap(), [0, 2, 2, 3]);
    assert_eq!(csr.values().to_vec().unwrap(), [2.0, 5.0, 8.0]);
    let csc = SparseMatrix::from_csc(&offsets, &indices, &values, [2, 3]).unwrap();
    assert_eq!(
        (csc.format(), csc.to_dense().unwrap().to_vec().unwrap()),
        (Format::Csc, vec![2.0, 0.0, 8.0, 5.0, 0.0, 0.0])
    );
    assert_eq!(csc.with_values(&list(&[1.0, 1.0, 1.0])).sum_axis(1).to_vec().unwrap(), [2.0, 1.0]);
}

#[test]
fn a_matrix_does_not_change_with_the_arrays_that_it_was_made_of() {
    let (mut indices, mut values) = (list(&[0u32, 1]), list(&[1.0, 2.0]));
    let graph = device().capture(|| {
        indices += 1_000_000;
        values += 1.0;
        (&indices, &values).eval()
    });
    let graph = graph.unwrap();
    let a = SparseMatrix::from_coo(&indices, &indices, &values, [2, 2]).unwrap();
    graph.launch().unwrap();
    assert_eq!(indices.to_vec().unwrap(), [1_000_000, 1_000_001]);
    assert_eq!(a.matmul(&list(&[1.0, 1.0])).to_vec().unwrap(), [1.0, 2.0]);
}

#[test]
fn products_and_triangular_solves_can_be_captured() {
    let a = matrix(&[[2.0, 0.0], [4.0, 1.0]]).t();
    let (upper, mut x) =
        (matrix(&[[1.0, 0.0], [0.0, 0.5]]).triangular(Triangle::Upper).unwrap(), list(&[1.0, 1.0]));
    let graph = device().capture(|| {
        let same = SparseMatrix::eye(2, &device())?.kron(&SparseMatrix::eye(1, &device())?)?;
        x.assign(same.matmul(&upper.solve(&a.matmul(&x))));
        x.eval().map(drop)
    });
    let graph = graph.unwrap();
    assert_eq!(a.matmul(&list(&[1.0, 0.0])).to_vec().unwrap(), [2.0, 0.0]);
    (0..2).for_each(|_| graph.launch().unwrap());
    assert_eq!(x.to_vec().unwrap(), [20.0, 4.0]);
}

#[test]
fn a_malformed_matrix_is_an_error_that_names_the_entry() {
    let coo = |rows: &[i64], columns: &[i64]| {
        SparseMatrix::from_coo(&list(rows), &list(columns), &list(&[1.0; 3]), [2, 3])
    };
    assert_fails(
        coo(&[0, 2, 5], &[0; 3]),
        InvalidArgument,
        "entry 1 of a sparse matrix is in row 2, which the shape [2, 3]",
    );
    assert_fails(coo(&[0; 3], &[0, 0, -1]), InvalidArgument, "entry 2 of a sparse matrix is in column -1");
    assert_fails(coo(&[1 << 32, 0, 0], &[0; 3]), InvalidArgument, "in row 4294967296");
    assert_fails(coo(&[0; 2], &[0; 3]), Shape, "rows of shape [2] and columns of shape [3]");

    let csr = |offsets: &[i64], columns: &[i32]| {
        SparseMatrix::from_csr(&list(offsets), &list(columns), &list(&[1.0; 3]), [3, 2])
    };
    assert_fails(csr(&[0, 1, 3], &[0; 3]), Shape, "offsets of shape [3]");
    assert_fails(csr(&[1, 2, 3, 4], &[0; 3]), InvalidArgument, "the first offset of a sparse matrix is 1");
    assert_fails(csr(&[0, 9, 2, 3], &[0; 3]), InvalidArgument, "offset 1 of a sparse matrix is 9");
    assert_fails(csr(&[-1, 1, 2, 3], &[0; 3]), InvalidArgument, "offset 0 of a sparse matrix is -1");
    assert_fails(
        csr(&[0, 2, 1, 3], &[0; 3]),
        InvalidArgument,
        "row 1 of a sparse matrix starts at offset 2 and ends at 1",
    );
    assert_fails(csr(&[0, 1, 2, 2], &[0; 3]), InvalidArgument, "the last offset of a sparse matrix is 2");
    assert_fails(
        csr(&[0, 1, 2, 3], &[0, i32::MIN, 0]),
        InvalidArgument,
        "entry 1 of a sparse matrix is in column -2147483648",
    );

    let failed = list(&[0i64; 3]).take(&list(&[0, 7, 0]));
    let from_failure = SparseMatrix::from_coo(&failed, &failed, &list(&[1.0; 3]), [2, 2]);
    assert_fails(from_failure, warpline::ErrorKind::Panic, "index 7");
    assert_eq!(coo(&[1; 3], &[2; 3]).unwrap().values().to_vec().unwrap(), [3.0]);
}

#[test]
fn sizes_go_up_to_the_limit_and_no_further() {
    let len = 2_000_000_000;
    let vast =
        SparseMatrix::from_triplets([(len - 1, 5, 1.0), (3, len - 1, 2.0)], [len, len], &device()).unwrap();
    let sum = (&vast + vast.t()).unwrap();
    assert_eq!(sum.row_indices().to_vec().unwrap(), [3, 5, len - 1, len - 1]);
    assert_eq!(sum.values().to_vec().unwrap(), [2.0, 1.0, 2.0, 1.0]);
    let entries = [(0, 7, 1.0), (0, 7 + (1 << 30), 2.0), (1, 7, 4.0), (1, 7 + (1 << 30), 8.0)];
    let wide = matrix(&[[1.0, 1.0]])
        .matmul_sparse(&SparseMatrix::from_triplets(entries, [2, len], &device()).unwrap());
    assert_eq!(wide.unwrap().values().to_vec().unwrap(), [5.0, 10.0]);
    assert_fails(vast.to_dense(), Shape, "2000000000");
    assert_fails(vast.kron(&sum), Shape, "32 bits");
    assert_fails(SparseMatrix::<f64>::eye(1 << 31, &device()), Shape, "32 bits");
    assert_fails(SparseMatrix::<f64>::zeros([1, 2, 3], &device()), Shape, "two axes");
    assert_fails(vast.offsets(), InvalidArgument, "to_csr");
}

#[test]
fn shapes_that_do_not_fit_panic_with_both() {
    let (a, x) = (matrix(&[[1.0; 3]; 2]), list(&[1.0; 4]));
    let square = matrix(&[[1.0]]);
    let mistakes: [(&dyn Fn(), &str); 7] = [
        (&|| drop(a.matmul(&x)), "of shape [2, 3] and an array of shape [4]"),
        (&|| drop(a.rmatmul(&x)), "[4] on the left of a sparse matrix of shape [2, 3]"),
        (&|| drop(a.matmul_sparse(&a)), "[2, 3] and [2, 3]"),
        (&|| drop(&a + a.t()), "[2, 3] and [3, 2]"),
        (&|| drop(a.solve(&x)), "`solve` needs a square matrix"),
        (&|| drop(square.solve_triangular(&x, Triangle::Lower)), "[1, 1] and an array of shape [4]"),
        (&|| drop(Iterative::new(&square).cg(&x)), "[1, 1] for a right-hand side of shape [4]"),
    ];
    for (mistake, text) in mistakes {
        let message = catch_unwind(AssertUnwindSafe(mistake)).unwrap_err().downcast::<String>().unwrap();
        assert!(message.contains(text), "{message}");
    }
}
