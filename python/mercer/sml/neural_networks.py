"""A network of Bayesian layers."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from mercer._losses import checks
from mercer.sml._draws import with_draws_ahead
from mercer.sml.baseclass import NeuralNetwork
from mercer.sml.layers import BayesianConv1d, BayesianConv2d, BayesianConv3d, BayesianLinear

_OWN = {BayesianLinear, BayesianConv1d, BayesianConv2d, BayesianConv3d}


class FeedForwardNeuralNetwork(NeuralNetwork):
    """y = network(x), with one switch for the randomness of all its layers.

    If any layer is training, sampling or dropping at the start, all are set to.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        checks.instance(network, "network", nn.Module, "a torch.nn.Module")
        self.network = network

        def anywhere(flag: str) -> bool:
            return any(getattr(module, flag, False) for module in network.modules())

        self.train(anywhere("training")).sample(anywhere("sampling")).drop(anywhere("dropping"))

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Apply the network."""
        network = self._modules["network"]
        if type(network) is not nn.Sequential or _is_watched(network):
            return network(*args, **kwargs)
        # These are sure to draw once, from their parameters as they are now.
        layers = [m for m in network if type(m) in _OWN and m.sampling and not m._forward_pre_hooks]
        return with_draws_ahead(layers, network, *args, **kwargs)


def _is_watched(network: nn.Module) -> bool:
    return torch.compiler.is_compiling() or bool(network._forward_pre_hooks)
