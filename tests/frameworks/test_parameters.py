"""What holds for tensors in a kernel, whichever framework they are from."""

import itertools
import subprocess
import sys

import autograd
import autograd.numpy as anp
import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
import torch

import mercer
from frameworks.adapters import NATIVE, jax_jit
from mercer import EQ, RQ, Delta, Linear, OneKernel, OneMean, PosteriorMean, ZeroKernel, dense

X = np.random.default_rng(0).normal(size=(4, 2))
CONVERTERS = [torch.tensor, jnp.asarray, tf.constant]
# How to make a trainable value, and how to change it.
VARIABLES = [
    (lambda v: torch.tensor(v, requires_grad=True), lambda t, v: t.data.copy_(torch.tensor(v))),
    (tf.Variable, lambda t, v: t.assign(v)),
    (lambda v: Parameter(v, tfp.bijectors.Sinh()), lambda t, v: t.assign(v)),
    (lambda v: keras.Variable(v, dtype="float64"), lambda t, v: t.assign(v)),
]


class Parameter(tfp.util.TransformedVariable):
    """A user's own kind of variable."""


def values(result):
    result = dense(result)
    return np.asarray(result.detach() if torch.is_tensor(result) else result)


def test_importing_mercer_imports_no_framework():
    names = "{'torch', 'jax', 'tensorflow', 'autograd'}"
    code = f"import sys, mercer; mercer.EQ()([1, 2]); print({names} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_each_framework_has_all_the_names():
    for module in (mercer.torch, mercer.jax, mercer.tensorflow, mercer.autograd):
        assert all(getattr(module, name) is getattr(mercer, name) for name in mercer.__all__)


@pytest.mark.parametrize(("make", "assign"), VARIABLES)
def test_a_kernel_sees_the_current_values(make, assign):
    def build(a, b):
        k = a * EQ().stretch([a, 2]) + Linear().shift(b) * b + (b - Delta()) + (a + EQ()) / a
        mean = PosteriorMean(OneMean(), b * OneMean(), EQ(), X, EQ()(X) + 0.1, X[:, :1])
        return k, mean

    # Ones and zeros, which plain numbers would lose to simplification.
    a, b = make(np.array(1.0)), make(np.array(0.0))
    expressions = build(a, b)
    for now in [(1.0, 0.0), (1.0, 1.0), (0.5, 3.0)]:
        for variable, value in zip((a, b), now, strict=True):
            assign(variable, np.array(value))
        for found, expected in zip(expressions, build(*now), strict=True):
            np.testing.assert_allclose(values(found(X)), dense(expected(X)), atol=1e-12)


@pytest.mark.parametrize("mode", [*NATIVE, jax_jit])
def test_equal_tensors_keep_their_own_gradients(mode):
    def function(a, b, c):
        return dense((a * EQ() + b * EQ() * Linear() + c * EQ())(X))

    args = [np.array(0.0), np.array(0.0), np.array(1.0)]
    plain, product = dense(EQ()(X)).sum(), dense((EQ() * Linear())(X)).sum()
    np.testing.assert_allclose(mode(function, args, np.ones((4, 4)))[1], [plain, product, plain])


@pytest.mark.parametrize("convert", CONVERTERS)
def test_a_tensor_equals_only_itself(convert):
    a, b = convert(2.0), convert(2.0)
    assert a * EQ() == EQ() * a != b * EQ()
    assert hash(a * EQ()) == hash(EQ() * a)


@pytest.mark.parametrize("mode", [*NATIVE, jax_jit])
def test_points_in_lists_keep_their_gradients(mode):
    def listed(a, row):
        return dense(EQ()([[a, 1.0], row, (2, a)]))

    args, weights = [np.array(0.3), X[0]], np.arange(9.0).reshape(3, 3)
    by_a, by_row = mode(listed, args, weights)[1]
    expected = EQ().gradient([[0.3, 1], X[0], [2, 0.3]], None, weights, inputs=True)[1]
    np.testing.assert_allclose([by_a, *by_row], [expected[0, 0] + expected[2, 1], *expected[1]])


