"""One adapter for each array framework, and finding it without importing any framework."""

from __future__ import annotations

import importlib
from functools import lru_cache

from mercer._backends import hooks
from mercer._backends.base import Framework, adapter_name, is_tensor
from mercer._backends.call import Parameters
from mercer._backends.numpy import NUMPY

__all__ = [
    "NUMPY",
    "Framework",
    "Parameters",
    "framework_of",
    "framework_of_type",
    "framework_of_types",
    "is_tensor",
]

hooks.install()


@lru_cache(maxsize=1024)
def framework_of_type(kind: type) -> Framework:
    """Return the framework of one type of value. Small calls save a loop by this."""
    name = adapter_name(kind)
    return importlib.import_module(f"{__name__}.{name}").FRAMEWORK if name else NUMPY


@lru_cache(maxsize=256)
def framework_of_types(*kinds: type) -> Framework:
    """Return the framework of the tensors' types among `kinds`, or NumPy if there are none."""
    found: Framework = NUMPY
    for framework in map(framework_of_type, kinds):
        if found is NUMPY:
            found = framework
        elif framework is not NUMPY and framework is not found:
            raise TypeError(
                "inputs and parameters must come from one framework, "
                f"got {found.name} and {framework.name}"
            )
    return found


def framework_of(*values: object) -> Framework:
    """Return the framework of the tensors among `values`, or NumPy if there are none."""
    return framework_of_types(*map(type, values))
