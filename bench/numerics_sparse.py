"""Sparse products with a vector in PyTorch and CuPy, for peers.py. Both get CSR with 32-bit indices."""

from collections.abc import Callable
from functools import partial
from typing import Any

Call = Callable[[], Any]

SIDE = 4096
SCATTERED_ROWS = 1 << 21


def grid(xp: Any, arange: Callable[[int], Any]) -> tuple[Any, Any]:
    """The rows' lengths and the columns of a five-point stencil."""
    points = arange(SIDE * SIDE)
    across = points % SIDE
    columns = xp.stack([points - SIDE, points - 1, points, points + 1, points + SIDE], 1)
    inside = xp.stack(
        [points >= SIDE, across > 0, points >= 0, across < SIDE - 1, points < SIDE * (SIDE - 1)], 1
    )
    return inside.sum(1), columns[inside]


def scattered(xp: Any, arange: Callable[[int], Any]) -> tuple[Any, Any]:
    """Rows of 1 to 32 entries, each at a hashed place in its own 32nd of the columns."""
    rows, slots, band = arange(SCATTERED_ROWS)[:, None], arange(32)[None, :], SCATTERED_ROWS // 32
    inside = slots <= (rows * 2654435761 >> 16) % 32
    columns = slots * band + ((rows * 32 + slots) * 2654435761 >> 12) % band
    return inside.sum(1), columns[inside]


def in_torch(places: Callable[..., tuple[Any, Any]], dtype: str) -> Call:
    import torch

    lengths, columns = places(torch, partial(torch.arange, device="cuda"))
    offsets = torch.cat([lengths[:1] * 0, lengths.cumsum(0)])
    values, x = (
        torch.randn(len(like), device="cuda", dtype=getattr(torch, dtype)) for like in (columns, lengths)
    )
    return partial(
        torch.mv, torch.sparse_csr_tensor(offsets.int(), columns.int(), values, (len(x), len(x))), x
    )


def in_cupy(places: Callable[..., tuple[Any, Any]], dtype: str) -> Call:
    import cupy
    from cupyx.scipy import sparse

    lengths, columns = places(cupy, cupy.arange)
    offsets = cupy.concatenate([lengths[:1] * 0, lengths.cumsum()])
    values, x = (cupy.random.standard_normal(len(like), dtype=dtype) for like in (columns, lengths))
    matrix = sparse.csr_matrix((values, columns.astype("int32"), offsets.astype("int32")), (len(x), len(x)))
    return partial(matrix.dot, x)


WORKLOADS = {
    "spmv": (grid, "float32"),
    "spmv_f64": (grid, "float64"),
    "spmv_scattered": (scattered, "float32"),
}
TORCH: dict[str, Callable[[], Call]] = {
    name: partial(in_torch, *inputs) for name, inputs in WORKLOADS.items()
}
CUPY: dict[str, Callable[[], Call]] = {name: partial(in_cupy, *inputs) for name, inputs in WORKLOADS.items()}
