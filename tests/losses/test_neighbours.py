"""Mercer's layers in other libraries' tools, and their layers and distributions in Mercer's."""

import copy
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

from losses import uqpy
from mercer import sml
from mercer.distributions import Laplace, Normal

KL = sml.GaussianKullbackLeiblerDivergence
TESTS = Path(__file__).parents[1]


def mixed(library):
    """Return UQpy's architecture around a library's layers."""
    torch.manual_seed(0)
    branch = nn.Sequential(
        uqpy.sml.BayesianFourier1d(2, 3), nn.Flatten(), library.BayesianLinear(16, 4)
    )
    return uqpy.sml.DeepOperatorNetwork(branch, library.BayesianLinear(1, 4, prior_mu=0.3))


@pytest.mark.parametrize("name", [KL.__name__, "GeometricJensenShannonDivergence"])
def test_both_libraries_count_both_libraries_layers(name):
    expected = getattr(uqpy.sml, name)()(mixed(uqpy.sml))
    for library in (sml, uqpy.sml):
        torch.testing.assert_close(getattr(library, name)()(mixed(sml)), expected)


@pytest.mark.parametrize("order", [1, -1])
def test_uqpy_counts_our_layers_if_it_is_imported_first_or_last(order):
    imports = ["from losses.uqpy import sml as theirs", "from mercer import sml"][::order]
    script = (
        "\n".join(imports)
        + """
layer = sml.BayesianLinear(3, 3)
a, b = (library.GaussianKullbackLeiblerDivergence()(layer) for library in (theirs, sml))
print((a / b).item())
"""
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=TESTS)
    assert float(printed) == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize("library", [sml, uqpy.sml])
def test_either_trainer_feels_the_prior_of_a_mixed_network(library):
    model = mixed(sml)
    before, inputs = KL()(model).item(), (torch.rand(5, 1), torch.randn(5, 2, 8))
    data = DataLoader(TensorDataset(*inputs, torch.zeros(5, 1)), 5)
    trainer = library.BBBTrainer(model, torch.optim.Adam(model.parameters(), 0.05))
    trainer.run(data, epochs=10)
    assert trainer.history["train_divergence"][0].item() == pytest.approx(before, rel=1e-5)
    assert KL()(model) < before / 2


def test_what_uqpys_divergences_cannot_do_is_refused():
    layer = sml.BayesianLinear(2, 2, prior_mu=torch.zeros(2, 2))
    with pytest.raises(ValueError, match="PriorForEachWeight"):
        uqpy.sml.GaussianKullbackLeiblerDivergence()(layer)
    theirs = uqpy.sml.MCKullbackLeiblerDivergence(uqpy.UQpy.Normal, uqpy.UQpy.Normal)
    trainer = sml.BBBTrainer(layer, torch.optim.SGD(layer.parameters(), 1), divergence=theirs)
    with pytest.raises(TypeError, match="training would ignore the prior"):
        trainer.run([])


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("BayesianLinear", (3, 4)),
        ("BayesianLinear", (3, 4, False, False, 1.0, 2.0, (0.5, 0.2), (-1.0, 0.3))),
        ("BayesianConv1d", (3, 4, 2)),
        ("BayesianConv2d", (4, 4, (2, 3), 2, 1, 3, 2, False, False)),
        ("BayesianConv3d", (3, 4, 2, 1, "same")),
        ("LpLoss", ()),
        (KL.__name__, ("mean",)),
        ("GeometricJensenShannonDivergence", (0.25,)),
        ("MCKullbackLeiblerDivergence", (uqpy.UQpy.Normal, uqpy.UQpy.Laplace)),
        (
            "GeneralizedJensenShannonDivergence",
            (uqpy.UQpy.Normal, uqpy.UQpy.Normal, 0.1, 7, "mean"),
        ),
    ],
)
def test_modules_print_as_uqpys_do(name, args):
    assert repr(getattr(sml, name)(*args)) == repr(getattr(uqpy.sml, name)(*args))


def test_complex_layers_mean_what_uqpys_do():
    theirs, ours = (lib.BayesianLinear(1, 20_000, dtype=torch.cdouble) for lib in (uqpy.sml, sml))
    ours.load_state_dict(theirs.state_dict())
    sigma = theirs.weight_rho.exp().log1p().abs()
    for layer in (theirs, ours):
        noise = torch.view_as_real((layer.get_bayesian_weights()[0] - layer.weight_mu) / sigma)
        assert torch.allclose(noise[:, 0].T.cov(), torch.eye(2).double() / 2, atol=0.02)

    layer = sml.BayesianLinear(2, 3, False, True, 0.3, 0.5, dtype=torch.cdouble)
    variance = layer.weight_rho.exp().log1p().abs() ** 2 / 0.25
    right = (variance + (layer.weight_mu - 0.3).abs() ** 2 / 0.25 - 1 - variance.log()).mean()
    values = KL("mean")(layer), right
    torch.testing.assert_close(
        *((v, torch.autograd.grad(v, [*layer.parameters()])) for v in values)
    )


