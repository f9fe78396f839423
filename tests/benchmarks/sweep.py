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


def _shape(rng, kind, entries, most_columns):
    """Sizes of the given kind, for at most about so many entries."""
    d = _size(rng, 1, min(24, most_columns))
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
        n = _size(rng, side, min(20_000, entries // 40))
        return {"n": n, "m": _size(rng, 40, entries // n), "d": d}
    if kind == "wide points":
        d = _size(rng, min(24, most_columns), most_columns)
        return {"n": _size(rng, 10, math.isqrt(entries * 24 // max(d, 24))), "d": d}
    if kind == "batched":
        n = _size(rng, 2, 60)
        return {"batch": (_size(rng, 10, min(5000, entries // n**2)),), "n": n, "d": d}
    if kind == "product":
        return {"n": _size(rng, 10, 2 * side), "d": d, "call": "matvec"}
    return {"n": _size(rng, 10, entries // (4 + d)), "d": d, "call": "elwise"}


MATRICES = ["small", "square", "symmetric", "thin", "oblong", "wide points"]
KINDS = [*MATRICES, "batched", "elwise", "product"]
# How often each interface is drawn, and whether with a backward pass.
INTERFACES = [("NumPy", False)] * 5 + [("PyTorch", True)] * 2
INTERFACES += [("PyTorch", False), ("jax.jit", False), ("jax.jit", True)]


def jobs(seed, quick):
    """Each kernel with five kinds of shape, or in quick mode two."""
    rng = np.random.default_rng(seed)
    for kernel, case in CASES.items():
        for kind in rng.permutation(KINDS if case.by_hand else MATRICES)[: 2 if quick else 5]:
            through, backward = INTERFACES[rng.integers(len(INTERFACES)) if case.by_hand else 0]
            entries = MOST_ENTRIES // (4 if quick or backward or kernel not in RADIAL else 1)
            yield Job(
                kernel,
                **_shape(rng, kind, entries // case.weight, case.most_columns),
                dtype=np.float32 if rng.random() < 0.35 else np.float64,
                scale_by_column=kernel in RADIAL and rng.random() < 0.4,
                backward=backward and kind != "product",
                through=through,
            )


def rows(seed, quick):
    for job in jobs(seed, quick):
        yield row(job, seed)
