"""Reading what users pass as points."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from mercer._arrays import as_real, is_lazy
from mercer._backends import Framework, framework_of, is_tensor
from mercer._backends.call import Layout
from mercer._frames import check_column_order, check_columns, check_row_order, is_labelled
from mercer._integers import InexactError
from mercer._kernels.lowering import Request
from mercer._kernels.node import Node
from mercer._kernels.stack import joined
from mercer._typing import ArrayLike, DType, Shape, Tensor

if TYPE_CHECKING:
    from mercer._kernels.expression import Expression

# The operands of these kinds of node see other columns than the node itself does.
_NEW_COLUMNS = "Selected", "InputTransformed", "Periodic", "Spherical"


def check_labels(expression: Node, job: str, named: Mapping[str, object]) -> None:
    """Raise if the labels of x, y and v disagree with each other, or with a posterior's data."""
    if not any(map(is_labelled, named.values())):
        return
    x, y = named["x"], named.get("y")
    check_column_order(x, y)
    if job == "elwise":
        check_row_order(x, y)
    check_row_order(x if y is None else y, named.get("v"), "yv")
    pending, seen = [expression], set()
    while pending:
        node = pending.pop()
        if id(node) in seen or node._is_custom or node._view.split()[0] in _NEW_COLUMNS:
            continue
        seen.add(id(node))
        pending += node._kids
        for argument in node._args:
            check_columns(x, "x", trained := getattr(argument, "trained_columns", ()))
            check_columns(y, "y", trained)


def plain_request(job: str, same: bool, x: Shape, y: Shape, v: Shape = ()) -> Request | None:
    """Return the request for arrays of these shapes, if they fit with nothing to broadcast."""
    if len(x) < 2 or len(x) != len(y) or not (x[-1] and y[-1]) or (len(x) > 2 and x[:-2] != y[:-2]):
        return None
    if (job == "elwise" and x[-2] != y[-2]) or (
        job == "matvec" and not (v[:-1] == y[:-1] and v[-1])
    ):
        return None
    # A compiler's symbolic widths become plain numbers.
    return job, int(x[-1]), int(y[-1]), same, int(v[-1]) if v else 0


@lru_cache(maxsize=1024)
def request_for(job: str, same: bool, layout: Layout) -> Request | None:
    """Return `plain_request` for x, y and any v, unless they need converting."""
    return plain_request(job, same, *layout.shapes) if layout.is_plain else None


def converted(
    expression: Expression, job: str, named: Mapping[str, object]
) -> tuple[Framework, list[Tensor], DType]:
    """Return the framework of x, y and v, the arrays to compute on, and the dtype of results."""
    check_labels(expression, job, named)
    values = {name: joined(value, name) for name, value in named.items()}
    framework, tensors = framework_of(*values.values()), expression._tree.tensors
    try:
        return framework, *framework.convert(values, tensors)
    except InexactError:
        if not getattr(expression, "stationary", False):
            raise
        return framework, *framework.convert(_centred(values), tensors)


def as_points(framework: Framework, array: Tensor, name: str) -> Tensor:
    """Return an array with a row for each point."""
    shape = array.shape
    if len(shape) < 2:
        return framework.reshape(array, (-1, 1))
    if not shape[-1]:
        wanted = "a known number of columns" if shape[-1] is None else "at least one column"
        raise ValueError(f"{name} must have {wanted}, got shape {tuple(shape)}")
    return array


def is_open(array: Tensor) -> bool:
    """Return whether a graph has left a size of `array` unknown."""
    return any(size is None for size in array.shape)


def differ(a: int | None, b: int | None) -> bool:
    """Return whether two sizes are known to differ."""
    return a is not None and b is not None and a != b


def batch_of(names: str, arrays: Sequence[Tensor]) -> tuple[int, ...]:
    """Return the batch that some arrays of points broadcast to, as far as it is known."""
    batches = [tuple(array.shape[:-2]) for array in arrays]
    if batches.count(batches[0]) == len(batches):
        return batches[0]
    try:
        return np.broadcast_shapes(*([1 if n is None else n for n in batch] for batch in batches))
    except ValueError:
        shapes = " and ".join(str(tuple(array.shape)) for array in arrays)
        raise ValueError(
            f"the batches of {' and '.join(names)} must broadcast together, got shapes {shapes}"
        ) from None


def paired_rows(x: Shape, y: Shape) -> int:
    """Return the number of points when those of arrays with these shapes go one for one."""
    n, m = x[-2], y[-2]
    if differ(n, m) and n != 1 and m != 1:
        raise ValueError(
            f"x and y must have the same number of points, or one of them just one, got {n} and {m}"
        )
    return m if n == 1 else n


def _centred(named: Mapping[str, Any]) -> Mapping[str, ArrayLike]:
    """Move integer points x and y by the first of x, which keeps their differences exact."""
    points = {name: named[name] for name in "xy" if name in named}
    arrays = {name: framework_of(value).visible(value) for name, value in points.items()}
    integers = {
        n: a for n, a in arrays.items() if a is not None and a.dtype.kind in "iu" and a.size
    }
    widths = {array.shape[-1] if array.ndim > 1 else 1 for array in integers.values()}
    if len(integers) < len(points) or len(widths) > 1:
        return named
    # Python's integers cannot overflow.
    origin = integers["x"].reshape(-1, *widths)[0].astype(object)
    moved = {n: np.array((a.astype(object) - origin).tolist()) for n, a in integers.items()}
    if any(array.dtype.kind != "i" for array in moved.values()):
        return named
    return {**named, **{n: framework_of(points[n]).indices(a, points[n]) for n, a in moved.items()}}


def together(
    arrays: Sequence[ArrayLike], tensors: Sequence[Tensor] = ()
) -> tuple[Framework, list[Any]]:
    """Return the framework of some arrays and parameters, and the arrays in it."""
    framework = framework_of(*arrays, *tensors)
    return framework, framework.convert({str(k): a for k, a in enumerate(arrays)}, tensors)[0]


def num_elements(x: ArrayLike) -> int:
    """The number of points in an input of a kernel.

    Args:
        x: A number, a vector, a matrix with a row for each point, or a batch of those.

    Returns:
        The number of points, not counting any batch.

    >>> from mercer import num_elements
    >>> num_elements(1.0), num_elements([1, 2, 3]), num_elements([[1, 2, 3]])
    (1, 3, 1)
    """
    shape = cast(Tensor, x if is_tensor(x) or is_lazy(x) else as_real(x, "x")).shape
    return shape[-2] if len(shape) > 1 else shape[0] if len(shape) else 1
