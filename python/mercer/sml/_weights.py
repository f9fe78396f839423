"""Finding the Bayesian weights of a network, and running Go on them all in one call."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from mercer._arrays import FLOAT32, FLOAT64
from mercer._backends.torch_native import on_torch_threads
from mercer._runtime import extension
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import empty

_DTYPES = {torch.float32: FLOAT32, torch.float64: FLOAT64}
_LARGE = 1 << 19
_Tensor, _dtype_of = torch.Tensor, attrgetter("dtype")


def tensor_of(layer: Any, name: str) -> Any:
    """Return an attribute of a module, sooner than `getattr` if it is a parameter."""
    tensor = layer._parameters.get(name)
    return getattr(layer, name, None) if tensor is None else tensor


def weights_of(network: Any) -> tuple[list[Any], list[tuple[Any, Any]]]:
    """Return μ and ρ of each tensor of weights in turn, and each one's prior, without repeats."""
    if not isinstance(network, torch.nn.Module):
        raise TypeError(f"network must be a torch.nn.Module, got {type(network).__name__}")
    tensors: list[Any] = []
    seen: set[Any] = {id(network), id(None)}
    priors, modules = [], [network]
    for module in modules:
        own = module.__dict__
        for child in own["_modules"].values():
            if (key := id(child)) not in seen:
                seen.add(key)
                modules.append(child)
        # A failing `getattr` on a module is slow.
        if "parameter_shapes" not in own and not hasattr(type(module), "parameter_shapes"):
            continue
        prior, parameters = (module.prior_mu, module.prior_sigma), own["_parameters"]
        for name, shape in module.parameter_shapes.items():
            if shape is None:
                continue
            mu, rho = parameters.get(name + "_mu"), parameters.get(name + "_rho")
            if mu is None or rho is None or mu.shape != rho.shape:
                mu, rho = _pair_of(module, name)
            if (pair := (id(mu), id(rho))) not in seen:
                seen.add(pair)
                tensors += (mu, rho)
                priors.append(prior)
    return tensors, priors


def _pair_of(layer: Any, name: str) -> tuple[Any, Any]:
    mu, rho = tensor_of(layer, name + "_mu"), tensor_of(layer, name + "_rho")
    if mu is None or rho is None:
        raise TypeError(
            f"{type(layer).__name__} lists {name!r} in parameter_shapes, "
            f"so it must have the tensors {name}_mu and {name}_rho"
        )
    if mu.shape != rho.shape:
        raise ValueError(
            f"{name}_mu and {name}_rho must have one shape, "
            f"got {tuple(mu.shape)} and {tuple(rho.shape)}"
        )
    return mu, rho


def run_each(
    routine: LossProgram, params: Sequence[Sequence[float]], tensors: Sequence[Any], outputs: int
) -> Any:
    """Run a routine on each pair of μ and ρ, with a row of `params` for each or one for all.

    They must be `in_memory`. Return the sum of the totals and one or two outputs for each pair, or
    None if the tensors do not share a precision that Go computes in.
    """
    # Loops in Python would take longer than the arithmetic of a small network.
    dtype, *others = set(map(_dtype_of, tensors))
    counts = list(map(_Tensor.numel, tensors))
    if others or dtype not in _DTYPES or (words := counts[::2]) != counts[1::2]:
        return None
    if not all(map(_Tensor.is_contiguous, tensors)):
        tensors = [tensor.detach().contiguous() for tensor in tensors]
    like = torch.empty_like if max(words) < _LARGE else _room_like
    results = list(map(like, tensors[:: 2 // outputs])) if outputs else []
    words += map(_Tensor.data_ptr, [*tensors, *results])
    numbers = array("d", params[0] if len(params) == 1 else chain(*params))
    layout = array("q", [len(tensors) // 2, len(params), dtype.itemsize, *words])
    total = on_torch_threads(extension.go.send, routine.network_request, numbers, layout)
    return float(total), results


def _room_like(model: Any) -> Any:
    """Allocate large tensors by NumPy, which asks for huge pages."""
    if model.numel() < _LARGE:
        return torch.empty_like(model)
    return torch.from_numpy(empty(model.shape, _DTYPES[model.dtype]))


def scalar(value: float, model: Any) -> Any:
    """Return a number in the precision of `model`, where it may be infinite."""
    dtype = _DTYPES[model.dtype]
    return torch.from_numpy(np.ndarray((), dtype, array(dtype.char, [value])))


def is_recorded(tensors: Sequence[Any]) -> bool:
    """Return whether PyTorch will want gradients for any of these."""
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor.requires_grad:
                return True
    return False


def set_flag(network: torch.nn.Module, flag: str, mode: bool) -> None:
    """Set an attribute in all the modules of a network that have it."""
    for module in network.modules():
        if getattr(module, flag, mode) != mode:
            setattr(module, flag, mode)
