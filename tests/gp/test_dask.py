"""Inducing points on Dask arrays."""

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


def test_fit_and_predict_on_a_cluster_of_processes(data):
    x, y, x_new = data
    gp = GP(2.0 * EQ().stretch(1.5), noise=0.1)
    want = gp.fit(x, y, inducing=15)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster):
        lazy = [part.persist() for part in (da.from_array(x, 20), da.from_array(y, 20))]
        post = gp.fit(*lazy, inducing=15)
        mean, variance = post.predict(da.from_array(x_new, 4), noise=True)
        assert isinstance(mean, da.Array)
        assert_allclose(da.compute(mean, variance), want.predict(x_new, noise=True), atol=1e-6)
        assert_allclose(post.predict_mean(lazy[0]).compute(), want.predict_mean(x), atol=1e-6)
