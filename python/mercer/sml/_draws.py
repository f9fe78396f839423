"""Drawing a layer's weights."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

import torch

from mercer._backends.torch import in_memory
from mercer._losses.keys import torch_words
from mercer._losses.measure import Measure
from mercer._losses.torch import are_plain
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
            return _Draw.apply((params, found[1]), *tensors)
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


class _Draw(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Any, *tensors: Any) -> tuple[Any, ...]:
        ctx.params, found = call
        ctx.slopes = found[1::2]
        ctx.save_for_backward(*tensors[1::2])
        return tuple(found[::2])

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        # The slopes become gradients, so a second pass must find them again.
        slopes, ctx.slopes = ctx.slopes, None
        if slopes and not torch.is_grad_enabled() and are_plain(cotangents):
            torch._foreach_mul_(slopes, cotangents)
        else:
            slopes = map(torch.mul, cotangents, _slopes_again(ctx.params, ctx.saved_tensors))
        return None, *chain.from_iterable(zip(cotangents, slopes, strict=True))


@torch.enable_grad()
def _slopes_again(params: Any, rhos: Sequence[Any]) -> Sequence[Any]:
    """Return the derivatives by ρ from the same noise, differentiably."""
    standard = [make(rho) for rho in rhos for make in (torch.zeros_like, torch.ones_like)]
    noises = run_each(_NOISE, params, standard, 1)[1]
    aliases = [rho.view_as(rho).requires_grad_() for rho in rhos]
    totals = [w.sum() for w in map(_reparameterised, standard[::2], aliases, noises)]
    return torch.autograd.grad(totals, aliases, create_graph=True)
