"""Lp and H¹ norms of differences, on the arrays of any framework."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mercer._arrays import as_count, as_real
from mercer._backends import NUMPY, Framework, Parameters, framework_of, is_tensor
from mercer._losses import checks
from mercer._losses.checks import Shape
from mercer._runtime import extension
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import Program
from mercer._typing import ArrayLike, DType, Tensor

_NO_PARAMETERS = Parameters()


class Options(NamedTuple):
    """What makes a norm, other than its arrays. No dimensions stand for all."""

    ord: float
    dims: tuple[int, ...] = ()
    reduction: str = "none"
    relative: bool = False
    eps: float = 0.0
    # An H¹ norm has, for each of `dims`, the grid's spacing and whether it is periodic.
    grid: tuple[tuple[float, bool], ...] = ()


def norm_options(*given: object) -> Options:
    """Check users' ord, dim, reduction, relative and eps, and on a grid spacing and periodic."""
    # Plain values are looked up, with their types, since 1 == 1.0 == True.
    kinds = (*map(type, given),)
    if tuple in kinds:
        kinds = (*[type(a) for v in given for a in (v if type(v) is tuple else (v,))],)
    return _remembered(kinds, given) if _PLAIN.issuperset(kinds) else _checked(*given)


def _checked(*given: object) -> Options:
    ord, dim, reduction, relative, eps, *grid = given
    if (offset := checks.finite(eps, "eps")) < 0:
        raise ValueError(f"eps must not be negative, got {offset}")
    power, dims, name = _order(ord), _dimensions(dim), checks.reduction(reduction)
    axes = _grid(len(dims), *grid) if grid else ()
    dims = dims or tuple(range(-len(axes), 0))
    return Options(power, dims, name, checks.flag(relative, "relative"), offset, axes)


_PLAIN = {int, float, bool, str, type(None)}
_remembered = lru_cache(maxsize=256)(lambda kinds, given: _checked(*given))


def _order(ord: object) -> float:
    is_text = isinstance(ord, str)
    if ord not in ("inf", "+inf", "-inf") if is_text else math.isnan(checks.real(ord, "ord")):
        raise ValueError(f"ord must be a number, 'inf' or '-inf', got {ord!r}")
    return float(ord)  # type: ignore[arg-type]


def _dimensions(dim: object) -> tuple[int, ...]:
    given = dim if isinstance(dim, (tuple, list)) else [] if dim is None else [dim]
    return tuple([as_count(k, "dim", -(2**63)) for k in given])


def _grid(rank: int, spacing: object, periodic: object) -> tuple[tuple[float, bool], ...]:
    """Return each axis's spacing and whether it is periodic. `rank` is 0 if dim was not given."""
    spacings, wraps = (
        [*value] if isinstance(value, (tuple, list)) or getattr(value, "ndim", 0) == 1 else []  # type: ignore[misc]
        for value in (spacing, periodic)
    )
    name, rank = "dim" if rank else "spacing", rank or len(spacings) or 1
    if rank > 3:
        raise ValueError(f"{name} must have one entry for each of 1 to 3 dimensions, got {rank}")
    for name, each in ("spacing", spacings), ("periodic", wraps):
        if len(each) not in (0, rank):
            raise ValueError(f"{name} must be one value or {rank}, like the grid, got {len(each)}")
    steps = [checks.finite(step, "spacing", positive=True) for step in spacings or [spacing] * rank]
    flags = [checks.flag(each, "periodic") for each in wraps or [periodic] * rank]
    return tuple(zip(steps, flags, strict=True))


def norm(x: ArrayLike, y: ArrayLike, options: Options, weights: ArrayLike | None = None) -> Tensor:
    """Return the loss."""
    framework, values, is_complex = framework_of(x, y, weights), {"x": x, "y": y}, False
    try:
        tensors = [weights] if is_tensor(weights) else []
        arrays, dtype = framework.convert(values, tensors, alone=not tensors)  # type: ignore[arg-type]
    except TypeError:
        if not (is_complex := any(map(_is_complex, values.values()))):
            raise
        arrays, dtype = _in_parts(framework, values)
    if weights is not None:
        arrays.append(framework.like(weights, "weights", arrays[0]))
    program = norm_program(options, *map(checks.shape_of, arrays), is_complex=is_complex)
    result = framework.cast(framework.evaluate(program, _NO_PARAMETERS, arrays), dtype)
    return result[()] if framework is NUMPY else result


def _is_complex(value: Any) -> bool:
    dtype = value.dtype if is_tensor(value) and hasattr(value, "dtype") else np.asarray(value).dtype
    return getattr(dtype, "is_complex", None) or getattr(dtype, "kind", None) == "c"


