"""A JAX primitive that runs in Go, under `jit` too, and so does its gradient.

Whatever else JAX does to it (forward mode, deeper derivatives, other platforms) is
done to the replayed program.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from mercer._backends.base import Parameters
from mercer._backends.rule import Function, chosen, placed, restricted
from mercer._backends.tensors import (
    evaluate_in_go,
    gradients_in_go,
    packed_with,
    positions_wanted,
)
from mercer._runtime import extension
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import FIXED, Array, Program

_TARGET = "mercer_run"
jax.ffi.register_ffi_target(_TARGET, extension.go.xla_handler(), platform="cpu")

# With less work for each member, a batch is replayed sooner than it is looped over.
_LEAST_COMPILED_WORK, _LEAST_EAGER_WORK = 2_000, 100_000

_primitive = Primitive("mercer")
_primitive.multiple_results = True


class Call:
    """What the primitive computes: a list of arrays."""

    def replayed(self, *args: Any) -> list[Any]:
        """Compute with JAX's own operations."""
        raise NotImplementedError

    def shapes(self, *args: Any) -> list[Any]:
        """Return the results' abstract values."""
        raise NotImplementedError

    def work(self, *args: Any) -> int:
        """Return about how many numbers one call of Go would handle, or 0 if there is none."""
        return 0

    def eager(self, *args: Any) -> list[Any]:
        """Compute on concrete arrays."""
        return self.replayed(*args)

    def compiled(self, *args: Any) -> list[Any]:
        """Compute in code for the CPU."""
        return self.replayed(*args)

    def jvp(self, args: Sequence[Any], moving: Sequence[bool], tangents: Any) -> tuple[Any, Any]:
        """Return the results, and their tangents as the arguments that are `moving` move."""
        return jax.jvp(restricted(self.replayed, args, moving), chosen(args, moving), tangents)

    def transposed(self, cotangents: Sequence[Any], args: Sequence[Any]) -> list[Any]:
        """Return the cotangents of the undefined arguments, in which the call is linear."""
        linear = [ad.is_undefined_primal(arg) for arg in args]
        origin = [ad.zeros_like_aval(arg.aval) for arg in chosen(args, linear)]
        pullback = jax.vjp(restricted(self.replayed, args, linear), *origin)[1]
        return placed(pullback(list(cotangents)), linear)

    def __call__(self, *args: Any) -> list[Any]:
        return _primitive.bind(*args, call=self)

    def __repr__(self) -> str:
        return type(self).__name__


@dataclass(eq=False, repr=False)
class Value(Call):
    """A program's output, from its tensor parameters and then its arrays."""

    program: Program
    params: Parameters
    replay: Function

    def replayed(self, *inputs: Any) -> list[Any]:
        return [self.replay(self.program, self.params, inputs)]

    def shapes(self, *inputs: Any) -> list[Any]:
        shape = self.program.output_shape([a.shape for a in inputs[len(self.params.live) :]])
        return [jax.core.ShapedArray(shape, inputs[-1].dtype)]

    def work(self, *inputs: Any) -> int:
        return self.program.work([a.shape for a in inputs[len(self.params.live) :]])

    def eager(self, *inputs: Any) -> list[Any]:
        return [_from_numpy(evaluate_in_go(self.program, self.params, _views(inputs)))]

    def compiled(self, *inputs: Any) -> list[Any]:
        params = self.params
        return _run(self.program, params.packed, params.offsets, inputs, self.shapes(*inputs))

    def jvp(self, args: Sequence[Any], moving: Sequence[bool], tangents: Any) -> tuple[Any, Any]:
        if not (isinstance(self.program, LossProgram) and self.program.is_total):
            return self(*args), _Tangent(self, moving)(*args, *tangents)
        # A loss's only tensor parameter is a key, which has no gradient.
        keys = len(self.params.live)
        wanted = [False] * keys + list(moving[keys:])
        value, *gradients = _WithGradients(self, wanted)(*args)
        pairs = zip(gradients, tangents[sum(moving[:keys]) :], strict=True)
        return [value], [sum(((g * t).sum() for g, t in pairs), jax.numpy.zeros_like(value))]


