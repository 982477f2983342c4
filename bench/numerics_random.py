"""A gigabyte of random numbers in PyTorch and CuPy, for peers.py. cuRAND's own figures come from curand.cu."""

from collections.abc import Callable
from functools import partial
from typing import Any

Call = Callable[[], Any]


def in_torch(function: str, count: int, dtype: str) -> Call:
    import torch

    return partial(getattr(torch, function), count, device="cuda", dtype=getattr(torch, dtype))


def in_cupy(function: str, count: int, dtype: str) -> Call:
    import cupy

    return partial(getattr(cupy.random, function), count, dtype=dtype)


TORCH: dict[str, Callable[[], Call]] = {
    "normal": partial(in_torch, "randn", 1 << 28, "float32"),
    "normal_f64": partial(in_torch, "randn", 1 << 27, "float64"),
    "uniform": partial(in_torch, "rand", 1 << 28, "float32"),
}

CUPY: dict[str, Callable[[], Call]] = {
    "normal": partial(in_cupy, "standard_normal", 1 << 28, "float32"),
    "normal_f64": partial(in_cupy, "standard_normal", 1 << 27, "float64"),
    "uniform": partial(in_cupy, "random", 1 << 28, "float32"),
}
