"""Finding the framework that values belong to, without importing any."""

from __future__ import annotations

import importlib
from functools import lru_cache
from typing import Any

from mercer._backends import hooks
from mercer._backends.base import NUMPY, Framework, Parameters

__all__ = ["NUMPY", "Framework", "Parameters", "framework_of", "is_tensor"]

# The base class of each framework's tensors, by package and name, and its adapter.
_ADAPTERS = {
    ("autograd", "ArrayBox"): "autograd",
    ("jax", "Array"): "jax",
    ("jax", "Tracer"): "jax",
    ("jaxlib", "ArrayImpl"): "jax",
    ("tensorflow", "Tensor"): "tensorflow",
    ("tensorflow", "Variable"): "tensorflow",
    ("tensorflow_probability", "DeferredTensor"): "tensorflow",
    ("torch", "Tensor"): "torch",
}

hooks.install()


@lru_cache(maxsize=1024)
def _framework_of_type(kind: type) -> Framework:
    for base in kind.__mro__:
        if adapter := _ADAPTERS.get((base.__module__.partition(".")[0], base.__name__)):
            return importlib.import_module(f"{__name__}.{adapter}").FRAMEWORK
    return NUMPY


def is_tensor(value: Any) -> bool:
    """Return whether `value` belongs to a framework other than NumPy."""
    return _framework_of_type(type(value)) is not NUMPY  # type: ignore[arg-type]


def framework_of(*values: Any) -> Framework:
    """Return the framework of the tensors among `values`, or NumPy if there are none."""
    found = NUMPY
    for value in values:
        framework = _framework_of_type(type(value))  # type: ignore[arg-type]
        if found is NUMPY:
            found = framework
        elif framework is not NUMPY and framework is not found:
            raise TypeError(
                "inputs and parameters must come from one framework, "
                f"got {found.name} and {framework.name}"
            )
    return found
