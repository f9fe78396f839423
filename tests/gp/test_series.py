"""State-space inference, and the oscillator that came with it."""

import pickle

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mercer
from kernels.examples import oscillator
from mercer import EQ, SHO, Cosine, Delta, Linear, Matern12, Matern32, Matern52, Wiener, dense
from mercer.gp import GP


@pytest.mark.parametrize("q", [1e-4, 0.1, 0.5 - 1e-9, 0.5, 0.5 + 1e-9, 0.51, 0.58, 3.0, 1e4])
@mp.workdps(50)
def test_sho_is_accurate_and_smooth_at_every_damping(q):
    for tau in (0.0, 1e-9, 0.01, 0.25, 0.4, 2.0, 30.0):
        assert dense(SHO(1.5, q)([tau], [0])).item() == pytest.approx(
            float(oscillator(mp.mpf(tau), 1.5, q)), rel=1e-12
        )
        by_values, by_x, _ = SHO(1.5, q).gradient([tau], [0], [[1]], inputs=True)
        at, step = [mp.mpf(tau), mp.mpf(1.5), mp.mpf(q)], mp.mpf(1e-18)
        slopes = [
            (oscillator(*(at + step * e)) - oscillator(*(at - step * e))) / (2 * step)
            for e in np.eye(3, dtype=int)
        ]
        assert_allclose([by_x.item(), *by_values], np.array(slopes, float), rtol=1e-9, atol=1e-12)
    assert dense(SHO(1.5, q).diff(0)([3.0])).item() == pytest.approx(1.5**2)
    single = dense(SHO(1.5, q)(np.float32([0, 0.5, 2, 1e15])))
    assert_allclose(single, dense(SHO(1.5, q)([0, 0.5, 2, 1e15])), atol=1e-6)


def test_the_gradient_of_sho_diff_keeps_its_digits_near_zero():
    # The kernel is ω²(1 − ωτ/q + …).
    by_q = SHO(1.5, 3.0).diff(0).gradient([1e-12], [0], [[1]])[1]
    assert by_q == pytest.approx(1.5**3 * 1e-12 / 9, rel=1e-10, abs=0)


def matern(degree, tau):
    r = mp.sqrt(2 * degree + 1) * abs(tau)
    return (1 + r + (degree - 1) * r * r / 3) * mp.exp(-r)


# Each is a kernel of its values, and the same at any precision.
FORMULAS = {
    "smooth": (
        [1.3, 2.0],
        lambda v: v[1] * Matern52().stretch(v[0]),
        lambda v, a, b: v[1] * matern(2, (a - b) / v[0]),
    ),
    "waves": (
        [4.0, 1.7],
        lambda v: Matern32().stretch(v[0]) * Cosine(v[1]),
        lambda v, a, b: matern(1, (a - b) / v[0]) * mp.cospi(2 * (a - b) / v[1]),
    ),
    "trend": (
        [0.5, 2.0],
        lambda v: v[0] * Linear() + v[1] * Matern32(),
        lambda v, a, b: v[0] * a * b + v[1] * matern(1, a - b),
    ),
}


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize(
    ("origin", "gaps", "noise"), [(1.7e9, [0, 0.3], 0.01), (0, [1e-6, 0.1, 1e6], 1e-6)]
)
@mp.workdps(70)
def test_likelihood_and_gradient_keep_their_digits(name, origin, gaps, noise):
    values, kernel, formula = FORMULAS[name]
    rng = np.random.default_rng(1)
    t = origin + np.cumsum(rng.choice(gaps, 12) * rng.uniform(1, 2, 12))
    y = np.sin(t) + np.sqrt(noise) * rng.normal(size=12)

    def likelihood(v):
        k = mp.matrix([[formula(v, mp.mpf(a), mp.mpf(b)) for a in t] for b in t])
        k += v[-1] * mp.eye(12)
        squares = mp.fdot(y, mp.cholesky_solve(k, mp.matrix(y)))
        return -(squares + mp.log(mp.det(2 * mp.pi * k))) / 2

    gp = GP(kernel(values), noise=noise)
    at, step = np.array([mp.mpf(v) for v in gp.values]), mp.mpf(1e-25)
    want = likelihood(at)
    slopes = [(likelihood(at * (1 + step * e)) - want) / step for e in np.eye(3, dtype=int)]
    value, gradient = gp.log_marginal_likelihood(t, y, gradient=True, method="state-space")
    assert_allclose([value, gp.log_marginal_likelihood(t, y)], float(want), rtol=1e-9)
    # The derivative by the variance of a slope goes through features as large as the times.
    tolerance = 1e-6 if name == "trend" else 1e-8
    assert_allclose(gradient * gp.values, np.array(slopes, float), rtol=tolerance, atol=1e-8)


