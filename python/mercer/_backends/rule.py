"""Functions that bring their own derivatives, and choosing the arguments that need one."""

from collections.abc import Callable, Iterable, Sequence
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


def chosen(values: Sequence[Any], mask: Sequence[bool]) -> list[Any]:
    """Return the values at which the mask is true."""
    return [value for value, take in zip(values, mask, strict=True) if take]


def placed(values: Iterable[Any], mask: Sequence[bool]) -> list[Any]:
    """Return the values where the mask is true, and None between them."""
    given = iter(values)
    return [next(given) if take else None for take in mask]


def restricted(function: Function, args: Sequence[Any], mask: Sequence[bool]) -> Function:
    """Return a function of the arguments at which the mask is true. The rest stay `args`."""

    def of_some(*some: Any) -> Any:
        given = iter(some)
        return function(*[next(given) if take else a for a, take in zip(args, mask, strict=True)])

    return of_some
