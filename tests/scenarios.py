"""Things that happen to a process. test_native.py runs each in a new one: `scenarios.py name`."""

import atexit
import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time
from functools import partial

import numpy as np

from mercer import EQ, Matern52, get_num_threads, set_num_threads
from mercer.distributions import Normal
from mercer.functional import lp_loss, mc_kullback_leibler_divergence
from mercer.gp import GP

POINTS = np.random.default_rng(0).normal(size=(300, 3))
FORK = multiprocessing.get_context("fork")
SCALES = [1.0, 2.0, 3.0, 4.0]


def work(scale):
    """Use each part of the core, on enough points for threads, and check it against NumPy."""
    x, y, k = POINTS, POINTS[:, 0], EQ().stretch(scale)
    expected = np.exp(-0.5 * np.square((x[:, None] - x) / scale).sum(-1))
    assert np.allclose(np.asarray(k(x)), expected)
    assert np.allclose(lp_loss(expected, 0.0), np.sqrt(np.square(expected).sum()))
    # The residuals of a fit are its weights times the noise, which is 1.
    fitted = GP(k, noise=1.0).condition(x, y).predict_mean(x)
    assert np.allclose((expected * (y - fitted)).sum(1), fitted)
    return scale


def in_a_child(function):
    child = FORK.Process(target=function)
    child.start()
    child.join()
    assert child.exitcode == 0


def keep_threads_busy():
    """Start threads that are in and out of Go, with ever new formulas, until the process ends."""

    def spin(first):
        for width in itertools.count(first, 3):
            x = np.ones((200, width))
            np.asarray((Matern52() + EQ().periodic(2.0))(x))

    for first in (1, 2, 3):
        threading.Thread(target=spin, args=(first,), daemon=True).start()


def interrupt(call):
    """Check that Ctrl-C ends a call that would take minutes, and that the next one works."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sent = []

    def send():
        sent.append(time.process_time())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Timer(0.15, send).start()
    try:
        call()
    except KeyboardInterrupt:
        # Processor time, which a busy machine does not stretch.
        assert time.process_time() - sent[-1] < 0.5 * get_num_threads()
        work(1.0)
    else:
        raise AssertionError("the call came to its end")


def long_product(n=1_000_000, d=2):
    x = np.zeros((n, d))
    EQ().matvec(x, x, x[:, 0])


def ctrl_c():
    x = np.zeros((300_000, 2))
    endless = partial(np.broadcast_to, 1.0)
    interrupt(long_product)
    interrupt(partial(long_product, 100_000, 100))
    interrupt(partial(Matern52().stretch(2.0).gradient, x, x, endless((len(x), len(x)))))
    interrupt(partial(lp_loss, endless((10**6, 10**6)), endless(10**6), 3.5))
    wide = Normal(np.zeros(10**5), 1.0)
    interrupt(partial(mc_kullback_leibler_divergence, wide, Normal(1.0, 2.0), 10**7))


def ctrl_c_in_a_child():
    work(1.0)
    in_a_child(partial(interrupt, long_product))


def fork_before_any_call():
    with FORK.Pool(2) as pool:
        assert pool.map(work, SCALES) == SCALES


def fork_in_a_fork():
    def descend(depth):
        # Every other generation forks without having called Go.
        if depth % 2:
            work(1.0 + depth)
        assert get_num_threads() == 3
        if depth:
            in_a_child(partial(descend, depth - 1))

    set_num_threads(3)
    descend(5)


def fork_among_threads():
    keep_threads_busy()
    for scale in SCALES:
        in_a_child(partial(work, scale))
    forker = threading.Thread(target=in_a_child, args=(partial(work, 1.0),))
    forker.start()
    forker.join()


def spawn():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        matrix = pool.apply(2.0 * EQ(), (np.zeros(2),))
    assert np.asarray(matrix).tolist() == [[2, 2], [2, 2]]


def joblib_backends():
    from joblib import Parallel, delayed

    work(1.0)
    for backend in ("threading", "multiprocessing", "loky"):
        assert Parallel(2, backend=backend)(delayed(work)(scale) for scale in SCALES) == SCALES


def exit_among_threads():
    keep_threads_busy()
    threading.Thread(target=long_product, daemon=True).start()
    atexit.register(work, 1.0)
    time.sleep(0.2)


def everything_with_torch():
    """Train on a DataLoader whose workers use Mercer, among threads, and then interrupt."""
    import torch

    from mercer import dense

    x = torch.from_numpy(POINTS)

    def collate(scales):
        return work(scales[0]), dense(EQ().stretch(scales[0])(x)).sum()

    keep_threads_busy()
    loader = torch.utils.data.DataLoader(
        SCALES, num_workers=2, collate_fn=collate, multiprocessing_context=FORK
    )
    # The second epoch forks after PyTorch's threads have worked for Go.
    for _ in range(2):
        for scale, total in loader:
            variance = torch.tensor(2.0, dtype=x.dtype, requires_grad=True)
            dense((variance * EQ().stretch(scale))(x)).sum().backward()
            assert torch.isclose(variance.grad, total)
    many = torch.zeros(1_000_000, 2)
    interrupt(partial(EQ().matvec, many, many, many[:, 0]))


if __name__ == "__main__":
    threading.excepthook = lambda hook: (sys.excepthook(*hook[:3]), os._exit(1))
    globals()[sys.argv[1]]()
