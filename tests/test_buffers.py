"""Large results use the memory of earlier ones, but only of those that are gone."""

import _thread
import operator
import signal

import jax.numpy as jnp
import numpy as np
import pytest
import torch

from mercer import EQ, dense
from mercer._runtime import buffers

X = np.linspace(0, 1, 300)
HOLDERS = {
    "a view": lambda array: array.T[1:].ravel("K")[::2],
    "a buffer": memoryview,
    "PyTorch": torch.from_numpy,
    "JAX": jnp.from_dlpack,
}


@pytest.mark.parametrize("name", HOLDERS)
def test_a_result_is_not_overwritten_while_anything_holds_it(name):
    held = HOLDERS[name](dense(EQ()(X)))
    before = np.asarray(held).copy()
    for _ in range(3):
        dense(EQ()(5 * X))
    np.testing.assert_array_equal(held, before)


def test_memory_is_used_again():
    addresses = {dense(EQ()(k * X)).ctypes.data for k in range(1, 4)}
    assert len(addresses) == 1


def test_idle_memory_is_bounded():
    # Memory that is never written to costs nothing.
    held = [buffers.allocate(buffers.MOST_IDLE_BYTES // 24, np.dtype(float)) for _ in range(5)]
    del held
    assert 0 < sum(map(len, buffers._idle.values())) <= buffers.MOST_IDLE_BYTES


def test_ctrl_c_is_not_lost_while_a_result_is_freed(request):
    # A background job ignores SIGINT, and Python then installs no handler.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    held = [dense(EQ()(X))]
    address = held[0].ctypes.data
    with pytest.raises(KeyboardInterrupt):
        # No line of Python runs between the signal and the freeing.
        list(map(operator.call, [_thread.interrupt_main, held.clear]))
    assert dense(EQ()(X)).ctypes.data == address
