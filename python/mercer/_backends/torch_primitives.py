"""PyTorch's table of primitives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mercer._backends.primitives import Primitives, Shape
from mercer._backends.rule import Function, Rule, chosen, placed, restricted


class _Custom(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(rule: Any, *args: Any) -> Any:
        return rule.forward(*args)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.rule = inputs[0]
        ctx.save_for_backward(*inputs[1:])
        ctx.save_for_forward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        return None, *ctx.rule.pull(ctx.saved_tensors, *cotangents, ctx.needs_input_grad[1:])

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        # PyTorch turns forward mode off here, which would drop the tangents of outer levels.
        args = [*map(_primal, ctx.saved_tensors)]
        with torch.autograd.forward_ad._set_fwd_grad_enabled(True):
            return ctx.rule.push(args, tangents)


def _primal(tensor: Any) -> Any:
    """Return a tensor without its innermost tangent. `vmap` has no rule for that."""
    functorch = torch._C._functorch
    if not functorch.is_batchedtensor(tensor):
        return torch.autograd.forward_ad.unpack_dual(tensor).primal
    level = functorch.maybe_get_level(tensor)
    members, axis = functorch._unwrap_batched(tensor, level)
    return functorch._add_batch_dim(_primal(members), axis, level)


class TorchPrimitives(Primitives):
    """Replay's operations on PyTorch tensors."""

    def __init__(self) -> None:
        super().__init__(torch, torch.erfc)

    def constant(self, value: Any, model: Any) -> Any:
        if type(value) is float:
            return torch.full((), value, dtype=model.dtype, device=model.device)
        return torch.tensor(value.tolist(), dtype=model.dtype, device=model.device)

    def count(self, n: Any, model: Any) -> Any:
        return torch.arange(n, device=model.device)[:, None]

    def broadcast_to(self, array: Any, shape: Shape) -> Any:
        return array if array.shape == shape else array.expand(shape)

    def take(self, array: Any, columns: list[int]) -> Any:
        return array[..., columns]

    def parts(self, array: Any) -> Any:
        return torch.view_as_real(array.resolve_conj())

    def draw(self, normal: bool, key: Any, stream: int, shape: Shape, model: Any) -> Any:
        # A key that is a tensor came from the global generator, which then serves here too.
        generator = None
        if isinstance(key, np.ndarray) and not (model.is_meta or torch.compiler.is_compiling()):
            seed = np.random.SeedSequence([*map(int, key), stream]).generate_state(1, np.uint64)
            generator = torch.Generator(model.device).manual_seed(int(seed[0]))
        sample = torch.randn if normal else torch.rand
        return sample(shape, generator=generator, dtype=model.dtype, device=model.device)

    def stop(self, array: Any) -> Any:
        return array.detach()

    def matmul(self, a: Any, b: Any) -> Any:
        # Autocasting and TF32 leave float64 alone.
        if a.dtype is torch.float32 and _lowers_precision():
            return (a.double() @ b.double()).float()
        return a @ b

    def custom(self, rule: Rule, *args: Any) -> Any:
        return _Custom.apply(rule, *args)

    def recomputed(self, function: Function, *args: Any) -> tuple[Any, ...]:
        def pull(args: Sequence[Any], *rest: Any) -> list[Any]:
            *cotangents, wanted = rest

            def pullback(*operands: Any) -> Any:
                own, seeds = operands[: len(args)], operands[len(args) :]
                of_wanted = restricted(function, own, wanted)
                return torch.func.vjp(of_wanted, *chosen(own, wanted))[1](seeds)

            return placed(self.recomputed(pullback, *args, *cotangents), wanted)

        def push(args: Sequence[Any], tangents: Sequence[Any]) -> Any:
            moving = [
                t is not None and a.is_floating_point() for a, t in zip(args, tangents, strict=True)
            ]
            of_moving = restricted(function, args, moving)
            # Forward mode cannot start again in here, but a pullback's pullback is the same.
            outputs, pullback = torch.func.vjp(of_moving, *chosen(args, moving))
            again = torch.func.vjp(pullback, tuple(map(torch.zeros_like, outputs)))[1]
            return again(tuple(chosen(tangents, moving)))[0]

        return self.custom(Rule(function, pull, push), *args)


def _lowers_precision() -> bool:
    """Return whether the user has let float32 matrix products round to fewer bits."""
    settings = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)
    return torch._C._is_any_autocast_enabled() or any(
        setting.fp32_precision in ("tf32", "bf16") for setting in settings
    )
