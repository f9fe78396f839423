"""Fits that start from nothing but the data."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from sklearn.datasets import load_diabetes, make_friedman2

import mercer
from mercer import EQ, Coregion, Cosine, Delta, Linear, Matern12, Matern52, fixed, param
from mercer import distributions as dist
from mercer.gp import GP, FitWarning

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("gp", "expected"),
    [
        (GP(1.0 * EQ()), ["stretch[0]", "stretch[1]", "scale", "mean", "noise"]),
        (GP(EQ().stretch(2), 0, 0.1), ["stretch", "scale", "noise"]),
        (GP(2 * EQ().select([0]), 0), ["stretch", "scale", "noise"]),
        (GP(fixed(1.0) * (EQ() + Linear()).stretch(fixed(1.0))), ["mean", "noise"]),
        (GP(EQ().periodic(fixed(9.0)), 0, fixed(0.1)), ["stretch", "scale"]),
        (GP(EQ().stretch(1) + Delta(), 0), ["term0.stretch", "term0.scale", "term1.scale"]),
        (GP((EQ().stretch(1) + 1).select([0]), 0, 0.1), ["stretch", "scale", "scale2", "noise"]),
        (GP(EQ().transform(lambda x: x[:, :1]) ** 2, 0, 0.1), ["stretch", "scale", "noise"]),
    ],
    ids=str,
)
def test_fit_supplies_just_what_is_unsaid(data, gp, expected):
    fitted = gp.fit(*data[:2]).prior
    is_tuned = [not p.fixed for p in fitted.params for _ in p.values]
    assert np.compress(is_tuned, fitted.names).tolist() == expected


def test_only_fit_completes_a_model(data):
    x, y, _ = data
    gp, spelled = GP(Matern12()), GP(Matern12(), mean=0, noise=0)
    assert gp.log_marginal_likelihood(x, y) == spelled.log_marginal_likelihood(x, y)
    assert gp.condition(x, y).prior.kernel == Matern12()
    assert spelled.fit(x, y).prior.noise == 0


def test_a_default_fit_is_the_maximum_under_the_documented_priors():
    x, y = (part[:80] for part in load_diabetes(return_X_y=True, scaled=False))
    x = x[:, 2:5]
    modes = np.r_[2 * np.sqrt(3) * x.std(0), y.var(), 0.1 * y.var()]
    widths = np.array([1.5, 1.5, 1.5, 2.5, 2.5])

    def loss(v):
        *lengths, scale, noise = positive = np.exp(v[:5])
        r = np.sqrt(5 * (((x[:, None] - x) / lengths) ** 2).sum(-1))
        covariance = scale * (1 + r + r**2 / 3) * np.exp(-r) + noise * np.eye(len(y))
        priors = stats.lognorm.logpdf(positive, widths, scale=modes * np.exp(widths**2)).sum()
        priors += stats.norm.logpdf(100 * v[5], y.mean(), 10 * y.std())
        return -stats.multivariate_normal.logpdf(y - 100 * v[5], cov=covariance) - priors

    best = minimize(loss, np.r_[np.log(modes), 1.5]).x
    expected = np.r_[np.exp(best[:4]), 100 * best[5], np.exp(best[4])]
    assert_allclose(GP(Matern52()).fit(x, y).prior.values, expected, rtol=2e-3)


@pytest.mark.parametrize("kernel", [Matern52(), EQ() + Linear(), EQ().select([1]) + Matern12()])
@pytest.mark.parametrize("n", [60, 400])
def test_units_and_origins_change_no_prediction(rng, kernel, n):
    x, y = make_friedman2(n + 20, noise=30, random_state=0)
    x[:, 0] = x[:, 0].round(-1)
    mean, variance = GP(kernel).fit(x[:n], y[:n]).predict(x[n:], noise=True)
    x = (x + 1e4 * rng.normal(size=4)) * [1e-9, -1.0, 3e4, 1e12]
    moved = GP(kernel).fit(x[:n], 1e-7 * y[:n] - 5).predict(x[n:], noise=True)
    assert_allclose(1e7 * (moved[0] + 5), mean, atol=1e-5 * y.std())
    assert_allclose(1e14 * moved[1], variance, rtol=1e-4)


def test_intervals_cover_new_observations():
    x, y = make_friedman2(1400, noise=50, random_state=1)
    mean, variance = GP(EQ()).fit(x[:400], y[:400]).predict(x[400:], noise=True)
    assert np.std(mean - y[400:]) < 54
    assert 0.92 < np.mean((mean - y[400:]) ** 2 < 1.96**2 * variance) < 0.98


@pytest.mark.parametrize(
    "gp", [GP(EQ()), GP(2.0 * EQ().stretch(29.0), noise=0.1), GP(Matern52() + Delta())], ids=str
)
def test_a_clean_sine_needs_neither_a_start_nor_a_bound(gp):
    x = np.linspace(0, 100, 500)
    post = gp.fit(x, np.sin(x))
    assert (post.converged, post.jitter) == (True, 0)
    assert_allclose(post.predict_mean(x[:-1] + 0.1), np.sin(x[:-1] + 0.1), atol=1e-3)


def test_a_length_that_random_subsets_would_thin_out_is_found(rng):
    x = np.c_[rng.uniform(0, 1000, size=900), rng.normal(size=(900, 3))]
    y = np.sin(x[:, 0]) + 0.3 * x[:, 1] + 0.1 * rng.normal(size=900)
    assert GP(EQ()).fit(x, y).prior.noise == pytest.approx(0.01, rel=0.5)


@pytest.mark.parametrize("kernel", [EQ().periodic(1.0), Cosine(), Linear() + EQ() * Cosine(5.0)])
def test_periods_come_from_the_data(rng, kernel):
    week = 7 * 86400
    t = 1.7e9 + rng.uniform(0, 50 * week, 300)
    y = 4e4 * np.sin(2 * np.pi * t / week) + 8e3 * rng.normal(size=300)
    period = next(p for p in GP(kernel).fit(t, y).prior.params if p.name.endswith("period"))
    assert period.values == pytest.approx(week, rel=1e-3)


def test_a_spectral_mixture_finds_a_trend_and_two_waves(rng):
    t = np.arange(250.0)
    y = t**2 / 500 + 5 * np.sin(2 * np.pi * t / 12) + np.sin(2 * np.pi * t / 5)
    kernel = mercer.SpectralMixture(np.ones(3), np.ones(3), np.ones(3))
    post = GP(kernel).fit(t[:220], y[:220] + 0.1 * rng.normal(size=220))
    assert_allclose(post.predict_mean(t[220:]), y[220:], atol=0.5)


def test_a_change_point_is_found_in_raw_units(rng):
    t = np.linspace(1900, 2000, 150)
    y = np.where(t < 1970, 0, 50 * np.sin(t)) + rng.normal(size=150)
    fitted = GP(mercer.ChangePoint(mercer.OneKernel(), EQ(), 0.0)).fit(t, y).prior
    assert dict(zip(fitted.names, fitted.values, strict=True))["location"] == pytest.approx(
        1970, abs=2
    )


def test_lengths_stay_moderate_on_few_points(rng):
    x = rng.uniform(size=(20, 6))
    y = np.sin(5 * x[:, 0]) + 0.1 * rng.normal(size=20)
    assert GP(Matern52()).fit(x, y).prior.values[:6].max() < 100
    assert GP(2.0 * Matern52().stretch(np.ones(6)), noise=0.1).fit(x, y).prior.values.max() < 1e7


def test_coregion_leaves_its_saddle(rng):
    t = np.linspace(0, 6, 40)
    x = np.r_[np.c_[t, np.zeros(40)], np.c_[t[:20], np.ones(20)]]
    y = np.r_[np.sin(2 * t), -np.sin(2 * t[:20])] + 0.02 * rng.normal(size=60)
    post = GP(EQ().select([0]) * Coregion(np.zeros((2, 1)), 1.0).select([1])).fit(x, 1e5 * y)
    assert_allclose(post.predict_mean(np.c_[t, np.ones(40)]), -1e5 * np.sin(2 * t), atol=6e3)


@pytest.mark.parametrize("seed", range(4))
def test_given_numbers_end_no_worse_than_a_search_from_them(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(260, 2))
    y = np.sin(9 * x[:, 0]) / 3 + np.sin(x[:, 1]) + 0.2 * rng.normal(size=260)
    gp = GP(2.0 * Matern52().stretch([1, 1]) + 0.5 * EQ().stretch(2), mean=0, noise=0.1)
    gp = gp.with_values(np.exp(rng.normal(size=6)))

    def loss(logs):
        value, slopes = gp.with_values(np.exp(logs)).log_marginal_likelihood(x, y, gradient=True)
        return -value, -slopes * np.exp(logs)

    local = minimize(loss, np.log(gp.values), jac=True, bounds=[(-9, 9)] * 6)
    assert gp.fit(x, y).log_marginal_likelihood > -local.fun - 1e-3


def test_poor_given_numbers_do_no_harm():
    x, y = make_friedman2(250, noise=50, random_state=0)
    given = GP(2.0 * Matern52().stretch(np.ones(4)), noise=0.1).fit(x, 1e3 * y)
    assert given.log_marginal_likelihood > GP(Matern52()).fit(x, 1e3 * y).log_marginal_likelihood


def test_a_constant_column_is_ignored(data):
    x, y, x_new = data
    wide = GP(Matern52()).fit(np.c_[x, np.resize([0.3, 0.1 + 0.2], len(x))], y)
    expected = GP(Matern52()).fit(x, y).predict(x_new)
    assert_allclose(wide.predict(np.c_[x_new, np.full(len(x_new), 9.0)]), expected, rtol=1e-6)


@pytest.mark.parametrize("n", [1, 2, 40])
@pytest.mark.parametrize("level", [0.0, -7e8])
def test_a_constant_y_is_predicted(data, n, level):
    post = GP(Matern52()).fit(data[0][:n], np.full(n, level))
    mean, variance = post.predict(data[2], noise=True)
    assert_allclose(mean, level, rtol=1e-6, atol=1e-6)
    assert post.converged and np.all((variance > 0) & np.isfinite(variance))


def test_copied_rows_do_not_pass_for_data_without_noise(data, rng):
    x, y, _ = data
    once = GP(Matern52()).fit(x, y).prior
    twice = GP(Matern52()).fit(np.r_[x, x], np.r_[y, y])
    assert_allclose(twice.prior.values, once.values, rtol=1e-2)
    assert len(twice.points) == 2 * len(x)
    replicates = np.repeat(np.arange(5.0), 60)
    post = GP(Matern52()).fit(replicates, replicates**2 + rng.integers(2, size=300))
    assert post.prior.noise == pytest.approx(0.25, rel=0.05)


@pytest.mark.parametrize(
    ("prior", "log_density"),
    [
        (dist.Lognormal(0.1, scale=2.0), stats.lognorm(0.1, scale=2.0).logpdf),
        (dist.Normal(2.0, 0.1), stats.norm(2.0, 0.1).logpdf),
        (dist.Laplace(2.0, 0.2), stats.laplace(2.0, 0.2).logpdf),
        (dist.Logistic(2.0, 0.05), stats.logistic(2.0, 0.05).logpdf),
        (dist.Cauchy(2.0, 5.0), stats.cauchy(2.0, 5.0).logpdf),
        (dist.Uniform(1.9, 1.0), stats.uniform(1.9, 1.0).logpdf),
        (dist.ScaleMixture(0.0, 0.5, 0.1), stats.norm(0, 0.5).logpdf),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_prior_moves_the_fit_to_the_posterior_mode(data, prior, log_density):
    x, y, _ = data
    gp = GP(fixed(1.0) * EQ().stretch(param(2.2, prior=prior)), mean=0, noise=fixed(0.05))
    lengths = np.linspace(0.5, 2.9, 241)
    densities = [gp.with_values([v, 1, 0.05]).log_marginal_likelihood(x, y) for v in lengths]
    mode = lengths[np.argmax(densities + log_density(lengths))]
    assert gp.fit(x, y).prior.values[0] == pytest.approx(mode, abs=0.011)


def test_priors_and_what_is_unsaid_are_stored(data, tmp_path):
    x, y, _ = data
    length = param([1, 2], prior=dist.Lognormal([0.1, 0.2], scale=3.0))
    for gp in GP(EQ().stretch(length)), GP(EQ(), 0, param(0.1, prior=dist.Normal(0.3, 0.01))):
        post = gp.fit(x, y)
        mercer.save(gp, tmp_path / "gp")
        mercer.save(post, tmp_path / "post")
        for twin in mercer.load(tmp_path / "gp"), pickle.loads(pickle.dumps(gp)):
            assert twin.fit(x, y).prior.values.tolist() == post.prior.values.tolist()
        assert repr(mercer.load(tmp_path / "post").prior.params) == repr(post.prior.params)
        assert_allclose(post.prior.fit(x, y).prior.values, post.prior.values, rtol=1e-2)


@pytest.mark.parametrize(
    ("prior", "error", "message"),
    [
        (dist.Lognormal, TypeError, r"write Lognormal\(...\)"),
        (stats.norm(), TypeError, "prior must be one of mercer.distributions"),
        (dist.Normal([0, 1, 2]), ValueError, r"loc must be one number or have the value's shape"),
        (dist.Uniform(3, 1), ValueError, "value must be one that its prior"),
    ],
)
def test_bad_priors_are_named(prior, error, message):
    with pytest.raises(error, match=message):
        param([1, 2], prior=prior)


def test_useless_fits_say_what_to_try(data, rng):
    x, y, _ = data
    with pytest.warns(FitWarning, match="explains next to nothing.*rows of x and y"):
        GP(Matern52()).fit(x, rng.permutation(y))
    with pytest.warns(FitWarning, match="explains next to nothing"):
        GP(EQ().stretch(fixed(1e-3))).fit(x, y)
    with pytest.warns(FitWarning, match="nothing to tune.*call condition"):
        GP(fixed(1.0) * EQ().stretch(fixed(1.0)), 0, fixed(0.1)).fit(x, y)


def test_the_number_of_threads_changes_no_bit():
    x, y = make_friedman2(300, noise=50, random_state=0)
    threads, found = mercer.get_num_threads(), []
    try:
        for count in 1, 3:
            mercer.set_num_threads(count)
            found.append(GP(Matern52()).fit(x, y, restarts=2).prior.values.tolist())
    finally:
        mercer.set_num_threads(threads)
    assert found[0] == found[1]
