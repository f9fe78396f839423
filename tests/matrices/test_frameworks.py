"""Values and gradients of the matrices on each framework, against finite differences."""

import pickle

import jax
import jax.numpy as jnp
import lab as B
import numpy as np
import pytest
import tensorflow as tf
import torch

from frameworks.adapters import NATIVE, REPLAYED, TWICE, central_difference
from matrices.examples import assert_close
from mercer.matrix import Constant, Dense, Diagonal, LowRank, Woodbury, Zero, dense, solve, whiten

N = 5
CONVERTERS = [torch.tensor, jnp.asarray, tf.constant]


def arguments(batch=(), weights=(1.5, 0.5)):
    rng = np.random.default_rng(0)
    u, y = rng.normal(size=(*batch, N, 2)), rng.normal(size=(N, 2))
    return [rng.uniform(1, 2, N), u, np.array(weights), y, np.array(0.7)]


def woodbury(noise, u, weights):
    return Woodbury(Diagonal(noise), LowRank(u, middle=Diagonal(weights)))


def algebra(noise, u, weights, y, scale):
    a, b = woodbury(noise, u, weights), scale * LowRank(u, y) + Constant(scale, N, N)
    c = (a * b - a.T @ b / scale + Dense(y) @ Dense(y).T) ** 2
    return (
        dense(c - Zero(float, 1, N)) + a[..., ::-1, [0, 0, 1, 2, 3]] + B.sum(a) + a[..., 1:2, 1:2]
    )


def structured(noise, u, weights, y, scale):
    a = scale * woodbury(noise, u, weights)
    return dense(solve(a, y))[..., 0, :] + B.iqf_diag(a, y) + B.logdet(a)[..., None]


def unstructured(noise, u, weights, y, scale):
    a = Dense(dense(woodbury(noise, u, weights) + scale))
    return (whiten(a, y) + B.solve(a, y))[..., -1, :] + (B.logdet(a) + B.trace(a))[..., None]


def lopsided(noise, u, weights, y, scale):
    a = Diagonal(noise) + LowRank(u, y, Diagonal(weights))
    return dense(solve(a, y) + scale * B.cholesky(LowRank(u)))


def check_gradients(differentiate, function, args):
    rng, want = np.random.default_rng(1), function(*args)
    weights = rng.normal(size=want.shape)
    value, gradients = differentiate(function, args, weights)
    assert_close(value, want)
    for k, gradient in enumerate(gradients):
        directions = [(j == k) * rng.normal(size=arg.shape) for j, arg in enumerate(args)]
        slope = central_difference(function, args, directions, 1e-4)
        assert_close(np.sum(gradient * directions[k]), np.sum(weights * slope), 1e-7)


@pytest.mark.parametrize("differentiate", NATIVE + REPLAYED)
@pytest.mark.parametrize("function", [algebra, structured, unstructured, lopsided])
def test_gradients(function, differentiate):
    check_gradients(differentiate, function, arguments((3,)))


@pytest.mark.parametrize("differentiate", NATIVE)
def test_gradients_at_zero_weights_and_repeated_columns(differentiate):
    args = arguments(weights=(0.0, -0.05))
    args[1][:, 1] = args[1][:, 0]
    check_gradients(differentiate, structured, args)


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("offset", [0, 100])
def test_closed_forms_of_gradients(offset, batch):
    def function(noise, u, weights, y, scale):
        full = Dense(dense(woodbury(noise, u, weights)))
        parts = [full, woodbury(noise, u + offset, weights), Woodbury(Diagonal(noise), LowRank(u))]
        return sum(
            dense(B.iqf(a, y) + B.iqf(a, u, y) + B.iqf(a, y, u)[..., :1])[..., 0, :]
            + (B.iqf_diag(a, y) + B.iqf_diag(a, y, u) + dense(solve(a, y))[..., 1, :])
            + B.logdet(a)[..., None]
            for a in parts
        )

    check_gradients(NATIVE[0], function, arguments(batch))


@pytest.mark.parametrize("offset", [0, 30])
def test_gradients_of_long_matrices(offset):
    """Go computes these in blocks of rows. The offset makes the columns nearly dependent."""
    rng, n = np.random.default_rng(0), 4200
    u, y = rng.normal(size=(n, 2)) + offset, rng.normal(size=(n, 2))
    check_gradients(NATIVE[0], structured, [rng.uniform(1, 2, n), u, np.ones(2), y, np.array(0.7)])


