"""Kernel matrices at fixed sizes, building an expression, and starting up."""

import itertools
import subprocess
import sys
from functools import partial

import lab as B
import mlkernels
import numpy as np

import mercer
from benchmarks.harness import Row
from benchmarks.kernel_rows import Job, row

TRAINING = {"call": "k(x)", "scale_by_column": True, "backward": True, "through": "PyTorch"}

# Each job with its target.
JOBS = {
    Job("EQ", 1, 1): 2,
    Job("EQ", 32, 2): 2,
    Job("EQ", 128, 3): 2,
    Job("EQ", 500, 3): 2,
    Job("EQ", 4000, 3): 4,
    Job("EQ", 4000, 3, call="k(x)"): 4,
    Job("Matern52", 4000, 3): 4,
    Job("Matern52", 4000, 3, call="k(x)"): 4,
    Job("EQ", 4000, 3, dtype=np.float32): 4,
    Job("EQ", 4000, 16): 4,
    Job("EQ", 2000, 256): 2,
    Job("EQ", 20_000, 3, call="matvec"): 3,
    Job("Matern52", 100, 3, call="matvec"): 2,
    Job("EQ", 1000, 3, spread=20): 2,
    Job("EQ", 1, 3, m=1_000_000): 2,
    Job("EQ", 30, 3, batch=(1000,)): 2,
    Job("EQ", 1_000_000, 3, call="elwise"): 2,
    Job("EQ.diff(0)", 1000, 3): 2,
    Job("three-part sum", 32, 2): 2,
    Job("three-part sum", 1000, 2): 2,
    Job("Matern52", 2000, 8, **TRAINING): 4,
    Job("Matern52", 200, 4, **TRAINING): 2,
}


def _rebuilt(lib, use):
    """A call that builds a kernel with new values, as each step of a fit does, and uses it."""
    values = itertools.cycle(np.random.default_rng(0).uniform(1, 2, (10_000, 3)).tolist())

    def call():
        variance, scale, noise = next(values)
        return use(variance * lib.EQ().stretch(scale) + noise * lib.Delta())

    return call


def _rebuilt_row(name, use):
    return Row(name, _rebuilt(mercer, use), {"mlkernels": partial(_rebuilt, mlkernels, use)})


def _start(name):
    script = f"import {name}; print({name}.EQ().elwise(0.0, 1.0).item())"
    return lambda: float(subprocess.check_output([sys.executable, "-c", script]))


def rows(seed, quick):
    for job, target in JOBS.items():
        yield row(job, seed, target)
    x = np.random.default_rng(seed).standard_normal((32, 2))
    name = "building `a * EQ().stretch(b) + c * Delta()` with new values"
    yield _rebuilt_row(name, lambda k: 1)
    yield _rebuilt_row(f"{name}, and `k(x)`, n = 32, d = 2", lambda k: B.dense(k(x)))
    name = "starting Python, importing, and the first call"
    yield Row(name, _start("mercer"), {"mlkernels": partial(_start, "mlkernels")})
