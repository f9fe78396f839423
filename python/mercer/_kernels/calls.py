"""Calling users' functions and kernels as the steps of an evaluation ask."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mercer._arrays import as_real
from mercer._backends import framework_of, framework_of_type, is_tensor
from mercer._backends.call import Layout
from mercer._kernels import memo
from mercer._kernels.differences import differentiate
from mercer._kernels.dispatch import METHODS
from mercer._kernels.inputs import differ, is_open, paired_rows, together
from mercer._kernels.lowering import Call
from mercer._kernels.node import Node
from mercer._kernels.stack import joined
from mercer._typing import Array, DType, Tensor
from mercer.matrix import AbstractMatrix, as_matrix, dense

if TYPE_CHECKING:
    from mercer._kernels.kernel import Kernel

# Without an `elwise` of its own, a kernel gives the diagonals of blocks of this size.
_DIAGONAL_BLOCK = 128
# NumPy's attributes are slow to look up.
_ndarray = np.ndarray


class Exact:
    """A function of points that computes its own derivatives."""

    def at(self, x: Tensor, columns: Sequence[int]) -> Tensor:
        """Return a row for each point, differentiated by each of `columns` in turn."""
        raise NotImplementedError


# What a step can call: a function of points, a user's kernel, or a part of a posterior.
Target = Callable[..., object] | Exact


def answer(
    target: Target, call: Call, points: Sequence[Tensor], rank: int = 2, half: DType | None = None
) -> Tensor:
    """Return the result of a call, in the precision of the points.

    `rank` is that of the user's own inputs, and `half` their dtype if it is a half precision.
    """
    partials, x = call["partials"], points[0]
    if isinstance(target, Exact):
        columns = tuple(by["column"] for by in partials)
        rows = memo.get_or_compute((target, columns, memo.key_of(x)), target.at, x, columns)
        return _like(rows, target, x)
    function = _function_of(target, call, rank)
    if half is not None:
        function = partial(_in_half, function, half)
    if partials and not is_tensor(x):
        function = partial(differentiate, function, call, name_of(target))
    else:
        for by in partials:
            function = framework_of(*points).derivative(function, by["arg"], by["column"])
    result = function(*points)
    return framework_of(result).transpose(result) if call["swapped"] else result


def answer_weighted(target: Target, call: Call, arrays: Sequence[Array], rank: int) -> Array:
    """Return the column that a call of the reverse pass asks for. Its weights come last."""
    *points, weights = arrays
    if isinstance(target, Exact):
        return np.sum(weights * answer(target, call, points), -1, keepdims=True)
    weights = weights.swapaxes(-1, -2) if call["swapped"] else weights
    function = _function_of(target, call, rank)
    return differentiate(function, call, name_of(target), *points, weights=weights)[..., None]


def _function_of(target: Callable[..., object], call: Call, rank: int) -> Callable[..., Tensor]:
    if call["method"] == "points":
        return partial(map_points, target, rank)
    return partial(_kernel_entries, target, call["method"], rank)


def _in_half(function: Callable[..., Tensor], half: DType, *points: Tensor) -> Tensor:
    """Give a user's code the precision that the user chose, as a network's weights need."""
    framework = framework_of(*points)
    halved = {id(array): framework.cast(array, half) for array in points}
    return framework.cast(function(*[halved[id(array)] for array in points]), points[0].dtype)


def name_of(target: object) -> str:
    """Name a user's function or kernel in a message."""
    return getattr(target, "__name__", type(target).__name__)


def _like(result: Any, target: object, model: Tensor, *others: Tensor) -> Tensor:
    """Return what `target` made of some points, in the framework and precision of `model`."""
    name = f"the result of {name_of(target)}"
    if not is_tensor(result) and any(framework_of(p).drops_gradient(p) for p in (model, *others)):
        raise TypeError(
            f"{name} must be a tensor for a derivative to pass through, got "
            f"{type(result).__name__}: write it with the operations of {framework_of(model).name}"
        )
    if is_tensor(result) and not is_tensor(model):
        model = together([model], [result])[1][0]
    return framework_of(result, model).like(dense(result), name, model)


def _lent(points: Tensor, rank: int) -> Tensor:
    """Return points for a user's code, which may write to them, in the rank that they had."""
    if type(points) is _ndarray:
        points = points.copy()
    if rank < 2 and len(points.shape) == 2 and points.shape[1] == 1:
        return points[:, 0]
    return points


