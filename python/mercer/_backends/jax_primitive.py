"""A JAX primitive that runs in Go, under `jit` too, and so does its gradient.

Whatever else JAX does to it (forward mode, higher derivatives, other platforms) is
done to the replayed program.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np
from jax import Array as Tensor
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from mercer._arrays import FLOAT64
from mercer._backends.call import XLA_TARGET, Call, xla_operands
from mercer._backends.rule import Function, Mask, MultiFunction, chosen, placed, restricted
from mercer._runtime import extension
from mercer._runtime.program import NO_PARAMS
from mercer._typing import Array

if TYPE_CHECKING:
    from mercer.matrix._tape import Tape

Tensors = Sequence[Tensor]
# A tangent or a cotangent for each argument, or None.
Optionals = Sequence[Tensor | None]

jax.ffi.register_ffi_target(XLA_TARGET, extension.go.xla_handler(), platform="cpu")

# With less work for each member, a batch is replayed sooner than it is looped over.
_LEAST_COMPILED_WORK, _LEAST_EAGER_WORK = 2_000, 100_000

# It left `jax.experimental` in JAX 0.8.
_enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64

_primitive = Primitive("mercer")
_primitive.multiple_results = True


class Spec(NamedTuple):
    """A result's shape and dtype. JAX's own classes for that are slow to make."""

    shape: tuple[int, ...]
    dtype: np.dtype


def _like(arrays: Tensors) -> list[Spec]:
    return [Spec(array.shape, array.dtype) for array in arrays]


def jvp(function: MultiFunction, args: Tensors, tangents: Optionals) -> tuple[Tensors, Tensors]:
    """Return a function's results and their tangents. An argument with None stays still."""
    moving = [tangent is not None for tangent in tangents]
    some = chosen(args, moving), chosen(tangents, moving)
    return jax.jvp(restricted(function, args, moving), *some)


def _tangent_of(function: MultiFunction, moving: Mask) -> MultiFunction:
    """Return a function's jvp, of its arguments and then the tangents of the moving ones."""
    count = len(moving)
    return lambda *both: jvp(function, both[:count], placed(both[count:], moving))[1]


def _gradients(
    function: MultiFunction, args: Tensors, wanted: Mask, cotangents: Tensors
) -> Tensors:
    vjp = jax.vjp(restricted(function, args, wanted), *chosen(args, wanted))[1]
    return list(vjp(list(cotangents)))


@dataclass(eq=False, repr=False)
class Operation:
    """What the primitive computes: a list of arrays, in up to three ways."""

    # By JAX's own operations.
    replayed: MultiFunction
    shapes: Sequence[Spec]
    # In Go, on NumPy's views of concrete arrays, and in compiled code for the CPU.
    native: Callable[..., Sequence[Array]] | None = None
    compiled: MultiFunction | None = None
    # Returns about how many numbers one call of Go handles.
    work: Callable[[], int] = int

    def __call__(self, *args: Tensor) -> Tensors:
        return _primitive.bind(*args, operation=self)

    def __repr__(self) -> str:
        return type(self).__name__

    def scope(self) -> AbstractContextManager[object]:
        """Return the settings of JAX's under which this is computed."""
        return nullcontext()

    def batched(self, mapped: Mask, count: int) -> Operation:
        """Return the operation for `count` members: the first axis of the `mapped` arguments."""
        return _Batched(self, mapped, count)

    def jvp(self, args: Tensors, tangents: Optionals) -> tuple[Tensors, Tensors]:
        """Return the results and their tangents."""
        return jvp(self.replayed, args, tangents)

    def transpose(self, cotangents: Tensors, args: Tensors) -> Optionals:
        """Return the cotangents of the undefined arguments, in which the operation is linear."""
        linear = [*map(ad.is_undefined_primal, args)]
        origin = [ad.zeros_like_aval(a.aval) if ad.is_undefined_primal(a) else a for a in args]
        return placed(_gradients(self.replayed, origin, linear, cotangents), linear)


