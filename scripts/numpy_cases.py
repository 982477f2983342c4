"""Records what NumPy makes of the expressions in the arrays' tests.

The table has a line `expression => shape: elements` or `expression => error` for each. A test that misses
one prints `unrecorded: expression`, so this adds the new ones and evaluates the old ones again:

    cargo test --test arrays edge_cases | python scripts/numpy_cases.py TABLE

TABLE is crates/warpline/tests/arrays/recorded/edge_cases.txt. To drop the lines that no test uses, empty it
and do that twice.
"""

import argparse
import math
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

NAN, INF = float("nan"), float("inf")

# The arrays that the tests load by name.
INPUTS: dict[str, NDArray[Any]] = {
    "v": np.array([3, -1, 4, -1, 5], "i4"),
    "m": np.array([[2, 7, -1, 7], [-8, 0, 0, -8], [2, 8, -1, 3]], "i4"),
    "t": (np.arange(24, dtype="i4") * 7 % 11 - 4).reshape(2, 3, 4),
    "deep": (np.arange(24, dtype="i4") * 5 % 13).reshape(2, 1, 3, 1, 1, 2, 1, 2),
    "single": np.array(7, "i4"),
    "empty": np.zeros((2, 0, 3), "i4"),
    "ends": np.array([-128, -127, -7, -1, 0, 1, 7, 127], "i1"),
    "special": np.array([NAN, -INF, -2.5, -1, -0.5, -0.0, 0, 1e-40, 0.5, 1, 1.5, 3e38, INF], "f4"),
    "few": np.array([NAN, -INF, -7.5, -0.0, 0, 0.1, 2, INF], "f4"),
    "holes": np.array([[1, NAN, 3, NAN], [-INF, -INF, -INF, -INF], [2, INF, INF, -1], [4, 0.5, 4, 1]], "f4"),
    "plain": np.array([[0.25, -1.5, 3], [0.75, 2, -0.125]], "f8"),
    "half": np.array([0.1, -2.5, 1000.5, 2047, 60000, 6e-8], "f2"),
    "far": np.array(1e6 + np.arange(60) * 37 % 17 / 8, "f4"),
    "wide": np.array([-(2**127), -(2**100) - 1, -1, 2**64, 2**126 + 5], object),
}


def bf16(values: ArrayLike) -> NDArray[np.float32]:
    """Rounds to the nearest bfloat16, a type that NumPy lacks."""
    bits = np.asarray(values, "f4").view("u4")
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000, "u4").view(np.float32)


def changed(array: NDArray[Any], statement: str) -> NDArray[Any]:
    """A copy of an array after a statement in which it is called `a`."""
    copy = array.copy()
    exec(statement, {**NAMES, "a": copy})  # noqa: S102 (the statements are the tests' own)
    return copy


NAMES: dict[str, Any] = {**vars(np), **INPUTS, "math": math, "rec": np.rec, "bf16": bf16, "changed": changed}


def words(value: object) -> Iterator[str]:
    """The numbers in one element, each with the digits that Rust prints."""
    if isinstance(value, np.void):
        for name in value.dtype.names or ():
            yield from words(value[name])
    elif isinstance(value, np.complexfloating):
        yield from (str(value.real), str(value.imag))
    else:
        yield str(np.float32(value) if isinstance(value, np.float16) else value).lower()


def outcome(expression: str) -> str:
    try:
        array = np.asarray(eval(expression, dict(NAMES)))
    except (ValueError, IndexError, ZeroDivisionError):
        return "error"
    return " ".join([f"{list(array.shape)}:", *(word for value in array.flat for word in words(value))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    table: Path = parser.parse_args().table
    expressions = {line.split(" => ")[0] for line in table.read_text().splitlines()}
    expressions |= {line.split("unrecorded: ")[1].strip() for line in sys.stdin if "unrecorded: " in line}
    warnings.simplefilter("ignore")
    table.write_text("".join(f"{each} => {outcome(each)}\n" for each in sorted(expressions | set(INPUTS))))


if __name__ == "__main__":
    main()
