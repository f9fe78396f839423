"""Driving a long Go job: answering its questions, showing progress, and stopping it."""

from __future__ import annotations

import ctypes
import itertools
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mercer._runtime import extension
from mercer._typing import Array

Arrays = dict[str, Array]

_ids = itertools.count()

# What each running job may be touching. Were a second Ctrl-C to skip the closing of a
# session, its memory would stay here instead of being freed under the job.
_lent: dict[int, dict[int | str, object]] = {}


def drive(
    request: str | bytes,
    arrays: Sequence[Array],
    answer: Callable[[str, Any, Arrays], Sequence[Array]] = lambda *_: (),
    show: Callable[[int, str], None] = lambda *_: None,
) -> tuple[Any, Arrays]:
    """Run a "gp.start" request, and return its result and arrays.

    `arrays` are contiguous float64 vectors and matrices. `answer` takes the job's own
    questions, and `show` its progress.
    """
    session = next(_ids)
    lent: dict[int | str, object] = {"inputs": arrays}
    _lent[session] = lent
    try:
        event = json.loads(extension.go.send(request, str(session), *arrays))
        while True:
            kind, body = event["kind"], event["body"]
            if event["progress"] is not None:
                show(*event["progress"])
            if kind == "failed":
                raise _error(**body)
            given = {name: _take(lent, **loan) for name, loan in (event["arrays"] or {}).items()}
            if kind == "call" and body["same"]:
                given["right"] = given["left"]
            if kind == "done":
                return body, given
            results: Sequence[Array] = ()
            if kind == "allocate":
                results = lent["answer"] = [np.empty(body)]
                lent[results[0].ctypes.data] = results[0]
            elif kind != "busy":
                results = lent["answer"] = answer(kind, body, given)
            event = extension.ask("session.next", session, *results)
    finally:
        extension.go.send(f"session.close\n{session}")
        del _lent[session]
        lent.clear()


def _error(message: str, errno: int) -> Exception:
    return OSError(errno, os.strerror(errno)) if errno else np.linalg.LinAlgError(message)


def _take(lent: Mapping[int | str, object], address: int, shape: list[int]) -> Array:
    """Return an array of the job's, copied unless it is a whole allocation of ours."""
    ours = lent.get(address)
    if isinstance(ours, np.ndarray) and ours.size == math.prod(shape):
        return ours.reshape(shape)
    array = np.empty(shape)
    # This finds the address several times sooner than `array.ctypes` does.
    if array.size:
        ctypes.memmove(ctypes.byref(ctypes.c_char.from_buffer(array.data)), address, array.nbytes)
    return array
