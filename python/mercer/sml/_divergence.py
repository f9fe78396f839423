"""The divergence of a whole network."""

from __future__ import annotations

import functools
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from mercer._backends.torch_native import Total, in_memory
from mercer._losses import checks
from mercer._losses.compiling import between_graphs
from mercer._losses.foreign import no_gradient
from mercer._losses.keys import NO_KEY, TORCH, key_of, torch_words
from mercer._losses.law import Law, family_of, paired
from mercer._losses.measure import Measure
from mercer._losses.sampled import sampled
from mercer._runtime.loss_program import LossProgram
from mercer.sml._weights import is_recorded, run_each, scalar, weights_of

_SOFTPLUS = Measure("scale", "normal", softplus=True)
_NUMBERS = (float, int)

Priors = Sequence[tuple[Any, Any]]


class Divergence(NamedTuple):
    """A measure, and what makes a weight's distributions. Closed forms have no samples."""

    measure: str
    posterior: Any
    prior: Any
    alpha: float = 0.0
    samples: int = 0

    @between_graphs
    def of(self, network: Any, mean: bool, device: Any, beta: float) -> Any:
        """Return the sum or the mean over all Bayesian weights.

        If it is then multiplied by `beta`, its gradients need no second pass.
        """
        tensors, priors = weights_of(network)
        if not tensors:
            return torch.zeros((), device=device)
        weight = 1.0
        if mean or self.samples:
            count = sum([mu.numel() for mu in tensors[::2]])
            checks.count((count,), self.samples)
            weight = 1 / max(count, 1) if mean else 1.0
        total = self._in_one_call(tensors, priors, weight, beta)
        if total is None:
            total = self.in_groups(tensors, priors) * weight
        return total if device is None else total.to(device)

    def _in_one_call(self, tensors: list[Any], priors: Priors, weight: float, beta: float) -> Any:
        fused = _fused(self.measure, self.posterior, self.prior)
        if fused is None or not in_memory(tensors):
            return None
        alone, with_gradients, before, after = fused
        samples, beta = self.samples or 1, _rounded(beta, tensors[0].dtype) if beta != 1 else 1.0
        key = torch_words() if self.samples else (0, 0)
        params = []
        shared = (*after, self.alpha, beta * weight / samples, *key, samples)
        for prior_mu, prior_sigma in priors[:1] if _are_equal(priors) else priors:
            if not (isinstance(prior_mu, _NUMBERS) and isinstance(prior_sigma, _NUMBERS)):
                return None
            params.append((*before, prior_mu, prior_sigma, *shared))
        if not is_recorded(tensors):
            found = run_each(alone, params, tensors, 0)
            return found and scalar(found[0] / beta, tensors[0])
        if not (found := run_each(with_gradients, params, tensors, 2)):
            return None
        return Total(
            scalar(found[0] / beta, tensors[0]),
            found[1],
            lambda tensors: run_each(with_gradients, params, tensors, 2)[1],
            lambda tensors: self.in_groups(tensors, priors) * weight,
            beta,
        )(*tensors)

    def in_groups(self, tensors: Sequence[Any], priors: Priors) -> Any:
        """Return the sum, with one evaluation for the tensors that share a device and a prior."""
        groups: dict[Any, tuple[Any, list[Any], list[Any]]] = {}
        for k, prior in enumerate(priors):
            mu, rho = tensors[2 * k], tensors[2 * k + 1]
            plain = all(isinstance(value, _NUMBERS) for value in prior)
            group = groups.setdefault((mu.device, mu.dtype, prior) if plain else k, (prior, [], []))
            group[1].append(mu)
            group[2].append(rho)
        totals = [self._sum(_joined(mu), _joined(rho), prior) for prior, mu, rho in groups.values()]
        return functools.reduce(lambda total, part: total + part.to(total.device), totals)

    def _sum(self, mu: Any, rho: Any, prior: tuple[Any, Any]) -> Any:
        q, p = family_of(self.posterior), family_of(self.prior)
        if q and p:
            arguments = paired(_given(q, mu, rho), _given(p, *prior))
            key = key_of(TORCH, ()) if self.samples else NO_KEY
            measure = Measure(self.measure, q.family, p.family, softplus=True)
            return measure(arguments, "sum", self.alpha, self.samples or 1, key)

        sigma = _SOFTPLUS({"mu": 0.0, "rho": rho})
        if _takes_tensors(self.prior):
            prior = tuple(
                torch.as_tensor(value, dtype=mu.dtype, device=mu.device) for value in prior
            )
        if _takes_tensors(self.posterior):
            posterior = self.posterior(mu, sigma)
        elif is_recorded([mu, sigma]):
            raise no_gradient("posterior", _unwrapped(self.posterior), "it works on NumPy arrays")
        else:
            posterior = list(map(self.posterior, mu.flatten().tolist(), sigma.flatten().tolist()))
        options = self.alpha, self.samples, "sum", TORCH
        total = sampled(self.measure, posterior, self.prior(*prior), *options)
        return torch.as_tensor(total).to(mu)


def _rounded(beta: float, dtype: Any) -> float:
    """Return β as a cotangent will hold it, or 1 if it could take gradients out of range."""
    if not 1e-12 < beta < 1e3:
        return 1.0
    return array("f", [beta])[0] if dtype is torch.float32 else beta


def _are_equal(priors: Priors) -> bool:
    # A set compares no tensors, whose hashes all differ.
    try:
        return len(set(priors)) == 1
    except TypeError:
        return False


def _joined(tensors: list[Any]) -> Any:
    """Return tensors as one, in at least single precision: a sum would soon overflow in half."""
    joined = tensors[0] if len(tensors) == 1 else torch.cat([t.reshape(-1) for t in tensors])
    return joined if joined.dtype.itemsize > 2 else joined.float()


def _given(law: Law, first: Any, second: Any) -> Law:
    return Law(law.family, law.arguments | dict(zip(law.arguments, (first, second), strict=False)))


def _unwrapped(maker: Any) -> Any:
    return maker.func if isinstance(maker, functools.partial) else maker


def _takes_tensors(maker: Any) -> bool:
    """Return whether it does. UQpy's classes take only numbers."""
    kind = _unwrapped(maker)
    return not isinstance(kind, type) or hasattr(kind, "log_prob") or hasattr(kind, "_law")


@functools.lru_cache(maxsize=64)
def _fused(measure: str, posterior: Any, prior: Any) -> Any:
    """Return routines without and with gradients, and each class's further arguments."""
    q, p = family_of(posterior), family_of(prior)
    if q is None or p is None:
        return None
    description = Measure(measure, q.family, p.family, softplus=True).description(0b11, total=True)
    routine, rest = LossProgram(description), (list(law.arguments.values())[2:] for law in (q, p))
    return routine, routine.variant((0, 1), False), *rest
