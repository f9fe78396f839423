"""Inputs on which the plain formulas go wrong, against mpmath or an equivalent model."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mercer
from mercer import EQ, Delta, Linear, Matern52
from mercer.gp import GP

X = np.r_[np.linspace(0, 6, 118), 3.0, 3.0]
METHODS = {
    "exact": {},
    "cg": {"method": "cg", "tolerance": 1e-10},
    "inducing": {"inducing": np.linspace(0, 6, 25)},
}
CHANGES = {
    "none": lambda k: k,
    "stretch": lambda k: k.stretch(2),
    "periodic": lambda k: k.periodic(3),
    "transform": lambda k: k.transform(np.tanh),
    "shift": lambda k: k.stretch(2).shift([1.0]),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("method", METHODS)
def test_delta_is_noise(method, change):
    at, change = np.array([0, 0.33, 3]), CHANGES[change]
    with_delta, with_noise = (
        gp.condition(X, np.sin(X), **METHODS[method])
        for gp in (GP(change(EQ() + 0.09 * Delta()), noise=0.01), GP(change(EQ()), noise=0.1))
    )
    assert with_delta.log_marginal_likelihood == pytest.approx(with_noise.log_marginal_likelihood)
    assert_allclose(with_delta.predict(at), with_noise.predict(at, noise=0.09), atol=1e-8)
    assert_allclose(with_delta.mean.diff(0)(at), with_noise.mean.diff(0)(at), atol=1e-6)


def test_delta_under_select_matches_categories():
    x, y = np.array([[0.0, 0], [1, 0], [2, 1]]), np.array([1.0, 3, 7])
    post = GP(Delta().select([1]).stretch(2), noise=1.0).condition(x, y)
    assert_allclose(post.predict([[9, 0], [9, 2]]), [[4 / 3, 0], [1 / 3, 1]], atol=1e-14)


def test_inducing_points_report_their_jitter():
    x = np.linspace(0, 6, 120)
    few, many = (
        GP(EQ(), noise=0.1).condition(x, np.sin(x), inducing=np.linspace(0, 6, m)) for m in (5, 25)
    )
    assert (few.jitter, many.jitter) == (0, pytest.approx(1e-12))
    assert many.log_marginal_likelihood == pytest.approx(10.356, abs=1e-3)


@pytest.mark.parametrize(("kernel", "noise"), [(EQ(), 1e-6), (1e6 * Matern52().stretch(30), 1e-4)])
def test_the_tolerance_bounds_variances_too(kernel, noise):
    points = np.random.default_rng(0).uniform(0, 10, (1510, 2))
    x, at, gp = points[:1500], points[1500:], GP(kernel, noise=noise)
    want = gp.condition(x, np.sin(x[:, 0])).predict(at)[1]
    post = gp.condition(x, np.sin(x[:, 0]), method="cg")
    # The exact method's own rounding errors are a few times 1e-16 of the prior variance.
    close = {"rtol": 1e-5, "atol": 3e-14 * kernel.elwise(at).max()}
    assert_allclose(post.predict(at)[1], want, **close)
    assert_allclose(post.kernel.elwise(at)[:, 0], want, **close)


@mpmath.workdps(80)
def exactly(k, noise, x, y, at):
    """Return the log likelihood, the mean and covariance at `at`, and the diagonal of K⁻¹."""
    x, at = ([*map(mpmath.mpf, points)] for points in (x, at))
    gram = lambda a, b: mpmath.matrix([[k(s, t) for t in b] for s in a])  # noqa: E731
    covariance, y = gram(x, x) + noise * mpmath.eye(len(x)), mpmath.matrix(y)
    inverse, cross = covariance**-1, gram(at, x)
    value = -((y.T * inverse * y)[0] + mpmath.log(mpmath.det(2 * mpmath.pi * covariance))) / 2
    parts = cross * inverse * y, gram(at, at) - cross * inverse * cross.T, inverse
    mean, covariance, inverse = (np.array(part.tolist(), float) for part in parts)
    return float(value), mean[:, 0], covariance, np.diag(inverse)


def line_and_wave(s, t):
    return s * t + mpmath.exp(-((s - t) ** 2) / 18)


DAYS = 1.7e9 + 86_400 * np.arange(24.0)
TRENDS = {
    "a line and a wave": (Linear() + EQ().stretch(3), line_and_wave, 2.46e6 + np.arange(24.0)),
    "under a scale and a stretch": (
        2 * (Linear() + EQ()).stretch(3),
        lambda s, t: 2 * line_and_wave(s, t) - 2 * s * t * 8 / 9,
        2.46e6 + np.arange(24.0),
    ),
    "a huge constant": (1e14 + EQ(), lambda s, t: 1e14 + mpmath.exp(-((s - t) ** 2) / 2), X[:9]),
    "a line on few points": (Linear() + 1, lambda s, t: s * t + 1, DAYS[:12]),
    "a line on more points": (Linear() + 1, lambda s, t: s * t + 1, DAYS),
}


@pytest.mark.parametrize("name", TRENDS)
def test_a_large_term_of_low_rank_does_not_swamp_the_rest(name, tmp_path):
    kernel, formula, x = TRENDS[name]
    y, at = np.sin(np.arange(len(x)) / 3), x[[3, 7, 8]] + 0.3
    value, mean, covariance, precisions = exactly(formula, 0.01, x, y, at)
    gp = GP(kernel, noise=0.01)
    mercer.save(gp.condition(x, y), tmp_path / "model")
    post = mercer.load(tmp_path / "model")
    k, m = pickle.loads(pickle.dumps((post.kernel, post.mean)))

    assert post.log_marginal_likelihood == pytest.approx(value, rel=1e-8)
    for found in post.predict(at)[0], post.predict_mean(at), m(at)[:, 0]:
        assert_allclose(found, mean, rtol=1e-7)
    for found in post.predict(at)[1], k.elwise(at)[:, 0], k.elwise(at, at.copy())[:, 0]:
        assert_allclose(found, np.diag(covariance), rtol=1e-7)
    for found in post.predict(at, full_cov=True)[1], k(at), k(at, at.copy()):
        assert_allclose(np.asarray(found), covariance, rtol=1e-6)
    assert_allclose(post.loo()[1], 1 / precisions, rtol=1e-7)
    assert_allclose(post.sample(at, 4000, seed=0).var(axis=1), np.diag(covariance), rtol=0.1)

    gradient = gp.log_marginal_likelihood(x, y, gradient=True)[1]
    for step, slope in zip(1e-4 * np.diag(gp.values), gradient * gp.values, strict=True):
        up, down = (
            gp.with_values(gp.values + s).log_marginal_likelihood(x, y) for s in (step, -step)
        )
        assert slope == pytest.approx((up - down) / 2e-4, rel=1e-4, abs=1e-5)


def test_a_kernel_of_low_rank_samples_and_leaves_out_in_linear_memory():
    x = np.random.default_rng(0).normal(size=(200_000, 2))
    gp = GP(Linear() + 1, noise=0.01)
    post = gp.condition(x, x @ [1, 2] + 3)
    assert_allclose(post.sample(x, 2, seed=0).T, [x @ [1, 2] + 3] * 2, atol=0.01)
    assert_allclose(post.loo(), [x @ [1, 2] + 3, np.full(len(x), 0.01)], atol=1e-4)
    # A draw from the prior is a plane.
    assert np.linalg.lstsq(np.c_[x, np.ones(len(x))], gp.sample(x, seed=0))[1] < 1e-15


@pytest.mark.parametrize("method", METHODS)
def test_components_add_up(method):
    kernel, at = EQ() + 0.5 * Linear() + 0.1 * Delta(), np.array([0.5, 3.0, 7.0])
    post = GP(kernel, mean=2.0, noise=0.01).condition(X, np.sin(X), **METHODS[method])
    wave, line, white = (post.predict(at, component=i) for i in range(3))
    assert_allclose(2 + wave[0] + line[0], post.predict_mean(at), atol=1e-6)
    assert_allclose(line[0] / at, post.predict_mean([1.0], component=1)[0], rtol=1e-6)
    assert_allclose(white, [np.zeros(3), np.full(3, 0.1)])
    with pytest.raises(ValueError, match="component must be from 0 to 2"):
        post.predict(at, component=3)
    with pytest.raises(TypeError, match="component must be an integer"):
        post.predict(at, component="line")


def test_prior_samples_keep_the_wave_on_a_line_far_from_the_origin():
    x = 2.46e6 + np.arange(3.0)
    bends = np.diff(GP(Linear() + EQ()).sample(x, 4000, seed=0), 2, axis=0)
    assert bends.var() == pytest.approx(6 - 8 * np.exp(-0.5) + 2 * np.exp(-2), rel=0.1)


@pytest.mark.parametrize("n", [12, 24])
def test_an_exact_observation_on_a_line_far_from_the_origin(n):
    x, y, noise = DAYS[:n], np.sin(np.arange(n)), np.r_[0, np.full(n - 1, 0.1)]
    covariance = lambda s, t: s * t + 1 + 0.1 * (s == t != x[0])  # noqa: E731
    _, mean, joint, _ = exactly(covariance, 0, x, y, x[10:11] + 1)
    found = GP(Linear() + 1, noise=noise).condition(x, y).predict(x[10:11] + 1)
    assert_allclose(np.ravel(found), [mean[0], joint[0, 0] - 0.1], rtol=1e-5)


def test_functions_that_predict_have_derivatives_and_know_their_columns():
    y = 3e-7 * (DAYS - DAYS[0]) + np.sin(np.arange(24))
    post = GP(1e6 * Linear() + 1e24, noise=0.1).condition(pd.DataFrame({"time": DAYS}), y)
    assert_allclose(post.mean.diff(0)(DAYS[:2]), np.polyfit(DAYS - DAYS[0], y, 1)[0], rtol=1e-3)
    assert_allclose(post.kernel.diff(0).elwise(DAYS[:2]), 0.1 / (24 * DAYS.var()), rtol=1e-3)
    for function in post.mean, post.kernel:
        with pytest.raises(ValueError, match="must have the columns"):
            function(pd.DataFrame({"depth": DAYS}))
