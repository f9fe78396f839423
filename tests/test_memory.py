"""A call needs its result and a few megabytes, by the peak resident size of a new process."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

SCRIPT = """
import re
import numpy as np
import mercer
from mercer import EQ, Linear, Matern52

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

mercer.set_num_threads(2)
x, y = np.random.default_rng(0).random((2, {n}, {d}))
k = 2 * Matern52().stretch(np.linspace(1, 2, {d})) + EQ().periodic(3.0) * Linear()
{setup}
np.asarray(k(x[:2], y[:2]))
before = peak()
result = {call}
print(peak() - before - getattr(result, "nbytes", 0))
"""

CASES = {
    "matrix": (3000, 3, "", "np.asarray(k(x, y))"),
    "symmetric matrix": (3000, 3, "", "np.asarray(k(x))"),
    "wide points": (2000, 500, "k = EQ().stretch(9.0)", "np.asarray(k(x, y))"),
    "elwise": (3_000_000, 3, "", "k.elwise(x, y)"),
    "matvec": (6000, 3, "", "k.matvec(x, y, x[:, 0])"),
    "gradient": (3000, 3, "g = np.ones((3000, 3000))", "k.gradient(x, y, g)"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_call_needs_little_beyond_its_result(name):
    n, d, setup, call = CASES[name]
    script = SCRIPT.format(n=n, d=d, setup=setup, call=call)
    # A temporary with an entry for each pair or point would take at least 24 MB.
    assert int(subprocess.check_output([sys.executable, "-c", script], timeout=120)) < 12e6
