"""A call of Go as a function of tensors, with its gradient. Each adapter registers this once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, compress, count
from typing import NamedTuple

import numpy as np

from mercer._backends.rule import Mask, Tensors, chosen
from mercer._cached import cached_property
from mercer._runtime import extension
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import FIXED, Program
from mercer._typing import Array, Tensor

# The name under which XLA knows pybind/xla.c.
XLA_TARGET = "mercer_run"

# NumPy's attributes are slow to look up.
_frombuffer = np.frombuffer
_pack = extension.go.pack


@lru_cache(maxsize=256)
def _tensors_among(*kinds: type) -> tuple[Mask, tuple[int, ...]]:
    mask = [kind not in (float, int, np.ndarray) for kind in kinds]
    return mask, (*compress(count(), mask),)


@dataclass(eq=False, slots=True)
class Layout:
    """All that a call on some tensors depends on, but for their values. It is a cheap key."""

    shapes: tuple[tuple[int, ...], ...]
    # NumPy's dtypes. Any precision but single counts as double.
    dtypes: tuple[np.dtype[np.floating], ...]
    # Whether all are float32 or all are float64, so that none needs converting.
    is_plain: bool
    # The positions of those for which the framework will want a gradient.
    recorded: tuple[int, ...] = ()


class Parameters:
    """The values of a program's parameters.

    Each is a number, a NumPy vector or a framework's tensor. A tensor has any shape with
    as many elements as the parameter's width, and is read at every call.
    """

    def __init__(self, values: Sequence[float | Tensor] = (), widths: Sequence[int] = ()) -> None:
        self._values, self._widths = values, widths
        # `live` has the positions of the tensors.
        mask, self.live = _tensors_among(*map(type, values))
        self.tensors: list[Tensor] = [*compress(values, mask)]  # type: ignore[list-item]

    @cached_property
    def packed(self) -> Array:
        """All values in one vector, with zeros where the tensors go."""
        return _frombuffer(_pack(self._with_zeros() if self.live else self._values))

    @cached_property
    def offsets(self) -> list[int]:
        """Where each tensor starts in `packed`."""
        starts = [*accumulate(map(np.size, self._with_zeros()), initial=0)]
        return [starts[position] for position in self.live]

    def _with_zeros(self) -> list[float | Tensor]:
        values = [*self._values]
        for position in self.live:
            values[position] = np.zeros(self._widths[position])
        return values

    def without_tensors(self) -> Parameters:
        """Return a copy that a traced graph may keep, since it holds no tracer or variable."""
        bare = copy(self)
        bare._values, bare.tensors = self._with_zeros(), []
        return bare

    def current(self) -> Array:
        """Return `packed` with the present values of the tensors, which are PyTorch's."""
        return _frombuffer(_pack(self._values)) if self.live else self.packed

    def filled(self, inputs: Sequence[Array]) -> Array:
        """Return `packed` with the values of the first inputs, which are NumPy's or PyTorch's."""
        if not self.live:
            return self.packed
        values = [*self._values]
        for position, tensor in zip(self.live, inputs):  # noqa: B905 (`strict` is slow)
            values[position] = tensor
        return _frombuffer(_pack(values))

    def positions(self, wanted: Mask) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the positions in the program of the wanted tensor parameters and arrays."""
        of_arrays = wanted[len(self.live) :]
        return (*compress(self.live, wanted),), (*compress(count(), of_arrays),)


def xla_operands(
    request: bytes, packed: Array, offsets: Sequence[int], inputs: Tensors
) -> list[Tensor]:
    """Return what core/bridge's RunCompiled takes. The first inputs go to `offsets` in `packed`."""
    starts = zip(offsets, inputs, strict=False)
    places = [first + k for first, tensor in starts for k in range(math.prod(tensor.shape))]
    sizes = np.array([len(packed), len(places), *places], np.int64)
    return [np.frombuffer(sizes.tobytes() + packed.tobytes() + request, np.uint8), *inputs]


class Call(NamedTuple):
    """A program as a function of its inputs: the tensor parameters, and then the arrays.

    `value`, `vjp` and `total_and_gradients` take NumPy views, and return a list of new arrays.
    """

    program: Program
    params: Parameters

    @property
    def is_total(self) -> bool:
        """Whether the value is one number, whose gradients Go can find along with it."""
        return isinstance(self.program, LossProgram) and self.program.is_total

    def value(self, *views: Array) -> list[Array]:
        """Return the output, in the dtype of the arrays."""
        program, params = self
        return [program.evaluate(params.filled(views), views[len(params.live) :], views[-1].dtype)]

    def vjp(self, wanted: Mask, *views: Array) -> list[Array]:
        """Return the wanted inputs' gradients. The output's cotangent follows the inputs."""
        (program, params), (*inputs, cotangent) = self, views
        by_param, by_array = program.backward(
            params.filled(inputs), inputs[len(params.live) :], cotangent, *params.positions(wanted)
        )
        return [
            gradient.reshape(view.shape).astype(view.dtype, copy=False)
            for gradient, view in zip(by_param + by_array, chosen(inputs, wanted), strict=True)
        ]

    def total_and_gradients(self, wanted: Mask, *views: Array) -> list[Array]:
        """Return a total, and then the wanted arrays' gradients."""
        program, params = self
        assert isinstance(program, LossProgram)
        total, gradients = program.with_gradients(
            params.filled(views), views[len(params.live) :], params.positions(wanted)[1]
        )
        return [total, *gradients]

    def operands(self, *inputs: Tensor) -> list[Tensor]:
        """Return the operands of the custom call by which XLA's code gets `value`."""
        return xla_operands(self.program.request, self.params.packed, self.params.offsets, inputs)

    def vjp_operands(self, wanted: Mask, *args: Tensor) -> list[Tensor]:
        """Return those by which it gets `vjp`."""
        program, params = self
        packed, offsets, inputs = params.packed, params.offsets, list(args)
        if program.output["axes"] == FIXED:
            # The cotangent is one more parameter.
            inputs.insert(len(offsets), inputs.pop())
            packed, offsets = np.pad(packed, (0, args[-1].shape[0])), [*offsets, len(packed)]
        request = program.gradient(*params.positions(wanted)).request
        return xla_operands(request, packed, offsets, inputs)
