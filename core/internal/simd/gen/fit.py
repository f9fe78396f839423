"""Fit the polynomials of the vector functions: ``python fit.py`` writes their table.

Each is the Chebyshev interpolant of the lowest degree whose error, weighted by how
much of it reaches the result, is a small fraction of a unit in the last place.
"""

import json
from collections.abc import Callable
from pathlib import Path

from mpmath import mp, mpf

mp.dps = 120

Function = Callable[[mpf], mpf]


def fit(f: Function, low: mpf, high: mpf, tolerance: mpf) -> list[float]:
    """Return the coefficients from the highest power down."""
    low, high = mpf(low), mpf(high)
    points = [low + (high - low) * (i + mpf("0.01")) / 100.02 for i in range(101)]
    values = [f(x) for x in points]
    for terms in range(2, 40):
        angles = [mp.pi * (k + 0.5) / terms for k in range(terms)]
        # The nudge keeps nodes off the removable singularities at zero.
        nodes = [(low + high + (high - low) * mp.cos(a)) / 2 + 1e-30 for a in angles]
        powers = mp.matrix([[x**k for k in reversed(range(terms))] for x in nodes])
        poly = list(mp.lu_solve(powers, [f(x) for x in nodes]))
        errors = (mp.polyval(poly, x) - y for x, y in zip(points, values, strict=True))
        if max(map(abs, errors)) < tolerance:
            return [float(c) for c in poly]
    raise ArithmeticError("no polynomial is close enough")


def exp_tail(r: mpf) -> mpf:
    """exp(r) = 1 + r + r² P(r)."""
    return (mp.expm1(r) - r) / r**2


def exp2_tail(r: mpf) -> mpf:
    """2^r = 1 + r P(r)."""
    return mp.expm1(r * mp.ln2) / r


def log_tail(z: mpf) -> mpf:
    """log((1 + s) / (1 − s)) = 2s + s³ P(s²)."""
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def sin_tail(z: mpf) -> mpf:
    """sin(πr) = πr + r³ P(r²)."""
    return (mp.sinpi(mp.sqrt(z)) / mp.sqrt(z) - mp.pi) / z


def cos_tail(z: mpf) -> mpf:
    """cos(πr) = 1 + r² P(r²)."""
    return (mp.cospi(mp.sqrt(z)) - 1) / z


def erf_tail(z: mpf) -> mpf:
    """erf(a) = 9a/8 + a P(a²)."""
    return mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1.125


def erfc_exponent(q: mpf) -> mpf:
    """erfc(a) = exp(−a² + 3/16 + P(q)) / (1 + 2a), where q = (a − 2) / (a + 2)."""
    a = 2 * (1 + q) / (1 - q)
    return mp.log(mp.erfc(a) * (1 + 2 * a)) + a**2 - 0.1875


def split(x: mpf, bits: int) -> list[float]:
    """Return the leading bits of x, rounded down, and the rest."""
    head = mp.fadd(x, 0, prec=bits, rounding="d")
    return [float(head), float(x - head)]


def lost(x: mpf, bits: int) -> float:
    """Return the relative error of rounding x to so many bits."""
    return float(x / mp.fadd(x, 0, prec=bits) - 1)


def tables(digits: int, exponent_bits: int, erfc_end: float) -> dict[str, list[float]]:
    """Return everything for one precision."""
    eps = mpf(2) ** -digits
    wide, narrow = 0.348, 0.348 / 16
    q_end = (erfc_end - 2) / (erfc_end + 2)
    return {
        "ln2": split(+mp.ln2, digits - exponent_bits),
        "pi": split(+mp.pi, digits),
        "exp": fit(exp_tail, -wide, wide, 0.2 * eps / wide**2),
        "expm1": fit(exp_tail, -wide, wide, 0.2 * eps / wide),
        "expNarrow": fit(exp_tail, -narrow, narrow, 0.3 * eps / narrow**2),
        "exp2": fit(exp2_tail, -0.5, 0.5, 0.3 * eps / 0.5),
        "exp2Narrow": fit(exp2_tail, -1 / 16, 1 / 16, 0.1 * eps * 16),
        "exp2EighthsLost": [lost(2 ** (mpf(k) / 8), digits) for k in range(8)],
        "exp2Sixteenths": [float(2 ** (mpf(k) / 16)) for k in range(16)],
        "log": fit(log_tail, 0, 0.04, 0.15 * eps * 2 / 0.04),
        "log1pUnit": fit(log_tail, 0, 1 / mpf(9), 0.15 * eps * 2 * 9),
        "sin": fit(sin_tail, 0, 0.0625, 0.2 * eps * 2.8 / 0.0625),
        "cos": fit(cos_tail, 0, 0.0625, 0.2 * eps * 0.7 / 0.0625),
        "erf": fit(erf_tail, 0, 0.25, 0.2 * eps),
        "erfc": fit(erfc_exponent, -0.6, q_end, 0.15 * eps),
    }


if __name__ == "__main__":
    result = {"32": tables(24, 8, 10.5), "64": tables(53, 11, 27.5)}
    path = Path(__file__).parent / "algo" / "generated_coefficients.json"
    path.write_text(json.dumps(result, indent=1) + "\n")
