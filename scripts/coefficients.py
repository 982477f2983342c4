"""Derives the math library's constants and polynomials, and writes its two `constants.rs`.

Usage: python coefficients.py MATH_FOLDER (needs mpmath)

Each polynomial is the shortest that meets its tolerance. Lawson's reweighted least squares brings
it close to the minimax one; its coefficients are then rounded to the target precision from the
lowest up, and those still free are fitted again to make up for each rounding.
"""

import argparse
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, TypeAlias

from mpmath import mp  # type: ignore[import-untyped]

Real: TypeAlias = Any  # mpmath has no type annotations.
Function: TypeAlias = Callable[[Real], Real]

NODES = 240
REWEIGHTINGS = 12
MOST_TERMS = 40


@dataclass(frozen=True)
class Format:
    """An IEEE 754 binary format."""

    folder: str
    width: int
    precision: int
    bias: int

    def round(self, value: Real) -> Real:
        """The nearest number of this precision."""
        with mp.workprec(self.precision):
            return +mp.mpf(value)

    def literal(self, value: Real) -> str:
        """The shortest Rust literal that reads back as `value`, rounded."""
        rounded = self.round(value)
        texts = (f"{float(rounded):.{digits}e}" for digits in range(17))
        return repr(float(next(text for text in texts if self.round(text) == rounded)))


@dataclass(frozen=True)
class Fit:
    """Asks that `weight(x) * |P(x) - target(x)|` be about `tolerance * 2^-precision` at most."""

    name: str
    meaning: str
    interval: tuple[Real, Real]
    target: Function
    weight: Function
    tolerance: float
    # If set, what Horner's rule must give at 1 in the target precision, rounding errors and all.
    value_at_one: Real = None


@dataclass(frozen=True)
class Node:
    """A point at which a fit is judged."""

    x: Real
    target: Real
    weight: Real


def least_squares(nodes: list[Node], emphasis: list[Real], terms: int, rounding: Function) -> list[Real]:
    """The best coefficients, lowest first, each rounded before the higher ones are settled."""
    column = [share * node.weight**2 for node, share in zip(nodes, emphasis, strict=True)]
    moments, projections = [], []
    for _ in range(2 * terms - 1):
        moments.append(mp.fsum(column))
        projections.append(mp.fdot(column, [node.target for node in nodes]))
        column = [value * node.x for value, node in zip(column, nodes, strict=True)]
    rows = [[*moments[i : i + terms], projections[i]] for i in range(terms)]
    # Eliminating from the top degree down leaves row i in terms of coefficients 0..=i alone.
    for pivot in reversed(range(terms)):
        for i in range(pivot):
            factor = rows[i][pivot] / rows[pivot][pivot]
            rows[i] = [a - factor * b for a, b in zip(rows[i], rows[pivot], strict=True)]
    coefficients: list[Real] = []
    for i, row in enumerate(rows):
        coefficients.append(rounding((row[-1] - mp.fdot(row[:i], coefficients)) / row[i]))
    return coefficients


def errors(nodes: list[Node], coefficients: list[Real]) -> list[Real]:
    """The weighted error at each node."""
    return [abs(node.weight * (mp.polyval(coefficients[::-1], node.x) - node.target)) for node in nodes]


def pin(coefficients: list[Real], value: Real, form: Format) -> list[Real]:
    """Moves the highest coefficient just far enough that Horner's rule gives `value` at 1."""
    step = mp.ldexp(1, -form.precision - 6)
    for steps in sorted(range(-64, 65), key=abs):
        moved = [*coefficients[:-1], form.round(coefficients[-1] + steps * step)]
        if reduce(lambda total, term: form.round(total + term), reversed(moved)) == value:
            return moved
    raise ValueError(f"no nearby polynomial gives {value} at 1")


