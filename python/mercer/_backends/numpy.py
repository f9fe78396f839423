"""NumPy: programs run in Go, and matrices use SciPy's LAPACK."""

# An adapter gets only its own arrays, so this one's methods take less than their base's.
# mypy: disable-error-code="override"

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.linalg import LinAlgError

from mercer._arrays import FLOAT32, FLOAT64, readable
from mercer._backends.arrays import Shape
from mercer._backends.base import Framework
from mercer._backends.call import Layout, Parameters
from mercer._backends.rule import Tensors
from mercer._runtime.program import Program
from mercer._typing import Array

if TYPE_CHECKING:
    from mercer.matrix._tape import Instruction, Tape

# Up to this many entries, the cost of a call outweighs that of its arithmetic.
_FEW = 1024
_traits_of = attrgetter("__class__", "flags.aligned", "shape", "dtype")


@cache
def _lapack(name: str, letter: str) -> Callable[..., Any]:
    # SciPy takes a third of a second to import, and most operations never need it.
    from scipy.linalg import blas, lapack

    library = blas if name in ("gemm", "gemv", "trsm", "trsv") else lapack
    return getattr(library, {"f": "s", "d": "d"}[letter] + name)


def _column_major(a: Array) -> tuple[Array, bool]:
    """Return `a` or its transpose, whichever LAPACK reads in place, and if it was transposed."""
    return (a, False) if a.flags.f_contiguous else (a.T, True)


@lru_cache(maxsize=1024)
def _layout(*traits: tuple[Any, ...]) -> Layout | None:
    kinds, aligned, shapes, dtypes = zip(*traits, strict=True)
    is_plain = {*kinds} == {np.ndarray} and all(aligned) and {*dtypes} in ({FLOAT32}, {FLOAT64})
    return Layout(shapes, dtypes, is_plain) if is_plain else None


