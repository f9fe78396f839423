"""The GP model, before it has seen data."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np

from mercer._arrays import is_lazy
from mercer._frames import check_columns, check_row_order, column_names
from mercer._kernels.kernel import Kernel
from mercer._kernels.mean import Mean
from mercer._kernels.node import walk
from mercer._kernels.params import Param, Pinned, param
from mercer._kernels.wrappers import OneMean, TensorProductMean, ZeroMean
from mercer._runtime.program import Array
from mercer.gp import _blocks, _table
from mercer.gp._data import (
    as_count,
    as_number,
    as_points,
    as_seed,
    as_vector,
)
from mercer.gp._job import Model
from mercer.gp._plot import thin
from mercer.gp._posterior import Posterior, warn_of_jitter
from mercer.gp._session import Arrays

Method = Literal["exact", "cg", "inducing"]


class GP:
    """y = f(x) + ε, with f ~ GP(mean, kernel) and ε ~ N(0, noise).

    Args:
        kernel: The covariance of f.
        mean: A mean, a function or a number. `fit` tunes any number but 0.
        noise: The variance of ε. `fit` tunes a positive number, and also takes
            `mercer.fixed(v)` or `mercer.param(v, bounds=...)`. An array gives a known
            variance for each point.

    A GP is immutable. It computes in float64, and returns NumPy arrays.
    """

    def __init__(self, kernel: Kernel, mean: Any = 0, noise: Any = 0.0) -> None:
        if not isinstance(kernel, Kernel):
            hint = f": write {kernel.__name__}()" if isinstance(kernel, type) else ""
            raise TypeError(
                f"kernel must be one of Mercer's kernels, got {type(kernel).__name__}{hint}"
            )
        self._model = Model(kernel, _as_mean(mean), *_as_noise(noise))
        self._model.run("check")
        if isinstance(noise, Pinned) and not noise.fixed:
            args = (arg for node in walk(self.kernel, self.mean) for arg in node._args)
            if any(isinstance(arg, Pinned) and arg.identity == noise.identity for arg in args):
                raise ValueError(
                    "noise cannot share a param with the kernel or the mean: "
                    "to tie them, add that param times Delta() to the kernel"
                )

    @classmethod
    def _of(cls, model: Model) -> GP:
        gp = cls.__new__(cls)
        gp._model = model
        return gp

    def __reduce__(self) -> tuple[Any, ...]:
        model = self._model
        return _restore, (model.kernel, model.mean, model.noise, model.arrays)

    @property
    def kernel(self) -> Kernel:
        """The covariance of f."""
        return self._model.kernel

    @property
    def mean(self) -> Mean:
        """The mean of f."""
        return self._model.mean

    @property
    def noise(self) -> Any:
        """The variance of ε: a number, or an array with one for each point."""
        return self._model.arrays.get("noise", self._model.noise["variance"])

    @property
    def params(self) -> list[Param]:
        """The parameters of the kernel, of the mean, and last the noise if it is one number."""
        params = [*self.kernel.params, *self.mean.params]
        if np.ndim(self.noise):
            return params
        noise = self._model.noise
        fixed = noise.get("fixed", False) or self.noise == 0
        bounds = noise.get("lower", 0.0), noise.get("upper", math.inf)
        return [*params, Param("noise", np.array([self.noise]), True, fixed, bounds)]

    @property
    def values(self) -> Array:
        """The values of `params`, end to end."""
        return np.concatenate([np.empty(0), *(p.values for p in self.params)])

    def with_values(self, values: Sequence[float] | Array) -> GP:
        """Return this GP with other `values`."""
        vector = as_vector(values, "values")
        if len(vector) != (count := len(self.values)):
            raise ValueError(f"values must have {count} entries, got {len(vector)}")
        model = self._model.with_values(vector)
        model.run("check")
        return GP._of(model)

    @overload
    def log_marginal_likelihood(
        self, x: Any, y: Any, *, inducing: Any = None, gradient: Literal[False] = False
    ) -> float: ...

    @overload
    def log_marginal_likelihood(
        self, x: Any, y: Any, *, inducing: Any = None, gradient: Literal[True]
    ) -> tuple[float, Array]: ...

    def log_marginal_likelihood(
        self, x: Any, y: Any, *, inducing: Any = None, gradient: bool = False
    ) -> float | tuple[float, Array]:
        """log N(y | mean(x), kernel(x, x) + noise·I), or with `inducing` a lower bound on it.

        With `gradient`, return it together with its exact derivatives by `values`.
        """
        data, request = _observe(self, x, y, None, inducing)
        _, results = self._model.run("gradient" if gradient else "likelihood", data, **request)
        value, jitter = results["likelihood"].tolist()
        warn_of_jitter(jitter)
        return (value, results.get("gradient", np.empty(0))) if gradient else value

    def condition(
        self,
        x: Any,
        y: Any,
        *,
        method: Method | None = None,
        inducing: Any = None,
        tolerance: float = 1e-6,
        max_iterations: int = 1000,
        progress: bool = True,
    ) -> Posterior:
        """p(f | y), with the parameters as they are.

        Args:
            x: Points, of shape (n,) or (n, d).
            y: An observation at each.
            method: "exact" factorises the covariance, and is the default without
                `inducing`. "cg" solves by conjugate gradients, without storing it.
            inducing: Points for Titsias's approximation, or how many to choose from `x`.
                With them, `x` and `y` may be Dask arrays.
            tolerance: The relative residual at which "cg" stops.
            max_iterations: When "cg" gives up, with an error.
            progress: Whether a run of more than two seconds shows its progress.
        """
        data, request = _observe(self, x, y, method, inducing)
        request["options"] |= {
            "Tolerance": as_number(tolerance, "tolerance"),
            "MaxIterations": as_count(max_iterations, "max_iterations", 1),
        }
        if tolerance == 0:
            raise ValueError("tolerance must be between 0 and 1, got 0")
        return self._infer("condition", x, data, request, "residual" if progress else None)

    def fit(
        self,
        x: Any,
        y: Any,
        *,
        inducing: Any = None,
        restarts: int = 0,
        seed: int | np.random.Generator | None = 0,
        max_iterations: int = 1000,
        progress: bool = True,
    ) -> Posterior:
        """p(f | y), with the parameters that maximise `log_marginal_likelihood`.

        The fitted GP is the result's `prior`. A search that does not converge warns.

        Args:
            x: Points, of shape (n,) or (n, d).
            y: An observation at each.
            inducing: As in `condition`. The points stay where they are.
            restarts: How many more searches to make, from random starts.
            seed: Decides those starts.
            max_iterations: The limit on each search by L-BFGS.
            progress: Whether a fit of more than two seconds shows its progress.
        """
        data, request = _observe(self, x, y, None, inducing)
        request["options"] |= {
            "Restarts": as_count(restarts, "restarts", 0),
            "Seed": as_seed(seed),
            "MaxIterations": as_count(max_iterations, "max_iterations", 1),
        }
        return self._infer("fit", x, data, request, "log-likelihood" if progress else None)

    def _infer(
        self, job: str, x: Any, data: Arrays, request: dict[str, Any], progress: str | None
    ) -> Posterior:
        facts, arrays = self._model.run(job, data, progress=progress, **request)
        values = arrays.pop("values", np.empty(0))
        prior = GP._of(self._model.with_values(values)) if job == "fit" else self
        posterior = Posterior(prior, {**facts, "columns": column_names(x)}, arrays)
        if posterior.method == "inducing":
            posterior._plotted = thin(data["x"], data["y"])
        posterior._warn()
        return posterior

    def sample(
        self, x: Any, num: int = 1, *, seed: int | np.random.Generator | None = None
    ) -> Array:
        """f(x) ~ N(mean(x), kernel(x, x)): `num` joint draws, in an array of shape (n, num)."""
        return self._model.sample(as_points(x, "x"), num, seed)

    def __repr__(self) -> str:
        noise = f"<{len(self.noise)} values>" if np.ndim(self.noise) else self.noise
        return f"GP({self.kernel}, mean={self.mean}, noise={noise})"

    def _repr_html_(self) -> str:
        return _table.render("Gaussian process", self, {})


def _restore(kernel: Kernel, mean: Mean, noise: dict[str, Any], arrays: Arrays) -> GP:
    """Pickles name this function."""
    return GP._of(Model(kernel, mean, noise, arrays))


def _as_mean(mean: Any) -> Mean:
    if isinstance(mean, Mean):
        return mean
    if isinstance(mean, np.ndarray) and mean.ndim == 0:
        mean = mean.item()
    if isinstance(mean, numbers.Real):
        return param(as_number(mean, "mean")) * OneMean() if mean else ZeroMean()
    if isinstance(mean, Pinned):
        return mean * OneMean()
    if callable(mean) and not isinstance(mean, Kernel | type):
        return TensorProductMean(mean)
    raise TypeError(f"mean must be a Mean, a function or a number, got {type(mean).__name__}")


def _as_noise(noise: Any) -> tuple[dict[str, Any], Arrays]:
    """Return noise as core/internal/record describes it."""
    described: dict[str, Any] = {}
    if isinstance(noise, Pinned):
        pinned, noise = noise, noise.value
        if np.ndim(noise) and not pinned.fixed:
            raise ValueError("noise for each point cannot be fitted: give a plain array")
        if not pinned.fixed and not noise > 0:
            raise ValueError(f"noise must be positive to be fitted, got {noise}")
        lower, upper = pinned.bounds
        bounds = {"lower": max(lower, 0), "upper": upper if upper < math.inf else 0}
        described = {key: v for key, v in {"fixed": pinned.fixed, **bounds}.items() if v}
    variances = as_vector(noise, "noise")
    if np.ndim(noise):
        return {"variance": 0.0}, {"noise": variances.copy()}
    return {"variance": as_number(variances[0], "noise"), **described}, {}


def _observe(
    gp: GP, x: Any, y: Any, method: Method | None, inducing: Any
) -> tuple[Arrays, dict[str, Any]]:
    """Return the arrays and the request of a job on data."""
    if not isinstance(method, str | None):
        raise TypeError(f"method must be a string, got {type(method).__name__}")
    method = method or ("exact" if inducing is None else "inducing")
    request: dict[str, Any] = {"options": {"Method": method}}
    check_row_order(x, y)
    if not (is_lazy(x) or is_lazy(y)):
        data = {"x": as_points(x, "x"), "y": as_vector(y, "y")}
    elif inducing is None:
        raise TypeError(
            "Dask arrays need inducing points (inducing=500, say): "
            "for exact inference, call .compute() on x and y first"
        )
    else:
        request["blocks"] = blocks = _blocks.Blocks(gp._model, x, y)
        data = blocks.sample(int(inducing) if isinstance(inducing, numbers.Integral) else 0)

    if isinstance(inducing, numbers.Number):
        request["count"] = as_count(inducing, "inducing", 1)
    elif inducing is not None:
        check_columns(inducing, "inducing", column_names(x))
        data["inducing"] = as_points(inducing, "inducing")
    return data, request
