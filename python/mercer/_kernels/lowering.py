"""The rounds of steps that core/internal/lower asks for, and the caches that keep them."""

from __future__ import annotations

import json
from collections.abc import Hashable
from itertools import accumulate, chain
from typing import Any, TypedDict

import numpy as np

from mercer._backends import Parameters, framework_of, framework_of_types, is_tensor
from mercer._kernels.node import Listing, Node
from mercer._kernels.params import Pinned
from mercer._kernels.stack import Stack
from mercer._runtime import extension
from mercer._runtime.program import Program
from mercer._typing import Array, Tensor

# core/internal/lower's registers.
X, Y, V, PROBE = range(4)

# core/internal/lower's Request: the values of these fields, and then pairs for any others.
_FIELDS = "job", "x", "y", "same", "v"
Request = tuple[Any, ...]

# A bound on the cached rounds' text, in characters.
_MOST_TEXT = 1 << 20
_NO_PARAMETERS = Parameters()


class Call(TypedDict):
    """core/internal/lower's Call."""

    slot: dict[str, int]
    method: str
    partials: list[dict[str, int]]
    swapped: bool
    exact: bool


class Step:
    """core/internal/lower's Step."""

    def __init__(self, encoded: dict[str, Any]) -> None:
        self.inputs: list[int] = encoded["inputs"] or []
        self.slots: list[int] = encoded.get("params", [])
        self.like: list[int] = encoded.get("like", [])
        self.complaint: str = encoded.get("complaint", "")
        self.call: Call | None = encoded.get("call")
        # Whether this just applies a user's function to points.
        self.maps_points = False
        if call := self.call:
            self.maps_points = call["method"] == "points" and not (
                call["partials"] or call["exact"]
            )
        else:
            self.program = Program(encoded["program"])

    def complain(self, offences: Array | None) -> None:
        """Raise this step's complaint, unless its output is all zeros or cannot be seen."""
        if offences is not None and np.count_nonzero(offences):
            raise ValueError(f"{self.complaint}, got {offences[offences != 0][0]:g}")


class Round:
    """core/internal/lower's Round, and the body of the request that it answers."""

    def __init__(self, encoded: dict[str, Any], body: dict[str, Any]) -> None:
        self.steps = [Step(step) for step in encoded["steps"] or ()]
        self.chunk: int = encoded["chunk"]
        self.report: list[int] | None = encoded["report"]
        self.has_output = encoded["output"] is not None
        if self.has_output:
            self.output = Step(encoded["output"])
        # Whether one program gives the result from the user's own arrays, after any checks.
        self.is_direct = self.has_output and all(step.complaint for step in self.steps)
        self.structure: dict[str, int] = {k: r for k, r in encoded["structure"].items() if r}
        self.reverse: dict[str, Any] = encoded["reverse"] or {"steps": None}
        self.reverse_steps = [Step(step) for step in self.reverse.pop("steps") or ()]
        self._body, self._receipt = body, encoded["receipt"]
        # The rounds that have followed this one, by the widths that were reported.
        self.next: dict[tuple[int, ...], Round] = {}

    @staticmethod
    def ask(body: dict[str, Any]) -> Round:
        """Return Go's round for a request, linked to any that Go guesses will follow it."""
        text = extension.go.send(f"expression.next_round\n{json.dumps(body)}")
        _cache.count(text)
        certain, *guessed = json.loads(text)
        first = last = Round(certain, body)
        for encoded in guessed:
            widths = tuple(last._receipt["Guess"])
            last.next[widths] = Round(encoded, last._body_after(widths, [""] * len(widths)))
            last = last.next[widths]
        return first

    def _body_after(self, widths: tuple[int, ...], names: list[str]) -> dict[str, Any]:
        report = {"receipt": self._receipt, "widths": widths, "names": names}
        return self._body | {"history": [*self._body.get("history", ()), report]}

    def ask_next(self, widths: tuple[int, ...], names: list[str]) -> Round:
        """Return the round after a report that is new. `names` are the functions' own."""
        return self.next.setdefault(widths, Round.ask(self._body_after(widths, names)))


