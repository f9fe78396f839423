"""Values against their definitions, at 50 digits."""

from fractions import Fraction
from functools import partial

import mpmath as mp
import numpy as np
import pytest

import mercer as m
from kernels.examples import oscillator
from mercer import EQ, Delta, Linear, Matern12, Matern32, Matern52, dense

mp.mp.dps = 50
PRECISIONS = [(np.float64, 1e-12), (np.float32, 1e-5)]


def between(k, x, y, dtype=float):
    return dense(k(np.array([x], dtype), np.array([y], dtype))).item()


def matern(nu):
    def profile(r):
        z = mp.sqrt(2 * mp.mpf(nu)) * r
        return 2 * (z / 2) ** nu * mp.besselk(nu, z) / mp.gamma(nu) if r else 1

    return profile


def wendland(q, j):
    """Integrate the truncated power q times, which is Wendland's own definition."""

    def integral(r):
        return mp.quad(lambda t: t * (1 - t) ** j * (t * t - r * r) ** (q - 1), [r, 1])

    return lambda r: integral(r) / integral(0) if r < 1 else 0


PROFILES = [
    (EQ(), lambda r: mp.exp(-r * r / 2)),
    (m.CEQ(1.5), lambda r: mp.erfc(r * 1.5 / 4) * mp.exp(-r * r / 2)),
    (m.RQ(0.25), lambda r: (1 + 2 * r * r) ** -0.25),
    (m.RQ(2**40), lambda r: (1 + r * r / 2**41) ** -(2**40)),
    (m.LogKernel(), lambda r: mp.log1p(r) / r if r else 1),
    (Matern12(), matern(0.5)),
    (Matern32(), matern(1.5)),
    (Matern52(), matern(2.5)),
    *((m.Matern(nu), matern(nu)) for nu in (0.01, 0.3, 1, 1 + 1e-9, 3.5, 4.5, 7.25, 19.9, 33.3)),
    (m.Matern(1e30), lambda r: mp.exp(-r * r / 2)),
    *((m.Wendland(q), wendland(q, q + 2)) for q in (1, 2, 3)),
]


@pytest.mark.parametrize(("k", "profile"), PROFILES, ids=lambda value: str(value)[:20])
def test_radial_kernels(k, profile):
    distances = np.float32([0, 1e-12, 1e-5, 0.03, 0.124, 0.126, 0.4, 0.75, 1.5, 3, 6, 1e3, 1e15])
    wanted = np.array([float(profile(mp.mpf(float(r)))) for r in distances])
    for dtype, tolerance in PRECISIONS:
        x = np.stack([distances, 0 * distances], 1).astype(dtype)
        found = dense(k(x, x[:1]))[:, 0]
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=np.finfo(dtype).tiny)
        assert found[0] == 1
        assert between(k, [np.inf, 0], [0, 0], dtype) == pytest.approx(0, abs=1e-27)


@pytest.mark.parametrize(("k", "profile"), PROFILES[:-3], ids=lambda value: str(value)[:20])
def test_slopes_of_radial_kernels(k, profile):
    for r in (1e-3, 0.11, 0.7, 2.5):
        _, found, _ = k.gradient([r], [0], [[1]], inputs=True)
        wanted = (profile(r + mp.mpf(1e-15)) - profile(r - mp.mpf(1e-15))) / mp.mpf(2e-15)
        assert found.item() == pytest.approx(float(wanted), rel=1e-10)


SHAPES = {
    "RQ": (m.RQ, lambda r, alpha: (1 + r * r / (2 * alpha)) ** -alpha),
    "SHO": (lambda q: m.SHO(m.fixed(1.0), q), lambda r, q: oscillator(r, 1, q)),
}


@pytest.mark.parametrize("shape", [2.0**-10, 0.125, 0.5, 0.5625, 3.0, 1024.0, 2.0**26])
@pytest.mark.parametrize("name", SHAPES)
def test_gradients_by_a_shape_keep_their_digits_between_close_points(name, shape):
    kind, profile = SHAPES[name]
    for r in np.float32([1e-4, 0.01, 0.1, 0.25, 0.27, 0.45, 0.62, 0.64, 1, 2.5]):
        wanted = mp.diff(partial(profile, mp.mpf(float(r))), shape)
        for dtype, tolerance in PRECISIONS:
            x, y, weight = np.array([[[r]], [[0]], [[1]]], dtype)
            found = kind(shape).gradient(x, y, weight)[-1]
            assert found == pytest.approx(float(wanted), rel=tolerance, abs=1e-38)
    assert kind(shape).gradient([1e200], [0], [[1]])[-1] == 0


