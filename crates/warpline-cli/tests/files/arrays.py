"""Writes arrays.bin: .npy files as NumPy saves them, each followed by its little-endian, row-major form.

Each file comes after its length in four bytes.
"""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SCALARS = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16 M8[ns] m8[s] S3 U2 V2"


def saved(array: NDArray[Any], version: tuple[int, int] | None = None) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return len(file.getvalue()).to_bytes(4, "little") + file.getvalue()


def sample(element: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    count = int(np.prod(shape)) * element.itemsize
    values = np.arange(count) % (2 if element.kind == "b" else 61)
    if element.kind == "U":
        return (np.arange(np.prod(shape)) + 10).astype(element).reshape(shape)
    return np.frombuffer(values.astype("u1").tobytes(), element).reshape(shape)


def main() -> None:
    record = np.dtype([("flag", "u1"), ("größe中", "<f4", (2,)), ("inner", [("a", "<i2"), ("b", "<u8")])])
    pairs = []
    for element in [*map(np.dtype, SCALARS.split()), record]:
        array = sample(element, (2, 3))
        swapped = np.asfortranarray(array.astype(element.newbyteorder(">")))
        version = (3, 0) if element.names else None
        pairs.append(saved(swapped, version) + saved(array, version))
    for shape in [(), (0,), (3, 0), (5,), (2, 3, 4), (2, 1, 3, 2)]:
        array = sample(np.dtype("<u2"), shape)
        pairs.append(saved(array.copy(order="F")) + saved(array))
    for major in (1, 2, 3):
        array = sample(np.dtype("<f4"), (3, 2))
        pairs.append(saved(array, (major, 0)) + saved(array))
    Path(__file__).with_suffix(".bin").write_bytes(b"".join(pairs))


if __name__ == "__main__":
    main()
