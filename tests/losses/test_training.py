"""Bayes by backprop, on real data."""

import math

import numpy as np
import pytest
import torch
from scipy import optimize
from sklearn.datasets import load_diabetes
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from losses import uqpy
from mercer import functional, sml
from mercer.distributions import Normal


def diabetes():
    x, y = (torch.tensor(a, dtype=torch.float32) for a in load_diabetes(return_X_y=True))
    x, y = ((a - a.mean(0)) / a.std(0) for a in (x, y[:, None]))
    return [(x[:350], y[:350])], [(x[350:], y[350:])]


def trained(divergence, beta):
    torch.manual_seed(0)
    model = sml.FeedForwardNeuralNetwork(sml.BayesianLinear(10, 1))
    trainer = sml.BBBTrainer(
        model, torch.optim.Adam(model.parameters(), 0.02), divergence=divergence
    )
    trainer.run(*diabetes(), epochs=200, beta=beta, progress=False)
    return model.network.weight_mu.norm(), trainer.history


@pytest.mark.parametrize(
    "divergence",
    [
        sml.GaussianKullbackLeiblerDivergence(),
        sml.GeometricJensenShannonDivergence(),
        sml.MCKullbackLeiblerDivergence(Normal, Normal, 50),
        sml.GeneralizedJensenShannonDivergence(Normal, Normal, n_samples=50),
    ],
)
def test_a_regression_learns_and_the_prior_pulls_its_weights(divergence):
    free, history = trained(divergence, 1e-4)
    # Predicting the mean gives about 1, and least squares 0.48.
    assert history["test_nll"][-20:].mean() < 0.55
    pulled, history = trained(divergence, 1.0)
    assert pulled < 0.3 * free
    assert history["train_divergence"][-1] < 0.5 * history["train_divergence"][0]


def fitted(layer, batches, loss_function, beta, epochs=500):
    """Return the μ and σ of a layer's weights after training."""
    optimizer = torch.optim.Adam(layer.parameters(), 0.05)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    trainer = sml.BBBTrainer(layer, optimizer, scheduler, loss_function)
    trainer.run(batches, epochs=epochs, beta=beta, progress=False)
    return layer.weight_mu.detach(), layer.weight_rho.detach().exp().log1p()


def test_the_manuals_beta_gives_the_exact_posterior_of_a_regression():
    torch.manual_seed(0)
    n, outputs, noise = 100, 25, 0.5
    x = torch.randn(n, 1)
    y = x * torch.randn(outputs) + noise * torch.randn(n, outputs)
    layer = sml.BayesianLinear(1, outputs, False, prior_sigma=1.0, local_reparameterization=True)
    batches = [(x[:50], y[:50]), (x[50:], y[50:])]
    mu, sigma = fitted(layer, batches, nn.MSELoss(), 2 * noise**2 / (n * outputs), 300)
    precision = 1 + x.square().sum() / noise**2
    torch.testing.assert_close(mu, y.T @ x / noise**2 / precision, rtol=0, atol=0.01)
    assert sigma.mean().item() == pytest.approx(precision.item() ** -0.5, rel=0.03)


def test_the_manuals_beta_gives_the_best_bound_of_a_classifier():
    torch.manual_seed(0)
    x = torch.randn(60, 1)
    y = torch.bernoulli((1.5 * x[:, 0]).sigmoid()).long()
    layer = sml.BayesianLinear(1, 2, False, prior_sigma=1.0, local_reparameterization=True)
    mu, sigma = fitted(layer, [(x, y)], nn.CrossEntropyLoss(), 1 / len(x))

    # By symmetry the two classes' weights are N(∓m, s²), and their difference is N(2m, 2s²).
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    margins = (x[:, 0] * (2 * y - 1)).numpy()[:, None]

    def negative_bound(q):
        nll = np.logaddexp(0, -margins * (2 * q[0] + 2**0.5 * q[1] * nodes)).sum(0)
        return nll @ weights / weights.sum() + q[0] ** 2 + q[1] ** 2 - 2 * np.log(q[1])

    best = optimize.minimize(negative_bound, [0, 0.5], bounds=[(-5, 5), (0.01, 2)]).x
    np.testing.assert_allclose([(mu[1] - mu[0]).item() / 2, sigma.mean()], best, rtol=0.05)


