//! Each operation in each type, against what `scripts/record_sparse.py` got from SciPy.

use warpline::Field;
use warpline::Triangle;
use warpline::prelude::*;
use warpline::sparse::{Format, Iterative, SparseMatrix};

use super::{formats, recorded};
use crate::support::{Recorded, assert_close, epsilon};

struct Cases(Recorded, &'static str);

impl Cases {
    fn array<T: Scalar>(&self, name: &str) -> Array<T> {
        self.0.array(&format!("{} {name}", self.1))
    }

    fn matrix<T: Field>(&self, name: &str) -> SparseMatrix<T> {
        SparseMatrix::from_dense(&self.array(name)).unwrap()
    }

    #[track_caller]
    fn check<T: Scalar>(&self, name: &str, ours: &Array<T>) {
        assert_close(name, ours, &self.array::<Complex<f64>>(name), 32.0 * epsilon::<T>());
    }
}

fn conversions_and_products<T: Field>(cases: &Cases) {
    let (rows, columns) = (cases.array::<usize>("rows"), cases.array("columns"));
    let a = SparseMatrix::<T>::from_coo(&rows, &columns, &cases.array("values"), [9, 7]).unwrap();
    let [csr, csc, ..] = formats(&a);
    assert_eq!([csr.format(), csc.format(), a.format()], [Format::Csr, Format::Csc, Format::Coo]);
    for (name, matrix, indices) in [("csr", &csr, csr.column_indices()), ("csc", &csc, csc.row_indices())] {
        cases.check(&format!("{name}_offsets"), &matrix.offsets().unwrap());
        cases.check(&format!("{name}_indices"), &indices);
        cases.check(&format!("{name}_values"), matrix.values());
    }
    let (b, c) = (cases.matrix::<T>("b"), cases.matrix::<T>("c"));
    let corner = SparseMatrix::from_dense(&cases.array::<T>("c").slice(s![1..4, ..2])).unwrap();
    for a in formats(&a) {
        cases.check("a", &a.to_dense().unwrap());
        cases.check("adjoint", &a.adjoint().to_dense().unwrap());
        cases.check("a_x", &a.matmul(&cases.array("x")));
        cases.check("y_a", &a.rmatmul(&cases.array("y")));
        let (x, expected) =
            (cases.array::<T>("x").slice(s![1, .., 2]), cases.array::<T>("a_x").slice(s![1, .., 2]));
        assert_close("a vector", &a.matmul(&x), &expected, 0.0);
        cases.check("a_c", &a.matmul_sparse(&c).unwrap().to_dense().unwrap());
        cases.check("sum", &(&a + &b).unwrap().to_dense().unwrap());
        cases.check("difference", &(&a - &b).unwrap().to_dense().unwrap());
        cases.check("kron", &a.kron(&corner).unwrap().to_dense().unwrap());
    }
}

fn solvers<T: Field>(cases: &Cases) {
    let (square, definite, sides) =
        (cases.matrix::<T>("square"), cases.matrix::<T>("definite"), cases.array("sides"));
    cases.check("solved", &square.solve(&sides).unwrap());
    for triangle in [Triangle::Lower, Triangle::Upper, Triangle::UnitLower, Triangle::UnitUpper] {
        cases.check(&format!("{triangle:?}"), &square.solve_triangular(&sides, triangle).unwrap());
    }
    let (side, jacobi) = (sides.slice(s![0, .., 0]), definite.jacobi().unwrap());
    let unsolved = Iterative::new(&definite).preconditioner(&jacobi).max_iterations(4).cg(&side).unwrap_err();
    cases.check("cg_4", &unsolved.last.x);
    let unsolved =
        Iterative::new(&square).tolerance(0.0).restart(3).max_iterations(6).gmres(&side).unwrap_err();
    cases.check("gmres_6", &unsolved.last.x);

    // What defines an incomplete factorisation: it has the matrix's places, and in those its product is right.
    for (matrix, factors) in [(&square, square.incomplete_lu()), (&definite, definite.incomplete_cholesky())]
    {
        let factors = factors.unwrap();
        let (lower, upper) = (factors.lower().matrix(), factors.upper().matrix());
        assert_eq!(lower.nnz() + upper.nnz(), matrix.nnz() + 12);
        let product = lower.matmul_sparse(&upper).unwrap();
        let on_pattern =
            product.to_dense().unwrap().gather([&matrix.row_indices(), &matrix.column_indices()]);
        assert_close("the factors' product", &on_pattern, matrix.values(), 8.0 * epsilon::<T>());
        assert_close(
            "the factors' inverse",
            &product.matmul(&factors.solve(&sides)),
            &sides,
            64.0 * epsilon::<T>(),
        );
    }
}

macro_rules! types {
    ($($name:ident $ty:ty, $kind:literal;)*) => {$(
        #[test]
        fn $name() {
            conversions_and_products::<$ty>(&Cases(recorded(), $kind));
            solvers::<$ty>(&Cases(recorded(), $kind));
        }
    )*};
}

types! {
    single f32, "real";
    double f64, "real";
    single_complex Complex<f32>, "complex";
    double_complex Complex<f64>, "complex";
}
