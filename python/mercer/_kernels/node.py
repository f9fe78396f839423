"""The nodes of an expression, and asking Go about them.

A node keeps its operands, its arguments and a view, which is Go's one-line description of it.
Most operations need only their operands' views. The others get a listing, which has the view of
every node. core/internal/algebra/view.go has the formats.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, ClassVar

from mercer._kernels.tokens import Argument, value_of
from mercer._runtime import extension

# Mercer's own classes, by how their views begin: a kind, and then K or M.
CLASSES: dict[str, type[Node]] = {}

# Go's answers to requests below this length are kept, by the requests' lines. A training loop
# builds its kernel from the same parts at every step.
_SHORT, _MOST_ANSWERS = 2000, 1024
# With each is the class of its node, if it is the view of one.
_answers: dict[tuple[str, ...], tuple[type[Node] | None, str]] = {}
_view_of, _new = attrgetter("_view"), object.__new__


class Node:
    """A part of a kernel or mean."""

    _view: str
    _kids: tuple[Node, ...]
    _args: tuple[Any, ...]
    _kind: ClassVar[str]
    _is_mean: ClassVar[bool]
    # Whether this is of a class that a user wrote.
    _is_custom: ClassVar[bool] = False
    _is_posterior: ClassVar[bool] = False


def make(view: str, kids: tuple[Node, ...], args: tuple[object, ...]) -> Any:
    """Return the node with the given parts."""
    node = object.__new__(CLASSES[view[: view.index(" ") + 2]])
    node._view, node._kids, node._args = view, kids, args
    return node


def walk(*roots: Node) -> list[Node]:
    """List the distinct nodes, kids first, as Go does. A long sum is too deep to recurse."""
    order: list[Node] = []
    seen = set()
    stack: list[Any] = list(roots[::-1])
    while stack:
        node = stack.pop()
        if node is None:
            order.append(stack.pop())
        elif id(node) not in seen:
            seen.add(id(node))
            stack += (node, None, *node._kids[::-1])
    return order


def by_identity(nodes: Iterable[Node], more: Iterable[object] = ()) -> dict[int, Any]:
    """Return the arguments of nodes, and some more, by id."""
    return {id(arg): arg for node in nodes for arg in node._args} | {id(arg): arg for arg in more}


class Listing:
    """Whole expressions, as Go reads them."""

    def __init__(self, *roots: Node) -> None:
        self.nodes = walk(*roots)
        line = {id(node): str(k) for k, node in enumerate(self.nodes)}
        lines = [f"{' '.join([line[id(kid)] for kid in n._kids])}|{n._view}" for n in self.nodes]
        self.text = "\n".join([*lines, " ".join([line[id(root)] for root in roots])])

    def classes(self) -> str:
        """Return each object's id, and that of the first object that equals it."""
        pairs: list[int] = []
        firsts: dict[type, list[Node]] = {}
        for arg in by_identity(self.nodes).values():
            first = arg
            if isinstance(arg, Node):
                rivals = firsts.setdefault(type(arg), [])
                first = next((rival for rival in rivals if rival == arg), arg)
                if first is arg:
                    rivals.append(arg)
            pairs += id(arg), id(first)
        return " ".join(map(str, pairs))

    def operate(self, operation: str, tokens: str, classes: str) -> str:
        """Return Go's answer to an operation on these expressions."""
        body = f"{operation}\n{tokens}\n{classes}\n{self.text}"
        return extension.go.send(f"expression.operate_whole\n{body}")

    def ask(self, question: str) -> Any:
        """Return the answer to one of core/bridge's questions that compares no objects."""
        return json.loads(self.operate(question, "", ""))


def _send(lines: tuple[str, ...]) -> tuple[type[Node] | None, str]:
    """Return Go's answer to a request that is not in `_answers`, and keep it there."""
    text: str = extension.go.send(request := "\n".join(lines))
    answer = CLASSES.get(text[: text.find(" ") + 2]), text
    if len(_answers) >= _MOST_ANSWERS:
        _answers.clear()
    if len(request) < _SHORT:
        _answers[lines] = answer
    return answer


def _answer(operation: str, operands: tuple[Node, ...], tokens: str) -> str:
    """Return Go's answer, from the operands' views if those are enough."""
    lines = "expression.operate", operation, tokens, *map(_view_of, operands)
    answer = (_answers.get(lines) or _send(lines))[1]
    return _answer_in_full(operation, operands, tokens)[0] if answer == "?" else answer


def _answer_in_full(
    operation: str, operands: tuple[Node, ...], tokens: str
) -> tuple[str, Sequence[Node]]:
    """Return Go's answer from a listing of all the nodes, and those nodes."""
    listing = Listing(*operands)
    return listing.operate(operation, tokens, listing.classes()), listing.nodes


def ask(question: str, *operands: Node) -> Any:
    """Return the answer to one of core/bridge's questions."""
    return json.loads(_answer(question, operands, ""))


def operate(operation: str, operands: tuple[Node, ...], *arguments: Argument) -> Any:
    """Return the result of an operation, which Go simplifies."""
    args, tokens = split(arguments) if arguments else ((), "")
    lines = "expression.operate", operation, tokens, *map(_view_of, operands)
    kind, answer = _answers.get(lines) or _send(lines)
    if kind:
        node = _new(kind)
        node._view, node._kids, node._args = answer, operands, args
        return node
    answer, listed = _answer_in_full(operation, operands, tokens) if answer == "?" else (answer, ())
    if answer[0] != "+":
        return make(answer, operands, args)
    held = listed or [part for node in operands for part in (node, *node._kids)]
    return build_nodes(answer, held, args)


def split(arguments: Sequence[Argument]) -> tuple[tuple[object, ...], str]:
    """Return the values of some arguments, and their tokens as one text."""
    args: tuple[object, ...] = ()
    tokens = ""
    for value, token in arguments:
        args += (value,)
        tokens = f"{tokens} {token}" if tokens else token
    return args, tokens


def build_nodes(answer: str, held: Sequence[Node] = (), args: Sequence[object] = ()) -> Any:
    """Build the nodes of Go's `Additions`, which refer to the `held` ones by number."""
    *lines, root = answer[1:].split("\n")
    objects = by_identity(held, args)
    added: list[Node] = []

    def named(name: str) -> Node:
        return added[int(name[1:]) - 1] if name[0] == "-" else held[int(name)]

    for line in lines:
        kids, view = line.split("|", 1)
        values = tuple([value_of(token, objects) for token in view.split("|", 2)[1].split()])
        added.append(make(view, tuple(map(named, kids.split())), values))
    return named(root)


def view_of(kind: str, mean: bool, kids: Sequence[Node], tokens: str) -> str:
    """Return the view of a new node, and simplify nothing."""
    if kids:
        return _answer(f"new {kind}", tuple(kids), tokens)
    lines = "expression.leaf", f"{kind} {'M' if mean else 'K'} {tokens}"
    return (_answers.get(lines) or _send(lines))[1]
