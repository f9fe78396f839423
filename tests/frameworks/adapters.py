"""One spelling for differentiating a function of NumPy arrays in each framework and mode."""

import autograd
import autograd.numpy as anp
import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
import torch

import mercer.autograd
import mercer.jax
import mercer.tensorflow
import mercer.torch  # noqa: F401

enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64


def _numpy(value, gradients):
    return np.asarray(value), [np.asarray(gradient) for gradient in gradients]


def torch_backward(function, args, weights):
    tensors = [torch.tensor(arg, requires_grad=True) for arg in args]
    value = function(*tensors)
    # A constant has no graph.
    total = (value * torch.tensor(weights)).sum() + 0 * tensors[0].sum()
    gradients = torch.autograd.grad(total, tensors, materialize_grads=True)
    return _numpy(value.detach(), [gradient.detach() for gradient in gradients])


def torch_func(function, args, weights):
    value, pullback = torch.func.vjp(function, *map(torch.tensor, args))
    return _numpy(value, pullback(torch.tensor(weights)))


def jax_eager(function, args, weights):
    value, pullback = jax.vjp(function, *map(jnp.asarray, args))
    return _numpy(value, pullback(jnp.asarray(weights)))


def jax_vmap(function, args, weights):
    def both(*args):
        value, pullback = jax.vjp(function, *args)
        return value, pullback(jnp.asarray(weights))

    batched = jax.jit(jax.vmap(both))(*(arg[None] for arg in args))
    return _numpy(*jax.tree.map(lambda array: np.asarray(array)[0], batched))


def jax_jit(function, args, weights):
    def both(*args):
        value, pullback = jax.vjp(function, *args)
        return value, pullback(jnp.asarray(weights))

    return _numpy(*jax.jit(both)(*args))


def _taped(function, weights, *tensors):
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        value = function(*tensors)
    return value, tape.gradient(value, tensors, tf.constant(weights), "zero")


def tensorflow_eager(function, args, weights):
    return _numpy(*_taped(function, weights, *map(tf.constant, args)))


def tensorflow_graph(function, args, weights):
    graph = tf.function(lambda *tensors: _taped(function, weights, *tensors), autograph=False)
    return _numpy(*graph(*map(tf.constant, args)))


def autograd_vjp(function, args, weights):
    pullback, value = autograd.make_vjp(lambda args: function(*args))(tuple(args))
    return _numpy(value, pullback(weights))


# Each returns function(*args), and the gradients of its sum with the given weights.
NATIVE = [torch_backward, tensorflow_eager, autograd_vjp]
REPLAYED = [torch_func, jax_jit, tensorflow_graph]


def torch_twice(function, args, weights, directions):
    tensors = [torch.tensor(arg, requires_grad=True) for arg in args]
    first = torch.autograd.grad(
        function(*tensors),
        tensors,
        torch.tensor(weights),
        create_graph=True,
        materialize_grads=True,
    )
    along = sum((g * torch.tensor(d)).sum() for g, d in zip(first, directions, strict=True))
    second = torch.autograd.grad(along + 0 * tensors[0].sum(), tensors, allow_unused=True)
    return [torch.zeros_like(t) if h is None else h for h, t in zip(second, tensors, strict=True)]


def torch_forward_over_reverse(function, args, weights, directions):
    def gradients(*tensors):
        return torch.func.vjp(function, *tensors)[1](torch.tensor(weights))

    points, tangents = (tuple(map(torch.tensor, arrays)) for arrays in (args, directions))
    return torch.func.jvp(gradients, points, tangents)[1]


def jax_twice(function, args, weights, directions):
    def gradients(*args):
        return jax.vjp(function, *args)[1](jnp.asarray(weights))

    return jax.jit(lambda *args: jax.jvp(gradients, args, tuple(directions))[1])(*args)


def tensorflow_twice(function, args, weights, directions):
    tensors = [tf.constant(arg) for arg in args]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        first = _taped(function, weights, *tensors)[1]
    return tape.gradient(list(first), tensors, [tf.constant(d) for d in directions], "zero")


def autograd_twice(function, args, weights, directions):
    def along(args):
        first = autograd.grad(lambda args: anp.sum(function(*args) * weights))(args)
        return sum(anp.sum(g * d) for g, d in zip(first, directions, strict=True))

    return autograd.grad(along)(tuple(args))


# Each returns the Hessian of that weighted sum, times the given directions.
TWICE = [torch_twice, torch_forward_over_reverse, jax_twice, tensorflow_twice, autograd_twice]


def central_difference(function, args, directions, step=1e-3):
    """Return the derivative of `function` along `directions`, to fourth order in the step."""

    def at(t):
        moved = (np.asarray(arg + t * d) for arg, d in zip(args, directions, strict=True))
        return np.asarray(function(*moved))

    return (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step)
