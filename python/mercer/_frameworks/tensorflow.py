"""TensorFlow: eager tensors on the CPU run in Go, both ways, and all else is replayed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from mercer._frameworks.base import Parameters
from mercer._frameworks.primitives import Primitives, Shape
from mercer._frameworks.rule import Function, Rule
from mercer._frameworks.tensors import TensorFramework, evaluate_in_go, gradients_in_go
from mercer._program import Program

_ZERO = tf.UnconnectedGradients.ZERO


def _pull(function: Function, args: Sequence[Any], cotangents: Any) -> list[Any]:
    """Return TensorFlow's own gradients of a function, and None for integer arguments."""
    # Aliases keep apart arguments that are one tensor.
    args = [tf.identity(arg) for arg in args]
    floating = [arg for arg in args if arg.dtype.is_floating]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(floating)
        outputs = function(*args)
    found = iter(tape.gradient(outputs, floating, cotangents, _ZERO))
    return [tf.convert_to_tensor(next(found)) if arg.dtype.is_floating else None for arg in args]


def _with_gradient(forward: Function, pull: Function, *args: Any) -> Any:
    """Apply `forward`, whose gradients are pull(*cotangents)."""
    return tf.custom_gradient(lambda *args: (forward(*args), pull))(*args)


class TensorFlowPrimitives(Primitives):
    """Replay's operations on TensorFlow's tensors, whose sizes a graph may leave open."""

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
        def pull(cotangent: Any) -> list[Any]:
            found = rule.pull(args, cotangent, [True] * len(args))
            return [self._summed_to(g, arg) for g, arg in zip(found, args, strict=True)]

        return _with_gradient(rule.forward, pull, *args)

    def _summed_to(self, gradient: Any, arg: Any) -> Any:
        if arg.shape.is_fully_defined() and gradient.shape == arg.shape:
            return gradient
        axes = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(gradient), s1=tf.shape(arg))[1]
        return tf.reshape(tf.reduce_sum(gradient, axes), self.shape_of(arg))

    def recomputed(self, function: Function, *args: Any) -> tuple[Any, ...]:
        def pull(*cotangents: Any) -> list[Any]:
            return _pull(function, args, cotangents)

        return tuple(_with_gradient(function, pull, *args))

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


def _in_memory(tensors: Sequence[Any]) -> bool:
    return tf.executing_eagerly() and all("CPU" in tensor.device for tensor in tensors)


def _views(tensors: Sequence[Any]) -> list[Any]:
    return [np.asarray(tensor) for tensor in tensors]


class TensorFlow(TensorFramework):
    """The adapter for TensorFlow."""

    name = "TensorFlow"
    on = TensorFlowPrimitives()
    floats = {2: tf.float16, 4: tf.float32, 8: tf.float64}  # noqa: RUF012

    def precision(self, tensor: Any, name: str) -> Any:
        dtype = tensor.dtype
        if not (dtype.is_floating or dtype.is_integer or dtype.is_bool):
            raise TypeError(f"{name} must hold real numbers, got a tensor of {dtype.name}")
        return dtype if dtype.is_floating else tf.float64

    def place(self, value: Any, dtype: Any, model: Any) -> Any:
        if isinstance(value, np.ndarray):
            return tf.constant(value.astype(dtype.as_numpy_dtype))
        value = tf.convert_to_tensor(value)
        return value if value.dtype == dtype else tf.cast(value, dtype)

    def evaluate(self, program: Program, params: Parameters, arrays: Sequence[Any]) -> Any:
        inputs = [*map(tf.convert_to_tensor, params.tensors), *arrays]
        if not _in_memory(inputs):
            return self.replay(program, params, inputs)
        wanted = [tensor.dtype.is_floating for tensor in inputs]

        def replayed_gradients(cotangent: Any, *inputs: Any) -> list[Any]:
            found = _pull(lambda *args: self.replay(program, params, args), inputs, cotangent)
            return [gradient for gradient in found if gradient is not None]

        def native_gradients(cotangent: Any, *inputs: Any) -> list[Any]:
            found = gradients_in_go(program, params, _views(inputs), np.asarray(cotangent), wanted)
            return [tf.constant(gradient) for gradient in found if gradient is not None]

        def pull(cotangent: Any) -> list[Any]:
            args = [tf.convert_to_tensor(cotangent), *inputs]

            def deeper(*cotangents: Any) -> list[Any]:
                return _pull(replayed_gradients, args, list(cotangents))

            if _in_memory(args):
                found = iter(_with_gradient(native_gradients, deeper, *args))
            else:
                found = iter(replayed_gradients(*args))
            return [next(found) if want else None for want in wanted]

        def forward(*inputs: Any) -> Any:
            return tf.constant(evaluate_in_go(program, params, _views(inputs)))

        return _with_gradient(forward, pull, *inputs)

    def derivative(
        self, function: Callable[..., Any], argument: int, column: int
    ) -> Callable[..., Any]:
        def derivative(*args: Any) -> Any:
            # The alias moves alone, even if another argument is the same tensor.
            point = tf.identity(args[argument])
            direction = tf.zeros_like(point) + tf.one_hot(
                column, point.shape[-1], dtype=point.dtype
            )
            with tf.autodiff.ForwardAccumulator(point, direction) as accumulator:
                output = function(*args[:argument], point, *args[argument + 1 :])
            return accumulator.jvp(tf.convert_to_tensor(output), _ZERO)

        return derivative


FRAMEWORK = TensorFlow()
