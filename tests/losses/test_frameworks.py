"""The losses on every framework: values against NumPy's, and derivatives against differences."""

import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as numpyro
import pytest
import tensorflow as tf
import torch

from frameworks import adapters
from mercer import functional, sml
from mercer.distributions import Laplace, Lognormal, Normal
from mercer.functional import gaussian_kullback_leibler_divergence as gaussian_kl
from mercer.functional import generalized_jensen_shannon_divergence as generalized_js
from mercer.functional import geometric_jensen_shannon_divergence as geometric_js
from mercer.functional import lp_loss, sobolev_loss
from mercer.functional import mc_kullback_leibler_divergence as sampled_kl

WAYS = adapters.NATIVE + adapters.REPLAYED
EXACT = {
    "L2": lp_loss,
    "relative L3.3": partial(lp_loss, ord=3.3, dim=(0, 2), reduction="none", relative=True),
    "Linf": partial(lp_loss, ord="inf", dim=-1, reduction="sum"),
    "L-1": partial(lp_loss, ord=-1, dim=1),
    "weighted L3": lambda a, b: lp_loss(a, 0.3, 3, (1, 2), relative=True, eps=0.1, weights=b),
    "H1": partial(sobolev_loss, spacing=(0.5, 0.3), periodic=(False, True), relative=True),
    "KL": lambda a, b: gaussian_kl(a, b, 0.3, 0.8, "mean"),
    "geometric JS": lambda a, b: geometric_js(0.1, a, b, 0.5, 0.3, "none"),
    "density": lambda a, b: Lognormal(b, -0.2).log_pdf(a),
}
TENSORS = {"PyTorch": torch.tensor, "JAX": jnp.asarray, "TensorFlow": tf.constant}


def case(function):
    """Return arguments that broadcast, directions for them, and weights for the result."""
    rng = np.random.default_rng(0)
    args, directions = ([rng.uniform(0.5, 2, s) for s in [(2, 3, 4), (3, 1)]] for _ in "12")
    return args, directions, np.asarray(rng.uniform(0.5, 2, np.shape(function(*args))))


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("way", WAYS)
def test_values_and_gradients(way, name):
    function = EXACT[name]
    args, directions, weights = case(function)
    value, gradients = way(function, args, weights)
    np.testing.assert_allclose(value, function(*args), 1e-13, strict=True)
    slope = np.sum(adapters.central_difference(function, args, directions, 1e-5) * weights)
    assert sum(map(np.vdot, gradients, directions)) == pytest.approx(slope, rel=1e-7)


@pytest.mark.parametrize("name", ["relative L3.3", "H1", "geometric JS"])
@pytest.mark.parametrize("way", adapters.TWICE)
def test_second_derivatives(way, name):
    function = EXACT[name]
    args, directions, weights = case(function)
    for k, found in enumerate(way(function, args, weights, directions)):

        def gradient(*args, k=k):
            return adapters.torch_backward(function, args, weights)[1][k]

        expected = adapters.central_difference(gradient, args, directions, 1e-5)
        np.testing.assert_allclose(found, expected, 1e-6, 1e-9)


@pytest.mark.parametrize("way", WAYS)
def test_the_ends_of_the_range(way):
    for size, ord, right in [(1e20, 2, 2e20), (0.01, 50, 0.010281138), (0, 2, 0), (0, 1, 0)]:
        x = np.full(4, size, np.float32)
        value, (gradient,) = way(partial(lp_loss, y=0, ord=ord), [x], np.float32(1))
        np.testing.assert_allclose(value, np.float32(right), 1e-6, strict=True)
        np.testing.assert_allclose(gradient, size and right / size / 4, 1e-5)


