"""Data frames and labelled arrays: their numbers, and whether their labels agree.

This is the only module that knows of them. It reads pandas, Polars and PyArrow through narwhals.
"""

from __future__ import annotations

import numbers
import sys
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mercer._integers import check_exact
from mercer._typing import Array

if TYPE_CHECKING:
    import narwhals.stable.v2 as nw
    import pandas as pd

# Messages show this many labels.
_SHOWN = 8
_PLAIN_FLOATS = {np.dtype(np.float64)}, {np.dtype(np.float32)}


def is_labelled(value: object) -> bool:
    """Return whether `value` may be a frame, a series or an xarray, without importing narwhals."""
    kind = type(value)
    return kind is not np.ndarray and (
        hasattr(kind, "columns") or hasattr(kind, "to_frame") or hasattr(kind, "chunks")
    )


def is_xarray(value: object) -> bool:
    """Return whether `value` is an xarray DataArray."""
    return isinstance(value, getattr(sys.modules.get("xarray"), "DataArray", ()))


def _is_dask(value: object) -> bool:
    return hasattr(type(value), "to_dask_array")


def _wrapped(value: Any) -> object:
    """Return a frame or a series as narwhals's, and anything else as it is."""
    import narwhals.stable.v2 as nw

    if nw.dependencies.is_pandas_like_dataframe(value) and not value.columns.is_unique:
        # Narwhals needs distinct names.
        value = value.set_axis(range(value.shape[1]), axis=1)
    elif isinstance(value, getattr(sys.modules.get("pyarrow"), "RecordBatch", ())):
        return nw.from_arrow(value, backend="pyarrow")
    return nw.from_native(value, allow_series=True, pass_through=True)


def to_numpy(value: Any, name: str) -> object:
    """Return a frame as a matrix and a series as a vector, and anything else as it is.

    Missing values become NaN. The result is float32 if every column is, keeps the type of
    columns that are all the same integers, and otherwise is float64.
    """
    # Wrapping a small frame takes far longer than a kernel matrix of it.
    is_pandas = type(value) is getattr(sys.modules.get("pandas"), "DataFrame", None)
    if is_pandas and set(value.dtypes.tolist()) in _PLAIN_FLOATS:
        return value.to_numpy()
    import narwhals.stable.v2 as nw

    table = _wrapped(value.compute() if _is_dask(value) else value)
    if isinstance(table, nw.LazyFrame):
        table = table.collect()
    if isinstance(table, nw.Series):
        # A series of vectors of one length is a matrix.
        is_matrix = isinstance(table.dtype, nw.Array) and table.dtype.inner.is_numeric()
        return table.to_numpy() if is_matrix else _widened(_column(table, name))
    if not isinstance(table, nw.DataFrame):
        return value
    dtypes = set(table.schema.values())
    # Floats of one type often lie in one block of memory, which needs no copy.
    is_uniform = len(dtypes) == 1 and dtypes.pop().is_float()
    if is_uniform and (array := table.to_numpy()).dtype.kind == "f":
        return _widened(array)
    columns = [_column(column, name) for column in table.iter_columns()]
    if not columns:
        return np.empty((len(table), 0))
    same = all(column.dtype == columns[0].dtype for column in columns)
    if not same:
        for column in columns:
            check_exact(column, name)
    return _widened(np.array(columns, None if same else np.float64).T)


def _widened(array: Array) -> Array:
    return array.astype(np.float64) if array.dtype == np.float16 else array


def _column(column: nw.Series[Any], name: str) -> Array:
    import narwhals.stable.v2 as nw

    dtype = column.dtype
    has_no_numpy_type = dtype.is_decimal() or dtype in (nw.Int128, nw.UInt128)
    if has_no_numpy_type or dtype == nw.Boolean or (dtype.is_integer() and column.null_count()):
        return column.cast(nw.Float64).to_numpy()
    # Narwhals has no type for sparse or extended-precision columns, so their values decide.
    if dtype.is_numeric() or dtype in (nw.Unknown, nw.Object):
        values = column.to_numpy()
        if values.dtype.kind in "fiub":
            return values
        if values.dtype.kind == "O" and all(isinstance(v, numbers.Real) for v in values):
            return values.astype(np.float64)
    native = column.to_native()
    got = getattr(native, "dtype", dtype)
    hint = ": choose a unit, such as days since the first" if dtype.is_temporal() else ""
    what = name if column.name in (None, "") else f"column {column.name!r} of {name}"
    raise TypeError(f"{what} must hold real numbers, got {got}{hint}")


