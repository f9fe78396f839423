"""AutoGrad: values and gradients run in Go, and deeper derivatives are replayed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.builtins import tuple as traced_tuple
from autograd.core import make_jvp, make_vjp
from autograd.extend import defjvp_argnums, defvjp_argnums, primitive
from autograd.numpy.numpy_vjps import unbroadcast
from autograd.scipy.special import erfc
from autograd.tracer import getval, isbox

from mercer._arrays import as_real, precision_of, readable
from mercer._backends.base import Parameters
from mercer._backends.primitives import Primitives, Shape
from mercer._backends.rule import Function, Rule, chosen, placed, restricted
from mercer._backends.tensors import TensorFramework, evaluate_in_go, gradients_in_go
from mercer._runtime.program import Program


def _differentiable(forward: Function, pull: Function, push: Function) -> Function:
    """Return a primitive on arguments that follow one which is never traced.

    pull and push are as in a Rule, and get that one first.
    """
    function = primitive(forward)

    def vjp(positions: Sequence[int], _: Any, args: Sequence[Any], __: Any) -> Function:
        wanted = [k in positions for k in range(1, len(args))]

        def gradients(cotangent: Any) -> list[Any]:
            found = pull(args[0], args[1:], cotangent, wanted)
            return [unbroadcast(found[k - 1], anp.metadata(args[k])) for k in positions]

        return gradients

    def jvp(positions: Sequence[int], given: Any, output: Any, args: Any, _: Any) -> Any:
        tangents = dict(zip(positions, given, strict=True))
        tangent = push(args[0], args[1:], [tangents.get(k) for k in range(1, len(args))])
        return tangent + np.zeros(output.shape, output.dtype)

    defvjp_argnums(function, vjp)
    defjvp_argnums(function, jvp)
    return function


def _pull(function: Function, args: Sequence[Any], cotangent: Any, wanted: Sequence[bool]) -> Any:
    """Return AutoGrad's own gradients of a function, for the wanted arguments."""
    of_wanted = restricted(function, args, wanted)
    pullback = make_vjp(lambda some: of_wanted(*some), traced_tuple(chosen(args, wanted)))[0]
    return placed(pullback(cotangent), wanted)


def _push(function: Function, args: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """Return AutoGrad's own tangent of a function."""

    def along(step: Any) -> Any:
        return function(
            *(a if t is None else a + step * t for a, t in zip(args, tangents, strict=True))
        )

    return make_jvp(along, 0.0)(1.0)[1]


def _quietly(function: Function) -> Function:
    """Silence NumPy, since Go's formulas compute branches that they then discard."""

    def quiet(*args: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*args)

    return quiet


_custom = _differentiable(
    _quietly(lambda rule, *args: rule.forward(*args)),
    lambda rule, *rest: rule.pull(*rest),
    lambda rule, *rest: rule.push(*rest),
)


class AutoGradPrimitives(Primitives):
    """Replay's operations on AutoGrad's arrays."""

    def constant(self, value: Any, model: Any) -> Any:
        return np.asarray(value, model.dtype)

    def draw(self, normal: bool, key: Any, stream: int, shape: Shape, model: Any) -> Any:
        generator = np.random.default_rng([*map(int, getval(key)), stream])
        return (generator.standard_normal if normal else generator.random)(shape, model.dtype)

    def stop(self, array: Any) -> Any:
        return getval(array)

    def broadcast_to(self, array: Any, shape: Shape) -> Any:
        # AutoGrad's own has a derivative only for some shapes.
        return array if array.shape == shape else array + np.zeros(shape, array.dtype)

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        shape = np.broadcast_shapes(np.shape(condition), a.shape, b.shape)
        return anp.where(condition, self.broadcast_to(a, shape), self.broadcast_to(b, shape))

    def custom(self, rule: Rule, *args: Any) -> Any:
        return _custom(rule, *args)

    def recomputed(self, function: Function, *args: Any) -> tuple[Any, ...]:
        # Only deeper derivatives are replayed, and AutoGrad keeps all that those compute.
        return function(*args)


def _replayed(call: tuple[Program, Parameters]) -> Function:
    return _quietly(lambda *inputs: FRAMEWORK.replay(*call, inputs))


def _pull_natively(
    call: tuple[Program, Parameters], inputs: Sequence[Any], cotangent: Any, wanted: Sequence[bool]
) -> Any:
    if isbox(cotangent) or any(map(isbox, inputs)):
        return _pull(_replayed(call), inputs, cotangent, wanted)
    views = [np.asarray(value) for value in inputs]
    return gradients_in_go(*call, views, readable(np.asarray(cotangent), views[-1].dtype), wanted)


_native = _differentiable(
    lambda call, *inputs: evaluate_in_go(call[0], call[1], [np.asarray(v) for v in inputs]),
    _pull_natively,
    lambda call, inputs, tangents: _push(_replayed(call), inputs, tangents),
)


class AutoGrad(TensorFramework):
    """The adapter for AutoGrad."""

    name = "AutoGrad"
    on = AutoGradPrimitives(anp, erfc)
    floats = {size: np.dtype(f"f{size}") for size in (2, 4, 8)}  # noqa: RUF012

    def precision(self, tensor: Any, name: str) -> Any:
        value = getval(tensor)
        return None if type(value) is float else precision_of(as_real(value, name))

    def place(self, value: Any, dtype: Any, model: Any) -> Any:
        if not isbox(value):
            return readable(np.asarray(value), dtype)
        if not isinstance(getval(value), np.ndarray):
            value = anp.array(value)
        return value if value.dtype == dtype else value.astype(dtype)

    def evaluate(self, program: Program, params: Parameters, arrays: Sequence[Any]) -> Any:
        return _native((program, params), *params.tensors, *arrays)

    def derivative(
        self, function: Callable[..., Any], argument: int, column: int
    ) -> Callable[..., Any]:
        def derivative(*args: Any) -> Any:
            def moved(point: Any) -> Any:
                return function(*args[:argument], point, *args[argument + 1 :])

            direction = np.zeros(args[argument].shape, args[argument].dtype)
            direction[..., column] = 1
            # Reverse mode covers more functions, and a pullback's pullback is forward mode.
            pullback, output = make_vjp(moved, args[argument])
            return make_vjp(pullback, np.zeros_like(getval(output)))[0](direction)

        return derivative


FRAMEWORK = AutoGrad()
