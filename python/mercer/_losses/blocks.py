"""Norms of Dask arrays, from the norms of their blocks."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from mercer._arrays import FLOAT32
from mercer._kernels.lazy import as_lazy
from mercer._losses.norm import Options, layout, norm
from mercer._typing import Array, ArrayLike


def lazy_norm(x: ArrayLike, y: ArrayLike, options: Options, weights: ArrayLike | None) -> da.Array:
    """Return the loss as a Dask array, and compute nothing."""
    arrays = [_operand(x, "x"), _operand(y, "y")]
    first, second = (np.ones(1, a.dtype) if isinstance(a, da.Array) else a for a in arrays)
    dtype = norm(first, second, Options(1)).dtype
    if weights is not None:
        arrays.append(_operand(weights, "weights"))
    shape, axes = layout(options, *map(np.shape, arrays))
    if options.grid:
        # A derivative needs a point's neighbours, so each grid becomes one block.
        whole = dict.fromkeys(axes, -1)
        arrays = [da.broadcast_to(a, shape).rechunk(whole) if np.ndim(a) else a for a in arrays]

    def norms(of_difference: bool) -> da.Array:
        indices = tuple(range(len(shape)))
        each = Options(options.ord, axes, grid=options.grid)
        within = da.blockwise(
            partial(_of_block, each, of_difference, max(dtype, FLOAT32)),
            indices,
            *(
                item
                for a in arrays
                for item in (a, indices[len(shape) - a.ndim :] if isinstance(a, da.Array) else None)
            ),
            adjust_chunks=dict.fromkeys(axes, 1),
            meta=np.empty((0,) * len(shape)),
            token="lp-loss",
        )
        # Counts add up.
        join = partial(_join, ord=options.ord or 1)
        return da.reduction(within, join, join, axes, dtype=np.float64, meta=within._meta)

    losses = norms(True) / (norms(False) + options.eps) if options.relative else norms(True)
    reduced = losses if options.reduction == "none" else getattr(losses, options.reduction)()
    return reduced.astype(dtype)


def _operand(value: ArrayLike, name: str) -> da.Array | complex:
    if type(value) in (float, int, complex):
        return value
    is_complex = getattr(getattr(value, "dtype", None), "kind", None) == "c"
    return da.asarray(value) if is_complex else as_lazy(value, name)


def _of_block(
    options: Options, of_difference: bool, dtype: np.dtype[Any], x: Array, y: Array, *weights: Array
) -> Array:
    shape = np.broadcast_shapes(np.shape(x), np.shape(y), *map(np.shape, weights))
    kept = [1 if k in options.dims else size for k, size in enumerate(shape)]
    if 0 in shape:
        # An empty block must leave the others' norm as it is.
        return np.full(kept, math.inf if options.ord < 0 else 0.0)
    # A zero of the working precision keeps half precision from rounding each block.
    zero = np.broadcast_to(np.zeros((), dtype), shape)
    x, y = (a.astype(dtype) if getattr(a, "dtype", None) == np.float16 else a for a in (x, y))
    x = x if of_difference else zero
    norms = np.asarray(norm(x, y, options, *weights))
    if dtype == FLOAT32 and np.isinf(norms).any():
        # A ratio or a mean of them may still be finite.
        norms = np.asarray(norm(x + np.float64(0), y, options, *weights))
    return norms.reshape(kept).astype(float)


def _join(norms: Array, axis: tuple[int, ...], keepdims: bool, ord: float) -> Array:
    joined = np.asarray(norm(norms, 0.0, Options(ord, axis)))
    return np.expand_dims(joined, axis) if keepdims else joined
