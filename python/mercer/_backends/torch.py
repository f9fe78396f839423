"""PyTorch: plain CPU tensors run in Go, both ways, and all else is replayed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from mercer._backends.base import Parameters
from mercer._backends.rule import chosen, placed
from mercer._backends.tensors import TensorFramework, positions_wanted
from mercer._backends.torch_primitives import TorchPrimitives
from mercer._backends.torch_threads import on_torch_threads
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import Array, Program

_PLAIN = (torch.Tensor, torch.nn.Parameter)


def in_memory(tensors: Sequence[Any]) -> bool:
    """Return whether Go may read these tensors, with nothing watching what is done to them."""
    if torch.compiler.is_compiling():
        return False
    for tensor in tensors:
        if type(tensor) not in _PLAIN or not tensor.is_cpu:
            return False
    return not (_transforming() or torch._C._len_torch_dispatch_stack() or torch._C._is_tracing())


def _transforming() -> bool:
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def _compiling_for_cpu(tensors: Sequence[Any]) -> bool:
    # An exported program must run where Mercer is not installed.
    compiling = torch.compiler.is_compiling() and not torch.compiler.is_exporting()
    return compiling and not _transforming() and all(tensor.is_cpu for tensor in tensors)


def _views(tensors: Sequence[Any]) -> list[Array]:
    views: list[Array] = []
    last = None
    for tensor in tensors:
        views.append(views[-1] if tensor is last else tensor.numpy(force=True))
        last = tensor
    return views


def _packed(params: Parameters, inputs: Sequence[Any]) -> Array:
    """Return all parameters in one vector. Reading a few numbers is quicker than a view."""
    if not params.live:
        return params.packed
    packed = params.packed.copy()
    for first, tensor in zip(params.offsets, inputs, strict=False):
        if rank := tensor.ndim:
            values = (tensor if rank == 1 else tensor.reshape(-1)).tolist()
            packed[first : first + len(values)] = values
        else:
            packed[first] = tensor.item()
    return packed


def native_value(
    program: Program, params: Parameters, inputs: Sequence[Any], packed: Array | None = None
) -> Any:
    """Return the output for tensors in memory, and record nothing."""
    packed = _packed(params, inputs) if packed is None else packed
    views = _views(inputs[len(params.live) :])
    output = on_torch_threads(program.evaluate, packed, views)
    return torch.from_numpy(output.astype(views[0].dtype, copy=False))


def native_gradients(
    program: Program,
    params: Parameters,
    inputs: Sequence[Any],
    seed: Any,
    wanted: Sequence[bool],
    packed: Array | None = None,
) -> list[Any]:
    """Return the gradients for the wanted tensors in memory, and None for the others.

    Those of parameters are float64.
    """
    packed = _packed(params, inputs) if packed is None else packed
    *views, cotangent = _views([*inputs[len(params.live) :], seed])
    by_param, by_array = on_torch_threads(
        program.backward, packed, views, cotangent, *positions_wanted(params, wanted)
    )
    found = iter(by_param + by_array)
    return [
        torch.from_numpy(next(found).reshape(tensor.shape)) if want else None
        for tensor, want in zip(inputs, wanted, strict=True)
    ]


class _Native(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[Program, Parameters, Array], *inputs: Any) -> Any:
        ctx.save_for_backward(*inputs)
        ctx.call = program, params, packed = call
        return native_value(program, params, inputs, packed)

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> tuple[Any, ...]:
        (program, params, packed), inputs = ctx.call, ctx.saved_tensors
        wanted, deeper = ctx.needs_input_grad[1:], torch.is_grad_enabled()
        # A batch of cotangents has no storage.
        if deeper or not in_memory([cotangent]) or not torch._C._has_storage(cotangent):
            with torch.enable_grad():
                # Aliases keep apart inputs that are one tensor, or that depend on each other.
                aliases = [tensor.view_as(tensor) for tensor in inputs]
                output = FRAMEWORK.replay(program, params, aliases)
            return None, *_pull(output, cotangent, aliases, wanted, deeper)
        return None, *native_gradients(program, params, inputs, cotangent, wanted, packed)


def _pull(
    output: Any, cotangent: Any, inputs: Sequence[Any], wanted: Sequence[bool], deeper: bool
) -> list[Any]:
    """Return PyTorch's own gradients for the wanted inputs, with zeros for unused ones."""
    some = chosen(inputs, wanted)
    if not output.requires_grad:
        return placed(map(torch.zeros_like, some), wanted)
    found = torch.autograd.grad(
        output, some, cotangent, create_graph=deeper, materialize_grads=True
    )
    return placed(found, wanted)