def test_other_definitions():
    x, y = np.array([0.5, -1.25]), np.array([2, -0.5])
    tau, means, scales = x - y, np.array([[0.3, 1], [2, -0.4]]), np.array([[0.1, 0.2], [0.3, 0]])
    waves = np.exp(-2 * np.pi**2 * scales**2 @ tau**2) * np.cos(2 * np.pi * means @ tau)
    after = 1 / (1 + np.exp(-3 * (np.array([x[1], y[1]]) + 1)))
    spreads = x**2 + y**2
    gibbs = np.prod(np.sqrt(2 * abs(x * y) / spreads)) * np.exp(-np.sum(tau**2 / spreads))
    for k, wanted in [
        (Linear(), 1.625),
        (m.Polynomial(3, 2), 3.625**3),
        (m.DecayingKernel(1.5, [1, 2]), (3 / 7.25) ** 1.5),
        (m.DecayingKernel(2, 0.75), (0.75 / 5) ** 2),
        (m.Cosine([2, 5]), np.cos(2 * np.pi * np.sum(tau / [2, 5]))),
        (m.SpectralMixture([2, 3], means, scales), waves @ [2, 3]),
        (m.Wiener(), 0.25),
        (m.Wiener().shift(1), 0),
        (m.Wendland(0).stretch(2), (1 - np.hypot(*tau) / 2) ** 2),
        (m.Gibbs(lambda p: p), gibbs),
        (m.Gibbs(lambda p: 0 * p[:, 0] + 2), np.exp(-tau @ tau / 8)),
        (
            m.ChangePoint(Linear(), 2 * m.OneKernel(), -1, 3, column=1),
            1.625 * np.prod(1 - after) + 2 * np.prod(after),
        ),
    ]:
        assert between(k, x, y) == pytest.approx(wanted, rel=1e-13), k


def test_coregion_looks_up_its_matrix():
    w, labels = np.array([[1, 2], [3, -4], [0.5, 0]]), np.array([2, 0, 0, 1])
    table = w @ w.T + np.diag([0.1, 0.2, 0.3])
    k = m.Coregion(w, [0.1, 0.2, 0.3])
    np.testing.assert_allclose(dense(k(labels)), table[np.ix_(labels, labels)], rtol=1e-14)


@pytest.mark.parametrize("label", [3, 0.5, -1, np.nan])
def test_coregion_refuses_an_output_that_does_not_exist(label):
    k = m.EQ().select([0]) * m.Coregion([[1], [2], [3]]).select([1])
    good, bad = np.array([[0.0, 0], [1, 2]]), np.array([[0, 1], [1, label]])
    for call in (
        lambda: k(bad),
        lambda: k(good, bad),
        lambda: k(bad.tolist(), good),
        lambda: k.elwise(good, bad),
        lambda: k.matvec(good, bad, np.ones(2)),
        lambda: k.gradient(bad, good, np.ones((2, 2))),
        lambda: k.transform(np.positive)(bad),
    ):
        with pytest.raises(ValueError, match=f"output numbers from 0 to 2, got {label}$"):
            call()
    if label == 3:
        with pytest.raises(ValueError, match="output numbers from 0 to 2, got 3"):
            m.gp.GP(k, noise=0.1).condition(good, [1, 2]).predict(bad)


