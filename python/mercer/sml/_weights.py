"""Finding the Bayesian weights of a network, and running Go on them all in one call."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from mercer._arrays import as_real
from mercer._backends.torch_native import DTYPES, LARGE, empty_like, on_torch_threads
from mercer._runtime import extension
from mercer._runtime.loss_program import LossProgram
from mercer.sml._priors import check_shape

#: A prior's two arguments, for one tensor of weights.
PriorPair: TypeAlias = tuple[float | Tensor, float | Tensor]
#: Adds a layer's μ and ρ, and its priors, to the lists.
Reader: TypeAlias = Callable[[nn.Module, list[Tensor], list[PriorPair]], None]

NUMBERS = (float, int)
_dtype_of = attrgetter("dtype")


class Weights(NamedTuple):
    """The Bayesian weights of a network. A tensor that layers share is here once."""

    # μ and ρ of each tensor in turn.
    tensors: list[Tensor]
    priors: list[PriorPair]
    # The families that the layers draw from.
    families: set[str]


def weights_of(network: nn.Module) -> Weights:
    """Find the weights of Mercer's layers, UQpy's and bayesian-torch's, and refuse blitz's."""
    if not isinstance(network, nn.Module):
        raise TypeError(f"network must be a torch.nn.Module, got {type(network).__name__}")
    tensors, priors, families = found = Weights([], [], set())
    seen, modules = {id(network), id(None)}, [network]
    # This reads modules' own dictionaries, since `getattr` would take a third of a small call.
    for module in modules:
        own = module.__dict__
        if children := own["_modules"]:
            for child in children.values():
                if (key := id(child)) not in seen:
                    seen.add(key)
                    modules.append(child)
        if read := _of_mercer if "parameter_shapes" in own else _reader_of(module.__class__):
            count = len(priors)
            read(module, tensors, priors)
            if len(priors) > count:
                families.add(own.get("_posterior_family", "normal"))
    return found if len(set(map(id, tensors))) == len(tensors) else _without_repeats(found)


def _without_repeats(weights: Weights) -> Weights:
    tensors, priors, families = weights
    first: dict[tuple[int, int], int] = {}
    for k, pair in enumerate(zip(map(id, tensors[::2]), map(id, tensors[1::2]), strict=True)):
        first.setdefault(pair, k)
    kept = [tensor for k in first.values() for tensor in tensors[2 * k : 2 * k + 2]]
    return Weights(kept, [priors[k] for k in first.values()], families)


@lru_cache(maxsize=1024)
def _reader_of(kind: type) -> Reader | None:
    """Return the reader for a class of Bayesian layers. UQpy's conventions are Mercer's."""
    if hasattr(kind, "parameter_shapes"):
        return _of_mercer
    readers = {"bayesian_torch": _of_bayesian_torch, "blitz": _of_blitz}
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((readers[name] for name in packages if name in readers), None)


def _of_mercer(layer: nn.Module, tensors: list[Tensor], priors: list[PriorPair]) -> None:
    prior, parameters = (layer.prior_mu, layer.prior_sigma), layer._parameters
    is_plain = type(prior[0]) is type(prior[1]) is float
    # Only `getattr` gives a symbolic trace its stand-ins. Without it, a value would be frozen.
    is_traced = nn.Module.__getattr__ is not _module_getattr
    for name, shape in layer.parameter_shapes.items():
        if shape is not None:
            mu, rho = parameters.get(name + "_mu"), parameters.get(name + "_rho")
            if mu is None or rho is None or is_traced or mu.shape != rho.shape:
                mu, rho = _checked_pair(layer, name + "_mu", name + "_rho")
            tensors += (mu, rho)
            priors.append(prior if is_plain else _prior_for(name, mu, prior))


_module_getattr = nn.Module.__getattr__


def _of_bayesian_torch(layer: nn.Module, tensors: list[Tensor], priors: list[PriorPair]) -> None:
    for name, of in [("weight", "weight"), ("kernel", "weight"), ("bias", "bias")]:
        if getattr(layer, "mu_" + name, None) is not None:
            tensors += _checked_pair(layer, "mu_" + name, "rho_" + name)
            priors.append((getattr(layer, f"prior_{of}_mu"), getattr(layer, f"prior_{of}_sigma")))


def _of_blitz(layer: nn.Module, tensors: list[Tensor], priors: list[PriorPair]) -> None:
    raise TypeError(
        f"network must have no layers of blitz's, whose priors Mercer cannot read, got its "
        f"{type(layer).__name__}: use blitz's own kl_divergence_from_nn, or Mercer's layers"
    )


def _checked_pair(layer: nn.Module, of_mu: str, of_rho: str) -> tuple[Tensor, Tensor]:
    mu, rho = getattr(layer, of_mu, None), getattr(layer, of_rho, None)
    if isinstance(mu, torch.fx.Proxy):
        raise TypeError("torch.fx cannot trace a divergence: call it on the untraced network")
    if mu is None or rho is None:
        raise TypeError(f"{type(layer).__name__} must have the tensors {of_mu} and {of_rho}")
    if mu.shape != rho.shape:
        raise ValueError(
            f"{of_mu} and {of_rho} must have one shape, "
            f"got {tuple(mu.shape)} and {tuple(rho.shape)}"
        )
    return mu, rho


def _prior_for(name: str, mu: Tensor, given: tuple[object, object]) -> PriorPair:
    """Return one tensor's share of a layer's `prior_mu` and `prior_sigma`."""

    def share(value: Any, argument: str) -> float | Tensor:
        value = value[name] if isinstance(value, Mapping) else value
        if isinstance(value, NUMBERS):
            return value
        if not isinstance(value, Tensor):
            value = torch.tensor(as_real(value, argument).copy(), device=mu.device)
        if value.numel() != 1:
            check_shape(value, mu, argument, name)
            return value
        is_constant = type(value) is Tensor and value.is_cpu and not value.requires_grad
        return value.item() if is_constant and not value.is_complex() else value.reshape(())

    return share(given[0], "prior_mu"), share(given[1], "prior_sigma")


def run_each(
    program: LossProgram,
    params: Sequence[Sequence[float]],
    tensors: Sequence[Tensor],
    outputs: int,
    inputs: int = 2,
) -> tuple[float, list[Tensor]] | None:
    """Run a program on each tensor of weights, with a row of `params` for each or one for all.

    `tensors` has the `inputs` of each in turn: μ, ρ and any priors, all of one shape and
    `in_memory`. Return the sum of the totals and the `outputs` of each, or None if the tensors do
    not share a precision that Go computes in.
    """
    # Loops in Python would take longer than the arithmetic of a small network.
    dtype, *others = set(map(_dtype_of, tensors))
    counts = list(map(Tensor.numel, tensors))
    if others or dtype not in DTYPES or (words := counts[::inputs]) != counts[1::inputs]:
        return None
    if not all(map(Tensor.is_contiguous, tensors)):
        tensors = [tensor.detach().contiguous() for tensor in tensors]
    like = torch.empty_like if max(words) < LARGE else empty_like
    models = (
        tensors if outputs == inputs else [t for t in tensors[::inputs] for _ in range(outputs)]
    )
    results = list(map(like, models))
    numbers = array("d", params[0] if len(params) == 1 else chain(*params))
    addresses = map(Tensor.data_ptr, [*tensors, *results])
    layout = array("q", [len(words), len(params), dtype.itemsize, *words, *addresses])
    total = on_torch_threads(extension.go.send, program.network_request, numbers, layout)
    return float(total), results


def scalar(value: float, model: Tensor) -> Tensor:
    """Return a number in the precision of `model`, where it may be infinite."""
    dtype = DTYPES[model.dtype]
    return torch.from_numpy(np.ndarray((), dtype, array(dtype.char, [value])))


def softplus(rho: Tensor) -> Tensor:
    """Return σ = log(1 + exp ρ). As in UQpy, a complex weight has a complex ρ and σ."""
    if not (isinstance(rho, Tensor) and rho.is_complex()):
        return nn.functional.softplus(rho, threshold=40)
    large = rho.real > 40
    return torch.where(large, rho, rho.masked_fill(large, 0).exp().log1p())


def inverse_softplus(sigma: Tensor) -> Tensor:
    """Return the ρ of a real σ."""
    return sigma + (-torch.expm1(-sigma)).log()


def set_flag(network: nn.Module, flag: str, mode: bool) -> None:
    """Set an attribute in all the modules of a network that have it."""
    for module in network.modules():
        if getattr(module, flag, mode) != mode:
            setattr(module, flag, mode)
