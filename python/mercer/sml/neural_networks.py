"""A network of Bayesian layers."""

from __future__ import annotations

from typing import Any

from torch import nn

from mercer._losses import checks
from mercer.sml.baseclass import NeuralNetwork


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
        return self.network(*args, **kwargs)
