"""Losses and divergences as functions, on NumPy and on every framework.

Results belong to the framework of the arguments, keep their precision, and carry gradients.
"""

from __future__ import annotations

from typing import Any, Literal

from mercer._arrays import is_chunked
from mercer._frames import check_aligned
from mercer._losses import checks
from mercer._losses.compiling import in_graphs
from mercer._losses.measure import Measure
from mercer._losses.norm import Options, lp
from mercer._losses.sampled import sampled

__all__ = [
    "gaussian_kullback_leibler_divergence",
    "generalized_jensen_shannon_divergence",
    "geometric_jensen_shannon_divergence",
    "lp_loss",
    "mc_kullback_leibler_divergence",
]

_Reduction = Literal["none", "mean", "sum"]
_GAUSSIAN_KL = Measure("gaussian_kl", "normal", "normal")
_GEOMETRIC_JS = Measure("geometric_js", "normal", "normal")


@in_graphs
def lp_loss(
    x: Any,
    y: Any,
    ord: float | str = 2,
    dim: int | tuple[int, ...] | None = None,
    reduction: _Reduction = "mean",
    *,
    relative: bool = False,
) -> Any:
    """‖x − y‖ₚ = (Σ |x − y|ᵖ)^(1/p), over the dimensions `dim`, or over all.

    x and y broadcast, and may be complex. Dask arrays give a lazy result.

    Args:
        ord: p. 0 counts the entries that differ, and ±inf is the greatest or least |x − y|.
        reduction: What to do with the norms: keep each, or take their mean or their sum.
        relative: Divide each norm by ‖y‖ₚ, over the same entries.
    """
    options = Options.checked(ord, dim, reduction, relative)
    check_aligned(x, y)
    if is_chunked(x) or is_chunked(y):
        from mercer._losses.blocks import lazy_lp

        return lazy_lp(x, y, options)
    return lp(x, y, options)


@in_graphs
def gaussian_kullback_leibler_divergence(
    posterior_mu: Any,
    posterior_sigma: Any,
    prior_mu: Any,
    prior_sigma: Any,
    reduction: _Reduction = "sum",
) -> Any:
    """KL(Q ‖ P) = log(σ₁/σ₀) + (σ₀² + (μ₀ − μ₁)²)/(2σ₁²) − ½.

    Q = N(μ₀, σ₀²) is the posterior and P = N(μ₁, σ₁²) the prior. The arguments broadcast.
    """
    arguments = _gaussians(posterior_mu, posterior_sigma, prior_mu, prior_sigma)
    return _GAUSSIAN_KL(arguments, checks.reduction(reduction))


@in_graphs
def geometric_jensen_shannon_divergence(
    posterior_mu: Any,
    posterior_sigma: Any,
    prior_mu: Any,
    prior_sigma: Any,
    alpha: float = 0.5,
    reduction: _Reduction = "sum",
) -> Any:
    """(1 − α)·KL(Q ‖ M) + α·KL(P ‖ M), where M ∝ Qᵅ·P¹⁻ᵅ.

    Q is the Gaussian posterior and P the Gaussian prior. The arguments broadcast.
    """
    arguments = _gaussians(posterior_mu, posterior_sigma, prior_mu, prior_sigma)
    return _GEOMETRIC_JS(arguments, checks.reduction(reduction), checks.share(alpha))


def mc_kullback_leibler_divergence(
    posterior_distributions: Any,
    prior_distributions: Any,
    n_samples: int = 1000,
    reduction: _Reduction = "sum",
    *,
    seed: Any = None,
) -> Any:
    """KL(Q ‖ P) ≈ the mean of log q(w) − log p(w) over `n_samples` draws w from Q.

    Args:
        posterior_distributions: Q. A list of distributions, or one with arrays as arguments.
        prior_distributions: P, likewise.
        seed: An integer, a NumPy generator or a JAX key. By default the draws follow the
            global generator of the arguments' framework. JAX has none, so it needs a seed.
    """
    options = checks.samples(n_samples), checks.reduction(reduction), seed
    return sampled("sampled_kl", posterior_distributions, prior_distributions, 0.0, *options)


def generalized_jensen_shannon_divergence(
    posterior_distributions: Any,
    prior_distributions: Any,
    n_samples: int = 1000,
    alpha: float = 0.5,
    reduction: _Reduction = "sum",
    *,
    seed: Any = None,
) -> Any:
    """(1 − α)·KL(Q ‖ M) + α·KL(P ‖ M), where M = α·Q + (1 − α)·P, by sampling.

    Each term takes `n_samples` draws. The other arguments are those of
    `mc_kullback_leibler_divergence`.
    """
    options = checks.share(alpha), checks.samples(n_samples), checks.reduction(reduction), seed
    return sampled("generalized_js", posterior_distributions, prior_distributions, *options)


def _gaussians(mu: Any, sigma: Any, prior_mu: Any, prior_sigma: Any) -> dict[str, Any]:
    return {
        "posterior_mu": mu,
        "posterior_sigma": sigma,
        "prior_mu": prior_mu,
        "prior_sigma": prior_sigma,
    }
