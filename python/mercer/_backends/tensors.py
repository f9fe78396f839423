"""What the adapters of all differentiating frameworks share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mercer._arrays import as_real, is_python_number, precision_of
from mercer._backends import is_tensor
from mercer._backends.base import Framework, Parameters
from mercer._backends.primitives import Primitives
from mercer._backends.replay import replay
from mercer._backends.script import Script, script_of
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import Array, Program


class TensorFramework(Framework):
    """A framework whose tensors carry gradients."""

    differentiates = True
    on: Primitives
    # The framework's dtypes, by their size in bytes.
    floats: dict[int, Any]

    def precision(self, tensor: Any, name: str) -> Any:
        """Return the dtype of results on `tensor`, or None if it follows the other values."""
        raise NotImplementedError

    def place(self, value: Any, dtype: Any, model: Any) -> Any:
        """Return a tensor or a NumPy array as a tensor of `dtype`, on the device of `model`."""
        raise NotImplementedError

    def convert(self, values: dict[str, Any], tensors: Sequence[Any] = ()) -> tuple[list[Any], Any]:
        if self.ready(given := [*values.values()]):
            return given, given[0].dtype
        found, precisions, models = [], set(), []
        for name, value in values.items():
            if is_tensor(value):
                precisions.add(self.precision(value, name))
                models.append(value)
            elif is_python_number(value):
                value = as_real(value, name)
            else:
                value = as_real(value, name)
                precisions.add(self.floats[precision_of(value).itemsize])
            found.append(value)
        precisions.discard(None)
        single, double = self.floats[4], self.floats[8]
        working = double if double in precisions or not precisions else single
        model = self.leader(models or tensors)
        arrays = [self.place(value, working, model) for value in found]
        return arrays, precisions.pop() if len(precisions) == 1 else working

    def leader(self, tensors: Sequence[Any]) -> Any:
        """Return the tensor that decides the device, if there is one."""
        return tensors[0] if tensors else None

    def like(self, value: Any, name: str, model: Any) -> Any:
        if is_tensor(value):
            self.precision(value, name)
        else:
            value = as_real(value, name)
        return self.place(value, model.dtype, model)

    def cast(self, array: Any, dtype: Any) -> Any:
        return self.place(array, dtype, array)

    def reshape(self, array: Any, shape: Sequence[int]) -> Any:
        return self.on.reshape(array, tuple(shape))

    def transpose(self, array: Any) -> Any:
        return self.on.transpose(array)

    def concat(self, arrays: Sequence[Any], axis: int) -> Any:
        return self.on.concatenate(list(arrays), axis)

    def sum(self, array: Any, axes: tuple[int, ...]) -> Any:
        return self.on.total(array, axes, keep=True)

    def greatest(self, array: Any, axes: tuple[int, ...]) -> Any:
        return self.on.amax(array, axis=axes, keepdims=True)

    def replay(self, program: Program, params: Parameters, inputs: Sequence[Any]) -> Any:
        """Evaluate in the framework. `inputs` are the tensor parameters and then the arrays."""
        if isinstance(program, LossProgram):
            return program.replay(self, params, inputs)
        count, model = len(params.live), inputs[-1]
        script = script_of(program, params.live, model.dtype == self.floats[4])
        placed = [self.place(tensor, model.dtype, model) for tensor in inputs[:count]]
        return self.play(script, script.numbers(params.packed), [*placed, *inputs[count:]])

    def play(self, script: Script, numbers: Sequence[Any], inputs: Sequence[Any]) -> Any:
        """Replay a script."""
        return replay(self.on, script, numbers, inputs)


def packed_with(params: Parameters, views: Sequence[Array]) -> Array:
    """Return all parameters in one vector. The first views are of the tensors among them."""
    if not params.live:
        return params.packed
    packed = params.packed.copy()
    for first, view in zip(params.offsets, views, strict=False):
        packed[first : first + view.size] = view.ravel()
    return packed


def evaluate_in_go(program: Program, params: Parameters, views: Sequence[Array]) -> Array:
    """Return the output, given views of the tensor parameters and then of the arrays."""
    output = program.evaluate(packed_with(params, views), views[len(params.live) :])
    return output.astype(views[-1].dtype, copy=False)


def positions_wanted(
    params: Parameters, wanted: Sequence[bool]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the positions in the program of the wanted tensor parameters and arrays."""
    return (
        tuple([k for k, want in zip(params.live, wanted, strict=False) if want]),
        tuple([k for k, want in enumerate(wanted[len(params.live) :]) if want]),
    )


def gradients_in_go(
    program: Program,
    params: Parameters,
    views: Sequence[Array],
    cotangent: Array,
    wanted: Sequence[bool],
) -> list[Any]:
    """Return the gradient for each view that is wanted, and None for the others."""
    by_param, by_array = program.backward(
        packed_with(params, views),
        views[len(params.live) :],
        cotangent,
        *positions_wanted(params, wanted),
    )
    found = iter(by_param + by_array)
    return [
        next(found).reshape(view.shape).astype(view.dtype, copy=False) if want else None
        for view, want in zip(views, wanted, strict=True)
    ]