def _as_rows(result: Tensor, dimensions: int, rows: int, target: object) -> Tensor:
    shape = tuple(result.shape)
    if len(shape) < dimensions:
        result = result[(..., None) if shape else (None, None)]
    if differ(result.shape[-2], rows) or result.shape[-1] == 0 or len(shape) > dimensions:
        raise ValueError(
            f"{name_of(target)} must return a row for each of the {rows} points, got shape {shape}"
        )
    return result


@lru_cache(maxsize=256)
def _are_alike(layout: Layout | None) -> bool:
    """Return whether some points and a function's result differ in nothing but their widths."""
    if layout is None or not layout.is_plain:
        return False
    points, result = layout.shapes
    return points[:-1] == result[:-1] and result[-1] > 0


def map_points(target: Callable[[Tensor], Any], rank: int, x: Tensor) -> Tensor:
    """Return a user's function of some points, with a row for each and in their precision."""
    result = target(_lent(x, rank if rank < 2 and isinstance(target, Node) else 2))
    if type(result) is type(x) is _ndarray and result.dtype.kind == "f":
        # A function may hand out memory that it uses again, unless nothing else refers to that.
        alone = object()
        is_shared = not result.flags.owndata or sys.getrefcount(result) > sys.getrefcount(alone)
        if is_shared or result.dtype is not x.dtype:
            result = result.astype(x.dtype)
        if (shape := result.shape)[:-1] == x.shape[:-1] and shape[-1]:
            return result
    elif _are_alike(framework_of_type(x.__class__).layout((x, result))):
        return result
    elif not (is_tensor(result) and framework_of(x).needs_no_conversion((x, result))):
        if not is_tensor(result := joined(dense(result), "a function's result")):
            result = as_real(result, f"the result of {name_of(target)}").copy()
        result = _like(result, target, x)
    return _as_rows(result, len(x.shape), x.shape[-2], target)


def _kernel_entries(k: Any, method: str, rank: int, x: Tensor, y: Tensor) -> Tensor:
    return _like(dense(custom_kernel(k, method, x, y, rank)), k, x, y)


def custom_kernel(
    k: Kernel, method: str, x: Tensor, y: Tensor, rank: int
) -> Tensor | AbstractMatrix:
    """Return the matrix of a user's kernel with its structure, or the column for "elwise"."""
    first = _lent(x, rank)
    result = METHODS[method].try_methods(k, first, first if y is x else _lent(y, rank))
    if result is NotImplemented:
        return _without_method(k, method, x, y, rank)
    name = f"the result of {method} for {name_of(k)}"
    if method == "elwise":
        column = dense(result)
        column = column if is_tensor(column) else as_real(column, name)
        column = _as_rows(column, max(len(x.shape), len(y.shape)), paired_rows(x.shape, y.shape), k)
        if column.shape[-1] != 1:
            raise ValueError(f"{name} must be one column, got shape {tuple(column.shape)}")
        return column
    matrix, wanted = as_matrix(result, name), (x.shape[-2], y.shape[-2])
    if any(map(differ, matrix.shape[-2:], wanted)):
        raise ValueError(f"{name} must have shape {wanted}, got {tuple(matrix.shape)}")
    return matrix


def _without_method(
    k: Kernel, method: str, x: Tensor, y: Tensor, rank: int
) -> Tensor | AbstractMatrix:
    if method == "elwise" and METHODS["pairwise"].methods is not None:
        if is_open(x) or is_open(y):
            raise TypeError(
                f"{name_of(k)} needs a method from @elwise.dispatch for inputs of unknown size, "
                f"got shapes {tuple(x.shape)} and {tuple(y.shape)}"
            )
        return _diagonals(k, x, y, rank)
    if k._inherited is None:
        raise RuntimeError(
            f"{name_of(k)} has no method for inputs of type {type(x).__name__}: "
            "add one with @pairwise.dispatch"
        )
    return k._inherited._evaluate(method, x, y)


def rows_of(points: Tensor, first: int, count: int) -> Tensor:
    """Return some points, or the only one if it broadcasts."""
    return points if points.shape[-2] == 1 else points[..., first : first + count, :]


def _diagonals(k: Kernel, x: Tensor, y: Tensor, rank: int) -> Tensor:
    columns = []
    for first in range(0, max(1, paired_rows(x.shape, y.shape)), _DIAGONAL_BLOCK):
        some = rows_of(x, first, _DIAGONAL_BLOCK)
        partners = some if y is x else rows_of(y, first, _DIAGONAL_BLOCK)
        block = custom_kernel(k, "pairwise", some, partners, rank)
        each = np.arange(paired_rows(some.shape, partners.shape))
        entries = block[..., each % max(1, block.shape[-2]), each % max(1, block.shape[-1])]
        columns.append(entries[..., None])
    return framework_of(*columns).concat(columns, -2)
