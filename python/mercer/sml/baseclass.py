"""Base classes for users' own losses, layers and networks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from mercer._imports import when_imported
from mercer._losses import checks
from mercer._losses.families import DistributionFactory, family_of
from mercer.distributions import Normal
from mercer.sml import _priors
from mercer.sml._draws import FAMILIES, draw, mean_of
from mercer.sml._priors import Prior
from mercer.sml._weights import set_flag

__all__ = ["Loss", "NeuralNetwork", "NormalBayesianLayer"]


class Loss(nn.Module, ABC):
    """A module that computes a loss. Subclasses define `forward`.

    >>> import torch
    >>> from mercer import sml
    >>> class Worst(sml.Loss):
    ...     def forward(self, x, y):
    ...         return (x - y).abs().max()
    >>> Worst()(torch.tensor([1.0, -3.0]), 0)
    tensor(3.)
    """

    @abstractmethod
    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        """Return the loss."""


def _shown(module: nn.Module, *always: str, **defaults: object) -> list[str]:
    """Return `name=value` for some attributes, and for others that are not at their defaults."""
    values = {name: getattr(module, name) for name in (*always, *defaults)}
    return [
        f"{name}={value}"
        for name, value in values.items()
        if name in always or isinstance(value, Tensor) or value != defaults[name]
    ]


class NormalBayesianLayer(nn.Module, ABC):
    """w = μ + σ·ε for each weight w, where σ = softplus(ρ). Subclasses define `forward`.

    Args:
        parameter_shapes: The shape of each tensor of weights by name, or None to leave it out.
            The layer gets the parameters `<name>_mu` and `<name>_rho`.
        sampling: Whether `get_bayesian_weights` draws weights, or returns their means.
        prior_mu, prior_sigma: The arguments of the prior: a number for all weights, an array
            for those of the first tensor, or a dict with either for each name. Arrays are
            kept in the `state_dict`, as `<name>_prior_mu` and `<name>_prior_sigma`.
        posterior_mu_initial, posterior_rho_initial: The mean and the standard deviation of
            the normal distributions that μ and ρ start from.
        dtype: One for all parameters, or one for each name. It may be complex.
        posterior_distribution: The family of ε: Normal, Laplace, Logistic, Cauchy or Uniform.

    >>> import torch
    >>> from mercer import sml
    >>> class Gain(sml.NormalBayesianLayer):
    ...     def forward(self, x):
    ...         return x * self.get_bayesian_weights()[0]
    >>> layer = Gain({"gain": 3}, prior_mu=torch.tensor([1.0, 2.0, 3.0]))
    >>> list(layer.state_dict())
    ['gain_mu', 'gain_rho', 'gain_prior_mu']
    """

    prior_mu, prior_sigma = _priors.PriorAttribute(), _priors.PriorAttribute()
    posterior_distribution: DistributionFactory = Normal
    _posterior_family = "normal"

    def __init__(
        self,
        parameter_shapes: dict[str, Sequence[int] | int | None],
        sampling: bool = True,
        prior_mu: Prior = 0.0,
        prior_sigma: Prior = 0.1,
        posterior_mu_initial: tuple[float, float] = (0.0, 0.1),
        posterior_rho_initial: tuple[float, float] = (-3.0, 0.1),
        device: torch.device | str | None = None,
        dtype: torch.dtype | tuple[torch.dtype, ...] | None = None,
        *,
        posterior_distribution: DistributionFactory = Normal,
    ) -> None:
        super().__init__()
        self.parameter_shapes, self.sampling = parameter_shapes, checks.flag(sampling, "sampling")
        self.posterior_mu_initial = _start(posterior_mu_initial, "posterior_mu_initial")
        self.posterior_rho_initial = _start(posterior_rho_initial, "posterior_rho_initial")
        dtypes = dtype if isinstance(dtype, tuple) else (dtype,) * len(parameter_shapes)
        if len(dtypes) != len(parameter_shapes):
            raise ValueError(
                f"dtype must have one entry for each of {list(parameter_shapes)}, got {dtype}"
            )
        for (name, shape), own in zip(parameter_shapes.items(), dtypes, strict=True):
            is_dtype = isinstance(own, torch.dtype)
            if not (own is None or (is_dtype and (own.is_floating_point or own.is_complex))):
                raise TypeError(f"dtype must be a floating or complex type of PyTorch's, got {own}")
            for part in (f"{name}_mu", f"{name}_rho"):
                if shape is None:
                    self.register_parameter(part, None)
                else:
                    setattr(self, part, nn.Parameter(torch.empty(shape, device=device, dtype=own)))
        self._set_distributions(prior_mu, prior_sigma, posterior_distribution)
        self.reset_parameters()

    def _set_distributions(self, mu: Prior, sigma: Prior, posterior: DistributionFactory) -> None:
        for argument, value in {"prior_mu": mu, "prior_sigma": sigma}.items():
            if not _priors.is_by_tensor(self, value):
                value = checks.finite(value, argument, positive=argument == "prior_sigma")
            setattr(self, argument, value)
        self.posterior_distribution = posterior

    def __setattr__(self, name: str, value: Any) -> None:
        tensor, _, part = name.rpartition("_prior_")
        is_prior = part in ("mu", "sigma") and tensor in vars(self).get("parameter_shapes", ())
        if is_prior and not hasattr(self, name):
            # One tensor's buffer is read only if the other tensors have theirs.
            name, value = f"prior_{part}", {tensor: value}
        if name == "posterior_distribution":
            self._posterior_family = _family(self, value)
        elif name in _priors.DEFAULTS:
            is_by_tensor = _priors.is_by_tensor(self, value)
            priors = _priors.by_tensor(self, name, value) if is_by_tensor else {}
            for old in (name, *(f"{tensor}_{name}" for tensor in _priors.names_of(self))):
                if old in self.__dict__ or old in self._parameters or old in self._buffers:
                    delattr(self, old)
            for tensor, prior in priors.items():
                is_trained = isinstance(prior, nn.Parameter)
                register = self.register_parameter if is_trained else self.register_buffer
                register(f"{tensor}_{name}", prior)
            if is_by_tensor:
                return
        super().__setattr__(name, value)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: object) -> None:
        """Make room for a checkpoint's priors, whatever this layer was built with."""
        for argument in _priors.DEFAULTS:
            for name in _priors.names_of(self):
                saved = state.get(f"{prefix}{name}_{argument}")
                own = getattr(self, f"{name}_{argument}", None)
                if saved is not None and (own is None or own.shape != saved.shape):
                    setattr(self, argument, {name: saved.detach()})
        super()._load_from_state_dict(state, prefix, *rest)

    def reset_parameters(self) -> None:
        """Draw μ and ρ afresh."""
        for name in _priors.names_of(self):
            nn.init.normal_(getattr(self, f"{name}_mu"), *self.posterior_mu_initial)
            nn.init.normal_(getattr(self, f"{name}_rho"), *self.posterior_rho_initial)

    def get_bayesian_weights(self) -> tuple[Tensor | None, ...]:
        """Return a fresh μ + σ·ε if `sampling`, or else its mean: one tensor or None a name."""
        return self._weights(self.parameter_shapes)

    def _weights(self, shapes: Mapping[str, object]) -> tuple[Tensor | None, ...]:
        tensors: list[Tensor] = []
        for name, shape in shapes.items():
            if shape is not None:
                tensors += (getattr(self, name + "_mu"), getattr(self, name + "_rho"))
        found = (draw if self.sampling else mean_of)(tensors, self._posterior_family)
        if len(found) == len(shapes):
            return tuple(found)
        weights = iter(found)
        return tuple([None if shape is None else next(weights) for shape in shapes.values()])

    def sample(self, mode: bool = True) -> Self:
        """Draw weights from now on, or with False use their means."""
        set_flag(self, "sampling", mode)
        return self

    @abstractmethod
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Apply the layer, with weights from `get_bayesian_weights`."""

    def extra_repr(self) -> str:
        """Return the options that are not at their defaults."""
        return ", ".join(self._options())

    def _options(self) -> list[str]:
        options = _shown(self, sampling=True)
        for argument, default in _priors.DEFAULTS.items():
            if _priors.is_by_tensor(self, getattr(self, argument)):
                options.append(f"{argument}=<by tensor>")
            else:
                options += _shown(self, **{argument: default})
        options += _shown(self, posterior_mu_initial=(0.0, 0.1), posterior_rho_initial=(-3.0, 0.1))
        if self._posterior_family != "normal":
            options.append(f"posterior_distribution={self._posterior_family.title()}")
        return options


# UQpy's divergences count only instances of its own base class.
when_imported(
    "UQpy.scientific_machine_learning.baseclass",
    lambda module: module.NormalBayesianLayer.register(NormalBayesianLayer),
)


def _family(layer: nn.Module, posterior: DistributionFactory) -> str:
    found = family_of(posterior) if isinstance(posterior, type) else None
    is_complex = any(parameter.is_complex() for parameter in layer.parameters(recurse=False))
    allowed = FAMILIES[:1] if is_complex else FAMILIES
    if found is None or found.family not in allowed:
        raise ValueError(
            f"posterior_distribution must be one of the classes {', '.join(allowed).title()}"
            f"{' for complex weights' * is_complex}, got {posterior!r}"
        )
    return found.family


def _start(pair: object, name: str) -> tuple[float, float]:
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise TypeError(f"{name} must be a mean and a standard deviation, got {pair!r}")
    mean, deviation = (checks.finite(number, name) for number in pair)
    if deviation < 0:
        raise ValueError(f"the standard deviation in {name} must not be negative, got {deviation}")
    return mean, deviation


class NeuralNetwork(nn.Module, ABC):
    """A module that switches the randomness of its layers together. Subclasses define `forward`.

    >>> from mercer import sml
    >>> class Residual(sml.baseclass.NeuralNetwork):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.layer = sml.BayesianLinear(3, 3)
    ...     def forward(self, x):
    ...         return x + self.layer(x)
    >>> Residual().sample(False).layer.sampling
    False
    """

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
