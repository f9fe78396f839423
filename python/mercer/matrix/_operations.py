"""Linear algebra on matrices and plain arrays, without LAB."""

from __future__ import annotations

from typing import Any

from mercer.matrix._base import AbstractMatrix, apply, as_matrix, with_vector


def matmul(a: Any, b: Any) -> Any:
    """a·b, as a matrix, or as a plain vector if `b` is one."""
    return with_vector("matmul", as_matrix(a), b)


def solve(a: Any, b: Any) -> Any:
    """a⁻¹b for any invertible `a`, as a matrix, or as a plain vector if `b` is one."""
    return with_vector("solve", as_matrix(a), b)


def whiten(a: Any, b: Any) -> Any:
    """W·b for a W with WᵀW = a⁻¹, as a plain array. `a` must be positive definite.

    W is the inverse of the Cholesky factor, unless `a` has a low-rank term: then it has
    more rows than `a`. The factorisation is kept on `a`.
    """
    return with_vector("whiten", as_matrix(a), b)


def cholesky(a: Any) -> AbstractMatrix:
    """L with L·Lᵀ = a. It is lower triangular, unless `a` is constant or of low rank."""
    return apply("cholesky", as_matrix(a))


def logdet(a: Any) -> Any:
    """log det a, for a positive definite `a`, or log |det a| for a triangular one."""
    return apply("logdet", as_matrix(a))


def iqf(a: Any, b: Any, c: Any = None) -> AbstractMatrix:
    """bᵀa⁻¹c, for a positive definite `a`. `c` defaults to `b`."""
    return apply("iqf", *_sides(a, b, c))


def iqf_diag(a: Any, b: Any, c: Any = None) -> Any:
    """The diagonal of bᵀa⁻¹c, without the rest. `c` defaults to `b`."""
    return apply("iqf_diag", *_sides(a, b, c))


def _sides(a: Any, b: Any, c: Any) -> list[AbstractMatrix]:
    sides = [as_matrix(a), as_matrix(b, "b")]
    return sides if c is None or c is b else [*sides, as_matrix(c, "c")]
