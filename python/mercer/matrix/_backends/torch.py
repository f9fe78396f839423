"""Tapes on PyTorch's tensors."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from numpy.linalg import LinAlgError

from mercer._backends.torch import FRAMEWORK, _pull, in_memory
from mercer._backends.torch_threads import on_torch_threads
from mercer.matrix._backends.base import Backend, Function
from mercer.matrix._tape import Step, Tape


class _CustomVJP(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, functions: tuple[Function, ...], *inputs: Any) -> Any:
        ctx.functions, output = functions, functions[0](*inputs)
        ctx.save_for_backward(*inputs, output)
        return output

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> tuple[Any, ...]:
        (*inputs, output), wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
        _, vjp, afresh = ctx.functions
        deeper = torch.is_grad_enabled()
        # A batch of cotangents has no storage.
        if deeper or not torch._C._has_storage(cotangent):
            with torch.enable_grad():
                aliases = [tensor.view_as(tensor) for tensor in inputs]
                output = afresh(*aliases)
            return None, *_pull(output, cotangent, aliases, wanted, deeper)
        found = iter(vjp(wanted, *inputs, cotangent, output))
        return None, *[next(found) if want else None for want in wanted]


class Torch(Backend):
    """The backend for PyTorch."""

    framework = FRAMEWORK
    arrays = torch

    matmul = staticmethod(FRAMEWORK.on.matmul)
    transpose = operator.attrgetter("mT")  # type: ignore[assignment]

    def is_abstract(self, arrays: Sequence[Any]) -> bool:
        return (
            torch.compiler.is_compiling()
            or torch._C._are_functorch_transforms_active()
            or torch._C._is_tracing()
            or arrays[0].is_meta
        )

    def stamp(self, arrays: Sequence[Any]) -> Any:
        tensors = [array for array in arrays if isinstance(array, torch.Tensor)]
        if self.is_abstract(tensors) or torch.autograd.forward_ad._current_level >= 0:
            return None
        if any(t.is_inference() for t in tensors):
            return None
        # An optimiser may write to a parameter's `data`, which only the values show.
        if in_memory(tensors):
            arrays = [self.visible(a) if isinstance(a, torch.Tensor) else a for a in arrays]
        elif any(t.requires_grad and t.is_leaf for t in tensors):
            return None
        states = [(t._version, t.requires_grad) for t in tensors[:-1]]
        values = on_torch_threads(super().stamp, arrays)
        return torch.is_grad_enabled(), tensors[-1].device, states, values

    def needs_vjp(self, arrays: Sequence[Any]) -> bool:
        moving = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in arrays)
        return (
            moving and not self.is_abstract(arrays) and torch.autograd.forward_ad._current_level < 0
        )

    def differentiable(
        self, forward: Function, vjp: Function, afresh: Function, arrays: Sequence[Any]
    ) -> Any:
        """Return `forward(*arrays)`, with the gradients `vjp(wanted, *arrays, cotangent, result)`.

        Deeper derivatives are PyTorch's own, of `afresh`.
        """
        return _CustomVJP.apply((forward, vjp, afresh), *arrays)

    def play(self, tape: Tape, inputs: Sequence[Any]) -> list[Any]:
        if tape.native and in_memory(inputs) and not self.needs_vjp(inputs):
            outputs = on_torch_threads(tape.run, [tensor.numpy(force=True) for tensor in inputs])
            if outputs is not None:
                return [*map(torch.from_numpy, outputs)]
        return tape.play(self.bind, inputs)

    def on_backward(self, kept: Sequence[Any], owner: Any) -> None:
        # The collector cannot see a cycle that runs through PyTorch's graph.
        reference = weakref.ref(owner)

        def forget(_: Any) -> None:
            if (owner := reference()) is not None:
                owner._factor = None

        for tensor in kept:
            if tensor.requires_grad:
                tensor.register_hook(forget)

    def visible(self, array: Any) -> Any:
        if self.is_abstract([array]):
            return None
        # NumPy has no bfloat16.
        return (array.float() if array.dtype is torch.bfloat16 else array).numpy(force=True)

    def constant(self, value: Any, model: Any) -> Any:
        return torch.as_tensor(value, dtype=model.dtype, device=model.device)

    def indices(self, value: Any, model: Any) -> Any:
        return torch.tensor(value, device=model.device)

    def expand(self, array: Any, shape: tuple[int, ...]) -> Any:
        return array.expand(shape).contiguous()

    def full(self, step: Step, model: Any) -> Any:
        return model.new_full((step["rows"], step["cols"]), step["number"])

    def divide_rows(self, a: Any, b: Any) -> Any:
        return (a.mT.contiguous() / b.mT).mT

    def embed(self, a: Any) -> Any:
        return torch.diag_embed(a[..., 0])

    def add_diagonal(self, a: Any, b: Any) -> Any:
        if self.is_abstract([a]):
            return super().add_diagonal(a, b)
        total = (self.batched(a, b)[0] if b.ndim > 2 else a).clone()
        total.diagonal(0, -2, -1).add_(b[..., 0])
        return total

    def cholesky(self, a: Any, shift: Any) -> Any:
        root, failure = torch.linalg.cholesky_ex(self.add_diagonal(a, shift))
        if self.is_abstract([a]):
            return root * torch.where(failure == 0, 1, torch.nan).to(a.dtype)[..., None, None]
        if failure.any() or not root.detach().diagonal(0, -2, -1).sum().isfinite():
            raise LinAlgError
        return root

    def solve_triangular(self, a: Any, b: Any, lower: bool) -> Any:
        return torch.linalg.solve_triangular(a, b, upper=not lower)

    def invert_squared(self, a: Any) -> Any:
        # The quicker way has no rule for `vmap`.
        return super().invert_squared(a) if self.is_abstract([a]) else torch.cholesky_inverse(a)

    def solve(self, a: Any, b: Any) -> Any:
        x, failure = torch.linalg.solve_ex(*self.batched(a, b))
        if not self.is_abstract([a]) and failure.any():
            raise LinAlgError
        return x


BACKEND = Torch()
