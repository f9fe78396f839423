"""Bayes by backprop, on real data."""

import math

import pytest
import torch
from sklearn.datasets import load_diabetes
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from losses import uqpy
from mercer import sml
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
        ({"train_data": [], "epochs": 0}, "epochs must be at least 1, got 0"),
        ({"train_data": [], "beta": math.nan}, "beta must be finite"),
    ],
)
def test_bad_runs(options, message):
    with pytest.raises(ValueError, match=message):
        plain_trainer().run(**options)
