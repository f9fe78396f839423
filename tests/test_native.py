"""The Go runtime inside Python: threads, forks and signals."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mercer
from mercer import EQ, Matern52

KERNEL = Matern52().stretch([1.0, 2.0, 3.0]) + 0.5 * EQ()
POINTS = np.random.default_rng(0).normal(size=(700, 3))


def matrix(n):
    return np.asarray(KERNEL(POINTS[:n]))


def python(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=120)


@pytest.fixture
def restore_threads():
    before = mercer.get_num_threads()
    yield
    mercer.set_num_threads(before)


def test_threads_do_not_change_bits(restore_threads):
    results = set()
    for threads in (1, 2, 5):
        mercer.set_num_threads(threads)
        assert mercer.get_num_threads() == threads
        product = KERNEL.matvec(POINTS, POINTS, POINTS[:, 0])
        results.add(matrix(700).tobytes() + product.tobytes())
    assert len(results) == 1


@pytest.mark.parametrize(
    ("n", "error"), [(0, ValueError), (10**30, ValueError), (2.0, TypeError), (True, TypeError)]
)
def test_bad_thread_counts_are_refused(n, error, restore_threads):
    with pytest.raises(error, match="must be"):
        mercer.set_num_threads(n)


def test_omp_num_threads_is_the_default():
    assert python("import mercer; print(mercer.get_num_threads())", OMP_NUM_THREADS="3") == "3\n"


def test_python_threads_may_call_at_once():
    sizes = [5, 700, 40, 300] * 10
    with ThreadPoolExecutor(8) as pool:
        for n, result in zip(sizes, pool.map(matrix, sizes), strict=True):
            np.testing.assert_array_equal(result, matrix(n))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_computes():
    expected = matrix(700)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for result in pool.map_async(matrix, [700] * 4).get(timeout=60):
            np.testing.assert_array_equal(result, expected)


def long_product():
    x = np.zeros((1_000_000, 2))
    EQ().matvec(x, x, x[:, 0])


def wide_product():
    x = np.zeros((60_000, 300))
    EQ().matvec(x, x, x[:, 0])


@pytest.mark.parametrize("call", [long_product, wide_product])
def test_ctrl_c_stops_a_long_call(call):
    # Not SIGINT itself, which a test runner may handle or ignore.
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    start = time.monotonic()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    # To its end, the call takes minutes. The margin is for a busy machine.
    assert time.monotonic() - start < 10
    assert matrix(1)[0, 0] == 1.5
