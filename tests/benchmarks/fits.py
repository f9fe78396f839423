"""Default fits and predictions on raw data: scikit-learn's diabetes, and the sets in --data."""

from functools import partial

import numpy as np

from benchmarks.harness import Job, data_sets, regression_scores
from mercer import Matern52
from mercer.gp import GP

SLOW = True
# Larger sets are for the approximate methods.
MOST_ROWS = 5000


def rows(seed, quick):
    from sklearn.datasets import load_diabetes

    x, y = load_diabetes(return_X_y=True, scaled=False)
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [330])
    sets = {"diabetes": [x[train], y[train], x[test], y[test]], **({} if quick else data_sets())}
    for name, (x, y, x_test, y_test) in sets.items():
        if len(x) <= MOST_ROWS:
            x, x_test = x.reshape(len(x), -1), x_test.reshape(len(x_test), -1)
            yield Job(
                f"default fit and prediction, {name}, n = {len(x):,}, d = {x.shape[1]}",
                mercer=partial(with_mercer, x, y, x_test),
                peers={"BoTorch": partial(botorch, x, y, x_test)},
                others={"scikit-learn": partial(scikit_learn, x, y, x_test)},
                score=partial(regression_scores, y_test),
                target=10,
                group="default fit and prediction",
            )


def with_mercer(x, y, x_test):
    return GP(Matern52()).fit(x, y, progress=False).predict(x_test, noise=True)


def botorch(x, y, x_test):
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.models.transforms import Normalize
    from gpytorch.mlls import ExactMarginalLogLikelihood

    def call():
        inputs, outputs = torch.tensor(x), torch.tensor(y)[:, None]
        model = SingleTaskGP(inputs, outputs, input_transform=Normalize(x.shape[1]))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        with torch.no_grad():
            posterior = model.posterior(torch.tensor(x_test), observation_noise=True)
            return posterior.mean.numpy(), posterior.variance.numpy()

    return call


def scikit_learn(x, y, x_test):
    """The same kernel, set up as scikit-learn's guide would have it."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import Matern, WhiteKernel
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    def call():
        kernel = 1.0 * Matern(np.ones(x.shape[1]), nu=2.5) + WhiteKernel(0.1)
        model = make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True))
        mean, deviation = model.fit(x, y).predict(x_test, return_std=True)
        return mean, deviation**2

    return call
