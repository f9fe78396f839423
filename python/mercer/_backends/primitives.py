"""The operations that replay asks of a framework."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from mercer._backends.distance import sq_dist
from mercer._backends.rule import Function, Rule

Shape = tuple[Any, ...]


class Primitives:
    """One framework's table. The defaults are spelt as in NumPy."""

    # Whether `in_blocks` is a loop in the framework, whose body is traced once.
    loops = False

    def __init__(self, arrays: ModuleType, erfc: Function) -> None:
        self.arrays = arrays
        self.erfc = erfc

    def __getattr__(self, name: str) -> Function:
        """Return what needs no adapting, such as `exp` and `where`."""
        function = self.__dict__[name] = getattr(self.arrays, name)
        return function

    def constant(self, value: Any, model: Any) -> Any:
        """Return a number or a NumPy array with the dtype and device of `model`."""
        return self.arrays.asarray(value, model.dtype)

    def count(self, n: Any, model: Any) -> Any:
        """Return the integers below n, as a column on the device of `model`."""
        return self.arrays.arange(n)[:, None]

    def shape_of(self, array: Any) -> Shape:
        """Return the shape of `array`."""
        return tuple(array.shape)

    def join_shapes(self, first: Shape, second: Shape) -> Shape:
        """Return what two shapes broadcast to."""
        extra = len(first) - len(second)
        return tuple(map(self.join_sizes, (1,) * -extra + first, (1,) * extra + second))

    def join_sizes(self, a: Any, b: Any) -> Any:
        """Return what two sizes broadcast to. A compiler may keep them symbolic."""
        return b if a == 1 else a

    def transpose(self, array: Any) -> Any:
        """Swap the last two dimensions."""
        return self.arrays.swapaxes(array, -1, -2)

    def take(self, array: Any, columns: list[int]) -> Any:
        """Return the given columns."""
        return array[..., np.array(columns)]

    def total(self, array: Any, axes: int | tuple[int, ...], keep: bool = False) -> Any:
        """Sum over axes."""
        return self.arrays.sum(array, axis=axes, keepdims=keep)

    def parts(self, array: Any) -> Any:
        """Return the real and imaginary parts of complex numbers, along a new last axis."""
        return self.arrays.stack([self.real(array), self.imag(array)], -1)

    def draw(self, normal: bool, key: Any, stream: int, shape: Shape, model: Any) -> Any:
        """Return standard normal draws, or uniform ones from [0, 1).

        The key is two integers below 2²⁴, as floats in a tensor or in a NumPy array.
        """
        raise NotImplementedError

    def stop(self, array: Any) -> Any:
        """Return `array` with a derivative of zero."""
        raise NotImplementedError

    def custom(self, rule: Rule, *args: Any) -> Any:
        """Apply a function with its own derivatives, keeping only `args` for them."""
        raise NotImplementedError

    def recomputed(self, function: Function, *args: Any) -> tuple[Any, ...]:
        """Apply a function that gives a tuple, and run it again for its derivatives."""
        raise NotImplementedError

    def sq_dist(self, a: Any, b: Any, *weights: Any) -> Any:
        """Return Σ_c ((a_c − b_c)·w_c)² for all pairs of points."""
        return sq_dist(self, a, b, *weights)

    def column(self, a: Any, b: Any, c: int) -> Any:
        """Return the differences of all pairs of points in one column."""
        return a[..., c : c + 1] - self.transpose(b[..., c : c + 1])

    def in_blocks(
        self, function: Function, size: Any, cut: Sequence[Any], whole: Sequence[Any]
    ) -> Any:
        """Stack function(*blocks, *whole) over blocks of `size` rows of the arrays `cut`."""
        if cut[0].shape[-2] <= size:
            return function(*cut, *whole)[0]
        parts = [
            self.recomputed(function, *(a[..., first : first + size, :] for a in cut), *whole)[0]
            for first in range(0, cut[0].shape[-2], size)
        ]
        return self.concatenate(parts, -2)
