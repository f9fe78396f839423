"""Updates, gradients of predictions, batches, and drawn functions."""

import pickle

import numpy as np
import pytest
import torch

import mercer
from mercer import EQ, RQ, SHO, Cosine, Delta, Linear, Matern12, Matern32, Matern52
from mercer.gp import GP, JitterWarning

rng = np.random.default_rng(0)
X = rng.uniform(-2, 2, (330, 2))
Y = np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=330)
NEW = rng.uniform(-3, 3, (12, 2))

METHODS = {
    "dense": (Matern52() + 0.1 * Delta(), {}),
    "trend": (EQ() + 1e6 * Linear(), {}),
    "low-rank": (Linear() + 1, {}),
    "cg": (Matern52(), {"method": "cg", "tolerance": 1e-11}),
    "inducing": (Matern52(), {"inducing": X[:20]}),
    "vecchia": (Matern52(), {"neighbors": 7}),
}


@pytest.mark.parametrize("per_point", [False, True])
@pytest.mark.parametrize("name", METHODS)
def test_updates_equal_conditioning_on_all_the_data(name, per_point, tmp_path):
    (kernel, options), noise = METHODS[name], np.linspace(0.01, 0.1, 330)

    def afresh(n):
        return GP(kernel, 0.5, noise[:n] if per_point else 0.05).condition(X[:n], Y[:n], **options)

    first = post = afresh(300)
    before = first.predict(NEW)
    for rows in slice(300, 301), slice(301, 305), slice(305, 330):
        post = post.update(X[rows], Y[rows], noise=noise[rows] if per_point else None)
        want = afresh(rows.stop)
        mercer.save(post, tmp_path / "post")
        for each in post, mercer.load(tmp_path / "post"), pickle.loads(pickle.dumps(post)):
            np.testing.assert_allclose(each.predict(NEW), want.predict(NEW), 1e-7, 1e-9)
        if name != "cg":
            assert post.log_marginal_likelihood == pytest.approx(
                want.log_marginal_likelihood, 1e-10
            )
    np.testing.assert_array_equal(first.predict(NEW), before)


def test_an_updated_posterior_shares_the_factor_and_does_all_that_another_does():
    gp = GP(Matern52(), noise=0.05)
    old, want = gp.condition(X[:320], Y[:320]), gp.condition(X, Y)
    post = old.update(X[320:], Y[320:])
    assert np.shares_memory(post._arrays["factor"], old._arrays["factor"])
    np.testing.assert_allclose(post.loo(), want.loo(), 1e-9)
    np.testing.assert_allclose(post.kernel(NEW).mat, want.kernel(NEW).mat, atol=1e-12)
    np.testing.assert_allclose(post.predict_gradient(NEW), want.predict_gradient(NEW), atol=1e-10)


def test_repeating_a_point_without_noise_takes_jitter():
    post = GP(EQ()).condition([0, 1], [1, 2])
    with pytest.warns(JitterWarning):
        post = post.update([1], [2])
    assert post.update([3], [5]).predict_mean([1, 3]) == pytest.approx([2, 5])


def test_bad_updates():
    post = GP(EQ(), noise=0.1).condition(X[:5], Y[:5])
    for args, options, message in [
        ((X[5], Y[5:6]), {}, "x must have 2 columns"),
        ((X[5:7], Y[5:6]), {}, "y must have one value for each row"),
        ((X[5:6], [np.nan]), {}, "y must be finite"),
        ((X[5:6], Y[5:6]), {"noise": 0.2}, "noise must be left out"),
    ]:
        with pytest.raises(ValueError, match=message):
            post.update(*args, **options)
    with pytest.raises(ValueError, match="noise must give a variance for each new point"):
        GP(EQ(), noise=np.ones(5)).condition(X[:5], Y[:5]).update(X[5:6], Y[5:6])


@pytest.mark.parametrize("name", METHODS)
def test_gradients_and_batches(name):
    kernel, options = METHODS[name]
    post = GP(kernel, lambda x: x[:, :1] ** 2, 0.05).condition(X[:40], Y[:40], **options)
    slopes = [np.subtract(post.predict(NEW + h), post.predict(NEW - h)) for h in 1e-5 * np.eye(2)]
    want = np.stack(slopes, -1) / 2e-5
    np.testing.assert_allclose(post.predict_gradient(NEW), want, 1e-5, 1e-6)

    batches = X[40:190].reshape(2, 25, 3, 2)
    mean, covariance = post.predict(batches, full_cov=True, noise=[0.1, 0.2, 0.3])
    assert mean.shape == post.predict_mean(batches).shape == post.predict(batches)[1].shape
    for index in (0, 0), (0, 21), (1, 24):
        one = post.predict(batches[index], full_cov=True, noise=[0.1, 0.2, 0.3])
        np.testing.assert_allclose(mean[index], one[0], 1e-9)
        np.testing.assert_allclose(covariance[index], one[1], 1e-7, 1e-10)


