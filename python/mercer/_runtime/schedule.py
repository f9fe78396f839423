"""The schedules that core/internal/schedule writes for replay."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cache
from typing import Any, NotRequired, TypedDict

import numpy as np

from mercer._runtime import extension
from mercer._runtime.program import Program
from mercer._typing import Array, Tensor


class Assignment(TypedDict):
    """One node to compute. Numbers are positions among the nodes."""

    node: int
    # The values that no later step reads.
    frees: list[int]
    # For an "apply": the steps that give a block of its matrix, and the values that they read.
    block: NotRequired[list[Assignment]]
    reads: NotRequired[list[int]]


class Schedule:
    """The steps that replay a program whose parameters at `tensors` are tensors."""

    def __init__(self, encoded: dict[str, Any], tensors: tuple[int, ...], single: bool) -> None:
        self.program, self.tensors, self.single = Program(encoded["program"]), tensors, single
        self.nodes, self.output = self.program.nodes, self.program.outputs[0]
        self.steps: list[Assignment] = encoded["steps"]
        first_array = len(self.program.params)
        self.inputs = [*tensors, *range(first_array, first_array + len(self.program.arrays))]
        # The nodes that depend on no tensor, and the program by which Go computes them.
        self.host_nodes: list[int] = encoded["numbers"]
        self._host = Program(encoded["host"]) if encoded["host"] else None
        # JAX keeps its compiled replay here, so that it goes when the program does.
        self.compiled: Callable[..., Tensor] | None = None

    def numbers(self, packed: Array) -> list[float | Array]:
        """Check the plain parameters, and return the values of `host_nodes`."""
        if self._host is None:
            return []
        values = self._host.evaluate(packed, ())
        if self.single:
            with np.errstate(over="ignore"):
                values = values.astype(np.float32)
        found, first = [], 0
        for k in self.host_nodes:
            part = values[first : (first := first + self.nodes[k]["width"])]
            found.append(part.item() if len(part) == 1 else part)
        return found


def schedule_of(program: Program, tensors: tuple[int, ...], single: bool) -> Schedule:
    """Return the schedule of a program, which keeps it."""
    if (key := (Schedule, tensors, single)) not in program.derived:
        body = {"program": program.encoded, "tensors": tensors, "single": single}
        program.derived[key] = Schedule(extension.ask("schedule.program", body), tensors, single)
    return program.derived[key]


@cache
def function_schedule(function: str, arity: int, single: bool) -> Schedule:
    """Return the schedule of the function of a "call" node, which is given as JSON."""
    body = {"function": json.loads(function), "arity": arity, "single": single}
    return Schedule(extension.ask("schedule.function", body), (), single)
