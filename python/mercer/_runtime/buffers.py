"""Memory for large results, which is used again once they are gone.

The system clears each fresh page when it is first written to. In a training loop that
takes longer than the arithmetic of a loss, and malloc's habits decide whether it happens.
"""

from __future__ import annotations

import weakref
from contextlib import suppress

import numpy as np

from mercer._typing import Array

MOST_IDLE_BYTES = 256 << 20
_MOST_IDLE_BUFFERS = 256
_CACHE_LINE = 64

# Oldest first. Any thread, and the collector, may change this at any time, so it is only read
# through copies, and a buffer belongs to whoever pops it.
_idle: dict[object, memoryview] = {}


def allocate(count: int, dtype: np.dtype[np.generic]) -> Array:
    """Return a vector with arbitrary entries, which starts on a cache line."""
    buffer = _take(count * dtype.itemsize)
    # Every view of this array refers to it, since its own base is no array.
    vector = np.frombuffer(buffer, dtype)
    weakref.finalize(vector, _give_back, buffer).atexit = False
    return vector


def _take(size: int) -> memoryview:
    for key in reversed([key for key, buffer in _idle.copy().items() if len(buffer) == size]):
        if (buffer := _idle.pop(key, None)) is not None:
            return buffer
    # Idle buffers make way for a new one, so they never add to the peak.
    _release(size)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].data


def _give_back(buffer: memoryview) -> None:
    if len(buffer) <= MOST_IDLE_BYTES:
        _idle[object()] = buffer
        excess = sum(map(len, _idle.copy().values())) - MOST_IDLE_BYTES
        _release(max(excess, len(_idle) > _MOST_IDLE_BUFFERS))


def _release(size: int) -> None:
    """Free the oldest idle buffers, until `size` bytes are free or none is left."""
    for key in [*_idle] if size > 0 else ():
        with suppress(KeyError):
            if (size := size - len(_idle.pop(key))) <= 0:
                return
