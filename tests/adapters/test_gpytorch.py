"""MercerKernel in GPyTorch's own models, beside GPyTorch's own kernels."""

import copy
import pickle

import gpytorch
import numpy as np
import pytest
import scipy.stats
import torch
from gpytorch.kernels import MaternKernel, ScaleKernel
from torch.testing import assert_close

from mercer import EQ, Linear, Matern52, fixed, param
from mercer.distributions import Lognormal
from mercer.gp import GP
from mercer.gpytorch import MercerKernel

X, NEW = torch.tensor(np.random.default_rng(0).uniform(-2, 2, (2, 40, 3)))
Y = X[:, 0].sin() + 0.1 * torch.tensor(np.random.default_rng(1).normal(size=40))


def pair(batch=(), active_dims=None):
    """Return our kernel and theirs, with equal values that differ over the batch."""
    width, batch = len(active_dims or range(3)), torch.Size(batch)
    ours = MercerKernel(2 * Matern52().stretch(np.ones(width)), batch, active_dims).double()
    base = MaternKernel(ard_num_dims=width, batch_shape=batch, active_dims=active_dims)
    theirs = ScaleKernel(base, batch_shape=batch).double()
    torch.manual_seed(0)
    with torch.no_grad():
        base.lengthscale = ours.raw_stretch.uniform_(-0.5, 0.5).exp()[..., None, :]
        theirs.outputscale = ours.raw_scale.uniform_(-0.5, 0.5).exp()[..., 0]
    return ours, theirs


@pytest.mark.parametrize("active_dims", [None, (2, 0)])
@pytest.mark.parametrize(
    ("batch", "of_points"), [((), ()), ((), (2,)), ((2,), ()), ((2,), (5, 2)), ((2, 1), (4,))]
)
def test_values_batches_and_diagonals(batch, of_points, active_dims):
    ours, theirs = pair(batch, active_dims)
    x, y = torch.randn(2, *of_points, 7, 3, dtype=torch.float64).unbind()
    for args in (x,), (x, y[..., :6, :]):
        assert_close(ours(*args).to_dense(), theirs(*args).to_dense())
    assert_close(ours(x, y, diag=True), theirs(x, y).to_dense().diagonal(0, -2, -1))


class Exact(gpytorch.models.ExactGP):
    def __init__(self, kernel):
        super().__init__(X, Y, gpytorch.likelihoods.GaussianLikelihood().double())
        self.kernel = kernel

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(0 * x[..., 0], self.kernel(x))

    def objective(self):
        return gpytorch.mlls.ExactMarginalLogLikelihood(self.likelihood, self)(self(X), Y)


def test_an_exact_gp_has_the_same_likelihood_gradients_and_predictions():
    ours, theirs = map(Exact, pair())
    assert_close(ours.objective(), theirs.objective())
    (found,) = torch.autograd.grad(ours.objective(), ours.kernel.raw_stretch)
    base = theirs.kernel.base_kernel
    (want,) = torch.autograd.grad(theirs.objective(), base.raw_lengthscale)
    assert_close(found, (want * base.lengthscale / base.raw_lengthscale.sigmoid())[0])
    assert_close(ours.eval()(NEW).covariance_matrix, theirs.eval()(NEW).covariance_matrix)
    post = GP(ours.kernel.kernel, noise=ours.likelihood.noise.item()).condition(X, Y)
    assert_close(post.predict_mean(NEW), ours(NEW).mean)


def test_training_keeps_to_bounds_ties_and_fixed_values_and_counts_priors():
    length = param(4.0, bounds=(4.0, 9.0), prior=Lognormal(0.5, scale=2.0))
    k = EQ().stretch(length) + fixed(0.3) * Linear().stretch(length).shift([0.0, 1.0, -1.0])
    model = Exact(MercerKernel(k, dtype=torch.float64))
    assert [*dict(model.kernel.named_parameters())] == ["raw_term0_stretch", "raw_term1_shift"]
    start = model.kernel.kernel
    assert start.params[0].values == pytest.approx(4.0, 2e-3)
    plain = GP(start, noise=model.likelihood.noise.item()).log_marginal_likelihood(
        X.numpy(), Y.numpy()
    )
    prior = scipy.stats.lognorm(0.5, scale=2.0).logpdf(start.params[0].values[0])
    assert 40 * model.objective().item() == pytest.approx(plain + prior, 1e-7)

    optimiser = torch.optim.Adam(model.parameters(), 0.3, maximize=True)
    for _ in range(10):
        optimiser.zero_grad()
        model.objective().backward()
        optimiser.step()
    assert 40 * model.objective() > plain + prior + 5
    trained = model.kernel.kernel
    assert 4 <= trained.params[0].values[0] < 9 and trained.params[-1].values[0] == 0.3
    for same in copy.deepcopy(model.kernel), pickle.loads(pickle.dumps(model.kernel)):
        assert_close(same(X).to_dense(), trained(X).mat)


def test_a_variational_model_in_float32_learns():
    class Variational(gpytorch.models.ApproximateGP):
        def __init__(self):
            q = gpytorch.variational.CholeskyVariationalDistribution(12)
            super().__init__(gpytorch.variational.VariationalStrategy(self, X[:12].float(), q))
            self.kernel = MercerKernel(Matern52().stretch([2.0, 2.0, 2.0]))

        forward = Exact.forward

    torch.manual_seed(0)
    model, likelihood = Variational(), gpytorch.likelihoods.GaussianLikelihood()
    bound = gpytorch.mlls.VariationalELBO(likelihood, model, 40)
    optimiser = torch.optim.Adam(bound.parameters(), 0.1, maximize=True)
    for _ in range(60):
        optimiser.zero_grad()
        bound(model(X.float()), Y.float()).backward()
        optimiser.step()
    assert (model.eval()(NEW.float()).mean - NEW[:, 0].sin()).std() < 0.2
    lengths = model.kernel.kernel.params[0].values
    assert lengths[0] < lengths[1:].min()


def test_what_is_no_kernel_of_numbers_is_refused():
    with pytest.raises(TypeError, match="k must be a kernel, got the class EQ"):
        MercerKernel(EQ)
    with pytest.raises(TypeError, match="must be a number or a NumPy array"):
        MercerKernel(EQ().stretch(torch.ones(2)))
