"""TensorFlow: on the CPU, values and gradients run in Go. All else is replayed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.ops import EagerTensor

from mercer._backends.base import Parameters
from mercer._backends.rule import chosen
from mercer._backends.tensorflow_native import Task, gradient_groups, is_watched, reach_go
from mercer._backends.tensorflow_primitives import (
    ZERO,
    TensorFlowPrimitives,
    own_gradients,
)
from mercer._backends.tensors import TensorFramework, evaluate_in_go, gradients_in_go
from mercer._runtime.program import Program


class TensorFlow(TensorFramework):
    """The adapter for TensorFlow."""

    name = "TensorFlow"
    leaves_sizes_open = True
    on = TensorFlowPrimitives()
    floats = {2: tf.float16, 4: tf.float32, 8: tf.float64}  # noqa: RUF012

    def precision(self, tensor: Any, name: str) -> Any:
        # Keras names its variables' types.
        dtype = tf.as_dtype(tensor.dtype)
        if not (dtype.is_floating or dtype.is_integer or dtype.is_bool):
            raise TypeError(f"{name} must hold real numbers, got a tensor of {dtype.name}")
        if tensor.shape.rank is None:
            raise ValueError(f"{name} must have a known rank, got a tensor of unknown shape")
        return dtype if dtype.is_floating else tf.float64

    def ready(self, arrays: Sequence[Any]) -> bool:
        dtype = getattr(arrays[0], "dtype", None)
        plain = (type(array) is EagerTensor and array.dtype is dtype for array in arrays)
        return (dtype is tf.float64 or dtype is tf.float32) and all(plain)

    def place(self, value: Any, dtype: Any, model: Any) -> Any:
        if isinstance(value, np.ndarray):
            return tf.constant(value.astype(dtype.as_numpy_dtype))
        value = tf.convert_to_tensor(value)
        return value if value.dtype == dtype else tf.cast(value, dtype)

    def drops_gradient(self, tensor: Any) -> bool:
        return is_watched(tensor)

    def evaluate(self, program: Program, params: Parameters, arrays: Sequence[Any]) -> Any:
        inputs = [*map(tf.convert_to_tensor, params.tensors), *arrays]
        go = reach_go(program, inputs, len(params.live))
        if go is None:
            return self.replay(program, params, inputs)
        # A graph keeps the functions below, and must not keep the user's variables.
        params = params.without_tensors()
        value = Task(
            lambda *views: [evaluate_in_go(program, params, views)],
            lambda *inputs: [self.replay(program, params, inputs)],
        )
        groups = gradient_groups(inputs)

        def pull_some(wanted: Sequence[bool], args: Sequence[Any]) -> list[Any]:
            gradients = Task(
                lambda seed, *views: chosen(
                    gradients_in_go(program, params, views, seed, wanted), wanted
                ),
                lambda seed, *inputs: chosen(own_gradients(value.replayed, inputs, [seed]), wanted),
            )

            def deeper(args: Sequence[Any], *cotangents: Any) -> list[Any]:
                return own_gradients(gradients.replayed, args, list(cotangents))

            return go(gradients, deeper, args, chosen(args[1:], wanted))

        def pull(inputs: Sequence[Any], cotangent: Any) -> list[Any]:
            args = [tf.convert_to_tensor(cotangent), *inputs]
            found: list[Any] = [None] * len(inputs)
            for wanted in groups:
                gradients = iter(pull_some(wanted, args))
                found = [next(gradients) if w else g for g, w in zip(found, wanted, strict=True)]
            return found

        return go(value, pull, inputs, ())[0]

    def derivative(
        self, function: Callable[..., Any], argument: int, column: int
    ) -> Callable[..., Any]:
        def derivative(*args: Any) -> Any:
            # The alias moves alone, even if another argument is the same tensor.
            point = tf.identity(args[argument])
            unit = tf.one_hot(column, point.shape[-1], dtype=point.dtype)
            # Nested ForwardAccumulators break a tape, but a pullback's pullback is forward mode.
            with tf.GradientTape(watch_accessed_variables=False) as outer:
                with tf.GradientTape(watch_accessed_variables=False) as inner:
                    inner.watch(point)
                    output = function(*args[:argument], point, *args[argument + 1 :])
                seed = tf.zeros_like(output)
                outer.watch(seed)
                pulled = tf.convert_to_tensor(inner.gradient(output, point, seed, ZERO))
            direction = tf.zeros_like(point) + unit
            return tf.convert_to_tensor(outer.gradient(pulled, seed, direction, ZERO))

        return derivative


FRAMEWORK = TensorFlow()
