#!/usr/bin/env python3
"""Records SciPy's results for the tests of sparse matrices, and files that it wrote."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io as files
from scipy import sparse
from scipy.sparse import linalg

OUTPUT = Path(__file__).parent.parent / "crates/warpline/tests/numerics/recorded/sparse.npz"
generator = np.random.default_rng(6)


def numbers(shape: tuple[int, ...], is_complex: bool) -> Any:
    """Sixteenths, which are exact in every type and pack well."""
    real, imaginary = generator.integers(1, 17, (2, *shape)) * generator.choice([-1, 1], (2, *shape)) / 16
    return real + 1j * imaginary if is_complex else real


def scattered(shape: tuple[int, int], count: int, is_complex: bool) -> Any:
    """Entries in no order, some in one place, and none in the first, third or last row."""
    rows = generator.choice([1, *range(3, shape[0] - 1)], count)
    return sparse.coo_array(
        (numbers((count,), is_complex), (rows, generator.integers(0, shape[1], count))), shape
    )


def cases(is_complex: bool) -> dict[str, Any]:
    a, b, c = (scattered(shape, 40, is_complex) for shape in [(9, 7), (9, 7), (7, 11)])
    found = {"rows": a.row.copy(), "columns": a.col.copy(), "values": a.data.copy()}
    found |= {"a": a.toarray(), "b": b.toarray(), "c": c.toarray()}
    for name, matrix in [("csr", a.tocsr()), ("csc", a.tocsc())]:
        found |= {
            f"{name}_offsets": matrix.indptr,
            f"{name}_indices": matrix.indices,
            f"{name}_values": matrix.data,
        }
    x, y = numbers((2, 7, 3), is_complex), numbers((4, 9), is_complex)
    found |= {"x": x, "a_x": np.stack([a @ matrix for matrix in x]), "y": y, "y_a": y @ a}
    found |= {"a_c": (a @ c).toarray(), "sum": (a + b).toarray(), "difference": (a - b).toarray()}
    found |= {"kron": sparse.kron(a, c.tocsr()[1:4, :2]).toarray(), "adjoint": a.conj().T.toarray()}

    square = (scattered((12, 12), 45, is_complex) + 3 * sparse.eye_array(12)).tocsr()
    definite, sides = (square.conj().T @ square).tocsr(), numbers((2, 12, 3), is_complex)
    found |= {"square": square.toarray(), "definite": definite.toarray(), "sides": sides}
    found["solved"] = np.stack([linalg.spsolve(square, side) for side in sides])
    for name, part in [("Lower", sparse.tril(square)), ("Upper", sparse.triu(square))]:
        for unit in ["", "Unit"]:
            options = {"lower": name == "Lower", "unit_diagonal": bool(unit)}
            found[unit + name] = np.stack(
                [linalg.spsolve_triangular(part.tocsr(), side, **options) for side in sides]
            )
    side, jacobi = sides[0, :, 0], sparse.diags_array(1 / definite.diagonal())
    found["cg_4"] = linalg.cg(definite, side, rtol=0, maxiter=4, M=jacobi)[0]
    found["gmres_6"] = linalg.gmres(square, side, rtol=0, restart=3, maxiter=2)[0]
    return found


def written() -> dict[str, Any]:
    """A file of each kind that the format has, as bytes, and the matrix in it."""
    found = {}
    for field in ["real", "integer", "complex", "pattern"]:
        part = numbers((5, 5), field == "complex") * 16 * (generator.random((5, 5)) < 0.4)
        part = part / 3 if field in ["real", "complex"] else part
        kinds = {"general": part[:, :4], "symmetric": part + part.T}
        kinds |= {} if field == "pattern" else {"skew-symmetric": part - part.T}
        kinds |= {"hermitian": part + part.conj().T} if field == "complex" else {}
        for symmetry, dense in kinds.items():
            dense = (dense != 0) * 1.0 if field == "pattern" else dense
            typed = dense.astype(np.int64) if field == "integer" else dense
            for form, matrix in [("coordinate", sparse.coo_array(typed)), ("array", typed)][
                : 2 - (field == "pattern")
            ]:
                file = io.BytesIO()
                files.mmwrite(file, matrix, comment="from SciPy", field=field, symmetry=symmetry)
                found[f"file {form} {field} {symmetry}"] = np.array(list(file.getvalue()), np.int32)
                found[f"matrix {form} {field} {symmetry}"] = dense
    return found


if __name__ == "__main__":
    arrays = {
        f"{kind} {name}": it for kind in ["real", "complex"] for name, it in cases(kind == "complex").items()
    }
    np.savez_compressed(OUTPUT, **arrays, **written())
