"""Sampled divergences by distributions' own methods, where Go does not know one of them."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mercer._backends import NUMPY, framework_of, is_tensor
from mercer._losses import checks
from mercer._losses.checks import Shape
from mercer._losses.keys import generator_of, is_given, key_of
from mercer._losses.law import Law, law_of
from mercer._losses.measure import Measure

# How many draws exist at once, unless one for each element is more.
_BLOCK = 1 << 18
_HALF_JS = Measure("half_js")


def no_gradient(name: str, kind: type, reason: str) -> TypeError:
    """Return the error for a distribution that cannot give a gradient."""
    return TypeError(
        f"a gradient is needed, but the {name}, {kind.__name__}, cannot give one: {reason}. "
        "Use mercer.distributions or torch.distributions, or evaluate under torch.no_grad()"
    )


def _is_recorded(value: Any) -> bool:
    return bool(getattr(value, "requires_grad", False))


class _Side:
    """A posterior or a prior, with PyTorch's methods or those of UQpy and SciPy."""

    def __init__(self, distribution: Any, name: str) -> None:
        self.name, self.kind, self.own = name, type(distribution), distribution
        self.law: Law | None = law_of(distribution)
        # What says which framework it computes in.
        self.values: list[Any] = []
        self.shape: Shape = ()
        self.on_torch = not self.law and hasattr(distribution, "log_prob")
        if self.law:
            self.shape, self.values = self.law.shape, list(self.law.arguments.values())
        elif self.on_torch and (
            hasattr(distribution, "sample") or hasattr(distribution, "rsample")
        ):
            if events := tuple(getattr(distribution, "event_shape", ())):
                raise ValueError(f"the {name} must be univariate, got the event shape {events}")
            self.shape = tuple(getattr(distribution, "batch_shape", ()))
            self.values = [sys.modules["torch"].zeros(())]
        elif hasattr(distribution, "rvs") and self.log_pdf:
            # A subclass of one of Mercer's takes arrays and tensors.
            if law := getattr(distribution, "_law", None):
                self.shape, self.values = law.shape, list(law.arguments.values())
        else:
            raise TypeError(
                f"the {name} must have the methods sample and log_prob, or rvs and log_pdf, "
                f"got {self.kind.__name__}"
            )

    @property
    def log_pdf(self) -> Any:
        return getattr(self.own, "log_pdf", None) or getattr(self.own, "logpdf", None)

    def draw(self, count: int, shape: Shape, seed: int) -> Any:
        """Return `count` draws for each element of `shape`."""
        if self.law:
            return self.law.draw((count, *shape), key_of(seed, ()))
        own = (
            shape
            if math.prod(self.shape) == 1
            else (1,) * (len(shape) - len(self.shape)) + self.shape
        )
        many = count * math.prod(own) // max(math.prod(self.shape), 1)
        if not self.on_torch:
            draws = self.own.rvs(many, random_state=np.random.RandomState(seed))
        elif getattr(self.own, "has_rsample", hasattr(self.own, "rsample")):
            draws = self.own.rsample((many,))
        else:
            draws = self.own.sample((many,))
        return draws.reshape(count, *own)

    def log_density(self, x: Any) -> Any:
        """Return it in the framework of x, or in the distribution's own."""
        if self.law:
            return self.law.at("log_density", x)
        if self.on_torch:
            return self._log_prob(sys.modules["torch"].as_tensor(x))
        if self.values:
            return self.log_pdf(x).reshape(-1, *checks.broadcast("xx", [x.shape[1:], self.shape]))
        framework = framework_of(x)
        if _is_recorded(x) or framework.name not in ("NumPy", "PyTorch"):
            raise no_gradient(self.name, self.kind, "its log density works on NumPy arrays")
        points = x if framework is NUMPY else x.cpu().double().numpy()
        found = np.reshape(self.log_pdf(points.reshape(-1)), x.shape)
        return found if framework is NUMPY else framework.like(found, "log_pdf", x)

    def _log_prob(self, x: Any) -> Any:
        try:
            inside = self.own.support.check(x)
        except (AttributeError, NotImplementedError):
            return self.own.log_prob(x)
        if inside.all():
            return self.own.log_prob(x)
        # PyTorch refuses points outside the support.
        return self.own.log_prob(x.where(inside, self.own.sample())).masked_fill(~inside, -math.inf)


def estimate(
    measure: str, posterior: Any, prior: Any, alpha: float, samples: int, seed: Any
) -> Any:
    """Return the sampled divergence of each element."""
    q, p = _Side(posterior, "posterior"), _Side(prior, "prior")
    shape = checks.broadcast(["the posterior", "the prior"], [q.shape, p.shape])
    size = max(1, _BLOCK // (checks.count(shape, samples) or 1))
    values = q.values + p.values
    seeds = generator_of(key_of(seed, values))
    # Each half draws from one side, whose share of the mixture it has.
    halves = [(q, p, 0.0)] if measure == "sampled_kl" else [(q, p, alpha), (p, q, 1 - alpha)]

    def block(own: _Side, other: _Side, share: float, count: int, seed: int) -> Any:
        x = own.draw(count, shape, seed)
        here, there = own.log_density(x), other.log_density(x)
        if _is_recorded(here) and not _is_recorded(x):
            raise no_gradient(own.name, own.kind, "it has no rsample")
        if share and (_is_recorded(here) or _is_recorded(there)) and (there == -math.inf).any():
            raise no_gradient(other.name, other.kind, "draws cannot see the edge of its support")
        here, there = framework_of(here, there).convert({"log_pdf": here, "log_prob": there})[0]
        terms = _HALF_JS({"own": here, "other": there}, alpha=share) if share else here - there
        return terms.sum(0) / samples

    run = _recomputed(block) if samples > size and any(map(is_tensor, values)) else block
    total: Any = 0.0
    needs_seeding = is_given(seed) and (q.on_torch or p.on_torch)
    with _seeded(seeds) if needs_seeding else contextlib.nullcontext():
        for first in range(0, samples, size):
            for own, other, share in halves:
                if share < 1:
                    count = min(size, samples - first)
                    part = run(own, other, share, count, int(seeds.integers(2**32)))
                    total = total + (part.double() if _is_single_tensor(part) else part)
    return total.to(part.dtype) if _is_single_tensor(part) else total


def _is_single_tensor(value: Any) -> bool:
    """Return whether a long sum of such values should be kept in double precision."""
    return framework_of(value).name == "PyTorch" and value.is_cpu and value.dtype.itemsize < 8


def _recomputed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function for which PyTorch keeps no draws."""
    if "torch" not in sys.modules or not sys.modules["torch"].is_grad_enabled():
        return function
    from torch.utils.checkpoint import checkpoint

    return lambda *args: checkpoint(function, *args, use_reentrant=False)


@contextlib.contextmanager
def _seeded(seeds: np.random.Generator) -> Iterator[None]:
    """Seed PyTorch's own sampling, and leave its generators as they were."""
    torch = sys.modules["torch"]
    with torch.random.fork_rng():
        torch.manual_seed(int(seeds.integers(2**62)))
        yield