@pytest.mark.parametrize(
    ("k", "x", "y", "dtype", "wanted"),
    [
        (EQ(), [1e8, 1e8], [1e8 + 1, 1e8], float, 0.6065306597126334),
        (EQ(), [2000, 2000], [2000.5, 2000], np.float32, 0.8824969),
        (m.LogKernel(), [3], [3], np.float32, 1),
        (Matern52(), [1, 1], [2, 2], float, 0.3172833639540438),
        # 1 − erf(10) cancels 45 digits, so even at 50 this must come from erfc.
        (m.CEQ(8), [0], [5], float, float(mp.erfc(10) * mp.exp(-12.5))),
        (m.RQ(1e12), [0], [1], float, 0.6065306597127092),
        (EQ().diff(0), [2], [2], float, 1),
        (Matern32().diff(0), [2], [2], float, 3),
        (Matern52().diff(0), [2], [2], float, 5 / 3),
        (Matern52().diff(0).diff(0), [2], [2], float, 25),
        (m.Matern(1.25).diff(0), [2], [2], float, 5),
    ],
    ids=str,
)
def test_values_that_other_libraries_miss(k, x, y, dtype, wanted):
    assert between(k, x, y, dtype) == pytest.approx(
        wanted, rel=dict(PRECISIONS).get(dtype, 1e-12), abs=0
    )


def test_periodic_works_in_each_column():
    np.testing.assert_array_equal(
        dense(EQ().periodic(1)([[0, 0], [1, 0], [0, 1]])), np.ones((3, 3))
    )


def test_gradients_of_length_scales():
    found = Matern52().stretch(1.0).gradient([0, 0, 1], None, np.ones((3, 3)))
    np.testing.assert_allclose(found, [2.305761551541183], rtol=1e-13)
    found = EQ().stretch([5, 6]).gradient([[1, 2]], [[3, 4]], [[1]])
    np.testing.assert_allclose(found, [0.02794338076054578, 0.01617093794013066], rtol=1e-13)


def test_unix_times_lose_nothing():
    start, gap = 1.7e9 + 0.125, 100_000.25
    phase = mp.sinpi(mp.mpf(gap) / 86_400)
    for k, wanted in [
        (EQ().stretch(7e4), mp.exp(-((mp.mpf(gap) / 7e4) ** 2) / 2)),
        (EQ().stretch(7e4).shift(0.1, 0.3), mp.exp(-(((mp.mpf(gap) + 0.1 - 0.3) / 7e4) ** 2) / 2)),
        (EQ().periodic(86_400), mp.exp(-2 * phase**2)),
        (EQ().periodic(24).stretch(3600), mp.exp(-2 * phase**2)),
        (m.Cosine(86_400), 1 - 2 * phase**2),
        (m.SpectralMixture([1], [2**-16], [0]), mp.cospi(mp.mpf(gap) / 2**15)),
    ]:
        assert between(k, [start], [start + gap]) == pytest.approx(float(wanted), rel=1e-13), k


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_nearly_equal_points_in_many_dimensions(dtype, tolerance):
    rng = np.random.default_rng(0)
    x = rng.normal(100, 1, (70, 400)).astype(dtype)
    y = (x + 1e-4 * rng.normal(size=x.shape)).astype(dtype)
    distances = np.linalg.norm(x[:, None].astype(np.longdouble) - y, axis=2)
    found = dense(Matern12().stretch(8)(x, y))
    np.testing.assert_allclose(found, np.exp(-distances / 8), rtol=tolerance)


@pytest.mark.parametrize("columns", [1, 3, 200])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_own_matrix_is_exactly_symmetric_with_an_exact_diagonal(columns, dtype):
    x = np.random.default_rng(1).normal(size=(500, columns)).astype(dtype)
    lengths = np.linspace(1, 2, columns) * columns**0.5
    for k in (Matern12(), Matern52().stretch(lengths), EQ().periodic(3) * m.Cosine(2), m.RQ(2)):
        found = dense(k(x))
        np.testing.assert_array_equal(found, found.T)
        np.testing.assert_array_equal(np.diag(found), 1)


@pytest.mark.parametrize("columns", [3, 200])
def test_nan_spoils_only_its_row(columns):
    x, y = np.random.default_rng(2).normal(size=(2, 90, columns))
    x[7, 1] = np.nan
    for k in (EQ(), Matern52(), m.Matern(0.8), m.LogKernel(), Delta(), Linear(), m.Wendland()):
        spoilt = np.isnan(dense(k(x, y)))
        assert spoilt[7].all() and spoilt.sum() == 90, k


