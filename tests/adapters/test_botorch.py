"""BoTorch's acquisition functions on a Mercer posterior, beside those on its own model."""

import numpy as np
import pytest
import torch
from botorch import acquisition
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from botorch.optim.utils import sample_all_priors
from gpytorch.kernels import MaternKernel
from gpytorch.means import ZeroMean
from gpytorch.mlls import ExactMarginalLogLikelihood
from torch.testing import assert_close

from mercer import Matern52, param
from mercer.botorch import Model
from mercer.distributions import Lognormal
from mercer.gp import GP, Bernoulli
from mercer.gpytorch import MercerKernel

X = torch.tensor(np.random.default_rng(0).uniform(size=(25, 2)))
BOUNDS = torch.tensor([[0.0, 0.0], [1.0, 1.0]], dtype=torch.float64)


def objective(x):
    return -(x - 0.3).square().sum(-1, keepdim=True)


Y = (objective(X) - objective(X).mean()) / objective(X).std()


def models():
    kernel = MaternKernel().double()
    kernel.lengthscale = 0.5
    theirs = SingleTaskGP(X, Y, covar_module=kernel, mean_module=ZeroMean(), outcome_transform=None)
    gp = GP(Matern52().stretch(kernel.lengthscale.item()), noise=theirs.likelihood.noise.item())
    return Model(gp.condition(X, Y)), theirs


MINIMISE = ScalarizedPosteriorTransform(-torch.ones(1).double())
ACQUISITIONS = {
    "LogEI": (1, lambda m: acquisition.LogExpectedImprovement(m, Y.max())),
    "UCB": (1, lambda m: acquisition.UpperConfidenceBound(m, 2.0, posterior_transform=MINIMISE)),
    "qLogEI": (3, lambda m: acquisition.qLogExpectedImprovement(m, Y.max(), X_pending=X[:1] / 2)),
    "qLogNEI": (2, lambda m: acquisition.qLogNoisyExpectedImprovement(m, X, cache_root=False)),
    "qUCB": (1, lambda m: acquisition.qUpperConfidenceBound(m, 2.0)),
}


@pytest.mark.parametrize("name", ACQUISITIONS)
def test_acquisitions_have_the_same_values_and_gradients(name):
    q, build = ACQUISITIONS[name]
    x = torch.tensor(np.random.default_rng(1).uniform(size=(4, q, 2)), requires_grad=True)
    found = []
    for model in models():
        torch.manual_seed(0)
        value = build(model)(x)
        found.append((value, torch.autograd.grad(value.sum(), x)))
    assert_close(*found, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("noise", [True, torch.tensor([[0.1], [0.2], [0.3]]).double()])
def test_noise_and_further_observations(noise):
    found = []
    for model in models():
        model.posterior(X)
        model = model.condition_on_observations(X[:2] / 2, Y[:2])
        posterior = model.posterior(X[:3] + 0.1, observation_noise=noise)
        found.append((posterior.mean, posterior.variance, posterior.mvn.covariance_matrix))
    assert_close(*found)


def test_a_loop_in_raw_units_finds_the_maximum():
    torch.manual_seed(0)
    x = 1000 * X[:6]
    for _ in range(6):
        y = 500 + 1e4 * objective(x / 1000)
        improvement = acquisition.LogExpectedImprovement(Model(GP(Matern52()).fit(x, y)), y.max())
        new, _ = optimize_acqf(improvement, 1000 * BOUNDS, q=1, num_restarts=2, raw_samples=64)
        x = torch.cat([x, new])
    assert (x - 300).norm(dim=1).min() < 30


def test_single_task_gp_fits_a_mercer_kernel():
    lengths = param([0.5, 0.5], prior=Lognormal(1.0, scale=[1.0, 2.0]))
    model = SingleTaskGP(X, Y, covar_module=MercerKernel(Matern52().stretch(lengths)))
    torch.manual_seed(0)
    sample_all_priors(model)
    assert len({0.5, *model.covar_module.kernel.params[0].values}) == 3
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    best, _ = optimize_acqf(acquisition.PosteriorMean(model), BOUNDS, 1, 2, 32)
    assert_close(best, torch.full((1, 2), 0.3).double(), atol=0.05, rtol=0)


def test_several_outputs_make_a_batch_of_kernels():
    kernel = MercerKernel(Matern52().stretch([0.5, 0.5]), batch_shape=[2])
    model = SingleTaskGP(X, torch.cat([Y, -Y], 1), covar_module=kernel)
    mean = model.posterior(X[:6].reshape(3, 2, 2)).mean
    assert_close(mean.reshape(6, 2), torch.cat([Y, -Y], 1)[:6], atol=0.1, rtol=0)
    assert kernel[1].kernel.params[0].values == pytest.approx([0.5, 0.5])


def test_what_is_no_gaussian_posterior_of_one_output_is_refused():
    with pytest.raises(TypeError, match="post must be a Posterior"):
        Model(GP(Matern52()))
    with pytest.raises(ValueError, match="post must have one output, got 2"):
        Model(GP(Matern52(), noise=0.1).condition(X, X))
    classes = Model(GP(Matern52(), likelihood=Bernoulli()).condition(X, Y > 0))
    with pytest.raises(ValueError, match="needs Gaussian noise"):
        classes.posterior(X, observation_noise=True)
