"""Sampled divergences between distributions, or between lists of them."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Sequence

import numpy as np

from mercer._backends import framework_of
from mercer._backends.torch_compiler import between_graphs
from mercer._losses import foreign
from mercer._losses.families import (
    AnyDistribution,
    Distributions,
    Parametric,
    as_parametric,
    paired,
)
from mercer._losses.keys import AnySeed, is_given, key_of, split
from mercer._losses.measure import Measure
from mercer._typing import Tensor


@between_graphs
def sampled(
    measure: str,
    posterior: Distributions,
    prior: Distributions,
    alpha: float,
    samples: int,
    reduction: str,
    seed: AnySeed,
) -> Tensor:
    """Return the divergence, for options that have been checked."""
    if isinstance(posterior, (list, tuple)) or isinstance(prior, (list, tuple)):
        return _reduced(_of_lists(measure, posterior, prior, alpha, samples, seed), reduction)
    for name, distribution in {"posterior": posterior, "prior": prior}.items():
        if isinstance(distribution, type):
            raise TypeError(
                f"the {name} must be an instance, got the class {distribution.__name__}"
            )
    q, p = as_parametric(posterior), as_parametric(prior)
    if q is None or p is None:
        return _reduced(
            foreign.estimate(measure, posterior, prior, alpha, samples, seed), reduction
        )
    arguments = paired(q, p)
    key = key_of(seed, list(arguments.values()))
    return Measure(measure, q.family, p.family)(arguments, reduction, alpha, samples, key)


def _reduced(each: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return each
    framework = framework_of(each)
    if reduction == "mean":
        return framework.mean(each)
    return framework.sum(framework.reshape(each, (-1,)), 0, keepdims=False)


def _of_lists(
    measure: str,
    posteriors: Distributions,
    priors: Distributions,
    alpha: float,
    samples: int,
    seed: AnySeed,
) -> Tensor:
    """Return the divergences of all pairs' elements, in one vector."""
    count = max(len(side) for side in (posteriors, priors) if isinstance(side, (list, tuple)))
    lists = [s if isinstance(s, (list, tuple)) else [s] * count for s in (posteriors, priors)]
    if len(lists[0]) != len(lists[1]):
        raise ValueError(
            "posterior_distributions and prior_distributions must be equally long, "
            f"got {len(lists[0])} and {len(lists[1])}"
        )
    pairs: list[tuple[AnyDistribution, AnyDistribution]] = []
    for families, run in itertools.groupby(zip(*lists, strict=True), _plain_families):
        if families:
            q, p = zip(*run, strict=True)
            pairs.append((_stacked(q), _stacked(p)))
        else:
            pairs += run
    seeds = split(seed, ()) if is_given(seed) else itertools.repeat(seed)
    parts = [
        sampled(measure, q, p, alpha, samples, "none", own)
        for (q, p), own in zip(pairs, seeds, strict=False)
    ]
    if not parts:
        return np.empty(0)
    framework = framework_of(*parts)
    parts, dtype = framework.convert({f"divergence {k}": part for k, part in enumerate(parts)})
    return framework.cast(framework.concat([framework.reshape(a, (-1,)) for a in parts], 0), dtype)


def _plain_families(pair: tuple[AnyDistribution, AnyDistribution]) -> list[str]:
    """Return the families of distributions that Go knows and whose arguments are numbers."""
    families = []
    for parametric in map(as_parametric, pair):
        if not parametric or not all(
            isinstance(v, (float, numbers.Real)) for v in parametric.arguments.values()
        ):
            return []
        families.append(parametric.family)
    return families


def _stacked(distributions: Sequence[AnyDistribution]) -> Parametric:
    members = [*filter(None, map(as_parametric, distributions))]
    columns = {
        n: np.array([each.arguments[n] for each in members], float) for n in members[0].arguments
    }
    return Parametric(members[0].family, columns)
