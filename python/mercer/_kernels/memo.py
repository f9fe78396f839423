"""Results that the parts of one evaluation share.

A posterior of a posterior needs each earlier one at the same points again and again.
Computed each time, a chain of them would take exponential time.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from mercer._typing import Tensor

T = TypeVar("T")
Key = tuple[Hashable, ...]
# Each result is kept with its arguments, whose ids may be in the key.
Table = dict[Key, tuple[Any, tuple[object, ...]]]

_table: ContextVar[Table | None] = ContextVar("memo", default=None)
# Returns the table of the evaluation in progress, or None.
in_progress = _table.get


def current() -> Table:
    """Return the table of the evaluation in progress, or else a new one."""
    table = _table.get()
    return {} if table is None else table


def using(table: Table | None, function: Callable[..., T], *args: object) -> T:
    """Call a function whose evaluations share `table`. With None, each has its own."""
    if table is _table.get():
        return function(*args)
    token = _table.set(table)
    try:
        return function(*args)
    finally:
        _table.reset(token)


def get_or_compute(key: Key, function: Callable[..., T], *args: object) -> T:
    """Return function(*args), unless this evaluation has a result under `key`."""
    table = current()
    if key not in table:
        table[key] = using(table, function, *args), args
    return table[key][0]


def key_of(points: Tensor) -> Hashable:
    """Return what equal arrays share. A tensor equals only itself."""
    if type(points) is np.ndarray:
        return points.shape, points.dtype, points.tobytes()
    return id(points)