class NumPy(Framework):
    """The adapter for NumPy, which also takes lists, numbers and data frames."""

    name = "NumPy"
    xp = np

    def needs_no_conversion(self, arrays: Sequence[Array]) -> bool:
        dtype = getattr(arrays[0], "dtype", None)
        for array in arrays:
            if type(array) is not np.ndarray or array.dtype is not dtype or not array.flags.aligned:
                return False
        return dtype is FLOAT64 or dtype is FLOAT32

    def place(self, value: Array, dtype: np.dtype, model: object, copy: bool = True) -> Array:
        return readable(value, dtype)

    def evaluate(self, program: Program, params: Parameters, arrays: Sequence[Array]) -> Array:
        return program.evaluate(params.packed, arrays, arrays[0].dtype)

    def layout(self, arrays: Sequence[Array]) -> Layout | None:
        try:
            return _layout(*map(_traits_of, arrays))
        except (AttributeError, TypeError):
            return None

    def evaluate_plain(
        self, program: Program, packed: Array, arrays: Sequence[Array], layout: Layout
    ) -> Array:
        return program.evaluate(packed, arrays, layout.dtypes[0])[()]

    # An array's methods are quicker than NumPy's functions.

    def reshape(self, array: Array, shape: Shape) -> Array:
        return array.reshape(shape)

    def transpose(self, array: Array) -> Array:
        return array.swapaxes(-1, -2)

    def play_tape(self, tape: Tape, inputs: Sequence[Array]) -> Tensors:
        if tape.native and not tape.is_batch(inputs):
            return [a if a.ndim else a[()] for a in tape.outputs(inputs, tape.run(inputs))]
        if not tape.factorises:
            return tape.play(self.bind, inputs)
        # What these would warn of is raised as an error.
        with np.errstate(all="ignore"):
            return tape.play(_BESIDE_LAPACK.bind, inputs)

    def expand(self, array: Array, shape: Shape) -> Array:
        filled = np.empty(shape, array.dtype)
        filled[...] = array
        return filled

    def full(self, step: Instruction, model: Array) -> Array:
        if step["number"] == 0:
            return np.zeros((step["rows"], step["cols"]), model.dtype)
        filled = np.empty((step["rows"], step["cols"]), model.dtype)
        filled.fill(step["number"])
        return filled

    def divide_rows(self, a: Array, b: Array) -> Array:
        return np.divide(a.swapaxes(-1, -2), b.swapaxes(-1, -2), order="C").swapaxes(-1, -2)

    def matmul(self, a: Array, b: Array) -> Array:
        return a * b if a.shape[-1] == 1 else a @ b

    def column_sums(self, a: Array) -> Array:
        # NumPy adds rows one by one, which would drift in single precision.
        return np.add.reduce(a, -2, np.float64, keepdims=True).astype(a.dtype, copy=False)

    def column_dots(self, a: Array, b: Array) -> Array:
        sums = np.einsum("...ij,...ij->...j", a, b, dtype=np.float64)
        return sums.astype(a.dtype, copy=False)[..., None, :]

    def diagonal(self, a: Array) -> Array:
        return a.diagonal(0, -2, -1)[..., None].copy()

    def embed(self, a: Array) -> Array:
        return self._add_to_diagonal(np.zeros((*a.shape[:-1], a.shape[-2]), a.dtype), a)

    def add_diagonal(self, a: Array, b: Array) -> Array:
        return self._add_to_diagonal(
            np.array(self.batched(a, b)[0], order="C") if b.ndim > 2 else a.copy(), b
        )

    def _add_to_diagonal(self, a: Array, b: Array) -> Array:
        """Add a column to the diagonal of a contiguous array, in place."""
        n = a.shape[-1]
        diagonal = a.reshape(*a.shape[:-2], n * n)[..., :: n + 1]
        diagonal += b[..., 0]
        return a

    def cholesky(self, a: Array, shift: Array) -> Array:
        a = self.add_diagonal(a, shift)
        if a.ndim > 2 or not a.size:
            root, failure = np.linalg.cholesky(a), 0
        else:
            root, failure = _lapack("potrf", a.dtype.char)(a.T, 0, 1, 1)
            root = root.T
        # Not every LAPACK notices NaN or infinity, but both reach the diagonal.
        if failure or not np.isfinite(root.diagonal(0, -2, -1)).all():
            raise LinAlgError
        return root

    def solve_triangular(self, a: Array, b: Array, lower: bool) -> Array:
        if a.ndim == b.ndim == 2 and b.size:
            a, flipped = _column_major(a)
            options = {"lower": lower != flipped}
            if b.shape[1] == 1:
                return _lapack("trsv", a.dtype.char)(a, b[:, 0], trans=flipped, **options)[:, None]
            b, side = _column_major(b)
            x = _lapack("trsm", a.dtype.char)(1, a, b, side, trans_a=flipped != side, **options)
            return x.T if side else x
        if a.shape[-1] ** 2 <= _FEW or not b.size:
            return np.linalg.solve(*self.batched(np.tril(a) if lower else np.triu(a), b))
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, x = np.broadcast_to(a, batch + a.shape[-2:]), self.expand(b, batch + b.shape[-2:])
        for index in np.ndindex(batch):
            x[index] = self.solve_triangular(a[index], x[index], lower)
        return x

    def invert_squared(self, a: Array) -> Array:
        if a.ndim > 2 or not a.size:
            return np.asarray(super().invert_squared(a))
        upper = _lapack("potri", a.dtype.char)(a.T)[0]
        inverse = upper.T + upper
        np.fill_diagonal(inverse, upper.diagonal())
        return inverse

    def solve(self, a: Array, b: Array) -> Array:
        if a.ndim > 2 or b.ndim > 2 or not b.size:
            return np.linalg.solve(*self.batched(a, b))
        a, flipped = _column_major(a)
        factors, pivots, failure = _lapack("getrf", a.dtype.char)(a)
        if failure:
            raise LinAlgError
        return _lapack("getrs", a.dtype.char)(factors, pivots, b, flipped)[0]

    def require(self, a: Array) -> None:
        if not np.minimum.reduce(a, None, initial=1) > 0:
            raise LinAlgError


class _BesideLapack(NumPy):
    """NumPy and SciPy each have a BLAS, whose idle threads would spin against the other's."""

    def matmul(self, a: Array, b: Array) -> Array:
        if a.ndim > 2 or b.ndim > 2 or min(a.size, b.size) == 0 or a.size + b.size <= _FEW:
            return super().matmul(a, b)
        if b.shape[1] == 1:
            a, flipped = _column_major(a)
            return _lapack("gemv", a.dtype.char)(1, a, b[:, 0], trans=flipped)[:, None]
        (a, flip_a), (b, flip_b) = _column_major(a.T), _column_major(b.T)
        return _lapack("gemm", a.dtype.char)(1, b, a, trans_a=flip_b, trans_b=flip_a).T


NUMPY, _BESIDE_LAPACK = NumPy(), _BesideLapack()
