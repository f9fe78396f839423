"""The sizes that the manual promises, each in a process of its own to measure its memory."""

import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

SETUP = """
import numpy as np
from numpy.testing import assert_allclose
from mercer import EQ
from mercer.gp import GP

def peak():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])

def truth(x):
    return np.sin(2 * x[:, 0]) + np.cos(x[:, 1])

def observations(n):
    x = rng.uniform(-2, 2, size=(n, 2))
    return x, truth(x) + 0.1 * rng.normal(size=n)

rng = np.random.default_rng(0)
"""


def run(script):
    subprocess.run([sys.executable, "-c", SETUP + textwrap.dedent(script)], check=True)


def test_conjugate_gradients_on_50_000_points_stay_under_2_gb():
    run("""
    x, y = observations(50_000)
    post = GP(EQ().stretch(0.15), noise=0.01).condition(x, y, method="cg", progress=False)
    mean = post.predict_mean(x)
    assert np.linalg.norm(mean + 0.01 * post.weights - y) < 1e-6 * np.linalg.norm(y)
    rows = np.exp(-((x[:20, None] - x) ** 2).sum(axis=2) / (2 * 0.15**2))
    assert_allclose(mean[:20], rows @ post.weights, atol=1e-9)
    assert_allclose(mean[:200], truth(x[:200]), atol=0.08)
    assert peak() < 2e9
    """)


def test_inducing_points_fit_a_million_points():
    run("""
    x, y = observations(1_000_000)
    post = GP(2.0 * EQ().stretch(1.5), noise=0.1).fit(x, y, inducing=48, progress=False)
    assert post.converged
    assert_allclose(post.prior.noise, 0.01, rtol=0.01)
    assert_allclose(post.predict_mean(x[:200]), truth(x[:200]), atol=0.02)
    assert peak() < 300e6
    """)


def test_a_million_variances_need_a_few_mb():
    run("""
    post = GP(EQ(), noise=0.01).condition(*observations(200))
    x = rng.uniform(-2, 2, size=(1_000_000, 2))
    want = np.diag(post.predict(x[-50:], full_cov=True)[1])
    before = peak()
    mean, variance = post.predict(x)
    assert peak() - before < mean.nbytes + variance.nbytes + 16e6
    assert_allclose(variance[-50:], want, atol=1e-12)
    """)