def _in_parts(framework: Framework, values: dict[str, ArrayLike]) -> tuple[list[Tensor], DType]:
    """Convert values, with real and imaginary parts along a new last axis."""

    def parts(value: Any, name: str) -> Tensor:
        if is_tensor(value):
            if _is_complex(value):
                return framework.parts(value)
            return framework.stack([value, framework.zeros_like(value)], -1)
        if not _is_complex(value):
            real = as_real(value, name)
            return np.stack([real, np.zeros_like(real)], -1)
        # `as_real` refuses masked entries.
        array = np.asanyarray(value)
        return np.asarray(array)[..., None].view(as_real(array.real, name).dtype)

    split = {name: parts(value, name) for name, value in values.items()}
    # Python's numbers have no precision of their own.
    precise = {n: a for n, a in split.items() if type(values[n]) not in (complex, float, int)}
    arrays, dtype = framework.convert(precise or split)
    return [framework.like(array, name, arrays[0]) for name, array in split.items()], dtype


def layout(options: Options, x: Shape, y: Shape, w: Shape | None = None) -> tuple[Shape, Shape]:
    """Check the shapes of x, y and any weights. Return the whole, and the axes of one norm."""
    shape, dims = checks.broadcast("xy", (x, y)), options.dims
    if w is not None and not checks.broadcasts_to(w, shape):
        raise ValueError(f"weights must broadcast to the shape {shape}, got {w}")
    # As in PyTorch, a scalar has the dimension 0.
    rank = max(len(shape), 1)
    if len(options.grid) > len(shape):
        raise ValueError(f"x and y must hold a grid of {len(dims)} dimensions, got {shape}")
    if not all(-rank <= k < rank for k in dims):
        given = dims[0] if len(dims) == 1 else dims
        raise ValueError(
            f"dim must be from {-rank} to {rank - 1} for the shape {shape}, got {given}"
        )
    axes = tuple(k % rank for k in dims)
    if len(set(axes)) < len(dims):
        raise ValueError(f"dim must name each dimension once, got {dims} for the shape {shape}")
    axes = axes if dims and shape else tuple(range(len(shape)))
    if options.grid and any(shape[k] in (0, 1) for k in axes):
        raise ValueError(f"a grid must have 2 points or more along each of {dims}, got {shape}")
    if (options.ord < 0 or options.ord == math.inf) and any(shape[k] == 0 for k in axes):
        raise ValueError(
            f"a norm with ord {options.ord} needs at least one element, got the shape {shape}"
        )
    return shape, axes


