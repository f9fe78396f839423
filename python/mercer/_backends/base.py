"""What Mercer needs from an array framework, and NumPy's version of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mercer._arrays import FLOAT32, FLOAT64, as_real, is_python_number, precision_of, readable
from mercer._runtime.program import NO_PARAMS, Array, Program


class Parameters:
    """The values of a program's parameters.

    Each is a number, a float64 NumPy vector or a framework's tensor. A tensor has any
    shape with as many elements as the parameter's width, and is read at every call.
    """

    __slots__ = ("live", "offsets", "packed", "tensors", "values")

    def __init__(self, values: Sequence[Any] = (), widths: Sequence[int] = ()) -> None:
        self.values = values
        # The positions of the tensors, and where each starts in `packed`.
        self.live: tuple[int, ...] = ()
        self.offsets: list[int] = []
        self.tensors: list[Any] = []
        flat: list[float] = []
        for position, value in enumerate(values):
            if type(value) is float or type(value) is int:
                flat.append(value)
            elif type(value) is np.ndarray:
                flat += value.tolist()
            else:
                self.live += (position,)
                self.offsets.append(len(flat))
                self.tensors.append(value)
                flat += [0.0] * widths[position]
        # All values in one vector, with zeros where the tensors go.
        self.packed: Array = np.array(flat, FLOAT64) if flat else NO_PARAMS

    def without_tensors(self) -> Parameters:
        """Return a copy that a traced graph may keep, since it holds no tracer."""
        bare = Parameters()
        bare.live, bare.offsets, bare.packed = self.live, self.offsets, self.packed
        return bare


class Framework:
    """Runs programs on NumPy arrays. Subclasses do so for the other frameworks."""

    name = "NumPy"
    # Whether `derivative` works. If not, Go asks for finite differences.
    differentiates = False
    # Whether a size can be None.
    leaves_sizes_open = False

    def ready(self, arrays: Sequence[Any]) -> bool:
        """Return whether these are tensors that `convert` would leave as they are."""
        return False

    def drops_gradient(self, tensor: Any) -> bool:
        """Return whether NumPy would take `tensor` without complaint, and lose its gradient."""
        return False

    def convert(self, values: dict[str, Any], tensors: Sequence[Any] = ()) -> tuple[list[Any], Any]:
        """Return the named values as arrays to compute on, and the dtype of results.

        The arrays share a device and are all float32 or all float64. `tensors` are the
        parameters, which give the device if no value does, but never the precision.
        """
        arrays = list(values.values())
        dtype = getattr(arrays[0], "dtype", None)
        for array in arrays:
            if type(array) is not np.ndarray or array.dtype is not dtype or not array.flags.aligned:
                break
        else:
            if dtype is FLOAT64 or dtype is FLOAT32:
                return arrays, dtype
        arrays = [as_real(value, name) for name, value in values.items()]
        precisions = [
            precision_of(array)
            for array, value in zip(arrays, values.values(), strict=True)
            if not is_python_number(value)
        ]
        dtype = max(precisions, default=FLOAT64)
        return [readable(array, max(dtype, FLOAT32)) for array in arrays], dtype

    def like(self, value: Any, name: str, model: Any) -> Any:
        """Return `value` as an array with the dtype and device of the converted `model`."""
        return readable(as_real(value, name), model.dtype)

    def cast(self, array: Any, dtype: Any) -> Any:
        """Return a result in the dtype that `convert` gave."""
        return array.astype(dtype, copy=False)

    def reshape(self, array: Any, shape: Sequence[int]) -> Any:
        """Return `array` in another shape."""
        return array.reshape(shape)

    def transpose(self, array: Any) -> Any:
        """Swap the last two dimensions."""
        return array.swapaxes(-1, -2)

    def concat(self, arrays: Sequence[Any], axis: int) -> Any:
        """Join arrays along an axis."""
        return np.concatenate(arrays, axis)

    def sum(self, array: Any, axes: tuple[int, ...]) -> Any:
        """Sum over one or more axes, which stay with size 1."""
        return array.sum(axes, keepdims=True)

    def greatest(self, array: Any, axes: tuple[int, ...]) -> Any:
        """Take the maximum over one or more axes, which stay with size 1."""
        return array.max(axes, keepdims=True)

    def evaluate(self, program: Program, params: Parameters, arrays: Sequence[Any]) -> Any:
        """Return the output of `program` in the dtype of the arrays, differentiably.

        The output never shares memory that can change with an input.
        """
        return program.evaluate(params.packed, arrays).astype(arrays[0].dtype, copy=False)

    def derivative(
        self, function: Callable[..., Any], argument: int, column: int
    ) -> Callable[..., Any]:
        """Return the derivative of `function` by one column of one argument.

        Each entry of the function's result depends on just one point of that argument,
        so this is its directional derivative as that column moves in every point.
        """
        raise NotImplementedError


NUMPY = Framework()
