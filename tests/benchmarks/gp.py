"""Gaussian-process likelihoods, fits and predictions."""

import warnings
from functools import partial

import numpy as np
from scipy.linalg import lapack

from benchmarks.harness import Row
from gp import mauna_loa
from mercer import EQ
from mercer.gp import GP

SCALE, NOISE = 2.0, 0.1


def rows(seed, quick):
    rng = np.random.default_rng(seed)
    for n, d, target in [(100, 2, 2), (2000, 8, 3)][: 1 if quick else None]:
        x, x_new = rng.normal(size=(2, n, d))
        y = np.sin(x.sum(axis=1)) + 0.3 * rng.normal(size=n)
        lengths = rng.uniform(1, 2, d)
        yield likelihood(x, y, lengths, target)
        yield prediction(x, y, lengths, x_new)
    if not quick:
        yield fit()


def scikit_learn(x, y, lengths):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, WhiteKernel

    kernel = RBF(lengths) * SCALE + WhiteKernel(NOISE)
    return GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(x, y)


def gpytorch_model(x, y, lengths):
    """Return an exact GP whose raw parameters are logarithms, in Mercer's order."""
    import gpytorch
    import torch

    def positive():
        return gpytorch.constraints.Positive(torch.exp, torch.log)

    class Model(gpytorch.models.ExactGP):
        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    noise = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=positive())
    model = Model(torch.tensor(x), torch.tensor(y), noise)
    radial = gpytorch.kernels.RBFKernel(len(lengths), lengthscale_constraint=positive())
    model.kernel = gpytorch.kernels.ScaleKernel(radial, outputscale_constraint=positive())
    model.double()
    radial.lengthscale, model.kernel.outputscale, noise.noise = torch.tensor(lengths), SCALE, NOISE
    return model, [radial.raw_lengthscale, model.kernel.raw_outputscale, noise.raw_noise]


def likelihood(x, y, lengths, target):
    """The gradient is by the logarithms of the parameters, as the peers give it."""
    gp = GP(SCALE * EQ().stretch(lengths), noise=NOISE)
    values = gp.values

    def mercer():
        value, gradient = gp.log_marginal_likelihood(x, y, gradient=True)
        return value, gradient * values

    def with_scikit_learn():
        model = scikit_learn(x, y, lengths)
        return partial(model.log_marginal_likelihood, model.kernel_.theta, True, False)

    def with_gpytorch():
        import gpytorch
        import torch

        model, params = gpytorch_model(x, y, lengths)

        def call():
            # Otherwise it only estimates the likelihood.
            with gpytorch.settings.max_cholesky_size(len(x)):
                value = model.likelihood(model(*model.train_inputs)).log_prob(model.train_targets)
                return value, torch.cat([g.ravel() for g in torch.autograd.grad(value, params)])

        return call

    covariance = np.asfortranarray(np.asarray(gp.kernel(x)) + NOISE * np.eye(len(x)))
    work = covariance.copy("F")

    def floor():
        np.copyto(work, covariance)
        lapack.dpotri(lapack.dpotrf(work, clean=False, overwrite_a=True)[0], overwrite_c=True)

    return Row(
        f"GP log-likelihood and gradient, n = {len(x):,}, d = {len(lengths)}",
        mercer=mercer,
        peers={"scikit-learn": with_scikit_learn, "GPyTorch": with_gpytorch},
        floor=floor,
        target=target,
    )


def prediction(x, y, lengths, x_new):
    post = GP(SCALE * EQ().stretch(lengths), noise=NOISE).condition(x, y)

    def mercer():
        mean, variance = post.predict(x_new, noise=True)
        return mean, np.sqrt(variance)

    return Row(
        f"GP mean and variance at {len(x_new):,} points, n = {len(x):,}, d = {len(lengths)}",
        mercer=mercer,
        peers={"scikit-learn": lambda: partial(scikit_learn(x, y, lengths).predict, x_new, True)},
    )


def fit():
    x, y = mauna_loa.monthly_means()

    def with_scikit_learn():
        with warnings.catch_warnings(action="ignore"):
            return mauna_loa.scikit_learn_model().fit(x, y).log_marginal_likelihood_value_

    return Row(
        "Mauna Loa fit, 521 points, 11 parameters",
        mercer=lambda: mauna_loa.model().fit(x, y).log_marginal_likelihood,
        peers={"scikit-learn": lambda: with_scikit_learn},
        target=5,
        tolerance=1e-4,
    )
