"""The kernels that the benchmarks time, as each library writes them."""

from collections.abc import Callable
from dataclasses import dataclass

import gpytorch.kernels as gpy
import jax.numpy as jnp
import numpy as np
import sklearn.gaussian_process.kernels as sk
import torch
from jax.scipy.special import erfc


@dataclass(frozen=True)
class Case:
    """A kernel with one length scale, or one for each column."""

    # From the module, which is mercer or mlkernels, and the scale.
    mirrored: Callable
    # From a way to join points, as in kernel_rows.py, the points, and the scale.
    jax: Callable
    sklearn: Callable | None = None
    gpytorch: Callable | None = None
    # Where mlkernels can compute the same.
    mlkernels: tuple[str, ...] = ("NumPy", "PyTorch")


def _root(s):
    """A square root whose derivative at 0 is finite."""
    return jnp.sqrt(jnp.maximum(s, 1e-30))


def _eq(s):
    return jnp.exp(-0.5 * s)


def _matern32(s):
    r = _root(3 * s)
    return (1 + r) * jnp.exp(-r)


def _matern52(s):
    r = _root(5 * s)
    return (1 + r + r * r / 3) * jnp.exp(-r)


def _rq(s):
    return jnp.exp(-1.5 * jnp.log1p(s / 3))


def _scaled(kernel, **options):
    """GPyTorch's kernel of that class, with its scales set."""

    def build(scale):
        k = kernel(ard_num_dims=np.size(scale) if np.ndim(scale) else None, **options).double()
        k.lengthscale = torch.as_tensor(scale, dtype=torch.float64)
        if hasattr(k, "alpha"):
            k.alpha = torch.tensor(1.5, dtype=torch.float64)
        return k

    return build


def _radial(kernel, profile, *peers, **options):
    return Case(
        lambda lib, scale: kernel(lib).stretch(scale),
        lambda join, x, y, scale: profile(join.distances(x / scale, y / scale)),
        *peers,
        **options,
    )


def _circle(x, period):
    angle = 2 * np.pi / period * x
    return jnp.concatenate([jnp.sin(angle), jnp.cos(angle)], axis=-1)


def _composite(join, x, y, scale):
    s, turn = join.distances(x / scale, y / scale), join.distances(_circle(x, 3.0), _circle(y, 3.0))
    return 2 * _eq(s) + _eq(s / 4 + turn / scale**2) + 0.5 * _matern32(s)


def _second_derivative(join, x, y, scale):
    along = join.distances(x[..., :1] / scale, y[..., :1] / scale)
    return (1 - along) * _eq(join.distances(x / scale, y / scale)) / scale**2


def _decaying(join, x, y, scale):
    a, b = join.spread(jnp.abs(x).sum(-1), jnp.abs(y).sum(-1))
    return jnp.exp(-1.5 * jnp.log1p((a + b) / scale))


DEPTHS = [1 + k / 4 for k in range(20)]

CASES = {
    "EQ": _radial(lambda lib: lib.EQ(), _eq, sk.RBF, _scaled(gpy.RBFKernel)),
    "Matern12": _radial(
        lambda lib: lib.Matern12(),
        lambda s: jnp.exp(-_root(s)),
        lambda scale: sk.Matern(scale, nu=0.5),
        _scaled(gpy.MaternKernel, nu=0.5),
    ),
    "Matern32": _radial(
        lambda lib: lib.Matern32(),
        _matern32,
        lambda scale: sk.Matern(scale, nu=1.5),
        _scaled(gpy.MaternKernel, nu=1.5),
    ),
    "Matern52": _radial(
        lambda lib: lib.Matern52(),
        _matern52,
        lambda scale: sk.Matern(scale, nu=2.5),
        _scaled(gpy.MaternKernel, nu=2.5),
    ),
    "RQ": _radial(
        lambda lib: lib.RQ(1.5),
        _rq,
        lambda scale: None if np.ndim(scale) else sk.RationalQuadratic(scale, 1.5),
        _scaled(gpy.RQKernel),
    ),
    "CEQ": _radial(lambda lib: lib.CEQ(2.0), lambda s: erfc(_root(s) / 2) * _eq(s)),
    "LogKernel": _radial(
        lambda lib: lib.LogKernel(), lambda s: jnp.log1p(_root(s)) / _root(s), mlkernels=("NumPy",)
    ),
    # mlkernels has another formula.
    "DecayingKernel": Case(
        lambda lib, scale: lib.DecayingKernel(1.5, scale), _decaying, mlkernels=()
    ),
    "periodic EQ": Case(
        lambda lib, scale: lib.EQ().stretch(scale).periodic(3.0),
        lambda join, x, y, scale: _eq(join.distances(_circle(x, 3.0), _circle(y, 3.0)) / scale**2),
    ),
    "EQ * Linear": Case(
        lambda lib, scale: lib.EQ().stretch(scale) * lib.Linear(),
        lambda join, x, y, scale: _eq(join.distances(x / scale, y / scale)) * join.dot(x, y),
        lambda scale: sk.RBF(scale) * sk.DotProduct(0.0),
    ),
    "shifted, selected EQ": Case(
        lambda lib, scale: lib.EQ().stretch(scale).select([0]).shift(0.5, -0.5),
        lambda join, x, y, scale: _eq(
            join.distances((x[..., :1] - 0.5) / scale, (y[..., :1] + 0.5) / scale)
        ),
    ),
    "three-part sum": Case(
        lambda lib, scale: (
            2 * lib.EQ().stretch(scale)
            + lib.EQ().stretch(2 * scale) * lib.EQ().stretch(scale).periodic(3.0)
            + 0.5 * lib.Matern32().stretch(scale)
        ),
        _composite,
    ),
    "sum of 20 EQ": Case(
        lambda lib, scale: sum(lib.EQ().stretch(scale * depth) for depth in DEPTHS),
        lambda join, x, y, scale: _many(join.distances(x / scale, y / scale)),
    ),
    # mlkernels differentiates only in TensorFlow.
    "EQ.diff(0)": Case(
        lambda lib, scale: lib.EQ().stretch(scale).diff(0), _second_derivative, mlkernels=()
    ),
}

# These also take a length scale for each column.
RADIAL = ["EQ", "Matern12", "Matern32", "Matern52", "RQ", "CEQ", "LogKernel"]


def _many(s):
    return sum(_eq(s / depth**2) for depth in DEPTHS)
