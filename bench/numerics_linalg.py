"""Factorisations in PyTorch and CuPy, for peers.py. LU gives the packed factors, and the SVD both sets of vectors."""

from collections.abc import Callable
from functools import partial
from typing import Any

Call = Callable[[], Any]

LARGE = (8192, 8192)
SMALLER = (1024, 1024)
BATCH = (16384, 32, 32)


def definite(a: Any, identity: Any) -> Any:
    """The eigenvalues of a + aᵀ are within about 3√n of zero."""
    return a + a.swapaxes(-1, -2) + identity * (4 * len(identity) ** 0.5 + 8)


def in_torch(function: str, shape: tuple[int, ...]) -> Call:
    import torch

    a = torch.randn(shape, device="cuda")
    if function == "cholesky":
        a = definite(a, torch.eye(shape[-1], device="cuda"))
    return partial(getattr(torch.linalg, function), a)


def in_cupy(function: str, shape: tuple[int, ...]) -> Call:
    import cupy
    import cupyx.scipy.linalg

    a = cupy.random.standard_normal(shape, dtype="float32")
    if function == "cholesky":
        a = definite(a, cupy.eye(shape[-1], dtype="float32"))
    return partial(getattr(cupyx.scipy.linalg if function == "lu_factor" else cupy.linalg, function), a)


TORCH: dict[str, Callable[[], Call]] = {
    "cholesky": partial(in_torch, "cholesky", LARGE),
    "cholesky_batch": partial(in_torch, "cholesky", BATCH),
    "lu": partial(in_torch, "lu_factor", LARGE),
    "svd": partial(in_torch, "svd", SMALLER),
}

CUPY: dict[str, Callable[[], Call]] = {
    "cholesky": partial(in_cupy, "cholesky", LARGE),
    "cholesky_batch": partial(in_cupy, "cholesky", BATCH),
    "lu": partial(in_cupy, "lu_factor", LARGE),
    "svd": partial(in_cupy, "svd", SMALLER),
}
