"""The distributions that Go knows, and recognising other libraries' classes for them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from mercer._backends import framework_of, is_tensor
from mercer._losses import checks
from mercer._losses.checks import Shape
from mercer._losses.measure import Measure
from mercer._typing import ArrayLike, Tensor

#: One of Mercer's, PyTorch's, NumPyro's, SciPy's or UQpy's, which have no method in common.
AnyDistribution: TypeAlias = object
Distributions: TypeAlias = AnyDistribution | Sequence[AnyDistribution]
#: A class or a function that makes a distribution from two arguments, such as μ and σ.
DistributionFactory: TypeAlias = Callable[..., AnyDistribution]

_PLAIN = ("loc", "scale")
_SHARED = {name: (name.lower(), _PLAIN) for name in ("Normal", "Laplace", "Cauchy")}
_UQPY = _SHARED | {
    "Logistic": ("logistic", _PLAIN),
    "Uniform": ("uniform", _PLAIN),
    "Lognormal": ("lognormal", ("s", *_PLAIN)),
}
_TORCH = _SHARED | {"Uniform": ("interval", ("low", "high")), "LogNormal": ("exp_normal", _PLAIN)}
# By package and class: the family in core/internal/family, and the names of its arguments.
# A subclass is not among them, since it may have another density.
_FAMILIES: dict[str, Mapping[str, tuple[str, tuple[str, ...]]]] = {
    "UQpy": _UQPY,
    "mercer": _UQPY | {"ScaleMixture": ("scale_mixture", (*_PLAIN, "narrow_scale", "weight"))},
    "torch": _TORCH,
    "numpyro": _TORCH | {"Logistic": ("logistic", _PLAIN)},
    "tensorflow_probability": _TORCH | {"Logistic": ("logistic", _PLAIN)},
}


def _family(kind: type) -> tuple[str, tuple[str, ...]] | None:
    return _FAMILIES.get(kind.__module__.partition(".")[0], {}).get(kind.__name__)


class Parametric:
    """A family, with arguments that are numbers or arrays."""

    def __init__(self, family: str, arguments: dict[str, Any]) -> None:
        self.family, self.arguments = family, arguments

    @property
    def shape(self) -> Shape:
        """What the arguments broadcast to."""
        shapes = [tuple(v.shape) if is_tensor(v) else np.shape(v) for v in self.arguments.values()]
        return checks.broadcast(list(self.arguments), shapes)

    def at(self, measure: str, x: ArrayLike) -> Tensor:
        """Return the density, or its logarithm."""
        return Measure(measure, self.family)(self.arguments | {"x": x})

    def draw(self, shape: Shape, key: Tensor) -> Tensor:
        """Return draws of a shape that the arguments broadcast to."""
        checks.count(shape)
        framework = framework_of(*self.arguments.values(), key)
        (first, *_), dtype = framework.convert(self.arguments)
        spread = framework.broadcast_to(first, shape)
        arguments = self.arguments | {next(iter(self.arguments)): spread}
        # Go's draws are not the framework's, which deeper derivatives would use.
        draws = Measure("draw", self.family)(arguments, key=key, replayed=True)
        return framework.cast(draws, dtype)


def as_parametric(distribution: AnyDistribution) -> Parametric | None:
    """Return what Go knows a distribution as, if it does."""
    if isinstance(distribution, Parametric):
        return distribution
    if (found := _family(type(distribution))) is None:
        return None
    family, names = found
    if hasattr(distribution, "parameters"):
        return Parametric(family, {name: distribution.parameters[name] for name in names})
    return Parametric(family, {name: getattr(distribution, name) for name in names})


@functools.lru_cache(maxsize=64)
def family_of(maker: DistributionFactory) -> Parametric | None:
    """Return what Go knows a class as, if it does. Its first two arguments are left as None."""
    keywords = {}
    if isinstance(maker, functools.partial) and not maker.args:
        keywords, maker = maker.keywords, maker.func
    if not isinstance(maker, type) or (found := _family(maker)) is None:
        return None
    family, names = found
    if family == "interval":
        # Only its constructor says when the ends are in the wrong order.
        return None
    # The class checks its other arguments.
    maker(0.5, 1.0, **keywords)
    given = inspect.signature(maker).bind(None, None, **keywords)
    given.apply_defaults()
    rest = [given.arguments[name] for name in names[2:]]
    if not all(isinstance(value, (float, int)) for value in rest):
        return None
    return Parametric(family, dict(zip(names, [None, None, *map(float, rest)], strict=True)))


def paired(posterior: Parametric, prior: Parametric) -> dict[str, ArrayLike]:
    """Return the arguments of a divergence between the two, by the names that errors use."""
    sides = {"posterior": posterior, "prior": prior}
    return {f"the {s}'s {n}": v for s, side in sides.items() for n, v in side.arguments.items()}