class _Norm(LossProgram):
    """A norm.Call of Go's, for the shapes of x, y and any weights."""

    def __init__(
        self, options: Options, x: Shape, y: Shape, w: Shape | None = None, is_complex: bool = False
    ) -> None:
        full, axes = layout(options, *((x[:-1], y[:-1]) if is_complex else (x, y)), w)
        kept = tuple(size for k, size in enumerate(full) if k not in axes)
        if is_complex and options.grid:
            # The two parts are two real fields under one norm.
            full, axes, is_complex = (*full, 2), (*axes, len(full)), False
        self.options, self.full, self.axes, self.is_complex = options, full, axes, is_complex
        self.terms = checks.count(full) or 0
        backs = [len(full) - 1 - k for k in axes]
        grid = [
            {"Back": back, "Spacing": spacing, "Periodic": periodic}
            for back, (spacing, periodic) in zip(backs, options.grid, strict=False)
        ]
        call = {"Grid": grid, "Reduced": sum(1 << k for k in backs), "Complex": is_complex}
        call |= {"Relative": options.relative, "Eps": options.eps, "Weighted": w is not None}
        call["Mean"], total = options.reduction == "mean", options.reduction != "none"
        description = {"Ord": repr(float(options.ord)), "Norm": call, "Total": total}
        super().__init__(description, () if total else kept)

    def replay(self, framework: Framework, params: Parameters, inputs: Sequence[Tensor]) -> Tensor:
        arrays, stencil, axes = self._operands(framework, inputs)
        empty = any(self.full[k] == 0 for k in self.axes)

        def play(program: Program, *arrays: Tensor) -> Tensor:
            return framework.replay(program, _NO_PARAMETERS, arrays)

        def reduce(program: Program, greatest: bool, *arrays: Tensor) -> Tensor:
            join = framework.max if greatest and not empty else framework.sum
            return join(play(program, *arrays), axes, keepdims=True)

        return self._finish(framework, play, reduce, arrays, stencil, axes)

    def compose(
        self,
        framework: Framework,
        run: Callable[..., Tensor],
        params: Parameters,
        inputs: Sequence[Tensor],
    ) -> Tensor:
        """Lay each group out as a row of pairs, which a program can reduce by itself."""
        arrays, stencil, axes = self._operands(framework, inputs)
        full, axes = (1, 1, *self.full), tuple(sorted(axes))
        kept = [k for k in range(len(full)) if k not in axes]

        def as_rows(array: Tensor) -> Tensor:
            if any(array.shape[k] != 1 for k in axes):
                shape = [full[k] if k in axes else size for k, size in enumerate(array.shape)]
                array = framework.broadcast_to(array, tuple(shape))
            rows = [array.shape[k] for k in kept] or [1]
            return framework.reshape(framework.permute(array, (*kept, *axes)), (*rows, -1))

        def play(program: Program, *arrays: Tensor) -> Tensor:
            return run(program, _NO_PARAMETERS, arrays)

        def reduce(program: Program, greatest: bool, *arrays: Tensor) -> Tensor:
            if greatest and math.isinf(self.options.ord):
                # A program's own maximum has no derivative.
                return framework.max(play(program, *arrays), -1, keepdims=True)
            return play(program.reduced(greatest), *arrays)

        rows = [[*map(as_rows, group)] for group in (arrays, stencil)]
        return framework.reshape(
            self._finish(framework, play, reduce, rows[0], rows[1], (-1,)), self.shape
        )

    def _operands(
        self, framework: Framework, inputs: Sequence[Tensor]
    ) -> tuple[list[Tensor], list[Tensor], tuple[int, ...]]:
        """Return the arrays of the steps, those of a grid's next points, and a group's axes."""
        if self.is_complex:
            inputs = [*(array[..., part] for array in inputs[:2] for part in (0, 1)), *inputs[2:]]
        # Programs take matrices, and a sum needs an axis.
        arrays = [array[(None,) * (len(self.full) + 2 - len(array.shape))] for array in inputs]
        axes = (0, 1, *(k + 2 for k in self.axes))
        stencil = [
            array
            for axis, (_, periodic) in zip(axes[2:], self.options.grid, strict=False)
            for array in _next_points(framework, arrays, axis, periodic)
        ]
        return arrays, stencil, axes

    def _finish(
        self,
        framework: Framework,
        play: Callable[..., Tensor],
        reduce: Callable[..., Tensor],
        arrays: list[Tensor],
        stencil: list[Tensor],
        axes: tuple[int, ...],
    ) -> Tensor:
        """Take the steps. `reduce` gives each group's sum or maximum of a program."""
        sizes, terms, loss = _steps(json.dumps(self.description))
        measured = [*map(framework.stop_gradient, arrays)] if terms else arrays
        peaks = [reduce(size, True, *measured) for size in sizes]
        sums = [
            reduce(term, False, *arrays, *stencil, peak)
            for term, peak in zip(terms, peaks, strict=False)
        ]
        losses = play(loss, *sums, *peaks)
        if self.options.reduction == "mean":
            return framework.mean(losses)
        if self.options.reduction == "sum":
            axes = tuple(range(len(losses.shape)))
        return framework.sum(losses, axes, keepdims=False)


def _next_points(
    framework: Framework, arrays: Sequence[Tensor], axis: int, periodic: bool
) -> list[Tensor]:
    """Return the arrays one point further along an axis, and then a line that is 1 at its ends."""

    def part(array: Tensor, start: int | None, stop: int | None) -> Tensor:
        return array[(*[slice(None)] * axis, slice(start, stop))]

    last = (0, 1) if periodic else (-1, None)
    moved = [framework.concat([part(a, 1, None), part(a, *last)], axis) for a in arrays]
    line = tuple(slice(None if k == axis else 1) for k in range(len(arrays[0].shape)))
    zeros = framework.zeros_like(framework.stop_gradient(arrays[0][line] - arrays[1][line]))
    end = part(zeros, 0, 1) + float(not periodic)
    return [*moved, framework.concat([end, part(zeros, 1, -1), end], axis)]


norm_program = lru_cache(maxsize=1024)(_Norm)
# A layout is a quicker key than its shapes.
plain_program = lru_cache(maxsize=1024)(
    lambda options, layout: norm_program(options, *layout.shapes)
)


@lru_cache(maxsize=256)
def _steps(description: str) -> tuple[list[Program], list[Program], Program]:
    """Return Go's norm.Steps."""
    steps = extension.ask("loss.programs", {"description": description})
    sizes, terms = ([Program(p) for p in steps[name] or ()] for name in ("Sizes", "Terms"))
    return sizes, terms, Program(steps["Loss"])