class Value(Operation):
    """The output of a call, from its inputs."""

    def __init__(self, call: Call, replay: Callable[[Tensors], Tensor], inputs: Tensors) -> None:
        (program, params), self.call, self.native_vjp = call, call, call.vjp
        sizes = [array.shape for array in inputs[len(params.live) :]]
        shapes = [Spec(program.output_shape(sizes), inputs[-1].dtype)]
        super().__init__(
            lambda *inputs: [replay(inputs)],
            shapes,
            call.value,
            lambda *inputs: _custom_call(call.operands(*inputs), shapes, len(params.live)),
            partial(program.work, sizes),
        )

    def jvp(self, args: Tensors, tangents: Optionals) -> tuple[Tensors, Tensors]:
        moving = [tangent is not None for tangent in tangents]
        if not self.call.is_total:
            return self(*args), _Tangent(self, moving)(*args, *chosen(tangents, moving))
        # A total's only tensor parameter is a random key, which has no gradient.
        keys = len(self.call.params.live)
        wanted = [False] * keys + moving[keys:]
        total, *gradients = self._total_and_gradients(args, wanted)
        terms = map(jnp.vdot, gradients, chosen(tangents, wanted))
        return [total], [sum(terms, jnp.zeros_like(total))]

    def _total_and_gradients(self, inputs: Tensors, wanted: Mask) -> Tensors:
        def replayed(*inputs: Tensor) -> Tensors:
            function = restricted(self.replayed, inputs, wanted)
            (total,), vjp = jax.vjp(function, *chosen(inputs, wanted))
            return [total, *vjp([jnp.ones_like(total)])]

        program, params = self.call
        both = Call(program.variant(params.positions(wanted)[1], False), params)  # type: ignore[attr-defined]
        shapes = [*self.shapes, *_like(chosen(inputs, wanted))]
        native = partial(self.call.total_and_gradients, wanted)
        return Operation(
            replayed, shapes, native, lambda *a: _custom_call(both.operands(*a), shapes), self.work
        )(*inputs)

    def compiled_vjp(self, wanted: Mask, *args: Tensor) -> Tensors:
        operands, shapes = self.call.vjp_operands(wanted, *args), _like(chosen(args[:-1], wanted))
        return _custom_call(operands, shapes, len(self.call.params.live))


def of_tape(tape: Tape, play: Callable[[Tensors], Tensors]) -> Operation:
    """Return the operation that gives the arrays which Go makes for a tape in float64."""
    shapes = [Spec(shape, FLOAT64) for shape, _ in tape.made.values()]

    def replayed(*inputs: Tensor) -> Tensors:
        outputs = play(inputs)
        return [outputs[k] for k in tape.made]

    def compiled(*inputs: Tensor) -> Tensors:
        return _custom_call(xla_operands(tape.request, NO_PARAMS, (), inputs), shapes)

    return Operation(replayed, shapes, None, compiled, lambda: _LEAST_EAGER_WORK)


class WithVjp(Operation):
    """The result of `Framework.with_vjp`, from the arrays and then all that `forward` found."""

    def __init__(
        self, vjp: MultiFunction, replayed: Function, arrays: Tensors, result: Tensor
    ) -> None:
        count = self.count = len(arrays)
        self.vjp = vjp

        def found(*args: Tensor) -> Tensors:
            return [args[count]]

        super().__init__(
            lambda *args: [replayed(*args[:count])],
            _like([result]),
            found,
            found,
            lambda: _LEAST_EAGER_WORK,
        )

    def jvp(self, args: Tensors, tangents: Optionals) -> tuple[Tensors, Tensors]:
        moving = [k < self.count and tangent is not None for k, tangent in enumerate(tangents)]
        return self(*args), _Tangent(self, moving)(*args, *chosen(tangents, moving))

    def native_vjp(self, wanted: Mask, *views: Array) -> Sequence[Array]:
        return [*map(np.asarray, self.compiled_vjp(wanted, *map(from_numpy, views)))]

    def compiled_vjp(self, wanted: Mask, *args: Tensor) -> Tensors:
        count = self.count
        return self.vjp(tuple(wanted[:count]), *args[:count], args[-1], *args[count:-1])