class _Shape:
    """What all expressions share that differ only in their values."""

    def __init__(self, listing: Listing, reached: list[Node]) -> None:
        distinct = {id(node): len(node._args) for node in reached}
        starts = dict(zip(distinct, accumulate(distinct.values(), initial=0), strict=False))
        # Where `Tree` has the first argument of each line of the listing, and each slot.
        self.starts = [starts[id(node)] for node in listing.nodes]
        self.slots = [self.starts[s["node"]] + s["arg"] for s in listing.ask("slots") or ()]
        self.listing = listing.text
        self.has_functions = any(callable(arg) for node in listing.nodes for arg in node._args)
        self.has_posterior = any(node._is_posterior for node in listing.nodes)
        self.first_rounds: dict[Request, Round] = {}


class _Cache(dict[tuple[str | int, ...], _Shape]):
    text = 0

    def count(self, text: str) -> None:
        """Note some more text that is kept, and forget all shapes if that is too much."""
        if self.text > _MOST_TEXT:
            self.clear()
            self.text = 0
        # One huge program must not evict itself on every call.
        self.text += min(len(text) + 1000, _MOST_TEXT // 32)


_cache = _Cache()


class Tree:
    """An expression's arguments, beside the rounds for its shape."""

    _has_stacks = False

    def __init__(self, root: Node) -> None:
        # Breadth first is the quickest order that tells shapes apart.
        reached: list[Node] = [root]
        places: dict[int, int] = {}
        parts: list[str | int] = []
        args: list[Any] = []
        for node in reached:
            if (identity := id(node)) in places:
                parts.append(places[identity])
            else:
                places[identity] = len(parts)
                parts.append(node._view.partition("|")[0])
                reached += node._kids
                args += node._args
        if (shape := _cache.get(key := (*parts,))) is None:
            shape = _Shape(Listing(root), reached)
            _cache.count(shape.listing)
            _cache[key] = shape
        self.shape, self._args = shape, args
        self.values = values = [*map(args.__getitem__, shape.slots)]
        # The framework of the tensors among the values.
        self.framework = framework_of_types(*(kinds := (*map(type, values),)))
        if Pinned in kinds or Stack in kinds:
            self.values = [value.value if type(value) is Pinned else value for value in values]
            self._has_stacks, self.framework = Stack in kinds, framework_of(*self.tensors)
        self._parameters: dict[Step, Parameters] = {}
        # What other modules have prepared for this expression.
        self.prepared: dict[Hashable, Any] = {}

    @property
    def tensors(self) -> list[Tensor]:
        """The tensors among the values."""
        groups = (value.tensors if type(value) is Stack else [value] for value in self.values)
        return [*filter(is_tensor, chain.from_iterable(groups))]

    def first_round(self, request: Request) -> Round:
        """Return the round with which an evaluation starts."""
        if (first := self.shape.first_rounds.get(request)) is None:
            body = dict([*zip(_FIELDS, request, strict=False), *request[len(_FIELDS) :]])
            body["listing"] = self.shape.listing
            first = self.shape.first_rounds[request] = Round.ask(body)
        return first

    def target(self, call: Call) -> Any:
        """Return the function or kernel that a step calls."""
        return self._args[self.shape.starts[call["slot"]["node"]] + call["slot"]["arg"]]

    def parameters(self, step: Step) -> Parameters:
        """Return the current parameters of a step's program."""
        if not step.slots:
            return _NO_PARAMETERS
        if (found := self._parameters.get(step)) is None:
            values = [*map(self.values.__getitem__, step.slots)]
            if self._has_stacks:
                joined = [v.joined() if type(v) is Stack else v for v in values]
                return Parameters(joined, step.program.widths)
            found = self._parameters[step] = Parameters(values, step.program.widths)
        return found
