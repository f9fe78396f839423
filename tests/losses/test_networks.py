"""Divergences of networks, the layers, and agreement with UQpy."""

import copy
import functools
import io
import math

import numpy as np
import pytest
import torch
from torch import nn

from losses import uqpy
from mercer import distributions, set_num_threads, sml
from mercer.distributions import Normal

D = torch.distributions
KL, GEOMETRIC = sml.GaussianKullbackLeiblerDivergence, sml.GeometricJensenShannonDivergence
SAMPLED, GENERALIZED = sml.MCKullbackLeiblerDivergence, sml.GeneralizedJensenShannonDivergence
ALL = [KL, GEOMETRIC, *(functools.partial(kind, Normal, Normal) for kind in (SAMPLED, GENERALIZED))]


def network(library=sml, dtype=torch.float64):
    torch.manual_seed(0)
    layers = nn.Sequential(
        library.BayesianLinear(3, 8, dtype=dtype),
        nn.Tanh(),
        nn.Linear(8, 8, dtype=dtype),
        library.BayesianLinear(8, 2, bias=False, prior_mu=0.2, prior_sigma=0.5, dtype=dtype),
    )
    return library.FeedForwardNeuralNetwork(layers)


def bayesian(model):
    return [p for name, p in model.named_parameters() if name.endswith(("_mu", "_rho"))]


def with_gradients(divergence, model):
    value = divergence(model)
    return value.detach(), torch.autograd.grad(0.3 * value, bayesian(model))


def kl_of_layer(layer):
    total, tensors = 0, bayesian(layer)
    for mu, rho in zip(tensors[::2], tensors[1::2], strict=True):
        prior = D.Normal(layer.prior_mu + 0 * mu, layer.prior_sigma)
        total = total + D.kl_divergence(D.Normal(mu, rho.exp().log1p()), prior).sum()
    return total


def kl_by_torch(model):
    return kl_of_layer(model.network[0]) + kl_of_layer(model.network[3])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_kl_agrees_with_torch_and_keeps_the_precision(dtype):
    model = network(dtype=dtype)
    torch.testing.assert_close(with_gradients(KL(), model), with_gradients(kl_by_torch, model))
    with torch.no_grad():
        torch.testing.assert_close(KL("mean")(model), kl_by_torch(model) / 48)


@pytest.mark.parametrize("make", [KL, functools.partial(SAMPLED, Normal, Normal, 10**6)])
@pytest.mark.parametrize(
    ("rho", "right", "slope"), [(-110, 107.197415, -1), (100, 499992.59, 9999.99)]
)
def test_softplus_is_stable(make, rho, right, slope):
    layer = sml.BayesianLinear(1, 1, False, True, 0.0, 0.1, (0.0, 0.0), (rho, 0.0))
    value = make()(layer)
    value.backward()
    tolerance = 2e-7 if make is KL else 5e-3
    assert value.item() == pytest.approx(right, rel=tolerance)
    assert layer.weight_rho.grad.item() == pytest.approx(slope, rel=3 * tolerance)
    assert layer(torch.ones(1)).isfinite()


@pytest.mark.parametrize("make", ALL)
def test_every_divergence_of_a_network(make):
    model = network()

    def seeded(divergence, model):
        torch.manual_seed(1)
        return divergence(model)

    total = seeded(make(), model)
    assert total.dtype == torch.float64
    torch.testing.assert_close(seeded(make(reduction="mean"), model), total / 48)
    # Neither a repeated layer nor tied tensors count again.
    twin = sml.BayesianLinear(3, 8, bias=False, dtype=torch.float64)
    twin.weight_mu, twin.weight_rho = model.network[0].weight_mu, model.network[0].weight_rho
    assert (
        seeded(
            make(), nn.ModuleList([model, nn.Sequential(nn.Sequential(nn.Sequential(twin))), model])
        )
        == total
    )
    assert make()(nn.Linear(2, 2)) == 0
    assert make(device="meta")(model).is_meta
    with pytest.raises(ValueError, match="reduction must be 'mean' or 'sum', got 'none'"):
        make(reduction="none")


def test_sampled_kl_has_the_gradient_of_the_closed_form():
    model = network()
    found = with_gradients(SAMPLED(Normal, Normal, 200_000), model)
    torch.testing.assert_close(found, with_gradients(KL(), model), rtol=2e-3, atol=0.02)


