"""Linear algebra on matrices and plain arrays, without LAB."""

from __future__ import annotations

from typing import overload

from mercer._typing import ArrayLike, Tensor
from mercer.matrix._base import AbstractMatrix, apply, as_matrix, with_vector


@overload
def matmul(a: ArrayLike, b: AbstractMatrix) -> AbstractMatrix: ...
@overload
def matmul(a: ArrayLike, b: ArrayLike) -> Tensor: ...
def matmul(a: ArrayLike, b: ArrayLike) -> Tensor:
    """a·b, with as much structure as the product has.

    Args:
        a: A matrix of shape (n, m).
        b: A matrix of shape (m, k), or a vector of length m.

    Returns:
        A matrix, or a plain vector if `b` is one.

    >>> from mercer.matrix import Diagonal, matmul
    >>> matmul(Diagonal([1, 2]), [3, 4])
    array([3., 8.])
    """
    return with_vector("matmul", as_matrix(a), b)


@overload
def solve(a: ArrayLike, b: AbstractMatrix) -> AbstractMatrix: ...
@overload
def solve(a: ArrayLike, b: ArrayLike) -> Tensor: ...
def solve(a: ArrayLike, b: ArrayLike) -> Tensor:
    """a⁻¹b. Nothing is added to the diagonal.

    Args:
        a: An invertible matrix of shape (n, n).
        b: A matrix of shape (n, k), or a vector of length n.

    Returns:
        A matrix, or a plain vector if `b` is one.

    >>> from mercer.matrix import Diagonal, solve
    >>> solve(Diagonal([1, 1]) + 1, [4, 5])
    array([1., 2.])
    """
    return with_vector("solve", as_matrix(a), b)


def whiten(a: ArrayLike, b: ArrayLike) -> Tensor:
    """W·b, for a W with WᵀW = a⁻¹. The factorisation is kept on `a`.

    W is the inverse of the Cholesky factor, unless `a` has a low-rank term: then it has
    more rows than `a`.

    Args:
        a: A positive definite matrix of shape (n, n).
        b: A matrix of shape (n, k), or a vector of length n.

    Returns:
        A plain array, which is a vector if `b` is one.

    >>> from mercer.matrix import Diagonal, whiten
    >>> whiten(Diagonal([4, 9]), [2, 6])
    array([1., 2.])
    """
    return with_vector("whiten", as_matrix(a), b)


def cholesky(a: ArrayLike) -> AbstractMatrix:
    """L with L·Lᵀ = a.

    Args:
        a: A positive definite matrix.

    Returns:
        L. It is lower triangular, unless `a` is constant or of low rank.

    >>> from mercer.matrix import cholesky, dense
    >>> dense(cholesky([[4, 2], [2, 10]]))
    array([[2., 0.],
           [1., 3.]])
    """
    return apply("cholesky", as_matrix(a))


def logdet(a: ArrayLike) -> Tensor:
    """log det a, or log |det a| for a triangular `a`.

    Args:
        a: A positive definite matrix, or a triangular one.

    Returns:
        A number for each matrix of the batch.

    >>> from mercer.matrix import Diagonal, logdet
    >>> print(f"{logdet(Diagonal([2, 3])):.4f}")
    1.7918
    """
    return apply("logdet", as_matrix(a))


def iqf(a: ArrayLike, b: ArrayLike, c: ArrayLike | None = None) -> AbstractMatrix:
    """bᵀa⁻¹c, the inverse quadratic form.

    Args:
        a: A positive definite matrix of shape (n, n).
        b: A matrix of shape (n, k). A vector is a column.
        c: A matrix of shape (n, l), by default `b`.

    Returns:
        A matrix of shape (k, l).

    >>> from mercer.matrix import Diagonal, dense, iqf
    >>> dense(iqf(Diagonal([1, 4]), [1, 2]))
    array([[2.]])
    """
    return apply("iqf", *_sides(a, b, c))


def iqf_diag(a: ArrayLike, b: ArrayLike, c: ArrayLike | None = None) -> Tensor:
    """The diagonal of bᵀa⁻¹c, without computing the rest.

    Args:
        a: A positive definite matrix of shape (n, n).
        b: A matrix of shape (n, k). A vector is a column.
        c: A matrix of the same shape, by default `b`.

    Returns:
        A plain vector of length k.

    >>> from mercer.matrix import Diagonal, iqf_diag
    >>> iqf_diag(Diagonal([1, 4]), [[1, 0], [2, 6]])
    array([2., 9.])
    """
    return apply("iqf_diag", *_sides(a, b, c))


def _sides(a: ArrayLike, b: ArrayLike, c: ArrayLike | None) -> list[AbstractMatrix]:
    sides = [as_matrix(a), as_matrix(b, "b")]
    return sides if c is None or c is b else [*sides, as_matrix(c, "c")]
