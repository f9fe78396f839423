"""Lp losses of Dask arrays."""

import math

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

from mercer.functional import lp_loss


def refuse(*args, **options):
    raise AssertionError("something was computed")


@pytest.mark.parametrize("seed", range(4))
def test_any_chunks_give_the_norm_of_the_whole(seed):
    rng = np.random.default_rng(seed)
    for _ in range(15):
        dtype = rng.choice(["f8", "f4", "f2", "i4", "c16"])
        shapes = rng.permutation(np.array([(5, 4, 6), [(5, 4, 6), (4, 1), (6,)][seed % 3]], object))
        x, y = (
            (10 + k * 5 + rng.normal(size=tuple(s))).astype(dtype) for k, s in enumerate(shapes)
        )
        lazy = [da.from_array(a, rng.integers(2, 6, a.ndim).tolist()) for a in (x, y)]
        options = {
            "ord": rng.choice([2, 1, 0, 3.5, -2, math.inf, -math.inf]),
            "dim": [None, 0, -1, (0, 2)][rng.integers(4)],
            "reduction": str(rng.choice(["none", "mean", "sum"])),
            "relative": rng.random() < 0.3,
        }
        with dask.config.set(scheduler=refuse):
            found = lp_loss(lazy[0], [lazy[1], y][rng.integers(2)], **options)
        expected = lp_loss(x, y, **options)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        tolerance = 8 * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(found.compute(), expected, tolerance, strict=True)


def test_blocks_neither_overflow_nor_vanish():
    for value, ord, right in [(1e20, 2, 2e20), (0.01, 50, 0.010281138)]:
        found = lp_loss(da.full(4, value, chunks=1, dtype="f4"), 0, ord).compute()
        np.testing.assert_allclose(found, np.float32(right), 1e-6, strict=True)
    y = da.full(8, 3e38, chunks=4, dtype="f4")
    assert lp_loss(y / 2, y, relative=True).compute() == pytest.approx(0.5)
    assert lp_loss(da.from_array(np.array([3.0, 4]), ((1, 0, 1),)), 1, "-inf").compute() == 2


def test_an_array_beyond_memory_is_only_a_graph():
    x = da.zeros((10**6, 10**6), chunks=10**5)
    assert lp_loss(x, x[0], dim=1, reduction="none").shape == (10**6,)


def test_an_array_of_unknown_length():
    x = da.arange(-3, 5, chunks=3)
    assert lp_loss(x[x > 2], 0).compute() == 5


def test_mistakes_show_before_anything_is_computed():
    x = da.ones((4, 3), chunks=2)
    for args, kind, message in [
        ((x, np.ones(2)), ValueError, r"x has shape \(4, 3\) and y has shape \(2,\)"),
        ((x, x, 2, 2), ValueError, "dim must be from -2 to 1"),
        ((x, x.astype(str)), TypeError, "y must hold real numbers"),
    ]:
        with dask.config.set(scheduler=refuse), pytest.raises(kind, match=message):
            lp_loss(*args)


def test_a_cluster_that_loses_a_worker():
    x = np.random.default_rng(0).normal(size=(600, 40))
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        blocks = da.from_array(x, (50, 20)).map_blocks(np.negative).persist()
        first = lp_loss(blocks, x[0], 3, 1).compute()
        # Its blocks go with it, while the second loss is under way.
        second = client.compute(lp_loss(blocks, x[0], 3, 0))
        client.restart_workers([next(iter(client.nthreads()))])
        expected = [np.linalg.norm(x + x[0], 3, axis).mean() for axis in (1, 0)]
        np.testing.assert_allclose([first, second.result()], expected, 1e-13)
