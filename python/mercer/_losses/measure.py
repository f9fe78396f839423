"""Running the measures of core/internal/divergence on the arrays of any framework."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy import fromiter, ndarray  # NumPy's attributes are slow to look up.

from mercer._arrays import FLOAT64
from mercer._backends import NUMPY, Framework, Parameters, framework_of, framework_of_type
from mercer._frames import check_aligned
from mercer._losses import checks
from mercer._losses.checks import Shape
from mercer._losses.keys import NO_KEY
from mercer._runtime import extension
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import Program
from mercer._runtime.replay import BLOCK_ENTRIES
from mercer._typing import ArrayLike, Tensor

_SAMPLED = ("sampled_kl", "generalized_js")

#: The names of each family's arguments, as in core/internal/family.
ARGUMENTS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(
        ("normal", "laplace", "logistic", "cauchy", "uniform", "exp_normal"), ("loc", "scale")
    ),
    "lognormal": ("s", "loc", "scale"),
    "scale_mixture": ("loc", "scale", "narrow_scale", "weight"),
    "interval": ("low", "high"),
}


class Measure(NamedTuple):
    """What to compute for each element, in the terms of divergence.Spec."""

    name: str
    posterior: str = ""
    prior: str = ""
    softplus: bool = False

    def description(self, arrays: int, total: bool) -> dict[str, object]:
        """Return Go's divergence.Spec. `arrays` has a bit set for each argument that is one."""
        fields = dict(zip(("Measure", "Posterior", "Prior", "Softplus"), self, strict=True))
        return fields | {"Arrays": arrays, "Total": total}

    def of(
        self,
        arguments: Sequence[ArrayLike],
        reduction: str = "none",
        alpha: float = 0.0,
        samples: int = 1,
        key: Tensor = NO_KEY,
        replayed: bool = False,
    ) -> Tensor:
        """Compute, for arguments that broadcast. Options must have been checked."""
        arrays: list[Tensor] = []
        numbers: list[float] = []
        mask = 0
        for k, value in enumerate(arguments):
            if type(value) is float:
                numbers.append(value)
            elif type(value) is int:
                numbers.append(checks.real(value, _names(self)[k]))
            else:
                arrays.append(value)  # type: ignore[arg-type]
                mask |= 1 << k
        if not mask:
            # A program needs an array, which gives it its precision.
            arrays, mask = [np.array(numbers.pop(0))], 1

        framework = framework_of_type(arrays[0].__class__)
        layout = framework.layout(arrays)
        if layout and layout.is_plain and type(key) is ndarray and not replayed:
            program = _loss_program(self, mask, reduction, samples, *layout.shapes)
            numbers += (alpha, program.weight, *key.tolist(), samples)
            return framework.evaluate_plain(
                program, fromiter(numbers, FLOAT64, len(numbers)), arrays, layout
            )

        named = dict(zip(_names(self, mask), arrays, strict=True))
        for pair in combinations(named, 2):
            check_aligned(named[pair[0]], named[pair[1]], pair)
        framework = framework_of(*arrays, key)
        arrays, dtype = framework.convert(named, alone=True)
        program = _loss_program(self, mask, reduction, samples, *map(checks.shape_of, arrays))
        numbers += (alpha, program.weight)
        params = Parameters([*numbers, key, samples], [2] * (len(numbers) + 1))
        if replayed and framework is not NUMPY:
            result = program.replay(framework, params, [*params.tensors, *arrays])
        else:
            result = framework.evaluate(program, params, arrays)
        result = framework.cast(result, dtype)
        return result[()] if framework is NUMPY else result


@lru_cache(maxsize=256)
def _names(measure: Measure, mask: int = -1) -> list[str]:
    """Return what errors call those of a measure's arguments that have their bits in `mask`."""
    sides = {"posterior": measure.posterior, "prior": measure.prior}
    if measure.name in _SAMPLED:
        names = [f"the {side}'s {name}" for side in sides for name in ARGUMENTS[sides[side]]]
    elif measure.prior:
        names = [f"{side}_{name}" for side in sides for name in ("mu", "sigma")]
    else:
        names = [*ARGUMENTS.get(measure.posterior, ["log_pdf"]), "x"]
    return [name for k, name in enumerate(names) if mask >> k & 1]


