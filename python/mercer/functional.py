"""Losses and divergences as functions, on NumPy and on every framework.

Results belong to the framework of the arguments, keep their precision, and carry gradients.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, overload

from mercer._arrays import is_chunked
from mercer._backends import framework_of_type
from mercer._backends.torch_compiler import in_graphs
from mercer._frames import check_aligned
from mercer._losses import checks
from mercer._losses.families import Distributions
from mercer._losses.keys import AnySeed
from mercer._losses.measure import Measure
from mercer._losses.norm import Options, norm, norm_options, plain_program
from mercer._losses.sampled import sampled
from mercer._runtime.program import NO_PARAMS
from mercer._typing import Array, ArrayLike, Tensor, TensorT

__all__ = [
    "gaussian_kullback_leibler_divergence",
    "generalized_jensen_shannon_divergence",
    "geometric_jensen_shannon_divergence",
    "lp_loss",
    "mc_kullback_leibler_divergence",
    "sobolev_loss",
]

_Reduction: TypeAlias = Literal["none", "mean", "sum"]
_Dimensions: TypeAlias = int | Sequence[int] | None
_GAUSSIAN_KL = Measure("gaussian_kl", "normal", "normal")
_GEOMETRIC_JS = Measure("geometric_js", "normal", "normal")


# fmt: off
@overload
def lp_loss(  # type: ignore[overload-overlap]
    x: TensorT, y: ArrayLike, ord: float | str = 2, dim: _Dimensions = None,
    reduction: _Reduction = "mean", *, relative: bool = False, eps: float = 0.0,
    weights: ArrayLike | None = None,
) -> TensorT: ...
@overload
def lp_loss(
    x: ArrayLike, y: ArrayLike, ord: float | str = 2, dim: _Dimensions = None,
    reduction: _Reduction = "mean", *, relative: bool = False, eps: float = 0.0,
    weights: ArrayLike | None = None,
) -> Array: ...
# fmt: on
@in_graphs
def lp_loss(
    x: ArrayLike,
    y: ArrayLike,
    ord: float | str = 2,
    dim: _Dimensions = None,
    reduction: _Reduction = "mean",
    *,
    relative: bool = False,
    eps: float = 0.0,
    weights: ArrayLike | None = None,
) -> Tensor:
    """‖x − y‖ₚ = (Σ w·|x − y|ᵖ)^(1/p), over the dimensions `dim`, or over all.

    Args:
        x, y: A prediction and a target. They broadcast, and may be complex.
        ord: p. 0 counts the entries that differ, and ±inf is the greatest or least |x − y|.
        dim: The dimensions of one norm.
        reduction: What to do with the norms: keep each, or take their mean or their sum.
        relative: Divide each norm by ‖y‖ₚ + eps, over the same entries.
        weights: w ≥ 0, such as the areas of a mesh's cells. They broadcast to the shape of
            x − y. An entry whose weight is 0 is left out, even if it is NaN.

    Returns:
        The loss, or a norm for each index of the other dimensions. For Dask arrays it is lazy.

    >>> from mercer.functional import lp_loss
    >>> lp_loss([[3, 4], [6, 8]], 0, dim=1, reduction="none")
    array([ 5., 10.])
    >>> print(lp_loss([3, 4], 0, weights=[4, 0]))
    6.0
    """
    return _norm(x, y, norm_options(ord, dim, reduction, relative, eps), weights)


# fmt: off
@overload
def sobolev_loss(  # type: ignore[overload-overlap]
    x: TensorT, y: ArrayLike, spacing: float | Sequence[float], dim: _Dimensions = None,
    reduction: _Reduction = "mean", *, periodic: bool | Sequence[bool] = False,
    relative: bool = False, eps: float = 0.0,
) -> TensorT: ...
@overload
def sobolev_loss(
    x: ArrayLike, y: ArrayLike, spacing: float | Sequence[float], dim: _Dimensions = None,
    reduction: _Reduction = "mean", *, periodic: bool | Sequence[bool] = False,
    relative: bool = False, eps: float = 0.0,
) -> Array: ...
# fmt: on
@in_graphs
def sobolev_loss(
    x: ArrayLike,
    y: ArrayLike,
    spacing: float | Sequence[float],
    dim: _Dimensions = None,
    reduction: _Reduction = "mean",
    *,
    periodic: bool | Sequence[bool] = False,
    relative: bool = False,
    eps: float = 0.0,
) -> Tensor:
    """‖e‖ = √∫(e² + ‖∇e‖²), the H¹ norm of e = x − y, on an evenly spaced grid.

    Derivatives are differences of adjacent points, and the quadrature is of second order.

    Args:
        x, y: A prediction and a target. They broadcast, and may be complex.
        spacing: The distance between points along each of the grid's one to three dimensions.
        dim: Those dimensions. By default they are the last ones, one for each spacing.
        reduction: What to do with the fields' norms: keep each, or take their mean or their sum.
        periodic: Whether the first point follows the last, along each dimension or all.
            Otherwise those two are the ends of the domain.
        relative: Divide each norm by ‖y‖ + eps.

    Returns:
        The loss, or a norm for each index of the other dimensions. For Dask arrays it is lazy.

    On [0, 1], e = t has ∫(t² + 1) = 4/3:

    >>> import numpy as np
    >>> from mercer.functional import sobolev_loss
    >>> print(f"{sobolev_loss(np.linspace(0, 1, 101), 0, spacing=0.01) ** 2:.3f}")
    1.333
    """
    return _norm(x, y, norm_options(2, dim, reduction, relative, eps, spacing, periodic), None)


def _norm(x: ArrayLike, y: ArrayLike, options: Options, weights: ArrayLike | None) -> Tensor:
    # Where Go can read the arrays as they are, a small call checks no more.
    given: tuple[Any, ...] = (x, y) if weights is None else (x, y, weights)
    layout = (framework := framework_of_type(given[0].__class__)).layout(given)
    if layout and layout.is_plain:
        return framework.evaluate_plain(plain_program(options, layout), NO_PARAMS, given, layout)
    check_aligned(x, y)
    if weights is not None:
        check_aligned(x, weights, ("x", "weights"))
        check_aligned(y, weights, ("y", "weights"))
    if is_chunked(x) or is_chunked(y) or (weights is not None and is_chunked(weights)):
        from mercer._losses.blocks import lazy_norm

        return lazy_norm(x, y, options, weights)
    return norm(x, y, options, weights)


# fmt: off
@overload
def gaussian_kullback_leibler_divergence(  # type: ignore[overload-overlap]
    posterior_mu: TensorT, posterior_sigma: ArrayLike, prior_mu: ArrayLike,
    prior_sigma: ArrayLike, reduction: _Reduction = "sum",
) -> TensorT: ...
@overload
def gaussian_kullback_leibler_divergence(
    posterior_mu: ArrayLike, posterior_sigma: ArrayLike, prior_mu: ArrayLike,
    prior_sigma: ArrayLike, reduction: _Reduction = "sum",
) -> Array: ...
# fmt: on
@in_graphs
def gaussian_kullback_leibler_divergence(
    posterior_mu: ArrayLike,
    posterior_sigma: ArrayLike,
    prior_mu: ArrayLike,
    prior_sigma: ArrayLike,
    reduction: _Reduction = "sum",
) -> Tensor:
    """KL(Q ‖ P) = log(σ₁/σ₀) + (σ₀² + (μ₀ − μ₁)²)/(2σ₁²) − ½.

    Args:
        posterior_mu, posterior_sigma: Q = N(μ₀, σ₀²).
        prior_mu, prior_sigma: P = N(μ₁, σ₁²). All four broadcast.
        reduction: What to do with the elements: keep each, or take their mean or their sum.

    Returns:
        The divergence, in nats.

    >>> from mercer.functional import gaussian_kullback_leibler_divergence
    >>> gaussian_kullback_leibler_divergence([0, 1, 2], 1, 0, 1, reduction="none")
    array([0. , 0.5, 2. ])
    """
    given = posterior_mu, posterior_sigma, prior_mu, prior_sigma
    return _GAUSSIAN_KL.of(given, checks.reduction(reduction))


# fmt: off
@overload
def geometric_jensen_shannon_divergence(  # type: ignore[overload-overlap]
    posterior_mu: TensorT, posterior_sigma: ArrayLike, prior_mu: ArrayLike,
    prior_sigma: ArrayLike, alpha: float = 0.5, reduction: _Reduction = "sum",
) -> TensorT: ...
@overload
def geometric_jensen_shannon_divergence(
    posterior_mu: ArrayLike, posterior_sigma: ArrayLike, prior_mu: ArrayLike,
    prior_sigma: ArrayLike, alpha: float = 0.5, reduction: _Reduction = "sum",
) -> Array: ...
# fmt: on
@in_graphs
def geometric_jensen_shannon_divergence(
    posterior_mu: ArrayLike,
    posterior_sigma: ArrayLike,
    prior_mu: ArrayLike,
    prior_sigma: ArrayLike,
    alpha: float = 0.5,
    reduction: _Reduction = "sum",
) -> Tensor:
    """(1 − α)·KL(Q ‖ M) + α·KL(P ‖ M), where M ∝ Qᵅ·P¹⁻ᵅ.

    Args:
        posterior_mu, posterior_sigma: The Gaussian Q.
        prior_mu, prior_sigma: The Gaussian P. All four broadcast.
        alpha: α, from 0 to 1. At 0 the divergence is KL(Q ‖ P).
        reduction: What to do with the elements: keep each, or take their mean or their sum.

    Returns:
        The divergence, in nats.

    >>> from mercer.functional import geometric_jensen_shannon_divergence
    >>> print(f"{geometric_jensen_shannon_divergence(1, 0.5, 0, 2, alpha=0.25):.4f}")
    0.5821
    """
    given = posterior_mu, posterior_sigma, prior_mu, prior_sigma
    return _GEOMETRIC_JS.of(given, checks.reduction(reduction), checks.share(alpha))


def mc_kullback_leibler_divergence(
    posterior_distributions: Distributions,
    prior_distributions: Distributions,
    n_samples: int = 1000,
    reduction: _Reduction = "sum",
    *,
    seed: AnySeed = None,
) -> Tensor:
    """KL(Q ‖ P) ≈ the mean of log q(w) − log p(w) over `n_samples` draws w from Q.

    Args:
        posterior_distributions: Q. A list of distributions, or one with arrays as arguments.
            They are Mercer's, PyTorch's, NumPyro's, SciPy's or UQpy's.
        prior_distributions: P, likewise.
        reduction: What to do with the elements: keep each, or take their mean or their sum.
        seed: An integer, a NumPy generator or a JAX key. By default the draws follow the
            global generator of the arguments' framework. JAX has none, so it needs a seed.

    Returns:
        An unbiased estimate, in nats. Gradients pass through the draws.

    >>> from mercer.distributions import Normal
    >>> from mercer.functional import mc_kullback_leibler_divergence
    >>> print(f"{mc_kullback_leibler_divergence(Normal(1, 1), Normal(0, 1), 10**6, seed=0):.2f}")
    0.50
    """
    options = checks.samples(n_samples), checks.reduction(reduction), seed
    return sampled("sampled_kl", posterior_distributions, prior_distributions, 0.0, *options)


def generalized_jensen_shannon_divergence(
    posterior_distributions: Distributions,
    prior_distributions: Distributions,
    n_samples: int = 1000,
    alpha: float = 0.5,
    reduction: _Reduction = "sum",
    *,
    seed: AnySeed = None,
) -> Tensor:
    """(1 − α)·KL(Q ‖ M) + α·KL(P ‖ M), where M = α·Q + (1 − α)·P, by sampling.

    Args:
        n_samples: How many draws each of the two terms takes.
        alpha: α, from 0 to 1. At 0 the divergence is KL(Q ‖ P).
        posterior_distributions, prior_distributions, reduction, seed: As in
            `mc_kullback_leibler_divergence`.

    Returns:
        An unbiased estimate, in nats. At α = ½ it is at most log 2 for each element.

    >>> from mercer.distributions import Normal
    >>> from mercer.functional import generalized_jensen_shannon_divergence
    >>> print(f"{generalized_jensen_shannon_divergence(Normal(0, 1), Normal(100, 1)):.4f}")
    0.6931
    """
    options = checks.share(alpha), checks.samples(n_samples), checks.reduction(reduction), seed
    return sampled("generalized_js", posterior_distributions, prior_distributions, *options)
