"""Dividing a program between Go, which works out its plain numbers, and replay."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mercer._runtime.program import FIXED, PAIRS, Array, Node, Program

# A node to compute, and the values that nothing needs afterwards.
Step = tuple[int, list[int]]


class Script:
    """The order in which to replay a program whose parameters at `live` are tensors."""

    def __init__(self, program: Program, live: tuple[int, ...], single: bool) -> None:
        self.program, self.live, self.single = program, live, single
        self.nodes = nodes = program.nodes
        first_array = len(program.params)
        self.inputs = [*live, *range(first_array, first_array + len(program.arrays))]
        self.output = program.outputs[0]
        # JAX keeps its compiled replay here, so that it goes when the program does.
        self.compiled: Any = None

        numbers: set[int] = set()
        for k, node in enumerate(nodes):
            if node["axes"] == FIXED and k not in live and numbers.issuperset(arguments(node)):
                numbers.add(k)
        used = {a for k, node in enumerate(nodes) if k not in numbers for a in arguments(node)}
        # The nodes that depend on no tensor, and that replay reads.
        self.known = sorted(numbers & (used | {self.output}))
        self._numbers = self._program_of(numbers) if self.known else None

        # The matrix of an "apply" is computed in blocks, from values that are smaller.
        self.blocks = {
            k: self._matrix(node["args"][0])
            for k, node in enumerate(nodes)
            if node["op"] == "apply"
        }
        self.steps = self._steps(self.output, {*self.inputs, *self.known})

    def numbers(self, packed: Array) -> list[Any]:
        """Return the known values, as floats or as vectors, and check the plain parameters."""
        if self._numbers is None:
            return []
        values = self._numbers.evaluate(packed, ())
        if self.single:
            with np.errstate(over="ignore"):
                values = values.astype(np.float32)
        found, first = [], 0
        for k in self.known:
            part = values[first : (first := first + self.nodes[k]["width"])]
            found.append(part.item() if len(part) == 1 else part)
        return found

    def _program_of(self, numbers: set[int]) -> Program:
        """Return the program whose output is the known values side by side."""
        kept = sorted(numbers | set(self.live))
        position = {k: new for new, k in enumerate(kept)}
        nodes = []
        for k in kept:
            node = self.nodes[k] | {"args": [position[a] for a in arguments(self.nodes[k])]}
            if k in self.live:
                node["domain"] = ""
            if node["op"] == "const" and self.single:
                node["value"] = node["single"]
            nodes.append(node)
        parts = [position[k] for k in self.known]
        width = sum(self.nodes[k]["width"] for k in self.known)
        nodes.append({"op": "concat", "args": parts, "axes": FIXED, "width": width})
        params = len(self.program.params)
        outputs = [len(kept)]
        return Program(
            {"params": params, "arrays": 0, "symmetric": False, "outputs": outputs, "nodes": nodes}
        )

    def _matrix(self, root: int) -> tuple[list[int], list[Step]]:
        """Return what the pairs at `root` are computed from, and how."""
        given = {
            k for k, node in enumerate(self.nodes) if node["axes"] != PAIRS or node["op"] == "input"
        }
        steps = self._steps(root, given)
        read = {a for k, _ in steps for a in arguments(self.nodes[k])}
        return sorted(given & (read | {root})), steps

    def _reads(self, k: int) -> Sequence[int]:
        node = self.nodes[k]
        return [*self.blocks[k][0], node["args"][1]] if node["op"] == "apply" else arguments(node)

    def _steps(self, root: int, given: Iterable[int]) -> list[Step]:
        """Return the steps from the given values to `root`."""
        known, needed, steps = set(given), {root}, []
        for k in range(root, -1, -1):
            if k in needed and k not in known:
                last = set(self._reads(k)) - needed
                needed |= last
                steps.append((k, sorted(last)))
        return steps[::-1]


def arguments(node: Node) -> Sequence[int]:
    """Return the positions of a node's arguments."""
    return node.get("args", ())


def script_of(program: Program, live: tuple[int, ...], single: bool) -> Script:
    """Return the script for a program, which keeps it."""
    if (live, single) not in program.scripts:
        program.scripts[live, single] = Script(program, live, single)
    return program.scripts[live, single]
