"""The Go runtime inside Python: threads, forks and signals."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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


SCENARIOS = [
    "ctrl_c",
    "ctrl_c_in_a_child",
    "fork_before_any_call",
    "fork_in_a_fork",
    "fork_among_threads",
    "spawn",
    "joblib_backends",
    "exit_among_threads",
    "everything_with_torch",
]


@pytest.mark.skipif(sys.platform == "win32", reason="forks, and sends signals")
@pytest.mark.parametrize("name", SCENARIOS)
def test_a_process_survives(name):
    command = [sys.executable, "-W", "ignore", Path(__file__).with_name("scenarios.py"), name]
    # A group of its own lets a timeout end its children too.
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            errors = process.communicate(timeout=120)[1]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert (process.returncode, errors) == (0, "")
