"""Gaussian-process regression: likelihoods, fitting, prediction and sampling."""

from mercer.gp._paths import Functions
from mercer.gp._posterior import ConvergenceWarning, FitWarning, Posterior
from mercer.gp._prior import GP
from mercer.matrix import JitterWarning

__all__ = ["GP", "ConvergenceWarning", "FitWarning", "Functions", "JitterWarning", "Posterior"]