class _Tangent(Operation):
    """The tangent of a value, from its inputs and then the tangents of the moving ones.

    Reverse mode never computes it. It only transposes it, which gives Go's gradient: the value's
    `native_vjp` or `compiled_vjp`, of a mask, the inputs and the cotangent.
    """

    def __init__(self, value: Value | WithVjp, moving: Mask) -> None:
        super().__init__(_tangent_of(value.replayed, moving), value.shapes)
        self.value, self.moving = value, moving

    def transpose(self, cotangents: Tensors, args: Tensors) -> Optionals:
        inputs, tangents = args[: len(self.moving)], args[len(self.moving) :]
        linear = [*map(ad.is_undefined_primal, tangents)]
        wanted = [bool(want) for want in placed(linear, self.moving)]
        gradients = Operation(
            lambda *args: _gradients(self.value.replayed, args[:-1], wanted, args[-1:]),
            _like(chosen(inputs, wanted)),
            partial(self.value.native_vjp, wanted),
            partial(self.value.compiled_vjp, wanted),
            self.value.work,
        )
        return [None] * len(inputs) + placed(gradients(*inputs, *cotangents), linear)


class _Batched(Operation):
    """A loop over Go for a batch, or JAX's own `vmap` of the replay if the members are small."""

    def __init__(self, member: Operation, mapped: Mask, count: int) -> None:
        self.member, self.mapped, self.axes = member, mapped, placed([0] * sum(mapped), mapped)

        def native(*views: Array) -> Sequence[Array]:
            assert member.native
            results = map(restricted(member.native, views, mapped), *chosen(views, mapped))
            return [np.stack(parts) for parts in zip(*results, strict=True)]

        is_looped = member.compiled and member.work() >= _LEAST_COMPILED_WORK
        super().__init__(
            jax.vmap(member.replayed, tuple(self.axes)),
            [Spec((count, *shape.shape), shape.dtype) for shape in member.shapes],
            native if member.native and count and member.work() >= _LEAST_EAGER_WORK else None,
            jax.vmap(member.compiled, tuple(self.axes)) if is_looped else None,
            member.work,
        )

    def jvp(self, args: Tensors, tangents: Optionals) -> tuple[Tensors, Tensors]:
        return jax.vmap(self.member.jvp, (self.axes, self.axes))(list(args), list(tangents))

    def transpose(self, cotangents: Tensors, args: Tensors) -> Optionals:
        def of_member(arg: Tensor, value: Tensor | None, mapped: bool) -> Tensor:
            if value is None:
                return ad.UndefinedPrimal(ShapedArray(arg.aval.shape[mapped:], arg.aval.dtype))
            return value

        def one(cotangents: Tensors, values: Optionals) -> Optionals:
            return self.member.transpose(cotangents, [*map(of_member, args, values, self.mapped)])

        values = [None if ad.is_undefined_primal(arg) else arg for arg in args]
        found = jax.vmap(one, (0, self.axes))(list(cotangents), values)
        return [g if g is None or m else g.sum(0) for g, m in zip(found, self.mapped, strict=True)]


class InDouble(Operation):
    """A function that uses float64 inside, though JAX has that switched off.

    JAX would round whatever it traced later, so transformations are applied inside too.
    """

    def scope(self) -> AbstractContextManager[object]:
        return _enable_x64(True)

    def batched(self, mapped: Mask, count: int) -> Operation:
        batched = _Batched(self, mapped, count)
        return InDouble(batched.replayed, batched.shapes)

    def jvp(self, args: Tensors, tangents: Optionals) -> tuple[Tensors, Tensors]:
        moving = [tangent is not None for tangent in tangents]
        tangent = InDouble(_tangent_of(self.replayed, moving), self.shapes)
        return self(*args), tangent(*args, *chosen(tangents, moving))

    def transpose(self, cotangents: Tensors, args: Tensors) -> Optionals:
        linear = [*map(ad.is_undefined_primal, args)]
        defined = [not each for each in linear]
        avals, count = [arg.aval for arg in chosen(args, linear)], len(cotangents)

        def transposed(*both: Tensor) -> Tensors:
            function = restricted(self.replayed, placed(both[count:], defined), linear)
            return jax.linear_transpose(lambda *a: [*function(*a)], *avals)([*both[:count]])

        operation = InDouble(transposed, _like(avals))
        return placed(operation(*cotangents, *chosen(args, defined)), linear)


