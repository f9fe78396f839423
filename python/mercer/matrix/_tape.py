"""Tapes: the array operations that Go records for one operation on structured matrices."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.linalg import LinAlgError

from mercer._arrays import FLOAT64
from mercer._runtime import extension
from mercer._runtime.program import empty
from mercer._typing import Array, Shape, Tensor

T = TypeVar("T")

# An Instruction of core/internal/structure, as JSON.
Instruction = dict[str, Any]

# Widths of a factor that say it is not there, or that it is a diagonal held as a vector.
NO_FACTOR, AS_VECTOR = -1, -2

# The fields of core/internal/structure's Form. Plain tuples are quicker to make.
Form = tuple[str, int, int, int, int, int]
_FIELDS = ("kind", "rows", "cols", "left", "middle", "right")

_FIRST_RANK = {"zero": 0, "constant": 0, "diagonal": 1, "woodbury": 1, "indices": 1}


def ranks_of(form: Form) -> list[int]:
    """Return how many dimensions of each of a matrix's arrays are not batch."""
    kind, _, _, *widths = form
    first = [] if kind == "low-rank" else [_FIRST_RANK.get(kind, 2)]
    return first + [1 if width == AS_VECTOR else 2 for width in widths if width != NO_FACTOR]


class RetryError(Exception):
    """A step failed, but the next attempt may succeed."""


def _layout(step: Instruction, kept: bool) -> tuple[Shape, Literal["C", "F"]]:
    """Return the shape and order of a step's result. A factor is best read by columns."""
    shape = step["rows"], step["cols"]
    rank = {"to_number": 0, "to_vector": 1}.get(step["op"], 2)
    return shape[:rank], "F" if kept and shape[0] > shape[1] else "C"


class Tape:
    """The steps of one operation."""

    def __init__(self, request: Mapping[str, object], is_abstract: bool) -> None:
        encoded = extension.ask("matrix.record", request)
        ranks: list[int] = encoded["ranks"]
        self.steps: list[Instruction] = encoded["steps"]
        self.result: Form = tuple(encoded["result"][field] for field in _FIELDS)
        self.count: int = encoded["count"]
        # The form of a factor that is worth keeping, whose arrays follow the outputs.
        self.factor = encoded["factor"] and tuple(encoded["factor"].items())
        self.has_vjp: bool = encoded["hasVJP"]
        self.jitter: float = encoded["jitter"]
        self.native: bool = encoded["native"]
        self.is_dense: bool = encoded["dense"]
        self.is_abstract = is_abstract
        self.factorises = any(s["op"].startswith(("cholesky", "solve")) for s in self.steps)
        # The inputs' numbers of dimensions if none is a batch, and the running sums of those.
        self.ranks, self.totals = ranks, [*accumulate(ranks, initial=0)]
        # A framework's compiled form of `play`, if it has one.
        self.compiled: Any = None
        self.request = extension.prepare("matrix.run", request)
        self._outputs: list[int] = encoded["outputs"]
        self._retry: list[str] = encoded["retry"]
        self._bound: dict[Any, list[Any]] = {}
        # Go makes each output once, unless it is an input: these are its position and layout.
        self.made = {
            k: _layout(self.steps[value - len(ranks)], k >= self.count)
            for k, value in enumerate(self._outputs)
            if value >= len(ranks) and value not in self._outputs[:k]
        }
        # Where each output is, among the inputs and then those that Go makes.
        values = [*range(len(ranks)), *(self._outputs[k] for k in self.made)]
        self._places = [*map(values.index, self._outputs)]

    def _failure(self, fault: str) -> Exception:
        return (RetryError if fault in self._retry else LinAlgError)(f"the matrix {fault}")

    def is_batch(self, inputs: Sequence[Tensor]) -> bool:
        return sum([array.ndim for array in inputs]) != self.totals[-1]

    def outputs(self, inputs: Sequence[T], made: Sequence[T]) -> list[T]:
        """Return what `play` would, given the arrays that Go has made."""
        both = [*inputs, *made]
        return [both[place] for place in self._places]

    def run(self, inputs: Sequence[Array]) -> list[Array] | None:
        """Return what `play` would, computed by Go. A batch, which Go cannot run, gives None."""
        if self.is_batch(inputs):
            return None
        dtype = inputs[0].dtype
        doubles = inputs if dtype is FLOAT64 else [array.astype(FLOAT64) for array in inputs]
        made = [
            empty(shape, FLOAT64) if self.is_dense else np.empty(shape, FLOAT64, order)
            for shape, order in self.made.values()
        ]
        if fault := extension.go.send(self.request, *doubles, *made):
            if fault == "layout":
                return self.run([array.copy() for array in inputs])
            raise self._failure(fault)
        return self.outputs(inputs, made if dtype is FLOAT64 else [a.astype(dtype) for a in made])

    def play(
        self, bind: Callable[[Instruction], Callable[..., Tensor]], inputs: Sequence[Tensor]
    ) -> list[Tensor]:
        """Return the outputs and the factor's arrays. `bind` gives each step's function."""
        steps = self._bound.get(bind)
        if steps is None:
            # A step with no operands gets the first input, for its dtype and device.
            steps = self._bound[bind] = [
                (bind(step), *[*(step["args"] or [0]), None][:2], step["dead"])
                for step in self.steps
            ]
        values: list[Any] = list(inputs)
        append = values.append
        try:
            for function, a, b, dead in steps:
                append(function(values[a]) if b is None else function(values[a], values[b]))
                for number in dead:
                    values[number] = None
        except LinAlgError:
            raise self._failure(self.steps[len(values) - len(inputs)]["fault"]) from None
        return [values[number] for number in self._outputs]


@lru_cache(maxsize=1024)
def record_tape(
    operation: str,
    forms: tuple[Form, ...],
    number: float,
    single: bool,
    is_abstract: bool,
    wanted: tuple[bool, ...] | None,
    attempt: int = 0,
    jitter: tuple[float, float] = (0.0, 0.0),
    factor: Any = None,
) -> Tape:
    """Ask Go for a tape. The arguments are those of core/internal/structure's Request."""
    if any(size is None for form in forms for size in form):
        raise ValueError(
            f"{operation} needs matrices of known sizes, got {[form[1:3] for form in forms]}: "
            "B.dense(matrix) gives the tensor of a dense one"
        )
    request = {
        "operation": operation,
        "operands": [dict(zip(_FIELDS, form, strict=True)) for form in forms],
        "number": number,
        "single": single,
        "abstract": is_abstract,
        "wanted": wanted,
        "attempt": attempt,
        "epsilon": jitter[0],
        "growth": jitter[1],
        "factor": factor and dict(factor),
    }
    return Tape(request, is_abstract)
