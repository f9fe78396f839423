"""Calling Go on PyTorch's tensors: their memory, PyTorch's threads, and one autograd function."""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import compress, count, starmap
from operator import attrgetter, call
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, from_numpy, is_grad_enabled
from torch.autograd import forward_ad
from torch.autograd.function import FunctionCtx
from torch.utils.dlpack import to_dlpack

from mercer._arrays import FLOAT32, FLOAT64
from mercer._backends.call import Layout, Parameters
from mercer._backends.rule import Mask, chosen, placed
from mercer._imports import private
from mercer._runtime import extension
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import FIXED, Program, allocator, empty
from mercer._typing import Array

Gradients = Sequence[Tensor | None]

PLAIN_TYPES = (Tensor, torch.nn.Parameter)
DTYPES = {torch.float32: FLOAT32, torch.float64: FLOAT64}
LARGE = 1 << 17
_FORKED_WITHOUT_EXEC = 0x40
# NumPy's attributes are slow to look up.
_from_dlpack: Callable[..., Array] = np.from_dlpack
_empty = np.empty
_traits_of = attrgetter("__class__", "is_cpu", "layout", "shape", "dtype", "requires_grad")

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
    if is_grad_enabled():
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


def layout_of(arrays: Sequence[Tensor]) -> Layout | None:
    """Return the layout of dense tensors that are `in_memory`, and None for anything else."""
    try:
        return _layout(is_grad_enabled(), *map(_traits_of, arrays)) if is_unwatched() else None
    except (AttributeError, TypeError):
        return None  # One is no tensor, or has symbolic sizes.


@lru_cache(maxsize=1024)
def _layout(may_record: bool, *traits: tuple[Any, ...]) -> Layout | None:
    kinds, on_cpu, storages, shapes, precisions, wanted = zip(*traits, strict=True)
    if not ({*kinds} <= {*PLAIN_TYPES} and all(on_cpu) and {*storages} == {torch.strided}):
        return None
    return layout_for(shapes, precisions, (*compress(count(), wanted),) if may_record else ())


@lru_cache(maxsize=1024)
def layout_for(
    shapes: tuple[torch.Size, ...],
    precisions: tuple[torch.dtype, ...],
    recorded: tuple[int, ...] = (),
) -> Layout:
    """Return the layout of tensors that Go is known to be able to read."""
    dtypes = tuple(DTYPES.get(precision, FLOAT64) for precision in precisions)
    is_plain = len({*precisions}) == 1 and precisions[0] in DTYPES
    return Layout((*map(tuple, shapes),), dtypes, is_plain, recorded)


def have_storage(cotangents: Sequence[Tensor]) -> bool:
    """Return whether cotangents have memory. A batch of them, or a symbolic zero, has none."""
    try:
        for cotangent in cotangents:
            if not cotangent.data_ptr():
                return not any(map(Tensor.numel, cotangents))
    except RuntimeError:
        return False
    return True


def is_readable(cotangent: Tensor) -> bool:
    """Return whether Go may read the cotangent of a result that it computed."""
    return type(cotangent) in PLAIN_TYPES and is_unwatched() and have_storage((cotangent,))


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


# After a fork, the new copy of the extension knows of no team.
extension.use_tensors(Tensor, _export)
extension.go.use_team(_openmp(), torch.get_num_threads)
# Returns function(*args), whose calls of Go use PyTorch's threads, as those with tensors always do.
on_torch_threads = extension.go.with_team


class Plan:
    """How a formula runs on inputs of one layout. The first inputs are the `live` parameters.

    A small call takes the time of its lines of Python, so all that can be is worked out here.
    """

    def __init__(self, program: Program, live: tuple[int, ...], layout: Layout) -> None:
        self.program, self._live, self._layout, self._count = program, live, layout, len(live)
        self._request, self._is_fixed = program.request, program.output["axes"] == FIXED
        shape = program.output_shape(layout.shapes[self._count :])
        self._allocate = allocator(shape, layout.dtypes[-1])
        # For each mask of wanted inputs: a request, what allocates its outputs, and for each
        # input the number of its output, counted from 1.
        self._backward: dict[Mask, tuple[bytes, list[Callable[[], Array]], list[int]]] = {}

    def value(self, packed: Array, inputs: Sequence[Tensor]) -> Tensor:
        """Return the output, and record nothing."""
        extension.go.send(self._request, packed, *inputs[self._count :], output := self._allocate())
        return from_numpy(output)

    def gradients(
        self, packed: Array, inputs: Sequence[Tensor], cotangent: Tensor, wanted: Mask
    ) -> Gradients:
        """Return a gradient or None for each input."""
        if wanted not in self._backward:
            self._prepare(wanted)
        request, allocators, numbers = self._backward[wanted]
        arrays, outputs = inputs[self._count :], [*map(call, allocators)]
        if self._is_fixed:
            extension.go.send(request, np.append(packed, cotangent.tolist()), *arrays, *outputs)
        else:
            extension.go.send(request, packed, *arrays, cotangent, *outputs)
        return [*map([None, *map(from_numpy, outputs)].__getitem__, numbers)]

    def _prepare(self, wanted: Mask) -> None:
        of_arrays = compress(count(), wanted[self._count :])
        gradient = self.program.gradient((*compress(self._live, wanted),), (*of_arrays,))
        # PyTorch rounds a gradient to a half precision itself.
        specs = compress(zip(self._layout.shapes, self._layout.dtypes, strict=True), wanted)
        numbers = [number or 0 for number in placed(count(1), wanted)]
        self._backward[wanted] = gradient.request, [*starmap(allocator, specs)], numbers


