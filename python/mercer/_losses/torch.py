"""Losses of PyTorch's tensors in memory. A total finds its gradients along with its value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from mercer._backends import Parameters
from mercer._backends.torch import FRAMEWORK, in_memory
from mercer._backends.torch_threads import on_torch_threads
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import Array

_WORKING = (torch.float32, torch.float64)


def views_of(tensors: Sequence[Any]) -> list[Array] | None:
    """Return the memory of tensors, if Go may compute on them as they are."""
    if not in_memory(tensors) or (dtype := tensors[0].dtype) not in _WORKING:
        return None
    views = []
    for tensor in tensors:
        if tensor.dtype is not dtype or tensor.layout is not torch.strided:
            return None
        views.append(tensor.numpy(force=True))
    return views


def are_plain(cotangents: Sequence[Any]) -> bool:
    """Return whether cotangents are in memory. A batch of them has no storage."""
    return in_memory(cotangents) and all(map(torch._C._has_storage, cotangents))


def evaluate(
    routine: LossProgram, params: Array, tensors: Sequence[Any], views: list[Array]
) -> Any:
    """Return the value of a routine, differentiably."""
    wanted = torch.is_grad_enabled() and tuple(
        [k for k, t in enumerate(tensors) if t.requires_grad]
    )
    if not wanted:
        return torch.from_numpy(on_torch_threads(routine.evaluate, params, views))
    if not routine.is_total:
        return FRAMEWORK.evaluate(routine, Parameters([params], [len(params)]), tensors)
    found = _with_gradients(routine, params, wanted, views)
    return Total.apply((*found, 1.0, _again, _replayed, (routine, params, wanted)), *tensors)


def _with_gradients(routine: LossProgram, params: Array, wanted: Any, views: list[Array]) -> Any:
    value, found = on_torch_threads(routine.with_gradients, params, views, wanted)
    gradients: list[Any] = [None] * len(views)
    for k, gradient in zip(wanted, found, strict=True):
        gradients[k] = torch.from_numpy(gradient)
    return torch.from_numpy(value), gradients


def _again(routine: LossProgram, params: Array, wanted: Any, tensors: Sequence[Any]) -> Any:
    return _with_gradients(routine, params, wanted, [t.numpy(force=True) for t in tensors])[1]


def _replayed(routine: LossProgram, params: Array, _: Any, tensors: Sequence[Any]) -> Any:
    return FRAMEWORK.replay(routine, Parameters([params], [len(params)]), tensors)


class Total(torch.autograd.Function):
    """A number whose gradients are known already.

    It takes (value, gradients, cotangent, again, replayed, context) and then the tensors. The
    gradients are for the cotangent that is expected. The two functions take (*context, tensors).
    One finds those gradients again, and one the value by PyTorch's own operations.
    """

    @staticmethod
    def forward(ctx: Any, call: Any, *tensors: Any) -> Any:
        value, ctx.gradients, *ctx.call = call
        ctx.save_for_backward(*tensors)
        return value

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> tuple[Any, ...]:
        expected, again, replayed, context = ctx.call
        # Once given away, they may be changed.
        gradients, ctx.gradients = ctx.gradients, None
        if torch.is_grad_enabled():
            # Aliases keep apart inputs that are one tensor, or that depend on each other.
            aliases = [tensor.view_as(tensor).requires_grad_() for tensor in ctx.saved_tensors]
            total = replayed(*context, aliases)
            options = {"create_graph": True, "materialize_grads": True}
            return None, *torch.autograd.grad(total, aliases, cotangent, **options)
        gradients = gradients or again(*context, ctx.saved_tensors)
        if not are_plain([cotangent]):
            return None, *(g if g is None else cotangent / expected * g for g in gradients)
        if (factor := cotangent.item() / expected) != 1:
            torch._foreach_mul_([g for g in gradients if g is not None], factor)
        return None, *gradients