def solve(fit: Fit, form: Format) -> tuple[list[Real], Real]:
    """The coefficients, and their greatest weighted error in units of `2^-precision`."""
    low, high = (mp.mpf(end) for end in fit.interval)
    points = (low + (high - low) * mp.sinpi(mp.mpf(2 * i + 1) / (4 * NODES)) ** 2 for i in range(NODES))
    nodes = [Node(x, fit.target(x), mp.ldexp(fit.weight(x), form.precision)) for x in points]
    for terms in range(2, MOST_TERMS):
        emphasis = [mp.one] * NODES
        for _ in range(REWEIGHTINGS):
            misses = errors(nodes, least_squares(nodes, emphasis, terms, mp.mpf))
            if max(misses) > 4 * fit.tolerance:
                break
            emphasis = [share * miss for share, miss in zip(emphasis, misses, strict=True)]
        if max(misses) <= fit.tolerance:
            coefficients = least_squares(nodes, emphasis, terms, form.round)
            if fit.value_at_one is not None:
                coefficients = pin(coefficients, fit.value_at_one, form)
            return coefficients, max(errors(nodes, coefficients))
    raise ValueError(f"{fit.name} needs {MOST_TERMS} terms or more: narrow its interval")


def erfc_inverse(value: Real) -> Real:
    """The argument at which erfc has this value."""
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / value), mp.sqrt(-mp.log(value)))


def erf_limit(form: Format) -> Real:
    """An argument from which erf rounds to 1."""
    return form.round(erfc_inverse(mp.ldexp(1, -form.precision - 2)))


def exp_limit(form: Format) -> Real:
    """A magnitude from which exp rounds to zero or overflows."""
    return mp.ceil((form.bias + form.precision) * mp.ln2)


def exponential_fits(form: Format) -> Iterator[Fit]:
    """The polynomials of the exponential, logarithmic and hyperbolic functions."""
    half = mp.ln2 / 2 + 0.0001
    yield Fit(
        "EXP",
        "e^r = 1 + r P(r)",
        (-half, half),
        lambda r: mp.expm1(r) / r,
        lambda r: r / mp.exp(r),
        0.2,
    )
    yield Fit(
        "EXP2",
        "2^r = 1 + r P(r)",
        (-0.5, 0.5),
        lambda r: (2**r - 1) / r,
        lambda r: r / 2**r,
        0.2,
    )
    tail = Fit(
        "EXP_TAIL",
        "e^r = 1 + r + r^2 P(r)",
        (-half, half),
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        0.05,
    )
    yield tail
    if form.width == 32:
        yield replace(tail, name="TANH_EXP", tolerance=0.3)
    yield Fit(
        "SINH",
        "sinh r = r + r^3 P(r^2)",
        (0, half**2),
        lambda z: (mp.sinh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z,
        0.1,
    )
    yield Fit(
        "COSH",
        "cosh r = 1 + r^2 P(r^2)",
        (0, half**2),
        lambda z: (mp.cosh(mp.sqrt(z)) - 1) / z,
        lambda z: z,
        0.05,
    )
    yield Fit(
        "LN",
        "ln(1 + f) = f + f^2 P(f)",
        (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1),
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / mp.log1p(f),
        0.15,
    )
    yield Fit(
        "LN_PAIR",
        "2 atanh s = 2 s + 2/3 s^3 + s^5 P(s^2)",
        (0, (3 - mp.sqrt(8)) ** 2),
        lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2 - 2 * z / 3) / z**2,
        lambda z: z**2 / 2,
        0.0002,
    )


def trigonometric_fits(form: Format) -> Iterator[Fit]:
    """The polynomials of the circular functions and their inverses."""

    def odd(name: str, function: Function, reach: Real, tolerance: float) -> Fit:
        return Fit(
            name,
            f"{name.lower()} r = r + r^3 P(r^2)",
            (0, reach**2),
            lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
            tolerance,
        )

    # The quadrant comes from a rounded product, so the reduced angle can pass pi/4 a little.
    reach = mp.pi / 4 + 0.006
    yield odd("SIN", mp.sin, reach, 0.1)
    yield Fit("COS", "cos r = 1 + r^2 P(r^2)", (0, reach**2), lambda z: (mp.cos(z**0.5) - 1) / z, abs, 0.1)
    yield odd("TAN", mp.tan, reach, 0.1)
    yield odd("ASIN", mp.asin, 0.5, 0.15)
    yield replace(odd("ATAN", mp.atan, 1, 0.1), value_at_one=form.round(mp.pi / 4) - 1)
    sine = odd("SIN_PI_OVER_PI", lambda r: mp.sinpi(r) / mp.pi, 0.5, 0.15)
    yield replace(sine, meaning="sin(pi r) / pi = r + r^3 P(r^2)")


