"""Playing a program in the caller's framework, for the arrays that Go cannot touch.

A fixed value is a float or a vector. The others have the layout of a program's arrays,
though any dimension but a point's columns may still be waiting to broadcast.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from functools import cache, reduce
from typing import TYPE_CHECKING, Any

from mercer._backends import operations
from mercer._backends.arrays import Shape
from mercer._backends.distance import MOST_COLUMNS, sq_dist, wide_sq_dist
from mercer._backends.script import Script, Step, arguments, script_of
from mercer._cached import cached_property
from mercer._runtime.program import COLS, FIXED, NO_PARAMS, PAIRS, ROWS, Node, function_program

if TYPE_CHECKING:
    from mercer._backends.base import Framework

# How many entries of a matrix exist at once while it is applied to vectors.
BLOCK_ENTRIES = 1 << 21

_TAKE_FLOATS = ("add", "sub", "mul")
_plain, _smooth = cache(operations.plain), cache(operations.smooth)


def replay(on: Framework, script: Script, numbers: Sequence[Any], inputs: Sequence[Any]) -> Any:
    """Return the output of a script.

    `numbers` come from `script.numbers`. `inputs` are the tensor parameters and then the
    arrays, all in one dtype and on one device.
    """
    player = _Player(on, script, inputs[len(script.live) :])
    values = dict(zip(script.inputs, inputs, strict=True))
    for k in script.live:
        values[k] = player.parameter(script.nodes[k], values[k])
    for k, number in zip(script.known, numbers, strict=True):
        values[k] = (
            number
            if type(number) is float
            else on.reshape(on.constant(number, player.model), (-1,))
        )
    player.numbers = dict(zip(script.known, numbers, strict=True))
    output = player.play(script.steps, values, script.output)
    return player.spread_fully(output, script.nodes[script.output])


def _call(on: Framework, single: bool, function: dict[str, Any], *args: Any) -> Any:
    """Apply a function that Go defines, with the derivatives that Go defines for it."""
    script = script_of(function_program(json.dumps(function), len(args)), (), single)

    def forward(*args: Any) -> Any:
        values = dict(zip(script.known, script.numbers(NO_PARAMS), strict=True))
        values.update(enumerate(args))
        player = _Player(on, script, args, differentiable=False)
        body = player.array(player.play(script.steps, values, script.output))
        if len(args) == 1 and script.steps:
            return body
        # A body need not use all arguments, and must not be one of them.
        return on.broadcast_to(body, reduce(on.join_shapes, map(on.shape_of, args))) * 1

    def partial_by(k: int, *args: Any) -> Any:
        orders = [order + (i == k) for i, order in enumerate(function["orders"])]
        return _call(on, single, function | {"orders": orders}, *args)

    return operations.with_partials(on, forward, partial_by, *args)


class _Player:
    """Computes nodes for one set of arrays. A method op_name serves the operation name."""

    def __init__(
        self, on: Framework, script: Script, arrays: Sequence[Any], differentiable: bool = True
    ) -> None:
        self.on, self.script, self.arrays, self.model = on, script, arrays, arrays[0]
        self.numbers: dict[int, Any] = {}
        self.elementwise = _smooth(on) if differentiable else _plain(on)

    def play(self, steps: Sequence[Step], values: dict[int, Any], root: int) -> Any:
        for k, finished in steps:
            node = self.script.nodes[k]
            if node["op"] == "apply":
                values[k] = self.apply(k, values)
            elif function := self.elementwise.get(node["op"]):
                args = self.aligned(node, values)
                values[k] = function(*args if node["op"] in _TAKE_FLOATS else map(self.array, args))
            else:
                values[k] = getattr(self, "op_" + node["op"])(node, values)
            for done in finished:
                del values[done]
        return values[root]

    def parameter(self, node: Node, tensor: Any) -> Any:
        """Return a tensor as a vector. No error can be raised here, so a wrong sign gives NaN."""
        vector = self.on.reshape(tensor, (node["width"],))
        domain = node.get("domain", "")
        if not domain.endswith(("positive", "negative")):
            return vector
        wrong = vector <= 0 if domain.endswith("positive") else vector < 0
        return vector * self.on.where(wrong, self.array(math.nan), self.array(1.0))

    def array(self, value: Any) -> Any:
        return self.on.constant(value, self.model) if type(value) is float else value

    def aligned(self, node: Node, values: dict[int, Any]) -> list[Any]:
        """Return the arguments of a node, laid out to broadcast against each other."""
        turned = node["axes"] == PAIRS
        return [
            self.on.transpose(values[a])
            if turned and self.script.nodes[a]["axes"] == COLS
            else values[a]
            for a in arguments(node)
        ]

    @cached_property
    def extent(self) -> Shape:
        """The batch, rows and columns that the arrays broadcast to."""
        shapes = []
        for node, array in zip(self.script.program.arrays, self.arrays, strict=True):
            *batch, outer, inner = self.on.shape_of(array)
            last = {ROWS: (outer, 1), COLS: (1, outer), PAIRS: (outer, inner)}[node["axes"]]
            shapes.append((*batch, *last))
        return reduce(self.on.join_shapes, shapes)

    def spread_fully(self, value: Any, node: Node) -> Any:
        """Broadcast a node's value to the shape that it has as an output."""
        if node["axes"] == FIXED:
            return self.on.broadcast_to(self.array(value), (node["width"],))
        *batch, rows, cols = self.extent
        last = {ROWS: (rows, node["width"]), COLS: (cols, node["width"]), PAIRS: (rows, cols)}
        return self.on.broadcast_to(value, (*batch, *last[node["axes"]]))

    def widened(self, value: Any, axes: int, width: int) -> Any:
        """Give a value the rank and the width of a node."""
        value = self.array(value)
        least = (width,) if axes == FIXED else (1, width)
        return self.on.broadcast_to(value, self.on.join_shapes(self.on.shape_of(value), least))

    def op_spread(self, node: Node, values: dict[int, Any]) -> Any:
        return self.widened(self.aligned(node, values)[0], node["axes"], node["width"])

    def op_take(self, node: Node, values: dict[int, Any]) -> Any:
        value, columns = values[node["args"][0]], node["columns"]
        if columns == list(range(columns[0], columns[0] + len(columns))):
            return value[..., columns[0] : columns[-1] + 1]
        return self.on.take_columns(value, columns)

    def op_concat(self, node: Node, values: dict[int, Any]) -> Any:
        on, parts = self.on, [self.array(values[a]) for a in node["args"]]
        leading = reduce(on.join_shapes, (on.shape_of(part)[:-1] for part in parts))
        widths = [self.script.nodes[a]["width"] for a in node["args"]]
        shaped = [on.broadcast_to(p, (*leading, w)) for p, w in zip(parts, widths, strict=True)]
        return on.concat(shaped, -1)

    def op_sum_cols(self, node: Node, values: dict[int, Any]) -> Any:
        return self.on.sum(values[node["args"][0]], -1, keepdims=True)

    def op_sum(self, node: Node, values: dict[int, Any]) -> Any:
        on, summand = self.on, self.script.nodes[node["args"][0]]
        value = self.spread_fully(values[node["args"][0]], summand)
        if node["axes"] == ROWS:
            return on.sum(value, -1, keepdims=True)
        if node["axes"] == COLS:
            return on.transpose(on.sum(value, -2, keepdims=True))
        axes = len(value.shape) - (summand["axes"] != PAIRS)
        return on.reshape(on.sum(value, tuple(range(axes)), keepdims=False), (node["width"],))

    def op_call(self, node: Node, values: dict[int, Any]) -> Any:
        args = map(self.array, self.aligned(node, values))
        return _call(self.on, self.script.single, node["function"], *args)

    def op_sq_dist(self, node: Node, values: dict[int, Any]) -> Any:
        a, b, *weights = (values[k] for k in node["args"])
        if node["axes"] == PAIRS and a.shape[-1] > MOST_COLUMNS and self.on.loops:
            return wide_sq_dist(self.on, a, b, *weights)
        if node["axes"] == PAIRS and a.shape[-1] > 1:
            return sq_dist(self.on, a, b, *weights)
        gap = a - (self.on.transpose(b) if node["axes"] == PAIRS else b)
        squares = self.on.square(gap * weights[0] if weights else gap)
        return squares if node["axes"] == PAIRS else self.on.sum(squares, -1, keepdims=True)

    def op_dot(self, node: Node, values: dict[int, Any]) -> Any:
        a, b = (values[k] for k in node["args"])
        return self.on.matmul(a, self.on.transpose(b))

    def op_normal(self, node: Node, values: dict[int, Any]) -> Any:
        key, stream = node["args"]
        *batch, rows, cols = self.extent
        return self.on.draw(
            node["op"] == "normal",
            self.numbers.get(key, values[key]),
            int(float(self.script.nodes[stream]["value"])),
            (*batch, rows, cols if node["axes"] == PAIRS else 1),
            self.model,
        )

    def op_uniform(self, node: Node, values: dict[int, Any]) -> Any:
        # A draw of 0 moves up by less than the spacing of the draws.
        least = self.array(2.0**-25 if self.script.single else 2.0**-54)
        return self.on.maximum(self.op_normal(node, values), least)

    @cached_property
    def indices(self) -> dict[int, Any]:
        """The numbers of the row points and of the column points."""
        *_, rows, cols = self.extent
        return {
            ROWS: self.on.row_indices(rows, self.model),
            COLS: self.on.row_indices(cols, self.model),
        }

    def op_eye(self, node: Node, values: dict[int, Any]) -> Any:
        same = self.indices[ROWS] == self.on.transpose(self.indices[COLS])
        return self.on.where(same, self.array(1.0), self.array(0.0))

    def apply(self, k: int, values: dict[int, Any]) -> Any:
        """Multiply a matrix by vectors, holding only a block of the matrix at a time."""
        on, nodes = self.on, self.script.nodes
        matrix, vectors = nodes[k]["args"]
        given, steps = self.script.blocks[k]
        axes = nodes[k]["axes"]
        *batch, points, others = self.extent
        if axes == COLS:
            points, others = others, points

        def turned(a: int, value: Any) -> Any:
            return on.transpose(value) if axes == COLS and nodes[a]["axes"] == PAIRS else value

        cut = [a for a in given if nodes[a]["axes"] & axes]
        whole = [a for a in given if a not in cut and type(values[a]) is not float]
        floats = {a: values[a] for a in given if type(values[a]) is float}

        def block(*args: Any) -> tuple[Any]:
            own, *operands, other, factor = args
            player = _Player(on, self.script, [factor])
            player.indices = {axes: own, PAIRS - axes: other}
            read = {a: turned(a, v) for a, v in zip(cut + whole, operands, strict=True)}
            entries = turned(matrix, player.play(steps, floats | read, matrix))
            least = (on.shape_of(own)[0], on.shape_of(other)[0])
            entries = on.broadcast_to(entries, on.join_shapes(on.shape_of(entries), least))
            return (on.matmul(entries, factor),)

        def all_points(a: int) -> Any:
            value = turned(a, values[a])
            return on.broadcast_to(value, on.join_shapes(on.shape_of(value), (points, 1)))

        return on.in_blocks(
            block,
            BLOCK_ENTRIES // (math.prod(batch) * others + 1) + 1,
            [self.indices[axes], *map(all_points, cut)],
            [
                *(values[a] for a in whole),
                self.indices[PAIRS - axes],
                self.spread_fully(values[vectors], nodes[vectors]),
            ],
        )
