"""Dense products and contractions in PyTorch and CuPy, for peers.py. TF32 is off in both."""

from collections.abc import Callable
from functools import partial
from typing import Any

Call = Callable[[], Any]

SQUARE = (8192, 8192)
BATCH = (4096, 64, 64)
# A bilinear layer.
BILINEAR, BILINEAR_SHAPES = "bi,oij,bj->bo", [(4096, 256), (256, 256, 256), (4096, 256)]


def in_torch(function: str, dtype: str, shapes: list[tuple[int, ...]], *first: str) -> Call:
    import torch

    inputs = [torch.randn(shape, device="cuda", dtype=getattr(torch, dtype)) for shape in shapes]
    return partial(getattr(torch, function), *first, *inputs)


def in_cupy(function: str, shapes: list[tuple[int, ...]], *first: str, **options: bool) -> Call:
    import cupy

    inputs = [cupy.random.standard_normal(shape, dtype="float32") for shape in shapes]
    return partial(getattr(cupy, function), *first, *inputs, **options)


TORCH: dict[str, Callable[[], Call]] = {
    "matmul_bf16": partial(in_torch, "matmul", "bfloat16", [SQUARE] * 2),
    "matmul_f32": partial(in_torch, "matmul", "float32", [SQUARE] * 2),
    "matmul_batch": partial(in_torch, "matmul", "float32", [BATCH] * 2),
    "matmul_small": partial(in_torch, "matmul", "float32", [(128, 128)] * 2),
    "einsum": partial(in_torch, "einsum", "float32", list(BILINEAR_SHAPES), BILINEAR),
}

# CuPy has no products in bf16.
CUPY: dict[str, Callable[[], Call]] = {
    "matmul_f32": partial(in_cupy, "matmul", [SQUARE] * 2),
    "matmul_batch": partial(in_cupy, "matmul", [BATCH] * 2),
    "matmul_small": partial(in_cupy, "matmul", [(128, 128)] * 2),
    "einsum": partial(in_cupy, "einsum", list(BILINEAR_SHAPES), BILINEAR, optimize=True),
}
