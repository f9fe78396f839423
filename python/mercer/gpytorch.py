"""Mercer's kernels in GPyTorch's models, and so in BoTorch's."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import cast

import gpytorch
import numpy as np
import torch
from gpytorch.constraints import GreaterThan, Interval, LessThan
from torch import Tensor

from mercer._kernels.expression import expect
from mercer._kernels.kernel import Kernel
from mercer._kernels.node import Listing
from mercer._kernels.params import Param
from mercer._kernels.template import Template
from mercer.distributions import Distribution
from mercer.gp import GP
from mercer.matrix import dense

__all__ = ["MercerKernel"]


class MercerKernel(gpytorch.kernels.Kernel):
    """k(x, y) as a GPyTorch kernel, whose parameters are those of `k` that are not fixed.

    Each is `raw_<name>`, under a constraint that keeps it positive or within its bounds, and
    with its prior. A parameter that stands in several places is one.

    Args:
        k: A kernel of plain numbers, which are the starting values.
        batch_shape: Each member of the batch has parameters of its own.
        active_dims: The columns that `k` sees. By default it sees all.
        dtype: That of the parameters, by default PyTorch's.

    >>> import torch
    >>> from mercer import EQ
    >>> from mercer.gpytorch import MercerKernel
    >>> kernel = MercerKernel(2.0 * EQ().stretch([1.0, 3.0]))
    >>> [name for name, _ in kernel.named_parameters()]
    ['raw_stretch', 'raw_scale']
    >>> kernel(torch.zeros(3, 2), diag=True).detach()
    tensor([2., 2., 2.])
    """

    def __init__(
        self,
        k: Kernel,
        batch_shape: Sequence[int] = (),
        active_dims: Sequence[int] | None = None,
        *,
        dtype: torch.dtype | None = None,
    ) -> None:
        expect(k, False, "k")
        super().__init__(batch_shape=torch.Size(batch_shape), active_dims=active_dims)
        listing, self._start = Listing(k), k
        described = listing.ask("params")
        params = GP(k).params[:-1]
        free = [i for i, param in enumerate(params) if not param.fixed]
        slots = zip(listing.ask("slots") or (), described["ofSlot"] or (), strict=True)
        holes = {(slot["node"], slot["arg"]): free.index(i) for slot, i in slots if i in free}
        self._template = Template(k, holes)
        self._names = [params[i].name.replace(".", "_") for i in free]
        # This follows `to`, so that a kernel without parameters has a dtype too.
        self.register_buffer("_like", torch.zeros(*batch_shape, 1, dtype=dtype), persistent=False)
        for name, i in zip(self._names, free, strict=True):
            self._register(name, params[i])

    def _register(self, name: str, param: Param) -> None:
        start = torch.tensor(param.values)
        constraint = _constraint(param)
        if constraint is not None:
            # A value on a bound has no finite raw value, and one next to it hardly a gradient.
            lower, upper = constraint.lower_bound.double(), constraint.upper_bound.double()
            inset = 1e-3 * torch.minimum(upper - lower, start.abs().where(start != 0, 1))
            start = constraint.inverse_transform(start.clamp(lower + inset, upper - inset))
        raw = start.to(self._like).expand(*self.batch_shape, -1).clone()
        self.register_parameter(f"raw_{name}", torch.nn.Parameter(raw))
        if constraint is not None:
            self.register_constraint(f"raw_{name}", constraint)
        if param.prior is not None:
            prior = _Prior(param.prior, len(start))
            self.register_prior(f"{name}_prior", prior, partial(_get, name), partial(_set, name))

    @property
    def kernel(self) -> Kernel:
        """`k` with the present values. For a batch, take `self[i].kernel`."""
        if self.batch_shape:
            raise ValueError(f"a batch of shape {tuple(self.batch_shape)} has no one kernel")
        trained = (_get(name, self).tolist() for name in self._names)
        values = [
            param.values if param.fixed else np.clip(next(trained), *param.bounds)
            for param in self._start.params
        ]
        return self._start.with_values(np.concatenate(values)) if values else self._start

    @property
    def is_stationary(self) -> bool:
        """Whether the kernel depends on x − y alone."""
        return self._start.stationary

    @property
    def dtype(self) -> torch.dtype:
        """That of the parameters."""
        return self._like.dtype

    def forward(
        self,
        x1: Tensor,
        x2: Tensor,
        diag: bool = False,
        last_dim_is_batch: bool = False,
        **params: object,
    ) -> Tensor:
        """Return k(x1, x2), or with `diag` its diagonal. GPyTorch calls this."""
        points = [x1] if x1 is x2 else [x1, x2]
        if last_dim_is_batch:
            points = [x.mT[..., None] for x in points]
        values = [_get(name, self) for name in self._names]

        def evaluate(values: Sequence[Tensor], points: Sequence[Tensor]) -> Tensor:
            k = cast(Kernel, self._template.filled(values))
            return k.elwise(*points)[..., 0] if diag else dense(k(*points))

        if not self.batch_shape:
            return evaluate(values, points)
        # The members of the parameters' batch take turns. Any axes before those go in one call.
        rank = 2 + last_dim_is_batch
        whole = torch.broadcast_shapes(self.batch_shape, *(x.shape[:-rank] for x in points))
        own = whole[-len(self.batch_shape) :]
        values = [value.expand(*own, -1) for value in values]
        points = [x.expand(*whole, *x.shape[-rank:]) for x in points]
        members = [
            evaluate([v[i] for v in values], [x[..., *i, *[slice(None)] * rank] for x in points])
            for i in itertools.product(*map(range, own))
        ]
        axis = len(whole) - len(own)
        return torch.stack(members, axis).unflatten(axis, own)


def _get(name: str, kernel: MercerKernel) -> Tensor:
    raw = getattr(kernel, f"raw_{name}")
    constraint = getattr(kernel, f"raw_{name}_constraint", None)
    return raw if constraint is None else constraint.transform(raw)


def _set(name: str, kernel: MercerKernel, value: Tensor) -> None:
    constraint = getattr(kernel, f"raw_{name}_constraint", None)
    raw = value if constraint is None else constraint.inverse_transform(value)
    kernel.initialize(**{f"raw_{name}": raw.to(kernel._like)})


def _constraint(param: Param) -> Interval | None:
    """Return a parameter's bounds. Beside one bound, steps are factors, which suit any units."""
    lower, upper = param.bounds
    lower = max(lower, 0.0) if param.positive else lower
    if lower > -math.inf and upper < math.inf:
        return Interval(lower, upper)
    if lower > -math.inf:
        return GreaterThan(lower, _finite_exp, torch.log)
    return LessThan(upper, _finite_exp, torch.log) if upper < math.inf else None


def _finite_exp(raw: Tensor) -> Tensor:
    """A line search may try any step, and a length of 0 or ∞ would end it with an error."""
    return raw.clamp(-80, 80).exp()


class _Prior(gpytorch.priors.Prior):
    """One of Mercer's distributions, for a parameter of some width."""

    arg_constraints: dict[str, object] = {}  # noqa: RUF012

    def __init__(self, distribution: Distribution, width: int) -> None:
        torch.nn.Module.__init__(self)
        torch.distributions.Distribution.__init__(self, torch.Size([width]), validate_args=False)
        self._transform, self._distribution = None, distribution

    def log_prob(self, x: Tensor) -> Tensor:
        return cast(Tensor, self._distribution.log_pdf(x)).to(x.dtype)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = *sample_shape, *self.batch_shape
        draws = np.asarray(self._distribution.rvs(math.prod(shape), int(torch.randint(2**62, ()))))
        # With arguments for each entry, a draw has all the entries.
        return torch.tensor(draws.ravel()[: math.prod(shape)]).reshape(shape)
