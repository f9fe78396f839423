"""Gaussian-process regression and classification: likelihoods, fitting, prediction and sampling."""

from mercer.gp._likelihoods import Bernoulli, Likelihood, NoisePerOutput, Poisson, StudentT
from mercer.gp._paths import Functions
from mercer.gp._posterior import ConvergenceWarning, FitWarning, Posterior
from mercer.gp._prior import GP
from mercer.matrix import JitterWarning

__all__ = [
    "GP",
    "Bernoulli",
    "ConvergenceWarning",
    "FitWarning",
    "Functions",
    "JitterWarning",
    "Likelihood",
    "NoisePerOutput",
    "Poisson",
    "Posterior",
    "StudentT",
]
