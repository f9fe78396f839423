"""Bounds on memory, by the resident size of a new process."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PREAMBLE = """
import re
import numpy as np
import mercer
from mercer import EQ, Delta, Linear, Matern52, dense, functional
from mercer.distributions import Normal

def status(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

mercer.set_num_threads(2)
rng = np.random.default_rng(0)
"""

PEAK = """
x, y = rng.random((2, {n}, {d}))
k = 2 * Matern52().stretch(np.linspace(1, 2, {d})) + EQ().periodic(3.0) * Linear()
{setup}
dense(k(x[..., :2, :], y[..., :2, :]))
before = status("VmRSS")
result = {call}
print(status("VmHWM") - before - getattr(result, "nbytes", 0))
"""

TORCH = """
import torch
def train(x):
    scale = torch.ones(3, dtype=torch.float64, requires_grad=True)
    matrix = dense(Matern52().stretch(scale)(torch.from_numpy(x)))
    matrix.sum().backward()
    return matrix
train(x[:300])
"""

KL = "functional.mc_kullback_leibler_divergence(Normal(x, y), Normal(0.0, 1.0), 20_000)"

CASES = {
    "matrix": (3000, 3, "", "dense(k(x, y))"),
    "symmetric matrix": (3000, 3, "", "dense(k(x))"),
    "derivative": (3000, 3, "", "dense(k.diff(0)(x, y))"),
    "wide points": (2000, 500, "k = EQ().stretch(9.0)", "dense(k(x, y))"),
    "batches": (100_000, 3, "x, y = x.reshape(-1, 50, 3), y.reshape(-1, 50, 3)", "dense(k(x, y))"),
    "a strided view": (3_000_000, 3, "", "dense(k(x[:2], y[::-1]))"),
    "elwise": (3_000_000, 3, "", "k.elwise(x, y)"),
    "matvec": (6000, 3, "", "k.matvec(x, y, x[:, 0])"),
    "gradient": (3000, 3, "g = np.ones((3000, 3000))", "k.gradient(x, y, g)"),
    "backward": (3000, 3, TORCH, "train(x)"),
    "norm": (3_000_000, 3, "", "functional.lp_loss(x, y, 3.5)"),
    "KL": (3_000_000, 3, "", "functional.gaussian_kullback_leibler_divergence(x, y, 0.0, 1.0)"),
    "sampled KL": (100, 3, "", KL),
}


def run(script):
    return int(subprocess.check_output([sys.executable, "-c", PREAMBLE + script], timeout=120))


@pytest.mark.parametrize("name", CASES)
def test_a_call_needs_little_beyond_its_result(name):
    n, d, setup, call = CASES[name]
    # A temporary with an entry for each pair, point or draw would take at least 24 MB.
    assert run(PEAK.format(n=n, d=d, setup=setup, call=call)) < 12e6


FLAT = """
x, k = rng.random((8, 2)), EQ()

def step(count):
    {body}

def peak_after(counts):
    for count in counts:
        step(count)
    return status("VmHWM")

# The first steps fill the caches, and the heaps up to their first collections.
before = peak_after(range(1, {steps} // 2))
print(peak_after(range({steps} // 2, {steps})) - before)
"""

REFUSED = """try:
        EQ().stretch([1.0, 2.0, count]).elwise(x)
    except ValueError:
        pass"""

# Delta's tolerance is part of a formula, so each one is compiled anew.
FORMULAS = "(EQ().stretch(2.0) + Delta(1 / count))(x, x[:3])"

# Each with its number of steps, and the growth in bytes that collections and caches can explain.
LOOPS = {
    "new values": ("(count / 7 * EQ().stretch(count + 0.5) + Delta())(x)", 80_000, 3e6),
    "new sizes": ("k(x[: count % 9])", 600_000, 3e6),
    "losses": ("functional.lp_loss(x, x / count, 3.5)", 400_000, 3e6),
    "errors": (REFUSED, 40_000, 3e6),
    "new formulas": (FORMULAS, 8000, 15e6),
}


@pytest.mark.parametrize("name", LOOPS)
def test_many_small_calls_leave_nothing_behind(name):
    body, steps, allowed = LOOPS[name]
    assert run(FLAT.format(body=body, steps=steps)) < allowed


CAPPED = """
import resource
from mercer.gp import GP
x = rng.random((500_000, 40))
cap = status("VmSize") + 300_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    GP(2 * Linear() + 1, noise=0.1).fit(x, x[:, 0])
except MemoryError:
    print(1)
"""


def test_a_job_past_what_is_left_of_a_cap_is_refused():
    assert run(CAPPED) == 1
