"""The kernels that the benchmarks time, as each library writes them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import gpytorch.kernels as gpy
import jax.numpy as jnp
import numpy as np
import sklearn.gaussian_process.kernels as sk
import torch
from jax.scipy import special


@dataclass(frozen=True)
class Case:
    """A kernel with one length scale, or one for each column."""

    # From the module, which is mercer or mlkernels, and the scale.
    mirrored: Callable
    # From a way to join points, as in kernel_rows.py, the points, and the scale.
    by_hand: Callable | None
    sklearn: Callable | None = None
    gpytorch: Callable | None = None
    # Where mlkernels can compute the same.
    mlkernels: tuple[str, ...] = ("NumPy", "PyTorch")
    # How many times fewer entries the peers can afford.
    weight: int = 1
    # Beyond this, products over the columns leave the range of floats, or peers compile for long.
    most_columns: int = 2000
    # Whether each pair needs every column, as in a matrix product.
    joins_columns: bool = True


def _on_either(name):
    """A function for JAX's arrays and PyTorch's alike, so that a formula serves both."""
    by_jax, by_torch = (
        getattr(special, name, None) or getattr(jnp, name),
        getattr(torch, name, None),
    )
    by_torch = by_torch or getattr(torch.special, name)

    def function(first, *rest, **options):
        is_tensor = isinstance(first[0] if isinstance(first, list) else first, torch.Tensor)
        return (by_torch if is_tensor else by_jax)(first, *rest, **options)

    return function


sqrt, exp, log1p, erfc, expit = map(_on_either, ["sqrt", "exp", "log1p", "erfc", "expit"])
sin, cos, clip, minimum, where = map(_on_either, ["sin", "cos", "clip", "minimum", "where"])
concatenate = _on_either("concatenate")


def _root(s):
    """A square root whose derivative at 0 is finite."""
    return sqrt(clip(s, min=1e-30))


def _eq(s):
    return exp(-0.5 * s)


def _matern32(s):
    r = _root(3 * s)
    return (1 + r) * exp(-r)


def _matern52(s):
    r = _root(5 * s)
    return (1 + r + r * r / 3) * exp(-r)


def _rq(s):
    return exp(-1.5 * log1p(s / 3))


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


# For the kernels that mlkernels lacks.
_added = partial(Case, mlkernels=())


def _circle(x, period):
    angle = 2 * np.pi / period * x
    return concatenate([sin(angle), cos(angle)], axis=-1)


def _composite(join, x, y, scale):
    s, turn = join.distances(x / scale, y / scale), join.distances(_circle(x, 3.0), _circle(y, 3.0))
    return 2 * _eq(s) + _eq(s / 4 + turn / scale**2) + 0.5 * _matern32(s)


def _second_derivative(join, x, y, scale):
    along = join.distances(x[..., :1] / scale, y[..., :1] / scale)
    return (1 - along) * _eq(join.distances(x / scale, y / scale)) / scale**2


def _decaying(join, x, y, scale):
    a, b = join.spread(abs(x).sum(-1), abs(y).sum(-1))
    return exp(-1.5 * log1p((a + b) / scale))


def _wendland(join, x, y, scale):
    j = x.shape[-1] // 2 + 3
    r = clip(_root(join.distances(x / scale, y / scale)) / 3, max=1)
    return (1 - r) ** (j + 2) * (1 + (j + 2) * r + (j + 1) * (j + 3) / 3 * r * r)


def _wiener(join, x, y, scale):
    columns = (join.spread(x[..., c] / scale, y[..., c] / scale) for c in range(x.shape[-1]))
    return math.prod(where(a * b > 0, minimum(abs(a), abs(b)), 0) for a, b in columns)


def _wave(join, x, y):
    a, b = join.spread(x.sum(-1), y.sum(-1))
    return cos(2 * np.pi * (a - b))


def _oscillator(join, x, y, scale):
    """SHO with q = 2, which is underdamped."""
    zeta, eta = 0.25, math.sqrt(15 / 16)
    columns = (join.spread(x[..., c] / scale, y[..., c] / scale) for c in range(x.shape[-1]))
    taus = (abs(a - b) for a, b in columns)
    return math.prod(exp(-zeta * t) * (cos(eta * t) + zeta / eta * sin(eta * t)) for t in taus)


# Weights, means and scales.
MIXTURE = [1.0, 0.5, 0.25], [0.1, 0.4, 0.9], [0.2, 0.1, 0.3]


def _mixture(join, x, y, scale):
    s = -2 * np.pi**2 * join.distances(x / scale, y / scale)
    return sum(
        weight * exp(s * spread**2) * _wave(join, x * (mean / scale), y * (mean / scale))
        for weight, mean, spread in zip(*MIXTURE, strict=True)
    )


def _lengths(x):
    return 1 + x[..., :1] * x[..., :1]


def _gibbs(join, x, y, scale):
    a, b = join.spread(_lengths(x)[..., 0], _lengths(y)[..., 0])
    w = a * a + b * b
    return scale * sqrt(2 * a * b / w) ** x.shape[-1] * exp(-join.distances(x, y) / w)


def _change_point(join, x, y, scale):
    s = join.distances(x / scale, y / scale)
    a, b = join.spread(expit(2 * x[..., 0] - 1), expit(2 * y[..., 0] - 1))
    return (1 - a) * (1 - b) * _eq(s) + a * b * _matern32(s)


FACTORS = np.array([[1.0, 0.2], [0.5, -0.7], [0.1, 0.9]])


def _labels(x):
    return (x[..., :1] > 0) * 1.0 + (x[..., :1] > 1) * 1.0


def _coregion(join, x, y, scale):
    lib = torch if isinstance(x, torch.Tensor) else jnp
    table = lib.asarray(FACTORS @ FACTORS.T + 0.1 * np.eye(3), dtype=x.dtype)
    a, b = join.spread(*(lib.asarray(_labels(z)[..., 0], dtype=lib.int32) for z in (x, y)))
    return table[a, b] * _eq(join.distances(x / scale, y / scale))


DEPTHS = [1 + k / 4 for k in range(20)]


def _many(s):
    return sum(_eq(s / depth**2) for depth in DEPTHS)


CASES = {
    "EQ": _radial(lambda lib: lib.EQ(), _eq, sk.RBF, _scaled(gpy.RBFKernel)),
    "Matern12": _radial(
        lambda lib: lib.Matern12(),
        lambda s: exp(-_root(s)),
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
        lambda lib: lib.LogKernel(), lambda s: log1p(_root(s)) / _root(s), mlkernels=("NumPy",)
    ),
    # mlkernels has another formula.
    "DecayingKernel": Case(
        lambda lib, scale: lib.DecayingKernel(1.5, scale),
        _decaying,
        mlkernels=(),
        joins_columns=False,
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
        joins_columns=False,
    ),
    "three-part sum": Case(
        lambda lib, scale: (
            2 * lib.EQ().stretch(scale)
            + lib.EQ().stretch(2 * scale) * lib.EQ().stretch(scale).periodic(3.0)
            + 0.5 * lib.Matern32().stretch(scale)
        ),
        _composite,
        weight=4,
    ),
    "sum of 20 EQ": Case(
        lambda lib, scale: sum(lib.EQ().stretch(scale * depth) for depth in DEPTHS),
        lambda join, x, y, scale: _many(join.distances(x / scale, y / scale)),
        weight=16,
    ),
    "transformed EQ": Case(
        lambda lib, scale: lib.EQ().stretch(scale).transform(lambda x: x * x),
        lambda join, x, y, scale: _eq(join.distances(x * x / scale, y * y / scale)),
    ),
    # mlkernels differentiates only in TensorFlow.
    "EQ.diff(0)": Case(
        lambda lib, scale: lib.EQ().stretch(scale).diff(0), _second_derivative, mlkernels=()
    ),
    "Matern(1.2)": Case(
        lambda lib, scale: lib.Matern(1.2).stretch(scale),
        None,
        lambda scale: sk.Matern(scale, nu=1.2),
        mlkernels=(),
        weight=100,
    ),
    "Polynomial": _added(
        lambda lib, scale: lib.Polynomial(3).stretch(scale),
        lambda join, x, y, scale: (join.dot(x / scale, y / scale) + 1) ** 3,
    ),
    "Cosine": _added(
        lambda lib, scale: lib.Cosine(scale),
        lambda join, x, y, scale: _wave(join, x / scale, y / scale),
        joins_columns=False,
    ),
    "SpectralMixture": _added(
        lambda lib, scale: lib.SpectralMixture(*MIXTURE).stretch(scale), _mixture, weight=8
    ),
    "SHO": _added(lambda lib, scale: lib.SHO(1 / scale, 2.0), _oscillator, most_columns=3),
    "Wiener": _added(lambda lib, scale: lib.Wiener().stretch(scale), _wiener, most_columns=6),
    "Wendland": _added(
        lambda lib, scale: lib.Wendland(2).stretch(3 * scale), _wendland, most_columns=24
    ),
    "Gibbs": _added(lambda lib, scale: scale * lib.Gibbs(_lengths), _gibbs, most_columns=24),
    "ChangePoint": _added(
        lambda lib, scale: lib.ChangePoint(
            lib.EQ().stretch(scale), lib.Matern32().stretch(scale), 0.5, 2.0
        ),
        _change_point,
    ),
    "Coregion * EQ": _added(
        lambda lib, scale: lib.Coregion(FACTORS, 0.1).transform(_labels) * lib.EQ().stretch(scale),
        _coregion,
    ),
}

# These also take a length scale for each column.
RADIAL = ["EQ", "Matern12", "Matern32", "Matern52", "RQ", "CEQ", "LogKernel"]
