"""The losses as modules."""

from __future__ import annotations

import functools
import inspect
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import torch

from mercer._losses import checks
from mercer._losses.law import family_of
from mercer._losses.norm import Options
from mercer.distributions import Normal
from mercer.functional import _Reduction, lp_loss
from mercer.sml._divergence import Divergence
from mercer.sml.baseclass import Loss

_OverWeights = Literal["mean", "sum"]
_Device: TypeAlias = torch.device | str | None


class LpLoss(Loss):
    """‖x − y‖ₚ = (Σ |x − y|ᵖ)^(1/p), over the dimensions `dim`, or over all.

    Args:
        ord: p. 0 counts the entries that differ, and ±inf is the greatest or least |x − y|.
        reduction: What to do with the norms: keep each, or take their mean or their sum.
        relative: Divide each norm by ‖y‖ₚ, over the same entries.
    """

    def __init__(
        self,
        ord: float | str = 2,
        dim: int | tuple[int, ...] | None = None,
        reduction: _Reduction = "mean",
        *,
        relative: bool = False,
    ) -> None:
        super().__init__()
        self.ord, _, _, self.relative = Options.checked(ord, dim, reduction, relative)
        self.dim, self.reduction = dim, reduction

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Return the loss of a prediction x and a target y, which broadcast."""
        return lp_loss(x, y, self.ord, self.dim, self.reduction, relative=self.relative)

    def extra_repr(self) -> str:
        return _listed(self, "ord", "dim", "reduction", "relative")


def _listed(loss: Loss, *names: str) -> str:
    shown = {name: getattr(loss, name) for name in names}
    return ", ".join(f"{n}={getattr(v, '__name__', None) or repr(v)}" for n, v in shown.items())


class _NetworkDivergence(Loss):
    # What a trainer is going to multiply the result by. Only speed depends on it.
    _beta = 1.0

    def __init__(self, reduction: _OverWeights, device: _Device) -> None:
        super().__init__()
        self.reduction = checks.reduction(reduction, ("mean", "sum"))
        self.device = None if device is None else torch.device(device)
        self._divergence()

    @abstractmethod
    def _divergence(self) -> Divergence:
        """Check the options, which users may change between calls."""

    def forward(self, network: torch.nn.Module) -> torch.Tensor:
        """Return the divergence of all the Bayesian weights in a layer or a network."""
        mean = checks.reduction(self.reduction, ("mean", "sum")) == "mean"
        return self._divergence().of(network, mean, self.device, self._beta)

    def extra_repr(self) -> str:
        options = (
            "posterior_distribution",
            "prior_distribution",
            "alpha",
            "n_samples",
            "reduction",
        )
        return _listed(self, *(name for name in options if name in self.__dict__))


class GaussianKullbackLeiblerDivergence(_NetworkDivergence):
    """KL(Q ‖ P) = log(σ₁/σ₀) + (σ₀² + (μ₀ − μ₁)²)/(2σ₁²) − ½.

    Q = N(μ₀, σ₀²) is a weight's posterior and P = N(μ₁, σ₁²) its prior.

    Args:
        reduction: The sum or the mean over all Bayesian weights.
        device: Where the result goes. By default it stays with the weights.
    """

    def __init__(self, reduction: _OverWeights = "sum", device: _Device = None) -> None:
        super().__init__(reduction, device)

    def _divergence(self) -> Divergence:
        return Divergence("gaussian_kl", Normal, Normal)


class GeometricJensenShannonDivergence(_NetworkDivergence):
    """(1 − α)·KL(Q ‖ M) + α·KL(P ‖ M), where M ∝ Qᵅ·P¹⁻ᵅ.

    Q is a weight's Gaussian posterior and P its Gaussian prior. The other arguments are those
    of `GaussianKullbackLeiblerDivergence`, which this equals at α = 0.
    """

    def __init__(
        self, alpha: float = 0.5, reduction: _OverWeights = "sum", device: _Device = None
    ) -> None:
        self.alpha = checks.share(alpha)
        super().__init__(reduction, device)

    def _divergence(self) -> Divergence:
        return Divergence("geometric_js", Normal, Normal, checks.share(self.alpha))


class MCKullbackLeiblerDivergence(_NetworkDivergence):
    """KL(Q ‖ P) ≈ the mean of log q(w) − log p(w) over `n_samples` draws w from Q.

    Args:
        posterior_distribution: A class, which makes Q from a weight's μ and σ.
        prior_distribution: A class, which makes P from a layer's `prior_mu` and `prior_sigma`.
            Either may also be a `functools.partial` or a function.
        reduction: The sum or the mean over all Bayesian weights.
        device: Where the result goes. By default it stays with the weights.
    """

    def __init__(
        self,
        posterior_distribution: Callable[..., Any],
        prior_distribution: Callable[..., Any],
        n_samples: int = 1000,
        reduction: _OverWeights = "sum",
        device: _Device = None,
    ) -> None:
        self.posterior_distribution = _maker(posterior_distribution, "posterior_distribution")
        self.prior_distribution = _maker(prior_distribution, "prior_distribution")
        self.n_samples = n_samples
        super().__init__(reduction, device)

    def _divergence(self) -> Divergence:
        makers = self.posterior_distribution, self.prior_distribution
        return Divergence("sampled_kl", *makers, 0.0, checks.samples(self.n_samples))


class GeneralizedJensenShannonDivergence(_NetworkDivergence):
    """(1 − α)·KL(Q ‖ M) + α·KL(P ‖ M), where M = α·Q + (1 − α)·P, by sampling.

    Each term takes `n_samples` draws. The other arguments are those of
    `MCKullbackLeiblerDivergence`, which this equals at α = 0.
    """

    def __init__(
        self,
        posterior_distribution: Callable[..., Any],
        prior_distribution: Callable[..., Any],
        alpha: float = 0.5,
        n_samples: int = 1000,
        reduction: _OverWeights = "sum",
        device: _Device = None,
    ) -> None:
        self.posterior_distribution = _maker(posterior_distribution, "posterior_distribution")
        self.prior_distribution = _maker(prior_distribution, "prior_distribution")
        self.alpha, self.n_samples = checks.share(alpha), n_samples
        super().__init__(reduction, device)

    def _divergence(self) -> Divergence:
        makers = self.posterior_distribution, self.prior_distribution
        options = checks.share(self.alpha), checks.samples(self.n_samples)
        return Divergence("generalized_js", *makers, *options)


def _maker(maker: Any, name: str) -> Callable[..., Any]:
    """Return what makes distributions."""
    if not (isinstance(maker, (type, functools.partial)) or inspect.isroutine(maker)):
        kind = type(maker).__name__
        raise TypeError(f"{name} must be a class, such as Normal, got an instance of {kind}")
    if family_of(maker) is None and isinstance(maker, type):
        # UQpy's classes give their methods to each instance.
        known = ("log_prob", "log_pdf", "logpdf", "get_parameters")
        if not any(hasattr(maker, method) for method in known):
            raise TypeError(f"{name} must be a class of distributions, got {maker.__name__}")
    return maker
