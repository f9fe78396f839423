"""Operations on structured matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from mercer.matrix._types import AbstractMatrix, Constant, Dense, Diagonal, LowRank, Woodbury, Zero


def as_matrix(a: Any) -> AbstractMatrix:
    """Return `a` as one of Mercer's matrices."""
    return a if isinstance(a, AbstractMatrix) else Dense(a)


def dense(a: Any) -> Any:
    """Return `a` as a plain array."""
    match a:
        case Dense():
            return a.mat
        case Diagonal():
            return a.diag[..., None] * np.eye(a.diag.shape[-1], dtype=a.diag.dtype)
        case LowRank():
            return (a.left if a.middle is None else a.left @ dense(a.middle)) @ a.right.mT
        case Woodbury():
            return dense(a.diag) + dense(a.lr)
        case Constant():
            return np.tile(np.asarray(a.const)[..., None, None], (a.rows, a.cols))
        case Zero():
            return np.zeros(a.shape, a.dtype)
    return a


def whiten(a: Any, b: Any) -> Any:
    """Return W·b for a W with WᵀW = a⁻¹. W may have more rows than `a`."""
    return np.linalg.solve(np.linalg.cholesky(dense(a)), dense(b))