@pytest.mark.parametrize("way", WAYS)
def test_sampled_divergences_estimate_the_closed_form(way):
    args, weights = [np.array([0.3, -0.5]), np.array([0.6, 1.2])], np.array([1.0, 2.0])

    def estimate(loc, scale):
        return sampled_kl(Normal(loc, scale), Normal(0, 0.9), 200_000, "none", seed=1)

    value, gradients = way(estimate, args, weights)
    expected = adapters.torch_backward(lambda *q: gaussian_kl(*q, 0, 0.9, "none"), args, weights)
    np.testing.assert_allclose([value, *gradients], [expected[0], *expected[1]], atol=0.04)


def test_jax_needs_a_key_while_tracing():
    def estimate(loc, seed):
        return generalized_js(Normal(loc, 0.5), Normal(0, 2), 50_000, 0.25, seed=seed)

    keys = jax.random.split(jax.random.key(0))
    compiled = [jax.jit(estimate)(jnp.ones(()), key) for key in keys]
    mapped = jax.vmap(estimate)(jnp.ones(2), keys)
    assert len({*map(float, compiled), *map(float, mapped)}) == 4
    np.testing.assert_allclose([compiled, mapped], 0.4770092244517498, atol=0.01)
    assert compiled[0] == estimate(jnp.ones(()), keys[0])
    with pytest.raises(ValueError, match="seed must be given while JAX traces"):
        jax.jit(partial(estimate, seed=None))(1.0)
    for closed_over in (jnp.ones(()), 1.0):
        with pytest.raises(ValueError, match="seed must be given while JAX traces"):
            jax.jit(partial(estimate, closed_over, None))()


def test_a_tensorflow_graph_draws_afresh_for_plain_numbers():
    graph = tf.function(lambda: sampled_kl(Normal(1.0), Normal(), 10), autograph=False)
    assert graph() != graph()


@pytest.mark.parametrize("transform", [jax.jit, lambda function: function])
def test_numpyros_distributions(transform):
    class Unknown(numpyro.Normal):
        pass

    def sampled(posterior, prior, loc, seed):
        return sampled_kl(posterior(loc, 0.5), prior(0.0, 2.0), 2**19, seed=seed)

    right = jax.value_and_grad(gaussian_kl)(jnp.ones(()), 0.5, 0, 2)
    for pair in [(Normal, numpyro.Normal), (Unknown, Unknown)]:
        estimate = transform(jax.value_and_grad(partial(sampled, *pair)))
        np.testing.assert_allclose(estimate(jnp.ones(()), jax.random.key(0)), right, atol=0.01)

    def bounded(loc):
        return generalized_js(Normal(loc), numpyro.Exponential(1.0), 20_000, seed=0)

    expected = generalized_js(Normal(1.0), torch.distributions.Exponential(1.0), 20_000, seed=0)
    assert transform(bounded)(1.0) == pytest.approx(expected.item(), abs=0.02)
    with pytest.raises(TypeError, match="edge of its support"):
        transform(jax.grad(bounded))(1.0)


@pytest.mark.parametrize("name", ["L2", "KL"])
def test_a_large_tensorflow_graph(name):
    args, one = list(np.random.default_rng(0).uniform(1, 2, (2, 400, 300))), np.float64(1)
    found, expected = (way(EXACT[name], args, one) for way in (WAYS[-1], WAYS[0]))
    np.testing.assert_allclose(found[0], expected[0], 1e-13)
    np.testing.assert_allclose(found[1], expected[1], 1e-12)


def test_a_tensorflow_graph_draws_afresh_and_leaves_sizes_open():
    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.float64)], autograph=False)
    def graph(x):
        sampled = sampled_kl(Laplace(x, 1.0), Normal(), 20_000, "mean")
        return sampled, gaussian_kl(x, 1.0, 0.0, 1.0, "mean"), lp_loss(x, 0.0, dim=1)

    first, second = (np.array(graph(np.ones((3, 2)))) for _ in "12")
    assert first[0] != second[0]
    np.testing.assert_allclose(first[0], np.log(np.pi / 2) / 2 + 0.5, atol=0.05)
    np.testing.assert_allclose(first[1:], [0.5, 2**0.5])


