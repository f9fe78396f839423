"""Lp norms of Dask arrays: the norm of the blocks' norms."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from mercer._arrays import FLOAT32
from mercer._kernels.lazy import as_lazy
from mercer._losses import checks
from mercer._losses.norm import Options, axes_of, check_members, lp
from mercer._runtime.program import Array


def lazy_lp(x: Any, y: Any, options: Options) -> Any:
    """Return the loss as a Dask array, and compute nothing."""
    ord, dims, reduction, relative = options
    x, y = _operand(x, "x"), _operand(y, "y")
    shape = checks.broadcast("xy", [np.shape(x), np.shape(y)])
    axes = axes_of(dims, shape)
    check_members(ord, axes, shape)
    first, second = (np.ones(1, a.dtype) if isinstance(a, da.Array) else a for a in (x, y))
    dtype = lp(first, second, Options(1)).dtype
    working = max(dtype, FLOAT32)

    def norms(of_gap: bool) -> Any:
        indices = tuple(range(len(shape)))
        operands = [(a, indices[len(shape) - a.ndim :] if np.ndim(a) else ()) for a in (x, y)]
        within = da.blockwise(
            partial(_of_block, ord=ord, axes=axes, of_gap=of_gap, dtype=working),
            indices,
            *(item for a, i in operands for item in (a, i if isinstance(a, da.Array) else None)),
            adjust_chunks=dict.fromkeys(axes, 1),
            meta=np.empty((0,) * len(shape)),
            token="lp-loss",
        )
        # Counts add up.
        join = partial(_join, ord=ord or 1)
        return da.reduction(within, join, join, axes, dtype=np.float64, meta=within._meta)

    losses = norms(True) / norms(False) if relative else norms(True)
    return (losses if reduction == "none" else getattr(losses, reduction)()).astype(dtype)


def _operand(value: Any, name: str) -> Any:
    if type(value) in (float, int, complex):
        return value
    is_complex = getattr(getattr(value, "dtype", None), "kind", None) == "c"
    return da.asarray(value) if is_complex else as_lazy(value, name)


def _of_block(x: Any, y: Any, ord: float, axes: tuple[int, ...], of_gap: bool, dtype: Any) -> Array:
    shape = np.broadcast_shapes(np.shape(x), np.shape(y))
    kept = [1 if k in axes else size for k, size in enumerate(shape)]
    if 0 in shape:
        # An empty block must leave the others' norm as it is.
        return np.full(kept, math.inf if ord < 0 else 0.0)
    # A zero of the working precision keeps half precision from rounding each block.
    zero = np.broadcast_to(np.zeros((), dtype), shape)
    x, y = (a.astype(dtype) if getattr(a, "dtype", None) == np.float16 else a for a in (x, y))
    x = x if of_gap else zero
    norms = lp(x, y, Options(ord, axes))
    if dtype == FLOAT32 and np.isinf(norms).any():
        # A ratio or a mean of them may still be finite.
        norms = lp(x + np.float64(0), y, Options(ord, axes))
    return np.reshape(norms, kept).astype(float)


def _join(norms: Array, axis: tuple[int, ...], keepdims: bool, ord: float) -> Array:
    joined = np.asarray(lp(norms, 0.0, Options(ord, axis)))
    return np.expand_dims(joined, axis) if keepdims else joined
