"""One job with each extra. `make test-floors` runs these on the oldest versions."""

import autograd
import dask.array as da
import numpy as np
import pytest
import torch
from botorch.acquisition import PosteriorMean, qLogExpectedImprovement
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from matplotlib.figure import Figure
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from mercer import EQ, dense, sml
from mercer.botorch import Model
from mercer.distributions import Normal
from mercer.functional import lp_loss
from mercer.gp import GP
from mercer.gpytorch import MercerKernel as TorchKernel
from mercer.sklearn import MercerKernel

X, Y = np.random.default_rng(0).normal(size=(2, 20, 2))
MATRIX = np.exp(-0.5 * np.square(X[:, None] - Y).sum(-1))


def test_autograd_by_a_python_float():
    def total(c):
        return dense((c * EQ().stretch([c, 1.0]))([[0, 0]], [[1, 0]])).sum() + lp_loss(c, -1.0)

    assert autograd.grad(total)(1.0) == pytest.approx(2 * np.exp(-0.5) + 1)


def test_botorch_and_gpytorch():
    x = torch.linspace(0, 1, 9).double()[:, None]
    y, bounds = -(x - 0.3).square(), torch.tensor([[0.0], [1.0]]).double()
    ours = Model(GP(EQ(), noise=1e-6).condition(x, y))
    theirs = SingleTaskGP(x, y, covar_module=TorchKernel(EQ().stretch(0.3)))
    for acquisition in qLogExpectedImprovement(ours, -0.01), PosteriorMean(theirs):
        best, _ = optimize_acqf(acquisition, bounds, q=1, num_restarts=2, raw_samples=32)
        assert best.item() == pytest.approx(0.3, abs=0.05)


def test_dask():
    x, y = da.from_array(X, (7, 2)), da.from_array(Y, (9, 2))
    np.testing.assert_allclose(EQ()(x, y).compute(), MATRIX)
    np.testing.assert_allclose(lp_loss(x, y).compute(), np.linalg.norm(X - Y))


def test_scikit_learn():
    ours, theirs = (
        GaussianProcessRegressor(kernel, alpha=0.1).fit(X, np.sin(X[:, 0])).predict(Y)
        for kernel in (MercerKernel(EQ().stretch(2)), RBF(2))
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_plots():
    axes = Figure().subplots(3)
    EQ().plot([0, 1], axes=axes[:2])
    GP(EQ(), noise=0.1).condition(X[:, 0], Y[:, 0]).plot(ax=axes[2])
    np.testing.assert_allclose(axes[0].lines[0].get_ydata(), np.exp([0, -0.5]))
    assert axes[2].lines


def test_a_float32_product_ignores_autocasting():
    matrix = EQ()(*(torch.tensor(points).float() for points in (X, Y)))
    with torch.autocast("cpu"):
        found = dense(matrix @ torch.tensor(Y).float())
    np.testing.assert_allclose(found, MATRIX @ Y, atol=1e-5)


def test_compiling_around_a_loop_that_breaks_the_graph():
    def total(x, y):
        result = 0
        for _ in range(2):
            result = result + dense(EQ()(x, y)).sum().item() + lp_loss(x, y)
        return result

    found = torch.compile(total, backend="aot_eager")(torch.tensor(X), torch.tensor(Y))
    np.testing.assert_allclose(found, 2 * (MATRIX.sum() + np.linalg.norm(X - Y)))


def test_a_compiled_function_may_use_a_distribution():
    def estimate(mu):
        posterior = Normal(mu, 0.5)
        return posterior.log_pdf(posterior.rvs(3, random_state=0)).sum() + posterior.pdf(0.0).sum()

    mu = torch.tensor([0.3, 0.4], requires_grad=True)
    values = torch.compile(estimate, backend="aot_eager")(mu), estimate(mu)
    torch.testing.assert_close(*[(value, torch.autograd.grad(value, mu)) for value in values])


@pytest.mark.parametrize("compile", [lambda f: f, torch.compile(backend="aot_eager")])
def test_a_bayesian_training_step(compile):
    layer, x = sml.BayesianLinear(2, 2, sampling=False).double(), torch.tensor(X)
    loss, divergence = sml.LpLoss(3), sml.GaussianKullbackLeiblerDivergence()
    objective = compile(lambda: loss(layer(x), x) + divergence(layer))
    by_hand = (layer(x) - x).norm(3) + layer.weight_mu.square().sum() / (2 * 0.1**2)
    found, expected = (torch.autograd.grad(v, layer.weight_mu) for v in (objective(), by_hand))
    torch.testing.assert_close(found, expected)
