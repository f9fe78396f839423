"""Laplace's approximation beside scikit-learn, quadrature and MCMC."""

import pickle

import mpmath as mp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import integrate, optimize, special, stats
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF

import mercer
from mercer import EQ, Coregion, Linear, Matern52
from mercer.gp import GP, Bernoulli, NoisePerOutput, Poisson, StudentT

# Each likelihood with SciPy's distribution of y given f.
FAMILIES = {
    "Bernoulli": (Bernoulli(), lambda f: stats.bernoulli(special.expit(f))),
    "Poisson": (Poisson(exposure=3.0), lambda f: stats.poisson(3 * np.exp(f))),
    "StudentT": (StudentT(scale=0.3, df=5), lambda f: stats.t(5, f, 0.3)),
}


def log_p(given, y):
    return given.logpdf(y) if hasattr(given.dist, "pdf") else given.logpmf(y)


def sampled(family, n, seed=0):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(-3, 3, n))
    return x, FAMILIES[family][1](1.5 * np.sin(x)).rvs(random_state=rng)


def test_bernoulli_is_scikit_learns_classifier_at_equal_parameters(data):
    x, y, x_new = data
    theirs = GaussianProcessClassifier(3.0 * RBF([0.8, 1.5]), optimizer=None).fit(x, y > 0)
    gp = GP(3.0 * EQ().stretch([0.8, 1.5]), likelihood=Bernoulli())
    value, gradient = gp.log_marginal_likelihood(x, y > 0, gradient=True)
    want, by_logs = theirs.log_marginal_likelihood(theirs.kernel_.theta, eval_gradient=True)
    assert value == pytest.approx(want, rel=1e-9)
    np.testing.assert_allclose(gradient * gp.values, np.roll(by_logs, -1), rtol=1e-6)

    post = gp.condition(x, y > 0)
    np.testing.assert_allclose(post.predict(x_new), theirs.latent_mean_and_variance(x_new), 1e-6)
    # Its probabilities are an approximation by five error functions.
    probability = post.predict(x_new, noise=True)[0]
    np.testing.assert_allclose(probability, theirs.predict_proba(x_new)[:, 1], atol=5e-4)


@pytest.mark.parametrize(
    ("family", "y"),
    [
        ("Bernoulli", [1]),
        ("Bernoulli", [1, 0]),
        ("Poisson", [0]),
        ("Poisson", [12, 5]),
        ("StudentT", [0.4]),
        ("StudentT", [0.4, 30.0]),
    ],
)
def test_one_or_two_points_are_near_quadrature(family, y):
    likelihood, given = FAMILIES[family]
    x, kernel = np.arange(len(y)), 0.8 * EQ()
    grid = np.linspace(-6, 6, 301)
    f = np.stack(np.meshgrid(*[grid] * len(y)), -1).reshape(-1, len(y))
    prior = stats.multivariate_normal(cov=np.asarray(kernel(x)))
    density = np.exp(prior.logpdf(f) + log_p(given(f), y).sum(1))
    mean = np.average(f, 0, density)
    deviation = np.sqrt(np.average((f - mean) ** 2, 0, density))

    post = GP(kernel, likelihood=likelihood).condition(x, y)
    evidence = np.log(density.sum() * (grid[1] - grid[0]) ** len(y))
    assert post.log_marginal_likelihood == pytest.approx(evidence, abs=0.15)
    found, variance = post.predict(x)
    np.testing.assert_allclose(found, f[density.argmax()], atol=0.04)
    assert np.all(abs(found - mean) < 0.25 * deviation)
    # The curvature at the mode knows nothing of Student's tails.
    np.testing.assert_allclose(variance**0.5, deviation, 0.3 if family == "StudentT" else 0.03)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_posterior_is_near_a_long_mcmc_run(family):
    """Preconditioned Crank–Nicolson, in 400 chains of 2,500 steps."""
    (x, y), rng, kernel = sampled(family, 20), np.random.default_rng(1), EQ().stretch(1.5)
    log_likelihood = {
        "Bernoulli": lambda f: y * f - np.logaddexp(0, f),
        "Poisson": lambda f: y * f - 3 * np.exp(f),
        "StudentT": lambda f: -3 * np.log1p(((y - f) / 0.3) ** 2 / 5),
    }[family]
    values, vectors = np.linalg.eigh(np.asarray(kernel(x)))
    root = (vectors * np.sqrt(abs(values)))[:, -10:].T
    step, f, kept = 0.5 if family == "Bernoulli" else 0.12, np.zeros((400, 20)), []
    current = log_likelihood(f).sum(1)
    for k in range(2500):
        proposal = np.sqrt(1 - step**2) * f + step * rng.normal(size=(400, 10)) @ root
        proposed = log_likelihood(proposal).sum(1)
        accept = np.log(rng.random(400)) < proposed - current
        f, current = np.where(accept[:, None], proposal, f), np.where(accept, proposed, current)
        if k >= 1000 and k % 25 == 0:
            kept.append(f)
    draws = np.concatenate(kept)

    mean, variance = GP(kernel, likelihood=FAMILIES[family][0]).condition(x, y).predict(x)
    assert np.all(abs(mean - draws.mean(0)) < 0.25 * draws.std(0))
    np.testing.assert_allclose(variance**0.5, draws.std(0), 0.2 if family == "StudentT" else 0.06)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("amplitude", [1e-4, 1.0, 9.0])
