"""Kernels and means inside `torch.compile`, whose tracer cannot follow a call of Go.

While it traces, constructors and operations only record their calls. An evaluation hands the
record to `_played`, which the tracer does not enter, and which repeats the calls on PyTorch's
stand-ins for the tensors. Whatever cannot be recorded runs outside the graph.

Importing this module sets that up, and changes nothing for code that is not being compiled.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch._dynamo.eval_frame import set_code_exec_strategy
from torch._dynamo.types import FrameAction, FrameExecStrategy
from torch.compiler import is_dynamo_compiling
from torch.utils._pytree import tree_map_only

from mercer._kernels import stored
from mercer._kernels.expression import Expression
from mercer._kernels.kernel import Kernel
from mercer._kernels.mean import Mean
from mercer._kernels.node import CLASSES
from mercer._kernels.params import Pinned
from mercer._kernels.tokens import value_of

# A program for a stack: each step is (action, detail, how many values it takes).
Record = tuple[tuple[str, Any, int], ...]

_OPERATIONS = (
    *(f"__{side}{name}__" for name in ("add", "sub", "mul") for side in ("", "r")),
    *("__truediv__", "__pow__", "__reversed__"),
    *("diff", "periodic", "select", "shift", "stretch", "transform"),
)
_EVALUATIONS = ("__call__", "elwise", "matvec", "pairwise")
# These only call the methods above.
_TRANSPARENT = ("__neg__", "__pos__")
# Tracing a longer record would take minutes.
_MOST_STEPS = 4000


@torch.compiler.disable(reason="a graph takes Mercer's own kernels, on tensors and Python numbers")
def _outside(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    return function(*args, **options)


class _RecordedKernel(Kernel):
    """The result of a recorded operation."""


class _RecordedMean(Mean):
    """The result of a recorded operation."""


class _EmptyError(AttributeError, TypeError):
    """The tracer keeps an empty twin of each new object, and may try to hash that."""


class _Part:
    """Builds an expression that has left the graph as a record, when a part is first read."""

    def __init__(self, name: str) -> None:
        self.name = name

    @torch.compiler.disable
    def __get__(self, node: Any, _: Any = None) -> Any:
        if node is None or node._record is None:
            raise _EmptyError(self.name)
        built = _run(node._record)
        node.__class__ = type(built)
        node._view, node._kids, node._args = built._view, built._kids, built._args
        return getattr(node, self.name)


def _is_plain(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return all(_is_plain(item) for item in value)
    return value is None or isinstance(value, (torch.Tensor, float, int, str))


def _frozen(value: Any) -> Any:
    return tuple([_frozen(item) for item in value]) if isinstance(value, (list, tuple)) else value


def _record_of(root: Any) -> Record | None:
    """Return the steps that make a value, or None if it holds what a graph cannot take."""
    if not isinstance(root, Expression):
        return (("value", _frozen(root), 0),) if _is_plain(root) else None
    steps: list[Any] = []
    waiting: list[Any] = [root]
    while waiting:
        node = waiting.pop()
        if node._is_custom or len(steps) > _MOST_STEPS:
            return None
        if node._record is not None:
            steps += node._record[::-1]
            continue
        shape = node._kind, node._is_mean, len(node._kids)
        steps.append(("node", shape, len(node._kids) + len(node._args)))
        for k in reversed(range(len(node._args))):
            if isinstance(node._args[k], (np.ndarray, Pinned)):
                steps.append(("token", node._view.split("|")[1].split()[k], 0))
            elif _is_plain(node._args[k]):
                steps.append(("value", node._args[k], 0))
            else:
                return None
        waiting += node._kids
    return tuple(steps[::-1])


def _record_call(action: str, name: str, args: Any, options: dict[str, Any]) -> Record | None:
    steps: Record = ()
    for value in (*args, *options.values()):
        # The very same points are not the same as equal ones.
        again = len(args) > 2 and len(steps) and isinstance(value, torch.Tensor)
        part = (("again", None, 0),) if again and value is steps[-1][1] else _record_of(value)
        if part is None:
            return None
        steps += part
    return (*steps, (action, (name, *options), len(args) + len(options)))


def _run(record: Record) -> Any:
    stack: list[Any] = []
    for action, detail, count in record:
        values = stack[len(stack) - count :]
        del stack[len(stack) - count :]
        if action == "value":
            stack.append(detail)
        elif action == "again":
            stack.append(stack[-1])
        elif action == "token":
            stack.append(value_of(detail, {}))
        elif action == "node":
            kind, mean, kids = detail
            stack.append(stored.node_of(kind, mean, values[:kids], values[kids:]))
        else:
            name, *keys = detail
            args, options = values[: count - len(keys)], values[count - len(keys) :]
            function = CLASSES[name] if action == "new" else getattr(args.pop(0), name)
            stack.append(function(*args, **dict(zip(keys, options, strict=True))))
    return stack.pop()


@torch._dynamo.nonstrict_trace
def _played(record: Record) -> Any:
    # The compiler makes symbols of numbers that have changed, and Go needs their values.
    return _run(tree_map_only(torch.SymInt, int, tree_map_only(torch.SymFloat, float, record)))


def _traced(method: Callable[..., Any], name: str, self: Any, args: Any, options: Any) -> Any:
    """Do what a call of `method` stands for while the tracer is at work."""
    if name == "__init__" and not self._is_custom:
        kind = f"{self._kind} {'M' if self._is_mean else 'K'}"
        if record := _record_call("new", kind, args, options):
            self._record = record
            return None
    elif name in _OPERATIONS:
        if record := _record_call("method", name, (self, *args), options):
            result: Any = object.__new__(_RecordedMean if self._is_mean else _RecordedKernel)
            result._record = record
            return result
    elif name in _EVALUATIONS:
        on_tensors = any(isinstance(value, torch.Tensor) for value in (*args, *options.values()))
        if on_tensors and (record := _record_call("method", name, (self, *args), options)):
            return _played(record)
    return _outside(method, self, *args, **options)


def _traceable(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    @wraps(method)
    def either(self: Any, /, *args: Any, **options: Any) -> Any:
        if is_dynamo_compiling():
            return _traced(method, name, self, args, options)
        return method(self, *args, **options)

    return _never_compiled(either)


def _never_compiled(function: Any) -> Any:
    """Keep the compiler from starting on `function`, and on all that it calls."""
    set_code_exec_strategy(function.__code__, FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP))
    return function


def _set_up() -> None:
    Expression._record = None  # type: ignore[attr-defined]
    for name in ("_view", "_kids", "_args"):
        setattr(Expression, name, _Part(name))
    for cls in {base for kind in CLASSES.values() for base in kind.__mro__}:
        for name, member in list(vars(cls).items()):
            if not isinstance(method := getattr(member, "fget", member), FunctionType):
                continue
            if name in ("__init__", *_OPERATIONS, *_EVALUATIONS):
                setattr(cls, name, _traceable(method, name))
            elif name not in _TRANSPARENT:
                _never_compiled(method)._torchdynamo_disable = True


_set_up()
