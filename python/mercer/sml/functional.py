"""The functions of `mercer.functional`. The sampled ones always give tensors."""

from __future__ import annotations

from typing import Any

import torch

from mercer import functional
from mercer._losses.keys import TORCH
from mercer.functional import (
    _Reduction,
    gaussian_kullback_leibler_divergence,
    geometric_jensen_shannon_divergence,
    lp_loss,
)

__all__ = [
    "gaussian_kullback_leibler_divergence",
    "generalized_jensen_shannon_divergence",
    "geometric_jensen_shannon_divergence",
    "lp_loss",
    "mc_kullback_leibler_divergence",
]


def mc_kullback_leibler_divergence(
    posterior_distributions: Any,
    prior_distributions: Any,
    n_samples: int = 1000,
    reduction: _Reduction = "sum",
    *,
    seed: Any = None,
) -> torch.Tensor:
    """KL(Q ‖ P) ≈ the mean of log q(w) − log p(w) over `n_samples` draws w from Q.

    See `mercer.functional`. Without a seed, the draws follow `torch.manual_seed`.
    """
    given = posterior_distributions, prior_distributions, n_samples, reduction
    found = functional.mc_kullback_leibler_divergence(*given, seed=_or_torch(seed))
    return torch.as_tensor(found)


def generalized_jensen_shannon_divergence(
    posterior_distributions: Any,
    prior_distributions: Any,
    n_samples: int = 1000,
    alpha: float = 0.5,
    reduction: _Reduction = "sum",
    device: torch.device | str | None = None,
    *,
    seed: Any = None,
) -> torch.Tensor:
    """(1 − α)·KL(Q ‖ M) + α·KL(P ‖ M), where M = α·Q + (1 − α)·P, by sampling.

    See `mercer.functional`. Without a seed, the draws follow `torch.manual_seed`.
    """
    given = posterior_distributions, prior_distributions, n_samples, alpha, reduction
    found = functional.generalized_jensen_shannon_divergence(*given, seed=_or_torch(seed))
    return torch.as_tensor(found, device=device)


def _or_torch(seed: Any) -> Any:
    return TORCH if seed is None else seed
