"""The short way to Go, for arrays that need no converting and that nothing is tracing."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mercer._arrays import FLOAT32, FLOAT64
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import Array


class Way(NamedTuple):
    """How to compute on one type of array."""

    # The arrays' memory, or None if they are not ready.
    views_of: Callable[[Sequence[Any]], Sequence[Array] | None]
    # (routine, parameters, arrays, their memory) → the result.
    evaluate: Callable[[LossProgram, Array, Sequence[Any], Any], Any]


def _views_of(arrays: Sequence[Any]) -> Sequence[Array] | None:
    dtype = arrays[0].dtype
    for array in arrays:
        if type(array) is not np.ndarray or array.dtype is not dtype or not array.flags.aligned:
            return None
    return arrays if dtype is FLOAT64 or dtype is FLOAT32 else None


def _evaluate(routine: LossProgram, params: Array, _: Any, views: Sequence[Array]) -> Any:
    return routine.evaluate(params, views)[()]


@lru_cache(maxsize=256)
def way_of(kind: Any) -> Way | None:
    """Return the short way for arrays, by the type of the first, if there is one."""
    if kind is np.ndarray:
        return Way(_views_of, _evaluate)
    if (torch := sys.modules.get("torch")) and kind in (torch.Tensor, torch.nn.Parameter):
        from mercer._losses.torch import evaluate, views_of

        return Way(views_of, evaluate)
    return None
