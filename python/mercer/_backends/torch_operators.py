"""Operators through which code from `torch.compile` calls Go, both ways."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import torch

from mercer._backends.base import Parameters
from mercer._backends.rule import chosen, placed
from mercer._backends.torch import native_gradients, native_value
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import Program

# What compiled code refers to, by names that are the same in every process, because PyTorch
# keeps that code on disk.
_calls: dict[str, tuple[Program, Parameters]] = {}


def evaluate(program: Program, params: Parameters, inputs: Sequence[Any]) -> Any:
    """Put a program into the graph that is being traced."""
    shape = program.shape if isinstance(program, LossProgram) else None
    content = program.request + repr((params.live, shape)).encode() + params.packed.tobytes()
    name = hashlib.blake2b(content, digest_size=16).hexdigest()
    _calls[name] = program, params.without_tensors()
    return torch.ops.mercer.value(name, list(inputs))


# `custom_op` would add checks that take longer than a small matrix does.
torch.library.define("mercer::value", "(str name, Tensor[] inputs) -> Tensor")
torch.library.define(
    "mercer::gradients", "(str name, Tensor[] inputs, Tensor cotangent, bool[] wanted) -> Tensor[]"
)


@torch.library.impl("mercer::value", "cpu")
def _value(name: str, inputs: list[torch.Tensor]) -> torch.Tensor:
    return native_value(*_calls[name], inputs)


@torch.library.register_fake("mercer::value")
def _fake_value(name: str, inputs: list[torch.Tensor]) -> torch.Tensor:
    program, params = _calls[name]
    return inputs[-1].new_empty(program.output_shape([a.shape for a in inputs[len(params.live) :]]))


@torch.library.impl("mercer::gradients", "cpu")
def _gradients(
    name: str, inputs: list[torch.Tensor], cotangent: torch.Tensor, wanted: list[bool]
) -> list[torch.Tensor]:
    found = chosen(native_gradients(*_calls[name], inputs, cotangent, wanted), wanted)
    # Results may not share memory, as the parameters' gradients do.
    return [
        gradient.to(tensor.dtype, copy=k < len(_calls[name][1].live)).contiguous()
        for k, (gradient, tensor) in enumerate(zip(found, chosen(inputs, wanted), strict=True))
    ]


@torch.library.register_fake("mercer::gradients")
def _fake_gradients(
    name: str, inputs: list[torch.Tensor], cotangent: torch.Tensor, wanted: list[bool]
) -> list[torch.Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in chosen(inputs, wanted)]


def _keep(ctx: Any, inputs: tuple[str, list[torch.Tensor]], output: torch.Tensor) -> None:
    ctx.call, tensors = inputs
    ctx.wanted = [tensor.requires_grad for tensor in tensors]
    ctx.save_for_backward(*tensors)


def _backward(ctx: Any, cotangent: torch.Tensor) -> tuple[None, list[Any]]:
    found = torch.ops.mercer.gradients(ctx.call, list(ctx.saved_tensors), cotangent, ctx.wanted)
    return None, placed(found, ctx.wanted)


torch.library.register_autograd("mercer::value", _backward, setup_context=_keep)
