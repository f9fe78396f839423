"""Inducing points on Dask arrays."""

import os

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from mercer import EQ
from mercer.gp import GP


@pytest.mark.parametrize("noise", [0.1, np.linspace(0.05, 0.2, 60)])
def test_sums_over_blocks_equal_one_sum(data, noise):
    x, y, z = data
    gp = GP(2.0 * EQ().stretch([1.0, 2.0]), mean=0.3, noise=noise)
    want = gp.log_marginal_likelihood(x, y, inducing=z, gradient=True)
    uneven = da.from_array(x, chunks=((1, 0, *[5] * 11, 4), 1))
    unknown = uneven[uneven[:, 0] < 99]
    for lazy in [(uneven, da.from_array(y, chunks=7)), (unknown, y), (x, da.from_array(y))]:
        value, gradient = gp.log_marginal_likelihood(*lazy, inducing=z, gradient=True)
        assert value == pytest.approx(want[0], rel=1e-11)
        assert_allclose(gradient, want[1], rtol=1e-8)


def test_bad_blocks_are_named(data):
    x, y, _ = data
    gp, y[47] = GP(EQ(), noise=0.1), np.nan
    lazy = da.from_array(x, chunks=20)
    with pytest.raises(ValueError, match="NaN in row 7 of the block that starts at row 40"):
        gp.fit(lazy, y, inducing=5)
    with pytest.raises(ValueError, match="one value for each row"):
        gp.fit(lazy, y[1:], inducing=5)
    with pytest.raises(TypeError, match="need inducing points"):
        gp.fit(lazy, y)


def test_fit_and_predict_on_a_cluster_that_loses_a_worker(data, tmp_path):
    x, y, x_new = data
    caller, calls, loss = os.getpid(), tmp_path / "calls", tmp_path / "loss"

    def mean(at):
        """Ends the worker that makes the twentieth call, in the middle of a sum."""
        if os.getpid() != caller:
            with calls.open("a") as tally:
                tally.write(".")
            if calls.stat().st_size >= 20 and not loss.exists():
                loss.touch()
                os._exit(1)
        return 0.5 * at[:, 1]

    gp = GP(2.0 * EQ().stretch(1.5), mean, noise=0.1)
    want = gp.fit(x, y, inducing=15)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster):
        lazy = [part.persist() for part in (da.from_array(x, 20), da.from_array(y, 20))]
        post = gp.fit(*lazy, inducing=15, progress=False)
        assert loss.exists()
        assert_allclose(post.prior.values, want.prior.values, rtol=1e-4)
        mean_at, variance = post.predict(da.from_array(x_new, 4), noise=True)
        assert isinstance(mean_at, da.Array)
        assert_allclose(da.compute(mean_at, variance), want.predict(x_new, noise=True), atol=1e-5)
        assert_allclose(post.predict_mean(lazy[0]).compute(), want.predict_mean(x), atol=1e-5)
