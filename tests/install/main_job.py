"""What a new user does first, in an environment with no extras, on any system."""

import json
import multiprocessing
import os
import platform
import sys
import tempfile
from pathlib import Path

import lab as B
import numpy as np
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal

# Go must see a setting that was made after the process began.
os.environ["OMP_NUM_THREADS"] = "3"

import mercer
from mercer.gp import GP


def corner(x):
    return B.dense(mercer.EQ().stretch(2)(x))[0, -1]


def kernels_and_losses(x):
    expected = np.exp(-((x[:, None] - x) ** 2) / 8)
    assert_allclose(mercer.EQ().stretch(2)(x), expected, rtol=1e-14)
    assert_allclose(mercer.EQ().stretch(2)(x.astype(np.float32)), expected, rtol=1e-6)
    assert_allclose(B.logdet((2 * mercer.Delta())(x)), len(x) * np.log(2))
    assert_allclose(mercer.functional.lp_loss(x, 0 * x), np.linalg.norm(x), rtol=1e-14)
    assert_allclose(mercer.functional.gaussian_kullback_leibler_divergence(1, 1, 0, 1), 0.5)


def fit_and_save(x):
    y = np.sin(6 * x) + 0.01 * np.random.default_rng(0).normal(size=len(x))
    posterior = GP(mercer.EQ()).fit(x, y)
    assert_allclose(posterior.predict([0.5])[0], np.sin(3), atol=0.01)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "modèle.mercer")
        mercer.save(mercer.EQ(), path)
        mercer.save(posterior, path)
        assert_array_equal(mercer.load(path).predict(x), posterior.predict(x))
        assert list(path.parent.iterdir()) == [path]


def stored_models(x):
    """These files were written on Linux, on x86-64."""
    root = Path(__file__).resolve().parents[2]
    for name, sample in json.loads((root / "tests/gp/testdata/version2.json").read_text()).items():
        posterior = mercer.load(root / f"core/persist/testdata/version2-{name}.mercer")
        assert_allclose(posterior.predict(sample["at"]), sample["predictions"], rtol=1e-8)


def errors(x):
    # Each of these is raised by Go.
    np.testing.assert_raises(ValueError, mercer.set_num_threads, 0)
    np.testing.assert_raises(MemoryError, GP(mercer.EQ(), noise=1).condition, *[np.arange(2e6)] * 2)


def threads_and_processes(x):
    assert mercer.get_num_threads() == 3
    with threadpoolctl.threadpool_limits(1):
        assert mercer.get_num_threads() == 1
    with multiprocessing.Pool(1) as pool:
        assert pool.apply(corner, (x,)) == corner(x)


if __name__ == "__main__":
    assert "site-packages" in mercer.__file__
    for job in kernels_and_losses, fit_and_save, stored_models, errors, threads_and_processes:
        job(np.linspace(0, 1, 100))
    assert not {"torch", "jax", "tensorflow", "autograd"} & set(sys.modules)
    print("ran on", platform.system(), platform.machine())
