"""Gaussian-process regression: likelihoods, fitting, prediction and sampling."""

from mercer.gp._posterior import ConvergenceWarning, FitWarning, JitterWarning, Posterior
from mercer.gp._prior import GP

__all__ = ["GP", "ConvergenceWarning", "FitWarning", "JitterWarning", "Posterior"]
