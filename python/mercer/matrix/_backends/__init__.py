"""The array operations that tapes are made of, for each framework."""

from __future__ import annotations

import importlib
from functools import cache
from typing import Any

from mercer._backends import NUMPY, Framework, framework_of
from mercer.matrix._backends.base import Backend


@cache
def _backend(framework: Framework) -> Backend:
    name = "numpy" if framework is NUMPY else type(framework).__module__.rpartition(".")[2]
    return importlib.import_module(f"{__name__}.{name}").BACKEND


def backend_of(*arrays: Any) -> Backend:
    """Return the backend of the tensors among `arrays`, or NumPy's if there are none."""
    return _backend(framework_of(*arrays))
