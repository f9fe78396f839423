"""How losses meet `torch.compile`, which cannot follow their Python."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from mercer._imports import when_imported

_Function = TypeVar("_Function", bound=Callable[..., Any])


def in_graphs(function: _Function) -> _Function:
    """Let a function of tensors and plain values join a graph as the operations it runs."""
    when_imported("torch._dynamo", lambda dynamo: dynamo.allow_in_graph(function))
    return function


def between_graphs(function: _Function) -> _Function:
    """Make a function end the graph, and run as if nothing were compiled."""
    forms = [function]
    # Importing the compiler takes seconds.
    when_imported("torch._dynamo", lambda dynamo: forms.append(dynamo.disable(function)))
    return cast(_Function, functools.wraps(function)(lambda *args: forms[-1](*args)))
