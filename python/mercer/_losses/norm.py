"""Lp and H¹ norms of differences, on the arrays of any framework."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mercer._arrays import as_real
from mercer._backends import (
    NUMPY,
    Framework,
    Parameters,
    framework_of,
    framework_of_type,
    is_tensor,
)
from mercer._losses import checks
from mercer._losses.checks import Shape
from mercer._runtime import extension
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import NO_PARAMS, Program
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


def lp_options(
    ord: object, dim: object, reduction: object, relative: object, eps: object
) -> Options:
    """Check users' options."""
    # Only plain values can be looked up by type and value: (1,) equals (1.0,).
    is_plain = type(ord) in _PLAIN and type(dim) in _PLAIN and type(eps) in _PLAIN
    if is_plain and type(reduction) is str and type(relative) is bool:
        return _remembered(ord, dim, reduction, relative, eps)
    return _checked(ord, dim, reduction, relative, eps)


def _checked(ord: object, dim: object, reduction: object, relative: object, eps: object) -> Options:
    if (offset := checks.finite(eps, "eps")) < 0:
        raise ValueError(f"eps must not be negative, got {offset}")
    given = checks.order(ord), checks.dimensions(dim), checks.reduction(reduction)
    return Options(*given, checks.flag(relative, "relative"), offset)


_PLAIN = {int, float, str, type(None)}
_remembered = lru_cache(maxsize=256, typed=True)(_checked)


def sobolev_options(spacing: object, periodic: object, dim: object, *others: object) -> Options:
    """Check users' grid, and then their reduction, relative and eps."""
    options, spacings = lp_options(2, dim, *others), checks.items(spacing)
    rank = len(options.dims or spacings or [spacing])
    if rank > 3:
        name = "dim" if options.dims else "spacing"
        raise ValueError(f"{name} must have one entry for each of 1 to 3 dimensions, got {rank}")
    grid = [spacings or [spacing] * rank, checks.items(periodic) or [periodic] * rank]
    for name, each in zip(("spacing", "periodic"), grid, strict=True):
        if len(each) != rank:
            raise ValueError(f"{name} must be one value or {rank}, like the grid, got {len(each)}")
    axes = [
        (checks.finite(step, "spacing", positive=True), checks.flag(wraps, "periodic"))
        for step, wraps in zip(*grid, strict=True)
    ]
    return options._replace(dims=options.dims or tuple(range(-rank, 0)), grid=tuple(axes))


def norm_in_memory(
    x: ArrayLike, y: ArrayLike, options: Options, weights: ArrayLike | None
) -> Tensor | None:
    """Return the loss if Go can read the arrays as they are. A small call then checks no more."""
    given: Any = (x, y) if weights is None else (x, y, weights)
    views = (framework := framework_of_type(given[0].__class__)).views(given)
    if views and (not options.grid or views[0].shape == views[1].shape):
        if weights is None:
            program = _loss_program(options, False, views[0].shape, views[1].shape)
        else:
            program = _loss_program(options, False, *map(checks.shape_of, views))
        return framework.evaluate_views(program, NO_PARAMS, given, views)
    return None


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
    program = _loss_program(options, is_complex, *map(checks.shape_of, arrays))
    if options.grid:
        # Go finds each point's neighbours at the same places in x and y.
        shape = framework.join_shapes(*map(framework.shape_of, arrays))
        arrays = [framework.broadcast_to(array, shape) for array in arrays]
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
        # This refuses masked entries.
        array = np.asanyarray(value)
        return np.asarray(array)[..., None].view(as_real(array.real, name).dtype)

    split = {name: parts(value, name) for name, value in values.items()}
    # Python's numbers have no precision of their own.
    precise = {n: a for n, a in split.items() if type(values[n]) not in (complex, float, int)}
    arrays, dtype = framework.convert(precise or split)
    return [framework.like(array, name, arrays[0]) for name, array in split.items()], dtype


def layout(options: Options, *shapes: Shape) -> tuple[Shape, tuple[int, ...]]:
    """Check the shapes of x, y and any weights. Return the whole, and the axes of one norm."""
    shape, dims = checks.broadcast("xy", shapes[:2]), options.dims
    if shapes[2:] and not checks.broadcasts_to(shapes[2], shape):
        raise ValueError(f"weights must broadcast to the shape {shape}, got {shapes[2]}")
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

    def __init__(self, options: Options, is_complex: bool, *shapes: Shape) -> None:
        if is_complex:
            shapes = (shapes[0][:-1], shapes[1][:-1], *shapes[2:])
        self.options, (full, axes) = options, layout(options, *shapes)
        kept = tuple(size for k, size in enumerate(full) if k not in axes)
        if is_complex and options.grid:
            # The two parts are two real fields under one norm.
            full, axes, is_complex = (*full, 2), (*axes, len(full)), False
        self.full, self.axes, self.is_complex = full, axes, is_complex
        self.terms = checks.count(full) or 0
        backs = [len(full) - 1 - k for k in axes]
        grid = [
            {"Back": back, "Spacing": spacing, "Periodic": periodic}
            for back, (spacing, periodic) in zip(backs, options.grid, strict=False)
        ]
        kind = {"Relative": options.relative, "Eps": options.eps, "Complex": is_complex}
        kind |= {"Weighted": len(shapes) > 2, "Grid": grid}  # type: ignore[dict-item]
        self.norm = {"Ord": repr(float(options.ord)), "Norm": kind}
        call = kind | {"Reduced": sum(1 << k for k in backs), "Mean": options.reduction == "mean"}
        total = options.reduction != "none"
        super().__init__(self.norm | {"Norm": call, "Total": total}, () if total else kept)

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
        sizes, terms, loss = _steps(json.dumps(self.norm))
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
    line = arrays[0][tuple(slice(None if k == axis else 1) for k in range(len(arrays[0].shape)))]
    zeros = framework.zeros_like(framework.stop_gradient(line))
    end = part(zeros, 0, 1) + float(not periodic)
    return [*moved, framework.concat([end, part(zeros, 1, -1), end], axis)]


_loss_program = lru_cache(maxsize=1024)(_Norm)


@lru_cache(maxsize=256)
def _steps(description: str) -> tuple[list[Program], list[Program], Program]:
    """Return Go's norm.Steps."""
    steps = extension.ask("loss.programs", {"description": description})
    sizes, terms = ([Program(p) for p in steps[name] or ()] for name in ("Sizes", "Terms"))
    return sizes, terms, Program(steps["Loss"])
