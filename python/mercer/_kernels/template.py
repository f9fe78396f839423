"""A kernel or mean with holes where its parameters were, to fill with tensors or numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mercer._kernels import stored
from mercer._kernels.node import Node


class _Hole(NamedTuple):
    key: int


class Template:
    """An expression, less the arguments that have a key in `holes`. It keeps none of those.

    `holes` goes by a node's place in `walk(root)`, and then the argument's in that node.
    """

    def __init__(self, root: Node, holes: Mapping[tuple[int, int], int]) -> None:
        self._is_mean, self._parts = root._is_mean, stored.flatten(root)
        for (node, arg), key in holes.items():
            part = self._parts[node]
            assert not isinstance(part, Node)
            kind, kids, args = part
            self._parts[node] = kind, kids, (*args[:arg], _Hole(key), *args[arg + 1 :])

    def filled(self, values: Sequence[object]) -> Node:
        """Return the expression with values[key] in each hole. Nothing is simplified."""
        parts = [
            part
            if isinstance(part, Node)
            else (*part[:2], [values[a.key] if type(a) is _Hole else a for a in part[2]])
            for part in self._parts
        ]
        return stored.restore(self._is_mean, parts)
