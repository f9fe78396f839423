"""TensorFlow's table of primitives."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import record
from tensorflow.python.eager.forwardprop_util import push_forwardprop_state

from mercer._backends.primitives import Primitives, Shape
from mercer._backends.rule import Function, Rule, chosen, placed

ZERO = tf.UnconnectedGradients.ZERO


def own_gradients(function: Function, args: Sequence[Any], cotangents: Any) -> list[Any]:
    """Return TensorFlow's own gradients of a function, and None for integer arguments."""
    # Aliases keep apart arguments that are one tensor.
    args = [tf.identity(arg) for arg in args]
    floating = [arg for arg in args if arg.dtype.is_floating]
    # A tape records nothing while a ForwardAccumulator is at work, unless that is set aside.
    with push_forwardprop_state():
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(floating)
            outputs = function(*args)
        found = iter(tape.gradient(outputs, floating, cotangents, ZERO))
    return [tf.convert_to_tensor(next(found)) if arg.dtype.is_floating else None for arg in args]


def with_gradient(forward: Function, pull: Function, *args: Any) -> list[Any]:
    """Apply `forward`, which gives a list whose gradients are pull(args, *cotangents)."""
    # A gradient's graph can read only from the graph that it is the gradient of, and these
    # arguments may come from one further back.
    args = tuple(map(tf.identity, args))
    results, gradients = forward(*args), partial(pull, args)
    # A ForwardAccumulator follows the first record of a tensor, so that has to be ours.
    with record.stop_recording():
        if tf.executing_eagerly():
            results = list(map(tf.identity, results))
        else:
            results = tf.custom_gradient(lambda *_: (list(results), gradients))(*args)
    record.record_operation("Mercer", results, list(args), gradients)
    return results


class TensorFlowPrimitives(Primitives):
    """Replay's operations on TensorFlow's tensors, whose sizes a graph may leave open."""

    loops = True

    def __init__(self) -> None:
        super().__init__(tf, tf.math.erfc)
        self.expm1, self.log, self.log1p = tf.math.expm1, tf.math.log, tf.math.log1p
        self.amax, self.mean = tf.reduce_max, tf.reduce_mean
        self.real, self.imag = tf.math.real, tf.math.imag
        self.isnan, self.concatenate, self.stop = tf.math.is_nan, tf.concat, tf.stop_gradient  # type: ignore[method-assign]

    def constant(self, value: Any, model: Any) -> Any:
        return tf.constant(value, model.dtype)

    def count(self, n: Any, model: Any) -> Any:
        return tf.range(n)[:, None]

    def draw(self, normal: bool, key: Any, stream: int, shape: Shape, model: Any) -> Any:
        seed = tf.random.fold_in(tf.cast(key, tf.int32), stream)
        sample = tf.random.stateless_normal if normal else tf.random.stateless_uniform
        return sample(shape, seed, dtype=model.dtype)

    def shape_of(self, array: Any) -> Shape:
        sizes = enumerate(array.shape)
        return tuple(tf.shape(array)[k] if size is None else size for k, size in sizes)

    def join_sizes(self, a: Any, b: Any) -> Any:
        if tf.is_tensor(a) and tf.is_tensor(b):
            return tf.where(a == 1, b, a)
        return super().join_sizes(b, a) if tf.is_tensor(a) else super().join_sizes(a, b)

    def broadcast_to(self, array: Any, shape: Shape) -> Any:
        known = not any(map(tf.is_tensor, shape))
        return array if known and tuple(array.shape) == shape else tf.broadcast_to(array, shape)

    def transpose(self, array: Any) -> Any:
        return tf.linalg.matrix_transpose(array)

    def take(self, array: Any, columns: list[int]) -> Any:
        # The gradient of a gather along the first axis is sparse, so there is one more.
        return tf.gather(array[None], columns, axis=len(array.shape))[0]

    def total(self, array: Any, axes: int | tuple[int, ...], keep: bool = False) -> Any:
        return tf.reduce_sum(array, axes, keep)

    def fmod(self, a: Any, b: Any) -> Any:
        return tf.sign(a) * tf.math.floormod(tf.abs(a), tf.abs(b))

    def matmul(self, a: Any, b: Any) -> Any:
        # TF32 is on by default, and leaves float64 alone.
        if a.dtype == tf.float32 and tf.config.list_logical_devices("GPU"):
            return tf.cast(tf.cast(a, tf.float64) @ tf.cast(b, tf.float64), tf.float32)
        return a @ b

    def custom(self, rule: Rule, *args: Any) -> Any:
        def pull(args: Sequence[Any], cotangent: Any) -> list[Any]:
            found = rule.pull(args, cotangent, [True] * len(args))
            return [self._summed_to(g, arg) for g, arg in zip(found, args, strict=True)]

        return with_gradient(lambda *args: [rule.forward(*args)], pull, *args)[0]

    def _summed_to(self, gradient: Any, arg: Any) -> Any:
        if arg.shape.is_fully_defined() and gradient.shape == arg.shape:
            return gradient
        axes = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(gradient), s1=tf.shape(arg))[1]
        return tf.reshape(tf.reduce_sum(gradient, axes), self.shape_of(arg))

    def recomputed(self, function: Function, *args: Any) -> tuple[Any, ...]:
        def pull(args: Sequence[Any], *cotangents: Any) -> list[Any]:
            mask = [arg.dtype.is_floating for arg in args]

            def pullback(*operands: Any) -> list[Any]:
                own, seeds = operands[: len(args)], operands[len(args) :]
                return chosen(own_gradients(function, own, list(seeds)), mask)

            return placed(self.recomputed(pullback, *args, *cotangents), mask)

        return tuple(with_gradient(function, pull, *args))

    def in_blocks(
        self, function: Function, size: Any, cut: Sequence[Any], whole: Sequence[Any]
    ) -> Any:
        points = self.shape_of(cut[0])[-2]
        if not (tf.is_tensor(points) or tf.is_tensor(size)) and points <= size:
            return function(*cut, *whole)[0]

        # A graph would run unrolled blocks side by side, so this is a loop.
        def block(first: Any) -> Any:
            rows = (a[..., first : first + size, :] for a in cut)
            part = self.recomputed(function, *rows, *whole)[0]
            padding = [(0, 0)] * (len(part.shape) - 2) + [(0, size - tf.shape(part)[-2]), (0, 0)]
            return tf.pad(part, padding)

        firsts = tf.range(0, tf.maximum(points, 1), size)
        blocks = tf.map_fn(block, firsts, whole[-1].dtype, parallel_iterations=1)
        rank = len(blocks.shape)
        blocks = tf.transpose(blocks, [*range(1, rank - 2), 0, rank - 2, rank - 1])
        *batch, _, _, width = self.shape_of(blocks)
        return tf.reshape(blocks, (*batch, -1, width))[..., :points, :]