def test_draws_follow_torchs_seed_and_not_the_threads(threads):
    model, found = sml.BayesianLinear(200, 200), []
    for count in (1, 3):
        set_num_threads(count)
        torch.manual_seed(5)
        divergence = GENERALIZED(Normal, distributions.Laplace, n_samples=20)
        found.append(
            [(with_gradients(divergence, model), model.get_bayesian_weights()) for _ in "12"]
        )
    torch.testing.assert_close(*found, rtol=0, atol=0)
    (first, weights), (second, others) = found[0]
    assert first[0] != second[0]
    assert not torch.equal(weights[0], others[0])


def test_tensors_of_one_call_have_independent_noise():
    layer = sml.BayesianLinear(1, 5000, True, True, 0.0, 0.1, (0.0, 0.0), (0.0, 0.0))
    weight, bias = (w.detach().flatten() / math.log(2) for w in layer.get_bayesian_weights())
    torch.testing.assert_close(torch.stack([weight, bias]).cov(), torch.eye(2), rtol=0, atol=0.1)


def test_small_tensors_that_run_together_keep_their_own_priors_and_gradients():
    torch.manual_seed(0)
    sizes = [3, 1, 900, 5000, *[700] * 9, *[2] * 40]
    layers = nn.ModuleList(
        sml.BayesianLinear(n, 1, prior_sigma=1 + k // 20, dtype=torch.float64)
        for k, n in enumerate(sizes)
    )
    apart = with_gradients(lambda layers: sum(kl_of_layer(layer) for layer in layers), layers)
    torch.testing.assert_close(with_gradients(KL(), layers), apart)


def test_a_network_draws_afresh_for_each_use_of_each_layer():
    torch.manual_seed(0)
    first, second = (sml.BayesianLinear(9, 9, False, True, 0, 1, (0, 0), (0, 0)) for _ in "12")
    model, used = sml.FeedForwardNeuralNetwork(nn.Sequential(first, second, first)), []
    for layer in (first, second):
        layer.register_forward_hook(lambda _, x, y: used.append(y) or x[0])
    for _ in range(2):
        model(torch.eye(9))
    assert np.abs(np.corrcoef([w.detach().ravel() for w in used]) - np.eye(6)).max() < 0.5
    # With μ = ρ = 0, a weight is ε·log 2, and its derivative by ρ is ε/2.
    for _ in range(2):
        (gradient,) = torch.autograd.grad(used[1].sum(), second.weight_rho, retain_graph=True)
        torch.testing.assert_close(gradient, used[1].T / math.log(4))


def test_networks_that_go_cannot_take_in_one_call():
    model = network(dtype=torch.float32)
    expected = with_gradients(KL(), model)
    model.network[0].double()
    model.network[3].prior_sigma = torch.tensor(0.5, requires_grad=True)
    torch.testing.assert_close(
        with_gradients(KL(), model), expected, check_dtype=False, rtol=1e-5, atol=1e-5
    )
    KL()(model).backward()
    assert model.network[3].prior_sigma.grad > 0

    wide = sml.BayesianLinear(400, 400, dtype=torch.float16)
    assert KL()(wide).item() == pytest.approx(KL()(copy.deepcopy(wide).double()).item(), 1e-5)
    assert wide(torch.ones(400, dtype=torch.float16)).dtype == torch.float16


def test_weights_in_another_memory_order():
    layer = sml.BayesianConv2d(3, 4, 2)
    expected = with_gradients(KL(), layer)
    layer.to(memory_format=torch.channels_last)
    torch.testing.assert_close(with_gradients(KL(), layer), expected)


class Both(nn.Module):
    def __init__(self, divergence):
        super().__init__()
        self.layer, self.divergence = sml.BayesianLinear(2, 2, dtype=torch.float64), divergence

    def forward(self):
        torch.manual_seed(0)
        return self.layer(torch.ones(2, dtype=torch.float64)).sin() + self.divergence(self.layer)


def test_deeper_derivatives_and_transforms():
    model = Both(GEOMETRIC(0.3))
    names, tensors = zip(*model.named_parameters(), strict=True)

    def function(*tensors):
        return torch.func.functional_call(model, dict(zip(names, tensors, strict=True)), ())

    assert torch.autograd.gradcheck(function, tensors, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, tensors)
    plain, deeper = (torch.autograd.grad(model().sum(), tensors, create_graph=c) for c in (0, 1))
    torch.testing.assert_close(plain, deeper)
    model.layer.sample(False)
    by_func = torch.func.grad(lambda tensors: function(*tensors).sum())(tensors)
    torch.testing.assert_close(by_func, torch.autograd.grad(model().sum(), tensors))


def test_a_graph_can_be_used_twice():
    model = network()
    value = SAMPLED(Normal, Normal, 10)(model)
    value.backward(retain_graph=True)
    once = model.network[0].bias_rho.grad.clone()
    (2 * value).backward()
    torch.testing.assert_close(model.network[0].bias_rho.grad, 3 * once)


@pytest.mark.parametrize(
    ("name", "args", "options", "shape"),
    [
        ("Linear", (3, 4), {"bias": False}, (5, 3)),
        ("Conv1d", (4, 6, 3), {"stride": 2, "groups": 2}, (2, 4, 9)),
        ("Conv2d", (2, 3, (2, 3)), {"padding": 1, "padding_mode": "circular"}, (2, 2, 5, 5)),
        ("Conv3d", (1, 2, 3), {"padding": "same", "dilation": 2}, (1, 1, 5, 5, 5)),
    ],
)
def test_layers_are_their_torch_twins_with_drawn_weights(name, args, options, shape):
    layer, twin = (
        getattr(sml, "Bayesian" + name)(*args, **options),
        getattr(nn, name)(*args, **options),
    )
    x = torch.randn(shape)

    def by_twin(weight, bias):
        return torch.func.functional_call(twin, {"weight": weight, "bias": bias}, x)

    torch.manual_seed(0)
    weights = layer.get_bayesian_weights()
    torch.manual_seed(0)
    torch.testing.assert_close(layer(x), by_twin(*weights))
    torch.testing.assert_close(layer.sample(False)(x), by_twin(layer.weight_mu, layer.bias_mu))
    assert "sampling=False" in repr(layer)


def test_a_users_own_layer_and_loss():
    class Gain(sml.baseclass.NormalBayesianLayer):
        def forward(self, x):
            return x * self.get_bayesian_weights()[0]

    class Twice(sml.Loss):
        def forward(self, x):
            return 2 * x

    layer = Gain({"gain": 4, "shift": None}, prior_sigma=1)
    assert layer(torch.ones(4)).shape == (4,)
    assert Twice()(KL()(layer)) > 0
    with pytest.raises(TypeError, match="abstract"):
        sml.Loss()


def test_switching_randomness():
    model, x = network(), torch.ones(3, dtype=torch.float64)
    assert not torch.equal(model(x), model(x))
    model.set_deterministic()
    assert model.is_deterministic()
    assert torch.equal(model(x), model(x))
    assert not torch.equal(model.sample()(x), model(x))
    assert model.count_parameters() == 2 * 48 + 72


def test_pickling():
    saved = io.BytesIO()
    prior = functools.partial(distributions.ScaleMixture, weight=0.2)
    torch.save((network(), SAMPLED(Normal, prior), sml.LpLoss(3)), saved)
    saved.seek(0)
    model, divergence, loss = torch.load(saved, weights_only=False)
    assert (divergence(model) > 0) and loss.ord == 3


def test_uqpys_checkpoints_and_layers():
    ours, theirs = network(dtype=torch.float32), network(uqpy.sml, torch.float32)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    nn.init.normal_(theirs.network[0].weight_mu)
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(4, 3)
    torch.testing.assert_close(ours.sample(False)(x), theirs.sample(False)(x))
    for make in (KL, GEOMETRIC):
        expected = with_gradients(getattr(uqpy.sml, make.__name__)(), theirs)
        torch.testing.assert_close(with_gradients(make(), theirs), expected, rtol=1e-4, atol=1e-4)
    for layer in (uqpy.sml.BayesianConv2d(2, 3, 2), uqpy.sml.BayesianFourier1d(2, 3)):
        torch.testing.assert_close(KL()(layer), uqpy.sml.GaussianKullbackLeiblerDivergence()(layer))


@pytest.mark.filterwarnings("ignore:the layers draw")
@pytest.mark.parametrize(
    "name", ["Normal", "Laplace", "Logistic", "Cauchy", "Uniform", "Lognormal"]
)
def test_other_libraries_classes_are_recognised(name):
    layer = sml.BayesianLinear(3, 3, True, True, 0.3, 0.1, (0.5, 0.01), dtype=torch.float64)
    found = []
    for library in (distributions, uqpy.UQpy, D):
        if library is not D or name in ("Normal", "Laplace", "Cauchy"):
            torch.manual_seed(0)
            kind = getattr(library, name)
            found.append(with_gradients(GENERALIZED(kind, kind, n_samples=50), layer))
            torch.testing.assert_close(found[-1], found[0], rtol=0, atol=0)
    assert found[0][0] > 0
