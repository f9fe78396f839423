"""Answering the steps that core/internal/lower asks for, on users' arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mercer import matrix
from mercer._backends import NUMPY, framework_of, framework_of_type
from mercer._kernels import calls, inputs, memo
from mercer._kernels.lowering import PROBE, Round, Step, V, X, Y
from mercer._typing import DType, Shape, Tensor

if TYPE_CHECKING:
    from mercer._kernels.expression import Expression
    from mercer._kernels.kernel import Kernel

# Structured matrices need their sizes, which a graph may leave open.
_WITHOUT_STRUCTURE = {"matrix": "dense", "matvec": "dense matvec"}


class Run:
    """One evaluation of an expression. `options` are further fields of Go's request."""

    dtype: DType
    shapes: Sequence[Shape]
    # The inputs' dtype, if it is a half precision.
    half: DType | None = None
    batch: tuple[int, ...] = ()
    is_open = False

    def __init__(
        self, expression: Expression, job: str, x: Any, y: Any, v: Any = None, **options: object
    ) -> None:
        self.tree = tree = expression._cached_tree or expression._tree
        self.job, self.same = job, y is None or y is x
        self.framework = framework_of_type(x.__class__)
        arrays = (x, x if y is None else y) if v is None else (x, x if y is None else y, v)
        layout = self.framework.layout(arrays)
        if layout and not options and (request := inputs.request_for(job, self.same, layout)):
            self.request, self.dtype, self.shapes = request, x.dtype, layout.shapes
            shape = layout.shapes[0]
            self.batch, self.rank, self.count = shape[:-2], len(shape), shape[-2]
            # The first registers. Without a v or a probe, nothing reads theirs.
            self.given: list[Tensor] = [x, arrays[1], arrays[-1], x]
        else:
            self._convert(expression, x, y, v, options)
        # Inputs stay with their framework until they meet a tensor of another.
        self.is_mixed = tree.framework is not NUMPY and tree.framework is not self.framework

    def _convert(
        self, expression: Expression, x: Any, y: Any, v: Any, options: dict[str, object]
    ) -> None:
        """Take inputs that need converting, reshaping, broadcasting or refusing."""
        job, framework = self.job, self.framework
        names, arrays = ("x", [x]) if self.same else ("xy", [x, y])
        if v is not None:
            names, arrays = names + "v", [*arrays, v]
        if framework.needs_no_conversion(arrays):
            self.dtype = x.dtype
        else:
            named = dict(zip(names, arrays, strict=True))
            framework, arrays, self.dtype = inputs.converted(expression, job, named)
            self.half = None if framework is NUMPY or arrays[0].dtype == self.dtype else self.dtype
        self.framework = framework

        self.shapes = shapes = [array.shape for array in arrays]
        for shape in shapes:
            if len(shape) != 2 or not shape[1]:
                arrays = [
                    inputs.as_points(framework, *each) for each in zip(arrays, names, strict=True)
                ]
                self.batch, shapes = (
                    inputs.batch_of(names, arrays),
                    [array.shape for array in arrays],
                )
                break
        last = 0 if self.same else 1
        xs, ys = shapes[0], shapes[last]
        self.rank = max(len(self.shapes[0]), len(self.shapes[last]))
        self.given = [arrays[0], arrays[last], arrays[-1], arrays[0]]
        if job == "elwise":
            self.count = inputs.paired_rows(xs, ys)
        elif v is not None and inputs.differ(count := shapes[-1][-2], ys[-2]):
            raise ValueError(f"v must have a row for each of the {ys[-2]} points of y, got {count}")
        if framework.leaves_sizes_open and any(map(inputs.is_open, arrays)):
            self.is_open, job = True, _WITHOUT_STRUCTURE.get(job, job)
        # A compiler's symbolic widths become plain numbers.
        width_of_v = 0 if v is None else int(shapes[-1][-1])
        self.request = job, int(xs[-1]), int(ys[-1]), self.same, width_of_v, *options.items()

    def result(self) -> Any:
        """Return a matrix with its structure, a column, or the product with v in its rank."""
        first, job = self.tree.first_round(self.request), self.job
        if first.chunk and not self.is_open and self.count > first.chunk:
            parts = [self._chunk(first, k) for k in range(0, self.count, first.chunk)]
            return self.finished(framework_of(*parts).concat(parts, -2))
        last = self.answer_rounds(first, registers := self.given.copy())
        if last.has_output:
            array = self.answer(last.output, registers)
        elif job == "matvec":
            array = matrix.dense(
                matrix.matmul(self._structured(last.structure, registers), registers[V])
            )
        else:
            return self._structured(last.structure, registers)
        if job == "matvec" and len(self.shapes[-1]) < 2:
            array = array[..., 0]
        if self.is_mixed or array.dtype is not self.dtype:
            array = self.finished(array)
        return matrix.Dense(array) if job == "matrix" else array

    def _chunk(self, first: Round, start: int) -> Tensor:
        registers = [calls.rows_of(a, start, first.chunk) for a in self.given[:V]] + self.given[V:]
        return self.answer(self.answer_rounds(first, registers).output, registers)

    def answer_rounds(self, now: Round, registers: list[Tensor]) -> Round:
        """Append the result of every step to `registers`, and return the last round."""
        self.table = memo.current()
        while True:
            for step in now.steps:
                if PROBE in step.inputs:
                    shape = (*(self.batch if "constant" in now.structure else ()), 1, 1)
                    registers[PROBE] = self.framework.like(np.zeros(shape), "x", registers[X])
                registers.append(self.answer(step, registers))
            if not now.report:
                return now
            widths = tuple([int(registers[k].shape[-1]) for k in now.report])
            if (following := now.next.get(widths)) is None:
                first = len(registers) - len(now.steps)
                made = filter(None, (now.steps[k - first].call for k in now.report))
                following = now.ask_next(widths, [calls.name_of(self.tree.target(c)) for c in made])
            now = following

    def answer(self, step: Step, registers: list[Tensor]) -> Tensor:
        """Return the result of one step."""
        if step.call and step.maps_points and self.half is None and memo.in_progress() is None:
            x, target = registers[step.inputs[0]], self.tree.target(step.call)
            output = calls.map_points(target, self.rank, x)
            if type(output) is not type(x):
                self.is_mixed |= framework_of(output) is not self.framework
            return output
        framework, arrays = self.framework, [*map(registers.__getitem__, step.inputs)]
        if step.call:
            if self.is_mixed and framework_of(arrays[0]) is not framework_of(arrays[-1]):
                arrays = inputs.together(arrays)[1]
            # A user's code may start a trace or stop gradients, so it shares no results.
            target = self.tree.target(step.call)
            table = self.table if isinstance(target, calls.Exact) else None
            output = memo.using(
                table, calls.answer, target, step.call, arrays, self.rank, self.half
            )
            self.is_mixed |= framework_of(output) is not framework
            return output
        params = self.tree.parameters(step)
        if self.is_mixed:
            framework, arrays = inputs.together(arrays, params.tensors)
        if step.complaint and not params.live and (layout := framework.layout(arrays)):
            # A check has no gradient to record.
            step.complain(
                offences := step.program.evaluate(params.packed, arrays, layout.dtypes[0])
            )
            return offences
        output = framework.evaluate(step.program, params, arrays)
        if step.complaint:
            step.complain(framework.visible(output))
        return output

    def finished(self, array: Tensor) -> Tensor:
        """Return a result in the precision of the inputs."""
        if not self.is_mixed or (framework := framework_of(array)) is self.framework:
            return self.framework.cast(array, self.dtype)
        return framework.cast(array, framework.floats[self.dtype.itemsize])  # type: ignore[attr-defined]

    def _structured(self, places: dict[str, int], registers: list[Tensor]) -> matrix.AbstractMatrix:
        framework, arrays = self.framework, [registers[k] for k in (X, *places.values())]
        if self.is_mixed:
            framework, arrays = inputs.together(arrays, self.tree.tensors)
        parts = dict(zip(places, map(self.finished, arrays[1:]), strict=True))
        size = registers[X].shape[-2], registers[Y].shape[-2]
        if not parts:
            x = self.finished(arrays[0])
            return matrix.Zero(x.dtype, *self.batch, *size, like=None if framework is NUMPY else x)
        if "constant" in parts:
            return matrix.Constant(framework.reshape(parts["constant"], self.batch), *size)
        if "left" not in parts:
            return matrix.Diagonal(parts["diagonal"][..., 0])
        low_rank = matrix.LowRank(
            parts["left"],
            None if places["right"] == places["left"] else parts["right"],
            matrix.Diagonal(parts["weights"][0]) if "weights" in parts else None,
        )
        if "diagonal" not in parts:
            return low_rank
        return matrix.Woodbury(matrix.Diagonal(parts["diagonal"][..., 0]), low_rank)

    def custom(self, k: Kernel, method: str) -> Tensor | matrix.AbstractMatrix:
        """Return the result of a user's kernel as it comes, with its structure."""
        x, y = self.given[X], self.given[Y]
        if self.half is not None:
            x, y = self.finished(x), self.finished(y)
        return calls.custom_kernel(k, method, x, x if self.same else y, self.rank)
