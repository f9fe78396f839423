"""Drawing a layer's weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from mercer._frameworks.torch import in_memory
from mercer._losses.keys import torch_words
from mercer._losses.measure import Measure
from mercer._routine import Routine
from mercer.sml._weights import is_recorded, run_each

_DRAW = Routine(Measure("draw", "normal", softplus=True).description(0b11, total=False))
# Each weight comes with its derivative by ρ.
_WITH_SLOPES = _DRAW.variant((1,), False)
_NOISE = Routine(Measure("draw", "normal").description(0b11, total=False))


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


def _reparameterised(mu: Any, rho: Any, noise: Any) -> Any:
    # Three of PyTorch's kernels, where a replayed program would launch a dozen.
    return torch.addcmul(mu, torch.nn.functional.softplus(rho, threshold=40), noise)


class _Draw(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Any, *tensors: Any) -> tuple[Any, ...]:
        ctx.params, found = call
        ctx.save_for_backward(*found[1::2], *tensors[1::2])
        return tuple(found[::2])

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        slopes = ctx.saved_tensors
        if torch.is_grad_enabled():
            slopes = _differentiable_slopes(ctx.params, slopes[len(cotangents) :])
        gradients = [None]
        for cotangent, slope in zip(cotangents, slopes, strict=False):
            gradients += (cotangent, cotangent * slope)
        return tuple(gradients)


def _differentiable_slopes(params: Any, rhos: Sequence[Any]) -> Sequence[Any]:
    """Return the derivatives by ρ again, from the same noise, for deeper derivatives."""
    standard = [make(rho) for rho in rhos for make in (torch.zeros_like, torch.ones_like)]
    noises = run_each(_NOISE, params, standard, 1)[1]
    aliases = [rho.view_as(rho).requires_grad_() for rho in rhos]
    totals = [w.sum() for w in map(_reparameterised, standard[::2], aliases, noises)]
    return torch.autograd.grad(totals, aliases, create_graph=True)
