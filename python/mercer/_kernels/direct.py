"""The fast path for common calls: one program, on arrays that need no conversion.

It gives None if a call takes more than that, and a `Run` then serves it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mercer._arrays import FLOAT32, FLOAT64
from mercer._backends import NUMPY, framework_of_type
from mercer._kernels.inputs import plain_request, request_for
from mercer._kernels.lowering import Tree, X
from mercer._runtime import extension
from mercer._runtime.program import allocator, empty
from mercer._typing import Array, Shape, Tensor

# The dense result of a job, from x, y and v.
Function = Callable[..., Array | None]

# How many shapes of inputs an expression remembers.
_MOST_SHAPES = 128


def prepare(tree: Tree, key: tuple[Any, ...]) -> Function:
    """Return the function that gives a NumPy array, and keep it in `tree.prepared`.

    The key is the job and whether y is x. Then comes the layout of x, y and any v,
    or else the shape and dtype of each, which NumPy gives sooner.
    """
    if len(tree.prepared) >= _MOST_SHAPES:
        tree.prepared.clear()
    job, same, first, *rest = key
    shapes, dtypes = (key[2::2], key[3::2]) if rest else (first.shapes, first.dtypes)
    function = tree.prepared[key] = _function(tree, job, same, shapes, dtypes)
    return function


def _function(
    tree: Tree, job: str, same: bool, shapes: tuple[Shape, ...], dtypes: tuple[Any, ...]
) -> Function:
    # Go reads a vector as a column.
    (xs, ys, vs, *_), dtype = [(*s, 1) if len(s) == 1 else s for s in (*shapes, ())], dtypes[0]
    is_plain = {*dtypes} in ({FLOAT64}, {FLOAT32}) and tree.framework is NUMPY
    asked = plain_request(job, same, xs, ys, vs) if is_plain else None
    if not (asked and (only := tree.first_round(asked)).is_direct):
        return lambda x, y, v=None: None
    request, params = only.output.program.request, tree.parameters(only.output).packed
    shape = *xs[:-1], ys[-2] if job == "matrix" else 1 if job == "elwise" else vs[-1]
    allocate = allocator(shape[:-1] if vs and len(shapes[2]) == 1 else shape, dtype)
    count, checks = len(only.output.inputs), [(s, tree.parameters(s).packed) for s in only.steps]
    is_usual = count == 2 and not checks

    def function(x: Array, y: Array, v: Array | None = None) -> Array | None:
        try:
            if is_usual:
                extension.go.send(request, params, x, y, output := allocate())
                return output
            for step, values in checks:
                points, size = (x, xs) if step.inputs == [X] else (y, ys)
                offences = empty((*size[:-1], 1), dtype)
                extension.go.send(step.program.request, values, points, offences)
                step.complain(offences)
            extension.go.send(request, params, *(x, y, v)[:count], output := allocate())
        except ValueError:
            return None  # Go refuses arrays that are not aligned. Any other error will come again.
        return output

    return function


def on_tensors(tree: Tree, job: str, *arrays: Tensor) -> Tensor | None:
    """Return the dense result of a job on tensors x, y and any v."""
    if tree.shape.has_functions:
        return None
    framework, same = framework_of_type(arrays[0].__class__), arrays[0] is arrays[1]
    layout = framework.layout(arrays)
    if layout and tree.framework is NUMPY and layout.is_plain and not layout.recorded:
        # With no gradient to record, these are served as NumPy's arrays are.
        key = job, same, layout
        output = (tree.prepared.get(key) or prepare(tree, key))(*arrays)
        return None if output is None else framework.from_numpy(output)
    if job == "matvec" and len(arrays[2].shape) == 1:
        column = on_tensors(tree, job, *arrays[:2], arrays[2][:, None])
        return None if column is None else column[:, 0]
    if layout:
        request = request_for(job, same, layout)
    elif framework.needs_no_conversion(arrays):
        request = plain_request(job, same, *[(*array.shape,) for array in arrays])
    else:
        return None
    if request is None or (tree.framework is not framework and tree.framework is not NUMPY):
        return None
    if (only := tree.first_round(request)).steps or not only.is_direct:
        return None
    step = only.output
    return framework.evaluate(step.program, tree.parameters(step), arrays[: len(step.inputs)])
