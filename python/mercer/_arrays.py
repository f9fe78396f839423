"""Turning what users hold into NumPy arrays that Go can read."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from mercer._runtime.program import Array

FLOAT64, FLOAT32, FLOAT16 = (np.dtype(name) for name in ("float64", "float32", "float16"))


def as_real(value: Any, name: str) -> Array:
    """Return `value` as an array of real numbers, without a copy if it is one."""
    if type(value) is np.ndarray and value.dtype.kind == "f":
        return value
    if hasattr(value, "iloc"):
        value = _from_pandas(value, name)
    if hasattr(value, "trainable"):
        raise TypeError(
            f"{name} must be plain numbers here, got a {type(value).__name__}, "
            "whose gradient would be lost"
        )
    if hasattr(value, "mask") and np.ma.is_masked(value):
        raise ValueError(
            f"{name} must have no masked entries, got {np.ma.count_masked(value)}: "
            "drop those points, or fill them in"
        )
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind == "O" and all(isinstance(item, numbers.Real) for item in array.flat):
        try:
            return array.astype(FLOAT64)
        except OverflowError:
            raise ValueError(f"{name} must be within the range of float64, got more") from None
    if array.dtype.kind not in "fiub":
        got = f"an array of {array.dtype}" if array.ndim else type(value).__name__
        raise TypeError(f"{name} must hold real numbers, got {got}")
    return array


def _from_pandas(table: Any, name: str) -> Array:
    """Convert a DataFrame or Series. Missing values of nullable columns become NaN."""
    columns = list(table.dtypes.items()) if table.ndim == 2 else [(table.name, table.dtype)]
    for label, dtype in columns:
        if dtype.kind not in "fiub":
            raise TypeError(f"column {label!r} of {name} must hold real numbers, got {dtype}")
    single = all(dtype.kind == "f" and dtype.itemsize == 4 for _, dtype in columns)
    return table.to_numpy(FLOAT32 if single else FLOAT64, na_value=np.nan)


def precision_of(array: Array) -> np.dtype[Any]:
    """Return the precision of results on `array`. Integers and booleans give float64."""
    if array.dtype.kind != "f":
        return FLOAT64
    return {2: FLOAT16, 4: FLOAT32}.get(array.dtype.itemsize, FLOAT64)


def is_lazy(value: Any) -> bool:
    """Return whether `value` is one of Dask's collections."""
    return type(value).__module__.startswith("dask.")


def is_python_number(value: Any) -> bool:
    """Return whether `value` is a number that has no precision of its own."""
    return type(value) in (float, int, bool)


def readable(array: Array, dtype: np.dtype[Any]) -> Array:
    """Return `array` in `dtype` and aligned, without a copy if it is."""
    return array if array.dtype == dtype and array.flags.aligned else array.astype(dtype)
