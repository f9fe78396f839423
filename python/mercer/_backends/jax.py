"""JAX: with one CPU device, values and gradients run in Go. All else is replayed under `jit`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from mercer._arrays import FLOAT32, FLOAT64
from mercer._backends.base import Parameters
from mercer._backends.jax_native import Value
from mercer._backends.operations import with_partials
from mercer._backends.primitives import Primitives, Shape
from mercer._backends.replay import replay
from mercer._backends.rule import Function, Rule
from mercer._backends.script import Script
from mercer._backends.tensors import TensorFramework
from mercer._runtime.program import Program


class JaxPrimitives(Primitives):
    """Replay's operations on JAX arrays."""

    loops = True

    def constant(self, value: Any, model: Any) -> Any:
        array = jnp.asarray(value, model.dtype)
        # Under `jit`, the known numbers come as arrays, which are vectors like all fixed ones.
        return array if type(value) is float else array.reshape(-1)

    def draw(self, normal: bool, key: Any, stream: int, shape: Shape, model: Any) -> Any:
        words = self.stop(key).astype(jnp.uint32)
        state = reduce(jax.random.fold_in, (words[1], stream), jax.random.key(words[0]))
        return (jax.random.normal if normal else jax.random.uniform)(state, shape, model.dtype)

    def stop(self, array: Any) -> Any:
        return jax.lax.stop_gradient(array)

    def matmul(self, a: Any, b: Any) -> Any:
        return jnp.matmul(a, b, precision="highest")

    def divide(self, a: Any, b: Any) -> Any:
        # JAX's own derivative squares b, which overflows early.
        def partial_by(k: int, a: Any, b: Any) -> Any:
            return -self.divide(self.divide(a, b), b) if k else self.divide(1.0, b)

        return with_partials(self, operator.truediv, partial_by, a, b)

    def custom(self, rule: Rule, *args: Any) -> Any:
        function = jax.custom_jvp(rule.forward)

        def jvp(args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
            output = function(*args)
            moving = [None if isinstance(t, SymbolicZero) else t for t in tangents]
            return output, jnp.broadcast_to(rule.push(args, moving), output.shape)

        function.defjvp(jvp, symbolic_zeros=True)
        return function(*args)

    def sq_dist(self, a: Any, b: Any, *weights: Any) -> Any:
        def distances(a: Any, b: Any, *weights: Any) -> Any:
            gaps = (self.column(a, b, c) for c in range(a.shape[-1]))
            if weights:
                gaps = (gap * weights[0][c] for c, gap in enumerate(gaps))
            return reduce(operator.add, map(jnp.square, gaps))

        return jax.checkpoint(distances)(a, b, *weights)

    def in_blocks(
        self, function: Function, size: Any, cut: Sequence[Any], whole: Sequence[Any]
    ) -> Any:
        points = cut[0].shape[-2]
        if points <= size:
            return function(*cut, *whole)[0]

        @jax.checkpoint
        def block(first: Any) -> Any:
            rows = (jax.lax.dynamic_slice_in_dim(a, first, size, a.ndim - 2) for a in cut)
            return function(*rows, *whole)[0]

        blocks = jnp.moveaxis(jax.lax.map(block, jnp.arange(0, points, size)), 0, -3)
        # A slice that would pass the end starts earlier, so the last block repeats some rows.
        most = blocks[..., :-1, :, :].reshape(*blocks.shape[:-3], -1, blocks.shape[-1])
        return jnp.concatenate([most, blocks[..., -1, most.shape[-2] - points :, :]], -2)


def _on_one_cpu() -> bool:
    """Return whether all arrays, traced or not, lie whole in memory that Go can read."""
    alone = jax.default_backend() == "cpu" and jax.device_count() == 1
    return alone and jax.sharding.get_abstract_mesh().empty


class Jax(TensorFramework):
    """The adapter for JAX."""

    name = "JAX"
    on = JaxPrimitives(jnp, jax.lax.erfc)
    floats = {size: np.dtype(f"f{size}") for size in (2, 4, 8)}  # noqa: RUF012

    def precision(self, tensor: Any, name: str) -> Any:
        if jnp.issubdtype(tensor.dtype, jnp.floating):
            return None if tensor.weak_type and not tensor.ndim else tensor.dtype
        if tensor.dtype.kind not in "iub":
            raise TypeError(f"{name} must hold real numbers, got an array of {tensor.dtype}")
        return self.floats[8]

    def ready(self, arrays: Sequence[Any]) -> bool:
        dtype = getattr(arrays[0], "dtype", None)
        plain = (isinstance(a, jax.Array) and a.dtype is dtype and not a.weak_type for a in arrays)
        return (dtype is FLOAT64 or dtype is FLOAT32) and all(plain)

    def place(self, value: Any, dtype: Any, model: Any) -> Any:
        dtype = jax.dtypes.canonicalize_dtype(dtype)
        if isinstance(value, np.ndarray):
            return jnp.asarray(value.astype(dtype))
        return value if value.dtype == dtype and not value.weak_type else value.astype(dtype)

    def evaluate(self, program: Program, params: Parameters, arrays: Sequence[Any]) -> Any:
        if not _on_one_cpu():
            return self.replay(program, params, [*params.tensors, *arrays])
        dtype = arrays[0].dtype
        tensors = [t if t.dtype in (FLOAT64, FLOAT32) else t.astype(dtype) for t in params.tensors]
        return Value(program, params.without_tensors(), self.replay)(*tensors, *arrays)[0]

    def play(self, script: Script, numbers: Sequence[Any], inputs: Sequence[Any]) -> Any:
        if script.compiled is None:
            script.compiled = jax.jit(partial(replay, self.on, script))
        return script.compiled(numbers, inputs)

    def derivative(
        self, function: Callable[..., Any], argument: int, column: int
    ) -> Callable[..., Any]:
        def derivative(*args: Any) -> Any:
            def moved(point: Any) -> Any:
                return function(*args[:argument], point, *args[argument + 1 :])

            direction = jnp.zeros_like(args[argument]).at[..., column].set(1)
            return jax.jvp(moved, (args[argument],), (direction,))[1]

        return derivative


FRAMEWORK = Jax()
