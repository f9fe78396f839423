"""A posterior as an ordinary kernel and mean.

Pickles name `Solved`, so it must stay here with its attributes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mercer._kernels.kernel import Kernel
from mercer._kernels.mean import Mean
from mercer._kernels.posterior import PosteriorKernel, PosteriorMean, Section, SubspaceKernel
from mercer._kernels.tokens import integer, token_of
from mercer._kernels.wrappers import ZeroMean
from mercer.gp._job import frozen
from mercer.matrix import Diagonal, Factored

if TYPE_CHECKING:
    from mercer.gp._posterior import Posterior


def _identity(post: Posterior) -> Diagonal:
    return Diagonal(np.ones(len(post.points)))


def posterior_mean(post: Posterior) -> Mean:
    """Return the mean, from weights that are already solved for."""
    prior, weights = post.prior, post._arrays["weights"]
    return PosteriorMean(
        prior.mean, ZeroMean(), prior.kernel, post.points, _identity(post), weights
    )


def posterior_kernel(post: Posterior) -> Kernel:
    """Return the kernel, from the factors that the posterior has."""
    k, z, arrays = post.prior.kernel, post.points, post._arrays
    if post.method == "cg":
        sections = Section(k, z, _identity(post)), Solved(post)
        counts = integer(len(z), "width"), integer(1, "own")
        kernel = PosteriorKernel.__new__(PosteriorKernel)
        kernel._build(*counts, *[(section, token_of(section)) for section in sections], kids=(k,))
        return kernel
    if "factor" not in arrays:
        noise = np.full(len(z), post.prior.noise + post.jitter)
        return PosteriorKernel(k, k, k, z, k(z) + Diagonal(noise))
    kernel = PosteriorKernel(k, k, k, z, Factored(arrays["factor"]))
    if "update" not in arrays:
        return kernel
    return kernel + SubspaceKernel(k, k, z, Factored(arrays["factor"] @ arrays["update"]))


class Solved(Section):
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
