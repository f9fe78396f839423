"""Gaussian-process likelihoods, fits and predictions, from Python and from Go."""

import json
import subprocess
import tempfile
import warnings
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg import lapack

import mercer
from benchmarks.harness import Row, multiplying
from gp import mauna_loa
from mercer import EQ
from mercer.gp import GP

SCALE, NOISE = 2.0, 0.1


def rows(seed, quick):
    rng = np.random.default_rng(seed)

    def problem(n, d):
        x = rng.normal(size=(n, d))
        return x, np.sin(x.sum(axis=1)) + 0.3 * rng.normal(size=n), rng.uniform(1, 2, d)

    for n, d, target in [(100, 2, 2), (500, 4, 2), (2000, 8, 5)][: 1 if quick else None]:
        x, y, lengths = problem(n, d)
        yield from likelihood(x, y, lengths, target)
        yield prediction(x, y, lengths, rng.normal(size=(n, d)))
    if not quick:
        yield from fit()
        yield inducing(*problem(50_000, 6), 256)


@contextmanager
def from_go(post, job):
    """Yield a call that has a Go program do a job. Its time includes a line through a pipe."""
    with tempfile.TemporaryDirectory() as directory:
        program, path = Path(directory, "gpdriver"), Path(directory, "model")
        source = Path(__file__).with_name("gpdriver")
        subprocess.run(["go", "build", "-o", program, "."], cwd=source, check=True)
        mercer.save(post, path)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([program, path], **pipes) as go:

            def call():
                print(job, file=go.stdin, flush=True)
                return json.loads(go.stdout.readline())

            yield call


def model(lengths):
    return GP(SCALE * EQ().stretch(lengths), noise=NOISE)


def scikit_learn(x, y, lengths):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, WhiteKernel

    kernel = RBF(lengths) * SCALE + WhiteKernel(NOISE)
    return GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(x, y)


def gpytorch_gradient(x, y, lengths, z=None):
    """Return a call for the likelihood and its gradient by logarithms, in Mercer's order."""
    import gpytorch
    import torch

    def positive():
        return gpytorch.constraints.Positive(torch.exp, torch.log)

    class Model(gpytorch.models.ExactGP):
        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    noise = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=positive())
    peer = Model(torch.tensor(x), torch.tensor(y), noise)
    radial = gpytorch.kernels.RBFKernel(len(lengths), lengthscale_constraint=positive())
    peer.kernel = scaled = gpytorch.kernels.ScaleKernel(radial, outputscale_constraint=positive())
    if z is not None:
        peer.kernel = gpytorch.kernels.InducingPointKernel(scaled, torch.tensor(z), noise)
        peer.kernel.inducing_points.requires_grad_(False)
    peer.double()
    radial.lengthscale, scaled.outputscale, noise.noise = torch.tensor(lengths), SCALE, NOISE
    params = [radial.raw_lengthscale, scaled.raw_outputscale, noise.raw_noise]
    per_point = gpytorch.mlls.ExactMarginalLogLikelihood(noise, peer)

    def call():
        # Otherwise it only estimates the likelihood.
        with gpytorch.settings.max_cholesky_size(len(x)):
            value = len(x) * per_point(peer(*peer.train_inputs), peer.train_targets)
            return value, torch.cat([g.ravel() for g in torch.autograd.grad(value, params)])

    return call


def tinygp_model(logs, x):
    """Return the same GP in tinygp, from the logarithms of Mercer's values."""
    import jax.numpy as jnp
    from tinygp import GaussianProcess, kernels, transforms

    values = jnp.exp(logs)
    kernel = values[-2] * transforms.Linear(1 / values[:-2], kernels.ExpSquared())
    return GaussianProcess(kernel, x, diag=values[-1])


def tinygp_gradient(x, y, values):
    import jax

    both = jax.value_and_grad(lambda logs, x, y: tinygp_model(logs, x).log_probability(y))
    return partial(jax.jit(both), *map(jax.device_put, (np.log(values), x, y)))


def tinygp_prediction(x, y, values, x_new):
    """The factor is made beforehand, as it is for the others."""
    import equinox
    import jax

    @equinox.filter_jit
    def predict(gp, y, x_new):
        mean, variance = gp.predict(y, x_new, return_var=True)
        return mean, (variance + NOISE) ** 0.5

    return partial(predict, tinygp_model(np.log(values), x), *map(jax.device_put, (y, x_new)))