def special_fits(form: Format) -> Iterator[Fit]:
    """The polynomials of the error and gamma functions."""

    def scaled_erfc(u: Real) -> Real:
        a = 3 * u / (1 - u)
        return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a)

    def erf_argument(w: Real) -> Real:
        return mp.sqrt(-mp.expm1(-w))

    def stirling_rest(a: Real) -> Real:
        return mp.loggamma(a) - (a - 0.5) * mp.log(a) + a - mp.log(2 * mp.pi) / 2

    erfc_limit = mp.sqrt(exp_limit(form))
    yield Fit(
        "ERF_NEAR",
        "erf a = a + a P(a^2)",
        (0, 1),
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        0.2,
    )
    yield Fit(
        "ERF_FAR",
        "ln erfc a = P(a - 1)",
        (0, erf_limit(form) - 1),
        lambda u: mp.log(mp.erfc(u + 1)),
        lambda u: mp.erfc(u + 1) + mp.ldexp(1, -form.precision),
        0.2,
    )
    yield Fit(
        "ERFC",
        "(1 + 2 a) e^(a^2) erfc a = 1 + u P(u - 1/2), with u = a / (a + 3)",
        (-0.5, erfc_limit / (erfc_limit + 3) - 0.5),
        lambda v: (scaled_erfc(v + 0.5) - 1) / (v + 0.5),
        lambda v: (v + 0.5) / scaled_erfc(v + 0.5),
        0.2,
    )
    yield Fit(
        "ERFINV_NEAR",
        "erfinv a = a + a P(w - 5/2), with w = -ln(1 - a^2)",
        (-2.5, 2.5),
        lambda u: mp.erfinv(erf_argument(u + 2.5)) / erf_argument(u + 2.5) - 1,
        lambda u: 1 / mp.sqrt(u + 3.25),
        0.15,
    )
    yield Fit(
        "ERFINV_FAR",
        "erfinv a = s + P(s - 7/2), with s = sqrt(-ln(1 - a^2))",
        (mp.sqrt(5) - 3.5, mp.sqrt((form.precision - 1) * mp.ln2) - 3.5),
        lambda u: erfc_inverse(1 - erf_argument((u + 3.5) ** 2)) - (u + 3.5),
        lambda u: 1 / (u + 3.25),
        0.15,
    )
    yield Fit(
        "LN_GAMMA_NEAR",
        "ln gamma(2 + f) = (1 - euler) f + f^2 P(f)",
        (-0.5, 0.5),
        lambda f: (mp.loggamma(2 + f) - (1 - mp.euler) * f) / f**2,
        lambda f: f**2 / mp.loggamma(2 + f),
        0.1,
    )
    yield Fit(
        "STIRLING",
        "ln gamma a = (a - 1/2) ln a - a + ln(2 pi) / 2 + P(1 / a^2) / a",
        (0, 1 / 64),
        lambda z: stirling_rest(1 / mp.sqrt(z)) / mp.sqrt(z),
        mp.sqrt,
        0.02,
    )


def inverse_cbrt_seed() -> float:
    """The c for which `bits(c) + bits(1) / 3 - bits(x) / 3` best estimates `bits(x^(-1/3))`."""

    def bits(x: float) -> int:
        return int.from_bytes(struct.pack("<d", x), "little")

    def miss(seed: float, x: float) -> float:
        estimate = bits(seed) + bits(1) // 3 - bits(x) // 3
        return abs(float(struct.unpack("<d", estimate.to_bytes(8, "little"))[0] * x ** (1 / 3)) - 1)

    seeds = (i / 1000 for i in range(900, 1000))
    return min(seeds, key=lambda seed: max(miss(seed, 1 + i / 64) for i in range(7 * 64)))


