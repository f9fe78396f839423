"""The divergence of a whole network on a GPU: one launch over all its tensors, and one to sum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from mercer._backends import Parameters, torch_cuda
from mercer._backends.rule import Mask
from mercer._backends.torch_native import Gradients, NativeCall, have_storage
from mercer._imports import private
from mercer._losses.keys import NO_KEY, TORCH, key_of
from mercer._losses.measure import program_of
from mercer._runtime.cuda import module_of
from mercer._runtime.loss_program import LossProgram

_dtype_of = attrgetter("dtype")


def _cut(flat: Tensor, models: Sequence[Tensor]) -> list[Tensor]:
    parts = flat.split_with_sizes([model.numel() for model in models])
    return [part.view_as(model) for part, model in zip(parts, models, strict=True)]


# PyTorch's own takes a fraction of the time, which is much of a divergence's.
_unflatten = private("torch._C._nn.unflatten_dense_tensors", _cut)


def can_read(tensors: Sequence[Tensor]) -> bool:
    """Return whether these are plain tensors on one GPU that kernels can be compiled for."""
    usable = torch_cuda.device_of(tensors[0]) and torch_cuda.are_plain(tensors)
    return bool(usable) and len(set(map(Tensor.get_device, tensors))) == 1


def total(
    loss: LossProgram,
    numbers: list[float],
    samples: int,
    tensors: Sequence[Tensor],
    operands: Callable[[Sequence[Tensor]], list[Tensor]],
    replayed: Callable[[Sequence[Tensor]], Tensor],
) -> Tensor | None:
    """Return a divergence, or None if the tensors are too many or have no working precision.

    `numbers` are the parameters before the key, and `tensors` has each μ and ρ in turn.
    `operands` puts the arrays of any priors after each pair.
    """
    dtype, *others = set(map(_dtype_of, tensors))
    if others or dtype not in (torch.float32, torch.float64):
        return None
    key = key_of(TORCH, ()) if samples else NO_KEY
    key = key.to(tensors[0]) if isinstance(key, Tensor) else key
    params = Parameters([*map(float, numbers), key], [2] * (len(numbers) + 1))
    module = module_of(program_of(loss, numbers[-2]), params.live, dtype is torch.float32)
    assert module

    def run(tensors: Sequence[Tensor]) -> tuple[Tensor, Tensor | None] | None:
        arrays, model = operands(tensors), tensors[0]
        if not all(map(Tensor.is_contiguous, arrays)):
            arrays = [array.detach().contiguous() for array in arrays]
        lengths = tuple(map(Tensor.numel, tensors[::2]))
        count, inputs = sum(lengths), len(arrays) // len(lengths)
        layouts = (((count, 1), (1, 1)),) * inputs + (((samples, 0), (0, 0)),) * bool(samples)
        if not (plan := module.plan(torch_cuda.device_of(model), layouts, lengths)):
            return None
        pointers = list(map(Tensor.data_ptr, arrays))
        if samples:
            # The array that counts the samples has no memory.
            starts = range(0, len(pointers), inputs)
            pointers = [p for k in starts for p in (*pointers[k : k + inputs], 0)]
        outputs, gradients = [torch_cuda.empty(model, ())], None
        if len(plan.outputs) > 1:
            shape, has_shares = plan.outputs[1]
            gradients = torch_cuda.empty(model, (2, *shape))
            outputs += gradients.unbind()
        pointers[:0] = map(Tensor.data_ptr, params.tensors)
        torch_cuda.launch(plan, module.numbers(params.packed), outputs, pointers)
        return outputs[0], gradients.sum(1) if gradients is not None and has_shares else gradients

    def again(tensors: Sequence[Tensor]) -> Tensor:
        repeated = run(tensors)
        assert repeated
        return repeated[1]

    if not (found := run(tensors)):
        return None
    if found[1] is None:
        return found[0]
    return _Total(*found, again, replayed)(*tensors)


class _Total(NativeCall):
    """A divergence, with the gradients of every μ and then of every ρ in one array."""

    __slots__ = ("again", "gradients", "replayed", "value")

    def __init__(
        self,
        value: Tensor,
        gradients: Tensor,
        again: Callable[[Sequence[Tensor]], Tensor],
        replayed: Callable[[Sequence[Tensor]], Tensor],
    ) -> None:
        self.value, self.gradients, self.again, self.replayed = value, gradients, again, replayed

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        value, self.value = self.value, None
        return value

    def vjp(self, ctx: FunctionCtx, cotangents: Sequence[Tensor], wanted: Mask) -> Gradients | None:
        if not (torch_cuda.are_plain(cotangents) and have_storage(cotangents)):
            return None
        # Once given away, the gradients may be changed.
        tensors, flat, self.gradients = ctx.saved_tensors, self.gradients, None
        flat = self.again(tensors) if flat is None else flat
        parts = _unflatten(flat.view(-1).mul_(cotangents[0]), tensors[::2] + tensors[1::2])
        gradients, half = list(parts), len(parts) // 2
        gradients[::2], gradients[1::2] = parts[:half], parts[half:]
        return gradients

    def replay(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return [self.replayed(inputs)]
