"""Users' own kernels and means."""

import lab as B
import numpy as np
import pytest

import mercer as m
from kernels.examples import Gaussian
from mercer import EQ, RQ, Diagonal, Kernel, Linear, Mean, dense, identical, pairwise

X = np.random.default_rng(0).normal(size=(300, 2))


def test_recipe_joins_the_algebra():
    k = Gaussian(2)
    assert k == Gaussian(2) and hash(k) == hash(Gaussian(2))
    assert k != Gaussian(3) and k != EQ() and EQ() != k and k != Noise()
    assert str(k + Gaussian(2)) == "2 * Gaussian(2)"
    assert (k + Gaussian(3)).display(float) == "Gaussian(2.0) + Gaussian(3.0)"
    assert k * Linear() + RQ(1) == RQ(1) + Linear() * Gaussian(2)
    assert (k * EQ()).stationary and not Noise().stationary
    assert (k + EQ()).term(0) is k


def test_recipe_composes():
    def compose(k):
        return ((3 * k + Linear()) * RQ(2)).stretch([1, 2]).shift(0, 1)

    for ours, theirs in [
        (EQ().stretch(2), Gaussian(2)),
        map(compose, (EQ().stretch(2), Gaussian(2))),
    ]:
        np.testing.assert_allclose(dense(theirs(X[:9].tolist(), X)), dense(ours(X[:9], X)))
        np.testing.assert_allclose(theirs.elwise(X, X[::-1]), ours.elwise(X, X[::-1]))
        found, wanted = (dense(k.diff(0, 1)(X[:9])) for k in (theirs, ours))
        np.testing.assert_allclose(found, wanted, atol=1e-7)


def test_changes_to_a_kernel_of_ones_own_are_seen():
    own = Gaussian(1)
    k = 2 * own
    k(X)
    own.length = 3
    np.testing.assert_allclose(dense(k(X)), dense((2 * EQ().stretch(3))(X)))


class Noise(Kernel):
    """It has no `elwise`, tells the very same inputs, and takes only vectors."""


@pairwise.dispatch
def _(k: Noise, x: B.Numeric, y: B.Numeric):
    assert x.ndim == 1 and len(x) * len(y) < 50_000
    return Diagonal(x**2) if x is y else np.subtract.outer(x, y)


def test_structure_rank_and_identity_reach_the_user():
    x = X[:, 0]
    assert type(Noise()(x[:9])) is Diagonal
    np.testing.assert_allclose(dense((2 * Noise())(x[:9])), np.diag(2 * x[:9] ** 2))
    np.testing.assert_allclose(Noise().elwise(x)[:, 0], x**2)
    np.testing.assert_allclose((2 * Noise()).elwise(x, [1])[:, 0], 2 * (x - 1))


class Labelled:
    def __init__(self, points):
        self.points = points


@pairwise.dispatch
def _(k: Kernel, x: Labelled, y: Labelled):
    return pairwise(k, x.points, y.points)


def test_methods_for_inputs_of_ones_own():
    np.testing.assert_array_equal(dense((2 * EQ())(Labelled(X))), dense((2 * EQ())(X)))


class Named(RQ):
    def render(self, formatter):
        return f"Named({self.alpha})"


def test_subclass_of_a_built_in_kernel():
    k = Named(2)
    assert str(3 * k) == "3 * Named(2)" and k.stationary
    np.testing.assert_allclose(dense((3 * k)(X)), dense((3 * RQ(2))(X)))
    np.testing.assert_allclose(k.elwise(X, X[::-1]), RQ(2).elwise(X, X[::-1]))


class Slope(Mean):
    def __call__(self, x):
        return B.uprank(x)[..., :1] * 3


def test_mean_of_ones_own():
    np.testing.assert_allclose((Slope().shift(1) + 2)(X), 3 * X[:, :1] - 1)
    np.testing.assert_allclose(Slope().diff(0)(X), 3)


class Misshapen(Kernel):
    pass


@pairwise.dispatch
def _(k: Misshapen, x: B.Numeric, y: B.Numeric):
    return np.ones((2, 7))


def test_faults_in_a_users_class_are_named():
    class Blank(Kernel):
        pass

    class Empty(Mean):
        pass

    with pytest.raises(RuntimeError, match=r"Blank has no method.*@pairwise.dispatch"):
        (Blank() + EQ())(X)
    with pytest.raises(RuntimeError, match="Empty must define __call__"):
        (Empty() + m.OneMean())(X)
    with pytest.raises(ValueError, match=r"Misshapen must have shape \(300, 300\), got \(2, 7\)"):
        (2 * Misshapen())(X)


def test_what_mlkernels_refuses_is_refused_alike():
    for call in (Kernel(), Kernel().elwise, 2 * Kernel() + EQ(), Mean(), Mean() + 1):
        with pytest.raises(RuntimeError, match=r"Kernel has no method|Mean must define"):
            call(X)
    with pytest.raises(RuntimeError, match="diff needs a column"):
        EQ().diff(None, None)


def test_methods_for_a_mean_beside_a_kernel():
    @m.mean_var.dispatch
    def _(mean: Slope, kernel: Noise, x):
        return "both"

    @m.mean_var_diag.dispatch(precedence=1)
    def _(mean: Slope, kernel: Noise, x):
        return "diagonal"

    assert m.mean_var(Slope(), Noise(), X) == "both"
    assert m.mean_var_diag(Slope(), Noise(), X) == "diagonal"
    np.testing.assert_array_equal(m.mean_var_diag(Slope(), EQ(), X)[1], 1)


def test_identical():
    assert identical(2, 2.0) and identical([1, np.ones(2)], (1, np.ones(2)))
    assert not identical(np.ones(2), np.ones(3)) and not identical(object(), object())


def test_recipe_with_the_packages_that_mlkernels_uses():
    import matrix

    class Theirs(Kernel):
        pass

    @pairwise.dispatch
    def _(k: Theirs, x: B.Numeric, y: B.Numeric):
        return matrix.Dense(B.exp(-B.pw_dists2(x, y) / 2))

    np.testing.assert_allclose(B.dense(Theirs()(X)), dense(EQ()(X)))
    np.testing.assert_allclose(B.dense((Theirs() * RQ(2))(X)), dense((EQ() * RQ(2))(X)))
