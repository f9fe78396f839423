"""The base class of kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mercer._arrays import as_real, is_lazy, is_python_number
from mercer._backends import is_tensor
from mercer._kernels import direct, lazy
from mercer._kernels.dispatch import METHODS
from mercer._kernels.expression import Expression
from mercer._kernels.gradient import gradient
from mercer._kernels.inputs import check_labels
from mercer._kernels.node import ask, operate, walk
from mercer._kernels.run import Run
from mercer._kernels.tokens import numeric
from mercer._typing import Array, Tensor
from mercer.matrix import AbstractMatrix, Dense

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

_ndarray = np.ndarray


def _is_array(value: Any) -> bool:
    return type(value) is _ndarray or is_tensor(value) or is_python_number(value)


class Kernel(Expression):
    """A covariance function k(x, y).

    Inputs have a row for each point. A number is one point, a vector is points of one
    column, and leading dimensions are a batch.

    For a kernel of your own, subclass this and add a method with `@pairwise.dispatch`.
    """

    _is_mean = False

    def __call__(self, x: Any, y: Any = None) -> AbstractMatrix:
        """Return K[i, j] = k(x[i], y[j]), with its structure. `y` defaults to `x`."""
        return self._evaluate("pairwise", x, y)

    def pairwise(self, x: Any, y: Any = None) -> AbstractMatrix:
        """Return K[i, j] = k(x[i], y[j]), with its structure. `y` defaults to `x`."""
        return self._evaluate("pairwise", x, y)

    def elwise(self, x: Any, y: Any = None) -> Any:
        """Return the column v[i] = k(x[i], y[i]). A single point goes with every point."""
        return self._evaluate("elwise", x, y)

    def _evaluate(self, method: str, x: Any, y: Any) -> Any:
        if y is None:
            y = x
        job = "matrix" if method == "pairwise" else method
        plain = type(x) is _ndarray and type(y) is _ndarray
        if (plain or is_tensor(x)) and type(x) is type(y) and not self._is_custom:
            way = direct.evaluate if plain else direct.on_tensors
            output = way(self._cached_tree or self._tree, job, x, y)
            if output is not None:
                return Dense(output) if job == "matrix" else output
        elif not (_is_array(x) and _is_array(y)):
            if is_lazy(x) or is_lazy(y):
                return getattr(lazy, method)(self, x, y)
            # Users can add methods for inputs of their own.
            result = METHODS[method].call(self, x, y)
            if result is not NotImplemented:
                return result

        run = Run(self, job, x, y)
        if self._is_custom:
            return run.custom(self, method)
        return run.matrix() if job == "matrix" else run.column()

    def matvec(self, x: Any, y: Any, v: Any) -> Any:
        """Return k(x, y) @ v for a vector or a matrix `v`, without forming k(x, y)."""
        if type(x) is type(y) is type(v) is _ndarray:
            output = direct.evaluate(self._tree, "matvec", x, y, v[:, None] if v.ndim == 1 else v)
            if output is not None:
                return output[:, 0] if v.ndim == 1 else output
            plain = all(a.dtype == np.float64 and 0 < a.ndim <= 2 and a.size for a in (x, y, v))
            if plain and self._has_posterior() and len(v) == len(y):
                output = self._posterior_matvec(x, y, v)
            if output is not None:
                return output
        elif is_lazy(x) or is_lazy(y) or is_lazy(v):
            return lazy.matvec(self, x, y, v)
        return Run(self, "matvec", x, y, as_real(v, "v") if v is None else v).product()

    def _has_posterior(self) -> bool:
        return any(getattr(node, "_is_posterior", False) for node in walk(self))

    def _posterior_matvec(self, x: Array, y: Array, v: Array) -> Tensor | None:
        """Return `matvec` of a kernel with a posterior in it, if there is a quicker way."""
        return None

    def operator(self, x: Any, y: Any = None) -> LinearOperator[Any]:
        """Return k(x, y) as a SciPy LinearOperator, which keeps a copy of the points."""
        from scipy.sparse.linalg import LinearOperator

        check_labels(self, "matvec", {"x": x, "y": y})
        same = y is None or y is x
        run = Run(self, "matvec", as_real(x, "x"), None if same else as_real(y, "y"))
        if run.batch:
            raise ValueError(f"x and y must have no batch, got one of shape {run.batch}")
        rows = run.given[0].copy()
        cols, mirror = rows if same else run.given[1].copy(), self.__reversed__()

        def forward(v: Any) -> Any:
            return self.matvec(rows, cols, v)

        def backward(v: Any) -> Any:
            return mirror.matvec(cols, rows, v)

        shape = len(rows), len(cols)
        return LinearOperator(
            shape,
            matvec=forward,
            matmat=forward,
            rmatvec=backward,
            rmatmat=backward,
            dtype=rows.dtype,
        )

    def gradient(self, x: Any, y: Any, cotangent: Any, inputs: bool = False) -> Any:
        """Return the gradient of Σ cotangent[i, j] · k(x[i], y[j]), for NumPy arrays.

        It is a vector with an entry for each value of `params`. With `inputs`, the
        gradients for `x` and `y` follow it. If `y` is `x` or None, the first has both
        parts and the second is None.
        """
        by_params, by_inputs = gradient(self, x, y, cotangent, inputs)
        return (by_params, *by_inputs, None)[:3] if inputs else by_params

    def plot(
        self,
        x: Any = None,
        *,
        at: Any = None,
        column: int = 0,
        draws: int = 3,
        seed: int | np.random.Generator | None = 0,
        axes: Any = None,
    ) -> Any:
        """Draw k(x, at) beside draws of f ~ GP(0, k), with matplotlib. Return the axes.

        Args:
            x: Positions on the horizontal axis, by default a few length scales around `at`.
            at: A point, with all its columns. By default they are 0 if k is stationary, and
                otherwise 1.
            column: The column that `x` runs along. The others stay as they are in `at`.
            draws: How many functions to draw. With 0 there is only the first panel.
            seed: Decides the draws.
            axes: A pair of axes, by default those of a new figure.
        """
        from mercer._kernels.plot import draw

        return draw(self, x, at, column, draws, seed, axes)

    def periodic(self, period: Any = 1) -> Kernel:
        """k on (sin 2πx/p, cos 2πx/p). `period` is a number, or has an entry for each column."""
        return operate("Periodic", (self,), (numeric(period, "period"),))

    def __reversed__(self) -> Kernel:
        """k(y, x)."""
        return operate("Reversed", (self,))

    @property
    def _stationary(self) -> bool:
        return self._inherited is not None and self._inherited.stationary

    @property
    def stationary(self) -> bool:
        """Whether k is known to depend on x − y alone."""
        return ask("stationary", self)
