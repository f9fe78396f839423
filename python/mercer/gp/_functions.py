"""A posterior as an ordinary kernel and mean.

Pickles name the classes here, so they must stay with their attributes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mercer._kernels.kernel import Kernel
from mercer._kernels.mean import Mean
from mercer._kernels.posterior import (
    PosteriorKernel,
    PosteriorMean,
    Section,
    SubspaceKernel,
    Update,
    _derived,
    _holding,
)
from mercer._kernels.run import Run
from mercer._kernels.tokens import integer
from mercer._kernels.wrappers import ZeroMean
from mercer.gp._job import frozen
from mercer.matrix import AbstractMatrix, Diagonal, Factored, whiten

if TYPE_CHECKING:
    from mercer.gp._posterior import Posterior


class Weighted(Update):
    """x ↦ k(x, z)·weights, with no noise between x and z."""

    def _between(self, z: Any, x: Any, columns: Sequence[int]) -> Any:
        mirror = _derived(self.k, columns).__reversed__()
        return Run(mirror, "matvec", x, z, self.weights).apart().product()


class Whitened(Section):
    """x ↦ W·k(z, x), with no noise between x and z."""

    def _cross(self, k: Kernel, z: Any, x: Any) -> AbstractMatrix:
        return Run(k, "matrix", z, x).apart().matrix()


class Solved(Whitened):
    """x ↦ K⁻¹·k(z, x), by conjugate gradients."""

    def __init__(self, post: Posterior) -> None:
        super().__init__(post.prior.kernel, post.points, _identity(post))
        # A posterior that its own kernel held would be freed only by a collection.
        self.model, self.facts, self.arrays = post.prior._model, post._facts, post._arrays

    def at(self, x: Any, columns: Sequence[int]) -> Any:
        cross = super().at(x, columns)
        if 0 in cross.shape:
            return cross
        arrays = frozen({**self.arrays, "x": np.asarray(cross).reshape(-1, len(self.z))})
        _, results = self.model.run("solve", arrays, posterior=self.facts)
        return results["solution"].reshape(cross.shape)


def _identity(post: Posterior) -> Diagonal:
    return Diagonal(np.ones(len(post.points)))


def _node(cls: Any, *arguments: Any, kids: tuple[Any, ...] = ()) -> Any:
    node = cls.__new__(cls)
    node._build(*arguments, kids=kids)
    return node


def posterior_mean(post: Posterior) -> Mean:
    """Return the mean, from weights that are already solved for."""
    post._run("functions", {})
    update = Weighted(ZeroMean(), post.prior.kernel, post.points, _identity(post), post.weights)
    return _node(PosteriorMean, _holding(update, post.columns), kids=(post.prior.mean,))


def posterior_kernel(post: Posterior) -> Kernel:
    """Return the kernel, from the factors that the posterior has."""
    post._run("functions", {})
    k, z, factor = post.prior.kernel, post.points, post._arrays.get("factor")
    matrix: Any
    if post.method == "cg":
        matrix = _identity(post)
    elif factor is None:
        matrix = k(z) + Diagonal(np.full(len(z), post.prior.noise + post.jitter))
    else:
        matrix = Factored(factor)
    sections = [Whitened(k, z, matrix), *([Solved(post)] if post.method == "cg" else [])]
    width = integer(len(whiten(matrix, np.zeros((len(z), 1)))), "width")
    held = [_holding(section, post.columns) for section in sections]
    kernel = _node(PosteriorKernel, width, integer(1, "own"), *held, kids=(k,))
    if post.method != "inducing":
        return kernel
    kept = Whitened(k, z, Factored(factor @ post._arrays["update"]))
    return kernel + _node(SubspaceKernel, width, _holding(kept))
