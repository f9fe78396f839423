"""A Mercer kernel as one of `sklearn.gaussian_process`."""

from __future__ import annotations

import copy
from collections import Counter
from typing import Any, Self

import numpy as np
from sklearn.gaussian_process import kernels

from mercer._arrays import as_real
from mercer._kernels.expression import expect
from mercer._kernels.gradient import jacobian
from mercer._kernels.kernel import Kernel
from mercer._kernels.params import Param
from mercer._kernels.run import Run
from mercer._runtime.program import Array
from mercer.matrix import dense

# scikit-learn's default bounds. Its restarts need finite ones.
_LEAST, _MOST = 1e-5, 1e5


class MercerKernel(kernels.Kernel):
    """k(x, y) of a Mercer kernel, for GaussianProcessRegressor and GaussianProcessClassifier.

    `theta` has the values of `kernel.params` that are not fixed: logarithms of variances,
    lengths and the like, and the others as they are. `Delta()` acts as `WhiteKernel` does.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    @property
    def kernel(self) -> Kernel:
        """The Mercer kernel, with the current values."""
        return self._kernel

    @kernel.setter
    def kernel(self, kernel: Kernel) -> None:
        # Which values are logarithms is settled here, and stays even if one changes its sign.
        self._params: list[Param] = expect(kernel, False, "kernel").params
        self._kernel = kernel
        self._values = np.concatenate([np.empty(0), *(param.values for param in self._params)])
        sizes = [len(param.values) for param in self._params]
        self._free = np.repeat([not param.fixed for param in self._params], sizes).astype(bool)
        self._log = np.repeat([param.positive for param in self._params], sizes)[self._free] > 0

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)

    @property
    def hyperparameters(self) -> list[kernels.Hyperparameter]:
        """One for each of `kernel.params`, named as in `stretch_0`."""
        counts: Counter[str] = Counter()
        found = []
        for param in self._params:
            name, bounds = f"{param.name}_{counts[param.name]}", _bounds(param)
            counts[param.name] += 1
            size = len(param.values)
            found.append(kernels.Hyperparameter(name, "numeric", bounds, size, param.fixed))
        return found

    def _logged(self, values: Array) -> Array:
        values[self._log] = np.log(values[self._log])
        return values

    @property
    def theta(self) -> Array:
        """The values that a fit tunes."""
        return self._logged(self._values[self._free])

    @theta.setter
    def theta(self, theta: Any) -> None:
        free = as_real(theta, "theta").astype(float)
        if free.shape != self._log.shape:
            raise ValueError(f"theta must have shape {self._log.shape}, got {free.shape}")
        free[self._log] = np.exp(free[self._log])
        # exp(log(bound)) may round to just beyond the bound.
        within = np.clip(free, *self._limits().T)
        values = self._values.copy()
        values[self._free] = np.where(abs(within - free) <= 1e-12 * abs(within), within, free)
        self._kernel, self._values = self._kernel.with_values(values), values

    @property
    def bounds(self) -> Array:
        """The least and the greatest value of each entry of `theta`."""
        return self._logged(self._limits())

    def _limits(self) -> Array:
        rows = [each.bounds for each in self.hyperparameters if not each.fixed]
        return np.vstack([np.empty((0, 2)), *rows])

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        """K[i, j] = k(X[i], Y[j]). With `eval_gradient`, ∂K[i, j] / ∂theta[p] follows it."""
        x = _points(X, "X")
        if Y is not None:
            if eval_gradient:
                raise ValueError("Y must be None with eval_gradient, got an array")
            return dense(Run(self._kernel, "dense", x, _points(Y, "Y").view()).apart().matrix())
        if not eval_gradient:
            return dense(Run(self._kernel, "dense", x, None).matrix())
        logs = {k: param.positive for k, param in enumerate(self._params) if not param.fixed}
        stacked = jacobian(self._kernel, x, logs)
        return stacked[..., 0], stacked[..., 1:]

    def diag(self, X: Any) -> Array:
        """v[i] = k(X[i], X[i])."""
        return self._kernel.elwise(_points(X, "X"))[:, 0]

    def is_stationary(self) -> bool:
        """Return whether k is known to depend on x − y alone."""
        return self._kernel.stationary

    def __repr__(self) -> str:
        return f"MercerKernel({self._kernel})"


def _bounds(param: Param) -> tuple[float, float]:
    """Return a parameter's bounds, with the defaults at open ends."""
    lower, upper = param.bounds
    if lower == -np.inf or (param.positive and lower <= 0):
        lower = min(_LEAST if param.positive else -_MOST, param.values.min())
    return lower, max(_MOST, param.values.max()) if upper == np.inf else upper


def _points(x: Any, name: str) -> Array:
    """Read points as scikit-learn's kernels do: in float64, and a vector is one point."""
    points = np.atleast_2d(as_real(x, name).astype(float, copy=False))
    if points.ndim > 2:
        raise ValueError(f"{name} must have shape (n, d), got {points.shape}")
    return points
