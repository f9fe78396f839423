"""Calling Go on PyTorch's tensors: their memory, PyTorch's threads, and one autograd function."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import compress, count
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, from_numpy
from torch.autograd import forward_ad
from torch.autograd.function import FunctionCtx
from torch.utils.dlpack import to_dlpack

from mercer._arrays import FLOAT32, FLOAT64
from mercer._backends.call import Parameters
from mercer._backends.rule import Mask, chosen, placed
from mercer._imports import private
from mercer._runtime import extension
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import FIXED, Program, empty
from mercer._typing import Array

T = TypeVar("T")
Gradients = Sequence[Tensor | None]

PLAIN_TYPES = (Tensor, torch.nn.Parameter)
DTYPES = {torch.float32: FLOAT32, torch.float64: FLOAT64}
LARGE = 1 << 17
_FORKED_WITHOUT_EXEC = 0x40
# NumPy's attributes are slow to look up.
_from_dlpack: Callable[..., Array] = np.from_dlpack
_shape_of = attrgetter("shape")

# The public name is in PyTorch from 2.3.
is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling
# PyTorch has no public way to ask these. Without one, the answer is yes, which means replay.
_in_functorch = private("torch._C._are_functorch_transforms_active", lambda: True)
_in_dispatch_mode = private("torch._C._len_torch_dispatch_stack", lambda: True)
_in_jit_trace = private("torch._C._is_tracing", torch.jit.is_tracing)


def in_forward_mode() -> bool:
    return getattr(forward_ad, "_current_level", 0) >= 0


def is_tracing() -> bool:
    """Return whether a compiler or a transformation of `torch.func` hides tensors' values."""
    return is_compiling() or _in_functorch() or _in_jit_trace()


def is_transforming() -> bool:
    """Return whether `torch.func` or forward mode is at work."""
    return _in_functorch() or in_forward_mode()


def is_unwatched() -> bool:
    """Return whether no tracer, transformation or dispatch mode follows PyTorch's operations."""
    return not (is_tracing() or in_forward_mode() or _in_dispatch_mode())


def is_capturing() -> bool:
    """Return whether launches are being recorded into a CUDA graph, and not run."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def is_recorded(tensors: Sequence[Tensor]) -> bool:
    """Return whether PyTorch will want gradients for any of these."""
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor.requires_grad:
                return True
    return False


def in_memory(tensors: Sequence[Tensor]) -> bool:
    """Return whether Go may read these tensors, with nothing watching what is done to them."""
    if not is_unwatched():
        return False
    for tensor in tensors:  # noqa: SIM110 (a generator would take longer)
        if type(tensor) not in PLAIN_TYPES or not tensor.is_cpu:
            return False
    return True


def have_storage(cotangents: Sequence[Tensor]) -> bool:
    """Return whether cotangents have memory. A batch of them, or a symbolic zero, has none."""
    try:
        for cotangent in cotangents:
            if not cotangent.data_ptr():
                return not any(map(Tensor.numel, cotangents))
    except RuntimeError:
        return False
    return True


def _export(tensor: Tensor) -> object:
    """Return a DLPack capsule of a tensor's values."""
    return to_dlpack(tensor.resolve_neg() if tensor.is_neg() else tensor)


class _Exported:
    """Offers a tensor to NumPy. The tensor's own method takes four times as long."""

    __slots__ = ("tensor",)
    tensor: Tensor

    def __dlpack__(
        self, max_version: object = None, dl_device: object = None, copy: object = None
    ) -> object:
        return to_dlpack(self.tensor)


def views_of(tensors: Sequence[Tensor]) -> list[Array]:
    """Return the memory of CPU tensors, to read at once: `resize_` may free it.

    `Tensor.numpy` would forbid resizing for ever.
    """
    views: list[Array] = []
    exported, last = _Exported(), None
    for tensor in tensors:
        if tensor is not last:
            exported.tensor = tensor.resolve_neg() if tensor.is_neg() else tensor
            view, last = _from_dlpack(exported), tensor
        views.append(view)
    return views


def empty_like(model: Tensor) -> Tensor:
    """Return contiguous room for floats. A large one is recycled, or has huge pages."""
    if model.numel() < LARGE:
        return torch.empty_like(model, memory_format=torch.contiguous_format)
    return from_numpy(empty(model.shape, DTYPES[model.dtype]))


