"""Every kernel, shape and interface, at sizes drawn from the seed."""

import math

import numpy as np

from benchmarks.kernel_cases import CASES, RADIAL
from benchmarks.kernel_rows import Job, row

# Peers hold several results at once, so the largest gets few entries beyond this.
MOST_ENTRIES = 40_000_000


def _size(rng, low, high):
    """A size whose logarithm is uniform."""
    return int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))


def _shape(rng, kind, entries):
    """Sizes of the given kind, for at most about so many entries."""
    d = _size(rng, 1, 24)
    entries = entries * 8 // (8 + d)
    side = math.isqrt(entries)
    if kind == "small":
        return {"n": _size(rng, 1, 100), "d": d}
    if kind == "square":
        return {"n": _size(rng, 100, side), "d": d}
    if kind == "symmetric":
        return {"n": _size(rng, 10, side), "d": d, "call": "k(x)"}
    if kind == "thin":
        short = _size(rng, 1, 40)
        sizes = rng.permutation([short, _size(rng, 1000, min(entries // (short + d), 1_000_000))])
        return {"n": int(sizes[0]), "m": int(sizes[1]), "d": d}
    if kind == "oblong":
        n = _size(rng, 2000, 20_000)
        return {"n": n, "m": _size(rng, 40, entries // n), "d": d}
    if kind == "wide points":
        d = _size(rng, 24, 2000)
        return {"n": _size(rng, 10, math.isqrt(entries * 24 // d)), "d": d}
    if kind == "batched":
        n = _size(rng, 2, 60)
        return {"batch": (_size(rng, 10, min(5000, entries // n**2)),), "n": n, "d": d}
    return {"n": _size(rng, 10, entries // (4 + d)), "d": d, "call": "elwise"}


KINDS = ["small", "square", "symmetric", "thin", "oblong", "wide points", "batched", "elwise"]
# How often each interface is drawn, and whether with a backward pass.
INTERFACES = [("NumPy", False)] * 4 + [("PyTorch", True)] * 2 + [("PyTorch", False), ("JAX", False)]


def jobs(seed, quick):
    """Each kernel with several kinds of shape. In full mode, with every kind."""
    rng = np.random.default_rng(seed)
    for kernel in CASES:
        for kind in rng.permutation(KINDS)[: 3 if quick else None]:
            through, backward = INTERFACES[rng.integers(len(INTERFACES))]
            entries = MOST_ENTRIES // (4 if quick or backward or kernel not in RADIAL else 1)
            yield Job(
                kernel,
                **_shape(rng, kind, entries // (4 if "sum" in kernel else 1)),
                dtype=np.float32 if rng.random() < 0.35 else np.float64,
                scale_by_column=kernel in RADIAL and rng.random() < 0.4,
                backward=backward,
                through=through,
            )


def rows(seed, quick):
    for job in jobs(seed, quick):
        yield row(job, seed)