def test_new_observations_are_those_of_quadrature(family, amplitude):
    likelihood, given = FAMILIES[family]
    post = GP(amplitude * EQ(), likelihood=likelihood).condition(*sampled(family, 20))
    x, y = [0.3, 9.0, 9.0], [1, 0, 1 if family == "Bernoulli" else 40]
    mean, variance = post.predict(x)
    z = np.linspace(-14, 14, 20001)[:, None]
    law, weights = given(mean + np.sqrt(variance) * z), stats.norm.pdf(z) * (z[1] - z[0])

    densities = (weights * np.exp(log_p(law, y))).sum(0)
    np.testing.assert_allclose(post.log_density(x, y), np.log(densities), atol=1e-7)
    first = (weights * law.mean()).sum(0)
    second = (weights * (law.var() + (law.mean() - first) ** 2)).sum(0)
    np.testing.assert_allclose(post.predict(x, noise=True), [first, second], 1e-7, 1e-12)

    for end, level in zip(post.interval(x, 0.9, noise=True), [0.05, 0.95], strict=True):
        below = (weights * law.cdf(end)).sum(0)
        if family == "StudentT":
            np.testing.assert_allclose(below, level, atol=1e-7)
        else:
            assert np.all(((weights * law.cdf(end - 1)).sum(0) < level) & (level <= below))
            assert np.all(end >= 0) and np.array_equal(end, end.round())


def test_a_density_far_in_both_tails():
    post = GP(0.01 * EQ(), likelihood=Poisson()).condition([0], [1])

    def log_joint(f):
        return stats.poisson.logpmf(100_000, np.exp(f)) + stats.norm.logpdf(f, 0, 0.1)

    mode = optimize.minimize_scalar(lambda f: -log_joint(f), bounds=(0, 12)).x
    mass = integrate.quad(lambda f: np.exp(log_joint(f) - log_joint(mode)), mode - 0.1, mode + 0.1)
    want = log_joint(mode) + np.log(mass[0])
    assert post.log_density([99], [100_000])[0] == pytest.approx(want, abs=1e-6)


def test_an_extreme_interval_is_students_own():
    post = GP(EQ(), likelihood=StudentT()).condition([0], [1])
    want = stats.t(4).interval(1 - 1e-12)
    np.testing.assert_allclose(np.ravel(post.interval([99], 1 - 1e-12, noise=True)), want, 1e-3)