class _LossPlan(Plan):
    """The same for a loss, which lays out its own gradients."""

    def __init__(self, program: Program, live: tuple[int, ...], layout: Layout) -> None:
        self.program, self._count, self._dtype = program, len(live), layout.dtypes[-1]

    def value(self, packed: Array, inputs: Sequence[Tensor]) -> Tensor:
        return from_numpy(self.program.evaluate(packed, inputs[self._count :], self._dtype))

    def gradients(
        self, packed: Array, inputs: Sequence[Tensor], cotangent: Tensor, wanted: Mask
    ) -> Gradients:
        *views, seed = views_of([*inputs[self._count :], cotangent])
        positions = (*compress(count(), wanted[self._count :]),)
        _, found = on_torch_threads(self.program.backward, packed, views, seed, (), positions)
        return placed(map(from_numpy, found), wanted)


_kept_plan = lru_cache(maxsize=256)(Plan)


def plan_of(program: Program, live: tuple[int, ...], layout: Layout) -> Plan:
    """Return a program's plan. That of a loss is not kept, since it may hold a posterior."""
    return (_kept_plan if type(program) is Program else _LossPlan)(program, live, layout)


def total(
    program: LossProgram, packed: Array, layout: Layout, arrays: Sequence[Tensor]
) -> tuple[Tensor, Gradients]:
    """Return a loss that is one number, and from the same call the recorded arrays' gradients."""
    outputs: list[Tensor] = [number := _empty((), layout.dtypes[0])]
    gradients: list[Tensor | None] = [None] * len(arrays)
    for k in layout.recorded:
        # A gradient has its dimensions in the same order in memory as its array.
        is_large = math.prod(layout.shapes[k]) >= LARGE and arrays[k].is_contiguous()
        if is_large:
            gradients[k] = from_numpy(empty(layout.shapes[k], layout.dtypes[k]))
        else:
            gradients[k] = torch.empty_like(arrays[k])
        outputs.append(gradients[k])
    program.variant(layout.recorded, False).run(packed, *arrays, *outputs)
    return from_numpy(number), gradients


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
        return apply(self, *inputs)


class _Native(torch.autograd.Function):
    @staticmethod
    def forward(ctx: FunctionCtx, call: NativeCall, *inputs: Tensor) -> object:
        ctx.call, output = call, call.forward(inputs)
        ctx.save_for_backward(*call.to_save(inputs))
        return output

    @staticmethod
    def backward(ctx: FunctionCtx, *cotangents: Tensor) -> Gradients:
        wanted = ctx.needs_input_grad[1:]
        higher = is_grad_enabled() and not ctx.call.is_differentiable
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
        plain = (g.detach() if g.requires_grad and not higher else g for g in gradients)
        return None, *placed(plain, wanted)


# Does as calling a NativeCall does, a little sooner.
apply = _Native.apply


class Evaluation(NativeCall):
    """A program on tensors in memory. `replay` is the adapter's."""

    __slots__ = ("_replay", "packed", "params", "plan")

    def __init__(self, plan: Plan, params: Parameters, replay: Callable[..., Tensor]) -> None:
        self.plan, self.params, self.packed, self._replay = plan, params, params.current(), replay

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.plan.value(self.packed, inputs)

    def vjp(self, ctx: FunctionCtx, cotangents: Sequence[Tensor], wanted: Mask) -> Gradients | None:
        if not is_readable(cotangents[0]):
            return None
        return self.plan.gradients(self.packed, ctx.saved_tensors, cotangents[0], wanted)

    def replay(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return [self._replay(self.plan.program, self.params, inputs)]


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
        if not is_readable(cotangents[0]):
            return [g if g is None else cotangents[0] / self.expected * g for g in gradients]
        if (factor := cotangents[0].item() / self.expected) != 1:
            torch._foreach_mul_([g for g in gradients if g is not None], factor)
        return gradients
