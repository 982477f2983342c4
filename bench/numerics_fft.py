"""Fourier transforms in PyTorch and CuPy, for peers.py."""

from collections.abc import Callable
from functools import partial
from typing import Any

Call = Callable[[], Any]

# name -> the function, and the input's shape and type
WORKLOADS = {
    "rfft_3d": ("rfftn", (512, 512, 512), "float32"),
    "irfft_3d": ("irfftn", (512, 512, 257), "complex64"),
    "fft_4d": ("fftn", (64, 64, 128, 128), "complex64"),
}


def in_torch(function: str, shape: tuple[int, ...], dtype: str) -> Call:
    import torch

    return partial(
        getattr(torch.fft, function), torch.randn(shape, device="cuda", dtype=getattr(torch, dtype))
    )


def in_cupy(function: str, shape: tuple[int, ...], dtype: str) -> Call:
    import cupy

    floats = (*shape[:-1], shape[-1] * cupy.dtype(dtype).itemsize // 4)
    return partial(
        getattr(cupy.fft, function), cupy.random.standard_normal(floats, dtype="float32").view(dtype)
    )


TORCH: dict[str, Callable[[], Call]] = {name: partial(in_torch, *case) for name, case in WORKLOADS.items()}
CUPY: dict[str, Callable[[], Call]] = {name: partial(in_cupy, *case) for name, case in WORKLOADS.items()}
