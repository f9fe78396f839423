"""Every kernel, mean and operation on every framework, against finite differences."""

from functools import cache

import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
import torch

import mercer
from frameworks import adapters
from frameworks.adapters import NATIVE, TWICE, central_difference, torch_backward
from frameworks.cases import JOBS, KERNELS, MEANS, NAMES, arguments, function_of
from mercer._kernels.node import CLASSES, walk

# These take long over each program, so they skip the jobs that follow from the others.
COMPILING = [adapters.jax_eager, adapters.jax_jit, adapters.tensorflow_graph]


def directions():
    """Return a way to move the arguments that keeps repeated points together."""
    return [arg - 1 for arg in arguments((2,), seed=1)]


@cache
def reference(name, jobs):
    """Return NumPy's value, some weights, and the weighted sum's slope along each argument."""
    function, args = function_of(name, *jobs), arguments((2,))
    value = function(*args)
    weights = np.random.default_rng(2).normal(size=value.shape)
    # x and y share a point, so they move as one.
    groups = [[0], [1], [2], [3, 4]]
    ways = [[d * (k in group) for k, d in enumerate(directions())] for group in groups]
    slopes = [np.vdot(weights, central_difference(function, args, way)) for way in ways]
    return value, weights, ways, slopes


def test_the_cases_use_every_class():
    built = [build(*map(torch.tensor, arguments()[:3])) for build in (KERNELS | MEANS).values()]
    exported = {getattr(mercer, name) for name in mercer.__all__}
    assert exported & {*CLASSES.values()} <= {type(node) for node in walk(*built)}


@pytest.mark.parametrize("mode", [*NATIVE, adapters.torch_func, *COMPILING])
@pytest.mark.parametrize("name", NAMES)
def test_values_and_gradients(name, mode):
    jobs = ("pairs", "same") if mode in COMPILING else tuple(JOBS)
    expected, weights, ways, slopes = reference(name, jobs)
    value, gradients = mode(function_of(name, *jobs), arguments((2,)), weights)
    # NumPy takes finite differences of users' functions.
    exact = name not in ("diff of a function", "diff of a custom", "custom mean")
    np.testing.assert_allclose(value, expected, rtol=0, atol=1e-11 if exact else 1e-7)
    found = [sum(map(np.vdot, gradients, way)) for way in ways]
    np.testing.assert_allclose(found, slopes, rtol=1e-7, atol=1e-8 if exact else 1e-5)


@pytest.mark.parametrize("mode", TWICE)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.filterwarnings("ignore:Output seems independent")
def test_second_derivatives(name, mode):
    function, args = function_of(name, "pairs"), arguments((2,))
    weights = reference(name, ("pairs",))[1]

    def gradients(*args):
        return np.concatenate(torch_backward(function, args, weights)[1], axis=None)

    found = np.concatenate([np.ravel(h) for h in mode(function, args, weights, directions())])
    expected = central_difference(gradients, args, directions(), 1e-4)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", NAMES)
def test_gradcheck(name):
    *parameters, x, y = arguments()
    # Each entry moves alone here, so no point may repeat.
    tensors = [torch.tensor(arg, requires_grad=True) for arg in (*parameters, x[2:], y[:2])]
    function, options = function_of(name), {"fast_mode": True, "check_batched_grad": True}
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(function, tensors, check_forward_ad=True, **options)
    if function(*tensors).requires_grad:
        assert torch.autograd.gradgradcheck(function, tensors, fast_mode=True)


@pytest.mark.parametrize("name", NAMES)
def test_vmap_over_parameters_and_points(name):
    function, members = function_of(name), [arguments(seed=seed) for seed in range(3)]
    stacked = [torch.tensor(np.stack(parts)) for parts in zip(*members, strict=True)]
    expected = [function(*map(torch.tensor, member)) for member in members]
    torch.testing.assert_close(torch.func.vmap(function)(*stacked), torch.stack(expected))


@pytest.mark.parametrize("name", NAMES)
def test_tensors_stay_on_their_device(name):
    tensors = [torch.tensor(arg, device="meta", requires_grad=True) for arg in arguments((2,))]
    value = function_of(name)(*tensors)
    assert (value.device.type, value.shape) == ("meta", reference(name, tuple(JOBS))[0].shape)
    total = value.sum() + tensors[0]
    assert all(g.is_meta for g in torch.autograd.grad(total, tensors, materialize_grads=True))


PRECISIONS = {
    "torch float32": (lambda a: torch.tensor(a).float(), 2e-5),
    "torch bfloat16": (lambda a: torch.tensor(a).bfloat16(), 4e-2),
    "tensorflow float16": (lambda a: tf.constant(a, tf.float16), 6e-3),
    "jax bfloat16": (lambda a: jnp.asarray(a, jnp.bfloat16), 4e-2),
}


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", NAMES)
def test_results_keep_their_precision(name, precision):
    def doubled(array):
        return array.double().numpy() if torch.is_tensor(array) else np.asarray(array, float)

    convert, tolerance = PRECISIONS[precision]
    function, tensors = function_of(name, "same"), [convert(arg) for arg in arguments()]
    value, expected = function(*tensors), function(*map(doubled, tensors))
    assert (type(value), value.dtype) == (type(tensors[0]), tensors[0].dtype)
    np.testing.assert_allclose(doubled(value), expected, atol=tolerance * abs(expected).max())


@pytest.mark.parametrize("convert", [torch.tensor, jnp.asarray, tf.Variable])
@pytest.mark.parametrize("positions", [(0, 1, 2), (3,), (4,)])
@pytest.mark.parametrize("name", ["EQ", "Woodbury", "constant", "list", "posterior", "subspace"])
def test_tensors_mix_with_numpy(name, positions, convert):
    function, args = function_of(name, "pairs", "elwise", "matvec"), arguments()
    value = function(*[convert(arg) if k in positions else arg for k, arg in enumerate(args)])
    assert not isinstance(value, np.ndarray)
    np.testing.assert_allclose(value, function(*args), atol=1e-12)