@pytest.mark.parametrize("twice", TWICE)
def test_second_derivatives(twice):
    args, weights, rng = arguments(), np.array([1.0, -2.0]), np.random.default_rng(1)
    directions = [rng.normal(size=arg.shape) for arg in args]

    def gradients(*args):
        return np.hstack([g.ravel() for g in NATIVE[0](structured, args, weights)[1]])

    got = np.hstack([np.ravel(h) for h in twice(structured, args, weights, directions)])
    assert_close(got, central_difference(gradients, args, directions, 1e-4), 1e-7)


@pytest.mark.parametrize("convert", CONVERTERS)
def test_results_keep_the_framework_and_precision(convert):
    noise, u, weights, y, scale = (arg.astype(np.float32) for arg in arguments())
    model, want = convert(u), woodbury(noise, u, weights)
    a = woodbury(noise, model, weights)
    zero = Zero(model.dtype, N, N, like=model)
    for result in (dense(2 * a + 1), B.logdet(a), solve(a, y[:, 0]), a[1], dense(zero)):
        assert (type(result), result.dtype) == (type(model), model.dtype)
    assert type(convert(scale) * a) is type(B.eye(a) + a) is Woodbury
    assert_close(convert(y.T) @ a, y.T @ want, 1e-6)
    assert_close(pickle.loads(pickle.dumps(a + zero)), want, 1e-6)
    assert repr(Diagonal(convert(noise))).endswith(repr(Diagonal(noise)).partition("\n")[2])
    assert "<img" in a._repr_html_()
    with pytest.raises(ValueError, match="not positive definite"):
        whiten(-Dense(dense(a)), y)
    with pytest.raises(ValueError, match="singular"):
        solve(Dense(convert(np.ones((N, N)))), y)


def test_frameworks_do_not_mix():
    with pytest.raises(TypeError, match="one framework"):
        Diagonal(torch.ones(2)) + Diagonal(jnp.ones(2))


def test_matrices_pass_through_transformations():
    noise, u, weights, _, _ = arguments((3,))
    want = woodbury(noise, u, weights)
    for got in (
        jax.jit(jax.vmap(lambda u: woodbury(noise, u, weights)))(u),
        jax.jit(lambda a: a.T)(want),
        torch.func.vmap(lambda u: woodbury(torch.tensor(noise), u, torch.tensor(weights)))(
            torch.tensor(u)
        ),
    ):
        assert type(got) is Woodbury
        assert_close(got, want)


def test_failure_under_a_transformation_is_nan():
    entries = np.array([[[1.0, 2.0], [2.0, 1.0]], [[2.0, 1.0], [0.0, 2.0]]])
    assert jnp.isnan(jax.jit(lambda a: B.logdet(Dense(a)))(entries)).all()
    assert torch.func.vmap(lambda a: B.logdet(Dense(a)))(torch.tensor(entries)).isnan().all()


def test_tensors_stay_on_their_device():
    args = [torch.tensor(arg, device="meta") for arg in arguments((3,))]
    for function in (algebra, structured, unstructured, lopsided):
        assert function(*args).is_meta


@pytest.mark.parametrize("function", [structured, unstructured])
def test_torch_compile(function):
    args = [torch.tensor(arg, requires_grad=True) for arg in arguments()]
    got, want = torch.compile(function, backend="aot_eager")(*args), function(*args)
    assert_close(got.detach(), want.detach())
    for pair in zip(*(torch.autograd.grad(v.sum(), args) for v in (got, want)), strict=True):
        assert_close(*pair)


def test_a_kept_factor_never_drops_or_outlives_a_torch_gradient():
    noise = torch.tensor([1.0, 2.0], requires_grad=True)
    for a in (Diagonal(noise), Diagonal(noise + 0)):
        with torch.no_grad():
            B.logdet(a)
        for _ in range(2):
            assert_close(torch.autograd.grad(B.logdet(a), noise)[0], [1, 0.5], 1e-6)
    a = Diagonal(noise)
    B.logdet(a)
    noise.data *= 2
    assert_close(B.logdet(a).item(), np.log(8), 1e-6)


def test_a_kept_factor_never_drops_a_tensorflow_gradient():
    noise = tf.constant([1.0, 2.0])
    a = Diagonal(noise)
    B.logdet(a)
    with tf.GradientTape() as tape:
        tape.watch(noise)
        value = B.logdet(a)
        with pytest.raises((TypeError, ValueError), match=r"B\.dense"):
            tf.reduce_sum(a)
    assert_close(tape.gradient(value, noise), [1, 0.5], 1e-6)


def test_a_kept_factor_leaks_no_jax_tracer():
    for a in (Dense(2 * jnp.eye(2)), Dense(2 * np.eye(2))):
        with jax.checking_leaks():
            jax.jit(lambda y, a=a: whiten(a, y) + B.logdet(a))(jnp.ones(2))
        assert_close(whiten(a, jnp.ones(2)), [0.5**0.5] * 2)
