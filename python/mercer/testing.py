"""The conformance suite that the built-in kernels pass."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mercer import Kernel, dense
from mercer._arrays import as_real
from mercer._kernels.expression import expect
from mercer._typing import Array, ArrayLike, Tensor

__all__ = ["check_kernel"]

_STEP = 1e-6


def check_kernel(k: Kernel, x: ArrayLike, convert: Callable[[Array], Tensor] = np.array) -> None:
    """Raise an AssertionError that names the first way in which `k` is not a covariance.

    The checks are finite values, symmetry, no negative eigenvalue, agreement of all ways to
    evaluate, the claim of stationarity, and on NumPy the gradients of `k.params`.

    Args:
        k: The kernel.
        x: A matrix of about ten distinct points in the kernel's domain.
        convert: Turns float64 arrays into the inputs to try, as `torch.tensor` does.

    >>> from mercer import EQ
    >>> from mercer.testing import check_kernel
    >>> check_kernel(EQ(), [[0], [1], [3]])
    >>> check_kernel(EQ().shift(0, 1), [[0], [1], [3]])
    Traceback (most recent call last):
    AssertionError: EQ() shift (0, 1): k(x) must equal its transpose, but they differ by 0.865
    """
    expect(k, False, "k")
    x = as_real(x, "x").astype(float)
    if x.ndim != 2 or len(x) < 2:
        raise ValueError(f"x must be a matrix of two or more points, got shape {x.shape}")

    def matrix(*inputs: Array) -> Array:
        return np.asarray(dense(k(*map(convert, inputs))))

    def agree(claim: str, got: ArrayLike, wanted: Array, tolerance: float = 1e-9) -> None:
        if (got := np.asarray(got)).shape != wanted.shape:
            raise AssertionError(f"{k}: {claim}, with shape {wanted.shape}, got {got.shape}")
        if not (gap := abs(got - wanted).max()) <= tolerance * (1 + abs(wanted).max()):
            raise AssertionError(f"{k}: {claim}, but they differ by {gap:.3g}")

    whole, points = matrix(x), convert(x)
    if not np.isfinite(whole).all():
        raise AssertionError(f"{k}: k(x) must be finite")
    agree("k(x) must equal its transpose", whole.T, whole)
    if (values := np.linalg.eigvalsh(whole))[0] < -1e-8 * abs(values[-1]):
        raise AssertionError(f"{k}: k(x) must have no negative eigenvalue, got {values[0]:.3g}")

    agree("k(x, a copy of x) must equal k(x)", matrix(x, x), whole)
    agree("k(x, some rows) must be part of k(x)", matrix(x, x[:2]), whole[:, :2])
    agree("k.elwise(x) must be the diagonal", k.elwise(points), np.diag(whole)[:, None])
    mirrored = k.elwise(points, convert(x[::-1].copy()))
    agree("k.elwise(x, y) must be entries of k(x)", mirrored, np.diag(whole[:, ::-1])[:, None])
    both = np.stack([whole, whole[::-1, ::-1]])
    agree("a batch must equal its members", matrix(np.stack([x, x[::-1]])), both)
    agree("k.matvec must equal the product", k.matvec(points, points, points), whole @ x)
    if k.stationary:
        moved = matrix(x + 0.375 * np.arange(1, x.shape[1] + 1))
        agree("a stationary kernel must not change when the points move together", moved, whole)

    if isinstance(points, np.ndarray) and (free := _free(k)).any():
        cotangent = np.random.default_rng(0).standard_normal(whole.shape)
        found, wanted = k.gradient(x, x, cotangent)[free], _differences(k, x, cotangent, free)
        agree("k.gradient must match finite differences", found, wanted, 1e-5)


def _free(k: Kernel) -> Array:
    """Mark the values that can move both ways."""
    masks = [
        (p.values != 0) & (p.bounds[0] < p.values) & (p.values < p.bounds[1]) & (not p.fixed)
        for p in k.params
    ]
    return np.concatenate([np.empty(0, bool), *masks])


def _differences(k: Kernel, x: Array, cotangent: Array, free: Array) -> Array:
    values = np.concatenate([p.values for p in k.params])
    slopes = []
    for step in np.diag(_STEP * values)[free]:
        ahead, behind = (dense(k.with_values(values + sign * step)(x)) for sign in (1, -1))
        slopes.append(np.sum(cotangent * (ahead - behind)) / (2 * step.sum()))
    return np.array(slopes)
