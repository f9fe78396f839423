"""Kernels and means on Dask arrays."""

import os
import time
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import mercer
from mercer import EQ, RQ, Delta, Kernel, Linear, Matern52, OneMean, PosteriorKernel, dense


class Overlap(Kernel):
    pass


@mercer.pairwise.dispatch
def _(k: Overlap, x: np.ndarray, y: np.ndarray):
    return np.cos(x) @ np.cos(y).swapaxes(-1, -2)


Z = np.array([[0.0, 1, 2], [1, 0, 1]])
KERNELS = {
    "plain": 2 * Matern52().stretch([1, 2, 3]),
    "noise": Delta(),
    "noisy": EQ() * (1 + Delta()) + 0.5 * Delta(),
    "categories": Delta().select([1]) * RQ(2) + Delta(),
    "low rank": Linear() + 1 + Delta(),
    "lopsided": EQ().diff(0, None).transform(np.sin, np.cos),
    "custom": Overlap() + Delta(),
    "posterior": PosteriorKernel(EQ() + Delta(), EQ(), EQ(), Z, EQ()(Z)),
}


def refuse(*args, **options):
    raise AssertionError("something was computed")


def check(call, lazy, plain, tolerance=1e-12):
    with dask.config.set(scheduler=refuse):
        found = call(*lazy)
    expected = dense(call(*plain))
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    computed = found.compute(scheduler="sync")
    np.testing.assert_allclose(computed, expected, tolerance, tolerance, strict=True)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(KERNELS)))
def test_any_blocks_give_the_result_of_the_whole(seed, name):
    rng, k = np.random.default_rng(seed), KERNELS[name]
    # Points repeat within blocks and across them, which noise must not notice.
    x, y, v = (rng.integers(2, size=(11, 3)).astype(float) for _ in range(3))
    lx, ly, lv = (da.from_array(a, (int(rng.integers(2, 7)), 2)) for a in (x, y, v))
    for call in k, k.elwise:
        check(call, [lx], [x])
        check(call, [lx, ly], [x, y])
        check(call, [x, ly], [x, y])
        check(call, [lx, y[:1]], [x, y[:1]])
        check(call, [lx, lx.copy()], [x, x.copy()])
    check(k.matvec, [lx, lx, lv], [x, x, v])
    check(k.matvec, [lx, ly[:7], v[:7, 0]], [x, y[:7], v[:7, 0]])
    check(k.matvec, [x, x, lv[:, 0]], [x, x, v[:, 0]])


def test_noise_is_the_identity_even_if_all_blocks_are_alike():
    x = da.ones((6, 2), chunks=2)
    np.testing.assert_array_equal(Delta()(x).compute(), np.eye(6))
    np.testing.assert_array_equal(Delta()(x, x.copy()).compute(), np.ones((6, 6)))


def test_means():
    x = np.random.default_rng(0).normal(size=(9, 2))
    for m in OneMean(), 2 * OneMean() + (lambda x: x[:, 0] ** 2):
        check(m, [da.from_array(x, (4, 1))], [x])


@pytest.mark.parametrize("dtype", ["f4", "f2", "i4", "?"])
def test_precision_follows_the_arrays(dtype):
    x, k = np.arange(7).astype(dtype), EQ().stretch(2)
    for call, more in [(k, []), (k, [0.5]), (k.elwise, [np.ones(7)]), (k.matvec, [x, x])]:
        check(call, [da.from_array(x, 3), *more], [x, *more], 2e-3)


def test_batches_and_empty_blocks():
    rng, k = np.random.default_rng(0), KERNELS["noisy"]
    x, y, v = (rng.normal(size=shape) for shape in [(3, 1, 5, 2), (4, 5, 2), (5, 2)])
    lx, ly = da.from_array(x, (2, 1, (2, 0, 3), 1)), da.from_array(y, 3)
    for call in k, k.elwise:
        check(call, [lx], [x])
        check(call, [lx, ly], [x, y])
        check(call, [ly[:, :0]], [y[:, :0]])
    check(k.matvec, [lx, ly, v], [x, y, v])
    check(k.matvec, [v, v, lx], [v, v, x])