def scalars(form: Format) -> Iterator[tuple[str, str, Real]]:
    """Each single constant's name, meaning and value. `X_LOW` is what rounding took from `X`."""
    for name, meaning, value, parts in [
        ("LN_2", "ln 2", mp.ln2, 2),
        ("LN_10", "ln 10", mp.ln10, 2),
        ("LOG2_E", "1 / ln 2", 1 / mp.ln2, 2),
        ("LOG10_E", "1 / ln 10", 1 / mp.ln10, 2),
        ("LOG10_2", "ln 2 / ln 10", mp.ln2 / mp.ln10, 2),
        ("TWO_THIRDS", "2 / 3", mp.mpf(2) / 3, 2),
        ("HALF_PI", "pi / 2", mp.pi / 2, 3),
        ("TWO_OVER_PI", "2 / pi", 2 / mp.pi, 1),
        ("SQRT_HALF", "sqrt(1 / 2)", mp.sqrt(0.5), 1),
        ("LN_GAMMA_SLOPE", "The slope of ln gamma at 2", 1 - mp.euler, 2),
        ("STIRLING_OFFSET", "(ln(2 pi) - 1) / 2", (mp.log(2 * mp.pi) - 1) / 2, 2),
        ("EXP_LIMIT", "From this magnitude on, exp is zero or infinite", exp_limit(form), 1),
        ("ERF_LIMIT", "From here on, erf is 1", erf_limit(form), 1),
        ("ERFC_LIMIT", "From here on, erfc is 0", mp.sqrt(exp_limit(form)), 1),
        ("RECIPROCAL_SEED", "The first estimate of 1 / x at x = 1", mp.sqrt(6) - 1.5, 1),
        ("INVERSE_CBRT_SEED", "The first estimate of x^(-1/3) at x = 1", inverse_cbrt_seed(), 1),
    ]:
        rest = value
        for suffix in ["", "_LOW", "_LOWER"][:parts]:
            yield name + suffix, "" if suffix else meaning, rest
            rest -= form.round(rest)


def table(name: str, kind: str, items: list[str]) -> Iterator[str]:
    """A Rust array, a few items to the line."""
    yield f"pub const {name}: [{kind}; {len(items)}] = ["
    for start in range(0, len(items), 4):
        yield "    " + " ".join(f"{item}," for item in items[start : start + 4])
    yield "];"


def source(form: Format) -> Iterator[str]:
    """The lines of one `constants.rs`."""
    real, word = f"f{form.width}", f"u{form.width}"
    yield f"//! The constants and polynomials for `{real}`. `scripts/coefficients.py` writes this file."
    yield "//!"
    yield "//! `X_LOW` is what rounding took from `X`. Coefficients run from the lowest degree up, and a"
    yield f"//! polynomial's error is its share of the result's, in units of 2^-{form.precision}."
    yield ""
    yield "#![allow(clippy::approx_constant)]"
    yield ""
    for name, meaning, value in scalars(form):
        if meaning:
            yield f"/// {meaning}."
        yield f"pub const {name}: {real} = {form.literal(value)};"

    words = (form.bias - form.precision - 1) // form.width + 5
    with mp.workprec((words + 1) * form.width):
        digits = [int(mp.ldexp(2 / mp.pi, i * form.width)) % 2**form.width for i in range(words)]
    yield "/// pi / 4, as a fraction of one word."
    yield f"pub const QUARTER_PI_WORD: {word} = {int(mp.nint(mp.ldexp(mp.pi, form.width - 2))):#x};"
    yield ""
    yield "/// 2 / pi: its integer part, then as much of its fraction as the greatest angle needs."
    yield "#[rustfmt::skip]"
    yield from table("TWO_OVER_PI_WORDS", word, [f"{digit:#0{form.width // 4 + 2}x}" for digit in digits])

    for fit in [*exponential_fits(form), *trigonometric_fits(form), *special_fits(form)]:
        coefficients, error = solve(fit, form)
        yield ""
        yield f"/// `{fit.meaning}`; error {float(error):.2g}."
        yield "#[rustfmt::skip]"
        yield from table(fit.name, real, [form.literal(value) for value in coefficients])


def main() -> None:
    """Writes both files."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds single/ and double/")
    folder = parser.parse_args().folder
    mp.dps = 100
    for form in [Format("single", 32, 24, 127), Format("double", 64, 53, 1023)]:
        (folder / form.folder / "constants.rs").write_text("\n".join(source(form)) + "\n")


if __name__ == "__main__":
    main()