class _MeasureProgram(LossProgram):
    """A measure on arrays of the given shapes."""

    def __init__(
        self, measure: Measure, mask: int, reduction: str, samples: int, *shapes: Shape
    ) -> None:
        self.measure, self.reduction, self.samples = measure, reduction, samples
        full = checks.broadcast(_names(measure, mask), shapes)
        count = checks.count(full, samples)
        self.weight = 1 / ((count or np.nan) if reduction == "mean" else 1) / samples
        total, self.terms = reduction != "none", (count or 0) * samples
        super().__init__(measure.description(mask, total), () if total else full)
        self.each = LossProgram(measure.description(mask, False))

    def compose(
        self,
        framework: Framework,
        run: Callable[..., Tensor],
        params: Parameters,
        inputs: Sequence[Tensor],
    ) -> Tensor:
        keys, count = len(params.live), len(inputs)
        *numbers, high, low, _ = params.packed.tolist()
        key = inputs[0] if keys else np.array([high, low])
        arrays = [array[None, ..., None] for array in inputs[keys:]]
        if self.measure.name in _SAMPLED:
            arrays.append(
                framework.reshape(framework.constant(np.empty(0), inputs[-1]), (self.samples, 0))
            )

        def in_blocks(given: Sequence[Tensor]) -> Tensor:
            plain = [*given[:keys], *(array[0, ..., 0] for array in given[keys:count])]
            value = self.replay(framework, params, plain)
            return value[None] if self.is_total else value[None, ..., None]

        given = Parameters([*numbers, key], [2] * (len(numbers) + 1))
        value = run(program_of(self, numbers[-2]), given, arrays, in_blocks)
        return framework.reshape(value, self.shape)

    def replay(self, framework: Framework, params: Parameters, inputs: Sequence[Tensor]) -> Tensor:
        arrays = inputs[len(params.live) :]
        *numbers, alpha, _, high, low, _ = params.packed.tolist()
        key = inputs[0] if params.live else np.array([high, low])
        program = program_of(self.each, alpha)

        def play(weight: float, key: Tensor, *arrays: Tensor) -> Tensor:
            given = Parameters([*numbers, alpha, weight, key], [2] * (len(numbers) + 3))
            return framework.replay(program, given, [*given.tensors, *arrays])

        shape = reduce(framework.join_shapes, map(framework.shape_of, arrays))
        if self.measure.name in _SAMPLED:
            each = _in_blocks(framework, play, key, arrays, shape, self.samples)
        else:
            each = play(1.0, key, *(array[None, ..., None] for array in arrays))
        if self.reduction == "none":
            return framework.reshape(each, shape)
        if self.reduction == "mean":
            return framework.mean(each)
        return framework.sum(each, tuple(range(len(each.shape))), keepdims=False)


def _in_blocks(
    framework: Framework,
    play: Callable[..., Tensor],
    key: Tensor,
    arrays: Sequence[Tensor],
    shape: Shape,
    samples: int,
) -> Tensor:
    """Return each element's mean over the samples, holding only a block of draws at a time."""
    model = arrays[0]
    # An element with very many samples becomes several, which are averaged.
    copies = -(-samples // BLOCK_ENTRIES)
    samples = -(-samples // copies)
    size = BLOCK_ENTRIES // samples
    rows = [
        framework.reshape(framework.broadcast_to(a[..., None], (*shape, copies)), (-1, 1))
        for a in arrays
    ]

    def block(key: Tensor, *rows: Tensor) -> tuple[Tensor]:
        draws = framework.reshape(framework.constant(np.empty(0), model), (samples, 0))
        return (play(1 / samples, key, *rows, draws),)

    # Halving the key leaves room to add the number of a block exactly.
    if type(key) is ndarray and not framework.loops:
        parts = [
            framework.checkpoint(
                partial(block, key // 2 + k), *(r[first : first + size] for r in rows)
            )[0]
            for k, first in enumerate(range(0, max(len(rows[0]), 1), size))
        ]
        each = framework.concat(parts, 0)
    else:

        def numbered(index: Tensor, *rest: Tensor) -> tuple[Tensor]:
            *rows, key = rest
            start = framework.sum(index[:1], 0, keepdims=False)
            step = framework.place(start // size, model.dtype, model)  # type: ignore[operator, arg-type]
            return block(key + step, *rows)

        index = framework.row_indices(framework.shape_of(rows[0])[0], model)
        half = framework.round(0.5 * framework.place(key, model.dtype, model))
        each = framework.in_blocks(numbered, size, [index, *rows], [half])
    return framework.sum(framework.reshape(each, (-1, copies)), -1, keepdims=False) / copies


_loss_program = lru_cache(maxsize=1024)(_MeasureProgram)


def program_of(loss: LossProgram, alpha: float) -> Program:
    """Return a divergence as one program. It has the loss's parameters, but for the last."""
    return _program(loss.request, alpha if alpha in (0, 0.5, 1) else 0.25)


@lru_cache(maxsize=256)
def _program(request: bytes, alpha: float) -> Program:
    description = request.partition(b"\n")[2].decode()
    return Program(extension.ask("loss.programs", {"description": description, "alpha": alpha}))
