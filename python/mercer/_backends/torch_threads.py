"""Running Go on PyTorch's own OpenMP threads."""

from __future__ import annotations

import ctypes
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

import torch

from mercer._backends.rule import Function
from mercer._runtime import extension

_FORKED_WITHOUT_EXEC = 0x40


@cache
def _openmp() -> int:
    """Return the address of the function that starts PyTorch's team, or 0 to leave it alone."""
    status = Path("/proc/self/stat")
    if sys.platform != "linux" or not torch.backends.openmp.is_available() or not status.exists():
        return 0
    # A forked child would wait for ever for its parent's team.
    if int(status.read_bytes().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC:
        return 0
    start = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return 0 if start is None else ctypes.cast(start, ctypes.c_void_p).value or 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_openmp.cache_clear)


def on_torch_threads(function: Function, *args: Any) -> Any:
    """Return function(*args), whose calls of Go use PyTorch's threads."""
    return extension.go.with_team(_openmp(), torch.get_num_threads(), function, args)
