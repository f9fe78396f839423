"""Losses, divergences and Bayesian networks for PyTorch, under the names that UQpy gives them."""

from mercer.sml import baseclass, functional
from mercer.sml._conversion import to_bayesian
from mercer.sml.baseclass import Loss, NormalBayesianLayer
from mercer.sml.layers import BayesianConv1d, BayesianConv2d, BayesianConv3d, BayesianLinear
from mercer.sml.losses import (
    GaussianKullbackLeiblerDivergence,
    GeneralizedJensenShannonDivergence,
    GeometricJensenShannonDivergence,
    LpLoss,
    MCKullbackLeiblerDivergence,
    SobolevLoss,
)
from mercer.sml.neural_networks import FeedForwardNeuralNetwork, predict
from mercer.sml.trainers import BBBTrainer

__all__ = [
    "BBBTrainer",
    "BayesianConv1d",
    "BayesianConv2d",
    "BayesianConv3d",
    "BayesianLinear",
    "FeedForwardNeuralNetwork",
    "GaussianKullbackLeiblerDivergence",
    "GeneralizedJensenShannonDivergence",
    "GeometricJensenShannonDivergence",
    "Loss",
    "LpLoss",
    "MCKullbackLeiblerDivergence",
    "NormalBayesianLayer",
    "SobolevLoss",
    "baseclass",
    "functional",
    "predict",
    "to_bayesian",
]
