"""Keys for the counter-based generator, from a seed or from a framework's own generator."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from mercer._backends import framework_of

# A key is two integers below this, as floats: core/internal/formula's KeyBits.
WORD = 1 << 24
NO_KEY = np.zeros(2)
# The seed that stands for PyTorch's generator, whatever the values are.
TORCH = object()


def key_of(seed: Any, values: Sequence[Any], name: str = "seed") -> Any:
    """Return a key for computing on `values`: a NumPy vector, or a tensor if it is traced."""
    if seed is None:
        return _fresh(framework_of(*values).name, values, name)
    if seed is TORCH:
        return _fresh("PyTorch", values, name)
    if isinstance(seed, np.random.RandomState):
        return seed.randint(WORD, size=2).astype(float)
    if (jax := sys.modules.get("jax")) and isinstance(seed, jax.Array):
        key = (jax.random.bits(jax_key(seed), (2,), np.uint32) % WORD).astype(np.float32)
        return key if isinstance(key, jax.core.Tracer) else np.asarray(key, float)
    if isinstance(seed, bool) or not isinstance(seed, (numbers.Integral, np.random.Generator)):
        raise TypeError(
            f"{name} must be an integer, a NumPy generator or a JAX key, got {type(seed).__name__}"
        )
    if isinstance(seed, numbers.Integral) and seed < 0:
        raise ValueError(f"{name} must not be negative, got {seed}")
    return np.floor(np.random.default_rng(seed).random(2) * WORD)  # type: ignore[arg-type]


def is_given(seed: Any) -> bool:
    """Return whether a seed fixes the draws, and does not stand for a global generator."""
    return seed is not None and seed is not TORCH


def generator_of(key: Any) -> np.random.Generator:
    """Return a source of further seeds."""
    return np.random.default_rng([int(word) for word in key])


def jax_key(seed: Any) -> Any:
    """Return a JAX key as it is, and make one of a JAX integer."""
    jax = sys.modules["jax"]
    is_integer = not seed.ndim and jax.numpy.issubdtype(seed.dtype, np.integer)
    return jax.random.key(seed) if is_integer else seed


def torch_words() -> list[int]:
    """Return a key from PyTorch's generator."""
    torch = sys.modules["torch"]
    return torch.randint(WORD, (2,), device="cpu").tolist()


def _fresh(framework: str, values: Sequence[Any], name: str) -> Any:
    if framework == "PyTorch":
        from mercer._backends.torch_native import in_memory

        if in_memory(()):
            return np.array(torch_words(), float)
        return sys.modules["torch"].randint(WORD, (2,), device="cpu").float()
    if framework == "TensorFlow":
        tf = sys.modules["tensorflow"]
        key = tf.cast(tf.random.uniform([2], 0, WORD, tf.int32), tf.float32)
        return np.asarray(key, float) if tf.executing_eagerly() else key
    if framework == "JAX" and any(isinstance(v, sys.modules["jax"].core.Tracer) for v in values):
        raise ValueError(
            f"{name} must be given while JAX traces, or each compiled call would repeat the same "
            f"draws: pass {name}=jax.random.key(...)"
        )
    return np.floor(np.random.random(2) * WORD)
