"""A y of several columns."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import mercer
from mercer import EQ, Matern52
from mercer.gp import GP

UNITS, LEVELS = np.array([1e-4, 1.0, 1e6]), np.array([5.0, -300.0, 0.0])


@pytest.fixture
def outputs(data):
    x, _, x_new = data
    waves = np.sin(2 * x[:, :1] + np.arange(3)) + 0.5 * x[:, 1:]
    return x, waves + 0.1 * np.random.default_rng(1).normal(size=waves.shape), x_new


def test_conditioning_treats_each_column_alone(outputs):
    x, y, x_new = outputs
    gp = GP(EQ(), mean=0.3, noise=0.05)
    post, alone = gp.condition(x, y), [gp.condition(x, column) for column in y.T]
    for ask in [
        lambda p: p.predict(x_new),
        lambda p: p.predict(x_new, noise=True),
        lambda p: p.predict(x_new, noise=0.3, full_cov=True)[1],
        lambda p: p.predict_mean(x_new),
        lambda p: p.interval(x_new, 0.5),
        lambda p: p.loo(),
        lambda p: p.weights,
    ]:
        np.testing.assert_allclose(ask(post), np.stack([*map(ask, alone)], -1), atol=1e-10)
    total = sum(each.log_marginal_likelihood for each in alone)
    assert [post.log_marginal_likelihood, gp.log_marginal_likelihood(x, y)] == pytest.approx(
        [total] * 2
    )


@pytest.mark.parametrize("inducing", [None, 40])
def test_a_fit_keeps_each_output_in_its_own_units(outputs, inducing):
    x, y, x_new = outputs
    plain, post = (GP(EQ()).fit(x, each, inducing=inducing) for each in (y, LEVELS + UNITS * y))
    (mean, variance), want = post.predict(x_new, noise=True), plain.predict(x_new, noise=True)
    np.testing.assert_allclose([(mean - LEVELS) / UNITS, variance / UNITS**2], want, 1e-3, 1e-4)
    np.testing.assert_allclose(np.sqrt(post.prior.noise) * post.prior.scales, 0.1 * UNITS, 0.3)
    law = stats.norm(mean, np.sqrt(variance))
    np.testing.assert_allclose(post.log_density(x_new, mean), law.logpdf(mean))


def test_the_offsets_and_scales_are_the_likeliest(outputs):
    x, y, _ = outputs
    prior = GP(Matern52()).fit(x, y).prior
    covariance = np.asarray(prior.kernel(x)) + prior.noise * np.eye(len(x))
    of_ones = np.linalg.solve(covariance, np.ones(len(x)))
    np.testing.assert_allclose(prior.offsets, of_ones @ y / of_ones.sum())
    residuals = (y - prior.offsets) / prior.scales
    squares = np.sum(residuals * np.linalg.solve(covariance, residuals), 0)
    np.testing.assert_allclose(squares, squares[0])


def test_the_fitted_model_saves_samples_and_plots(outputs, tmp_path):
    x, y, x_new = outputs
    y = np.column_stack([LEVELS + UNITS * y, np.full(len(y), 7.0)])
    post = GP(Matern52()).fit(x, y)
    mean, variance = post.predict(x_new)
    np.testing.assert_allclose([mean[:, 3], variance[:, 3]], [[7] * 9, [0] * 9], atol=1e-12)
    mercer.save(post, tmp_path / "post")
    mercer.save(post.prior, tmp_path / "prior")
    again = mercer.load(tmp_path / "prior").condition(x, y)
    for copy in mercer.load(tmp_path / "post"), pickle.loads(pickle.dumps(post)), again:
        np.testing.assert_allclose(copy.predict(x_new), [mean, variance], 1e-10)

    draws = post.sample(x_new, 4000, seed=0)[:, :3]
    scores = (draws - mean[:, :3, None]) / np.sqrt(variance[:, :3, None])
    np.testing.assert_allclose(scores.mean(2), 0, atol=0.08)
    np.testing.assert_allclose(np.cov(scores[0]), np.eye(3), atol=0.08)
    assert post.prior.sample(x_new, 2).shape == (9, 4, 2)

    shown = post.plot(output=1, ax=Figure().subplots()).collections[1].get_offsets()[:, 1]
    np.testing.assert_allclose(np.sort(shown), np.sort(y[:, 1]))
    with pytest.raises(ValueError, match="each of the model's 4 outputs, got 1"):
        post.prior.condition(x, y[:, 0])
    with pytest.raises(ValueError, match="needs y with one column"):
        _ = post.kernel


def test_known_noise_is_not_scaled(outputs):
    x, y, _ = outputs
    prior = GP(Matern52(), noise=mercer.fixed(0.01)).fit(x, y + LEVELS).prior
    assert prior.noise == 0.01 and prior.scales.tolist() == [1, 1, 1]
