"""The steps of core/internal/structure's tapes, in the spelling that NumPy's likes share."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mercer._backends import Framework
from mercer._runtime import extension
from mercer.matrix._tape import Step, Tape

Function = Callable[..., Any]

# These are given their step first. Those with no operands get an array to imitate.
_SIZED = {"full", "noise", "power", "broadcast", "head"}


def _checksum(array: Any) -> Any:
    """Return a value that changes if the array is written to."""
    if array.size <= 1024:
        return array.tobytes()
    return extension.ask("matrix.checksum", None, array.ravel("K"))


class Backend:
    """Plays tapes on one framework's arrays. A step fails by raising LinAlgError."""

    framework: Framework
    arrays: Any

    add, subtract = staticmethod(operator.add), staticmethod(operator.sub)
    multiply, divide = staticmethod(operator.mul), staticmethod(operator.truediv)
    divide_rows, abs = staticmethod(operator.truediv), staticmethod(operator.abs)
    from_vector = operator.itemgetter((..., None))
    from_number = operator.itemgetter((..., None, None))
    to_vector = operator.itemgetter((..., 0))
    to_number = operator.itemgetter((..., 0, 0))

    def __getattr__(self, name: str) -> Any:
        """Return what needs no adapting, such as `sqrt` and `log`."""
        return getattr(self.arrays, name)

    def is_abstract(self, arrays: Sequence[Any]) -> bool:
        """Return whether values are unknown, so that failures can only show as NaN."""
        return False

    def single(self, array: Any) -> bool:
        """Return whether `array` is in single precision."""
        return array.dtype.itemsize == 4

    def stamp(self, arrays: Sequence[Any]) -> Any:
        """Return what must stay equal for a factor of these arrays to serve again, or None."""
        return [_checksum(array) for array in arrays if type(array) is np.ndarray]

    def needs_vjp(self, arrays: Sequence[Any]) -> bool:
        """Return whether gradients are wanted, and `differentiable` can give them."""
        return False

    def on_backward(self, kept: Sequence[Any], owner: Any) -> None:
        """Make `owner` forget its factor once that can no longer carry gradients."""

    def visible(self, array: Any) -> Any:
        """Return the values as a NumPy array, without gradients, or None if they are unknown."""
        return None if self.is_abstract([array]) else np.asarray(array)

    def to_numpy(self, array: Any) -> Any:
        """Return the values as a NumPy array, or raise if that would drop a gradient."""
        return np.asarray(array)

    def play(self, tape: Tape, inputs: Sequence[Any]) -> list[Any]:
        """Return the outputs of a tape, and then the arrays of its factor."""
        return tape.play(self.bind, inputs)

    def bind(self, step: Step) -> Function:
        """Return the function that does a step."""
        function = getattr(self, step["op"])
        return partial(function, step) if step["op"] in _SIZED else function

    def constant(self, value: Any, model: Any) -> Any:
        """Return a number or a NumPy array with the dtype and device of `model`."""
        return np.asarray(value, model.dtype)

    def indices(self, value: Any, model: Any) -> Any:
        """Return NumPy's integers on the device of `model`."""
        return value

    def index(self, array: Any, key: tuple[Any, ...]) -> Any:
        """Index as NumPy does."""
        return array[key]

    def shape_of(self, array: Any) -> tuple[Any, ...]:
        return tuple(array.shape)

    def expand(self, array: Any, shape: tuple[int, ...]) -> Any:
        """Return `array` repeated to fill a shape."""
        return self.arrays.broadcast_to(array, shape)

    def batched(self, a: Any, b: Any) -> list[Any]:
        """Return two arrays with the same batch dimensions."""
        first, second = self.shape_of(a), self.shape_of(b)
        if first[:-2] == second[:-2]:
            return [a, b]
        batch = np.broadcast_shapes(first[:-2], second[:-2])
        return [self.expand(a, batch + first[-2:]), self.expand(b, batch + second[-2:])]

    def full(self, step: Step, model: Any) -> Any:
        return self.expand(self.constant(step["number"], model), (step["rows"], step["cols"]))

    def noise(self, step: Step, model: Any) -> Any:
        return self.constant(np.random.default_rng(0).uniform(1, 2, (step["rows"], 1)), model)

    def power(self, step: Step, a: Any) -> Any:
        return a ** step["number"]

    def broadcast(self, step: Step, a: Any) -> Any:
        return self.expand(a, (*self.shape_of(a)[:-2], step["rows"], step["cols"]))

    def head(self, step: Step, a: Any) -> Any:
        return a[..., : step["rows"], :]

    def transpose(self, a: Any) -> Any:
        return self.framework.transpose(a)

    def beside(self, a: Any, b: Any) -> Any:
        return self.framework.concat(self.batched(a, b), -1)

    def above(self, a: Any, b: Any) -> Any:
        return self.framework.concat(self.batched(a, b), -2)

    def column_sums(self, a: Any) -> Any:
        return self.framework.sum(a, (-2,))

    def column_dots(self, a: Any, b: Any) -> Any:
        return self.column_sums(a * b)

    def column_pairs(self, a: Any, b: Any) -> Any:
        pairs = a[..., :, None] * b[..., None, :]
        *rest, first, second = self.shape_of(pairs)
        return self.framework.reshape(pairs, (*rest, first * second))

    def diagonal(self, a: Any) -> Any:
        return self.arrays.diagonal(a, 0, -2, -1)[..., None]

    def embed(self, a: Any) -> Any:
        count = self.arrays.arange(a.shape[-2])
        return self.unless(a, count[:, None] - count)

    def add_diagonal(self, a: Any, b: Any) -> Any:
        return a + self.embed(self.expand(b, (*self.shape_of(b)[:-2], a.shape[-1], 1)))

    def take(self, a: Any, rows: Any) -> Any:
        return a[..., rows[:, 0], :]

    def unless(self, a: Any, b: Any) -> Any:
        return self.arrays.where(b == 0, a, self.constant(0.0, a))

    def logdet(self, a: Any) -> Any:
        return self.arrays.linalg.slogdet(a)[1][..., None, None]

    def solve_lower(self, a: Any, b: Any) -> Any:
        return self.solve_triangular(a, b, True)

    def solve_upper(self, a: Any, b: Any) -> Any:
        return self.solve_triangular(a, b, False)

    def invert_squared(self, a: Any) -> Any:
        identity = self.embed(self.expand(self.constant(1.0, a), (a.shape[-1], 1)))
        inverse = self.solve_lower(a, identity)
        return self.matmul(self.transpose(inverse), inverse)

    def require(self, a: Any) -> None:
        if not self.arrays.all(a > 0):
            raise np.linalg.LinAlgError
