"""Records true values of the `f64` math functions, for the tests to compare with.

Usage: python reference_values.py [--count N] > reference_values.txt (needs mpmath)

A line holds a function's name, its arguments, the true value rounded to `f64`, and what that
rounding took away, in ULP. Floats are given as their bits, in hexadecimal.
"""

import argparse
import math
import random
import struct
from collections.abc import Callable
from typing import Any, TypeAlias

from mpmath import mp  # type: ignore[import-untyped]

Real: TypeAlias = Any  # mpmath has no type annotations.
Sampler: TypeAlias = Callable[[], tuple[float, ...]]

generator = random.Random(1)


def between(low: float, high: float) -> Sampler:
    """Evenly spread values, with every bit of the significand in use."""
    return lambda: (generator.uniform(low, high) * (1 - generator.random() * 1e-9),)


def octaves(low: int, high: int, center: float = 0, signs: tuple[int, ...] = (1, -1)) -> Sampler:
    """Values whose distance from `center` has an evenly spread exponent."""

    def sample() -> tuple[float]:
        distance = math.ldexp(generator.uniform(1, 2), generator.randrange(low, high))
        return (center + generator.choice(signs) * distance,)

    return sample


def both(first: Sampler, second: Sampler) -> Sampler:
    """Two independent arguments."""
    return lambda: first() + second()


def powers(bases: Sampler) -> Sampler:
    """A base, and an exponent that puts the power anywhere in the range."""

    def sample() -> tuple[float, float]:
        (base,) = bases()
        return base, generator.uniform(-745, 709) / math.log(base)

    return sample


def whole_powers() -> tuple[float, float]:
    """A base and an integer exponent that put the power anywhere in the range."""
    exponent = generator.choice((1, -1)) * round(2 ** generator.uniform(1, 30))
    return generator.choice((1, -1)) * math.exp(generator.uniform(-709, 709) / exponent), exponent


def quarter_turns() -> tuple[float]:
    """The floats nearest to multiples of pi / 2, where reducing the angle cancels most."""
    return (float(round(2 ** generator.uniform(0, 52)) * mp.pi / 2),)


def poles() -> tuple[float]:
    """Values near the poles of the gamma function."""
    return (octaves(-44, -1)()[0] - generator.randrange(40),)


ANY = octaves(-1074, 1024)
POSITIVE = octaves(-1074, 1024, signs=(1,))
SMALL = octaves(-60, 0)
UNDER_ONE = octaves(-53, -1, center=1, signs=(-1,))
NEAR_ONE = octaves(-52, -1, center=1)
LOGARITHM = [POSITIVE, NEAR_ONE, between(0.6, 1.5), between(0, 8)]
ANGLE = [ANY, between(-7, 7), octaves(-30, 60), quarter_turns]
UNIT = [SMALL, between(-1, 1), between(0.4, 0.7), UNDER_ONE]
HYPERBOLIC = [SMALL, between(-1.5, 1.5), between(-40, 40), between(-710.4, 710.4)]
GAMMA = [between(0, 3), between(-12, 12), between(-185, 171.6), poles, NEAR_ONE, octaves(-51, -1, center=2)]
PLANE = [both(ANY, ANY), both(between(-2, 2), between(-2, 2)), both(octaves(-9, 9), octaves(-9, 9))]

FUNCTIONS: dict[str, tuple[Callable[..., Real], list[Sampler]]] = {
    "exp": (mp.exp, [SMALL, between(-2, 2), between(-746, 709.7)]),
    "exp2": (lambda x: 2**x, [SMALL, between(-2, 2), between(-1076, 1024)]),
    "exp10": (lambda x: 10**x, [SMALL, between(-2, 2), between(-324, 308.2)]),
    "exp_m1": (mp.expm1, [SMALL, between(-1, 1), between(-45, 45), between(0, 709.7)]),
    "ln": (mp.log, LOGARITHM),
    "log2": (lambda x: mp.log(x, 2), LOGARITHM),
    "log10": (mp.log10, LOGARITHM),
    "ln_1p": (mp.log1p, [POSITIVE, SMALL, between(-1, 2), octaves(-53, 60, center=-1, signs=(1,))]),
    "log": (mp.log, [both(POSITIVE, POSITIVE), both(between(0, 4), NEAR_ONE)]),
    "powf": (mp.power, [powers(POSITIVE), powers(NEAR_ONE), powers(between(0.6, 1.5))]),
    "powi": (mp.power, [whole_powers]),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), [ANY, between(1, 8)]),
    "hypot": (mp.hypot, PLANE),
    "rsqrt": (lambda x: 1 / mp.sqrt(x), [POSITIVE, between(1, 4)]),
    "sin": (mp.sin, ANGLE),
    "cos": (mp.cos, ANGLE),
    "tan": (mp.tan, ANGLE),
    "asin": (mp.asin, UNIT),
    "acos": (mp.acos, UNIT),
    "atan": (mp.atan, [octaves(-60, 60), between(-3, 3)]),
    "atan2": (mp.atan2, PLANE),
    "sinh": (mp.sinh, HYPERBOLIC),
    "cosh": (mp.cosh, HYPERBOLIC),
    "tanh": (mp.tanh, [SMALL, between(-1, 1), between(-20, 20)]),
    "asinh": (mp.asinh, [ANY, octaves(-60, 60), between(-2, 2)]),
    "acosh": (mp.acosh, [octaves(0, 1024, signs=(1,)), octaves(-52, 60, 1, (1,)), between(1.001, 2)]),
    "atanh": (mp.atanh, UNIT),
    "erf": (mp.erf, [SMALL, between(-1.5, 1.5), between(-6, 6)]),
    "erfc": (mp.erfc, [SMALL, between(-6, 6), between(0, 2), between(0, 27.3)]),
    "erfinv": (mp.erfinv, UNIT),
    "gamma": (mp.gamma, [*GAMMA, octaves(-1020, 0)]),
    "ln_gamma": (lambda x: mp.loggamma(x).real, [*GAMMA, POSITIVE, octaves(-60, 20)]),
}


def bits(value: float) -> str:
    """A float's bits in hexadecimal."""
    return struct.pack(">d", value).hex()


def main() -> None:
    """Prints the cases."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=64, help="cases for each function")
    count = parser.parse_args().count
    mp.prec = 128
    for name, (function, samplers) in FUNCTIONS.items():
        for i in range(count):
            arguments = samplers[i % len(samplers)]()
            value = function(*map(mp.mpf, arguments))
            rounded = float(mp.nstr(value, 40))  # mpmath's own conversion rounds subnormals twice.
            lost = float((value - rounded) / math.ulp(rounded)) if math.isfinite(rounded) else 0
            print(name, *map(bits, arguments), bits(rounded), f"{lost:.3f}")


if __name__ == "__main__":
    main()
