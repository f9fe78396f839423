"""Finding the Bayesian weights of a network, and running Go on them all in one call."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mercer import _native
from mercer._arrays import FLOAT32, FLOAT64
from mercer._frameworks.torch_threads import on_torch_threads
from mercer._native import address, describe
from mercer._program import empty
from mercer._routine import Routine

_DTYPES = {torch.float32: FLOAT32, torch.float64: FLOAT64}
_LARGE = 1 << 19


def tensor_of(layer: Any, name: str) -> Any:
    """Return an attribute of a module, sooner than `getattr` if it is a parameter."""
    tensor = layer._parameters.get(name)
    return getattr(layer, name, None) if tensor is None else tensor


def weights_of(network: Any) -> tuple[list[Any], list[tuple[Any, Any]]]:
    """Return μ and ρ of each tensor of weights in turn, and each one's prior. Repeats are left out."""
    if not isinstance(network, torch.nn.Module):
        raise TypeError(f"network must be a torch.nn.Module, got {type(network).__name__}")
    tensors: list[Any] = []
    priors, seen, modules = [], {id(network)}, [network]
    for module in modules:
        own = module.__dict__
        for child in own["_modules"].values():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                modules.append(child)
        # A failing `getattr` on a module is slow.
        if "parameter_shapes" not in own and not hasattr(type(module), "parameter_shapes"):
            continue
        for name, shape in module.parameter_shapes.items():
            if shape is None:
                continue
            mu, rho = tensor_of(module, name + "_mu"), tensor_of(module, name + "_rho")
            if mu is None or rho is None:
                raise TypeError(
                    f"{type(module).__name__} lists {name!r} in parameter_shapes, "
                    f"so it must have the tensors {name}_mu and {name}_rho"
                )
            if mu.shape != rho.shape:
                raise ValueError(
                    f"{name}_mu and {name}_rho must have one shape, "
                    f"got {tuple(mu.shape)} and {tuple(rho.shape)}"
                )
            if (pair := id(mu) << 64 | id(rho)) not in seen:
                seen.add(pair)
                tensors += (mu, rho)
                priors.append((module.prior_mu, module.prior_sigma))
    return tensors, priors


def run_each(
    routine: Routine, params: Sequence[float], tensors: Sequence[Any], outputs: int
) -> Any:
    """Run a routine on each pair of μ and ρ, with a row of `params` for each.

    They must be `in_memory`. Return the sum of the totals and so many outputs for each pair, or
    None if the tensors do not share a precision that Go computes in.
    """
    dtype = tensors[0].dtype
    if dtype not in _DTYPES:
        return None
    words, results, copies, pairs = [], [], [], iter(tensors)
    for mu in pairs:
        rho = next(pairs)
        if mu.dtype is not dtype or rho.dtype is not dtype or mu.shape != rho.shape:
            return None
        if not (mu.is_contiguous() and rho.is_contiguous()):
            mu, rho = mu.detach().contiguous(), rho.detach().contiguous()
            copies += (mu, rho)
        count = mu.numel()
        words += (count, mu.data_ptr(), rho.data_ptr())
        for _ in range(outputs):
            result = torch.empty_like(mu) if count < _LARGE else _large_like(mu)
            results.append(result)
            words.append(result.data_ptr())
    numbers, rows = array("d", params), array("q", words)
    frame = describe(routine.blob, numbers, rows)
    call = _native.go.RunEach, address(frame), len(tensors) // 2, dtype.itemsize
    return on_torch_threads(*call), results


def _large_like(model: Any) -> Any:
    """Allocate by NumPy, which asks for huge pages."""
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
