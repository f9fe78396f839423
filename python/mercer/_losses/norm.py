"""Lp norms of differences, on the arrays of any framework."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mercer._arrays import as_real
from mercer._backends import NUMPY, Parameters, framework_of, is_tensor
from mercer._losses import checks
from mercer._losses.checks import Shape
from mercer._runtime import extension
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import NO_PARAMS, Program

_NO_PARAMETERS = Parameters()


class Options(NamedTuple):
    """What makes a norm, other than its arrays. No dimensions stand for all."""

    ord: float
    dims: tuple[int, ...] = ()
    reduction: str = "none"
    relative: bool = False

    @staticmethod
    def checked(ord: Any, dim: Any, reduction: Any, relative: Any) -> Options:
        """Return the options of users' arguments."""
        plain = type(ord) in _PLAIN and type(dim) in _PLAIN and type(reduction) is str
        return (_remembered if plain and type(relative) is bool else _checked)(
            ord, dim, reduction, relative
        )


def _checked(ord: Any, dim: Any, reduction: Any, relative: Any) -> Options:
    given = checks.order(ord), checks.dimensions(dim), checks.reduction(reduction)
    return Options(*given, checks.flag(relative, "relative"))


_PLAIN = {int, float, str, type(None)}
_remembered = lru_cache(maxsize=256, typed=True)(_checked)


def lp(x: Any, y: Any, options: Options) -> Any:
    """Return the loss."""
    if views := (framework := framework_of(x)).views((x, y)):
        routine = _routine(options, False, views[0].shape, views[1].shape)
        return framework.evaluate_views(routine, NO_PARAMS, (x, y), views)

    framework, values, is_complex = framework_of(x, y), {"x": x, "y": y}, False
    try:
        arrays, dtype = framework.convert(values, alone=True)
    except TypeError:
        if not (is_complex := any(map(_is_complex, values.values()))):
            raise
        arrays, dtype = _in_parts(framework, values)
    shapes = map(checks.shape_of, arrays)
    routine = _routine(options, is_complex, *shapes)
    result = framework.cast(framework.evaluate(routine, _NO_PARAMETERS, arrays), dtype)
    return result[()] if framework is NUMPY else result


def _is_complex(value: Any) -> bool:
    dtype = value.dtype if is_tensor(value) and hasattr(value, "dtype") else np.asarray(value).dtype
    return getattr(dtype, "is_complex", None) or getattr(dtype, "kind", None) == "c"


def _in_parts(framework: Any, values: dict[str, Any]) -> tuple[list[Any], Any]:
    """Convert values, with real and imaginary parts along a new last axis."""

    def parts(value: Any, name: str) -> Any:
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


def axes_of(dims: tuple[int, ...], shape: Shape) -> tuple[int, ...]:
    """Return the axes that a norm runs over, in order, for the shape that x and y broadcast to."""
    # As in PyTorch, a scalar has the dimension 0.
    rank = max(len(shape), 1)
    if not all(-rank <= k < rank for k in dims):
        given = dims[0] if len(dims) == 1 else dims
        raise ValueError(
            f"dim must be from {-rank} to {rank - 1} for the shape {shape}, got {given}"
        )
    axes = sorted({k % rank for k in dims})
    if len(axes) < len(dims):
        raise ValueError(f"dim must name each dimension once, got {dims} for the shape {shape}")
    return tuple(axes if dims and shape else range(len(shape)))


def check_members(ord: float, axes: tuple[int, ...], shape: Shape) -> None:
    """Refuse a norm of nothing that has no value."""
    if (ord < 0 or ord == math.inf) and any(shape[k] == 0 for k in axes):
        raise ValueError(f"a norm with ord {ord} needs at least one element, got the shape {shape}")


class _Norm(LossProgram):
    def __init__(
        self, ord: float, kind: dict[str, bool], dims: tuple[int, ...], reduction: str, full: Shape
    ) -> None:
        self.reduction, self.full, self.axes = reduction, full, axes_of(dims, full)
        self.norm: dict[str, Any] = {"Ord": repr(ord), "Norm": kind}
        check_members(ord, self.axes, full)
        self.terms = checks.count(full) or 0
        kept = tuple(size for k, size in enumerate(full) if k not in self.axes)
        reduced = sum(1 << (len(full) - 1 - k) for k in self.axes)
        call = kind | {"Reduced": reduced, "Mean": reduction == "mean"}
        total = reduction != "none"
        super().__init__(self.norm | {"Norm": call, "Total": total}, () if total else kept)

    def replay(self, framework: Any, params: Any, inputs: Sequence[Any]) -> Any:
        on, (sizes, terms, loss) = framework, _steps(json.dumps(self.norm))

        def play(program: Program, *arrays: Any) -> Any:
            return framework.replay(program, _NO_PARAMETERS, arrays)

        if self.norm["Norm"]["Complex"]:
            inputs = [array[..., part] for array in inputs for part in (0, 1)]
        # Programs take matrices, and a sum needs an axis.
        pairs = [array[(None,) * (len(self.full) + 2 - len(array.shape))] for array in inputs]
        axes = (0, 1, *(k + 2 for k in self.axes))
        empty = any(self.full[k] == 0 for k in self.axes)
        greatest = framework.sum if empty else framework.max
        peaks = [greatest(play(size, *pairs), axes, keepdims=True) for size in sizes]
        if terms:
            peaks = [on.stop_gradient(peak) for peak in peaks]
        sums = [
            framework.sum(play(t, *pairs, p), axes, keepdims=True)
            for t, p in zip(terms, peaks, strict=False)
        ]
        losses = play(loss, *sums, *peaks)
        if self.reduction == "mean":
            return on.mean(losses)
        return on.sum(
            losses,
            axes if self.reduction == "none" else tuple(range(len(losses.shape))),
            keepdims=False,
        )


@lru_cache(maxsize=1024)
def _routine(options: Options, is_complex: bool, x: Shape, y: Shape) -> _Norm:
    ord, dims, reduction, relative = options
    shapes = (x[:-1], y[:-1]) if is_complex else (x, y)
    kind = {"Relative": relative, "Complex": is_complex}
    return _Norm(float(ord), kind, dims, reduction, checks.broadcast("xy", shapes))


@lru_cache(maxsize=256)
def _steps(description: str) -> tuple[list[Program], list[Program], Program]:
    steps = extension.ask("loss.programs", {"description": description})
    sizes, terms = ([Program(p) for p in steps[name] or ()] for name in ("Sizes", "Terms"))
    return sizes, terms, Program(steps["Loss"])
