"""Data in Dask arrays: sums over their blocks, and lazy predictions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mercer._arrays import as_vector
from mercer._kernels.lazy import as_lazy, shared
from mercer._typing import Array
from mercer.gp._data import as_points
from mercer.gp._job import Model, frozen
from mercer.gp._session import Arrays

# Go chooses inducing points among this many rows for each, and no fewer than the least.
_ROWS_PER_POINT, _LEAST_ROWS = 10, 2000
# How many partial sums one task adds.
_FAN_IN = 8


def in_rows(x: Any, name: str) -> Any:
    """Return a Dask matrix whose blocks are whole rows, of known number."""
    x = as_lazy(x, name)
    if x.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (n,) or (n, d), got {x.shape}")
    return x[:, None] if x.ndim == 1 else x.rechunk({1: -1})


class Blocks:
    """Observations that stay where Dask keeps them. Only sums and a sample travel."""

    def __init__(self, model: Model, x: Any, y: Any) -> None:
        import dask

        x, y = in_rows(x, "x"), in_rows(y, "y")
        self._count = n = x.shape[0]
        if y.shape != (n, 1) or n == 0:
            raise ValueError(
                f"y must have one value for each row of x, got shapes {y.shape} and {x.shape}"
            )
        noise = model.arrays.get("noise")
        if noise is not None and len(noise) != n:
            raise ValueError(
                f"noise must be one value, or one for each of the {n} points, got {len(noise)}"
            )
        self._model = Model(model.kernel, model.mean, model.noise, {})
        self._blocks = []
        starts = np.cumsum([0, *x.chunks[0]]).tolist()
        parts = [a.to_delayed().ravel() for a in (x, y.rechunk((x.chunks[0], 1)))]
        for first, last, *block in zip(starts, starts[1:], *parts, strict=False):
            if first < last:
                own = {} if noise is None else {"noise": noise[first:last]}
                self._blocks.append(dask.delayed(_gather)(first, *block, own))

    def sample(self, inducing: int) -> Arrays:
        """Return a random sample of the rows, after checking them all."""
        import dask

        share = max(_ROWS_PER_POINT * inducing, _LEAST_ROWS) / self._count
        pick = dask.delayed(_sample)
        samples = dask.compute(*(pick(self._model, block, share) for block in self._blocks))
        return {name: np.concatenate([s[name] for s in samples]) for name in samples[0]}

    def sum(self, model: Model, arrays: Arrays) -> Array:
        """Answer Go's question for a sum over all the data."""
        import dask

        common = dask.delayed((model, arrays), traverse=False)
        sums = [dask.delayed(_sum)(common, block) for block in self._blocks]
        while len(sums) > 1:
            sums = [dask.delayed(sum)(sums[k : k + _FAN_IN]) for k in range(0, len(sums), _FAN_IN)]
        return as_vector(sums[0].compute(), "the sum")


def _gather(first: int, x: Any, y: Any, noise: Arrays) -> tuple[int, Arrays]:
    return first, {"x": as_points(x, "x"), "y": as_vector(y, "y"), **noise}


def _sample(model: Model, block: tuple[int, Arrays], share: float) -> Arrays:
    first, data = block
    try:
        model.run("check", frozen(data))
    except ValueError as error:
        raise ValueError(f"{error} of the block that starts at row {first}") from None
    n = len(data["y"])
    rows = np.random.default_rng(first).choice(n, min(n, math.ceil(share * n)), replace=False)
    return {name: data[name][np.sort(rows)] for name in ("x", "y")}


def _sum(common: tuple[Model, Arrays], block: tuple[int, Arrays]) -> Array:
    model, arrays = common
    return model.run("sum", frozen(arrays | block[1]))[1]["sum"]


def predict_lazily(predict: Callable[[Array], object], count: int, x: Any) -> Any:
    """Return the `count` results of `predict` at each point, as the columns of a Dask array."""
    x = in_rows(x, "x")
    layout = {"chunks": (x.chunks[0], (count,)), "meta": np.empty((0, count))}
    return x.map_blocks(_predict, shared(predict), **layout)


def _predict(x: Array, predict: Callable[[Array], object]) -> Array:
    return np.array(predict(x), ndmin=2).T
