"""Exact time series beside celerite2 and tinygp."""

from functools import cache, partial

import numpy as np

from benchmarks.harness import Job, Row, regression_scores
from mercer import SHO, Cosine, Matern32, Matern52
from mercer.gp import GP

NOISE = 0.09
# Each has its values in the order of `GP.values`, less the noise, and Mercer's kernel of them.
KERNELS = {
    "Matérn 3/2": ([1.3, 2.0], lambda v: v[1] * Matern32().stretch(v[0])),
    "Matérn 5/2": ([1.3, 2.0], lambda v: v[1] * Matern52().stretch(v[0])),
    "SHO": ([2.5, 3.0, 2.0], lambda v: v[2] * SHO(v[0], v[1])),
    "Matérn 5/2 + Matérn 3/2 × cosine": (
        [1.3, 2.0, 8.0, 3.1, 0.5],
        lambda v: (
            v[1] * Matern52().stretch(v[0]) + v[4] * (Matern32().stretch(v[2]) * Cosine(v[3]))
        ),
    ),
}


def rows(seed, quick):
    large = 100_000 if quick else 1_000_000
    for n in 10_000, large:
        yield likelihood("Matérn 3/2", n, seed, gradient=True, target=4)
        yield likelihood("Matérn 3/2", n, seed, gradient=False, target=3)
    yield likelihood("SHO", large, seed, gradient=True, target=2)
    for name in "Matérn 5/2", "Matérn 5/2 + Matérn 3/2 × cosine":
        yield likelihood(name, large, seed, gradient=True, target=10)

    yield default_fit(large, seed, {"celerite2 and SciPy": fit_by_celerite})


def observations(n, seed):
    """Return ten irregular times to the unit, and noisy waves at them."""
    rng = np.random.default_rng(seed)
    t = np.cumsum(rng.exponential(0.1, n))
    return t, np.sin(t) + 0.5 * np.cos(2.1 * t) + np.sqrt(NOISE) * rng.normal(size=n)


def likelihood(name, n, seed, gradient, target):
    t, y = observations(n, seed)
    values, kernel = KERNELS[name]
    gp = GP(kernel(values), noise=NOISE)
    assert gp.values.tolist() == [*values, NOISE]
    exact = cache(partial(under_jit, by_tinygp, name, t, y, gp.values, gradient))
    peers = {"tinygp": exact}
    if name in ("Matérn 3/2", "SHO"):
        peers["celerite2 under jax.jit"] = partial(
            under_jit, by_celerite, name, t, y, gp.values, gradient
        )
        if not gradient:
            peers["celerite2"] = partial(plain_celerite, name, t, y, gp.values)

    reference = cache(lambda: np.hstack(exact()()))

    def score(results):
        want = reference()
        return {"relative difference from tinygp": np.abs(np.hstack(results) / want - 1).max()}

    return Row(
        f"{name} series, {'likelihood and gradient' if gradient else 'likelihood'}, n = {n:,}",
        mercer=partial(gp.log_marginal_likelihood, t, y, gradient=gradient),
        peers=peers,
        target=target,
        tolerance=1e-4,
        score=score,
    )


def under_jit(log_likelihood, name, t, y, values, gradient):
    import jax

    jax.config.update("jax_enable_x64", True)
    function = partial(log_likelihood, name)
    compiled = jax.jit(jax.value_and_grad(function) if gradient else lambda *a: [function(*a)])
    return partial(compiled, *map(jax.device_put, (values, t, y)))


def by_tinygp(name, v, t, y):
    from tinygp import GaussianProcess
    from tinygp.kernels import quasisep

    if name == "SHO":
        kernel = quasisep.SHO(v[0], v[1], v[2] ** 0.5)
    else:
        matern = quasisep.Matern32 if name == "Matérn 3/2" else quasisep.Matern52
        kernel = matern(v[0], v[1] ** 0.5)
    if "cosine" in name:
        kernel += quasisep.Matern32(v[2], v[4] ** 0.5) * quasisep.Cosine(v[3])
    return GaussianProcess(kernel, t, diag=v[-1], assume_sorted=True).log_probability(y)


def celerite_term(terms, name, v):
    if name == "SHO":
        return getattr(terms, "UnderdampedSHOTerm", terms.SHOTerm)(
            w0=v[0], Q=v[1], sigma=v[2] ** 0.5
        )
    # This approximates the kernel. A small eps costs no time, and is nearer than the default.
    return terms.Matern32Term(sigma=v[1] ** 0.5, rho=v[0], eps=1e-4)


def by_celerite(name, v, t, y):
    from celerite2.jax import GaussianProcess, terms

    gp = GaussianProcess(celerite_term(terms, name, v))
    gp.compute(t, diag=v[-1], check_sorted=False)
    return gp.log_likelihood(y)


def plain_celerite(name, t, y, v):
    from celerite2 import GaussianProcess, terms

    gp, noise = GaussianProcess(celerite_term(terms, name, v)), np.full(len(t), v[-1])

    def call():
        gp.compute(t, diag=noise, check_sorted=False)
        return gp.log_likelihood(y)

    return call


def default_fit(n, seed, peers):
    """Fit to Unix times about a minute apart, and predict a thousand that were held out."""
    rng = np.random.default_rng(seed)
    t = 1.7e9 + np.cumsum(rng.exponential(60, n + 1000))
    y = 280 + GP(25 * Matern32().stretch(3600), noise=0).sample(t, seed=seed)[:, 0]
    y += 0.5 * rng.normal(size=len(t))
    held = np.isin(np.arange(len(t)), rng.choice(len(t), 1000, replace=False))
    data = t[~held], y[~held], t[held]
    return Job(
        f"Matérn 3/2 series, default fit and prediction, n = {n:,}",
        mercer=partial(fit_by_mercer, *data),
        peers={name: partial(peer, *data) for name, peer in peers.items()},
        score=partial(regression_scores, y[held]),
    )


def fit_by_mercer(t, y, t_new):
    return GP(Matern32()).fit(t, y, progress=False).predict(t_new, noise=True)


def fit_by_celerite(t, y, t_new):
    """Standardise, and search from a length of a hundred gaps.

    celerite2's variances take n·m memory, so they come from the data near each new time.
    """
    import jax
    from celerite2 import GaussianProcess, terms
    from scipy.optimize import minimize

    jax.config.update("jax_enable_x64", True)
    objective = jax.jit(
        jax.value_and_grad(
            lambda logs, t, y: -by_celerite("Matérn 3/2", jax.numpy.exp(logs), t, y) / len(t)
        )
    )

    def call():
        unit, centre, spread = 100 * np.diff(t).mean(), y.mean(), y.std()
        times, new, values = (t - t[0]) / unit, (t_new - t[0]) / unit, (y - centre) / spread
        start = np.log([1, 1, 0.1])
        v = np.exp(minimize(objective, start, (times, values), "L-BFGS-B", jac=True).x)
        gp, found = GaussianProcess(celerite_term(terms, "Matérn 3/2", v)), []
        for time, place in zip(new, np.searchsorted(times, new), strict=True):
            near = slice(max(place - 300, 0), place + 300)
            gp.compute(times[near], diag=v[-1])
            found.append(gp.predict(values[near], [time], return_var=True))
        mean, variance = np.transpose(found)[0]
        return centre + spread * mean, spread**2 * (variance + v[-1])

    return call
