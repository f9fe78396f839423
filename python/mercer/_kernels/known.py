"""Results that the parts of one evaluation share.

A posterior of a posterior needs each earlier one at the same points again and again.
Computed each time, a chain of them would take exponential time.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any

import numpy as np

Table = dict[Any, Any]

_table: ContextVar[Table | None] = ContextVar("known", default=None)


def current() -> Table:
    """Return the table of the evaluation in progress, or else a new one."""
    table = _table.get()
    return {} if table is None else table


def using(table: Table | None, function: Callable[..., Any], *args: Any) -> Any:
    """Call a function whose evaluations share `table`. With None, each has its own."""
    token = _table.set(table)
    try:
        return function(*args)
    finally:
        _table.reset(token)


def once(key: tuple[Any, ...], function: Callable[..., Any], *args: Any) -> Any:
    """Return function(*args), unless this evaluation has a result under `key`."""
    table = current()
    if key not in table:
        # The arguments are kept, since their ids may be in the key.
        table[key] = using(table, function, *args), args
    return table[key][0]


def key_of(points: Any) -> Hashable:
    """Return what equal arrays share. A tensor equals only itself."""
    if type(points) is np.ndarray:
        return points.shape, points.dtype, points.tobytes()
    return id(points)
