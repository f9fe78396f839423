"""Mercer's kernels in scikit-learn, against scikit-learn's own."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.decomposition import KernelPCA
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import check_estimator

import mercer
from mercer import CEQ, EQ, RQ, Delta, Linear, Matern12, Matern52, dense, fixed, param
from mercer.sklearn import GPRegressor, MercerKernel, from_sklearn

rng = np.random.default_rng(0)
X, NEW = rng.uniform(-2, 2, (40, 2)), rng.uniform(-2, 2, (7, 2))
X[1] = NEW[0] = X[0]
Y = np.sin(2 * X[:, 0]) + 0.3 * X[:, 1] ** 2 + 0.1 * rng.normal(size=40)


def close(found, expected, tolerance=1e-11):
    np.testing.assert_allclose(found, expected, tolerance, tolerance)


@pytest.mark.parametrize("k", [EQ(), Linear() + 1], ids=str)
def test_a_kernel_is_a_callable_and_its_matrix_is_precomputed(k):
    stock = {"kernel": "rbf"} if k == EQ() else {"kernel": "poly", "degree": 1, "coef0": 1}
    stock["gamma"] = 0.5 if k == EQ() else 1
    for machine, y, method in (SVC, Y > 0, "decision_function"), (SVR, Y, "predict"):
        ours, theirs = clone(machine(kernel=k, tol=1e-5)), machine(tol=1e-5, **stock)
        close(*(getattr(model.fit(X, y), method)(NEW) for model in (ours, theirs)), 1e-3)
    expected = KernelRidge(**stock).fit(X, Y).predict(NEW)
    close(KernelRidge(kernel="precomputed").fit(k(X), Y).predict(k(NEW, X)), expected)
    close(KernelRidge(kernel=MercerKernel(k)).fit(X, Y).predict(NEW), expected)
    expected = KernelPCA(2, **stock).fit(X).transform(NEW)
    close(KernelPCA(2, kernel="precomputed").fit(k(X)).transform(k(NEW, X)), expected)
    scores = cross_val_score(KernelRidge(kernel="precomputed"), k(X), Y)
    close(scores, cross_val_score(KernelRidge(**stock), X, Y))


@pytest.mark.parametrize(
    "theirs",
    [
        2.0 * sk.RBF([0.5, 3], (0.1, 10)) + sk.WhiteKernel(0.3),
        *(sk.Matern(0.7, nu=nu) for nu in (0.5, 1.5, 2.5, np.inf)),
        sk.RationalQuadratic(1.3, 0.6) * sk.RBF(2, "fixed") + 1.0,
        (sk.Matern([1, 2], nu=0.5) + 0.5) ** 3,
        sk.ExpSineSquared(0.8, 1.7) * sk.ConstantKernel(3),
        sk.RBF(1, "fixed"),
        sk.WhiteKernel(),
    ],
    ids=str,
)
def test_a_converted_kernel_has_the_same_theta_values_and_gradients(theirs):
    width = 1 if "Sine" in str(theirs) else 2
    x, new = X[:, :width], NEW[:, :width]
    ours = MercerKernel(from_sklearn(theirs, n_features=width))
    # Mercer lists a scale after what it scales, and no two values are alike here.
    order = np.argsort(ours.theta, stable=True)[np.argsort(np.argsort(theirs.theta, stable=True))]
    close(ours.theta[order], theirs.theta)
    close(ours.bounds[order], theirs.bounds.reshape(-1, 2))
    close(ours(x), theirs(x))
    close(ours(new, x), theirs(new, x))
    close(ours(x, x), theirs(x, x))
    close(ours.diag(x), theirs.diag(x))
    (matrix, gradient), expected = ours(x, eval_gradient=True), theirs(x, eval_gradient=True)
    close(matrix, expected[0])
    close(gradient[..., order], expected[1])
    assert ours.is_stationary()


@pytest.mark.parametrize(
    "theirs",
    [sk.DotProduct(0.7) ** 2, sk.Matern(0.7, nu=0.8), sk.RBF(1e6), MercerKernel(Linear()) + 2.0],
    ids=str,
)
def test_other_conversions_keep_the_values(theirs):
    close(dense(from_sklearn(theirs)(NEW, X)), theirs(NEW, X))


def test_what_would_convert_to_another_kernel_is_refused():
    class Other(sk.RBF):
        pass

    for kernel, kind, message in [
        (sk.ExpSineSquared(), ValueError, "n_features must be 1"),
        (sk.RBF() ** 0.5, ValueError, "exponent must be .* got 0.5"),
        (sk.RBF([1, 1], [(0.1, 2), (0.1, 3)]), ValueError, "one pair for all columns"),
        (sk.RBF() + Other(), TypeError, "got Other"),
        (sk.PairwiseKernel(), TypeError, "got PairwiseKernel"),
        (EQ(), TypeError, "got EQ"),
    ]:
        with pytest.raises(kind, match=message):
            from_sklearn(kernel)


class Ripple(mercer.Kernel):
    pass


@mercer.pairwise.dispatch
def _(k: Ripple, x: np.ndarray, y: np.ndarray):
    return np.cos(x.sum(1)[:, None] - y.sum(1))


TIED = param(1.3)


@pytest.mark.parametrize(
    "k",
    [
        CEQ(0.7).stretch([0.5, 2]).stretch(param(2.0)) / param(3.0),
        TIED * EQ().stretch(TIED) + RQ(TIED).stretch(fixed(2)),
        Linear().stretch([2, 3]).shift([-1, 0.5]) * Linear() + 0.1 * Delta(),
        Matern12().stretch([1, 2, 3, 4]).periodic([3, 5]),
        Matern52().stretch([2, 3]).diff(0, 1),
        EQ().stretch(2).transform(np.sin).stretch([0.7, 1.4]),
        2 * Ripple().stretch(3) - 0.5 * EQ().stretch(2, 3).shift(1, 0),
        mercer.ChangePoint(mercer.Cosine([2, 3]), mercer.Matern(0.8).stretch(2), -0.5, 3),
        mercer.SpectralMixture([1, 2], [[0.1, 0.2], [0.3, 0.4]], [0.2, 0.3]),
        mercer.Coregion([[1, -2], [0.5, 3]], 0.2).transform(lambda x: x[:, 0] > 0),
        mercer.Polynomial(3, 0.5) + mercer.Wendland().stretch([2, 3]) + mercer.Wiener().stretch(2),
        mercer.DecayingKernel(2, [0.5, 1]) + mercer.LogKernel().stretch([3]).select([1]),
    ],
    ids=str,
)
@pytest.mark.parametrize("n", [1, 300])
def test_gradients_match_finite_differences(k, n):
    x, kernel = np.random.default_rng(n).uniform(-2, 2, (n, 2)), MercerKernel(k)
    x[-1] = x[0]
    matrix, gradient = kernel(x, eval_gradient=True)
    close(matrix, dense(k(x)))
    assert gradient.shape == (n, n, kernel.n_dims)
    for p, step in enumerate(1e-6 * np.eye(kernel.n_dims)):
        above, below = (kernel.clone_with_theta(kernel.theta + s)(x) for s in (step, -step))
        close(gradient[..., p], (above - below) / 2e-6, 1e-6)


def test_theta_bounds_and_clones():
    k = fixed(2) * EQ().stretch(param([1, 3], (0.3, 7))) - 0.5 * Linear().shift(-4)
    kernel = MercerKernel(k)
    names = [(each.name, each.fixed) for each in kernel.hyperparameters]
    assert names == [("stretch_0", 0), ("scale_0", 1), ("shift_0", 0), ("scale_1", 0)]
    close(kernel.theta, [0, np.log(3), -4, -0.5])
    close(kernel.bounds, [*np.log([[0.3, 7]] * 2), *[[-1e5, 1e5]] * 2])
    # The last value changes its sign, and must not become a logarithm on the way.
    for theta in kernel.bounds.T:
        moved = kernel.clone_with_theta(theta)
        for twin in moved, clone(moved + 1).k1, pickle.loads(pickle.dumps(moved)):
            close(twin.theta, theta)
            assert twin == moved != kernel
    assert kernel.kernel is k
    assert kernel.set_params(kernel=EQ()).n_dims == 0


def test_the_adapter_reads_points_as_scikit_learn_does():
    kernel = MercerKernel(EQ())
    for x in X.astype("f4"), X[0], pd.DataFrame(X), X.round().astype(int).tolist():
        np.testing.assert_allclose(kernel(x), sk.RBF()(np.asarray(x, float)), 1e-13, strict=True)
    for call, kind, message in [
        (lambda: MercerKernel(sk.RBF()), TypeError, "kernel must be a kernel, got RBF"),
        (lambda: kernel(X, X, eval_gradient=True), ValueError, "Y must be None"),
        (lambda: kernel(X[None]), ValueError, r"X must have shape \(n, d\)"),
        (lambda: kernel.clone_with_theta([1]), ValueError, r"theta must have shape \(0,\)"),
    ]:
        with pytest.raises(kind, match=message):
            call()


def test_scikit_learns_gaussian_processes_reach_the_same_fit():
    theirs = 1.0 * sk.Matern([1, 1], nu=2.5) + sk.WhiteKernel(0.1)
    mixed = MercerKernel(param(1.0) * Matern52().stretch(param([1, 1]))) + sk.WhiteKernel(0.1)
    expected = GaussianProcessRegressor(theirs).fit(X, Y)
    for ours in MercerKernel(from_sklearn(theirs)), mixed:
        found = GaussianProcessRegressor(ours, n_restarts_optimizer=1, random_state=0).fit(X, Y)
        close(found.predict(NEW, return_std=True), expected.predict(NEW, return_std=True), 1e-4)
    theirs = sk.ConstantKernel(5, "fixed") * sk.RBF()
    pair = MercerKernel(from_sklearn(theirs)), theirs
    close(*(GaussianProcessClassifier(k).fit(X, Y > 0).predict_proba(NEW) for k in pair), 1e-6)


def test_the_regressor_passes_scikit_learns_checks():
    results = check_estimator(GPRegressor(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("normalize_y", [False, True])
def test_the_regressor_agrees_with_scikit_learns(normalize_y):
    y, theirs = 3 * Y + 2, 2.0 * sk.RBF([1, 2])
    ours = GPRegressor(from_sklearn(theirs), mean=0, optimize=False, normalize_y=normalize_y)
    ours.fit(X, y)
    # scikit-learn reports its likelihood and its kernel in the scaled units.
    unit = y.std() if normalize_y else 1.0
    change = len(y) * np.log(unit)
    stock = GaussianProcessRegressor(theirs, alpha=0.1, optimizer=None, normalize_y=normalize_y)
    stock.fit(X, y)
    close(ours.log_marginal_likelihood_value_ + change, stock.log_marginal_likelihood_value_)
    for options in {}, {"return_std": True}, {"return_cov": True}:
        close(*(np.c_[model.predict(NEW, **options)] for model in (ours, stock)))
    mean, deviation = stock.predict(NEW, return_std=True)
    draws = (ours.sample_y(NEW, 4000).T - mean) / deviation
    close([draws.mean(0), draws.std(0) - 1], 0, 0.06)

    ours.set_params(optimize=True, noise=0.1).fit(X, y)
    stock.set_params(kernel=theirs + sk.WhiteKernel(0.1), alpha=0, optimizer="fmin_l_bfgs_b")
    best = stock.fit(X, y).log_marginal_likelihood_value_
    close(ours.log_marginal_likelihood_value_ + change, best, 1e-6)
    close(ours.noise_, unit**2 * stock.kernel_.k2.noise_level, 1e-3)
    close(dense(ours.kernel_(X)), unit**2 * stock.kernel_.k1(X), 1e-3)
    close(ours.posterior_.predict_mean(NEW), stock.predict(NEW), 1e-4)
    assert ours.posterior_.converged


def test_the_default_regressor_needs_no_scaling():
    x, y = load_diabetes(return_X_y=True, scaled=False, as_frame=True)
    model = GPRegressor().fit(x[:330], y[:330])
    linear = LinearRegression().fit(x[:330], y[:330])
    assert model.score(x[330:], y[330:]) > linear.score(x[330:], y[330:]) - 0.02 > 0.5
    assert "stretch[bmi]" in model.posterior_.prior.names


@pytest.mark.parametrize(
    "theirs",
    [
        sk.RBF() + sk.WhiteKernel(),
        sk.RBF(length_scale_bounds=(0.01, 0.2)) + sk.WhiteKernel(),
        (sk.Matern([1, 1]) + sk.DotProduct()) * sk.RBF(9, "fixed") + sk.WhiteKernel(),
    ],
    ids=str,
)
def test_a_converted_kernel_is_tuned_just_as_scikit_learn_tunes_it(theirs):
    ours = GPRegressor(from_sklearn(theirs), mean=0).fit(X, Y)
    stock = GaussianProcessRegressor(theirs, alpha=0).fit(X, Y)
    close(dense(ours.kernel_(X)), stock.kernel_(X), 2e-3)
    assert ours.noise_ == 0


def test_a_released_pickle_of_a_scaled_regressor_predicts_as_it_did():
    stored = Path(__file__).with_name("testdata") / "regressor-0.1.0.pickle"
    model, x, expected = pickle.loads(stored.read_bytes())
    close(model.predict(x, return_std=True), expected)


def test_white_noise_is_not_mistaken_for_signal_at_a_training_point():
    theirs = sk.RBF() + sk.WhiteKernel(0.5)
    ours = GPRegressor(from_sklearn(theirs), noise=0, optimize=False).fit(X, Y)
    stock = GaussianProcessRegressor(theirs, alpha=0, optimizer=None).fit(X, Y)
    for options in {"return_std": True}, {"return_cov": True}:
        close(*(np.c_[model.predict(X, **options)] for model in (ours, stock)))
    close(MercerKernel(EQ() + 0.5 * Delta())(X, X), theirs(X, X))


def test_a_search_over_kernels_in_a_pipeline_on_two_processes():
    pipeline = make_pipeline(StandardScaler(), GPRegressor(noise=param(0.1, (1e-4, 1))))
    grid = {"gpregressor__kernel": [2 * Linear(), 2 * EQ().stretch([1.5, 2])]}
    grid["gpregressor__inducing"] = [None, 20]
    table = pd.DataFrame(X, columns=["a", "b"])
    apart, together = (GridSearchCV(pipeline, grid, cv=3, n_jobs=n).fit(table, Y) for n in (2, 1))
    close(*(search.cv_results_["mean_test_score"] for search in (apart, together)), 1e-6)
    assert apart.best_params_["gpregressor__kernel"] == 2 * EQ().stretch([1.5, 2])
    assert apart.best_score_ > 0.8


def test_the_regressors_edges():
    flat = GPRegressor(optimize=False, normalize_y=True).fit(X[:3], [0.1] * 3)
    mean, deviation = flat.predict([[50, 50]], return_std=True)
    close([mean, deviation], [[0.1], [1]])
    with pytest.raises(TypeError, match="use from_sklearn"):
        GPRegressor(sk.RBF()).fit(X, Y)
    with pytest.raises(ValueError, match="at most one of"):
        flat.predict(X, return_std=True, return_cov=True)


def test_their_kernels_do_not_pass_for_functions():
    with pytest.raises(TypeError, match=r"got the kernel sklearn\..*RBF"):
        EQ() * sk.RBF()
