"""Putting matrices together, and taking parts of them, for LAB's functions of the same names."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mercer._typing import ArrayLike, Shape, Tensor
from mercer.matrix._base import AbstractMatrix, apply, as_matrix
from mercer.matrix._indexing import positions
from mercer.matrix._types import Dense, Zero


def _joined(operation: str, blocks: Sequence[ArrayLike]) -> AbstractMatrix:
    """Join by halves, so that each entry is copied only a few times."""
    if not len(blocks):
        raise ValueError("a block matrix must have at least one block in each row, got none")
    if len(blocks) == 1:
        return as_matrix(blocks[0], "a block")
    half = len(blocks) // 2
    return apply(operation, _joined(operation, blocks[:half]), _joined(operation, blocks[half:]))


def block_diag(*blocks: ArrayLike) -> AbstractMatrix:
    """The matrix with these blocks on its diagonal, and zeros elsewhere."""
    return _joined("block_diag", blocks)


def block(*rows: Sequence[ArrayLike]) -> AbstractMatrix:
    """The matrix that is made of these rows of blocks."""
    grid = [[as_matrix(each, "a block") for each in row] for row in rows]
    is_block_diagonal = all(len(row) == len(grid) for row in grid) and all(
        type(each) is Zero and each.shape[-2:] == (row[i].shape[-2], grid[j][j].shape[-1])
        for i, row in enumerate(grid)
        for j, each in enumerate(row)
        if i != j
    )
    if not is_block_diagonal:
        return _joined("above", [_joined("beside", row) for row in grid])
    whole = block_diag(*(row[i] for i, row in enumerate(grid)))
    return broadcast_batch_to(whole, *shape_batch_broadcast(*(a for row in grid for a in row)))


def submatrix(a: ArrayLike, indices_or_mask: ArrayLike) -> AbstractMatrix:
    """The rows of `a` that some indices or a mask pick, and the same columns."""
    a = as_matrix(a)
    at = positions(indices_or_mask, min(a.shape[-2:]))
    # A diagonal does not stay one if an index repeats.
    if len(np.unique(at)) < len(at):
        return Dense(a[..., at[:, None], at])
    return apply("submatrix", a, indices=[at])


def broadcast_batch_to(a: ArrayLike, *batch: int) -> AbstractMatrix:
    """`a` repeated to fill a batch, with its structure."""
    a = as_matrix(a)
    if np.broadcast_shapes(a.shape[:-2], batch) != batch:
        raise ValueError(f"a must have a batch that broadcasts to {batch}, got {a.shape[:-2]}")
    like: Tensor = a._parts()[1][0]
    return a if a.shape[:-2] == batch else a + Zero(a.dtype, *batch, *a.shape[-2:], like=like)


def shape_batch_broadcast(*elements: ArrayLike) -> Shape:
    """The batch that the batches of some matrices broadcast to."""
    return np.broadcast_shapes(*(as_matrix(each).shape[:-2] for each in elements))


def shape_matrix_broadcast(*elements: ArrayLike) -> Shape:
    """The rows and columns that those of some matrices broadcast to."""
    return np.broadcast_shapes(*(as_matrix(each).shape[-2:] for each in elements))


def shape_broadcast(*elements: ArrayLike) -> Shape:
    """The shape that some matrices broadcast to."""
    return shape_batch_broadcast(*elements) + shape_matrix_broadcast(*elements)