def test_delta_is_noise_only_on_the_very_same_inputs():
    x = 1e3 * np.random.default_rng(3).normal(size=(500, 3))
    assert np.trace(dense(Delta()(x, x.copy()))) == 500
    repeats = np.array([[0.0, 5], [0, 5], [1, 5]])
    matches = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    for k in (Delta(), Delta() * EQ(), (2 * Delta() + EQ()) / 2 - EQ() / 2):
        for _ in range(2):
            np.testing.assert_allclose(dense(k(repeats)), np.eye(3), atol=1e-15)
            np.testing.assert_allclose(dense(k(repeats, repeats)), np.eye(3), atol=1e-15)
            np.testing.assert_allclose(dense(k(repeats, repeats.copy())), matches, atol=1e-15)
    for k in (Delta().stretch(2), Delta().transform(np.sin), Delta().periodic(7)):
        np.testing.assert_array_equal(dense(k(repeats)), matches)
    np.testing.assert_array_equal(dense(Delta().select([1])(repeats)), np.ones((3, 3)))
    assert between(Delta(0.5), [0], [0.4]) == between(Delta(1e-300), [1], [1]) == 1


def test_extreme_length_scales():
    for length in (1e-200, 1e200):
        assert between(EQ().stretch(length), [0], [length]) == pytest.approx(np.exp(-0.5))
    for length in (1e-25, 1e25):
        found = between(Matern12().stretch(length), [0], [length], np.float32)
        assert found == pytest.approx(np.exp(-1), rel=1e-5)


@pytest.mark.parametrize("wave", [True, False])
@pytest.mark.parametrize(("dtype", "origin", "rtol"), [(float, 1.7e12, 1e-12), ("f", 1e5, 2e-5)])
def test_gradient_for_a_period_far_from_the_origin(wave, dtype, origin, rtol):
    offsets = np.array([[0, 0.5], [1.25, -2], [3, 0.75], [4.5, 1]])
    period, cotangent = np.array([2.75, 7]), np.arange(16.0).reshape(4, 4)
    angles = 2 * np.pi * (offsets[:, None] - offsets) / period
    if wave:
        k, slopes = m.Cosine(period), np.sin(angles.sum(-1, keepdims=True))
    else:
        k = EQ().periodic(period)
        slopes = np.exp((np.cos(angles) - 1).sum(-1, keepdims=True)) * np.sin(angles)
    wanted = np.einsum("ij,ijc->c", cotangent, slopes * angles / period)
    found = k.gradient((origin + offsets).astype(dtype), None, cotangent)
    np.testing.assert_allclose(found, wanted, rtol=rtol)


@pytest.mark.parametrize(("dtype", "origin", "tolerance"), [("d", 1.7e12, 1e-13), ("f", 1e4, 2e-5)])
@pytest.mark.parametrize("columns", [2, 7, 300])
def test_waves_on_many_columns_far_from_the_origin(columns, dtype, origin, tolerance):
    rng = np.random.default_rng(columns)
    # Each column has a magnitude of its own, so plain sums of a point would round.
    origins = origin * rng.uniform(-1, 1, columns) ** 5
    x = (origins + rng.normal(size=(5, columns)) / columns**0.5).astype(dtype)
    sums = [sum(map(Fraction, point)) for point in x.tolist()]
    lags = np.array([[float(a - b) for b in sums] for a in sums])
    cotangent = rng.random((5, 5)).astype(dtype)

    mixture = m.SpectralMixture([1.0], [0.25], [0.0])
    np.testing.assert_allclose(dense(mixture(x)), np.cos(np.pi / 2 * lags), rtol=0, atol=tolerance)
    slopes = np.sin(np.pi / 2 * lags) * np.pi / 8 * lags
    found = m.Cosine(4.0).gradient(x, None, cotangent)
    np.testing.assert_allclose(found, (cotangent * slopes).sum(), rtol=0, atol=25 * tolerance)


def test_two_stretches_far_from_the_origin():
    seconds, days = 1.7e9 + np.array([0.3, 11.7]), np.array([1.7e9 / 86400])
    lengths = 10.0, 10 / 86400
    gaps = [
        Fraction(s) / Fraction(lengths[0]) - Fraction(days[0]) / Fraction(lengths[1])
        for s in seconds
    ]
    wanted = np.exp(-(np.array(gaps, float) ** 2) / 2)
    np.testing.assert_allclose(
        dense(EQ().stretch(*lengths)(seconds, days))[:, 0], wanted, rtol=1e-14
    )
