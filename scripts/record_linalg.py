"""Records what NumPy and SciPy make of some matrices, for the tests of `warpline::linalg`.

usage: python scripts/record_linalg.py crates/warpline/tests/numerics/recorded/linalg.npz

An array is called `KIND.CASE.RESULT`, where KIND is `real` or `complex`. The inputs, `a` and `b`, are exact in
single precision, and the results are computed in double.
"""

import sys
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

Matrix = NDArray[Any]


def of_any_shape(a: Matrix, b: Matrix) -> dict[str, Any]:
    solution, _, rank, _ = np.linalg.lstsq(a, b)
    return {
        "a": a,
        "b": b,
        "svdvals": np.linalg.svdvals(a),
        "lstsq": solution,
        "residuals": (abs(a @ solution - b) ** 2).sum(0),
        "rank": np.int64(rank),
        "pinv": np.linalg.pinv(a, rtol=max(a.shape) * sys.float_info.epsilon),
    }


def of_full_rank(a: Matrix) -> dict[str, Any]:
    return {"abs_r": abs(np.linalg.qr(a).R), "cond": np.linalg.cond(a)}


def of_pivoted(a: Matrix) -> dict[str, Any]:
    """Libraries measure complex pivots in different norms, so those of a complex matrix are made to stand out."""
    if np.iscomplexobj(a):
        a = np.roll(a + 16 * np.eye(*a.shape), 2, axis=0)
    places, lower, upper = scipy.linalg.lu(a, p_indices=True)
    return {"a": a, "b": a, "permutation": np.argsort(places), "l": lower, "u": upper}


def of_regular(a: Matrix, b: Matrix) -> dict[str, Any]:
    sign, ln_abs = np.linalg.slogdet(a)
    return {
        "solve": np.linalg.solve(a, b),
        "solve_adjoint": scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), b, trans=2),
        "inv": np.linalg.inv(a),
        "det": np.linalg.det(a),
        "sign": sign,
        "ln_abs": ln_abs,
        "fifth_power": np.linalg.matrix_power(a, 5),
        "inverse_square": np.linalg.matrix_power(a, -2),
        "eigvals": np.linalg.eigvals(a),
        "eigvalsh": np.linalg.eigvalsh(a),
    }


def of_definite(a: Matrix, b: Matrix) -> dict[str, Any]:
    lower = np.linalg.cholesky(a)
    return {"cholesky": lower, "cholesky_solve": scipy.linalg.cho_solve((lower, True), b)}


def cases(is_complex: bool) -> dict[str, dict[str, Any]]:
    generator = np.random.default_rng(6)

    def draw(*shape: int) -> Matrix:
        real, imaginary = generator.integers(-512, 512, (2, *shape)) / 256
        return np.asarray(real + 1j * imaginary if is_complex else real)

    square, tall, wide, b = draw(5, 5), draw(7, 3), draw(3, 6), draw(7, 2)
    definite = square @ square.conj().T + np.eye(5)
    return {
        "square": of_any_shape(square, b[:5]) | of_full_rank(square) | of_regular(square, b[:5]),
        "definite": of_any_shape(definite, b[:5]) | of_definite(definite, b[:5]),
        "tall": of_any_shape(tall, b) | of_full_rank(tall),
        "wide": of_any_shape(wide, b[:3]) | of_full_rank(wide),
        "square_pivoted": of_pivoted(square),
        "tall_pivoted": of_pivoted(tall),
        "wide_pivoted": of_pivoted(wide),
        "tall_deficient": of_any_shape(draw(7, 2) @ draw(2, 4), b),
        "wide_deficient": of_any_shape(draw(3, 1) @ draw(1, 5), b[:3]),
        "zero": of_any_shape(0 * tall, b),
    }


def main() -> None:
    arrays = {
        f"{kind}.{case}.{name}": np.array(value, order="C")
        for kind in ("real", "complex")
        for case, results in cases(kind == "complex").items()
        for name, value in results.items()
    }
    np.savez_compressed(sys.argv[1], allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