def _column_labels(value: Any) -> list[Hashable]:
    """Return the labels of a frame's columns or of an xarray's last dimension, if it has any."""
    if not is_labelled(value):
        return []
    if is_xarray(value):
        return list(value.indexes.get(value.dims[-1], ())) if value.ndim > 1 else []
    if hasattr(type(value), "iloc"):
        # These are pandas's and Dask's, whose labels may repeat.
        return list(value.columns) if value.ndim == 2 else []
    import narwhals.stable.v2 as nw

    table = _wrapped(value)
    return list(table.collect_schema()) if isinstance(table, nw.DataFrame | nw.LazyFrame) else []


def _row_labels(value: Any) -> pd.Index | None:
    """Return the index of a frame, a series or an xarray, if it has one in memory."""
    if not is_labelled(value) or _is_dask(value):
        return None
    if is_xarray(value):
        return value.indexes.get(value.dims[-min(value.ndim, 2)]) if value.ndim else None
    return value.index if hasattr(type(value), "iloc") else None


def column_names(value: object) -> list[str]:
    """Return the names of a frame's columns, unless they are just their positions."""
    labels = _column_labels(value)
    return [] if labels == list(range(len(labels))) else [str(label) for label in labels]


def check_columns(value: object, name: str, expected: Sequence[str]) -> None:
    """Raise if `value` names other columns than those that a model was trained on."""
    if expected and (names := column_names(value)) and names != list(expected):
        raise ValueError(
            f"{name} must have the columns {list(expected)} in that order, got {names}"
        )


def check_column_order(a: object, b: object, names: Sequence[str] = "xy") -> None:
    """Raise if two equally wide frames have a column in different places."""
    if is_labelled(b):
        _check_places(_column_labels(a), _column_labels(b), names)


def _check_places(first: list[Hashable], second: list[Hashable], names: Sequence[str]) -> None:
    if len(first) != len(second) or first == second:
        return
    # Integers are often mere positions, as in two slices of one frame.
    shared = set(first) & set(second)
    if shared != {*first, *second}:
        shared = {label for label in shared if isinstance(label, str)}
    if any(p != q and p in shared for p, q in zip(first, second, strict=True)):
        raise _disagreement(names, "columns", first, second)


def check_row_order(a: object, b: object, names: Sequence[str] = "xy") -> None:
    """Raise if rows that go one for one have the same labels in another order."""
    _check_order(_row_labels(a), _row_labels(b), names, "index")


def check_aligned(a: Any, b: Any, names: Sequence[str] = "xy") -> None:
    """Raise if entries that go one for one have labels that would pair them otherwise."""
    if not (is_labelled(a) and is_labelled(b)):
        return
    if is_xarray(a) and is_xarray(b):
        # Broadcasting lines up the last dimensions.
        shared = set(a.dims) & set(b.dims)
        if any(a.dims[::-1].index(dim) != b.dims[::-1].index(dim) for dim in shared):
            raise _disagreement(names, "dimensions", a.dims, b.dims)
        for dim in shared:
            _check_order(a.indexes.get(dim), b.indexes.get(dim), names, f"coordinate {dim!r}")
    elif _is_vector(a) == _is_vector(b):
        check_column_order(a, b, names)
        check_row_order(a, b, names)
    else:
        # A vector broadcasts as a row, so its index meets the other's columns.
        _check_places(_last_labels(a), _last_labels(b), names)


def _is_vector(value: object) -> bool:
    return getattr(value, "ndim", 1 if hasattr(type(value), "to_frame") else 2) == 1


def _last_labels(value: object) -> list[Hashable]:
    index = _row_labels(value) if _is_vector(value) else None
    return _column_labels(value) if index is None else index.tolist()


def _check_order(a: pd.Index | None, b: pd.Index | None, names: Sequence[str], what: str) -> None:
    if a is None or b is None or len(a) != len(b) or a.nlevels != b.nlevels or a.equals(b):
        return
    if a.isin(b).all() and b.isin(a).all() and a.tolist() != b.tolist():
        raise _disagreement(names, what, a.tolist(), b.tolist())


def _disagreement(
    names: Sequence[str], what: str, a: Sequence[Hashable], b: Sequence[Hashable]
) -> ValueError:
    first = next((k for k, (p, q) in enumerate(zip(a, b, strict=False)) if p != q), 0)
    start = first if first >= _SHOWN else 0

    def shown(labels: Sequence[Hashable]) -> str:
        parts = [*map(repr, labels[start : start + _SHOWN])]
        return ", ".join(["…"] * (start > 0) + parts + ["…"] * (len(labels) > start + _SHOWN))

    return ValueError(
        f"{names[0]} and {names[1]} must have their {what} in the same order, got [{shown(a)}] "
        f"and [{shown(b)}]: reorder one, or pass its .to_numpy() to go by position"
    )
