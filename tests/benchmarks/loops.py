"""A GP inside a loop: through PyTorch and JAX, one more point, and Bayesian optimisation."""

import time
from functools import partial

import numpy as np

from benchmarks.harness import Row, Timing
from mercer import Matern32, Matern52
from mercer.gp import GP

# A framework's call may take 1.25 times as long as NumPy's.
NEAR_NUMPY = 1 / 1.25


def rows(seed, quick):
    rng = np.random.default_rng(seed)
    x, t = rng.uniform(size=(2001, 8)), np.cumsum(rng.exponential(0.1, 100_000))
    y = np.sin(3 * x).sum(1) + 0.1 * rng.normal(size=2001)
    problems = {
        "dense likelihood and gradient, n = 2,000, d = 8": (Matern52, x[:2000], y[:2000]),
        "dense likelihood and gradient, n = 200, d = 8": (Matern52, x[:200], y[:200]),
        "Matérn 3/2 series, likelihood and gradient, n = 100,000": (Matern32, t, np.sin(t)),
    }
    for name, problem in problems.items():
        for framework, through in ("PyTorch", through_pytorch), ("jax.jit", through_jax):
            peers = {"Mercer on NumPy": partial(through_numpy, *problem)}
            yield Row(
                f"{name}, by GP through {framework}", through(*problem), peers, target=NEAR_NUMPY
            )

    gp = GP(Matern52().stretch(np.ones(8)), noise=0.01)
    for n in 2000, 200:
        post = gp.condition(x[:n], y[:n])
        yield Row(
            f"one more point on n = {n:,}",
            mercer=lambda post=post, n=n: post.update(x[n : n + 1], y[n : n + 1]).weights,
            peers={
                "conditioning again": lambda n=n: (
                    lambda: gp.condition(x[: n + 1], y[: n + 1]).weights
                )
            },
            target=10 if n == 2000 else 2,
        )

    yield one_step(seed)


def values_for(x):
    """Return the lengths, the scale and the noise, in the order of `GP.values`."""
    return np.r_[np.ones(x[0].size), 2.0, 0.01]


def through_numpy(kernel, x, y):
    def call(v=values_for(x)):  # noqa: B008
        gp = GP(v[-2] * kernel().stretch(v[:-2]), noise=v[-1])
        return gp.log_marginal_likelihood(x, y, gradient=True)

    return call


def likelihood(kernel, v, x, y):
    return GP(v[1] * kernel().stretch(v[0]), noise=v[2]).log_marginal_likelihood(x, y)


def through_pytorch(kernel, x, y):
    import torch

    v = [torch.tensor(part, requires_grad=True) for part in np.split(values_for(x), [-2, -1])]
    x, y = torch.tensor(x), torch.tensor(y)

    def call():
        value = likelihood(kernel, v, x, y)
        return value, torch.cat(torch.autograd.grad(value, v))

    return call


def through_jax(kernel, x, y):
    import jax

    jax.config.update("jax_enable_x64", True)
    both = jax.value_and_grad(lambda v, x, y: likelihood(kernel, (v[:-2], v[-2], v[-1]), x, y))
    return partial(jax.jit(both), *map(jax.device_put, (values_for(x), x, y)))


def by_mercer(x, y):
    from mercer.botorch import Model

    return Model(GP(Matern52()).fit(x, y, progress=False))


def by_botorch(x, y):
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from gpytorch.mlls import ExactMarginalLogLikelihood

    model = SingleTaskGP(x, y)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def hartmann(x):
    from botorch.test_functions import Hartmann

    return Hartmann(6, negate=True)(x)[:, None]


def step(fit, x, y):
    """Fit with the defaults, and return the point that maximises log expected improvement."""
    import torch
    from botorch.acquisition import LogExpectedImprovement
    from botorch.optim import optimize_acqf

    bounds = torch.tensor([[0.0] * 6, [1.0] * 6], dtype=x.dtype)
    improvement = LogExpectedImprovement(fit(x, y), y.max())
    return optimize_acqf(improvement, bounds, q=1, num_restarts=10, raw_samples=512)[0]


def design(n, seed):
    import torch

    torch.manual_seed(seed)
    x = torch.quasirandom.SobolEngine(6, scramble=True, seed=seed).draw(n, dtype=torch.float64)
    return x, hartmann(x)


def one_step(seed, designs=5):
    """Return the mean time of a step over some designs, each the best of two."""

    def seconds(fit, seed):
        data, start = design(100, seed), time.perf_counter()
        step(fit, *data)
        return time.perf_counter() - start

    ours, theirs = (
        np.mean([min(seconds(fit, seed + k) for _ in range(2)) for k in range(designs)])
        for fit in (by_mercer, by_botorch)
    )
    name = "a step of Bayesian optimisation, n = 100, d = 6, fit and LogEI"
    return Timing(name, 3, ours, {"BoTorch's own model": theirs}, None)
