"""The element-wise operations of core/internal/formula, on primitives.

Frameworks differ at kinks and lose digits in some derivatives. These follow Go in both.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from mercer._backends.rule import Function, Rule

if TYPE_CHECKING:
    from mercer._backends.base import Framework


def with_partials(
    on: Framework, forward: Function, partial_by: Callable[..., Any], *args: Any
) -> Any:
    """Apply an element-wise function whose derivative by argument k is partial_by(k, *args)."""

    def pull(args: Sequence[Any], cotangent: Any, wanted: Sequence[bool]) -> list[Any]:
        return [cotangent * partial_by(k, *args) if want else None for k, want in enumerate(wanted)]

    def push(args: Sequence[Any], tangents: Sequence[Any]) -> Any:
        terms = (t * partial_by(k, *args) for k, t in enumerate(tangents) if t is not None)
        return reduce(operator.add, terms)

    return on.custom_derivative(Rule(forward, pull, push), *args)


def _half_turns(on: Framework, cosine: bool, a: Any) -> Any:
    """Return sin πa or cos πa. Only exact steps come before the multiplication by π."""
    whole = on.round(a)
    sign = 1 - 2 * on.abs(whole - 2 * on.round(0.5 * whole))
    return sign * on.sin(math.pi * (0.5 - on.abs(a - whole) if cosine else a - whole))


def _smooth_half_turns(on: Framework, cosine: bool, a: Any) -> Any:
    def slope(_: int, a: Any) -> Any:
        return (-math.pi if cosine else math.pi) * _smooth_half_turns(on, not cosine, a)

    return with_partials(on, partial(_half_turns, on, cosine), slope, a)


def _smooth_rem(on: Framework, a: Any, b: Any) -> Any:
    a_now, b_now = on.stop_gradient(a), on.stop_gradient(b)
    rest = on.fmod(a_now, b_now)
    return rest + ((a - a_now) + on.round((rest - a_now) / b_now) * (b - b_now))


def _unless_nan(on: Framework, second: Any, a: Any, b: Any) -> Any:
    """Choose between a and b. Ties go to a, and NaN wins."""
    return on.where(second | on.isnan(b), b, a)


def plain(on: Framework) -> dict[str, Function]:
    """Return the element-wise operations, for values that are not differentiated."""
    same = ("abs", "sign", "round", "sqrt", "exp", "expm1", "log", "log1p", "erfc")
    return {name: getattr(on, name) for name in same} | {
        "stop": on.stop_gradient,
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "div": operator.truediv,
        "min": on.minimum,
        "max": on.maximum,
        "rem": on.fmod,
        "if_less": lambda a, b, then, otherwise: on.where(a < b, then, otherwise),
        "sinpi": partial(_half_turns, on, False),
        "cospi": partial(_half_turns, on, True),
    }


def smooth(on: Framework) -> dict[str, Function]:
    """Return the element-wise operations, with the derivatives that Go gives them."""
    return plain(on) | {
        "abs": lambda a: a * on.sign(on.stop_gradient(a)),
        "sign": lambda a: on.sign(on.stop_gradient(a)),
        "round": lambda a: on.round(on.stop_gradient(a)),
        "div": on.divide,
        "expm1": partial(with_partials, on, on.expm1, lambda _, a: on.exp(a)),
        "min": lambda a, b: _unless_nan(on, b < a, a, b),
        "max": lambda a, b: _unless_nan(on, a < b, a, b),
        "rem": partial(_smooth_rem, on),
        "sinpi": partial(_smooth_half_turns, on, False),
        "cospi": partial(_smooth_half_turns, on, True),
    }
