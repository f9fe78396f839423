"""Running programs on PyTorch's CUDA tensors, as the kernels that Go writes for them.

Memory comes from PyTorch's allocator and launches go on its current stream. Nothing here waits
for the GPU.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from mercer._backends.call import Parameters
from mercer._backends.rule import Mask, chosen, placed
from mercer._backends.torch_native import (
    PLAIN_TYPES,
    Gradients,
    NativeCall,
    have_storage,
    is_unwatched,
)
from mercer._imports import private
from mercer._runtime.cuda import Device, LaunchPlan, Module, module_of
from mercer._runtime.program import FIXED, Program
from mercer._typing import Array

# Volta. Older GPUs cannot index a launch's arguments in place.
_OLDEST = 70

_stream: Callable[[int], int] = private(
    "torch._C._cuda_getCurrentRawStream", lambda index: torch.cuda.current_stream(index).cuda_stream
)


@cache
def _device(index: int) -> Device | None:
    if os.environ.get("MERCER_CUDA") == "0" or torch.version.hip:
        return None
    try:
        from mercer._runtime import nvidia

        supported = nvidia.architectures(torch.version.cuda)
    except (ImportError, RuntimeError):  # The bindings are missing, or NVRTC is.
        return None
    major, minor = torch.cuda.get_device_capability(index)
    architecture = 10 * major + minor
    usable = architecture >= _OLDEST and architecture in supported
    return nvidia.Device(index, architecture) if usable else None


def device_of(tensor: Tensor) -> Device | None:
    """Return the GPU that holds a tensor, if kernels can be compiled for it."""
    return _device(tensor.get_device()) if tensor.is_cuda else None


def are_plain(tensors: Sequence[Tensor]) -> bool:
    """Return whether a kernel may read these tensors, with nothing watching what is done."""
    return is_unwatched() and set(map(type, tensors)).issubset(PLAIN_TYPES)


def empty(model: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """Allocate what a kernel writes to."""
    return torch.empty(shape, dtype=dtype or model.dtype, device=model.device)


def launch(plan: LaunchPlan, numbers: bytes, outputs: Sequence[Tensor], inputs: list[int]) -> None:
    """Queue a plan, given the addresses of its inputs."""
    model = outputs[0]
    # The allocator hands this memory on only to later work on the same stream.
    scratch = empty(model, (plan.scratch,), torch.float64) if plan.scratch else model
    pointers = [*map(Tensor.data_ptr, outputs), scratch.data_ptr(), *inputs]
    plan.launch(pointers, numbers, _stream(model.get_device()))


def _run(module: Module, packed: Array, inputs: Sequence[Tensor], count: int) -> list[Tensor]:
    """Return all outputs. The first `count` inputs are parameters."""
    numbers, model = module.numbers(packed), inputs[-1]
    inputs = [t.contiguous() if k < count else t for k, t in enumerate(inputs)]
    inputs = [t.resolve_neg() if t.is_neg() else t for t in inputs]
    plan = module.plan(device_of(model), tuple([(a.shape, a.stride()) for a in inputs[count:]]), ())
    assert plan
    outputs = [empty(model, shape) for shape, _ in plan.outputs]
    launch(plan, numbers, outputs, [*map(Tensor.data_ptr, inputs)])
    join = torch.amax if module.is_maximum else torch.sum
    return [
        join(o, 0) if shares else o for o, (_, shares) in zip(outputs, plan.outputs, strict=True)
    ]


def _module(program: Program, live: tuple[int, ...], model: Tensor) -> Module | None:
    return module_of(program, live, model.dtype is torch.float32)


def _gradient_module(
    program: Program, params: Parameters, wanted: Mask, model: Tensor
) -> Module | None:
    # The cotangent of a fixed output is a further parameter.
    seed = (len(program.params),) if program.output["axes"] == FIXED else ()
    return _module(program.gradient(*params.positions(wanted)), params.live + seed, model)


def takes(program: Program, params: Parameters, inputs: Sequence[Tensor]) -> bool:
    """Return whether kernels can give the value, and any gradients that may be asked for."""
    arrays, wanted = inputs[len(params.live) :], [tensor.requires_grad for tensor in inputs]
    # An array that only counts samples has no columns.
    if any(node["width"] and 0 in a.shape for node, a in zip(program.arrays, arrays, strict=True)):
        return False
    if any(wanted) and not _gradient_module(program, params, wanted, arrays[0]):
        return False
    return _module(program, params.live, arrays[0]) is not None


def value(program: Program, params: Parameters, inputs: Sequence[Tensor]) -> Tensor:
    """Return the output of a program that `takes` accepted, and record nothing."""
    module = _module(program, params.live, inputs[-1])
    assert module
    return _run(module, params.packed, inputs, len(params.live))[0]


def gradients(
    program: Program, params: Parameters, operands: Sequence[Tensor], wanted: Mask
) -> list[Tensor | None]:
    """Return the wanted inputs' gradients, likewise. The cotangent comes last."""
    *inputs, cotangent = operands
    count, packed = len(params.live), params.packed
    module = _gradient_module(program, params, wanted, inputs[-1])
    assert module
    tensors, arrays = chosen(inputs[:count], wanted[:count]), chosen(inputs[count:], wanted[count:])
    if program.output["axes"] == FIXED:
        packed = np.concatenate([packed, np.zeros(cotangent.shape)])
        operands, count = [*inputs[:count], cotangent, *inputs[count:]], count + 1
    found = _run(module, packed, operands, count)
    parts = found.pop(0).split_with_sizes([tensor.numel() for tensor in tensors]) if tensors else ()
    by_param = [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]
    by_array = [g.sum_to_size(array.shape) for g, array in zip(found, arrays, strict=True)]
    return placed(by_param + by_array, wanted)


class Evaluation(NativeCall):
    """A program that `takes` accepted. `replayed` gives its value by PyTorch's operations."""

    __slots__ = ("params", "program", "replayed")

    def __init__(
        self, program: Program, params: Parameters, replayed: Callable[[Sequence[Tensor]], Tensor]
    ) -> None:
        self.program, self.params, self.replayed = program, params, replayed

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return value(self.program, self.params, inputs)

    def vjp(self, ctx: FunctionCtx, cotangents: Sequence[Tensor], wanted: Mask) -> Gradients | None:
        if not (are_plain(cotangents) and have_storage(cotangents)):
            return None
        return gradients(self.program, self.params, (*ctx.saved_tensors, *cotangents), wanted)

    def replay(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return [self.replayed(inputs)]
