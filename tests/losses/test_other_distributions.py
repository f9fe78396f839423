"""Distributions that work through their own methods."""

import functools

import numpy as np
import pytest
import torch
from scipy import stats

from losses.uqpy import UQpy
from mercer import sml
from mercer.distributions import Normal, ScaleMixture
from mercer.functional import generalized_jensen_shannon_divergence as generalized_js
from mercer.functional import mc_kullback_leibler_divergence as sampled_kl

D = torch.distributions


class TorchNormal(D.Normal):
    pass


class OwnNormal(Normal):
    pass


class NumPyNormal(UQpy.Normal):
    pass


class Undrawable(D.Normal):
    has_rsample = False


def layer():
    torch.manual_seed(0)
    return sml.BayesianLinear(2, 2, prior_sigma=0.5, posterior_rho_initial=(-1.0, 0.1))


def with_gradients(divergence):
    model = layer()
    value = divergence(model)
    return value, torch.autograd.grad(value, list(model.parameters()))


@pytest.mark.parametrize(
    "pair",
    [(TorchNormal, Normal), (Normal, TorchNormal), (OwnNormal, OwnNormal), (D.Normal, Undrawable)],
)
@pytest.mark.parametrize("alpha", [0, 0.3, 1])
def test_values_and_gradients_are_the_native_ones(pair, alpha):
    ours, theirs = (
        with_gradients(sml.GeneralizedJensenShannonDivergence(*kinds, alpha, 80_000))
        for kinds in [(Normal, Normal), pair]
    )
    torch.testing.assert_close(theirs, ours, rtol=0.03, atol=0.06)


@pytest.mark.parametrize(
    "pair", [(NumPyNormal, Normal), (Normal, NumPyNormal), (Undrawable, Normal)]
)
def test_a_missing_gradient_is_an_error_only_where_it_is_needed(pair):
    divergence = sml.MCKullbackLeiblerDivergence(*pair, 40_000)
    with pytest.raises(
        TypeError, match=r"a gradient is needed, but the (posterior|prior), \w+, cannot"
    ):
        divergence(layer())
    with torch.no_grad():
        expected = sml.GaussianKullbackLeiblerDivergence()(layer())
        torch.testing.assert_close(divergence(layer()), expected, rtol=0, atol=0.03)


def test_an_edge_of_support_has_a_value_but_no_gradient():
    loc = torch.tensor(1.0, requires_grad=True)
    with pytest.raises(TypeError, match="edge of its support"):
        generalized_js(Normal(loc), D.Exponential(1.0))
    found = generalized_js(Normal(1.0), D.Exponential(1.0), 100_000, seed=0)
    assert found == pytest.approx(generalized_js(stats.norm(1), stats.expon(), 100_000), abs=0.01)


def test_torchs_own_parameterisations(monkeypatch):
    # Using torch.compile turns PyTorch's checks off for the whole process.
    monkeypatch.setattr(D.Distribution, "_validate_args", True)
    pairs = [
        (D.Uniform(1.0, 2.0), D.Uniform(0.0, 4.0)),
        (D.LogNormal(0.3, 0.5), D.LogNormal(0.0, 1.0)),
    ]
    for q, p in [*pairs, (D.Gamma(2.0, 3.0), D.Gamma(1.5, 1.0))]:
        found = sampled_kl(q, p, 200_000, seed=0)
        assert found.item() == pytest.approx(D.kl_divergence(q, p).item(), abs=0.01)
        assert found == sampled_kl(q, p, 200_000, seed=0)
    with pytest.raises(ValueError, match="low"):
        sml.MCKullbackLeiblerDivergence(Normal, D.Uniform)(sml.BayesianLinear(1, 1, prior_mu=1.0))


def test_uqpys_instances_in_lists():
    posteriors, priors = [UQpy.Gamma(2.0), UQpy.Normal(1.0, 1.0)], [UQpy.Gamma(3.0), UQpy.Normal()]
    found = sml.functional.mc_kullback_leibler_divergence(posteriors, priors, 100_000, "none")
    gamma = D.kl_divergence(D.Gamma(2.0, 1.0), D.Gamma(3.0, 1.0))
    np.testing.assert_allclose(found, [gamma, 0.5], atol=0.02)


def test_partials_and_functions_set_further_arguments():
    priors = [
        functools.partial(ScaleMixture, narrow_scale=0.1, weight=0.2),
        lambda loc, scale: ScaleMixture(loc, scale, 0.1, 0.2),
        lambda loc, scale: D.MixtureSameFamily(
            D.Categorical(torch.tensor([0.2, 0.8])), D.Normal(loc, torch.tensor([scale, 0.1]))
        ),
    ]
    found = [with_gradients(sml.MCKullbackLeiblerDivergence(Normal, p, 40_000)) for p in priors]
    for other in found[1:]:
        torch.testing.assert_close(other, found[0], rtol=0.03, atol=0.15)