class Torch(TensorFramework):
    """The adapter for PyTorch."""

    name = "PyTorch"
    on = TorchPrimitives()
    floats = {2: torch.float16, 4: torch.float32, 8: torch.float64}  # noqa: RUF012

    def precision(self, tensor: Any, name: str) -> Any:
        if tensor.is_complex():
            raise TypeError(f"{name} must hold real numbers, got a tensor of {tensor.dtype}")
        if tensor.layout is not torch.strided:
            raise TypeError(f"{name} must be a dense tensor, got the layout {tensor.layout}")
        return tensor.dtype if tensor.is_floating_point() else torch.float64

    def leader(self, tensors: Sequence[Any]) -> Any:
        # As in PyTorch, a scalar on the CPU goes with any device.
        placed = [tensor for tensor in tensors if tensor.ndim or not tensor.is_cpu] or tensors
        for tensor in placed[1:]:
            if tensor.device != placed[0].device:
                raise ValueError(
                    f"tensors must be on one device, got {placed[0].device} and {tensor.device}"
                )
        return super().leader(placed)

    def place(self, value: Any, dtype: Any, model: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            # PyTorch takes neither read-only arrays nor negative strides.
            plain = np.float64 if dtype is torch.float64 else np.float32
            value = torch.from_numpy(np.require(value, plain, ["C", "A", "W"]))
        return value.to(dtype) if model is None else value.to(model.device, dtype)

    def ready(self, arrays: Sequence[Any]) -> bool:
        dtype = getattr(arrays[0], "dtype", None)
        for array in arrays:
            plain = type(array) in _PLAIN and array.is_cpu and array.layout is torch.strided
            if not plain or array.dtype is not dtype:
                return False
        return dtype is torch.float64 or dtype is torch.float32

    def cast(self, array: Any, dtype: Any) -> Any:
        return array if array.dtype is dtype else array.to(dtype)

    def evaluate(self, program: Program, params: Parameters, arrays: Sequence[Any]) -> Any:
        inputs = [*params.tensors, *arrays]
        if not in_memory(inputs):
            if _compiling_for_cpu(inputs) and (
                not isinstance(program, LossProgram) or program.terms
            ):
                from mercer._backends import torch_operators

                return torch_operators.evaluate(program, params, inputs)
            if arrays[0].is_cpu:
                # Parameters on a GPU must not be moved off it.
                self.leader(inputs)
            return self.replay(program, params, inputs)
        if torch.is_grad_enabled():
            for tensor in inputs:
                if tensor.requires_grad:
                    return _Native.apply((program, params, _packed(params, inputs)), *inputs)
        return native_value(program, params, inputs)

    def replay(self, program: Program, params: Parameters, inputs: Sequence[Any]) -> Any:
        output = super().replay(program, params, inputs)
        # It may be an input or a broadcast, which users could not write to.
        return output.clone() if output._is_view() else output

    def derivative(
        self, function: Callable[..., Any], argument: int, column: int
    ) -> Callable[..., Any]:
        def derivative(*args: Any) -> Any:
            def moved(point: Any) -> Any:
                return function(*args[:argument], point, *args[argument + 1 :])

            direction = torch.zeros_like(args[argument])
            direction[..., column] = 1
            # Forward mode does not nest in `forward_ad`, but a pullback's pullback is the same.
            output, pullback = torch.func.vjp(moved, args[argument])
            return torch.func.vjp(pullback, torch.zeros_like(output))[1]((direction,))[0]

        return derivative


FRAMEWORK = Torch()
