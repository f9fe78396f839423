"""Marking parameters for a fit, and reading them back."""

from __future__ import annotations

import math
import secrets
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mercer._arrays import as_real
from mercer._backends import is_tensor
from mercer._runtime.program import Array


class Param(NamedTuple):
    """A number or vector of a kernel or mean, as `params` lists it."""

    name: str
    values: Array
    # Whether a fit keeps the values above zero.
    positive: bool
    fixed: bool
    bounds: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Pinned:
    """A value that simplification leaves alone. Every use of it is the same parameter."""

    value: Any
    fixed: bool
    bounds: tuple[float, float]
    identity: int

    # Lets `pinned * kernel` reach the kernel, and keeps NumPy from wrapping this.
    __array_ufunc__ = None

    def __repr__(self) -> str:
        if self.fixed:
            return f"fixed({self.value})"
        return f"param({self.value}, bounds={self.bounds})"


def plain_numbers(value: Any, name: str) -> Any:
    """Return a Python number, or a read-only copy of a vector."""
    array = as_real(value, name)
    if array.ndim == 0:
        return float(array) if array.dtype.kind == "f" else int(array)
    check_vector(array.shape, name)
    whole = array.dtype.kind != "f" and bool((abs(array.astype(float)) < 2**53).all())
    vector = array.astype(np.int64 if whole else np.float64).ravel()
    vector.flags.writeable = False
    return vector


def check_vector(shape: Any, name: str) -> None:
    """Raise unless `shape` is that of a number, a vector or one row."""
    if None in shape:
        raise ValueError(f"{name} must have a known size, got shape {tuple(shape)}")
    if len(shape) > 1 and math.prod(shape[:-1]) != 1:
        raise ValueError(f"{name} must be a number or a vector, got shape {tuple(shape)}")


def _pin(value: Any, fixed: bool, bounds: tuple[float, float]) -> Pinned:
    if is_tensor(value):
        raise TypeError(f"value must be a number or a NumPy array, got {type(value).__name__}")
    shape = as_real(value, "value").shape
    # Some kernels take a matrix.
    is_matrix = len(shape) == 2 and shape[0] > 1
    value = plain_numbers(np.ravel(value) if is_matrix else value, "value")
    value = value.reshape(shape) if is_matrix else value
    if not np.all((bounds[0] <= value) & (value <= bounds[1])):
        raise ValueError(f"value must lie within its bounds {bounds}, got {value}")
    return Pinned(value, fixed, bounds, secrets.randbits(63))


def param(value: Any, bounds: tuple[float | None, float | None] | None = None) -> Pinned:
    """Mark a number or vector as a parameter to fit, within `bounds` if there are any.

    It is never simplified away, even if it is 0 or 1. Use one object in several places
    to tie them together. A bound of None is open.
    """
    if bounds is None:
        bounds = None, None
    if np.shape(np.asarray(bounds, object)) != (2,):
        raise ValueError(f"bounds must be a pair (lower, upper), got {bounds!r}")
    lower, upper = (
        end if bound is None else float(as_real(bound, "bounds"))
        for bound, end in zip(bounds, (-math.inf, math.inf), strict=True)
    )
    return _pin(value, False, (lower, upper))


def fixed(value: Any) -> Pinned:
    """Mark a number or vector as one that a fit must not change."""
    return _pin(value, True, (-math.inf, math.inf))
