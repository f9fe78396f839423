"""Pickles of kernels and means. Stored ones name `restore`, so it must stay here as it is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mercer._kernels.node import Node, make, view_of, walk
from mercer._kernels.params import plain_numbers
from mercer._kernels.tokens import token_of


def flatten(root: Node) -> list[Any]:
    """List a user's node as itself, and any other as its kind, its kids' places and its arguments.

    A flat list keeps pickle from recursing down a long sum.
    """
    nodes = walk(root)
    place = {id(node): k for k, node in enumerate(nodes)}
    return [
        n if n._is_custom else (n._kind, [place[id(kid)] for kid in n._kids], n._args)
        for n in nodes
    ]


def node_of(kind: str, mean: bool, kids: Sequence[Node], args: Sequence[Any]) -> Any:
    """Return the node with these parts, and simplify nothing."""
    args = tuple(plain_numbers(a, kind) if type(a) is np.ndarray else a for a in args)
    return make(view_of(kind, mean, kids, " ".join(map(token_of, args))), tuple(kids), args)


def restore(mean: bool, parts: list[Any]) -> Any:
    """Return the expression that `flatten` listed."""
    nodes: list[Node] = []
    for part in parts:
        if not isinstance(part, Node):
            kind, places, args = part
            part = node_of(kind, mean, [nodes[place] for place in places], args)
        nodes.append(part)
    return nodes[-1]