@pytest.mark.parametrize("name", ["L2", "geometric JS"])
@pytest.mark.parametrize(("vmap", "tensor"), [(torch.vmap, torch.tensor), (jax.vmap, jnp.asarray)])
def test_vmap(vmap, tensor, name):
    x, y = np.random.default_rng(0).uniform(1, 2, (2, 3, 5))
    expected = list(map(EXACT[name], x, y))
    np.testing.assert_allclose(vmap(EXACT[name])(tensor(x), tensor(y)), expected, 1e-13)


@pytest.mark.parametrize("framework", TENSORS)
def test_kinds_of_tensor(framework):
    tensor = TENSORS[framework]
    for given, result in [("c8", "f4"), ("f2", "f2"), ("i4", "f8"), ("c16", "f8")]:
        found = lp_loss(tensor(np.array([3, -4], given)), 0, 1)
        assert type(found) is type(tensor(1.0))
        np.testing.assert_array_equal(found, np.array(7, result), strict=True)
    assert lp_loss(tensor(np.zeros(1)), np.array([3 + 4j]), 1) == 5
    assert lp_loss(tensor(np.zeros((0, 3))), 0.0) == gaussian_kl(tensor(np.zeros(0)), 1, 0, 1) == 0
    with pytest.raises(ValueError, match=r"posterior_sigma must be .*positive, got -1"):
        gaussian_kl(0.0, tensor([1.0, -1.0]), 0.0, 1.0)


def test_tensors_of_two_frameworks_are_refused():
    with pytest.raises(TypeError, match="one framework, got PyTorch and JAX"):
        lp_loss(torch.ones(1), jnp.ones(1))


def test_a_compiled_training_step():
    torch.manual_seed(0)
    model = sml.BayesianLinear(3, 2, sampling=False)
    loss, divergence, x = sml.LpLoss(3, 1), sml.GeometricJensenShannonDivergence(), torch.ones(4, 3)

    def objective():
        sampled = sampled_kl(Normal(model.bias_mu), Laplace(), 10, seed=0)
        return loss(model(x), x[:, :2]) + divergence(model) + sampled

    found = [
        (value := call(), torch.autograd.grad(value, list(model.parameters())))
        for call in (objective, torch.compile(objective, backend="aot_eager"))
    ]
    torch.testing.assert_close(*found)


def test_closed_forms_compile_to_one_graph_for_any_size():
    def objective(x, y):
        return lp_loss(x, y, 3, 1) + gaussian_kl(x, y, 0.0, 2.0, "mean")

    compiled = torch.compile(objective, backend="aot_eager", fullgraph=True)
    for rows in (2, 3, 4):
        args = [torch.rand(shape).add(1).requires_grad_() for shape in [(rows, 5), (5,)]]
        values = compiled(*args), objective(*args)
        torch.testing.assert_close(*((v, torch.autograd.grad(v, args)) for v in values))


def test_tensors_on_another_device_stay_there():
    layer, x = sml.BayesianLinear(3, 2, device="meta"), torch.ones(4, 3, device="meta")
    sampled = sml.GeneralizedJensenShannonDivergence(Normal, Laplace, n_samples=5)
    for divergence in (sml.GaussianKullbackLeiblerDivergence(), sampled):
        (lp_loss(layer(x), 1.0, dim=1) + divergence(layer)).backward()
        assert layer.weight_rho.grad.is_meta


def test_numpy_needs_no_framework():
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "jax", "tensorflow", "autograd", "dask", "UQpy"]))
from mercer.distributions import Normal
from mercer.functional import *
q = Normal([0, 1])
print(lp_loss([3, 4], 0), gaussian_kullback_leibler_divergence(1, 1, 0, 1))
print(mc_kullback_leibler_divergence(q, q), geometric_jensen_shannon_divergence(0, 1, 0, 1))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert list(map(float, printed.split())) == [5, 0.5, 0, 0]
    assert sorted(functional.__all__) == sorted(sml.functional.__all__)
