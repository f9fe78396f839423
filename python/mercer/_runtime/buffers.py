"""Memory for large results, which is used again once they are gone.

The system clears each fresh page when it is first written to. In a training loop that
takes longer than the arithmetic of a loss, and malloc's habits decide whether it happens.
"""

from __future__ import annotations

import weakref
from functools import partial

import numpy as np

from mercer._runtime import extension
from mercer._typing import Array

MOST_IDLE_BYTES = 256 << 20
_MOST_IDLE_BUFFERS = 256
_CACHE_LINE = 64

# By size and id, oldest first. Any thread, and the collector, may change this at any time, so it
# is only read through copies, and a buffer belongs to whoever pops it.
_idle: dict[tuple[int, int], memoryview] = {}
# Their total size. A race can put it off, until `_release` counts again.
_idle_bytes = 0
# The buffers in use, by the id of the weak reference that gives each back.
_lent: dict[int, tuple[weakref.ref[Array], memoryview]] = {}


def allocate(count: int, dtype: np.dtype[np.generic]) -> Array:
    """Return a vector with arbitrary entries, which starts on a cache line."""
    buffer = _take(count * dtype.itemsize)
    # Every view of this array refers to it, since its own base is no array.
    vector = np.frombuffer(buffer, dtype)
    reference = weakref.ref(vector, _on_free)
    _lent[id(reference)] = reference, buffer
    return vector


def _take(size: int) -> memoryview:
    global _idle_bytes
    for key in reversed([*_idle]):
        if key[0] == size and (buffer := _idle.pop(key, None)) is not None:
            _idle_bytes -= size
            return buffer
    # Idle buffers make way for a new one, so they never add to the peak.
    _release(size)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].data


def _give_back(reference: weakref.ref[Array]) -> None:
    global _idle_bytes
    loan = _lent.pop(id(reference), None)
    if loan and (size := len(buffer := loan[1])) <= MOST_IDLE_BYTES:
        _idle[size, id(buffer)] = buffer
        _idle_bytes += size
        if _idle_bytes > MOST_IDLE_BYTES or len(_idle) > _MOST_IDLE_BUFFERS:
            _release(_idle_bytes - MOST_IDLE_BYTES)


# Python would drop a Ctrl-C that lands in a plain callback.
_on_free = partial(extension.go.uninterrupted, _give_back)


def _release(size: int) -> None:
    """Free the oldest idle buffer, and more until `size` bytes are free or none is left."""
    global _idle_bytes
    for key in [*_idle]:
        if (size := size - len(_idle.pop(key, b""))) <= 0:
            break
    _idle_bytes = sum(length for length, _ in [*_idle])
