"""Formula programs that Go compiled, and running them natively on NumPy arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from itertools import accumulate, pairwise, starmap
from operator import attrgetter
from typing import Any

import numpy as np

from mercer._arrays import FLOAT64
from mercer._cached import cached_property
from mercer._runtime import buffers, extension
from mercer._typing import Array, Tensor

Node = dict[str, Any]

# What a value varies with: core/internal/formula's Axes.
FIXED, ROWS, COLS, PAIRS = range(4)

NO_PARAMS: Array = np.empty(0)

# NumPy's attributes are slow to look up, since the module has a `__getattr__`.
_empty = np.empty
_shape_of = attrgetter("shape")

# Below this size, NumPy's own allocation is the quickest.
FEW_ENTRIES = 1 << 15

# The system may grant more than this, and kill the process once it is written to.
_MEMORY_LIMIT: float = extension.go.MemoryLimit()


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return an array to fill. A large one starts on a cache line, or frameworks would copy it."""
    count = math.prod(shape)
    if count < FEW_ENTRIES:
        return _empty(shape, dtype)
    if count * dtype.itemsize > _MEMORY_LIMIT:
        raise MemoryError(
            f"an array of shape {shape} needs {count * dtype.itemsize / 1e9:.3g} GB of memory, "
            f"and this machine has {_MEMORY_LIMIT / 1e9:.3g} GB"
        )
    return buffers.allocate(count, dtype).reshape(shape)


def allocator(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Array]:
    """Return `empty` for one shape and dtype, in its quickest form."""
    return partial(_empty if math.prod(shape) < FEW_ENTRIES else empty, shape, dtype)


class Program:
    """A straight-line program, in the encoding of core/internal/formula.

    Its inputs are parameters, which are vectors, and then arrays of rank 2 or more. An
    array holds points and their columns, or pairs. Leading dimensions are a batch, and
    dimensions of size 1 broadcast.
    """

    def __init__(self, encoded: dict[str, Any], cuts: Sequence[slice] = ()) -> None:
        self.nodes: list[Node] = encoded["nodes"]
        self.params = self.nodes[: encoded["params"]]
        self.widths: list[int] = [param["width"] for param in self.params]
        self.arrays = self.nodes[len(self.params) :][: encoded["arrays"]]
        self._axes = [(k, node["axes"]) for k, node in enumerate(self.arrays)]
        self.outputs: list[int] = encoded["outputs"]
        self.output = self.nodes[self.outputs[0]]
        self.symmetric: bool = encoded["symmetric"]
        # In a gradient, `cuts` has where each parameter's is in the first output.
        self.encoded, self.cuts = encoded, cuts
        # What the back ends have made of this program.
        self.derived: dict[object, Any] = {}

    @cached_property
    def request(self) -> bytes:
        """The request that runs this in Go."""
        return extension.prepare("program", self.encoded)

    def gradient(self, params: tuple[int, ...], arrays: tuple[int, ...]) -> Program:
        """Return the reverse-mode derivative for the inputs at the given positions.

        The output's cotangent is its last input. The parameters' gradients, if any are
        asked for, are packed in its first output.
        """
        if (key := (params, arrays)) not in self.derived:
            body = {"program": self.encoded, "params": params, "arrays": arrays}
            ends = accumulate([self.widths[k] for k in params], initial=0)
            cuts = [*starmap(slice, pairwise(ends))]
            self.derived[key] = Program(extension.ask("program.gradient", body), cuts)
        return self.derived[key]

    def reduced(self, greatest: bool) -> Program:
        """Return the program of each row's sum or maximum, if this one gives pairs."""
        if (key := ("reduced", greatest)) not in self.derived:
            body = {"program": self.encoded, "greatest": greatest}
            self.derived[key] = Program(extension.ask("program.reduced", body))
        return self.derived[key]

    def run(self, params: Array, *operands: Tensor) -> None:
        """Evaluate in Go. `operands` are the arrays, and then where the outputs go.

        `params` is all parameters in one contiguous float64 vector. Operands are aligned
        float32 or float64 in native byte order. An output that broadcasts along a
        dimension receives the sum over it.
        """
        extension.go.send(self.request, params, *operands)

    def output_shape(self, shapes: Sequence[Sequence[int]]) -> tuple[int, ...]:
        """Return the shape of the first output, for arrays of the given shapes."""
        axes, width = self.output["axes"], self.output["width"]
        if axes == FIXED:
            return (width,)
        rows = cols = 1
        batch: tuple[int, ...] = ()
        for k, of_array in self._axes:
            if len(shape := shapes[k]) > 2 and (leading := tuple(shape)[:-2]) != batch:
                batch = np.broadcast_shapes(batch, leading) if batch else leading
            if cols == 1 and of_array != ROWS:
                cols = shape[-2 if of_array == COLS else -1]
            if rows == 1 and of_array != COLS:
                rows = shape[-2]
        size = (rows, cols) if axes == PAIRS else (rows if axes == ROWS else cols, width)
        return batch + size

    def work(self, shapes: Sequence[Sequence[int]]) -> int:
        """Return about how many numbers are handled, for arrays of the given shapes."""
        others = max((shapes[k][-2] for k, axes in self._axes if axes == COLS), default=1)
        return math.prod(shapes[0]) * others

    def evaluate(
        self, params: Array, arrays: Sequence[Tensor], dtype: np.dtype[Any] = FLOAT64
    ) -> Array:
        """Return the one output, for arrays of a dtype. They may be PyTorch's."""
        output = _output_allocator(self, dtype, *map(_shape_of, arrays))()
        self.run(params, *arrays, output)
        return output

    def backward(
        self,
        params: Array,
        arrays: Sequence[Array],
        cotangent: Array,
        wanted_params: tuple[int, ...],
        wanted_arrays: tuple[int, ...],
    ) -> tuple[list[Array], list[Array]]:
        """Return the gradients of Σ cotangent·output for the wanted parameters and arrays."""
        gradient = self.gradient(wanted_params, wanted_arrays)
        packed = [_empty(gradient.cuts[-1].stop)] if wanted_params else []
        gradients = [empty(arrays[k].shape, arrays[k].dtype) for k in wanted_arrays]
        if self.output["axes"] == FIXED:
            params = np.concatenate([params, cotangent])
        else:
            arrays = [*arrays, cotangent]
        gradient.run(params, *arrays, *packed, *gradients)
        return [packed[0][cut] for cut in gradient.cuts], gradients


@lru_cache(maxsize=256)
def _output_allocator(
    program: Program, dtype: np.dtype[Any], *shapes: Sequence[int]
) -> Callable[[], Array]:
    return allocator(program.output_shape(shapes), dtype)


@cache
def distance_program(width: int, weighted: bool) -> Program:
    """Return the program of squared distances, whose parameter is any weights."""
    return Program(extension.ask("program.distance", {"width": width, "weighted": weighted}))
