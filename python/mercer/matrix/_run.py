"""Running one of Go's rules on the arrays of some matrices."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mercer._backends import NUMPY, Framework, framework_of
from mercer._typing import Array, DType, Shape, Tensor
from mercer.matrix._jitter import chosen_jitter, warn_of_jitter
from mercer.matrix._tape import NO_FACTOR, Form, RetryError, Tape, ranks_of, record_tape

if TYPE_CHECKING:
    from mercer.matrix._base import AbstractMatrix

# The leading arguments of `record_tape`: the operation, its operands' forms, its number, whether
# it is in float32, whether values are unknown, and which gradients are wanted.
Request = tuple[str, tuple[Form, ...], float, bool, bool, tuple[bool, ...] | None]

# These may factorise their first operand, or use the factor that it has kept.
_FACTORISING = {
    "cholesky",
    "inv",
    "iqf",
    "iqf_diag",
    "logdet",
    "pd_inv",
    "pd_solve",
    "ratio",
    "solve",
    "whiten",
}
# How many dimensions of a plain result are not batch, where that is not two.
_RESULT_RANKS = dict.fromkeys(["logdet", "ratio", "sum", "trace"], 0) | dict.fromkeys(
    ["column_sums", "diag", "entries", "iqf_diag", "matmul_diag", "row_sums"], 1
)


class Factor(NamedTuple):
    """A factorisation, and the circumstances in which it holds."""

    form: object
    arrays: Sequence[Tensor]
    setting: object
    fingerprint: object


def batch_of(arrays: Sequence[Tensor | float], ranks: Sequence[int]) -> Shape:
    """Return the batch shape that arrays broadcast to."""
    batch: Shape = ()
    for array, rank in zip(arrays, ranks, strict=False):
        shape = getattr(array, "shape", ())
        if len(shape) > rank and (own := tuple(shape[: len(shape) - rank])) != batch:
            try:
                batch = np.broadcast_shapes(batch, own) if batch else own
            except ValueError:
                raise ValueError(f"batches {batch} and {own} do not broadcast") from None
    return batch


def prepare(arrays: list[Any]) -> tuple[Framework, list[Tensor], DType]:
    """Return the framework, the arrays in the precision to compute in, and the results' dtype."""
    if NUMPY.needs_no_conversion(arrays):
        return NUMPY, arrays, arrays[0].dtype
    # Python's numbers have no precision of their own.
    sized = {f"array {k + 1}": a for k, a in enumerate(arrays) if type(a) is not float}
    framework = framework_of(*sized.values())
    converted, dtype = framework.convert(sized or {"": 0.0}, alone=True)
    model, rest = converted[0], iter(converted)
    arrays = [framework.constant(a, model) if type(a) is float else next(rest) for a in arrays]
    return framework, arrays, dtype


def run(
    operation: str,
    matrices: Sequence[AbstractMatrix],
    number: float = 0.0,
    indices: Sequence[Array] = (),
) -> tuple[Form, list[Tensor]]:
    """Return the form and the arrays of an operation's result."""
    forms: tuple[Form, ...] = ()
    given: list[Tensor | float] = []
    for matrix in matrices:
        form, parts = matrix._parts()
        forms += (form,)
        given += parts
    framework, arrays, dtype = prepare(given)
    model, is_abstract = arrays[0], framework.is_abstract(arrays)
    for index in indices:
        forms += (("indices", len(index), 1, NO_FACTOR, NO_FACTOR, NO_FACTOR),)
        arrays = [*arrays, framework.indices(index, model)]

    request = operation, forms, number, model.dtype == framework.floats[4], is_abstract, None
    if operation not in _FACTORISING:
        tape, outputs = _attempt(framework, request, arrays)
    elif (
        framework.needs_vjp(arrays, forms[0][0] == "dense")
        and (tape := record_tape(*request, 0, chosen_jitter())).has_vjp
    ):
        outputs = [_with_gradient(framework, request, matrices[0], arrays)]
    else:
        tape, outputs, _ = _with_factor(framework, request, matrices[0], arrays)

    rank = 0
    for array in arrays:
        rank += len(array.shape)
    if rank != tape.totals[len(arrays)]:
        # The result may not depend on every array, as in a sum with a batch of zeros.
        batch, ranks = batch_of(arrays, tape.ranks), ranks_of(tape.result)
        ranks[0] = _RESULT_RANKS.get(operation, ranks[0])
        if batch_of(outputs, ranks) != batch:
            shape = tuple(outputs[0].shape)
            outputs[0] = framework.expand(outputs[0], batch + shape[len(shape) - ranks[0] :])
    if model.dtype is not dtype:
        outputs = [framework.cast(output, dtype) for output in outputs]
    return tape.result, outputs


