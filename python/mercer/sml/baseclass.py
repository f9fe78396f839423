"""Base classes for users' own losses, layers and networks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import nn

from mercer._losses import checks
from mercer.sml._draws import weights_for
from mercer.sml._weights import set_flag, tensor_of

__all__ = ["Loss", "NeuralNetwork", "NormalBayesianLayer"]


class Loss(nn.Module, ABC):
    """A module that computes a loss. Subclasses define `forward`."""

    @abstractmethod
    def forward(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        """Return the loss."""


class NormalBayesianLayer(nn.Module, ABC):
    """w ~ N(μ, σ²) for each weight w, where σ = softplus(ρ). Subclasses define `forward`.

    Args:
        parameter_shapes: The shape of each tensor of weights by name, or None to leave it out.
            The layer gets the parameters `<name>_mu` and `<name>_rho`.
        sampling: Whether `get_bayesian_weights` draws weights, or returns their means.
        prior_mu, prior_sigma: The arguments of every weight's prior.
        posterior_mu_initial, posterior_rho_initial: The mean and the standard deviation of
            the normal distributions that μ and ρ start from.
        dtype: One for all parameters, or one for each name.
    """

    def __init__(
        self,
        parameter_shapes: dict[str, Sequence[int] | int | None],
        sampling: bool = True,
        prior_mu: float = 0.0,
        prior_sigma: float = 0.1,
        posterior_mu_initial: tuple[float, float] = (0.0, 0.1),
        posterior_rho_initial: tuple[float, float] = (-3.0, 0.1),
        device: torch.device | str | None = None,
        dtype: torch.dtype | tuple[torch.dtype, ...] | None = None,
    ) -> None:
        super().__init__()
        self.parameter_shapes, self.sampling = parameter_shapes, checks.flag(sampling, "sampling")
        self.prior_mu = checks.finite(prior_mu, "prior_mu")
        self.prior_sigma = checks.finite(prior_sigma, "prior_sigma", positive=True)
        self.posterior_mu_initial = _start(posterior_mu_initial, "posterior_mu_initial")
        self.posterior_rho_initial = _start(posterior_rho_initial, "posterior_rho_initial")
        dtypes = dtype if isinstance(dtype, tuple) else (dtype,) * len(parameter_shapes)
        if len(dtypes) != len(parameter_shapes):
            raise ValueError(
                f"dtype must have one entry for each of {list(parameter_shapes)}, got {dtype}"
            )
        for (name, shape), own in zip(parameter_shapes.items(), dtypes, strict=True):
            if own is not None and not getattr(own, "is_floating_point", False):
                raise TypeError(f"dtype must be one of PyTorch's real floating types, got {own}")
            for part in (f"{name}_mu", f"{name}_rho"):
                if shape is None:
                    self.register_parameter(part, None)
                else:
                    setattr(self, part, nn.Parameter(torch.empty(shape, device=device, dtype=own)))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw μ and ρ afresh."""
        for name, shape in self.parameter_shapes.items():
            if shape is not None:
                nn.init.normal_(getattr(self, f"{name}_mu"), *self.posterior_mu_initial)
                nn.init.normal_(getattr(self, f"{name}_rho"), *self.posterior_rho_initial)

    def get_bayesian_weights(self) -> tuple[Any, ...]:
        """μ + σ·ε with ε ~ N(0, 1) if `sampling`, or else μ: a tensor or None for each name."""
        shapes = self.parameter_shapes
        if not self.sampling:
            return tuple([tensor_of(self, f"{name}_mu") for name in shapes])
        drawn = iter(weights_for(self))
        return tuple([None if shape is None else next(drawn) for shape in shapes.values()])

    def sample(self, mode: bool = True) -> Self:
        """Draw weights from now on, or with False use their means."""
        set_flag(self, "sampling", mode)
        return self

    @abstractmethod
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Apply the layer, with weights from `get_bayesian_weights`."""

    def extra_repr(self) -> str:
        return f"sampling={self.sampling}, prior_mu={self.prior_mu}, prior_sigma={self.prior_sigma}"


def _start(pair: Any, name: str) -> tuple[float, float]:
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise TypeError(f"{name} must be a mean and a standard deviation, got {pair!r}")
    mean, deviation = (checks.finite(number, name) for number in pair)
    if deviation < 0:
        raise ValueError(f"the standard deviation in {name} must not be negative, got {deviation}")
    return mean, deviation


class NeuralNetwork(nn.Module, ABC):
    """A module that switches the randomness of its layers together. Subclasses define `forward`."""

    def __init__(self) -> None:
        super().__init__()
        self.sampling = self.dropping = True

    @abstractmethod
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Apply the network."""

    def sample(self, mode: bool = True) -> Self:
        """Draw the Bayesian layers' weights from now on, or with False use their means."""
        set_flag(self, "sampling", mode)
        return self

    def drop(self, mode: bool = True) -> Self:
        """Switch the layers that have a `dropping` attribute, as UQpy's dropout layers do."""
        set_flag(self, "dropping", mode)
        return self

    def set_deterministic(self, mode: bool = True) -> Self:
        """Switch training, sampling and dropping off, or with False on."""
        return self.train(not mode).sample(not mode).drop(not mode)

    def is_deterministic(self) -> bool:
        """Return whether training, sampling and dropping are all off."""
        return not (self.training or self.sampling or self.dropping)

    def count_parameters(self) -> int:
        """Return how many numbers are trained. A Bayesian weight has two."""
        return sum(p.numel() for p in self.parameters() if p.requires_grad)
