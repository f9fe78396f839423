"""Carrying out the steps of core/internal/lower's plans on users' arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mercer._backends import NUMPY, Framework, framework_of
from mercer._integers import InexactError
from mercer._kernels import memo
from mercer._kernels.calls import answer, custom_kernel, name_of, rows_of
from mercer._kernels.inputs import (
    as_points,
    batch_of,
    centred,
    check_labels,
    differ,
    is_open,
    paired_rows,
    together,
)
from mercer._kernels.lowering import (
    GIVEN,
    NOTHING,
    PROBE,
    Observation,
    Request,
    Step,
    Tree,
    V,
    X,
    Y,
)
from mercer._kernels.stack import joined
from mercer._typing import ArrayLike, Tensor
from mercer.matrix import (
    AbstractMatrix,
    Constant,
    Dense,
    Diagonal,
    LowRank,
    Woodbury,
    Zero,
    dense,
    matmul,
)

if TYPE_CHECKING:
    from mercer._kernels.expression import Expression
    from mercer._kernels.kernel import Kernel

# A tensor for each step of a plan, or None where there is none.
Registers = list[Any]

# Structured matrices need their sizes, which a graph may leave open.
_WITHOUT_STRUCTURE = {"matrix": "dense", "matvec": "dense matvec"}


class Run:
    """One evaluation of an expression."""

    def __init__(
        self,
        expression: Expression,
        job: str,
        x: ArrayLike,
        y: ArrayLike | None,
        v: ArrayLike | None = None,
        gradient: int = NOTHING,
    ) -> None:
        self.tree: Tree = expression._tree
        same = y is None or y is x
        named: dict[str, Any] = {"x": x} if same else {"x": x, "y": y}
        if v is not None:
            named["v"] = v
        if type(x) is np.ndarray and (same or type(y) is np.ndarray) and v is None:
            framework: Framework = NUMPY
        else:
            check_labels(expression, job, named)
            named = {name: joined(value, name) for name, value in named.items()}
            # Inputs stay with their framework for as long as users' functions may see them.
            framework = framework_of(*named.values())
        self.framework = framework
        try:
            arrays, self.dtype = framework.convert(named, self.tree.tensors)
        except InexactError:
            if not getattr(expression, "stationary", False):
                raise
            arrays, self.dtype = framework.convert(centred(named), self.tree.tensors)
        self.ranks: dict[str, int] = {}
        for name, array in zip(named, arrays, strict=True):
            self.ranks[name], named[name] = len(array.shape), as_points(framework, array, name)
        self.batch = batch_of(named)
        rows: Tensor = named["x"]
        columns: Tensor = named.get("y", rows)
        vectors: Tensor | None = named.get("v")
        if job == "elwise":
            paired_rows(rows, columns)
        elif vectors is not None and differ(count := vectors.shape[-2], columns.shape[-2]):
            raise ValueError(
                f"v must have a row for each of the {columns.shape[-2]} points of y, got {count}"
            )
        self.given: Registers = [rows, columns, vectors]
        self.open = framework.leaves_sizes_open and any(map(is_open, named.values()))
        if self.open:
            job = _WITHOUT_STRUCTURE.get(job, job)
        self.half = None if framework is NUMPY or rows.dtype == self.dtype else self.dtype
        self.rank = max(self.ranks["x"], self.ranks.get("y", 0))
        # A compiler's symbolic widths become plain numbers.
        widths = int(rows.shape[-1]), int(columns.shape[-1])
        width_of_v = 0 if vectors is None else int(vectors.shape[-1])
        self.request = Request(job, *widths, same, width_of_v, gradient)

    def apart(self) -> Run:
        """Take x and y as different observations even where they agree: no noise joins them."""
        self.request = self.request._replace(same=False, apart=True)
        return self

    def registers(self, given: Registers, last: bool = True) -> Registers:
        """Carry out the plan. Unless `last` is set, leave out the step of a dense result."""
        return memo.using(memo.current(), self._registers, given, last)

    def _registers(self, given: Registers, last: bool) -> Registers:
        observed: tuple[Observation, ...] = ()
        while True:
            self.plan = plan = self.tree.plan(self.request, observed)
            registers: Registers = [*given, None]
            left_out = None if last else plan.result["array"]
            for step in plan.steps:
                if step.expect is not None:
                    if [registers[k].shape[-1] for k in step.inputs] != step.expect:
                        break
                    registers.append(None)
                else:
                    wanted = len(registers) != left_out
                    registers.append(self._step(step, registers) if wanted else None)
            else:
                return registers
            observed += tuple(
                Observation(call["key"], int(result.shape[-1]), name_of(self.tree.target(call)))
                for step, result in zip(plan.steps, registers[GIVEN:], strict=False)
                if (call := step.call) and call["method"] == "points"
            )

    def _step(self, step: Step, registers: Registers) -> Tensor:
        if PROBE in step.inputs and registers[PROBE] is None:
            batch = self.batch if self.plan.result["constant"] else ()
            registers[PROBE] = self.framework.like(np.zeros((*batch, 1, 1)), "x", registers[X])
        arrays = [registers[k] for k in step.inputs]
        if step.call:
            if len(arrays) > 1 and framework_of(arrays[0]) is not framework_of(arrays[1]):
                arrays = together(arrays)[1]
            return answer(self.tree.target(step.call), step.call, arrays, self.rank, self.half)
        framework, params = self.framework, self.tree.parameters(step)
        if self.plan.calls or (params.live and framework_of(*params.tensors) is not framework):
            framework, arrays = together(arrays, params.tensors)
        output = framework.evaluate(step.program, params, arrays)
        if step.complaint:
            step.complain(framework.visible(output))
        return output

    def finished(self, array: Tensor) -> Tensor:
        """Return a result in the precision of the inputs."""
        framework = framework_of(array)
        if framework is self.framework:
            return framework.cast(array, self.dtype)
        return framework.cast(array, framework.floats[self.dtype.itemsize])  # type: ignore[attr-defined]

    def column(self) -> Tensor:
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

    def matrix(self) -> AbstractMatrix:
        """Return the result of a "matrix" job."""
        registers = self.registers(self.given)
        if place := self.plan.result["array"]:
            return Dense(self.finished(registers[place]))
        return self._structured(registers)

    def product(self) -> Tensor:
        """Return the result of a "matvec" job, in the rank of v."""
        registers = self.registers(self.given)
        if place := self.plan.result["array"]:
            product = registers[place]
        else:
            product = dense(matmul(self._structured(registers), registers[V]))
        return self.finished(product if self.ranks["v"] > 1 else product[..., 0])

    def _structured(self, registers: Registers) -> AbstractMatrix:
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
        if "left" not in parts:
            return Diagonal(parts["diagonal"][..., 0])
        low_rank = LowRank(
            parts["left"],
            None if places["right"] == places["left"] else parts["right"],
            Diagonal(parts["weights"][0]) if "weights" in parts else None,
        )
        if "diagonal" not in parts:
            return low_rank
        return Woodbury(Diagonal(parts["diagonal"][..., 0]), low_rank)

    def custom(self, k: Kernel, method: str) -> Tensor | AbstractMatrix:
        """Return the result of a user's kernel as it comes, with its structure."""
        x, y = self.given[X], self.given[Y]
        if self.half is not None:
            x, y = self.finished(x), self.finished(y)
        return custom_kernel(k, method, x, x if self.request.same else y, self.rank)
