"""A GP whose parameters, mean or noise are a framework's tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np

from mercer._arrays import as_vector
from mercer._backends import framework_of, is_tensor
from mercer._kernels.kernel import Kernel
from mercer._kernels.mean import Mean
from mercer._kernels.node import Node, walk
from mercer._kernels.params import param
from mercer._kernels.stack import Stack
from mercer._kernels.template import Template
from mercer._typing import Array, ArrayLike, Tensor
from mercer.gp._job import Model


class Holes:
    """A model's kernel and mean, less their tensors. A traced graph may keep this."""

    def __init__(self, model: Model, held: Sequence[Tensor | Stack]) -> None:
        keys = {id(tensor): key for key, tensor in enumerate(held)}

        def template(root: Node) -> Template:
            args = (((i, k), a) for i, n in enumerate(walk(root)) for k, a in enumerate(n._args))
            return Template(root, {place: keys[id(a)] for place, a in args if id(a) in keys})

        self._kernel = template(model.kernel)
        self._mean = None if model.mean is None else template(model.mean)

    def filled(self, values: Sequence[object]) -> tuple[Kernel, Mean | None]:
        """Return the kernel and the mean, with a value in place of each tensor."""
        mean = None if self._mean is None else cast(Mean, self._mean.filled(values))
        return cast(Kernel, self._kernel.filled(values)), mean


def held_tensors(model: Model) -> list[Tensor | Stack]:
    """List the distinct tensors, and lists with tensors, among the model's parameters."""
    args = (arg for node in model.listing.nodes for arg in node._args)
    return [*{id(arg): arg for arg in args if type(arg) is Stack or is_tensor(arg)}.values()]


def current(held: Tensor | Stack) -> Tensor:
    """Return one of `held_tensors` as a tensor."""
    return held.joined() if isinstance(held, Stack) else held


def values_of(tensor: ArrayLike, name: str) -> ArrayLike:
    """Return a tensor as NumPy's, unless a gradient would be lost. Other data stay as they are."""
    if not is_tensor(tensor):
        return tensor
    framework, tensor = framework_of(tensor), cast(Tensor, tensor)
    values = framework.visible(tensor)
    if values is None or (hasattr(tensor, "requires_grad") and framework.records([tensor])):
        raise TypeError(
            f"{name} must be plain values here, got a tensor whose gradient would be lost: only "
            "log_marginal_likelihood differentiates by a GP's parameters and data. Call this "
            "under torch.no_grad(), or outside JAX's transformations"
        )
    return values


def detached(model: Model, noise: Tensor | None) -> Model:
    """Return the model with the values that its tensors have now. `noise` is one of those."""
    held = held_tensors(model)
    values = [np.ravel(cast(Array, values_of(current(each), "a parameter"))) for each in held]
    kernel, mean = Holes(model, held).filled([param(v[0] if len(v) == 1 else v) for v in values])
    if noise is None:
        return Model(kernel, mean, model.noise, model.arrays)
    variances = as_vector(values_of(noise, "noise"), "noise").copy()
    if len(variances) > 1:
        return Model(kernel, mean, model.noise, {"noise": variances})
    return Model(kernel, mean, {**model.noise, "variance": float(variances[0])}, {})
