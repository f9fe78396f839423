"""Tapes on AutoGrad's arrays."""

from __future__ import annotations

from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defjvp, defvjp, primitive
from autograd.tracer import getval

from mercer._backends.autograd import FRAMEWORK
from mercer.matrix._backends.base import Backend
from mercer.matrix._backends.numpy import BACKEND as NUMPY


def _t(a: Any) -> Any:
    return anp.swapaxes(a, -1, -2)


def _triangle(a: Any, lower: bool, diagonal: float = 1.0) -> Any:
    """Return one triangle of `a`, with its diagonal scaled."""
    mask = np.tri(a.shape[-1], dtype=a.dtype)
    np.fill_diagonal(mask, diagonal)
    return a * (mask if lower else mask.T)


# AutoGrad's own versions of these two lack batches or forward mode.
_solve = primitive(NUMPY.solve_triangular)
_cholesky = primitive(lambda a: NUMPY.cholesky(a, np.zeros((1, 1), a.dtype)))


def _sandwich(a: Any, middle: Any, lower: bool) -> Any:
    """Return a⁻¹·middle·a⁻ᵀ, for the symmetric part of `middle`."""
    return _solve(a, _t(_solve(a, (middle + _t(middle)) / 2, lower)), lower)


defvjp(
    _solve,
    lambda x, a, b, lower: lambda g: -_triangle(_solve(_t(a), g, not lower) @ _t(x), lower),
    lambda x, a, b, lower: lambda g: _solve(_t(a), g, not lower),
)
defjvp(
    _solve,
    lambda g, x, a, b, lower: -_solve(a, _triangle(g, lower) @ x, lower),
    lambda g, x, a, b, lower: _solve(a, g, lower),
)
defvjp(
    _cholesky,
    lambda root, a: lambda g: _sandwich(_t(root), _triangle(_t(root) @ g, True, 0.5), False),
)
defjvp(_cholesky, lambda g, root, a: root @ _triangle(_sandwich(root, g, True), True, 0.5))


class AutoGrad(Backend):
    """The backend for AutoGrad."""

    framework = FRAMEWORK
    arrays = anp

    detach = staticmethod(getval)

    def visible(self, array: Any) -> Any:
        return np.asarray(getval(array))

    def to_numpy(self, array: Any) -> Any:
        raise TypeError(
            "converting a matrix to NumPy would drop its gradient: "
            "B.dense(matrix) gives AutoGrad's array"
        )

    def expand(self, array: Any, shape: tuple[int, ...]) -> Any:
        return array + np.zeros(shape, array.dtype)

    def diagonal(self, a: Any) -> Any:
        count = np.arange(min(a.shape[-2:]))
        return a[..., count, count, None]

    def unless(self, a: Any, b: Any) -> Any:
        return FRAMEWORK.on.where(b == 0, a, self.constant(0.0, a))

    def cholesky(self, a: Any, shift: Any) -> Any:
        return _cholesky(self.add_diagonal(a, shift))

    def solve_triangular(self, a: Any, b: Any, lower: bool) -> Any:
        return _solve(*self.batched(a, b), lower)

    def solve(self, a: Any, b: Any) -> Any:
        return anp.linalg.solve(*self.batched(a, b))

    def require(self, a: Any) -> None:
        NUMPY.require(getval(a))


BACKEND = AutoGrad()
