"""PyTorch: plain tensors run in Go or in its CUDA kernels, both ways. All else is replayed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Final

import numpy as np
import torch
from numpy.linalg import LinAlgError
from torch import Tensor, from_numpy
from torch.autograd import forward_ad
from torch.autograd.function import FunctionCtx

from mercer._backends import torch_cuda, torch_operators
from mercer._backends import torch_native as native
from mercer._backends.arrays import Shape
from mercer._backends.base import Framework
from mercer._backends.call import Layout, Parameters
from mercer._backends.rule import Function, MultiFunction, Rule, Tensors
from mercer._backends.torch_matrices import AddDiagonal, WithVjp, add_to_diagonal
from mercer._backends.torch_native import (
    PLAIN_TYPES,
    Gradients,
    in_memory,
    is_recorded,
    layout_of,
    views_of,
)
from mercer._imports import private
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import Program
from mercer._typing import Array

if TYPE_CHECKING:
    from mercer.matrix._tape import Instruction, Tape

_WORKING = (torch.float32, torch.float64)
# Contiguous, aligned and writeable.
_PLAIN: Final = ("C", "A", "W")
_autocasts = private("torch._C._is_any_autocast_enabled", lambda: True)


class _Custom(torch.autograd.Function):
    """Applies a Rule. The form that `torch.func` needs is too slow to serve NativeCall too."""

    generate_vmap_rule = True

    @staticmethod
    def forward(rule: Rule, *args: Tensor) -> Tensors:
        return rule.forward(*args)

    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Tensor, ...], output: object) -> None:
        ctx.rule = inputs[0]
        ctx.save_for_backward(*inputs[1:])
        ctx.save_for_forward(*inputs[1:])

    @staticmethod
    def backward(ctx: FunctionCtx, *cotangents: Tensor) -> Gradients:
        return None, *ctx.rule.vjp(ctx.saved_tensors, cotangents, ctx.needs_input_grad[1:])

    @staticmethod
    def jvp(ctx: FunctionCtx, _: None, *tangents: Tensor | None) -> Tensors:
        args = [*map(_primal, ctx.saved_tensors)]
        moving = [t if a.is_floating_point() else None for a, t in zip(args, tangents, strict=True)]
        # PyTorch turns forward mode off here, which would drop the tangents of outer levels.
        with forward_ad._set_fwd_grad_enabled(True):
            return tuple(ctx.rule.jvp(args, moving))


def _primal(tensor: Tensor) -> Tensor:
    """Return a tensor without its innermost tangent. `vmap` has no rule for that."""
    functorch = torch._C._functorch
    if not functorch.is_batchedtensor(tensor):
        return forward_ad.unpack_dual(tensor).primal
    level = functorch.maybe_get_level(tensor)
    members, axis = functorch._unwrap_batched(tensor, level)
    return functorch._add_batch_dim(_primal(members), axis, level)


def _lowers_precision() -> bool:
    """Return whether the user has let float32 matrix products round to fewer bits."""
    if not hasattr(torch.backends, "fp32_precision"):  # Before PyTorch 2.9.
        return _autocasts() or torch.get_float32_matmul_precision() != "highest"
    settings = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)
    return _autocasts() or any(setting.fp32_precision in ("tf32", "bf16") for setting in settings)


def _has_saved_tensor_hooks() -> bool:
    """Return whether something like `torch.utils.checkpoint` takes what backward passes need."""
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks(""):
            return False
    except RuntimeError:
        return True


class Torch(Framework):
    """The adapter for PyTorch."""

    name = "PyTorch"
    xp = torch
    floats = {2: torch.float16, 4: torch.float32, 8: torch.float64}  # noqa: RUF012

    def precision(self, tensor: Tensor, name: str) -> torch.dtype:
        if (dtype := tensor.dtype).is_complex:
            raise TypeError(f"{name} must hold real numbers, got a tensor of {dtype}")
        if tensor.layout is not torch.strided:
            raise TypeError(f"{name} must be a dense tensor, got the layout {tensor.layout}")
        return dtype if dtype.is_floating_point else torch.float64

    def place(
        self, value: Tensor | Array, dtype: torch.dtype, model: Tensor | None, copy: bool = True
    ) -> Tensor:
        if not isinstance(value, Tensor):
            plain = np.float64 if dtype is torch.float64 else np.float32
            # PyTorch takes neither read-only arrays nor negative strides.
            array = np.array(value, plain, order="C") if copy else np.require(value, plain, _PLAIN)
            value = torch.from_numpy(array)
        return value.to(dtype) if model is None else value.to(model.device, dtype)

    def needs_no_conversion(self, arrays: Sequence[Tensor]) -> bool:
        dtype = getattr(arrays[0], "dtype", None)
        for array in arrays:
            plain = type(array) in PLAIN_TYPES and array.layout is torch.strided
            if not plain or array.dtype is not dtype:
                return False
            if not (array.is_cpu and arrays[0].is_cpu) and array.device != arrays[0].device:
                return False
        return dtype in _WORKING

    records, layout = staticmethod(is_recorded), staticmethod(layout_of)
    from_numpy = staticmethod(from_numpy)

    def device_model(self, tensors: Sequence[Tensor]) -> Tensor | None:
        # As in PyTorch, a scalar on the CPU goes with any device.
        models = [tensor for tensor in tensors if tensor.ndim or not tensor.is_cpu] or tensors
        for tensor in models[1:]:
            if tensor.device != models[0].device:
                raise ValueError(
                    f"tensors must be on one device, got {models[0].device} and {tensor.device}"
                )
        return models[0] if models else None

    def is_abstract(self, arrays: Sequence[Tensor]) -> bool:
        return (
            native.is_tracing()
            or arrays[0].is_meta
            or (arrays[0].is_cuda and native.is_capturing())
        )

    def visible(self, array: Tensor) -> Array | None:
        if self.is_abstract([array]):
            return None
        # NumPy has no bfloat16.
        dtype = torch.float32 if array.dtype is torch.bfloat16 else array.dtype
        return array.detach().to("cpu", dtype, copy=True).numpy()

    def evaluate(self, program: Program, params: Parameters, arrays: Sequence[Tensor]) -> Tensor:
        inputs: list[Tensor] = [*params.tensors, *arrays]
        if layout := layout_of(inputs):
            if not params.live and isinstance(program, LossProgram) and program.is_total:
                return self.evaluate_plain(program, params.packed, arrays, layout)
            plan = native.plan_of(program, params.live, layout)
            if not layout.recorded:
                return plan.value(params.current(), inputs)
            return native.apply(native.Evaluation(plan, params, self.replay), *inputs)
        if torch_cuda.device_of(arrays[0]):
            return self._evaluate_on_gpu(program, params, arrays)
        if torch_operators.can_evaluate(program) and all(t.is_cpu for t in inputs):
            return torch_operators.Evaluation(program, params)(*inputs)
        if arrays[0].is_cpu:
            # This refuses parameters on a GPU, which must not be moved off it.
            self.device_model(inputs)
        return self.replay(program, params, inputs)

    def _evaluate_on_gpu(
        self,
        program: Program,
        params: Parameters,
        arrays: Sequence[Tensor],
        replayed: Callable[[Sequence[Tensor]], Tensor] | None = None,
    ) -> Tensor:
        """Evaluate by CUDA kernels if they can, or else by `replayed`, given all inputs."""
        replayed, model = replayed or partial(self.replay, program, params), arrays[0]
        tensors: list[Tensor] = params.tensors
        inputs = [*(t.to(model.device, model.dtype, non_blocking=True) for t in tensors), *arrays]
        compiling = torch_operators.can_evaluate(program)
        if not (compiling or torch_cuda.are_plain(inputs)):
            return replayed(inputs)
        if isinstance(program, LossProgram):
            if not program.terms:
                return replayed(inputs)
            return program.compose(self, self._evaluate_on_gpu, params, inputs)
        if not torch_cuda.takes(program, params, inputs):
            return replayed(inputs)
        if compiling:
            return torch_operators.Evaluation(program, params)(*inputs)
        if not self.records(inputs):
            return torch_cuda.value(program, params, inputs)
        return torch_cuda.Evaluation(program, params, replayed)(*inputs)

    def evaluate_plain(
        self, program: LossProgram, packed: Array, arrays: Sequence[Tensor], layout: Layout
    ) -> Tensor:
        if not layout.recorded:
            return from_numpy(program.evaluate(packed, arrays, layout.dtypes[0]))
        if not program.is_total:
            return self.evaluate(program, Parameters([packed]), arrays)
        total = native.Total(
            *native.total(program, packed, layout, arrays),
            lambda arrays: native.total(program, packed, layout, arrays)[1],
            lambda arrays: self.replay(program, Parameters([packed]), arrays),
        )
        return native.apply(total, *arrays)

    def replay(self, program: Program, params: Parameters, inputs: Sequence[Tensor]) -> Tensor:
        output: Tensor = super().replay(program, params, inputs)
        # It may be an input or a broadcast, which users could not write to.
        return output if getattr(output, "_base", output) is None else output.clone()

    def vjp(self, function: MultiFunction, args: Tensors) -> tuple[Tensors, MultiFunction]:
        outputs, vjp = torch.func.vjp(lambda *args: tuple(function(*args)), *args)
        return outputs, lambda *cotangents: vjp(cotangents)

    def custom_derivative(self, rule: Rule, *args: Tensor) -> Tensors:
        return _Custom.apply(rule, *args)

    def play_tape(self, tape: Tape, inputs: Sequence[Tensor]) -> list[Tensor]:
        is_readable = tape.native and in_memory(inputs) and not is_recorded(inputs)
        if not is_readable or tape.is_batch(inputs):
            return tape.play(self.bind, inputs)
        made = native.on_torch_threads(tape.run, inputs, views_of)
        return tape.outputs(inputs, map(torch.from_numpy, made))

    def fingerprint(self, arrays: Sequence[Tensor | Array], is_private: bool) -> object:
        tensors = [array for array in arrays if isinstance(array, Tensor)]
        if is_visible := in_memory(tensors):
            wide = [t.detach().float() if t.element_size() < 4 else t for t in tensors]
            arrays = [*arrays, *views_of(wide)]
        else:
            # An optimiser may write to a parameter's `data`, which only the values show.
            has_parameter = any(t.requires_grad and t.is_leaf for t in tensors)
            if has_parameter or self.is_abstract(tensors) or native.in_forward_mode():
                return None
        values = native.on_torch_threads(super().fingerprint, arrays, is_private)
        if is_private and is_visible:
            return values
        # A checkpoint runs its function twice, and both runs must do the same.
        if any(map(Tensor.is_inference, tensors)) or (
            torch.is_grad_enabled() and _has_saved_tensor_hooks()
        ):
            return None
        states = [(getattr(t, "_version", object()), t.requires_grad) for t in tensors[:-1]]
        return torch.is_grad_enabled(), tensors[-1].device, states, values

    def on_backward(self, tensors: Sequence[Tensor], action: Callable[[], None]) -> None:
        for tensor in tensors:
            if tensor.requires_grad:
                tensor.register_hook(lambda _: action())

    def needs_vjp(self, arrays: Sequence[Tensor], is_dense: bool) -> bool:
        return (
            self.records(arrays) and not self.is_abstract(arrays) and not native.in_forward_mode()
        )

    def with_vjp(
        self, forward: MultiFunction, vjp: MultiFunction, replayed: Function, arrays: Tensors
    ) -> Tensor:
        return WithVjp(forward, vjp, replayed)(*arrays)

    def constant(self, value: float | Array, model: Tensor) -> Tensor:
        if type(value) is np.ndarray:
            return torch.tensor(value, dtype=model.dtype, device=model.device)
        return torch.full((), value, dtype=model.dtype, device=model.device)

    def indices(self, value: Array, model: Tensor) -> Tensor:
        return torch.tensor(value, device=model.device)

    def row_indices(self, n: int, model: Tensor) -> Tensor:
        return torch.arange(n, device=model.device)[:, None]

    def transpose(self, array: Tensor) -> Tensor:
        return array.mT

    def broadcast_to(self, array: Tensor, shape: Shape) -> Tensor:
        return array if array.shape == shape else array.expand(shape)

    def expand(self, array: Tensor, shape: Shape) -> Tensor:
        return array.expand(shape).contiguous()

    def parts(self, array: Tensor) -> Tensor:
        if not array.numel():
            # The backward pass of a view refuses the strides of NumPy's empty arrays.
            return torch.stack([array.real, array.imag], -1)
        return torch.view_as_real(array.resolve_conj())

    def draw(self, normal: bool, key: Tensor, stream: int, shape: Shape, model: Tensor) -> Tensor:
        # A key that is a tensor came from the global generator, which then serves here too.
        generator = None
        if isinstance(key, np.ndarray) and not (model.is_meta or native.is_compiling()):
            seed = np.random.SeedSequence([*map(int, key), stream]).generate_state(1, np.uint64)
            generator = torch.Generator(model.device).manual_seed(int(seed[0]))
        sample = torch.randn if normal else torch.rand
        return sample(shape, generator=generator, dtype=model.dtype, device=model.device)

    def stop_gradient(self, array: Tensor) -> Tensor:
        return array.detach()

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        # Autocasting and TF32 leave float64 alone.
        if a.dtype is torch.float32 and _lowers_precision():
            return (a.double() @ b.double()).float()
        return a @ b

    def full(self, step: Instruction, model: Tensor) -> Tensor:
        return model.new_full((step["rows"], step["cols"]), float(step["number"]))

    def divide_rows(self, a: Tensor, b: Tensor) -> Tensor:
        return (a.mT.contiguous() / b.mT).mT

    def embed(self, a: Tensor) -> Tensor:
        return torch.diag_embed(a[..., 0])

    def add_diagonal(self, a: Tensor, b: Tensor) -> Tensor:
        if self.is_abstract([a]):
            return super().add_diagonal(a, b)
        spread: Tensor = self.batched(a, b)[0] if b.ndim > 2 else a
        if spread.numel() >= native.LARGE and in_memory([spread, b]):
            return AddDiagonal()(spread, b)
        return add_to_diagonal(spread.clone(), b)

    def cholesky(self, a: Tensor, shift: Tensor) -> Tensor:
        root, failure = torch.linalg.cholesky_ex(self.add_diagonal(a, shift))
        if self.is_abstract([a]):
            return root * torch.where(failure == 0, 1, torch.nan).to(a.dtype)[..., None, None]
        if failure.any() or not root.detach().diagonal(0, -2, -1).sum().isfinite():
            raise LinAlgError
        return root

    def solve_triangular(self, a: Tensor, b: Tensor, lower: bool) -> Tensor:
        return torch.linalg.solve_triangular(a, b, upper=not lower)

    def invert_squared(self, a: Tensor) -> Tensor:
        # The quicker way has no rule for `vmap`.
        return super().invert_squared(a) if self.is_abstract([a]) else torch.cholesky_inverse(a)

    def solve(self, a: Tensor, b: Tensor) -> Tensor:
        x, failure = torch.linalg.solve_ex(*self.batched(a, b))
        if not self.is_abstract([a]) and failure.any():
            raise LinAlgError
        return x


FRAMEWORK = Torch()
