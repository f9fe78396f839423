"""Operators through which code from `torch.compile` calls Go or its CUDA kernels, both ways."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from operator import attrgetter

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from mercer._backends import torch_cuda
from mercer._backends.call import Call, Parameters
from mercer._backends.rule import Mask, chosen, placed
from mercer._backends.torch_native import (
    Gradients,
    NativeCall,
    Plan,
    is_compiling,
    is_transforming,
    layout_for,
    plan_of,
)
from mercer._imports import private
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import Program

# Before 2.7, PyTorch cannot tell compiling from exporting, so programs are replayed for both.
_AVAILABLE = hasattr(torch.compiler, "is_exporting")
# In some releases `is_compiling` is false in the functions that the compiler does not enter.
_compile_context = private("torch._guards.CompileContext.try_get", lambda: None)
# What compiled code refers to, by names that are the same in every process, because PyTorch
# keeps that code on disk.
_calls: dict[str, Call] = {}
_sizes_of = attrgetter("shape", "dtype")


def can_evaluate(program: Program) -> bool:
    """Return whether a graph is being traced that may call Go."""
    # An exported program must run where Mercer is not installed.
    compiling = (
        _AVAILABLE and (is_compiling() or _compile_context()) and not torch.compiler.is_exporting()
    )
    sized = not isinstance(program, LossProgram) or program.terms > 0
    return bool(compiling) and sized and not is_transforming()


class Evaluation(NativeCall):
    """Puts a program, and later its gradient, into the graph that is being traced.

    A gradient that was registered with the operator would slow each call of the compiled code.
    """

    # The compiler itself refuses second derivatives.
    is_differentiable = True

    def __init__(self, program: Program, params: Parameters) -> None:
        shape = program.shape if isinstance(program, LossProgram) else None
        content = program.request + repr((params.live, shape)).encode() + params.packed.tobytes()
        self.name = hashlib.blake2b(content, digest_size=16).hexdigest()
        _calls[self.name] = Call(program, params.without_tensors())

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return torch.ops.mercer.value(self.name, inputs)

    def vjp(self, ctx: FunctionCtx, cotangents: Sequence[Tensor], wanted: Mask) -> Gradients:
        found = torch.ops.mercer.gradients(self.name, ctx.saved_tensors, *cotangents, wanted)
        return placed(found, wanted)


def _plan(program: Program, params: Parameters, inputs: list[Tensor]) -> Plan:
    shapes, precisions = zip(*map(_sizes_of, inputs), strict=True)
    return plan_of(program, params.live, layout_for(shapes, precisions))


def _value(name: str, inputs: list[Tensor]) -> Tensor:
    program, params = _calls[name]
    if torch_cuda.device_of(inputs[-1]):
        return torch_cuda.value(program, params, inputs)
    return _plan(program, params, inputs).value(params.filled(inputs), inputs)


def _fake_value(name: str, inputs: list[Tensor]) -> Tensor:
    program, params = _calls[name]
    return inputs[-1].new_empty(program.output_shape([a.shape for a in inputs[len(params.live) :]]))


def _gradients(name: str, inputs: list[Tensor], seed: Tensor, wanted: list[bool]) -> list[Tensor]:
    program, params = _calls[name]
    if torch_cuda.device_of(seed):
        count = len(params.live)
        found = torch_cuda.gradients(program, params, [*inputs, seed], wanted)
        # Results may not share memory, as these parameters' gradients do.
        found[:count] = [g if g is None else g.clone() for g in found[:count]]
    else:
        plan = _plan(program, params, inputs)
        found = [*plan.gradients(params.filled(inputs), inputs, seed, (*wanted,))]
    return [
        (gradient if gradient.dtype is tensor.dtype else gradient.to(tensor.dtype)).contiguous()
        for gradient, tensor in zip(found, inputs, strict=True)
        if gradient is not None
    ]


def _fake_gradients(name: str, inputs: list[Tensor], _: Tensor, wanted: list[bool]) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in chosen(inputs, wanted)]


def _define(name: str, schema: str, real: object, fake: object) -> None:
    # `custom_op` would add checks that take longer than a small matrix does.
    torch.library.define(name, schema)
    torch.library.impl(name, ("cpu", "cuda"), real)
    # `Evaluation` has the gradient, and PyTorch's stand-in for a missing one is slow.
    torch.library.impl(name, "Autograd", torch.library.fallthrough_kernel)
    torch.library.register_fake(name, fake)


if _AVAILABLE:
    _define("mercer::value", "(str name, Tensor[] inputs) -> Tensor", _value, _fake_value)
    _SCHEMA = "(str name, Tensor[] inputs, Tensor seed, bool[] wanted) -> Tensor[]"
    _define("mercer::gradients", _SCHEMA, _gradients, _fake_gradients)
