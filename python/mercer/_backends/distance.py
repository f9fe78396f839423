"""Squared distances that hold only a few n × m arrays, forward and backward."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from mercer._backends.rule import Rule, placed

if TYPE_CHECKING:
    from mercer._backends.base import Framework

# A compiler takes too long over more columns than this, if each has its own operations.
MOST_COLUMNS = 16


def wide_sq_dist(on: Framework, a: Any, b: Any, *weights: Any) -> Any:
    """Return what `sq_dist` does, from all columns of a few rows at a time."""

    def block(a: Any, b: Any, *weights: Any) -> tuple[Any]:
        gaps = a[..., :, None, :] - b[..., None, :, :]
        return (on.sum(on.square(gaps * weights[0] if weights else gaps), -1, keepdims=False),)

    *_, rows, width = on.shape_of(a)
    return on.in_blocks(block, 2 * rows // width + 1, [a], [b, *weights])


def _column(on: Framework, a: Any, b: Any, c: int) -> Any:
    return a[..., c : c + 1] - on.transpose(b[..., c : c + 1])


def sq_dist(on: Framework, a: Any, b: Any, *weights: Any) -> Any:
    """Return Σ_c ((a_c − b_c)·w_c)² for all pairs, by exact differences, a column at a time."""
    columns = range(a.shape[-1])

    def gap(c: int, a: Any, b: Any, *weights: Any) -> Any:
        return _column(on, a, b, c) * weights[0][c] if weights else _column(on, a, b, c)

    def forward(*args: Any) -> Any:
        return reduce(operator.add, (on.square(gap(c, *args)) for c in columns))

    if on.name == "JAX":
        return on.checkpoint(forward, a, b, *weights)

    def pull(args: Sequence[Any], cotangent: Any, wanted: Sequence[bool]) -> list[Any]:
        def gradients(cotangent: Any, a: Any, b: Any, *weights: Any) -> tuple[Any, ...]:
            sums: list[list[Any]] = [[], [], []]
            for c in columns:
                difference = _column(on, a, b, c)
                share = cotangent * difference
                if wanted[0]:
                    sums[0].append(on.sum(share, -1, keepdims=False))
                if wanted[1]:
                    sums[1].append(-on.sum(share, -2, keepdims=False))
                if weights and wanted[2]:
                    sums[2].append(
                        on.sum(share * (difference * weights[0][c]), (-2, -1), keepdims=False)
                    )
            found = [2 * on.stack(parts, -1) if parts else None for parts in sums]
            for w in weights:
                found[:2] = [None if g is None else g * w * w for g in found[:2]]
            return tuple(g for g in found if g is not None)

        return placed(on.checkpoint(gradients, cotangent, *args), wanted)

    def push(args: Sequence[Any], tangents: Sequence[Any]) -> Any:
        moved = [0 * arg if t is None else t for arg, t in zip(args, tangents, strict=True)]

        def term(c: int) -> Any:
            speed = gap(c, moved[0], moved[1], *args[2:])
            return gap(c, *args) * (speed + gap(c, *args[:2], moved[2]) if weights else speed)

        return 2 * reduce(operator.add, map(term, columns))

    return on.custom_derivative(Rule(forward, pull, push), a, b, *weights)
