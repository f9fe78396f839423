"""Kernels under JAX's transformations."""

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest

from frameworks.adapters import central_difference, enable_x64
from mercer import EQ, Linear, Matern52, dense
from mercer._backends import jax_primitive

X, Y = np.random.default_rng(0).normal(size=(2, 5, 2))
LENGTHS = np.array([[1.0, 2.0], [0.5, 1.5], [3.0, 1.0]])


def by_mercer(lengths, x):
    return dense(Matern52().stretch(lengths)(x, Y))


def by_hand(lengths, x):
    r = jnp.sqrt(5 * (((x[:, None] - Y) / lengths) ** 2).sum(-1))
    return (1 + r + r * r / 3) * jnp.exp(-r)


def total(function):
    return lambda *args: jnp.sin(function(*args)).sum()


def over_lengths(function):
    return jax.vmap(function, (0, None))


TRANSFORMATIONS = {
    "vmap": over_lengths,
    "vmap of grad": lambda f: over_lengths(jax.grad(total(f), (0, 1))),
    "grad of vmap": lambda f: jax.grad(total(over_lengths(f)), (0, 1)),
    "vmap of vmap": lambda f: (
        lambda s, x: jax.vmap(over_lengths(f), (None, 2))(s, jnp.stack([x, 2 * x], 2))
    ),
    "jacfwd of vmap": lambda f: jax.jacfwd(over_lengths(f)),
    "jacrev": lambda f: lambda s, x: jax.jacrev(f, (0, 1))(s[0], x),
    "hessian of vmap": lambda f: jax.hessian(total(over_lengths(f))),
    "grad of scan": lambda f: jax.grad(
        lambda s, x: jax.lax.scan(lambda c, s: (c + jax.checkpoint(total(f))(s, x), c), 0.0, s)[0]
    ),
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_transformations(name, monkeypatch):
    transform = TRANSFORMATIONS[name]
    expected = jax.tree.leaves(jax.jit(transform(by_hand))(LENGTHS, X))
    # Small batches are replayed, and large ones are a loop over Go.
    for least, compile in [(10**6, jax.jit), (1, jax.jit), (1, lambda function: function)]:
        monkeypatch.setattr(jax_primitive, "_LEAST_COMPILED_WORK", least)
        monkeypatch.setattr(jax_primitive, "_LEAST_EAGER_WORK", least)
        found = compile(transform(by_mercer))(jnp.asarray(LENGTHS), jnp.asarray(X))
        for pair in zip(jax.tree.leaves(found), expected, strict=True):
            np.testing.assert_allclose(*pair, rtol=1e-10, atol=1e-13)


def test_a_bad_member_of_a_batch_leaves_the_others(monkeypatch):
    monkeypatch.setattr(jax_primitive, "_LEAST_COMPILED_WORK", 1)
    found = jax.jit(over_lengths(by_mercer))(LENGTHS * [[1], [0], [1]], X)
    assert np.isnan(found[1]).all()
    np.testing.assert_allclose(found[::2], over_lengths(by_hand)(LENGTHS[::2], X), rtol=1e-12)


def test_a_hessian_at_repeated_points():
    def function(lengths):
        return dense(Matern52().stretch(lengths)(np.tile(X, (2, 1)))).sum()

    expected = [central_difference(jax.grad(function), LENGTHS[:1], [way]) for way in np.eye(2)]
    np.testing.assert_allclose(jax.jit(jax.hessian(function))(LENGTHS[0]), expected, rtol=1e-8)


def test_python_numbers_as_arguments():
    def function(a, length):
        return dense((a * EQ().stretch(length))(0.0, 1.0))[0, 0]

    for transform in (jax.hessian, jax.jacfwd, jax.jacrev):
        found = transform(function, (0, 1))(2.0, 0.7)
        expected = transform(lambda a, length: a * jnp.exp(-0.5 / length**2), (0, 1))(2.0, 0.7)
        np.testing.assert_allclose(found, expected, rtol=1e-13)


def test_compiled_code_calls_go_and_exported_code_does_not():
    function = jax.jit(jax.value_and_grad(total(by_mercer)))
    assert function.lower(LENGTHS[0], X).as_text().count("@mercer_run") == 2
    exported = jax.export.export(function)(LENGTHS[0], X)
    assert "@mercer_run" not in exported.mlir_module()
    np.testing.assert_allclose(exported.call(LENGTHS[0], X)[1], function(LENGTHS[0], X)[1])


def test_without_float64():
    with enable_x64(False):
        value, gradient = jax.jit(jax.value_and_grad(total(by_mercer)))(LENGTHS[0], X)
    assert value.dtype == gradient.dtype == np.float32
    np.testing.assert_allclose(gradient, jax.grad(total(by_hand))(LENGTHS[0], X), rtol=1e-5)


def test_kernels_are_static_arguments_and_leak_no_tracer():
    k = EQ().stretch(jnp.asarray(LENGTHS[0])) + Linear()
    with jax.checking_leaks():
        matrix = jax.jit(lambda k, x: k(x), static_argnums=0)(k, X)
    np.testing.assert_allclose(dense(matrix), dense(k(X)))


def test_many_traced_parameters_among_constants():
    # More than one group of them is joined for Go.
    def matrix(lengths):
        terms = (
            (k + 1) * EQ().stretch(lengths * (k + 1) if k % 3 else lengths[0] + k)
            for k in range(19)
        )
        return dense(sum(terms)(X, Y))

    with enable_x64(True):
        found = jax.jit(matrix)(jnp.asarray(LENGTHS[0]))
    np.testing.assert_allclose(found, matrix(LENGTHS[0]), rtol=1e-13)