def _attempt(
    framework: Framework, request: Request, arrays: list[Tensor], *factoring: Any
) -> tuple[Tape, list[Tensor]]:
    """Try one method after another."""
    attempt = 0
    while True:
        tape = record_tape(*request, attempt, *factoring)
        try:
            outputs = framework.play_tape(tape, arrays)
        except RetryError:
            attempt += 1
        except Exception:
            # Say so if the cause is that the batches differ.
            batch_of(arrays, tape.ranks)
            raise
        else:
            if tape.jitter:
                warn_of_jitter(tape.jitter, " times its mean")
            return tape, outputs


def _with_factor(
    framework: Framework,
    request: Request,
    matrix: AbstractMatrix,
    arrays: list[Tensor],
    is_private: bool = False,
) -> tuple[Tape, list[Tensor], Factor | None]:
    """Run an operation that may need the factor of `matrix`, which keeps it, and return that too.

    A private factor carries no gradient, so it serves only other operations that ask for one.
    """
    jitter, factor = chosen_jitter(), matrix._factor
    setting = framework, request[3:5], jitter, is_private

    def fingerprint(arrays: Sequence[Tensor]) -> object:
        # Of a factor's arrays, only the last is ever handed to users, who may write to it.
        return framework.fingerprint([*matrix._parts()[1], arrays[-1]], is_private)

    if factor and factor.setting == setting and factor.fingerprint == fingerprint(factor.arrays):
        tape, outputs = _attempt(framework, request, [*arrays, *factor.arrays], jitter, factor.form)
    else:
        factor = None
        tape, outputs = _attempt(framework, request, arrays, jitter)
    if new := outputs[tape.count :]:
        factor = Factor(tape.factor, new, setting, fingerprint(new))
        if factor.fingerprint is not None:
            matrix._factor = factor
            framework.on_backward(new, partial(_forget_factor, weakref.ref(matrix)))
    return tape, outputs[: tape.count], factor


def _forget_factor(reference: weakref.ref[AbstractMatrix]) -> None:
    # The reference is weak, since the collector cannot see a cycle through a framework's graph.
    if (matrix := reference()) is not None:
        matrix._factor = None


def _with_gradient(
    framework: Framework, request: Request, matrix: AbstractMatrix, arrays: list[Tensor]
) -> Tensor:
    """Run an operation whose gradient has a tape of its own."""
    jitter, factor_form = chosen_jitter(), None

    def forward(*arrays: Tensor) -> list[Tensor]:
        nonlocal factor_form
        _, (result,), factor = _with_factor(framework, request, matrix, [*arrays], is_private=True)
        factor_form = factor and factor.form
        return [result, *(factor.arrays if factor else ())]

    def vjp(wanted: tuple[bool, ...], *arrays: Tensor) -> list[Tensor]:
        backward = *request[:-1], wanted
        tape, outputs = _attempt(framework, backward, [*arrays], jitter, factor_form)
        return outputs[: tape.count]

    def replayed(*arrays: Tensor) -> Tensor:
        return _attempt(framework, request, [*arrays], jitter)[1][0]

    return framework.with_vjp(forward, vjp, replayed, arrays)
