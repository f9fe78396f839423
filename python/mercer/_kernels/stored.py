"""Pickles of kernels and means. Stored ones name `restore`, so it must stay here as it is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mercer._kernels.node import Node, make, view_of, walk
from mercer._kernels.params import Pinned, plain_numbers
from mercer._kernels.tokens import token_of

# A node's kind, the places of its kids, and its arguments.
Part = tuple[str, list[int], Sequence[object]]


def flatten(root: Node) -> list[Node | Part]:
    """List a user's node as itself, and any other as its kind, its kids' places and its arguments.

    A flat list keeps pickle from recursing down a long sum.
    """
    nodes = walk(root)
    place = {id(node): k for k, node in enumerate(nodes)}
    return [
        n if n._is_custom else (n._kind, [place[id(kid)] for kid in n._kids], n._args)
        for n in nodes
    ]


def _in_memory(arg: object, name: str) -> object:
    """Return an argument with a read-only array of its own: joblib maps them from its file."""
    if isinstance(arg, Pinned) and isinstance(arg.value, np.ndarray):
        return replace(arg, value=plain_numbers(arg.value, name))
    return plain_numbers(arg, name) if isinstance(arg, np.ndarray) else arg


def node_of(kind: str, mean: bool, kids: Sequence[Node], args: Sequence[object]) -> Node:
    """Return the node with these parts, and simplify nothing."""
    args = tuple(_in_memory(arg, kind) for arg in args)
    return make(view_of(kind, mean, kids, " ".join(map(token_of, args))), tuple(kids), args)


def restore(mean: bool, parts: Sequence[Node | Part]) -> Node:
    """Return the expression that `flatten` listed."""
    nodes: list[Node] = []
    for part in parts:
        if not isinstance(part, Node):
            kind, places, args = part
            part = node_of(kind, mean, [nodes[place] for place in places], args)
        nodes.append(part)
    return nodes[-1]
