"""Mercer's kernels and Gaussian processes in scikit-learn."""

from mercer.sklearn._classifier import GPClassifier
from mercer.sklearn._convert import from_sklearn
from mercer.sklearn._kernel import MercerKernel
from mercer.sklearn._regressor import GPRegressor

__all__ = ["GPClassifier", "GPRegressor", "MercerKernel", "from_sklearn"]
