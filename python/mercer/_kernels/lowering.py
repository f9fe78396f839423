"""The plans that Go compiles for an expression, and the caches that keep them."""

from __future__ import annotations

import json
from typing import Any, NamedTuple, TypedDict

import numpy as np

from mercer._backends import Parameters
from mercer._kernels.node import Listing, Node
from mercer._kernels.params import Pinned
from mercer._kernels.stack import Stack
from mercer._runtime import extension
from mercer._runtime.program import Program
from mercer._typing import Array, Tensor

# core/internal/lower's registers, and its kinds of gradient.
X, Y, V, PROBE, GIVEN = range(5)
NOTHING, PARAMS, INPUTS = range(3)

# A bound on the cached plans' text, in characters.
_MOST_TEXT = 1 << 20

_PLAIN = (float, int, np.ndarray)

# The widths that users' functions were last seen to return, by the keys of their calls.
Widths = tuple[tuple[str, int], ...]


class Request(NamedTuple):
    """core/internal/lower's Request."""

    job: str
    x: int
    y: int
    same: bool
    v: int = 0
    gradient: int = NOTHING
    apart: bool = False
    directions: str = ""


class Call(TypedDict):
    """core/internal/lower's Call."""

    slot: dict[str, int]
    method: str
    partials: list[dict[str, int]] | None
    swapped: bool
    key: str


class Observation(NamedTuple):
    """core/internal/lower's Observation."""

    key: str
    width: int
    name: str


class Step:
    """core/internal/lower's Step."""

    def __init__(self, encoded: dict[str, Any]) -> None:
        self.inputs: list[int] = encoded["inputs"] or []
        self.slots: list[int] = encoded["params"] or []
        self.active: tuple[int, ...] = tuple(encoded["active"] or ())
        self.complaint: str = encoded["complaint"]
        self.call: Call | None = encoded.get("call")
        self.expect: list[int] | None = encoded["expect"]
        if "program" in encoded:
            self.program = Program(encoded["program"])
            self.widths: list[int] = [param["width"] for param in self.program.params]

    def complain(self, offences: Array | None) -> None:
        """Raise this step's complaint, unless its output is all zeros or cannot be seen."""
        if offences is not None and np.count_nonzero(offences):
            raise ValueError(f"{self.complaint}, got {offences[offences != 0][0]:g}")


# A step with a complaint, its parameters, and whether it reads x or else y.
Check = tuple[Step, Array, bool]


class Plan:
    """core/internal/lower's Plan."""

    def __init__(self, encoded: dict[str, Any]) -> None:
        self.steps = [Step(step) for step in encoded["steps"] or ()]
        self.result: dict[str, int] = encoded["result"]
        self.chunk: int = encoded["chunk"]
        self.widths: Widths = tuple(encoded["widths"].items())
        self.calls = any(step.call for step in self.steps)
        # Whether one program gives the result from the user's own arrays, after any checks.
        self.is_direct = bool(self.result["array"]) and all(
            step.complaint for step in self.steps[:-1]
        )

    @property
    def last(self) -> Step:
        """The step that gives a dense result."""
        return self.steps[self.result["array"] - GIVEN]


class _Shape:
    """What all expressions share that differ only in their values."""

    def __init__(self, listing: Listing, places: dict[int, int]) -> None:
        # Where `Tree` reaches each line of the listing.
        self.order = [places[id(node)] for node in listing.nodes]
        self.listing = listing.text
        self.slots = [(slot["node"], slot["arg"]) for slot in listing.ask("slots") or ()]
        self.plans: dict[tuple[Request, Widths, tuple[Observation, ...]], Plan] = {}
        self.widths: Widths = ()


class _Cache:
    def __init__(self) -> None:
        self.shapes: dict[tuple[str | int, ...], _Shape] = {}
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
        parts: list[str | int] = []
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
        self.tensors: list[Tensor] = []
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
        self.of_slot: list[int] | None = None
        # What the module `direct` has prepared.
        self.direct: dict[
            tuple[object, ...], tuple[bytes, Array, int, list[Check]] | tuple[()]
        ] = {}

    def plan(self, request: Request, observed: tuple[Observation, ...] = ()) -> Plan:
        """Return the plan for a request, given what the present evaluation has observed."""
        shape, key = self._shape, (request, self.widths, observed)
        if (plan := shape.plans.get(key)) is None:
            body = request._asdict() | {"listing": shape.listing, "widths": dict(key[1])}
            body["observed"] = [each._asdict() for each in observed]
            text = extension.go.send(f"expression.compile\n{json.dumps(body)}")
            _cache.count(text)
            plan = shape.plans[key] = Plan(json.loads(text))
        if observed:
            # The next expression of this shape starts from these widths too.
            self.widths = shape.widths = plan.widths
        return plan

    def target(self, call: Call) -> Any:
        """Return the function or kernel that a step calls."""
        return self.args[call["slot"]["node"]][call["slot"]["arg"]]

    def parameters(self, step: Step) -> Parameters:
        """Return the current parameters of a step's program."""
        if (found := self._parameters.get(step)) is None:
            values = [self.values[slot] for slot in step.slots]
            if self.stacked:
                joined = [v.joined() if type(v) is Stack else v for v in values]
                return Parameters(joined, step.widths)
            found = self._parameters[step] = Parameters(values, step.widths)
        return found