def from_numpy(array: Array) -> Tensor:
    """Share an array's memory as `device_put` does, in a third of the time."""
    return jax.make_array_from_callback(array.shape, _sharding(), lambda _: array)


@cache
def _sharding() -> jax.sharding.Sharding:
    return jax.sharding.SingleDeviceSharding(jax.devices()[0])


def _joined(vectors: Tensors) -> Tensor:
    """Concatenate in groups. XLA computes up to eight parts in one loop, and more one by one."""
    if len(vectors) <= 8:
        return jnp.concatenate(vectors)
    groups = (_joined(vectors[first : first + 8]) for first in range(0, len(vectors), 8))
    return _joined([*map(jax.lax.optimization_barrier, groups)])


def _custom_call(operands: list[Tensor], shapes: Sequence[Spec], tensors: int = 0) -> Tensors:
    """Call Go on what `xla_operands` gave for so many tensor parameters."""
    if tensors > 2:
        # XLA would compute each in a loop of its own, and wake its threads for those.
        operands[1 : 1 + tensors] = [_joined([t.ravel() for t in operands[1 : 1 + tensors]])]
    results = [jax.ShapeDtypeStruct(*shape) for shape in shapes]
    return list(jax.ffi.ffi_call(XLA_TARGET, results, vmap_method="expand_dims")(*operands))


def _arrays(args: Tensors) -> Tensors:
    """Give Python's numbers a shape. JAX hands them to a primitive's rules as they came."""
    return [jnp.asarray(arg) if isinstance(arg, int | float) else arg for arg in args]


def _eager(*args: Tensor, operation: Operation) -> Tensors:
    if operation.native is None:
        arrays = _arrays(args)
        with operation.scope():
            return operation.replayed(*arrays)
    return [*map(from_numpy, operation.native(*map(np.asarray, _arrays(args))))]


def _lower(context: mlir.LoweringRuleContext, *args: object, operation: Operation) -> object:
    module = context.module_context
    # An exported function must run where Mercer is not installed.
    here = tuple(module.platforms) == ("cpu",) and not module.lowering_parameters.for_export
    with operation.scope():
        return mlir.lower_fun((here and operation.compiled) or operation.replayed)(context, *args)


def _jvp(args: Tensors, tangents: Tensors, operation: Operation) -> tuple[Tensors, Tensors]:
    return operation.jvp(
        _arrays(args), [None if type(t) is ad.Zero else t for t in _arrays(tangents)]
    )


def _transpose(cotangents: Tensors, *args: Tensor, operation: Operation) -> Optionals:
    return operation.transpose([*map(ad.instantiate_zeros, cotangents)], _arrays(args))


def _batch(
    args: Tensors, axes: Sequence[int | None], operation: Operation
) -> tuple[Tensors, list[int]]:
    pairs, mapped = zip(_arrays(args), axes, strict=True), [axis is not None for axis in axes]
    leading = [arg if axis is None else jnp.moveaxis(arg, axis, 0) for arg, axis in pairs]
    results = operation.batched(mapped, chosen(leading, mapped)[0].shape[0])(*leading)
    return results, [0] * len(results)


_primitive.def_impl(_eager)
_primitive.def_abstract_eval(lambda *args, operation: [ShapedArray(*s) for s in operation.shapes])
mlir.register_lowering(_primitive, _lower)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
