"""Points keep their values from the call to the gradient, however a framework would treat them."""

import autograd
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

from frameworks.adapters import central_difference, enable_x64
from frameworks.cases import arguments, function_of
from mercer import EQ, Delta, Dense, Diagonal, Linear, LowRank, PosteriorMean, ZeroMean, dense
from mercer.distributions import Laplace, Normal
from mercer.functional import gaussian_kullback_leibler_divergence as gaussian_kl
from mercer.functional import lp_loss, mc_kullback_leibler_divergence
from mercer.gp import GP
from mercer.matrix import cholesky, logdet, solve, whiten

GAPS = 30 * np.arange(5)
TIMES = 1_700_000_000 + GAPS
X = np.random.default_rng(0).normal(size=(5, 2))

TRANSFORMATIONS = {
    "eager": lambda f: f,
    "jit": jax.jit,
    "grad": jax.jacrev,
    "jit of hessian": lambda f: jax.jit(jax.hessian(f)),
    "grad of vmap": lambda f: jax.jit(jax.grad(lambda c: jax.vmap(f)(jnp.stack([c, 2 * c])).sum())),
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
@pytest.mark.parametrize("kind", [np.float64, np.int64, jnp.int32])
def test_jax_without_float64_keeps_differences_of_times(kind, name):
    transform = TRANSFORMATIONS[name]
    with enable_x64(False):
        times, length = kind(TIMES), jnp.array(60.0)
        found = transform(lambda c: dense(EQ().stretch(c)(times))[0])(length)
        expected = transform(lambda c: jnp.exp(-0.5 * (GAPS / c) ** 2))(length)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-9)


def test_jax_without_float64_keeps_them_in_products_and_posteriors():
    def results(times, length, v):
        k = EQ().stretch(length)
        mean = PosteriorMean(ZeroMean(), ZeroMean(), k, times, (k + Delta())(times), v[:, None])
        return k.matvec(times, times, v), k.elwise(times, times[::-1])[:, 0], mean(times + 7)[:, 0]

    with enable_x64(False):
        found = jax.jit(lambda c, v: results(TIMES, c, v))(60.0, X[:, 0])
    np.testing.assert_allclose(found, results(GAPS, 60.0, X[:, 0]), rtol=1e-5)


@pytest.mark.parametrize("convert", [np.array, list, torch.tensor])
def test_nanoseconds_are_exact_or_refused(convert):
    times = 1_700_000_000_000_000_000 + 100 * np.arange(3)
    x, y = convert(times.tolist()), convert(times[:1].tolist())
    np.testing.assert_allclose(dense(EQ().stretch(100)(x, y))[:, 0], np.exp([0, -0.5, -2]))
    for call in (
        lambda: Linear()(x),
        lambda: lp_loss(x, y),
        lambda: GP(EQ()).condition(x, X[:3, 0]),
    ):
        with pytest.raises(ValueError, match=r"x must hold integers that float64 can.*origin"):
            call()


FUNCTIONS_OF_A_BUFFER = {
    "kernel": lambda s, x: dense(EQ().stretch(s)(x)),
    "matvec": lambda s, x: EQ().stretch(s).matvec(x, x, x),
    "loss": lambda s, x: lp_loss(s, x, dim=1, reduction="none"),
    "divergence": lambda s, x: gaussian_kl(x, s, 0.0, 1.0, reduction="none"),
    "matrix": lambda s, x: dense(Dense(x) @ Diagonal(s)) ** 2,
}


@pytest.mark.parametrize("name", FUNCTIONS_OF_A_BUFFER)
def test_a_buffer_may_be_overwritten_before_the_backward_pass(name):
    def total(s, overwrite):
        buffer = X.copy()
        value = FUNCTIONS_OF_A_BUFFER[name](s, buffer).sum()
        buffer += overwrite * X[::-1]
        return value

    s, tensor = np.array([1.0, 2.0]), torch.tensor([1.0, 2.0], dtype=float, requires_grad=True)
    expected = [(total(s + h, 0) - total(s - h, 0)) / 2e-6 for h in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(autograd.grad(total)(s, 1), expected, rtol=1e-7)
    np.testing.assert_allclose(
        torch.autograd.grad(total(tensor, 1), tensor)[0], expected, rtol=1e-7
    )


@pytest.mark.parametrize(
    "operation", [lambda a: whiten(a, X), lambda a: dense(cholesky(a)), logdet]
)
@pytest.mark.parametrize("factorised", [False, True])
def test_checkpointing_a_factorisation(operation, factorised):
    def gradient(run):
        length = torch.tensor(1.5, dtype=float, requires_grad=True)
        matrix = (EQ().stretch(length) + Delta())(X)
        if factorised:
            operation(matrix)
        return torch.autograd.grad(run(lambda: operation(matrix).sin().sum()), length)

    found = gradient(lambda function: checkpoint(function, use_reentrant=False))
    torch.testing.assert_close(found, gradient(lambda function: function()))


def test_tensors_can_be_resized_after_they_were_read():
    x, y, noise = (torch.rand(5, dtype=float) + 1 for _ in range(3))
    length = torch.ones(1, dtype=float, requires_grad=True)
    dense(EQ().stretch(length)(x)).sum().backward()
    lp_loss(x, y), repr(Diagonal(noise)), GP(EQ(), noise=0.1).condition(x, y)
    solve(Diagonal(noise) + LowRank(x[:, None]), y), logdet(Diagonal(noise))
    assert [len(tensor.resize_(1000)) for tensor in (x, y, noise)] == [1000] * 3


def _linear_algebra(a, b, s, x, y):
    return logdet((a * Linear() + b * Delta())(x)) + whiten((EQ().stretch(s) + Delta())(x), y).sum()


def _losses(a, b, s, x, y):
    sampled = mc_kullback_leibler_divergence(Normal(x, s), Laplace(a, b), seed=0)
    return lp_loss(x, s, 3) + gaussian_kl(x, s, a, b) + sampled


@pytest.mark.parametrize(
    "function",
    [function_of("periodic"), function_of("posterior", "pairs"), _linear_algebra, _losses],
)
def test_jax_may_forbid_rank_promotion(function):
    a, *rest = arguments((2,))

    def total(a):
        return function(a, *map(jnp.asarray, rest)).sum()

    with jax.numpy_rank_promotion("raise"):
        # A second derivative is replayed, with JAX's own random draws for the sampled loss.
        slope, _ = jax.jit(lambda a: jax.jvp(jax.grad(total), (a,), (a,)))(a)
        value = total(jnp.asarray(a))
    np.testing.assert_allclose(value, function(a, *rest).sum())
    assert slope == pytest.approx(central_difference(total, [a], [1], 1e-6), rel=0.1)


@pytest.mark.parametrize(("dtype", "exponent"), [(torch.float32, 17), (torch.float64, 140)])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_tensor_length_scale_is_right_or_refused(dtype, exponent, sign):
    def value_and_slope(size):
        length = torch.tensor(size, dtype=dtype, requires_grad=True)
        value = dense(EQ().stretch(length)(torch.tensor([0, size], dtype=dtype)))[0, 1]
        return value.item(), torch.autograd.grad(value, length)[0].item() * size

    np.testing.assert_allclose(value_and_slope(10.0 ** (sign * exponent)), np.exp(-0.5), 1e-6)
    with pytest.raises(ValueError, match=r"stretch must be between .* rescale"):
        value_and_slope(10.0 ** (sign * exponent * 1.3))
