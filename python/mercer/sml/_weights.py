"""Finding the Bayesian weights of a network, and running Go on them all in one call."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mercer import _native
from mercer._arrays import FLOAT32, FLOAT64
from mercer._frameworks.torch import in_memory
from mercer._native import address, describe
from mercer._program import Array
from mercer._routine import Routine

_DTYPES = {torch.float32: FLOAT32, torch.float64: FLOAT64}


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
            if (pair := id(mu) << 64 | id(rho)) not in seen:
                seen.add(pair)
                tensors += (mu, rho)
                priors.append((module.prior_mu, module.prior_sigma))
    return tensors, priors


def for_go(tensors: list[Any]) -> list[Any] | None:
    """Return pairs of μ and ρ in contiguous memory, or None if Go cannot read them together."""
    if not tensors or not in_memory(tensors) or (dtype := tensors[0].dtype) not in _DTYPES:
        return None
    for k in range(0, len(tensors), 2):
        mu, rho = tensors[k], tensors[k + 1]
        if mu.dtype is not dtype or rho.dtype is not dtype or mu.shape != rho.shape:
            return None
    return [tensor.contiguous() for tensor in tensors]


def run_each(
    routine: Routine, params: Sequence[float], tensors: Sequence[Any], outputs: int
) -> tuple[float, list[Array]]:
    """Run a routine on each pair of μ and ρ from `for_go`, with a row of `params` for each.

    Return the sum of the totals, and so many outputs for each pair.
    """
    dtype, words, results = _DTYPES[tensors[0].dtype], [], []
    for k in range(0, len(tensors), 2):
        mu = tensors[k]
        words += (mu.numel(), mu.data_ptr(), tensors[k + 1].data_ptr())
        shape = mu.shape
        for _ in range(outputs):
            results.append(np.empty(shape, dtype))
    numbers, rows = array("d", params), array("q", words)
    frame = describe(routine.blob, numbers, rows, *results)
    return _native.go.RunEach(address(frame), len(tensors) // 2, dtype.itemsize), results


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
