"""Drawing a posterior."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mercer._arrays import as_count
from mercer._typing import Array, ArrayLike
from mercer.gp._data import as_points
from mercer.gp._likelihoods import Bernoulli, Poisson, StudentT
from mercer.gp._predictive import is_flag
from mercer.gp._session import Arrays

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from mercer.gp._posterior import Posterior

# More points than this hide the curve, and take long to draw.
MOST_POINTS = 2000
_GRID, _MARGIN = 800, 0.1


def thin(*arrays: Array) -> list[Array]:
    """Return copies of the same few rows of each array."""
    n = len(arrays[0])
    rows = np.random.default_rng(0).choice(n, min(n, MOST_POINTS), replace=False)
    return [array[rows] for array in arrays]


def rates(y: Array, of_model: Arrays) -> Array:
    """Return y for an exposure of 1, if the model has an exposure for each point."""
    return y / of_model["exposure"] if len(of_model.get("exposure", ())) > 1 else y


def draw(
    posterior: Posterior,
    data: list[Array] | None,
    x: ArrayLike | None,
    column: int,
    noise: ArrayLike,
    output: int,
    ax: Axes | None,
) -> Axes:
    """Draw what `Posterior.plot` describes."""
    import matplotlib.pyplot as plt

    points = posterior.points
    if as_count(column, "column", 0) >= (width := points.shape[1]):
        raise ValueError(f"column must be less than {width}, got {column}")
    if x is None:
        x = _line_through(points if data is None else data[0], column)
    scales = posterior.prior.scales
    if as_count(output, "output", 0) >= (count := 1 if scales is None else len(scales)):
        raise ValueError(f"output must be less than {count}, got {output}")
    curves = _curves(posterior, x, noise)
    along = as_points(x, "x")[:, column]
    order = np.argsort(along)
    along = along[order]
    mean, lower, upper = (values.reshape(-1, count)[order, output] for values in curves)

    ax = plt.gca() if ax is None else ax
    (curve,) = ax.plot(along, mean, linewidth=1.2, label="mean")
    band = {"color": curve.get_color(), "alpha": 0.25, "linewidth": 0, "label": "95% band"}
    ax.fill_between(along, lower, upper, **band)
    if data is not None:
        size, y = 16 if len(data[1]) <= 100 else 3, data[1].reshape(-1, count)[:, output]
        ax.scatter(data[0][:, column], y, size, "0.2", linewidths=0, zorder=3, label="data")
    label = (posterior.columns or ["x" if width == 1 else f"x[{column}]"] * width)[column]
    held = width > 1 and np.ptp(np.delete(as_points(x, "x"), column, 1), axis=0).max() == 0
    ax.set_xlabel(label + " (other columns held fixed)" * bool(held), parse_math=False)
    ax.legend()
    return ax


def _curves(posterior: Posterior, x: ArrayLike, noise: ArrayLike) -> tuple[Array, Array, Array]:
    """Return the mean of y, and the interval of a new observation or of E[y | f]."""
    likelihood, job = posterior.prior.likelihood, "interval"
    exposure = 1.0 if isinstance(likelihood, Poisson) and np.ndim(likelihood.exposure) else None
    if is_flag(noise, False):
        job, noise = "mean_interval", isinstance(likelihood, Bernoulli | Poisson | StudentT)
    mean, _ = posterior._ask("moments", x, noise, exposure)
    return mean, *posterior._ask(job, x, noise, exposure, level=0.95)


def _line_through(points: Array, column: int) -> Array:
    low, high = points[:, column].min(), points[:, column].max()
    margin = _MARGIN * (high - low) or 1.0
    line = np.tile(np.median(points, axis=0), (_GRID, 1))
    line[:, column] = np.linspace(low - margin, high + margin, _GRID)
    return line
