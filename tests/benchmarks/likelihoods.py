"""Default fits of classes, of data with outliers, and of several outputs, in raw units."""

from functools import partial

import numpy as np
from scipy.special import expit

from benchmarks.harness import Job, regression_scores
from mercer import Matern52
from mercer.gp import GP, StudentT

SLOW = True


def rows(seed, quick):
    rng = np.random.default_rng(seed)
    yield classes(rng, 200 if quick else 2000)
    yield outliers(rng, 200 if quick else 1000)
    yield outputs(rng, 200 if quick else 1000, 20)


def classes(rng, n):
    from sklearn.metrics import log_loss

    u = rng.normal(size=(n + 2000, 4))
    y = rng.random(len(u)) < expit(2 * np.sin(2 * u[:, 0]) + 1.5 * u[:, 1] * u[:, 2] + u[:, 3])
    x = 50 + u * [1, 30, 0.01, 1000]
    return Job(
        f"classifier fit and prediction, n = {n:,}, d = 4",
        mercer=partial(classify, x[:n], y[:n], x[n:]),
        peers={"scikit-learn": lambda: partial(classify_with_scikit_learn, x[:n], y[:n], x[n:])},
        score=lambda probabilities: {"log loss": log_loss(y[n:], probabilities)},
        target=15,
    )


def classify(x, y, x_test):
    from mercer.sklearn import GPClassifier

    return GPClassifier().fit(x, y).predict_proba(x_test)


def classify_with_scikit_learn(x, y, x_test):
    """Its own usual kernel, which is its fastest, with a length for each standardised column."""
    from sklearn.gaussian_process import GaussianProcessClassifier
    from sklearn.gaussian_process.kernels import RBF
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    classifier = GaussianProcessClassifier(1.0 * RBF(np.ones(x.shape[1])))
    return make_pipeline(StandardScaler(), classifier).fit(x, y).predict_proba(x_test)


def outliers(rng, n):
    x = rng.uniform(-3, 3, size=(n + 1000, 2))
    f = np.sin(2 * x[:, 0]) + np.cos(x[:, 1])
    y = f[:n] + np.where(rng.random(n) < 0.06, 8, 0.1) * rng.normal(size=n)

    def predict(likelihood):
        return GP(Matern52(), likelihood=likelihood).fit(x[:n], y, progress=False).predict(x[n:])[0]

    return Job(
        f"Student-t fit and prediction, 6% outliers, n = {n:,}, d = 2",
        mercer=partial(predict, StudentT()),
        peers={"GPBoost": partial(gpboost, x[:n], y, x[n:])},
        others={"Mercer with Gaussian noise": lambda: partial(predict, None)},
        score=lambda mean: {"RMSE": np.sqrt(np.mean((mean - f[n:]) ** 2))},
    )


def gpboost(x, y, x_test):
    from gpboost import GPModel

    def call():
        model = GPModel(gp_coords=x, cov_function="matern_ard", cov_fct_shape=2.5, likelihood="t")
        model.fit(y=y, X=np.ones((len(x), 1)))
        ones = np.ones((len(x_test), 1))
        return model.predict(
            gp_coords_pred=x_test, X_pred=ones, predict_var=True, predict_response=False
        )["mu"]

    return call


def outputs(rng, n, count):
    x, units = rng.uniform(-3, 3, size=(n + 1000, 2)), 10 ** rng.uniform(-2, 2, count)
    phases = rng.uniform(0, 6, size=(2, count))
    f = np.sin(2 * x[:, :1] + phases[0]) + np.cos(x[:, 1:] + phases[1])
    y = f + 0.1 * rng.normal(size=f.shape)

    def fit(y):
        return GP(Matern52()).fit(x[:n], y, progress=False).predict(x[n:], noise=True)

    def score(found):
        mean, variance = (values.reshape(1000, -1) for values in found)
        own = units[: mean.shape[1]]
        return regression_scores(y[n:, : len(own)].ravel(), (mean / own, variance / own**2))

    raw = units * y[:n]
    return Job(
        f"fit and prediction of {count} outputs, n = {n:,}, d = 2",
        mercer=partial(fit, raw),
        peers={"scikit-learn": lambda: partial(regress_with_scikit_learn, x[:n], raw, x[n:])},
        others={"Mercer on the first output alone": lambda: partial(fit, raw[:, 0])},
        score=score,
    )


def regress_with_scikit_learn(x, y, x_test):
    from benchmarks.fits import scikit_learn

    return scikit_learn(x, y, x_test)()