@dataclass(eq=False, repr=False)
class _WithGradients(Call):
    """The total of a loss, and from the same call its gradients for the wanted inputs."""

    value: Value
    wanted: Sequence[bool]

    def replayed(self, *inputs: Any) -> list[Any]:
        function = restricted(self.value.replayed, inputs, self.wanted)
        (total,), pullback = jax.vjp(function, *chosen(inputs, self.wanted))
        return [total, *pullback([jax.numpy.ones_like(total)])]

    def shapes(self, *inputs: Any) -> list[Any]:
        gradients = [jax.core.ShapedArray(a.shape, a.dtype) for a in chosen(inputs, self.wanted)]
        return self.value.shapes(*inputs) + gradients

    def work(self, *inputs: Any) -> int:
        return self.value.work(*inputs)

    def eager(self, *inputs: Any) -> list[Any]:
        routine: Any = self.value.program
        params, views = self.value.params, _views(inputs)
        total, gradients = routine.with_gradients(
            packed_with(params, views),
            views[len(params.live) :],
            positions_wanted(params, self.wanted)[1],
        )
        return [_from_numpy(array) for array in (total, *gradients)]

    def compiled(self, *inputs: Any) -> list[Any]:
        routine: Any = self.value.program
        params = self.value.params
        both = routine.variant(positions_wanted(params, self.wanted)[1], False)
        return _run(both, params.packed, params.offsets, inputs, self.shapes(*inputs))


@dataclass(eq=False, repr=False)
class _Tangent(Call):
    """The tangent of a value, from its inputs and then the tangents of the moving ones."""

    value: Value
    moving: Sequence[bool]

    def replayed(self, *args: Any) -> list[Any]:
        inputs, tangents = args[: len(self.moving)], list(args[len(self.moving) :])
        return Call.jvp(self.value, inputs, self.moving, tangents)[1]

    def shapes(self, *args: Any) -> list[Any]:
        return self.value.shapes(*args[: len(self.moving)])

    def transposed(self, cotangents: Sequence[Any], args: Sequence[Any]) -> list[Any]:
        inputs, tangents = args[: len(self.moving)], args[len(self.moving) :]
        linear = [ad.is_undefined_primal(tangent) for tangent in tangents]
        wanted = [bool(want) for want in placed(linear, self.moving)]
        gradients = _Gradient(self.value, wanted)(*inputs, *cotangents)
        return [None] * len(inputs) + placed(gradients, linear)


@dataclass(eq=False, repr=False)
class _Gradient(Call):
    """The gradients of a value for the wanted inputs, from all inputs and then a cotangent."""

    value: Value
    wanted: Sequence[bool]

    def replayed(self, *args: Any) -> list[Any]:
        *inputs, cotangent = args
        function = restricted(self.value.replayed, inputs, self.wanted)
        return list(jax.vjp(function, *chosen(inputs, self.wanted))[1]([cotangent]))

    def shapes(self, *args: Any) -> list[Any]:
        return [jax.core.ShapedArray(a.shape, a.dtype) for a in chosen(args[:-1], self.wanted)]

    def work(self, *args: Any) -> int:
        return self.value.work(*args[:-1])

    def eager(self, *args: Any) -> list[Any]:
        *views, cotangent = _views(args)
        found = gradients_in_go(
            self.value.program, self.value.params, views, cotangent, self.wanted
        )
        return [_from_numpy(gradient) for gradient in chosen(found, self.wanted)]

    def compiled(self, *args: Any) -> list[Any]:
        program, params = self.value.program, self.value.params
        packed, offsets, operands = params.packed, params.offsets, list(args)
        if program.output["axes"] == FIXED:
            # The cotangent is one more parameter.
            operands.insert(len(offsets), operands.pop())
            packed, offsets = np.pad(packed, (0, args[-1].size)), [*offsets, len(packed)]
        positions = positions_wanted(params, self.wanted)
        shapes, count = self.shapes(*args), len(positions[0])
        by_param, by_array = shapes[:count], shapes[count:]
        gradient = program.gradient(*positions)
        if not by_param:
            return _run(gradient, packed, offsets, operands, by_array)

        ends = np.cumsum([shape.size for shape in by_param]).tolist()
        joined = jax.ShapeDtypeStruct((ends[-1],), np.result_type(*(p.dtype for p in by_param)))
        joined, *rest = _run(gradient, packed, offsets, operands, [joined, *by_array])
        return [
            joined[end - shape.size : end].reshape(shape.shape).astype(shape.dtype)
            for end, shape in zip(ends, by_param, strict=True)
        ] + rest


