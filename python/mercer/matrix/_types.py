"""The structured matrix types."""

from __future__ import annotations

from typing import Any

import numpy as np


class AbstractMatrix:
    """A matrix, or a batch of them."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        from mercer.matrix._operations import dense

        return np.asarray(dense(self), dtype)


class Dense(AbstractMatrix):
    """A matrix with no structure."""

    def __init__(self, mat: Any) -> None:
        self.mat = mat


class LowerTriangular(Dense):
    """A matrix that is zero above its diagonal."""


class UpperTriangular(Dense):
    """A matrix that is zero below its diagonal."""


class Diagonal(AbstractMatrix):
    """diag(diag)."""

    def __init__(self, diag: Any) -> None:
        self.diag = diag


class LowRank(AbstractMatrix):
    """left · middle · rightᵀ."""

    def __init__(self, left: Any, right: Any = None, middle: Any = None) -> None:
        self.left, self.right, self.middle = left, left if right is None else right, middle


class Woodbury(AbstractMatrix):
    """diag + lr."""

    def __init__(self, diag: Diagonal, lr: LowRank) -> None:
        self.diag, self.lr = diag, lr


class Constant(AbstractMatrix):
    """A matrix full of `const`."""

    def __init__(self, const: Any, rows: int, cols: int) -> None:
        self.const, self.rows, self.cols = const, rows, cols


class Zero(AbstractMatrix):
    """`Zero(dtype, *batch, rows, cols, like=None)`, on the device of the tensor `like`."""

    def __init__(self, dtype: Any, *shape: int, like: Any = None) -> None:
        self.dtype, self.shape = dtype, shape
