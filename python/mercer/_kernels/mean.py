"""The base class of means, and evaluating one beside a kernel."""

from __future__ import annotations

from typing import Any

from mercer._arrays import is_lazy
from mercer._kernels import lazy
from mercer._kernels.expression import Expression, expect
from mercer._kernels.kernel import Kernel
from mercer._kernels.run import Run
from mercer.matrix import AbstractMatrix


class Mean(Expression):
    """A mean function m(x). For one of your own, subclass this and define `__call__`."""

    _is_mean = True

    def __call__(self, x: Any) -> Any:
        """Return the column v[i] = m(x[i])."""
        if self._own._is_custom:
            raise TypeError(f"{type(self).__name__} must define __call__ for {type(x).__name__}")
        if is_lazy(x):
            return lazy.elwise(self._own, x, x)
        return Run(self._own, "elwise", x, None).column()


def mean_var(mean: Mean, kernel: Kernel, x: Any) -> tuple[Any, AbstractMatrix]:
    """Return m(x) and k(x, x)."""
    return expect(mean, True, "mean")(x), expect(kernel, False, "kernel")(x)


def mean_var_diag(mean: Mean, kernel: Kernel, x: Any) -> tuple[Any, Any]:
    """Return m(x) and the diagonal of k(x, x), both as columns."""
    return expect(mean, True, "mean")(x), expect(kernel, False, "kernel").elwise(x)
