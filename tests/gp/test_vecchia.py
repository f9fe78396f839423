"""Vecchia's approximation against exact inference, and the advice on which method to use."""

import pickle

import numpy as np
import pytest

import mercer
from mercer import EQ, Delta, Linear, Matern12, Matern32, Matern52
from mercer.gp import GP, FitWarning

pytestmark = pytest.mark.filterwarnings("error::mercer.gp.FitWarning")


def field(kernel, x, noise=0.01):
    return GP(kernel + noise * Delta()).sample(x, seed=0)[:, 0]


@pytest.fixture(scope="module")
def holed():
    """A field with a large hole, points in the hole, and both posteriors."""
    x = np.random.default_rng(0).random((3000, 2))
    x = x[np.hypot(*(x - 0.5).T) > 0.25]
    gp = GP(Matern12().stretch(0.3), noise=0.01)
    y, side = field(gp.kernel, x), np.linspace(0.35, 0.65, 15)
    hole = np.stack(np.meshgrid(side, side), -1).reshape(-1, 2)
    return hole, gp.condition(x, y, method="vecchia"), gp.condition(x, y)


def test_all_neighbours_give_the_exact_gp():
    x, at = np.split(np.random.default_rng(0).random((400, 2)), [300])
    gp = GP(Matern32().stretch([0.3, 0.6]), mean=2.0, noise=0.01)
    y = field(gp.kernel, x)
    post, exact = gp.condition(x, y, neighbors=299), gp.condition(x, y)
    assert post.method == "vecchia"
    assert post.log_marginal_likelihood == pytest.approx(exact.log_marginal_likelihood, rel=1e-12)
    for got, want in zip(*(p.predict(at, full_cov=True) for p in (post, exact)), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-10)


def test_intervals_in_a_gap_are_the_exact_ones(holed):
    hole, post, exact = holed
    (mean, variance), (want, least) = post.predict(hole), exact.predict(hole)
    assert np.sqrt(np.mean((mean - want) ** 2 / least)) < 0.25
    # The nearest observations alone leave a quarter more variance in the middle.
    assert np.all((variance >= least * (1 - 1e-9)) & (variance < 1.1 * least))


def test_new_points_in_a_gap_move_together(holed):
    hole, post, exact = holed
    (mean, joint), (_, want) = (p.predict(hole, full_cov=True) for p in (post, exact))
    np.testing.assert_allclose([mean, np.diag(joint)], post.predict(hole), rtol=1e-10)
    assert np.linalg.eigvalsh(joint).min() > 0
    assert np.abs(joint - want).max() < 0.1 * want.max()
    # Independent draws would make the spread of the hole's average eight times too small.
    averages = post.sample(hole, 2000, seed=0).mean(axis=0)
    assert averages.std() == pytest.approx(np.sqrt(want.mean()), rel=0.1)


def test_draws_of_a_smooth_field_on_a_fine_grid_keep_their_spread():
    x, side = np.random.default_rng(0).random((300, 2)), np.linspace(0, 1, 100)
    grid = np.stack(np.meshgrid(side, side), -1).reshape(-1, 2)
    post = GP(EQ().stretch(0.1), noise=0.1).condition(x, 0 * x[:, 0], method="vecchia")
    ratios = post.sample(grid, 200, seed=0).std(axis=1) / np.sqrt(post.predict(grid)[1])
    assert 0.6 < ratios.min() < ratios.max() < 1.4


def test_the_posterior_kernel_is_one_kernel_with_slopes(holed):
    hole, post, _ = holed
    x, at = post.points, np.r_[hole[::9], 0.2 * hole[::9]]
    gp = GP(Matern52().stretch(0.1), noise=0.01)
    y = field(gp.kernel, x)
    post, exact = gp.condition(x, y, method="vecchia"), gp.condition(x, y)
    joint = post.predict(at, full_cov=True)[1]
    np.testing.assert_allclose(post.kernel(at[:7], at), joint[:7], atol=1e-10)
    paired = post.kernel.elwise(at, at[::-1])
    np.testing.assert_allclose(paired[:, 0], np.diag(joint[:, ::-1]), atol=1e-10)
    variance, least = (p.kernel.diff(0).elwise(at) for p in (post, exact))
    assert np.all((variance > 0.999 * least) & (variance < 1.3 * least))
    assert np.all((post.mean.diff(0)(at) - exact.mean.diff(0)(at)) ** 2 < least)


