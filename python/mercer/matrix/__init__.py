"""Structured matrices: what kernels return."""

from mercer.matrix._operations import as_matrix, dense, whiten
from mercer.matrix._types import (
    AbstractMatrix,
    Constant,
    Dense,
    Diagonal,
    LowerTriangular,
    LowRank,
    UpperTriangular,
    Woodbury,
    Zero,
)

__all__ = [
    "AbstractMatrix",
    "Constant",
    "Dense",
    "Diagonal",
    "LowRank",
    "LowerTriangular",
    "UpperTriangular",
    "Woodbury",
    "Zero",
    "as_matrix",
    "dense",
    "whiten",
]
