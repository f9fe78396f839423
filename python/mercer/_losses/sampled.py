"""Sampled divergences between distributions, or between lists of them."""

from __future__ import annotations

import itertools
import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from mercer._backends import framework_of
from mercer._losses import foreign
from mercer._losses.compiling import between_graphs
from mercer._losses.keys import generator_of, is_given, jax_key, key_of
from mercer._losses.law import Law, law_of, paired
from mercer._losses.measure import Measure


@between_graphs
def sampled(
    measure: str, posterior: Any, prior: Any, alpha: float, samples: int, reduction: str, seed: Any
) -> Any:
    """Return the divergence, for options that have been checked."""
    if isinstance(posterior, (list, tuple)) or isinstance(prior, (list, tuple)):
        return _reduced(_of_lists(measure, posterior, prior, alpha, samples, seed), reduction)
    for name, distribution in {"posterior": posterior, "prior": prior}.items():
        if isinstance(distribution, type):
            raise TypeError(
                f"the {name} must be an instance, got the class {distribution.__name__}"
            )
    q, p = law_of(posterior), law_of(prior)
    if q is None or p is None:
        return _reduced(
            foreign.estimate(measure, posterior, prior, alpha, samples, seed), reduction
        )
    arguments = paired(q, p)
    key = key_of(seed, list(arguments.values()))
    return Measure(measure, q.family, p.family)(arguments, reduction, alpha, samples, key)


def _reduced(each: Any, reduction: str) -> Any:
    if reduction == "none":
        return each
    framework: Any = framework_of(each)
    if reduction == "mean":
        return framework.mean(each)
    return framework.sum(framework.reshape(each, (-1,)), 0, keepdims=False)


def _of_lists(
    measure: str, posteriors: Any, priors: Any, alpha: float, samples: int, seed: Any
) -> Any:
    """Return the divergences of all pairs' elements, in one vector."""
    count = len(posteriors if isinstance(posteriors, (list, tuple)) else priors)
    lists = [s if isinstance(s, (list, tuple)) else [s] * count for s in (posteriors, priors)]
    if len(lists[0]) != len(lists[1]):
        raise ValueError(
            "posterior_distributions and prior_distributions must be equally long, "
            f"got {len(lists[0])} and {len(lists[1])}"
        )
    pairs: list[tuple[Any, Any]] = []
    for families, run in itertools.groupby(zip(*lists, strict=True), _plain_families):
        if families:
            q, p = zip(*run, strict=True)
            pairs.append((_stacked(q), _stacked(p)))
        else:
            pairs += run
    parts = [
        sampled(measure, q, p, alpha, samples, "none", own)
        for (q, p), own in zip(pairs, _seeds(seed, len(pairs)), strict=True)
    ]
    if not parts:
        return np.empty(0)
    framework = framework_of(*parts)
    parts, dtype = framework.convert({f"divergence {k}": part for k, part in enumerate(parts)})
    return framework.cast(framework.concat([framework.reshape(a, (-1,)) for a in parts], 0), dtype)


def _plain_families(pair: tuple[Any, Any]) -> list[str]:
    """Return the families of distributions that Go knows and whose arguments are numbers."""
    families = []
    for law in map(law_of, pair):
        if not law or not all(isinstance(v, (float, numbers.Real)) for v in law.arguments.values()):
            return []
        families.append(law.family)
    return families


def _stacked(distributions: Sequence[Any]) -> Law:
    laws: list[Any] = [law_of(distribution) for distribution in distributions]
    columns = {n: np.array([law.arguments[n] for law in laws], float) for n in laws[0].arguments}
    return Law(laws[0].family, columns)


def _seeds(seed: Any, count: int) -> Sequence[Any]:
    """Return seeds for independent noise."""
    if not is_given(seed):
        return [seed] * count
    key = key_of(seed, ())
    if type(key) is np.ndarray:
        return [generator_of(key)] * count
    return list(sys.modules["jax"].random.split(jax_key(seed), count))