def test_leave_one_out_is_close_to_exact(holed):
    (mean, variance), (want, least) = (post.loo() for post in holed[1:])
    assert np.sqrt(np.mean((mean - want) ** 2 / least)) < 0.03
    np.testing.assert_allclose(variance, least, rtol=0.02)


def test_a_prediction_does_not_depend_on_the_others(holed):
    da = pytest.importorskip("dask.array")
    hole, post, _ = holed
    mean, variance = post.predict(hole)
    np.testing.assert_array_equal(post.predict(da.from_array(hole, (37, 2))), [mean, variance])
    np.testing.assert_array_equal(post.mean(hole[:3])[:, 0], mean[:3])
    np.testing.assert_array_equal(post.kernel.elwise(hole[:3])[:, 0], variance[:3])


def test_files_and_pickles_predict_the_same(holed, tmp_path):
    hole, post, _ = holed
    mercer.save(post, tmp_path / "field.mercer")
    for copy in mercer.load(tmp_path / "field.mercer"), pickle.loads(pickle.dumps(post)):
        assert copy.method == "vecchia"
        np.testing.assert_array_equal(copy.sample(hole, 2, seed=1), post.sample(hole, 2, seed=1))


def test_threads_change_no_bit(holed):
    hole, post, _ = holed
    x, before, results = post.points, mercer.get_num_threads(), []
    try:
        for threads in 1, 3:
            mercer.set_num_threads(threads)
            fitted = GP(Matern32()).fit(x, np.sin(9 * x[:, 0]) + np.cos(1e4 * x[:, 1]), neighbors=8)
            results.append([*fitted.prior.values, *fitted.sample(hole, seed=0)[:, 0]])
    finally:
        mercer.set_num_threads(before)
    assert results[0] == results[1]


def test_a_fit_finds_neighbours_in_the_kernels_own_units():
    x = np.random.default_rng(0).random((1500, 2)) * [1e5, 1e-3] + [1e9, 0]
    y = 300 + 20 * field(Matern32().stretch([2e3, 2e-3]), x)
    post, exact = (GP(Matern32()).fit(x, y, method=method) for method in ("vecchia", "exact"))
    assert post.converged
    np.testing.assert_allclose(post.prior.values, exact.prior.values, rtol=0.1)
    again = post.prior.log_marginal_likelihood(x, y, method="vecchia")
    assert post.log_marginal_likelihood == again


def test_a_function_of_the_inputs_sees_each_point_once_and_not_once_a_pair():
    x, seen = np.random.default_rng(0).random((500, 2)), []
    kernel = 2 * Matern32().stretch(0.3).transform(lambda z: seen.append(len(z)) or z**2)
    got = GP(kernel, noise=0.1).log_marginal_likelihood(x, x[:, 0], neighbors=20, gradient=True)
    plain = GP(2 * Matern32().stretch(0.3), noise=0.1)
    want = plain.log_marginal_likelihood(x**2, x[:, 0], neighbors=20, gradient=True)
    np.testing.assert_allclose(np.hstack(got), np.hstack(want), rtol=1e-10)
    assert sum(seen) < 10 * len(x)


def test_chords_agree_with_the_haversine_formula():
    x = np.random.default_rng(0).uniform([-360, -90], [360, 90], (50, 2))
    lon, lat = np.radians(x).T[:, :, None]
    haversine = np.sin((lat - lat.T) / 2) ** 2
    haversine += np.cos(lat) * np.cos(lat.T) * np.sin((lon - lon.T) / 2) ** 2
    chords = 2 * 6371.0088 * np.sqrt(haversine)
    np.testing.assert_allclose(Matern12().stretch(3000).spherical()(x), np.exp(-chords / 3000))
    with pytest.raises(ValueError, match=r"longitude and then latitude.*got 120"):
        EQ().spherical()([[45, 120]])
    with pytest.raises(ValueError, match=r"2 columns.*got 3"):
        EQ().spherical()(np.zeros((2, 3)))