def test_tables_and_filtered_arrays():
    table = pd.DataFrame({"a": pd.array([1, 2, 4, 7], "Int64"), "b": [0.5, 0, 1, 2]})
    lazy = dd.from_pandas(table, npartitions=2)
    np.testing.assert_allclose(EQ()(lazy).compute(), dense(EQ()(table)), 1e-14)
    np.testing.assert_allclose(EQ()(lazy["a"], 1).compute(), dense(EQ()(table["a"], 1)), 1e-14)
    with pytest.raises(TypeError, match="column 'c' of x"):
        EQ()(lazy.assign(c="text"))
    x = da.arange(8, chunks=3)
    np.testing.assert_array_equal(Linear().elwise(x[x > 5]).compute(), [[36], [49]])


def test_later_changes_to_a_numpy_input_do_not_reach_the_graph():
    y = np.ones(3)
    product = Linear()(da.ones(2), y)
    y[:] = 7
    np.testing.assert_array_equal(product.compute(), np.ones((2, 3)))


def test_a_matrix_beyond_memory_is_a_graph_of_blocks_that_fit():
    x = da.arange(300_000.0)
    for y in x, np.arange(1000.0):
        matrix = EQ()(x, y)
        assert 2**26 < np.prod(matrix.chunksize) * 8 <= 2**27
    with dask.config.set({"array.chunk-size": "100kB"}):
        corner = (EQ() + Delta())(x[:2000])[-2:, -2:].compute()
    np.testing.assert_allclose(corner, [[2, np.exp(-0.5)], [np.exp(-0.5), 2]], 1e-15)


def test_mistakes_show_before_anything_is_computed():
    x, k = da.ones((4, 3), chunks=2), EQ()
    for call, args, kind, message in [
        (k, (x, np.ones((2, 2))), ValueError, "same number of columns, got 3 and 2"),
        (k.stretch([1, 2]), (x,), ValueError, "stretch must have one entry for each of the 3"),
        (k.elwise, (x, x[:3]), ValueError, "same number of points"),
        (k.matvec, (x, x, np.ones(3)), ValueError, "v must have a row for each of the 4"),
        (k.matvec, (x, x, None), TypeError, "v must hold real numbers"),
        (k, (x.astype(complex),), TypeError, "x must hold real numbers"),
        (k, (x, dask.delayed(1)), TypeError, "y must be an array or a table"),
    ]:
        with dask.config.set(scheduler=refuse), pytest.raises(kind, match=message):
            call(*args)


def test_a_cluster_that_loses_a_worker_midway(tmp_path):
    def die_once(x, directory):
        """Stop a worker's process dead in its fourth block, but only the first to get there."""
        (directory / f"{os.getpid()}-{time.monotonic_ns()}").touch()
        if len(list(directory.glob(f"{os.getpid()}-*"))) >= 4:
            try:
                (directory / "lost").mkdir()
            except FileExistsError:
                return x
            os._exit(1)
        return x

    rng = np.random.default_rng(0)
    x, v = rng.normal(size=(50, 2)).repeat(8, 0), rng.normal(size=400)
    k, lazy = Matern52() + 0.1 * Delta(), da.from_array(x, (60, 2))
    fragile = Matern52().transform(partial(die_once, directory=tmp_path)) + 0.1 * Delta()
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        product = fragile.matvec(lazy, lazy, v).compute()
        matrix, column = dask.compute(k(lazy), k.elwise(lazy))
    assert (tmp_path / "lost").exists()
    np.testing.assert_allclose(matrix, dense(k(x)), 1e-14)
    np.testing.assert_allclose(product, matrix @ v, atol=1e-12)
    np.testing.assert_allclose(column, 1.1, 1e-15)


def test_equal_calls_have_equal_keys_and_others_do_not():
    def keys(length, shift=0.0):
        points = np.arange(8.0).reshape(4, 2)
        k, x = EQ().stretch([length, 2]) + Delta(), da.from_array(points + shift, (2, 2))
        post = mercer.gp.GP(k, noise=0.1).condition(points, points[:, 0])
        mean = (length * OneMean())(x)
        calls = k(x), k(x, x.copy()), k.elwise(x), k.matvec(x, x, points), mean
        calls += (*post.predict(x), post.predict_mean(x))
        return [each.name for each in (*calls, k.transform(lambda z: length * z)(x))]

    assert keys(3.0) == keys(3.0)
    assert len({*keys(3.0), *keys(4.0), *keys(3.0, 1.0)}) == 3 * len(keys(3.0))
