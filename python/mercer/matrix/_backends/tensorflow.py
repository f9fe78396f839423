"""Tapes on TensorFlow's tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.linalg import LinAlgError
from tensorflow.python.eager.record import could_possibly_record

from mercer._backends.tensorflow import FRAMEWORK
from mercer.matrix._backends.base import Backend


class TensorFlow(Backend):
    """The backend for TensorFlow."""

    framework = FRAMEWORK
    arrays = tf.math

    matmul = staticmethod(FRAMEWORK.on.matmul)
    detach = staticmethod(tf.stop_gradient)

    def is_abstract(self, arrays: Sequence[Any]) -> bool:
        return not tf.executing_eagerly()

    def single(self, array: Any) -> bool:
        return array.dtype == tf.float32

    def stamp(self, arrays: Sequence[Any]) -> Any:
        # A tape sees only what is computed while it is open.
        moving = any(isinstance(array, tf.Variable) for array in arrays)
        if moving or self.is_abstract(arrays) or could_possibly_record():
            return None
        return super().stamp(arrays)

    def to_numpy(self, array: Any) -> Any:
        # TensorFlow's functions convert what they do not know by way of NumPy.
        if could_possibly_record():
            raise TypeError(
                "converting a matrix to NumPy inside a GradientTape would drop its gradient: "
                "B.dense(matrix) gives the tensor"
            )
        return np.asarray(array)

    def constant(self, value: Any, model: Any) -> Any:
        return tf.constant(value, model.dtype)

    def indices(self, value: Any, model: Any) -> Any:
        return tf.constant(value)

    def index(self, array: Any, key: tuple[Any, ...]) -> Any:
        if not any(isinstance(item, (list, np.ndarray)) for item in key):
            return array[key]
        # TensorFlow takes no arrays as indices, so NumPy works out the positions.
        grids = np.indices(array.shape, sparse=True)
        return tf.gather_nd(
            array, np.stack([np.broadcast_to(g, array.shape)[key] for g in grids], -1)
        )

    def shape_of(self, array: Any) -> tuple[Any, ...]:
        return FRAMEWORK.on.shape_of(array)

    def expand(self, array: Any, shape: tuple[int, ...]) -> Any:
        return tf.broadcast_to(array, shape)

    def diagonal(self, a: Any) -> Any:
        return tf.linalg.diag_part(a)[..., None]

    def embed(self, a: Any) -> Any:
        return tf.linalg.diag(a[..., 0])

    def take(self, a: Any, rows: Any) -> Any:
        # The gradient of a gather along the first axis is sparse, so there is one more.
        return tf.gather(a[None], rows[:, 0], axis=len(a.shape) - 1)[0]

    def unless(self, a: Any, b: Any) -> Any:
        return tf.where(b == 0, a, self.constant(0.0, a))

    def logdet(self, a: Any) -> Any:
        # TensorFlow differentiates `slogdet` by an SVD, whose own gradient is unsafe.
        @tf.custom_gradient
        def logdet(a: Any) -> Any:
            value = tf.linalg.slogdet(a)[1][..., None, None]
            return value, lambda g: g * tf.linalg.inv(a, adjoint=True)

        return logdet(a)

    def cholesky(self, a: Any, shift: Any) -> Any:
        root = tf.linalg.cholesky(self.add_diagonal(a, shift))
        if not self.is_abstract([a]) and not np.isfinite(tf.linalg.diag_part(root)).all():
            raise LinAlgError
        return root

    def solve_triangular(self, a: Any, b: Any, lower: bool) -> Any:
        return tf.linalg.triangular_solve(a, b, lower)

    def solve(self, a: Any, b: Any) -> Any:
        try:
            return tf.linalg.solve(*self.batched(a, b))
        except tf.errors.InvalidArgumentError as error:
            raise LinAlgError from error

    def require(self, a: Any) -> None:
        if not tf.reduce_all(a > 0):
            raise LinAlgError


BACKEND = TensorFlow()
