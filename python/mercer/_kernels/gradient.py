"""Gradients of a kernel matrix for NumPy users, who have no framework to ask."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mercer._backends import NUMPY, framework_of
from mercer._kernels.calls import answer_vjp
from mercer._kernels.lowering import GIVEN, INPUTS, PARAMS, X, Y
from mercer._kernels.node import Listing
from mercer._kernels.run import Run
from mercer._runtime.program import empty
from mercer._typing import Array, ArrayLike
from mercer.matrix import AbstractMatrix, dense

if TYPE_CHECKING:
    from mercer._kernels.expression import Expression


def gradient(
    k: Expression,
    x: ArrayLike,
    y: ArrayLike | None,
    cotangent: ArrayLike | AbstractMatrix,
    inputs: bool,
) -> tuple[Array, list[Array]]:
    """Return the gradients of Σ cotangent·k(x, y): for the parameters, and for each input."""
    run = Run(k, "dense", x, y, gradient=INPUTS if inputs else PARAMS)
    if (tree := run.tree).of_slot is None:
        tree.of_slot = Listing(k).ask("params")["ofSlot"] or []
    registers, given = run.registers(run.given, last=False), dense(cotangent)
    if (framework := framework_of(given, *registers, *tree.tensors)) is not NUMPY:
        raise TypeError(f"gradient takes NumPy arrays, got tensors: use {framework.name}'s own")

    last = run.plan.last
    shape = last.program.output_shape([registers[place].shape for place in last.inputs])
    seed = np.asarray(NUMPY.like(given, "cotangent", registers[X]))
    if seed.shape != shape:
        raise ValueError(f"cotangent must have shape {shape}, got {seed.shape}")

    by_param = {k: np.zeros(np.size(tree.values[slot])) for slot, k in enumerate(tree.of_slot)}
    cotangents = {run.plan.result["array"]: seed}
    for place in reversed(range(GIVEN, len(registers))):
        step = run.plan.steps[place - GIVEN]
        if place not in cotangents or not (step.slots or step.active):
            continue
        arrays, seed = [registers[k] for k in step.inputs], cotangents.pop(place)
        if step.call:
            target = tree.target(step.call)
            parts = [answer_vjp(target, step.call, arrays, k, seed, run.rank) for k in step.active]
        else:
            packed, slots = tree.parameters(step).packed, tuple(range(len(step.slots)))
            by_slot, parts = step.program.backward(packed, arrays, seed, slots, step.active)
            for slot, part in zip(step.slots, by_slot, strict=True):
                by_param[tree.of_slot[slot]] += part
        for position, part in zip(step.active, parts, strict=True):
            source = step.inputs[position]
            cotangents[source] = cotangents[source] + part if source in cotangents else part

    by_input = [
        np.asarray(run.finished(cotangents[place].reshape(registers[place].shape[:rank])))
        for place, rank in zip((X, Y), run.ranks.values() if inputs else (), strict=False)
    ]
    return np.concatenate([np.empty(0), *by_param.values()]), by_input


def jacobian(k: Expression, x: ArrayLike, logs: Mapping[int, bool]) -> Array:
    """Return k(x, x) and its derivatives by each value of some parameters, along a last axis.

    `logs` has their places in `params`, and whether to differentiate by the logarithm.
    """
    described = Listing(k).ask("params")
    of_slot: Sequence[int] = described["ofSlot"] or ()
    directions = [
        {"params": [i for i, each in enumerate(of_slot) if each == p], "column": column, "log": log}
        for p, log in logs.items()
        for column in range(len(described["params"][p][1]))
    ]
    run = Run(k, "dense", x, None)
    run.request = run.request._replace(directions=json.dumps(directions))
    registers, last = run.registers(run.given, last=False), run.plan.last
    arrays = [registers[place] for place in last.inputs]
    shape = last.program.output_shape([array.shape for array in arrays])
    outputs = empty((1 + len(directions), *shape), arrays[0].dtype)
    last.program.run(run.tree.parameters(last).packed, *arrays, *outputs)
    # scikit-learn sums over the transpose, which a symmetric kernel gives for nothing.
    return outputs.T if last.program.symmetric else np.moveaxis(outputs, 0, -1)