def test_a_map_is_right_across_the_date_line(tmp_path):
    x = np.random.default_rng(0).uniform([160, 50], [200, 70], (1500, 2))
    y = field(Matern32().stretch(400).spherical(), x)
    x[:, 0] = (x[:, 0] + 180) % 360 - 180
    post = GP(Matern32().spherical()).fit(x, y, method="vecchia")
    assert post.prior.values[0] == pytest.approx(400, rel=0.25)
    assert post.prior.names == ["stretch", "scale", "mean", "noise"]
    mercer.save(post, tmp_path / "map.mercer")
    east = mercer.load(tmp_path / "map.mercer").predict([[180, 60]])
    np.testing.assert_allclose(east, post.predict([[-180, 60]]), rtol=1e-9)


def test_components_add_up(holed):
    hole, post, _ = holed
    x = post.points
    post = GP(Matern32().stretch(0.2) + Linear(), noise=0.01).condition(x, x[:, 0], neighbors=10)
    parts = [post.predict_mean(hole, component=i) for i in range(2)]
    np.testing.assert_allclose(sum(parts), post.predict_mean(hole), atol=1e-10)


def test_a_trend_that_would_round_the_rest_away_is_refused():
    x = np.random.default_rng(0).random((100, 2)) + 1.7e9
    with pytest.raises(np.linalg.LinAlgError, match="centre and scale"):
        GP(Matern32() + Linear(), noise=0.01).condition(x, x[:, 0] % 1, method="vecchia")


def test_the_regressor_takes_the_method(holed):
    from mercer.sklearn import GPRegressor

    x = holed[1].points
    y = 50 + np.sin(6 * x[:, 0]) + 0.1 * np.cos(1e4 * x[:, 1])
    model = GPRegressor(method="vecchia", neighbors=10, normalize_y=True).fit(x, y)
    assert model.posterior_.method == "vecchia"
    assert model.score(x, y) > 0.98


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neighbors": 0}, "neighbors must be"),
        ({"neighbors": 201}, "at most 200, or else at least n − 1 = 499"),
        ({"neighbors": 5, "method": "cg"}, 'neighbors need method "vecchia"'),
        ({"inducing": 5, "method": "vecchia"}, 'need method "inducing"'),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        GP(EQ(), noise=0.1).condition(np.arange(500), np.zeros(500), **options)


@pytest.mark.parametrize(("width", "best"), [(2, 'method="vecchia"'), (8, "inducing points")])
def test_a_memory_error_names_the_method_for_the_data(width, best):
    x = np.broadcast_to(0.0, (1_000_000, width))
    with pytest.raises(MemoryError, match=f"For {width} columns use {best}"):
        GP(EQ(), noise=0.1).condition(x, x[:, 0])


def test_too_few_inducing_points_give_a_warning():
    x = np.random.default_rng(0).uniform(0, 3, (300, 2))
    y = field(Matern52(), x)
    with pytest.warns(FitWarning, match='20 inducing points are too few.*method="exact"'):
        assert GP(Matern52()).fit(x, y, inducing=20).prior.noise > 0.02
    assert GP(Matern52()).fit(x, y, inducing=150).prior.noise < 0.012


def test_an_update_keeps_the_number_of_neighbours():
    x = np.random.default_rng(0).random((200, 2))
    gp = GP(Matern32(), noise=0.1)
    want = gp.condition(x, x[:, 0], neighbors=7).log_marginal_likelihood
    for n in 5, 150:
        post = gp.condition(x[:n], x[:n, 0], neighbors=7).update(x[n:], x[n:, 0])
        assert (post.method, post.log_marginal_likelihood) == ("vecchia", want)
