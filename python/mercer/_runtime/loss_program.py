"""Losses that Go runs as it does programs, though they may take several passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mercer._arrays import FLOAT64
from mercer._cached import cached_property
from mercer._runtime import extension
from mercer._runtime.program import PAIRS, Program, empty
from mercer._typing import Array, Tensor

if TYPE_CHECKING:
    from mercer._backends.base import Framework
    from mercer._backends.call import Parameters


# NumPy's attributes are slow to look up, since the module has a `__getattr__`.
_empty_number = np.empty


def empty_like(array: Array) -> Array:
    """Return room for a gradient, with its dimensions in the same order in memory."""
    return empty(array.shape, array.dtype) if array.flags.c_contiguous else np.empty_like(array)


class LossProgram(Program):
    """A loss of core/bridge, on arrays of any rank, whose value has the given shape."""

    output = {"axes": PAIRS}  # noqa: RUF012
    # How many terms it computes. With 0, a graph may have left sizes open, and it must be replayed.
    terms = 0

    def __init__(self, description: dict[str, Any], shape: tuple[int, ...] = ()) -> None:
        self.description, self.shape = description, shape
        self.is_total: bool = description["Total"]
        self._variants: dict[tuple[tuple[int, ...], bool], LossProgram] = {}

    @cached_property
    def request(self) -> bytes:
        return extension.prepare("loss", self.description)

    @cached_property
    def network_request(self) -> bytes:
        """The request that runs this on each tensor of a network."""
        return extension.prepare("loss.network", self.description)

    def variant(self, arrays: tuple[int, ...], backward: bool) -> LossProgram:
        """Return the program that gives these arrays' gradients: alone, or after the value."""
        if (arrays, backward) not in self._variants:
            changes = {"Gradients": sum(1 << k for k in arrays), "Backward": backward}
            self._variants[arrays, backward] = LossProgram(self.description | changes)
        return self._variants[arrays, backward]

    def gradient(self, params: tuple[int, ...], arrays: tuple[int, ...]) -> Program:
        return self.variant(arrays, True)

    def work(self, shapes: Sequence[Sequence[int]]) -> int:
        return self.terms

    def output_shape(self, shapes: Sequence[Sequence[int]]) -> tuple[int, ...]:
        return self.shape

    def evaluate(
        self, params: Array, arrays: Sequence[Tensor], dtype: np.dtype[Any] = FLOAT64
    ) -> Array:
        value = (empty if self.shape else _empty_number)(self.shape, dtype)
        self.run(params, *arrays, value)
        return value

    def with_gradients(
        self, params: Array, arrays: Sequence[Array], wanted: tuple[int, ...]
    ) -> tuple[Array, list[Array]]:
        """Return a total, and from the same call its gradients for the wanted arrays."""
        value, gradients = np.empty((), arrays[0].dtype), [empty_like(arrays[k]) for k in wanted]
        self.variant(wanted, False).run(params, *arrays, value, *gradients)
        return value, gradients

    def backward(
        self,
        params: Array,
        arrays: Sequence[Array],
        cotangent: Array,
        wanted_params: tuple[int, ...],
        wanted_arrays: tuple[int, ...],
    ) -> tuple[list[Array], list[Array]]:
        gradients = [empty_like(arrays[k]) for k in wanted_arrays]
        seed = np.asarray(cotangent, order="C")
        self.variant(wanted_arrays, True).run(params, *arrays, seed, *gradients)
        return [], gradients

    def replay(self, framework: Framework, params: Parameters, inputs: Sequence[Tensor]) -> Tensor:
        """Return the value, by the operations of a framework."""
        raise NotImplementedError

    def compose(
        self,
        framework: Framework,
        run: Callable[..., Tensor],
        params: Parameters,
        inputs: Sequence[Tensor],
    ) -> Tensor:
        """Return the value, from as few programs as can be, for a GPU that fuses each.

        `run` takes a program, its parameters, its arrays, and perhaps a function of all its
        inputs to use in place of the program's own replay.
        """
        return framework.replay(self, params, inputs)
