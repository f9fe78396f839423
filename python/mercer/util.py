"""Small helpers that programs written for mlkernels use in kernels of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from types import FunctionType
from typing import TypeVar, overload

import numpy as np

from mercer._arrays import as_real, is_python_number
from mercer._backends import is_tensor
from mercer._kernels.expression import expect
from mercer._kernels.inputs import num_elements
from mercer._kernels.kernel import Kernel
from mercer._typing import Parameter, Tensor, TensorT

__all__ = ["expand", "num_elements", "periodicise", "perturb", "uprank"]

_T = TypeVar("_T")

# How far `perturb` moves a number, relative to its size, in each precision.
_NUDGES = {"float64": 1e-14, "float32": 1e-7}


@overload
def uprank(x: Callable[..., _T]) -> Callable[..., _T]: ...
@overload
def uprank(x: Tensor | float) -> Tensor: ...
def uprank(x: object) -> object:
    """Give points at least two dimensions: a vector becomes a column, and a number 1 × 1.

    Args:
        x: A number, an array or a tensor. As a decorator, a function.

    Returns:
        The points, or a function that does this to its arguments. Anything else passes through.

    >>> import numpy as np
    >>> from mercer import uprank
    >>> uprank(np.zeros(3)).shape, uprank(np.zeros((3, 2))).shape
    ((3, 1), (3, 2))
    >>> uprank(lambda x, y: x @ y.T)(np.zeros(3), 1.0).shape
    (3, 1)
    """
    if isinstance(x, FunctionType):
        return wraps(x)(lambda *args: x(*map(uprank, args)))
    points = _as_array(x)
    if points is None:
        return x
    return points if len(points.shape) > 1 else points[(..., None, None)[: 3 - len(points.shape)]]


def expand(xs: Sequence[_T]) -> Sequence[_T]:
    """Repeat a lone argument, so that there is one for each input of a kernel.

    Args:
        xs: A tuple or a list.

    Returns:
        Its element twice if it has just one, and otherwise `xs`.

    >>> from mercer import expand
    >>> expand((1,)), expand([1, 2])
    ((1, 1), [1, 2])
    """
    if not isinstance(xs, tuple | list):
        raise TypeError(f"xs must be a tuple or a list, got {type(xs).__name__}")
    return xs + xs if len(xs) == 1 else xs  # type: ignore[operator]


def perturb(x: TensorT) -> TensorT:
    """x·(1 + δ) + 10⁻²⁰, where δ is 10⁻¹⁴ in float64 and 10⁻⁷ in float32.

    It keeps a distance from being exactly zero. Mercer's own derivatives need no such step.

    Args:
        x: A number, an array or a tensor, in one of those precisions.

    Returns:
        The moved values, of the same type.

    >>> from mercer import perturb
    >>> perturb(0.0), perturb(1.0)
    (1e-20, 1.00000000000001)
    """
    got = str(getattr(_as_array(x), "dtype", type(x).__name__))
    for precision, nudge in _NUDGES.items():
        if precision in got:
            return x * (1 + nudge) + 1e-20  # type: ignore[return-value]
    raise ValueError(f"x must be float32 or float64, got {got}")


def periodicise(k: Kernel, period: Parameter) -> Kernel:
    """k on (sin 2πx/p, cos 2πx/p), as `k.periodic(period)` gives.

    Args:
        k: A kernel.
        period: p, as a number or one for each column.

    Returns:
        The periodic kernel.

    >>> from mercer import EQ, periodicise
    >>> periodicise(EQ(), 7)
    EQ() per 7
    """
    return expect(k, False, "k").periodic(period)


def _as_array(x: object) -> Tensor | None:
    """Return a number, an array or a tensor as one of the latter two, and None for the rest."""
    if is_tensor(x):
        return x  # type: ignore[return-value]
    return (
        as_real(x, "x") if is_python_number(x) or isinstance(x, np.ndarray | np.generic) else None
    )
