"""Functions that bring their own derivatives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Function = Callable[..., Any]


@dataclass(frozen=True)
class Rule:
    """A function of arrays with its own derivatives, which are differentiable in turn."""

    forward: Function
    # (arguments, cotangent, which arguments matter) → for each, a gradient or None.
    # A gradient may still have to be summed down to the shape of its argument.
    pull: Callable[[Sequence[Any], Any, Sequence[bool]], Sequence[Any]]
    # (arguments, for each a tangent or None) → the tangent of the result.
    push: Callable[[Sequence[Any], Sequence[Any]], Any]
