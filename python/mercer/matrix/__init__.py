"""Structured matrices: what kernels return."""

from mercer.matrix._base import AbstractMatrix, as_matrix, dense
from mercer.matrix._jitter import JitterWarning
from mercer.matrix._operations import cholesky, iqf, iqf_diag, logdet, matmul, solve, whiten
from mercer.matrix._types import (
    Constant,
    Dense,
    Diagonal,
    Factored,
    LowerTriangular,
    LowRank,
    UpperTriangular,
    Woodbury,
    Zero,
)

# It registers the types above, so it comes after them.
from mercer.matrix import _neighbours  # noqa: F401  # isort: skip

__all__ = [
    "AbstractMatrix",
    "Constant",
    "Dense",
    "Diagonal",
    "Factored",
    "JitterWarning",
    "LowRank",
    "LowerTriangular",
    "UpperTriangular",
    "Woodbury",
    "Zero",
    "as_matrix",
    "cholesky",
    "dense",
    "iqf",
    "iqf_diag",
    "logdet",
    "matmul",
    "solve",
    "whiten",
]
