"""Tapes on JAX's arrays: concrete ones on the CPU go through NumPy, and others `jit`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.extend.core
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np

from mercer._backends.jax import FRAMEWORK
from mercer.matrix._backends.base import Backend
from mercer.matrix._backends.numpy import BACKEND as NUMPY
from mercer.matrix._tape import Tape


def _traced(arrays: Sequence[Any]) -> bool:
    return any(isinstance(array, jax.core.Tracer) for array in arrays)


class Jax(Backend):
    """The backend for JAX."""

    framework = FRAMEWORK
    arrays = jnp

    matmul = staticmethod(FRAMEWORK.on.matmul)
    detach = staticmethod(jax.lax.stop_gradient)

    def is_abstract(self, arrays: Sequence[Any]) -> bool:
        return _traced(arrays) or any(
            [device.platform for device in array.devices()] != ["cpu"] for array in arrays
        )

    def stamp(self, arrays: Sequence[Any]) -> Any:
        # A tracer must not be left on a matrix that outlives its trace.
        if _traced(arrays[-1:]) and not _traced(arrays[:-1]):
            return None
        return jax.extend.core.get_opaque_trace_state(), super().stamp(arrays)

    def visible(self, array: Any) -> Any:
        return None if _traced([array]) else np.asarray(array)

    def play(self, tape: Tape, inputs: Sequence[Any]) -> list[Any]:
        if not tape.is_abstract:
            outputs = NUMPY.play(tape, [np.asarray(array) for array in inputs])
            return jax.device_put(outputs, inputs[0].sharding if inputs[0].committed else None)
        if tape.compiled is None:
            tape.compiled = jax.jit(partial(tape.play, self.bind))
        return tape.compiled(inputs)

    def constant(self, value: Any, model: Any) -> Any:
        return jnp.asarray(value, model.dtype)

    def cholesky(self, a: Any, shift: Any) -> Any:
        return jnp.linalg.cholesky(self.add_diagonal(a, shift))

    def solve_triangular(self, a: Any, b: Any, lower: bool) -> Any:
        return jax.scipy.linalg.solve_triangular(*self.batched(a, b), lower=lower)

    def solve(self, a: Any, b: Any) -> Any:
        return jnp.linalg.solve(*self.batched(a, b))


BACKEND = Jax()
