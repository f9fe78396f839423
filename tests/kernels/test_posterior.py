import tracemalloc

import numpy as np
import pytest

import mercer as m
from mercer import EQ, Delta, Linear, PosteriorKernel, PosteriorMean, SubspaceKernel, dense

RNG = np.random.default_rng(0)
Z, X, Y = RNG.normal(size=(6, 2)), RNG.normal(size=(5, 2)), RNG.normal(size=(4, 2))
K, L = EQ().stretch(1.5), m.RQ(2).shift(0, 1)


@pytest.mark.parametrize(
    "noisy", [K + 0.1 * Delta(), Linear() + 0.5 * Delta(), 2 * Delta()], ids=str
)
def test_definitions(noisy):
    inverse, observed = np.linalg.inv(dense(noisy(Z))), np.sin(Z[:, :1])
    explained = dense(K(Z, X)).T @ inverse @ dense(L(Z, Y))
    for given in (noisy(Z), dense(noisy(Z)), dense(noisy(Z)).tolist()):
        posterior = PosteriorKernel(Linear(), K, L, Z, given)
        np.testing.assert_allclose(dense(posterior(X, Y)), X @ Y.T - explained)
        np.testing.assert_allclose(posterior.elwise(X[:4], Y)[:, 0], np.diag(X @ Y.T - explained))
        np.testing.assert_allclose(
            dense(reversed(SubspaceKernel(K, L, Z, given))(Y, X)), explained.T
        )
        mean = PosteriorMean(3 * m.OneMean(), m.OneMean(), L, Z, given, observed[:, 0])
        np.testing.assert_allclose(mean(X), 3 + dense(L(Z, X)).T @ inverse @ (observed - 1))
    assert (posterior.k_ij, posterior.k_zi, posterior.k_zj, mean.k_zi) == (Linear(), K, L, L)


def test_derivatives_are_exact():
    inverse, slopes = np.linalg.inv(dense(K(Z))), dense(K.diff(None, 1)(Z, X))
    wanted = dense(K.diff(1)(X)) - slopes.T @ inverse @ slopes
    np.testing.assert_allclose(
        dense(PosteriorKernel(K, K, K, Z, K(Z)).diff(1)(X)), wanted, atol=1e-11
    )
    mean = PosteriorMean(m.ZeroMean(), m.ZeroMean(), K, Z, K(Z), Z[:, 0])
    np.testing.assert_allclose(mean.diff(1)(X), slopes.T @ inverse @ Z[:, :1], atol=1e-11)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_variance_is_never_negative(dtype):
    z = np.linspace(0, 40, 60).astype(dtype)
    posterior = PosteriorKernel(EQ(), EQ(), EQ(), z, EQ()(z))
    for variances in (
        posterior.elwise(z),
        posterior.elwise(z, z + 0),
        np.diag(dense(posterior(z))),
    ):
        assert 0 <= variances.min() <= variances.max() < 1e4 * np.finfo(dtype).eps


def test_later_changes_to_the_data_do_not_matter():
    z, matrix, y = Z.copy(), dense(K(Z)), Z[:, 0].copy()
    kernel, mean = (
        PosteriorKernel(K, K, K, z, matrix),
        PosteriorMean(m.ZeroMean(), m.ZeroMean(), K, z, matrix, y),
    )
    before = dense(kernel(X)), mean(X)
    z[:], matrix[:], y[:] = 0, 0, 0
    np.testing.assert_array_equal(dense(kernel(X)), before[0])
    np.testing.assert_array_equal(mean(X), before[1])


def test_elwise_forms_no_large_matrix():
    z, x = np.linspace(0, 300, 300), np.linspace(0, 300, 100_001)
    posterior = PosteriorKernel(EQ(), EQ(), EQ(), z, EQ()(z))
    tracemalloc.start()
    variances = posterior.elwise(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25e6
    np.testing.assert_allclose(
        variances[::9999, 0], np.diag(dense(posterior(x[::9999]))), atol=1e-12
    )


def test_faults_are_named():
    with pytest.raises(ValueError, match=r"K_z: .*positive definite"):
        PosteriorKernel(K, K, K, Z, -np.eye(6))
    with pytest.raises(ValueError, match=r"A must have .* 6 points of z, got shape \(5, 5\)"):
        SubspaceKernel(K, K, Z, K(X))
    with pytest.raises(ValueError, match=r"y must be a column .* 6 points"):
        PosteriorMean(m.ZeroMean(), m.ZeroMean(), K, Z, K(Z), [1, 2])
    with pytest.raises(TypeError, match="m_i must be a mean, got StretchedKernel"):
        PosteriorMean(K, m.ZeroMean(), K, Z, K(Z), Z[:, 0])


def test_repeated_points_without_noise():
    z, k = np.array([0, 0, 1, 1, 2]), EQ()
    mean = PosteriorMean(m.ZeroMean(), m.ZeroMean(), k, z, k(z), z**2)
    np.testing.assert_allclose(mean(z)[:, 0], z**2, atol=1e-9)
    np.testing.assert_allclose(PosteriorKernel(k, k, k, z, k(z)).elwise(z), 0, atol=1e-9)


def conditioned_in_turn(k, z, y):
    mean = m.ZeroMean()
    for i in range(len(z)):
        parts = z[i : i + 1], k(z[i : i + 1]) + 0.1 * np.eye(1)
        mean = PosteriorMean(mean, mean, k, *parts, y[i : i + 1])
        k = PosteriorKernel(k, k, k, *parts)
    return mean, k


def test_a_long_chain_of_posteriors_is_one_posterior():
    z, y = np.random.default_rng(1).normal(size=(2, 25))
    gain = np.linalg.solve(dense(K(z)) + 0.1 * np.eye(25), dense(K(z, X[:, 0])))
    mean, k = conditioned_in_turn(K, z, y)
    np.testing.assert_allclose(mean(X[:, 0])[:, 0], y @ gain)
    np.testing.assert_allclose(dense(k(X[:, 0])), dense(K(X[:, 0])) - dense(K(X[:, 0], z)) @ gain)


def test_a_chain_of_posteriors_follows_its_tensors():
    import torch

    z, y = np.random.default_rng(1).normal(size=(2, 14))
    length = torch.tensor(1.5, dtype=torch.float64, requires_grad=True)
    prior = EQ().stretch(length)
    whole = PosteriorMean(m.ZeroMean(), m.ZeroMean(), prior, z, (prior + 0.1 * Delta())(z), y)
    slopes = [
        torch.autograd.grad(mean(X[:, 0]).sum(), length)
        for mean in (whole, conditioned_in_turn(prior, z, y)[0])
    ]
    torch.testing.assert_close(*slopes)


def test_no_observations_leave_the_prior():
    nothing = Z[:0], K(Z[:0])
    np.testing.assert_array_equal(dense(PosteriorKernel(K, K, K, *nothing)(X)), dense(K(X)))
    np.testing.assert_array_equal(PosteriorMean(m.OneMean(), m.ZeroMean(), K, *nothing, [])(X), 1)


def test_values_that_went_into_a_factorisation_cannot_change():
    k = 2 * PosteriorKernel(K, K, K, Z, K(Z))
    assert [p.fixed for p in k.params] == [True, False]
    np.testing.assert_allclose(dense(k.with_values([1.5, 6])(X)), 3 * dense(k(X)))
    with pytest.raises(ValueError, match="build the posterior again"):
        k.with_values([4, 2])
    tied = m.param(1.5)
    posterior = PosteriorKernel(EQ().stretch(tied), K, K, Z, K(Z))
    assert [p.fixed for p in (m.Matern12().stretch(tied) + posterior).params] == [True]
