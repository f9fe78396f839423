"""Drawing a layer's weights."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

import torch

from mercer._backends.torch_native import NativeCall, have_storage, in_memory
from mercer._losses.keys import torch_words
from mercer._losses.measure import Measure
from mercer._runtime.loss_program import LossProgram
from mercer.sml._weights import is_recorded, run_each, tensor_of

_SMALL = 1 << 14
_DRAW = LossProgram(Measure("draw", "normal", softplus=True).description(0b11, total=False))
# Each weight comes with its derivative by ρ.
_WITH_SLOPES = _DRAW.variant((1,), False)
_NOISE = LossProgram(Measure("draw", "normal").description(0b11, total=False))


def draw(tensors: list[Any]) -> Sequence[Any]:
    """Return weights, given μ and ρ of each tensor in turn."""
    if tensors and in_memory(tensors):
        params = [(0, 1, *torch_words(), 1)]
        if not is_recorded(tensors):
            if found := run_each(_DRAW, params, tensors, 1):
                return found[1]
        elif found := run_each(_WITH_SLOPES, params, tensors, 2):
            return _Draw(params, found[1])(*tensors)
    pairs = zip(tensors[::2], tensors[1::2], strict=True)
    return [_reparameterised(mu, rho, torch.randn_like(mu)) for mu, rho in pairs]


def pairs_of(layer: Any) -> list[Any]:
    """Return μ and ρ of each of a layer's tensors of weights in turn."""
    tensors: list[Any] = []
    for name, shape in layer.parameter_shapes.items():
        if shape is not None:
            tensors += (tensor_of(layer, name + "_mu"), tensor_of(layer, name + "_rho"))
    return tensors


class _Ahead(threading.local):
    """Weights that were drawn for layers, by their identities, until they ask for them."""

    weights: dict[int, Sequence[Any]] | None = None


_ahead = _Ahead()


def weights_for(layer: Any) -> Sequence[Any]:
    """Return a fresh draw of a layer's weights."""
    ahead = not torch.compiler.is_compiling() and _ahead.weights
    return (ahead and ahead.pop(id(layer), None)) or draw(pairs_of(layer))


def with_draws_ahead(layers: Iterable[Any], function: Any, *args: Any, **options: Any) -> Any:
    """Make a call in which these layers will ask for weights, and draw for the small ones at once.

    A draw for each would cost a small network more than its arithmetic.
    """
    small = {id(layer): own for layer in layers if (own := pairs_of(layer))[0].numel() < _SMALL}
    drawn, before = iter(draw([*chain(*small.values())])), _ahead.weights
    _ahead.weights = {key: list(islice(drawn, len(own) // 2)) for key, own in small.items()}
    try:
        return function(*args, **options)
    finally:
        _ahead.weights = before


def _reparameterised(mu: Any, rho: Any, noise: Any) -> Any:
    # Three of PyTorch's kernels, where a replayed program would launch a dozen.
    return torch.addcmul(mu, torch.nn.functional.softplus(rho, threshold=40), noise)


class _Draw(NativeCall):
    """Weights that Go has drawn, each followed by its derivative by ρ."""

    def __init__(self, params: Any, found: list[Any]) -> None:
        self.params, self.weights, self.slopes = params, found[::2], found[1::2]

    def forward(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        weights, self.weights = self.weights, []
        return tuple(weights)

    def vjp(self, ctx: Any, cotangents: Sequence[Any], wanted: Sequence[bool]) -> Any:
        if not (in_memory(cotangents) and have_storage(cotangents)):
            return None
        # The slopes become gradients, so a second pass must find them again.
        slopes, self.slopes = self.slopes, []
        slopes = slopes or run_each(_WITH_SLOPES, self.params, ctx.saved_tensors, 2)[1][1::2]
        torch._foreach_mul_(slopes, cotangents)
        return chain.from_iterable(zip(cotangents, slopes, strict=True))

    def replay(self, inputs: Sequence[Any]) -> Sequence[Any]:
        mus, rhos = inputs[::2], inputs[1::2]
        standard = [make(rho) for rho in rhos for make in (torch.zeros_like, torch.ones_like)]
        return [*map(_reparameterised, mus, rhos, run_each(_NOISE, self.params, standard, 1)[1])]