def test_all_epochs_run_on_a_negative_loss_with_a_beta_for_each():
    trainer = plain_trainer()
    trainer.loss_function = lambda x, y: (x - y).square().mean() - 100
    trainer.run(diabetes()[0], epochs=4, beta=lambda epoch: epoch / 10, progress=False)
    loss, nll, divergence = (trainer.history[f"train_{n}"] for n in ("loss", "nll", "divergence"))
    assert (loss < 0).all()
    torch.testing.assert_close(loss, nll + torch.arange(4) / 10 * divergence)


def test_history_is_uqpys():
    histories = []
    for library in (sml, uqpy.sml):
        torch.manual_seed(0)
        # So narrow a posterior leaves the draws, which differ, without effect.
        layer = library.BayesianLinear(10, 1, posterior_rho_initial=(-14.0, 0.1))
        model = library.FeedForwardNeuralNetwork(layer)
        optimizer = torch.optim.SGD(model.parameters(), 0.05)
        trainer = library.BBBTrainer(
            model, optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 2)
        )
        trainer.run(*(DataLoader(TensorDataset(*d[0]), 100) for d in diabetes()), 4, 2, 0.0, 0.01)
        histories.append({name: values.detach() for name, values in trainer.history.items()})
    torch.testing.assert_close(*histories, rtol=1e-4, atol=0)


def test_a_divergence_is_the_same_after_a_trainer_has_used_it():
    trainer = plain_trainer()
    trainer.run(diabetes()[0], epochs=1, beta=0.003, progress=False)
    values = [d(trainer.model) for d in (trainer.divergence, type(trainer.divergence)())]
    gradients = [torch.autograd.grad(value, trainer.model[0].weight_rho) for value in values]
    torch.testing.assert_close(*zip(values, gradients, strict=True), rtol=0, atol=0)


def plain_trainer():
    model = nn.Sequential(sml.BayesianLinear(10, 1, sampling=False))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    return sml.BBBTrainer(model, optimizer, [torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)])


def test_stopping_early_testing_alone_and_the_progress_bar(capsys):
    trainer, (train, test) = plain_trainer(), diabetes()
    trainer.run(test_data=test, epochs=2)
    assert "2/2" in capsys.readouterr().err
    assert trainer.history["test_nll"].isfinite().all() and trainer.history["train_loss"].isnan()

    trainer.run(train, epochs=3, tolerance=math.inf, progress=False)
    assert trainer.history["train_loss"].isnan().tolist() == [False, True, True]
    assert trainer.model[0].sampling and not capsys.readouterr().err
    with pytest.warns(UserWarning, match="NaN loss in epoch 1"):
        trainer.run([(train[0][0] * math.nan, train[0][1])], progress=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "train_data or test_data must be given"),
        ({"train_data": []}, "train_data must give batches"),
        (
            {"train_data": (torch.ones(2, 10),) * 2},
            r"a batch is a tuple \(x, y\).*pass \[\(x, y\)\]",
        ),
        ({"train_data": [], "epochs": 0}, "epochs must be at least 1, got 0"),
        ({"train_data": [], "beta": math.nan}, "beta must be finite"),
    ],
)
def test_bad_runs(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        plain_trainer().run(**options)


@pytest.mark.parametrize(("n", "sigmas"), [(1, [0.71, 0.68, 0.46]), (100, [0.10, 0.26, 0.022])])
def test_the_manuals_table_of_what_each_divergence_does_to_sigma(n, sigmas):
    divergences = [
        functional.gaussian_kullback_leibler_divergence,
        functional.geometric_jensen_shannon_divergence,
        lambda *q: functional.generalized_jensen_shannon_divergence(
            Normal(*q[:2]), Normal(*q[2:]), 100_000, seed=0
        ),
    ]
    for divergence, sigma in zip(divergences, sigmas, strict=True):

        def objective(q, divergence=divergence):
            return n / 2 * ((q[0] - 1) ** 2 + q[1] ** 2) + divergence(*q, 0.0, 1.0)

        best = optimize.minimize(objective, [0.9, 0.1], bounds=[(0, 2), (1e-3, 2)]).x
        assert best[1] == pytest.approx(sigma, rel=0.04)
