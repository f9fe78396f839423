"""`mercer.gp` as a scikit-learn estimator."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.gaussian_process import kernels
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

import mercer
from mercer._runtime.program import Array
from mercer.gp import GP


class GPRegressor(RegressorMixin, BaseEstimator):
    """y = f(x) + ε, with f ~ GP(mean, kernel) and ε ~ N(0, noise), as an estimator.

    Args:
        kernel: A Mercer kernel. The default is EQ with a variance and a length to fit.
        mean: As in `mercer.gp.GP`.
        noise: As in `mercer.gp.GP`.
        optimize: Whether to fit the parameters by maximum likelihood, or take them as given.
        normalize_y: Whether to model y after scaling it to a mean of 0 and a variance of 1.
        inducing: Inducing points for large data, or how many to choose.
        restarts: How many more searches to make, from random starts.
        max_iterations: The limit on each search.
        random_state: Decides the random starts.

    Attributes:
        posterior_: The `mercer.gp.Posterior`, which is of the scaled y with `normalize_y`.
        kernel_: Its fitted kernel.
        noise_: Its fitted noise.
        log_marginal_likelihood_value_: Its log marginal likelihood.
    """

    def __init__(
        self,
        kernel: mercer.Kernel | None = None,
        *,
        mean: Any = 0,
        noise: Any = 0.1,
        optimize: bool = True,
        normalize_y: bool = False,
        inducing: Any = None,
        restarts: int = 0,
        max_iterations: int = 1000,
        random_state: Any = None,
    ) -> None:
        self.kernel, self.mean, self.noise = kernel, mean, noise
        self.optimize, self.normalize_y, self.inducing = optimize, normalize_y, inducing
        self.restarts, self.max_iterations = restarts, max_iterations
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Condition on the data, after fitting the parameters unless `optimize` is off."""
        kernel = self.kernel
        if kernel is None:
            kernel = mercer.param(1.0) * mercer.EQ().stretch(mercer.param(1.0))
        elif isinstance(kernel, kernels.Kernel):
            raise TypeError(
                f"kernel must be Mercer's, got {type(kernel).__name__}: use from_sklearn(kernel)"
            )
        prior = GP(kernel, self.mean, self.noise)
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        y = y.astype(float)
        centre, scale = (y.mean(), np.ptp(y) and y.std()) if self.normalize_y else (0.0, 1.0)
        y = (y - centre) / (scale := scale or 1.0)
        options = {"inducing": self.inducing, "progress": False}
        if self.optimize:
            options |= {"restarts": self.restarts, "max_iterations": self.max_iterations}
            posterior = prior.fit(X, y, seed=_seed(self.random_state), **options)
        else:
            posterior = prior.condition(X, y, **options)
        self.posterior_, self._centre, self._scale = posterior, centre, scale
        self.kernel_, self.noise_ = posterior.prior.kernel, posterior.prior.noise
        self.log_marginal_likelihood_value_ = posterior.log_marginal_likelihood
        return self

    def _checked(self, X: Any) -> Array:
        check_is_fitted(self, "posterior_")
        return validate_data(self, X, dtype=np.float64, reset=False)

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """E[f(X) | y], and if asked its standard deviation or covariance, without the noise."""
        if return_std and return_cov:
            raise ValueError("at most one of return_std and return_cov may be set, got both")
        X = self._checked(X)
        if not (return_std or return_cov):
            return self._centre + self._scale * self.posterior_.predict_mean(X)
        mean, variance = self.posterior_.predict(X, full_cov=return_cov)
        spread = self._scale**2 * variance if return_cov else self._scale * np.sqrt(variance)
        return self._centre + self._scale * mean, spread

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> Array:
        """f(X) | y: joint draws, in an array of shape (n, n_samples)."""
        X = self._checked(X)
        draws = self.posterior_.sample(X, n_samples, seed=_seed(random_state))
        return self._centre + self._scale * draws


def _seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))
