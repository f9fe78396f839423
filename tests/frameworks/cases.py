"""Every kernel, mean and operation, as a function of two numbers, a vector and points.

The users' functions here are written in LAB, so a test imports `mercer.torch` or its like.
"""

import lab as B
import numpy as np

from mercer import (
    CEQ,
    EQ,
    RQ,
    SHO,
    ChangePoint,
    Coregion,
    Cosine,
    DecayingKernel,
    Delta,
    Gibbs,
    Kernel,
    Linear,
    LogKernel,
    Matern,
    Matern12,
    Matern32,
    Matern52,
    Mean,
    OneKernel,
    OneMean,
    Polynomial,
    PosteriorKernel,
    PosteriorMean,
    SpectralMixture,
    SubspaceKernel,
    TensorProductKernel,
    TensorProductMean,
    Wendland,
    Wiener,
    ZeroKernel,
    ZeroMean,
    dense,
    pairwise,
)
from mercer._backends import framework_of

Z = np.array([[0.1, 0.9], [0.8, 0.3], [1.4, 1.2]])


class Cauchy(Kernel):
    """A user's kernel."""

    def __init__(self, scale):
        self.scale = scale


@pairwise.dispatch
def pairwise(k: Cauchy, x: B.Numeric, y: B.Numeric):
    gaps = x[..., :, None, :] - y[..., None, :, :]
    return 1 / (1 + k.scale * B.sum(gaps * gaps, axis=-1))


class Bowl(Mean):
    """A user's mean."""

    def __init__(self, depth):
        self.depth = depth

    def __call__(self, x):
        return self.depth * x[..., :1] * x[..., 1:]


def wave(x):
    return B.sin(x[..., :1] + 2 * x[..., 1:])


def side(x):
    return B.cast(B.dtype(x), x[..., :1] > 1)


def posterior(a, b, s):
    k = a * EQ().stretch(s)
    return PosteriorKernel(k, k, k, Z, (k + b * Delta())(Z))


def subspace(a, b, s):
    z = B.stack(s, s * s, axis=0)
    return SubspaceKernel(RQ(a), Linear(), z, (Linear() + b * Delta())(z))


def posterior_mean(a, b, s):
    k, m = Matern52().stretch(s), a * OneMean()
    return PosteriorMean(m, m, k, Z, (k + b * Delta())(Z), Z[:, :1])


KERNELS = {
    "EQ": lambda a, b, s: a * EQ().stretch(s) * b,
    "CEQ": lambda a, b, s: CEQ(a).stretch(b),
    "RQ": lambda a, b, s: RQ(a).stretch(s) / b,
    "Matern12": lambda a, b, s: Matern12().stretch(s),
    "Matern32": lambda a, b, s: Matern32().stretch(a),
    "Matern52": lambda a, b, s: Matern52().stretch(s).stretch(a),
    "LogKernel": lambda a, b, s: LogKernel().stretch(s),
    "DecayingKernel": lambda a, b, s: DecayingKernel(a, s),
    "Matern": lambda a, b, s: Matern(1.2).stretch(s) + Matern(3.5).stretch(a),
    "Polynomial": lambda a, b, s: Polynomial(3, a).stretch(s),
    "Cosine": lambda a, b, s: Cosine(s),
    "SHO": lambda a, b, s: SHO(a, b).stretch(s) + SHO(b, a / 8),
    "SpectralMixture": lambda a, b, s: SpectralMixture(s, [s, [a, 0.2]], [b / 4, a / 8]),
    "Wiener": lambda a, b, s: Wiener().shift(-a).stretch(s),
    "Wendland": lambda a, b, s: Wendland(2).stretch(s),
    "Gibbs": lambda a, b, s: Gibbs(lambda x: a + x * x).stretch(s),
    "ChangePoint": lambda a, b, s: ChangePoint(EQ().stretch(s), Linear(), b, a, 1),
    "Coregion": lambda a, b, s: Coregion([s, [a, b]], s).transform(side),
    "Linear": lambda a, b, s: a * Linear().shift(s) + b,
    "Delta": lambda a, b, s: a * Delta(),
    "Woodbury": lambda a, b, s: Linear().stretch(s) + Delta() * b,
    "constant": lambda a, b, s: a * OneKernel() - b,
    "zero": lambda a, b, s: ZeroKernel() * a,
    "arithmetic": lambda a, b, s: (a + EQ()) * (b - RQ(2)) ** 2 - (Linear() - a),
    "list": lambda a, b, s: EQ().stretch([a, 2.0]).shift((b, a), 0.5),
    "two stretches": lambda a, b, s: reversed(EQ().stretch(s, a)),
    "periodic": lambda a, b, s: EQ().stretch(a).periodic(s).shift(b),
    "spherical": lambda a, b, s: Matern52().stretch(a).spherical(1.0).stretch(s / 30),
    "select": lambda a, b, s: Matern32().stretch(a).select([1], [0]).stretch(s),
    "transform": lambda a, b, s: EQ().transform(lambda x: a * B.sin(x)).stretch(s),
    "function": lambda a, b, s: wave * EQ() + TensorProductKernel(lambda x: x * s),
    "custom": lambda a, b, s: Cauchy(a),
    "wrapped custom": lambda a, b, s: b * Cauchy(a).stretch(s) + Linear(),
    "diff": lambda a, b, s: Matern52().stretch(s).diff(0) + RQ(a).periodic(b).diff(None, 1),
    "diff of a function": lambda a, b, s: EQ().transform(lambda x: a * wave(x)).diff(0, 1),
    "diff of a custom": lambda a, b, s: Cauchy(a).stretch(s).diff(1),
    "posterior": posterior,
    "subspace": subspace,
    "diff of a posterior": lambda a, b, s: posterior(a, b, s).diff(0, None),
}

MEANS = {
    "zero mean": lambda a, b, s: ZeroMean() * a,
    "constant mean": lambda a, b, s: a + ZeroMean() - OneMean() / b,
    "mean": lambda a, b, s: (a * TensorProductMean(wave) ** 2).stretch(s).shift(b).select([1, 0]),
    "custom mean": lambda a, b, s: (Bowl(a) * wave).transform(lambda x: x * s).diff(0),
    "posterior mean": posterior_mean,
    "diff of a posterior mean": lambda a, b, s: posterior_mean(a, b, s).diff(1),
}


def arguments(batch=(), seed=0):
    """Return a, b, s, x and y. Two points of x repeat, and y has that point too."""
    rng = np.random.default_rng(seed)
    a, b, s = (np.array(rng.uniform(0.7, 1.7, shape)) for shape in [(), (), 2])
    x, y = rng.uniform(0.1, 2, (*batch, 4, 2)), rng.uniform(0.1, 2, (4, 2))
    x[..., :2, :] = y[0]
    return [a, b, s, x, y]


JOBS = {
    "pairs": lambda k, x, y: dense(k(x, y)),
    "same": lambda k, x, y: dense(k(x)),
    "elwise": lambda k, x, y: k.elwise(x, y),
    "matvec": lambda k, x, y: k.matvec(x, y, y * y),
}
NAMES = [*KERNELS, *MEANS]


def function_of(name, *jobs):
    """Return the function of `arguments` that builds an expression, and does all the jobs."""

    def of_kernel(a, b, s, x, y):
        k = KERNELS[name](a, b, s)
        results = [JOBS[job](k, x, y) for job in jobs or JOBS]
        return framework_of(*results).concat(results, -1) if len(results) > 1 else results[0]

    return of_kernel if name in KERNELS else lambda a, b, s, x, y: MEANS[name](a, b, s)(x)