@cache
def _openmp() -> int:
    """Return the address of the function that starts PyTorch's team, or 0 to leave it alone."""
    status = Path("/proc/self/stat")
    if sys.platform != "linux" or not torch.backends.openmp.is_available() or not status.exists():
        return 0
    # A forked child would wait for ever for its parent's team.
    if int(status.read_bytes().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC:
        return 0
    start = getattr(ctypes.CDLL(private("torch._C.__file__", None)), "GOMP_parallel", None)
    return 0 if start is None else ctypes.cast(start, ctypes.c_void_p).value or 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_openmp.cache_clear)


def on_torch_threads(function: Callable[..., T], *args: object) -> T:
    """Return function(*args), whose calls of Go take tensors and use PyTorch's OpenMP threads."""
    return extension.go.with_team(_openmp(), torch.get_num_threads(), _export, function, args)


def value(program: Program, packed: Array, arrays: Sequence[Tensor]) -> Tensor:
    """Return a program's output for tensors in memory, and record nothing.

    A small call takes the time of its lines of Python, so a formula's tensors go straight to Go,
    here and in `gradients`, and what follows from their shapes is looked up.
    """
    dtype = DTYPES[arrays[0].dtype]
    if type(program) is not Program or program.output["axes"] == FIXED:
        output = on_torch_threads(program.evaluate, packed, views_of(arrays))
        return from_numpy(output.astype(dtype, copy=False))
    seen, shape = program.derived.get("last shapes", (None, ()))
    if (shapes := [*map(_shape_of, arrays)]) != seen:
        program.derived["last shapes"] = _, shape = shapes, program.output_shape(shapes)
    output = empty(shape, dtype)
    on_torch_threads(extension.go.send, program.request, packed, *arrays, output)
    return from_numpy(output)


def gradients(
    program: Program,
    params: Parameters,
    packed: Array,
    operands: Sequence[Tensor],
    wanted: Mask,
) -> list[Tensor | None]:
    """Return the wanted inputs' gradients. The cotangent comes last."""
    arrays = operands[len(params.live) :]
    if type(program) is not Program:
        *views, seed = views_of(arrays)
        _, found = on_torch_threads(
            program.backward, packed, views, seed, *params.positions(wanted)
        )
        return placed(map(from_numpy, found), wanted)
    if (plan := program.derived.get(key := ("backward", params.live, *wanted))) is None:
        gradient, places = program.gradient(*params.positions(wanted)), [*compress(count(), wanted)]
        cuts = [*zip(places, gradient.cuts, strict=False)]
        plan = program.derived[key] = gradient.request, cuts, places[len(cuts) :]
    request, cuts, of_arrays = plan
    if program.output["axes"] == FIXED:
        packed, arrays = np.append(packed, arrays[-1].tolist()), arrays[:-1]
    result: list[Tensor | None] = [None] * len(wanted)
    outputs = [empty((cuts[-1][1].stop,), FLOAT64)] if cuts else []
    for k in of_arrays:
        outputs.append(empty(operands[k].shape, DTYPES[operands[k].dtype]))
        result[k] = from_numpy(outputs[-1])
    on_torch_threads(extension.go.send, request, packed, *arrays, *outputs)
    for k, cut in cuts:
        tensor = operands[k]
        dtype = DTYPES.get(tensor.dtype, FLOAT64)
        result[k] = from_numpy(outputs[0][cut].reshape(tensor.shape).astype(dtype))
    return result


def total(
    program: LossProgram, packed: Array, wanted: Mask, views: Sequence[Array]
) -> tuple[Tensor, Gradients]:
    """Return a loss that is one number, and from the same call the wanted arrays' gradients."""
    positions = (*compress(count(), wanted),)
    number, found = on_torch_threads(program.with_gradients, packed, views, positions)
    return from_numpy(number), placed(map(from_numpy, found), wanted)


