"""The Go extension, and a working copy of it after a fork.

All work is one kind of request, which core/bridge/request.go describes. `go.send(request,
*arrays)` makes one and returns Go's answer. Never import `go` itself, which a fork replaces.
"""

import hashlib
import importlib.machinery
import importlib.util
import json
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mercer._runtime.process import starting_runtime

with starting_runtime():
    _core: Any = importlib.import_module("mercer._core")
    # The runtime starts on another thread, and the first call waits for it.
    _threads: int = _core.NumThreads()
_core.set_main_thread(threading.main_thread().ident)

go: Any = _core

# How many forks lie behind this process.
_forks = 0
# What `use_tensors` was given.
_tensors: tuple[type, Callable[..., object]] | None = None


def ask(tag: str, body: object, *arrays: object) -> Any:
    """Send a request whose body and answer are JSON."""
    return json.loads(go.send(f"{tag}\n{json.dumps(body)}", *arrays))


def prepare(tag: str, body: object) -> bytes:
    """Return a request for `go.send` that Go decodes only once, however often it comes."""
    text = json.dumps(body).encode()
    return f"{tag} {hashlib.blake2b(text, digest_size=16).hexdigest()}\n".encode() + text


def use_tensors(kind: type, export: Callable[..., object]) -> None:
    """Let `go.send` take PyTorch's tensors. `export` returns the DLPack capsule of one."""
    global _tensors
    go.use_tensors(*(_tensors := (kind, export)))


def get_num_threads() -> int:
    """Return the most threads that one call uses.

    >>> import mercer
    >>> mercer.get_num_threads() >= 1
    True
    """
    return _threads


def set_num_threads(n: int) -> None:
    """Set the most threads that one call uses. Results do not depend on it.

    The default is `OMP_NUM_THREADS` at import, or else the number of usable cores.
    `threadpoolctl.threadpool_limits` sets it for the length of a block.

    Args:
        n: From 1 to 4,096. It holds for calls from every thread of the process.

    >>> import mercer
    >>> before = mercer.get_num_threads()
    >>> mercer.set_num_threads(1)
    >>> mercer.get_num_threads()
    1
    >>> mercer.set_num_threads(before)
    """
    global _threads
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"n must be an integer, got {type(n).__name__}")
    go.SetNumThreads(max(-(2**62), min(int(n), 2**62)))
    _threads = int(n)


@contextmanager
def _new_path() -> Iterator[str]:
    """Give a file under a name that no ancestor has loaded."""
    if hasattr(os, "memfd_create"):
        # A temporary directory may forbid running what is in it.
        with open(os.memfd_create("mercer")) as file:
            yield f"/proc/self/fd/{'./' * _forks}{file.fileno()}"
    else:
        with tempfile.TemporaryDirectory() as directory:
            yield os.path.join(directory, "core.so")


def _load_copy() -> Any:
    """Load the extension again under another path, which starts a new Go runtime."""
    with _new_path() as path:
        shutil.copyfile(_core.__file__, path)
        loader = importlib.machinery.ExtensionFileLoader(_core.__name__, path)
        return loader.create_module(
            importlib.machinery.ModuleSpec(loader.name, loader, origin=path)
        )


class _AfterFork:
    """Stands in for `go` in a child, where the threads of the parent's runtime are gone."""

    def __init__(self) -> None:
        self._loading = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        global go
        with self._loading:
            if go is self:
                with starting_runtime():
                    copy = _load_copy()
                    copy.SetNumThreads(_threads)
                copy.set_main_thread(threading.main_thread().ident)
                if _tensors:
                    copy.use_tensors(*_tensors)
                go = copy
        return getattr(go, name)


def _forget_runtime() -> None:
    global go, _forks
    go, _forks = _AfterFork(), _forks + 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_runtime)
