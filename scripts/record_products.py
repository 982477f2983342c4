"""Records what NumPy and SciPy give for the products and contractions that the tests compute.

usage: record_products.py crates/warpline/tests/numerics/recorded/products.npz

A case is named `function|argument`. Its result is under that name, and its operands under `name|0` and so on.
The operands are small complex integers, which any type holds exactly.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

Array = NDArray[Any]
Shapes = list[tuple[int, ...]]

EQUATIONS: dict[str, Shapes] = {
    "ii": [(3, 3)],
    "ii->i": [(3, 3)],
    "jiA": [(2, 3, 4)],
    "iji->j": [(2, 3, 2)],
    "i...i->...i": [(2, 3, 2)],
    "->": [()],
    ",ij": [(), (2, 3)],
    "i,i": [(5,), (5,)],
    "i,j->ji": [(2,), (3,)],
    "ij, jk -> ki": [(2, 3), (3, 4)],
    "ij,ij->ij": [(2, 1), (1, 3)],
    "ij,jk->ik": [(2, 1), (3, 4)],
    "ij,jk": [(2, 0), (0, 4)],
    "ij,kj->ik": [(0, 3), (2, 3)],
    "...ij,...jk": [(2, 1, 2, 3), (4, 3, 2)],
    "a...b,b...->...a": [(2, 3, 4), (4, 2, 1)],
    "bshd,bthd->bhst": [(2, 3, 2, 4), (2, 5, 2, 4)],
    "bi,oij,bj->bo": [(3, 2), (4, 2, 3), (3, 3)],
    "ij,ij,ij->": [(2, 3)] * 3,
    "iij,jkk,lm->im": [(2, 2, 3), (3, 2, 2), (4, 2)],
    "pi,qj,ijkl,rk,sl->pqrs": [(2, 3), (2, 2), (3, 2, 2, 3), (3, 2), (2, 3)],
    "ab,bc,cd,de,ef,fg,gh,hi,ij,jk,ka": [(2, 2)] * 11,
}

PAIRS: dict[str, list[Shapes]] = {
    "matmul": [
        [(3,), (3,)],
        [(3,), (2, 3, 4)],
        [(2, 4, 3), (3,)],
        [(2, 1, 4, 3), (3, 3, 2)],
        [(2, 0), (0, 3)],
    ],
    "dot": [[(), (2, 3)], [(3,), (3,)], [(2, 3), (3,)], [(2, 4, 3), (2, 3, 5)]],
    "vdot": [[(2, 3), (6,)], [(0,), (0,)]],
    "outer": [[(2, 2), (3,)]],
    "kron": [[(2, 3), (3, 2)], [(2,), (2, 1, 3)], [(), (2,)]],
}


def solve(a: Array, b: Array, lower: bool, unit: bool) -> Array:
    return np.asarray(scipy.linalg.solve_triangular(a, b, lower=lower, unit_diagonal=unit))


def cases() -> Iterator[tuple[str, Callable[..., Any], Shapes]]:
    for equation, shapes in EQUATIONS.items():
        yield f"einsum|{equation}", partial(np.einsum, equation), shapes
    for name, pairs in PAIRS.items():
        for number, shapes in enumerate(pairs):
            yield f"{name}|{number}", getattr(np, name), shapes
    yield "tensordot|", partial(np.tensordot, axes=([2, 0], [0, -1])), [(2, 3, 4), (4, 5, 2)]
    blas = scipy.linalg.blas
    for name in ("Lower", "Upper", "UnitLower", "UnitUpper"):
        lower, unit = "Lower" in name, "Unit" in name
        yield f"solve|{name}", partial(solve, lower=lower, unit=unit), [(4, 4), (4, 3)]
        yield f"triangular|{name}", partial(blas.ztrmm, 1, lower=lower, diag=unit), [(4, 4), (4, 3)]
        if not unit:
            yield f"symmetric|{name}", partial(blas.zhemm, 1, lower=lower), [(4, 4), (4, 3)]
    yield "gram|", lambda a: a @ a.conj().T, [(3, 5)]


def main() -> None:
    random, arrays = np.random.default_rng(0), dict[str, Any]()
    for name, function, shapes in cases():
        operands = [np.asarray(random.choice([-2, -1, 1, 2], (*shape, 2)) @ [1, 1j]) for shape in shapes]
        arrays[name] = np.asarray(function(*operands))
        arrays |= {f"{name}|{number}": operand.astype("c8") for number, operand in enumerate(operands)}
    np.savez_compressed(sys.argv[1], **arrays)


if __name__ == "__main__":
    main()
