"""Data and a method, as a job on a GP takes them."""

from __future__ import annotations

import numbers
from typing import Any

from mercer._arrays import as_count, as_vector, is_lazy
from mercer._frames import check_columns, check_row_order, column_names
from mercer._typing import Array, ArrayLike
from mercer.gp._blocks import Blocks
from mercer.gp._data import as_points
from mercer.gp._job import Model
from mercer.gp._plot import thin
from mercer.gp._session import Arrays


class Observations:
    """The observations y at x. Of Dask arrays, it holds a sample and their blocks."""

    def __init__(
        self,
        model: Model,
        x: ArrayLike,
        y: ArrayLike,
        method: str | None,
        inducing: ArrayLike | None,
        neighbors: int | None,
    ) -> None:
        if not isinstance(method, str | None):
            raise TypeError(f"method must be a string, got {type(method).__name__}")
        check_row_order(x, y)
        self._model, self.columns = model, column_names(x)
        implied = "exact" if inducing is None else "inducing"
        # The fields of Go's gp.Options.
        self.options: dict[str, object] = {"Method": method or implied}
        if neighbors is not None:
            count = as_count(neighbors, "neighbors", 1)
            self.options = {"Method": method or "vecchia", "Neighbors": count}
        is_count = isinstance(inducing, numbers.Number)
        self._count = as_count(inducing, "inducing", 1) if is_count else 0

        self._blocks = None
        if not (is_lazy(x) or is_lazy(y)):
            self._arrays = {"x": as_points(x, "x"), "y": as_vector(y, "y")}
        elif inducing is None:
            raise TypeError(
                "Dask arrays need inducing points (inducing=500, say): "
                "for other methods, call .compute() on x and y first"
            )
        else:
            self._blocks = Blocks(model, x, y)
            self._arrays = self._blocks.sample(self._count)

        if inducing is not None and not is_count:
            check_columns(inducing, "inducing", self.columns)
            self._arrays["inducing"] = as_points(inducing, "inducing")

    def run(self, job: str, progress: str | None = None) -> tuple[Any, Arrays]:
        """Run a job of core/bridge/gp.go. `progress` names the value that a progress bar shows."""
        request = {"options": self.options, "count": self._count, "blocks": self._blocks}
        return self._model.run(job, self._arrays, progress=progress, **request)

    def to_plot(self) -> list[Array]:
        """Return a few of the rows."""
        return thin(self._arrays["x"], self._arrays["y"])
