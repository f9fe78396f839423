"""Drawing a kernel."""

from __future__ import annotations

import warnings
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from mercer._arrays import as_count, as_vector
from mercer._typing import Array, Seed
from mercer.matrix import AbstractMatrix, JitterWarning, cholesky, dense

_GRID, _MOST_TITLE = 301, 90


def draw(k: Any, x: Any, at: Any, column: int, draws: int, seed: Seed, axes: Any) -> Any:
    """Draw what `Kernel.plot` describes."""
    column, draws = as_count(column, "column", 0), as_count(draws, "draws", 0)
    if at is None:
        widths = [len(p.values) for p in k.params if p.name in ("stretch", "shift", "period")]
        at = np.full(max([column + 1, *widths]), 0.0 if k.stationary else 1.0)
    if column >= len(at := as_vector(at, "at")):
        raise ValueError(f"column must be less than the {len(at)} entries of at, got {column}")
    if x is None:
        x = at[column] + _reach(k, at, column) * np.linspace(-1, 1, _GRID)
    x = np.sort(as_vector(x, "x"))
    points = _line(at, column, x)
    profile = dense(k(points, at[None]))[:, 0]
    curves = _draws(k(points), draws, seed) if draws else None

    if axes is None:
        count = 2 if draws else 1
        figure, axes = plt.subplots(1, count, figsize=(4.5 * count, 3), layout="constrained")
        title = k.display(_rounded)
        figure.suptitle(title[:_MOST_TITLE] + "…" * (len(title) > _MOST_TITLE), parse_math=False)
    panels = np.ravel(axes)
    if draws and len(panels) < 2:
        raise ValueError(f"axes must be a pair unless draws is 0, got {len(panels)}")
    label, partner = ("x", f"{at[0]:.4g}") if len(at) == 1 else (f"x[{column}]", "at")
    panels[0].plot(x, profile)
    panels[0].set(xlabel=label, ylabel=f"k(x, {partner})")
    if draws:
        panels[1].plot(x, curves, linewidth=1)
        panels[1].set(xlabel=label, ylabel="draws from the prior")
    return axes


def _draws(matrix: AbstractMatrix, count: int, seed: Seed) -> Array:
    """Return draws from N(0, matrix), as columns."""
    # A smooth kernel on a fine grid is singular to rounding, and its jitter cannot be seen.
    with warnings.catch_warnings(action="ignore", category=JitterWarning):
        root = cholesky(matrix)
    return np.asarray(root @ np.random.default_rng(seed).standard_normal((root.shape[1], count)))


def _line(at: Array, column: int, x: Array) -> Array:
    points = np.tile(at, (len(x), 1))
    points[:, column] = x
    return points


def _reach(k: Any, at: Array, column: int) -> float:
    """Return a few times the distance at which a stationary kernel has lost half its height."""
    if k.stationary:
        distances = np.geomspace(1e-5, 1e9, 281)
        heights = dense(k(_line(at, column, at[column] + distances), at[None]))[:, 0]
        if (low := heights < heights[0] / 2).any():
            return 6 * distances[low][0]
    return 5.0


def _rounded(value: Any) -> str:
    text = ", ".join(f"{entry:.4g}" for entry in np.ravel(value))
    return f"[{text}]" if np.ndim(value) else text
