"""Lending SciPy's BLAS and LAPACK to the Go core."""

import ctypes
import json
from functools import cache
from typing import Any

_BLAS = ("gemv", "trsv", "gemm", "syrk", "trsm")
_LAPACK = ("potrf", "potri")


def _address(capsule: object) -> int:
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    return get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


@cache
def lend_lapack(go: Any) -> None:
    """Back the linear algebra of one copy of the extension. A forked child has its own."""
    from scipy.linalg import cython_blas, cython_lapack

    exported = cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__
    go.UseLAPACK(json.dumps({name: _address(exported[f"d{name}"]) for name in _BLAS + _LAPACK}))
