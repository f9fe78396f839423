"""The fast path for common calls: one program, on arrays that need no conversion."""

from __future__ import annotations

from typing import Any

from mercer._arrays import FLOAT32, FLOAT64
from mercer._backends import framework_of
from mercer._kernels.lowering import Check, Request, Tree, X
from mercer._runtime import extension
from mercer._runtime.program import empty
from mercer._typing import Array, DType, Tensor


def evaluate(tree: Tree, job: str, x: Array, y: Array, v: Any = None) -> Array | None:
    """Return the result of a job of `Run`'s, or None if it takes more than this."""
    xs, ys, dtype = x.shape, y.shape, x.dtype
    if (rank := len(xs)) != len(ys) or not rank or y.dtype != dtype:
        return None
    if not (x.flags.aligned and y.flags.aligned):
        return None
    if rank == 1:
        x, y = (x[:, None],) * 2 if y is x else (x[:, None], y[:, None])
        xs, ys = x.shape, y.shape
    if job == "matrix":
        shape, columns = (xs[-2], ys[-2]), 0
    elif job == "elwise" and xs[-2] == ys[-2]:
        shape, columns = (xs[-2], 1), 0
    elif job == "matvec" and v.shape[:-1] == ys[:-1] and v.dtype == dtype and v.flags.aligned:
        shape = xs[-2], (columns := v.shape[-1])
    else:
        return None
    if rank > 2:
        if xs[:-2] != ys[:-2]:
            return None
        shape = xs[:-2] + shape

    key = job, xs[-1], ys[-1], y is x, columns, dtype
    if (found := tree.direct.get(key)) is None:
        found = tree.direct[key] = _prepare(tree, *key)
    if not found:
        return None
    request, params, count, checks = found
    for step, values, reads_x in checks:
        points = x if reads_x else y
        offences = empty((*points.shape[:-1], 1), dtype)
        extension.go.send(step.program.request, values, points, offences)
        step.complain(offences)
    output = empty(shape, dtype)
    if count == 2:
        extension.go.send(request, params, x, y, output)
    else:
        extension.go.send(request, params, *(x, y, v)[:count], output)
    return output


def on_tensors(tree: Tree, job: str, x: Tensor, y: Tensor) -> Tensor | None:
    """Return the dense matrix or the column for two plain matrices, or None if that takes more."""
    framework = framework_of(x, y, *tree.tensors)
    if not framework.needs_no_conversion((x,) if y is x else (x, y)):
        return None
    xs, ys = x.shape, y.shape
    if not (len(xs) == len(ys) == 2 and xs[1] and ys[1] and (job == "matrix" or xs[0] == ys[0])):
        return None
    plan = tree.plan(Request(job, int(xs[1]), int(ys[1]), y is x))
    if not plan.is_direct or len(plan.steps) > 1:
        return None
    step = plan.steps[0]
    return framework.evaluate(step.program, tree.parameters(step), (x, y)[: len(step.inputs)])


def _prepare(
    tree: Tree, job: str, x: int, y: int, same: bool, columns: int, dtype: DType
) -> tuple[bytes, Array, int, list[Check]] | tuple[()]:
    """Return a program's request, its parameters, how many of x, y and v it reads, and checks."""
    is_empty = not (x and y and (columns or job != "matvec"))
    if tree.tensors or is_empty or dtype not in (FLOAT64, FLOAT32):
        return ()
    if not (plan := tree.plan(Request(job, x, y, same, columns))).is_direct:
        return ()
    *first, step = plan.steps
    checks = [(check, tree.parameters(check).packed, check.inputs == [X]) for check in first]
    return step.program.request, tree.parameters(step).packed, len(step.inputs), checks
