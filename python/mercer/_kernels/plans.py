"""The plans that Go compiles for an expression, and the caches that keep them."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

import numpy as np

from mercer._backends import Parameters
from mercer._kernels.node import Listing, Node
from mercer._kernels.params import Pinned
from mercer._kernels.stack import Stack
from mercer._runtime import extension
from mercer._runtime.program import Program

# core/internal/lower's registers, and its kinds of gradient.
X, Y, V, PROBE = range(4)
NOTHING, PARAMS, INPUTS = range(3)

# A bound on the cached plans' text, in characters.
_MOST_TEXT = 1 << 20

_PLAIN = (float, int, np.ndarray)


class Request(NamedTuple):
    """core/internal/lower's Request."""

    job: str
    x: int
    y: int
    same: bool
    differentiates: bool = False
    v: int = 0
    gradient: int = NOTHING
    apart: bool = False


class Step:
    """A program or a call, on some registers."""

    def __init__(self, encoded: dict[str, Any]) -> None:
        self.inputs: list[int] = encoded["inputs"]
        self.slots: list[int] = encoded["params"] or []
        self.call: Any = encoded.get("call")
        program = None if self.call else Program(encoded["program"])
        self.program: Any = program
        self.widths = [param["width"] for param in program.params] if program else []


class Plan:
    """core/internal/lower's Plan."""

    def __init__(self, encoded: dict[str, Any]) -> None:
        self.steps = [Step(step) for step in encoded["steps"] or ()]
        self.result: dict[str, int] = encoded["result"]
        self.double: bool = encoded["double"]
        self.chunk: int = encoded["chunk"]
        self.error: str = encoded["error"]
        self.calls = any(step.call for step in self.steps)
        # The step whose output is the result, if that is all and it reads only the user's arrays.
        alone = len(self.steps) == 1 and self.result["array"] and not self.calls
        self.only = self.steps[0] if alone and PROBE not in self.steps[0].inputs else None


class _Shape:
    """What all expressions share that differ only in their values."""

    def __init__(self, listing: Listing, places: dict[int, int]) -> None:
        # Where `Tree` reaches each line of the listing.
        self.order = [places[id(node)] for node in listing.nodes]
        self.listing = listing.text
        self.slots = [(slot["node"], slot["arg"]) for slot in listing.ask("slots") or ()]
        self.plans: dict[tuple[Request, Any], Plan] = {}
        # The widths that users' functions were last seen to return.
        self.widths: tuple[tuple[str, int], ...] = ()


class _Cache:
    def __init__(self) -> None:
        self.shapes: dict[tuple[Any, ...], _Shape] = {}
        self.text = 0

    def count(self, text: str) -> None:
        if self.text > _MOST_TEXT:
            self.shapes, self.text = {}, 0
        # One huge plan must not evict itself on every call.
        self.text += min(len(text) + 1000, _MOST_TEXT // 32)


_cache = _Cache()


class Tree:
    """An expression's arguments, beside the plans for its shape."""

    __slots__ = (
        "_parameters",
        "_shape",
        "args",
        "direct",
        "of_slot",
        "stacked",
        "tensors",
        "values",
        "widths",
    )

    def __init__(self, root: Node) -> None:
        # Breadth first is the quickest order that tells shapes apart.
        reached: list[Node] = [root]
        first: dict[int, int] = {}
        parts: list[Any] = []
        for k, node in enumerate(reached):
            if (place := first.setdefault(id(node), k)) == k:
                parts.append(node._view.partition("|")[0])
                reached += node._kids
            else:
                parts.append(place)
        if (shape := _cache.shapes.get(key := tuple(parts))) is None:
            shape = _Shape(Listing(root), first)
            _cache.count(shape.listing)
            _cache.shapes[key] = shape
        self._shape = shape
        self.args = [reached[k]._args for k in shape.order]
        self.values: list[Any] = []
        self.tensors: list[Any] = []
        self.stacked = False
        for position, k in shape.slots:
            value = self.args[position][k]
            kind = type(value)
            if kind is Pinned:
                value = value.value
            elif kind is Stack:
                self.tensors += value.tensors
                self.stacked = True
            elif kind not in _PLAIN:
                self.tensors.append(value)
            self.values.append(value)
        self.widths = shape.widths
        self._parameters: dict[Step, Parameters] = {}
        # The place in `params` of each value, once a gradient has asked.
        self.of_slot: Any = None
        # What the module `direct` has prepared.
        self.direct: dict[tuple[Any, ...], tuple[Any, ...]] = {}

    def plan(self, request: Request) -> Plan:
        """Return the plan for a request."""
        plans, key = self._shape.plans, (request, self.widths)
        if (plan := plans.get(key)) is None:
            body = {**request._asdict(), "listing": self._shape.listing, "widths": dict(key[1])}
            text = extension.go.send(f"expression.compile\n{json.dumps(body)}")
            _cache.count(text)
            plan = plans[key] = Plan(json.loads(text))
        return plan

    def correct(self, widths: dict[str, int]) -> None:
        """Plan for these widths from now on, as will the next expression of this shape."""
        self.widths = self._shape.widths = tuple((dict(self.widths) | widths).items())

    def parameters(self, step: Step) -> Parameters:
        """Return the current parameters of a step's program."""
        if (found := self._parameters.get(step)) is None:
            values = [self.values[slot] for slot in step.slots]
            if self.stacked:
                joined = [v.joined() if type(v) is Stack else v for v in values]
                return Parameters(joined, step.widths)
            found = self._parameters[step] = Parameters(values, step.widths)
        return found
