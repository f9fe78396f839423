"""The log marginal likelihood as a differentiable function of a framework's tensors."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import cast

import numpy as np

from mercer._arrays import as_real, is_python_number
from mercer._backends import Framework, Parameters, framework_of, is_tensor
from mercer._backends.torch_compiler import between_graphs
from mercer._cached import cached_property
from mercer._frames import check_columns, check_row_order, column_names
from mercer._kernels.kernel import Kernel
from mercer._kernels.mean import Mean
from mercer._runtime import extension
from mercer._runtime.loss_program import LossProgram
from mercer._typing import Array, ArrayLike, Tensor
from mercer.gp._job import Model, split_white_noise
from mercer.gp._tensor_model import current, held_tensors, rebuilt
from mercer.matrix import Diagonal, LowRank, dense, iqf_diag, logdet, whiten
from mercer.matrix._jitter import warn_of_jitter

# As a program's `terms`, this has `vmap` loop over Go, however few the points.
ALWAYS_WORTH_A_CALL = 10**6

# A listing, the ids of its tensors, Go's options, and the names of the data.
_Problem = tuple[str, tuple[int, ...], tuple[tuple[str, object], ...], tuple[str, ...]]


@between_graphs
def of_tensors(
    model: Model,
    x: ArrayLike,
    y: ArrayLike,
    noise: ArrayLike,
    inducing: ArrayLike | None,
    options: Mapping[str, object],
) -> Tensor:
    """Return the likelihood of a model with the given noise, in place of its own."""
    check_row_order(x, y)
    check_columns(inducing, "inducing", column_names(x))
    given = {"x": x, "y": y, "noise": noise} | ({} if inducing is None else {"inducing": inducing})
    data = {name: a if is_tensor(a) else _plain(a, name) for name, a in given.items()}
    held = held_tensors(model)
    tensors = [*map(current, held)]
    framework = framework_of(*data.values(), *tensors)
    _check_shapes({name: tuple(getattr(a, "shape", ())) for name, a in data.items()})
    arrays, dtype = framework.convert(data, tensors)
    if model.objects:
        # Go cannot differentiate through a user's function, but the framework can.
        y = framework.reshape(arrays[1], (-1,))
        if model.mean is not None:
            y = y - framework.like(model.mean(data["x"]), "the mean", y)[:, 0]
        bare = Model(model.kernel, None, model.noise, {})
        if bare.objects:
            value = _by_linear_algebra(framework, model.kernel, None, data | {"y": y}, options)
        else:
            value = of_tensors(bare, data["x"], y, noise, data.get("inducing"), options)
        return framework.cast(value, dtype)

    if not framework.needs_no_conversion([arrays[0], *tensors]):
        tensors = [framework.like(tensor, "a parameter", arrays[0]) for tensor in tensors]
    arrays += tensors
    program = _likelihood((model.listing.text, (*map(id, held),), (*options.items(),), (*data,)))
    if framework.is_abstract(arrays):
        program.check(arrays)
    return framework.cast(framework.evaluate(program, Parameters(), arrays), dtype)


def _plain(value: ArrayLike, name: str) -> ArrayLike:
    """Return data as an array. A number stays one, so that it decides no precision."""
    return value if is_python_number(value) else as_real(value, name)


def _check_shapes(shapes: Mapping[str, tuple[int, ...]]) -> None:
    for name in shapes.keys() & {"x", "inducing"}:
        if len(shapes[name]) > 2 or 0 in shapes[name]:
            raise ValueError(
                f"{name} must have shape (n,) or (n, d), and not be empty, got {shapes[name]}"
            )
    n, y, noise = math.prod(shapes["x"][:1]), shapes["y"], shapes["noise"]
    if math.prod(y) != n or y[1:] not in ((), (1,)):
        raise ValueError(
            f"y must have one value for each row of x, got shapes {y} and {shapes['x']}"
        )
    if math.prod(noise) not in (1, n) or noise[1:] not in ((), (1,)):
        raise ValueError(f"noise must be one value, or one for each of the {n} points, got {noise}")


class _Likelihood(LossProgram):
    """core/bridge's likelihoodProgram. Its inputs are the named data, and then the tensors.

    It knows those by their ids in the listing and holds none, so a traced graph may keep it.
    """

    terms = ALWAYS_WORTH_A_CALL

    def __init__(self, problem: _Problem, wanted: tuple[int, ...] = (), backward: bool = False):
        self._problem = listing, ids, options, self._names = problem
        model = {"Listing": listing, "Tensors": ids, "HasInducing": "inducing" in self._names}
        gradients = {"Gradients": sum(1 << k for k in wanted), "Backward": backward}
        super().__init__({"Total": True, "Options": dict(options), **model, **gradients})

    @cached_property
    def request(self) -> bytes:
        return extension.prepare("gp.likelihood", self.description)

    def variant(self, arrays: tuple[int, ...], backward: bool) -> LossProgram:
        return _likelihood(self._problem, arrays, backward)

    def run(self, params: Array, *operands: Tensor) -> None:
        if answer := extension.go.send(self.request, params, *operands):
            if isinstance(trouble := json.loads(answer), str):
                raise np.linalg.LinAlgError(trouble)
            warn_of_jitter(trouble)

    def check(self, inputs: Sequence[Tensor]) -> None:
        """Try the model on one point, since compiled code could only answer a mistake with NaN."""
        named = zip(self._names, inputs, strict=False)
        data = [
            np.zeros((1, *array.shape[1:])) if name != "noise" else np.ones(1)
            for name, array in named
        ]
        self.evaluate(np.empty(0), data + [np.ones(a.shape) for a in inputs[len(data) :]])

    def replay(self, framework: Framework, params: Parameters, inputs: Sequence[Tensor]) -> Tensor:
        listing, ids, options, names = self._problem
        kernel, mean = rebuilt(listing, dict(zip(ids, inputs[len(names) :], strict=True)))
        data = dict(zip(names, inputs, strict=False))
        return _by_linear_algebra(framework, kernel, mean, data, dict(options))


# A loop's tensors stay, or the new ones take the ids of the old, so the same program comes again.
_likelihood = lru_cache(maxsize=32)(_Likelihood)


def _by_linear_algebra(
    framework: Framework,
    kernel: Kernel,
    mean: Mean | None,
    data: Mapping[str, ArrayLike],
    options: Mapping[str, object],
) -> Tensor:
    """Return the likelihood from structured matrices, which any framework can factorise."""
    x, z = data["x"], data.get("inducing")
    y = framework.reshape(cast(Tensor, data["y"]), (-1, 1))
    smooth, white = split_white_noise(kernel, options, z is not None)

    def column(values: ArrayLike) -> Tensor:
        return framework.reshape(framework.like(values, "the model's values", y), (-1, 1))

    noise, residual = column(white.elwise(x)) + column(data["noise"]), y
    if mean is not None:
        residual = y - column(mean(x))
    terms = framework.constant(y.shape[0] * math.log(2 * math.pi), y)
    if z is None:
        covariance = smooth(x) + Diagonal(noise[:, 0])
    else:
        features = framework.like(whiten(smooth(z), dense(smooth(z, x))), "features", y)
        covariance = LowRank(framework.transpose(features)) + Diagonal(noise[:, 0])
        explained = column(framework.sum(features * features, (0,), keepdims=False))
        unexplained = (column(smooth.elwise(x)) - explained) / noise
        terms = terms + framework.sum(unexplained, (0, 1), keepdims=False)
    return (terms + logdet(covariance) + iqf_diag(covariance, residual)[0]) / -2