def test_the_frameworks_own_lists_and_variables_keep_their_gradients():
    expected = EQ().stretch([1.0, 2.0]).gradient(X, None, np.ones((4, 4)))

    found = autograd.grad(lambda scales: anp.sum(dense(EQ().stretch(scales)(X))))([1.0, 2.0])
    np.testing.assert_allclose(found, expected)

    scales = torch.nn.ParameterList([torch.tensor(1.0), torch.tensor(2.0)])
    dense(EQ().stretch(scales)(X)).sum().backward()
    np.testing.assert_allclose([scale.grad for scale in scales], expected, rtol=1e-6)

    module = tf.Module()
    module.scales = [keras.Variable(1.0), tfp.util.TransformedVariable(2.0, tfp.bijectors.Exp())]
    k = EQ().stretch(module.scales)
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(dense(k(X)))
    found = tape.gradient(total, [module.scales[0], *module.scales[1].trainable_variables])
    np.testing.assert_allclose(found, expected * [1, 2], rtol=1e-6)


@pytest.mark.parametrize("convert", CONVERTERS)
def test_structure_is_kept(convert):
    a = convert(np.array(2.0))
    kernels = {
        mercer.Diagonal: a * Delta(),
        mercer.LowRank: Linear() * a + a,
        mercer.Woodbury: Linear() + a * Delta(),
        mercer.Constant: a * OneKernel(),
        mercer.Zero: ZeroKernel(),
    }
    for kind, k in kernels.items():
        matrix = k(convert(X))
        assert (type(matrix), type(dense(matrix))) == (kind, type(a))


@pytest.mark.parametrize("convert", CONVERTERS)
def test_precision_follows_the_inputs(convert):
    single, double = convert(np.float32(X)), convert(X)
    assert (double[0, 0] * EQ())(single, 1.0 * single).dtype == single.dtype
    assert EQ().elwise(single[:, 0], 1.0).dtype == single.dtype
    assert EQ()(single, double).dtype == EQ()(convert(np.arange(3))).dtype == double.dtype


@pytest.mark.parametrize(("first", "second"), list(itertools.combinations(CONVERTERS, 2)))
def test_frameworks_do_not_mix(first, second):
    for call in (
        lambda: EQ()(first(X), second(X)),
        lambda: EQ().stretch(first(2.0))(second(X)),
        lambda: (first(2.0) * EQ().stretch(second(2.0)))(X),
        lambda: EQ().stretch([first(2.0), second(2.0)])(X),
        lambda: EQ().transform(lambda _: first(X))(second(X)),
    ):
        with pytest.raises(TypeError, match=r"one framework, got \w+ and \w+"):
            call()


@pytest.mark.parametrize("convert", CONVERTERS)
def test_bad_tensors_are_named(convert):
    x = convert(X)
    for error, message, call in [
        (ValueError, "alpha must be finite and positive, got -1", lambda: RQ(convert(-1.0))(x)),
        (ValueError, "stretch must be a number or a vector", lambda: EQ().stretch(x)),
        (ValueError, "each of the 2 input columns, got 4", lambda: EQ().stretch(x[:, 0])(x)),
        (ValueError, "stretch must hold entries of one shape", lambda: EQ().stretch([x[0], 1])),
        (ValueError, "same number of columns", lambda: EQ()(x, x[:, :1])),
        (ValueError, "same number of points", lambda: EQ().elwise(x, x[:3])),
        (TypeError, "x must hold real numbers", lambda: EQ()(convert(X * 1j))),
        (TypeError, "epsilon must be one plain number", lambda: Delta(x[0, 0])),
        (TypeError, "values must be plain numbers", lambda: RQ(1).with_values(x[0, :1])),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_bad_parameter_gives_nan_where_nothing_can_be_raised():
    def function(alpha):
        return dense(RQ(alpha)(X))

    assert np.isnan(jax.jit(function)(-1.0)).all()
    assert np.isnan(tf.function(function)(tf.constant(-1.0))).all()
    assert torch.func.vmap(function)(-torch.ones(1)).isnan().all()