@pytest.fixture
def series():
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 30, 200).round(1)
    return t, np.sin(t) + 0.1 * rng.normal(size=200), np.linspace(-1, 31, 17)


@pytest.mark.parametrize(
    ("kernel", "method"),
    [
        (Matern12() / mercer.param(2.0) + 0.1 * Delta(), "state-space"),
        (SHO(1, 4) * Matern12() + Wiener().shift(3) + 1, "state-space"),
        (Matern32() + EQ(), "exact"),
        (EQ().periodic(6), "exact"),
        (Linear() + 1, "exact"),
    ],
)
def test_is_chosen_where_it_suits(series, kernel, method):
    t, y, new = series
    gp = GP(kernel, mean=0.3, noise=0.01)
    post, full = gp.condition(t, y), gp.condition(t, y, method="dense")
    assert (post.method, full.method) == (method, "exact")
    assert_allclose(post.predict(new), full.predict(new), atol=1e-9)
    assert_allclose(post.loo(), full.loo(), atol=1e-9)


def test_refuses_what_has_no_state(series):
    with pytest.raises(ValueError, match='"state-space" does not suit the kernel EQ'):
        GP(EQ(), noise=0.1).condition(*series[:2], method="state-space")


def test_a_posterior_does_all_that_a_dense_one_does(series, tmp_path):
    t, y, new = series
    gp = GP(Matern52().stretch(2) + 0.1 * SHO(3, 5), noise=np.linspace(0.01, 0.1, 200))
    post, full = gp.condition(t, y), gp.condition(t, y, method="dense")
    mercer.save(post, tmp_path / "series.mercer")
    for found in post, mercer.load(tmp_path / "series.mercer"), pickle.loads(pickle.dumps(post)):
        assert found.method == "state-space"
        for use in (
            lambda p: p.predict(new, component=1),
            lambda p: p.predict(new, full_cov=True)[1],
            lambda p: p.mean.diff(0)(new),
            lambda p: p.kernel.diff(0).elwise(new),
            lambda p: dense(p.kernel(new, t[:5])),
            lambda p: GP(p.kernel, p.mean, 0.1).condition(new, np.sin(new)).predict(t[:5]),
        ):
            assert_allclose(use(found), use(full), atol=1e-9)


def test_interpolates_without_noise():
    t, new = np.linspace(0, 5, 11), np.linspace(0, 5, 5001)
    gp = GP(Matern52(), noise=0)
    post, full = gp.condition(t, np.sin(t)), gp.condition(t, np.sin(t), method="dense")
    assert post.jitter == 0
    assert_allclose(post.predict(new), full.predict(new), atol=1e-10)
    assert_allclose(post.sample(new, 3, seed=0)[::500].T, [np.sin(t)] * 3, atol=1e-4)


def test_a_million_unix_times_fit_by_default():
    rng = np.random.default_rng(0)
    t = 1.7e9 + np.cumsum(rng.exponential(60, 1_000_000))
    f = 280 + GP(25 * Matern32().stretch(3600)).sample(t, seed=0)[:, 0]
    post = GP(Matern32()).fit(t, f + 0.5 * rng.normal(size=len(t)))
    assert (post.method, post.converged) == ("state-space", True)
    assert_allclose(post.prior.values, [3600, 25, 280, 0.25], rtol=0.05)
    mean, variance = post.predict(t)
    assert np.std((f - mean) / np.sqrt(variance)) == pytest.approx(1, abs=0.02)
    assert_allclose(post.mean(t[::1000])[:, 0], mean[::1000], rtol=1e-10)


@pytest.mark.parametrize("q", [0.2, 2, 30])
def test_an_oscillator_starts_from_the_data(q):
    rng = np.random.default_rng(0)
    t = 2.46e6 + np.sort(rng.uniform(0, 30, 4000))
    truth = GP(9e-6 * SHO(40, q), mean=1, noise=1e-8)
    y = truth.sample(t, seed=0)[:, 0] + 1e-4 * rng.normal(size=len(t))
    post = GP(SHO()).fit(t, y)
    assert post.prior.names == ["omega", "q", "scale", "mean", "noise"]
    assert post.log_marginal_likelihood > truth.log_marginal_likelihood(t, y) - 1
    assert_allclose(post.prior.values[:2], [40, q], rtol=0.5)


def test_a_fit_may_need_more_harmonics_than_a_state_holds():
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 10, 450)
    y = GP(EQ().stretch(0.1).periodic(2)).sample(t, seed=0)[:, 0] + 0.1 * rng.normal(size=450)
    gp = GP(EQ().stretch(30.0).periodic(mercer.fixed(2)), noise=0.1)
    assert gp.condition(t, y).method == "state-space"
    post = gp.fit(t, y)
    assert post.method == "exact"
    assert post.prior.values[0] == pytest.approx(0.1, rel=0.2)