SPECTRA = [
    EQ().stretch([0.5, 2.0]),
    3 * Matern12(),
    Matern32().shift([1.0, 2.0]) / 2,
    Matern52().stretch(2) * Cosine([3.0, 5.0]) + 0.5,
    mercer.Matern(0.8),
    RQ(0.6),
    SHO(2.0, 3.0).select([0]) + SHO(1.0, 0.2).select([1]),
    mercer.SpectralMixture([1.0, 0.2], [[0.1, 0.3], [0.5, 0.0]], [0.1, 0.2]),
    EQ().periodic(2.5) + Linear() * EQ().stretch(5),
    Matern52().stretch(0.02).spherical(1.0),
]


def assert_moments(post, points):
    """Errors are in standard deviations, so the small variances near the data count too."""
    draws = post.sample_functions(3000, seed=0)(points)
    mean, covariance = post.predict(points, full_cov=True)
    deviation = np.sqrt(np.diag(covariance))
    assert abs((draws.mean(1) - mean) / deviation).max() < 0.08
    assert abs((np.cov(draws) - covariance) / np.outer(deviation, deviation)).max() < 0.2


@pytest.mark.parametrize("kernel", SPECTRA, ids=str)
def test_drawn_functions_have_the_posteriors_moments_near_and_far(kernel):
    post = GP(kernel, 1.0, 1e-3).condition(X[:40], Y[:40])
    assert_moments(post, np.vstack([X[:2], NEW[:4], 50 + NEW[:4] / 3]))


@pytest.mark.parametrize("options", [{}, {"inducing": 30}, {"method": "dense"}], ids=str)
def test_draws_keep_the_small_variance_between_dense_data(options):
    t = 1.7e9 + 60 * np.arange(300.0)
    post = GP(Matern52().stretch(6000), noise=1e-8).condition(t, np.sin(t / 5000), **options)
    assert_moments(post, np.array([t[100] + 30, t[200] + 10, t[-1] + 500, t[-1] + 1e6]))


def test_functions_are_drawn_from_a_long_series():
    t = np.arange(25_000.0)
    post = GP(Matern32().stretch(5), noise=0.01).condition(t, np.sin(t / 7))
    points = np.linspace(0, 26_000, 1000)
    mean, variance = post.predict(points)
    errors = (post.sample_functions(4, seed=0)(points).T - mean) / np.sqrt(variance)
    assert abs(errors.mean()) < 0.1 and errors.std() == pytest.approx(1, 0.1)


def test_drawn_functions_are_fixed_and_differentiable():
    post = GP(Matern52() + Linear(), 0.5, 0.05).condition(X[:40], Y[:40])
    f = post.sample_functions(3, seed=1)
    for same in f, post.sample_functions(3, seed=1), pickle.loads(pickle.dumps(f)):
        np.testing.assert_allclose(same(NEW[5:7]), f(NEW)[5:7], atol=1e-12)
    step = np.array([0, 1e-6])
    want = (f(NEW + step) - f(NEW - step)) / 2e-6
    np.testing.assert_allclose(f.diff(1)(NEW), want, atol=1e-6)
    x = torch.tensor(NEW.reshape(4, 3, 2), requires_grad=True)
    f(x)[..., 2].sum().backward()
    np.testing.assert_allclose(x.grad[..., 1].ravel(), want[:, 2], atol=1e-6)


def test_what_cannot_be_drawn_or_differentiated_says_why():
    def draw(kernel, **options):
        return GP(kernel, noise=0.1).condition(X[:20], Y[:20], **options).sample_functions()

    with pytest.raises(ValueError, match=r"spectral density, and LogKernel\(\) states none"):
        draw(EQ() + mercer.LogKernel())
    with pytest.raises(ValueError, match="predicts without a formula"):
        draw(EQ(), neighbors=3)
    with pytest.raises(ValueError, match=r"Matern12\(\) cannot be differentiated"):
        draw(Matern12()).diff(0)
    with pytest.raises(ValueError, match="x must have 2 columns"):
        draw(EQ())(np.ones((4, 3)))
