import copy
import pickle

import lab as B
import numpy as np
import pytest

from kernels.examples import Gaussian, covariances
from mercer import EQ, Kernel, Matern12, Polynomial, PosteriorKernel, dense, elwise, pairwise
from mercer.matrix import whiten
from mercer.testing import check_kernel

X = np.random.default_rng(0).normal(size=(11, 2))


@pytest.mark.parametrize("k", covariances(), ids=str)
def test_kernel_conforms(k):
    check_kernel(k, X)


@pytest.mark.parametrize("k", covariances(), ids=str)
def test_copies_and_pickles_give_the_same_bits(k):
    fresh = pickle.loads(pickle.dumps(k))
    wanted = dense(k(X))
    for other in (fresh, pickle.loads(pickle.dumps(k)), copy.copy(k), copy.deepcopy(k)):
        assert type(other) is type(k)
        assert str(other) == str(k)
        np.testing.assert_array_equal(dense(other(X)), wanted)


@pytest.mark.parametrize("n", [3, 10, 40, 100])
@pytest.mark.parametrize("points", [2, 30, 200])
def test_bits_do_not_depend_on_whether_a_factor_was_kept(n, points):
    """Go and LAPACK round differently, and which one factorises or solves depends on sizes."""
    rng = np.random.default_rng(n)
    z, x = rng.normal(size=(n, 2)), rng.normal(size=(points, 2))
    matrix, b = EQ()(z) + 0.1 * np.eye(n), rng.normal(size=(n, points))
    np.testing.assert_array_equal(dense(whiten(matrix, b)), dense(whiten(matrix, b)))
    k = PosteriorKernel(EQ(), EQ(), EQ(), z, dense(matrix))
    np.testing.assert_array_equal(dense(copy.deepcopy(k)(x)), dense(k(x)))


@pytest.mark.parametrize("k", covariances(), ids=str)
def test_float32_stays_float32(k):
    single = X.astype(np.float32)
    wanted = dense(k(single.astype(float)))
    for found, reference in (dense(k(single)), wanted), (k.elwise(single)[:, 0], np.diag(wanted)):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, reference, atol=1e-5 * abs(wanted).max())


@pytest.mark.parametrize("k", covariances(), ids=str)
def test_no_points_give_empty_results(k):
    assert dense(k(X[:0])).shape == (0, 0)
    assert dense(k(X, X[:0])).shape == (11, 0)
    assert dense(k(np.empty((0, 3, 2)))).shape == (0, 3, 3)
    assert k.elwise(X[:0]).shape == (0, 1)
    np.testing.assert_array_equal(k.matvec(X, X[:0], np.empty(0)), np.zeros(11))


@pytest.mark.parametrize("k", covariances(), ids=str)
def test_input_gradients_match_finite_differences(k):
    rng = np.random.default_rng(1)
    y, cotangent = rng.normal(size=(5, 2)), rng.normal(size=(11, 5))
    _, by_x, by_y = k.gradient(X, y, cotangent, inputs=True)
    dx, dy = 1e-6 * rng.normal(size=X.shape), 1e-6 * rng.normal(size=y.shape)
    change = np.sum(cotangent * (dense(k(X + dx, y + dy)) - dense(k(X - dx, y - dy)))) / 2
    assert np.sum(by_x * dx) + np.sum(by_y * dy) == pytest.approx(change, rel=1e-5, abs=1e-14)


class Boastful(Polynomial):
    _stationary = True


class Careless(Kernel):
    pass


@pairwise.dispatch
def _(k: Careless, x: B.Numeric, y: B.Numeric):
    return EQ()(x, y)


@elwise.dispatch
def _(k: Careless, x: B.Numeric, y: B.Numeric):
    return Matern12().elwise(x, y)


@pytest.mark.parametrize(
    ("k", "fault"),
    [
        (EQ().shift(0, 1), "transpose"),
        (EQ() - Matern12(), "eigenvalue"),
        (Boastful(2), "stationary"),
        (Careless(), "elwise"),
        (Gaussian(np.nan), "finite"),
    ],
)
def test_suite_finds_faults(k, fault):
    with pytest.raises(AssertionError, match=fault):
        check_kernel(k, X)