@dataclass(eq=False, repr=False)
class _Mapped(Call):
    """Another call for each member of a batch: the first axis of the `mapped` arguments."""

    call: Call
    mapped: Sequence[bool]

    @property
    def axes(self) -> tuple[int | None, ...]:
        return tuple(0 if each else None for each in self.mapped)

    def _member(self, args: Sequence[Any]) -> list[Any]:
        pairs = zip(args, self.mapped, strict=True)
        return [jax.core.ShapedArray(a.shape[each:], a.dtype) for a, each in pairs]

    def work(self, *args: Any) -> int:
        return self.call.work(*self._member(args))

    def replayed(self, *args: Any) -> list[Any]:
        return jax.vmap(self.call.replayed, self.axes)(*args)

    def shapes(self, *args: Any) -> list[Any]:
        count = chosen(args, self.mapped)[0].shape[0]
        shapes = self.call.shapes(*self._member(args))
        return [jax.core.ShapedArray((count, *shape.shape), shape.dtype) for shape in shapes]

    def eager(self, *args: Any) -> list[Any]:
        views = _views(args)
        members = [*zip(*chosen(views, self.mapped), strict=True)]
        if self.work(*args) < _LEAST_EAGER_WORK or not members:
            return self.replayed(*args)
        one = restricted(self.call.eager, views, self.mapped)
        results = zip(*(one(*member) for member in members), strict=True)
        return [_from_numpy(np.stack(parts)) for parts in results]

    def compiled(self, *args: Any) -> list[Any]:
        if self.work(*args) < _LEAST_COMPILED_WORK:
            return self.replayed(*args)
        one = restricted(self.call.compiled, args, self.mapped)
        return jax.lax.map(lambda member: one(*member), chosen(args, self.mapped))

    def jvp(self, args: Sequence[Any], moving: Sequence[bool], tangents: Any) -> tuple[Any, Any]:
        def one(args: Any, tangents: Any) -> tuple[Any, Any]:
            return self.call.jvp(args, moving, tangents)

        axes = list(self.axes), chosen(self.axes, moving)
        return jax.vmap(one, axes)(list(args), list(tangents))

    def transposed(self, cotangents: Sequence[Any], args: Sequence[Any]) -> list[Any]:
        linear = [ad.is_undefined_primal(arg) for arg in args]
        known = [not each for each in linear]
        shapes = self._member([getattr(arg, "aval", arg) for arg in args])

        def one(cotangents: Any, some: Any) -> list[Any]:
            given = iter(some)
            pairs = zip(shapes, linear, strict=True)
            member = [ad.UndefinedPrimal(shape) if each else next(given) for shape, each in pairs]
            return chosen(self.call.transposed(cotangents, member), linear)

        found = jax.vmap(one, (0, chosen(self.axes, known)))(list(cotangents), chosen(args, known))
        pairs = zip(found, chosen(self.mapped, linear), strict=True)
        return placed([each if mapped else each.sum(0) for each, mapped in pairs], linear)


def _from_numpy(array: Array) -> Any:
    # This shares memory as `device_put` does, in a third of the time.
    return jax.make_array_from_callback(array.shape, _sharding(), lambda _: array)


@cache
def _sharding() -> Any:
    return jax.sharding.SingleDeviceSharding(jax.devices()[0])


def _views(arrays: Sequence[Any]) -> list[Array]:
    return [np.asarray(array) for array in arrays]


def _run(
    program: Program, packed: Array, offsets: Sequence[int], operands: Any, shapes: Sequence[Any]
) -> list[Any]:
    """Call core/bridge's RunCompiled."""
    known = (
        np.frombuffer(program.request, np.uint8),
        packed.view(np.uint8),
        np.array(offsets, np.int32),
    )
    results = [jax.ShapeDtypeStruct(shape.shape, shape.dtype) for shape in shapes]
    return list(jax.ffi.ffi_call(_TARGET, results)(*known, *operands))


def _arrays(args: Sequence[Any]) -> list[Any]:
    """Give Python's numbers a shape. JAX hands them to a primitive's rules as they came."""
    return [jax.numpy.asarray(arg) if isinstance(arg, int | float) else arg for arg in args]


def _lower(context: Any, *args: Any, call: Call) -> Any:
    module = context.module_context
    # An exported function must run where Mercer is not installed.
    here = tuple(module.platforms) == ("cpu",) and not module.lowering_parameters.for_export
    return mlir.lower_fun(call.compiled if here else call.replayed)(context, *args)


def _jvp(args: Sequence[Any], tangents: Sequence[Any], call: Call) -> tuple[Any, Any]:
    moving = [type(tangent) is not ad.Zero for tangent in tangents]
    return call.jvp(_arrays(args), moving, _arrays(chosen(tangents, moving)))


def _transpose(cotangents: Sequence[Any], *args: Any, call: Call) -> list[Any]:
    return call.transposed([ad.instantiate_zeros(c) for c in cotangents], _arrays(args))


def _batch(args: Sequence[Any], axes: Sequence[Any], call: Call) -> tuple[Any, list[int]]:
    pairs = zip(_arrays(args), axes, strict=True)
    leading = [arg if axis is None else jax.numpy.moveaxis(arg, axis, 0) for arg, axis in pairs]
    results = _Mapped(call, [axis is not None for axis in axes])(*leading)
    return results, [0] * len(results)


_primitive.def_impl(lambda *args, call: call.eager(*_arrays(args)))
_primitive.def_abstract_eval(lambda *args, call: call.shapes(*args))
mlir.register_lowering(_primitive, _lower)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