def tinygp_mauna_loa(x, y):
    """Fit by SciPy's L-BFGS-B from the same start, with the objective already compiled."""
    import jax
    from scipy.optimize import minimize
    from tinygp import GaussianProcess
    from tinygp.kernels import ExpSineSquared, ExpSquared, RationalQuadratic

    def loss(logs, t, y):
        v = jax.numpy.exp(logs)
        kernel = (
            v[0] * ExpSquared(v[1])
            + v[2] * ExpSquared(v[3]) * ExpSineSquared(1.0, gamma=2 / v[4] ** 2)
            + v[5] * RationalQuadratic(v[6], alpha=v[7])
            + v[8] * ExpSquared(v[9])
        )
        return -GaussianProcess(kernel, t, diag=v[10]).log_probability(y)

    objective, data = jax.jit(jax.value_and_grad(loss)), jax.device_put((x[:, 0], y))
    start = np.log([50**2, 50, 2**2, 100, 1, 0.5**2, 1, 1, 0.1**2, 0.1, 0.1**2])
    return lambda: -minimize(objective, start, data, "L-BFGS-B", jac=True).fun


def by_logarithms(gp, x, y, **options):
    """Return a call for the likelihood, with its gradient as the peers give it."""
    values = gp.values

    def call():
        value, gradient = gp.log_marginal_likelihood(x, y, gradient=True, **options)
        return value, gradient * values

    return call


def likelihood(x, y, lengths, target):
    gp = model(lengths)

    def with_scikit_learn():
        peer = scikit_learn(x, y, lengths)
        return partial(peer.log_marginal_likelihood, peer.kernel_.theta, True, False)

    covariance = np.asfortranarray(np.asarray(gp.kernel(x)) + NOISE * np.eye(len(x)))
    work = covariance.copy("F")

    def by_lapack():
        np.copyto(work, covariance)
        lapack.dpotri(lapack.dpotrf(work, clean=False, overwrite_a=True)[0], overwrite_c=True)

    name = f"GP log-likelihood and gradient, n = {len(x):,}, d = {len(lengths)}"
    peers = {
        "scikit-learn": with_scikit_learn,
        "GPyTorch": partial(gpytorch_gradient, x, y, lengths),
        "tinygp": partial(tinygp_gradient, x, y, gp.values),
    }
    # A factor and an inverse take n³/2 multiplications.
    floor = [by_lapack, multiplying(len(x) ** 3 / 2)]
    yield (row := Row(name, by_logarithms(gp, x, y), peers, floor, target))

    with from_go(gp.condition(x, y), "gradient") as go:
        values = gp.values

        def call():
            value, *gradient = go()
            return value, gradient * values

        yield replace(row, name=f"{name}, from Go", mercer=call)


def inducing(x, y, lengths, m):
    return Row(
        f"GP bound and gradient, {m} inducing points, n = {len(x):,}, d = {len(lengths)}",
        mercer=by_logarithms(model(lengths), x, y, inducing=x[:m]),
        peers={"GPyTorch": partial(gpytorch_gradient, x, y, lengths, x[:m])},
        tolerance=1e-5,
    )


def prediction(x, y, lengths, x_new):
    post = model(lengths).condition(x, y)

    def call():
        mean, variance = post.predict(x_new, noise=True)
        return mean, np.sqrt(variance)

    covariance = np.asarray(post.prior.kernel(x)) + NOISE * np.eye(len(x))
    root = np.asfortranarray(np.linalg.cholesky(covariance))
    cross = np.asfortranarray(post.prior.kernel(x, x_new))
    return Row(
        f"GP mean and variance at {len(x_new):,} points, n = {len(x):,}, d = {len(lengths)}",
        mercer=call,
        peers={
            "scikit-learn": lambda: partial(scikit_learn(x, y, lengths).predict, x_new, True),
            "tinygp": partial(tinygp_prediction, x, y, post.prior.values, x_new),
        },
        floor=[
            partial(lapack.dtrtrs, root, cross, lower=True),
            multiplying(len(x) ** 2 * len(x_new) / 2),
        ],
    )


def fit():
    x, y = mauna_loa.monthly_means()

    def with_scikit_learn():
        with warnings.catch_warnings(action="ignore"):
            return mauna_loa.scikit_learn_model().fit(x, y).log_marginal_likelihood_value_

    row = Row(
        "Mauna Loa fit, 521 points, 11 parameters",
        mercer=lambda: mauna_loa.model().fit(x, y).log_marginal_likelihood,
        peers={
            "scikit-learn": lambda: with_scikit_learn,
            "tinygp": partial(tinygp_mauna_loa, x, y),
        },
        target=8,
        tolerance=1e-4,
    )
    yield row
    with from_go(mauna_loa.model().condition(x, y), "fit") as go:
        yield replace(row, name=f"{row.name}, from Go", mercer=go)