class NativeCall:
    """A computation that PyTorch cannot see into, with its own gradient. Call it on tensors."""

    __slots__ = ()
    # Whether `vjp` is by PyTorch's own operations, and serves for higher derivatives too.
    is_differentiable = False
    # What `replay` calls, if there is one output.
    replayed: Callable[[Sequence[Tensor]], Tensor]

    def forward(self, inputs: Sequence[Tensor]) -> Tensor | tuple[Tensor, ...]:
        """Return the output. Holding on to it would make a cycle that is never collected."""
        raise NotImplementedError

    def to_save(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Give up what `ctx.saved_tensors` will be. Replay needs the inputs to come first."""
        return inputs

    def vjp(self, ctx: FunctionCtx, cotangents: Sequence[Tensor], wanted: Mask) -> Gradients | None:
        """Return a gradient or None for each input, or None to be replayed."""
        raise NotImplementedError

    def replay(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Return the outputs by PyTorch's own operations, for higher derivatives."""
        return [self.replayed(inputs)]

    def __call__(self, *inputs: Tensor) -> Tensor:
        return _Native.apply(self, *inputs)


class _Native(torch.autograd.Function):
    @staticmethod
    def forward(ctx: FunctionCtx, call: NativeCall, *inputs: Tensor) -> object:
        ctx.call, output = call, call.forward(inputs)
        ctx.save_for_backward(*call.to_save(inputs))
        return output

    @staticmethod
    def backward(ctx: FunctionCtx, *cotangents: Tensor) -> Gradients:
        wanted = ctx.needs_input_grad[1:]
        higher = torch.is_grad_enabled() and not ctx.call.is_differentiable
        if not higher and (gradients := ctx.call.vjp(ctx, cotangents, wanted)) is not None:
            return None, *gradients
        with torch.enable_grad():
            # Aliases keep apart inputs that are one tensor, or that depend on each other.
            aliases = [tensor.view_as(tensor) for tensor in ctx.saved_tensors[: len(wanted)]]
            outputs = ctx.call.replay(aliases)
        moves = [output.requires_grad for output in outputs]
        gradients = torch.autograd.grad(
            chosen(outputs, moves),
            chosen(aliases, wanted),
            chosen(cotangents, moves),
            create_graph=higher,
            materialize_grads=True,
        )
        # In PyTorch 2.2, materialised zeros always require a gradient.
        return None, *placed(gradients if higher else map(Tensor.detach, gradients), wanted)


class Evaluation(NativeCall):
    """A program on tensors in memory. `replay` is the adapter's."""

    def __init__(
        self, program: Program, params: Parameters, packed: Array, replay: Callable[..., Tensor]
    ) -> None:
        self.program, self.params, self.packed = program, params, packed
        self.replayed = partial(replay, program, params)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return value(self.program, self.packed, inputs[len(self.params.live) :])

    def vjp(self, ctx: FunctionCtx, cotangents: Sequence[Tensor], wanted: Mask) -> Gradients | None:
        if not (in_memory(cotangents) and have_storage(cotangents)):
            return None
        operands = ctx.saved_tensors + cotangents
        return gradients(self.program, self.params, self.packed, operands, wanted)


class Total(NativeCall):
    """A number whose gradients were found along with it, for a cotangent that is `expected`.

    `again` finds those gradients once more from the inputs, and `replayed` the number.
    """

    __slots__ = ("again", "expected", "gradients", "replayed", "value")

    def __init__(
        self,
        value: Tensor,
        gradients: Gradients,
        again: Callable[[Sequence[Tensor]], Gradients],
        replayed: Callable[[Sequence[Tensor]], Tensor],
        expected: float = 1.0,
    ) -> None:
        self.value, self.gradients, self.expected = value, gradients, expected
        self.again, self.replayed = again, replayed

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        value, self.value = self.value, None
        return value

    def vjp(self, ctx: FunctionCtx, cotangents: Sequence[Tensor], wanted: Mask) -> Gradients:
        # Once given away, the gradients may be changed.
        gradients, self.gradients = self.gradients or self.again(ctx.saved_tensors), ()
        if not (in_memory(cotangents) and have_storage(cotangents)):
            return [g if g is None else cotangents[0] / self.expected * g for g in gradients]
        if (factor := cotangents[0].item() / self.expected) != 1:
            torch._foreach_mul_([g for g in gradients if g is not None], factor)
        return gradients