def test_the_sampled_functions_give_the_default_dtype_for_plain_numbers():
    sampled = sml.functional.mc_kullback_leibler_divergence
    for function in (sampled, sml.functional.generalized_jensen_shannon_divergence):
        for kind in (Normal, uqpy.UQpy.Normal, uqpy.UQpy.Gamma):
            assert function([kind(1.0, 1.0)], [kind(2.0, 1.0)], 5).dtype == torch.float32
    assert sampled(Normal(torch.zeros(2).double().numpy()), Normal()).dtype == torch.float64


def test_bayesian_torchs_layers_count_and_blitzs_are_refused():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from bayesian_torch import layers
        from blitz.modules import BayesianLinear

    # Their own divergence is the mean over each tensor, so these have one each.
    for layer in [
        layers.LinearReparameterization(3, 4, 0.2, 0.7, bias=False),
        layers.Conv2dFlipout(2, 3, 2, prior_variance=0.5, bias=False),
    ]:
        torch.testing.assert_close(KL("mean")(nn.Sequential(layer)), layer.kl_loss())
    recurrent = layers.LSTMReparameterization(3, 2)
    KL()(recurrent).backward()
    assert all(parameter.grad.all() for parameter in recurrent.parameters())
    with pytest.raises(TypeError, match="no layers of blitz's"):
        KL()(nn.Sequential(sml.BayesianLinear(2, 2), BayesianLinear(2, 2)))


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"posterior_distribution": Laplace}, {"local_reparameterization": True}]
)
def test_a_checkpointed_layer_draws_the_same_weights_again(options, reentrant):
    layer = sml.BayesianLinear(1, 1, False, posterior_rho_initial=(1.0, 0.0), **options)
    layer.forward = partial(checkpoint, layer.forward, use_reentrant=reentrant)
    x = torch.ones(1, requires_grad=True)
    y = sml.FeedForwardNeuralNetwork(nn.Sequential(layer))(x)
    y.backward()
    torch.testing.assert_close(x.grad, y.detach())


@pytest.mark.parametrize(
    "options", [{}, {"posterior_distribution": Laplace}, {"local_reparameterization": True}]
)
def test_a_symbolic_trace_draws_afresh_and_trains(options):
    class Whole(nn.Sequential):
        def forward(self, x):
            return self[0](x) + KL().forward(self)

    layers = sml.BayesianConv1d(1, 2, 1, **options), sml.BayesianLinear(3, 1, **options)
    model = nn.Sequential(sml.FeedForwardNeuralNetwork(nn.Sequential(*layers)))
    traced, x = torch.fx.symbolic_trace(model), torch.ones(1, 1, 3)
    assert not torch.equal(traced(x), traced(x))
    traced(x).sum().backward()
    assert all(parameter.grad.all() for parameter in model.parameters())
    with pytest.raises(TypeError, match="cannot trace a divergence"):
        torch.fx.symbolic_trace(Whole(layers[1]))


def test_fully_sharded_training_has_the_gradients_of_one_process(tmp_path):
    pytest.importorskip("torch.distributed.fsdp._fully_shard")
    command = [sys.executable, str(TESTS / "losses" / "sharded.py"), str(tmp_path / "store")]
    ranks = [subprocess.Popen([*command, str(rank), "2"]) for rank in range(2)]
    try:
        assert [rank.wait(600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def test_what_the_first_release_stored_loads_whole():
    stored = torch.load(TESTS / "losses" / "testdata" / "0.1.0.pt", weights_only=False)
    trainer, (x, y) = stored["trainer"], stored["batch"]
    model = copy.deepcopy(trainer.model)
    model.load_state_dict(stored["state"])
    assert list(model.state_dict()) == list(stored["state"])
    found = model(x), trainer.loss_function(model(x), y), trainer.divergence(model)
    torch.testing.assert_close(found, (stored["output"], stored["loss"], stored["divergence"]))
    assert "prior_sigma=0.5" in repr(model) and "relative=True" in repr(trainer.loss_function)
    assert stored["sampled"](model) > 0 and stored["distribution"].pdf(1.0) == 0.25
    trainer.run([(x, y)], epochs=1, progress=False)
    assert trainer.history["train_loss"].isfinite().all()
