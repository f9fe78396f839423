"""Running the plans of kernels and means on users' arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mercer._backends import NUMPY, framework_of
from mercer._kernels import known
from mercer._kernels.calls import answer, custom_kernel, name_of, rows_of
from mercer._kernels.inputs import (
    as_points,
    batch_of,
    check_labels,
    differ,
    is_open,
    paired_rows,
    together,
)
from mercer._kernels.plans import NOTHING, PROBE, Request, Step, Tree, V, X, Y
from mercer._kernels.stack import joined
from mercer.matrix import Constant, Dense, Diagonal, LowRank, Woodbury, Zero, dense, matmul

# Structured matrices need their sizes, which a graph may leave open.
_WITHOUT_STRUCTURE = {"matrix": "dense", "matvec": "dense matvec"}


class Run:
    """One evaluation of an expression."""

    def __init__(
        self, expression: Any, job: str, x: Any, y: Any, v: Any = None, gradient: int = NOTHING
    ) -> None:
        self.tree: Tree = expression._tree
        same = y is None or y is x
        named = {"x": x} if same else {"x": x, "y": y}
        if v is not None:
            named["v"] = v
        check_labels(expression, job, named)
        for name, value in named.items():
            named[name] = joined(value, name)
        # Inputs stay with their framework for as long as users' functions may see them.
        self.framework = framework = framework_of(*named.values())
        arrays, self.dtype = framework.convert(named, self.tree.tensors)
        self.ranks = {name: len(a.shape) for name, a in zip(named, arrays, strict=True)}
        for name, array in zip(self.ranks, arrays, strict=True):
            named[name] = as_points(framework, array, name)
        self.batch = batch_of(named)
        x = named["x"]
        y, v = named.get("y", x), named.get("v")
        if job == "elwise":
            paired_rows(x, y)
        elif v is not None and differ(v.shape[-2], y.shape[-2]):
            raise ValueError(
                f"v must have a row for each of the {y.shape[-2]} points of y, got {v.shape[-2]}"
            )
        self.given = [x, y, v]
        self.open = framework.leaves_sizes_open and any(map(is_open, named.values()))
        if self.open:
            job = _WITHOUT_STRUCTURE.get(job, job)
        self.half = None if framework is NUMPY or x.dtype == self.dtype else self.dtype
        self.rank = max(self.ranks["x"], self.ranks.get("y", 0))
        differentiates = framework.differentiates and gradient == NOTHING
        # A compiler's symbolic widths become plain numbers.
        widths = int(x.shape[-1]), int(y.shape[-1])
        columns = 0 if v is None else int(v.shape[-1])
        self.request = Request(job, *widths, same, differentiates, columns, gradient)

    def apart(self) -> Run:
        """Take x and y as different observations even where they agree: no noise joins them."""
        self.request = self.request._replace(same=False, apart=True)
        return self

    def registers(self, given: Sequence[Any], last: bool = True) -> list[Any]:
        """Run the plan, and its last step unless told not to."""
        return known.using(known.current(), self._registers, given, last)

    def _registers(self, given: Sequence[Any], last: bool) -> list[Any]:
        corrected: dict[str, int] = {}
        while True:
            self.plan = plan = self.tree.plan(self.request)
            registers = [*given, None]
            if plan.double:
                registers = [a if a is None else np.asarray(a, np.float64) for a in registers]
                registers[Y] = registers[X if self.request.same else Y]
            # The true widths of functions' results, where the plan guessed wrongly.
            found: dict[str, int] = {}
            for step in plan.steps if last or plan.error else plan.steps[:-1]:
                result = None
                if not found or all(k == PROBE or registers[k] is not None for k in step.inputs):
                    result = self._step(step, registers)
                    if step.call and self._misjudged(step.call, result.shape[-1], corrected):
                        found[step.call["guess"]], result = int(result.shape[-1]), None
                registers.append(result)
            if not found:
                if plan.error:
                    raise ValueError(plan.error)
                return registers
            corrected |= found
            self.tree.correct(found)

    def _target(self, call: dict[str, Any]) -> Any:
        return self.tree.args[call["slot"]["node"]][call["slot"]["arg"]]

    def _misjudged(self, call: dict[str, Any], width: int, corrected: dict[str, int]) -> bool:
        """Return whether a function's result is not as wide as a plan first guessed."""
        if call["method"] != "points" or width == call["width"]:
            return False
        if not call["guess"] or call["guess"] in corrected:
            raise ValueError(
                f"{name_of(self._target(call))} must return {call['width']} "
                f"column{'s' * (call['width'] > 1)}, got {width}"
            )
        return True

    def _step(self, step: Step, registers: list[Any]) -> Any:
        if PROBE in step.inputs and registers[PROBE] is None:
            batch = self.batch if self.plan.result["constant"] else ()
            registers[PROBE] = self.framework.like(np.zeros((*batch, 1, 1)), "x", registers[X])
        arrays = [registers[k] for k in step.inputs]
        if step.call:
            if len(arrays) > 1 and framework_of(arrays[0]) is not framework_of(arrays[1]):
                arrays = together(arrays)[1]
            return answer(self._target(step.call), step.call, arrays, self.rank, self.half)
        framework, params = self.framework, self.tree.parameters(step)
        if self.plan.calls or (params.live and framework_of(*params.tensors) is not framework):
            framework, arrays = together(arrays, params.tensors)
        return framework.evaluate(step.program, params, arrays)

    def finished(self, array: Any) -> Any:
        """Return a result in the precision of the inputs."""
        framework: Any = framework_of(array)
        if framework is self.framework:
            return framework.cast(array, self.dtype)
        return framework.cast(array, framework.floats[self.dtype.itemsize])

    def column(self) -> Any:
        """Return the result of an "elwise" job."""
        x, y, _ = self.given
        chunk = self.tree.plan(self.request).chunk
        if not chunk or self.open or paired_rows(x, y) <= chunk:
            return self.finished(self.registers(self.given)[self.plan.result["array"]])
        parts = []
        for first in range(0, paired_rows(x, y), chunk):
            given = [rows_of(x, first, chunk), rows_of(y, first, chunk), None]
            parts.append(self.registers(given)[self.plan.result["array"]])
        return self.finished(framework_of(*parts).concat(parts, -2))

    def matrix(self) -> Any:
        """Return the result of a "matrix" job."""
        registers = self.registers(self.given)
        if place := self.plan.result["array"]:
            return Dense(self.finished(registers[place]))
        return self._structured(registers)

    def product(self) -> Any:
        """Return the result of a "matvec" job, in the rank of v."""
        registers = self.registers(self.given)
        if place := self.plan.result["array"]:
            product = registers[place]
        else:
            product = dense(matmul(self._structured(registers), registers[V]))
        return self.finished(product if self.ranks["v"] > 1 else product[..., 0])

    def _structured(self, registers: list[Any]) -> Any:
        places = {name: place for name, place in self.plan.result.items() if place}
        framework, (x, *arrays) = together(
            [registers[X], *(registers[place] for place in places.values())], self.tree.tensors
        )
        parts = dict(zip(places, map(self.finished, arrays), strict=True))
        size = x.shape[-2], registers[Y].shape[-2]
        if not parts:
            x = self.finished(x)
            return Zero(x.dtype, *self.batch, *size, like=None if framework is NUMPY else x)
        if "constant" in parts:
            return Constant(framework.reshape(parts["constant"], self.batch), *size)
        diagonal = Diagonal(parts["diagonal"][..., 0]) if "diagonal" in parts else None
        if "left" not in parts:
            return diagonal
        low_rank = LowRank(
            parts["left"],
            None if places["right"] == places["left"] else parts["right"],
            Diagonal(parts["weights"][0]) if "weights" in parts else None,
        )
        return low_rank if diagonal is None else Woodbury(diagonal, low_rank)

    def custom(self, k: Any, method: str) -> Any:
        """Return the result of a user's kernel as it comes, with its structure."""
        x, y = self.given[X], self.given[Y]
        if self.half is not None:
            x, y = self.finished(x), self.finished(y)
        return custom_kernel(k, method, x, x if self.request.same else y, self.rank)