def test_gaussian_intervals_and_densities(data):
    x, y, x_new = data
    post = GP(EQ(), noise=0.1).condition(x, y)
    for noise in False, True, np.linspace(1, 2, len(x_new)):
        mean, variance = post.predict(x_new, noise=noise)
        law = stats.norm(mean, np.sqrt(variance))
        np.testing.assert_allclose(post.interval(x_new, 0.8, noise=noise), law.interval(0.8))
        np.testing.assert_allclose(post.log_density(x_new, y[:9], noise=noise), law.logpdf(y[:9]))
    with pytest.raises(ValueError, match="level must be between 0 and 1, got 95"):
        post.interval(x_new, 95)


@pytest.mark.parametrize("outlier", [8.0, 1e7])
def test_the_default_fit_ignores_outliers_in_any_units(outlier):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1000, 200)
    y = np.sin(x / 80) + 0.1 * rng.normal(size=200)
    y[:12] += outlier * rng.normal(size=12)
    gp = GP(Matern52(), likelihood=StudentT())
    post = gp.fit(x, y)
    assert np.sqrt(np.mean((post.predict_mean(x) - np.sin(x / 80)) ** 2)) < 0.05
    assert post.prior.names == ["stretch", "scale", "mean", "likelihood.scale", "likelihood.df"]
    other = gp.fit(1e-6 * x + 5, 1e5 * y - 3e7).predict_mean(1e-6 * x + 5)
    np.testing.assert_allclose((other + 3e7) / 1e5, post.predict_mean(x), atol=1e-3)


def test_the_fit_finds_students_parameters_or_holds_them():
    x, y = sampled("StudentT", 3000)
    found = GP(Matern52(), likelihood=StudentT()).fit(x, y).prior.likelihood
    assert (found.scale, found.df) == pytest.approx((0.3, 5), rel=0.2)
    held = GP(Matern52(), likelihood=StudentT(df=mercer.fixed(1.0))).fit(x[::10], y[::10]).prior
    assert held.likelihood.df == 1 and held.params[-1].fixed
    assert held.with_values([*held.values[:-2], 2, 3]).likelihood.scale == 2


@pytest.mark.parametrize(("rate", "inducing"), [(0.3, None), (0.3, 20), (1e9, None), (1e9, 20)])
def test_counts_with_an_exposure(rate, inducing):
    rng = np.random.default_rng(0)
    x, exposure = rng.uniform(0, 10, 300), rng.uniform(1, 50, 300)
    y = rng.poisson(exposure * rate * np.exp(np.sin(x)))
    post = GP(EQ(), likelihood=Poisson(exposure)).fit(x, y, inducing=inducing)
    found = post.predict(x, noise=True, exposure=1)[0]
    np.testing.assert_allclose(found, rate * np.exp(np.sin(x)), 0.3 if rate < 1 else 1e-3)
    with pytest.raises(ValueError, match="give the exposure at x"):
        post.predict(x, noise=True)


@pytest.mark.parametrize("kernel", [Matern52(), EQ(), Linear() + 1])
def test_separable_classes_and_all_zero_counts_are_finite(kernel):
    x = np.linspace(-1, 1, 100)
    for likelihood, y in (Bernoulli(), x > 0), (Bernoulli(), x > 9), (Poisson(), 0 * x):
        gp = GP(kernel, likelihood=likelihood)
        for post in gp.fit(x, y), GP(1e8 * kernel, likelihood=likelihood).condition(x, y):
            assert np.isfinite([*post.predict(x), post.log_density(x, y)]).all()
            assert np.array_equal(post.predict_mean(x) > 0, y)
            assert np.array_equal(post.predict(x, noise=True)[0] > 0.5, y) or y[0] == y[-1]


