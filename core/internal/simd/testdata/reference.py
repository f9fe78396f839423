"""Write the table of mpmath values that the accuracy test reads.

Usage: ``python reference.py [POINTS [PATH]]``. For each precision and function in
turn, the table holds POINTS little-endian records: the argument and the rounded value
in that precision, and one signed byte with the rounding error in 1/128 ulp.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from mpmath import mp, mpf

mp.dps = 50

Function = Callable[[mpf], mpf]


def arguments(dtype: type, points: int) -> list[tuple[Function, np.ndarray]]:
    """Draw arguments from each function's whole range and from its hard parts."""
    rng, info, n = np.random.default_rng(0), np.finfo(dtype), points // 4
    low, high = np.log(float(info.smallest_subnormal)), np.log(float(info.max))

    def between(a: float, b: float) -> np.ndarray:
        return rng.uniform(a, b, n)

    def sizes(a: float, b: float) -> np.ndarray:
        return np.exp(between(a, b))

    def signed(a: float, b: float) -> np.ndarray:
        return sizes(a, b) * rng.choice([-1, 1], n)

    def turns() -> list[np.ndarray]:
        halves = np.round(between(-9, 9)) / 2 + signed(-20, -2)
        return [between(-2, 2), signed(low, 0), signed(0, 40), halves]

    top, end = high - 1e-4, np.sqrt(-low)
    parts = [
        (
            mp.exp,
            [between(low, top), between(low, low + 40), between(-3, 3), signed(-40, 0)],
        ),
        (
            mp.expm1,
            [between(-45, top), between(-45, 45), between(-1.5, 1.5), signed(low, 0)],
        ),
        (
            mp.log,
            [
                sizes(low, top),
                sizes(low, low + 40),
                between(0.3, 3.5),
                1 + signed(-16, -1),
            ],
        ),
        (
            mp.log1p,
            [sizes(low, top), sizes(-15, 0) - 1, between(-0.7, 2.5), signed(-40, 0)],
        ),
        (
            mp.erfc,
            [between(-6, end), between(end - 2, end), between(0, 2), signed(-40, 0)],
        ),
        (mp.sinpi, turns()),
        (mp.cospi, turns()),
    ]
    return [(f, np.concatenate(x).astype(dtype)) for f, x in parts]


def records(f: Function, xs: np.ndarray) -> bytes:
    """Return the records of one function in one precision."""
    dtype = xs.dtype.newbyteorder("<")
    table = np.zeros(len(xs), [("x", dtype), ("y", dtype), ("error", "i1")])
    for i, x in enumerate(xs):
        exact = f(mpf(float(x)))
        y = dtype.type(float(exact))
        table[i] = x, y, round(128 * (exact - float(y)) / float(np.spacing(abs(y))))
    return table.tobytes()


if __name__ == "__main__":
    points = int(sys.argv[1]) if sys.argv[1:] else 600
    path = Path(sys.argv[2]) if sys.argv[2:] else Path(__file__).with_suffix(".bin")
    cases = arguments(np.float32, points) + arguments(np.float64, points)
    path.write_bytes(b"".join(records(f, xs) for f, xs in cases))
