"""Records what NumPy prints and saves, for the arrays' tests, and checks that it opens what Warpline saves.

Usage: python numpy_formats.py record FOLDER [--count N]   writes the tests' `recorded` folder
       python numpy_formats.py check RECORDED SAVED...     compares each SAVED .npz with RECORDED
"""

import argparse
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
INEXACT = ["f2", "f4", "f8", "c8", "c16"]
NAN, INF = float("nan"), float("inf")

# A code, the values that repeat to fill the array, its shape, and the decimals that are asked for.
Case = tuple[str, Any, tuple[int, ...], int | None]


def chosen_cases() -> Iterator[Case]:
    """One on each side of each of NumPy's rules."""
    shapes = [
        (0,),
        (2, 0),
        (),
        (1,),
        (40,),
        (2, 30),
        (2, 2, 2),
        (1,) * 6 + (25,),
        (1001,),
        (7, 143),
        (6, 200),
    ]
    for shape in [*shapes, (200, 6), (7, 2, 80), (2, 7, 7, 11)]:
        yield "i4", np.arange(23) * 5 - 9, shape, None
    yield "u1", [1, 2, 3], (1000,), None
    yield "i8", [-(2**63), 0], (2,), None
    yield "u8", [2**64 - 1, 0], (5,), None
    for values, shape in [([1], ()), ([0], ()), ([1], (2,)), ([1, 0], (2, 15))]:
        yield "b1", values, shape, None
    rows: list[list[float]] = [[0.0, -0.0], [1, 2.5, -3.125], [1 / 3, 0.1], [1, 1000], [1, 1001]]
    rows += [[1e-4, 0.01], [9e-5], [999], [1000], [999999], [1e6], [99999999], [1e8], [1e-5, 1 / 3]]
    rows += [[NAN, INF], [-INF, 1], [NAN, 0.125], [INF, -1e-7], [0.999999999, 0.5], [2.0**-9, 2.0**-6]]
    rows += [[1e-120, 1e5], [2.0**-24], [9.999999999e9]]
    for code in ["f2", "f4", "f8"]:
        yield from ((code, row, (len(row),), None) for row in rows)
        for value in [0, -0.0, 1, 0.1, 1e-4, 1.5e-5, 999, 1e3, 123456.7, 1e6, 1e15, 1e16, NAN, -INF]:
            yield code, [value], (), None
    for decimals in [0, 3, 12]:
        yield from (("f8", row, (3,), decimals) for row in [[0.5, -2.5, 1 / 3], [1e-7, 2, NAN]])
    yield "f8", [1, 2, 3, 1e30, 4, 5, 6], (1001,), None
    numbers = [1 + 2j, -0.5j, 2j, 0j, complex(NAN, INF), complex(1.25, NAN), 1e-9 + 3j, 1e20 - 1e-20j]
    for code in ["c8", "c16"]:
        yield from ((code, [number], (), None) for number in numbers)
        yield from ((code, numbers[:count], (count,), None) for count in [2, 6, 7, 8])
        yield code, numbers[:2], (2, 5), 2


def random_cases(count: int) -> Iterator[Case]:
    random = np.random.default_rng(5)
    for _ in range(count):
        code = str(random.choice(INEXACT))
        shape = tuple(int(length) for length in random.integers(1, 4, random.integers(3)))
        parts = random.normal(size=(2, int(np.prod(shape)))).round(int(random.choice([1, 3, 17])))
        parts *= random.choice([2.0, 10.0]) ** random.integers(-5, 9) ** random.choice([0, 1, 1, 2])
        values = parts[0] + 1j * parts[1] if code[0] == "c" else parts[0]
        yield code, values, shape, int(random.integers(9)) if shape and random.random() < 0.2 else None


def printed(case: Case) -> str:
    """A line with the code, the shape, the decimals and the values' bytes, and then NumPy's text."""
    code, values, shape, decimals = case
    with np.errstate(over="ignore"):
        cycle = np.array(values, "<" + code)
    with np.printoptions() if decimals is None else np.printoptions(precision=decimals, floatmode="fixed"):
        text = str(np.resize(cycle, shape))
    return f"# {code};{' '.join(map(str, shape))};{decimals};{cycle.tobytes().hex()}\n{text}\n"


def arrays() -> dict[str, NDArray[Any]]:
    """Each counts up from 0, in row-major order. A complex number's imaginary part counts down."""
    named = {
        code: (np.arange(6) * (1 - 1j if code[0] == "c" else 1)).astype(code).reshape(2, 3) for code in CODES
    }
    return named | {
        "größe": np.array(0.0),
        "empty": np.zeros((3, 0)),
        "cube": np.arange(24.0).reshape(2, 3, 4),
    }


class Pipe(io.BytesIO):
    """A file that cannot seek, so that each entry's sizes follow its bytes."""

    def seek(self, offset: int, whence: int = 0, /) -> int:
        raise OSError


def record(folder: Path, count: int) -> None:
    (folder / "printed.txt").write_text("".join(map(printed, [*chosen_cases(), *random_cases(count)])))
    plain: dict[str, Any] = arrays()
    turned: dict[str, Any] = {
        name: array.astype(array.dtype.newbyteorder(">"), order="F") for name, array in plain.items()
    }
    np.save(folder / "turned.npy", turned["cube"])
    np.savez(folder / "stored.npz", **plain)
    np.savez_compressed(folder / "deflated.npz", **turned)
    # With no room in the 32-bit fields, it is written as an archive of over 4 GiB would be.
    pipe = Pipe()
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 0):
        np.savez_compressed(pipe, **plain)
    (folder / "zip64.npz").write_bytes(pipe.getvalue())
    np.savez(folder / "foreign.npz", text=np.array(["a"]), objects=np.array([None]))


def check(recorded: Path, saved: list[Path]) -> None:
    expected = np.load(recorded)
    for path in saved:
        assert zipfile.ZipFile(path).testzip() is None
        found = np.load(path)
        assert found.files == expected.files, found.files
        for name in expected.files:
            np.testing.assert_array_equal(found[name], expected[name], strict=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "check"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=100, help="how many random arrays to print")
    arguments = parser.parse_args()
    if arguments.action == "record":
        record(arguments.paths[0], arguments.count)
    else:
        check(arguments.paths[0], arguments.paths[1:])


if __name__ == "__main__":
    main()