@pytest.mark.parametrize("family", FAMILIES)
def test_posteriors_save_pickle_update_and_plot(family, tmp_path):
    x, y = sampled(family, 40)
    gp = GP(EQ(), likelihood=FAMILIES[family][0])
    post = gp.fit(x, y)
    mercer.save(post, tmp_path / "post")
    for copy in mercer.load(tmp_path / "post"), pickle.loads(pickle.dumps(post)):
        assert repr(copy) == repr(post)
        assert np.array_equal(copy.log_density(x, y), post.log_density(x, y))
    updated = post.prior.condition(x[:30], y[:30]).update(x[30:], y[30:])
    np.testing.assert_allclose(updated.predict(x), post.predict(x), atol=1e-7)
    np.testing.assert_allclose(post.kernel.elwise(x)[:, 0], post.predict(x)[1], atol=1e-9)

    alone = post.prior.condition(np.delete(x, 20), np.delete(y, 20)).predict(x[20], noise=True)
    np.testing.assert_allclose(np.array(post.loo())[:, 20], np.ravel(alone), 0.05)

    ax = post.plot(x, noise=True, ax=Figure().subplots())
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    lower, upper = post.interval(x, noise=True)
    assert (band.min(), band.max()) == (lower.min(), upper.max())
    np.testing.assert_allclose(ax.lines[0].get_ydata(), post.predict(x, noise=True)[0])


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"0 or 1 .* got 2 in row 1"):
        GP(EQ(), likelihood=Bernoulli()).fit([0, 1], [1, 2])
    with pytest.raises(ValueError, match="got -3 in row 0"):
        GP(EQ(), likelihood=Poisson()).condition([0], [1]).log_density([0], [-3])
    with pytest.raises(ValueError, match="takes the place of noise"):
        GP(EQ(), noise=0.1, likelihood=Poisson())
    with pytest.raises(ValueError, match="cannot share a param"):
        GP(EQ().stretch(tied := mercer.param(1.0)), likelihood=StudentT(tied))
    with pytest.raises(TypeError, match=r"write Poisson\(\)"):
        GP(EQ(), likelihood=Poisson)
    with pytest.raises(ValueError, match="needs a Gaussian likelihood"):
        GP(EQ(), likelihood=Poisson()).condition([0], [1]).predict([0], noise=0.1)
    with pytest.raises(ValueError, match="needs y with one column"):
        GP(EQ(), likelihood=Poisson()).fit([0, 1], [[1, 2], [3, 4]])


def test_noise_for_each_output_is_fitted_and_stays_out_of_f():
    rng = np.random.default_rng(0)
    t, output = rng.uniform(0, 10, 300), np.arange(300) % 2
    x, deviation = np.column_stack([t, output]), np.array([0.02, 0.5])
    y = np.sin(t) * (1 + output) + deviation[output] * rng.normal(size=300)
    kernel = Matern52().select([0]) * Coregion(np.ones((2, 1)), [1.0, 1.0]).select([1])
    post = GP(kernel, likelihood=NoisePerOutput(1)).fit(x, y)
    noise = post.prior.likelihood.noise
    np.testing.assert_allclose(noise**0.5, deviation, 0.15)
    of_f, of_y = post.predict(x)[1], post.predict(x, noise=True, full_cov=True)[1].diagonal()
    np.testing.assert_allclose(of_y - of_f, noise[output])
    assert np.median(of_f / noise[output]) < 0.3


def log_density_at_zero(likelihood, y):
    """With next to no prior variance, f is 0."""
    return GP(1e-60 * EQ(), likelihood=likelihood).log_marginal_likelihood([0], [y])


@pytest.mark.parametrize("df", [1e-3, 1, 4, 30, 1e4, 1e10, 1e15, 1e20])
@mp.workdps(60)
def test_the_density_of_students_t_keeps_its_digits_at_any_df(df):
    half = mp.mpf(df) / 2
    peak = mp.loggamma(half + 0.5) - mp.loggamma(half) - mp.log(2 * mp.pi * half) / 2
    wanted = peak - (half + 0.5) * mp.log1p(0.125 / half)
    assert log_density_at_zero(StudentT(1, df), 0.5) == pytest.approx(float(wanted), rel=1e-13)


@pytest.mark.parametrize("count", [0, 1, 2, 13, 10**4, 10**9, 10**12, 10**15])
@mp.workdps(60)
def test_the_density_of_poisson_keeps_its_digits_at_any_count(count):
    rate = max(count, 1)
    wanted = count * mp.log(rate) - rate - mp.loggamma(count + 1)
    found = log_density_at_zero(Poisson(exposure=rate), count)
    assert found == pytest.approx(float(wanted), rel=1e-13)
