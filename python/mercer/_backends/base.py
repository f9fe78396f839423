"""What Mercer needs from an array framework: conversion, calling Go, and differentiation."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial, reduce
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mercer._arrays import FLOAT16, FLOAT32, FLOAT64, as_real, is_python_number, precision_of
from mercer._backends.arrays import MatrixOperations, Size
from mercer._backends.call import Layout, Parameters
from mercer._backends.rule import (
    Function,
    Mask,
    MultiFunction,
    Optionals,
    Rule,
    Tensors,
    chosen,
    placed,
    restricted,
)
from mercer._integers import check_exact
from mercer._runtime import extension
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import Program, distance_program
from mercer._runtime.replay import replay
from mercer._runtime.schedule import Schedule, schedule_of
from mercer._typing import Array, ArrayLike, DType, Tensor

if TYPE_CHECKING:
    from mercer.matrix._tape import Tape

# The base class of each framework's tensors, by package and name, and its adapter's module.
_ADAPTERS = {
    ("autograd", "ArrayBox"): "autograd",
    ("jax", "Array"): "jax",
    ("jax", "Tracer"): "jax",
    ("jaxlib", "ArrayImpl"): "jax",
    ("tensorflow", "Tensor"): "tensorflow",
    ("tensorflow", "Variable"): "tensorflow",
    ("tensorflow_probability", "DeferredTensor"): "tensorflow",
    ("torch", "Tensor"): "torch",
}


@lru_cache(maxsize=1024)
def adapter_name(kind: type) -> str | None:
    """Return the module that adapts a type of tensor, or None for any other type."""
    names = (
        _ADAPTERS.get((cls.__module__.partition(".")[0], cls.__name__)) for cls in kind.__mro__
    )
    return next(filter(None, names), None)


def is_tensor(value: object) -> bool:
    """Return whether `value` belongs to a framework other than NumPy."""
    return adapter_name(type(value)) is not None  # type: ignore[arg-type]


class Framework(MatrixOperations):
    """The adapter of one framework."""

    name: ClassVar[str]
    # The framework's dtypes, by their size in bytes.
    floats: ClassVar[Mapping[int, Any]] = {2: FLOAT16, 4: FLOAT32, 8: FLOAT64}
    # Whether a size can be None.
    leaves_sizes_open = False
    # Whether `in_blocks` is a loop in the framework, whose body is traced once.
    loops = False
    # Whether replay is always compiled, so that a chain of operations holds no temporary arrays.
    fuses = False

    # Conversion.

    def precision(self, tensor: Tensor, name: str) -> DType | None:
        """Check a tensor. Return the dtype of results on it, or None if it follows the others."""
        return precision_of(as_real(tensor, name))

    def place(self, value: Tensor, dtype: DType, model: Tensor | None, copy: bool = True) -> Tensor:
        """Return a tensor or a NumPy array as a tensor of `dtype`, on the device of `model`.

        Unless `copy` is false, a later write to a NumPy array cannot reach a gradient.
        """
        raise NotImplementedError

    def needs_no_conversion(self, arrays: Tensors) -> bool:
        """Return whether `convert` would leave these as they are. It may say no to be quick."""
        return False

    def records(self, tensors: Tensors) -> bool:
        """Return whether a backward pass may come to read what is computed from `tensors`."""
        return True

    def device_model(self, tensors: Tensors) -> Tensor | None:
        """Return the tensor that decides the device, if there is one."""
        return None

    def convert(
        self, values: Mapping[str, ArrayLike], tensors: Tensors = (), alone: bool = False
    ) -> tuple[list[Tensor], DType]:
        """Return the named values as arrays to compute on, and the dtype of results.

        The arrays share a device and are all float32 or all float64. `tensors` are the
        parameters, which give the device if no value does, but never the precision.
        `alone` promises that no further tensor joins the computation, which may save a copy.
        """
        arrays: list[Any] = [*values.values()]
        if self.needs_no_conversion(arrays):
            return arrays, arrays[0].dtype
        precisions, own = set(), []
        for k, (name, value) in enumerate(zip(values, arrays, strict=True)):
            if is_tensor(value):
                precisions.add(precision := self.precision(value, name))
                own.append(value)
                widened = precision is self.floats[8] and value.dtype != precision
                if widened and (integers := self.visible(value)) is not None:
                    check_exact(integers, name)
            else:
                arrays[k] = as_real(value, name)
                if not is_python_number(value):
                    precisions.add(self.floats[precision_of(arrays[k]).itemsize])
        found = [dtype for dtype in precisions if dtype is not None]
        working = self.floats[8 if self.floats[8] in found or not found else 4]
        model, copy = self.device_model(own or tensors), not alone or self.records(own)
        arrays = [self.place(array, working, model, copy) for array in arrays]
        return arrays, found[0] if len(found) == 1 else working

    def like(self, value: Any, name: str, model: Tensor) -> Tensor:
        """Return `value` as an array with the dtype and device of the converted `model`."""
        if is_tensor(value):
            self.precision(value, name)
        return self.place(value if is_tensor(value) else as_real(value, name), model.dtype, model)

    def cast(self, array: Tensor, dtype: DType) -> Tensor:
        """Return a result in the dtype that `convert` gave."""
        return array if array.dtype is dtype else self.place(array, dtype, array)

    def is_abstract(self, arrays: Tensors) -> bool:
        """Return whether values are unknown, so that failures can only show as NaN."""
        return False

    def visible(self, array: Tensor) -> Array | None:
        """Return the values as a NumPy array, without gradients, or None if they are unknown."""
        return None if self.is_abstract([array]) else np.asarray(self.stop_gradient(array))

    def to_numpy(self, array: Tensor) -> Array:
        """Return the values for a user, or raise if that would drop a gradient."""
        return np.asarray(array)

    def drops_gradient(self, tensor: Tensor) -> bool:
        """Return whether NumPy would take `tensor` without complaint, and lose its gradient."""
        return False

    # Programs.

    def evaluate(self, program: Program, params: Parameters, arrays: Tensors) -> Tensor:
        """Return the output of `program` in the dtype of the converted arrays, differentiably.

        Go computes the value and the gradient wherever it can read the tensors, and the rest is
        replayed. The output never shares memory that can change with an input.
        """
        return self.replay(program, params, [*params.tensors, *arrays])

    def layout(self, arrays: Tensors) -> Layout | None:
        """Return the layout of tensors that `extension.go.send` takes, and None for others."""
        return None

    def from_numpy(self, array: Array) -> Tensor:
        """Return a tensor on the memory of Go's output, in a framework that has a `layout`."""
        raise NotImplementedError

    def evaluate_plain(
        self, program: LossProgram, packed: Array, arrays: Tensors, layout: Layout
    ) -> Tensor:
        """Do as `evaluate`, for numbers and a plain layout. It saves a third of a small loss."""
        raise NotImplementedError

    def replay(self, program: Program, params: Parameters, inputs: Tensors) -> Tensor:
        """Evaluate in the framework. `inputs` are the tensor parameters and then the arrays."""
        if isinstance(program, LossProgram):
            return program.replay(self, params, inputs)
        count, model = len(params.live), inputs[-1]
        schedule = schedule_of(program, params.live, model.dtype == self.floats[4])
        tensors = [self.place(tensor, model.dtype, model) for tensor in inputs[:count]]
        return self.play(schedule, schedule.numbers(params.packed), [*tensors, *inputs[count:]])

    def sq_dist(self, a: Tensor, b: Tensor, *weights: Tensor) -> Tensor:
        """Return Σ_c ((a_c − b_c)·w_c)² for all pairs of points, as a program of its own."""
        program = distance_program(a.shape[-1], bool(weights))
        return self.evaluate(program, Parameters(weights, [a.shape[-1]]), [a, b])

    def play(self, schedule: Schedule, numbers: Sequence[float | Array], inputs: Tensors) -> Tensor:
        return replay(self, schedule, numbers, inputs)

    # Differentiation.

    def vjp(self, function: MultiFunction, args: Tensors) -> tuple[Tensors, MultiFunction]:
        """Return a function's results, and the function from their cotangents to its gradients."""
        raise NotImplementedError

    def custom_derivative(self, rule: Rule, *args: Tensor) -> Tensors:
        """Apply a function with its own derivatives, keeping only `args` for them."""
        raise NotImplementedError

    def with_partials(self, forward: Function, partial_by: Function, *args: Tensor) -> Tensor:
        """Apply an element-wise function whose derivative by argument k is partial_by(k, *args)."""

        def vjp(args: Tensors, cotangents: Tensors, wanted: Mask) -> Optionals:
            (cotangent,) = cotangents
            return [cotangent * partial_by(k, *args) if w else None for k, w in enumerate(wanted)]

        def jvp(args: Tensors, tangents: Optionals) -> Tensors:
            terms = (t * partial_by(k, *args) for k, t in enumerate(tangents) if t is not None)
            return [reduce(operator.add, terms)]

        return self.custom_derivative(Rule(lambda *args: (forward(*args),), vjp, jvp), *args)[0]

    def gradients(
        self, function: MultiFunction, args: Tensors, cotangents: Tensors, wanted: Mask
    ) -> Tensors:
        """Return the framework's own gradients of a function, for the wanted arguments."""
        return self.vjp(restricted(function, args, wanted), chosen(args, wanted))[1](*cotangents)

    def jvp(self, function: MultiFunction, args: Tensors, tangents: Optionals) -> Tensors:
        """Return the tangents of a function's results. An argument with None stays still."""
        # A vjp is linear, and its own vjp is the jvp. Forward mode would not nest everywhere.
        moving = [tangent is not None for tangent in tangents]
        outputs, vjp = self.vjp(restricted(function, args, moving), chosen(args, moving))
        zeros = [self.zeros_like(self.stop_gradient(output)) for output in outputs]
        return self.vjp(vjp, zeros)[1](*chosen(tangents, moving))

    def derivative(self, function: Function, argument: int, column: int) -> Function:
        """Return the derivative of `function` by one column of one argument.

        Each entry of the function's result depends on just one point of that argument,
        so this is its directional derivative as that column moves in every point.
        """

        def derivative(*args: Tensor) -> Tensor:
            points = self.stop_gradient(args[argument])
            unit = self.constant(np.eye(1, points.shape[-1], column)[0], points)
            direction = self.broadcast_to(unit, self.shape_of(points))
            tangents = placed([direction], [k == argument for k in range(len(args))])
            return self.jvp(lambda *args: (function(*args),), args, tangents)[0]

        return derivative

    def checkpoint(self, function: MultiFunction, *args: Tensor) -> Tensors:
        """Apply a function that gives a tuple, and run it again for its derivatives."""

        def vjp(args: Tensors, cotangents: Tensors, wanted: Mask) -> Optionals:
            def gradients(*both: Tensor) -> Tensors:
                return tuple(self.gradients(function, both[: len(args)], both[len(args) :], wanted))

            return placed(self.checkpoint(gradients, *args, *cotangents), wanted)

        return self.custom_derivative(Rule(function, vjp, partial(self.jvp, function)), *args)

    def in_blocks(
        self, function: MultiFunction, size: Size, cut: Tensors, whole: Tensors
    ) -> Tensor:
        """Stack function(*blocks, *whole)[0] over blocks of `size` rows of the arrays `cut`."""
        if cut[0].shape[-2] <= size:
            return function(*cut, *whole)[0]
        parts = [
            self.checkpoint(function, *(a[..., first : first + size, :] for a in cut), *whole)[0]
            for first in range(0, cut[0].shape[-2], size)
        ]
        return self.concat(parts, -2)

    # Matrices.

    def play_tape(self, tape: Tape, inputs: Tensors) -> list[Tensor]:
        """Return the outputs of a tape, and then the arrays of its factor."""
        return tape.play(self.bind, inputs)

    def fingerprint(self, arrays: Tensors, is_private: bool) -> object:
        """Return what must stay equal for a factor to serve again, or None if none may be kept.

        The arrays are the matrix's, and then the one of its factor that users may write to,
        unless that is private.
        """
        exposed = arrays[:-1] if is_private else arrays
        return [_checksum(array) for array in exposed if type(array) is np.ndarray]

    def on_backward(self, tensors: Tensors, action: Callable[[], None]) -> None:
        """Call `action` when a backward pass has used up the graph behind `tensors`."""

    def needs_vjp(self, arrays: Tensors, is_dense: bool) -> bool:
        """Return whether `with_vjp` should give gradients, for a first matrix that may be dense."""
        return False

    def with_vjp(
        self, forward: MultiFunction, vjp: MultiFunction, replayed: Function, arrays: Tensors
    ) -> Tensor:
        """Return the first of forward(*arrays), with a gradient of its own.

        That is vjp(wanted, *arrays, cotangent, *forward(*arrays)). Higher derivatives are the
        framework's own, of `replayed`.
        """
        raise NotImplementedError


def _checksum(array: Array) -> object:
    """Return a value that changes if the array is written to."""
    if array.size <= 1024:
        return array.tobytes()
    return extension.go.send(b"matrix.checksum\n", array.ravel("K"))
