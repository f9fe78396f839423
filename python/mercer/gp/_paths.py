"""Functions that were drawn from a posterior. Pickles name the classes here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mercer._arrays import as_count, as_real
from mercer._backends import framework_of, is_tensor
from mercer._frames import check_columns
from mercer._kernels.kernel import Kernel
from mercer._kernels.mean import Mean
from mercer._typing import Array, ArrayLike, Tensor


class RandomFeatures(Kernel, kind="RandomFeatures"):
    """φ(x, r): a kernel's random feature at the point x, for a row r of numbers that Go drew."""


class Expansion(NamedTuple):
    """x ↦ kernel(x, points) @ weights, with a column of weights for each draw."""

    kernel: Kernel
    points: Array
    weights: Array


class Functions:
    """Draws f₁, …, f_num of a posterior, as `Posterior.sample_functions` returns them.

    Each is one fixed function, which gives the same value at a point in every call.

    >>> from mercer import EQ
    >>> from mercer.gp import GP
    >>> f = GP(EQ(), noise=1e-6).condition([0.0], [2.0]).sample_functions(3, seed=0)
    >>> f([0.0]).round(1)
    array([[2., 2., 2.]])
    """

    def __init__(self, mean: Mean, terms: Sequence[Expansion], columns: Sequence[str]) -> None:
        """Take the parts of core/gp's Functions. Not for direct use."""
        self._mean, self._terms, self._columns = mean, terms, columns

    def __call__(self, x: ArrayLike) -> Tensor:
        """fⱼ(xᵢ), in an array of shape (n, num).

        Args:
            x: Points, or batches of them. A tensor gives a tensor, which carries gradients.

        >>> from mercer import EQ
        >>> from mercer.gp import GP
        >>> GP(EQ(), noise=1.0).condition([0.0], [2.0]).sample_functions(5)([0, 1, 2]).shape
        (3, 5)
        """
        check_columns(x, "x", self._columns)
        framework, width = framework_of(x), self._terms[-1].points.shape[1]
        if not is_tensor(x):
            x = np.asarray(as_real(x, "x"), float)
            if not np.isfinite(x).all():
                raise ValueError(f"x must be finite, got {x[~np.isfinite(x)][0]}")
        (points,), dtype = framework.convert({"x": x})
        if (points.shape[-1] if len(points.shape) > 1 else 1) != width:
            raise ValueError(
                f"x must have {width} columns like the training points, "
                f"got shape {tuple(points.shape)}"
            )
        # Near the data, the terms nearly cancel.
        points = framework.cast(points, framework.floats[8])
        values: Tensor = self._mean(points)
        for term in self._terms:
            values = values + term.kernel.matvec(points, term.points, term.weights)
        return framework.cast(values, dtype)

    def diff(self, column: int) -> Functions:
        """∂fⱼ/∂x[column], as functions. It is an error if the kernel is too rough for that.

        Args:
            column: The number of a column of x.

        >>> from mercer import EQ
        >>> from mercer.gp import GP
        >>> f = GP(EQ(), noise=1e-8).condition([0.0, 0.01], [0.0, 0.005]).sample_functions(seed=0)
        >>> f.diff(0)([0.005]).round(1)
        array([[0.5]])
        """
        if as_count(column, "column", 0) >= (width := self._terms[-1].points.shape[1]):
            raise ValueError(f"column must be from 0 to {width - 1}, got {column}")
        terms = [term._replace(kernel=term.kernel.diff(column, None)) for term in self._terms]
        return Functions(self._mean.diff(column), terms, self._columns)

    def __repr__(self) -> str:
        features, num = self._terms[0].weights.shape
        return f"<{num} drawn functions of {features} features>"
