"""Records NumPy's Fourier transforms for the tests.

usage: record_fft.py crates/warpline/tests/numerics/recorded/fft.npz

A result's name is the call that made it: `function input axes lengths norm`, with `-` for no lengths.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

SHAPES = {"line": (13,), "plane": (5, 6), "cube": (3, 4, 5), "four": (2, 3, 2, 4), "thin": (1, 4, 1)}

# The input, the axes, the lengths and the normalisation. No spectrum here is Hermitian.
CASES: list[tuple[str, tuple[int, ...], tuple[int, ...] | None, str]] = [
    ("line", (-1,), None, "backward"),
    ("line", (0,), (8,), "ortho"),
    ("line", (0,), (31,), "forward"),
    ("line", (0,), (1,), "backward"),
    ("line", (0,), (2,), "backward"),
    ("plane", (0,), None, "ortho"),
    ("plane", (0, 1), None, "backward"),
    ("plane", (1, 0), (4, 7), "forward"),
    ("plane", (0, 1), (6, 1), "backward"),
    ("cube", (1,), (5,), "backward"),
    ("cube", (0, 2), (4, 4), "ortho"),
    ("cube", (0, 1, 2), (3, 4, 6), "backward"),
    ("cube", (2, 0, 1), (2, 3, 7), "backward"),
    ("four", (0, 1, 2, 3), None, "backward"),
    ("four", (-1, 1), (3, 5), "forward"),
    ("thin", (0, 1, 2), (1, 4, 1), "ortho"),
    ("thin", (2, 1), None, "backward"),
]


def main(path: str) -> None:
    random = np.random.default_rng(0)
    arrays: dict[str, NDArray[Any]] = {}
    for name, shape in SHAPES.items():
        arrays[name] = (random.integers(-64, 64, shape) + 1j * random.integers(-64, 64, shape)) / 16
    for name, axes, lengths, norm in CASES:
        z = arrays[name]
        call = f"{name} {','.join(map(str, axes))} {','.join(map(str, lengths or '-'))} {norm}"
        for function, x in [("fft", z), ("ifft", z), ("rfft", z.real), ("irfft", z)]:
            arrays[f"{function} {call}"] = getattr(np.fft, f"{function}n")(x, lengths, axes, norm)
        if len(axes) == 1:
            for function, x in [("hfft", z), ("ihfft", z.real)]:
                length = lengths[0] if lengths else None
                arrays[f"{function} {call}"] = getattr(np.fft, function)(x, length, axes[0], norm)
    for length in (1, 2, 7, 8):
        arrays[f"fftfreq {length}"] = np.fft.fftfreq(length, 0.3)
        arrays[f"rfftfreq {length}"] = np.fft.rfftfreq(length, 0.3)
    arrays["fftshift"] = np.fft.fftshift(arrays["cube"])
    arrays["ifftshift"] = np.fft.ifftshift(arrays["cube"], (0, -1))
    np.savez_compressed(path, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
