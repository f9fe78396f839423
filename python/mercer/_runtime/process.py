"""Starting Go's runtime inside a process that other libraries have set up."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Any of these makes an OpenMP runtime pin the thread that loads it to one core.
_BINDINGS = "OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"


@contextmanager
def starting_runtime() -> Iterator[None]:
    """Let a Go runtime start with all the process's cores, and leave the process as it was."""
    with ExitStack() as restore:
        if sys.platform != "win32":
            import resource

            # Go raises this limit, and `select` fails on the descriptors that it then allows.
            files = resource.RLIMIT_NOFILE
            restore.callback(resource.setrlimit, files, resource.getrlimit(files))
        if sys.platform == "linux" and any(name in os.environ for name in _BINDINGS):
            # Go's threads inherit the cores of this one.
            pinned = os.sched_getaffinity(0)
            os.sched_setaffinity(0, pinned | _openmp_cores())
            restore.callback(os.sched_setaffinity, 0, pinned)
        yield


def _openmp_cores() -> set[int]:
    """Return the cores that the loaded OpenMP runtimes spread their threads over."""
    import ctypes

    from threadpoolctl import ThreadpoolController

    cores: set[int] = set()
    for controller in ThreadpoolController().select(user_api="openmp").lib_controllers:
        openmp = controller.dynlib
        # Runtimes from before OpenMP 4.5 cannot tell.
        for place in range(getattr(openmp, "omp_get_num_places", int)()):
            ids = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
            openmp.omp_get_place_proc_ids(place, ids)
            cores.update(ids)
    return cores
